//! The rows of one chunk, and what is to be done with each.

use std::collections::HashMap;

use super::compare::EncodedRows;
use crate::error::Result;
use crate::journal::{ChunkKeys, PendingChunk};
use crate::plan::Archive;
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, checksum};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowAction {
    Insert,
    Overwrite,
    /// An equal row is already there.
    Skip,
    /// The destination refused the row, so it stays in the source.
    Reject,
}

/// Locked rows that fit the destination's types.
pub struct LockedChunk<'a> {
    pub rows: &'a Batch,
    /// The same rows, as they are written. Their first cells are the destination's key.
    pub converted: &'a Batch,
    pub encoded: &'a EncodedRows,
    pub by_key: HashMap<&'a [u8], usize>,
    pub actions: Vec<RowAction>,
    /// Selects the rows that are not rejected.
    pub keys: ChunkKeys,
}

impl LockedChunk<'_> {
    pub fn rows_to(&self, action: RowAction) -> Vec<usize> {
        (0..self.actions.len()).filter(|row| self.actions[*row] == action).collect()
    }

    pub fn rows_to_delete(&self) -> impl Iterator<Item = usize> {
        (0..self.actions.len()).filter(|row| self.actions[*row] != RowAction::Reject)
    }

    /// Call it at the start, and whenever rows have been rejected.
    pub fn update_keys(&mut self, plan: &Archive) -> Result<()> {
        self.keys = ChunkKeys {
            source: plan.source.key_sets(self.rows, &plan.source.key, self.rows_to_delete())?,
            destination: plan.destination.key_sets(self.converted, &plan.destination.key, self.rows_to_delete())?,
            ..ChunkKeys::default()
        };
        Ok(())
    }

    pub fn checkpoint(&self) -> PendingChunk {
        let overwritten = self.checksums(RowAction::Overwrite);
        PendingChunk {
            keys: ChunkKeys { overwritten: Some(overwritten.len() as u64), ..self.keys.clone() },
            inserted: self.checksums(RowAction::Insert),
            // An overwritten row counts as found: to remove it would leave neither the old row nor the new one.
            found: [self.checksums(RowAction::Skip), overwritten].concat(),
            delete_may_have_committed: false,
        }
    }

    fn checksums(&self, action: RowAction) -> Vec<RowChecksum> {
        self.rows_to(action).into_iter().map(|row| checksum(self.encoded.get(row).whole)).collect()
    }
}
