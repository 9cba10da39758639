//! Shares `memory_limit` among a query's operators.
//!
//! In DataFusion's own pools, the first sort to merge its spilled runs takes all that is free, and the sort on the
//! other side of the join then fails for want of room for one batch. Here each has a share that no other can take.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// With less, a sort could not merge two runs.
const MIN_SHARE: usize = 4 << 20;
/// This consumer does not declare that it can spill, but it merges in more passes when it is refused memory.
const SORT_MERGE_CONSUMER: &str = "ExternalSorterMerge";

/// The memory that this process may have: the machine's, or less under a control group or a `ulimit`.
static PROCESS_LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let number_after =
        |text: &str, label: &str| text.split_once(label)?.1.split_whitespace().next()?.parse::<u64>().ok();
    let machine = number_after(&read("/proc/meminfo"), "MemTotal:").map(|kilobytes| kilobytes << 10);
    let groups = read("/proc/self/cgroup");
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    let files = [&format!("{group}/memory.max"), "/memory.max", "/memory/memory.limit_in_bytes"]
        .map(|file| read(&format!("/sys/fs/cgroup{file}")).trim().parse().ok());
    // Stacks, code and the allocator's reserves take about half of an address space.
    let limits = read("/proc/self/limits");
    let spaces =
        ["Max address space", "Max data size"].map(|label| number_after(&limits, label).map(|bytes| bytes / 2));
    files.into_iter().chain(spaces).chain([machine]).flatten().min()
});

/// The rest is for the batches on their way between operators, which no pool counts.
pub fn default_limit() -> Option<u64> {
    PROCESS_LIMIT.map(|bytes| bytes / 3 * 2)
}

pub fn is_process_nearly_full() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident =
        status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<u64>().ok());
    resident.zip(*PROCESS_LIMIT).is_some_and(|(kilobytes, limit)| kilobytes << 10 > limit / 10 * 9)
}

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
