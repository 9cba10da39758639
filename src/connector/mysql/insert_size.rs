//! Chooses how many rows go into one `INSERT`. Each size is another prepared statement, so few sizes are used.

use std::collections::VecDeque;
use std::time::Duration;

/// This is the fastest size where the round trip costs nothing. The server makes several passes over a statement's
/// placeholders, and more of them do not stay in its processor's cache.
const BASE_PLACEHOLDERS: usize = 3_500;
pub const MAX_PLACEHOLDERS: usize = 65_535;

/// Larger statements with placeholders gain nothing, and take memory.
pub const PLACEHOLDER_BYTES: usize = 4 << 20;

/// A bulk statement or a loaded file starts at this size. About six copies of the largest are in memory at once.
const BASE_BULK_BYTES: usize = 3 << 19;
const MAX_BULK_BYTES: usize = 6 << 20;

/// Statements grow until they take this many round trips' time.
const WORK_PER_ROUND_TRIP: u32 = 16;
/// In a pipeline, a statement only has to last until the next one arrives.
const PIPELINED_WORK_PER_ROUND_TRIP: u32 = 3;
/// Below this, a slow answer says more about a busy machine than about the network.
const NOTICEABLE_LATENCY: Duration = Duration::from_micros(500);

/// The last rows of a write are sent in a multiple of this, and then the rest.
const TAIL_MULTIPLE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sending {
    Placeholders,
    /// A bulk statement or a file, each after the reply to the last.
    Bulk,
    Pipelined,
}

#[derive(Default)]
pub struct InsertSizer {
    /// The connection measures it after its first full statement.
    pub round_trip: Option<Duration>,
    doublings: u8,
    bulk_doublings: u8,
    /// The numbers of rows that were left over at the end of recent writes.
    recent_tails: VecDeque<usize>,
}

impl InsertSizer {
    pub fn placeholders(&self) -> usize {
        BASE_PLACEHOLDERS << self.doublings
    }

    pub fn bulk_bytes(&self) -> usize {
        BASE_BULK_BYTES << self.bulk_doublings
    }

    /// Makes later statements larger if the round trip was a large part of the time that a full one `took`.
    pub fn adjust(&mut self, took: Duration, sending: Sending) {
        let Some(round_trip) = self.round_trip.filter(|round_trip| *round_trip > NOTICEABLE_LATENCY) else { return };
        let (doublings, base, most) = if sending != Sending::Placeholders {
            (&mut self.bulk_doublings, BASE_BULK_BYTES, MAX_BULK_BYTES)
        } else {
            (&mut self.doublings, BASE_PLACEHOLDERS, MAX_PLACEHOLDERS)
        };
        // The size doubles several times at once, since each size on the way would have to be prepared.
        let mut work = took.saturating_sub(round_trip).max(round_trip / WORK_PER_ROUND_TRIP);
        let wanted = if sending == Sending::Pipelined { PIPELINED_WORK_PER_ROUND_TRIP } else { WORK_PER_ROUND_TRIP };
        while work < round_trip * wanted && base << *doublings < most {
            work *= 2;
            *doublings += 1;
        }
    }

    /// Returns how many of a write's last rows to send next. An uneven number gets its own statement only when it comes
    /// a second time, as it does where chunks are of one length.
    pub fn tail_rows(&mut self, rows: usize) -> usize {
        if rows < TAIL_MULTIPLE || self.recent_tails.contains(&rows) {
            return rows;
        }
        self.recent_tails.truncate(3);
        self.recent_tails.push_front(rows);
        rows / TAIL_MULTIPLE * TAIL_MULTIPLE
    }
}

/// Rounds to a power of two or one and a half times that, so that rows of varying size share a few statements.
pub fn round_down(rows: usize) -> usize {
    let dropped_bits = rows.max(2).ilog2() - 1;
    rows >> dropped_bits << dropped_bits
}
