//! Writes a chunk to the destination and commits it, once the journal knows of it.

use super::Archiver;
use super::checks::check_columns;
use super::chunk::{Chunk, Fate};
use super::forms::{Form, Former};
use super::source::rolling_back;
use crate::connector::{Transaction, Write};
use crate::error::{Error, Kind, Result};
use crate::exec::rejects::Rejected;
use crate::value::{Batch, Refusal};

impl Archiver<'_> {
    /// The rows that fit the destination's types, as they are written, and the others.
    pub(super) fn for_destination(&self, mut rows: Batch) -> (Batch, Vec<Refusal>) {
        let target = &self.plan.target;
        if let Some(projection) = &target.projection {
            rows = rows.select_columns(projection);
        }
        let refusals = target.conversion.apply(&mut rows);
        (rows, refusals)
    }

    pub(super) async fn copy(&self, chunk: &mut Chunk<'_>, rejected: &mut Rejected) -> Result<()> {
        if chunk.fates.is_empty() {
            return Ok(());
        }
        self.logbook.record(chunk.flight());
        self.write(&self.plan.target.write, Fate::Insert, chunk, rejected).await?;
        if let Some(overwrite) = &self.plan.overwrite {
            self.write(overwrite, Fate::Overwrite, chunk, rejected).await?;
        }
        if chunk.fates.contains(&Fate::Reject) {
            chunk.address(self.plan)?;
            self.logbook.record(chunk.flight());
        }
        Ok(())
    }

    /// Writes the rows of one fate. Those that the server refuses are found by halving, with a transaction for each
    /// part: some storage engines cannot roll back to a savepoint.
    async fn write(&self, write: &Write, fate: Fate, chunk: &mut Chunk<'_>, rejected: &mut Rejected) -> Result<()> {
        let rows = chunk.rows_to(fate);
        // Halving writes rows twice, which takes a table that can undo a write or does not mind.
        let can_halve = write.table.transactional || self.plan.target.is_repeatable();
        let most = if can_halve || !self.rejects.allows_any() { usize::MAX } else { 1 };
        let mut waiting: Vec<&[usize]> = rows.chunks(most).rev().collect();
        while let Some(rows) = waiting.pop() {
            let batch = chunk.converted.select_rows(rows.iter().copied());
            match (self.write_and_commit(write, batch).await, rows) {
                (Ok(()), _) => {}
                (Err(error), _) if error.kind() != Kind::BadRow => return Err(error),
                (Err(error), &[row]) => {
                    if fate == Fate::Insert {
                        self.check_key_is_free(chunk, row).await?;
                    }
                    self.reject(error, chunk.rows, row, rejected)?;
                    chunk.fates[row] = Fate::Reject;
                }
                (Err(error), _) if !can_halve => return Err(error),
                (Err(_), _) => waiting.extend(rows.chunks(rows.len().div_ceil(2)).rev()),
            }
        }
        Ok(())
    }

    async fn write_and_commit(&self, write: &Write, rows: Batch) -> Result<()> {
        if !write.table.transactional {
            self.logbook.sync().await?;
        }
        let mut writer = self.writer.main().await?;
        let writing = async {
            writer.control(Transaction::Begin).await?;
            writer.write(write, &mut vec![rows].into_iter()).await?;
            check_columns(&mut writer, &self.plan.destination).await?;
            self.logbook.sync().await?;
            writer.control(Transaction::Commit).await
        };
        let outcome = writing.await;
        rolling_back(&mut writer, outcome).await
    }

    /// Tells a row that was refused for its content from one whose key has been taken since the look.
    async fn check_key_is_free(&self, chunk: &Chunk<'_>, row: usize) -> Result<()> {
        let side = &self.plan.destination;
        if !side.link.driver().transactions {
            return Ok(());
        }
        let reads = side.selecting(chunk.converted, &side.key, [row])?.iter().map(|key| side.rows(key)).collect();
        let taken = |form: Form<'_>, _: &Batch, _| {
            if form.key == chunk.forms.get(row).key {
                return Err(Error::new(Kind::Transient, "a row with one of the chunk's keys appeared meanwhile"));
            }
            Err(self.collision(chunk.rows, row))
        };
        Former::of_destination(self.plan).each_row(&mut self.reader.main().await?, reads, taken).await
    }
}
