//! An `ARCHIVE` from start to end: recover what an earlier run left, then archive chunk after chunk.

use std::time::{Duration, Instant};

use super::archiver::Archiver;
use super::checkpoint::CheckpointWriter;
use super::chunk::{Attempt, Outcome};
use super::chunk_sizer::ChunkSizer;
use super::recovery::{EqualCopies, Recovered};
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::exec::destination::ArchiveTable;
use crate::exec::key_scan::KeyScan;
use crate::exec::meter::TimeSpent;
use crate::exec::rejects::Rejects;
use crate::exec::retry::{Backoff, is_retryable, retrying};
use crate::exec::throttle::Throttle;
use crate::journal::{Counts, MOVED_NOTE};
use crate::plan::Archive;

/// How long a statement that is ending waits for its servers, in order to remove the copies of its last chunk.
const CLEANUP_GRACE: Duration = Duration::from_secs(5);

/// What became of a chunk whose attempt failed.
#[derive(PartialEq, Eq)]
enum AfterFailure {
    /// Its delete had committed after all.
    Archived,
    TryAgain,
}

pub async fn archive(plan: &Archive, context: &Context) -> Result<()> {
    let journal = &context.step.journal;
    let Some(_lock) = journal.lock(&plan.pair)? else {
        let source = &plan.source.table.path;
        let destination = &plan.destination.table.path;
        return Err(Error::failed(format_args!("another xdb is already archiving {source} into {destination}")));
    };
    for notice in &plan.notices {
        context.notice(notice);
    }
    let archiver = Archiver {
        plan,
        context,
        destination: Box::new(ArchiveTable::new(plan)),
        throttle: Throttle::new(&plan.options, plan.replica.as_ref()),
        rejects: Rejects::new(&plan.options)?,
        checkpoint: CheckpointWriter::open(journal, plan)?,
        moved_earlier: context.step.note(MOVED_NOTE)?.unwrap_or_default(),
    };
    context.meter.start(None);
    let outcome = archiver.run().await;
    let synced = archiver.checkpoint.sync().await;
    outcome.and(synced)
}

impl Archiver<'_> {
    async fn run(&self) -> Result<()> {
        self.recover_earlier_run().await?;
        if let Err(error) = self.archive_all().await {
            self.remove_pending_copies().await;
            return Err(error);
        }
        let committed = self.context.meter.committed();
        if committed.rows_written > 0 {
            retrying(self.context, || self.destination.finish_statement()).await?;
        }
        self.rejects.check_total(committed)
    }

    async fn recover_earlier_run(&self) -> Result<()> {
        if self.checkpoint.pending().is_none() {
            return Ok(());
        }
        let path = &self.plan.source.table.path;
        self.context.notice(format!("recovering the chunk of {path} that an earlier run left unfinished"));
        self.throttle.before_chunk(self.context).await?;
        if let Recovered::DeletedNow(rows) = self.recover_with_retries().await? {
            self.count(Counts { rows_read: rows, rows_skipped: rows, rows_deleted: rows, ..Counts::default() });
        }
        Ok(())
    }

    async fn archive_all(&self) -> Result<()> {
        let mut scan = KeyScan::starting_after(&self.plan.keys, None);
        let mut sizer = ChunkSizer::new(&self.plan.options);
        let mut backoff = Backoff::default();
        let mut follows_chunk = false;
        // Set while even one row takes longer to copy than it may stay locked.
        let mut are_rows_slow = false;
        loop {
            let keys = scan.peek(sizer.rows(), &self.throttle, self.context).await?;
            if keys.is_empty() {
                return Ok(());
            }
            let waiting = Instant::now();
            if std::mem::take(&mut follows_chunk) {
                self.throttle.sleep_between_chunks(self.context).await?;
            }
            self.throttle.await_turn(keys.len(), sizer.payload(keys.len()), self.context).await?;
            let started = Instant::now();
            let mut attempt = Attempt { copies_unlocked: are_rows_slow && keys.len() == 1, ..Attempt::default() };
            let outcome = self.until_stopped(self.archive_chunk(&keys, &mut attempt)).await;
            self.note_time(started - waiting, waiting.elapsed());
            match outcome {
                Ok(Outcome::Archived(size)) => {
                    sizer.succeeded(size, started.elapsed());
                    are_rows_slow &= started.elapsed() > self.plan.options.lock_timeout_or_default() / 2;
                }
                Ok(Outcome::TooLarge(size)) => {
                    sizer.overflowed(size, keys.len());
                    continue;
                }
                Err(error) => {
                    sizer.failed(keys.len());
                    are_rows_slow = attempt.was_too_slow && keys.len() == 1;
                    if self.after_failure(error, &attempt, &mut backoff).await? == AfterFailure::TryAgain {
                        continue;
                    }
                }
            }
            self.count(attempt.counts);
            scan.advance(keys.len());
            backoff = Backoff::default();
            follows_chunk = true;
            Throttle::let_other_writers_in(&self.plan.source.link, started.elapsed()).await;
        }
    }

    /// Of the advice that the meter can give, only the advice about throttling suits an archive.
    fn note_time(&self, throttled: Duration, total: Duration) {
        if throttled > total / 2 {
            self.context.meter.spend(TimeSpent { throttled, total, ..TimeSpent::default() });
        }
    }

    /// Waits and recovers, so that a chunk that failed can be tried again.
    async fn after_failure(&self, error: Error, attempt: &Attempt, backoff: &mut Backoff) -> Result<AfterFailure> {
        if !is_retryable(&error) {
            return Err(error);
        }
        let waiting = async {
            self.await_killed_connections().await;
            // The copy did not count towards the time, so a row that is still too slow will not get quicker.
            if attempt.copies_unlocked && attempt.was_too_slow {
                return backoff.after(error, self.context).await;
            }
            backoff.after_lock_conflict(error, self.context).await?;
            if attempt.was_too_slow { retrying(self.context, || self.await_destination()).await } else { Ok(()) }
        };
        self.throttle.within_runtime(waiting).await?;
        match self.recover_with_retries().await? {
            Recovered::DeletedEarlier if attempt.counts != Counts::default() => return Ok(AfterFailure::Archived),
            Recovered::DeletedEarlier | Recovered::DeletedNow(0) => {}
            Recovered::DeletedNow(rows) => {
                self.count(Counts { rows_read: rows, rows_written: rows, rows_deleted: rows, ..Counts::default() });
                *backoff = Backoff::default();
            }
        }
        Ok(AfterFailure::TryAgain)
    }

    /// Waits, with no row locked, until the destination answers and can be read.
    async fn await_destination(&self) -> Result<()> {
        let _pause = self.context.meter.pause("waiting for the destination");
        self.destination.await_readable().await?;
        self.destination.check_definition().await
    }

    async fn recover_with_retries(&self) -> Result<Recovered> {
        let mut backoff = Backoff::default();
        let mut rows_in_own_delete = 0;
        let recovering = async {
            loop {
                match self.until_stopped(self.recover_chunk(EqualCopies::Keep, &mut rows_in_own_delete)).await {
                    // The delete that committed was that of the attempt before this one.
                    Ok(Recovered::DeletedEarlier) if rows_in_own_delete > 0 => {
                        return Ok(Recovered::DeletedNow(rows_in_own_delete));
                    }
                    Ok(recovered) => return Ok(recovered),
                    Err(error) => {
                        self.await_killed_connections().await;
                        backoff.after_lock_conflict(error, self.context).await?;
                    }
                }
            }
        };
        self.throttle.within_runtime(recovering).await
    }

    /// Removes the copies of a chunk that will not be deleted, so that no row is left in both tables.
    async fn remove_pending_copies(&self) {
        let Some(pending) = self.checkpoint.pending() else { return };
        if let Some(count @ 1..) = pending.keys.overwritten {
            let path = self.destination.name();
            self.context
                .notice(format!("up to {count} older rows of {path} were overwritten, and keep their new values"));
        }
        let removing = async {
            self.await_killed_connections().await;
            self.recover_chunk(EqualCopies::Remove, &mut 0).await
        };
        let limit = self.plan.options.lock_timeout_or_default() + CLEANUP_GRACE;
        let outcome = tokio::time::timeout(limit, self.until_stopped(removing)).await;
        if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::failed("a server did not answer in time"))) {
            self.context.notice(format!("the last chunk's rows may be in both tables until the next run: {error}"));
        }
    }
}
