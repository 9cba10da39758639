//! Implements the connection traits. Each call is one job for the connection's thread.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc::{Sender, channel};

use super::db::Db;
use super::dialect::{DIALECT, database_of};
use super::location::Location;
use super::read::{self, Output, Purpose};
use super::worker::Worker;
use super::write::Writer;
use super::{catalog, hazards, sql, state};
use crate::connector::{
    Catalog, Connection, Hazards, LinkConfig, LockLimits, Locking, Maintenance, QueryShape, Read, ReadOptions, Remote,
    RowReader, RowSink, RowSource, RowWriter, SessionState, SqlLog, Table, TableKind, TablePath, Transaction, Write,
    WritePlan, Written,
};
use crate::error::{Error, Result};
use crate::sync::FileLock;
use crate::syntax::Dialect;

/// This many batches can be on their way to or from the thread.
const QUEUED_BATCHES: usize = 2;
/// While `VACUUM` waits for readers to finish, it keeps new ones out.
const VACUUM_BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct SqliteConnection {
    pub(super) worker: Worker,
    /// SQL that is known before its job starts is logged on this side, where the log can name the calling task.
    sql_log: SqlLog,
    location: Arc<Location>,
    named_locks: std::collections::HashMap<String, FileLock>,
}

impl SqliteConnection {
    pub async fn open(location: Arc<Location>, config: &LinkConfig) -> Result<Self> {
        let worker = Worker::start(location.clone(), config).await?;
        Ok(Self { worker, sql_log: config.sql_log.clone(), location, named_locks: Default::default() })
    }

    async fn stream<T: Send + 'static>(
        &self,
        out: &mut dyn RowSink,
        job: impl FnOnce(&Db, &Sender<Output>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, mut outputs) = channel(QUEUED_BATCHES);
        let answer = self.worker.call(move |db| job(db, &sender));
        while let Some(output) = outputs.recv().await {
            let taken = match output {
                Output::Begin(columns) => out.begin(&columns).await,
                Output::Rows(batch) => out.rows(batch).await,
            };
            if let Err(error) = taken {
                drop(outputs);
                self.worker.handle.control.stop();
                drop(answer.await);
                return Err(error);
            }
        }
        answer.await
    }
}

#[async_trait]
impl Connection for SqliteConnection {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn remote(&self) -> Arc<dyn Remote> {
        self.worker.handle.clone()
    }

    async fn ping(&mut self) -> Result<()> {
        self.worker.call(|_| Ok(())).await
    }

    fn in_transaction(&self) -> bool {
        self.worker.handle.control.in_transaction()
    }

    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        self.sql_log.record(sql);
        let sql = sql.to_owned();
        self.stream(out, move |db, out| read::run(db, &sql, Purpose::Show(out))).await
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.sql_log.record(sql);
        let sql = sql.to_owned();
        Ok(self.worker.call(move |db| read::run(db, &sql, Purpose::Discard)).await?.unwrap_or(0))
    }

    async fn control(&mut self, step: Transaction) -> Result<()> {
        // Some errors have already rolled the transaction back.
        if step == Transaction::Rollback && !self.in_transaction() {
            return Ok(());
        }
        self.execute(&sql::transaction_statement(step)).await.map(drop)
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        Ok(Some("main".to_owned()))
    }

    async fn use_database(&mut self, database: &str) -> Result<()> {
        if database.eq_ignore_ascii_case("main") {
            return Ok(());
        }
        let error = Error::failed(format_args!("cannot use {database}: SQLite's current database is always main"));
        Err(error.with_hint("name a table of an attached database as database.table"))
    }

    async fn capture_state(&mut self) -> Result<SessionState> {
        self.worker.call(state::capture).await
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        for statement in &state.statements {
            self.execute(statement).await?;
        }
        Ok(())
    }

    fn consistent_reads(&mut self) -> Option<&mut dyn crate::connector::ConsistentReads> {
        Some(self)
    }

    fn locking(&mut self) -> Option<&mut dyn Locking> {
        Some(self)
    }

    fn maintenance(&mut self) -> Option<&mut dyn Maintenance> {
        Some(self)
    }
}

#[async_trait]
impl Locking for SqliteConnection {
    async fn begin_locking(&mut self) -> Result<()> {
        self.control(Transaction::Begin).await
    }

    async fn limit_locks(&mut self, _limits: LockLimits) -> Result<()> {
        Ok(())
    }

    /// The lock is on a file beside the database. One on the database itself would end SQLite's own locks.
    async fn try_named_lock(&mut self, name: &str) -> Result<bool> {
        if !self.named_locks.contains_key(name) {
            let path = format!("{}-{name}", self.location.identity().display());
            let lock = FileLock::try_new(path.clone().into())
                .map_err(|error| Error::failed(format_args!("{path}: {error}")))?;
            self.named_locks.extend(lock.map(|lock| (name.to_owned(), lock)));
        }
        Ok(self.named_locks.contains_key(name))
    }
}

#[async_trait]
impl Catalog for SqliteConnection {
    async fn databases(&mut self) -> Result<Vec<String>> {
        let mut names = self.worker.call(catalog::databases).await?;
        names.retain(|name| name != "temp");
        Ok(names)
    }

    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        let database = database.unwrap_or("main").to_owned();
        self.worker.call(move |db| catalog::tables(db, &database)).await
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        let path = path.clone();
        self.worker.call(move |db| catalog::table(db, &path)).await
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        let table = table.clone();
        self.worker.call(move |db| hazards::hazards(db, &table)).await
    }

    async fn write_triggers(&mut self, write: &Write) -> Result<Vec<String>> {
        let write = write.clone();
        self.worker.call(move |db| catalog::write_triggers(db, &write)).await
    }

    async fn storage_version(&mut self, table: &Table) -> Result<Option<String>> {
        let database = database_of(&table.path).to_owned();
        let version = self.worker.call(move |db| catalog::pragma::<i64>(db, &database, "schema_version")).await?;
        Ok(version.map(|version| version.to_string()))
    }
}

#[async_trait]
impl RowReader for SqliteConnection {
    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        self.sql_log.record(sql);
        let query = sql.to_owned();
        let columns = self.worker.call(move |db| {
            catalog::refresh(db)?;
            read::columns(db, &db.retry_while_locked(|| db.sqlite.prepare(&query))?)
        });
        let columns = columns.await?;
        if columns.is_empty() {
            return Err(Error::failed("cannot read rows from this statement: it has no result columns"));
        }
        let shape = QueryShape { columns: read::describe(&columns), inputs: Vec::new() };
        Ok(Read { shape: Some(Arc::new(shape)), ..Read::new(sql.to_owned(), columns, options) })
    }

    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        self.sql_log.record(&read.sql);
        let read = read.clone();
        self.stream(out, move |db, out| read::read(db, &read, out)).await
    }
}

#[async_trait]
impl RowWriter for SqliteConnection {
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        let write = write.clone();
        self.worker.call(move |db| Ok(Writer::new(db, &write)?.plan())).await
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        let (sender, mut batches) = channel(QUEUED_BATCHES);
        let write = write.clone();
        let written = self.worker.call(move |db| {
            let mut writer = Writer::new(db, &write)?;
            while let Some(batch) = batches.blocking_recv() {
                writer.push(&batch)?;
            }
            Ok(writer.counts)
        });
        let fed = async move {
            // A writer that has failed closes the queue, and need not wait for a slow source.
            while let Some(batch) = tokio::select! { next = rows.next() => next?, () = sender.closed() => None } {
                if sender.send(batch).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let fed: Result<()> = fed.await;
        let written = written.await?;
        fed.map(|()| written)
    }
}

#[async_trait]
impl Maintenance for SqliteConnection {
    async fn optimize(&mut self, _table: &Table, sql: &str) -> Result<()> {
        self.sql_log.record(sql);
        let sql = sql.to_owned();
        self.worker
            .call(move |db| db.control.with_busy_timeout(VACUUM_BUSY_TIMEOUT, || read::run(db, &sql, Purpose::Discard)))
            .await
            .map(drop)
    }
}
