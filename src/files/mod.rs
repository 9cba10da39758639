//! CSV, JSON Lines and Parquet, as sources and as destinations.

mod bounds;
mod csv;
mod destination;
mod folders;
mod infer;
mod input;
mod jsonl;
mod option_values;
mod options;
mod parquet;
mod partial;
mod rows;
mod source;
pub mod standard_input;
mod text;

pub use bounds::Bound;
pub use destination::{Destination, FileWriter};
pub use infer::TextCause;
pub use options::{Direction, FILE_OPTIONS, FileOptions, Format};
pub use partial::is_draft;
pub use rows::ReadEvent;
pub use source::{FileReader, FileSource, Typing};

use crate::error::{Error, Result};

/// This is more than any database allows in a table.
const MAX_COLUMNS: usize = 10_000;

/// Runs file work off the threads that serve the network.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}
