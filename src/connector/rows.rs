//! The two ends of a stream of rows.

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::value::{Batch, Column};

/// A consumer of rows. Its calls wait while it is behind, which keeps memory bounded.
#[async_trait]
pub trait RowSink: Send {
    /// Starts a result set, and ends the one before it.
    async fn begin(&mut self, _columns: &[Column]) -> Result<()> {
        Ok(())
    }

    async fn rows(&mut self, batch: Batch) -> Result<()>;

    /// Takes a warning, from a server or from xdb.
    fn notice(&mut self, _text: &str) {}

    /// Takes a record that could not be read as a row. With `max_errors`, the sink counts it and goes on.
    async fn bad_record(&mut self, error: Error, _record: &str) -> Result<()> {
        Err(error)
    }
}

/// A producer of rows. An error means that the rows are incomplete.
#[async_trait]
pub trait RowSource: Send {
    async fn next(&mut self) -> Result<Option<Batch>>;

    /// Takes the writer's warning about these rows.
    fn notice(&mut self, _text: &str) {}

    /// Whether it is worth more statements to find which row the server refused.
    fn wants_refused_row(&self) -> bool {
        false
    }
}

/// Collects a small result.
#[async_trait]
impl RowSink for Vec<Batch> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.push(batch);
        Ok(())
    }
}

#[async_trait]
impl RowSource for std::vec::IntoIter<Batch> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(Iterator::next(self))
    }
}
