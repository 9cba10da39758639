//! Plans the statements about whole databases.

mod adapt;
mod copy;
mod designing;
mod existing;
mod explain;
mod like;
mod matching;
mod names;
mod objects;
mod pairs;
mod place;
mod selection;
mod state;
mod verify;

pub use copy::{CopyPlanner, DatabaseCopy, TableCopy};
pub use existing::{Existing, has_rows, parents_first, refuse_same_table};
pub use like::describe_left_behind;
pub use names::Naming;
pub use pairs::{TablePair, pair_columns, whole_table};
pub use place::Place;
pub use selection::{Patterns, Selection};
pub use state::{CopyState, Stage};
pub use verify::DatabaseVerification;
