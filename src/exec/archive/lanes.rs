//! Archives several chunks at once, so that their round trips overlap.
//!
//! A lane is a whole archiver, with connections and a checkpoint of its own, so each chunk is locked, copied and
//! recovered as it would be alone. Each lane takes one stretch of a page of keys. Neighbouring chunks would wait for
//! each other, because a server locks the row after a range too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::archiver::Archiver;
use super::checkpoint::CheckpointWriter;
use super::chunk_sizer::{ChunkSizer, FIRST_ROWS};
use crate::connector::Link;
use crate::error::{Kind, Result};
use crate::exec::destination::ArchiveTable;
use crate::exec::key_scan::{KeyScan, MAX_KEYS};
use crate::exec::retry::retrying;
use crate::value::Batch;

/// From this round trip on, a chunk spends more time on the network than on its rows.
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(5);
const LANES_ON_A_SLOW_NETWORK: usize = 4;
/// A busy machine answers one ping late, but hardly this many.
const PINGS: usize = 4;

/// The keys that an archiver works through.
pub enum Keys<'a> {
    All(KeyScan<'a>),
    Stretch { keys: Batch, done: usize, has_failed: &'a AtomicBool },
}

impl Keys<'_> {
    /// There are none once every key is dealt with, or another lane has failed.
    pub async fn peek(&mut self, count: usize, archiver: &Archiver<'_>) -> Result<Batch> {
        match self {
            Self::All(scan) => scan.peek(count, &archiver.throttle, archiver.context).await,
            Self::Stretch { has_failed, .. } if has_failed.load(Ordering::Relaxed) => Ok(Batch::default()),
            Self::Stretch { keys, done, .. } => Ok(keys.select_rows((*done..keys.len()).take(count))),
        }
    }

    pub fn advance(&mut self, count: usize) {
        match self {
            Self::All(scan) => scan.advance(count),
            Self::Stretch { done, .. } => *done += count,
        }
    }
}

impl Archiver<'_> {
    pub async fn archive_all(&self) -> Result<()> {
        let (options, plan) = (&self.plan.options, self.plan);
        let is_free = options.chunk_rows.is_none() && !options.is_paced() && !self.rejects.allows_any();
        if plan.can_overlap_chunks() && options.channels.map_or(is_free, |channels| channels > 1) {
            let measuring = retrying(self.context, || async {
                let (source, destination) = tokio::join!(round_trip(&self.source), round_trip(&plan.destination.link));
                Ok([source?, destination?])
            });
            let round_trips = self.throttle.within_runtime(measuring).await?;
            let is_slow = round_trips.iter().any(|it| *it >= SLOW_ROUND_TRIP);
            if let Some(count) = options.channels.or(is_slow.then_some(LANES_ON_A_SLOW_NETWORK)) {
                if options.channels.is_none() {
                    self.context.notice(format!("the network is slow, so xdb archives {count} chunks at once"));
                }
                let lanes = (1..=count).map(|number| self.lane(number)).collect::<Result<Vec<_>>>()?;
                let outcome = Box::pin(self.archive_in_lanes(&lanes, round_trips.iter().sum::<Duration>() / 2)).await;
                // A table may need its rows in key order, and the user has not asked for lanes.
                let may_need_order = outcome.as_ref().is_err_and(|it| matches!(it.kind(), Kind::Failed | Kind::BadRow));
                let is_clean = lanes.iter().all(|lane| lane.checkpoint.pending().is_none());
                if !(may_need_order && is_clean && options.channels.is_none()) {
                    return outcome;
                }
            }
        }
        let keys = Keys::All(KeyScan::starting_after(&self.family.keys, None));
        self.archive_keys(keys, &mut ChunkSizer::new(options)).await
    }

    async fn archive_in_lanes(&self, lanes: &[Self], round_trip: Duration) -> Result<()> {
        let options = &self.plan.options;
        let mut sizers: Vec<_> = lanes.iter().map(|_| ChunkSizer::of_lane(options, lanes.len(), round_trip)).collect();
        let mut scan = KeyScan::starting_after(&self.family.keys, None);
        let has_failed = &AtomicBool::new(false);
        let shortest = options.chunk_rows.map_or(FIRST_ROWS, |rows| rows.min(MAX_KEYS as u64) as usize);
        loop {
            let page = scan.take_page(MAX_KEYS, &self.throttle, self.context).await?;
            if page.is_empty() {
                return Ok(());
            }
            let length = page.len().div_ceil(lanes.len()).max(shortest);
            let working =
                lanes.iter().zip(&mut sizers).zip(page.split(length)).map(|((lane, sizer), keys)| async move {
                    lane.connect_ahead().await;
                    let outcome = lane.archive_keys(Keys::Stretch { keys, done: 0, has_failed }, sizer).await;
                    if outcome.is_err() {
                        has_failed.store(true, Ordering::Relaxed);
                        lane.remove_pending_copies().await;
                    }
                    outcome.and(lane.checkpoint.sync().await)
                });
            join_all(working).await.into_iter().collect::<Result<()>>()?;
        }
    }

    /// Otherwise the first chunk would open three connections in turn, two of them with its rows locked. That chunk
    /// reports a connection that fails here.
    async fn connect_ahead(&self) {
        let connecting = async { tokio::join!(self.source.main(), self.destination.connect()).1 };
        let _ = self.context.stop.or(self.throttle.within_runtime(connecting)).await;
    }

    /// The lanes in which an earlier run has left a chunk.
    pub fn unfinished_lanes(&self) -> Result<Vec<Self>> {
        self.context.step.journal.pending_lanes(&self.plan.pair)?.into_iter().map(|number| self.lane(number)).collect()
    }

    fn lane(&self, number: usize) -> Result<Self> {
        Ok(Self {
            source: self.plan.source.link.fork(),
            destination: Box::new(ArchiveTable::new(self.plan)),
            throttle: self.throttle.clone(),
            rejects: self.rejects.clone(),
            checkpoint: CheckpointWriter::open(&self.context.step.journal, self.plan, Some(number))?,
            exclusion: self.exclusion.clone(),
            ..*self
        })
    }
}

async fn round_trip(link: &Arc<Link>) -> Result<Duration> {
    let (mut connection, mut least) = (link.main().await?, Duration::MAX);
    for _ in 0..PINGS {
        let started = Instant::now();
        connection.ping().await?;
        least = least.min(started.elapsed());
        if least < SLOW_ROUND_TRIP {
            break;
        }
    }
    Ok(least)
}
