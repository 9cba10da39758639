//! An `ARCHIVE` from start to end: recover what an earlier run left, then archive chunk after chunk.

use std::time::{Duration, Instant};

use super::archiver::Archiver;
use super::checkpoint::CheckpointWriter;
use super::chunk::{Attempt, Outcome};
use super::chunk_sizer::ChunkSizer;
use super::lanes::Keys;
use super::recovery::{EqualCopies, Recovered};
use super::staged::{Stager, recovery_needs_family};
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::exec::destination::ArchiveTable;
use crate::exec::meter::TimeSpent;
use crate::exec::rejects::Rejects;
use crate::exec::retry::{Backoff, is_retryable, retrying};
use crate::exec::throttle::Throttle;
use crate::journal::{Counts, FamilyPart, JobLock, MOVED_NOTE};
use crate::plan::{Archive, Family, Preparation, Side};

/// How long a statement that is ending waits for its servers, in order to remove the copies of its last chunk.
const CLEANUP_GRACE: Duration = Duration::from_secs(5);

/// What became of a chunk whose attempt failed.
#[derive(PartialEq, Eq)]
enum AfterFailure {
    /// Its delete had committed after all.
    Archived,
    TryAgain,
}

pub async fn prepare_archive(plan: &Preparation, context: &Context) -> Result<()> {
    let mut connection = plan.link.main().await?;
    for sql in &plan.statements {
        context.stop.or(connection.create_table(sql)).await?;
    }
    plan.notices.iter().for_each(|notice| context.notice(notice));
    Ok(())
}

pub async fn archive(family: &Family, context: &Context) -> Result<()> {
    let _locks = lock_pairs(family.members.iter().map(|it| (&it.pair, [&it.source, &*it.destination])), context)?;
    family.members.iter().flat_map(|member| &member.notices).for_each(|notice| context.notice(notice));
    let archivers = archivers(family, context)?;
    context.meter.start(None);
    let running = async {
        if !family.is_staged() {
            return archivers[0].run().await;
        }
        withdraw_single_chunks(&archivers).await?;
        Box::pin(Stager::new(family, &archivers).run()).await?;
        for archiver in archivers.iter().filter(|_| context.meter.committed().rows_written > 0) {
            retrying(context, || archiver.destination.finish_statement()).await?;
        }
        Ok(())
    };
    let outcome = running.await;
    if context.meter.committed().rows_written > 0 {
        context.meter.note_destination_advice(family.root().target.speed_advice);
    }
    if let Some(rows) = context.meter.details().get("rows_cascaded") {
        context.notice(format!("foreign keys deleted or changed {rows} child rows, which were not archived"));
    }
    outcome.and(sync(&archivers).await)
}

/// Only recovers what an interrupted `ARCHIVE` has left. The caller holds the pairs' locks.
pub async fn recover(family: &Family, context: &Context) -> Result<()> {
    let archivers = archivers(family, context)?;
    withdraw_single_chunks(&archivers).await?;
    if family.is_staged() {
        Box::pin(Stager::new(family, &archivers).recover()).await?;
    }
    sync(&archivers).await
}

/// Each pair comes with its source and its destination.
pub fn lock_pairs<'a>(
    pairs: impl Iterator<Item = (&'a String, [&'a Side; 2])>,
    context: &Context,
) -> Result<Vec<JobLock>> {
    let lock = |(pair, [source, destination]): (&String, [&Side; 2])| {
        let (source, destination) = (&source.table.path, &destination.table.path);
        let taken = || Error::failed(format_args!("another xdb is already archiving {source} into {destination}"));
        context.step.journal.lock(pair)?.ok_or_else(taken)
    };
    pairs.map(lock).collect()
}

fn archivers<'a>(family: &'a Family, context: &'a Context) -> Result<Vec<Archiver<'a>>> {
    let journal = &context.step.journal;
    let is_of_other_family = |part: &FamilyPart| {
        family.members.iter().any(|member| member.pair == part.pair)
            && (!family.is_staged() || part.family != family.root().pair)
    };
    if journal.family_parts()?.iter().any(is_of_other_family) {
        return Err(recovery_needs_family());
    }
    let archiver = |plan: &'a Archive| {
        Ok(Archiver {
            family,
            plan,
            context,
            destination: Box::new(ArchiveTable::new(plan)),
            source: plan.source.link.clone(),
            throttle: Throttle::new(&plan.options, plan.replica.as_ref()).into(),
            rejects: Rejects::new(&plan.options)?.into(),
            checkpoint: CheckpointWriter::open(journal, plan, None)?,
            moved_earlier: context.step.note(MOVED_NOTE)?.unwrap_or_default(),
            exclusion: Default::default(),
        })
    };
    family.members.iter().map(archiver).collect()
}

/// Recovers the chunk that an `ARCHIVE` of one of these tables alone has left, and deletes no source row.
async fn withdraw_single_chunks(archivers: &[Archiver<'_>]) -> Result<()> {
    for member in archivers.iter().rev() {
        for archiver in member.unfinished_lanes()?.iter().chain([member]).filter(|it| it.checkpoint.pending().is_some())
        {
            archiver.announce_recovery();
            retrying(archiver.context, || async { archiver.recover_chunk(EqualCopies::Remove, &mut 0).await }).await?;
            archiver.checkpoint.sync().await?;
        }
    }
    Ok(())
}

async fn sync(archivers: &[Archiver<'_>]) -> Result<()> {
    futures::future::try_join_all(archivers.iter().map(|archiver| archiver.checkpoint.sync())).await.map(drop)
}

impl Archiver<'_> {
    async fn run(&self) -> Result<()> {
        for archiver in self.unfinished_lanes()?.iter().chain([self]) {
            archiver.recover_earlier_run().await?;
            archiver.checkpoint.sync().await?;
        }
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

    fn announce_recovery(&self) {
        let path = &self.plan.source.table.path;
        self.context.notice(format!("recovering the chunk of {path} that an earlier run left unfinished"));
    }

    async fn recover_earlier_run(&self) -> Result<()> {
        if self.checkpoint.pending().is_none() {
            return Ok(());
        }
        self.announce_recovery();
        self.throttle.before_chunk(self.context).await?;
        if let Recovered::DeletedNow(rows) = self.recover_with_retries().await? {
            self.count(Counts { rows_read: rows, rows_skipped: rows, rows_deleted: rows, ..Counts::default() });
        }
        Ok(())
    }

    pub async fn archive_keys(&self, mut scan: Keys<'_>, sizer: &mut ChunkSizer) -> Result<()> {
        let mut backoff = Backoff::default();
        let mut follows_chunk = false;
        // Set while even one row takes longer to copy than it may stay locked.
        let mut are_rows_slow = false;
        loop {
            let keys = scan.peek(sizer.rows(), self).await?;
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

    /// Of the bottlenecks that the meter can name, only throttling suits an archive.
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
    pub async fn remove_pending_copies(&self) {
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
