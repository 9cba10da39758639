//! Compares and sorts intervals by their length, as PostgreSQL does. Arrow compares months, then days, then time, so
//! 96 hours would be less than 3 days.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Decimal128Array};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::{cast, function};
use crate::error::Error;
use crate::query::walk::{rewrite_expressions, rewrite_operands, rewrite_plan_up};
use crate::value::calendar::NANOS_PER_DAY;

const DAYS_PER_MONTH: i128 = 30;
const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

/// This rule runs before DataFusion chooses common types.
#[derive(Debug)]
pub struct IntervalRule;

impl AnalyzerRule for IntervalRule {
    fn name(&self) -> &str {
        "intervals"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_plan_up(plan, &mut |mut plan| {
            if let LogicalPlan::Sort(sort) = &mut plan {
                for key in sort.expr.iter_mut().filter(|key| is_interval(&key.expr, sort.input.schema())) {
                    key.expr = length(key.expr.clone());
                }
            }
            rewrite_expressions(plan, &in_expression)
        })
    }
}

fn is_interval(expr: &Expr, schema: &DFSchema) -> bool {
    matches!(expr.get_type(schema), Ok(DataType::Interval(_)))
}

fn in_expression(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use datafusion::logical_expr::Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let has_interval = |operands: &[&Expr]| operands.iter().any(|operand| is_interval(operand, schema));
    let (name, operands) = match &expr {
        Expr::BinaryExpr(it)
            if matches!(it.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            (None, vec![&*it.left, &*it.right])
        }
        Expr::Between(it) => (None, vec![&*it.expr, &*it.low, &*it.high]),
        Expr::InList(it) => (None, it.list.iter().take(1).chain([&*it.expr]).collect()),
        Expr::ScalarFunction(call) if matches!(call.name(), "greatest" | "least") => {
            (Some(call.name()), call.args.iter().collect())
        }
        _ => (None, Vec::new()),
    };
    match name {
        _ if !has_interval(&operands) => Ok(Transformed::no(expr)),
        Some(name) => Err(Error::failed(format_args!("{name} does not take an interval"))
            .with_hint("compare them in a CASE")
            .into()),
        None => rewrite_operands(expr, &mut |operand| Ok(Transformed::yes(length(operand)))),
    }
}

fn length(span: Expr) -> Expr {
    let nanoseconds = function(
        "interval length",
        |_| Some(NANOSECONDS),
        |arguments, _| {
            let spans = cast(&arguments[0], &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let lengths: Decimal128Array = spans.as_primitive::<IntervalMonthDayNanoType>().unary(|span| {
                let days = i128::from(span.months) * DAYS_PER_MONTH + i128::from(span.days);
                days * i128::from(NANOS_PER_DAY) + i128::from(span.nanoseconds)
            });
            Ok(Arc::new(lengths.with_data_type(NANOSECONDS)))
        },
    );
    nanoseconds.call(vec![span])
}
