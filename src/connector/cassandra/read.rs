//! Exact reads: a query's columns, and its pages as batches.

use scylla::deserialize::row::ColumnIterator;
use scylla::frame::response::result::ColumnSpec;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::Statement;

use super::cluster::{Cluster, consistency};
use super::definition::Definition;
use super::dialect::{DIALECT, quote};
use super::json::{self, Notation};
use super::pages::Pages;
use super::types::CqlType;
use super::wire::{self, Cell};
use super::{cell, cell_metadata, version};
use crate::connector::{Preserve, Read, ReadOptions, RowSink, TablePath};
use crate::error::{Error, Kind, Result};
use crate::syntax::{Select, SelectItem};
use crate::value::{Batch, Column, Value};

const SHOWN_CHARS: usize = 60;

pub fn types_of(specs: &[ColumnSpec<'_>]) -> Result<Vec<CqlType>> {
    specs.iter().map(|spec| CqlType::of_result(spec.typ())).collect()
}

pub fn columns_of(specs: &[ColumnSpec<'_>]) -> Result<Vec<Column>> {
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
        select_cell_metadata(cluster, &path, &mut read).await.map_err(refuse)?;
    }
    Ok(read)
}

/// Adds `writetime()` and `ttl()` of each column outside the key, and notes in `helpers` where they start.
async fn select_cell_metadata(cluster: &Cluster, path: &TablePath, read: &mut Read) -> Result<()> {
    let select = Select::find(&read.sql, &DIALECT).filter(|select| !select.merges_rows());
    let select = select.ok_or_else(|| Error::failed("the query must be a SELECT without DISTINCT or GROUP BY"))?;
    let table = cluster
        .table(path)
        .await?
        .ok_or_else(|| Error::failed(format_args!("{path} is not an ordinary table, so it stores none")))?;
    let key = table.column_names(&table.primary_key);
    let mut items = Vec::new();
    let mut extra = Vec::new();
    let mut non_frozen = Vec::new();
    for (index, column) in read.columns.iter().enumerate() {
        let name = match select.items().get(index) {
            Some(SelectItem::Expression { column: Some(name), .. }) => DIALECT.resolve(name),
            Some(SelectItem::Expression { text, .. }) => {
                return Err(Error::failed(format!("{text} is not a column, and only columns have them")));
            }
            _ => column.name.clone(),
        };
        let has_metadata = !key.contains(&name.as_str());
        read.helpers.push(has_metadata.then_some(read.columns.len() + extra.len()));
        let stored = table.columns.iter().find(|stored| stored.column.name == name);
        if stored.is_some_and(|stored| Definition::of(&stored.column).is_ok_and(|it| it.is_multi_cell())) {
            non_frozen.push(name.clone());
        }
        let Preserve { writetime, ttl } = read.options.preserve;
        if has_metadata && writetime {
            extra.push(format!("writetime({})", quote(&name)));
        }
        if has_metadata && ttl {
            extra.push(format!("ttl({})", quote(&name)));
        }
        items.push(quote(&name));
    }
    if extra.is_empty() {
        return Err(Error::failed("the query selects only key columns, and Cassandra reports none for those"));
    }
    if Definition::is_counter_table(&table) {
        return Err(Error::failed(format_args!("{path} is a counter table, and counters have none")));
    }
    if !non_frozen.is_empty() {
        version::check_element_metadata(cluster, &non_frozen).await?;
    }
    read.sql = match select.items() {
        [SelectItem::Star { .. }] => select.with_items(&[items, extra.clone()].concat().join(", ")),
        _ => select.with_more_items(&extra.join(", ")),
    };
    read.helper_items = extra;
    cluster.prepare(&read.sql).await.map(drop)
}

/// Fetches each page while the one before it is sent to `out`.
pub async fn read(cluster: &Cluster, read: &Read, out: &mut dyn RowSink) -> Result<()> {
    let mut pages = Pages::new(cluster, statement(&read.sql, &read.options)?);
    let mut decoder = Decoder::new(read);
    let mut next = pages.next().await?;
    while let Some(page) = next {
        next = tokio::try_join!(pages.next(), decoder.send_page(&page, out))?.0;
    }
    if decoder.saw_key_only_row {
        out.notice(
            "some rows have only a key, for which Cassandra reports no TTL or writetime, so they are written like new rows",
        );
    }
    if decoder.batch.is_empty() { Ok(()) } else { out.rows(decoder.batch).await }
}

pub fn collect_cells<'a>(cells: &mut Vec<Cell<'a>>, row: ColumnIterator<'a, '_>) -> Result<()> {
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
    /// Each column has its own buffer, so that a row is known to be good before any of it joins the batch.
    scratch: Vec<String>,
    metadata: Vec<u8>,
    saw_key_only_row: bool,
}

impl<'a> Decoder<'a> {
    fn new(read: &'a Read) -> Self {
        let batch = Batch::new(read.columns.len() + usize::from(read.options.preserve.any()));
        Self {
            read,
            types: Vec::new(),
            batch,
            scratch: vec![String::new(); read.columns.len()],
            metadata: Vec::new(),
            saw_key_only_row: false,
        }
    }

    async fn send_page(&mut self, page: &QueryRowsResult, out: &mut dyn RowSink) -> Result<()> {
        self.check_columns(page.column_specs().as_slice())?;
        let mut cells = Vec::new();
        for row in page.rows::<ColumnIterator<'_, '_>>().map_err(Error::failed)? {
            collect_cells(&mut cells, row.map_err(Error::failed)?)?;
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
        let read = self.read;
        let types = &self.types;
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
            self.collect_metadata(cells)?;
        }
        let mut values = Vec::with_capacity(self.batch.width());
        for (at, scratch) in self.scratch.iter_mut().enumerate() {
            values.push(match cells[at] {
                None => Value::Null,
                Some(bytes) if self.read.verbatim.get(at) == Some(&true) => Value::Wire(bytes),
                Some(bytes) if self.read.options.numeric_json && !matches!(self.types[at], CqlType::Scalar(_)) => {
                    scratch.clear();
                    json::write(&self.types[at], Some(bytes), Notation::Numeric, scratch)
                        .map_err(|reason| format!("column {}: {reason}", self.read.columns[at].name))?;
                    Value::Text(scratch)
                }
                Some(bytes) => cell::export(&self.types[at], bytes, scratch)
                    .map_err(|reason| format!("column {}: {reason}", self.read.columns[at].name))?,
            });
        }
        if preserves {
            values.push(Value::Wire(&self.metadata));
        }
        self.batch.push_row(values);
        Ok(())
    }

    fn collect_metadata(&mut self, cells: &[Cell<'_>]) -> Result<(), String> {
        let Preserve { writetime, ttl } = self.read.options.preserve;
        let numbers =
            |wanted, at: usize| if wanted { cell_metadata::numbers(&self.types[at], cells[at]) } else { Ok(vec![]) };
        self.metadata.clear();
        self.saw_key_only_row |= self.read.helpers.iter().zip(cells).all(|(helper, cell)| helper.and(*cell).is_none());
        for ((helper, cell), ty) in self.read.helpers.iter().zip(cells).zip(&self.types) {
            let Some((at, bytes)) = helper.zip(*cell) else {
                cell_metadata::put_none(&mut self.metadata);
                continue;
            };
            let mut found = [numbers(writetime, at)?, numbers(ttl, at + usize::from(writetime))?];
            if matches!(ty, CqlType::Udt { .. }) && !matches!(self.types[at], CqlType::Scalar(_)) {
                let fields = wire::split(ty, bytes)?;
                found =
                    found.map(|all| all.into_iter().zip(&fields).filter_map(|(n, field)| field.map(|_| n)).collect());
            }
            cell_metadata::put(&found[0], &found[1], &mut self.metadata);
        }
        Ok(())
    }

    fn describe(&self, cells: &[Cell<'_>]) -> String {
        let item = |(at, column): (usize, &Column)| {
            let text =
                cells[at].map(|bytes| cell::for_display(&self.types[at], Some(bytes), &mut String::new()).to_text());
            format!("{} = {:.SHOWN_CHARS$}", column.name, text.as_deref().unwrap_or("NULL"))
        };
        format!("({})", self.read.columns.iter().enumerate().map(item).collect::<Vec<_>>().join(", "))
    }
}
