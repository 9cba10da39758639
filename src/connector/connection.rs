//! The contract of a connection: six traits that every driver implements, and six that it may.
//!
//! After an error of kind `Disconnected`, or a call that was dropped before it finished, a connection is discarded.
//! After any other error, a sink's or a source's too, it is ready for the next call: a statement that was still
//! sending rows has been cancelled on the server. No call leaves a setting of the user's session changed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::change_log::ChangeLog;
use super::model::Schemas;
use super::script::{PlainLoader, ScriptLoader};
use super::{
    Hazards, Introspection, KeyAccess, LockLimits, NativeSplits, PartialWrite, Read, ReadOptions, Remote, Role,
    RowSink, RowSource, SessionState, SessionTime, Table, TableDefaults, TableKind, TablePath, Transaction, Write,
    WriteLimits, WritePlan, Written,
};
use crate::error::{Error, Result};
use crate::syntax::{Dialect, Select};
use crate::value::Value;
use crate::value::{ServerHabits, ZoneOffsets};

/// A session on a server: its statements, its transaction and its settings.
#[async_trait]
pub trait Connection: Catalog + Introspection + Schemas + RowReader + RowWriter {
    /// The quoting rules that the server applies to this connection now.
    fn dialect(&self) -> Dialect;

    fn remote(&self) -> Arc<dyn Remote>;

    /// Checks that the server is still there, and changes nothing.
    async fn ping(&mut self) -> Result<()>;

    /// Whether a transaction is open, by the user's statements or by [`Connection::control`].
    fn in_transaction(&self) -> bool;

    /// Runs one of the user's statements as the server's own client would, with each result set and warning sent to
    /// `out`. The values are for display: numbers, booleans and bytes are typed, and the rest may be the server's text.
    /// Returns the number of rows changed, if it was that kind of statement.
    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>>;

    /// Runs one of xdb's own statements with as few round trips as it can, and returns the number of rows changed.
    /// It leaves the settings and the transaction's state as they are.
    async fn execute(&mut self, sql: &str) -> Result<u64>;

    /// Runs a statement from [`super::SqlRenderer::create_table`] or [`super::SqlRenderer::clone_table`].
    async fn create_table(&mut self, sql: &str) -> Result<()> {
        self.run(sql, &mut Vec::new()).await.map(drop)
    }

    /// A `Commit` that the server turned into a rollback is an error.
    async fn control(&mut self, step: Transaction) -> Result<()>;

    async fn current_database(&mut self) -> Result<Option<String>>;

    async fn use_database(&mut self, database: &str) -> Result<()>;

    /// `instant` is in microseconds since 1970. Where sessions have no zone, an instant is stored as its text in UTC.
    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        let text = Value::Instant(instant).to_text();
        Ok(SessionTime { text, offset: 0, has_zone: false, reads_offsets: true, is_ambiguous: false })
    }

    /// The zone in which the server shows instants to its clients, if they get no offset with them.
    async fn session_zone(&mut self) -> Result<Option<ZoneOffsets>> {
        Ok(None)
    }

    fn habits(&self) -> ServerHabits {
        ServerHabits::default()
    }

    /// Returns what another connection needs in order to behave like this one.
    async fn capture_state(&mut self) -> Result<SessionState>;

    /// Applies a captured state to a new connection.
    async fn restore_state(&mut self, state: &SessionState) -> Result<()>;

    /// The default takes only UTF-8, and has neither `COPY … FROM STDIN` nor `\connect`.
    fn script_loader(&mut self) -> Box<dyn ScriptLoader + '_> {
        Box::new(PlainLoader(self))
    }

    fn locking(&mut self) -> Option<&mut dyn Locking> {
        None
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        None
    }

    fn consistent_reads(&mut self) -> Option<&mut dyn ConsistentReads> {
        None
    }

    fn maintenance(&mut self) -> Option<&mut dyn Maintenance> {
        None
    }

    fn replication(&mut self) -> Option<&mut dyn Replication> {
        None
    }

    fn change_log(&mut self) -> Option<&mut dyn ChangeLog> {
        None
    }
}

/// What the server says about its tables.
#[async_trait]
pub trait Catalog: Send {
    /// Lists the databases, schemas or keyspaces: whatever the middle of a three-part name means here.
    async fn databases(&mut self) -> Result<Vec<String>>;

    /// Lists the current database if none is given. A missing database is an error.
    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>>;

    /// Finds the table as the server would, temporary ones included.
    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>>;

    /// Finds what a table that is created under this name would inherit.
    async fn table_defaults(&mut self, _path: &TablePath) -> Result<TableDefaults> {
        Ok(TableDefaults::default())
    }

    /// Finds what could make this table unsafe to archive from or into.
    async fn hazards(&mut self, table: &Table) -> Result<Hazards>;

    /// Like [`Catalog::hazards`], but called for each chunk. It may leave out the server's identity, and whatever only
    /// the other role needs.
    async fn current_hazards(&mut self, table: &Table, _role: Role) -> Result<Hazards> {
        self.hazards(table).await
    }

    /// Names the triggers and rules that this write would fire, as far as the account can see them.
    async fn write_triggers(&mut self, _write: &Write) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns text that changes whenever the table is truncated or replaced. It may change at other times too.
    async fn storage_version(&mut self, _table: &Table) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Reads exact values.
#[async_trait]
pub trait RowReader: Send {
    /// Returns the server's reason if it does not have the features that this query needs. Only a driver without
    /// [`super::Capabilities::relational_queries`] is asked.
    async fn query_refusal(&mut self, _sql: &str) -> Result<Option<Error>> {
        Ok(None)
    }

    /// Works out a query's columns, and the SQL that reads them exactly, without running it.
    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read>;

    /// Streams the rows. A server's error or a lost connection never looks like the end of the rows, and a slow `out`
    /// never makes the server give up. A table that was altered since the read was prepared gives every row as
    /// planned, or an error. It does not call [`RowSink::begin`].
    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()>;

    /// Makes about `count` predicates that together select each row of the query once. Only a driver without
    /// [`super::Capabilities::key_ranges`] is asked.
    async fn native_splits(&mut self, _select: &Select, table: &Table, _count: usize) -> Result<NativeSplits> {
        Ok(NativeSplits::Single(format!("{} cannot be read in parts", table.path)))
    }
}

/// Writes exact values.
#[async_trait]
pub trait RowWriter: Send {
    /// Refuses a write that cannot be done as asked, and otherwise says how it will be done. It writes nothing.
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan>;

    /// Writes converted batches until `rows` ends, inside the caller's transaction. Anything that the server would
    /// only warn about is an error. Where the server names the refused row, so does [`Error::in_row`].
    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written>;

    async fn write_limits(&mut self, _table: &Table) -> Result<WriteLimits> {
        Ok(WriteLimits::default())
    }

    /// Like [`RowWriter::write`], for a table that lacks savepoints. After a refused row, it says how many rows at
    /// the start are stored, and none of the others is.
    async fn write_until_refused(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<PartialWrite> {
        Ok(PartialWrite { stored: self.write(write, rows).await?, refusal: None })
    }

    /// Does what has to follow the last write, such as moving a sequence past the copied ids.
    async fn finish_write(&mut self, _write: &Write) -> Result<()> {
        Ok(())
    }
}

/// For a server that locks single rows: ways to keep xdb's locks few and short.
#[async_trait]
pub trait Locking: Send {
    /// Opens a transaction that locks only the rows that it selects, and no gap between them.
    async fn begin_locking(&mut self) -> Result<()>;

    /// The limits hold until that transaction ends, or until the next call.
    async fn limit_locks(&mut self, limits: LockLimits) -> Result<()>;

    /// Runs now the checks that would otherwise wait for the commit.
    async fn check_deferred(&mut self) -> Result<()> {
        Ok(())
    }

    /// Finds what makes a search by this key use its index. It matters where a scan waits for every locked row.
    async fn key_access(&mut self, _table: &Table, _key: &[usize]) -> Result<KeyAccess> {
        Ok(KeyAccess::default())
    }

    /// Takes a named lock until the connection ends. Returns false if another connection has it.
    async fn try_named_lock(&mut self, _name: &str) -> Result<bool> {
        Ok(true)
    }
}

/// For a server on which several connections can read the same snapshot.
#[async_trait]
pub trait Snapshots: Send {
    /// Opens a read-only transaction, and returns the name of its snapshot. The name lasts until the transaction ends.
    async fn export_snapshot(&mut self) -> Result<Option<String>>;

    /// Opens a read-only transaction on an exported snapshot.
    async fn import_snapshot(&mut self, snapshot: &str) -> Result<()>;
}

/// For a server on which a snapshot belongs to one connection, and lasts for one transaction.
#[async_trait]
pub trait ConsistentReads: Send {
    /// Opens a read-only transaction, in which every read sees the database as it is now.
    async fn begin_reading(&mut self) -> Result<()>;

    /// Keeps the snapshot, but lets the tables that were read be altered again.
    async fn release_tables(&mut self) -> Result<()> {
        Ok(())
    }

    /// Keeps every transaction from committing, so that snapshots which start meanwhile are the same. If it cannot do
    /// that at once, it returns the reason. The connection is fit for nothing else afterwards.
    async fn hold_commits(&mut self) -> Result<Option<String>> {
        Ok(Some("this kind of database has no way to share one".to_owned()))
    }

    async fn release_commits(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
pub trait Maintenance: Send {
    /// Runs the statement from [`super::SqlRenderer::optimize`]. It gives up on a lock that it cannot get soon, so
    /// that the application does not queue behind it.
    async fn optimize(&mut self, table: &Table, sql: &str) -> Result<()>;
}

#[async_trait]
pub trait Replication: Send {
    /// Returns how far this replica is behind, or `None` while replication is stopped. It is an error if the server is
    /// not a replica.
    async fn replica_lag(&mut self) -> Result<Option<Duration>>;
}
