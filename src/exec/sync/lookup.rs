//! Finds rows by their keys, on either side.
//!
//! A list has each key twice: as the left stores it, and then as the right does. A side whose columns cannot hold the key
//! has NULLs. A server may find more rows than were asked for, under its collation, so xdb itself says which ones match.

use std::collections::{HashMap, HashSet};

use crate::connector::Lease;
use crate::error::Result;
use crate::exec::row_label::row_label;
use crate::plan::TableSync;
use crate::value::checksum::RowEncoder;
use crate::value::{Batch, Column, Leniency};

#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub plan: &'a TableSync,
    pub leniency: Leniency,
}

/// The rows that one side has under some keys.
pub struct Rows {
    pub batch: Batch,
    /// The positions of the rows with each canonical key.
    pub by_key: HashMap<Vec<u8>, Vec<usize>>,
}

impl Lookup<'_> {
    /// Returns each side's encoder for these cells.
    pub fn encoders(&self, cells: impl Iterator<Item = usize>) -> [RowEncoder; 2] {
        let [left, right] = self.plan.sides.each_ref().map(|side| side.read_columns());
        RowEncoder::pair_after_copy(cells.map(|cell| (&left[cell], &right[cell])), self.leniency)
    }

    /// The cells of a list's row that hold this side's key.
    fn half(&self, side: usize) -> std::ops::Range<usize> {
        side * self.plan.key.len()..(side + 1) * self.plan.key.len()
    }

    /// The first side that can hold the key.
    fn known_side(&self, keys: &Batch, row: usize) -> usize {
        usize::from(keys.get(row, 0).is_null())
    }

    /// Returns the canonical form of each key.
    pub fn canonical(&self, keys: &Batch) -> Vec<Vec<u8>> {
        let mut encoders = self.encoders(self.plan.key.iter().copied());
        let mut encode = |row: usize| {
            let side = self.known_side(keys, row);
            encoders[side].encode(self.half(side).map(|cell| keys.get(row, cell))).bytes.to_vec()
        };
        (0..keys.len()).map(&mut encode).collect()
    }

    pub fn label(&self, keys: &Batch, row: usize) -> String {
        let names = self.plan.key.iter().map(|cell| self.plan.sides[0].column(*cell).name.clone());
        row_label(&names.clone().chain(names).collect::<Vec<_>>(), self.half(self.known_side(keys, row)), keys, row)
    }

    /// Writes predicates for the keys in these `cells` of these `rows`, as this side stores them.
    pub fn predicates(&self, side: usize, batch: &Batch, rows: &[usize], cells: &[usize]) -> Result<Vec<String>> {
        let side = &self.plan.sides[side];
        let columns: Vec<&Column> = self.plan.key.iter().map(|cell| side.column(*cell)).collect();
        let values: Vec<_> = rows.iter().flat_map(|row| cells.iter().map(|cell| batch.get(*row, *cell))).collect();
        side.link.renderer().key_sets(&columns, &values).map_err(|error| side.link.with_link_name(error))
    }

    /// The same for rows that were read from the right.
    pub fn right_predicates(&self, found: &Rows, rows: &[usize]) -> Result<Vec<String>> {
        self.predicates(1, &found.batch, rows, &self.plan.key)
    }

    pub async fn left_rows(&self, keys: &Batch) -> Result<Rows> {
        self.rows(0, keys, &mut self.plan.sides[0].link.main().await?).await
    }

    pub async fn rows(&self, side: usize, keys: &Batch, connection: &mut Lease) -> Result<Rows> {
        let cells: Vec<_> = self.half(side).collect();
        let known: Vec<_> = (0..keys.len()).filter(|row| !keys.get(*row, cells[0]).is_null()).collect();
        let wanted: HashSet<_> = self.canonical(keys).into_iter().collect();
        let mut encoders = self.encoders(self.plan.key.iter().copied());
        let mut found = Rows { batch: Batch::new(self.plan.sides[side].columns.len()), by_key: HashMap::new() };
        for predicate in self.predicates(side, keys, &known, &cells)? {
            let mut batches = Vec::new();
            connection.read(&self.plan.sides[side].read_keys(&predicate), &mut batches).await?;
            // Under a loose collation, two predicates can find the same row.
            let seen: HashSet<_> = found.by_key.keys().cloned().collect();
            for (batch, row) in batches.iter().flat_map(|batch| (0..batch.len()).map(move |row| (batch, row))) {
                let key = encoders[side].encode(self.plan.key.iter().map(|cell| batch.get(row, *cell))).bytes;
                if wanted.contains(key) && !seen.contains(key) {
                    found.by_key.entry(key.to_vec()).or_default().push(found.batch.len());
                    found.batch.push_row(batch.row(row));
                }
            }
        }
        Ok(found)
    }
}
