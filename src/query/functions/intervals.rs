//! Compares and sorts intervals by their length, as PostgreSQL does. Arrow compares months, then days, then time, so
//! 96 hours would be less than 3 days.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Decimal128Array};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Case, Cast, Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::{cast, function};
use crate::query::walk::{rewrite_expressions, rewrite_operands, rewrite_plan_up};
use crate::value::calendar::NANOS_PER_DAY;

const DAYS_PER_MONTH: i128 = 30;
const SPAN: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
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
    let operands = match &expr {
        Expr::BinaryExpr(it)
            if matches!(it.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            vec![&*it.left, &*it.right]
        }
        Expr::Between(it) => vec![&*it.expr, &*it.low, &*it.high],
        Expr::InList(it) => it.list.iter().take(1).chain([&*it.expr]).collect(),
        Expr::ScalarFunction(call)
            if matches!(call.name(), "greatest" | "least") && has_interval(&Vec::from_iter(&call.args)) =>
        {
            return Ok(Transformed::yes(extreme(call)));
        }
        _ => Vec::new(),
    };
    if !has_interval(&operands) {
        return Ok(Transformed::no(expr));
    }
    rewrite_operands(expr, &mut |operand| Ok(Transformed::yes(length(operand))))
}

/// Gives the first operand whose length is the greatest, or the least.
fn extreme(call: &ScalarFunction) -> Expr {
    let wanted = call.func.call(call.args.iter().cloned().map(length).collect());
    let choice =
        |span: &Expr| (Box::new(length(span.clone())), Box::new(Expr::Cast(Cast::new(Box::new(span.clone()), SPAN))));
    Expr::Case(Case::new(Some(Box::new(wanted)), call.args.iter().map(choice).collect(), None))
}

fn length(span: Expr) -> Expr {
    let nanoseconds = function(
        "interval length",
        |_| Some(NANOSECONDS),
        |arguments, _| {
            let spans = cast(&arguments[0], &SPAN)?;
            let lengths: Decimal128Array = spans.as_primitive::<IntervalMonthDayNanoType>().unary(|span| {
                let days = i128::from(span.months) * DAYS_PER_MONTH + i128::from(span.days);
                days * i128::from(NANOS_PER_DAY) + i128::from(span.nanoseconds)
            });
            Ok(Arc::new(lengths.with_data_type(NANOSECONDS)))
        },
    );
    nanoseconds.call(vec![span])
}
