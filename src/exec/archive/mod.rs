//! Runs `ARCHIVE`. A row is deleted only while it is locked, after its copy has committed and been read back equal.
//!
//! Anything here may be cut short at any point. The journal hears of a copy before it commits, and of a delete
//! before that does, and [`settle`] works out the rest from the two tables.

mod chunk;
mod copy;
mod forms;
mod logbook;
mod scan;
mod settle;
mod sizing;
mod source;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::chunk::Outcome;
use self::logbook::Logbook;
use self::scan::Scan;
use self::settle::{Leftovers, Settled};
use self::sizing::Sizing;
use super::Job;
use super::meter::TimeSpent;
use super::pace::Pace;
use super::rejects::Rejects;
use super::retry::{Backoff, may_pass, retrying};
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::journal::Counts;
use crate::plan::Archive;

/// The application may be waiting for a chunk's rows, so after this long their locks are given up.
const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// How long a chunk that is under way may go on after a signal.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// Writers do not queue for a database's one write lock, but try it now and then, so they need a gap between chunks.
const LONGEST_GAP: Duration = Duration::from_millis(100);

struct Archiver<'a> {
    plan: &'a Archive,
    job: &'a Job,
    writer: Arc<Link>,
    /// Reads the destination on a connection of its own, which sees only what has committed.
    reader: Arc<Link>,
    pace: Pace,
    rejects: Rejects,
    logbook: Logbook,
}

pub async fn archive(plan: &Archive, job: &Job) -> Result<()> {
    let journal = &job.step.journal;
    let Some(_lock) = journal.lock(&plan.pair)? else {
        let (source, destination) = (&plan.source.table.path, &plan.destination.table.path);
        return Err(Error::failed(format_args!("another xdb is already archiving {source} into {destination}")));
    };
    plan.notices.iter().for_each(|notice| job.notice(notice));
    let archiver = Archiver {
        plan,
        job,
        writer: plan.destination.link.fork(),
        reader: plan.destination.link.fork(),
        pace: Pace::new(&plan.options, plan.replica.as_ref()),
        rejects: Rejects::new(&plan.options)?,
        logbook: Logbook::open(journal, &plan.pair)?,
    };
    job.meter.start(None);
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
        let committed = self.job.meter.committed();
        if committed.rows_written > 0 {
            retrying(self.job, || async { self.writer.main().await?.finish_write(&self.plan.target.write).await })
                .await?;
        }
        self.rejects.check_total(committed)
    }

    async fn settle_earlier_run(&self) -> Result<()> {
        if self.logbook.flight().is_none() {
            return Ok(());
        }
        self.job.notice("settling the chunk that an earlier run left in flight");
        self.pace.before_chunk(true, self.job).await?;
        if let Settled::Finished(rows) = self.settle_patiently().await? {
            self.count(Counts { rows_read: rows, rows_skipped: rows, rows_deleted: rows, ..Counts::default() });
        }
        Ok(())
    }

    async fn archive_all(&self) -> Result<()> {
        let (mut scan, mut sizing) = (Scan::new(self.plan), Sizing::new(&self.plan.options));
        let (mut backoff, mut is_fresh) = (Backoff::default(), true);
        loop {
            let keys = scan.peek(sizing.rows(), &self.pace, self.job).await?;
            if keys.is_empty() {
                return Ok(());
            }
            let waiting = Instant::now();
            self.pause(std::mem::take(&mut is_fresh), keys.len(), sizing.payload(keys.len())).await?;
            let (started, mut counts) = (Instant::now(), Counts::default());
            let outcome = self.bounded(keys.len(), self.archive_chunk(&keys, &mut counts)).await;
            // Of the advice that the meter can give, only that about pauses suits an archive.
            let (throttled, total) = (started - waiting, waiting.elapsed());
            if throttled > total / 2 {
                self.job.meter.spend(TimeSpent { throttled, total, ..TimeSpent::default() });
            }
            match outcome {
                Ok(Outcome::Archived(weight)) => sizing.succeeded(weight, started.elapsed()),
                Ok(Outcome::TooLarge(weight)) => {
                    sizing.overflowed(weight, keys.len());
                    is_fresh = true;
                    continue;
                }
                Err(error) => {
                    sizing.failed(keys.len());
                    if !self.recover(error, counts, &mut backoff).await? {
                        is_fresh = true;
                        continue;
                    }
                }
            }
            self.count(counts);
            scan.advance(keys.len());
            backoff = Backoff::default();
            if !self.plan.source.link.engine().parallel_writes {
                tokio::time::sleep((started.elapsed() / 5).min(LONGEST_GAP)).await;
            }
        }
    }

    /// Every wait that the user asked for happens here, where no transaction is open.
    async fn pause(&self, skips_sleep: bool, rows: usize, bytes: usize) -> Result<()> {
        self.pace.before_chunk(skips_sleep, self.job).await?;
        let turn = async {
            self.pace.admit(rows, bytes, self.job).await;
            Ok(())
        };
        self.job.stop.or(self.pace.within_runtime(turn)).await
    }

    /// Prepares for another try at a chunk that failed. Returns true if its delete turns out to have committed.
    async fn recover(&self, error: Error, counts: Counts, backoff: &mut Backoff) -> Result<bool> {
        if !may_pass(&error) {
            return Err(error);
        }
        self.end_old_connections().await;
        backoff.after(error, self.job).await?;
        match self.settle_patiently().await? {
            Settled::Deleted => return Ok(counts != Counts::default()),
            Settled::Finished(0) => {}
            Settled::Finished(rows) => {
                self.count(Counts { rows_read: rows, rows_written: rows, rows_deleted: rows, ..Counts::default() });
                *backoff = Backoff::default();
            }
        }
        Ok(false)
    }

    async fn settle_patiently(&self) -> Result<Settled> {
        let (mut backoff, mut finishing) = (Backoff::default(), 0);
        loop {
            match self.bounded(usize::MAX, self.settle(Leftovers::Finish, &mut finishing)).await {
                Ok(Settled::Deleted) if finishing > 0 => return Ok(Settled::Finished(finishing)),
                Ok(settled) => return Ok(settled),
                Err(error) => {
                    self.end_old_connections().await;
                    backoff.after(error, self.job).await?;
                }
            }
        }
    }

    /// Takes back the copies of a chunk that will not be deleted, so that no row is left in both tables.
    async fn withdraw_copies(&self) {
        if self.logbook.flight().is_none() {
            return;
        }
        let withdrawing = async {
            self.end_old_connections().await;
            self.settle(Leftovers::Withdraw, &mut 0).await
        };
        if let Err(error) = self.bounded(usize::MAX, withdrawing).await {
            self.job.notice(format!("the last chunk's rows may be in both tables until the next run: {error}"));
        }
    }

    /// If the server cannot be asked to end them, whatever they still hold makes the next look wait.
    async fn end_old_connections(&self) {
        let _ = tokio::join!(self.plan.source.link.settle(), self.writer.settle());
    }

    /// Drops work on `rows` rows that holds its locks for too long, or goes on for too long after a signal.
    async fn bounded<T>(&self, rows: usize, work: impl Future<Output = Result<T>>) -> Result<T> {
        let overdue = async {
            let reason = self.job.stop.stopped().await;
            tokio::time::sleep(STOP_GRACE).await;
            reason
        };
        tokio::select! {
            biased;
            answer = Box::pin(work) => answer,
            reason = overdue => Err(reason),
            () = tokio::time::sleep(LONGEST_HOLD), if rows > 1 => {
                let seconds = LONGEST_HOLD.as_secs();
                Err(Error::new(Kind::Transient, format_args!("a chunk took over {seconds} s, so it gave up its locks")))
            }
        }
    }

    fn count(&self, counts: Counts) {
        self.job.meter.advance(counts.rows_read);
        self.job.meter.commit(counts);
    }
}
