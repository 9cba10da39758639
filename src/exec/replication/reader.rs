//! Reads the source's log ahead of the destination, through a bounded queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::JoinSet;

use crate::connector::change_log::{ChangeStream, LogError, LogPosition, Outbox, Parcel};
use crate::error::Error;

const QUEUE_BYTES: usize = 8 << 20;
/// Even a parcel with no change counts for this much.
const SMALLEST_PARCEL: usize = 4 << 10;
/// The source hears from xdb this often, while the destination keeps it waiting.
const CONFIRM_INTERVAL: Duration = Duration::from_millis(250);

type Queued = Result<(Parcel, OwnedSemaphorePermit), LogError>;

pub struct Reader {
    queue: mpsc::UnboundedReceiver<Queued>,
    stored: watch::Sender<LogPosition>,
    task: JoinSet<()>,
}

impl Reader {
    /// While `is_stepping` is set, a parcel has one transaction at most.
    pub fn start(mut stream: Box<dyn ChangeStream>, stored: LogPosition, is_stepping: Arc<AtomicBool>) -> Self {
        let ((sender, queue), (stored, watcher)) = (mpsc::unbounded_channel(), watch::channel(stored));
        let mut task = JoinSet::new();
        task.spawn(async move {
            if let Err(error) = read(&mut *stream, &sender, &watcher, &is_stepping).await {
                // Nobody is left to tell, if this fails.
                let _ = sender.send(Err(error));
            }
            sender.closed().await;
            let stored = watcher.borrow().clone();
            if stream.confirm(&stored).await.is_ok() {
                stream.close().await;
            }
        });
        Self { queue, stored, task }
    }

    /// It is safe to drop.
    pub async fn next(&mut self) -> Result<Parcel, LogError> {
        let queued = self.queue.recv().await.ok_or_else(|| Error::failed("the reader of the log has ended"))?;
        queued.map(|(parcel, _room)| parcel)
    }

    /// The source may free its log up to here.
    pub fn confirm(&self, stored: &LogPosition) {
        self.stored.send_replace(stored.clone());
    }

    /// Gives the source a moment to take the last confirmation.
    pub async fn close(self) {
        drop(self.queue);
        let _ = tokio::time::timeout(Duration::from_secs(3), self.task.join_all()).await;
    }
}

/// The transactions that ended before an error are queued before it.
async fn read(
    stream: &mut dyn ChangeStream,
    queue: &mpsc::UnboundedSender<Queued>,
    stored: &watch::Receiver<LogPosition>,
    is_stepping: &AtomicBool,
) -> Result<(), LogError> {
    let (mut outbox, room) = (Outbox::default(), Arc::new(Semaphore::new(QUEUE_BYTES)));
    while !queue.is_closed() {
        outbox.holds_one = is_stepping.load(Ordering::Relaxed);
        let filled = stream.fill(&mut outbox).await;
        let bytes = outbox.bytes().clamp(SMALLEST_PARCEL, QUEUE_BYTES) as u32;
        let parcel = outbox.take(stream.position());
        let permit = loop {
            let stored = stored.borrow().clone();
            let confirmed = stream.confirm(&stored).await;
            if filled.is_ok() {
                confirmed?;
            }
            if let Ok(permit) = tokio::time::timeout(CONFIRM_INTERVAL, room.clone().acquire_many_owned(bytes)).await {
                break permit.map_err(Error::failed)?;
            }
        };
        if queue.send(Ok((parcel, permit))).is_ok() {
            filled?;
        }
    }
    Ok(())
}
