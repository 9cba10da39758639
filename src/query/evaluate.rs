//! The value of one expression. A subquery on one link is its server's to run, as written.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ScalarUDF;
use sqlparser::ast::{self, Expr};

use super::functions::{Zone, constant};
use super::prepared::{Query, Request};
use super::{Context, parse};
use crate::connector::{Link, Preserve, ReadOptions, RowSink};
use crate::error::{Error, Result};
use crate::mapping::{self, Packer};
use crate::syntax::{Fragment, LinkQuery, Piece, TableName, Usage};
use crate::value::{Batch, Column, Type, Value, parse_micros};

pub struct Evaluated {
    /// A batch of one cell.
    pub cell: Batch,
    /// The instant, where the engine gave one. The cell is then its wall clock in the run's zone.
    pub instant: Option<i64>,
    /// The cell is an instant as its server writes one.
    pub is_servers_instant: bool,
    /// The link that gave the value, or a date and time that went into it.
    pub link: Option<Arc<Link>>,
}

impl Evaluated {
    fn of(cell: Batch, link: Option<Arc<Link>>) -> Self {
        Self { cell, instant: None, is_servers_instant: false, link }
    }
}

pub async fn evaluate(expression: &Fragment, context: &Context) -> Result<Evaluated> {
    let mut rest = Rest::default();
    if let Some(query) = expression.as_subquery() {
        match on_server(&query, Wanted::Shown, context).await? {
            Some(answer) => return Ok(answer),
            None => rest.keep(&query)?,
        }
    } else {
        for piece in expression.pieces()? {
            rest.push(piece, context).await?;
        }
    }
    if let Some(cell) = literal(&parse::expression(&rest.sql)?) {
        return Ok(Evaluated::of(cell, None));
    }
    let tree = parse::query(&format!("SELECT {} AS value", rest.sql))?;
    let Rest { tables, link_queries, constants, .. } = rest;
    let request = Request { tree, written: None, tables, link_queries, constants, locked: None };
    let query = Query::plan(request, context).await?;
    let mut only = OnlyCell::default();
    query.run(&mut only).await?;
    let mut value = Evaluated::of(only.finish()?, rest.link);
    // Like `now()`, a computed moment is a wall clock in the run's zone, which every server can read.
    if let Value::Instant(micros) = value.cell.get(0, 0) {
        value.cell.set(0, 0, Value::DateTime(Zone::of(&context.clock).wall_clock(micros)?));
        value.instant = Some(micros);
    }
    Ok(value)
}

/// What is left of an expression for the engine, once the servers have answered.
#[derive(Default)]
struct Rest {
    sql: String,
    tables: Vec<TableName>,
    link_queries: Vec<LinkQuery>,
    constants: Vec<ScalarUDF>,
    /// The last link that answered with a date and time.
    link: Option<Arc<Link>>,
}

impl Rest {
    async fn push(&mut self, piece: Piece, context: &Context) -> Result<()> {
        let (query, wanted) = match piece {
            Piece::Text(text) => {
                self.sql += &text;
                return Ok(());
            }
            Piece::Subquery(query, Usage::List) => return self.keep(&query),
            Piece::Subquery(query, Usage::Scalar) => (query, Wanted::Exact),
            Piece::Subquery(query, Usage::Exists) => (query, Wanted::Exists),
        };
        let Some(answer) = on_server(&query, wanted, context).await? else { return self.keep(&query) };
        let name = format!("subquery_{}", self.constants.len() + 1);
        self.sql +=
            &if wanted == Wanted::Exists { format!("(SELECT 1 WHERE {name}() = 1) ") } else { format!("({name}()) ") };
        let is_wall_clock = match answer.cell.get(0, 0) {
            Value::Text(text) => parse_micros(text).is_some(),
            value => matches!(value, Value::DateTime(_)),
        };
        if is_wall_clock {
            self.link = answer.link;
        }
        self.constants.push(constant(&name, scalar(answer.cell, &Zone::of(&context.clock))?));
        Ok(())
    }

    fn keep(&mut self, query: &Fragment) -> Result<()> {
        self.sql += &format!("({}) ", query.render_for_engine()?);
        self.tables.extend_from_slice(query.tables());
        self.link_queries.extend(query.link_queries());
        Ok(())
    }
}

/// The value decides the type, so that a decimal has just the digits that it needs.
fn scalar(cell: Batch, zone: &Zone) -> Result<ScalarValue> {
    let data_type = match cell.get(0, 0) {
        Value::Null => return Ok(ScalarValue::Null),
        Value::Bool(_) => DataType::Boolean,
        Value::Int(_) => DataType::Int64,
        Value::Float(_) => DataType::Float32,
        Value::Double(_) => DataType::Float64,
        Value::Decimal(digits) => {
            let scale = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            mapping::decimal(digits.bytes().filter(u8::is_ascii_digit).count() as i32, scale as i32)
        }
        Value::Bytes(_) => DataType::Binary,
        Value::Date(_) => DataType::Date32,
        Value::Time(_) => mapping::TIME,
        Value::DateTime(_) | Value::ZeroDate(_) => mapping::WALL_CLOCK,
        Value::Instant(_) => mapping::instant(&zone.name),
        Value::Text(_) | Value::Wire(_) => DataType::Utf8,
    };
    let column = Column::new("1 of a subquery", mapping::value_type(&data_type)?);
    let schema = Arc::new(Schema::new(vec![Field::new("", data_type, true)]));
    Ok(ScalarValue::try_from_array(Packer::new(&[column], schema)?.pack(cell)?.column(0), 0)?)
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
enum Wanted {
    /// Its value, with an instant as the server writes it, and so reads it back.
    Shown,
    Exact,
    /// 1 if it has a row, and otherwise 0.
    Exists,
}

/// `None` leaves the query to the engine.
async fn on_server(query: &Fragment, wanted: Wanted, context: &Context) -> Result<Option<Evaluated>> {
    let Some(link) = only_link(query, context)? else { return Ok(None) };
    let mut sql = query.render(&link.main().await?.dialect())?;
    if wanted == Wanted::Exists {
        sql = link.renderer().exists(&sql);
    }
    if link.query_refusal(&sql).await?.is_some() {
        return Ok(None);
    }
    ask(link, &sql, wanted, context).await.map(Some)
}

fn only_link<'a>(query: &Fragment, context: &'a Context) -> Result<Option<&'a Arc<Link>>> {
    let links = query.tables().iter().map(|table| context.links.of(table)).collect::<Result<Vec<_>>>()?;
    let first = links.first().copied().or(context.links.in_use());
    Ok(first.filter(|first| !context.links.needs_engine(query) && links.iter().all(|link| Arc::ptr_eq(link, first))))
}

async fn ask(link: &Arc<Link>, sql: &str, wanted: Wanted, context: &Context) -> Result<Evaluated> {
    let mut connection = link.main().await?;
    // A variable has no TTL or writetime to preserve.
    let options = ReadOptions { preserve: Preserve::default(), ..context.read_options.clone() };
    let read = connection.prepare_read(sql, &options).await?;
    let [column] = read.columns.as_slice() else {
        return Err(Error::failed(format_args!("a subquery must give one column, not {}", read.columns.len())));
    };
    let mut only = OnlyCell::default();
    let is_servers_instant = wanted == Wanted::Shown && matches!(column.ty, Type::Instant { .. });
    if is_servers_instant {
        connection.run(sql, &mut only).await?;
    } else {
        connection.read(&read, &mut only).await?;
    }
    Ok(Evaluated { is_servers_instant, ..Evaluated::of(only.finish()?, Some(link.clone())) })
}

/// Keeps a result of one row.
#[derive(Default)]
struct OnlyCell {
    first: Option<Batch>,
    rows: usize,
}

impl OnlyCell {
    /// A few rows too many are read to the end, since cancelling a statement can cost an open transaction.
    const MAX_ROWS_READ: usize = 10_000;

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
        self.check(Self::MAX_ROWS_READ)
    }
}
