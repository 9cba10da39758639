//! Replaces those of Arrow's casts, written or implied, that differ from a database's.

use std::sync::Arc;

use datafusion::arrow::array::StringArray;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::round;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ScalarUDF, cast};
use datafusion::optimizer::AnalyzerRule;

use super::{Zone, function, is_text};
use crate::mapping::{WALL_CLOCK, instant};
use crate::query::walk::{rewrite_expressions, rewrite_plan_up};
use crate::value::Value;

#[derive(Debug)]
pub struct CastRule {
    to_wall_clock: ScalarUDF,
    to_instant: ScalarUDF,
    to_text: ScalarUDF,
}

impl CastRule {
    pub fn new(zone: &Zone) -> Self {
        let wall_clock_zone = zone.clone();
        let instant_zone = zone.clone();
        let text_zone = zone.clone();
        let instants = instant(&zone.name);
        Self {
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
        let Expr::Cast(written) = expr else { return None };
        let value = || (*written.expr).clone();
        let to = written.field.data_type();
        Some(match (&written.expr.get_type(schema).ok()?, to) {
            (Timestamp(_, Some(_)), Timestamp(_, None)) => self.to_wall_clock.call(vec![value()]),
            (Timestamp(_, None) | Date32, Timestamp(_, Some(_))) => self.to_instant.call(vec![value()]),
            (_, Timestamp(TimeUnit::Nanosecond, zone)) => cast(value(), Timestamp(TimeUnit::Microsecond, zone.clone())),
            (Timestamp(_, None), _) if is_text(to) => cast(self.to_text.call(vec![value()]), to.clone()),
            (from, _) if to.is_integer() && from.is_numeric() && !from.is_integer() => {
                cast(round().call(vec![value()]), to.clone())
            }
            _ => return None,
        })
    }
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
