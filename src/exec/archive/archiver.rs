//! The state of one `ARCHIVE`. The files beside this one each add one part of its work.

use std::time::Duration;

use super::checkpoint::CheckpointWriter;
use super::locks::RowLocks;
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::destination::KeyedDestination;
use crate::exec::rejects::Rejects;
use crate::exec::throttle::Throttle;
use crate::journal::Counts;
use crate::plan::Archive;

/// How long a chunk that is under way may go on after a signal.
const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct Archiver<'a> {
    pub plan: &'a Archive,
    pub context: &'a Context,
    pub destination: Box<dyn KeyedDestination>,
    pub throttle: Throttle,
    pub rejects: Rejects,
    pub checkpoint: CheckpointWriter,
    /// What the statement's earlier attempts moved.
    pub moved_earlier: Counts,
}

impl Archiver<'_> {
    pub async fn connect_source(&self) -> Result<RowLocks> {
        Ok(RowLocks::new(self.plan.source.link.main().await?, self.plan.options.lock_timeout_or_default()))
    }

    /// If a server cannot be asked to end them, whatever they still hold makes the next statement wait.
    pub async fn await_killed_connections(&self) {
        let _ =
            tokio::join!(self.plan.source.link.await_killed_connections(), self.destination.await_abandoned_writes());
    }

    /// Drops work that goes on for too long after a signal.
    pub async fn until_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let overdue = async {
            let reason = self.context.stop.stopped().await;
            tokio::time::sleep(STOP_GRACE).await;
            reason
        };
        tokio::select! {
            biased;
            answer = Box::pin(work) => answer,
            reason = overdue => Err(reason),
        }
    }

    /// Counts rows whose delete has committed.
    pub fn count(&self, counts: Counts) {
        self.context.meter.advance(counts.rows_read);
        self.context.meter.commit(counts);
        let mut moved = self.moved_earlier;
        moved += self.context.meter.committed();
        self.checkpoint.save_progress(&self.context.step, moved);
    }
}
