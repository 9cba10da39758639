//! Finds the other ways in which archived children spell their parents' keys.
//!
//! A collation lets the child 'AB' refer to the parent 'ab', and an archive may compare by bytes. So xdb looks through the
//! archive for spellings that are close, and the application's server says which of those are equal.

use std::collections::HashSet;

use async_trait::async_trait;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::connector::{RowSink, TableScan};
use crate::error::Result;
use crate::plan::{Restore, Tie};
use crate::value::{Batch, Type, Value};

/// SQLite takes 500 parts in a union.
const VALUES_AT_ONCE: usize = 200;

/// Returns further values of the tie's cells that refer to these parents.
pub async fn other_spellings(plan: &Restore, member: usize, tie: &Tie, parents: &Batch) -> Result<Batch> {
    let (child, live) = (&plan.members[member], &plan.members[tie.parent].destination);
    let is_text = |cell: usize| (0..parents.len()).any(|row| matches!(parents.get(row, cell), Value::Text(_)));
    let may_be_loose = |(position, cell): (usize, &usize)| {
        is_text(position) && matches!(live.column(*cell).ty, Type::Text(_) | Type::Dynamic(_) | Type::Other)
    };
    let mut equal = Batch::new(tie.cells.len());
    if !tie.parent_cells.iter().enumerate().any(may_be_loose) {
        return Ok(equal);
    }
    let mut close = CloseSpellings::of(parents);
    let names = tie.cells.iter().map(|cell| child.source.column(*cell).name.as_str());
    let mut connection = child.source.link.main().await?;
    let scan = TableScan::of_table(&child.source.table.path, names);
    let read = connection.prepare_scan(&scan, &child.options.read_options()).await?;
    connection.read(&read, &mut close).await?;
    drop(connection);
    if close.found.is_empty() {
        return Ok(equal);
    }
    let columns: Vec<_> = tie.parent_cells.iter().map(|cell| live.column(*cell)).collect();
    let (renderer, mut connection) = (live.link.renderer(), live.link.main().await?);
    let predicates = live.predicates_for(&tie.parent_cells, parents)?;
    for values in close.found.split(VALUES_AT_ONCE) {
        for predicate in &predicates {
            let sql = renderer.matching_values(&live.table.path, &columns, &values, predicate)?;
            let (read, mut answers) = (connection.prepare_read(&sql, &Default::default()).await?, Vec::<Batch>::new());
            connection.read(&read, &mut answers).await?;
            for answer in answers.iter().flat_map(|batch| (0..batch.len()).map(|row| batch.get(row, 0))) {
                if let Value::Int(row) = answer {
                    equal.push_row(values.row(row as usize));
                }
            }
        }
    }
    Ok(equal)
}

struct CloseSpellings {
    folded: HashSet<String>,
    /// The parents' own spellings, and those in `found`.
    known: HashSet<String>,
    found: Batch,
}

impl CloseSpellings {
    fn of(parents: &Batch) -> Self {
        let all = |spell: fn(&str) -> String| (0..parents.len()).map(|row| spelling(parents, row, spell)).collect();
        Self { folded: all(fold), known: all(str::to_owned), found: Batch::new(parents.width()) }
    }
}

#[async_trait]
impl RowSink for CloseSpellings {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        for row in 0..batch.len() {
            if self.folded.contains(&spelling(&batch, row, fold))
                && self.known.insert(spelling(&batch, row, str::to_owned))
            {
                self.found.push_row(batch.row(row));
            }
        }
        Ok(())
    }
}

fn spelling(batch: &Batch, row: usize, spell: fn(&str) -> String) -> String {
    let cell = |value| if let Value::Text(text) = value { format!("{:?}", spell(text)) } else { format!("{value:?}") };
    batch.row(row).map(cell).collect()
}

/// Leaves out letter case, accents and trailing spaces.
fn fold(text: &str) -> String {
    text.trim_end().nfkd().filter(|letter| !is_combining_mark(*letter)).flat_map(char::to_uppercase).collect()
}
