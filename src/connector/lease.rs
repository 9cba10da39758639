//! The use of a link's connection for a while. A lease names its link in every error, and gives the connection back
//! only if it is in a known state. So dropping a future is a safe way to stop: the server ends what was under way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;

use super::link::Slot;
use super::*;
use crate::error::Kind;

pub struct Lease {
    link: Arc<Link>,
    connection: Option<Box<dyn Connection>>,
    slot: OwnedMutexGuard<Slot>,
    /// A call is under way, or ended with the connection gone.
    unsettled: bool,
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

impl Lease {
    pub(super) fn new(link: Arc<Link>, connection: Box<dyn Connection>, slot: OwnedMutexGuard<Slot>) -> Self {
        Self { link, connection: Some(connection), slot, unsettled: false, own_transaction: false }
    }

    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    pub fn dialect(&self) -> Dialect {
        self.connection.as_ref().map_or_else(|| self.link.dialect(), |connection| connection.dialect())
    }

    pub fn remote(&self) -> Option<Arc<dyn Remote>> {
        self.connection.as_ref().map(|connection| connection.remote())
    }

    forward! {
        fn run(sql: &str, out: &mut dyn RowSink) -> Option<u64>;
        fn execute(sql: &str) -> u64;
        fn create_table(sql: &str) -> ();
        fn prepare_read(sql: &str, options: &ReadOptions) -> Read;
        fn read(read: &Read, out: &mut dyn RowSink) -> ();
        fn prepare_write(write: &Write) -> WritePlan;
        fn write(write: &Write, rows: &mut dyn RowSource) -> Written;
        fn write_triggers(write: &Write) -> Vec<String>;
        fn storage_version(table: &Table) -> Option<String>;
        fn try_named_lock(name: &str) -> bool;
        fn limit_locks(limits: LockLimits) -> ();
        fn check_deferred() -> ();
        fn key_access(table: &Table, key: &[usize]) -> KeyAccess;
        fn current_hazards(table: &Table, role: Role) -> Hazards;
        fn finish_write(write: &Write) -> ();
        fn databases() -> Vec<String>;
        fn current_database() -> Option<String>;
        fn use_database(database: &str) -> ();
        fn tables(database: Option<&str>) -> Vec<(String, TableKind)>;
        fn table(path: &TablePath) -> Option<Table>;
        fn optimize(table: &Table, dry_run: bool) -> String;
        fn session_time(instant: i64) -> SessionTime;
        fn capture_state() -> SessionState;
        fn native_splits(select: &Select, table: &Table, count: usize) -> NativeSplits;
        fn hazards(table: &Table) -> Hazards;
        fn replica_lag() -> Option<Duration>;
    }

    pub async fn control(&mut self, step: Transaction) -> Result<()> {
        self.own_transaction |= step == Transaction::Begin;
        let answer = self.start()?.control(step).await;
        self.end(answer)
    }

    pub async fn begin_locking(&mut self) -> Result<()> {
        self.own_transaction = true;
        let answer = self.start()?.begin_locking().await;
        self.end(answer)
    }

    pub async fn export_snapshot(&mut self) -> Result<Option<String>> {
        self.own_transaction = true;
        let answer = self.start()?.export_snapshot().await;
        self.end(answer)
    }

    pub async fn import_snapshot(&mut self, snapshot: &str) -> Result<()> {
        self.own_transaction = true;
        let answer = self.start()?.import_snapshot(snapshot).await;
        self.end(answer)
    }

    /// Ends the connection, and with it any transaction that it has open.
    pub fn abandon(mut self) {
        self.unsettled = true;
    }

    /// All the rows of a small query of xdb's own.
    pub async fn query(&mut self, sql: &str, options: &ReadOptions) -> Result<(Vec<Column>, Batch)> {
        let read = self.prepare_read(sql, options).await?;
        let mut batches = Vec::new();
        self.read(&read, &mut batches).await?;
        let mut all = Batch::new(read.columns.len());
        for batch in &batches {
            (0..batch.len()).for_each(|row| all.push_row(batch.row(row)));
        }
        Ok((read.columns, all))
    }

    fn start(&mut self) -> Result<&mut Box<dyn Connection>> {
        let usable = !std::mem::replace(&mut self.unsettled, true);
        let lost = || self.link.with_link_name(Error::new(Kind::Disconnected, "the connection was lost"));
        self.connection.as_mut().filter(|_| usable).ok_or_else(lost)
    }

    fn end<T>(&mut self, answer: Result<T>) -> Result<T> {
        // An error that already names a link came through a sink or a source, not from this connection.
        self.unsettled =
            answer.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected && error.link().is_none());
        answer.map_err(|error| self.link.with_link_name(error))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        if self.unsettled || (self.own_transaction && connection.in_transaction()) {
            self.link.connection_abandoned(connection);
        } else {
            self.link.connection_returned(connection.as_ref());
            *self.slot = Some((connection, Instant::now()));
        }
    }
}
