//! Parquet, by way of Arrow's columns.

mod read;
mod write;

pub use read::{read, read_schema};
pub use write::ParquetEncoder;
