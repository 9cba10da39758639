//! A table of a link as the destination of an `ARCHIVE`.

use std::sync::Arc;

use async_trait::async_trait;

use super::contract::{Destination, Guarantees, KeyedDestination, WriteTransaction};
use super::schema_check::{check_whole_table, check_written_columns};
use super::table::TableDestination;
use crate::connector::{Lease, Link, Role, RowSink, Transaction};
use crate::error::{Error, Result};
use crate::plan::{Archive, Side};

pub struct ArchiveTable {
    side: Arc<Side>,
    inserts: TableDestination,
    /// Only `on_conflict = 'update'` has these.
    overwrites: Option<TableDestination>,
    /// Reads on a connection of its own, which sees only what has committed.
    reader: Arc<Link>,
}

impl ArchiveTable {
    pub fn new(plan: &Archive) -> Self {
        let link = &plan.destination.link;
        let mut inserts = TableDestination::new(link.fork(), &plan.target);
        inserts.checks_whole_table = true;
        let overwrites = plan.overwrite.clone().map(|write| {
            let mut overwrites = inserts.clone();
            overwrites.write = write;
            overwrites
        });
        Self { side: plan.destination.clone(), inserts, overwrites, reader: link.fork() }
    }
}

#[async_trait]
impl Destination for ArchiveTable {
    fn name(&self) -> String {
        self.inserts.name()
    }

    fn with_link_name(&self, error: Error) -> Error {
        self.inserts.with_link_name(error)
    }

    fn guarantees(&self) -> Guarantees {
        self.inserts.guarantees()
    }

    async fn begin(&self) -> Result<Box<dyn WriteTransaction + '_>> {
        self.inserts.begin().await
    }
}

#[async_trait]
impl KeyedDestination for ArchiveTable {
    async fn connect(&self) -> Result<()> {
        let (writer, reader) = tokio::join!(self.inserts.link.main(), self.reader.main());
        writer.and(reader).map(drop)
    }

    async fn begin_overwriting(&self) -> Result<Box<dyn WriteTransaction + '_>> {
        match &self.overwrites {
            Some(overwrites) => overwrites.begin().await,
            None => Err(Error::failed("overwriting an archived row needs on_conflict = 'update'")),
        }
    }

    async fn read_back(&self, keys: &[String], out: &mut dyn RowSink) -> Result<()> {
        let mut reader = self.reader.main().await?;
        for predicate in keys {
            reader.read(&self.side.read_rows(predicate), out).await?;
        }
        Ok(())
    }

    async fn delete(&self, keys: &[String], count: usize) -> Result<()> {
        let mut writer = self.inserts.link.main().await?;
        writer.control(Transaction::Begin).await?;
        if let Err(error) = delete_exactly(&mut writer, &self.side, keys, count).await {
            // If the rollback fails, the lease ends the connection, which rolls back too.
            let _ = writer.control(Transaction::Rollback).await;
            return Err(error);
        }
        writer.control(Transaction::Commit).await
    }

    async fn check_definition(&self) -> Result<()> {
        check_whole_table(&mut self.reader.main().await?, &self.side.table).await
    }

    async fn check_written_columns(&self) -> Result<()> {
        check_written_columns(&mut self.reader.main().await?, &self.inserts.target).await
    }

    async fn check_durability(&self) -> Result<()> {
        let now = self.reader.main().await?.current_hazards(&self.side.table, Role::Destination).await?;
        self.side.check_durability(&now)
    }

    async fn await_readable(&self) -> Result<()> {
        let mut reader = self.reader.main().await?;
        if let Some(sql) = self.reader.renderer().await_table(&self.side.table.path) {
            reader.execute(&sql).await?;
        }
        Ok(())
    }

    async fn await_abandoned_writes(&self) {
        // If the server cannot be asked to end them, whatever they still hold makes the next statement wait.
        let _ = self.inserts.link.await_killed_connections().await;
    }

    async fn finish_statement(&self) -> Result<()> {
        self.inserts.link.main().await?.finish_write(&self.inserts.write).await
    }
}

/// Deletes rows inside the caller's transaction, and fails unless they were exactly `count`.
pub async fn delete_exactly(connection: &mut Lease, side: &Side, keys: &[String], count: usize) -> Result<()> {
    let mut deleted = 0;
    for predicate in keys {
        deleted += connection.execute(&side.delete(predicate, Some(count))).await?;
    }
    if deleted == count as u64 || !side.link.capabilities().counted_deletes {
        return Ok(());
    }
    let path = &side.table.path;
    let error = Error::failed(format_args!("deleting {count} rows of {path} deleted {deleted}, and was rolled back"));
    Err(side.link.with_link_name(error.with_hint("a trigger, a policy or a foreign key may be changing the delete")))
}
