//! The query engine as the rest of xdb sees it, with DataFusion's types behind trait objects. A future that holds one
//! of those types makes the compiler prove `Send` for all of its syntax trees again, which is most of a build.

use futures::future::BoxFuture;

use super::file::PlainQuery;
use super::locked_rows::Slot;
use super::{Change, Context, Evaluated, parse, prepared};
use crate::connector::{Replay, RowSink};
use crate::error::Result;
use crate::syntax::Fragment;
use crate::value::Column;

/// A planned query. Planning reads catalogs, and no rows.
pub type Query = dyn Planned;

pub trait Planned: Send + Sync {
    fn columns(&self) -> &[Column];

    /// One line for each operator. After a run, also each operator's rows and time.
    fn explain(&self) -> Vec<String>;

    /// Streams the rows. Like a connection's `read`, it does not call [`RowSink::begin`].
    fn run<'a>(&'a self, out: &'a mut dyn RowSink) -> BoxFuture<'a, Result<()>>;
}

impl Planned for prepared::Query {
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
    Box::pin(async move { Ok(Box::new(prepared::Query::prepare(sql, context).await?) as Box<Query>) })
}

/// For a query that only picks columns from a file, a read that leaves text as the file has it.
pub fn prepare_as_written(sql: &Fragment) -> Option<BoxFuture<'static, Result<Box<Query>>>> {
    if !sql.reads_files() || !sql.link_queries().is_empty() {
        return None;
    }
    let tree = parse::query(&sql.render_for_engine().ok()?).ok()?;
    let plain = PlainQuery::of(&tree)?;
    if plain.limit.is_some() {
        return None;
    }
    Some(Box::pin(plain.open_as_written()))
}

/// Every column of a file, as it is written.
pub async fn prepare_file(pattern: &str) -> Result<Box<Query>> {
    PlainQuery::whole(pattern)?.open_as_written().await
}

pub fn file_columns(file: &Fragment) -> BoxFuture<'_, Result<Vec<Column>>> {
    Box::pin(super::file::file_columns(file))
}

pub fn evaluate<'a>(expression: &'a Fragment, context: &'a Context) -> BoxFuture<'a, Result<Evaluated>> {
    Box::pin(super::evaluate::evaluate(expression, context))
}

/// The two queries of an `UPDATE` or `DELETE` over several links. [`Change`] describes their rows.
pub struct ChangeQueries {
    /// Finds the keys of the rows that match now.
    pub candidates: Box<Query>,
    /// Works out the change for the rows that were last given to [`Self::provide`].
    pub changes: Box<Query>,
    /// The target's columns that those rows must have.
    pub locked_columns: Vec<String>,
    slot: Slot,
}

impl ChangeQueries {
    pub async fn provide(&self, locked_rows: Replay) {
        *self.slot.lock().await = Some(locked_rows);
    }
}

/// `key` names the columns of a unique key of the target.
pub fn prepare_change<'a>(
    change: &'a Change,
    key: &'a [&str],
    context: &'a Context,
) -> BoxFuture<'a, Result<ChangeQueries>> {
    Box::pin(async move {
        let slot = Slot::default();
        let candidates = change.candidates(key, context).await?;
        let changes = change.changes(key, slot.clone(), context).await?;
        let locked_columns = changes.locked_columns.clone();
        Ok(ChangeQueries { candidates: Box::new(candidates), changes: Box::new(changes), locked_columns, slot })
    })
}
