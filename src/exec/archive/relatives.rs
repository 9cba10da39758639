//! Gathers all the rows that are tied to some first rows. They go to temporary files, so a family may have any size.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;

use crate::connector::{BlockFile, RowSink};
use crate::error::{Error, Result};
use crate::plan::{Archive, Side, Tie};
use crate::value::checksum::{RowChecksum, RowEncoder, checksum};
use crate::value::{Batch, Column, Conversion, Leniency};

/// A part is written, read back and deleted as a whole.
const PART_ROWS: usize = 20_000;
const PART_BYTES: usize = 4 << 20;
/// The children of this many parents are looked for together.
const PARENTS_AT_ONCE: usize = 20_000;

/// Reads a table's rows by their ties.
#[async_trait]
pub trait ChildReader: Send {
    /// `parents` has the wanted values of the tie's cells, in the child's own types.
    async fn read_children(&mut self, member: usize, tie: &Tie, parents: &Batch, out: &mut dyn RowSink) -> Result<()>;
}

pub struct Relatives<'a> {
    members: &'a [Archive],
    rows: Vec<MemberRows>,
    /// The memory that all the rows would take.
    pub bytes: usize,
    max_bytes: usize,
}

#[derive(Default)]
struct MemberRows {
    blocks: BlockFile,
    /// The keys so far, for a table whose rows can be reached in more than one way.
    seen: Option<(KeyReader, HashSet<RowChecksum>)>,
}

/// Gives the checksum of some cells of a row.
pub struct KeyReader(RowEncoder, Vec<usize>);

impl KeyReader {
    /// Returns a reader for each of the two lists of cells, which give equal values the same checksum.
    pub fn pair(columns: [&[Column]; 2], cells: [&[usize]; 2]) -> [Self; 2] {
        let [left, right] =
            RowEncoder::pair(cells[0].iter().zip(cells[1]).map(|(a, b)| (&columns[0][*a], &columns[1][*b])));
        [Self(left, cells[0].to_vec()), Self(right, cells[1].to_vec())]
    }

    pub fn of(side: &Side, cells: &[usize]) -> Self {
        let [reader, _] = Self::pair([&side.read.columns; 2], [cells; 2]);
        reader
    }

    pub fn read(&mut self, batch: &Batch, row: usize) -> RowChecksum {
        checksum(self.0.encode(self.1.iter().map(|cell| batch.get(row, *cell))).bytes)
    }
}

/// Takes one member's rows.
pub struct Collector<'r, 'a>(&'r mut Relatives<'a>, usize);

#[async_trait]
impl RowSink for Collector<'_, '_> {
    async fn rows(&mut self, mut batch: Batch) -> Result<()> {
        let rows = &mut self.0.rows[self.1];
        if let Some((reader, seen)) = &mut rows.seen {
            batch = batch.select_rows((0..batch.len()).filter(|row| seen.insert(reader.read(&batch, *row))));
        }
        if !batch.is_empty() {
            rows.blocks.push_batch(&batch)?;
            self.0.bytes += batch.size();
        }
        if self.0.is_too_large() { Err(Error::failed("the family is too large")) } else { Ok(()) }
    }
}

impl<'a> Relatives<'a> {
    /// Gathering fails once the rows pass `max_bytes`.
    pub fn new(members: &'a [Archive], max_bytes: usize) -> Self {
        let rows_of = |member: usize| {
            let side = &members[member].source;
            let seen = is_shared(members, member).then(|| (KeyReader::of(side, &side.key), HashSet::new()));
            MemberRows { seen, ..MemberRows::default() }
        };
        Self { members, rows: (0..members.len()).map(rows_of).collect(), bytes: 0, max_bytes }
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes > self.max_bytes
    }

    pub fn roots(&mut self) -> Collector<'_, 'a> {
        Collector(self, 0)
    }

    /// Call it once the roots are in. A table's children are read only after all its own rows.
    pub async fn gather_children(&mut self, reader: &mut dyn ChildReader) -> Result<()> {
        for (member, plan) in self.members.iter().enumerate() {
            // For each tie, the first of its parent's blocks whose children have not been read.
            let mut done = vec![0; plan.ties.len()];
            while let Some(at) = (0..done.len()).find(|at| done[*at] < self.rows[plan.ties[*at].parent].blocks.len()) {
                let parents = self.next_parents(plan, &plan.ties[at], &mut done[at])?;
                if !parents.is_empty() {
                    reader.read_children(member, &plan.ties[at], &parents, &mut Collector(self, member)).await?;
                }
            }
        }
        Ok(())
    }

    /// A value that the child's columns cannot hold has no children, and neither has NULL.
    fn next_parents(&mut self, child: &Archive, tie: &Tie, block: &mut usize) -> Result<Batch> {
        let mut parents = Batch::new(tie.cells.len());
        let blocks = &mut self.rows[tie.parent].blocks;
        while *block < blocks.len() && parents.len() < PARENTS_AT_ONCE && parents.size() < PART_BYTES {
            let batch = blocks.batch(*block)?;
            (0..batch.len())
                .for_each(|row| parents.push_row(tie.parent_cells.iter().map(|cell| batch.get(row, *cell))));
            *block += 1;
        }
        let columns = |side: &Side, cells: &[usize]| {
            cells.iter().map(|cell| Column { nullable: false, ..side.column(*cell).clone() }).collect::<Vec<_>>()
        };
        let (from, to) =
            (columns(&self.members[tie.parent].source, &tie.parent_cells), columns(&child.source, &tie.cells));
        let is_same_type: Vec<_> = from.iter().zip(&to).map(|(from, to)| from.ty == to.ty).collect();
        Conversion::new(&from, &to, &is_same_type, Leniency::default()).apply(&mut parents);
        Ok(parents)
    }

    /// Gives the rows in parts, each with its member. A row never comes before a row that it refers to.
    pub fn into_parts(self) -> Parts<'a> {
        Parts { members: self.members, rows: self.rows, member: 0, block: 0, generations: None, ready: Vec::new() }
    }
}

pub fn has_children(members: &[Archive], member: usize) -> bool {
    members.iter().flat_map(|child| &child.ties).any(|tie| tie.parent == member)
}

/// Whether two different first rows can lead to one of this member's rows.
pub fn is_shared(members: &[Archive], member: usize) -> bool {
    let is_key = |tie: &Tie| {
        let parent = &members[tie.parent].source;
        parent.key.iter().all(|cell| tie.parent_cells.contains(cell))
    };
    match &members[member].ties[..] {
        [] => false,
        [tie] => tie.parent == member || !tie.is_declared || !is_key(tie) || is_shared(members, tie.parent),
        _ => true,
    }
}

pub struct Parts<'a> {
    members: &'a [Archive],
    rows: Vec<MemberRows>,
    member: usize,
    block: usize,
    /// For a table that refers to itself: each row's generation and number, the latest first.
    generations: Option<Vec<(u32, u32)>>,
    /// The next parts, in reverse order.
    ready: Vec<Batch>,
}

impl Parts<'_> {
    pub fn next(&mut self) -> Result<Option<(usize, Batch)>> {
        while self.member < self.members.len() {
            let refers_to_itself = self.members[self.member].ties.iter().any(|tie| tie.parent == self.member);
            let part = if refers_to_itself { self.next_generation()? } else { self.next_blocks()? };
            if let Some(rows) = part {
                return Ok(Some((self.member, rows)));
            }
            (self.member, self.block, self.generations) = (self.member + 1, 0, None);
        }
        Ok(None)
    }

    fn next_blocks(&mut self) -> Result<Option<Batch>> {
        let blocks = &mut self.rows[self.member].blocks;
        let mut part = Batch::new(self.members[self.member].source.read.columns.len());
        while self.block < blocks.len() && part.len() < PART_ROWS && part.size() < PART_BYTES {
            let batch = blocks.batch(self.block)?;
            (0..batch.len()).for_each(|row| part.push_row(batch.row(row)));
            self.block += 1;
        }
        Ok(Some(part).filter(|part| !part.is_empty()))
    }

    fn next_generation(&mut self) -> Result<Option<Batch>> {
        if self.ready.is_empty() {
            let mut waiting = self.generations.take().map_or_else(|| self.find_generations(), Ok)?;
            let blocks = &mut self.rows[self.member].blocks;
            let row_bytes = blocks.bytes() as usize / waiting.len().max(self.block).max(1);
            self.block = self.block.max(waiting.len());
            let count = (PART_BYTES / row_bytes.max(1)).clamp(1, PART_ROWS).min(waiting.len());
            let wanted: HashMap<u32, u32> =
                waiting.drain(waiting.len() - count..).map(|(age, row)| (row, age)).collect();
            let mut parts = std::collections::BTreeMap::new();
            let mut numbers = 0..;
            for block in 0..if wanted.is_empty() { 0 } else { blocks.len() } {
                let batch = blocks.batch(block)?;
                for (row, number) in (0..batch.len()).zip(&mut numbers) {
                    if let Some(generation) = wanted.get(&number) {
                        parts.entry(*generation).or_insert_with(|| Batch::new(batch.width())).push_row(batch.row(row));
                    }
                }
            }
            self.ready = parts.into_values().rev().collect();
            self.generations = Some(waiting);
        }
        Ok(self.ready.pop())
    }

    fn find_generations(&mut self) -> Result<Vec<(u32, u32)>> {
        let plan = &self.members[self.member];
        let blocks = &mut self.rows[self.member].blocks;
        let mut references = Vec::new();
        let mut count = 0;
        for tie in plan.ties.iter().filter(|tie| tie.parent == self.member) {
            let [mut as_parent, mut as_child] =
                KeyReader::pair([&plan.source.read.columns; 2], [&tie.parent_cells, &tie.cells]);
            let (mut parents, mut wanted) = (HashMap::new(), Vec::new());
            for block in 0..blocks.len() {
                let batch = blocks.batch(block)?;
                for row in 0..batch.len() {
                    parents.insert(as_parent.read(&batch, row), wanted.len() as u32);
                    let refers = tie.cells.iter().all(|cell| !batch.get(row, *cell).is_null());
                    wanted.push(refers.then(|| as_child.read(&batch, row)));
                }
            }
            count = wanted.len();
            references
                .extend(wanted.iter().zip(0..).filter_map(|(key, child)| Some((*parents.get(key.as_ref()?)?, child))));
        }
        let mut rows: Vec<_> = generations(count, references).into_iter().zip(0..).collect();
        rows.sort_unstable_by(|one, other| other.cmp(one));
        Ok(rows)
    }
}

/// Gives each row a number above those of its parents. `references` has pairs of a parent and its child. The rows of a
/// cycle, and those below it, share the highest number, which leaves their order to the server.
fn generations(count: usize, mut references: Vec<(u32, u32)>) -> Vec<u32> {
    references.retain(|(parent, child)| parent != child);
    references.sort_unstable();
    let mut parents_left = vec![0_u32; count];
    references.iter().for_each(|(_, child)| parents_left[*child as usize] += 1);
    let mut generations = vec![u32::MAX; count];
    let mut current: Vec<u32> = (0..count as u32).filter(|row| parents_left[*row as usize] == 0).collect();
    for generation in 0.. {
        if current.is_empty() {
            break;
        }
        for row in std::mem::take(&mut current) {
            generations[row as usize] = generation;
            let from = &references[references.partition_point(|(parent, _)| *parent < row)..];
            for (_, child) in from.iter().take_while(|(parent, _)| *parent == row) {
                parents_left[*child as usize] -= 1;
                current.extend((parents_left[*child as usize] == 0).then_some(*child));
            }
        }
    }
    generations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_comes_after_all_its_parents() {
        let references = vec![(2, 1), (1, 0), (2, 0), (2, 2), (3, 4), (4, 3)];
        assert_eq!(generations(6, references), [2, 1, 0, u32::MAX, u32::MAX, 0]);
    }
}
