//! Turns a row into bound statements: one, or under `preserve` one for each TTL and writetime among its cells.

use std::hash::{DefaultHasher, Hash, Hasher};

use scylla::serialize::SerializationError;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;

use super::cell_groups::{self, CellGroup};
use super::cell_metadata::CellMetadata;
use super::encoded_row::EncodedRow;
use super::wire::{self, Cell};
use super::write_layout::{BindMarker, Role, StatementKind};
use crate::value::Value;

const UNSET: i32 = -2;
/// This length is xdb's own, not the protocol's. A timestamp follows it, which goes up by one with each attempt.
const TIMESTAMP_PER_ATTEMPT: i32 = -3;
/// The server adds about this many bytes for each cell when it measures a batch.
const CELL_OVERHEAD: usize = 20;

pub struct BoundStatement {
    /// This is an index into the layout's statements.
    pub statement: usize,
    values: Vec<u8>,
}

pub struct BoundRow {
    pub statements: Vec<BoundStatement>,
    pub key_hash: u64,
    /// This estimates the bytes that the row counts for in a batch.
    pub size: usize,
}

/// A statement's values, for the attempt with this number.
pub struct Attempt<'a> {
    pub bound: &'a BoundStatement,
    pub number: i64,
}

/// `row` is the buffer in which `values` are encoded. `now` is a timestamp that no other row has.
pub fn bind<'v>(
    row: &mut EncodedRow<'_>,
    values: impl Iterator<Item = Value<'v>> + Clone,
    now: i64,
) -> Result<BoundRow, String> {
    row.encode(values.clone())?;
    let kind = row.check_key()?;
    let statements = if row.layout.options.preserve.any() {
        let groups = cell_groups::group(row, kind, &values.collect::<Vec<_>>())?;
        groups
            .iter()
            .map(|group| bind_statement(row, group.kind, group.metadata, now, Some(group)))
            .collect::<Result<_, _>>()?
    } else {
        let metadata = CellMetadata { writetime: row_writetime(row, values)?, ttl: 0 };
        vec![bind_statement(row, kind, metadata, now, None)?]
    };
    let mut hasher = DefaultHasher::new();
    row.indexes(Role::is_key).for_each(|at| row.cell(at).hash(&mut hasher));
    let size = statements.iter().map(|bound| bound.values.len()).sum::<usize>() + CELL_OVERHEAD * row.width();
    Ok(BoundRow { statements, key_hash: hasher.finish(), size })
}

/// Returns the writetime that follows the row's cells, if there is one. A row whose writetime is NULL is written like a
/// new row.
fn row_writetime<'v>(row: &EncodedRow<'_>, mut values: impl Iterator<Item = Value<'v>>) -> Result<Option<i64>, String> {
    if !row.layout.options.row_writetimes {
        return Ok(None);
    }
    let parse = |value: Value<'_>| {
        value
            .to_text()
            .parse()
            .map_err(|_| format!("the writetime {} is not a whole number of microseconds", value.excerpt()))
    };
    values.nth(row.width()).filter(|value| !value.is_null()).map(parse).transpose()
}

/// Without a `group`, the statement writes every cell.
fn bind_statement(
    row: &EncodedRow<'_>,
    kind: StatementKind,
    metadata: CellMetadata,
    now: i64,
    group: Option<&CellGroup>,
) -> Result<BoundStatement, String> {
    let statement =
        *row.layout.statement_indexes.get(&kind).ok_or("xdb prepared no statement that can write this row")?;
    let markers = &row.layout.statements[statement].markers;
    let mut values = Vec::with_capacity(row.byte_count() + 4 * markers.len() + 12);
    for marker in markers {
        match *marker {
            BindMarker::Cell(at) => match bound_cell(row, at, group) {
                Some(cell) => wire::put_cell(cell, &mut values),
                None => values.extend(UNSET.to_be_bytes()),
            },
            BindMarker::Ttl => wire::put_cell(Some(&metadata.ttl.to_be_bytes()), &mut values),
            BindMarker::Timestamp => match metadata.writetime {
                Some(time) => wire::put_cell(Some(&time.to_be_bytes()), &mut values),
                None => values.extend(TIMESTAMP_PER_ATTEMPT.to_be_bytes().iter().chain(&now.to_be_bytes())),
            },
        }
    }
    Ok(BoundStatement { statement, values })
}

/// Returns `None` to leave the column unset.
fn bound_cell<'a>(row: &'a EncodedRow<'_>, at: usize, group: Option<&'a CellGroup>) -> Option<Cell<'a>> {
    let cell = match group {
        Some(group) if !row.layout.targets[at].role.is_key() => {
            group.cells.iter().find(|cell| cell.index == at)?.elements.as_deref().or(row.cell(at))
        }
        _ => row.cell(at),
    };
    if cell.is_none() && row.layout.options.unset_nulls { None } else { Some(cell) }
}

impl SerializeRow for Attempt<'_> {
    fn serialize(&self, _: &RowSerializationContext<'_>, writer: &mut RowWriter) -> Result<(), SerializationError> {
        let mut rest = self.bound.values.as_slice();
        while let Some(len) = wire::take(&mut rest).map(i32::from_be_bytes) {
            let cell = writer.make_cell_writer();
            let written = match len {
                wire::NULL => Ok(cell.set_null()),
                UNSET => Ok(cell.set_unset()),
                TIMESTAMP_PER_ATTEMPT => {
                    let first = wire::take(&mut rest).map_or(0, i64::from_be_bytes);
                    cell.set_value(&(first + self.number).to_be_bytes())
                }
                _ => cell.set_value(rest.split_off(..len as usize).unwrap_or_default()),
            };
            written.map_err(SerializationError::new)?;
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        false
    }
}
