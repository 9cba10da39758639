//! A table of a link as a destination.

use std::sync::Arc;

use async_trait::async_trait;

use super::committed_rows::CommittedRows;
use super::contract::{ChunkRows, Destination, Guarantees, WriteMode, WriteTransaction};
use super::key_sample::KeySample;
use super::schema_check::{check_whole_table, check_written_columns};
use crate::connector::{Lease, Link, PartialWrite, RowSource, Transaction, Write, WriteBehavior, Written};
use crate::error::{Error, Kind, Result};
use crate::exec::bisection::Bisection;
use crate::exec::context::Context;
use crate::plan::Target;
use crate::value::Batch;

/// The savepoint around a whole statement, inside the user's transaction.
const STATEMENT: u8 = 0;
/// The savepoint around a write that may be refused.
const TRIAL: u8 = 1;

#[derive(Clone)]
pub struct TableDestination {
    /// The target's own link, or a fork of it.
    pub link: Arc<Link>,
    pub target: Arc<Target>,
    /// The target's write, with whatever could be decided only when the statement started.
    pub write: Write,
    /// Whether a change to any column stops the statement, and not only a change to a written one.
    pub checks_whole_table: bool,
    pub committed_rows: Option<Arc<CommittedRows>>,
    pub in_doubt_hint: Option<&'static str>,
    is_nested: bool,
}

struct TableTransaction<'a> {
    destination: &'a TableDestination,
    /// It is `None` once the connection has been given up.
    connection: Option<Lease>,
    written_keys: KeySample,
}

impl TableDestination {
    pub fn new(link: Arc<Link>, target: &Arc<Target>) -> Self {
        Self {
            is_nested: link.in_transaction(),
            link,
            target: target.clone(),
            write: target.write.clone(),
            checks_whole_table: false,
            committed_rows: None,
            in_doubt_hint: None,
        }
    }
}

#[async_trait]
impl Destination for TableDestination {
    fn name(&self) -> String {
        self.write.table.path.to_string()
    }

    fn with_link_name(&self, error: Error) -> Error {
        self.link.with_link_name(error)
    }

    fn guarantees(&self) -> Guarantees {
        Guarantees {
            behavior: self.target.behavior(),
            is_idempotent: self.target.is_idempotent(),
            key_proves_commit: self.target.key_proves_commit(),
            is_nested: self.is_nested && self.target.behavior() == WriteBehavior::Transactional,
            can_drop_writes: true,
        }
    }

    async fn begin(&self) -> Result<Box<dyn WriteTransaction + '_>> {
        let mut connection = self.link.main().await?;
        // What is written to such a table cannot be taken back, so a check before the commit would be too late.
        if self.target.behavior() == WriteBehavior::Append {
            check_written_columns(&mut connection, &self.target).await?;
        }
        connection.control(if self.is_nested { Transaction::Savepoint(STATEMENT) } else { Transaction::Begin }).await?;
        Ok(Box::new(TableTransaction {
            destination: self,
            connection: Some(connection),
            written_keys: KeySample::default(),
        }))
    }

    async fn was_committed(&self, probe_keys: &[String]) -> Result<Option<bool>> {
        // The old connection's commit might still be on its way. If the server could not be asked to end that
        // connection, it is down or cut off. Should the commit land after all, the unique key stops the repeat.
        let _ = self.link.await_killed_connections().await;
        let mut found = 0;
        for key in probe_keys {
            found += usize::from(self.target.has_row(key, &self.link).await?);
        }
        // If only some are there, somebody else has either written those or deleted the others.
        Ok(if found == 0 || found == probe_keys.len() { Some(found > 0) } else { None })
    }

    fn speed_advice(&self) -> Option<&'static str> {
        self.target.speed_advice
    }

    fn in_doubt_hint(&self) -> Option<&'static str> {
        self.in_doubt_hint
    }

    async fn after_commit(&self, written_key: Option<&str>, context: &Context) -> Result<()> {
        match (&self.committed_rows, written_key) {
            (Some(committed), Some(key)) => committed.remember(key, &self.link, context).await,
            _ => Ok(()),
        }
    }
}

impl TableTransaction<'_> {
    fn connection(&mut self) -> Result<&mut Lease> {
        self.connection.as_mut().ok_or_else(|| Error::failed("the transaction has already ended"))
    }

    async fn write_bisecting(&mut self, rows: &mut dyn ChunkRows) -> Result<Written> {
        let destination = self.destination;
        let can_write_twice = destination.guarantees().can_write_twice();
        let limits = self.connection()?.write_limits(&destination.write.table).await?;
        let mut total = Written::default();
        while let Some(batch) = rows.next().await? {
            let mut bisection = Bisection::new(batch.len(), can_write_twice);
            while let Some(part) = bisection.next_part() {
                let part_rows = if part.len() == batch.len() { batch.clone() } else { batch.select_rows(part.clone()) };
                let mut trial = Trial { rows: Some(part_rows), origin: rows };
                let PartialWrite { stored, refusal } = if limits.lacks_savepoints {
                    self.connection()?.write_until_refused(&destination.write, &mut trial).await?
                } else {
                    self.write_under_savepoint(&mut trial).await?
                };
                total.written += stored.written;
                total.skipped += stored.skipped;
                let rest = part.start + (stored.written + stored.skipped) as usize..part.end;
                self.written_keys.extend(KeySample::of(&destination.target, &batch, part.start..rest.start));
                if let Some(error) = refusal
                    && let Some(row) = bisection.refused(rest)
                {
                    rows.reject(error, &batch, row)?;
                }
            }
        }
        Ok(total)
    }

    /// After a refused row, the transaction is as it was.
    async fn write_under_savepoint(&mut self, rows: &mut Trial<'_>) -> Result<PartialWrite> {
        let write = &self.destination.write;
        let connection = self.connection()?;
        connection.control(Transaction::Savepoint(TRIAL)).await?;
        match connection.write(write, rows).await {
            Ok(stored) => {
                connection.control(Transaction::Release(TRIAL)).await?;
                Ok(PartialWrite { stored, refusal: None })
            }
            Err(error) if error.kind() == Kind::BadRow => {
                connection.control(Transaction::RollbackTo(TRIAL)).await?;
                Ok(PartialWrite { stored: Written::default(), refusal: Some(error) })
            }
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl WriteTransaction for TableTransaction<'_> {
    async fn write(&mut self, rows: &mut dyn ChunkRows) -> Result<Written> {
        if rows.mode() == WriteMode::Bisect {
            return self.write_bisecting(rows).await;
        }
        let TableDestination { target, write, .. } = self.destination;
        let mut rows = KeyNoter { rows, target, keys: KeySample::default() };
        let written = self.connection()?.write(write, &mut rows).await?;
        self.written_keys.extend(rows.keys);
        Ok(written)
    }

    async fn check_unchanged(&mut self) -> Result<()> {
        let TableDestination { target, checks_whole_table, .. } = self.destination;
        if *checks_whole_table {
            check_whole_table(self.connection()?, &target.write.table).await
        } else {
            check_written_columns(self.connection()?, target).await
        }
    }

    async fn finish_statement(&mut self) -> Result<()> {
        let write = &self.destination.write;
        self.connection()?.finish_write(write).await
    }

    fn written_keys(&self) -> Vec<String> {
        self.written_keys.predicates(&self.destination.target)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        let step = if self.destination.is_nested { Transaction::Release(STATEMENT) } else { Transaction::Commit };
        self.connection()?.control(step).await
    }

    async fn roll_back(&mut self) -> bool {
        let step = if self.destination.is_nested { Transaction::RollbackTo(STATEMENT) } else { Transaction::Rollback };
        let Some(mut connection) = self.connection.take() else { return false };
        if connection.control(step).await.is_err() {
            connection.abandon();
            return false;
        }
        self.connection = Some(connection);
        true
    }
}

/// Passes rows on, and notes the keys of some of them.
struct KeyNoter<'a> {
    rows: &'a mut dyn ChunkRows,
    target: &'a Target,
    keys: KeySample,
}

#[async_trait]
impl RowSource for KeyNoter<'_> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        let batch = self.rows.next().await?;
        if let Some(batch) = &batch {
            self.keys.extend(KeySample::of(self.target, batch, 0..batch.len()));
        }
        Ok(batch)
    }

    fn notice(&mut self, text: &str) {
        self.rows.notice(text);
    }

    fn wants_refused_row(&self) -> bool {
        self.rows.wants_refused_row()
    }
}

/// A part of a batch. Notices go to the source of that batch.
struct Trial<'a> {
    rows: Option<Batch>,
    origin: &'a mut dyn ChunkRows,
}

#[async_trait]
impl RowSource for Trial<'_> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.rows.take())
    }

    fn notice(&mut self, text: &str) {
        self.origin.notice(text);
    }
}
