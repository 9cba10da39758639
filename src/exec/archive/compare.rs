//! Compares the rows of the two tables. A source row is encoded from its cells as they were read, never from the
//! converted ones, so a wrong conversion shows as a difference.

use std::collections::HashMap;

use async_trait::async_trait;

use crate::connector::RowSink;
use crate::error::Result;
use crate::exec::row_label::row_label;
use crate::plan::Archive;
use crate::value::checksum::RowEncoder;
use crate::value::{Batch, Value};

/// A row's canonical bytes, which start with those of its key.
#[derive(Clone, Copy)]
pub struct EncodedRow<'a> {
    pub key: &'a [u8],
    pub whole: &'a [u8],
}

/// A row that has just been read from either table.
#[derive(Clone, Copy)]
pub struct FoundRow<'a> {
    pub encoded: EncodedRow<'a>,
    pub batch: &'a Batch,
    pub index: usize,
}

/// Shows each row that it is given to a function, and keeps none.
pub struct RowVisitor<F> {
    encoder: RowEncoder,
    key_cells: usize,
    visit: F,
}

/// The encoded rows of a chunk.
pub struct EncodedRows {
    bytes: Vec<u8>,
    /// Where each row starts, where its key ends, and where it ends.
    spans: Vec<[usize; 3]>,
}

/// Returns the source's encoder and the destination's.
pub fn encoders(plan: &Archive) -> [RowEncoder; 2] {
    RowEncoder::pair(plan.source.read.columns.iter().zip(&plan.destination.read.columns))
}

impl<F: FnMut(FoundRow<'_>) -> Result<()> + Send> RowVisitor<F> {
    pub fn of_source(plan: &Archive, visit: F) -> Self {
        let [encoder, _] = encoders(plan);
        Self { encoder, key_cells: plan.destination.key.len(), visit }
    }

    pub fn of_destination(plan: &Archive, visit: F) -> Self {
        let [_, encoder] = encoders(plan);
        Self { encoder, key_cells: plan.destination.key.len(), visit }
    }
}

#[async_trait]
impl<F: FnMut(FoundRow<'_>) -> Result<()> + Send> RowSink for RowVisitor<F> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        for index in 0..batch.len() {
            let row = self.encoder.encode(batch.row(index));
            let encoded = EncodedRow { key: row.first_cells(self.key_cells), whole: row.bytes };
            (self.visit)(FoundRow { encoded, batch: &batch, index })?;
        }
        Ok(())
    }
}

impl EncodedRows {
    pub fn of_source(plan: &Archive, rows: &Batch) -> Self {
        let [mut encoder, _] = encoders(plan);
        let mut encoded = Self { bytes: Vec::with_capacity(rows.size()), spans: Vec::with_capacity(rows.len()) };
        for index in 0..rows.len() {
            let row = encoder.encode(rows.row(index));
            let start = encoded.bytes.len();
            let key_end = start + row.first_cells(plan.destination.key.len()).len();
            encoded.bytes.extend_from_slice(row.bytes);
            encoded.spans.push([start, key_end, encoded.bytes.len()]);
        }
        encoded
    }

    pub fn get(&self, row: usize) -> EncodedRow<'_> {
        let [start, key_end, end] = self.spans[row];
        EncodedRow { key: &self.bytes[start..key_end], whole: &self.bytes[start..end] }
    }

    /// Indexes the rows by their keys. The error is a row whose key an earlier row has too.
    pub fn index(&self) -> Result<HashMap<&[u8], usize>, usize> {
        let mut index = HashMap::with_capacity(self.spans.len());
        for row in 0..self.spans.len() {
            if index.insert(self.get(row).key, row).is_some() {
                return Err(row);
            }
        }
        Ok(index)
    }
}

/// Names the first column in which a source row and a destination row differ, and shows both values.
pub fn difference(plan: &Archive, rows: &Batch, row: usize, found: FoundRow<'_>) -> String {
    let [mut source, mut destination] = encoders(plan);
    let ours = source.encode(rows.row(row));
    let theirs = destination.encode(found.batch.row(found.index));
    let Some(cell) = ours.cells().zip(theirs.cells()).position(|(ours, theirs)| ours != theirs) else {
        return String::new();
    };
    format!(
        "column {} is {} in the source and {} in the destination",
        plan.source.read.columns[cell].name,
        rows.get(row, cell).excerpt(),
        found.batch.get(found.index, cell).excerpt()
    )
}

pub fn lacks_only_new_columns(plan: &Archive, rows: &Batch, row: usize, found: FoundRow<'_>) -> bool {
    let [mut source, _] = encoders(plan);
    let is_lacking = |cell: usize| plan.fillable.contains(&cell) && found.batch.get(found.index, cell).is_null();
    let older = rows.row(row).enumerate().map(|(cell, value)| if is_lacking(cell) { Value::Null } else { value });
    source.encode(older).bytes == found.encoded.whole
}

pub fn column_names(plan: &Archive) -> Vec<String> {
    plan.source.read.columns.iter().map(|column| column.name.clone()).collect()
}

/// Names a row of either side by its key.
pub fn label(plan: &Archive, rows: &Batch, row: usize) -> String {
    row_label(&column_names(plan), 0..plan.destination.key.len(), rows, row)
}
