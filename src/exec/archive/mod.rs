//! Runs `ARCHIVE`. A row is deleted only while it is locked, after its copy has committed and been read back equal.
//!
//! Anything here may be cut short at any point. The journal hears of a copy before it commits, and of a delete
//! before that does, and [`settle`] works out the rest from the two tables.

mod checks;
mod chunk;
mod copy;
mod forms;
mod locks;
mod logbook;
mod scan;
mod settle;
mod sizing;
mod source;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::checks::check_columns;
use self::chunk::{Attempt, Outcome};
use self::locks::RowLocks;
use self::logbook::Logbook;
use self::scan::Scan;
use self::settle::{Leftovers, Settled};
use self::sizing::Sizing;
use super::Context;
use super::meter::TimeSpent;
use super::pace::Pace;
use super::rejects::Rejects;
use super::retry::{Backoff, may_pass, retrying};
use crate::connector::Link;
use crate::error::{Error, Result};
use crate::journal::{Counts, MOVED_NOTE};
use crate::plan::Archive;

/// How long a chunk that is under way may go on after a signal.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// How long a statement that is ending waits for its servers, to take back the copies of its last chunk.
const WITHDRAWAL_GRACE: Duration = Duration::from_secs(5);
/// Writers do not queue for a database's one write lock, but try it now and then, so they need a gap between chunks.
const LONGEST_GAP: Duration = Duration::from_millis(100);

struct Archiver<'a> {
    plan: &'a Archive,
    context: &'a Context,
    writer: Arc<Link>,
    /// Reads the destination on a connection of its own, which sees only what has committed.
    reader: Arc<Link>,
    pace: Pace,
    rejects: Rejects,
    logbook: Logbook,
    /// By the statement's earlier attempts.
    moved_earlier: Counts,
}

pub async fn archive(plan: &Archive, context: &Context) -> Result<()> {
    let journal = &context.step.journal;
    let Some(_lock) = journal.lock(&plan.pair)? else {
        let (source, destination) = (&plan.source.table.path, &plan.destination.table.path);
        return Err(Error::failed(format_args!("another xdb is already archiving {source} into {destination}")));
    };
    plan.notices.iter().for_each(|notice| context.notice(notice));
    let archiver = Archiver {
        plan,
        context,
        writer: plan.destination.link.fork(),
        reader: plan.destination.link.fork(),
        pace: Pace::new(&plan.options, plan.replica.as_ref()),
        rejects: Rejects::new(&plan.options)?,
        logbook: Logbook::open(journal, &plan.pair, plan.overwrite.is_some())?,
        moved_earlier: context.step.note(MOVED_NOTE)?.unwrap_or_default(),
    };
    context.meter.start(None);
    let outcome = archiver.run().await;
    let synced = archiver.logbook.sync().await;
    outcome.and(synced)
}

impl Archiver<'_> {
    async fn run(&self) -> Result<()> {
        self.settle_earlier_run().await?;
        let outcome = self.archive_all().await;
        if outcome.is_err() {
            self.withdraw_copies().await;
        }
        outcome?;
        let committed = self.context.meter.committed();
        if committed.rows_written > 0 {
            retrying(self.context, || async { self.writer.main().await?.finish_write(&self.plan.target.write).await })
                .await?;
        }
        self.rejects.check_total(committed)
    }

    async fn settle_earlier_run(&self) -> Result<()> {
        if self.logbook.flight().is_none() {
            return Ok(());
        }
        self.context.notice("settling the chunk that an earlier run left in flight");
        self.pace.before_chunk(true, self.context).await?;
        if let Settled::Finished(rows) = self.settle_patiently().await? {
            self.count(Counts { rows_read: rows, rows_skipped: rows, rows_deleted: rows, ..Counts::default() });
        }
        Ok(())
    }

    async fn archive_all(&self) -> Result<()> {
        let (mut scan, mut sizing) = (Scan::new(self.plan), Sizing::new(&self.plan.options));
        let (mut backoff, mut is_fresh) = (Backoff::default(), true);
        let lock_timeout = self.plan.options.longest_lock();
        // Even one row takes longer to copy than it may stay locked.
        let mut are_rows_slow = false;
        loop {
            let keys = scan.peek(sizing.rows(), &self.pace, self.context).await?;
            if keys.is_empty() {
                return Ok(());
            }
            let waiting = Instant::now();
            self.pause(std::mem::take(&mut is_fresh), keys.len(), sizing.payload(keys.len())).await?;
            let started = Instant::now();
            let mut attempt = Attempt { copies_unlocked: are_rows_slow && keys.len() == 1, ..Attempt::default() };
            let outcome = self.until_stopped(self.archive_chunk(&keys, &mut attempt)).await;
            // Of the advice that the meter can give, only that about pauses suits an archive.
            let (throttled, total) = (started - waiting, waiting.elapsed());
            if throttled > total / 2 {
                self.context.meter.spend(TimeSpent { throttled, total, ..TimeSpent::default() });
            }
            match outcome {
                Ok(Outcome::Archived(weight)) => {
                    sizing.succeeded(weight, started.elapsed());
                    are_rows_slow &= started.elapsed() > lock_timeout / 2;
                }
                Ok(Outcome::TooLarge(weight)) => {
                    sizing.overflowed(weight, keys.len());
                    is_fresh = true;
                    continue;
                }
                Err(error) => {
                    sizing.failed(keys.len());
                    are_rows_slow = attempt.was_too_slow && keys.len() == 1;
                    if !self.recover(error, &attempt, &mut backoff).await? {
                        is_fresh = true;
                        continue;
                    }
                }
            }
            self.count(attempt.counts);
            scan.advance(keys.len());
            backoff = Backoff::default();
            if !self.plan.source.link.driver().parallel_writes {
                tokio::time::sleep((started.elapsed() / 5).min(LONGEST_GAP)).await;
            }
        }
    }

    /// Every wait that the user asked for happens here, where no transaction is open.
    async fn pause(&self, skips_sleep: bool, rows: usize, bytes: usize) -> Result<()> {
        self.pace.before_chunk(skips_sleep, self.context).await?;
        let turn = async {
            self.pace.admit(rows, bytes, self.context).await;
            Ok(())
        };
        self.context.stop.or(self.pace.within_runtime(turn)).await
    }

    /// Prepares for another try at a chunk that failed. Returns true if its delete turns out to have committed.
    async fn recover(&self, error: Error, attempt: &Attempt, backoff: &mut Backoff) -> Result<bool> {
        if !may_pass(&error) {
            return Err(error);
        }
        let waiting = async {
            self.end_old_connections().await;
            // With the copy out of the way, a row that is still too slow will not get quicker.
            if attempt.copies_unlocked && attempt.was_too_slow {
                return backoff.after(error, self.context).await;
            }
            backoff.after_giving_way(error, self.context).await?;
            if attempt.was_too_slow { retrying(self.context, || self.await_destination()).await } else { Ok(()) }
        };
        self.pace.within_runtime(waiting).await?;
        match self.settle_patiently().await? {
            Settled::Deleted => return Ok(attempt.counts != Counts::default()),
            Settled::Finished(0) => {}
            Settled::Finished(rows) => {
                self.count(Counts { rows_read: rows, rows_written: rows, rows_deleted: rows, ..Counts::default() });
                *backoff = Backoff::default();
            }
        }
        Ok(false)
    }

    /// Waits, with no row locked, until the destination answers and can be read.
    async fn await_destination(&self) -> Result<()> {
        let side = &self.plan.destination;
        let _pause = self.context.meter.pause("waiting for the destination");
        let mut reader = self.reader.main().await?;
        if side.link.driver().transactions {
            reader.execute(&side.await_table()).await?;
        }
        check_columns(&mut reader, side).await
    }

    async fn settle_patiently(&self) -> Result<Settled> {
        let (mut backoff, mut finishing) = (Backoff::default(), 0);
        let settling = async {
            loop {
                match self.until_stopped(self.settle(Leftovers::Finish, &mut finishing)).await {
                    Ok(Settled::Deleted) if finishing > 0 => return Ok(Settled::Finished(finishing)),
                    Ok(settled) => return Ok(settled),
                    Err(error) => {
                        self.end_old_connections().await;
                        backoff.after_giving_way(error, self.context).await?;
                    }
                }
            }
        };
        self.pace.within_runtime(settling).await
    }

    /// Takes back the copies of a chunk that will not be deleted, so that no row is left in both tables.
    async fn withdraw_copies(&self) {
        let Some(flight) = self.logbook.flight() else { return };
        if let Some(count @ 1..) = flight.keys.overwritten {
            let path = &self.plan.destination.table.path;
            self.context
                .notice(format!("up to {count} older rows of {path} were overwritten, and keep their new values"));
        }
        let withdrawing = async {
            self.end_old_connections().await;
            self.settle(Leftovers::Withdraw, &mut 0).await
        };
        let silence = |_| Err(Error::failed("a server did not answer in time"));
        let patience = self.plan.options.longest_lock() + WITHDRAWAL_GRACE;
        let outcome = tokio::time::timeout(patience, self.until_stopped(withdrawing)).await.unwrap_or_else(silence);
        if let Err(error) = outcome {
            self.context.notice(format!("the last chunk's rows may be in both tables until the next run: {error}"));
        }
    }

    async fn connect_source(&self) -> Result<RowLocks> {
        Ok(RowLocks::new(self.plan.source.link.main().await?, self.plan.options.longest_lock()))
    }

    /// If the server cannot be asked to end them, whatever they still hold makes the next look wait.
    async fn end_old_connections(&self) {
        let _ = tokio::join!(self.plan.source.link.await_killed_connections(), self.writer.await_killed_connections());
    }

    /// Drops work that goes on for too long after a signal.
    async fn until_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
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

    fn count(&self, counts: Counts) {
        self.context.meter.advance(counts.rows_read);
        self.context.meter.commit(counts);
        let mut moved = self.moved_earlier;
        moved += self.context.meter.committed();
        self.logbook.note_moved(&self.context.step, moved);
    }
}
