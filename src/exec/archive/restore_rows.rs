//! Puts archived rows back into one table, inside the caller's transaction, and reads them back.

use std::collections::HashMap;

use super::compare::label;
use crate::connector::{Lease, Write};
use crate::error::{Error, Kind, Result};
use crate::journal::Counts;
use crate::plan::Archive;
use crate::value::checksum::{RowEncoder, checksum};
use crate::value::{Batch, Conversion, Leniency};

/// Writes and compares some cells of one table's rows. The key's cells are the first of them.
pub struct RowRestorer<'a> {
    plan: &'a Archive,
    cells: Vec<usize>,
    encoders: [RowEncoder; 2],
}

/// How the application's table differs from some archived rows. Each number is a position among those.
#[derive(Default)]
struct Differences {
    missing: Vec<usize>,
    different: Vec<usize>,
    /// Describes the first of the different rows.
    example: Option<String>,
}

impl<'a> RowRestorer<'a> {
    pub fn new(plan: &'a Archive, cells: Vec<usize>) -> Self {
        let pairs = cells.iter().map(|cell| (&plan.source.read.columns[*cell], &plan.destination.read.columns[*cell]));
        Self { plan, encoders: RowEncoder::pair(pairs), cells }
    }

    /// Returns the cells that are written, and their values in the table's types.
    fn convert(&self, rows: &Batch) -> Result<(Vec<usize>, Batch)> {
        let (plan, side) = (self.plan, &self.plan.destination);
        let is_written = |cell: &usize| !side.table.columns[side.columns[*cell]].generated;
        let written: Vec<_> = self.cells.iter().copied().filter(is_written).collect();
        let [from, to] =
            [&plan.source, side].map(|side| written.iter().map(|cell| side.column(*cell).clone()).collect::<Vec<_>>());
        let mut converted = rows.clone().select_columns(&written);
        if let Some(refusal) = Conversion::new(&from, &to, &[], Leniency::default()).apply(&mut converted).first() {
            let message =
                format!("table {}: row ({}): {}", side.table.path, label(plan, rows, refusal.row), refusal.reason);
            return Err(side.link.with_link_name(Error::failed(message)));
        }
        Ok((written, converted))
    }

    /// Fails unless the table has these rows. `writers` are the members whose triggers could have changed one.
    pub async fn check(&mut self, rows: &Batch, writers: &[Archive], connection: &mut Lease) -> Result<()> {
        let (plan, side) = (self.plan, &self.plan.destination);
        let keys = side.key_sets(&self.convert(rows)?.1, &side.key, 0..rows.len())?;
        let after = self.compare(rows, &keys, connection).await?;
        let absent = after.missing.first().map(|row| format!("{}: it is not there", label(plan, rows, *row)));
        match after.example.or(absent) {
            Some(example) => Err(self.not_as_written(&example, writers, connection).await),
            None => Ok(()),
        }
    }

    pub async fn restore(mut self, rows: &Batch, connection: &mut Lease) -> Result<Counts> {
        let (plan, side) = (self.plan, &self.plan.destination);
        let (written, converted) = self.convert(rows)?;
        let keys = side.key_sets(&converted, &side.key, 0..rows.len())?;
        let before = self.compare(rows, &keys, connection).await?;
        if let Some(example) = before.example.filter(|_| plan.overwrite.is_none()) {
            let error = Error::new(
                Kind::CheckFailed,
                format_args!("{} already has a different row with {example}", side.table.path),
            );
            return Err(side.link.with_link_name(
                error.with_hint("on_conflict = 'update' overwrites it, and its values are then lost"),
            ));
        }
        let columns: Vec<_> = written.iter().map(|cell| side.columns[*cell]).collect();
        for (write, chosen) in
            [(plan.overwrite.as_ref(), &before.different), (Some(&plan.target.write), &before.missing)]
        {
            if let Some(write) = write.filter(|_| !chosen.is_empty()) {
                let mut batches = vec![converted.select_rows(chosen.iter().copied())].into_iter();
                let outcome =
                    connection.write(&Write { columns: columns.clone(), ..write.clone() }, &mut batches).await;
                outcome.map_err(|error| error.context(format_args!("table {}", side.table.path)))?;
            }
        }
        let (rows_read, rows_written) = (rows.len() as u64, (before.missing.len() + before.different.len()) as u64);
        if rows_written > 0 {
            self.check(rows, std::slice::from_ref(plan), connection).await?;
        }
        Ok(Counts { rows_read, rows_written, rows_skipped: rows_read - rows_written, ..Counts::default() })
    }

    async fn compare(&mut self, rows: &Batch, keys: &[String], connection: &mut Lease) -> Result<Differences> {
        let (plan, key_cells) = (self.plan, self.plan.destination.key.len());
        let [archived, live] = &mut self.encoders;
        let mut waiting = HashMap::new();
        for row in 0..rows.len() {
            let encoded = archived.encode(self.cells.iter().map(|cell| rows.get(row, *cell)));
            if waiting.insert(checksum(encoded.first_cells(key_cells)), row).is_some() {
                let message =
                    format!("{} has more than one row with {}", plan.source.table.path, label(plan, rows, row));
                return Err(Error::failed(message).with_hint("narrow the condition to one of them"));
            }
        }
        let mut differences = Differences::default();
        for predicate in keys {
            let mut batches = Vec::<Batch>::new();
            connection.read(&plan.destination.read_rows(predicate), &mut batches).await?;
            for (batch, index) in batches.iter().flat_map(|batch| (0..batch.len()).map(move |index| (batch, index))) {
                let theirs = live.encode(self.cells.iter().map(|cell| batch.get(index, *cell)));
                let Some(row) = waiting.remove(&checksum(theirs.first_cells(key_cells))) else { continue };
                let ours = archived.encode(self.cells.iter().map(|cell| rows.get(row, *cell)));
                let Some(position) = ours.cells().zip(theirs.cells()).position(|(ours, theirs)| ours != theirs) else {
                    continue;
                };
                let cell = self.cells[position];
                differences.different.push(row);
                differences.example.get_or_insert_with(|| {
                    let (name, was, is) = (
                        &plan.source.column(cell).name,
                        rows.get(row, cell).excerpt(),
                        batch.get(index, cell).excerpt(),
                    );
                    format!("{}: column {name} is {was} in the archive, and {is} in the table", label(plan, rows, row))
                });
            }
        }
        differences.missing = waiting.into_values().collect();
        differences.missing.sort_unstable();
        Ok(differences)
    }

    async fn not_as_written(&self, example: &str, writers: &[Archive], connection: &mut Lease) -> Error {
        let side = &self.plan.destination;
        let mut triggers = Vec::new();
        for plan in writers {
            let names = connection.write_triggers(plan.overwrite.as_ref().unwrap_or(&plan.target.write)).await;
            let table = &plan.destination.table.path.name;
            triggers.extend(names.unwrap_or_default().iter().map(|name| format!("{name} on {table}")));
        }
        let hint = match triggers.as_slice() {
            [] => "a trigger that this account cannot see may be changing it".to_owned(),
            names => {
                format!("a trigger changes it: {}. Disable or drop the trigger while RESTORE runs", names.join(", "))
            }
        };
        let message = format!("{} did not keep the row with {example}. Its family was rolled back", side.table.path);
        side.link.with_link_name(Error::new(Kind::CheckFailed, message).with_hint(hint))
    }
}
