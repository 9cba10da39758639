//! Where a float meets another number, both become doubles, as on a server. DataFusion would round the float to a
//! decimal's 15 places, an integer to a float's 24 bits, and a quoted number to the scale of the decimal beside it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Union, cast};
use datafusion::optimizer::AnalyzerRule;

use super::planner::typed_literal;
use crate::query::walk::{rewrite_expressions, rewrite_operands, rewrite_plan_up};

const CHOOSING_FUNCTIONS: [&str; 5] = ["coalesce", "nvl", "nullif", "greatest", "least"];

/// This rule runs before DataFusion chooses common types.
#[derive(Debug)]
pub struct FloatRule;

impl AnalyzerRule for FloatRule {
    fn name(&self) -> &str {
        "floats"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_plan_up(plan, &mut |plan| match plan {
            LogicalPlan::Union(union) => in_union(union),
            other => rewrite_expressions(other, &in_expression),
        })
    }
}

fn in_expression(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use datafusion::logical_expr::Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let is = |expr: &Expr, test: fn(&DataType) -> bool| expr.get_type(schema).is_ok_and(|ty| test(&ty));
    let (expr, mut has_float) = match expr {
        Expr::InSubquery(mut test) => {
            let subquery = &mut test.subquery.subquery;
            let has_float32 = subquery.schema().fields().iter().any(|field| is_float32(field.data_type()));
            if is(&test.expr, DataType::is_floating) || has_float32 {
                *subquery = as_doubles(subquery, &[true])?;
            }
            let has_float = subquery.schema().fields().iter().any(|field| field.data_type().is_floating());
            (Expr::InSubquery(test), has_float)
        }
        Expr::ScalarFunction(ref call) if CHOOSING_FUNCTIONS.contains(&call.name()) => (expr, false),
        Expr::BinaryExpr(ref binary) if !binary.op.is_logic_operator() => (expr, false),
        Expr::InList(_) | Expr::Between(_) | Expr::Case(_) => (expr, false),
        other => return Ok(Transformed::no(other)),
    };
    let compares = match &expr {
        Expr::BinaryExpr(binary) => {
            matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
        }
        other => matches!(other, Expr::InList(_) | Expr::Between(_)),
    };
    let mut has_decimal = false;
    let mut has_long_integer = false;
    let rewritten = rewrite_operands(expr, &mut |child| {
        has_float |= is(&child, DataType::is_floating);
        has_decimal |= is(&child, DataType::is_decimal);
        has_long_integer |= is(&child, DataType::is_integer) && !fits_float32(&child);
        Ok(Transformed::no(child))
    })?;
    let widened = |child| {
        if (has_float && is(&child, DataType::is_decimal)) || (has_long_integer && is(&child, is_float32)) {
            cast(child, DataType::Float64)
        } else if compares && has_decimal && !has_float {
            typed_literal(child)
        } else {
            child
        }
    };
    rewrite_operands(rewritten.data, &mut |child| Ok(Transformed::yes(widened(child))))
}

fn is_float32(data_type: &DataType) -> bool {
    *data_type == DataType::Float32
}

fn fits_float32(expr: &Expr) -> bool {
    matches!(expr.as_literal(), Some(ScalarValue::Int64(Some(int))) if int.unsigned_abs() <= 1 << f32::MANTISSA_DIGITS)
}

fn in_union(union: Union) -> Result<Transformed<LogicalPlan>> {
    let any = |column: usize, test: fn(&DataType) -> bool| {
        union.inputs.iter().filter_map(|input| input.schema().fields().get(column)).any(|field| test(field.data_type()))
    };
    let is_mixed = |column| any(column, DataType::is_floating) && any(column, |ty| ty.is_decimal() || ty.is_integer());
    let mixed: Vec<bool> = (0..union.schema.fields().len()).map(is_mixed).collect();
    if !mixed.contains(&true) {
        return Ok(Transformed::no(LogicalPlan::Union(union)));
    }
    let inputs = union.inputs.iter().map(|input| as_doubles(input, &mixed)).collect::<Result<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?)))
}

/// The plan, with the numbers among the `chosen` columns as doubles.
fn as_doubles(plan: &Arc<LogicalPlan>, chosen: &[bool]) -> Result<Arc<LogicalPlan>> {
    let columns = plan.schema().iter().enumerate().map(|(index, (table, field))| {
        let column = Expr::from((table, field));
        if chosen.get(index) == Some(&true) && field.data_type().is_numeric() {
            cast(column, DataType::Float64).alias_qualified(table.cloned(), field.name())
        } else {
            column
        }
    });
    Ok(Arc::new(LogicalPlanBuilder::from(plan.clone()).project(columns.collect::<Vec<_>>())?.build()?))
}
