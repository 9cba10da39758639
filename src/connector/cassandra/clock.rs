//! Write timestamps. Cassandra merges two writes with one timestamp cell by cell, which mixes rows. So every row and
//! statement that this process sends has a timestamp of its own, later than all before it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use scylla::policies::timestamp_generator::TimestampGenerator;

/// This is the first microsecond that has not been given out.
static NEXT: AtomicI64 = AtomicI64::new(0);

pub struct Clock;

fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// Returns the first of `count` consecutive microseconds that nothing else will use.
pub fn reserve(count: i64) -> i64 {
    let now = now();
    NEXT.fetch_max(now, Ordering::Relaxed);
    NEXT.fetch_add(count, Ordering::Relaxed)
}

/// Waits until the reserved timestamps are in the past: one in the future would hide the application's next write.
pub async fn catch_up() {
    let lead = NEXT.load(Ordering::Relaxed) - now();
    if lead > 1000 {
        // A system clock that was set back must not stop the copy for as long.
        tokio::time::sleep(Duration::from_micros(lead.unsigned_abs()).min(Duration::from_secs(1))).await;
    }
}

impl TimestampGenerator for Clock {
    fn next_timestamp(&self) -> i64 {
        // Setting a collection also deletes it one microsecond earlier.
        reserve(2) + 1
    }
}
