//! Implements the connection traits, mostly by calling the module that does each job.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::insert::Undo;
use super::session::{Purpose, Session};
use super::{statement, types};
use crate::connector::change_log::ChangeLog;
use crate::connector::{
    Catalog, Connection, ConsistentReads, Hazards, KeyAccess, LockLimits, Locking, Maintenance, PartialWrite, Read,
    ReadOptions, Remote, Replication, Role, RowReader, RowSink, RowSource, RowWriter, SessionState, SessionTime, Table,
    TableDefaults, TableKind, TablePath, Transaction, Write, WriteLimits, WritePlan, Written,
};
use crate::error::{Error, Kind, Result};
use crate::syntax::Dialect;
use crate::value::{ServerHabits, ZoneOffsets};

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Dialect {
        self.current_dialect()
    }

    fn remote(&self) -> Arc<dyn Remote> {
        self.client.watchdog().remote()
    }

    async fn ping(&mut self) -> Result<()> {
        // The link answers a failed ping with a new connection.
        if self.found_read_only && !self.in_transaction && !self.changes.has_private_data() {
            return Err(Error::new(Kind::Disconnected, "the server has become read-only"));
        }
        Ok(self.client.ping().await?)
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        self.run_statement(sql, out).await
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.check_not_rolled_back()?;
        self.apply_settings(Purpose::Internal).await?;
        let result = self.client.execute(sql).await;
        let changed = self.detect_rollback(result).await?;
        // Creating a table commits, whatever the caller wants.
        if self.in_transaction && statement::is_create(sql, &self.current_dialect()) {
            self.refresh_transaction_state().await?;
        }
        Ok(changed)
    }

    async fn create_table(&mut self, sql: &str) -> Result<()> {
        self.run_create_table(sql).await
    }

    async fn control(&mut self, step: Transaction) -> Result<()> {
        self.control_transaction(step).await
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        self.selected_database().await
    }

    async fn use_database(&mut self, database: &str) -> Result<()> {
        self.client.close_prepared_statements().await?;
        self.client.execute(&format!("USE {}", self.current_dialect().quote_name(database))).await?;
        Ok(())
    }

    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        self.apply_settings(Purpose::Internal).await?;
        Ok(self.zone().await?.session_time(instant))
    }

    async fn session_zone(&mut self) -> Result<Option<ZoneOffsets>> {
        self.apply_settings(Purpose::Internal).await?;
        Ok(Some(self.zone().await?.offsets()))
    }

    fn habits(&self) -> ServerHabits {
        let has_mode = |mode| self.user_settings.has_mode(mode);
        ServerHabits {
            null_generates_id: true,
            zero_generates_id: !has_mode("NO_AUTO_VALUE_ON_ZERO"),
            truncates_seconds: if self.flavor.mariadb {
                !has_mode("TIME_ROUND_FRACTIONAL")
            } else {
                has_mode("TIME_TRUNCATE_FRACTIONAL")
            },
        }
    }

    async fn capture_state(&mut self) -> Result<SessionState> {
        self.capture().await
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        self.restore(state).await
    }

    fn script_loader(&mut self) -> Box<dyn crate::connector::ScriptLoader + '_> {
        Box::new(super::script::Loader::new(self))
    }

    fn locking(&mut self) -> Option<&mut dyn Locking> {
        Some(self)
    }

    fn consistent_reads(&mut self) -> Option<&mut dyn ConsistentReads> {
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
        self.apply_settings(Purpose::Internal).await?;
        Ok(self.client.query("SHOW DATABASES").await?.iter().filter_map(|record| record.at(0)).collect())
    }

    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        self.list_tables(database).await
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        let table = self.find_table(path).await?.map(|found| found.table);
        // Rendering a TIMESTAMP literal needs the hours that the zone repeats, so the zone's rules are loaded now.
        if table.iter().flat_map(|table| &table.columns).any(|it| types::is_timestamp(&it.column)) {
            self.zone().await?;
        }
        Ok(table)
    }

    async fn table_defaults(&mut self, path: &TablePath) -> Result<TableDefaults> {
        self.find_table_defaults(path).await
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        self.find_hazards(table).await
    }

    async fn current_hazards(&mut self, table: &Table, role: Role) -> Result<Hazards> {
        let (engine, definition) = self.storage(table).await?;
        self.table_hazards(table, &engine, &definition, role).await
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
        let result = self.check_schema_and_stream(read, out).await;
        self.detect_rollback(result).await
    }
}

#[async_trait]
impl RowWriter for Session {
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        self.plan_write(write)
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        self.check_not_rolled_back()?;
        let mut written = Written::default();
        let result = self.insert_all(write, rows, Undo::ByCaller, &mut written).await;
        self.detect_rollback(result).await.map(|()| written)
    }

    async fn write_limits(&mut self, table: &Table) -> Result<WriteLimits> {
        let limits = self.known_engine(table).await?.write_limits();
        Ok(WriteLimits { lacks_savepoints: limits.lacks_savepoints || !table.transactional, ..limits })
    }

    async fn write_until_refused(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<PartialWrite> {
        self.check_not_rolled_back()?;
        let mut stored = Written::default();
        let result = self.insert_all(write, rows, Undo::FailedStatementOnly, &mut stored).await;
        match self.detect_rollback(result).await {
            Err(error) if error.kind() != Kind::BadRow => Err(error),
            outcome => Ok(PartialWrite { stored, refusal: outcome.err() }),
        }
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
        self.optimize_table(sql).await
    }
}

#[async_trait]
impl Replication for Session {
    async fn replica_lag(&mut self) -> Result<Option<Duration>> {
        self.seconds_behind_source().await
    }
}
