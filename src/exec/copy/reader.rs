//! Reads the rows of a chunk into a queue.

use std::sync::Arc;

use async_trait::async_trait;

use crate::connector::{Link, RowSink, Spool};
use crate::error::{Error, Result};
use crate::exec::chunk_planner::Work;
use crate::exec::context::Context;
use crate::exec::queue::Queue;
use crate::exec::snapshot::Snapshot;
use crate::plan::Source;

#[async_trait]
pub trait ChunkSource: Send + Sync {
    async fn read_chunk(&self, work: &Work, context: &Context) -> Result<Queue>;
}

#[derive(Clone)]
pub struct ChunkReader {
    source: Arc<Source>,
    /// The rows go through a temporary file, because the reader has to finish before the writer can start.
    must_spool: bool,
    /// For chunks that have a predicate: the source's snapshot, and this channel's own connection to it.
    snapshot: Option<(Arc<Snapshot>, Arc<Link>)>,
}

impl ChunkReader {
    pub fn new(source: &Arc<Source>) -> Self {
        Self { source: source.clone(), must_spool: false, snapshot: None }
    }

    pub fn spooling(source: &Arc<Source>) -> Self {
        Self { must_spool: true, ..Self::new(source) }
    }

    /// Returns a reader for one channel, with a connection of its own.
    pub fn on_snapshot(&self, snapshot: &Arc<Snapshot>) -> Self {
        Self { snapshot: Some((snapshot.clone(), snapshot.link().fork())), ..self.clone() }
    }

    pub async fn read_all(&self, context: &Context) -> Result<Queue> {
        context.stop.or(self.start(None, context)).await
    }

    async fn start(&self, predicate: Option<String>, context: &Context) -> Result<Queue> {
        if self.must_spool {
            let mut spool = Spool::new()?;
            self.read(predicate, &mut spool).await?;
            return Queue::from_spool(spool, context);
        }
        // A source that has no connection to spare says so before the destination is touched.
        if let Some((_, link)) = &self.snapshot {
            drop(link.main().await?);
        }
        let reader = self.clone();
        Ok(Queue::fill(context, |mut queue| async move { reader.read(predicate, &mut queue).await }))
    }

    async fn read(&self, predicate: Option<String>, out: &mut dyn RowSink) -> Result<()> {
        let Some(predicate) = predicate else { return self.source.read(out).await };
        let (Some(server), Some((snapshot, link))) = (self.source.server(), &self.snapshot) else {
            return Err(Error::failed("this query cannot be split"));
        };
        snapshot.read(link, &server.narrowed(&predicate)?, out).await
    }
}

#[async_trait]
impl ChunkSource for ChunkReader {
    async fn read_chunk(&self, work: &Work, context: &Context) -> Result<Queue> {
        match &work.buffered {
            Some(items) => Ok(Queue::from_items(items.clone(), context)),
            None => self.start(work.chunk.predicate.clone(), context).await,
        }
    }
}
