//! Keeps two copies of one job from running at once. The system releases the lock however the process ends.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::{Journal, OWNER_ONLY, digest};
use crate::error::Result;

pub struct JobLock {
    path: PathBuf,
    _file: File,
}

impl Journal {
    /// `None` if another process holds the lock.
    pub fn lock(&self, job: &str) -> Result<Option<JobLock>> {
        let path = self.folder()?.join(format!("{}.lock", digest(job)));
        loop {
            let file = File::options().create(true).append(true).mode(OWNER_ONLY).open(&path);
            let file = file.map_err(|error| self.failure(error))?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(self.failure(error)),
            }
            // The last holder may have removed the file between our opening and locking it.
            let locked = file.metadata().map_err(|error| self.failure(error))?;
            if fs::metadata(&path).is_ok_and(|named| named.ino() == locked.ino()) {
                return Ok(Some(JobLock { path, _file: file }));
            }
        }
    }
}

impl Drop for JobLock {
    fn drop(&mut self) {
        // A file left behind is harmless: only the lock on it counts.
        let _ = fs::remove_file(&self.path);
    }
}
