//! A kind of database: what it can do, and how to connect to it.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use super::login::LoginRules;
use super::{Connection, LinkConfig, SqlRenderer};
use crate::error::Result;
use crate::syntax::Dialect;

#[derive(Debug)]
pub struct Driver {
    pub name: &'static str,
    pub schemes: &'static [&'static str],
    /// The quoting rules of a server with default settings. A live connection knows its own.
    pub dialect: Dialect,
    /// Checks the URL, without any I/O.
    pub open: fn(LinkConfig) -> Result<Arc<dyn Connector>>,
    pub logins: LoginRules,
    pub capabilities: Capabilities,
}

/// Each field decides one thing. Every driver states all of them, so a new field forces a decision in each driver.
#[derive(Debug)]
pub struct Capabilities {
    /// How writes to an ordinary table behave. A single table can promise less: see [`super::Table::transactional`].
    pub writes: WriteBehavior,
    /// Several connections can write to one database at once.
    pub parallel_writes: bool,
    /// A stored row can be updated or deleted.
    pub changes_rows: bool,
    /// `DELETE` reports how many rows it deleted.
    pub counted_deletes: bool,
    /// A table may declare a foreign key that a connection does not check.
    pub unchecked_foreign_keys: bool,
    /// A written cell can be given a time to live.
    pub ttls: bool,
    /// Each cell has a writetime, which a write can set.
    pub writetimes: bool,
    /// Writing a NULL stores a deletion marker, so it is cheaper to leave the cell unwritten.
    pub null_tombstones: bool,
    /// The function that returns the last id that this connection generated, where it gives 0 if there was none.
    pub generated_id_function: Option<&'static str>,
    /// Reads and writes take a consistency level.
    pub consistency_levels: bool,

    pub filters: Filters,
    /// A filter may have `OR` and parentheses.
    pub or_in_filters: bool,
    /// A filter may have `= ANY ('{1,2}')`. It uses the index, where several lists may scan the whole table.
    pub arrays_in_filters: bool,
    /// The server runs joins, subqueries, groupings and sorts of any columns.
    pub relational_queries: bool,
    /// The server runs `INSERT … SELECT` and `CREATE TABLE … AS`.
    pub insert_select: bool,
    /// The server answers `EXPLAIN`.
    pub explain: bool,
    /// A table's estimated size can leave out any number of recent rows.
    pub stale_row_estimates: bool,
    /// A read can be cut into ranges of any columns. Otherwise the reader cuts it in its own way.
    pub key_ranges: bool,

    /// `CREATE TABLE` can be rolled back, and does not commit an open transaction.
    pub transactional_ddl: bool,
    pub renames_tables: bool,
    /// The type of an existing column can be changed, so a long statement has to watch for that.
    pub alterable_column_types: bool,
    /// Every table must have a primary key.
    pub requires_primary_key: bool,
    pub name_limit: super::model::NameLimit,
    /// A unique index holds only so many bytes of a value, so a design needs to know the longest.
    pub limits_key_length: bool,
    /// A date column can hold a date that is in no calendar.
    pub zero_dates: bool,

    /// The number of readers and writers when `channels` is not set.
    pub default_channels: usize,
}

/// What happens to a row once it is sent. This decides whether a failed write can be undone or repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteBehavior {
    /// Rows become visible together at the commit, and a rollback undoes them.
    Transactional,
    /// Each row is stored at once, and replaces the row with the same key. Writing it twice does no harm.
    Upsert,
    /// Each row is stored at once. It cannot be undone, and writing it twice may store it twice.
    Append,
}

/// Which filters a server accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filters {
    AnyColumn,
    /// The whole partition key, and then a prefix of the rest of the primary key.
    PrimaryKeyOnly,
}

/// One link's way to its database.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Connects within `connect_timeout`, and applies the link's time zone and `read_only`.
    async fn connect(&self) -> Result<Box<dyn Connection>>;

    /// `dialect` is what the link's connection last reported.
    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer>;

    /// The database's file, if it is a file that a reader and a writer cannot both hold.
    fn exclusive_file(&self) -> Option<PathBuf> {
        None
    }

    /// The store, if the tables are files that xdb manages itself. It is there once the link has connected.
    fn file_store(&self) -> Option<Arc<super::lake::Store>> {
        None
    }

    /// Returns what connecting has found out that the user should know. Each notice is returned once.
    fn take_notices(&self) -> Vec<String> {
        Vec::new()
    }
}
