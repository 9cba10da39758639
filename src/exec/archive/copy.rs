//! Writes a chunk to the destination, and commits it once the journal has its checkpoint.

use super::archiver::Archiver;
use super::compare::{FoundRow, RowVisitor, column_names, label};
use super::locked_chunk::{LockedChunk, RowAction};
use crate::connector::WriteBehavior;
use crate::error::{Error, Kind, Result};
use crate::exec::bisection::Bisection;
use crate::exec::destination::OneBatch;
use crate::exec::rejects::{Rejected, row_json};
use crate::value::Batch;

impl Archiver<'_> {
    pub async fn copy(&self, chunk: &mut LockedChunk<'_>, rejected: &mut Rejected) -> Result<()> {
        if chunk.actions.is_empty() {
            return Ok(());
        }
        self.checkpoint.save(chunk.checkpoint());
        self.write(RowAction::Insert, chunk, rejected).await?;
        self.write(RowAction::Overwrite, chunk, rejected).await?;
        if chunk.actions.contains(&RowAction::Reject) {
            chunk.update_keys(self.plan)?;
            self.checkpoint.save(chunk.checkpoint());
        }
        Ok(())
    }

    /// Writes the rows that have this action. Refused rows are found by bisection, with a transaction for each part,
    /// because some storage engines cannot roll back to a savepoint.
    async fn write(&self, action: RowAction, chunk: &mut LockedChunk<'_>, rejected: &mut Rejected) -> Result<()> {
        let rows = chunk.rows_to(action);
        let can_write_twice = self.destination.guarantees().can_write_twice();
        // Without `max_errors`, the first refusal ends the statement, so no row is written twice either way.
        let mut bisection = Bisection::new(rows.len(), can_write_twice || !self.rejects.allows_any());
        while let Some(part) = bisection.next_part() {
            let batch = if part.len() == chunk.converted.len() {
                chunk.converted.clone()
            } else {
                chunk.converted.select_rows(rows[part.clone()].iter().copied())
            };
            let Err(error) = self.write_and_commit(action, batch).await else { continue };
            if error.kind() != Kind::BadRow || (part.len() > 1 && !can_write_twice) {
                return Err(error);
            }
            let Some(refused) = bisection.refused(part) else { continue };
            let row = rows[refused];
            if action == RowAction::Insert {
                self.check_key_is_free(chunk, row).await?;
            }
            self.reject(error, chunk.rows, row, rejected)?;
            chunk.actions[row] = RowAction::Reject;
        }
        Ok(())
    }

    async fn write_and_commit(&self, action: RowAction, rows: Batch) -> Result<()> {
        if !self.destination.guarantees().can_roll_back() {
            self.checkpoint.sync().await?;
        }
        let mut transaction = match action {
            RowAction::Overwrite => self.destination.begin_overwriting().await?,
            _ => self.destination.begin().await?,
        };
        let writing = async {
            transaction.write(&mut OneBatch::new(rows)).await?;
            transaction.check_unchanged().await?;
            self.checkpoint.sync().await
        };
        if let Err(error) = writing.await {
            transaction.roll_back().await;
            return Err(error);
        }
        transaction.commit().await
    }

    /// Tells a row that was refused for its content from one whose key has been taken since xdb looked.
    async fn check_key_is_free(&self, chunk: &LockedChunk<'_>, row: usize) -> Result<()> {
        // An upsert is never refused for its key.
        if self.destination.guarantees().behavior == WriteBehavior::Upsert {
            return Ok(());
        }
        let side = &self.plan.destination;
        let keys = side.key_sets(chunk.converted, &side.key, [row])?;
        let refuse = |found: FoundRow<'_>| {
            if found.encoded.key == chunk.encoded.get(row).key {
                return Err(Error::new(Kind::Transient, "a row with one of the chunk's keys appeared meanwhile"));
            }
            Err(self.key_collision(chunk.rows, row))
        };
        self.destination.read_back(&keys, &mut RowVisitor::of_destination(self.plan, refuse)).await
    }

    /// Call it after reading the copies back. Under other columns, a wrong value could have read back as equal.
    pub async fn check_destination(&self) -> Result<()> {
        self.destination.check_durability().await?;
        self.destination.check_definition().await
    }

    pub fn reject(&self, error: Error, rows: &Batch, row: usize, rejected: &mut Rejected) -> Result<()> {
        let error = error.context(format_args!("row ({})", label(self.plan, rows, row)));
        let json = row_json(column_names(self.plan), rows, row);
        self.rejects.add(rejected, self.destination.with_link_name(error), json, self.context)
    }

    pub fn key_collision(&self, rows: &Batch, row: usize) -> Error {
        let key = label(self.plan, rows, row);
        let path = self.destination.name();
        let error = self.mismatch(format!("two different keys count as the same key in {path}; one of them is {key}"));
        error.with_hint("give its key a type or collation that tells apart values such as 'a' and 'A'")
    }

    pub fn mismatch(&self, message: String) -> Error {
        self.destination.with_link_name(Error::new(Kind::CheckFailed, message))
    }
}
