//! The keys of a few of a transaction's rows, by which its commit can be recognized later.

use std::ops::Range;

use crate::plan::Target;
use crate::value::Batch;

const KEYS_PER_BATCH: usize = 4;

/// One key would not be enough: after a rollback, another channel or the application can write that same key.
#[derive(Default)]
pub struct KeySample {
    first: Option<Batch>,
    latest: Option<Batch>,
}

impl KeySample {
    /// Takes keys that are spread over this range of rows, from the first to the last. A key with a NULL finds no row, and is
    /// left out.
    pub fn of(target: &Target, rows: &Batch, range: Range<usize>) -> Self {
        let Some(key) = &target.mapping.key else { return Self::default() };
        let has_key = |row: &usize| key.iter().all(|cell| !rows.get(*row, *cell).is_null());
        let starts =
            (0..KEYS_PER_BATCH).map(|part| range.start + part * range.len().saturating_sub(1) / (KEYS_PER_BATCH - 1));
        let mut chosen: Vec<_> = starts.map_while(|start| (start..range.end).find(has_key)).collect();
        chosen.dedup();
        if chosen.is_empty() {
            return Self::default();
        }
        Self { first: Some(rows.select_rows(chosen).select_columns(key)), latest: None }
    }

    /// Keeps the keys of the first batch and of the latest one.
    pub fn extend(&mut self, later: Self) {
        for keys in [later.first, later.latest].into_iter().flatten() {
            let slot = if self.first.is_none() { &mut self.first } else { &mut self.latest };
            *slot = Some(keys);
        }
    }

    /// Returns a predicate for each key. Some types have no literal, and then there are none.
    pub fn predicates(&self, target: &Target) -> Vec<String> {
        let renderer = target.link.renderer();
        let columns = target.key_columns();
        let mut predicates = Vec::new();
        for keys in self.first.iter().chain(&self.latest) {
            for row in 0..keys.len() {
                predicates.extend(renderer.key_equals(&columns, &keys.row(row).collect::<Vec<_>>()).ok());
            }
        }
        predicates
    }
}
