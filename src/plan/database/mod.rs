//! Plans the statements about whole databases.

mod adapt;
mod copy;
mod existing;
mod explain;
mod like;
mod names;
mod objects;
mod pairs;
mod place;
mod selection;
mod state;
mod verify;

pub use copy::{DatabaseCopy, TableCopy};
pub use existing::{parents_first, refuse_same_table};
pub use like::describe_left_behind;
pub use names::Naming;
pub use pairs::{TablePair, pair_columns, whole_table};
pub use place::Place;
pub use state::{CopyState, Stage};
pub use verify::DatabaseVerification;
