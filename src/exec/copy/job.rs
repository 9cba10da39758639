//! What the channels of one copy share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::destination::{Guarantees, WriteMode};
use crate::exec::rejects::Rejects;
use crate::exec::throttle::Throttle;
use crate::plan::{Options, RowMapping};

pub struct CopyJob {
    pub context: Context,
    pub throttle: Arc<Throttle>,
    pub rejects: Rejects,
    pub mapping: Arc<RowMapping>,
    pub commits: Commits,
    is_bisecting: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commits {
    /// All the rows are one chunk. It is not retried, and whatever must precede the end is done before its commit.
    Once,
    PerChunk,
}

impl CopyJob {
    pub fn new(
        context: Context,
        options: &Options,
        throttle: Arc<Throttle>,
        mapping: &Arc<RowMapping>,
        commits: Commits,
    ) -> Result<Self> {
        let rejects = Rejects::new(options)?;
        let is_bisecting = rejects.allows_any().into();
        Ok(Self { context, throttle, rejects, mapping: mapping.clone(), commits, is_bisecting })
    }

    /// A chunk that can be rolled back and repeated need not bisect until a server has refused a row.
    pub(super) fn start_optimistic(&self, guarantees: Guarantees) {
        if guarantees.can_roll_back() {
            self.is_bisecting.store(false, Ordering::Relaxed);
        }
    }

    pub(super) fn start_bisecting(&self) {
        self.is_bisecting.store(true, Ordering::Relaxed);
    }

    pub(super) fn write_mode(&self) -> WriteMode {
        if self.is_bisecting.load(Ordering::Relaxed) { WriteMode::Bisect } else { WriteMode::Optimistic }
    }
}
