//! Writes rows with `COPY FROM STDIN`. The driver reads no answer until a `COPY` ends, so a long write is a series of
//! them, and an error surfaces within moments.

use std::time::Duration;

use sqlx::PgConnection;
use sqlx::postgres::PgCopyIn;
use tokio::time::{Instant, timeout_at};

use super::codec::{HEADER, TRAILER};
use super::dialect::DIALECT;
use super::encode::encode;
use super::failure::{from_server, translate, translate_write};
use super::session::Session;
use super::target::{Field, Target};
use crate::connector::{RowSource, Watchdog, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Batch;

const SEGMENT_DURATION: Duration = Duration::from_millis(500);
/// These bytes are neither a binary row nor UTF-8. They fail a `COPY` more cleanly than the driver's `abort`, which
/// loses its place in the protocol if the server has already refused a row.
const INVALID_ROW: &[u8] = b"\xff\xfe";

fn is_binary(target: &Target) -> bool {
    target.fields.iter().all(|field| field.codec.writes_binary())
}

pub fn statement(target: &Target) -> String {
    let table = target.write.table.path.quoted(&DIALECT);
    let columns = DIALECT.quote_names(target.fields.iter().map(|field| &field.name));
    format!("COPY {table} ({columns}) FROM STDIN (FORMAT {})", if is_binary(target) { "binary" } else { "text" })
}

pub async fn write(session: &mut Session, target: &Target, rows: &mut dyn RowSource) -> Result<Written> {
    let sql = statement(target);
    let watchdog = &session.watchdog;
    let mut encoder = Encoder { target, binary: is_binary(target), buffer: Vec::new(), text: String::new(), rows: 0 };
    let mut first = rows.next().await?;
    while let Some(batch) = first {
        let copy = watchdog.watch(session.wire.copy_in(&sql)).await?.map_err(translate)?;
        let segment = Segment { copy, watchdog, first_row: encoder.rows, encoder: &mut encoder };
        first = segment.write(batch, rows).await?;
    }
    Ok(Written { written: encoder.rows, skipped: 0 })
}

/// One `COPY` statement.
struct Segment<'a, 'b> {
    copy: PgCopyIn<&'a mut PgConnection>,
    watchdog: &'a Watchdog,
    encoder: &'a mut Encoder<'b>,
    first_row: u64,
}

impl Segment<'_, '_> {
    /// Returns the batch that starts the next segment.
    async fn write(mut self, mut batch: Batch, rows: &mut dyn RowSource) -> Result<Option<Batch>> {
        let facts = &self.encoder.target.facts;
        // A foreign key is checked when the statement ends, and a row may refer to a later one.
        let needs_single_copy = facts.refers_to_itself;
        // A trigger's notices would fill the socket while more rows are being sent, and both sides would wait.
        let deadline = Instant::now() + if facts.has_triggers { Duration::ZERO } else { SEGMENT_DURATION };
        if self.encoder.binary {
            self.encoder.buffer.extend_from_slice(HEADER);
        }
        loop {
            if let Err(error) = self.encoder.encode(&batch) {
                return Err(self.fail(error).await);
            }
            self.send().await?;
            let mut next = rows.next();
            let arrived = if needs_single_copy {
                Some((&mut next).await)
            } else if Instant::now() >= deadline {
                None
            } else {
                timeout_at(deadline, &mut next).await.ok()
            };
            batch = match arrived {
                Some(Ok(Some(batch))) => batch,
                Some(Ok(None)) => return self.finish().await.map(|()| None),
                Some(Err(error)) => return Err(self.fail(error).await),
                None => {
                    self.finish().await?;
                    return next.await;
                }
            };
        }
    }

    async fn send(&mut self) -> Result<()> {
        self.watchdog.watch(self.copy.send(self.encoder.buffer.as_slice())).await?.map_err(translate)?;
        self.encoder.buffer.clear();
        Ok(())
    }

    async fn finish(mut self) -> Result<()> {
        if self.encoder.binary {
            self.encoder.buffer.extend_from_slice(TRAILER);
            self.send().await?;
        }
        let target = self.encoder.target;
        let stored = self.watchdog.watch(self.copy.finish()).await?;
        let stored = stored.map_err(|error| locate_error(error, target, self.first_row))?;
        let sent = self.encoder.rows - self.first_row;
        if stored != sent {
            return Err(target.rows_not_stored(sent.saturating_sub(stored), sent));
        }
        Ok(())
    }

    /// Ends the statement with nothing written. Returns `cause`, unless the connection fails too.
    async fn fail(mut self, cause: Error) -> Error {
        let header = if self.encoder.buffer.starts_with(HEADER) { HEADER } else { &[] };
        self.encoder.buffer = [header, INVALID_ROW].concat();
        if let Err(lost) = self.send().await {
            return lost;
        }
        match self.watchdog.watch(self.copy.finish()).await.and_then(|ended| ended.map_err(translate)) {
            Err(lost) if lost.kind() == Kind::Disconnected => lost,
            _ => cause,
        }
    }
}

/// Adds the row and the column to an error. Its context reads `COPY table, line 3, column name: …`, in the
/// server's language.
fn locate_error(error: sqlx::Error, target: &Target, first_row: u64) -> Error {
    let context = from_server(&error).and_then(|error| error.r#where()).unwrap_or_default();
    let place = context.split_once(&format!("COPY {}, ", target.write.table.path.name)).map_or("", |(_, place)| place);
    let place = place.trim_start_matches(|char: char| !char.is_ascii_digit());
    let (line, rest) = place.split_at(place.find(|char: char| !char.is_ascii_digit()).unwrap_or(place.len()));
    let row = line.parse::<u64>().ok().and_then(|line| line.checked_sub(1));
    let named = rest.strip_prefix(", ").and_then(|rest| rest.split_once(' ')).map_or("", |(_, name)| name);
    let is_named =
        |field: &&Field| named.strip_prefix(&field.name).is_some_and(|end| end.is_empty() || end.starts_with(':'));
    let column = target.fields.iter().find(is_named);
    let mut error = translate_write(error);
    if let Some(column) = column {
        error = error.context(format_args!("column {}", column.name));
    }
    match row {
        Some(row) if error.kind() == Kind::BadRow => error.in_row(first_row + row),
        _ => error,
    }
}

struct Encoder<'a> {
    target: &'a Target,
    binary: bool,
    buffer: Vec<u8>,
    text: String,
    /// This counts the rows that have been encoded.
    rows: u64,
}

impl Encoder<'_> {
    fn encode(&mut self, batch: &Batch) -> Result<()> {
        for row in 0..batch.len() {
            let encoded = if self.binary { self.binary_row(batch, row) } else { self.text_row(batch, row) };
            encoded.map_err(|error| error.in_row(self.rows))?;
            self.rows += 1;
        }
        Ok(())
    }

    fn binary_row(&mut self, batch: &Batch, row: usize) -> Result<()> {
        self.buffer.extend_from_slice(&(self.target.fields.len() as u16).to_be_bytes());
        for (field, value) in self.target.fields.iter().zip(batch.row(row)) {
            field.check(value)?;
            encode(field.codec, value, &mut self.buffer).ok_or_else(|| field.does_not_fit(value))?;
        }
        Ok(())
    }

    fn text_row(&mut self, batch: &Batch, row: usize) -> Result<()> {
        for (field, value) in self.target.fields.iter().zip(batch.row(row)) {
            self.text.clear();
            if value.is_null() {
                self.buffer.extend_from_slice(b"\\N");
            } else {
                field.write_text(value, &mut self.text)?;
            }
            for byte in self.text.bytes() {
                match byte {
                    b'\\' => self.buffer.extend_from_slice(b"\\\\"),
                    b'\t' => self.buffer.extend_from_slice(b"\\t"),
                    b'\n' => self.buffer.extend_from_slice(b"\\n"),
                    b'\r' => self.buffer.extend_from_slice(b"\\r"),
                    _ => self.buffer.push(byte),
                }
            }
            self.buffer.push(b'\t');
        }
        self.buffer.pop();
        self.buffer.push(b'\n');
        Ok(())
    }
}
