//! The columns of a result. One that passes through untouched keeps its source's type and spelling.

use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan};

use super::rewrite::Spellings;
use super::tables::Tables;
use crate::error::Result;
use crate::mapping::value_type;
use crate::value::Column;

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
        columns.push(if tables.are_all_links() { column.computed() } else { column });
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

fn origin_of(expr: &Expr, input: &LogicalPlan, tables: &Tables) -> Option<Column> {
    match expr {
        Expr::Alias(alias) => origin_of(&alias.expr, input, tables),
        Expr::Column(column) => origin(input, input.schema().maybe_index_of_column(column)?, tables),
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            Some(Column { nullable: true, ..origin_of(call.params.args.first()?, input, tables)? })
        }
        _ => None,
    }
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
