//! Exact reads.
//!
//! They use the binary protocol, except for stored dates and times where text is exact too: for each such cell of a
//! binary row, the driver formats an error that it does not use, which takes a third of a copy's CPU time.
//!
//! The server sends a TIMESTAMP as the session's wall clock, which cannot tell the two halves of a repeated hour
//! apart. In a zone that may have one, `UNIX_TIMESTAMP(column)` is added to the select list, and `Read::helpers`
//! says where. Where the column cannot be reached, the zone's rules convert it, and an ambiguous time is an error.
//! Text in a legacy character set gets a helper too, which tells a real `?` from one that stands for lost bytes.

use std::collections::HashMap;
use std::sync::Arc;

use sqlx::mysql::{MySqlColumn, MySqlRow};
use sqlx::{Column as _, Row as _, Statement as _};

use super::cell::{Layout, Shape, is_exact_as_text};
use super::failure::{Attempt, unless_refused};
use super::session::{Purpose, READ_UNCOMMITTED, Session};
use super::shape::input_column;
use super::statement::Statement;
use super::types;
use super::wire::{Protocol, Reply, cell};
use super::zone::Zone;
use crate::connector::{QueryShape, Read, ReadOptions, RowSink, Table, TableKind, TablePath, columns_changed};
use crate::error::{Error, Kind, Result};
use crate::syntax::{Select, SelectItem};
use crate::value::calendar::MICROS_PER_SECOND;
use crate::value::{Batch, Column, Type, Value};

struct Decoder<'a> {
    read: &'a Read,
    zone: Option<Arc<Zone>>,
    /// Of every column that the server sends. Empty until the first row.
    layouts: Vec<Layout>,
    protocol: Protocol,
    scratch: String,
    helper_scratch: String,
    rows: u64,
    saw_zero_date: bool,
}

impl Session {
    pub async fn plan_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        self.settle_for(Purpose::Own).await?;
        let described = self.wire.describe(sql).await?;
        if described.columns().is_empty() {
            return Err(Error::failed("the statement is not a query whose columns the server can describe"));
        }
        let (mut tables, mut columns, mut stored) = (HashMap::new(), Vec::new(), Vec::new());
        let mut inputs = Vec::new();
        let shapes: Vec<_> = described.columns().iter().map(Shape::of).collect();
        for (result, shape) in described.columns().iter().zip(&shapes) {
            let origin = self.origin(result, &mut tables).await?.filter(|(origin, _)| shape.layout.carries(&origin.ty));
            stored.push(origin.as_ref().is_some_and(|(_, table)| table.kind != TableKind::View));
            inputs.extend(origin.as_ref().map(|(column, table)| input_column(&table.path, column)));
            // The catalog does not know that an outer join makes a column nullable.
            let column = origin.map_or_else(|| Column::new("", shape.ty()).computed(), |(column, _)| column);
            columns.push(Column {
                name: result.name().to_owned(),
                nullable: shape.nullable || column.nullable,
                ..column
            });
        }
        let mut read = Read::new(sql.to_owned(), columns, options);
        let names = read.columns.iter().map(|column| column.name.clone()).collect();
        read.shape = Some(Arc::new(QueryShape { columns: names, inputs }));
        if self.in_transaction && self.user.isolation == READ_UNCOMMITTED {
            read.notices.push("the open transaction is READ UNCOMMITTED, so it may read rows that never commit".into());
        }
        read.is_computed = stored.contains(&false);
        read.as_text =
            !read.is_computed && shapes.iter().any(|shape| shape.layout.is_temporal()) && is_exact_as_text(&shapes);
        self.add_helpers(&mut read, &stored).await?;
        Ok(read)
    }

    /// The table's column that a result column shows.
    async fn origin<'a>(
        &mut self,
        result: &MySqlColumn,
        tables: &'a mut HashMap<Arc<str>, Option<Table>>,
    ) -> Result<Option<(Column, &'a Table)>> {
        let origin = result.origin();
        let Some(origin) = origin.table_column() else { return Ok(None) };
        if !tables.contains_key(&origin.table) {
            tables.insert(origin.table.clone(), self.table_named(&origin.table).await?);
        }
        Ok(tables
            .get(&origin.table)
            .and_then(Option::as_ref)
            .and_then(|table| Some((table.columns.get(table.column_index(&origin.name)?)?.column.clone(), table))))
    }

    /// The driver joins the database and the table with a dot, which either may hold too.
    async fn table_named(&mut self, joined: &str) -> Result<Option<Table>> {
        for (at, _) in joined.match_indices('.') {
            let path = TablePath { database: Some(joined[..at].to_owned()), name: joined[at + 1..].to_owned() };
            match self.find_table(&path).await {
                Ok(Some((table, _))) => return Ok(Some(table)),
                Err(error) if error.kind() != Kind::Failed => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    async fn add_helpers(&mut self, read: &mut Read, stored: &[bool]) -> Result<()> {
        let zone_may_repeat = self.fixed_offset().is_none();
        let helper = |column: &Column, reference: &str| match column.ty {
            Type::Instant { .. } => zone_may_repeat.then(|| format!("UNIX_TIMESTAMP({reference})")),
            Type::Text(_) => types::unreadable(column, reference),
            _ => None,
        };
        if !read.columns.iter().any(|column| helper(column, "").is_some()) {
            return Ok(());
        }
        let dialect = self.rules();
        let Some(select) = Select::find(&read.sql, &dialect).filter(|select| !select.merges_rows()) else {
            return Ok(());
        };
        // On its way through a derived table, a value may already have become a wall clock.
        let source = Statement::new(select.source().unwrap_or_default(), &dialect);
        if source.mentions("SELECT") {
            return Ok(());
        }
        let (mut helpers, mut items) = (vec![None; read.columns.len()], Vec::new());
        for (index, column) in read.columns.iter().enumerate() {
            let reference = reference(select.items(), index, read.columns.len(), &dialect.quote_name(&column.name));
            let is_reachable = stored[index] || !is_instant(column);
            if let Some(item) = reference.filter(|_| is_reachable).and_then(|reference| helper(column, &reference)) {
                helpers[index] = Some(read.columns.len() + items.len());
                items.push(item);
            }
        }
        let sql = select.with_more_items(&items.join(", "));
        // A name that two joined tables share is refused here.
        if !items.is_empty() && unless_refused(self.wire.describe(&sql).await)?.is_some() {
            read.sql = sql;
            read.helpers = helpers;
            read.helper_items = items;
        }
        Ok(())
    }

    /// xdb's own settings must be applied.
    pub async fn stream(&mut self, read: &Read, out: &mut dyn RowSink) -> Attempt<()> {
        let mut decoder = Decoder::new(read);
        // With helpers too: a key literal made from one of these rows has to know the repeated hours.
        if read.columns.iter().any(is_instant) {
            decoder.zone = Some(self.zone().await?);
        }
        let mut batch = Batch::new(read.columns.len());
        let mut replies = self.wire.send(&read.sql, decoder.protocol)?;
        while let Some(reply) = replies.next().await? {
            let Reply::Row(row) = reply else { continue };
            let mut passed = decoder.push(&row, &mut batch);
            drop(row);
            if passed.is_ok() && batch.is_full() {
                passed = out.rows(batch.take()).await;
            }
            if let Err(error) = passed {
                replies.abandon().await;
                self.wire.absorb_cancellation().await;
                return Err(error.into());
            }
        }
        drop(replies);
        // With no row, the decoder has not seen whether the first column is still a short one.
        if read.as_text && decoder.rows == 0 {
            self.check_end_of_text().await?;
        }
        self.report_warnings(read, decoder.saw_zero_date, out).await?;
        if !batch.is_empty() {
            out.rows(batch).await?;
        }
        Ok(())
    }
}

fn is_instant(column: &Column) -> bool {
    matches!(column.ty, Type::Instant { .. })
}

/// How to name the result's column number `index` again, if the select list shows it as it is stored.
fn reference(items: &[SelectItem], index: usize, width: usize, quoted_name: &str) -> Option<String> {
    let is_star = |item: &&SelectItem| matches!(item, SelectItem::Star { .. });
    let before = items.iter().take_while(|item| !is_star(item)).count();
    let after = items.iter().rev().take_while(|item| !is_star(item)).count();
    let item = match index {
        _ if index < before => items.get(index)?,
        _ if width - index <= after => items.get(items.len() - (width - index))?,
        _ if before + after + 1 == items.len() => items.get(before)?,
        // Somewhere among several stars. The bare name is right unless it is ambiguous, or could be an alias.
        _ if items.get(before..items.len() - after)?.iter().all(|item| is_star(&item)) => {
            &SelectItem::Star { qualifier: None }
        }
        _ => return None,
    };
    match item {
        SelectItem::Star { qualifier: Some(table) } => Some(format!("{table}.{quoted_name}")),
        SelectItem::Star { qualifier: None } => Some(quoted_name.to_owned()),
        SelectItem::Expression { text, column } => column.as_ref().map(|_| text.clone()),
    }
}

impl<'a> Decoder<'a> {
    fn new(read: &'a Read) -> Self {
        let protocol = if read.as_text { Protocol::Text } else { Protocol::Binary };
        let (layouts, scratch, helper_scratch) = Default::default();
        Self { read, zone: None, layouts, protocol, scratch, helper_scratch, rows: 0, saw_zero_date: false }
    }

    fn start(&mut self, row: &MySqlRow) -> Result<()> {
        let shapes: Vec<_> = row.columns().iter().map(Shape::of).collect();
        self.layouts = shapes.iter().map(|shape| shape.layout).collect();
        let width = self.read.columns.len() + self.read.helpers.iter().flatten().count();
        let same = |(column, layout): (&Column, &Layout)| !column.has_native_type() || layout.carries(&column.ty);
        let is_exact = !self.read.as_text || is_exact_as_text(&shapes);
        let names = self.read.shape.iter().flat_map(|shape| &shape.columns);
        let has_names = names.zip(row.columns()).all(|(name, column)| name == column.name());
        let has_types = self.read.columns.iter().zip(&self.layouts).all(same);
        if self.layouts.len() != width || !is_exact || !has_names || !has_types {
            return Err(columns_changed());
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, row: &MySqlRow, batch: &mut Batch) -> Result<()> {
        if self.layouts.is_empty() {
            self.start(row)?;
        }
        self.rows += 1;
        let helpers = Helpers { row, layouts: &self.layouts, protocol: self.protocol };
        for (index, (column, layout)) in self.read.columns.iter().zip(&self.layouts).enumerate() {
            let Some(bytes) = cell(row, index) else {
                batch.push(Value::Null);
                continue;
            };
            let refuse = |why: &str| Error::failed(format_args!("column {}, row {}: {why}", column.name, self.rows));
            let helper = self.read.helpers.get(index).copied().flatten();
            batch.push(match (layout.decode(bytes, self.protocol, &mut self.scratch), &column.ty) {
                (None, _) => return Err(refuse("the value is not valid in the column's character set or type")),
                (Some(Value::Text(text)), _)
                    if helper.is_some_and(|at| text.contains('?') && helpers.is_true(at, &mut self.helper_scratch)) =>
                {
                    let first = helpers.get(0, &mut self.helper_scratch);
                    let row = format!("{} = {}", self.read.columns[0].name, first.unwrap_or(Value::Null).excerpt());
                    return Err(refuse(&format!("it holds bytes that Unicode has no character for ({row})"))
                        .with_hint(
                            "select CAST(column AS BINARY) for the bytes, or CONCAT(column) for a ? in their place",
                        ));
                }
                // PAD_CHAR_TO_FULL_LENGTH leaves the padding on.
                (Some(Value::Text(text)), Type::Text(ty)) if ty.padded => Value::Text(text.trim_end_matches(' ')),
                (Some(Value::DateTime(wall)), Type::Instant { .. }) => {
                    let instant = match helper {
                        Some(at) => helpers.instant(at, wall, &mut self.helper_scratch),
                        None => self.zone.as_ref().and_then(|zone| zone.instant(wall)),
                    };
                    Value::Instant(instant.ok_or_else(|| {
                        let wall = Value::DateTime(wall).to_text();
                        refuse(&format!("{wall} is ambiguous: the clock of the session's time zone repeats that hour"))
                            .with_hint(
                                "select the column straight from its table, or set the link's time_zone to '+00:00'",
                            )
                    })?)
                }
                (Some(value @ Value::ZeroDate(_)), _) => {
                    self.saw_zero_date = true;
                    value
                }
                (Some(value), _) => value,
            });
        }
        Ok(())
    }
}

/// A row, for the cells that explain its other ones.
struct Helpers<'a> {
    row: &'a MySqlRow,
    layouts: &'a [Layout],
    protocol: Protocol,
}

impl<'a> Helpers<'a> {
    fn get(&self, at: usize, scratch: &'a mut String) -> Option<Value<'a>> {
        self.layouts.get(at)?.decode(cell(self.row, at)?, self.protocol, scratch)
    }

    fn is_true(&self, at: usize, scratch: &'a mut String) -> bool {
        !matches!(self.get(at, scratch), None | Some(Value::Int(0)))
    }

    /// The whole seconds from `UNIX_TIMESTAMP`, and the fraction from the wall clock.
    fn instant(&self, at: usize, wall: i64, scratch: &'a mut String) -> Option<i64> {
        let seconds = match self.get(at, scratch)? {
            Value::Int(seconds) => seconds,
            Value::Decimal(digits) => digits.split('.').next()?.parse().ok()?,
            _ => return None,
        };
        seconds.checked_mul(MICROS_PER_SECOND)?.checked_add(wall.rem_euclid(MICROS_PER_SECOND))
    }
}
