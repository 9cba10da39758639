//! The tasks that read from links while a query runs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::DataFusionError;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::connector::{Link, NativeSplits, ReadOptions, RowSink, Table};
use crate::error::{Error, Result};
use crate::mapping::Packer;
use crate::query::Context;
use crate::query::batch_sizer::BatchSizer;
use crate::sync::lock;
use crate::syntax::{Dialect, Select, TokenList, may_select_star};
use crate::value::Batch;

const QUEUED_BATCHES: usize = 4;
const QUEUED_BAD_RECORDS: usize = 64;
const SPLITS_PER_READER: usize = 4;

#[derive(Clone, Debug)]
pub enum Work {
    Statements(Vec<String>),
    /// A query for every row, which the server's own splits can share out.
    WholeTable(String, Arc<Table>),
}

/// What the scans of one query have in common.
pub struct Readers {
    pub(super) options: ReadOptions,
    pub pushdown: bool,
    pub sizer: BatchSizer,
    /// The query takes no column without naming it, so it may see invisible ones.
    pub names_every_column: bool,
    /// Each notice, and whether it has been passed on.
    notices: Mutex<Vec<(String, bool)>>,
    /// Records of files that are no rows, and are yet to be passed on.
    bad_records: Mutex<Vec<(Error, String)>>,
    /// A file's reader takes a permit for each of those, and so waits for whoever takes the rows.
    room_for_bad_records: Semaphore,
    noticed: Notify,
    /// Reads on a link's own connection. Stopping one would lose the user's transaction or temporary tables.
    unstoppable: Mutex<JoinSet<()>>,
}

impl Readers {
    pub fn new(context: &Context) -> Self {
        Self {
            options: ReadOptions { consistency: context.read_options.consistency.clone(), ..ReadOptions::default() },
            pushdown: context.pushdown,
            sizer: BatchSizer::default(),
            names_every_column: false,
            notices: Mutex::default(),
            bad_records: Mutex::default(),
            room_for_bad_records: Semaphore::new(QUEUED_BAD_RECORDS),
            noticed: Notify::new(),
            unstoppable: Mutex::default(),
        }
    }

    pub fn for_query(sql: &str, context: &Context) -> Self {
        let is_natural_join = TokenList::new(sql, &Dialect::STANDARD).tokens().has_any(&["NATURAL"]);
        let names_every_column = !may_select_star(sql, &Dialect::STANDARD) && !is_natural_join;
        Self { names_every_column, ..Self::new(context) }
    }

    /// Waits for something to [`report`](Self::report).
    pub async fn noticed(&self) {
        self.noticed.notified().await;
    }

    pub async fn report(&self, out: &mut dyn RowSink) -> Result<()> {
        for (text, is_reported) in lock(&self.notices).iter_mut() {
            if !std::mem::replace(is_reported, true) {
                out.notice(text);
            }
        }
        let records = std::mem::take(&mut *lock(&self.bad_records));
        self.room_for_bad_records.add_permits(records.len());
        for (error, record) in records {
            out.bad_record(error, &record).await?;
        }
        Ok(())
    }

    pub async fn bad_record(&self, error: Error, record: String) {
        // The next run will find this record again.
        if !self.sizer.forbid_restart() {
            return;
        }
        // The semaphore is never closed.
        if let Ok(room) = self.room_for_bad_records.acquire().await {
            room.forget();
        }
        lock(&self.bad_records).push((error, record));
        self.noticed.notify_one();
    }

    /// Waits until every link has its own connection back.
    pub async fn finish(&self) {
        let mut tasks = std::mem::take(&mut *lock(&self.unstoppable));
        while tasks.join_next().await.is_some() {}
    }

    pub fn notice(&self, text: &str) {
        let mut notices = lock(&self.notices);
        if !notices.iter().any(|(other, _)| other == text) {
            notices.push((text.to_owned(), false));
            self.noticed.notify_one();
        }
    }

    pub(super) fn start(
        self: &Arc<Self>,
        link: Arc<Link>,
        work: Work,
        packer: Packer,
        metrics: BaselineMetrics,
    ) -> BoxStream<'static, Result<RecordBatch, DataFusionError>> {
        let (sender, receiver) = mpsc::channel(QUEUED_BATCHES);
        let is_private = link.private_data().is_some();
        let reader = Reader { readers: self.clone(), link, is_private, packer, metrics, sender };
        let mut own_task = JoinSet::new();
        if is_private {
            lock(&self.unstoppable).spawn(reader.run(work));
        } else {
            own_task.spawn(reader.run(work));
        }
        // Only a reader that says so has reached the end. Dropping the stream stops its task.
        let rows = stream::try_unfold((receiver, own_task), |(mut receiver, own_task)| async move {
            let next = receiver.recv().await.ok_or_else(|| Error::failed("a reader stopped before its last row"))??;
            Ok(next.map(|rows| (rows, (receiver, own_task))))
        });
        rows.fuse().boxed()
    }
}

struct Reader {
    readers: Arc<Readers>,
    link: Arc<Link>,
    is_private: bool,
    packer: Packer,
    metrics: BaselineMetrics,
    sender: mpsc::Sender<Result<Option<RecordBatch>>>,
}

impl Reader {
    async fn run(self, work: Work) {
        let timer = self.metrics.elapsed_compute().timer();
        let outcome = self.read(work).await;
        drop(timer);
        let _ = self.sender.send(outcome.map(|()| None).map_err(|error| self.link.with_link_name(error))).await;
    }

    async fn read(&self, work: Work) -> Result<()> {
        let channels = self.link.capabilities().default_channels;
        let statements = match work {
            Work::Statements(statements) => statements,
            Work::WholeTable(sql, table) => {
                self.readers.notice(&format!("scanning all of {}.{}", self.link.name, table.path));
                self.split(sql, &table, channels * SPLITS_PER_READER).await?
            }
        };
        let next = AtomicUsize::new(0);
        try_join_all((0..channels.min(statements.len())).map(|_| self.read_share(&statements, &next))).await?;
        Ok(())
    }

    async fn split(&self, sql: String, table: &Table, count: usize) -> Result<Vec<String>> {
        let Some(select) = Select::find(&sql, &self.link.dialect()) else { return Ok(vec![sql]) };
        Ok(match self.link.extra().await?.native_splits(&select, table, count).await? {
            NativeSplits::Predicates(ranges) => {
                ranges.iter().map(|range| self.link.renderer().narrow(&select, range)).collect()
            }
            NativeSplits::Single(_) => vec![sql],
        })
    }

    /// Keeps off the link's own connection where it can, because a writer may be holding that.
    async fn read_share(&self, statements: &[String], next: &AtomicUsize) -> Result<()> {
        let mut extra = if self.is_private { None } else { Some(self.link.extra().await?) };
        let options = &self.readers.options;
        let mut sink = self;
        while let Some(sql) = statements.get(next.fetch_add(1, Ordering::Relaxed)) {
            if let Some(connection) = &mut extra {
                let read = connection.prepare_read(sql, options).await?;
                connection.read(&read, &mut sink).await?;
            } else {
                let read = self.link.main().await?.prepare_read(sql, options).await?;
                self.link.scan(&read, &mut sink).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl RowSink for &Reader {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.metrics.record_output(batch.len());
        let rows = self.packer.pack(batch)?;
        self.sender.send(Ok(Some(rows))).await.map_err(|_| Error::failed("the query wants no more rows"))
    }

    fn notice(&mut self, text: &str) {
        self.readers.notice(text);
    }
}
