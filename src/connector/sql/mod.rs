//! Renders the SQL that xdb composes. A renderer needs no connection, so plans, `EXPLAIN` and runs share the same text.

mod key_range;
mod key_set;
mod renderer;
mod scan;

pub use key_range::{ALL_ROWS, KeyRange};
pub use renderer::SqlRenderer;
pub use scan::{ScanItem, ScanSource, SortKey, TableScan};
