//! A channel takes a chunk, copies it in a transaction of its own, and takes the next.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;

use super::commit_recovery::{self, Failure, NextStep};
use super::job::{Commits, CopyJob};
use super::pipeline::Pipeline;
use super::reader::ChunkSource;
use crate::connector::ALL_ROWS;
use crate::error::{Error, Kind, Obstacle, Result};
use crate::exec::chunk_planner::{ChunkPlanner, Work};
use crate::exec::destination::{ChunkRows, Destination, WriteMode, WriteTransaction};
use crate::exec::meter::TimeSpent;
use crate::exec::queue::Queue;
use crate::exec::rejects::Rejected;
use crate::exec::retry::Backoff;
use crate::journal::{ChunkState, Counts};

pub struct Channel {
    pub job: Arc<CopyJob>,
    pub chunks: Arc<Mutex<ChunkPlanner>>,
    pub reader: Arc<dyn ChunkSource>,
    pub destination: Box<dyn Destination>,
}

#[derive(PartialEq, Eq)]
enum ChunkOutcome {
    Committed,
    /// This channel got no connection, and has left the chunk to the others.
    Returned,
}

/// Returns once every channel has ended.
pub async fn run_in_parallel(job: &CopyJob, channels: Vec<Channel>) -> Result<()> {
    if let Some(channel) = channels.first() {
        job.start_optimistic(channel.destination.guarantees());
    }
    job.context.stop.join_all(channels.into_iter().map(Channel::run).collect()).await
}

impl Channel {
    pub async fn run(self) -> Result<()> {
        let CopyJob { context, throttle, .. } = &*self.job;
        let mut is_first = true;
        loop {
            let started = Instant::now();
            let Some(mut work) = self.next_work().await? else { return Ok(()) };
            let waiting_for_rows = started.elapsed();
            if !is_first {
                throttle.sleep_between_chunks(context).await?;
            }
            throttle.before_chunk(context).await?;
            let total = started.elapsed();
            let throttled = total - waiting_for_rows;
            context.meter.spend(TimeSpent { waiting_for_rows, throttled, total, ..TimeSpent::default() });
            let outcome = self.copy_chunk(&mut work).await.map_err(|error| self.name_chunk(error, &work))?;
            // A stop that comes after the statement's only commit must not make it look as if it had failed.
            if self.job.commits == Commits::Once || outcome == ChunkOutcome::Returned {
                return Ok(());
            }
            is_first = false;
        }
    }

    /// The stop is triggered under the lock, so that the next channel to take it does not report a later error.
    async fn next_work(&self) -> Result<Option<Work>> {
        let context = &self.job.context;
        let mut chunks = self.chunks.lock().await;
        context.stop.check()?;
        chunks.next(context).await.inspect_err(|error| context.stop.trigger(error.clone()))
    }

    fn name_chunk(&self, error: Error, work: &Work) -> Error {
        let is_own_error = matches!(error.kind(), Kind::Failed | Kind::BadRow) && self.job.context.stop.check().is_ok();
        match &work.chunk.predicate {
            Some(predicate) if is_own_error && predicate != ALL_ROWS => {
                error.context(format_args!("in the chunk where {predicate}"))
            }
            _ => error,
        }
    }

    /// Tries until the chunk has committed, or there is no point in another attempt.
    async fn copy_chunk(&self, work: &mut Work) -> Result<ChunkOutcome> {
        let CopyJob { context, throttle, rejects, commits, .. } = &*self.job;
        let mut backoff = Backoff::default();
        let mut may_bisect = rejects.allows_any() && self.job.write_mode() == WriteMode::Optimistic;
        loop {
            let mut reached_commit = false;
            let Err(error) = self.attempt(work, &mut reached_commit).await else { return Ok(ChunkOutcome::Committed) };
            let failure = Failure {
                kind: error.kind(),
                commits: *commits,
                is_nested: self.destination.guarantees().is_nested,
                reached_commit,
                has_checkpoint: work.chunk.state != ChunkState::Planned,
                may_bisect,
            };
            match commit_recovery::next_step(failure) {
                NextStep::Fail => return Err(error),
                NextStep::RetryBisecting => {
                    self.job.start_bisecting();
                    may_bisect = false;
                    continue;
                }
                NextStep::Recover => {
                    commit_recovery::recover_chunk(&mut work.chunk, &*self.destination, context).await?
                }
            }
            if work.chunk.state == ChunkState::Done {
                if *commits == Commits::Once {
                    context.notice(
                        "the connection was lost at the commit, but the destination shows that it went through",
                    );
                }
                context.meter.advance(work.chunk.counts.rows_read);
                context.meter.commit(work.chunk.counts);
                return Ok(ChunkOutcome::Committed);
            }
            if error.obstacle() == Some(Obstacle::ConnectionLimit)
                && self.chunks.lock().await.retire_channel(work, &error, context)
            {
                return Ok(ChunkOutcome::Returned);
            }
            match commits {
                Commits::Once => return Err(error.context("at the commit")),
                Commits::PerChunk => throttle.within_runtime(backoff.after(error, context)).await?,
            }
        }
    }

    async fn attempt(&self, work: &mut Work, reached_commit: &mut bool) -> Result<()> {
        let CopyJob { context, rejects, .. } = &*self.job;
        let guarantees = self.destination.guarantees();
        context.meter.note_destination_advice(self.destination.speed_advice());
        let queue = context.stop.or(self.reader.read_chunk(work, context)).await?;
        let mut transaction = context.stop.or(self.destination.begin()).await?;
        commit_recovery::checkpoint_before_write(&mut work.chunk, guarantees, context)?;
        let written = self.write(queue, &mut *transaction, work.first_row).await;
        let (counts, mut rejected) = match written {
            Ok(written) => written,
            Err(error) => {
                let is_usable = transaction.roll_back().await;
                // A server's own words for a column that has changed its type sound like damaged data.
                if is_usable && !guarantees.is_nested && matches!(error.kind(), Kind::Failed | Kind::BadRow) {
                    context.stop.or(transaction.check_unchanged()).await?;
                }
                return Err(error);
            }
        };
        if let Err(error) = rejects.write_to_file(&mut rejected) {
            transaction.roll_back().await;
            return Err(error);
        }
        work.chunk.counts = counts;
        let written_keys = transaction.written_keys();
        *reached_commit = true;
        commit_recovery::commit(transaction, &written_keys, &mut work.chunk, guarantees, context).await?;
        self.destination.after_commit(written_keys.first().map(String::as_str), context).await
    }

    /// Writes the queue's rows, and leaves the transaction open.
    async fn write(
        &self,
        queue: Queue,
        transaction: &mut (dyn WriteTransaction + '_),
        first_row: u64,
    ) -> Result<(Counts, Rejected)> {
        let CopyJob { context, throttle, rejects, commits, .. } = &*self.job;
        let started = Instant::now();
        let mut rows = Pipeline::new(&self.job, queue, first_row);
        let writing = self.write_and_check(&mut rows, transaction);
        let outcome = match commits {
            Commits::Once => throttle.within_runtime(writing).await.map_err(|error| self.explain_timeout(error)),
            Commits::PerChunk => writing.await,
        };
        let Pipeline { queue, rows_read, mut rejected, time, traffic, .. } = rows;
        queue.close().await;
        context.meter.spend(TimeSpent { total: started.elapsed(), ..time });
        match outcome {
            Ok(counts) => {
                context.meter.add_traffic(traffic);
                Ok((counts, rejected))
            }
            Err(error) => {
                context.meter.retreat(rows_read);
                // After other errors the rows are rolled back or written again, and would be listed twice.
                if error.kind() == Kind::Failed || !self.destination.guarantees().can_write_twice() {
                    rejects.write_to_file(&mut rejected)?;
                }
                Err(error)
            }
        }
    }

    async fn write_and_check(
        &self,
        rows: &mut Pipeline<'_>,
        transaction: &mut (dyn WriteTransaction + '_),
    ) -> Result<Counts> {
        let CopyJob { context, rejects, commits, .. } = &*self.job;
        let outcome = if self.destination.guarantees().can_drop_writes {
            context.stop.or(transaction.write(rows)).await
        } else {
            transaction.write(rows).await
        };
        let written = outcome.map_err(|error| match error.row() {
            Some(row) if rows.mode() == WriteMode::Optimistic => {
                error.context(format_args!("row {}", rows.row_number(row)))
            }
            _ => error,
        })?;
        if rows.rows_read > 0 {
            context.stop.or(transaction.check_unchanged()).await?;
        }
        let counts = rows.counts(written)?;
        if *commits == Commits::Once {
            rejects.check_total(counts)?;
            context.stop.or(transaction.finish_statement()).await?;
        }
        Ok(counts)
    }

    fn explain_timeout(&self, error: Error) -> Error {
        if error.kind() != Kind::OutOfTime || !self.destination.guarantees().can_roll_back() {
            return error;
        }
        error.with_hint("the copy was one transaction, and was rolled back; with chunk_rows, the finished chunks stay")
    }
}
