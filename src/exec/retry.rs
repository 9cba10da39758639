//! Retries with back-off, for work that is known not to have committed or is safe to repeat.

use std::time::{Duration, Instant};

use super::context::Context;
use crate::error::{Error, Kind, Obstacle, Result};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// These take about half a minute in all, which outlasts a server's restart.
const MAX_RETRIES: u32 = 12;
const MAX_LOCK_CONFLICT_TIME: Duration = Duration::from_secs(600);

pub fn is_retryable(error: &Error) -> bool {
    match error.kind() {
        Kind::Transient | Kind::Disconnected => true,
        Kind::Usage
        | Kind::Failed
        | Kind::Login
        | Kind::BadRow
        | Kind::StaleSnapshot
        | Kind::CheckFailed
        | Kind::OutOfTime
        | Kind::Interrupted(_)
        | Kind::OutputClosed => false,
    }
}

#[derive(Default)]
pub struct Backoff {
    retries: u32,
    /// These retries have a limit in time, so they do not count against [`MAX_RETRIES`].
    lock_conflicts: u32,
    /// When the first of these failures came.
    since: Option<Instant>,
}

impl Backoff {
    /// Waits before another try, or gives the error back if there will be none.
    pub async fn after(&mut self, error: Error, context: &Context) -> Result<()> {
        if is_retryable(&error) && self.retries - self.lock_conflicts >= MAX_RETRIES {
            return Err(error.context(format_args!("gave up after {} retries", self.retries)));
        }
        self.wait(error, context).await
    }

    /// Like [`Self::after`], for work that never waits long for another session's lock, and so needs more tries.
    pub async fn after_lock_conflict(&mut self, error: Error, context: &Context) -> Result<()> {
        let is_early = self.since.is_none_or(|since| since.elapsed() < MAX_LOCK_CONFLICT_TIME);
        if error.kind() != Kind::Transient || error.obstacle() == Some(Obstacle::ReadOnly) {
            return self.after(error, context).await;
        }
        if !is_early && self.retries >= MAX_RETRIES {
            return Err(error.context(format_args!("gave up after {} retries", self.retries)));
        }
        self.wait(error, context).await?;
        self.lock_conflicts += 1;
        Ok(())
    }

    /// Like [`Self::after`], for work that has no end, and so never gives up.
    pub async fn without_limit(&mut self, error: Error, context: &Context) -> Result<()> {
        self.wait(error, context).await
    }

    async fn wait(&mut self, error: Error, context: &Context) -> Result<()> {
        if !is_retryable(&error) {
            return Err(error);
        }
        if self.since.is_none() {
            self.since = Some(Instant::now());
            context.notice(format!("retrying after: {error}"));
        }
        // Jitter keeps the two sides of a deadlock from meeting again.
        let delay = (FIRST_DELAY * 2u32.pow(self.retries.min(MAX_RETRIES))).min(MAX_DELAY);
        self.retries += 1;
        let _pause = context.meter.pause(format!("retry {} after: {error}", self.retries));
        match tokio::time::timeout(delay.mul_f64(0.75 + fastrand::f64() / 2.0), context.stop.stopped()).await {
            Ok(reason) => Err(reason),
            Err(_) => Ok(()),
        }
    }
}

/// Use it only for work that is safe both to repeat and to drop.
pub async fn retrying<T, F: Future<Output = Result<T>>>(
    context: &Context,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match context.stop.or(attempt()).await {
            Ok(answer) => return Ok(answer),
            Err(error) => backoff.after(error, context).await?,
        }
    }
}
