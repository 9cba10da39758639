//! The walks over sqlparser's syntax trees and DataFusion's plans.
//!
//! Those libraries compile a whole walk again for each type of visitor or closure, at up to half a megabyte of code
//! each. These functions take `dyn` callbacks, so that all callers share one copy.

use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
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

pub fn walk_expr(expr: &mut ast::Expr, visit: &mut dyn FnMut(Node<'_>)) {
    let _ = VisitMut::visit(expr, &mut Callback(visit));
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

/// Rewrites an expression from the leaves up. It does not enter subqueries.
pub fn rewrite_expression(expr: Expr, rewrite: Rewrite<'_, Expr>) -> Result<Expr> {
    Ok(expr.transform_up(rewrite)?.data)
}

/// Visits an expression and all its operands. It does not enter subqueries.
pub fn each_expression(expr: &Expr, visit: &mut dyn FnMut(&Expr)) {
    let _ = expr.apply(|expr| {
        visit(expr);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// Rewrites one operator's expressions from the leaves up, and keeps their names.
pub fn rewrite_own_expressions(plan: LogicalPlan, rewrite: Rewrite<'_, Expr>) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(&mut *rewrite)?.update_data(|expr| name.restore(expr)))
    })
}

/// The same, for a rewrite that may change their types. It gets the schema of the operator's inputs.
pub fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: &dyn Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&plan.inputs());
    rewrite_own_expressions(plan, &mut |expr| rewrite(expr, &schema))?.map_data(LogicalPlan::recompute_schema)
}
