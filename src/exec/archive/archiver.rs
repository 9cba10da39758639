//! The state of one `ARCHIVE`. The files beside this one each add one part of its work.

use std::sync::Arc;
use std::time::Duration;

use super::checkpoint::CheckpointWriter;
use super::locks::RowLocks;
use super::staged::take_lock;
use crate::connector::{Lease, Link};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::destination::KeyedDestination;
use crate::exec::rejects::Rejects;
use crate::exec::throttle::Throttle;
use crate::journal::Counts;
use crate::plan::{Archive, Family};

/// How long a chunk that is under way may go on after a signal.
const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct Archiver<'a> {
    pub family: &'a Family,
    /// One member of that.
    pub plan: &'a Archive,
    pub context: &'a Context,
    /// The link on which it locks rows.
    pub source: Arc<Link>,
    pub destination: Box<dyn KeyedDestination>,
    pub throttle: Arc<Throttle>,
    pub rejects: Arc<Rejects>,
    pub checkpoint: CheckpointWriter,
    /// What the statement's earlier attempts moved.
    pub moved_earlier: Counts,
    /// The connection that keeps staged jobs off these two tables, once this one has relied on rows that it found.
    pub exclusion: Arc<tokio::sync::OnceCell<tokio::sync::Mutex<Lease>>>,
}

impl Archiver<'_> {
    pub async fn connect_source(&self) -> Result<RowLocks> {
        Ok(RowLocks::new(self.source.main().await?, self.plan.options.lock_timeout_or_default()))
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

    /// A staged job takes its copies back without asking who has found them, so none may be running.
    pub async fn exclude_staged_jobs(&self) -> Result<()> {
        let exclude = || async {
            let mut connection = self.plan.source.link.extra().await?;
            match take_lock(&mut connection, self.plan).await {
                Ok(false) => Err(Error::new(Kind::Transient, "another xdb is archiving these rows too")),
                // Where no such lock can be had, no staged job can run.
                Err(error) if error.kind() != Kind::Failed => Err(error),
                _ => Ok(connection.into()),
            }
        };
        self.exclusion.get_or_try_init(exclude).await.map(drop)
    }

    pub fn count_cascaded(&self, rows: u64) {
        if rows > 0 {
            self.context.meter.add_detail("rows_cascaded", rows);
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
