//! Turns a row into bound statements: one, or under `preserve` one for each TTL and writetime among its cells.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use scylla::serialize::SerializationError;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;

use super::stamps::{self, Stamp};
use super::statements::{Form, Layout, Marker, Role};
use super::types::CqlType;
use super::wire::{self, Cell};
use super::{json, scalar};
use crate::value::Value;

const UNSET: i32 = -2;
/// Not the protocol's: a timestamp follows, which goes up by one with each attempt.
const MOVING_TIMESTAMP: i32 = -3;
const LONGEST_KEY: usize = 65_535;
/// What the server adds for a cell when it weighs a batch.
const CELL_WEIGHT: usize = 20;

pub struct Bound {
    /// An index into the layout's statements.
    pub statement: usize,
    values: Vec<u8>,
}

pub struct BoundRow {
    pub statements: Vec<Bound>,
    pub key_hash: u64,
    pub weight: usize,
}

/// A statement's values, for the attempt with this number.
pub struct Attempt<'a>(pub &'a Bound, pub i64);

/// Some of a row's cells, which one statement writes.
struct Group {
    form: Form,
    stamp: Stamp,
    /// A cell's index, and what to write in place of its whole value.
    cells: Vec<(usize, Option<Vec<u8>>)>,
}

pub struct Binder<'a> {
    layout: &'a Layout,
    bytes: Vec<u8>,
    /// Where each cell of the current row is in `bytes`.
    cells: Vec<Option<Range<usize>>>,
    /// A non-frozen value had no elements, so nothing is stored for it.
    pub saw_hollow_value: bool,
}

impl<'a> Binder<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self { layout, bytes: Vec::new(), cells: Vec::new(), saw_hollow_value: false }
    }

    /// `now` is a timestamp that no other row has.
    pub fn bind<'v>(&mut self, row: impl Iterator<Item = Value<'v>> + Clone, now: i64) -> Result<BoundRow, String> {
        self.encode(row.clone())?;
        let form = self.check_key()?;
        let statements = if self.layout.options.preserve.any() {
            let groups = self.group(form, &row.collect::<Vec<_>>())?;
            groups
                .iter()
                .map(|group| self.bound(group.form, group.stamp, now, Some(group)))
                .collect::<Result<_, _>>()?
        } else {
            vec![self.bound(form, self.given_stamp(row)?, now, None)?]
        };
        let mut hasher = DefaultHasher::new();
        self.indexes(Role::is_key).for_each(|at| self.cell(at).hash(&mut hasher));
        let weight = statements.iter().map(|bound| bound.values.len()).sum::<usize>() + CELL_WEIGHT * self.cells.len();
        Ok(BoundRow { statements, key_hash: hasher.finish(), weight })
    }

    fn encode<'v>(&mut self, row: impl Iterator<Item = Value<'v>>) -> Result<(), String> {
        self.bytes.clear();
        self.cells.clear();
        for (target, value) in self.layout.targets.iter().zip(row) {
            let start = self.bytes.len();
            if !value.is_null() {
                let ty = &target.definition.ty;
                let encoded = match value {
                    Value::Text(text) if self.layout.options.numeric_json && !matches!(ty, CqlType::Scalar(_)) => {
                        json::encode(ty, text, true, &mut self.bytes)
                    }
                    _ => scalar::encode(ty, value, &mut self.bytes),
                };
                encoded.map_err(|reason| {
                    format!("column {}: cannot write '{:.60}': {reason}", target.name, value.to_text())
                })?;
                self.saw_hollow_value |= target.definition.is_hollow(&self.bytes[start..]);
            }
            self.cells.push((!value.is_null()).then_some(start..self.bytes.len()));
        }
        Ok(())
    }

    /// A row whose writetime is NULL is written as new.
    fn given_stamp<'v>(&self, mut row: impl Iterator<Item = Value<'v>>) -> Result<Stamp, String> {
        let given = self.layout.options.row_writetimes.then(|| row.nth(self.cells.len())).flatten();
        let parse = |value: Value<'_>| {
            value.to_text().parse().map_err(|_| format!("the writetime {} is not in microseconds", value.excerpt()))
        };
        Ok(Stamp { writetime: given.filter(|value| !value.is_null()).map(parse).transpose()?, ttl: 0 })
    }

    fn cell(&self, at: usize) -> Cell<'_> {
        self.cells[at].clone().map(|range| &self.bytes[range])
    }

    fn indexes(&self, wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(move |at| wanted(self.layout.targets[*at].role))
    }

    fn has_value(&self, role: Role) -> bool {
        self.indexes(move |other| other == role).any(|at| self.cell(at).is_some())
    }

    /// Returns `Statics` for the row that stands for a partition with only static values.
    fn check_key(&self) -> Result<Form, String> {
        let only_statics =
            self.layout.has(Role::Static) && !self.has_value(Role::Clustering) && !self.has_value(Role::Regular);
        let is_composite = self.indexes(|role| role == Role::Partition).nth(1).is_some();
        for at in self.indexes(Role::is_key) {
            let target = &self.layout.targets[at];
            let fault = match (self.cell(at), target.role) {
                (None, Role::Clustering) if only_statics && self.has_value(Role::Static) => continue,
                (None, Role::Clustering) => "a clustering column cannot be NULL",
                (None, _) => "a partition key cannot be NULL",
                (Some([]), Role::Partition) if !is_composite => "a partition key cannot be empty",
                (Some(bytes), _) if bytes.len() > LONGEST_KEY => "a key is at most 65,535 bytes long",
                _ => continue,
            };
            return Err(format!("column {}: {fault}", target.name));
        }
        Ok(if only_statics { Form::Statics } else { Form::Insert })
    }

    /// Without a `group`, the statement writes every cell.
    fn bound(&self, form: Form, stamp: Stamp, now: i64, group: Option<&Group>) -> Result<Bound, String> {
        let statement = *self.layout.forms.get(&form).ok_or("no statement writes this row")?;
        let markers = &self.layout.statements[statement].1;
        let mut values = Vec::with_capacity(self.bytes.len() + 4 * markers.len() + 12);
        for marker in markers {
            match (*marker, stamp.writetime) {
                (Marker::Cell(at), _) => match self.value(at, group) {
                    Some(cell) => wire::put_cell(cell, &mut values),
                    None => values.extend(UNSET.to_be_bytes()),
                },
                (Marker::Ttl, _) => wire::put_cell(Some(&stamp.ttl.to_be_bytes()), &mut values),
                (Marker::Timestamp, Some(time)) => wire::put_cell(Some(&time.to_be_bytes()), &mut values),
                (Marker::Timestamp, None) => {
                    values.extend(MOVING_TIMESTAMP.to_be_bytes().iter().chain(&now.to_be_bytes()));
                }
            }
        }
        Ok(Bound { statement, values })
    }

    /// `None` leaves the column unset.
    fn value<'b>(&'b self, at: usize, group: Option<&'b Group>) -> Option<Cell<'b>> {
        let cell = match group.filter(|_| !self.layout.targets[at].role.is_key()) {
            Some(group) => group.cells.iter().find(|(member, _)| *member == at)?.1.as_deref().or(self.cell(at)),
            None => self.cell(at),
        };
        Some(cell).filter(|cell| cell.is_some() || !self.layout.options.unset_nulls)
    }

    /// The row marker goes with the cell that lives longest, so the row expires when its last cell does. A NULL,
    /// whose writetime cannot be read, takes that of the row's newest cell.
    fn group(&self, form: Form, row: &[Value<'_>]) -> Result<Vec<Group>, String> {
        let stamps = self.stamps(row)?;
        let of = |role| self.indexes(move |other| other == role).flat_map(|at| &stamps[at]);
        let marker = of(Role::Regular).copied().max_by_key(Stamp::endurance).unwrap_or_default();
        let newest = of(Role::Regular).chain(of(Role::Static)).filter_map(|stamp| stamp.writetime).max();
        let mut groups =
            Vec::from_iter((form == Form::Insert).then(|| Group { form, stamp: marker, cells: Vec::new() }));
        for at in self.indexes(|role| role == Role::Static || (role == Role::Regular && form == Form::Insert)) {
            let definition = &self.layout.targets[at].definition;
            let own =
                |stamp: Stamp| Stamp { writetime: stamp.writetime.filter(|_| !definition.is_open_list()), ..stamp };
            match stamps[at].as_slice() {
                [] if self.cell(at).is_some() => self.assign(&mut groups, at, own(marker), None),
                [] if self.layout.options.unset_nulls => {}
                [] => {
                    // Setting a collection deletes what is older than its timestamp, not what is as old.
                    let writetime = newest.map(|time| time.saturating_add(definition.is_multi_cell().into()));
                    self.assign(&mut groups, at, own(Stamp { writetime, ..marker }), None);
                }
                [first, rest @ ..] if rest.iter().all(|stamp| own(*stamp) == own(*first)) => {
                    self.assign(&mut groups, at, own(*first), None);
                }
                several if definition.is_multi_cell() && matches!(row[at], Value::Wire(_)) => {
                    self.assign_elements(&mut groups, at, &several.iter().copied().map(own).collect::<Vec<_>>())?;
                }
                _ => {
                    let name = &self.layout.targets[at].name;
                    return Err(format!(
                        "column {name}: its elements differ in TTL or writetime, which takes a non-frozen column of the same type"
                    ));
                }
            }
        }
        Ok(groups)
    }

    /// For each cell, the stamps of its elements. A UDT's NULL fields have none.
    fn stamps(&self, row: &[Value<'_>]) -> Result<Vec<Vec<Stamp>>, String> {
        let missing = "the source reports no TTLs or writetimes";
        let Some(Value::Wire(mut bytes)) = row.get(self.cells.len()).copied() else { return Err(missing.to_owned()) };
        Ok(self.cells.iter().map(|_| stamps::take(&mut bytes)).collect::<Option<_>>().ok_or(missing)?)
    }

    /// Has the cell overwritten by the statement with this stamp.
    fn assign(&self, groups: &mut Vec<Group>, at: usize, stamp: Stamp, value: Option<Vec<u8>>) {
        let form = if self.layout.targets[at].role == Role::Static { Form::Statics } else { Form::Update };
        match groups.iter_mut().find(|group| group.stamp == stamp && [form, Form::Insert].contains(&group.form)) {
            Some(group) => group.cells.push((at, value)),
            None => groups.push(Group { form, stamp, cells: vec![(at, value)] }),
        }
    }

    /// The oldest elements replace the destination's value, and the others are added to it. A list keeps its order.
    fn assign_elements(&self, groups: &mut Vec<Group>, at: usize, stamps: &[Stamp]) -> Result<(), String> {
        let target = &self.layout.targets[at];
        let ty = &target.definition.ty;
        let parts = wire::split(ty, self.cell(at).unwrap_or_default())?;
        let elements = parts.chunks(wire::parts_per_element(ty)).enumerate().filter(|(_, parts)| parts[0].is_some());
        let elements: Vec<_> = elements.collect();
        if elements.len() != stamps.len() {
            return Err(format!("column {}: the source does not report each element's TTL and writetime", target.name));
        }
        let mut elements: Vec<_> = stamps.iter().copied().zip(elements).collect();
        if !target.definition.is_open_list() {
            elements.sort_by_key(|(stamp, _)| (stamp.writetime, stamp.ttl));
        }
        let is_udt = matches!(ty, CqlType::Udt { .. });
        for (index, run) in elements.chunk_by(|a, b| a.0 == b.0 && !is_udt).enumerate() {
            let (stamp, (position, first)) = run[0];
            let mut members = if is_udt { vec![None; position] } else { Vec::new() };
            members.extend(run.iter().flat_map(|(_, (_, parts))| parts.iter().copied()));
            let mut value = Vec::new();
            wire::join(ty, &members, &mut value);
            match (index, is_udt) {
                (0, _) => self.assign(groups, at, stamp, Some(value)),
                (_, false) => groups.push(Group { form: Form::Append(at), stamp, cells: vec![(at, Some(value))] }),
                (_, true) => {
                    let cells = vec![(at, first[0].map(<[u8]>::to_vec))];
                    groups.push(Group { form: Form::Field(at, position), stamp, cells });
                }
            }
        }
        Ok(())
    }
}

impl SerializeRow for Attempt<'_> {
    fn serialize(&self, _: &RowSerializationContext<'_>, writer: &mut RowWriter) -> Result<(), SerializationError> {
        let mut rest = self.0.values.as_slice();
        while let Some(len) = wire::take(&mut rest).map(i32::from_be_bytes) {
            let cell = writer.make_cell_writer();
            let written = match len {
                wire::NULL => Ok(cell.set_null()),
                UNSET => Ok(cell.set_unset()),
                MOVING_TIMESTAMP => {
                    let first = wire::take(&mut rest).map_or(0, i64::from_be_bytes);
                    cell.set_value(&(first + self.1).to_be_bytes())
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
