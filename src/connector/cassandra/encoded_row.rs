//! One row's cells in the server's format, and the checks of its key.

use std::ops::Range;

use super::cell;
use super::json::{self, Notation};
use super::types::CqlType;
use super::wire::Cell;
use super::write_layout::{Role, StatementKind, WriteLayout};
use crate::value::Value;

const LONGEST_KEY: usize = 65_535;

/// Its buffers are used again for each row of a write.
pub struct EncodedRow<'a> {
    pub layout: &'a WriteLayout,
    bytes: Vec<u8>,
    /// This gives the place of each cell in `bytes`.
    cells: Vec<Option<Range<usize>>>,
    /// In some row so far, a non-frozen value had no elements, so nothing is stored for it.
    pub saw_empty_value: bool,
}

impl<'a> EncodedRow<'a> {
    pub fn new(layout: &'a WriteLayout) -> Self {
        Self { layout, bytes: Vec::new(), cells: Vec::new(), saw_empty_value: false }
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }

    /// Replaces the cells with those of `row`.
    pub fn encode<'v>(&mut self, row: impl Iterator<Item = Value<'v>>) -> Result<(), String> {
        self.bytes.clear();
        self.cells.clear();
        for (target, value) in self.layout.targets.iter().zip(row) {
            let start = self.bytes.len();
            if !value.is_null() {
                let ty = &target.definition.ty;
                let encoded = match value {
                    Value::Text(text) if self.layout.options.numeric_json && !matches!(ty, CqlType::Scalar(_)) => {
                        json::encode(ty, text, Notation::Numeric, &mut self.bytes)
                    }
                    _ => cell::encode(ty, value, &mut self.bytes),
                };
                encoded.map_err(|reason| {
                    format!("column {}: cannot write '{:.60}': {reason}", target.name, value.to_text())
                })?;
                self.saw_empty_value |= target.definition.reads_back_as_null(&self.bytes[start..]);
            }
            self.cells.push((!value.is_null()).then_some(start..self.bytes.len()));
        }
        Ok(())
    }

    #[inline]
    pub fn cell(&self, at: usize) -> Cell<'_> {
        self.cells[at].clone().map(|range| &self.bytes[range])
    }

    pub fn indexes(&self, wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(move |at| wanted(self.layout.targets[*at].role))
    }

    fn has_value(&self, role: Role) -> bool {
        self.indexes(move |other| other == role).any(|at| self.cell(at).is_some())
    }

    pub fn has_only_key(&self) -> bool {
        !self.has_value(Role::Regular) && !self.has_value(Role::Static)
    }

    /// Returns `StaticsOnly` for a row that stands for a partition with only static values, and otherwise `Insert`.
    pub fn check_key(&self) -> Result<StatementKind, String> {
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
        Ok(if only_statics { StatementKind::StaticsOnly } else { StatementKind::Insert })
    }
}
