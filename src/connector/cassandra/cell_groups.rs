//! Under `preserve`, sorts a row's cells into groups that share a TTL and a writetime, because one statement can set
//! only one of each.

use super::cell_metadata::{self, CellMetadata};
use super::encoded_row::EncodedRow;
use super::types::CqlType;
use super::wire;
use super::write_layout::{Role, StatementKind};
use crate::value::Value;

/// The cells of a row that one statement writes.
pub struct CellGroup {
    pub kind: StatementKind,
    pub metadata: CellMetadata,
    pub cells: Vec<GroupedCell>,
}

pub struct GroupedCell {
    pub index: usize,
    /// If the group has only some of the cell's elements, they are written in place of its whole value.
    pub elements: Option<Vec<u8>>,
}

/// The row marker goes with the cell that lives longest, so the row expires when its last cell does. A NULL, whose
/// writetime cannot be read, takes that of the row's newest cell.
pub fn group(row: &EncodedRow<'_>, kind: StatementKind, values: &[Value<'_>]) -> Result<Vec<CellGroup>, String> {
    let metadata = source_metadata(row, values)?;
    let of_role = |role| row.indexes(move |other| other == role).flat_map(|at| &metadata[at]);
    let row_marker = of_role(Role::Regular).copied().max_by_key(CellMetadata::expiry_order).unwrap_or_default();
    let newest = of_role(Role::Regular).chain(of_role(Role::Static)).filter_map(|entry| entry.writetime).max();
    let mut grouper = Grouper { row, groups: Vec::new() };
    if kind == StatementKind::Insert {
        grouper.groups.push(CellGroup { kind, metadata: row_marker, cells: Vec::new() });
    }
    for at in row.indexes(|role| role == Role::Static || (role == Role::Regular && kind == StatementKind::Insert)) {
        let target = &row.layout.targets[at];
        let definition = &target.definition;
        // A non-frozen list cannot keep its writetime: see `WriteLayout::non_frozen_lists`.
        let kept = |entry: CellMetadata| {
            if definition.is_non_frozen_list() { CellMetadata { writetime: None, ..entry } } else { entry }
        };
        match metadata[at].as_slice() {
            [] if row.cell(at).is_some() => grouper.assign_whole(at, kept(row_marker)),
            [] if row.layout.options.unset_nulls => {}
            [] => {
                // Setting a collection deletes what is older than its timestamp, not what is as old.
                let writetime = newest.map(|time| time.saturating_add(definition.is_multi_cell().into()));
                grouper.assign_whole(at, kept(CellMetadata { writetime, ..row_marker }));
            }
            [first, rest @ ..] if rest.iter().all(|entry| kept(*entry) == kept(*first)) => {
                grouper.assign_whole(at, kept(*first));
            }
            several if definition.is_multi_cell() && matches!(values[at], Value::Wire(_)) => {
                grouper.assign_elements(at, &several.iter().copied().map(kept).collect::<Vec<_>>())?;
            }
            _ => {
                return Err(format!(
                    "column {}: its elements differ in TTL or writetime; to preserve those, the destination column must be non-frozen and of the same type",
                    target.name
                ));
            }
        }
    }
    Ok(grouper.groups)
}

/// Returns the metadata of each cell's elements. A UDT's NULL fields have none.
fn source_metadata(row: &EncodedRow<'_>, values: &[Value<'_>]) -> Result<Vec<Vec<CellMetadata>>, String> {
    let missing = "the source reports no TTLs or writetimes";
    let Some(Value::Wire(mut bytes)) = values.get(row.width()).copied() else { return Err(missing.to_owned()) };
    Ok((0..row.width()).map(|_| cell_metadata::take(&mut bytes)).collect::<Option<_>>().ok_or(missing)?)
}

struct Grouper<'a> {
    row: &'a EncodedRow<'a>,
    groups: Vec<CellGroup>,
}

impl Grouper<'_> {
    fn assign_whole(&mut self, index: usize, metadata: CellMetadata) {
        self.assign(GroupedCell { index, elements: None }, metadata);
    }

    /// Adds the cell to the statement that overwrites cells with this TTL and writetime.
    fn assign(&mut self, cell: GroupedCell, metadata: CellMetadata) {
        let is_static = self.row.layout.targets[cell.index].role == Role::Static;
        let kind = if is_static { StatementKind::StaticsOnly } else { StatementKind::Update };
        let can_write = |group: &CellGroup| group.kind == kind || group.kind == StatementKind::Insert;
        match self.groups.iter_mut().find(|group| group.metadata == metadata && can_write(group)) {
            Some(group) => group.cells.push(cell),
            None => self.groups.push(CellGroup { kind, metadata, cells: vec![cell] }),
        }
    }

    /// The oldest elements replace the destination's value, and the others are added to it. A list keeps its order.
    fn assign_elements(&mut self, at: usize, entries: &[CellMetadata]) -> Result<(), String> {
        let row = self.row;
        let target = &row.layout.targets[at];
        let ty = &target.definition.ty;
        let parts = wire::split(ty, row.cell(at).unwrap_or_default())?;
        let elements = parts.chunks(wire::parts_per_element(ty)).enumerate().filter(|(_, parts)| parts[0].is_some());
        let elements: Vec<_> = elements.collect();
        if elements.len() != entries.len() {
            return Err(format!("column {}: the source does not report each element's TTL and writetime", target.name));
        }
        let mut elements: Vec<_> = entries.iter().copied().zip(elements).collect();
        if !target.definition.is_non_frozen_list() {
            elements.sort_by_key(|(entry, _)| (entry.writetime, entry.ttl));
        }
        let is_udt = matches!(ty, CqlType::Udt { .. });
        for (number, run) in elements.chunk_by(|a, b| a.0 == b.0 && !is_udt).enumerate() {
            let (metadata, (position, first)) = run[0];
            let mut members = if is_udt { vec![None; position] } else { Vec::new() };
            members.extend(run.iter().flat_map(|(_, (_, parts))| parts.iter().copied()));
            let mut value = Vec::new();
            wire::join(ty, &members, &mut value);
            if number == 0 {
                self.assign(GroupedCell { index: at, elements: Some(value) }, metadata);
            } else if is_udt {
                let cells = vec![GroupedCell { index: at, elements: first[0].map(<[u8]>::to_vec) }];
                self.groups.push(CellGroup { kind: StatementKind::Field(at, position), metadata, cells });
            } else {
                let cells = vec![GroupedCell { index: at, elements: Some(value) }];
                self.groups.push(CellGroup { kind: StatementKind::Append(at), metadata, cells });
            }
        }
        Ok(())
    }
}
