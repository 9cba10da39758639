//! The engine as the rest of xdb sees it, with DataFusion's types behind trait objects. A future that holds one of
//! those types makes the compiler prove `Send` for all of its syntax trees again, which is most of a build.

use futures::future::BoxFuture;

use super::{Context, query};
use crate::connector::RowSink;
use crate::error::Result;
use crate::syntax::Fragment;
use crate::value::{Batch, Column};

/// A planned query. Planning reads catalogs, and no rows.
pub type Query = dyn Planned;

pub trait Planned: Send + Sync {
    fn columns(&self) -> &[Column];

    /// One line for each operator. After a run, also each operator's rows and time.
    fn explain(&self) -> Vec<String>;

    /// Streams the rows. Like a connection's `read`, it does not call [`RowSink::begin`].
    fn run<'a>(&'a self, out: &'a mut dyn RowSink) -> BoxFuture<'a, Result<()>>;
}

impl Planned for query::Query {
    fn columns(&self) -> &[Column] {
        self.columns()
    }

    fn explain(&self) -> Vec<String> {
        self.explain()
    }

    fn run<'a>(&'a self, out: &'a mut dyn RowSink) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.run(out))
    }
}

pub fn prepare<'a>(sql: &'a Fragment, context: &'a Context) -> BoxFuture<'a, Result<Box<Query>>> {
    Box::pin(async move { Ok(Box::new(query::Query::prepare(sql, context).await?) as Box<Query>) })
}

/// The value of an expression, as a batch of one cell.
pub fn evaluate<'a>(expression: &'a Fragment, context: &'a Context) -> BoxFuture<'a, Result<Batch>> {
    Box::pin(super::evaluate::evaluate(expression, context))
}
