//! Limits the load on production: the rate, the run time, the pauses between chunks, and the lag of a replica.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::context::Context;
use super::retry::is_retryable;
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::plan::Options;
use crate::sync::lock;
use crate::value::Batch;

/// A rate limit hands rows on in pieces of about this long.
const PIECES_PER_SECOND: u64 = 10;
const LAG_POLL: Duration = Duration::from_millis(500);
/// Writers do not queue for a database's one write lock, but try it now and then, so they need a gap between chunks.
const MAX_GAP: Duration = Duration::from_millis(100);

/// Shared by all the channels of a statement.
pub struct Throttle {
    options: Options,
    deadline: Option<Instant>,
    replica: Option<Arc<Link>>,
    /// The time at which the rate limit allows the next rows.
    due: Mutex<Instant>,
}

impl Throttle {
    pub fn new(options: &Options, replica: Option<&Arc<Link>>) -> Self {
        Self {
            options: options.clone(),
            deadline: options.max_runtime.map(|limit| Instant::now() + limit),
            replica: replica.map(|link| link.fork()),
            due: Mutex::new(Instant::now()),
        }
    }

    /// Returns how many rows of this batch may go at once.
    pub fn piece_rows(&self, batch: &Batch) -> usize {
        let row_bytes = (batch.payload() / batch.len().max(1)).max(1) as u64;
        let by_bytes = self.options.max_bytes_per_second.map(|limit| limit / row_bytes);
        let per_second = self.options.max_rows_per_second.into_iter().chain(by_bytes).min();
        per_second.map_or(usize::MAX, |rows| (rows / PIECES_PER_SECOND).max(1) as usize)
    }

    /// Waits for these rows' turn. Time that went unused is not saved up, so there is no burst after a pause.
    pub async fn admit(&self, rows: usize, bytes: usize, context: &Context) {
        let cost = |amount: usize, limit: Option<u64>| limit.map_or(0.0, |limit| amount as f64 / limit as f64);
        let seconds = cost(rows, self.options.max_rows_per_second).max(cost(bytes, self.options.max_bytes_per_second));
        if seconds == 0.0 {
            return;
        }
        let turn = {
            let mut due = lock(&self.due);
            let turn = Instant::now().max(*due);
            *due = turn + Duration::from_secs_f64(seconds);
            turn
        };
        let _pause = context.meter.pause("waiting for the rate limit");
        sleep_until(turn).await;
    }

    /// Call it between two chunks, with no transaction open.
    pub async fn sleep_between_chunks(&self, context: &Context) -> Result<()> {
        if self.options.sleep.is_zero() {
            return Ok(());
        }
        let _pause = context.meter.pause("sleeping between chunks");
        let sleeping = async {
            sleep(self.options.sleep).await;
            Ok(())
        };
        context.stop.or(self.within_runtime(sleeping)).await
    }

    /// Call it before each chunk, with no transaction open. It also fails once `max_runtime` is over.
    pub async fn before_chunk(&self, context: &Context) -> Result<()> {
        context.stop.or(self.within_runtime(self.wait_for_replica(context))).await
    }

    /// Waits for the replica and the rate limit. Call it with no transaction open.
    pub async fn await_turn(&self, rows: usize, bytes: usize, context: &Context) -> Result<()> {
        self.before_chunk(context).await?;
        let turn = async {
            self.admit(rows, bytes, context).await;
            Ok(())
        };
        context.stop.or(self.within_runtime(turn)).await
    }

    /// Call it after a chunk that kept the application's rows locked for that long.
    pub async fn let_other_writers_in(link: &Link, locked_for: Duration) {
        if !link.capabilities().parallel_writes {
            sleep((locked_for / 5).min(MAX_GAP)).await;
        }
    }

    /// Drops `work` when `max_runtime` is over.
    pub async fn within_runtime<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(deadline) = self.deadline else { return work.await };
        let out_of_time = || Error::new(Kind::OutOfTime, "stopped at max_runtime, with work left");
        if Instant::now() >= deadline {
            return Err(out_of_time());
        }
        tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_| Err(out_of_time()))
    }

    async fn wait_for_replica(&self, context: &Context) -> Result<()> {
        let Some((replica, limit)) = self.replica.as_ref().zip(self.options.max_lag) else { return Ok(()) };
        let mut has_notified = false;
        loop {
            let reason = match async { replica.main().await?.replica_lag().await }.await {
                Ok(Some(lag)) if lag <= limit => return Ok(()),
                Ok(Some(lag)) => format!("replica {} has a lag of {} s", replica.name, lag.as_secs()),
                Ok(None) => format!("replica {} is not replicating, so its lag is unknown", replica.name),
                Err(error) if is_retryable(&error) => format!("replica {} cannot be reached", replica.name),
                Err(error) => return Err(error),
            };
            if !std::mem::replace(&mut has_notified, true) {
                context.notice(format!("paused: {reason}"));
            }
            let _pause = context.meter.pause(reason);
            sleep(LAG_POLL).await;
        }
    }
}
