//! The use of a link's connection for a while. A lease names its link in every error, and gives the connection back
//! only if it is in a known state. So dropping a future is a safe way to stop: the server ends what was under way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;

use super::change_log::{ChangeStream, Follower, LogFacts, LogPosition, LoggedTable};
use super::link::Slot;
use super::model::{Defined, Dependent, NativeSchema, SchemaWriter, TableModel};
use super::script::{PlainLoader, ScriptLoader};
use super::{
    Connection, Hazards, Index, KeyAccess, Link, LockLimits, NativeSplits, PartialWrite, Read, ReadOptions, Remote,
    Role, RowSink, RowSource, ServerInfo, SessionState, SessionTime, Table, TableDefaults, TableKind, TablePath,
    TableScan, TableSchema, TableSize, Transaction, Write, WriteLimits, WritePlan, Written,
};
use crate::error::{Error, Kind, Result};
use crate::syntax::{Dialect, Select};
use crate::value::{Batch, ServerHabits, Value, ZoneOffsets};

pub struct Lease {
    link: Arc<Link>,
    connection: Option<Box<dyn Connection>>,
    slot: OwnedMutexGuard<Slot>,
    /// A call is under way, or ended with the connection gone.
    state_unknown: bool,
    /// xdb's own transaction, which must never reach the user's next statement.
    own_transaction: bool,
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) -> $answer:ty;)*) => {$(
        pub async fn $name(&mut self, $($argument: $ty),*) -> Result<$answer> {
            let answer = self.start()?.$name($($argument),*).await;
            self.end(answer)
        }
    )*};
}

/// Forwards a call to an optional trait. The expression after `else` is the answer of a driver without that trait.
macro_rules! forward_optional {
    ($($part:ident fn $name:ident($($argument:ident: $ty:ty),*) -> $answer:ty, else $missing:expr;)*) => {$(
        pub async fn $name(&mut self, $($argument: $ty),*) -> Result<$answer> {
            let answer = match self.start()?.$part() {
                Some(part) => part.$name($($argument),*).await,
                None => $missing,
            };
            self.end(answer)
        }
    )*};
}

/// Forwards a call to [`super::change_log::ChangeLog`].
macro_rules! forward_to_log {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) -> $answer:ty;)*) => {
        forward_optional! {$(
            change_log fn $name($($argument: $ty),*) -> $answer,
                else Err(Error::failed("only MySQL, MariaDB and PostgreSQL can be the source of a replication"));
        )*}
    };
}

impl Lease {
    pub(super) fn new(link: Arc<Link>, connection: Box<dyn Connection>, slot: OwnedMutexGuard<Slot>) -> Self {
        Self { link, connection: Some(connection), slot, state_unknown: false, own_transaction: false }
    }

    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    pub fn dialect(&self) -> Dialect {
        self.connection.as_ref().map_or_else(|| self.link.dialect(), |connection| connection.dialect())
    }

    pub fn in_transaction(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.in_transaction())
    }

    pub fn habits(&self) -> ServerHabits {
        self.connection.as_ref().map(|connection| connection.habits()).unwrap_or_default()
    }

    pub fn remote(&self) -> Option<Arc<dyn Remote>> {
        self.connection.as_ref().map(|connection| connection.remote())
    }

    forward! {
        fn run(sql: &str, out: &mut dyn RowSink) -> Option<u64>;
        fn execute(sql: &str) -> u64;
        fn session_zone() -> Option<ZoneOffsets>;
        fn create_table(sql: &str) -> ();
        fn current_database() -> Option<String>;
        fn use_database(database: &str) -> ();
        fn session_time(instant: i64) -> SessionTime;
        fn capture_state() -> SessionState;

        fn databases() -> Vec<String>;
        fn tables(database: Option<&str>) -> Vec<(String, TableKind)>;
        fn table(path: &TablePath) -> Option<Table>;
        fn table_defaults(path: &TablePath) -> TableDefaults;
        fn hazards(table: &Table) -> Hazards;
        fn current_hazards(table: &Table, role: Role) -> Hazards;
        fn write_triggers(write: &Write) -> Vec<String>;
        fn storage_version(table: &Table) -> Option<String>;

        fn table_schema(table: &Table) -> TableSchema;
        fn indexes(database: Option<&str>) -> Vec<Index>;
        fn table_sizes(database: Option<&str>, tables: &[String]) -> Vec<TableSize>;
        fn server_info() -> ServerInfo;

        fn stored_tables(database: &str) -> Vec<String>;
        fn may_hide_tables(database: &str) -> bool;
        fn read_tables(database: &str, names: &[String]) -> Vec<TableModel>;
        fn read_objects(database: &str, tables: &[TableModel]) -> NativeSchema;
        fn column_listing(database: &str) -> BTreeMap<String, String>;
        fn sequence_positions(database: &str, only_forward: bool) -> Vec<(String, String)>;
        fn dependents(database: &str) -> Vec<Dependent>;
        fn schema_writer(database: &str, replaced: &[String]) -> Box<dyn SchemaWriter>;
        fn define(database: Option<&str>, sql: &str) -> Defined;

        fn query_refusal(sql: &str) -> Option<Error>;
        fn prepare_read(sql: &str, options: &ReadOptions) -> Read;
        fn read(read: &Read, out: &mut dyn RowSink) -> ();
        fn native_splits(select: &Select, table: &Table, count: usize) -> NativeSplits;

        fn ping() -> ();
        fn prepare_write(write: &Write) -> WritePlan;
        fn write(write: &Write, rows: &mut dyn RowSource) -> Written;
        fn write_limits(table: &Table) -> WriteLimits;
        fn write_until_refused(write: &Write, rows: &mut dyn RowSource) -> PartialWrite;
        fn finish_write(write: &Write) -> ();
    }

    forward_optional! {
        locking fn limit_locks(limits: LockLimits) -> (), else Ok(());
        locking fn check_deferred() -> (), else Ok(());
        locking fn key_access(table: &Table, key: &[usize]) -> KeyAccess, else Ok(KeyAccess::default());
        locking fn try_named_lock(name: &str) -> bool, else Ok(true);
        consistent_reads fn release_tables() -> (), else Ok(());
        consistent_reads fn hold_commits() -> Option<String>, else Ok(None);
        consistent_reads fn release_commits() -> (), else Ok(());
        maintenance fn optimize(table: &Table, sql: &str) -> (),
            else Err(Error::failed("this kind of link cannot optimize a table"));
        replication fn replica_lag() -> Option<Duration>,
            else Err(Error::failed("this kind of link has no replication lag to read"));
    }

    forward_to_log! {
        fn inspect_log(follower: &Follower, tables: &[TableModel]) -> LogFacts;
        fn logged_definitions(follower: &Follower) -> BTreeMap<String, String>;
        fn hold_log(follower: &Follower, tables: &[String], earlier: Option<&LogPosition>) -> LogPosition;
        fn release_log(follower: &Follower, position: Option<&LogPosition>) -> Vec<String>;
        fn snapshot_mark() -> LogPosition;
        fn log_end(is_exact: bool) -> LogPosition;
        fn needed_bytes(follower: &Follower, position: &LogPosition) -> Option<u64>;
        fn has_open_writes(follower: &Follower, tables: &[String]) -> bool;
        fn open_log(follower: &Follower, tables: &[LoggedTable], from: &LogPosition) -> Box<dyn ChangeStream>;
    }

    pub fn marks_need_a_lock(&mut self) -> bool {
        self.connection
            .as_mut()
            .and_then(|connection| connection.change_log())
            .is_some_and(|log| log.marks_need_a_lock())
    }

    pub fn lacks_generated_columns(&mut self) -> bool {
        self.connection
            .as_mut()
            .and_then(|connection| connection.change_log())
            .is_some_and(|log| log.lacks_generated_columns())
    }

    pub fn has_same_storage(&mut self, earlier: &str, later: &str) -> bool {
        self.connection
            .as_mut()
            .and_then(|connection| connection.change_log())
            .is_some_and(|log| log.has_same_storage(earlier, later))
    }

    pub fn has_named_locks(&mut self) -> bool {
        self.connection.as_mut().is_some_and(|connection| connection.locking().is_some())
    }

    pub async fn control(&mut self, step: Transaction) -> Result<()> {
        self.own_transaction |= step == Transaction::Begin;
        let answer = self.start()?.control(step).await;
        self.end(answer)
    }

    /// Opens a transaction that will lock rows, and as few others as the server allows.
    pub async fn begin_locking(&mut self) -> Result<()> {
        self.own_transaction = true;
        let connection = self.start()?;
        let answer = match connection.locking() {
            Some(locking) => locking.begin_locking().await,
            None => connection.control(Transaction::Begin).await,
        };
        self.end(answer)
    }

    /// Returns false if the server has no snapshot that belongs to one connection.
    pub async fn begin_reading(&mut self) -> Result<bool> {
        self.own_transaction = true;
        let answer = match self.start()?.consistent_reads() {
            Some(reads) => reads.begin_reading().await.map(|()| true),
            None => Ok(false),
        };
        self.end(answer)
    }

    pub fn can_share_snapshots(&mut self) -> bool {
        self.connection.as_mut().is_some_and(|connection| connection.snapshots().is_some())
    }

    /// Returns `None` if the server cannot share a snapshot.
    pub async fn export_snapshot(&mut self) -> Result<Option<String>> {
        self.own_transaction = true;
        let answer = match self.start()?.snapshots() {
            Some(snapshots) => snapshots.export_snapshot().await,
            None => Ok(None),
        };
        self.end(answer)
    }

    pub async fn import_snapshot(&mut self, snapshot: &str) -> Result<()> {
        self.own_transaction = true;
        let answer = match self.start()?.snapshots() {
            Some(snapshots) => snapshots.import_snapshot(snapshot).await,
            None => Err(Error::failed("this kind of link cannot share a snapshot")),
        };
        self.end(answer)
    }

    /// The connection ends with the lease, unless [`Lease::take_back_from_script`] is called.
    pub fn lend_to_script(&mut self) -> Result<Box<dyn ScriptLoader + '_>> {
        let is_read_only = self.link.spec.config.read_only;
        let connection = self.start()?.as_mut();
        // Only the ordinary calls keep a statement from making the session writable.
        Ok(if is_read_only { Box::new(PlainLoader(connection)) } else { connection.script_loader() })
    }

    /// Call it once [`ScriptLoader::finish`] has succeeded.
    pub fn take_back_from_script(&mut self) {
        self.state_unknown = false;
    }

    /// Ends the connection, and with it any transaction that it has open.
    pub fn abandon(mut self) {
        self.state_unknown = true;
    }

    /// Prepares a scan once. [`Read::for_scan`] then gives it other filters.
    pub async fn prepare_scan(&mut self, scan: &TableScan, options: &ReadOptions) -> Result<Read> {
        self.prepare_read(&self.link.renderer().select(scan), options).await
    }

    /// Returns all the rows of a scan that has few.
    pub async fn fetch(&mut self, scan: &TableScan, options: &ReadOptions) -> Result<Batch> {
        self.fetch_sql(&self.link.renderer().select(scan), options).await
    }

    /// Whether the scan gives any row.
    pub async fn has_rows(&mut self, scan: &TableScan) -> Result<bool> {
        Ok(!self.fetch(&TableScan { limit: Some(1), ..scan.clone() }, &ReadOptions::default()).await?.is_empty())
    }

    pub async fn count(&mut self, scan: &TableScan) -> Result<u64> {
        let rows = self.fetch_sql(&self.link.renderer().count(scan), &ReadOptions::default()).await?;
        match (0..rows.len()).flat_map(|row| rows.row(row)).next() {
            Some(Value::Int(count)) => Ok(count.unsigned_abs()),
            _ => Ok(0),
        }
    }

    /// Whether an insert on this connection has generated an id. See [`super::Capabilities::generated_id_function`].
    pub async fn has_generated_id(&mut self) -> Result<bool> {
        let Some(function) = self.link.capabilities().generated_id_function else { return Ok(false) };
        let rows = self.fetch_sql(&format!("SELECT {function}()"), &ReadOptions::default()).await?;
        Ok(!rows.is_empty() && rows.get(0, 0).to_text() != "0")
    }

    async fn fetch_sql(&mut self, sql: &str, options: &ReadOptions) -> Result<Batch> {
        let read = self.prepare_read(sql, options).await?;
        let mut batches = Vec::new();
        self.read(&read, &mut batches).await?;
        let mut all = Batch::new(read.columns.len());
        for batch in &batches {
            for row in 0..batch.len() {
                all.push_row(batch.row(row));
            }
        }
        Ok(all)
    }

    fn start(&mut self) -> Result<&mut Box<dyn Connection>> {
        let was_unknown = std::mem::replace(&mut self.state_unknown, true);
        match &mut self.connection {
            Some(connection) if !was_unknown => Ok(connection),
            _ => Err(self.link.with_link_name(Error::new(Kind::Disconnected, "the connection was lost"))),
        }
    }

    fn end<T>(&mut self, answer: Result<T>) -> Result<T> {
        // An error that already names a link came through a sink or a source, not from this connection.
        self.state_unknown =
            answer.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected && error.link().is_none());
        answer.map_err(|error| self.link.with_link_name(error))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        if self.state_unknown || (self.own_transaction && connection.in_transaction()) {
            self.link.connection_abandoned(connection);
        } else {
            self.link.connection_returned(connection.as_ref());
            *self.slot = Some((connection, Instant::now()));
        }
    }
}
