//! The query engine. It runs queries over several links, over files or over no table, and the expressions of `LET`,
//! `ASSERT` and `WHEN`.

mod cte_limit;
mod errors;
mod evaluate;
mod explain;
mod facade;
mod file;
mod functions;
mod generate;
mod lineage;
mod link;
mod memory;
mod parse;
mod prepared;
mod rewrite;
mod session;
mod tables;
mod walk;

pub use evaluate::Evaluated;
pub use facade::{Query, evaluate, file_columns, prepare, prepare_as_written, prepare_file};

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
