//! The tables that a query gets from a call: a file, or `query('link', 'text')`.

use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, TableAlias, TableFactor};

use super::file::FileCall;
use super::rewrite::build::as_text;
use super::walk::{Node, walk_query};
use crate::error::Result;

pub struct TableCall {
    pub source: CallSource,
    /// The name of the table that takes its place in the query.
    pub table: String,
    /// What the query calls that table, in lower case.
    pub alias: String,
}

pub enum CallSource {
    File(Box<FileCall>),
    Link { link: String, text: String },
}

/// Puts a table's name in the place of each call.
pub fn extract(query: &mut Query) -> Result<Vec<TableCall>> {
    let mut calls = Vec::new();
    walk_query(query, &mut |node| {
        if let Node::EnterTableFactor(factor) = node
            && let Some(source) = CallSource::of(factor)
        {
            let table = format!("call {}", calls.len());
            calls.push(source.map(|source| TableCall { alias: rename(factor, &table, source.alias()), source, table }));
        }
    });
    calls.into_iter().collect()
}

impl CallSource {
    fn of(factor: &TableFactor) -> Option<Result<Self>> {
        if let Some(file) = FileCall::of(factor) {
            return Some(file.map(|file| Self::File(Box::new(file))));
        }
        let TableFactor::Table { name, args: Some(arguments), .. } = factor else { return None };
        let [link, text] = arguments.args.as_slice() else { return None };
        let source = Self::Link { link: string(link)?, text: string(text)? };
        name.to_string().eq_ignore_ascii_case("query").then_some(Ok(source))
    }

    /// Without an alias, `data/orders.csv` is known as `orders`.
    fn alias(&self) -> &str {
        match self {
            Self::File(file) => {
                file.pattern.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default()
            }
            Self::Link { .. } => "query",
        }
    }
}

fn string(argument: &FunctionArg) -> Option<String> {
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(value @ Expr::Value(_))) = argument else { return None };
    as_text(value).map(str::to_owned)
}

/// Makes `factor` name this table, and returns its alias.
pub fn rename(factor: &mut TableFactor, table: &str, default_alias: &str) -> String {
    let TableFactor::Table { name, args, alias, .. } = factor else { return String::new() };
    *name = ObjectName::from(vec![Ident::with_quote('"', table)]);
    *args = None;
    let name = Ident::new(if default_alias.is_empty() { table } else { default_alias });
    alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None }).name.value.to_lowercase()
}
