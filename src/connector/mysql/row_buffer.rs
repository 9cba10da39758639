//! Gathers rows across batches, and cuts them into the parameters of one statement at a time.

use std::borrow::Cow;
use std::collections::VecDeque;

use sqlx::Arguments;
use sqlx::mysql::MySqlArguments;

use super::flavor::Flavor;
use super::insert_size::{InsertSizer, round_down};
use super::json::{self, Parser};
use super::temporal::{DateTimeParts, time_text};
use crate::connector::{RowSource, Write};
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Charset, Type, Value};

/// Larger statements gain nothing and take memory. A single row may still be as large as the server allows.
const MAX_BYTES: usize = 4 << 20;
const PACKET_HEADER: usize = 64;

pub struct RowBuffer<'a> {
    write: &'a Write,
    /// It is `None` once it has ended.
    source: Option<&'a mut dyn RowSource>,
    max_packet: usize,
    checks: ValueChecks,
    /// For each column, whether its ASCII text goes as bytes.
    as_bytes: Vec<bool>,
    batches: VecDeque<Batch>,
    /// How many rows of the first batch are already taken.
    offset: usize,
    /// Each waiting row's share of a packet.
    sizes: VecDeque<usize>,
    bytes: usize,
    taken: u64,
}

/// The ways in which this server could change a value that fits its column.
pub struct ValueChecks {
    /// It is `None` where the server keeps the text of JSON, or no JSON is written.
    pub json_parser: Option<Parser>,
    /// The positions of the key columns in which the server ignores trailing spaces.
    pub padded_keys: Vec<usize>,
}

pub struct BoundRows {
    pub rows: usize,
    pub arguments: MySqlArguments,
}

impl<'a> RowBuffer<'a> {
    pub fn new(
        write: &'a Write,
        source: &'a mut dyn RowSource,
        max_packet: usize,
        flavor: Flavor,
        checks: ValueChecks,
    ) -> Self {
        let as_bytes = write.targets().map(|column| flavor.mariadb && reads_bytes_as_ascii(&column.ty)).collect();
        Self {
            write,
            source: Some(source),
            max_packet,
            checks,
            as_bytes,
            batches: VecDeque::new(),
            offset: 0,
            sizes: VecDeque::new(),
            bytes: 0,
            taken: 0,
        }
    }

    /// Returns the next statement's rows: `full` of them, unless they are large or the last.
    pub async fn next(&mut self, full: usize, sizer: &mut InsertSizer) -> Result<Option<BoundRows>> {
        let room = self.max_packet.saturating_sub(PACKET_HEADER).min(MAX_BYTES);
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
            rows if rows == full => rows,
            rows if rows == self.sizes.len() && self.source.is_none() => sizer.tail_rows(rows),
            rows => round_down(rows),
        };
        self.take(rows).map(Some)
    }

    fn push(&mut self, mut batch: Batch) -> Result<()> {
        for row in 0..batch.len() {
            self.check_values(&mut batch, row).map_err(|error| error.in_row(self.taken + self.sizes.len() as u64))?;
            let size = batch.row(row).map(packet_bytes).sum();
            self.sizes.push_back(size);
            self.bytes += size;
        }
        if !batch.is_empty() {
            self.batches.push_back(batch);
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

    fn take(&mut self, rows: usize) -> Result<BoundRows> {
        let bytes: usize = self.sizes.drain(..rows).sum();
        self.bytes -= bytes;
        let mut arguments = MySqlArguments::default();
        let mut scratch = String::new();
        arguments.reserve(rows * self.write.columns.len(), bytes);
        for _ in 0..rows {
            let Some(batch) = self.batches.front() else { break };
            for ((value, column), as_bytes) in batch.row(self.offset).zip(self.write.targets()).zip(&self.as_bytes) {
                if let Err(why) = bind(&mut arguments, value, &column.ty, *as_bytes, &mut scratch) {
                    return Err(
                        Error::new(Kind::BadRow, format_args!("column {}: {why}", column.name)).in_row(self.taken)
                    );
                }
            }
            self.taken += 1;
            self.offset += 1;
            if self.offset == batch.len() {
                self.batches.pop_front();
                self.offset = 0;
            }
        }
        Ok(BoundRows { rows, arguments })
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

/// MariaDB decodes each text parameter just to count its characters, which takes a tenth of an insert's time. It does
/// not decode bytes, and these columns store the same value for both.
fn reads_bytes_as_ascii(ty: &Type) -> bool {
    match ty {
        Type::Text(text) => text.charset != Charset::ServerChecked,
        _ => matches!(ty, Type::Decimal { .. } | Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. }),
    }
}

#[inline]
fn bind(
    arguments: &mut MySqlArguments,
    value: Value<'_>,
    ty: &Type,
    as_bytes: bool,
    scratch: &mut String,
) -> Result<(), String> {
    let mut add_text =
        |text: &str| if as_bytes && text.is_ascii() { arguments.add(text.as_bytes()) } else { arguments.add(text) };
    let bound = match value {
        Value::Null => arguments.add(None::<&str>),
        Value::Bool(flag) => arguments.add(i64::from(flag)),
        Value::Int(number) => arguments.add(number),
        Value::Float(number) => arguments.add(number),
        Value::Double(number) => arguments.add(number),
        // A BIT column would store the characters of a string.
        Value::Decimal(digits) if matches!(ty, Type::Bits(_) | Type::Int { .. }) => {
            digits.parse::<u64>().map_err(Into::into).and_then(|number| arguments.add(number))
        }
        Value::Decimal(text) | Value::Text(text) | Value::ZeroDate(text) => add_text(text),
        Value::Bytes(bytes) | Value::Wire(bytes) => arguments.add(bytes),
        Value::Date(days) => add_text(DateTimeParts::from_days(days.into()).text(None, scratch)),
        Value::Time(nanos) => add_text(time_text(nanos / 1000, 0, scratch)),
        Value::DateTime(micros) | Value::Instant(micros) => {
            add_text(DateTimeParts::from_micros(micros).text(Some(0), scratch))
        }
    };
    bound.map_err(|error| error.to_string())
}
