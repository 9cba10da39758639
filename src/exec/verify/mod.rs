//! `VERIFY`. Each row becomes a checksum of its key and one of its content. Sorting those on disk brings equal keys
//! together, so it does not matter how either server orders or collates them.

mod checksummer;
mod database;
mod differences;
mod matching;
mod sorter;

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::checksummer::Checksummer;
pub use self::checksummer::Found;
pub use self::database::{TableResult, verify_database};
use self::differences::DifferenceFile;
pub use self::matching::{DifferenceSink, Findings, KINDS};
pub use self::sorter::Store;
use self::sorter::failure;
use super::chunk_planner::ChunkPlanner;
use super::context::Context;
use super::retry::Backoff;
use super::snapshot::Snapshot;
use crate::error::{Error, Obstacle, Result};
use crate::plan::{Chunking, Splits, Verification};
use crate::value::checksum::RowEncoder;

pub async fn verify(plan: Verification, context: &Context) -> Result<Findings> {
    let mut file = plan.options.differences.as_deref().map(DifferenceFile::new).transpose()?;
    let findings = verify_into(plan, &mut file, context).await?;
    if let Some(file) = file {
        file.publish().await?;
    }
    Ok(findings)
}

/// Adds the differences to the file, if there is one.
async fn verify_into(plan: Verification, file: &mut Option<DifferenceFile>, context: &Context) -> Result<Findings> {
    plan.notices.iter().for_each(|notice| context.notice(notice));
    let plan = Arc::new(plan);
    if let Some(lines) = file.take().map(|file| file.for_comparison(&plan)) {
        let (findings, lines) = compare_into(&plan, lines, context).await?;
        *file = Some(lines.file);
        return Ok(findings);
    }
    let (store, context) = (read_both_sides(&plan, context).await?, context.clone());
    tokio::task::spawn_blocking(move || matching::compare(&plan, &store, None, &context))
        .await
        .map_err(Error::failed)?
}

/// Compares the two sides, and gives every difference to `sink`.
pub async fn compare_into<S: DifferenceSink>(
    plan: &Arc<Verification>,
    mut sink: S,
    context: &Context,
) -> Result<(Findings, S)> {
    let (store, plan, context) = (read_both_sides(plan, context).await?, plan.clone(), context.clone());
    let compare = move || Ok((matching::compare(&plan, &store, Some(&mut sink), &context)?, sink));
    tokio::task::spawn_blocking(compare).await.map_err(Error::failed)?
}

fn encoders(plan: &Verification) -> [RowEncoder; 2] {
    RowEncoder::pair_after_copy(plan.sides[0].columns().zip(plan.sides[1].columns()), plan.options.leniency)
}

async fn read_both_sides(plan: &Arc<Verification>, context: &Context) -> Result<Arc<Store>> {
    let context = context.unrecorded();
    context.meter.start(None);
    let store = Arc::new(Store::new().map_err(failure)?);
    let mut readers = JoinSet::new();
    let mut snapshots = Vec::new();
    for side in 0..2 {
        snapshots.extend(start_readers(plan, side, &store, &mut readers, &context)?);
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
    outcome.map(|()| store)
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
                    Some(server) if !plan.has_own_links => server.link.scan(&server.read, &mut checksummer).await?,
                    _ => plan.sides[side].source.read(&mut checksummer).await?,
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
