//! A request to stop, and its reason.

use std::sync::{Arc, OnceLock};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Kind, Result};

/// Cheap to clone. The first reason given is the one that everybody sees.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    token: CancellationToken,
    reason: OnceLock<Error>,
    parent: Option<Stop>,
}

impl Stop {
    /// Stops when this one does, and can also be stopped by itself.
    pub fn child(&self) -> Self {
        Self(Arc::new(Shared {
            token: self.0.token.child_token(),
            reason: OnceLock::new(),
            parent: Some(self.clone()),
        }))
    }

    pub fn trigger(&self, reason: Error) {
        if self.check().is_ok() {
            self.0.reason.get_or_init(|| reason);
            self.0.token.cancel();
        }
    }

    pub fn check(&self) -> Result<()> {
        match (self.0.reason.get(), &self.0.parent) {
            (Some(reason), _) => Err(reason.clone()),
            (None, Some(parent)) => parent.check(),
            (None, None) => Ok(()),
        }
    }

    pub async fn stopped(&self) -> Error {
        self.0.token.cancelled().await;
        self.check().err().unwrap_or_else(|| Error::failed("stopped"))
    }

    /// Waits for every task. At `max_runtime` the others finish their chunks. After any other error they stop at once.
    pub async fn join_all(&self, mut running: JoinSet<Result<()>>) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(ended) = running.join_next().await {
            let Err(error) = ended.unwrap_or_else(|panic| Err(Error::failed(panic))) else { continue };
            if error.kind() != Kind::OutOfTime {
                self.trigger(error.clone());
            }
            outcome = self.check().and(Err(error));
        }
        outcome
    }

    /// Drops `work` if a stop comes first. Never wrap a commit in this: its outcome would be unknown.
    pub async fn or<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.stopped() => Err(reason),
            answer = work => answer,
        }
    }
}
