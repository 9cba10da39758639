//! Finds the rows that have any of a large number of primary keys.

use super::filter::{Bounds, Filter};
use super::listing::DataFile;
use super::order::compare;
use super::table::LakeTable;
use crate::error::Result;
use crate::value::checksum::{RowChecksum, RowEncoder, checksum};
use crate::value::{Batch, Value};

/// Gives the checksum of a row's key.
pub struct KeyHasher {
    encoder: RowEncoder,
    /// The cells of a row that have the key.
    cells: Vec<usize>,
}

/// Each key takes 16 bytes, however long it is.
#[derive(Default)]
pub struct KeySet {
    keys: Vec<RowChecksum>,
    /// The range of the key's first column.
    bounds: Option<Bounds>,
}

impl KeyHasher {
    /// `columns` has the table's column for each cell of a row.
    pub fn new(table: &LakeTable, columns: &[usize]) -> Self {
        let key = &table.table.primary_key;
        let [encoder, _] = RowEncoder::pair(key.iter().map(|at| &table.table.columns[*at].column).map(|it| (it, it)));
        Self { encoder, cells: key.iter().filter_map(|column| columns.iter().position(|it| it == column)).collect() }
    }

    pub fn hash(&mut self, batch: &Batch, row: usize) -> RowChecksum {
        checksum(self.encoder.encode(self.cells.iter().map(|cell| batch.get(row, *cell))).bytes)
    }
}

impl KeySet {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn add(&mut self, hasher: &mut KeyHasher, batch: &Batch) {
        let Some(first) = hasher.cells.first().copied() else { return };
        self.keys.extend((0..batch.len()).map(|row| hasher.hash(batch, row)));
        let earlier = self.bounds.iter().flat_map(|bounds| [bounds.least(), bounds.greatest()]);
        let values = (0..batch.len()).map(|row| batch.get(row, first)).chain(earlier);
        let order = |left: &Value<'_>, right: &Value<'_>| compare(*left, *right);
        let range = values.clone().min_by(order).zip(values.max_by(order));
        self.bounds = range.map(|(least, greatest)| Bounds::of(least, greatest));
    }

    /// Call it before any search. Returns the keys that were added more than once.
    pub fn sort(&mut self) -> impl Iterator<Item = RowChecksum> {
        self.keys.sort_unstable();
        self.keys.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0])
    }

    pub fn contains(&self, key: &RowChecksum) -> bool {
        self.keys.binary_search(key).is_ok()
    }

    /// Reads only the key's columns, and only where their range meets this set's.
    pub async fn files_with_any<'a>(&self, table: &LakeTable, files: Vec<&'a DataFile>) -> Result<Vec<&'a DataFile>> {
        let Some(bounds) = &self.bounds else { return Ok(Vec::new()) };
        let filter = Filter::between(0, bounds.least(), bounds.greatest());
        let key = &table.table.primary_key;
        let mut hasher = KeyHasher::new(table, key);
        let mut found = Vec::new();
        for file in files {
            let mut rows = table.rows([file], key, Some(&filter));
            while let Some(batch) = rows.next().await? {
                if (0..batch.len()).any(|row| self.contains(&hasher.hash(&batch, row))) {
                    found.push(file);
                    break;
                }
            }
        }
        Ok(found)
    }
}
