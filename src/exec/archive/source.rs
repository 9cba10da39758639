//! Locking a chunk's rows in the source, and deleting them.

use async_trait::async_trait;

use super::Archiver;
use super::forms::label;
use super::locks::{DESTINATION, RowLocks};
use super::sizing::{MAX_BYTES, Weight};
use crate::connector::{Lease, RowSink, Transaction};
use crate::error::{Error, Kind, Result};
use crate::plan::Side;
use crate::value::Batch;

/// A row can come to match between the lock and the look that follows it, but hardly this many times running.
const POLICY_TRIES: usize = 3;

/// Gathers a chunk's rows, up to a size.
struct Gathered {
    rows: Batch,
    most_bytes: usize,
}

#[async_trait]
impl RowSink for Gathered {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        (0..batch.len()).for_each(|row| self.rows.push_row(batch.row(row)));
        if self.is_over() { Err(Error::failed("the chunk is too large")) } else { Ok(()) }
    }
}

impl Gathered {
    fn is_over(&self) -> bool {
        self.rows.size() > self.most_bytes
    }
}

pub fn weigh(rows: &Batch) -> Weight {
    Weight { rows: rows.len(), memory: rows.size(), payload: rows.payload() }
}

impl Archiver<'_> {
    /// Locks and reads those of the keys' rows that still match, or weighs the first of them if they are too large.
    pub(super) async fn lock(&self, locks: &mut RowLocks, keys: &Batch) -> Result<Result<Batch, Weight>> {
        let side = &self.plan.source;
        let cells: Vec<usize> = (0..keys.width()).collect();
        let predicates = side.selecting(keys, &cells, 0..keys.len())?;
        let most_bytes = if keys.len() > 1 { MAX_BYTES } else { usize::MAX };
        locks.begin(side, keys.len()).await?;
        for _ in 0..POLICY_TRIES {
            let mut gathered = Gathered { rows: Batch::new(side.read.columns.len()), most_bytes };
            for predicate in &predicates {
                let (deadline, source) = locks.next_step().await?;
                match deadline.limit(source.read(&self.plan.lock_matching(predicate), &mut gathered)).await {
                    Err(_) if gathered.is_over() => return Ok(Err(weigh(&gathered.rows))),
                    read => read?,
                }
                let (deadline, source) = locks.next_step().await?;
                deadline.limit(self.check_readable(source, predicate)).await?;
            }
            let locked = gathered.rows.len();
            if locked == keys.len()
                || !side.hazards.has_row_policies
                || self.count_matching(locks, &predicates).await? <= locked
            {
                return Ok(Ok(gathered.rows));
            }
        }
        let path = &side.table.path;
        let error =
            Error::failed(format_args!("a row security policy of {path} shows rows that it does not let xdb lock"));
        Err(side
            .link
            .with_link_name(error.with_hint("locking a row takes an UPDATE policy that allows it, or BYPASSRLS")))
    }

    async fn count_matching(&self, locks: &mut RowLocks, predicates: &[String]) -> Result<usize> {
        let mut found = Vec::<Batch>::new();
        for predicate in predicates {
            let (deadline, source) = locks.next_step().await?;
            deadline.limit(source.read(&self.plan.matching_keys(predicate), &mut found)).await?;
        }
        Ok(found.iter().map(Batch::len).sum())
    }

    async fn check_readable(&self, source: &mut Lease, keys: &str) -> Result<()> {
        for (column, read) in self.plan.find_unreadable(keys) {
            let mut found = Vec::<Batch>::new();
            source.read(&read, &mut found).await?;
            if let Some(rows) = found.iter().find(|rows| !rows.is_empty()) {
                let key = label(self.plan, rows, 0);
                let message = format!("row ({key}): column {column} holds bytes that Unicode has no character for");
                return Err(source.link().with_link_name(Error::failed(message)));
            }
        }
        Ok(())
    }

    /// Deletes the `count` locked rows that the logbook has in flight, and commits.
    pub(super) async fn delete(&self, locks: &mut RowLocks, keys: &[String], count: usize) -> Result<()> {
        if count == 0 {
            self.logbook.forget();
            return locks.release().await;
        }
        locks.during(DESTINATION, self.check_destination()).await?;
        let (deadline, source) = locks.next_step().await?;
        deadline.limit(delete_exactly(source, &self.plan.source, keys, count)).await?;
        let (deadline, source) = locks.next_step().await?;
        // The commit has no deadline, so nothing slow may be left for it.
        deadline.limit(source.check_deferred()).await?;
        let (deadline, source) = locks.next_step().await?;
        deadline.limit(self.check_source(source)).await?;
        self.logbook.mark(true);
        locks.during("the journal", self.logbook.sync()).await.inspect_err(|_| self.logbook.mark(false))?;
        match locks.commit().await {
            Ok(()) => self.logbook.forget(),
            Err(error) if error.kind() == Kind::Disconnected => return Err(error),
            Err(error) => {
                self.logbook.mark(false);
                return Err(error);
            }
        }
        Ok(())
    }
}

pub async fn delete_exactly(connection: &mut Lease, side: &Side, keys: &[String], count: usize) -> Result<()> {
    let mut deleted = 0;
    for predicate in keys {
        deleted += connection.execute(&side.delete(predicate, Some(count))).await?;
    }
    // An engine without transactions does not count what it deletes.
    if deleted != count as u64 && side.link.driver().transactions {
        let path = &side.table.path;
        let error =
            Error::failed(format_args!("deleting {count} rows of {path} deleted {deleted}, and was rolled back"));
        return Err(side
            .link
            .with_link_name(error.with_hint("a trigger, a policy or a foreign key may be changing the delete")));
    }
    Ok(())
}

/// Passes on the outcome of work in a transaction. If the rollback fails, the lease ends the connection.
pub async fn rolling_back<T>(connection: &mut Lease, outcome: Result<T>) -> Result<T> {
    if outcome.is_err() {
        let _ = connection.control(Transaction::Rollback).await;
    }
    outcome
}
