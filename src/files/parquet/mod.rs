//! Parquet, by way of Arrow's columns.

mod read;
mod write;

pub use read::{read, survey};
pub use write::ParquetEncoder;
