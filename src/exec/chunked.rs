//! A transfer in chunks. Each channel takes a chunk, copies it in a transaction of its own, and takes the next.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::Context;
use super::commit::{commit, doubt_if_irreversible, settle};
use super::cutter::{Cutter, Work};
use super::destination::{CommittedRows, check_unaltered};
use super::intake::Shared;
use super::meter::TimeSpent;
use super::pump::pump;
use super::queue::Queue;
use super::retry::{Backoff, retrying};
use super::snapshot::Snapshot;
use super::transfer::fetch;
use crate::connector::{Link, Spool, Transaction};
use crate::error::{Error, Kind, Result};
use crate::journal::{Chunk, ChunkState};
use crate::plan::{Chunking, Splits, Transfer};

struct Channel {
    plan: Arc<Transfer>,
    shared: Arc<Shared>,
    cutter: Arc<Mutex<Cutter>>,
    /// The source's view and this channel's own connection to it, unless one reader feeds all channels.
    reader: Option<(Arc<Snapshot>, Arc<Link>)>,
    writer: Arc<Link>,
    committed: Arc<CommittedRows>,
}

pub async fn run(plan: Arc<Transfer>, shared: Arc<Shared>) -> Result<()> {
    let Some(chunking) = &plan.chunking else { return Ok(()) };
    let context = &shared.context;
    let cutter = Arc::new(Mutex::new(cutter(&plan, chunking, &shared).await?));
    let committed = Arc::new(CommittedRows::start(&plan.target, context.meter.committed(), context).await?);
    let source = plan.source.server().filter(|_| !matches!(chunking.splits, Splits::Single(_)));
    let snapshot = source.map(|source| Arc::new(Snapshot::new(&source.link, chunking.channels)));
    shared.rejects.set_hopeful(plan.target.write.table.transactional);
    let mut channels = JoinSet::new();
    for _ in 0..chunking.channels {
        let reader = snapshot.clone().zip(source.map(|source| source.link.fork()));
        let channel = Channel {
            plan: plan.clone(),
            shared: shared.clone(),
            cutter: cutter.clone(),
            reader,
            writer: plan.target.link.fork(),
            committed: committed.clone(),
        };
        channels.spawn(channel.run());
    }
    let mut outcome = Ok(());
    while let Some(ended) = channels.join_next().await {
        let Err(error) = ended.unwrap_or_else(|panic| Err(Error::failed(panic))) else { continue };
        // At `max_runtime` the other channels finish their chunks. After anything else they stop at once.
        if error.kind() != Kind::OutOfTime {
            context.stop.trigger(error.clone());
        }
        outcome = context.stop.check().and(Err(error));
    }
    cutter.lock().await.close().await;
    if let Some(snapshot) = snapshot {
        snapshot.release().await;
    }
    outcome?;
    check_split_key(&plan, chunking, context).await?;
    committed.check_at_end(&plan.target, context).await?;
    retrying(context, || async { plan.target.link.main().await?.finish_write(&plan.target.write).await }).await?;
    shared.rejects.check_total(context.meter.committed())
}

/// A read notices a change to the columns that it selects, and the key need not be one of them.
async fn check_split_key(plan: &Transfer, chunking: &Chunking, context: &Context) -> Result<()> {
    let (Splits::Keys(ranges), Some(source)) = (&chunking.splits, plan.source.server()) else { return Ok(()) };
    let Some(table) = &source.table else { return Ok(()) };
    let now = retrying(context, || async { source.link.main().await?.table(&table.path).await }).await?;
    if now.is_none_or(|now| ranges.is_ordered_as_in(&now)) {
        return Ok(());
    }
    let error = Error::failed(format_args!(
        "the type or collation of ({}) changed during the copy, so its chunks may have missed or repeated rows",
        ranges.names()
    ));
    Err(source.link.with_link_name(error.with_hint("empty the destination, and run the statement again")))
}

/// Picks up after whatever an earlier process of this run has done.
async fn cutter(plan: &Arc<Transfer>, chunking: &Chunking, shared: &Shared) -> Result<Cutter> {
    let (context, target) = (&shared.context, &plan.target);
    let mut earlier = context.step.chunks()?;
    for chunk in &mut earlier {
        settle(chunk, &target.link, target, context).await?;
    }
    let is_under_way = earlier.iter().any(|chunk| chunk.state == ChunkState::Done);
    let done = earlier.iter().filter(|chunk| chunk.state == ChunkState::Done);
    match (&chunking.splits, plan.source.server()) {
        (Splits::Keys(ranges), Some(source)) => {
            done.for_each(|chunk| context.meter.inherit(chunk.counts));
            Ok(Cutter::by_key(ranges, &source.link, chunking.chunk_rows, earlier))
        }
        (Splits::Fixed(predicates), _) => {
            done.for_each(|chunk| context.meter.inherit(chunk.counts));
            Cutter::fixed(predicates, earlier, context)
        }
        _ if is_under_way && plan.reads_destination().await? => Err(Error::failed(
            "cannot resume: this query reads the table that it writes, and part of its rows are there already",
        )
        .with_hint("take those rows out and start a new run; LET can fix a bound that would otherwise move")),
        _ if is_under_way && !target.is_repeatable() => Err(Error::failed(
            "cannot resume: part of this query's rows were committed, and it cannot be split to find the rest",
        )
        .with_hint("add OPTIONS (on_conflict = 'ignore') to copy it again over those rows")),
        _ => {
            context.step.forget_chunks()?;
            Ok(Cutter::of_stream(fetch(plan, context).await?, chunking.chunk_rows))
        }
    }
}

impl Channel {
    async fn run(self) -> Result<()> {
        let context = &self.shared.context;
        let mut is_first = true;
        loop {
            let started = Instant::now();
            let Some(mut work) = self.next_work().await? else { return Ok(()) };
            let waiting_for_rows = started.elapsed();
            self.shared.pace.before_chunk(std::mem::take(&mut is_first), context).await?;
            let total = started.elapsed();
            context.meter.spend(TimeSpent {
                waiting_for_rows,
                throttled: total - waiting_for_rows,
                total,
                ..TimeSpent::default()
            });
            self.copy(&mut work).await.map_err(|error| match (&work.chunk.predicate, error.kind()) {
                (Some(predicate), Kind::Failed | Kind::BadRow) if context.stop.check().is_ok() => {
                    error.context(format_args!("in the chunk where {predicate}"))
                }
                _ => error,
            })?;
        }
    }

    /// The stop is triggered under the lock, so that the next channel to take it does not report a later error.
    async fn next_work(&self) -> Result<Option<Work>> {
        let mut cutter = self.cutter.lock().await;
        let context = &self.shared.context;
        context.stop.check()?;
        cutter.next(context).await.inspect_err(|error| context.stop.trigger(error.clone()))
    }

    async fn copy(&self, work: &mut Work) -> Result<()> {
        let (context, target) = (&self.shared.context, &self.plan.target);
        let mut backoff = Backoff::default();
        let mut may_sift = self.shared.rejects.allows_any() && !self.shared.rejects.must_sift();
        while let Err(error) = self.attempt(work).await {
            if error.kind() == Kind::BadRow && work.chunk.state == ChunkState::Planned && std::mem::take(&mut may_sift)
            {
                self.shared.rejects.set_hopeful(false);
                continue;
            }
            if error.kind() != Kind::Disconnected && work.chunk.state != ChunkState::Planned {
                return Err(error);
            }
            settle(&mut work.chunk, &self.writer, target, context).await?;
            if work.chunk.state == ChunkState::Done {
                context.meter.advance(work.chunk.counts.rows_read);
                context.meter.commit(work.chunk.counts);
                break;
            }
            self.shared.pace.within_runtime(backoff.after(error, context)).await?;
        }
        Ok(())
    }

    async fn attempt(&self, work: &mut Work) -> Result<()> {
        let (context, target) = (&self.shared.context, &self.plan.target);
        let begin = async {
            let queue = self.fetch(work).await?;
            let mut writer = self.writer.main().await?;
            writer.control(Transaction::Begin).await?;
            Ok((queue, writer))
        };
        let (queue, mut writer) = context.stop.or(begin).await?;
        doubt_if_irreversible(&mut work.chunk, target, context)?;
        match pump(queue, &mut writer, target, &self.shared, work.first_row).await {
            Ok(pumped) => {
                let key = pumped.witness.clone();
                commit(writer, pumped, &mut work.chunk, target, &self.shared).await?;
                self.committed.remember(key, &self.writer, target, context).await
            }
            Err(error) => {
                // If this fails, the lease ends the connection, which rolls back too.
                let is_usable = writer.control(Transaction::Rollback).await.is_ok();
                // A server's own words for a column that has changed its type sound like damaged data.
                if is_usable && matches!(error.kind(), Kind::Failed | Kind::BadRow) {
                    context.stop.or(check_unaltered(&mut writer, target)).await?;
                }
                Err(error)
            }
        }
    }

    async fn fetch(&self, Work { chunk: Chunk { predicate, .. }, items, .. }: &Work) -> Result<Queue> {
        let context = &self.shared.context;
        let (Some(predicate), Some(source), Some((snapshot, reader))) =
            (predicate, self.plan.source.server(), self.reader.clone())
        else {
            return Ok(Queue::from_items(items.clone(), context));
        };
        let read = source.narrowed(predicate)?;
        if self.plan.must_spool() {
            let mut spool = Spool::new()?;
            snapshot.read(&reader, &read, &mut spool).await?;
            return Queue::from_spool(spool, context);
        }
        Ok(Queue::fill(context, |mut feed| async move { snapshot.read(&reader, &read, &mut feed).await }))
    }
}
