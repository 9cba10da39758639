//! Plans SQL's operators, sums and type names onto xdb's exact forms of them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr, TypePlanner,
};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, ScalarUDF, cast, lit};
use sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};

use super::arithmetic::{Operation, widen};
use super::{Zone, is_text};
use crate::error::Error;
use crate::mapping::{MAX_DIGITS, OPEN_SCALE, TIME, WALL_CLOCK, decimal, instant};
use crate::query::errors::{in_sql_words, placed};
use crate::value::calendar::MICROS_PER_DAY;

#[derive(Debug)]
pub struct ExactPlanner {
    zone: Zone,
    widen: ScalarUDF,
}

impl ExactPlanner {
    pub fn new(zone: &Zone) -> Self {
        Self { zone: zone.clone(), widen: widen() }
    }

    fn arithmetic(&self, operation: Operation, left: Expr, right: Expr, schema: &DFSchema) -> Expr {
        let left = typed_literal(left);
        let right = typed_literal(right);
        let is_date = |expr: &Expr| matches!(expr.get_type(schema), Ok(DataType::Date32));
        let stays_a_date = (is_whole_days(&right) && is_date(&left)) || (is_whole_days(&left) && is_date(&right));
        let result = operation.function(&self.zone).call(vec![left, right]);
        if stays_a_date { cast(result, DataType::Date32) } else { result }
    }

    /// Converts `expr` so that the other side of a comparison, which may have an index, needs no conversion.
    fn comparable(&self, expr: Expr, own: &DataType, other: &DataType) -> Expr {
        match (expr, own, other) {
            (expr, DataType::Date32 | DataType::Timestamp(_, None), DataType::Timestamp(_, Some(_))) => {
                cast(expr, instant(&self.zone.name))
            }
            // Intervals compare field by field, and an elapsed time has no days.
            (Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _), _, DataType::Duration(_)) => {
                let days = i64::from(span.months) * 30 + i64::from(span.days);
                let micros = days.saturating_mul(MICROS_PER_DAY).saturating_add(span.nanoseconds / 1000);
                lit(ScalarValue::DurationMicrosecond(Some(micros)))
            }
            (expr, _, _) => expr,
        }
    }

    /// Plans `sum` and `avg` so that they cannot overflow. `call` applies an aggregate with the user's clauses.
    fn exact_aggregate(
        &self,
        name: &str,
        arguments: &[Expr],
        call: &dyn Fn(Arc<AggregateUDF>, Expr) -> Expr,
    ) -> Option<Expr> {
        let [argument] = arguments else { return None };
        let sum = || call(sum_udaf(), self.widen.call(vec![argument.clone()]));
        match name {
            "sum" => Some(sum()),
            "avg" => {
                Some(Operation::Divide.function(&self.zone).call(vec![sum(), call(count_udaf(), argument.clone())]))
            }
            _ => None,
        }
    }
}

/// A quoted operand of arithmetic, such as a variable's value, is the number or date that it spells.
pub fn typed_literal(expr: Expr) -> Expr {
    let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = &expr else { return expr };
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let data_type = match text.trim_start_matches('-').split_once('.') {
        _ if text.parse::<i64>().is_ok() => DataType::Int64,
        Some((whole, fraction)) if is_digits(whole) && is_digits(fraction) && text.len() <= MAX_DIGITS as usize => {
            decimal(text.len() as i32, fraction.len() as i32)
        }
        _ if text.split('-').count() == 3 && text.split('-').all(is_digits) => DataType::Date32,
        _ => return expr,
    };
    cast(expr, data_type)
}

fn is_whole_days(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) => span.nanoseconds == 0,
        Expr::ScalarFunction(call) => call.name() == "multiply" && call.args.iter().any(is_whole_days),
        _ => false,
    }
}

impl ExprPlanner for ExactPlanner {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus};
        let operation = match raw.op {
            Plus => Some(Operation::Add),
            Minus => Some(Operation::Subtract),
            Multiply => Some(Operation::Multiply),
            Divide => Some(Operation::Divide),
            Modulo => Some(Operation::Remainder),
            Eq | NotEq | Lt | LtEq | Gt | GtEq => None,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        // An alias in HAVING or ORDER BY has no type yet.
        let [left_type, right_type] =
            [&raw.left, &raw.right].map(|side| side.get_type(schema).unwrap_or(DataType::Null));
        let RawBinaryExpr { op, left, right } = raw;
        Ok(match operation {
            Some(operation) if left_type != TIME => {
                let operands = [(&left, &left_type), (&right, &right_type)];
                let text_column =
                    operands.iter().find_map(|(side, ty)| side.try_as_col().filter(|_| is_text(ty))).cloned();
                let place = text_column
                    .as_ref()
                    .or(left.try_as_col())
                    .or(right.try_as_col())
                    .and_then(|column| column.spans.first());
                let are_typed = !left_type.is_null() && !right_type.is_null();
                let result = self.arithmetic(operation, left, right, schema);
                if are_typed && result.get_type(schema).is_err() {
                    let types = in_sql_words(&format!("{left_type} {op} {right_type}"));
                    let cause = text_column.map(|column| format!(", because column {} is text", column.name));
                    let error = Error::failed(format_args!("cannot compute {types}{}", cause.unwrap_or_default()));
                    return Err(placed(error.into(), place));
                }
                PlannerResult::Planned(result)
            }
            _ => PlannerResult::Original(RawBinaryExpr {
                op,
                left: self.comparable(left, &left_type, &right_type),
                right: self.comparable(right, &right_type, &left_type),
            }),
        })
    }

    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        let call = |function, argument| {
            let filter = raw.filter.clone();
            let order = raw.order_by.clone();
            Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                vec![argument],
                raw.distinct,
                filter,
                order,
                raw.null_treatment,
            ))
        };
        let exact_aggregate = self.exact_aggregate(raw.func.name(), &raw.args, &call);
        Ok(exact_aggregate.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_window(&self, raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let call = |function: Arc<AggregateUDF>, argument| {
            let params = WindowFunctionParams {
                args: vec![argument],
                partition_by: raw.partition_by.clone(),
                order_by: raw.order_by.clone(),
                window_frame: raw.window_frame.clone(),
                filter: raw.filter.clone(),
                null_treatment: raw.null_treatment,
                distinct: raw.distinct,
            };
            Expr::from(WindowFunction { fun: function.into(), params })
        };
        let exact_aggregate = self.exact_aggregate(raw.func_def.name(), &raw.args, &call);
        Ok(exact_aggregate.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }
}

impl TypePlanner for ExactPlanner {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::{Decimal, Numeric, Signed, SignedInteger, Timestamp, Unsigned, UnsignedInteger};
        let data_type = match written {
            Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => instant(&self.zone.name),
            Timestamp(..) => WALL_CLOCK,
            Decimal(ExactNumberInfo::None) | Numeric(ExactNumberInfo::None) => decimal(MAX_DIGITS, OPEN_SCALE),
            Signed | SignedInteger => DataType::Int64,
            Unsigned | UnsignedInteger => DataType::UInt64,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
