//! Files as tables.

mod call;
mod describe;
mod plain;
mod table;

pub use call::{FileCall, table_key};
pub use describe::file_columns;
pub use plain::PlainQuery;
pub use table::FileTable;
