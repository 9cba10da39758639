//! Where a statement's rows go. The copy loop and `ARCHIVE` write only through the traits in `contract`.

mod archive_table;
mod committed_rows;
mod contract;
mod file;
mod key_sample;
mod schema_check;
mod table;

pub use archive_table::{ArchiveTable, delete_exactly};
pub use committed_rows::CommittedRows;
pub use contract::{ChunkRows, Destination, Guarantees, KeyedDestination, OneBatch, WriteMode, WriteTransaction};
pub use file::FileDestination;
pub use schema_check::{check_whole_table, check_written_columns};
pub use table::TableDestination;
