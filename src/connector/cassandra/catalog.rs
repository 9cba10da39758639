//! What `system_schema` says about keyspaces and tables.

use scylla::deserialize::row::DeserializeRow;
use scylla::statement::Statement;

use super::cluster::Cluster;
use super::definition::Definition;
use super::dialect::DIALECT;
use super::pages::Pages;
use super::type_parser::UserTypes;
use crate::connector::{Table, TableColumn, TableKind, TablePath};
use crate::error::{Error, Result};

/// These are in the order of `SELECT *`.
const COLUMN_KINDS: [&str; 4] = ["partition_key", "clustering", "static", "regular"];

/// A row of `system_schema.columns`.
pub struct ColumnRow {
    pub kind: String,
    position: i32,
    name: String,
    pub ty: String,
    order: String,
}

pub fn where_keyspace(keyspace: &str) -> String {
    format!("WHERE keyspace_name = {}", DIALECT.quote_text(keyspace))
}

pub fn where_table(keyspace: &str, table: &str) -> String {
    format!("{} AND table_name = {}", where_keyspace(keyspace), DIALECT.quote_text(table))
}

impl Cluster {
    pub async fn rows<R: for<'a> DeserializeRow<'a, 'a> + Send>(&self, cql: String) -> Result<Vec<R>> {
        let mut pages = Pages::of_small_rows(self, Statement::new(cql));
        let mut rows = Vec::new();
        while let Some(page) = pages.next().await? {
            for row in page.rows::<R>().map_err(Error::failed)? {
                rows.push(row.map_err(Error::failed)?);
            }
        }
        Ok(rows)
    }

    /// Like [`Self::rows`], where no row would mean that a table or a keyspace does not exist.
    pub async fn schema_rows<R: for<'a> DeserializeRow<'a, 'a> + Send>(&self, cql: String) -> Result<Vec<R>> {
        let rows = self.rows(cql.clone()).await?;
        if rows.is_empty() && self.await_schema().await { self.rows(cql).await } else { Ok(rows) }
    }

    async fn names(&self, cql: String) -> Result<Vec<String>> {
        Ok(self.rows::<(String,)>(cql).await?.into_iter().map(|(name,)| name).collect())
    }

    /// Reads a text column of `system.local`.
    pub async fn local_setting(&self, column: &str) -> Result<String> {
        Ok(self.names(format!("SELECT {column} FROM system.local WHERE key = 'local'")).await?.concat())
    }

    pub async fn keyspaces(&self) -> Result<Vec<String>> {
        let mut names = self.names("SELECT keyspace_name FROM system_schema.keyspaces".to_owned()).await?;
        names.sort();
        Ok(names)
    }

    pub async fn check_keyspace(&self, keyspace: &str) -> Result<()> {
        let names = self.keyspaces().await?;
        if names.iter().any(|name| name == keyspace) {
            return Ok(());
        }
        Err(Error::failed(format_args!("keyspace {keyspace} does not exist")).suggesting(keyspace, names))
    }

    pub fn keyspace_or_current<'a>(&'a self, keyspace: Option<&'a str>) -> Result<&'a str> {
        keyspace.or(self.keyspace.as_deref()).ok_or_else(|| {
            Error::failed("no keyspace is in use").with_hint("name one in the link's URL, or run USE link.keyspace")
        })
    }

    pub async fn tables(&self, keyspace: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        let keyspace = self.keyspace_or_current(keyspace)?;
        self.check_keyspace(keyspace).await?;
        let mut all = Vec::new();
        for (noun, kind) in [("table", TableKind::Table), ("view", TableKind::View)] {
            let cql = format!("SELECT {noun}_name FROM system_schema.{noun}s {}", where_keyspace(keyspace));
            all.extend(self.names(cql).await?.into_iter().map(|name| (name, kind)));
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(all)
    }

    pub async fn table(&self, path: &TablePath) -> Result<Option<Table>> {
        let keyspace = self.keyspace_or_current(path.database.as_deref())?;
        let filter = where_table(keyspace, &path.name);
        let mut rows = self.column_rows(&filter).await?;
        if rows.is_empty() {
            return Ok(None);
        }
        let (user_types, flags, estimated_rows) =
            tokio::try_join!(self.user_types(keyspace), self.table_flags(path), self.estimated_partitions(&filter))?;
        if let Some(flags) = &flags {
            flags.hide_columns(&mut rows);
        }
        // The sort is stable, and the server sends the columns by name.
        rows.sort_by_key(|row| (COLUMN_KINDS.iter().position(|known| *known == row.kind), row.position));
        let [partition, clustering, statics, _] =
            COLUMN_KINDS.map(|kind| rows.iter().filter(|row| row.kind == kind).count());
        let mut columns = Vec::new();
        for ColumnRow { kind, name, ty, order, .. } in &rows {
            let parsed = Definition::parse(ty, &user_types).map_err(|error| error.context(format!("column {name}")))?;
            let definition = Definition { is_static: kind == "static", descending: order == "desc", ..parsed };
            let mut column = definition.column(name);
            // A partition with only static values reads as a row whose clustering columns are NULL.
            column.nullable = columns.len() >= partition + if statics > 0 { 0 } else { clustering };
            columns.push(TableColumn {
                per_partition: Definition::of(&column).is_ok_and(|definition| definition.is_static),
                column,
                default: None,
                generated: false,
                invisible: false,
                auto_numbered: false,
            });
        }
        Ok(Some(Table {
            path: TablePath { database: Some(keyspace.to_owned()), name: path.name.clone() },
            kind: if flags.is_none() { TableKind::View } else { TableKind::Table },
            columns,
            primary_key: (0..partition + clustering).collect(),
            partition_key_len: partition,
            unique_keys: Vec::new(),
            has_inheritance_children: false,
            transactional: false,
            estimated_rows,
        }))
    }

    async fn column_rows(&self, filter: &str) -> Result<Vec<ColumnRow>> {
        let cql =
            format!("SELECT kind, position, column_name, type, clustering_order FROM system_schema.columns {filter}");
        let rows = self.schema_rows::<(String, i32, String, String, String)>(cql).await?.into_iter();
        Ok(rows.map(|(kind, position, name, ty, order)| ColumnRow { kind, position, name, ty, order }).collect())
    }

    async fn user_types(&self, keyspace: &str) -> Result<UserTypes> {
        let columns = "type_name, field_names, field_types";
        let cql = format!("SELECT {columns} FROM system_schema.types {}", where_keyspace(keyspace));
        let rows = self.rows::<(String, Vec<String>, Vec<String>)>(cql).await?;
        Ok(rows.into_iter().map(|(name, fields, types)| (name, fields.into_iter().zip(types).collect())).collect())
    }

    /// A node estimates its own share of the ring, from flushed data. The role may lack the right to read that.
    async fn estimated_partitions(&self, filter: &str) -> Result<Option<u64>> {
        let cql = format!("SELECT partitions_count FROM system.size_estimates {filter}");
        let counts = self.rows::<(Option<i64>,)>(cql).await.unwrap_or_default();
        let share = counts.iter().filter_map(|(count,)| u64::try_from((*count)?).ok()).fold(0, u64::saturating_add);
        let nodes = self.session.get_cluster_state().get_nodes_info().len() as u64;
        Ok(Some(share.saturating_mul(nodes)).filter(|total| *total > 0))
    }
}
