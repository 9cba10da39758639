//! `VERIFY`. Each row becomes a checksum of its key and one of its content. Sorting those on disk brings equal keys
//! together, so it does not matter how either server orders or collates them.

mod checksummer;
mod sorter;

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::checksummer::Checksummer;
use self::sorter::{Entry, Store, failure};
use super::chunk_planner::ChunkPlanner;
use super::context::Context;
use super::retry::Backoff;
use super::snapshot::Snapshot;
use crate::error::{Error, Obstacle, Result};
use crate::journal::Counts;
use crate::plan::{Chunking, Splits, Verification};

/// All differences are counted, and this many of each kind are listed.
const MAX_LISTED: usize = 20;
const ENTRIES_BETWEEN_STOP_CHECKS: usize = 100_000;

/// Rows that only the left has, rows that only the right has, and keys whose rows differ.
pub const KINDS: [&str; 3] = ["missing", "extra", "different"];

#[derive(Default)]
pub struct Findings {
    pub equal: u64,
    /// In the order of [`KINDS`].
    pub counts: [u64; 3],
    pub listed: Vec<Difference>,
}

pub struct Difference {
    pub kind: &'static str,
    /// Its key, or without one the whole row.
    pub row: String,
    /// The columns that differ.
    pub columns: Vec<String>,
}

/// The rows under one key that have no equal on the other side.
#[derive(Default)]
struct Unmatched {
    counts: [u64; 2],
    samples: [Vec<Entry>; 2],
}

pub async fn verify(plan: Verification, context: &Context) -> Result<Findings> {
    for notice in &plan.notices {
        context.notice(notice);
    }
    let context = context.unrecorded();
    context.meter.start(None);
    let plan = Arc::new(plan);
    let store = Arc::new(Store::new().map_err(failure)?);
    let mut readers = JoinSet::new();
    let mut snapshots = Vec::new();
    for side in 0..2 {
        snapshots.extend(start_readers(&plan, side, &store, &mut readers, &context)?);
    }
    let reading = async {
        while let Some(ended) = readers.join_next().await {
            ended.map_err(Error::failed)??;
        }
        Ok(())
    };
    let outcome = context.stop.or(reading).await;
    readers.shutdown().await;
    for snapshot in snapshots {
        snapshot.release().await;
    }
    outcome?;
    tokio::task::spawn_blocking(move || compare(&plan, &store, &context)).await.map_err(Error::failed)?
}

fn start_readers(
    plan: &Arc<Verification>,
    side: usize,
    store: &Arc<Store>,
    readers: &mut JoinSet<Result<()>>,
    context: &Context,
) -> Result<Option<Arc<Snapshot>>> {
    let server = plan.sides[side].source.server().cloned();
    let (chunks, server, channels) = match (&plan.sides[side].chunking, server) {
        (Some(Chunking { splits: Splits::Keys(ranges), channels, chunk_rows }), Some(server)) => {
            (ChunkPlanner::by_key(ranges, *chunk_rows, Vec::new()), server, *channels)
        }
        (Some(Chunking { splits: Splits::Fixed(predicates), channels, .. }), Some(server)) => {
            (ChunkPlanner::fixed(predicates, Vec::new(), context)?, server, *channels)
        }
        (_, server) => {
            let mut checksummer = Checksummer::new(plan, side, 1, store, context);
            let plan = plan.clone();
            readers.spawn(async move {
                match server {
                    Some(server) => server.link.scan(&server.read, &mut checksummer).await?,
                    None => plan.sides[side].source.read(&mut checksummer).await?,
                }
                checksummer.finish()
            });
            return Ok(None);
        }
    };
    let chunks = Arc::new(Mutex::new(chunks.for_channels(channels)));
    let snapshot = Arc::new(Snapshot::new(&server.link, channels));
    for _ in 0..channels {
        let mut checksummer = Checksummer::new(plan, side, channels, store, context);
        let chunks = chunks.clone();
        let snapshot = snapshot.clone();
        let server = server.clone();
        let context = context.clone();
        readers.spawn(async move {
            let link = server.link.fork();
            loop {
                let Some(work) = chunks.lock().await.next(&context).await? else { return checksummer.finish() };
                let Some(predicate) = &work.chunk.predicate else { return checksummer.finish() };
                let read = server.narrowed(predicate)?;
                let mut backoff = Backoff::default();
                while let Err(error) = snapshot.read(&link, &read, &mut checksummer).await {
                    // After any other error, some of the chunk's rows may have been counted.
                    if error.obstacle() != Some(Obstacle::ConnectionLimit) {
                        return Err(error);
                    }
                    if chunks.lock().await.retire_channel(&work, &error, &context) {
                        return checksummer.finish();
                    }
                    backoff.after(error, &context).await?;
                }
            }
        });
    }
    Ok(Some(snapshot))
}

fn compare(plan: &Verification, store: &Store, context: &Context) -> Result<Findings> {
    let mut findings = Findings::default();
    let mut unmatched = Unmatched::default();
    let mut rows_read = 0;
    let mut entries = store.sorted().map_err(failure)?;
    // How many rows with the current key and content each side has, and the last of them.
    let mut copies = [(0, None); 2];
    let mut next = entries.next().map_err(failure)?;
    while let Some(entry) = next {
        next = entries.next().map_err(failure)?;
        copies[entry.side()] = (copies[entry.side()].0 + 1, Some(entry));
        if next.is_none_or(|next| (next.key, next.content) != (entry.key, entry.content)) {
            findings.equal += unmatched.add(std::mem::take(&mut copies));
        }
        if next.is_none_or(|next| next.key != entry.key) && unmatched.counts != [0, 0] {
            findings.add(std::mem::take(&mut unmatched), plan, store)?;
        }
        rows_read += 1;
        if rows_read % ENTRIES_BETWEEN_STOP_CHECKS == 0 {
            context.stop.check()?;
        }
    }
    context.meter.commit(Counts { rows_read: rows_read as u64, ..Counts::default() });
    findings.listed.sort_by_key(|difference| (difference.kind, difference.row.len(), difference.row.clone()));
    Ok(findings)
}

impl Unmatched {
    /// Returns how many of these equal rows pair off.
    fn add(&mut self, copies: [(u64, Option<Entry>); 2]) -> u64 {
        let pairs = copies[0].0.min(copies[1].0);
        for (side, (count, sample)) in copies.into_iter().enumerate().filter(|(_, (count, _))| *count > pairs) {
            self.counts[side] += count - pairs;
            let room = MAX_LISTED - self.samples[side].len();
            self.samples[side].extend(sample.into_iter().cycle().take(room.min((count - pairs) as usize)));
        }
        pairs
    }
}

impl Findings {
    fn add(&mut self, Unmatched { counts, samples }: Unmatched, plan: &Verification, store: &Store) -> Result<()> {
        let different = counts[0].min(counts[1]);
        let [left, right] = &samples;
        for (ours, theirs) in left.iter().zip(right).take(self.room(2)) {
            let ours = checksummer::read_label(store, ours)?;
            let theirs = checksummer::read_label(store, theirs)?;
            let columns = plan.sides[0].columns().zip(ours.cell_hashes.iter().zip(&theirs.cell_hashes));
            let columns = columns.filter(|(_, (ours, theirs))| ours != theirs).map(|(column, _)| column.name.clone());
            self.listed.push(Difference { kind: KINDS[2], row: ours.text, columns: columns.collect() });
        }
        self.counts[2] += different;
        for side in 0..2 {
            for entry in samples[side].iter().skip(different as usize).take(self.room(side)) {
                let row = checksummer::read_label(store, entry)?.text;
                self.listed.push(Difference { kind: KINDS[side], row, columns: Vec::new() });
            }
            self.counts[side] += counts[side] - different;
        }
        Ok(())
    }

    fn room(&self, kind: usize) -> usize {
        MAX_LISTED.saturating_sub(self.counts[kind] as usize)
    }
}
