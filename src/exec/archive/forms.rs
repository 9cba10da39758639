//! Rows as bytes that are the same on both sides exactly when the values are. The source's come from the cells as
//! they were read, never from the converted ones, so a wrong conversion shows as a difference.

use std::collections::HashMap;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use crate::connector::{Lease, Read, RowSink};
use crate::error::Result;
use crate::journal::RowDigest;
use crate::plan::Archive;
use crate::value::Batch;
use crate::value::compare::Canonicaliser;

/// Gives one side's rows their form.
pub struct Former {
    columns: Vec<Canonicaliser>,
    key_cells: usize,
    buffer: Vec<u8>,
}

/// A row's form starts with its key's.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub key: &'a [u8],
    pub whole: &'a [u8],
}

/// The forms of a chunk's rows.
#[derive(Default)]
pub struct Forms {
    bytes: Vec<u8>,
    /// Where each row starts, where its key ends, and where it ends.
    spans: Vec<[usize; 3]>,
}

impl Former {
    pub fn of_source(plan: &Archive) -> Self {
        Self::new(plan, |(source, _)| source)
    }

    pub fn of_destination(plan: &Archive) -> Self {
        Self::new(plan, |(_, destination)| destination)
    }

    fn new(plan: &Archive, choose: fn((Canonicaliser, Canonicaliser)) -> Canonicaliser) -> Self {
        let pairs = plan.source.read.columns.iter().zip(&plan.destination.read.columns);
        let columns = pairs.map(|(source, destination)| choose(Canonicaliser::pair(source, destination))).collect();
        Self { columns, key_cells: plan.destination.key.len(), buffer: Vec::new() }
    }

    pub fn form(&mut self, rows: &Batch, row: usize) -> Form<'_> {
        self.buffer.clear();
        let mut key_end = 0;
        for (cell, (column, value)) in self.columns.iter_mut().zip(rows.row(row)).enumerate() {
            column.append(value, &mut self.buffer);
            if cell < self.key_cells {
                key_end = self.buffer.len();
            }
        }
        Form { key: &self.buffer[..key_end], whole: &self.buffer }
    }

    /// Runs each of `reads`, and shows `visit` every row with its form. No row is kept.
    pub async fn each_row(
        self,
        connection: &mut Lease,
        reads: Vec<Read>,
        visit: impl FnMut(Form<'_>, &Batch, usize) -> Result<()> + Send,
    ) -> Result<()> {
        let mut visitor = Visitor { former: self, visit };
        for read in reads {
            connection.read(&read, &mut visitor).await?;
        }
        Ok(())
    }
}

struct Visitor<F> {
    former: Former,
    visit: F,
}

#[async_trait]
impl<F: FnMut(Form<'_>, &Batch, usize) -> Result<()> + Send> RowSink for Visitor<F> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        (0..batch.len()).try_for_each(|row| (self.visit)(self.former.form(&batch, row), &batch, row))
    }
}

pub fn digest(form: &[u8]) -> RowDigest {
    let digest = Sha256::digest(form);
    std::array::from_fn(|at| digest[at])
}

impl Forms {
    pub fn of(rows: &Batch, mut former: Former) -> Self {
        let mut forms = Self::default();
        for row in 0..rows.len() {
            let (form, start) = (former.form(rows, row), forms.bytes.len());
            forms.bytes.extend_from_slice(form.whole);
            forms.spans.push([start, start + form.key.len(), forms.bytes.len()]);
        }
        forms
    }

    pub fn get(&self, row: usize) -> Form<'_> {
        let [start, key_end, end] = self.spans[row];
        Form { key: &self.bytes[start..key_end], whole: &self.bytes[start..end] }
    }

    /// Each row by its key, or else a row whose key an earlier one has too.
    pub fn index(&self) -> Result<HashMap<&[u8], usize>, usize> {
        let mut index = HashMap::with_capacity(self.spans.len());
        match (0..self.spans.len()).find(|row| index.insert(self.get(*row).key, *row).is_some()) {
            Some(row) => Err(row),
            None => Ok(index),
        }
    }
}

/// Names the first column in which a source row and a destination row differ, and shows both values.
pub fn difference(plan: &Archive, ours: (&Batch, usize), theirs: (&Batch, usize)) -> String {
    let (source, destination) = (Former::of_source(plan).columns, Former::of_destination(plan).columns);
    let cells = ours.0.row(ours.1).zip(theirs.0.row(theirs.1)).zip(&plan.source.read.columns);
    for (((ours, theirs), column), (mut source, mut destination)) in cells.zip(source.into_iter().zip(destination)) {
        let (mut left, mut right) = (Vec::new(), Vec::new());
        source.append(ours, &mut left);
        destination.append(theirs, &mut right);
        if left != right {
            let (ours, theirs) = (ours.excerpt(), theirs.excerpt());
            return format!("column {} is {ours} in the source and {theirs} in the destination", column.name);
        }
    }
    String::new()
}

/// Names a row of either side by its key.
pub fn label(plan: &Archive, rows: &Batch, row: usize) -> String {
    let cells = plan.source.read.columns.iter().zip(rows.row(row)).take(plan.destination.key.len());
    cells.map(|(column, value)| format!("{} = {}", column.name, value.excerpt())).collect::<Vec<_>>().join(", ")
}
