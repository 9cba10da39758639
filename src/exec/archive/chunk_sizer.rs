//! How many rows the next chunk takes: as many as keep its locks short, its memory bounded and its rate even.

use std::time::Duration;

use crate::plan::Options;
use crate::value::Batch;

/// A chunk whose rows take more memory is given up for a smaller one, unless it is a single row.
pub const MAX_BYTES: usize = 16 << 20;
pub const FIRST_ROWS: usize = 1_000;
const MAX_ROWS: usize = 20_000;
/// Chunks grow while they take less than half of this, and shrink while they take more. A short `lock_timeout`
/// lowers it.
const TARGET_LOCK_TIME: Duration = Duration::from_millis(800);
/// Lanes together hold this many rows at most.
const MAX_ROWS_OF_LANES: usize = 36_000;
/// A chunk of any size takes at most about this many round trips.
const ROUND_TRIPS: u32 = 40;
/// A small chunk says little about one that is far larger.
const MAX_GROWTH: u32 = 8;
const CHUNKS_PER_SECOND: u64 = 5;

/// The size of some rows.
#[derive(Clone, Copy, Default)]
pub struct RowsSize {
    pub rows: usize,
    pub memory: usize,
    pub payload: usize,
}

impl RowsSize {
    pub fn of(rows: &Batch) -> Self {
        Self { rows: rows.len(), memory: rows.size(), payload: rows.payload() }
    }
}

pub struct ChunkSizer {
    wanted: usize,
    is_set_by_user: bool,
    limit_after_failure: usize,
    lock_timeout: Duration,
    last: RowsSize,
    rows_per_second: Option<u64>,
    bytes_per_second: Option<u64>,
    lanes: usize,
    /// The time that a smaller chunk would take too.
    network_time: Duration,
}

impl ChunkSizer {
    pub fn new(options: &Options) -> Self {
        Self {
            wanted: options.chunk_rows.map_or(FIRST_ROWS, |rows| rows.try_into().unwrap_or(usize::MAX)),
            is_set_by_user: options.chunk_rows.is_some(),
            limit_after_failure: usize::MAX,
            lock_timeout: options.lock_timeout_or_default(),
            last: RowsSize::default(),
            rows_per_second: options.max_rows_per_second,
            bytes_per_second: options.max_bytes_per_second,
            lanes: 1,
            network_time: Duration::ZERO,
        }
    }

    pub fn of_lane(options: &Options, lanes: usize, round_trip: Duration) -> Self {
        Self { lanes, network_time: round_trip * ROUND_TRIPS, ..Self::new(options) }
    }

    pub fn rows(&self) -> usize {
        let by_memory =
            (MAX_BYTES / self.lanes.max(2) * self.last.rows).checked_div(self.last.memory).unwrap_or(usize::MAX);
        // Until a row has been measured, a limit on bytes allows just one.
        let by_bytes = self.bytes_per_second.map(|limit| limit.checked_div(self.payload(1) as u64).unwrap_or(0));
        let per_second = self.rows_per_second.into_iter().chain(by_bytes).min().unwrap_or(u64::MAX);
        let by_rate = if self.is_set_by_user { per_second } else { per_second / CHUNKS_PER_SECOND };
        self.wanted.min(self.limit_after_failure).min(by_memory).min(by_rate.try_into().unwrap_or(usize::MAX)).max(1)
    }

    /// Estimates the bytes that this many rows take on the network.
    pub fn payload(&self, rows: usize) -> usize {
        (self.last.payload * rows).checked_div(self.last.rows).unwrap_or(0)
    }

    pub fn succeeded(&mut self, size: RowsSize, took: Duration) {
        if took < self.lock_timeout / 3 {
            self.limit_after_failure = self.limit_after_failure.saturating_mul(2);
        }
        // A chunk whose rows have all gone skips most round trips, so its time says nothing.
        if size.rows == 0 {
            return;
        }
        self.last = size;
        if self.is_set_by_user {
            return;
        }
        self.network_time = self.network_time.min(took);
        // Where the network alone takes most of the time, the rows may add half as much again.
        let target =
            TARGET_LOCK_TIME.min(self.lock_timeout / 2).saturating_sub(self.network_time).max(self.network_time / 2);
        let took = took.saturating_sub(self.network_time);
        let most = (MAX_ROWS_OF_LANES / self.lanes).clamp(FIRST_ROWS, MAX_ROWS);
        if took > target {
            // A chunk that was only a little too slow shrinks only a little, or its size would swing.
            let share = target.div_duration_f64(took).clamp(0.5, 0.9);
            self.wanted = ((self.wanted as f64 * share) as usize).max(FIRST_ROWS);
        } else if took < target / 2 {
            let growth = (2..=MAX_GROWTH).rfind(|growth| took * *growth <= target / 2).unwrap_or(2);
            self.wanted = self.wanted.max(size.rows * growth as usize).min(most);
        }
    }

    pub fn overflowed(&mut self, size: RowsSize, rows: usize) {
        self.last = size;
        self.failed(rows);
    }

    pub fn failed(&mut self, rows: usize) {
        self.limit_after_failure = rows.div_ceil(2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first chunks' sizes, where a thousand rows take that many milliseconds.
    fn sizes(milliseconds: u64) -> [usize; 4] {
        let mut sizer = ChunkSizer::new(&Options::default());
        std::array::from_fn(|_| {
            let rows = sizer.rows();
            let size = RowsSize { rows, memory: rows * 100, payload: rows * 100 };
            sizer.succeeded(size, Duration::from_micros(rows as u64 * milliseconds));
            rows
        })
    }

    #[test]
    fn a_lanes_chunks_grow_however_many_round_trips_they_take() {
        for round_trips in [15, 32, 44] {
            let round_trip = Duration::from_millis(20);
            let mut sizer = ChunkSizer::of_lane(&Options::default(), 4, round_trip);
            sizer.succeeded(RowsSize::default(), round_trip * 8);
            for _ in 0..3 {
                let rows = sizer.rows();
                let took = round_trip * round_trips + Duration::from_micros(15 * rows as u64);
                sizer.succeeded(RowsSize { rows, memory: rows * 100, payload: rows * 100 }, took);
            }
            assert!(sizer.rows() >= 8_000, "{round_trips}: {}", sizer.rows());
        }
    }

    #[test]
    fn chunks_grow_only_as_far_as_their_locks_stay_short() {
        assert_eq!(sizes(10), [1_000, 8_000, 20_000, 20_000]);
        assert_eq!(sizes(100), [1_000, 4_000, 4_000, 4_000]);
        assert_eq!(sizes(300), [1_000, 2_000, 2_000, 2_000]);
        assert_eq!(sizes(900), [1_000; 4]);
    }
}
