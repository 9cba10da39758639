//! The clauses of a query that is ready for its server, found by token offsets, so that xdb can add key bounds or
//! columns while every other byte stays as the user wrote it.

use super::{Dialect, Name};

/// One `SELECT`, with no set operation or `WITH` around it.
#[derive(Clone, Debug)]
pub struct Select {}

#[derive(Clone, Debug)]
pub enum SelectItem {
    /// `*` or `t.*`.
    Star { qualifier: Option<String> },
    /// `text` leaves out the alias. `column` is set where the expression is only a column, qualified or not.
    Expression { text: String, column: Option<Name> },
}

impl Select {
    pub fn find(_sql: &str, _dialect: &Dialect) -> Option<Self> {
        todo!()
    }

    pub fn sql(&self) -> &str {
        todo!()
    }

    pub fn items(&self) -> &[SelectItem] {
        todo!()
    }

    /// The database and name of its table, where `FROM` has exactly one.
    pub fn table(&self) -> Option<(Option<&Name>, &Name)> {
        todo!()
    }

    /// The text after `FROM`, with any alias and hints.
    pub fn source(&self) -> Option<&str> {
        todo!()
    }

    /// The text after `WHERE`.
    pub fn condition(&self) -> Option<&str> {
        todo!()
    }

    /// The columns that a top-level `AND` term of the condition compares with `=` or `IN`.
    pub fn pinned_columns(&self) -> Vec<Name> {
        todo!()
    }

    /// Whether the condition calls this function.
    pub fn condition_calls(&self, _function: &str) -> bool {
        todo!()
    }

    /// Whether it has `DISTINCT` or `GROUP BY`, so that another column could change which rows it gives.
    pub fn merges_rows(&self) -> bool {
        todo!()
    }

    /// Why running it once for each key range might not give the same rows: a join, `LIMIT`, `DISTINCT`,
    /// `GROUP BY`, `ORDER BY`, a window, an aggregate or a function that could be one, a user variable.
    pub fn obstacle_to_splitting(&self) -> Option<&'static str> {
        todo!()
    }

    /// The query with `(condition) AND predicate`. CQL has no `OR` and takes no parentheses there.
    pub fn with_predicate(&self, _predicate: &str, _parenthesize: bool) -> String {
        todo!()
    }

    /// The query with `items` appended to its select list.
    pub fn with_more_items(&self, _items: &str) -> String {
        todo!()
    }

    /// The query with `items` in place of its select list.
    pub fn with_items(&self, _items: &str) -> String {
        todo!()
    }
}
