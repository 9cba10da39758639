//! The walks over sqlparser's syntax trees and DataFusion's plans.
//!
//! Those libraries compile a whole walk again for each type of visitor or closure, at up to half a megabyte of code
//! each. These functions take `dyn` callbacks, so that all callers share one copy.

use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, VisitMut, VisitorMut};

/// A place that the walk over a syntax tree has reached. `Enter` comes before a node's children, and `Leave` after.
pub enum Node<'a> {
    EnterQuery(&'a mut ast::Query),
    LeaveQuery,
    EnterSelect(&'a mut ast::Select),
    EnterTableFactor(&'a mut ast::TableFactor),
    TableName(&'a mut ast::ObjectName),
    Identifier(&'a mut ast::Ident),
    LeaveExpr(&'a mut ast::Expr),
}

/// A caller that changes nothing also needs `&mut`, because a read-only walk would be a second copy.
pub fn walk_query(query: &mut ast::Query, visit: &mut dyn FnMut(Node<'_>)) {
    let _ = VisitMut::visit(query, &mut Callback(visit));
}

struct Callback<'a>(&'a mut dyn FnMut(Node<'_>));

impl Callback<'_> {
    fn call(&mut self, node: Node<'_>) -> ControlFlow<()> {
        (self.0)(node);
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Callback<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        self.call(Node::EnterQuery(query))
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.call(Node::LeaveQuery)
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        self.call(Node::EnterSelect(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut ast::TableFactor) -> ControlFlow<()> {
        self.call(Node::EnterTableFactor(factor))
    }

    fn pre_visit_relation(&mut self, name: &mut ast::ObjectName) -> ControlFlow<()> {
        self.call(Node::TableName(name))
    }

    fn post_visit_ident(&mut self, ident: &mut ast::Ident) -> ControlFlow<()> {
        self.call(Node::Identifier(ident))
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        self.call(Node::LeaveExpr(expr))
    }
}

type Rewrite<'a, T> = &'a mut dyn FnMut(T) -> Result<Transformed<T>>;

/// Rewrites each operator of a plan and of its subqueries, with parents before their inputs.
pub fn rewrite_plan_down(plan: LogicalPlan, rewrite: Rewrite<'_, LogicalPlan>) -> Result<LogicalPlan> {
    rewrite_plan(plan, rewrite, &mut |plan| Ok(Transformed::no(plan)))
}

/// Rewrites each operator of a plan and of its subqueries, with inputs before their parents.
pub fn rewrite_plan_up(plan: LogicalPlan, rewrite: Rewrite<'_, LogicalPlan>) -> Result<LogicalPlan> {
    rewrite_plan(plan, &mut |plan| Ok(Transformed::no(plan)), rewrite)
}

fn rewrite_plan(
    plan: LogicalPlan,
    down: Rewrite<'_, LogicalPlan>,
    up: Rewrite<'_, LogicalPlan>,
) -> Result<LogicalPlan> {
    Ok(plan.transform_down_up_with_subqueries(down, up)?.data)
}

/// Rewrites the direct children of an expression.
pub fn rewrite_operands(expr: Expr, rewrite: Rewrite<'_, Expr>) -> Result<Transformed<Expr>> {
    expr.map_children(rewrite)
}

/// Rewrites one operator's expressions from the leaves up, and keeps their names.
pub fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: &dyn Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&plan.inputs());
    let names = NamePreserver::new(&plan);
    let rewritten = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| rewrite(expr, &schema))?.update_data(|expr| name.restore(expr)))
    })?;
    rewritten.map_data(LogicalPlan::recompute_schema)
}
