//! Gathers rows across batches, and cuts them into the rows of one statement at a time.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::insert_size::{InsertSizer, round_down};
use super::json::{self, Parser};
use crate::connector::{RowSource, Write};
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Type, Value};

const PACKET_HEADER: usize = 64;

pub struct RowBuffer<'a> {
    write: &'a Write,
    /// It is `None` once it has ended.
    source: Option<&'a mut dyn RowSource>,
    max_packet: usize,
    checks: ValueChecks,
    batches: VecDeque<Arc<Batch>>,
    /// How many rows of the first batch are already taken.
    offset: usize,
    /// Each waiting row's share of a packet.
    sizes: VecDeque<usize>,
    bytes: usize,
    taken: u64,
}

/// The ways in which this server could change a value that fits its column.
#[derive(Default)]
pub struct ValueChecks {
    /// It is `None` where the server keeps the text of JSON, or no JSON is written.
    pub json_parser: Option<Parser>,
    /// The positions of the key columns in which the server ignores trailing spaces.
    pub padded_keys: Vec<usize>,
}

/// The most that a statement takes. A single row may still be as large as the server allows.
#[derive(Clone, Copy)]
pub struct Limit {
    pub rows: usize,
    pub bytes: usize,
    /// Each number of rows needs a prepared statement of its own, so few numbers are used.
    pub rounds: bool,
}

/// The rows of one statement.
pub struct Rows {
    parts: Vec<(Arc<Batch>, Range<usize>)>,
    /// The number of the first row within the whole write.
    pub first: u64,
    pub count: usize,
    /// An upper bound on their share of a packet.
    pub bytes: usize,
    /// The limit ended it, and not the source.
    pub is_full: bool,
}

impl Rows {
    pub fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = Value<'_>>> {
        self.parts.iter().flat_map(|(batch, range)| range.clone().map(|row| batch.row(row)))
    }

    /// The rows at these positions within this statement.
    pub fn slice(&self, wanted: Range<usize>) -> Self {
        let mut before = 0;
        let cut = |(batch, range): &(Arc<Batch>, Range<usize>)| {
            let [start, end] = [wanted.start, wanted.end].map(|at| at.saturating_sub(before).min(range.len()));
            before += range.len();
            (batch.clone(), range.start + start..range.start + end)
        };
        let parts = self.parts.iter().map(cut).collect();
        Self { parts, first: self.first + wanted.start as u64, count: wanted.len(), ..*self }
    }

    pub fn into_batches(self) -> Vec<Batch> {
        self.parts.into_iter().map(|(batch, range)| batch.select_rows(range)).collect()
    }
}

impl<'a> RowBuffer<'a> {
    /// The source's first row has the number `first`.
    pub fn new(
        write: &'a Write,
        source: &'a mut dyn RowSource,
        first: u64,
        max_packet: usize,
        checks: ValueChecks,
    ) -> Self {
        Self {
            write,
            source: Some(source),
            max_packet,
            checks,
            batches: VecDeque::new(),
            offset: 0,
            sizes: VecDeque::new(),
            bytes: 0,
            taken: first,
        }
    }

    /// Returns the next statement's rows.
    pub async fn next(&mut self, limit: Limit, sizer: &mut InsertSizer) -> Result<Option<Rows>> {
        let (full, room) = (limit.rows, self.max_packet.saturating_sub(PACKET_HEADER).min(limit.bytes));
        while self.sizes.len() < full && self.bytes < room {
            let Some(source) = &mut self.source else { break };
            match source.next().await? {
                Some(batch) => self.push(batch)?,
                None => self.source = None,
            }
        }
        let Some(first) = self.sizes.front() else { return Ok(None) };
        if first + PACKET_HEADER > self.max_packet {
            let reason =
                format!("a row of {first} bytes is over the server's max_allowed_packet of {}", self.max_packet);
            return Err(Error::new(Kind::BadRow, reason).in_row(self.taken));
        }
        let rows = match self.rows_that_fit(full, room) {
            rows if rows == full || !limit.rounds => rows,
            rows if rows == self.sizes.len() && self.source.is_none() => sizer.tail_rows(rows),
            rows => round_down(rows),
        };
        let is_full = rows == full || (!limit.rounds && (rows < self.sizes.len() || self.source.is_some()));
        Ok(Some(self.take(rows, is_full)))
    }

    fn push(&mut self, mut batch: Batch) -> Result<()> {
        for row in 0..batch.len() {
            self.check_values(&mut batch, row).map_err(|error| error.in_row(self.taken + self.sizes.len() as u64))?;
            let size = batch.row(row).map(packet_bytes).sum();
            self.sizes.push_back(size);
            self.bytes += size;
        }
        if !batch.is_empty() {
            self.batches.push_back(Arc::new(batch));
        }
        Ok(())
    }

    /// Rewrites or refuses a value that the server would change. The row can grow, so it is measured afterwards.
    fn check_values(&self, batch: &mut Batch, row: usize) -> Result<()> {
        if self.checks.json_parser.is_none() && self.checks.padded_keys.is_empty() {
            return Ok(());
        }
        for (cell, column) in self.write.targets().enumerate() {
            let Value::Text(text) = batch.get(row, cell) else { continue };
            let refuse = |why: String| Error::new(Kind::BadRow, format_args!("column {}: {why}", column.name));
            if text.ends_with(' ') && self.checks.padded_keys.contains(&cell) {
                let key = Value::Text(text).excerpt();
                let why = format!("this server ignores trailing spaces, so the key {key} could match a different row");
                return Err(refuse(why).with_hint("change the column's type to varbinary"));
            }
            if let (Type::Json, Some(parser)) = (&column.ty, self.checks.json_parser)
                && let Cow::Owned(respelled) = json::exact(text, parser).map_err(refuse)?
            {
                batch.set(row, cell, Value::Text(&respelled));
            }
        }
        Ok(())
    }

    /// Returns how many of the first `most` rows fit in `room` bytes, but at least one.
    fn rows_that_fit(&self, most: usize, room: usize) -> usize {
        let totals = self.sizes.iter().take(most).scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        totals.take_while(|total| *total <= room).count().max(1)
    }

    fn take(&mut self, count: usize, is_full: bool) -> Rows {
        let bytes = self.sizes.drain(..count).sum();
        let mut rows = Rows { parts: Vec::new(), first: self.taken, count, bytes, is_full };
        let mut left = count;
        while let Some(batch) = self.batches.front().filter(|_| left > 0).cloned() {
            let range = self.offset..batch.len().min(self.offset + left);
            (left, self.offset) = (left - range.len(), range.end);
            if self.offset == batch.len() {
                self.batches.pop_front();
                self.offset = 0;
            }
            rows.parts.push((batch, range));
        }
        self.bytes -= bytes;
        self.taken += count as u64;
        rows
    }
}

/// Returns an upper bound on what the value adds to the packet.
#[inline]
fn packet_bytes(value: Value<'_>) -> usize {
    12 + match value {
        Value::Decimal(text) | Value::Text(text) | Value::ZeroDate(text) => text.len(),
        Value::Bytes(bytes) | Value::Wire(bytes) => bytes.len(),
        Value::Date(_) | Value::Time(_) | Value::DateTime(_) | Value::Instant(_) => 18,
        _ => 0,
    }
}
