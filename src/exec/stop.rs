//! A request to stop, and its reason.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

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

    /// Drops `work` if a stop comes first. Never wrap a commit in this: its outcome would be unknown.
    pub async fn or<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.stopped() => Err(reason),
            answer = work => answer,
        }
    }
}
