//! Finds and replaces a subquery's references to the columns of the queries around it.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};

use crate::query::walk::{each_expression, rewrite_expression, rewrite_own_expressions, rewrite_plan_up};

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(test) => Some(&test.subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        Expr::SetComparison(test) => Some(&test.subquery),
        _ => None,
    }
}

fn subquery_of_mut(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(test) => Some(&mut test.subquery),
        Expr::InSubquery(test) => Some(&mut test.subquery),
        Expr::SetComparison(test) => Some(&mut test.subquery),
        _ => None,
    }
}

/// The query of a `LATERAL` table, under its alias if it has one.
pub fn lateral_query(plan: &LogicalPlan) -> Option<&Arc<LogicalPlan>> {
    match plan {
        LogicalPlan::Subquery(subquery) => Some(&subquery.subquery),
        LogicalPlan::SubqueryAlias(alias) => lateral_query(&alias.input),
        LogicalPlan::Projection(projection) => lateral_query(&projection.input),
        _ => None,
    }
}

fn is_input_column(plan: &LogicalPlan, column: &Column) -> bool {
    plan.inputs().iter().any(|input| input.schema().has_column(column))
}

/// The outer columns that the plan refers to, and that none of its own operators provides.
pub fn free_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut found = Vec::new();
    for expr in plan.expressions() {
        each_expression(&expr, &mut |expr| match expr {
            Expr::OuterReferenceColumn(_, column) => found.push(column.clone()),
            _ if let Some(nested) = subquery_of(expr) => {
                found
                    .extend(free_columns(&nested.subquery).into_iter().filter(|column| !is_input_column(plan, column)));
            }
            _ => {}
        });
    }
    match plan {
        LogicalPlan::Join(join) if lateral_query(&join.right).is_some() => {
            found.extend(free_columns(&join.left));
            found.extend(free_columns(&join.right).into_iter().filter(|column| !join.left.schema().has_column(column)));
        }
        _ => found.extend(plan.inputs().into_iter().flat_map(free_columns)),
    }
    found.sort();
    found.dedup();
    found
}

/// An outer column, and the column of an operator's input that now holds its value.
pub struct Binding {
    pub outer: Column,
    pub local: Column,
}

/// Replaces the references in an expression of `operator`, and in the subqueries inside that expression.
pub fn bind(expr: Expr, operator: &LogicalPlan, bindings: &[Binding]) -> Result<Expr> {
    let visible: Vec<&Binding> = bindings.iter().filter(|binding| !is_input_column(operator, &binding.outer)).collect();
    rewrite_expression(expr, &mut |mut expr| {
        if let Expr::OuterReferenceColumn(_, column) = &expr
            && let Some(binding) = bindings.iter().find(|binding| binding.outer == *column)
        {
            return Ok(Transformed::yes(Expr::Column(binding.local.clone())));
        }
        if let Some(nested) = subquery_of_mut(&mut expr) {
            nested.subquery = Arc::new(redirect(LogicalPlan::clone(&nested.subquery), &visible)?);
            nested.outer_ref_columns = nested.subquery.all_out_ref_exprs();
        }
        Ok(Transformed::yes(expr))
    })
}

/// In a nested subquery the references stay outer ones, but lead to the local columns.
fn redirect(plan: LogicalPlan, bindings: &[&Binding]) -> Result<LogicalPlan> {
    rewrite_plan_up(plan, &mut |plan| {
        rewrite_own_expressions(plan, &mut |expr| match expr {
            Expr::OuterReferenceColumn(field, column) => {
                let binding = bindings.iter().find(|binding| binding.outer == column);
                Ok(Transformed::yes(Expr::OuterReferenceColumn(field, binding.map_or(column, |it| it.local.clone()))))
            }
            other => Ok(Transformed::no(other)),
        })
    })
}
