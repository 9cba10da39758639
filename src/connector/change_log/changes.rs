//! The changes that a log gives, and how they are handed on in bounded parcels.

use std::time::Duration;

use super::LogPosition;
use crate::value::{BATCH_BYTES, Batch};

/// A stream hands on its position about this often, even if it has no change.
pub const LONGEST_FILL: Duration = Duration::from_millis(100);
/// A transaction that is larger than this is handed on in parts.
const PARCEL_BYTES: usize = BATCH_BYTES;

pub enum Change {
    Rows(RowChanges),
    Truncate(usize),
    /// From here on, the tables that are marked true have the changes in their copies already.
    Copied(Vec<bool>),
    Notice(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Insert,
    /// Each change is two rows: the old one, and then the new one.
    Update,
    Delete,
}

pub struct RowChanges {
    /// Its position among the tables that were asked for.
    pub table: usize,
    pub kind: RowKind,
    /// An old row is sure to have only its key, or every stored cell if the table has no key.
    pub rows: Batch,
    /// The row and the column of each cell that an update left as it was, and that the log does not repeat.
    pub unchanged: Vec<(usize, usize)>,
    /// The server's foreign keys acted on these changes, and the log does not say what they did.
    pub cascades: bool,
}

pub struct Parcel {
    pub changes: Vec<Change>,
    /// There is none if the changes are a part of one large transaction, and more of it follows.
    pub boundary: Option<Boundary>,
}

pub struct Boundary {
    pub position: LogPosition,
    /// When the source committed the last transaction, in microseconds since 1970.
    pub committed_at: Option<i64>,
}

/// Gathers changes. The first part of a large transaction never shares a parcel with earlier ones, so that those can
/// commit whatever becomes of it.
#[derive(Default)]
pub struct Outbox {
    ended: Vec<Change>,
    open: Vec<Change>,
    ended_bytes: usize,
    open_bytes: usize,
    committed_at: Option<i64>,
    /// A part of the open transaction has been handed on.
    is_split: bool,
    /// It is full after one transaction that has changes.
    pub holds_one: bool,
}

impl Change {
    /// The table whose rows it changes.
    pub fn table(&self) -> Option<usize> {
        match self {
            Self::Rows(RowChanges { table, .. }) | Self::Truncate(table) => Some(*table),
            Self::Copied(_) | Self::Notice(_) => None,
        }
    }
}

impl RowChanges {
    pub fn new(table: usize, kind: RowKind, width: usize) -> Self {
        Self { table, kind, rows: Batch::new(width), unchanged: Vec::new(), cascades: false }
    }
}

impl Outbox {
    pub fn push(&mut self, change: Change) {
        self.open_bytes += size_of::<Change>() + if let Change::Rows(it) = &change { it.rows.size() } else { 0 };
        self.open.push(change);
    }

    pub fn end_transaction(&mut self, committed_at: i64) {
        self.ended.append(&mut self.open);
        self.ended_bytes += std::mem::take(&mut self.open_bytes);
        self.committed_at = Some(committed_at);
        self.is_split = false;
    }

    pub fn bytes(&self) -> usize {
        self.ended_bytes + self.open_bytes
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= PARCEL_BYTES || (self.holds_one && !self.ended.is_empty())
    }

    /// How long a stream should wait for more. Changes that can be applied do not wait.
    pub fn patience(&self) -> Duration {
        if self.ended.is_empty() { LONGEST_FILL } else { Duration::ZERO }
    }

    /// `position` is the stream's.
    pub fn take(&mut self, position: LogPosition) -> Parcel {
        if self.committed_at.is_none() && (self.is_split || self.is_full()) {
            (self.is_split, self.open_bytes) = (true, 0);
            return Parcel { changes: std::mem::take(&mut self.open), boundary: None };
        }
        self.ended_bytes = 0;
        let boundary = Boundary { position, committed_at: self.committed_at.take() };
        Parcel { changes: std::mem::take(&mut self.ended), boundary: Some(boundary) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    fn insert(bytes: usize) -> Change {
        let mut changes = RowChanges::new(0, RowKind::Insert, 1);
        changes.rows.push(Value::Bytes(&vec![0; bytes]));
        Change::Rows(changes)
    }

    #[test]
    fn a_boundary_is_never_inside_a_transaction() {
        let mut outbox = Outbox::default();
        let take = |outbox: &mut Outbox| {
            let parcel = outbox.take(LogPosition::default());
            (parcel.changes.len(), parcel.boundary.is_some())
        };
        outbox.push(insert(1));
        assert_eq!(take(&mut outbox), (0, true));
        outbox.end_transaction(1);
        outbox.push(insert(PARCEL_BYTES));
        assert_eq!([take(&mut outbox), take(&mut outbox), take(&mut outbox)], [(1, true), (1, false), (0, false)]);
        outbox.end_transaction(2);
        assert_eq!(take(&mut outbox), (0, true));
    }
}
