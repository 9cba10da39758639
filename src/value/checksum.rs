//! Canonical rows and their checksums. A row has the same canonical bytes on both sides of a comparison exactly when
//! its values are equal, whatever types the two sides give them.

use sha2::{Digest, Sha256};

use super::compare::Canonicaliser;
use super::{Column, Leniency, Value};

/// A checksum of a row's content, key included.
pub type RowChecksum = [u8; 16];

/// Encodes the rows of one side.
pub struct RowEncoder {
    columns: Vec<Canonicaliser>,
    bytes: Vec<u8>,
    /// Where each cell of the last row ends.
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct CanonicalRow<'a> {
    pub bytes: &'a [u8],
    ends: &'a [usize],
}

impl RowEncoder {
    /// Makes the encoders of the two sides, from the pairs of columns that are compared.
    pub fn pair<'a>(columns: impl IntoIterator<Item = (&'a Column, &'a Column)>) -> [Self; 2] {
        Self::pair_after_copy(columns, Leniency::default())
    }

    /// The same, where the right side was written from the left by a copy with this leniency.
    pub fn pair_after_copy<'a>(
        columns: impl IntoIterator<Item = (&'a Column, &'a Column)>,
        leniency: Leniency,
    ) -> [Self; 2] {
        let (left, right) =
            columns.into_iter().map(|(left, right)| Canonicaliser::pair_after_copy(left, right, leniency)).unzip();
        [left, right].map(|columns| Self { columns, bytes: Vec::new(), ends: Vec::new() })
    }

    pub fn encode<'a>(&mut self, row: impl Iterator<Item = Value<'a>>) -> CanonicalRow<'_> {
        self.bytes.clear();
        self.ends.clear();
        for (column, value) in self.columns.iter_mut().zip(row) {
            column.append(value, &mut self.bytes);
            self.ends.push(self.bytes.len());
        }
        CanonicalRow { bytes: &self.bytes, ends: &self.ends }
    }
}

impl<'a> CanonicalRow<'a> {
    pub fn first_cells(&self, count: usize) -> &'a [u8] {
        &self.bytes[..count.checked_sub(1).map_or(0, |last| self.ends[last])]
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let bytes = self.bytes;
        let starts = std::iter::once(&0).chain(self.ends);
        starts.zip(self.ends).map(move |(start, end)| &bytes[*start..*end])
    }
}

/// The journal and Parquet links store these checksums, and plan files share out keys by them, so the function must never change.
pub fn checksum(canonical: &[u8]) -> RowChecksum {
    let digest = Sha256::digest(canonical);
    std::array::from_fn(|at| digest[at])
}
