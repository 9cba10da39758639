//! Gathers rows across batches, and cuts them into the parameters of one statement at a time.

use std::borrow::Cow;
use std::collections::VecDeque;

use sqlx::Arguments;
use sqlx::mysql::MySqlArguments;

use super::json::{self, Parser};
use super::session::Flavor;
use super::temporal::{Stamp, span_text};
use crate::connector::{RowSource, Write};
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Charset, Type, Value};

/// Larger statements gain nothing and take memory. A single row may still be as large as the server allows.
const MAX_BYTES: usize = 4 << 20;
const PACKET_HEADER: usize = 64;

/// Remainders are cut to a multiple of this.
const GRAIN: usize = 16;

pub struct Pending<'a> {
    write: &'a Write,
    /// `None` once it has ended.
    source: Option<&'a mut dyn RowSource>,
    max_packet: usize,
    quirks: Quirks,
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
pub struct Quirks {
    /// `None` where the server keeps the text of JSON, or no JSON is written.
    pub json_parser: Option<Parser>,
    /// The cells that a trailing space would not tell from another row's key.
    pub padded_keys: Vec<usize>,
}

pub struct Parcel {
    pub rows: usize,
    pub arguments: MySqlArguments,
}

/// The uneven numbers of rows that ended a connection's recent writes.
#[derive(Default)]
pub struct Remainders(VecDeque<usize>);

impl<'a> Pending<'a> {
    pub fn new(
        write: &'a Write,
        source: &'a mut dyn RowSource,
        max_packet: usize,
        flavor: Flavor,
        quirks: Quirks,
    ) -> Self {
        let source = Some(source);
        let as_bytes = write.targets().map(|column| flavor.mariadb && reads_bytes_as_ascii(&column.ty)).collect();
        let (batches, offset, sizes, bytes, taken) = Default::default();
        Self { write, source, max_packet, quirks, as_bytes, batches, offset, sizes, bytes, taken }
    }

    /// The next statement's rows: `full` of them, unless they are large or the last.
    pub async fn next(&mut self, full: usize, remainders: &mut Remainders) -> Result<Option<Parcel>> {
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
        let rows = match self.fitting(full, room) {
            rows if rows == full => rows,
            rows if rows == self.sizes.len() && self.source.is_none() => remainders.cut(rows),
            rows => round_down(rows),
        };
        self.take(rows).map(Some)
    }

    fn push(&mut self, mut batch: Batch) -> Result<()> {
        for row in 0..batch.len() {
            self.keep_exact(&mut batch, row).map_err(|error| error.in_row(self.taken + self.sizes.len() as u64))?;
            let size = batch.row(row).map(packet_bytes).sum();
            self.sizes.push_back(size);
            self.bytes += size;
        }
        if !batch.is_empty() {
            self.batches.push_back(batch);
        }
        Ok(())
    }

    /// Respells or refuses what the server would change. That can make the row longer, so it comes before its size.
    fn keep_exact(&self, batch: &mut Batch, row: usize) -> Result<()> {
        if self.quirks.json_parser.is_none() && self.quirks.padded_keys.is_empty() {
            return Ok(());
        }
        for (cell, column) in self.write.targets().enumerate() {
            let Value::Text(text) = batch.get(row, cell) else { continue };
            let refuse = |why: String| Error::new(Kind::BadRow, format_args!("column {}: {why}", column.name));
            if text.ends_with(' ') && self.quirks.padded_keys.contains(&cell) {
                let key = Value::Text(text).excerpt();
                let why = format!("this server ignores trailing spaces, so the key {key} could match a different row");
                return Err(refuse(why).with_hint("change the column's type to varbinary"));
            }
            if let (Type::Json, Some(parser)) = (&column.ty, self.quirks.json_parser)
                && let Cow::Owned(respelled) = json::exact(text, parser).map_err(refuse)?
            {
                batch.set(row, cell, Value::Text(&respelled));
            }
        }
        Ok(())
    }

    /// How many of the first `most` rows fit in `room` bytes. At least one.
    fn fitting(&self, most: usize, room: usize) -> usize {
        let totals = self.sizes.iter().take(most).scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        totals.take_while(|total| *total <= room).count().max(1)
    }

    fn take(&mut self, rows: usize) -> Result<Parcel> {
        let bytes: usize = self.sizes.drain(..rows).sum();
        self.bytes -= bytes;
        let (mut arguments, mut scratch) = (MySqlArguments::default(), String::new());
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
        Ok(Parcel { rows, arguments })
    }
}

impl Remainders {
    /// How many of a write's last rows to send next. Each size is another prepared statement, so an uneven one gets
    /// its own only when it comes a second time, as it does where chunks are of one length.
    fn cut(&mut self, rows: usize) -> usize {
        if rows < GRAIN || self.0.contains(&rows) {
            return rows;
        }
        self.0.truncate(3);
        self.0.push_front(rows);
        rows / GRAIN * GRAIN
    }
}

/// To a power of two or one and a half times that, so that rows of varying size share a few prepared statements.
fn round_down(rows: usize) -> usize {
    let dropped_bits = rows.max(2).ilog2() - 1;
    rows >> dropped_bits << dropped_bits
}

/// An upper bound on what the value adds to the packet.
#[inline]
fn packet_bytes(value: Value<'_>) -> usize {
    12 + match value {
        Value::Decimal(text) | Value::Text(text) | Value::ZeroDate(text) => text.len(),
        Value::Bytes(bytes) | Value::Wire(bytes) => bytes.len(),
        Value::Date(_) | Value::Time(_) | Value::DateTime(_) | Value::Instant(_) => 18,
        _ => 0,
    }
}

/// MariaDB decodes each text parameter just to count its characters, which takes a tenth of an insert's time. It spares
/// bytes that, and these columns store the same for both.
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
        Value::Date(days) => add_text(Stamp::of_days(days.into()).text(None, scratch)),
        Value::Time(nanos) => add_text(span_text(nanos / 1000, 0, scratch)),
        Value::DateTime(micros) | Value::Instant(micros) => add_text(Stamp::of_micros(micros).text(Some(0), scratch)),
    };
    bound.map_err(|error| error.to_string())
}
