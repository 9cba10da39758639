//! An `UPDATE` or `DELETE` over several links or files, as a query for the rows that it changes.
//!
//! Each row of that query has the text of its key, which the rows are sorted by, then the key, and then any new values.

use sqlparser::ast::{
    self, AssignmentTarget, BinaryOperator, Delete, Expr, FromTable, Ident, ObjectName, SelectItem, SetExpr,
    TableFactor, TableWithJoins, Update, UpdateTableFromKind, With,
};

use super::functions::ROW_KEY;
use super::locked_rows::{LOCKED_ROWS, Slot};
use super::prepared::{Query, Request};
use super::rewrite::build::{binary, call};
use super::rewrite::clauses::{ends_with, factors};
use super::walk::{Node, walk_query};
use super::{Context, parse, table_call};
use crate::error::{Error, Result};
use crate::syntax::{Fragment, TableName};

pub struct Change {
    written: Fragment,
    pub target: TableName,
    /// The target as the statement writes it after `FROM`, and the name that qualifies its columns.
    factor: TableFactor,
    qualifier: Ident,
    with: Option<With>,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
    /// Each assigned column, and its new value. A `DELETE` has none.
    assignments: Vec<(String, Expr)>,
}

/// The parts of either statement.
struct Parts {
    /// The name or alias of the table to change, if it is not simply the first.
    target: Option<ObjectName>,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
    assignments: Vec<(String, Expr)>,
}

fn refuse_any(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => Err(Error::usage(format_args!("an UPDATE or DELETE over several links cannot have {name}"))),
        None => Ok(()),
    }
}

fn one_table_only() -> Error {
    Error::usage("an UPDATE or DELETE over several links changes one table, which must be on a link")
}

impl Parts {
    fn of_update(update: Update) -> Result<Self> {
        let Update {
            update_token: _,
            optimizer_hints: _,
            table,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
        } = update;
        refuse_any(&[
            (returning.is_some() || output.is_some(), "RETURNING"),
            (or.is_some(), "OR IGNORE or OR REPLACE"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT"),
        ])?;
        let mut parts = Self { target: None, from: vec![table], condition: selection, assignments: Vec::new() };
        if let Some(UpdateTableFromKind::BeforeSet(others) | UpdateTableFromKind::AfterSet(others)) = from {
            parts.from.extend(others);
        }
        for ast::Assignment { target, value } in assignments {
            let is_default =
                matches!(&value, Expr::Identifier(word) if word.to_string().eq_ignore_ascii_case("default"));
            refuse_any(&[
                (is_default, "SET column = DEFAULT"),
                (matches!(target, AssignmentTarget::Tuple(_)), "SET (a, b)"),
            ])?;
            let AssignmentTarget::ColumnName(ObjectName(mut name)) = target else { continue };
            let column = name.pop().and_then(|part| Some(part.as_ident()?.value.clone())).unwrap_or_default();
            if !name.is_empty() {
                let table = ObjectName(name);
                let earlier = parts.target.get_or_insert_with(|| table.clone());
                if !ends_with(earlier, &table) && !ends_with(&table, earlier) {
                    return Err(one_table_only());
                }
            }
            parts.assignments.push((column, value));
        }
        Ok(parts)
    }

    fn of_delete(delete: Delete) -> Result<Self> {
        let Delete {
            delete_token: _,
            optimizer_hints: _,
            mut tables,
            from,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
        } = delete;
        refuse_any(&[
            (returning.is_some() || output.is_some(), "RETURNING"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT"),
        ])?;
        let (FromTable::WithFromKeyword(mut from) | FromTable::WithoutKeyword(mut from)) = from;
        if tables.len() > 1 || (tables.is_empty() && (from.len() != 1 || !from[0].joins.is_empty())) {
            return Err(one_table_only());
        }
        let mut target = tables.pop();
        if let Some(using) = using {
            // MySQL names the table again after USING. PostgreSQL lists only the others there.
            if let TableFactor::Table { name, alias: None, .. } = &from[0].relation
                && factors(&using).into_iter().any(|factor| is_called(factor, name))
            {
                target = Some(name.clone());
                from.clear();
            }
            from.extend(using);
        }
        Ok(Self { target, from, condition: selection, assignments: Vec::new() })
    }
}

fn is_called(factor: &TableFactor, wanted: &ObjectName) -> bool {
    match factor {
        TableFactor::Table { alias: Some(alias), .. } => ends_with(&ObjectName::from(vec![alias.name.clone()]), wanted),
        TableFactor::Table { name, .. } => ends_with(name, wanted),
        _ => false,
    }
}

impl Change {
    pub fn parse(written: &Fragment) -> Result<Self> {
        let (with, statement) = match parse::statement(&written.render_for_engine()?)? {
            ast::Statement::Query(query) => match *query.body {
                SetExpr::Update(statement) | SetExpr::Delete(statement) => (query.with, statement),
                _ => return Err(one_table_only()),
            },
            other => (None, other),
        };
        let Parts { target, from, condition, assignments } = match statement {
            ast::Statement::Update(update) => Parts::of_update(update)?,
            ast::Statement::Delete(delete) => Parts::of_delete(delete)?,
            _ => return Err(one_table_only()),
        };
        let is_target = |factor: &&TableFactor| target.as_ref().is_none_or(|name| is_called(factor, name));
        let factor = factors(&from).into_iter().find(is_target).ok_or_else(one_table_only)?.clone();
        let TableFactor::Table { name, alias, args: None, .. } = &factor else { return Err(one_table_only()) };
        let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let is_named = |table: &&TableName| {
            let written = table.link.iter().chain(&table.database).chain([&table.table]);
            written.map(|part| &part.text).eq(parts.iter().map(|part| &part.value))
        };
        let target = written.tables().iter().find(is_named).ok_or_else(one_table_only)?.clone();
        let qualifier =
            alias.as_ref().map_or_else(|| Ident::with_quote('"', &target.table.text), |alias| alias.name.clone());
        Ok(Self { written: written.clone(), target, factor, qualifier, with, from, condition, assignments })
    }

    pub fn assigned_columns(&self) -> Vec<&str> {
        self.assignments.iter().map(|(column, _)| column.as_str()).collect()
    }

    /// Finds the keys of the rows that match now, without locks.
    pub(super) async fn candidates(&self, key: &[&str], context: &Context) -> Result<Query> {
        self.plan(*self.tree(key, &[])?, None, context).await
    }

    /// Works out the change for the rows in `slot`.
    pub(super) async fn changes(&self, key: &[&str], slot: Slot, context: &Context) -> Result<Query> {
        let mut tree = self.tree(key, &self.assignments)?;
        let SetExpr::Select(select) = &mut *tree.body else { return Err(one_table_only()) };
        replace_target(&mut select.from, &self.factor, &self.qualifier.value);
        if let TableFactor::Table { name, alias: None, .. } = &self.factor {
            // `link.database.table.column` now has to go through the alias.
            walk_query(&mut tree, &mut |node| {
                if let Node::LeaveExpr(Expr::CompoundIdentifier(parts)) = node
                    && parts.len() > 2
                    && ends_with(name, &ObjectName::from(parts[..parts.len() - 1].to_vec()))
                {
                    parts.drain(..parts.len() - 2);
                }
            });
        }
        self.plan(*tree, Some((self.target.clone(), slot)), context).await
    }

    async fn plan(&self, tree: ast::Query, locked: Option<(TableName, Slot)>, context: &Context) -> Result<Query> {
        let request = Request { locked, ..Request::written(&self.written, Box::new(tree)) };
        Query::plan(request, context).await
    }

    fn tree(&self, key: &[&str], assignments: &[(String, Expr)]) -> Result<Box<ast::Query>> {
        let mut tree = parse::query("SELECT DISTINCT 1 ORDER BY 1")?;
        let SetExpr::Select(select) = &mut *tree.body else { return Err(one_table_only()) };
        let qualifier = match &self.factor {
            TableFactor::Table { name, alias: None, .. } => {
                name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
            }
            _ => vec![self.qualifier.clone()],
        };
        let column =
            |name: &&str| Expr::CompoundIdentifier([qualifier.clone(), vec![Ident::with_quote('"', *name)]].concat());
        let key: Vec<Expr> = key.iter().map(column).collect();
        // An outer join can give a row that has none of the target.
        let exists = Expr::IsNotNull(Box::new(key[0].clone()));
        let values = assignments.iter().map(|(_, value)| value.clone());
        let items = [call(ROW_KEY, key.clone())].into_iter().chain(key).chain(values).enumerate();
        let item =
            |(at, expr)| SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', format!("value {at}")) };
        select.projection = items.map(item).collect();
        select.from.clone_from(&self.from);
        select.selection = Some(match self.condition.clone() {
            Some(condition) => binary(condition, BinaryOperator::And, exists),
            None => exists,
        });
        tree.with.clone_from(&self.with);
        Ok(tree)
    }
}

fn replace_target(from: &mut [TableWithJoins], target: &TableFactor, alias: &str) {
    for table in from {
        for factor in [&mut table.relation].into_iter().chain(table.joins.iter_mut().map(|join| &mut join.relation)) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, .. } => {
                    replace_target(std::slice::from_mut(table_with_joins), target, alias);
                }
                _ if factor == target => drop(table_call::rename(factor, LOCKED_ROWS, alias)),
                _ => {}
            }
        }
    }
}
