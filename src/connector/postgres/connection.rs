//! The connection traits, in terms of the files beside this one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::dialect::DIALECT;
use super::session::{Session, Status};
use super::{catalog, hazards, literal, maintenance, read, run, sequences, shape, state, write};
use crate::connector::change_log::ChangeLog;
use crate::connector::{
    Catalog, Connection, Hazards, LockLimits, Locking, Maintenance, Read, ReadOptions, Remote, Replication, RowReader,
    RowSink, RowSource, RowWriter, SessionState, SessionTime, Snapshots, Table, TableKind, TablePath, Transaction,
    Write, WritePlan, Written,
};
use crate::error::Result;
use crate::syntax::Dialect;

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Dialect {
        Dialect { backslash_escapes: self.backslash_escapes, ..DIALECT }
    }

    fn remote(&self) -> Arc<dyn Remote> {
        self.watchdog.remote()
    }

    async fn ping(&mut self) -> Result<()> {
        self.check_alive().await
    }

    fn in_transaction(&self) -> bool {
        self.status != Status::Idle
    }

    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        run::run(self, sql, out).await
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.change_rows(sql).await
    }

    async fn control(&mut self, step: Transaction) -> Result<()> {
        self.control_transaction(step).await
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        self.value("current_schema()").await
    }

    async fn use_database(&mut self, database: &str) -> Result<()> {
        catalog::require_schema(self, database).await?;
        self.command(&format!("SET search_path TO {}", DIALECT.quote_name(database))).await?;
        self.settings.reuse_captured = false;
        Ok(())
    }

    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        self.format_instant(instant).await
    }

    async fn capture_state(&mut self) -> Result<SessionState> {
        state::capture(self).await
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        state::restore(self, state).await
    }

    fn script_loader(&mut self) -> Box<dyn crate::connector::ScriptLoader + '_> {
        Box::new(super::script::Loader::new(self))
    }

    fn locking(&mut self) -> Option<&mut dyn Locking> {
        Some(self)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }

    fn maintenance(&mut self) -> Option<&mut dyn Maintenance> {
        Some(self)
    }

    fn replication(&mut self) -> Option<&mut dyn Replication> {
        Some(self)
    }

    fn change_log(&mut self) -> Option<&mut dyn ChangeLog> {
        Some(self)
    }
}

#[async_trait]
impl Catalog for Session {
    async fn databases(&mut self) -> Result<Vec<String>> {
        catalog::schemas(self).await
    }

    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        catalog::tables(self, database).await
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        catalog::table(self, path).await
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        hazards::hazards(self, table).await
    }

    async fn write_triggers(&mut self, write: &Write) -> Result<Vec<String>> {
        catalog::write_triggers(self, write).await
    }

    async fn storage_version(&mut self, table: &Table) -> Result<Option<String>> {
        catalog::storage_version(self, table).await
    }
}

#[async_trait]
impl RowReader for Session {
    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        shape::prepare(self, sql, options).await
    }

    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        read::read(self, read, out).await
    }
}

#[async_trait]
impl RowWriter for Session {
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        write::plan(self, write).await
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        write::write(self, write, rows).await
    }

    async fn finish_write(&mut self, write: &Write) -> Result<()> {
        sequences::advance(self, write).await
    }
}

#[async_trait]
impl Locking for Session {
    async fn begin_locking(&mut self) -> Result<()> {
        self.control_transaction(Transaction::Begin).await
    }

    async fn limit_locks(&mut self, limits: LockLimits) -> Result<()> {
        self.apply_lock_limits(limits).await
    }

    async fn try_named_lock(&mut self, name: &str) -> Result<bool> {
        self.value(&format!("pg_try_advisory_lock(('x' || left(md5({}), 16))::bit(64)::int8)", literal::quote(name)))
            .await
    }

    async fn check_deferred(&mut self) -> Result<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE").await.map(drop)
    }
}

#[async_trait]
impl Snapshots for Session {
    async fn export_snapshot(&mut self) -> Result<Option<String>> {
        self.begin_snapshot().await?;
        self.value("pg_export_snapshot()").await
    }

    async fn import_snapshot(&mut self, snapshot: &str) -> Result<()> {
        self.begin_snapshot().await?;
        self.command(&format!("SET TRANSACTION SNAPSHOT {}", literal::quote(snapshot))).await.map(drop)
    }
}

#[async_trait]
impl Maintenance for Session {
    async fn optimize(&mut self, table: &Table, sql: &str) -> Result<()> {
        maintenance::vacuum(self, table, sql).await
    }
}

#[async_trait]
impl Replication for Session {
    async fn replica_lag(&mut self) -> Result<Option<Duration>> {
        hazards::replica_lag(self).await
    }
}
