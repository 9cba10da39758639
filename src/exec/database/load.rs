//! Copies the rows of all the tables, through the one copy loop. A large table is split, and several channels share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell};

use super::readers::Readers;
use super::table::{CopiedTable, Route};
use super::workers::Workers;
use crate::connector::Link;
use crate::error::{Error, Result};
use crate::exec::chunk_planner::{ChunkPlanner, Work};
use crate::exec::context::Context;
use crate::exec::copy::{Channel, ChunkSource, Commits, CopyJob};
use crate::exec::destination::TableDestination;
use crate::exec::queue::Queue;
use crate::exec::retry::retrying;
use crate::exec::throttle::Throttle;
use crate::journal::{Chunk, ChunkState};
use crate::plan::{DatabaseCopy, Splits, TableCopy, chunk_rows};

/// A smaller table is never worth the queries that find its chunks.
const SMALL_TABLE: u64 = 4 << 20;
/// A larger table is always split, so that no transaction is huge.
const LARGE_TABLE: u64 = 128 << 20;

#[async_trait]
pub trait LoadObserver: Send + Sync {
    /// All the table's rows have committed.
    async fn loaded(&self, table: &TableCopy, digest: String) -> Result<()>;
}

#[derive(Clone)]
pub struct Load {
    plan: Arc<DatabaseCopy>,
    readers: Arc<Readers>,
    throttle: Arc<Throttle>,
    observer: Option<Arc<dyn LoadObserver>>,
    context: Context,
}

/// What the channels of one table share. The first of them to get there sets it up.
struct Shared {
    table: Arc<CopiedTable>,
    channels: usize,
    ended_channels: AtomicUsize,
    is_split: bool,
    started: OnceCell<Started>,
}

struct Started {
    job: Arc<CopyJob>,
    chunks: Arc<Mutex<ChunkPlanner>>,
    /// An earlier process has copied some of the rows, so the chunks' digests do not cover the table.
    is_resumed: bool,
}

struct TableReader(Arc<CopiedTable>, Arc<Readers>);

#[async_trait]
impl ChunkSource for TableReader {
    async fn read_chunk(&self, work: &Work, context: &Context) -> Result<Queue> {
        let (table, readers, chunk) = (self.0.clone(), self.1.clone(), work.chunk.clone());
        Ok(Queue::fill(context, |mut queue| async move {
            table.read(&readers, chunk.predicate.as_deref(), chunk.number, Some(&mut queue)).await
        }))
    }
}

impl Load {
    pub fn new(
        plan: &Arc<DatabaseCopy>,
        readers: &Arc<Readers>,
        observer: Option<Arc<dyn LoadObserver>>,
        context: &Context,
    ) -> Self {
        let throttle = Arc::new(Throttle::new(&plan.options, plan.replica.as_ref()));
        Self { plan: plan.clone(), readers: readers.clone(), throttle, observer, context: context.clone() }
    }

    pub async fn run(&self, tables: &[Arc<CopiedTable>], channels: usize) -> Result<()> {
        let total: u64 = tables.iter().map(|table| table.planned().bytes).sum();
        let shared = |table: &Arc<CopiedTable>| {
            let is_split = self.is_worth_splitting(table.planned(), total / channels as u64 / 2);
            let channels = if is_split { channels } else { 1 };
            Arc::new(Shared {
                table: table.clone(),
                channels,
                ended_channels: 0.into(),
                is_split,
                started: OnceCell::new(),
            })
        };
        let tables: Vec<_> = tables.iter().map(shared).collect();
        let (link, skips_checks) = (&self.plan.destination.link, self.skips_checks());
        let link = if skips_checks { without_foreign_key_checks(link, &self.context).await? } else { link.clone() };
        let needed = tables.iter().map(|table| table.channels).sum::<usize>().min(channels);
        let workers = Workers::open(&link, needed, &self.context).await?;
        for wave in tables.chunk_by(|one, next| one.table.planned().wave == next.table.planned().wave) {
            let turns = wave.iter().flat_map(|table| std::iter::repeat_n(table.clone(), table.channels)).collect();
            let load = self.clone();
            workers.for_each(turns, move |link, table| load.clone().copy(link, table)).await?;
        }
        // The source is idle, so reading it again gives what the earlier process read.
        for shared in tables.iter().filter(|shared| shared.started.get().is_some_and(|started| started.is_resumed)) {
            retrying(&self.context, || shared.table.read_again(&self.readers)).await?;
        }
        if skips_checks {
            self.refuse_orphans(workers.first()).await?;
        }
        Ok(())
    }

    /// `share` is the size above which one table would keep its channel busy after the others have ended.
    fn is_worth_splitting(&self, table: &TableCopy, share: u64) -> bool {
        let options = &self.plan.options;
        let needs_chunks = options.is_paced() || options.database.is_source_idle;
        let is_unmeasured = self.plan.source.link.capabilities().stale_row_estimates;
        let threshold = if needs_chunks { SMALL_TABLE } else { share.clamp(SMALL_TABLE, LARGE_TABLE) };
        is_unmeasured || options.chunk_rows.is_some() || table.bytes > threshold
    }

    /// A table that is created with its foreign keys is filled in any order, and so is a cycle of tables.
    fn skips_checks(&self) -> bool {
        let is_needed =
            self.plan.has_cycle || self.plan.tables.iter().any(|table| !table.is_kept) || self.observer.is_some();
        is_needed && self.plan.destination.link.renderer().skip_foreign_key_checks().is_some()
    }

    async fn copy(self, link: Arc<Link>, shared: Arc<Shared>) -> Result<()> {
        let copy = async {
            let route = retrying(&self.context, || shared.table.route(&link)).await?;
            let started = shared.started.get_or_try_init(|| self.start(&shared, route, &link)).await?;
            let mut destination = TableDestination::new(link.clone(), &route.target);
            destination.in_doubt_hint = Some("run it again with --resume");
            let reader = Arc::new(TableReader(shared.table.clone(), self.readers.clone()));
            Channel {
                job: started.job.clone(),
                chunks: started.chunks.clone(),
                reader,
                destination: Box::new(destination),
            }
            .run()
            .await?;
            match &self.observer {
                Some(observer) if shared.ended_channels.fetch_add(1, Ordering::SeqCst) + 1 == shared.channels => {
                    observer.loaded(shared.table.planned(), shared.table.digest().to_string()).await
                }
                _ => Ok(()),
            }
        };
        copy.await.map_err(|error| match self.context.stop.check() {
            Ok(()) => error.context(format_args!("table {}", shared.table.name())),
            Err(_) => error,
        })
    }

    async fn start(&self, shared: &Shared, route: &Route, link: &Arc<Link>) -> Result<Started> {
        let options = &self.plan.options;
        route.notices.iter().for_each(|notice| self.context.notice(notice));
        // The chunks of a snapshot are of no use to another process, so only those of an idle source are recorded.
        let mut context = self.context.unrecorded();
        if options.database.is_source_idle {
            context.step = self.context.step.named(&format!("table {}", shared.table.name()));
        }
        let earlier = if self.plan.state.starts_afresh(options) {
            context.step.forget_chunks()?;
            Vec::new()
        } else {
            recover(&shared.table, link, &context).await?
        };
        let done = earlier.iter().filter(|chunk| chunk.state == ChunkState::Done);
        done.clone().for_each(|chunk| context.meter.inherit(chunk.counts));
        let is_resumed = done.count() > 0;

        let rows =
            chunk_rows(options, route.source.table.as_ref().and_then(|table| table.estimated_rows), shared.channels);
        let is_split = earlier.first().map_or(shared.is_split, |chunk| chunk.predicate.is_some());
        let splits = if is_split {
            Some(retrying(&context, || Splits::for_channels(&route.source, &[], shared.channels, rows)).await?)
        } else {
            None
        };
        let chunks = match splits {
            Some(Splits::Keys(ranges)) => ChunkPlanner::by_key(&ranges, rows, earlier),
            Some(Splits::Fixed(predicates)) => ChunkPlanner::fixed(&predicates, earlier, &context)?,
            Some(Splits::Single(_)) if earlier.iter().any(|chunk| chunk.predicate.is_some()) => {
                return Err(Error::failed("cannot resume: the table can no longer be split as it was"));
            }
            Some(Splits::Single(_)) | None => ChunkPlanner::whole(earlier),
        };
        let job = CopyJob::new(context, options, self.throttle.clone(), &route.target.mapping, Commits::PerChunk)?;
        Ok(Started { job: Arc::new(job), chunks: Arc::new(Mutex::new(chunks)), is_resumed })
    }

    async fn refuse_orphans(&self, link: &Arc<Link>) -> Result<()> {
        for key in &self.plan.kept_keys {
            if retrying(&self.context, || async { link.main().await?.has_rows(&link.renderer().orphans(key)).await })
                .await?
            {
                let error = Error::failed(format_args!(
                    "the rows are copied, but some in {} have no parent in {}",
                    key.table, key.parent
                ));
                return Err(link.with_link_name(
                    error.with_hint("the destination has a foreign key that the source's rows do not meet"),
                ));
            }
        }
        Ok(())
    }
}

/// Returns a fork whose writes are not checked against foreign keys, where a session can ask for that.
pub async fn without_foreign_key_checks(link: &Arc<Link>, context: &Context) -> Result<Arc<Link>> {
    let link = link.fork();
    if let Some(sql) = link.renderer().skip_foreign_key_checks() {
        let apply = || async {
            link.main().await?.run(sql, &mut Vec::new()).await?;
            link.remember_state().await
        };
        retrying(context, apply).await?;
    }
    Ok(link.fork())
}

/// Returns the chunks of an earlier process, each either done or still to do. The table had no rows of its own, so its
/// count shows whether the chunks that are in doubt committed. If it shows anything else, the table starts again.
async fn recover(table: &CopiedTable, link: &Arc<Link>, context: &Context) -> Result<Vec<Chunk>> {
    let mut chunks = context.step.chunks()?;
    let Some(count) = retrying(context, || table.count_rows(link)).await? else { return Ok(chunks) };
    let is_in_doubt = |chunk: &Chunk| matches!(chunk.state, ChunkState::Committing { .. });
    let rows_of = |is_wanted: &dyn Fn(&Chunk) -> bool| {
        chunks.iter().filter(|it| is_wanted(it)).map(|it| it.counts.rows_written).sum::<u64>()
    };
    let done = rows_of(&|chunk| chunk.state == ChunkState::Done);
    let outcome = if count == done {
        ChunkState::Planned
    } else if count == done + rows_of(&is_in_doubt) {
        ChunkState::Done
    } else {
        let delete = link.renderer().empty_table(&retrying(context, || table.route(link)).await?.target.write.table);
        context.step.forget_chunks()?;
        retrying(context, || async { link.main().await?.execute(&delete).await }).await?;
        return Ok(Vec::new());
    };
    chunks.iter_mut().filter(|chunk| is_in_doubt(chunk)).for_each(|chunk| chunk.state = outcome.clone());
    context.step.save_chunks(&chunks)?;
    Ok(chunks)
}
