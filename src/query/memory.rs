//! Shares `memory_limit` among a query's operators.
//!
//! In DataFusion's own pools, the first sort to merge its spilled runs takes all that is free, and the sort on the
//! other side of the join then fails for want of room for one batch. Here each has a share that no other can take.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// With less, a sort could not merge two runs.
const MIN_SHARE: usize = 4 << 20;
/// This consumer does not declare that it can spill, but it merges in more passes when it is refused memory.
const SORT_MERGE_CONSUMER: &str = "ExternalSorterMerge";

#[derive(Debug)]
pub struct FairSharePool {
    limit: usize,
    spillers: AtomicUsize,
    held_by_spillers: AtomicUsize,
    held_by_others: AtomicUsize,
}

impl FairSharePool {
    pub fn new(limit: usize) -> Self {
        Self { limit, spillers: 0.into(), held_by_spillers: 0.into(), held_by_others: 0.into() }
    }

    fn account(&self, reservation: &MemoryReservation) -> &AtomicUsize {
        if spills(reservation.consumer()) { &self.held_by_spillers } else { &self.held_by_others }
    }
}

fn spills(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() || consumer.name().starts_with(SORT_MERGE_CONSUMER)
}

impl fmt::Display for FairSharePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shares of {} bytes", self.limit)
    }
}

impl MemoryPool for FairSharePool {
    fn name(&self) -> &str {
        "shares"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_add(consumer.can_spill().into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_sub(consumer.can_spill().into(), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.account(reservation).fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.account(reservation).fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let free = self.limit.saturating_sub(self.held_by_others.load(Relaxed));
        let fits = if spills(reservation.consumer()) {
            let share = (free / self.spillers.load(Relaxed).max(1)).max(MIN_SHARE);
            // However large its rows are, an operator needs to hold two batches to make progress.
            reservation.size() <= bytes || reservation.size() + bytes <= share
        } else {
            bytes <= free
        };
        if !fits {
            return Err(DataFusionError::ResourcesExhausted(reservation.consumer().name().to_owned()));
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held_by_spillers.load(Relaxed) + self.held_by_others.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
