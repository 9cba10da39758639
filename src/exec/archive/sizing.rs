//! How many rows the next chunk takes: as many as keep its locks short, its memory bounded and its rate even.

use std::time::Duration;

use crate::plan::Options;

/// A chunk whose rows take more memory is given up for a smaller one, unless it is a single row.
pub const MAX_BYTES: usize = 16 << 20;
const FIRST_ROWS: usize = 1_000;
const MAX_ROWS: usize = 20_000;
/// Chunks grow while they take less than half of this, and shrink while they take more. A short `lock_timeout`
/// lowers it.
const HOLD: Duration = Duration::from_millis(800);
/// A small chunk says little about one that is far larger.
const MAX_GROWTH: u32 = 8;
const CHUNKS_PER_SECOND: u64 = 5;

/// The size of some rows.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub rows: usize,
    pub memory: usize,
    pub payload: usize,
}

pub struct Sizing {
    wanted: usize,
    is_chosen: bool,
    /// The limit since the last failure.
    cautious: usize,
    lock_timeout: Duration,
    last: Weight,
    rows_per_second: Option<u64>,
    bytes_per_second: Option<u64>,
}

impl Sizing {
    pub fn new(options: &Options) -> Self {
        Self {
            wanted: options.chunk_rows.map_or(FIRST_ROWS, |rows| rows.try_into().unwrap_or(usize::MAX)),
            is_chosen: options.chunk_rows.is_some(),
            cautious: usize::MAX,
            lock_timeout: options.longest_lock(),
            last: Weight::default(),
            rows_per_second: options.max_rows_per_second,
            bytes_per_second: options.max_bytes_per_second,
        }
    }

    pub fn rows(&self) -> usize {
        let by_memory = (MAX_BYTES / 2 * self.last.rows).checked_div(self.last.memory).unwrap_or(usize::MAX);
        // Until a row has been weighed, a limit on bytes allows just one.
        let by_bytes = self.bytes_per_second.map(|limit| limit.checked_div(self.payload(1) as u64).unwrap_or(0));
        let per_second = self.rows_per_second.into_iter().chain(by_bytes).min().unwrap_or(u64::MAX);
        let by_rate = if self.is_chosen { per_second } else { per_second / CHUNKS_PER_SECOND };
        self.wanted.min(self.cautious).min(by_memory).min(by_rate.try_into().unwrap_or(usize::MAX)).max(1)
    }

    /// About the size of that many rows on a wire.
    pub fn payload(&self, rows: usize) -> usize {
        (self.last.payload * rows).checked_div(self.last.rows).unwrap_or(0)
    }

    pub fn succeeded(&mut self, weight: Weight, took: Duration) {
        if took < self.lock_timeout / 3 {
            self.cautious = self.cautious.saturating_mul(2);
        }
        if weight.rows > 0 {
            self.last = weight;
        }
        if self.is_chosen {
            return;
        }
        let hold = HOLD.min(self.lock_timeout / 2);
        if took > hold {
            self.wanted = (self.wanted / 2).max(FIRST_ROWS);
        } else if took < hold / 2 {
            let growth = (2..=MAX_GROWTH).rfind(|growth| took * *growth <= hold / 2).unwrap_or(2);
            self.wanted = self.wanted.max(weight.rows * growth as usize).min(MAX_ROWS);
        }
    }

    pub fn overflowed(&mut self, weight: Weight, rows: usize) {
        self.last = weight;
        self.failed(rows);
    }

    pub fn failed(&mut self, rows: usize) {
        self.cautious = rows.div_ceil(2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first chunks' sizes, where a thousand rows take that many milliseconds.
    fn sizes(milliseconds: u64) -> [usize; 4] {
        let mut sizing = Sizing::new(&Options::default());
        std::array::from_fn(|_| {
            let rows = sizing.rows();
            let weight = Weight { rows, memory: rows * 100, payload: rows * 100 };
            sizing.succeeded(weight, Duration::from_micros(rows as u64 * milliseconds));
            rows
        })
    }

    #[test]
    fn chunks_grow_only_as_far_as_their_locks_stay_short() {
        assert_eq!(sizes(10), [1_000, 8_000, 20_000, 20_000]);
        assert_eq!(sizes(100), [1_000, 4_000, 4_000, 4_000]);
        assert_eq!(sizes(300), [1_000, 2_000, 2_000, 2_000]);
        assert_eq!(sizes(900), [1_000; 4]);
    }
}
