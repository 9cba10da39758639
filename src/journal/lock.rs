//! Keeps two copies of one job from running at once.

use super::{Journal, digest};
use crate::error::Result;
use crate::sync::FileLock;

pub type JobLock = FileLock;

impl Journal {
    /// `None` if another process holds the lock.
    pub fn lock(&self, job: &str) -> Result<Option<JobLock>> {
        FileLock::try_new(self.folder()?.join(format!("{}.lock", digest(job)))).map_err(|error| self.failure(error))
    }
}
