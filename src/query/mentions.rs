//! The names that a query mentions.

use std::collections::HashSet;

use sqlparser::ast::{Expr, Query, SelectItem};

use super::walk::{Node, walk_query};

/// Every name is in lower case.
#[derive(Default)]
pub struct Mentions {
    /// Names of any kind.
    pub all: HashSet<String>,
    /// Columns that have no table before them, other than the aliases of results.
    pub bare_columns: HashSet<String>,
    /// Columns, each after its table.
    pub qualified_columns: HashSet<(String, String)>,
}

impl Mentions {
    /// The query is not changed.
    pub fn of(query: &mut Query) -> Self {
        let mut mentions = Self::default();
        let mut aliases = HashSet::new();
        walk_query(query, &mut |node| match node {
            Node::Identifier(name) => drop(mentions.all.insert(name.value.to_lowercase())),
            Node::LeaveExpr(Expr::Identifier(name)) => drop(mentions.bare_columns.insert(name.value.to_lowercase())),
            Node::LeaveExpr(Expr::CompoundIdentifier(parts)) if let [.., table, column] = parts.as_slice() => {
                mentions.qualified_columns.insert((table.value.to_lowercase(), column.value.to_lowercase()));
            }
            Node::EnterSelect(select) => {
                for item in &select.projection {
                    if let SelectItem::ExprWithAlias { expr, alias } = item
                        && !matches!(expr, Expr::Identifier(_))
                    {
                        aliases.insert(alias.value.to_lowercase());
                    }
                }
            }
            _ => {}
        });
        mentions.bare_columns.retain(|name| !aliases.contains(name));
        mentions
    }
}
