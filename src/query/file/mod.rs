//! Files as tables.

mod call;
mod plain;
mod table;

pub use call::{FileCall, table_key};
pub use plain::PlainQuery;
pub use table::FileTable;
