//! The SQL for one of an archive's two tables.

use std::sync::Arc;

use super::Place;
use crate::connector::{Hazards, KeyAccess, Link, Read, Table};
use crate::error::Result;
use crate::plan::Options;

/// Both tables are read with the same columns in the same order, the destination's key first.
pub struct Side {
    pub link: Arc<Link>,
    pub table: Table,
    pub hazards: Hazards,
    /// With no filter yet.
    pub read: Read,
    /// For each cell of a row, its index in `table.columns`.
    pub(super) columns: Vec<usize>,
    /// The cells that address a row in this table.
    pub key: Vec<usize>,
    access: KeyAccess,
}

impl Side {
    pub(super) async fn new(place: Place, columns: Vec<usize>, key: Vec<usize>, options: &Options) -> Result<Self> {
        let Place { link, table, hazards } = place;
        let dialect = link.dialect();
        let names = dialect.quote_names(table.column_names(&columns));
        let sql = format!("SELECT {names} FROM {}", table.path.quoted(&dialect));
        let key_columns: Vec<usize> = key.iter().map(|cell| columns[*cell]).collect();
        let mut connection = link.main().await?;
        let mut read = connection.prepare_read(&sql, &options.read_options()).await?;
        // Each chunk compares the whole table with the plan, which is cheaper than a check at each of its reads.
        read.shape = None;
        let access = connection.key_access(&table, &key_columns).await?;
        Ok(Self { link, table, hazards, read, columns, key, access })
    }

    pub fn rows(&self, predicate: &str) -> Read {
        let hint = self.access.index_hint.as_ref().map(|hint| format!(" {hint}")).unwrap_or_default();
        Read { sql: format!("{}{hint} WHERE {predicate}", self.read.sql), ..self.read.clone() }
    }

    pub fn locking(&self, predicate: &str) -> Read {
        self.rows(&format!("{predicate}{}", self.link.driver().lock_clause))
    }

    /// Waits for whatever keeps readers out of the whole table, and reads no row.
    pub fn await_table(&self) -> String {
        format!("SELECT 1 FROM {} WHERE 1 = 0", self.name())
    }

    /// Keeps the table from being altered until the transaction ends, and locks no row.
    pub fn hold_table(&self) -> String {
        self.await_table() + self.link.driver().lock_clause
    }

    /// `rows` is the most that it should delete. Any limit is one higher, so that a row too many shows in the count.
    pub fn delete(&self, predicate: &str, rows: Option<usize>) -> String {
        let sql = format!("DELETE FROM {} WHERE {predicate}", self.name());
        match rows {
            Some(rows) if self.access.limits_deletes => format!("{sql} LIMIT {}", rows + 1),
            _ => sql,
        }
    }

    /// Whether the table still has the kind, columns and keys that the plan was made for.
    pub fn is_unchanged(&self, now: &Table) -> bool {
        let shape = |table: &Table| {
            let columns: Vec<_> =
                table.columns.iter().map(|column| (column.column.clone(), column.generated)).collect();
            (columns, table.kind, table.transactional, table.has_inheritance_children)
        };
        shape(now) == shape(&self.table) && self.table.identifying_keys().all(|key| now.keys().any(|kept| kept == key))
    }

    pub(super) fn name(&self) -> String {
        self.table.path.quoted(&self.link.dialect())
    }
}
