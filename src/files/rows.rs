//! Gathers what a reader finds into batches.

use std::sync::Arc;

use super::input::without_ending;
use crate::error::{Error, Result};
use crate::value::{Batch, Value};

pub enum Event {
    Rows(Batch),
    /// A record that is no row, and its text.
    Bad(Error, String),
    Notice(String),
}

pub struct Rows<'a> {
    batch: Batch,
    /// How many more are wanted.
    left: u64,
    emit: &'a mut dyn FnMut(Event) -> Result<()>,
}

impl<'a> Rows<'a> {
    pub fn new(width: usize, limit: Option<u64>, emit: &'a mut dyn FnMut(Event) -> Result<()>) -> Self {
        Self { batch: Batch::new(width), left: limit.unwrap_or(u64::MAX), emit }
    }

    pub fn wants_more(&self) -> bool {
        self.left > 0
    }

    /// A batch is from one file, so [`Rows::flush`] has to come between two files.
    pub fn push<'v>(&mut self, file: &Arc<str>, line: u64, row: impl Iterator<Item = Value<'v>>) -> Result<()> {
        self.batch.push_row(row);
        self.batch.note_origin(file, line);
        self.left -= 1;
        if self.batch.is_full() { self.flush() } else { Ok(()) }
    }

    pub fn push_batch(&mut self, batch: Batch) -> Result<()> {
        self.left = self.left.saturating_sub(batch.len() as u64);
        (self.emit)(Event::Rows(batch))
    }

    /// The rows above it go first, so that the first error is that of the first bad line.
    pub fn bad(&mut self, error: Error, record: &[u8]) -> Result<()> {
        self.flush()?;
        (self.emit)(Event::Bad(error, String::from_utf8_lossy(without_ending(record)).into_owned()))
    }

    pub fn notice(&mut self, text: String) -> Result<()> {
        (self.emit)(Event::Notice(text))
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() { Ok(()) } else { (self.emit)(Event::Rows(self.batch.take())) }
    }
}
