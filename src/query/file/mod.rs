//! Files as tables.

mod call;
mod describe;
mod folder_columns;
mod plain;
mod rows;

pub use call::FileCall;
pub use describe::file_columns;
pub use folder_columns::{HiddenColumns, hide as hide_folder_columns};
pub use plain::PlainQuery;
pub use rows::FileRows;
