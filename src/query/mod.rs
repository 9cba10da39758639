//! The query engine. It runs queries over several links, over files or over no table, and the expressions of `LET`,
//! `ASSERT` and `WHEN`.

mod batch_sizer;
mod change;
mod cte_limit;
mod dialect;
mod errors;
mod evaluate;
mod explain;
mod facade;
mod file;
mod functions;
mod generate;
mod lineage;
mod link;
mod locked_rows;
mod memory;
mod mentions;
mod parse;
mod prepared;
mod rewrite;
mod rules;
mod session;
mod stream_table;
mod table_call;
mod tables;
mod type_errors;
mod walk;

pub use change::Change;
pub use evaluate::Evaluated;
pub use facade::{
    ChangeQueries, Query, evaluate, file_columns, prepare, prepare_as_written, prepare_change, prepare_file,
};

use crate::connector::{Links, ReadOptions};

#[derive(Clone)]
pub struct Context {
    /// The run's frozen clock, in the run's zone.
    pub clock: jiff::ZonedDateTime,
    pub links: Links,
    pub memory_limit: Option<u64>,
    pub pushdown: bool,
    pub read_options: ReadOptions,
}
