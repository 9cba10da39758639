//! The part of a connection's contract that reads and writes whole schemas.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Design, NativeSchema, SchemaObject, TableModel};
use crate::connector::{ForeignKey, TablePath};
use crate::error::{Error, Result};

/// These calls may change the session's settings, so make them on a fork of the user's link.
#[async_trait]
pub trait Schemas: Send {
    /// Lists the tables whose rows this database stores. A partition is a part of its table, and is not listed.
    async fn stored_tables(&mut self, database: &str) -> Result<Vec<String>>;

    /// Whether that list may lack tables on which the account has no privilege.
    async fn may_hide_tables(&mut self, _database: &str) -> Result<bool> {
        Ok(false)
    }

    /// Reads the tables in the order given. It is an error if the account would see only some of a table's rows or
    /// columns.
    async fn read_tables(&mut self, database: &str, names: &[String]) -> Result<Vec<TableModel>>;

    /// Reads the statements that create these tables, and everything in the database that is not a stored table.
    async fn read_objects(&mut self, database: &str, tables: &[TableModel]) -> Result<NativeSchema>;

    /// Returns text for each table, which changes when one of its columns is added, dropped or given another type.
    async fn column_listing(&mut self, database: &str) -> Result<BTreeMap<String, String>>;

    /// Returns, by the id of each sequence, a statement that puts a copy of it where the sequence is now. With
    /// `only_forward`, a copy that is further on stays as it is.
    async fn sequence_positions(&mut self, _database: &str, _only_forward: bool) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Finds the foreign keys that refer to this database's tables, and whatever else keeps one from being dropped.
    async fn dependents(&mut self, _database: &str) -> Result<Vec<Dependent>> {
        Ok(Vec::new())
    }

    /// The database need not exist. Names that belong to the `replaced` tables count as free.
    async fn schema_writer(&mut self, database: &str, replaced: &[String]) -> Result<Box<dyn SchemaWriter>>;

    /// Runs one statement of a [`SchemaObject`], with its names looked up in `database`. A fault of the server or the
    /// connection, such as a full disk, is an error and never a refusal.
    async fn define(&mut self, database: Option<&str>, sql: &str) -> Result<Defined>;
}

pub enum Defined {
    Done,
    /// An object of that name exists already.
    Exists(Error),
    /// The server does not take this definition, from this account, for these rows.
    Refused(Error),
}

/// Something that needs a table.
#[derive(Clone, Debug)]
pub struct Dependent {
    /// The table that is needed.
    pub table: String,
    /// The table, view or other object that needs it. A partition with a foreign key counts as its whole table.
    pub user: TablePath,
    /// It may refer to a partition of `table`, or to a table that `table` is a partition of.
    pub foreign_key: Option<ForeignKey>,
    /// One of the two is a partition of the other.
    pub shares_rows: bool,
}

/// Writes the DDL for one database of one server, without a connection.
pub trait SchemaWriter: Send + Sync {
    /// Whether this server can run the statements that create the source's own tables. `source` is of this driver.
    fn takes_tables_of(&self, _source: &NativeSchema, _tables: &[TableModel]) -> bool {
        true
    }

    /// `source` is given if it is of this driver.
    fn create_database(&self, source: Option<&NativeSchema>) -> Result<String>;

    /// Fits an object from another server of this driver to this database. It reports whatever changes its meaning.
    fn adopt(&self, _object: &mut SchemaObject, _source: &NativeSchema, _design: &mut Design) {}

    /// Designs tables that mean what these do. The models have the destination's names.
    fn design(&self, tables: &[TableModel], design: &mut Design) -> Result<()>;

    /// `foreign_keys` are those among the tables. The statements must not cascade to any other table.
    fn drop_tables(&self, names: &[String], foreign_keys: &[ForeignKey]) -> Vec<String>;

    fn empty_tables(&self, names: &[String]) -> Vec<String>;

    /// Returns the statement after which the column's counter gives `next`.
    fn move_counter(&self, _table: &str, _column: &str, _next: i128) -> Option<String> {
        None
    }

    /// Returns the statements that drop a foreign key and add it again, where a session cannot skip its check.
    fn detach_foreign_key(&self, _key: &ForeignKey) -> Option<[String; 2]> {
        None
    }
}

impl From<ForeignKey> for Dependent {
    fn from(key: ForeignKey) -> Self {
        Self { table: key.parent.name.clone(), user: key.table.clone(), foreign_key: Some(key), shares_rows: false }
    }
}
