//! The transaction on the source: locking rows, keeping their locks alive, and deleting them.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::Archiver;
use super::forms::label;
use super::sizing::{MOST_BYTES, Weight};
use crate::connector::{Lease, RowSink, Transaction};
use crate::error::{Error, Kind, Result};
use crate::plan::Side;
use crate::value::Batch;

/// Well inside the shortest time after which a server can be set to end an idle connection.
const HEARTBEAT: Duration = Duration::from_millis(250);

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
    pub(super) async fn lock(&self, source: &mut Lease, keys: &Batch) -> Result<Result<Batch, Weight>> {
        let side = &self.plan.source;
        let most_bytes = if keys.len() > 1 { MOST_BYTES } else { usize::MAX };
        let mut gathered = Gathered { rows: Batch::new(side.read.columns.len()), most_bytes };
        let cells: Vec<usize> = (0..keys.width()).collect();
        source.control(Transaction::Begin).await?;
        for predicate in side.selecting(keys, &cells, 0..keys.len())? {
            match source.read(&self.plan.lock_matching(&predicate), &mut gathered).await {
                Err(_) if gathered.is_over() => return Ok(Err(weigh(&gathered.rows))),
                read => read?,
            }
            self.check_readable(source, &predicate).await?;
        }
        // The locks keep an ALTER out until the delete has committed, so what is seen now holds for the chunk.
        check_columns(source, side).await?;
        Ok(Ok(gathered.rows))
    }

    async fn check_readable(&self, source: &mut Lease, keys: &str) -> Result<()> {
        for (column, read) in self.plan.find_unreadable(keys) {
            let mut found = Vec::<Batch>::new();
            source.read(&read, &mut found).await?;
            if let Some(rows) = found.iter().find(|rows| !rows.is_empty()) {
                let key = label(self.plan, rows, 0);
                let message = format!("row ({key}): column {column} holds bytes that Unicode has no character for");
                return Err(source.link().blame(Error::failed(message)));
            }
        }
        Ok(())
    }

    /// Deletes the `count` locked rows that the logbook has in flight, and commits.
    pub(super) async fn delete(&self, source: &mut Lease, keys: &[String], count: usize) -> Result<()> {
        delete_exactly(source, &self.plan.source, keys, count).await?;
        self.logbook.mark(true);
        keeping_alive(source, self.logbook.sync()).await.inspect_err(|_| self.logbook.mark(false))?;
        match source.control(Transaction::Commit).await {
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
        deleted += connection.execute(&side.delete(predicate)).await?;
    }
    // An engine without transactions does not count what it deletes.
    if deleted != count as u64 && side.link.engine().transactions {
        let path = &side.table.path;
        let error =
            Error::failed(format_args!("deleting {count} rows of {path} deleted {deleted}, and was rolled back"));
        return Err(side
            .link
            .blame(error.with_hint("a trigger, a policy or a foreign key may be changing the delete")));
    }
    Ok(())
}

pub async fn check_columns(connection: &mut Lease, side: &Side) -> Result<()> {
    if connection.table(&side.table.path).await?.is_some_and(|now| side.is_unchanged(&now)) {
        return Ok(());
    }
    let error = Error::failed(format_args!("the columns or keys of {} changed during the archive", side.table.path));
    Err(side.link.blame(error.with_hint("make the two tables alike, and run it again")))
}

/// Does `work` elsewhere while `source` holds locks. Should they be lost, the work is dropped.
pub async fn keeping_alive<T>(source: &mut Lease, work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = Notify::new();
    let working = async {
        let answer = work.await;
        done.notify_one();
        Ok::<_, Error>(answer)
    };
    let beating = async {
        while tokio::time::timeout(HEARTBEAT, done.notified()).await.is_err() {
            source.execute("SELECT 1").await?;
        }
        Ok(())
    };
    tokio::try_join!(working, beating)?.0
}

/// Passes on the outcome of work in a transaction. If the rollback fails, the lease ends the connection.
pub async fn rolling_back<T>(connection: &mut Lease, outcome: Result<T>) -> Result<T> {
    if outcome.is_err() {
        let _ = connection.control(Transaction::Rollback).await;
    }
    outcome
}
