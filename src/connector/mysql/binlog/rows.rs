//! Decodes the events that hold rows.

use std::collections::HashMap;

use super::event::{Event, PARTIAL_UPDATE, inflate};
use super::json::JsonWriter;
use super::layout::{Content, Layout, TableMap};
use crate::connector::change_log::{LogError, LoggedTable, RowChanges, RowKind, Unread, needs_recopy};
use crate::connector::mysql::wire::read_length;
use crate::error::Error;
use crate::value::{Batch, Column, Type, Value};

const NO_FOREIGN_KEY_CHECKS: u64 = 0x02;
/// From MySQL 9.6 on, the rows that a foreign key changes are in the log too.
const LOGS_CASCADES: u64 = 0x10;

type EventParts<'a> = (u64, [&'a [u8]; 2], &'a [u8]);

/// What a kind of event holds.
#[derive(Clone, Copy)]
pub struct RowsFormat {
    kind: RowKind,
    has_extra_header: bool,
    is_compressed: bool,
}

/// A cell whose text the server has to give.
pub struct ForeignText {
    pub row: usize,
    pub column: usize,
    pub expression: String,
}

pub struct RowDecoder {
    tables: Vec<MappedTable>,
    /// The table that each id stands for, within one transaction.
    ids: HashMap<u64, usize>,
    pub marks_doubles: bool,
    scratch: String,
    padded: Vec<u8>,
}

struct MappedTable {
    logged: LoggedTable,
    /// The last table map, from which the next two come.
    signature: Vec<u8>,
    /// The server may log hidden columns after the table's own.
    layouts: Vec<Layout>,
    contents: Vec<Content>,
}

impl RowsFormat {
    pub fn of(event_kind: u8) -> Option<Self> {
        let (first, has_extra_header, is_compressed) = match event_kind {
            23..=25 => (23, false, false),
            30..=32 => (30, true, false),
            166..=168 => (166, false, true),
            169..=171 => (169, true, true),
            PARTIAL_UPDATE => (PARTIAL_UPDATE - 1, true, false),
            _ => return None,
        };
        let kind = [RowKind::Insert, RowKind::Update, RowKind::Delete][usize::from(event_kind - first)];
        Some(Self { kind, has_extra_header, is_compressed })
    }
}

pub fn table_id(event: Event<'_>) -> Option<u64> {
    Unread(event.body).little(6)
}

impl RowDecoder {
    pub fn new(tables: &[LoggedTable]) -> Self {
        let unmapped = |logged: &LoggedTable| MappedTable {
            logged: logged.clone(),
            signature: Vec::new(),
            layouts: Vec::new(),
            contents: Vec::new(),
        };
        Self {
            tables: tables.iter().map(unmapped).collect(),
            ids: HashMap::new(),
            marks_doubles: true,
            scratch: String::new(),
            padded: Vec::new(),
        }
    }

    pub fn forget_ids(&mut self) {
        self.ids.clear();
    }

    pub fn map(&mut self, index: usize, map: &TableMap<'_>) -> Result<(), LogError> {
        self.ids.insert(map.id, index);
        let table = &mut self.tables[index];
        if table.signature == map.signature() && !table.layouts.is_empty() {
            return Ok(());
        }
        let LoggedTable { name, columns, .. } = &table.logged;
        let unknown = || Error::failed(format_args!("table {name} has a column that xdb cannot decode from the log"));
        let layouts = map.layouts().ok_or_else(unknown)?;
        let misfit =
            columns.iter().enumerate().find(|(at, column)| !layouts.get(*at).is_some_and(|it| it.fits(&column.ty)));
        if let Some((_, column)) = misfit {
            let reason = format!("in the log, column {} of {name} is not what it was when it was copied", column.name);
            return Err(LogError::altered(vec![index], reason));
        }
        table.contents = columns.iter().map(Content::of).collect::<Option<_>>().ok_or_else(unknown)?;
        (table.signature, table.layouts) = (map.signature().to_vec(), layouts);
        Ok(())
    }

    /// Returns `None` for a table that has not been mapped.
    pub fn decode(
        &mut self,
        event: Event<'_>,
        format: RowsFormat,
    ) -> Result<Option<(RowChanges, Vec<ForeignText>)>, Error> {
        let Some(&index) = table_id(event).and_then(|id| self.ids.get(&id)) else { return Ok(None) };
        let mut changes = RowChanges::new(index, format.kind, self.tables[index].logged.columns.len());
        let mut foreign = Vec::new();
        let decoded = self.decode_rows(event, format, &mut changes, &mut foreign);
        decoded.map_err(|error| needs_recopy(&self.tables[index].logged.name, error))?;
        Ok(Some((changes, foreign)))
    }

    fn decode_rows(
        &mut self,
        event: Event<'_>,
        format: RowsFormat,
        changes: &mut RowChanges,
        foreign: &mut Vec<ForeignText>,
    ) -> Result<(), Error> {
        if event.header.kind == PARTIAL_UPDATE {
            let error = Error::failed("a session logged only the changed part of a JSON value");
            return Err(error.with_hint("keep binlog_row_value_options empty in every session"));
        }
        let table = &self.tables[changes.table];
        let (flags, present, rows) = split(event.body, format, table.layouts.len()).ok_or_else(malformed)?;
        changes.cascades = flags & (NO_FOREIGN_KEY_CHECKS | LOGS_CASCADES) == 0;
        if (0..table.logged.columns.len()).any(|column| present.iter().any(|it| !is_set(it, column))) {
            let error = Error::failed("a session logged only some columns of a row");
            return Err(error.with_hint("keep binlog_row_image = 'FULL' in every session"));
        }
        let inflated = if format.is_compressed { Some(inflate(rows).ok_or_else(malformed)?) } else { None };
        let mut rest = Unread(inflated.as_deref().unwrap_or(rows));
        while !rest.is_empty() {
            let unread = rest.0.len();
            for present in &present[..if format.kind == RowKind::Update { 2 } else { 1 }] {
                self.decode_row(changes.table, present, &mut rest, &mut changes.rows, foreign)?;
            }
            if rest.0.len() == unread {
                return Err(malformed());
            }
        }
        Ok(())
    }

    fn decode_row(
        &mut self,
        table: usize,
        present: &[u8],
        rest: &mut Unread<'_>,
        out: &mut Batch,
        foreign: &mut Vec<ForeignText>,
    ) -> Result<(), Error> {
        let MappedTable { logged, layouts, contents, .. } = &self.tables[table];
        let count = (0..layouts.len()).filter(|column| is_set(present, *column)).count();
        let nulls = rest.take(count.div_ceil(8)).ok_or_else(malformed)?;
        let (row, mut position) = (out.len(), 0);
        for (at, layout) in layouts.iter().enumerate() {
            let has_value = is_set(present, at) && !is_set(nulls, position);
            position += usize::from(is_set(present, at));
            let bytes = if has_value { Some(layout.take(rest).ok_or_else(malformed)?) } else { None };
            let Some(column) = logged.columns.get(at) else { continue };
            let Some(bytes) = bytes else {
                out.push(Value::Null);
                continue;
            };
            let value = match (layout, &contents[at]) {
                (Layout::Json(_), _) => {
                    JsonWriter::write(bytes, self.marks_doubles, &mut self.scratch).map(Value::Text)
                }
                (Layout::String(_), content) if let Some(expression) = content.expression(bytes) => {
                    foreign.push(ForeignText { row, column: at, expression });
                    Some(Value::Null)
                }
                (Layout::String(_), content) => string(bytes, content, column, &mut self.scratch, &mut self.padded),
                _ => layout.decode(bytes, &column.ty, &mut self.scratch),
            };
            out.push(value.ok_or_else(|| invalid(column))?);
        }
        Ok(())
    }

    pub fn table(&self, index: usize) -> &LoggedTable {
        &self.tables[index].logged
    }
}

/// Returns the event's flags, the columns that its old and new rows have, and its rows.
fn split(body: &[u8], format: RowsFormat, width: usize) -> Option<EventParts<'_>> {
    let mut rest = Unread(body.get(6..)?);
    let flags = rest.little(2)?;
    if format.has_extra_header {
        let length = rest.little(2)?.checked_sub(2)?;
        rest.take(length as usize)?;
    }
    (read_length(&mut rest)? == width as u64).then_some(())?;
    let first = rest.take(width.div_ceil(8))?;
    let second = if format.kind == RowKind::Update { rest.take(first.len())? } else { first };
    Some((flags, [first, second], rest.0))
}

#[inline]
fn is_set(bits: &[u8], at: usize) -> bool {
    bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}

fn string<'a>(
    bytes: &'a [u8],
    content: &Content,
    column: &Column,
    scratch: &'a mut String,
    padded: &'a mut Vec<u8>,
) -> Option<Value<'a>> {
    let mut pad_to = |length: usize| {
        bytes.clone_into(padded);
        padded.resize(length.max(bytes.len()), 0);
    };
    let text = match content {
        Content::Bytes { padded_to } if bytes.len() >= *padded_to => return Some(Value::Bytes(bytes)),
        Content::Bytes { padded_to } => {
            pad_to(*padded_to);
            return Some(Value::Bytes(padded));
        }
        Content::Uuid => {
            pad_to(16);
            *scratch = uuid::Uuid::from_slice(padded).ok()?.to_string();
            scratch
        }
        Content::Latin1 if !bytes.is_ascii() => {
            *scratch = encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned();
            scratch
        }
        Content::Ascii if !bytes.is_ascii() => return None,
        _ => str::from_utf8(bytes).ok()?,
    };
    Some(without_padding(text, column))
}

#[inline]
pub fn without_padding<'a>(text: &'a str, column: &Column) -> Value<'a> {
    Value::Text(if matches!(&column.ty, Type::Text(ty) if ty.padded) { text.trim_end_matches(' ') } else { text })
}

pub fn invalid(column: &Column) -> Error {
    Error::failed(format_args!(
        "column {}: a logged value is not valid in the column's character set or type",
        column.name
    ))
}

fn malformed() -> Error {
    Error::failed("an event in the log does not have the form of this table's rows")
}
