//! The columns of a result. One that passes through untouched keeps its source's type and spelling.

use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan};

use super::functions::gives_json;
use super::rewrite::Spellings;
use super::tables::Tables;
use crate::error::Result;
use crate::mapping::value_type;
use crate::value::{Column, Type};

pub fn result_columns(plan: &LogicalPlan, tables: &Tables, spellings: &Spellings) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for (index, field) in plan.schema().fields().iter().enumerate() {
        let name = field.name();
        let mut column = match origin(plan, index, tables) {
            Some(column) => column,
            None => Column::new("", value_type(field.data_type()).map_err(|error| error.context(name))?),
        };
        if let Some(spelling) = spellings.results.get(name) {
            column.name.clone_from(spelling);
        } else if column.name.to_lowercase() != name.to_lowercase() {
            column.name.clone_from(spellings.aliases.get(name).unwrap_or(name));
        }
        columns.push(if !tables.has_files { column.computed() } else { column });
    }
    Ok(columns)
}

fn origin(plan: &LogicalPlan, index: usize, tables: &Tables) -> Option<Column> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            let index = match &scan.projection {
                Some(columns) => *columns.get(index)?,
                None => index,
            };
            tables.columns_of(scan)?.get(index).cloned()
        }
        LogicalPlan::Projection(node) => origin_of(node.expr.get(index)?, &node.input, tables),
        LogicalPlan::Distinct(Distinct::On(node)) => origin_of(node.select_expr.get(index)?, &node.input, tables),
        LogicalPlan::Aggregate(node) if !matches!(node.group_expr.first(), Some(Expr::GroupingSet(_))) => {
            origin_of(node.group_expr.iter().chain(&node.aggr_expr).nth(index)?, &node.input, tables)
        }
        LogicalPlan::Join(join) => {
            let column = Expr::from(plan.schema().qualified_field(index));
            let found = origin_of(&column, &join.left, tables).or_else(|| origin_of(&column, &join.right, tables))?;
            Some(Column { nullable: found.nullable || join.join_type != JoinType::Inner, ..found })
        }
        LogicalPlan::Union(node) => {
            let mut origins = node.inputs.iter().map(|input| origin(input, index, tables));
            let first = origins.next()??;
            origins.try_fold(first, |merged, next| merge(merged, &next?))
        }
        LogicalPlan::Distinct(Distinct::All(_))
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Window(_) => {
            let inputs = plan.inputs();
            origin(inputs.first().filter(|input| index < input.schema().fields().len())?, index, tables)
        }
        _ => None,
    }
}

pub fn origin_of(expr: &Expr, input: &LogicalPlan, tables: &Tables) -> Option<Column> {
    match expr {
        Expr::Alias(alias) => origin_of(&alias.expr, input, tables),
        Expr::Column(column) => origin(input, input.schema().maybe_index_of_column(column)?, tables),
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            Some(Column { nullable: true, ..origin_of(call.params.args.first()?, input, tables)? })
        }
        Expr::ScalarFunction(call) if gives_json(call.name()) => Some(Column::new("", Type::Json)),
        Expr::ScalarSubquery(query) => match origin(&query.subquery, 0, tables) {
            Some(column) if column.respelled => Some(Column { nullable: true, ..column }),
            other => json_of([other]),
        },
        Expr::ScalarFunction(call) if call.name() == "coalesce" => {
            json_among(call.args.iter().collect(), input, tables)
        }
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
            json_among(results.map(Box::as_ref).collect(), input, tables)
        }
        _ => None,
    }
}

/// A choice among JSON values is JSON. As on a server, a constant takes the type of the others.
fn json_among(choices: Vec<&Expr>, input: &LogicalPlan, tables: &Tables) -> Option<Column> {
    let is_json_constant = |choice: &&Expr| {
        let text =
            choice.as_literal().and_then(|value| value.try_as_str().unwrap_or(None).or(value.is_null().then_some("0")));
        text.is_some_and(|text| serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok())
    };
    json_of(
        choices.into_iter().filter(|choice| !is_json_constant(choice)).map(|choice| origin_of(choice, input, tables)),
    )
}

fn json_of(origins: impl IntoIterator<Item = Option<Column>>) -> Option<Column> {
    let are_json: Vec<bool> =
        origins.into_iter().map(|origin| origin.is_some_and(|column| column.ty == Type::Json)).collect();
    (!are_json.is_empty() && !are_json.contains(&false)).then(|| Column::new("", Type::Json))
}

fn merge(left: Column, right: &Column) -> Option<Column> {
    if left.ty != right.ty {
        return None;
    }
    Some(Column {
        native: if left.native == right.native { left.native } else { None },
        respelled: left.respelled || right.respelled,
        nullable: left.nullable || right.nullable,
        ..left
    })
}
