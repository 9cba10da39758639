//! Passes the result sets of a user's statement on for display.

use super::cell::{Encoding, ResultColumn};
use super::record::Protocol;
use super::wire::{Field, Row};
use crate::connector::RowSink;
use crate::error::Result;
use crate::value::{Batch, Column, Value};

pub struct ResultSets<'a> {
    out: &'a mut dyn RowSink,
    protocol: Protocol,
    /// The columns of the first result set, for when it has no row.
    prepared_columns: Vec<Field>,
    /// The text that replaced `ROW_COUNT()` in the statement, and so in the names of its columns.
    row_count: &'a str,
    current: Option<(Vec<Encoding>, Batch)>,
    scratch: String,
    pub has_result_set: bool,
    pub changed_rows: u64,
}

impl<'a> ResultSets<'a> {
    pub fn new(out: &'a mut dyn RowSink, protocol: Protocol, prepared_columns: Vec<Field>, row_count: &'a str) -> Self {
        Self {
            out,
            protocol,
            prepared_columns,
            row_count,
            current: None,
            scratch: String::new(),
            has_result_set: false,
            changed_rows: 0,
        }
    }

    async fn begin(&mut self, columns: &[Field]) -> Result<()> {
        let result_columns: Vec<ResultColumn> = columns.iter().map(ResultColumn::new).collect();
        let shown = columns.iter().zip(&result_columns).map(|(column, result_column)| {
            Column::new(column.name.replace(self.row_count, "ROW_COUNT()"), result_column.display_type())
        });
        self.out.begin(&shown.collect::<Vec<_>>()).await?;
        self.current = Some((
            result_columns.iter().map(|result_column| result_column.encoding).collect(),
            Batch::new(columns.len()),
        ));
        self.has_result_set = true;
        Ok(())
    }

    pub async fn push_row(&mut self, row: &Row) -> Result<()> {
        if self.current.is_none() {
            self.begin(&row.fields).await?;
        }
        let Some((encodings, batch)) = &mut self.current else { return Ok(()) };
        for (index, encoding) in encodings.iter().enumerate() {
            let value =
                row.cell(index).map(|bytes| encoding.decode_for_display(bytes, self.protocol, &mut self.scratch));
            batch.push(value.unwrap_or(Value::Null));
        }
        if batch.is_full() { self.out.rows(batch.take()).await } else { Ok(()) }
    }

    pub async fn end_result(&mut self, changed: u64) -> Result<()> {
        self.changed_rows = self.changed_rows.saturating_add(changed);
        let prepared_columns = std::mem::take(&mut self.prepared_columns);
        if !self.has_result_set && !prepared_columns.is_empty() {
            self.begin(&prepared_columns).await?;
        }
        match self.current.take() {
            Some((_, batch)) if !batch.is_empty() => self.out.rows(batch).await,
            _ => Ok(()),
        }
    }
}
