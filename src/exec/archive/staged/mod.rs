//! Archives families of tables, and into Parquet. The rows are copied first, with no lock. Each group of families is then
//! locked from the top, read again, and deleted in one transaction if every row equals its copy. Last, the copies of the
//! rows that were not deleted are taken back.
//!
//! A ledger lists what was copied, and its progress says what was deleted. Both are durable before they matter, so
//! recovery is only that last step. It needs the same named lock on the source's server that the deleting connection
//! holds, so it never takes a live job's work for a crash's.

mod deletion;
mod ledger;
mod parquet;
mod parquet_member;
mod recovery;
mod root_keys;
mod staging;
mod tables;
mod turn;

use std::time::{Duration, Instant};

use self::ledger::{Ledger, Progress};
use self::root_keys::RootKeys;
use self::turn::Turn;
pub use self::turn::take_lock;
use super::archiver::Archiver;
use super::chunk_sizer::{ChunkSizer, MAX_BYTES, RowsSize};
use super::relatives::Relatives;
use crate::connector::BlockFile;
use crate::error::{Error, Kind, Result};
use crate::exec::retry::Backoff;
use crate::plan::Family;
use crate::value::Batch;

/// A batch that is throttled is kept small enough to be deleted in about this time.
const MAX_DELETING_SECONDS: u64 = 600;
/// A statement that is ending waits this long for its servers, and a little longer for each row, to take back its copies.
const CLEANUP_GRACE: Duration = Duration::from_secs(5);
const CLEANUP_PER_ROW: Duration = Duration::from_micros(200);

pub struct Stager<'a> {
    family: &'a Family,
    /// One for each member.
    archivers: &'a [Archiver<'a>],
    roots: RootKeys<'a>,
    sizer: ChunkSizer,
    batch: OpenBatch,
    /// The rows that were deleted from each member.
    deleted: Vec<u64>,
    /// How often in a row a single family has not been deleted within `lock_timeout`.
    timeouts: u32,
}

/// The rows that are copied together, as far as they have come.
#[derive(Default)]
struct OpenBatch {
    /// The name under which its staging knows it.
    id: Option<String>,
    ledger: Ledger,
    progress: Progress,
    /// The keys of each group's first rows.
    keys: BlockFile,
    /// The groups whose undeleted rows are back in `roots`. A key that waited there twice would be copied twice.
    handed_back: usize,
}

impl<'a> Stager<'a> {
    pub fn new(family: &'a Family, archivers: &'a [Archiver<'a>]) -> Self {
        Self {
            family,
            archivers,
            roots: RootKeys::new(&family.keys),
            sizer: ChunkSizer::new(&family.root().options),
            batch: OpenBatch::default(),
            deleted: vec![0; archivers.len()],
            timeouts: 0,
        }
    }

    fn root(&self) -> &'a Archiver<'a> {
        &self.archivers[0]
    }

    /// Only recovers what an earlier run has left.
    pub async fn recover(mut self) -> Result<()> {
        self.root().until_stopped(self.start_turn(true)).await?.end(true).await;
        Ok(())
    }

    pub async fn run(mut self) -> Result<()> {
        let (root, context) = (self.root(), self.root().context);
        let mut backoff = Backoff::default();
        let mut turn = None;
        let mut is_first = true;
        loop {
            let deleted_before = self.deleted[0];
            let outcome = root.until_stopped(self.archive_batch(&mut turn, std::mem::take(&mut is_first))).await;
            if self.deleted[0] > deleted_before {
                backoff = Backoff::default();
            }
            let (error, is_lock_conflict) = match outcome {
                Ok(true) if self.deleted[0] > deleted_before || !self.roots.is_on_second_tries() => continue,
                Ok(true) => (
                    Error::new(
                        Kind::Transient,
                        "some rows keep changing, or are locked, between their copy and their delete",
                    ),
                    true,
                ),
                Ok(false) => break,
                Err(error) => {
                    let is_lock_conflict = turn.as_ref().is_some_and(|turn| turn.locks.has_run_out());
                    if let Some(turn) = turn.take() {
                        turn.end(false).await;
                    }
                    (error, is_lock_conflict)
                }
            };
            let waiting = async {
                if is_lock_conflict {
                    backoff.after_lock_conflict(error, context).await
                } else {
                    backoff.after(error, context).await
                }
            };
            if let Err(error) = root.throttle.within_runtime(waiting).await {
                if let Some(turn) = turn.take() {
                    turn.end(true).await;
                }
                self.take_back_copies().await;
                if self.deleted[0] > 0 {
                    self.report();
                }
                return Err(error);
            }
        }
        if let Some(turn) = turn {
            turn.end(true).await;
        }
        self.report();
        Ok(())
    }

    /// Returns false once no row is left.
    async fn archive_batch(&mut self, turn: &mut Option<Turn<'a>>, is_first: bool) -> Result<bool> {
        let turn = match turn {
            Some(turn) => turn,
            None => turn.insert(self.start_turn(is_first).await?),
        };
        self.copy_batch(turn).await?;
        if self.batch.keys.len() == 0 {
            return Ok(false);
        }
        if self.batch.ledger.len() > 0 {
            turn.locks.keep_alive_during(turn.staging.seal(&mut self.batch.ledger)).await?;
            while self.batch.progress.settled < self.batch.keys.len() {
                self.delete_group(turn).await?;
            }
            let OpenBatch { ledger, progress, .. } = &mut self.batch;
            turn.locks.keep_alive_during(turn.staging.finish(ledger, progress, false)).await?;
        }
        self.batch = OpenBatch::default();
        Ok(true)
    }

    async fn copy_batch(&mut self, turn: &mut Turn<'a>) -> Result<()> {
        let (root, options) = (self.root(), &self.family.root().options);
        let started = Instant::now();
        let max_rows = options.max_rows_per_second.map_or(u64::MAX, |rate| rate.saturating_mul(MAX_DELETING_SECONDS));
        let max_groups = MAX_DELETING_SECONDS * 1000 / (options.sleep.as_millis() as u64).max(1);
        self.batch.id = Some(turn.staging.begin());
        loop {
            root.throttle.before_chunk(root.context).await?;
            let keys = self.roots.peek(self.sizer.rows(), &root.throttle, root.context).await?;
            if keys.is_empty() {
                return Ok(());
            }
            let reading = Instant::now();
            let mut relatives =
                Relatives::new(&self.family.members, if keys.len() > 1 { MAX_BYTES } else { usize::MAX });
            let outcome = root.context.stop.or(turn.gather(&keys, false, &mut relatives)).await;
            let size = RowsSize { rows: keys.len(), memory: relatives.bytes, payload: relatives.bytes };
            if relatives.is_too_large() {
                self.sizer.overflowed(size, keys.len());
                continue;
            }
            outcome?;
            // Locking and deleting the rows takes several times as long as reading them.
            self.sizer.succeeded(size, reading.elapsed() * 4);
            let group = self.batch.keys.push_batch(&keys)?;
            self.roots.advance(keys.len());
            let mut parts = relatives.into_parts();
            while let Some((member, rows)) = parts.next()? {
                let copying = turn.staging.copy(group, member, &rows);
                let part = root.throttle.within_runtime(turn.locks.keep_alive_during(copying)).await?;
                self.batch.ledger.push(&part)?;
            }
            let is_late = options.max_runtime.is_some_and(|limit| started.elapsed() > limit / 8);
            if turn.staging.is_full()
                || is_late
                || self.batch.ledger.rows() >= max_rows
                || group as u64 + 1 >= max_groups
            {
                return Ok(());
            }
        }
    }

    /// Ends a batch that will not be finished, so that no row is left in both places.
    async fn take_back_copies(&mut self) {
        if self.batch.keys.len() == 0 {
            return;
        }
        let root = self.root();
        let rows = self.batch.ledger.rows().try_into().unwrap_or(u32::MAX);
        let limit = root.plan.options.lock_timeout_or_default() + CLEANUP_GRACE + CLEANUP_PER_ROW * rows;
        match tokio::time::timeout(limit, root.until_stopped(self.start_turn(false))).await {
            Ok(Ok(turn)) => turn.end(true).await,
            outcome => {
                let reason = outcome
                    .ok()
                    .and_then(Result::err)
                    .map_or("a server did not answer in time".to_owned(), |it| it.to_string());
                root.context.notice(format!("the last rows may be in both places until the next run: {reason}"));
            }
        }
    }

    fn report(&self) {
        if self.archivers.len() > 1 {
            let count =
                |(archiver, rows): (&Archiver<'_>, &u64)| format!("{rows} of {}", archiver.plan.source.table.path.name);
            let counts: Vec<_> = self.archivers.iter().zip(&self.deleted).map(count).collect();
            self.root().context.notice(format!("rows archived: {}", counts.join(", ")));
        }
    }

    fn group_keys(&mut self, group: usize) -> Result<Batch> {
        self.batch.keys.batch(group)
    }
}

pub fn recovery_needs_family() -> Error {
    Error::failed("an ARCHIVE of these rows with other children was interrupted, and has to be recovered first")
        .with_hint("run that ARCHIVE again, with the same WITH clause")
}
