//! The connection traits, in terms of the files beside this one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::session::{Purpose, Session};
use crate::connector::*;
use crate::error::Result;
use crate::syntax::Dialect;
use crate::value::Type;

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Dialect {
        self.rules()
    }

    fn remote(&self) -> Arc<dyn Remote> {
        self.wire.watchdog().remote()
    }

    async fn ping(&mut self) -> Result<()> {
        Ok(self.wire.ping().await?)
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        self.run_statement(sql, out).await
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.check_not_rolled_back()?;
        self.settle_for(Purpose::Own).await?;
        let attempt = self.wire.execute(sql).await;
        let changed = self.conclude(attempt).await?;
        // Creating a table commits, whatever the caller wants.
        if self.in_transaction && sql.trim_start().get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("CREATE")) {
            self.learn_transaction().await?;
        }
        Ok(changed)
    }

    async fn create_table(&mut self, sql: &str) -> Result<()> {
        self.create(sql).await
    }

    async fn control(&mut self, step: Transaction) -> Result<()> {
        self.step(step).await
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        Ok(self.wire.record("SELECT DATABASE() LIMIT 1").await?.at(0))
    }

    async fn use_database(&mut self, database: &str) -> Result<()> {
        self.wire.forget_statements().await?;
        self.wire.execute(&format!("USE {}", self.rules().quote_name(database))).await?;
        Ok(())
    }

    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        self.settle_for(Purpose::Own).await?;
        Ok(self.zone().await?.session_time(instant))
    }

    async fn capture_state(&mut self) -> Result<SessionState> {
        self.capture().await
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        self.restore(state).await
    }

    fn locking(&mut self) -> Option<&mut dyn Locking> {
        Some(self)
    }

    fn maintenance(&mut self) -> Option<&mut dyn Maintenance> {
        Some(self)
    }

    fn replication(&mut self) -> Option<&mut dyn Replication> {
        Some(self)
    }
}

#[async_trait]
impl Catalog for Session {
    async fn databases(&mut self) -> Result<Vec<String>> {
        self.settle_for(Purpose::Own).await?;
        Ok(self.wire.records("SHOW DATABASES").await?.iter().filter_map(|record| record.at(0)).collect())
    }

    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        self.list_tables(database).await
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        let table = self.find_table(path).await?.map(|(table, _)| table);
        // A literal for such a column has to know the hours that the zone repeats.
        if table.iter().flat_map(|table| &table.columns).any(|it| matches!(it.column.ty, Type::Instant { .. })) {
            self.zone().await?;
        }
        Ok(table)
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        self.find_hazards(table).await
    }

    async fn current_hazards(&mut self, table: &Table, role: Role) -> Result<Hazards> {
        let engine = self.storage_engine(table).await?;
        self.table_hazards(table, &engine, role).await
    }

    async fn write_triggers(&mut self, write: &Write) -> Result<Vec<String>> {
        self.find_triggers(write).await
    }

    async fn storage_version(&mut self, _table: &Table) -> Result<Option<String>> {
        self.count_table_resets().await
    }
}

#[async_trait]
impl RowReader for Session {
    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        self.plan_read(sql, options).await
    }

    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        let attempt = self.stream_unchanged(read, out).await;
        self.conclude(attempt).await
    }
}

#[async_trait]
impl RowWriter for Session {
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        self.plan_write(write)
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        self.check_not_rolled_back()?;
        let attempt = self.insert_all(write, rows).await;
        self.conclude(attempt).await
    }
}

#[async_trait]
impl Locking for Session {
    async fn begin_locking(&mut self) -> Result<()> {
        self.begin_read_committed().await
    }

    async fn limit_locks(&mut self, limits: LockLimits) -> Result<()> {
        self.apply_lock_limits(limits).await
    }

    async fn key_access(&mut self, table: &Table, key: &[usize]) -> Result<KeyAccess> {
        self.find_key_access(table, key).await
    }

    async fn try_named_lock(&mut self, name: &str) -> Result<bool> {
        self.get_lock(name).await
    }
}

#[async_trait]
impl Maintenance for Session {
    async fn optimize(&mut self, _table: &Table, sql: &str) -> Result<()> {
        self.rebuild(sql).await
    }
}

#[async_trait]
impl Replication for Session {
    async fn replica_lag(&mut self) -> Result<Option<Duration>> {
        self.lag().await
    }
}
