//! Sorts more entries than fit in memory: sorted runs go to one temporary file, and are merged as they are read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

pub use crate::connector::temporary_file_error as failure;
use crate::sync::lock;

const ENTRY_BYTES: usize = 40;
/// The merge shares this many entries of buffer among the runs.
const MERGE_ENTRIES: usize = 200_000;
const WRITE_ENTRIES: usize = 8192;

/// One row of one side. Sorted, equal keys lie together, and within them equal contents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub key: [u64; 2],
    pub content: [u64; 2],
    /// Where its label lies, above one bit for its side.
    origin: u64,
}

impl Entry {
    pub fn new(key: [u64; 2], content: [u64; 2], side: usize, label: u64) -> Self {
        Self { key, content, origin: label << 1 | side as u64 }
    }

    pub fn side(&self) -> usize {
        (self.origin & 1) as usize
    }

    pub fn label(&self) -> u64 {
        self.origin >> 1
    }

    pub fn move_label(&mut self, by: u64) {
        self.origin += by << 1;
    }

    fn pack(&self) -> [[u8; 8]; 5] {
        [self.key[0], self.key[1], self.content[0], self.content[1], self.origin].map(u64::to_ne_bytes)
    }

    fn unpack(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let word = |at: usize| u64::from_ne_bytes(bytes.as_chunks().0[at]);
        Self { key: [word(0), word(1)], content: [word(2), word(3)], origin: word(4) }
    }
}

/// Shared by all the readers.
pub struct Store {
    file: File,
    len: AtomicU64,
    runs: Mutex<Vec<Range<u64>>>,
}

pub struct Sorted<'a> {
    store: &'a Store,
    /// What is left of each run: on disk, and in memory with the least entry last.
    runs: Vec<(Range<u64>, Vec<Entry>)>,
    least: BinaryHeap<Reverse<(Entry, usize)>>,
}

impl Store {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, len: AtomicU64::new(0), runs: Mutex::default() })
    }

    /// Returns where the bytes went.
    pub fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let offset = self.len.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, offset).map(|()| offset)
    }

    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Empties `entries`.
    pub fn add_run(&self, entries: &mut Vec<Entry>) -> io::Result<()> {
        entries.sort_unstable();
        let len = (entries.len() * ENTRY_BYTES) as u64;
        let start = self.len.fetch_add(len, Ordering::Relaxed);
        for (part, offset) in entries.chunks(WRITE_ENTRIES).zip((start..).step_by(WRITE_ENTRIES * ENTRY_BYTES)) {
            let packed: Vec<_> = part.iter().map(Entry::pack).collect();
            self.file.write_all_at(packed.as_flattened().as_flattened(), offset)?;
        }
        entries.clear();
        lock(&self.runs).push(start..start + len);
        Ok(())
    }

    pub fn sorted(&self) -> io::Result<Sorted<'_>> {
        let runs = lock(&self.runs).iter().map(|run| (run.clone(), Vec::new())).collect();
        let mut sorted = Sorted { store: self, runs, least: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

impl Sorted<'_> {
    pub fn next(&mut self) -> io::Result<Option<Entry>> {
        let Some(Reverse((entry, run))) = self.least.pop() else { return Ok(None) };
        self.advance(run).map(|()| Some(entry))
    }

    fn advance(&mut self, run: usize) -> io::Result<()> {
        let share = (MERGE_ENTRIES / self.runs.len()).clamp(16, WRITE_ENTRIES) * ENTRY_BYTES;
        let (on_disk, in_memory) = &mut self.runs[run];
        if in_memory.is_empty() {
            let bytes = self.store.read(on_disk.start, share.min((on_disk.end - on_disk.start) as usize))?;
            on_disk.start += bytes.len() as u64;
            in_memory.extend(bytes.as_chunks().0.iter().rev().map(Entry::unpack));
        }
        self.least.extend(in_memory.pop().map(|entry| Reverse((entry, run))));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_any_length_merge_into_one_order() {
        let store = Store::new().unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let mut all = Vec::new();
        for len in [0, 1, 20_000, 8192, 3] {
            let mut run: Vec<_> =
                (0..len).map(|at| Entry::new([random.u64(..50), 0], [random.u64(..), 1], at % 2, at as u64)).collect();
            all.extend(run.clone());
            store.append(b"a label between the runs").unwrap();
            store.add_run(&mut run).unwrap();
        }
        all.sort();
        let mut sorted = store.sorted().unwrap();
        assert!(std::iter::from_fn(|| sorted.next().unwrap()).eq(all));
    }
}
