//! The net effect of many changes on one table: the rows to delete, and the rows to insert after that.

use std::collections::HashMap;

use crate::connector::change_log::{RowChanges, RowKind};
use crate::value::{Batch, Value};

/// About the memory of one entry, without its key. A hash table has spare slots, and copies itself as it grows.
const ENTRY_BYTES: usize = 4 * size_of::<(Vec<u8>, Entry)>();

pub struct Net {
    /// The cells that tell rows apart: a key, or else all that are stored.
    identity: Vec<usize>,
    has_key: bool,
    entries: HashMap<Vec<u8>, Entry>,
    /// The `identity` cells of the rows that the destination has, and that have changed.
    pub stored: Batch,
    pub rows: Batch,
    /// Every row that the destination has is deleted first.
    pub is_truncated: bool,
    key_bytes: usize,
    scratch: String,
}

#[derive(Default)]
struct Entry {
    /// Its row in `stored`, and how many of the destination's rows go.
    removed: Option<(usize, usize)>,
    added: Option<Added>,
    /// Some row with this identity has been deleted or changed.
    was_taken: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Added {
    /// Its row in `rows`.
    pub row: usize,
    pub count: usize,
    /// The row of `stored` that it started as, and the cells that only the destination has.
    pub gaps: Option<(usize, Vec<usize>)>,
}

/// A row of `stored`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Removed {
    pub row: usize,
    pub count: usize,
    /// A row of the same key is added.
    pub is_replaced: bool,
}

/// The changes contradict each other.
#[derive(Debug, PartialEq)]
pub enum Conflict {
    /// A row is changed that was deleted.
    Missing,
    /// A row takes a key that another has.
    Taken,
}

impl Net {
    pub fn new(width: usize, identity: Vec<usize>, has_key: bool) -> Self {
        Self {
            stored: Batch::new(identity.len()),
            rows: Batch::new(width),
            identity,
            has_key,
            entries: HashMap::new(),
            is_truncated: false,
            key_bytes: 0,
            scratch: String::new(),
        }
    }

    pub fn identity(&self) -> &[usize] {
        &self.identity
    }

    pub fn bytes(&self) -> usize {
        self.stored.size() + self.rows.size() + self.key_bytes + self.entries.len() * ENTRY_BYTES
    }

    pub fn truncate(&mut self) {
        *self = Self {
            is_truncated: true,
            ..Self::new(self.rows.width(), std::mem::take(&mut self.identity), self.has_key)
        };
    }

    /// Takes the change that starts at this row.
    pub fn take(&mut self, changes: &RowChanges, row: usize) -> Result<(), Conflict> {
        let from = &changes.rows;
        let earlier = if changes.kind == RowKind::Insert { None } else { Some(self.remove(from, row)?) };
        let row = match changes.kind {
            RowKind::Delete => return Ok(()),
            RowKind::Insert => row,
            RowKind::Update => row + 1,
        };
        let unchanged: Vec<_> = changes.unchanged.iter().filter(|(at, _)| *at == row).map(|(_, cell)| *cell).collect();
        let added = match earlier {
            Some(Origin::Added(mut added)) if !unchanged.is_empty() => {
                for cell in (0..from.width()).filter(|cell| !unchanged.contains(cell)) {
                    self.rows.set(added.row, cell, from.get(row, cell));
                }
                added.gaps.iter_mut().for_each(|(_, cells)| cells.retain(|cell| unchanged.contains(cell)));
                added
            }
            origin => {
                self.rows.push_row(from.row(row));
                let stored = if let Some(Origin::Stored(stored)) = origin { Some(stored) } else { None };
                Added {
                    row: self.rows.len() - 1,
                    count: 1,
                    gaps: stored.filter(|_| !unchanged.is_empty()).zip(Some(unchanged)),
                }
            }
        };
        self.add(from, row, added)
    }

    /// Forgets the row that has the key of this insert, if the destination has never had it. Returns whether it did.
    pub fn forget_unstored(&mut self, from: &Batch, row: usize) -> bool {
        let key = self.key(from, row);
        self.entries.get_mut(&key).is_some_and(|entry| entry.removed.is_none() && entry.added.take().is_some())
    }

    fn remove(&mut self, from: &Batch, row: usize) -> Result<Origin, Conflict> {
        let key = self.key(from, row);
        let entry = self.entries.entry(key).or_default();
        let was_taken = std::mem::replace(&mut entry.was_taken, true);
        if let Some(added) = entry.added.take() {
            entry.added = Some(Added { count: added.count - 1, ..added.clone() }).filter(|rest| rest.count > 0);
            return Ok(Origin::Added(Added { count: 1, ..added }));
        }
        if self.is_truncated || (self.has_key && was_taken) {
            return Err(Conflict::Missing);
        }
        let (stored, count) = entry.removed.get_or_insert_with(|| {
            self.stored.push_row(self.identity.iter().map(|cell| from.get(row, *cell)));
            (self.stored.len() - 1, 0)
        });
        *count += 1;
        Ok(Origin::Stored(*stored))
    }

    fn add(&mut self, from: &Batch, row: usize, added: Added) -> Result<(), Conflict> {
        let key = self.key(from, row);
        match &mut self.entries.entry(key).or_default().added {
            Some(_) if self.has_key => return Err(Conflict::Taken),
            Some(equal) => equal.count += 1,
            vacant => *vacant = Some(added),
        }
        Ok(())
    }

    /// The log has each key exactly as it is stored, so no collation matters here.
    fn key(&mut self, from: &Batch, row: usize) -> Vec<u8> {
        let mut key = Vec::new();
        for cell in &self.identity {
            let (tag, bytes) = match from.get(row, *cell) {
                Value::Null => (0, &[][..]),
                Value::Int(number) => (1, &number.to_le_bytes()[..]),
                Value::Text(text) => (2, text.as_bytes()),
                Value::Bytes(bytes) => (3, bytes),
                other => {
                    self.scratch.clear();
                    other.write_text(&mut self.scratch);
                    (4, self.scratch.as_bytes())
                }
            };
            key.push(tag);
            key.extend((bytes.len() as u32).to_le_bytes());
            key.extend(bytes);
        }
        self.key_bytes += key.len();
        key
    }

    /// Both lists are in the order of the log.
    pub fn outcome(&self) -> (Vec<Removed>, Vec<Added>) {
        let removed = |entry: &Entry| {
            entry.removed.map(|(row, count)| Removed { row, count, is_replaced: entry.added.is_some() })
        };
        let mut removed: Vec<_> = self.entries.values().filter_map(removed).collect();
        let mut added: Vec<_> = self.entries.values().filter_map(|entry| entry.added.clone()).collect();
        removed.sort_unstable_by_key(|it| it.row);
        added.sort_unstable_by_key(|it| it.row);
        (removed, added)
    }
}

/// Where a changed row was before its change.
enum Origin {
    Stored(usize),
    Added(Added),
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies random changes to a table one by one, and as their net effect. The third cell is often left out.
    #[test]
    fn the_net_effect_is_that_of_the_changes_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for has_key in [true, false].repeat(200) {
            let before: Vec<[i64; 3]> =
                (0..4).map(|id| [if has_key { id } else { id / 2 }, 0, if has_key { id } else { 0 }]).collect();
            let mut table = before.clone();
            let mut net = Net::new(3, if has_key { vec![0] } else { vec![0, 1, 2] }, has_key);
            for _ in 0..random.usize(..20) {
                let old = (!table.is_empty() && random.bool()).then(|| table.swap_remove(random.usize(..table.len())));
                let keeps = has_key && random.bool();
                let new =
                    [random.i64(0..6), random.i64(0..2), old.filter(|_| keeps).map_or(random.i64(0..2), |old| old[2])];
                let new = Some(new)
                    .filter(|new| random.u8(..4) > 0 && !(has_key && table.iter().any(|row| row[0] == new[0])));
                table.extend(new);
                let kind = match (old, new) {
                    (None, None) => continue,
                    (None, _) => RowKind::Insert,
                    (_, None) => RowKind::Delete,
                    _ => RowKind::Update,
                };
                let mut changes = RowChanges::new(0, kind, 3);
                changes.rows.push_row(old.into_iter().chain(new).flatten().map(Value::Int));
                if keeps && kind == RowKind::Update {
                    changes.rows.set(1, 2, Value::Null);
                    changes.unchanged.push((1, 2));
                }
                net.take(&changes, 0).unwrap();
            }
            let find = |rows: &[[i64; 3]], stored: usize| {
                rows.iter()
                    .position(|row| net.stored.row(stored).zip(row).all(|(cell, it)| cell == Value::Int(*it)))
                    .unwrap()
            };
            let (mut result, (removed, added)) = (before.clone(), net.outcome());
            for stored in removed.iter().flat_map(|it| std::iter::repeat_n(it.row, it.count)) {
                result.remove(find(&result, stored));
            }
            for Added { row, count, gaps } in added {
                let cell = |cell: usize| match &gaps {
                    Some((stored, cells)) if cells.contains(&cell) => before[find(&before, *stored)][cell],
                    _ => net.rows.get(row, cell).to_text().parse().unwrap(),
                };
                result.extend(std::iter::repeat_n(std::array::from_fn::<_, 3, _>(cell), count));
            }
            result.sort_unstable();
            table.sort_unstable();
            assert_eq!(result, table);
        }
    }
}
