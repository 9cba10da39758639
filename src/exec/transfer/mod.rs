//! `INSERT … SELECT` between links: sets up the channels of a copy into a table, and checks the result.

mod resume;

use std::sync::Arc;

use tokio::sync::Mutex;

use super::chunk_planner::ChunkPlanner;
use super::context::Context;
use super::copy::{Channel, ChunkReader, Commits, CopyJob, recover_earlier_chunks, run_in_parallel};
use super::destination::{CommittedRows, TableDestination};
use super::retry::retrying;
use super::snapshot::Snapshot;
use super::throttle::Throttle;
use crate::connector::{Link, ReadOptions, TableScan, WriteBehavior};
use crate::error::{Error, Kind, Result};
use crate::journal::{Chunk, ChunkState};
use crate::plan::{Chunking, Splits, Transfer};

/// This note keeps the answer from the first attempt, because a resumed statement finds its own rows in the table.
const WAS_EMPTY: &str = "destination_was_empty";

struct Copier<'a> {
    plan: &'a Transfer,
    job: Arc<CopyJob>,
    reader: ChunkReader,
    unsets_nulls: bool,
}

pub async fn transfer(plan: Transfer, context: &Context) -> Result<()> {
    for notice in &plan.notices {
        context.notice(notice);
    }
    context.stop.or(warn_of_transaction_limit(&plan, context)).await?;
    resume::refuse_changed_work(&plan, &context.step)?;
    let unsets_nulls = plan.unsets_nulls_if_empty && context.stop.or(was_empty(&plan, context)).await?;
    let commits = if plan.chunking.is_some() { Commits::PerChunk } else { Commits::Once };
    let throttle = Arc::new(Throttle::new(&plan.options, plan.replica.as_ref()));
    // One channel's error stops the others, and nothing outside this statement.
    let own_context = Context { stop: context.stop.child(), ..context.clone() };
    let job = Arc::new(CopyJob::new(own_context, &plan.options, throttle, &plan.target.mapping, commits)?);
    let reader = if plan.must_spool() { ChunkReader::spooling(&plan.source) } else { ChunkReader::new(&plan.source) };
    context.meter.start(plan.source.estimated_rows());
    let copier = Copier { plan: &plan, job, reader, unsets_nulls };
    let outcome = match &plan.chunking {
        Some(chunking) => copier.in_chunks(chunking).await,
        None => copier.in_one_transaction().await,
    };
    let has_failed = outcome.as_ref().is_err_and(|error| error.kind() != Kind::OutOfTime);
    if has_failed && plan.target.behavior() != WriteBehavior::Transactional {
        context.meter.note_uncommitted_writes();
    }
    outcome
}

async fn warn_of_transaction_limit(plan: &Transfer, context: &Context) -> Result<()> {
    if plan.chunking.is_some() {
        return Ok(());
    }
    let table = &plan.target.write.table;
    if let Some(bytes) = plan.target.link.main().await?.write_limits(table).await?.max_transaction_bytes {
        context.notice(format!(
            "{} takes at most {} MB in one transaction; for a larger copy, set chunk_rows",
            table.path,
            bytes >> 20
        ));
    }
    Ok(())
}

async fn was_empty(plan: &Transfer, context: &Context) -> Result<bool> {
    if let Some(was_empty) = context.step.note(WAS_EMPTY)? {
        return Ok(was_empty);
    }
    let table = &plan.target.write.table;
    let scan = TableScan { limit: Some(1), ..TableScan::of_table(&table.path, table.column_names(&table.primary_key)) };
    let options = ReadOptions { consistency: plan.options.read_consistency.clone(), ..ReadOptions::default() };
    // Writing the NULLs is always right, so a table that cannot be read counts as one with rows.
    let is_empty = plan.target.link.main().await?.fetch(&scan, &options).await.is_ok_and(|rows| rows.is_empty());
    context.step.save_note(WAS_EMPTY, &is_empty)?;
    Ok(is_empty)
}

impl Copier<'_> {
    async fn in_one_transaction(&self) -> Result<()> {
        let link = &self.plan.target.link;
        let earlier = self.recover().await?;
        self.count_earlier(&earlier);
        // The reader has the link's own connection, so a writer on the same link needs another.
        let is_read_too = self.plan.source.links.iter().any(|source| Arc::ptr_eq(source, link));
        let writer = if is_read_too && !self.plan.must_spool() { link.fork() } else { link.clone() };
        let channel = Channel {
            job: self.job.clone(),
            chunks: Arc::new(Mutex::new(ChunkPlanner::whole(earlier))),
            reader: Arc::new(self.reader.clone()),
            destination: Box::new(self.destination(writer)),
        };
        channel.run().await
    }

    async fn in_chunks(&self, chunking: &Chunking) -> Result<()> {
        let context = &self.job.context;
        let target = &self.plan.target;
        // While a chunk is in doubt, the user's answer is about that chunk, and not about an emptied table.
        let is_in_doubt = |chunk: &Chunk| matches!(chunk.state, ChunkState::Committing { .. });
        let verdict = if context.step.chunks()?.iter().any(is_in_doubt) { None } else { context.step.verdict };
        let chunks = Arc::new(Mutex::new(self.remaining_chunks(chunking).await?.for_channels(chunking.channels)));
        let committed_rows = Arc::new(CommittedRows::start(target, verdict, context).await?);
        let snapshot = match (&chunking.splits, self.plan.source.server()) {
            (Splits::Single(_), _) | (_, None) => None,
            (_, Some(source)) => Some(Arc::new(Snapshot::new(&source.link, chunking.channels))),
        };
        let mut channels = Vec::new();
        for _ in 0..chunking.channels {
            let mut destination = self.destination(target.link.fork());
            destination.committed_rows = Some(committed_rows.clone());
            let reader = match &snapshot {
                Some(snapshot) => self.reader.on_snapshot(snapshot),
                None => self.reader.clone(),
            };
            channels.push(Channel {
                job: self.job.clone(),
                chunks: chunks.clone(),
                reader: Arc::new(reader),
                destination: Box::new(destination),
            });
        }
        let outcome = run_in_parallel(&self.job, channels).await;
        chunks.lock().await.close().await;
        if let Some(snapshot) = snapshot {
            snapshot.release().await;
        }
        outcome?;
        self.check_split_key(chunking).await?;
        committed_rows.check_at_end(context).await?;
        retrying(context, || async { target.link.main().await?.finish_write(&target.write).await }).await?;
        self.job.rejects.check_total(context.meter.committed())
    }

    /// `link` is the target's link, or a fork of it.
    fn destination(&self, link: Arc<Link>) -> TableDestination {
        let mut destination = TableDestination::new(link, &self.plan.target);
        destination.write.options.unset_nulls |= self.unsets_nulls;
        destination
    }

    async fn recover(&self) -> Result<Vec<Chunk>> {
        recover_earlier_chunks(&self.destination(self.plan.target.link.clone()), &self.job.context).await
    }

    fn count_earlier(&self, earlier: &[Chunk]) {
        for chunk in earlier.iter().filter(|chunk| chunk.state == ChunkState::Done) {
            self.job.context.meter.inherit(chunk.counts);
        }
    }

    /// Continues after whatever an earlier process of this run has done.
    async fn remaining_chunks(&self, chunking: &Chunking) -> Result<ChunkPlanner> {
        let context = &self.job.context;
        let earlier = self.recover().await?;
        match &chunking.splits {
            Splits::Keys(ranges) => {
                self.count_earlier(&earlier);
                Ok(ChunkPlanner::by_key(ranges, chunking.chunk_rows, earlier))
            }
            Splits::Fixed(predicates) => {
                self.count_earlier(&earlier);
                ChunkPlanner::fixed(predicates, earlier, context)
            }
            Splits::Single(_) => {
                if earlier.iter().any(|chunk| chunk.state == ChunkState::Done) {
                    resume::refuse_unsafe_restart(self.plan).await?;
                }
                context.step.forget_chunks()?;
                Ok(ChunkPlanner::of_stream(self.reader.read_all(context).await?, chunking.chunk_rows))
            }
        }
    }

    /// A read notices a change to the columns that it selects, but the split key need not be one of them.
    async fn check_split_key(&self, chunking: &Chunking) -> Result<()> {
        let (Splits::Keys(ranges), Some(source)) = (&chunking.splits, self.plan.source.server()) else { return Ok(()) };
        let Some(table) = &source.table else { return Ok(()) };
        let now = retrying(&self.job.context, || async { source.link.main().await?.table(&table.path).await }).await?;
        if now.is_none_or(|now| ranges.is_ordered_as_in(&now)) {
            return Ok(());
        }
        let error = Error::failed(format_args!(
            "the type or collation of ({}) changed during the copy, so its chunks may have missed or repeated rows",
            ranges.names()
        ));
        Err(source.link.with_link_name(error.with_hint("delete the rows that this statement copied, and run it again")))
    }
}
