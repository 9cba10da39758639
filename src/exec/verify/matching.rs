//! Walks the sorted entries of both sides, and finds the rows that have no equal.

use std::iter::repeat_n;

use super::checksummer::{Found, read_found};
use super::sorter::{Entry, Store, failure};
use crate::error::Result;
use crate::exec::context::Context;
use crate::plan::Verification;

/// All differences are counted, and this many of each kind are listed.
const MAX_LISTED: usize = 20;
/// Past this many different rows under one key, the rest are paired among themselves.
const MAX_UNDER_ONE_KEY: usize = 100_000;
const ENTRIES_BETWEEN_STOP_CHECKS: u64 = 100_000;

/// Rows that only the left has, rows that only the right has, and keys whose rows differ.
pub const KINDS: [&str; 3] = ["missing", "extra", "different"];

#[derive(Default)]
pub struct Findings {
    pub equal: u64,
    /// In the order of [`KINDS`].
    pub counts: [u64; 3],
    pub listed: Vec<Difference>,
}

pub struct Difference {
    pub kind: &'static str,
    /// Its key, or without one the whole row.
    pub row: String,
    /// The columns that differ.
    pub columns: Vec<String>,
}

/// Takes every difference.
pub trait DifferenceSink: Send + 'static {
    /// `kind` is an index into [`KINDS`]. The rows have the cells that the plan keeps.
    fn add(&mut self, kind: usize, rows: [Option<Found>; 2]) -> Result<()>;
}

struct Matcher<'a> {
    plan: &'a Verification,
    store: &'a Store,
    sink: Option<&'a mut dyn DifferenceSink>,
    findings: Findings,
    /// For each side, how many rows under the current key have no equal.
    unmatched: [u64; 2],
    /// The first of those, each with the number of its copies.
    samples: [Vec<(Entry, u64)>; 2],
}

pub fn compare<'a>(
    plan: &'a Verification,
    store: &'a Store,
    sink: Option<&'a mut dyn DifferenceSink>,
    context: &Context,
) -> Result<Findings> {
    let mut matcher =
        Matcher { plan, store, sink, findings: Findings::default(), unmatched: [0; 2], samples: Default::default() };
    let mut rows_read = 0;
    let mut entries = store.sorted().map_err(failure)?;
    // How many rows with the current key and content each side has, and the last of them.
    let mut copies = [(0, None); 2];
    let mut next = entries.next().map_err(failure)?;
    while let Some(entry) = next {
        next = entries.next().map_err(failure)?;
        copies[entry.side()] = (copies[entry.side()].0 + 1, Some(entry));
        if next.is_none_or(|next| (next.key, next.content) != (entry.key, entry.content)) {
            matcher.pair_off(std::mem::take(&mut copies));
        }
        let ends_key = next.is_none_or(|next| next.key != entry.key);
        if matcher.unmatched != [0, 0] && (ends_key || matcher.samples.iter().any(|it| it.len() >= MAX_UNDER_ONE_KEY)) {
            matcher.report_unmatched()?;
        }
        rows_read += 1;
        if rows_read % ENTRIES_BETWEEN_STOP_CHECKS == 0 {
            context.stop.check()?;
        }
    }
    context.meter.commit(crate::journal::Counts { rows_read, ..Default::default() });
    let mut findings = matcher.findings;
    findings.listed.sort_by_key(|difference| (difference.kind, difference.row.len(), difference.row.clone()));
    Ok(findings)
}

impl Matcher<'_> {
    fn pair_off(&mut self, copies: [(u64, Option<Entry>); 2]) {
        let pairs = copies[0].0.min(copies[1].0);
        self.findings.equal += pairs;
        for (side, (count, sample)) in copies.into_iter().enumerate().filter(|(_, (count, _))| *count > pairs) {
            self.unmatched[side] += count - pairs;
            if self.sink.is_some() || self.samples[side].len() < MAX_LISTED {
                self.samples[side].extend(sample.map(|entry| (entry, count - pairs)));
            }
        }
    }

    /// Under one key, a row of each side make a different pair. The rest are missing or extra.
    fn report_unmatched(&mut self) -> Result<()> {
        let counts = std::mem::take(&mut self.unmatched);
        let samples = std::mem::take(&mut self.samples);
        let rows = |side: usize| samples[side].iter().flat_map(|(entry, copies)| repeat_n(*entry, *copies as usize));
        let different = counts[0].min(counts[1]);
        self.report(2, different, rows(0).zip(rows(1)).map(|(ours, theirs)| [Some(ours), Some(theirs)]))?;
        self.report(0, counts[0] - different, rows(0).skip(different as usize).map(|entry| [Some(entry), None]))?;
        self.report(1, counts[1] - different, rows(1).skip(different as usize).map(|entry| [None, Some(entry)]))
    }

    fn report(&mut self, kind: usize, count: u64, differences: impl Iterator<Item = [Option<Entry>; 2]>) -> Result<()> {
        let room = MAX_LISTED.saturating_sub(self.findings.counts[kind] as usize);
        self.findings.counts[kind] += count;
        let wanted = if self.sink.is_some() { usize::MAX } else { room };
        for (position, [ours, theirs]) in differences.take(wanted).enumerate() {
            let read = |entry: Option<Entry>| entry.map(|entry| read_found(self.store, &entry)).transpose();
            let rows = [read(ours)?, read(theirs)?];
            if position < room {
                self.findings.listed.push(self.describe(kind, &rows));
            }
            if let Some(sink) = &mut self.sink {
                sink.add(kind, rows)?;
            }
        }
        Ok(())
    }

    fn describe(&self, kind: usize, rows: &[Option<Found>; 2]) -> Difference {
        let mut columns = Vec::new();
        if let [Some(ours), Some(theirs)] = rows {
            let hashes = self.plan.sides[0].columns().zip(ours.cell_hashes.iter().zip(&theirs.cell_hashes));
            columns.extend(hashes.filter(|(_, (ours, theirs))| ours != theirs).map(|(column, _)| column.name.clone()));
        }
        let row = rows.iter().flatten().next().map(|row| row.label.clone()).unwrap_or_default();
        Difference { kind: KINDS[kind], row, columns }
    }
}
