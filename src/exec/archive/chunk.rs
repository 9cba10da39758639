//! One attempt at a chunk: lock, look for existing copies, copy, commit, read back, compare, delete.

use std::collections::HashMap;

use super::archiver::Archiver;
use super::chunk_sizer::RowsSize;
use super::compare::{EncodedRows, FoundRow, RowVisitor, difference, label, lacks_only_new_columns};
use super::locked_chunk::{LockedChunk, RowAction};
use super::locks::{DESTINATION, Deadline, RowLocks};
use crate::connector::WriteBehavior;
use crate::error::{Error, Kind, Result};
use crate::exec::rejects::Rejected;
use crate::journal::{ChunkKeys, Counts, PendingChunk};
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, checksum};

pub enum Outcome {
    Archived(RowsSize),
    /// Nothing was done, because these first rows already filled the memory that a chunk may have.
    TooLarge(RowsSize),
}

#[derive(Default)]
pub struct Attempt {
    /// The rows are not locked while they are copied. They are then locked again, and compared.
    pub copies_unlocked: bool,
    /// These are set before the delete commits, in case the answer to that commit is lost.
    pub counts: Counts,
    /// The attempt failed because `lock_timeout` passed.
    pub was_too_slow: bool,
}

impl Archiver<'_> {
    pub async fn archive_chunk(&self, keys: &Batch, attempt: &mut Attempt) -> Result<Outcome> {
        let mut locks = self.context.stop.or(self.throttle.within_runtime(self.connect_source())).await?;
        let mut rejected = Rejected::default();
        let outcome = self.lock_copy_and_delete(&mut locks, keys, &mut rejected, attempt).await;
        attempt.was_too_slow = locks.has_run_out();
        let outcome = locks.release_on_error(outcome).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == Kind::Failed) {
            self.rejects.write_to_file(&mut rejected)?;
        }
        outcome
    }

    async fn lock_copy_and_delete(
        &self,
        locks: &mut RowLocks,
        keys: &Batch,
        rejected: &mut Rejected,
        attempt: &mut Attempt,
    ) -> Result<Outcome> {
        let plan = self.plan;
        let locked = match self.context.stop.or(self.throttle.within_runtime(self.lock(locks, keys))).await? {
            Ok(locked) => locked,
            Err(size) => return locks.release().await.map(|()| Outcome::TooLarge(size)),
        };
        let size = RowsSize::of(&locked);
        let (rows, converted) = self.convert(locked, rejected)?;
        let encoded = EncodedRows::of_source(plan, &rows);
        let mut chunk = self.chunk_of(&rows, &converted, &encoded)?;
        if attempt.copies_unlocked || plan.shares_lock {
            locks.release().await?;
            let copying = self.throttle.within_runtime(self.copy_and_compare(&mut chunk, rejected));
            // In one SQLite file, the copy holds the very lock that the application waits for.
            if plan.shares_lock && rows.len() > 1 {
                Deadline::after(plan.options.lock_timeout_or_default()).limit(DESTINATION, copying).await?;
            } else {
                copying.await?;
            }
            self.throttle.within_runtime(self.lock_again(locks, &chunk)).await?;
        } else {
            locks.hold_during(DESTINATION, self.copy_and_compare(&mut chunk, rejected)).await?;
        }
        self.rejects.write_to_file(rejected)?;
        let deleted = chunk.rows_to_delete().count();
        let skipped = chunk.rows_to(RowAction::Skip).len();
        if skipped > 0 {
            self.checkpoint.protect_copies_of_other_archives();
        }
        attempt.counts = Counts {
            rows_read: size.rows as u64,
            rows_written: (deleted - skipped) as u64,
            rows_skipped: skipped as u64,
            rows_rejected: rejected.count,
            rows_deleted: deleted as u64,
        };
        self.delete(locks, &chunk.keys.source, deleted).await?;
        Ok(Outcome::Archived(size))
    }

    fn chunk_of<'c>(&self, rows: &'c Batch, converted: &'c Batch, encoded: &'c EncodedRows) -> Result<LockedChunk<'c>> {
        let by_key = encoded.index().map_err(|row| self.key_collision(rows, row))?;
        let actions = vec![RowAction::Insert; rows.len()];
        let mut chunk = LockedChunk { rows, converted, encoded, by_key, actions, keys: ChunkKeys::default() };
        chunk.update_keys(self.plan).map(|()| chunk)
    }

    /// Copies rows that are not locked, and reads them back. Returns their checkpoint.
    pub async fn copy_unlocked(&self, rows: &Batch) -> Result<PendingChunk> {
        let mut rejected = Rejected::default();
        let (rows, converted) = self.convert(rows.clone(), &mut rejected)?;
        let encoded = EncodedRows::of_source(self.plan, &rows);
        self.copy_and_compare(&mut self.chunk_of(&rows, &converted, &encoded)?, &mut rejected).await?;
        self.checkpoint.pending().ok_or_else(|| Error::failed("the rows have no checkpoint"))
    }

    /// Returns the rows that fit the destination, as they were read and as they are written.
    pub fn convert(&self, rows: Batch, rejected: &mut Rejected) -> Result<(Batch, Batch)> {
        let (converted, refusals) = self.plan.target.mapping.convert(rows.clone());
        if refusals.is_empty() {
            return Ok((rows, converted));
        }
        for refusal in &refusals {
            self.reject(Error::new(Kind::BadRow, &refusal.reason), &rows, refusal.row, rejected)?;
        }
        let fits = |row: &usize| refusals.binary_search_by_key(row, |refusal| refusal.row).is_err();
        Ok((rows.select_rows((0..rows.len()).filter(fits)), converted))
    }

    async fn copy_and_compare(&self, chunk: &mut LockedChunk<'_>, rejected: &mut Rejected) -> Result<()> {
        self.look_before_writing(chunk).await?;
        if !self.family.is_staged() && chunk.actions.iter().any(|action| *action != RowAction::Insert) {
            self.exclude_staged_jobs().await?;
        }
        self.copy(chunk, rejected).await?;
        self.read_back(chunk).await
    }

    /// Rows pair by their keys' own bytes, so one that only the destination's collation calls equal pairs with none.
    async fn look_before_writing(&self, chunk: &mut LockedChunk<'_>) -> Result<()> {
        let plan = self.plan;
        self.destination.check_definition().await?;
        let decide = |found: FoundRow<'_>| {
            let row =
                *chunk.by_key.get(found.encoded.key).ok_or_else(|| self.key_collision(found.batch, found.index))?;
            chunk.actions[row] = if found.encoded.whole == chunk.encoded.get(row).whole {
                RowAction::Skip
            } else if plan.overwrites_different_rows() || lacks_only_new_columns(plan, chunk.rows, row, found) {
                RowAction::Overwrite
            } else {
                let path = self.destination.name();
                let key = label(plan, found.batch, found.index);
                let how = difference(plan, chunk.rows, row, found);
                let error = self.mismatch(format!("{path} already has a different row with {key}: {how}"));
                return Err(
                    error.with_hint("compare the two rows. on_conflict = 'update' overwrites the archived row, whose values are then lost")
                );
            };
            Ok(())
        };
        self.destination.read_back(&chunk.keys.destination, &mut RowVisitor::of_destination(plan, decide)).await
    }

    async fn read_back(&self, chunk: &LockedChunk<'_>) -> Result<()> {
        let plan = self.plan;
        let mut is_equal = vec![false; chunk.actions.len()];
        // Maps the checksum of each row that came back changed to the checksum that it has now.
        let mut changed = HashMap::<RowChecksum, RowChecksum>::new();
        let mut first_difference = None;
        let compare = |found: FoundRow<'_>| {
            let Some(&row) = chunk.by_key.get(found.encoded.key) else { return Ok(()) };
            is_equal[row] = found.encoded.whole == chunk.encoded.get(row).whole;
            if !is_equal[row] {
                changed.insert(checksum(chunk.encoded.get(row).whole), checksum(found.encoded.whole));
                first_difference.get_or_insert_with(|| (row, difference(plan, chunk.rows, row, found)));
            }
            Ok(())
        };
        self.destination.read_back(&chunk.keys.destination, &mut RowVisitor::of_destination(plan, compare)).await?;
        let missing = || Some((chunk.rows_to_delete().find(|row| !is_equal[*row])?, "it is not there".to_owned()));
        let Some((row, how)) = first_difference.or_else(missing) else { return Ok(()) };
        self.check_destination().await?;
        // What a trigger made of xdb's insert is still xdb's copy. After an upsert it could be somebody else's row.
        if self.destination.guarantees().behavior != WriteBehavior::Upsert {
            let mut pending = chunk.checkpoint();
            for inserted in &mut pending.inserted {
                *inserted = *changed.get(inserted).unwrap_or(inserted);
            }
            self.checkpoint.save(pending);
        }
        let key = label(plan, chunk.rows, row);
        let path = self.destination.name();
        let error = self.mismatch(format!("the row with {key} did not read back equal from {path}: {how}"));
        Err(error.with_hint("no row of its chunk was deleted; a trigger may be changing the rows"))
    }

    /// Takes the locks that were given up for the copy, and checks that no row changed meanwhile.
    async fn lock_again(&self, locks: &mut RowLocks, chunk: &LockedChunk<'_>) -> Result<()> {
        let expected = chunk.rows_to_delete().count();
        locks.begin(&self.plan.source, expected).await?;
        let mut unchanged = 0;
        let count = |found: FoundRow<'_>| {
            let row = chunk.by_key.get(found.encoded.key);
            if row.is_some_and(|row| chunk.encoded.get(*row).whole == found.encoded.whole) {
                unchanged += 1;
            }
            Ok(())
        };
        let reads: Vec<_> = chunk.keys.source.iter().map(|keys| self.plan.lock_matching(keys)).collect();
        locks.read(&reads, &mut RowVisitor::of_source(self.plan, count)).await?;
        if unchanged == expected {
            return Ok(());
        }
        Err(Error::new(Kind::Transient, "a row changed between its copy and its delete"))
    }
}
