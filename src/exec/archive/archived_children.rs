//! Reads the children of some parents from an archive, on any link.

use std::collections::HashSet;

use async_trait::async_trait;

use super::relatives::{ChildReader, KeyReader};
use super::spellings::other_spellings;
use crate::connector::{Filters, RowSink};
use crate::error::Result;
use crate::plan::{Restore, Tie};
use crate::value::Batch;
use crate::value::checksum::RowChecksum;

pub struct ArchivedChildren<'a>(pub &'a Restore);

#[async_trait]
impl ChildReader for ArchivedChildren<'_> {
    async fn read_children(&mut self, member: usize, tie: &Tie, parents: &Batch, out: &mut dyn RowSink) -> Result<()> {
        let others = other_spellings(self.0, member, tie, parents).await?;
        if others.is_empty() {
            return self.read_by_values(member, tie, parents, out).await;
        }
        // An archive that compares as the application's server does finds a child by each spelling.
        let side = &self.0.members[member].source;
        let mut distinct = Distinct { reader: KeyReader::of(side, &side.key), seen: HashSet::new(), out };
        self.read_by_values(member, tie, parents, &mut distinct).await?;
        self.read_by_values(member, tie, &others, &mut distinct).await
    }
}

impl ArchivedChildren<'_> {
    async fn read_by_values(&self, member: usize, tie: &Tie, parents: &Batch, out: &mut dyn RowSink) -> Result<()> {
        let side = &self.0.members[member].source;
        let mut connection = side.link.main().await?;
        if side.link.capabilities().filters == Filters::AnyColumn {
            for predicate in side.predicates_for(&tie.cells, parents)? {
                connection.read(&side.read_tied(&predicate, false), out).await?;
            }
            return Ok(());
        }
        let columns: Vec<_> = tie.cells.iter().map(|cell| side.read.columns[*cell].clone()).collect();
        let all: Vec<_> = (0..columns.len()).collect();
        let [mut of_parent, of_child] = KeyReader::pair([&columns, &side.read.columns], [&all, &tie.cells]);
        let wanted = (0..parents.len()).map(|row| of_parent.read(parents, row)).collect();
        connection.read(&side.read, &mut Sieve { reader: of_child, wanted, out }).await
    }
}

/// Passes on the children of some parents, from a server that cannot search by their tie.
struct Sieve<'a> {
    reader: KeyReader,
    wanted: HashSet<RowChecksum>,
    out: &'a mut dyn RowSink,
}

#[async_trait]
impl RowSink for Sieve<'_> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let children =
            batch.select_rows((0..batch.len()).filter(|row| self.wanted.contains(&self.reader.read(&batch, *row))));
        self.out.rows(children).await
    }
}

/// Passes on each key's row once.
struct Distinct<'a> {
    reader: KeyReader,
    seen: HashSet<RowChecksum>,
    out: &'a mut dyn RowSink,
}

#[async_trait]
impl RowSink for Distinct<'_> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let new_rows =
            batch.select_rows((0..batch.len()).filter(|row| self.seen.insert(self.reader.read(&batch, *row))));
        self.out.rows(new_rows).await
    }
}
