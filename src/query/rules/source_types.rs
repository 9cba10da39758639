//! UUIDs, JSON and arrays are all text in the engine. Where that would change an answer, this looks up what the text is.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast};

use super::{columns, project};
use crate::error::Error;
use crate::query::functions::{Zone, array_to_json, gives_array, row_function};
use crate::query::lineage::origin_of;
use crate::query::tables::Tables;
use crate::query::walk::{rewrite_own_expressions, rewrite_plan_up};
use crate::value::{Column, Type};

pub fn follow_source_types(plan: LogicalPlan, tables: &Tables, zone: &Zone) -> Result<LogicalPlan> {
    rewrite_plan_up(plan, &mut |mut plan| {
        let inputs: Vec<LogicalPlan> = plan.inputs().into_iter().cloned().collect();
        let scope = Scope { schema: merge_schema(&plan.inputs()), inputs: &inputs, tables, zone };
        if let LogicalPlan::Join(join) = &mut plan {
            for (left, right) in &mut join.on {
                scope.align(left, right, &scope);
            }
        }
        rewrite_own_expressions(plan, &mut |expr| scope.rewrite(expr).map(Transformed::yes))
    })
}

/// What an operator's expressions can refer to.
struct Scope<'a> {
    inputs: &'a [LogicalPlan],
    schema: DFSchema,
    tables: &'a Tables,
    zone: &'a Zone,
}

impl Scope<'_> {
    fn origin(&self, expr: &Expr) -> Option<Column> {
        self.inputs.iter().find_map(|input| origin_of(expr, input, self.tables))
    }

    fn rewrite(&self, mut expr: Expr) -> Result<Expr> {
        use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
        match &mut expr {
            Expr::BinaryExpr(binary) if matches!(binary.op, Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom) => {
                self.align(&mut binary.left, &mut binary.right, self);
            }
            Expr::InList(list) if self.origin(&list.expr).is_some_and(|column| column.ty == Type::Uuid) => {
                list.list.iter_mut().for_each(|item| self.wrap("as uuid", item));
            }
            Expr::InSubquery(test) => {
                let query = LogicalPlan::clone(&test.subquery.subquery);
                let inner =
                    Scope { inputs: std::slice::from_ref(&query), schema: DFSchema::clone(query.schema()), ..*self };
                let mut members = columns(&query);
                let operands = match &mut *test.expr {
                    Expr::ScalarFunction(row) if members.len() > 1 => row.args.iter_mut().collect(),
                    single => vec![single],
                };
                operands
                    .into_iter()
                    .zip(&mut members)
                    .for_each(|(operand, member)| self.align(operand, member, &inner));
                if members != columns(&query) {
                    test.subquery.subquery = Arc::new(project(query.clone(), members)?);
                }
            }
            Expr::ScalarFunction(call) if matches!(call.name(), "to_json" | "mysql json") && call.args.len() == 1 => {
                let value = &call.args[0];
                if matches!(value, Expr::ScalarFunction(inner) if gives_array(inner.name())) {
                    let error = Error::failed("the embedded engine cannot put a computed array into JSON");
                    return Err(error.with_hint("write json_agg or json_build_array").into());
                }
                match self.origin(value) {
                    Some(column) if column.ty == Type::Json => return Ok(value.clone()),
                    Some(ref column) if let Some(array) = column.array_type() => {
                        return Ok(array_to_json(array.clone()).call(vec![value.clone()]));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(expr)
    }

    /// Makes two sides equal where `VERIFY` finds them equal. It changes the right side where either would do, so that
    /// a server can still look the left side up.
    fn align(&self, left: &mut Expr, right: &mut Expr, right_scope: &Scope<'_>) {
        let types = [left.get_type(&self.schema), right.get_type(&right_scope.schema)];
        let origins = [self.origin(left), right_scope.origin(right)].map(|origin| origin.map(|column| column.ty));
        match (origins, types) {
            ([Some(Type::Uuid), Some(Type::Uuid)], _) => {}
            ([Some(Type::Bytes { max_len: Some(16), .. }), Some(Type::Uuid)], _) => self.wrap("uuid_to_bin", right),
            ([Some(Type::Uuid), _], _) => self.wrap("as uuid", right),
            ([_, Some(Type::Uuid)], _) => self.wrap("as uuid", left),
            ([Some(Type::Json), Some(Type::Json)], _) => {
                self.wrap("canonical json", left);
                self.wrap("canonical json", right);
            }
            (_, [Ok(DataType::Boolean), Ok(other)]) if other.is_numeric() => {
                *left = cast(left.clone(), DataType::Int64)
            }
            (_, [Ok(other), Ok(DataType::Boolean)]) if other.is_numeric() => {
                *right = cast(right.clone(), DataType::Int64)
            }
            _ => {}
        }
    }

    fn wrap(&self, function: &str, expr: &mut Expr) {
        if let Some(function) = row_function(function, self.zone) {
            *expr = function.call(vec![expr.clone()]);
        }
    }
}
