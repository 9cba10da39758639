//! The embedded engine: queries over several links, over files or over no table, and the expressions of `LET`,
//! `ASSERT` and `WHEN`.

use crate::connector::{Links, ReadOptions, RowSink};
use crate::error::Result;
use crate::syntax::Fragment;
use crate::value::{Batch, Column};

#[derive(Clone)]
pub struct Context {
    /// The run's frozen clock, in the run's zone.
    pub clock: jiff::ZonedDateTime,
    pub links: Links,
    pub memory_limit: Option<u64>,
    pub pushdown: bool,
    pub read_options: ReadOptions,
}

/// A planned query. Planning reads catalogs, and no rows.
pub struct Query {}

impl Query {
    pub async fn prepare(_query: &Fragment, _context: &Context) -> Result<Self> {
        todo!()
    }

    pub fn columns(&self) -> &[Column] {
        todo!()
    }

    /// One line for each operator, indented, with the SQL that each server gets. After [`Query::run`], also each
    /// operator's rows and time.
    pub fn explain(&self) -> Vec<String> {
        todo!()
    }

    /// Streams the rows. Like a connection's `read`, it does not call [`RowSink::begin`].
    pub async fn run(&self, _out: &mut dyn RowSink) -> Result<()> {
        todo!()
    }
}

/// The value of an expression, as a batch of one cell.
pub async fn evaluate(_expression: &Fragment, _context: &Context) -> Result<Batch> {
    todo!()
}
