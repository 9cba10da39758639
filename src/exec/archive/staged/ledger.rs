//! What a batch has copied, and how much of that has been deleted. Both are stored, so their fields never change.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::connector::BlockFile;
use crate::error::{Error, Result};
use crate::exec::archive::compare::encoders;
use crate::exec::digest::TableDigest;
use crate::plan::Archive;
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, checksum};

/// Some rows of one table.
#[derive(Serialize, Deserialize)]
pub struct Part {
    /// The rows of a group are deleted in one transaction.
    pub group: usize,
    pub member: usize,
    /// Predicates that together select the rows in the source.
    pub keys: Vec<String>,
    pub rows: Checksums,
}

/// It is stored as Base64.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Checksums(pub Vec<RowChecksum>);

/// The parts in the order in which they were copied. They are kept in a temporary file.
#[derive(Default)]
pub struct Ledger {
    parts: BlockFile,
    /// The group of each part.
    groups: Vec<usize>,
    rows: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// What became of the groups below this number is known. They were deleted, unless they are `skipped`.
    pub settled: usize,
    /// The delete of the group with the number `settled` may have committed. No later one has.
    pub is_in_doubt: bool,
    pub skipped: BTreeSet<usize>,
    /// By group, the rows that its delete leaves out.
    pub spared: BTreeMap<usize, Checksums>,
}

impl From<Checksums> for String {
    fn from(checksums: Checksums) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, checksums.0.as_flattened())
    }
}

impl TryFrom<String> for Checksums {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text)?.as_chunks().0.to_vec()))
    }
}

impl Part {
    pub fn of(group: usize, member: usize, plan: &Archive, rows: &Batch) -> Result<Self> {
        let [mut encoder, _] = encoders(plan);
        let checksums = (0..rows.len()).map(|row| checksum(encoder.encode(rows.row(row)).bytes)).collect();
        let keys = plan.source.key_sets(rows, &plan.source.key, 0..rows.len())?;
        Ok(Self { group, member, keys, rows: Checksums(checksums) })
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|error| Error::failed(format_args!("an ARCHIVE's ledger is damaged: {error}")))
    }
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn push(&mut self, part: &Part) -> Result<()> {
        self.parts.push(&serde_json::to_vec(part).map_err(Error::failed)?)?;
        self.groups.push(part.group);
        self.rows += part.rows.0.len() as u64;
        Ok(())
    }

    pub fn part(&mut self, number: usize) -> Result<Part> {
        Part::parse(&self.json(number)?)
    }

    pub fn json(&mut self, number: usize) -> Result<Vec<u8>> {
        self.parts.get(number)
    }

    /// The numbers of a group's parts.
    pub fn parts_of(&self, group: usize) -> Range<usize> {
        self.groups.partition_point(|other| *other < group)..self.groups.partition_point(|other| *other <= group)
    }

    /// Shows each of these parts' rows to `visit`, with its member, but for the `spared` ones.
    pub fn for_each_row(
        &mut self,
        parts: Range<usize>,
        spared: &HashSet<RowChecksum>,
        mut visit: impl FnMut(usize, RowChecksum),
    ) -> Result<()> {
        for number in parts {
            let part = self.part(number)?;
            part.rows.0.into_iter().filter(|row| !spared.contains(row)).for_each(|row| visit(part.member, row));
        }
        Ok(())
    }

    pub fn digest(&mut self, parts: Range<usize>, spared: &HashSet<RowChecksum>) -> Result<TableDigest> {
        let mut digest = TableDigest::default();
        self.for_each_row(parts, spared, |_, row| digest.add(row)).map(|()| digest)
    }
}

impl Progress {
    pub fn spared_in(&self, group: usize) -> HashSet<RowChecksum> {
        self.spared.get(&group).map(|rows| rows.0.iter().copied().collect()).unwrap_or_default()
    }

    /// Nothing may be in doubt.
    pub fn has_deleted(&self, group: usize) -> bool {
        group < self.settled && !self.skipped.contains(&group)
    }

    pub fn has_deleted_any(&self) -> bool {
        self.settled > self.skipped.len()
    }

    /// Records what became of the next group.
    pub fn settle(&mut self, is_deleted: bool) {
        if !is_deleted {
            self.skipped.insert(self.settled);
            self.spared.remove(&self.settled);
        }
        self.settled += 1;
        self.is_in_doubt = false;
    }
}
