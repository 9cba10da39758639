//! Gathers what a reader finds into batches.

use std::sync::Arc;

use super::input::without_ending;
use crate::error::{Error, Result};
use crate::value::{Batch, Value};

pub enum ReadEvent {
    Rows(Batch),
    /// A record that cannot be read as a row, and its text.
    BadRecord(Error, String),
    Notice(String),
}

pub struct RowBuffer<'a> {
    batch: Batch,
    /// How many more rows are wanted.
    remaining: u64,
    emit: &'a mut dyn FnMut(ReadEvent) -> Result<()>,
}

impl<'a> RowBuffer<'a> {
    pub fn new(width: usize, limit: Option<u64>, emit: &'a mut dyn FnMut(ReadEvent) -> Result<()>) -> Self {
        Self { batch: Batch::new(width), remaining: limit.unwrap_or(u64::MAX), emit }
    }

    pub fn wants_more(&self) -> bool {
        self.remaining > 0
    }

    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// A batch is from one file, so [`RowBuffer::flush`] has to come between two files.
    pub fn push<'v>(&mut self, file: &Arc<str>, line: u64, row: impl Iterator<Item = Value<'v>>) -> Result<()> {
        self.batch.push_row(row);
        self.batch.note_origin(file, line);
        self.remaining -= 1;
        if self.batch.is_full() { self.flush() } else { Ok(()) }
    }

    pub fn push_batch(&mut self, batch: Batch) -> Result<()> {
        self.remaining = self.remaining.saturating_sub(batch.len() as u64);
        (self.emit)(ReadEvent::Rows(batch))
    }

    /// The rows before the bad record are sent first, so that the first error is that of the first bad line.
    pub fn bad_record(&mut self, error: Error, record: &[u8]) -> Result<()> {
        self.flush()?;
        (self.emit)(ReadEvent::BadRecord(error, String::from_utf8_lossy(without_ending(record)).into_owned()))
    }

    pub fn notice(&mut self, text: String) -> Result<()> {
        (self.emit)(ReadEvent::Notice(text))
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() { Ok(()) } else { (self.emit)(ReadEvent::Rows(self.batch.take())) }
    }
}
