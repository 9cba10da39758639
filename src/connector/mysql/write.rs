//! Writes rows with prepared multi-row `INSERT`s, gathered across batches and sized to the round trip.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use sqlx::Arguments;
use sqlx::mysql::MySqlArguments;

use super::failure::{Attempt, DUPLICATE_KEY};
use super::insert::{Insert, bind, packet_bytes};
use super::session::{Purpose, Session};
use crate::connector::{OnConflict, RowSource, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Type};

/// The fastest size where the round trip costs nothing.
const BASE_ROWS: usize = 500;
const MOST_PLACEHOLDERS: usize = 65_535;
/// Larger statements gain nothing and take memory. A single row may still be as large as the server allows.
const MOST_BYTES: usize = 8 << 20;
const PACKET_HEADER: usize = 64;

/// Statements grow until they take this many round trips' time.
const WORK_PER_ROUND_TRIP: u32 = 8;
/// Below this, a slow answer says more about a busy machine than about the network.
const NOTICEABLE_LATENCY: Duration = Duration::from_micros(500);
const PINGS: usize = 3;

/// What a connection has learnt about the size of its statements.
#[derive(Default)]
pub struct Pace {
    round_trip: Option<Duration>,
    doublings: u8,
    /// The uneven number of rows that ended the last write.
    last_remainder: usize,
}

/// Rows that wait for their statement.
#[derive(Default)]
struct Pending {
    batches: VecDeque<Batch>,
    /// How many rows of the first batch are already sent.
    sent: usize,
    /// Each waiting row's share of a packet.
    sizes: VecDeque<usize>,
    bytes: usize,
}

impl Pending {
    fn push(&mut self, batch: Batch) {
        for row in 0..batch.len() {
            let size = batch.row(row).map(packet_bytes).sum();
            self.sizes.push_back(size);
            self.bytes += size;
        }
        if !batch.is_empty() {
            self.batches.push_back(batch);
        }
    }

    /// How many of the first `most` rows fit in `room` bytes. At least one.
    fn fitting(&self, most: usize, room: usize) -> usize {
        let totals = self.sizes.iter().take(most).scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        totals.take_while(|total| *total <= room).count().max(1)
    }

    fn take(&mut self, rows: usize, write: &Write) -> Result<MySqlArguments> {
        let bytes: usize = self.sizes.drain(..rows).sum();
        self.bytes -= bytes;
        let (mut arguments, mut scratch) = (MySqlArguments::default(), String::new());
        arguments.reserve(rows * write.columns.len(), bytes);
        for _ in 0..rows {
            let Some(batch) = self.batches.front() else { break };
            for (value, column) in batch.row(self.sent).zip(write.targets()) {
                bind(&mut arguments, value, &column.ty, &mut scratch)?;
            }
            self.sent += 1;
            if self.sent == batch.len() {
                self.batches.pop_front();
                self.sent = 0;
            }
        }
        Ok(arguments)
    }
}

impl Session {
    pub fn plan_write(&self, write: &Write) -> Result<WritePlan> {
        if self.server.config.read_only {
            return Err(Error::failed(format_args!("cannot write to {}: the link is read-only", write.table.path)));
        }
        let mut notices = Vec::new();
        if !write.table.transactional {
            notices.push(format!("{} has no transactions, so a failure leaves the rows before it", write.table.path));
        }
        Ok(WritePlan { sql: self.insert_for(write)?.sql(1).to_string(), notices })
    }

    fn insert_for<'a>(&self, write: &'a Write) -> Result<Insert<'a>> {
        Insert::new(write, &self.rules(), self.settings_for(purpose(write)).max_error_count)
    }

    pub async fn insert_all(&mut self, write: &Write, rows: &mut dyn RowSource) -> Attempt<Written> {
        let mut insert = self.insert_for(write)?;
        let room = self.max_packet.saturating_sub(PACKET_HEADER).min(MOST_BYTES);
        let (mut pending, mut written, mut more) = (Pending::default(), Written::default(), true);
        loop {
            let full = self.statement_rows(&insert);
            while more && pending.sizes.len() < full && pending.bytes < room {
                match rows.next().await? {
                    Some(batch) => pending.push(batch),
                    None => more = false,
                }
            }
            if pending.sizes.is_empty() {
                return Ok(written);
            }
            self.settle_for(purpose(write)).await?;
            let count = match pending.fitting(full, room) {
                count if count == full => count,
                count if count == pending.sizes.len() => self.pace.remainder(count),
                count => round_down(count),
            };
            let started = Instant::now();
            let sent = self.insert_some(&mut insert, &mut pending, count).await;
            let skipped = sent.map_err(|failure| insert.locate(failure, written.written + written.skipped, count))?;
            written.skipped += skipped;
            written.written += count as u64 - skipped;
            if count == full && more && write.options.batch_rows.is_none() {
                self.adjust_pace(started.elapsed()).await?;
            }
        }
    }

    fn statement_rows(&self, insert: &Insert<'_>) -> usize {
        let width = insert.write.columns.len().max(1);
        let wanted = insert.write.options.batch_rows.unwrap_or(BASE_ROWS << self.pace.doublings);
        // The statement's text has to fit in a packet too, at two bytes a placeholder.
        let placeholders = MOST_PLACEHOLDERS.min(self.max_packet / 8);
        wanted.min(placeholders / width).min(insert.listed_rows.unwrap_or(usize::MAX)).max(1)
    }

    /// Returns how many of the rows were skipped.
    async fn insert_some(&mut self, insert: &mut Insert<'_>, pending: &mut Pending, rows: usize) -> Attempt<u64> {
        let write = insert.write;
        if let Some(size) = pending.sizes.front().filter(|size| **size + PACKET_HEADER > self.max_packet) {
            let limit = self.max_packet;
            let reason = format!("a row of {size} bytes is over the server's max_allowed_packet of {limit}");
            return Err(Error::new(Kind::BadRow, reason).into());
        }
        let changed = self.wire.execute_with(insert.sql(rows), pending.take(rows, write)?).await?;
        let skipped =
            if write.options.on_conflict == OnConflict::Ignore { (rows as u64).saturating_sub(changed) } else { 0 };
        if insert.may_warn() {
            let warnings = self.wire.warnings().await?;
            if let Some(complaint) = insert.complaint(&warnings) {
                return Err(complaint);
            }
            let duplicates = warnings.iter().filter(|warning| warning.number == DUPLICATE_KEY).count() as u64;
            if insert.listed_rows.is_some() && duplicates < skipped {
                return Err(Error::new(Kind::BadRow, "the server left out a row without naming a duplicate key").into());
            }
        }
        Ok(skipped)
    }

    async fn adjust_pace(&mut self, took: Duration) -> Attempt<()> {
        if self.pace.round_trip.is_none() {
            let mut least = Duration::MAX;
            for _ in 0..PINGS {
                let started = Instant::now();
                self.wire.ping().await?;
                least = least.min(started.elapsed());
            }
            self.pace.round_trip = Some(least);
        }
        let slow_network = self.pace.round_trip.filter(|round_trip| *round_trip > NOTICEABLE_LATENCY);
        let can_grow = BASE_ROWS << self.pace.doublings < MOST_PLACEHOLDERS;
        if can_grow && slow_network.is_some_and(|round_trip| took < round_trip * WORK_PER_ROUND_TRIP) {
            self.pace.doublings += 1;
        }
        Ok(())
    }
}

impl Pace {
    /// How many of a write's last rows to send next. Each size is another prepared statement, and chunks of one
    /// length leave the same remainder, so an uneven size gets its own only when it comes a second time.
    fn remainder(&mut self, rows: usize) -> usize {
        if rows < 16 || std::mem::replace(&mut self.last_remainder, rows) == rows { rows } else { rows / 16 * 16 }
    }
}

/// To a power of two or one and a half times that, so that rows of varying size share a few prepared statements.
fn round_down(rows: usize) -> usize {
    let dropped_bits = rows.max(2).ilog2() - 1;
    rows >> dropped_bits << dropped_bits
}

fn purpose(write: &Write) -> Purpose {
    Purpose::Writing { instants: write.targets().any(|column| matches!(column.ty, Type::Instant { .. })) }
}
