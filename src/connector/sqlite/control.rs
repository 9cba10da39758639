//! What other threads can see of a connection, and how they stop its work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::InterruptHandle;

use crate::sync::lock;

#[derive(Default)]
pub struct Control {
    /// An interrupt alone is lost if it comes between two statements, or during a wait for a lock.
    stop: AtomicBool,
    interrupt: OnceLock<InterruptHandle>,
    in_transaction: AtomicBool,
    /// How long a statement waits for a lock.
    busy_timeout: Mutex<Duration>,
}

impl Control {
    pub fn new(busy_timeout: Duration) -> Self {
        Self { busy_timeout: busy_timeout.into(), ..Self::default() }
    }

    pub fn attach(&self, sqlite: &rusqlite::Connection) {
        self.interrupt.get_or_init(|| sqlite.get_interrupt_handle());
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction.load(Relaxed)
    }

    /// Returns the previous value.
    pub fn replace_in_transaction(&self, in_transaction: bool) -> bool {
        self.in_transaction.swap(in_transaction, Relaxed)
    }

    pub fn stop(&self) {
        self.stop.store(true, Relaxed);
        self.interrupt.get().inspect(|handle| handle.interrupt());
    }

    pub fn clear_stop(&self) {
        self.stop.store(false, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Runs `work`, and waits no longer than `limit` for any lock.
    pub fn with_busy_timeout<T>(&self, limit: Duration, work: impl FnOnce() -> T) -> T {
        let usual = *lock(&self.busy_timeout);
        *lock(&self.busy_timeout) = usual.min(limit);
        let outcome = work();
        *lock(&self.busy_timeout) = usual;
        outcome
    }

    /// Sleeps a little and returns true, unless the wait for a lock that began at `since` has timed out or was stopped.
    pub fn wait_for_lock(&self, since: Instant) -> bool {
        let waited = since.elapsed();
        let may_wait = waited < *lock(&self.busy_timeout) && !self.is_stopped();
        if may_wait {
            thread::sleep((waited / 4).clamp(Duration::from_millis(1), Duration::from_millis(20)));
        }
        may_wait
    }
}
