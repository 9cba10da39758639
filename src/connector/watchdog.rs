//! Tells a slow server from a dead connection. Silence alone proves nothing, since a large DELETE or a lock wait is
//! silent too. So after `stall_timeout` of it, xdb asks the server, on another connection, what this one is doing.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::poll;
use tokio::time::timeout;

use crate::error::{Error, Kind, Result};

/// How long an answer may still be on its way after the server has finished the work.
const IN_FLIGHT: Duration = Duration::from_millis(500);

/// Acts on a connection from outside, while a call on it is under way.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Stops the running statement, and keeps the connection.
    async fn cancel(&self) -> Result<()>;

    /// Ends the connection on the server, and returns once it is gone: its transaction has then committed or
    /// rolled back, and holds no lock.
    async fn terminate(&self) -> Result<()>;

    async fn activity(&self) -> Result<Activity>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Running a statement, or waiting for a lock.
    Working,
    /// Idle, gone, or itself waiting for the network.
    NotWorking,
}

#[derive(Clone)]
pub struct Watchdog {
    remote: Arc<dyn Remote>,
    stall_timeout: Duration,
}

impl Watchdog {
    pub fn new(remote: Arc<dyn Remote>, stall_timeout: Duration) -> Self {
        Self { remote, stall_timeout }
    }

    pub fn remote(&self) -> Arc<dyn Remote> {
        self.remote.clone()
    }

    /// Waits for one exchange with the server. It sets no timer if the answer is already buffered, so it can wrap
    /// the read of every row.
    #[inline]
    pub async fn watch<T>(&self, exchange: impl Future<Output = T>) -> Result<T> {
        let mut exchange = pin!(exchange);
        if let std::task::Poll::Ready(answer) = poll!(&mut exchange) {
            return Ok(answer);
        }
        tokio::select! {
            biased;
            answer = exchange => Ok(answer),
            error = Box::pin(self.stalled()) => Err(error),
        }
    }

    async fn stalled(&self) -> Error {
        loop {
            tokio::time::sleep(self.stall_timeout).await;
            if !matches!(timeout(self.stall_timeout, self.remote.activity()).await, Ok(Ok(Activity::Working))) {
                tokio::time::sleep(IN_FLIGHT).await;
                let waited = humantime::format_duration(self.stall_timeout);
                return Error::new(Kind::Disconnected, format!("the connection stalled: no data for {waited}"))
                    .with_hint("check the network, or raise the link's stall_timeout");
            }
        }
    }
}
