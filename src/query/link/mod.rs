//! A link's tables in the engine, and the work that their servers can do with the same result.

mod comparison;
mod condition;
mod own_query;
mod partition;
mod reader;
mod scan;
mod selection;
mod subplan;
mod table;

pub use comparison::Comparison;
pub use own_query::OwnQuery;
pub use reader::Readers;
pub use subplan::push_subplans;
pub use table::{LinkTable, typed};

/// A join with at most this many distinct keys on one side sends them to the other side's server.
pub const MAX_SENT_KEYS: usize = 10_000;
