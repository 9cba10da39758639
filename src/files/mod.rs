//! CSV, JSON Lines and Parquet, as sources and as destinations.

mod csv;
mod destination;
mod draft;
mod infer;
mod input;
mod jsonl;
mod options;
mod parquet;
mod rows;
mod source;
mod text;

pub use destination::{Destination, FileWriter};
pub use draft::is_draft;
pub use options::{Direction, FILE_OPTIONS, FileOptions, Format};
pub use rows::Event;
pub use source::{FileSource, Reading, Typing};

use crate::error::{Error, Result};

/// More than any database allows in a table.
const MAX_COLUMNS: usize = 10_000;

/// Runs file work off the threads that serve the network.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}
