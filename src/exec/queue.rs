//! The queue between a reader and a writer. It is bounded in bytes, so memory does not grow with the table.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::context::Context;
use crate::connector::{RowSink, Spool};
use crate::error::{Error, Result};
use crate::value::Batch;

/// A batch larger than this travels alone.
const QUEUE_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub enum Item {
    Rows(Batch),
    /// A record that the reader could not make a row of.
    BadRecord(Error, String),
}

impl Item {
    pub fn size(&self) -> usize {
        match self {
            Self::Rows(batch) => batch.size(),
            Self::BadRecord(error, record) => size_of::<Self>() + error.message().len() + record.len(),
        }
    }
}

enum Message {
    Item(Item, OwnedSemaphorePermit),
    End(Result<()>),
}

pub struct QueueWriter {
    sender: mpsc::UnboundedSender<Message>,
    room: Arc<Semaphore>,
    context: Context,
}

/// The reader is stopped when this is dropped.
pub struct Queue {
    receiver: mpsc::UnboundedReceiver<Message>,
    reader: JoinSet<()>,
    ended: bool,
}

impl Queue {
    /// Starts `read` in a task of its own, so that reading overlaps with writing.
    pub fn fill<F>(context: &Context, read: impl FnOnce(QueueWriter) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::unbounded_channel();
        let reading = read(QueueWriter {
            sender: sender.clone(),
            room: Arc::new(Semaphore::new(QUEUE_BYTES)),
            context: context.clone(),
        });
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            // Nobody is left to tell if the writer has gone.
            let _ = sender.send(Message::End(reading.await));
        });
        Self { receiver, reader, ended: false }
    }

    pub fn from_spool(spool: Spool, context: &Context) -> Result<Self> {
        let replay = spool.replay()?;
        Ok(Self::fill(context, |mut writer| async move { replay.send_to(&mut writer).await }))
    }

    pub fn from_items(items: Vec<Item>, context: &Context) -> Self {
        Self::fill(context, |mut writer| async move {
            for item in items {
                writer.send(item).await?;
            }
            Ok(())
        })
    }

    /// `None` only after the reader has said that it read everything.
    pub async fn next(&mut self) -> Result<Option<Item>> {
        if self.ended {
            return Ok(None);
        }
        match self.receiver.recv().await {
            Some(Message::Item(item, _room)) => Ok(Some(item)),
            Some(Message::End(outcome)) => {
                self.ended = outcome.is_ok();
                outcome.map(|()| None)
            }
            None => Err(Error::failed("the reader stopped before the end of the rows")),
        }
    }

    /// Returns once the reader has let go of its connection.
    pub async fn close(mut self) {
        self.reader.shutdown().await;
    }
}

impl QueueWriter {
    pub async fn send(&mut self, item: Item) -> Result<()> {
        let gone = || Error::failed("the writer stopped");
        let room = self.room.clone().acquire_many_owned(item.size().clamp(1, QUEUE_BYTES) as u32).await;
        self.sender.send(Message::Item(item, room.map_err(|_| gone())?)).map_err(|_| gone())
    }
}

#[async_trait]
impl RowSink for QueueWriter {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.send(Item::Rows(batch)).await
    }

    fn notice(&mut self, text: &str) {
        self.context.notice(text);
    }

    async fn bad_record(&mut self, error: Error, record: &str) -> Result<()> {
        self.send(Item::BadRecord(error, record.to_owned())).await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::journal::Journal;

    #[tokio::test]
    async fn bad_records_wait_for_room_as_rows_do() {
        let step = Journal::new(None).unrecorded_step();
        let context = Context { stop: Default::default(), meter: Arc::default(), step, notify: Arc::new(|_| {}) };
        let (sender, _unread) = mpsc::unbounded_channel();
        let mut writer = QueueWriter { sender, room: Arc::new(Semaphore::new(QUEUE_BYTES)), context };
        let record = "x".repeat(QUEUE_BYTES / 4);
        let taken = (0..10).map_while(|_| writer.bad_record(Error::failed("bad"), &record).now_or_never());
        assert_eq!(taken.count(), 3);
    }
}
