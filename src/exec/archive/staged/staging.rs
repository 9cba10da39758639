//! What a staged `ARCHIVE` needs from its destination.

use std::collections::HashSet;

use async_trait::async_trait;

use super::ledger::{Ledger, Part, Progress};
use crate::error::Result;
use crate::value::Batch;
use crate::value::checksum::RowChecksum;

#[async_trait]
pub trait Staging: Send + Sync {
    /// Starts a batch, and returns its name. It writes nothing.
    fn begin(&mut self) -> String;

    /// Copies rows as the source gave them. They may be only on their way until [`Staging::seal`].
    async fn copy(&mut self, group: usize, member: usize, rows: &Batch) -> Result<Part>;

    /// Whether the batch should get no more groups.
    fn is_full(&self) -> bool;

    /// After this, every copy is durable and has been read back equal, and the ledger is durable.
    async fn seal(&mut self, ledger: &mut Ledger) -> Result<()>;

    /// Whether the destination had an equal row before this batch.
    fn was_found(&self, row: &RowChecksum) -> bool;

    /// Whether [`Staging::record`] is quick and local, so that it can wait until the rows are locked and compared.
    fn records_under_lock(&self) -> bool;

    async fn record(&mut self, progress: &Progress) -> Result<()>;

    /// Is called while the rows are locked. It fails unless the copies are still safe.
    async fn check_copies(&mut self) -> Result<()>;

    /// Saves the copies of these rows of each member, unless [`Staging::finish`] does. They may be the only copies.
    async fn save_doubtful(&mut self, _rows: &[HashSet<RowChecksum>]) -> Result<()> {
        Ok(())
    }

    /// Takes back the copies of the rows that were not deleted, and ends the batch. With `keeps_orphans`, another job may
    /// have deleted rows because it found those copies.
    async fn finish(&mut self, ledger: &mut Ledger, progress: &Progress, keeps_orphans: bool) -> Result<()>;

    /// Finds a batch that was not finished, and makes it the current one.
    async fn unfinished(&mut self) -> Result<Option<Unfinished>>;

    async fn close(self: Box<Self>);
}

pub struct Unfinished {
    pub id: String,
    pub ledger: Ledger,
    pub progress: Progress,
    /// For each member, the cells that the ledger's checksums cover. A table may have gained columns since.
    pub cells: Vec<Vec<usize>>,
}
