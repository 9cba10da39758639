//! Replaces those of Arrow's casts, written or implied, that differ from a database's.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray, StringArray};
use datafusion::arrow::datatypes::{DataType, DurationMicrosecondType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::round;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ScalarUDF, cast};
use datafusion::optimizer::AnalyzerRule;

use super::zone::iso_dates;
use super::{Zone, function, is_text, rows};
use crate::mapping::{MAX_DIGITS, WALL_CLOCK, instant};
use crate::query::walk::{rewrite_expressions, rewrite_plan_up};
use crate::value::Value;
use crate::value::calendar::MICROS_PER_DAY;

#[derive(Debug)]
pub struct CastRule {
    to_wall_clock: ScalarUDF,
    to_instant: ScalarUDF,
    to_text: ScalarUDF,
    zone: Zone,
}

impl CastRule {
    pub fn new(zone: &Zone) -> Self {
        let wall_clock_zone = zone.clone();
        let instant_zone = zone.clone();
        let text_zone = zone.clone();
        let instants = instant(&zone.name);
        Self {
            zone: zone.clone(),
            to_wall_clock: function(
                "wall_clock",
                |_| Some(WALL_CLOCK),
                move |from, _| Ok(Arc::new(wall_clock_zone.wall_clocks(&from[0])?)),
            ),
            to_instant: function(
                "instant",
                move |_| Some(instants.clone()),
                move |from, _| Ok(Arc::new(instant_zone.instants(&from[0])?)),
            ),
            to_text: function(
                "timestamp_text",
                |_| Some(DataType::Utf8),
                move |from, _| {
                    let moments = text_zone.wall_clocks(&from[0])?;
                    let texts = moments.iter().map(|micros| micros.map(|micros| Value::DateTime(micros).to_text()));
                    Ok(Arc::new(texts.collect::<StringArray>()))
                },
            ),
        }
    }

    fn replacement(&self, expr: &Expr, schema: &DFSchema) -> Option<Expr> {
        use DataType::{Date32, Timestamp};
        let written = match expr {
            Expr::Cast(written) => written,
            Expr::ScalarFunction(call) => return self.call_replacement(call, schema),
            _ => return None,
        };
        let through = |name| Some(rows::named(name, &self.zone)?.call(vec![(*written.expr).clone()]));
        let value = || (*written.expr).clone();
        let to = written.field.data_type();
        Some(match (&written.expr.get_type(schema).ok()?, to) {
            (Timestamp(_, Some(_)), Timestamp(_, None)) => self.to_wall_clock.call(vec![value()]),
            (Timestamp(_, None) | Date32, Timestamp(_, Some(_))) => self.to_instant.call(vec![value()]),
            (_, Timestamp(TimeUnit::Nanosecond, zone)) => cast(value(), Timestamp(TimeUnit::Microsecond, zone.clone())),
            (Timestamp(_, None), _) if is_text(to) => cast(self.to_text.call(vec![value()]), to.clone()),
            (from, Date32 | Timestamp(..)) if is_text(from) => cast(
                function("iso date", |_| Some(DataType::Utf8), |from, _| iso_dates(&from[0])).call(vec![value()]),
                to.clone(),
            ),
            (from, _) if is_text(to) && has_own_text(from) => cast(through("value text")?, to.clone()),
            (from, _) if to.is_integer() && from.is_floating() => cast(through("round even")?, to.clone()),
            (from, _) if to.is_integer() && from.is_numeric() && !from.is_integer() => {
                cast(round().call(vec![value()]), to.clone())
            }
            _ => return None,
        })
    }

    fn call_replacement(&self, call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
        let last_type = call.args.last()?.get_type(schema).ok()?;
        match (call.name(), &call.args[..]) {
            // Both servers round a double that lies halfway to the even neighbour.
            ("round", [number]) if last_type == DataType::Float64 => {
                Some(rows::named("round even", &self.zone)?.call(vec![number.clone()]))
            }
            ("date_part", [part, elapsed]) if matches!(last_type, DataType::Duration(_)) => {
                let in_days = function(
                    "in days",
                    |_| Some(DataType::Interval(IntervalUnit::MonthDayNano)),
                    |from, _| in_days(&from[0]),
                );
                Some(call.func.call(vec![part.clone(), in_days.call(vec![elapsed.clone()])]))
            }
            _ => None,
        }
    }
}

/// Whether Arrow would spell it unlike a server, as `1.0` for the double 1.
fn has_own_text(from: &DataType) -> bool {
    from.is_floating()
        || matches!(from, DataType::Duration(_) | DataType::Interval(_))
        || matches!(from, DataType::Decimal256(precision, _) if i32::from(*precision) == MAX_DIGITS)
}

/// The difference of two timestamps is whole days and a rest, as in PostgreSQL.
fn in_days(elapsed: &ArrayRef) -> crate::error::Result<ArrayRef> {
    let elapsed = super::cast(elapsed, &DataType::Duration(TimeUnit::Microsecond))?;
    let split =
        |micros: i64| IntervalMonthDayNano::new(0, (micros / MICROS_PER_DAY) as i32, micros % MICROS_PER_DAY * 1000);
    let intervals: IntervalMonthDayNanoArray = elapsed.as_primitive::<DurationMicrosecondType>().unary(split);
    Ok(Arc::new(intervals))
}

impl AnalyzerRule for CastRule {
    fn name(&self) -> &str {
        "casts"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let replace = |expr, schema: &DFSchema| {
            Ok(self.replacement(&expr, schema).map_or(Transformed::no(expr), Transformed::yes))
        };
        rewrite_plan_up(plan, &mut |plan| rewrite_expressions(plan, &replace))
    }
}
