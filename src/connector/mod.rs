//! What xdb needs from a database, and a folder for each engine that provides it.
//! Nothing outside those folders knows an engine's name: a connector declares what it can do in its [`Driver`].

mod cassandra;
mod catalog;
mod config;
mod lease;
mod link;
mod links;
mod mysql;
mod postgres;
mod request;
mod spec;
mod spool;
mod sqlite;
mod tls;
mod watchdog;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use catalog::*;
pub use config::{LinkConfig, Secret};
pub use lease::Lease;
pub use link::Link;
pub use links::Links;
pub use request::*;
pub use spec::{LINK_OPTIONS, LinkSpec, parse_duration};
pub use spool::{Spool, temporary_file_error};
pub use watchdog::{Activity, Remote, Watchdog};

use crate::error::{Error, Result};
use crate::syntax::{Dialect, Select};
use crate::value::{Batch, Column, Value};

pub static DRIVERS: [&Driver; 4] = [&mysql::DRIVER, &postgres::DRIVER, &sqlite::DRIVER, &cassandra::DRIVER];

/// What a kind of database can do.
#[derive(Debug)]
pub struct Driver {
    pub name: &'static str,
    pub schemes: &'static [&'static str],
    /// A default server's quoting rules. A live connection knows its own.
    pub dialect: Dialect,
    /// Checks the URL, without any I/O.
    pub open: fn(LinkConfig) -> Result<Arc<dyn Connector>>,
    /// Without transactions, every write is an upsert that is safe to repeat, and every transfer is chunked.
    pub transactions: bool,
    /// `CREATE TABLE` can be rolled back.
    pub transactional_ddl: bool,
    /// It runs joins, subqueries and `INSERT…SELECT`. For one that does not, xdb does.
    pub full_sql: bool,
    /// Several connections can write to one table at once.
    pub parallel_writes: bool,
    /// What follows a `SELECT` to lock its rows until the transaction ends.
    pub lock_clause: &'static str,
    /// Readers and writers to use when `channels` is not set.
    pub default_channels: usize,
}

/// One link's way to its database. The SQL builders need no connection, so plans, tests and runs share them.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Within `connect_timeout`, with the link's time zone and `read_only` applied.
    async fn connect(&self) -> Result<Box<dyn Connection>>;

    /// The file that a reader and a writer cannot both hold, where the database is one.
    fn exclusive_file(&self) -> Option<PathBuf> {
        None
    }

    /// A literal that the server compares with `column` as it would the stored `value`, in the column's own order
    /// and collation, and that lets it use an index. Key bounds and key lists are made of these.
    fn literal(&self, value: Value<'_>, column: &Column, dialect: &Dialect) -> Result<String>;

    /// Whether `(a, b) > (1, 2)` seeks in an index. Elsewhere it is spelled out with `OR`.
    fn seeks_by_row_comparison(&self) -> bool {
        false
    }

    /// The server's own way to copy a table's definition within the link, with its indexes and defaults.
    fn clone_table(&self, _table: &NewTable, _model: &TablePath, _dialect: &Dialect) -> Option<String> {
        None
    }

    /// `text`, a column or a string literal, in a form that equals another such only if their characters are the
    /// same, whatever their collation and padding.
    fn exact_text(&self, _text: &str) -> Option<String> {
        None
    }

    /// A predicate for the rows in which this column holds something that no read can show, where that can be.
    fn unreadable(&self, _column: &Column, _dialect: &Dialect) -> Option<String> {
        None
    }

    /// Whether the table's column holds one value for all the rows of a partition.
    fn is_per_partition(&self, _column: &Column) -> bool {
        false
    }

    /// The statements that create a table which holds these columns' values exactly.
    fn create_table(&self, table: &NewTable, dialect: &Dialect) -> Result<Vec<String>>;
}

/// After an error of kind `Disconnected`, or a call that was dropped before it finished, a connection is discarded.
/// After any other error, a sink's or a source's too, it is ready for the next call: a statement that was still
/// sending rows has been cancelled on the server. No call leaves a setting changed behind the user's back.
#[async_trait]
pub trait Connection: Send {
    /// The rules that the server applies to this connection now.
    fn dialect(&self) -> Dialect;

    fn remote(&self) -> Arc<dyn Remote>;

    /// Checks that the server is still there, and changes nothing.
    async fn ping(&mut self) -> Result<()>;

    /// Whether a transaction is open, by the user's statements or by [`Connection::control`].
    fn in_transaction(&self) -> bool;

    /// Runs one of the user's statements as the server's own client would, with each result set and warning sent to
    /// `out`. Values are for showing: numbers, booleans and bytes are typed, and the rest may be the server's text.
    /// Returns the number of rows changed, if it was that kind of statement.
    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>>;

    /// Runs one of xdb's own statements with as few round trips as it can, and returns the number of rows changed.
    /// It leaves the settings and the transaction's state as they are.
    async fn execute(&mut self, sql: &str) -> Result<u64>;

    /// Runs a statement from [`Connector::create_table`] or [`Connector::clone_table`].
    async fn create_table(&mut self, sql: &str) -> Result<()> {
        self.run(sql, &mut Vec::new()).await.map(drop)
    }

    /// A `Commit` that the server turned into a rollback is an error.
    async fn control(&mut self, step: Transaction) -> Result<()>;

    /// Opens a transaction that locks only the rows that it selects, and no gap between them, where the server can.
    async fn begin_locking(&mut self) -> Result<()> {
        self.control(Transaction::Begin).await
    }

    /// Holds until the transaction of [`Connection::begin_locking`] ends, or until the next call.
    async fn limit_locks(&mut self, _limits: LockLimits) -> Result<()> {
        Ok(())
    }

    /// Runs now the checks that would otherwise wait for the commit.
    async fn check_deferred(&mut self) -> Result<()> {
        Ok(())
    }

    /// What makes a search by this key use its index. It matters where a scan waits for every row that is locked.
    async fn key_access(&mut self, _table: &Table, _key: &[usize]) -> Result<KeyAccess> {
        Ok(KeyAccess::default())
    }

    /// Works out a query's columns, and the SQL that reads them exactly, without running it.
    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read>;

    /// Streams exact values. The server's errors and a cut connection never look like the end of the rows,
    /// and a slow `out` never makes the server give up. A table that was altered since the read was prepared gives
    /// every row as planned, or an error. It does not call [`RowSink::begin`].
    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()>;

    /// Refuses a write that cannot be done as asked, and otherwise says how it will be done. Writes nothing.
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan>;

    /// Writes converted batches until `rows` ends, inside the caller's transaction. Anything that the server would
    /// only warn about is an error. Where the server names the refused row, so does [`Error::in_row`].
    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written>;

    /// The names of the triggers and rules that this write would fire, as far as the account can see them.
    async fn write_triggers(&mut self, _write: &Write) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Text that changes whenever the table is truncated or replaced, and at some other times too.
    async fn storage_version(&mut self, _table: &Table) -> Result<Option<String>> {
        Ok(None)
    }

    /// Takes a named lock on the server, until the connection ends. False if another connection has it.
    async fn try_named_lock(&mut self, _name: &str) -> Result<bool> {
        Ok(true)
    }

    /// What has to follow the last write, such as moving a sequence past the copied ids.
    async fn finish_write(&mut self, _write: &Write) -> Result<()> {
        Ok(())
    }

    /// Databases, schemas or keyspaces: whatever the middle of a three-part name means here.
    async fn databases(&mut self) -> Result<Vec<String>>;

    async fn current_database(&mut self) -> Result<Option<String>>;

    async fn use_database(&mut self, database: &str) -> Result<()>;

    /// Of the current database, if none is given. A missing database is an error.
    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>>;

    /// Finds the table as the server would, temporary ones included.
    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>>;

    /// Reclaims space online, and gives up on a lock rather than queue the application behind it.
    /// Returns the SQL; with `dry_run` it does nothing else.
    async fn optimize(&mut self, table: &Table, dry_run: bool) -> Result<String>;

    /// `instant` is in microseconds since 1970. Where sessions have no zone, an instant is stored as its text in UTC.
    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        let text = crate::value::Value::Instant(instant).to_text();
        Ok(SessionTime { text, offset: 0, has_zone: false, reads_offsets: true, is_ambiguous: false })
    }

    /// What another connection needs to behave like this one.
    async fn capture_state(&mut self) -> Result<SessionState>;

    /// Applies a captured state to a new connection.
    async fn restore_state(&mut self, state: &SessionState) -> Result<()>;

    /// Opens a read-only transaction and returns a name under which other connections can see the same rows,
    /// where the engine can. It lasts until the transaction ends.
    async fn export_snapshot(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Opens a read-only transaction on an exported snapshot.
    async fn import_snapshot(&mut self, _snapshot: &str) -> Result<()> {
        Ok(())
    }

    /// For an engine that cuts work by something other than key order: predicates that together select each row of
    /// the query once, about `count` of them.
    async fn native_splits(&mut self, _select: &Select, _table: &Table, _count: usize) -> Result<NativeSplits> {
        Ok(NativeSplits::ByKey)
    }

    /// What could make this table unsafe to archive from or into.
    async fn hazards(&mut self, table: &Table) -> Result<Hazards>;

    /// The same again, for each chunk. It may leave out the server's identity, and what only the other role needs.
    async fn current_hazards(&mut self, table: &Table, _role: Role) -> Result<Hazards> {
        self.hazards(table).await
    }

    /// How far this replica is behind, or `None` while replication is stopped. An error if it is no replica.
    async fn replica_lag(&mut self) -> Result<Option<Duration>> {
        Err(Error::failed("this kind of link has no replication lag to read"))
    }
}

/// Takes rows. Its calls wait while the consumer is behind, which is what bounds memory.
#[async_trait]
pub trait RowSink: Send {
    /// A result set starts, and the one before it has ended.
    async fn begin(&mut self, _columns: &[Column]) -> Result<()> {
        Ok(())
    }

    async fn rows(&mut self, batch: Batch) -> Result<()>;

    /// A server's warning, or xdb's own.
    fn notice(&mut self, _text: &str) {}

    /// A record that could not be read as a row. A sink with an error allowance counts it and goes on.
    async fn bad_record(&mut self, error: Error, _record: &str) -> Result<()> {
        Err(error)
    }
}

/// Gives rows. An error means that the rows are incomplete.
#[async_trait]
pub trait RowSource: Send {
    async fn next(&mut self) -> Result<Option<Batch>>;

    /// The writer's remark on the rows that it was given.
    fn notice(&mut self, _text: &str) {}

    /// Whether it is worth more statements to find which row the server refused.
    fn wants_refused_row(&self) -> bool {
        false
    }
}

/// Collects a small result.
#[async_trait]
impl RowSink for Vec<Batch> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.push(batch);
        Ok(())
    }
}

#[async_trait]
impl RowSource for std::vec::IntoIter<Batch> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(Iterator::next(self))
    }
}
