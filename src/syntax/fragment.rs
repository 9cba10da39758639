//! A piece of the user's own SQL. Its variables are bound, but are escaped only once its receiver is known.

use super::{Dialect, Position, TableName};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Fragment {}

/// What a statement does, judged from its tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `SELECT`, `VALUES`, `TABLE`, or `WITH` around nothing else.
    Query,
    /// `SHOW`, `DESCRIBE`, `EXPLAIN` without `ANALYZE`.
    Inspect,
    /// `SET`, `RESET`, `PRAGMA`, `ATTACH`, `SELECT … INTO @v`: it changes the connection, not the data.
    Session,
    Begin,
    Commit,
    /// Of the whole transaction.
    Rollback,
    /// `SAVEPOINT`, `RELEASE`, `ROLLBACK TO`.
    Savepoint,
    Update {
        has_where: bool,
    },
    Delete {
        has_where: bool,
    },
    Truncate,
    Drop,
    /// `CREATE`, `ALTER`, `RENAME`.
    Define,
    /// `INSERT`, `CALL`, a `WITH` that writes, and anything unknown.
    Other,
}

impl Fragment {
    pub fn position(&self) -> Position {
        todo!()
    }

    /// Every name in a table's position, in order, but for those of CTEs, aliases and table functions.
    /// For a statement that writes, the target comes first.
    pub fn tables(&self) -> &[TableName] {
        todo!()
    }

    /// Whether it reads `FROM 'path'`, or from one of xdb's own table functions: `read_csv`, `read_jsonl`,
    /// `read_parquet`, `generate_rows`.
    pub fn reads_files(&self) -> bool {
        todo!()
    }

    pub fn effect(&self) -> Effect {
        todo!()
    }

    /// Whether it might leave a setting, a user variable or a temporary table on the connection.
    pub fn may_change_session(&self) -> bool {
        todo!()
    }

    /// The text for a server: as written, with link names taken out, the rest of each such name quoted in the
    /// server's way, and values escaped for it. Refuses text that the server would split or quote differently.
    /// It never ends inside a line comment, so more can be appended.
    pub fn render(&self, _dialect: &Dialect) -> Result<String> {
        todo!()
    }

    /// The text for the embedded engine: standard quoting, with link names kept.
    pub fn render_for_engine(&self) -> Result<String> {
        todo!()
    }

    /// For `(SELECT …)` with nothing around it, the query inside.
    pub fn as_subquery(&self) -> Option<Fragment> {
        todo!()
    }
}
