//! `COMPACT STORAGE` tables. `system_schema` lists the columns in which they are stored, and CQL shows others.

use super::catalog::{ColumnRow, where_table};
use super::cluster::Cluster;
use crate::connector::TablePath;
use crate::error::Result;

/// The `flags` of a table in `system_schema.tables`.
pub struct TableFlags(Vec<String>);

impl Cluster {
    /// Returns `None` for a materialized view, or if there is no such table.
    pub async fn table_flags(&self, path: &TablePath) -> Result<Option<TableFlags>> {
        let filter = where_table(self.keyspace_or_current(path.database.as_deref())?, &path.name);
        let cql = format!("SELECT flags FROM system_schema.tables {filter}");
        let row = self.schema_rows::<(Option<Vec<String>>,)>(cql).await?.pop();
        Ok(row.map(|(flags,)| TableFlags(flags.unwrap_or_default())))
    }
}

impl TableFlags {
    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|other| other == flag)
    }

    pub fn is_compact(&self) -> bool {
        self.has("dense") || !self.has("compound")
    }

    /// Turns the stored columns into those that CQL shows.
    pub fn hide_columns(&self, columns: &mut Vec<ColumnRow>) {
        if self.has("dense") {
            // A table with nothing but its key has a placeholder for the value.
            columns.retain(|column| column.ty != "empty");
        } else if self.is_compact() {
            // A table without clustering columns stores its own columns as static ones, beside two hidden ones.
            columns.retain(|column| column.kind == "partition_key" || column.kind == "static");
            for column in columns.iter_mut().filter(|column| column.kind == "static") {
                column.kind = "regular".to_owned();
            }
        }
    }
}
