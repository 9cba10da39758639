//! Rewrites of a logical plan, for what DataFusion plans wrongly or not at all.

mod domain;
mod multisets;
mod outer_references;
mod source_types;
mod subqueries;

use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Column, Result};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr};
pub use multisets::count_repeats;
pub use source_types::follow_source_types;
pub use subqueries::join_subqueries;

/// A column's name that no user's column has.
fn fresh_name(purpose: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    format!("{purpose} #{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn unqualified(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, plan.into()).map(LogicalPlan::Projection)
}

/// Adds a column that numbers the rows of each group from 1, and returns it.
fn numbered(plan: LogicalPlan, groups: Vec<Expr>, order: Vec<SortExpr>) -> Result<(LogicalPlan, Expr)> {
    let name = fresh_name("row");
    let mut number = row_number().partition_by(groups);
    if !order.is_empty() {
        number = number.order_by(order);
    }
    let number = number.build()?.alias(&name);
    Ok((LogicalPlanBuilder::from(plan).window([number])?.build()?, unqualified(&name)))
}
