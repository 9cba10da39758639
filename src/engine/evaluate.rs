//! The value of one expression. A subquery on one link is its server's to run, as written.

use std::sync::Arc;

use async_trait::async_trait;
use sqlparser::ast::{self, Expr};

use super::functions::Zone;
use super::{Context, Query, parse};
use crate::connector::{Link, RowSink};
use crate::error::{Error, Kind, Result};
use crate::syntax::Fragment;
use crate::value::{Batch, Column, Type, Value};

/// The value of an expression, as a batch of one cell.
pub async fn evaluate(expression: &Fragment, context: &Context) -> Result<Batch> {
    if let Some(query) = expression.as_subquery()
        && let Some((_, cell)) = on_server(&query, Form::Shown, context).await?
    {
        return Ok(cell);
    }
    let sql = expression.render_for_engine()?;
    if let Some(cell) = literal(&parse::expression(&sql)?) {
        return Ok(cell);
    }
    let query = Query::plan(&format!("SELECT {sql}\nAS value"), expression.tables(), Vec::new(), context).await?;
    let mut only = OnlyCell::default();
    query.run(&mut only).await?;
    let mut cell = only.finish()?;
    // Like `now()`, a computed moment is a wall clock in the run's zone, which every server can read.
    if let Value::Instant(micros) = cell.get(0, 0) {
        cell.set(0, 0, Value::DateTime(Zone::of(&context.clock).wall_clock(micros)?));
    }
    Ok(cell)
}

fn cell(value: Value<'_>) -> Batch {
    let mut batch = Batch::new(1);
    batch.push(value);
    batch
}

fn literal(expr: &Expr) -> Option<Batch> {
    let Expr::Value(literal) = expr else { return None };
    Some(cell(match &literal.value {
        ast::Value::Number(digits, _) => Value::Int(digits.parse().ok()?),
        ast::Value::SingleQuotedString(text) => Value::Text(text),
        ast::Value::Boolean(truth) => Value::Bool(*truth),
        ast::Value::Null => Value::Null,
        _ => return None,
    }))
}

/// What is wanted of a subquery.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Its value, with an instant as the server writes it, and so reads it back.
    Shown,
}

/// `None` leaves the query to the engine.
async fn on_server(query: &Fragment, form: Form, context: &Context) -> Result<Option<(Column, Batch)>> {
    let Some(link) = only_link(query, context)? else { return Ok(None) };
    match ask(link, query, form, context).await {
        Err(error) if error.kind() == Kind::Failed && !link.engine().full_sql => Ok(None),
        answer => answer.map(Some),
    }
}

fn only_link<'a>(query: &Fragment, context: &'a Context) -> Result<Option<&'a Arc<Link>>> {
    let links = query.tables().iter().map(|table| context.links.of(table)).collect::<Result<Vec<_>>>()?;
    let first = links.first().copied().or(context.links.in_use());
    Ok(first.filter(|first| !query.reads_files() && links.iter().all(|link| Arc::ptr_eq(link, first))))
}

async fn ask(link: &Arc<Link>, query: &Fragment, form: Form, context: &Context) -> Result<(Column, Batch)> {
    let mut connection = link.main().await?;
    let sql = query.render(&connection.dialect())?;
    let read = connection.prepare_read(&sql, &context.read_options).await?;
    let [column] = read.columns.as_slice() else {
        return Err(Error::failed(format_args!("a subquery must give one column, not {}", read.columns.len())));
    };
    let mut only = OnlyCell::default();
    if form == Form::Shown && matches!(column.ty, Type::Instant { .. }) {
        connection.run(&sql, &mut only).await?;
    } else {
        connection.read(&read, &mut only).await?;
    }
    Ok((column.clone(), only.finish()?))
}

/// Keeps a result of one row.
#[derive(Default)]
struct OnlyCell {
    first: Option<Batch>,
    rows: usize,
}

impl OnlyCell {
    /// A few rows too many are read to the end, since cancelling a statement can cost an open transaction.
    const PATIENCE: usize = 10_000;

    fn finish(self) -> Result<Batch> {
        self.check(1)?;
        Ok(self.first.unwrap_or_else(|| cell(Value::Null)))
    }

    fn check(&self, allowed: usize) -> Result<()> {
        if self.rows > allowed { Err(Error::failed("a subquery gave more than one row")) } else { Ok(()) }
    }
}

#[async_trait]
impl RowSink for OnlyCell {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.rows += batch.len();
        if !batch.is_empty() {
            self.first.get_or_insert(batch);
        }
        self.check(Self::PATIENCE)
    }
}
