//! Turns the rows of a read into exact values.

use std::sync::Arc;

use super::cell::{Encoding, ResultColumn, is_exact_as_text};
use super::record::Protocol;
use super::wire::Row;
use super::zone::Zone;
use crate::connector::{Read, columns_changed};
use crate::error::{Error, Result};
use crate::value::calendar::MICROS_PER_SECOND;
use crate::value::{Batch, Column, Type, Value};

pub struct Decoder<'a> {
    read: &'a Read,
    zone: Option<Arc<Zone>>,
    /// There is one for every column that the server sends, from the first row on.
    encodings: Vec<Encoding>,
    pub protocol: Protocol,
    scratch: String,
    helper_scratch: String,
    rows: u64,
    pub saw_zero_date: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(read: &'a Read, zone: Option<Arc<Zone>>) -> Self {
        let protocol = if read.as_text { Protocol::Text } else { Protocol::Binary };
        Self {
            read,
            zone,
            encodings: Vec::new(),
            protocol,
            scratch: String::new(),
            helper_scratch: String::new(),
            rows: 0,
            saw_zero_date: false,
        }
    }

    fn check_columns(&mut self, row: &Row) -> Result<()> {
        let result_columns: Vec<_> = row.fields.iter().map(ResultColumn::new).collect();
        self.encodings = result_columns.iter().map(|column| column.encoding).collect();
        let width = self.read.columns.len() + self.read.helpers.iter().flatten().count();
        let same =
            |(column, encoding): (&Column, &Encoding)| !column.has_native_type() || encoding.decodes_to(&column.ty);
        let is_exact = !self.read.as_text || is_exact_as_text(&result_columns);
        let names = self.read.shape.iter().flat_map(|shape| &shape.columns);
        let has_names = names.zip(&*row.fields).all(|(name, field)| *name == field.name);
        let has_types = self.read.columns.iter().zip(&self.encodings).all(same);
        if self.encodings.len() != width || !is_exact || !has_names || !has_types {
            return Err(columns_changed());
        }
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, row: &Row, batch: &mut Batch) -> Result<()> {
        if self.encodings.is_empty() {
            self.check_columns(row)?;
        }
        self.rows += 1;
        let helpers = Helpers { row, encodings: &self.encodings, protocol: self.protocol };
        for (index, (column, encoding)) in self.read.columns.iter().zip(&self.encodings).enumerate() {
            let Some(bytes) = row.cell(index) else {
                batch.push(Value::Null);
                continue;
            };
            let refuse = |why: &str| Error::failed(format_args!("column {}, row {}: {why}", column.name, self.rows));
            let helper = self.read.helpers.get(index).copied().flatten();
            batch.push(match (encoding.decode(bytes, self.protocol, &mut self.scratch), &column.ty) {
                (None, _) => return Err(refuse("the value is not valid in the column's character set or type")),
                (Some(Value::Text(text)), _)
                    if helper.is_some_and(|at| text.contains('?') && helpers.is_true(at, &mut self.helper_scratch)) =>
                {
                    let first = helpers.get(0, &mut self.helper_scratch);
                    let row = format!("{} = {}", self.read.columns[0].name, first.unwrap_or(Value::Null).excerpt());
                    return Err(refuse(&format!("it holds bytes that Unicode has no character for ({row})"))
                        .with_hint(
                            "select CAST(column AS BINARY) to copy the bytes, or CONCAT(column) to replace them with ?",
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
                        refuse(&format!("{wall} is ambiguous: that hour occurs twice in the session's time zone"))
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

/// Reads a row's helper cells, which xdb added to the select list.
struct Helpers<'a> {
    row: &'a Row,
    encodings: &'a [Encoding],
    protocol: Protocol,
}

impl<'a> Helpers<'a> {
    fn get(&self, at: usize, scratch: &'a mut String) -> Option<Value<'a>> {
        self.encodings.get(at)?.decode(self.row.cell(at)?, self.protocol, scratch)
    }

    fn is_true(&self, at: usize, scratch: &'a mut String) -> bool {
        !matches!(self.get(at, scratch), None | Some(Value::Int(0)))
    }

    /// Takes the whole seconds from `UNIX_TIMESTAMP`, and the fraction from the wall clock.
    fn instant(&self, at: usize, wall: i64, scratch: &'a mut String) -> Option<i64> {
        let seconds = match self.get(at, scratch)? {
            Value::Int(seconds) => seconds,
            Value::Decimal(digits) => digits.split('.').next()?.parse().ok()?,
            _ => return None,
        };
        seconds.checked_mul(MICROS_PER_SECOND)?.checked_add(wall.rem_euclid(MICROS_PER_SECOND))
    }
}
