//! Brings a syntax tree into the form that DataFusion plans: names in one letter case, a name for every result
//! column, and standard SQL for the servers' own spellings. What DataFusion would pass over is refused.

pub mod build;
mod calls;
mod casts;
pub mod clauses;
mod comparisons;
mod expressions;
mod join_keys;

use std::collections::{HashMap, HashSet};

pub use calls::{AGGREGATE_FORMS, SCALAR_FORMS};
use sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, SetExpr, Spanned};
use sqlparser::tokenizer::Span;

use super::errors::{Planning, failure_at};
use super::session::Functions;
use super::tables::Tables;
use super::walk::{Node, walk_query};
use crate::error::Error;

/// Some forms repeat an operand, so nested ones would otherwise double the tree at each level.
const MAX_DUPLICATED_BYTES: usize = 8 << 20;

/// How the user spelled the names that the query engine knows in lower case.
#[derive(Default)]
pub struct Spellings {
    /// The names in the outermost select list.
    pub results: HashMap<String, String>,
    pub aliases: HashMap<String, String>,
}

pub struct Rewritten {
    pub spellings: Spellings,
    pub warnings: Vec<&'static str>,
    /// The name and the place of each call of a function.
    pub calls: Vec<(String, Span)>,
}

pub fn rewrite(query: &mut Query, tables: &Tables, functions: Functions<'_>) -> Planning<Rewritten> {
    let mut rewriter = Rewriter {
        tables,
        functions,
        spellings: Spellings::default(),
        warnings: Vec::new(),
        calls: Vec::new(),
        duplicated_bytes: 0,
    };
    if let Some(select) = first_select(&mut query.body) {
        rewriter.name_results(select);
    }
    let mut outcome = Ok(());
    walk_query(query, &mut |node| {
        if outcome.is_ok() {
            outcome = rewriter.visit(node);
        }
    });
    let Rewriter { spellings, warnings, calls, .. } = rewriter;
    outcome.map(|()| Rewritten { spellings, warnings, calls })
}

fn first_select(body: &mut SetExpr) -> Option<&mut Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => first_select(&mut query.body),
        SetExpr::SetOperation { left, .. } => first_select(left),
        _ => None,
    }
}

struct Rewriter<'a> {
    tables: &'a Tables,
    functions: Functions<'a>,
    spellings: Spellings,
    warnings: Vec<&'static str>,
    calls: Vec<(String, Span)>,
    duplicated_bytes: usize,
}

impl Rewriter<'_> {
    fn visit(&mut self, node: Node<'_>) -> Planning<()> {
        match node {
            Node::EnterQuery(query) => {
                clauses::query(query)?;
                if let SetExpr::Select(select) = &mut *query.body {
                    join_keys::merge(select, query.order_by.as_mut())?;
                }
            }
            Node::EnterSelect(select) => {
                for item in &select.projection {
                    if let SelectItem::ExprWithAlias { alias, .. } = item {
                        self.spellings.aliases.insert(self.fold(alias), alias.value.clone());
                    }
                }
                // The sides of a set operation are no queries of their own.
                join_keys::merge(select, None)?;
                clauses::select(select)?;
                super::file::hide_folder_columns(select, &self.tables.hidden_columns)?;
            }
            Node::EnterTableFactor(factor) => clauses::table_factor(factor)?,
            Node::Identifier(ident) => ident.value = self.fold(ident),
            Node::LeaveExpr(expr) => {
                if let Some(standard) = self.expression(expr)? {
                    *expr = standard;
                }
            }
            Node::LeaveQuery | Node::TableName(_) => {}
        }
        Ok(())
    }

    fn warn(&mut self, warning: &'static str) {
        self.warnings.push(warning);
    }

    fn duplicate(&mut self, expr: &Expr) -> Planning<Expr> {
        self.duplicated_bytes += expr.to_string().len();
        if self.duplicated_bytes > MAX_DUPLICATED_BYTES {
            let limit = MAX_DUPLICATED_BYTES >> 20;
            let error = Error::failed(format_args!("the query's comparisons of rows and arrays take over {limit} MiB"));
            return Err(failure_at(error.with_hint("put a long list in a file, and join with that"), expr.span()));
        }
        Ok(expr.clone())
    }

    /// A name that differs from another only by letter case keeps its case, if it is in quotes.
    fn fold(&self, ident: &Ident) -> String {
        let keeps_case = ident.quote_style.is_some() && self.tables.case_sensitive_names.contains(&ident.value);
        if keeps_case { ident.value.clone() } else { ident.value.to_lowercase() }
    }

    /// A result may repeat a column name, but a plan may not. Trailing spaces make the names distinct.
    fn name_results(&mut self, select: &mut Select) {
        let mut columns = HashSet::new();
        for item in &mut select.projection {
            let (expr, mut alias) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone()),
                SelectItem::UnnamedExpr(expr) => match column_name(expr) {
                    Some(_) if columns.insert(expr.to_string()) => continue,
                    Some(name) => (expr, Ident::with_quote('"', format!("{} ", name.value))),
                    None => (expr, Ident::with_quote('"', expr.to_string())),
                },
                _ => continue,
            };
            let spelling = alias.value.trim_end().to_owned();
            while self.spellings.results.contains_key(&self.fold(&alias)) {
                alias.value.push(' ');
            }
            self.spellings.results.insert(self.fold(&alias), spelling);
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}
