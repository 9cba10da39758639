//! PostgreSQL. Rows leave through binary `COPY`, and arrive through `COPY` unless they need an `INSERT`.

mod catalog;
mod codec;
mod copy_in;
mod create;
mod decode;
mod encode;
mod errors;
mod hazards;
mod insert;
mod limits;
mod notation;
mod notices;
mod read;
mod remote;
mod run;
mod sequences;
mod server;
mod session;
mod shape;
mod state;
#[cfg(test)]
mod tests;
mod types;
mod write;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::*;
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};
use crate::value::{Column, Value};
use server::Server;
use session::{Session, Status};

const NAME: &str = "postgres";
const DIALECT: Dialect =
    Dialect { folds_names: true, nested_comments: true, blocks: Blocks::Atomic, ..Dialect::STANDARD };

pub static DRIVER: Driver = Driver {
    name: NAME,
    schemes: &["postgres", "postgresql"],
    dialect: DIALECT,
    open: |config| Ok(Arc::new(Server::new(&config)?)),
    transactions: true,
    transactional_ddl: true,
    full_sql: true,
    parallel_writes: true,
    lock_clause: " FOR UPDATE",
    default_channels: 1,
};

#[async_trait]
impl Connector for Server {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.in_time(Session::open(self.clone())).await?))
    }

    fn literal(&self, value: Value<'_>, column: &Column, _: &Dialect) -> Result<String> {
        notation::literal(value, column)
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        Some(format!("CAST({text} AS text) COLLATE \"C\""))
    }

    fn create_table(&self, table: &NewTable, _: &Dialect) -> Result<Vec<String>> {
        Ok(vec![create::statement(table)?])
    }

    fn seeks_by_row_comparison(&self) -> bool {
        true
    }

    fn clone_table(&self, table: &NewTable, model: &TablePath, _: &Dialect) -> Option<String> {
        Some(create::like(table, model))
    }
}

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
        self.command(sql).await
    }

    async fn control(&mut self, step: Transaction) -> Result<()> {
        self.step(step).await
    }

    async fn limit_locks(&mut self, limits: LockLimits) -> Result<()> {
        self.apply_lock_limits(limits).await
    }

    async fn check_deferred(&mut self) -> Result<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE").await.map(drop)
    }

    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        shape::prepare(self, sql, options).await
    }

    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        read::read(self, read, out).await
    }

    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        write::plan(self, write).await
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        write::write(self, write, rows).await
    }

    async fn write_triggers(&mut self, write: &Write) -> Result<Vec<String>> {
        catalog::write_triggers(self, write).await
    }

    async fn storage_version(&mut self, table: &Table) -> Result<Option<String>> {
        catalog::storage_version(self, table).await
    }

    async fn finish_write(&mut self, write: &Write) -> Result<()> {
        sequences::advance(self, write).await
    }

    async fn databases(&mut self) -> Result<Vec<String>> {
        catalog::schemas(self).await
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        self.value("current_schema()").await
    }

    async fn use_database(&mut self, database: &str) -> Result<()> {
        catalog::require_schema(self, database).await?;
        self.command(&format!("SET search_path TO {}", DIALECT.quote_name(database))).await?;
        self.state.may_have_changed();
        Ok(())
    }

    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        catalog::tables(self, database).await
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        catalog::table(self, path).await
    }

    async fn optimize(&mut self, table: &Table, dry_run: bool) -> Result<String> {
        catalog::vacuum(self, table, dry_run).await
    }

    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        self.show_instant(instant).await
    }

    async fn capture_state(&mut self) -> Result<SessionState> {
        state::capture(self).await
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        state::restore(self, state).await
    }

    async fn export_snapshot(&mut self) -> Result<Option<String>> {
        self.begin_snapshot().await?;
        self.value("pg_export_snapshot()").await
    }

    async fn import_snapshot(&mut self, snapshot: &str) -> Result<()> {
        self.begin_snapshot().await?;
        self.command(&format!("SET TRANSACTION SNAPSHOT {}", notation::quote(snapshot))).await.map(drop)
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        hazards::hazards(self, table).await
    }

    async fn replica_lag(&mut self) -> Result<Option<Duration>> {
        hazards::replica_lag(self).await
    }
}
