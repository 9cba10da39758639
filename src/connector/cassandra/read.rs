//! Queries: their columns, and their pages as batches.

use scylla::deserialize::row::ColumnIterator;
use scylla::frame::response::result::ColumnSpec;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::Statement;

use super::cluster::{Cluster, consistency};
use super::pages::Pages;
use super::types::{CqlType, Definition};
use super::wire::{self, Cell};
use super::{DRIVER, json, quote, scalar, stamps};
use crate::connector::{Preserve, Read, ReadOptions, RowSink, TablePath};
use crate::error::{Error, Kind, Result};
use crate::syntax::{Select, SelectItem};
use crate::value::{Batch, Column, Value};

const SHOWN_CHARS: usize = 60;

fn types_of(specs: &[ColumnSpec<'_>]) -> Result<Vec<CqlType>> {
    specs.iter().map(|spec| CqlType::of_result(spec.typ())).collect()
}

fn columns_of(specs: &[ColumnSpec<'_>]) -> Result<Vec<Column>> {
    Ok(specs.iter().zip(types_of(specs)?).map(|(spec, ty)| Definition::new(ty).column(spec.name())).collect())
}

fn statement(cql: &str, options: &ReadOptions) -> Result<Statement> {
    let mut statement = Statement::new(cql);
    statement.set_consistency(consistency(options.consistency.as_deref())?);
    Ok(statement)
}

pub async fn prepare(cluster: &Cluster, cql: &str, options: &ReadOptions) -> Result<Read> {
    let prepared = cluster.prepare(cql).await?;
    let specs = prepared.get_current_result_set_col_specs();
    let specs = specs.get().as_slice();
    let table = specs.first().ok_or_else(|| Error::failed("the statement returns no rows"))?.table_spec();
    let path = TablePath { database: Some(table.ks_name().to_owned()), name: table.table_name().to_owned() };
    let mut read = Read::new(cql.to_owned(), columns_of(specs)?, options);
    if options.preserve.any() {
        let refuse = |error: Error| error.context("cannot preserve TTLs or writetimes");
        select_stamps(cluster, &path, &mut read).await.map_err(refuse)?;
    }
    Ok(read)
}

/// Adds `writetime()` and `ttl()` of each column outside the key, and notes in `helpers` where they start.
async fn select_stamps(cluster: &Cluster, path: &TablePath, read: &mut Read) -> Result<()> {
    let select = Select::find(&read.sql, &DRIVER.dialect).filter(|select| !select.merges_rows());
    let select = select.ok_or_else(|| Error::failed("the query does not give the table's own rows"))?;
    let table = cluster.table(path).await?.ok_or_else(|| Error::failed(format_args!("{path} stores none")))?;
    let key = table.column_names(&table.primary_key);
    let (mut items, mut extra) = (Vec::new(), Vec::new());
    for (index, column) in read.columns.iter().enumerate() {
        let name = match select.items().get(index) {
            Some(SelectItem::Expression { column: Some(name), .. }) => DRIVER.dialect.resolve(name),
            Some(SelectItem::Expression { text, .. }) => return Err(Error::failed(format!("{text} is not a column"))),
            _ => column.name.clone(),
        };
        let has_stamps = !key.contains(&name.as_str());
        read.helpers.push(has_stamps.then_some(read.columns.len() + extra.len()));
        let Preserve { writetime, ttl } = read.options.preserve;
        extra.extend((has_stamps && writetime).then(|| format!("writetime({})", quote(&name))));
        extra.extend((has_stamps && ttl).then(|| format!("ttl({})", quote(&name))));
        items.push(quote(&name));
    }
    if extra.is_empty() {
        return Err(Error::failed("Cassandra reports none for key columns, and the query selects no others"));
    }
    if table.columns.iter().any(|column| Definition::of(&column.column).is_ok_and(|column| column.is_counter())) {
        return Err(Error::failed("counters have none"));
    }
    read.sql = match select.items() {
        [SelectItem::Star { .. }] => select.with_items(&[items, extra.clone()].concat().join(", ")),
        _ => select.with_more_items(&extra.join(", ")),
    };
    read.helper_items = extra;
    cluster.prepare(&read.sql).await.map(drop)
}

/// Fetches each page while the one before it is handed on.
pub async fn read(cluster: &Cluster, read: &Read, out: &mut dyn RowSink) -> Result<()> {
    let mut pages = Pages::new(cluster, statement(&read.sql, &read.options)?);
    let mut decoder = Decoder::new(read);
    let mut next = pages.next().await?;
    while let Some(page) = next {
        (next, ()) = tokio::try_join!(pages.next(), decoder.hand_on(&page, out))?;
    }
    if decoder.saw_bare_key {
        out.notice(
            "some rows have only a key, for which Cassandra reports no TTL or writetime: they are written as new",
        );
    }
    if decoder.batch.is_empty() { Ok(()) } else { out.rows(decoder.batch).await }
}

/// Sends one page of a user's statement. A value that no `Value` holds is shown as its bytes.
pub async fn show(page: &QueryRowsResult, is_first: bool, out: &mut dyn RowSink) -> Result<()> {
    page.warnings().for_each(|warning| out.notice(warning));
    let specs = page.column_specs().as_slice();
    if is_first {
        out.begin(&columns_of(specs)?).await?;
    }
    let types = types_of(specs)?;
    let (mut batch, mut scratch, mut cells) = (Batch::new(types.len()), String::new(), Vec::new());
    for row in page.rows::<ColumnIterator<'_, '_>>().map_err(Error::failed)? {
        fill(&mut cells, row.map_err(Error::failed)?)?;
        types.iter().zip(&cells).for_each(|(ty, cell)| batch.push(shown(ty, *cell, &mut scratch)));
    }
    if batch.is_empty() { Ok(()) } else { out.rows(batch).await }
}

fn shown<'a>(ty: &CqlType, cell: Cell<'a>, scratch: &'a mut String) -> Value<'a> {
    cell.map_or(Value::Null, |bytes| scalar::decode(ty, bytes, scratch).unwrap_or(Value::Bytes(bytes)))
}

fn fill<'a>(cells: &mut Vec<Cell<'a>>, row: ColumnIterator<'a, '_>) -> Result<()> {
    cells.clear();
    for column in row {
        cells.push(column.map_err(Error::failed)?.slice.map(|slice| slice.as_slice()));
    }
    Ok(())
}

struct Decoder<'a> {
    read: &'a Read,
    types: Vec<CqlType>,
    batch: Batch,
    /// A buffer for each column, so that a row is known to be good before any of it joins the batch.
    scratch: Vec<String>,
    stamps: Vec<u8>,
    saw_bare_key: bool,
}

impl<'a> Decoder<'a> {
    fn new(read: &'a Read) -> Self {
        let batch = Batch::new(read.columns.len() + usize::from(read.options.preserve.any()));
        Self {
            read,
            types: Vec::new(),
            batch,
            scratch: vec![String::new(); read.columns.len()],
            stamps: Vec::new(),
            saw_bare_key: false,
        }
    }

    async fn hand_on(&mut self, page: &QueryRowsResult, out: &mut dyn RowSink) -> Result<()> {
        self.check_columns(page.column_specs().as_slice())?;
        let mut cells = Vec::new();
        for row in page.rows::<ColumnIterator<'_, '_>>().map_err(Error::failed)? {
            fill(&mut cells, row.map_err(Error::failed)?)?;
            if let Err(reason) = self.push(&cells) {
                let record = self.describe(&cells);
                let error = Error::new(Kind::BadRow, format_args!("{reason}, in the row {record}"));
                out.bad_record(error, &record).await?;
            }
            if self.batch.is_full() {
                out.rows(self.batch.take()).await?;
            }
        }
        Ok(())
    }

    /// An `ALTER` can change what `SELECT *` gives from one page to the next.
    fn check_columns(&mut self, specs: &[ColumnSpec<'_>]) -> Result<()> {
        self.types = types_of(specs)?;
        let (read, types) = (self.read, &self.types);
        let helpers = read.helpers.iter().flatten().count();
        let per_helper = usize::from(read.options.preserve.writetime) + usize::from(read.options.preserve.ttl);
        let is_same = |(at, column): (usize, &Column)| {
            column.name == specs[at].name() && column.native.as_ref().is_none_or(|ty| ty.name == types[at].name())
        };
        if specs.len() == read.columns.len() + helpers * per_helper && read.columns.iter().enumerate().all(is_same) {
            return Ok(());
        }
        Err(Error::failed("the table's columns changed while it was being read"))
    }

    fn push(&mut self, cells: &[Cell<'_>]) -> Result<(), String> {
        let preserves = self.read.options.preserve.any();
        if preserves {
            self.gather_stamps(cells)?;
        }
        let mut values = Vec::with_capacity(self.batch.width());
        for (at, scratch) in self.scratch.iter_mut().enumerate() {
            values.push(match cells[at] {
                None => Value::Null,
                Some(bytes) if self.read.verbatim.get(at) == Some(&true) => Value::Wire(bytes),
                Some(bytes) if self.read.options.numeric_json && !matches!(self.types[at], CqlType::Scalar(_)) => {
                    scratch.clear();
                    json::write(&self.types[at], Some(bytes), true, scratch)
                        .map_err(|reason| format!("column {}: {reason}", self.read.columns[at].name))?;
                    Value::Text(scratch)
                }
                Some(bytes) => scalar::export(&self.types[at], bytes, scratch)
                    .map_err(|reason| format!("column {}: {reason}", self.read.columns[at].name))?,
            });
        }
        values.extend(preserves.then_some(Value::Wire(&self.stamps)));
        self.batch.push_row(values);
        Ok(())
    }

    fn gather_stamps(&mut self, cells: &[Cell<'_>]) -> Result<(), String> {
        let Preserve { writetime, ttl } = self.read.options.preserve;
        let numbers = |wanted, at: usize| if wanted { stamps::numbers(&self.types[at], cells[at]) } else { Ok(vec![]) };
        self.stamps.clear();
        self.saw_bare_key |= self.read.helpers.iter().zip(cells).all(|(helper, cell)| helper.and(*cell).is_none());
        for ((helper, cell), ty) in self.read.helpers.iter().zip(cells).zip(&self.types) {
            let Some((at, bytes)) = helper.zip(*cell) else {
                stamps::put_none(&mut self.stamps);
                continue;
            };
            let mut found = [numbers(writetime, at)?, numbers(ttl, at + usize::from(writetime))?];
            if matches!(ty, CqlType::Udt { .. }) && !matches!(self.types[at], CqlType::Scalar(_)) {
                let fields = wire::split(ty, bytes)?;
                found =
                    found.map(|all| all.into_iter().zip(&fields).filter_map(|(n, field)| field.map(|_| n)).collect());
            }
            stamps::put(&found[0], &found[1], &mut self.stamps);
        }
        Ok(())
    }

    fn describe(&self, cells: &[Cell<'_>]) -> String {
        let item = |(at, column): (usize, &Column)| {
            let text = cells[at].map(|bytes| shown(&self.types[at], Some(bytes), &mut String::new()).to_text());
            format!("{} = {:.SHOWN_CHARS$}", column.name, text.as_deref().unwrap_or("NULL"))
        };
        format!("({})", self.read.columns.iter().enumerate().map(item).collect::<Vec<_>>().join(", "))
    }
}
