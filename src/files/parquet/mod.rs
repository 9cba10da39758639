//! Parquet, by way of Arrow's columns.

mod checksums;
mod read;
mod types;
mod write;

pub use read::{ParquetFile, read_schema};
pub use write::ParquetEncoder;
