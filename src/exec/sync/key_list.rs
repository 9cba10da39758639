//! A list of rows' keys in a temporary file, in batches whose rows fit in memory.

use std::sync::Arc;

use crate::connector::temporary_file_error;
use crate::error::Result;
use crate::exec::verify::Store;
use crate::sync::blocking;
use crate::value::{Batch, Value};

/// The rows behind one batch of keys have about this size at most.
const MAX_ROW_BYTES: usize = 4 << 20;

/// All the lists of a statement share one file, since a database may have thousands of tables.
pub struct KeyList {
    store: Arc<Store>,
    max_keys: usize,
    /// Where each full batch lies, its length, and the size of its rows.
    stored: Vec<(u64, usize, usize)>,
    last: Batch,
    last_bytes: usize,
    len: u64,
}

impl KeyList {
    pub fn new(store: &Arc<Store>, width: usize, max_keys: usize) -> Self {
        Self { store: store.clone(), max_keys, stored: Vec::new(), last: Batch::new(width), last_bytes: 0, len: 0 }
    }

    pub fn empty_copy(&self) -> Self {
        Self::new(&self.store, self.last.width(), self.max_keys)
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// `row_bytes` is the size of the row that has the key.
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Value<'a>>, row_bytes: usize) -> Result<()> {
        self.last.push_row(cells);
        self.last_bytes += row_bytes;
        self.len += 1;
        if self.last.len() >= self.max_keys || self.last_bytes >= MAX_ROW_BYTES { self.flush() } else { Ok(()) }
    }

    /// Moves the last batch out of memory.
    pub fn flush(&mut self) -> Result<()> {
        if self.last.is_empty() {
            return Ok(());
        }
        let mut bytes = Vec::new();
        self.last.write_to(&mut bytes).map_err(temporary_file_error)?;
        let offset = blocking(|| self.store.append(&bytes)).map_err(temporary_file_error)?;
        self.stored.push((offset, bytes.len(), std::mem::take(&mut self.last_bytes)));
        self.last = Batch::new(self.last.width());
        Ok(())
    }

    /// Gives each batch, with the size of its rows.
    pub fn batches(&self) -> impl Iterator<Item = Result<(Batch, usize)>> + Send + '_ {
        let read = |(offset, len, row_bytes): &(u64, usize, usize)| {
            let batch = blocking(|| Batch::read_from(&mut self.store.read(*offset, *len)?.as_slice()));
            Ok((batch.map_err(temporary_file_error)?, *row_bytes))
        };
        self.stored.iter().map(read).chain((!self.last.is_empty()).then(|| Ok((self.last.clone(), self.last_bytes))))
    }
}
