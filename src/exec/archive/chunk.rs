//! One chunk: lock, look, copy, commit, read back, compare, delete.

use std::collections::HashMap;

use super::Archiver;
use super::checks::check_columns;
use super::forms::{Form, Former, Forms, difference, digest, label};
use super::locks::{DESTINATION, Deadline, RowLocks};
use super::sizing::Weight;
use super::source::weigh;
use crate::error::{Error, Kind, Result};
use crate::exec::rejects::{Rejected, row_json};
use crate::journal::{Counts, Flight, FlightKeys, RowDigest};
use crate::plan::Archive;
use crate::value::Batch;

pub enum Outcome {
    Archived(Weight),
    /// Nothing was done: just these rows of it filled the memory that a chunk may have.
    TooLarge(Weight),
}

/// One try at a chunk.
#[derive(Default)]
pub struct Attempt {
    /// Its rows are not locked while they are copied. They are then locked again, and compared.
    pub copies_unlocked: bool,
    /// Set before the delete commits, for when the answer to that is lost.
    pub counts: Counts,
    /// Set if it failed because `lock_timeout` passed.
    pub was_too_slow: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Insert,
    Overwrite,
    /// An equal row is already there.
    Skip,
    /// The destination refused it, so it stays in the source.
    Reject,
}

/// Locked rows that fit the destination's types.
pub struct Chunk<'a> {
    pub rows: &'a Batch,
    /// The same rows, as they are written. Their first cells are the destination's key.
    pub converted: &'a Batch,
    pub forms: &'a Forms,
    by_key: HashMap<&'a [u8], usize>,
    pub fates: Vec<Fate>,
    /// Of the rows that are not rejected.
    keys: FlightKeys,
}

impl Chunk<'_> {
    pub fn rows_to(&self, fate: Fate) -> Vec<usize> {
        (0..self.fates.len()).filter(|row| self.fates[*row] == fate).collect()
    }

    fn kept(&self) -> impl Iterator<Item = usize> {
        (0..self.fates.len()).filter(|row| self.fates[*row] != Fate::Reject)
    }

    /// Call it whenever rows have been rejected.
    pub fn address(&mut self, plan: &Archive) -> Result<()> {
        self.keys = FlightKeys {
            source: plan.source.selecting(self.rows, &plan.source.key, self.kept())?,
            destination: plan.destination.selecting(self.converted, &plan.destination.key, self.kept())?,
            overwritten: None,
            may_be_relied_on: false,
        };
        Ok(())
    }

    pub fn flight(&self) -> Flight {
        let digests = |rows: Vec<usize>| rows.into_iter().map(|row| digest(self.forms.get(row).whole));
        let overwritten = self.rows_to(Fate::Overwrite);
        Flight {
            keys: FlightKeys { overwritten: Some(overwritten.len() as u64), ..self.keys.clone() },
            inserted: digests(self.rows_to(Fate::Insert)).collect(),
            // To take out an overwritten row would leave neither the old one nor the new.
            found: digests(self.rows_to(Fate::Skip)).chain(digests(overwritten)).collect(),
            marked: false,
        }
    }
}

impl Archiver<'_> {
    pub(super) async fn archive_chunk(&self, keys: &Batch, attempt: &mut Attempt) -> Result<Outcome> {
        let mut locks = self.context.stop.or(self.pace.within_runtime(self.connect_source())).await?;
        let mut rejected = Rejected::default();
        let outcome = self.in_transaction(&mut locks, keys, &mut rejected, attempt).await;
        attempt.was_too_slow = locks.has_run_out();
        let outcome = locks.release_on_error(outcome).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == Kind::Failed) {
            self.rejects.keep(&mut rejected)?;
        }
        outcome
    }

    async fn in_transaction(
        &self,
        locks: &mut RowLocks,
        keys: &Batch,
        rejected: &mut Rejected,
        attempt: &mut Attempt,
    ) -> Result<Outcome> {
        let plan = self.plan;
        let locked = match self.context.stop.or(self.pace.within_runtime(self.lock(locks, keys))).await? {
            Ok(locked) => locked,
            Err(weight) => return locks.release().await.map(|()| Outcome::TooLarge(weight)),
        };
        let weight = weigh(&locked);
        let (rows, converted) = self.convert(locked, rejected)?;
        let forms = Forms::of(&rows, Former::of_source(plan));
        let by_key = forms.index().map_err(|row| self.collision(&rows, row))?;
        let (fates, keys) = (vec![Fate::Insert; rows.len()], FlightKeys::default());
        let mut chunk = Chunk { rows: &rows, converted: &converted, forms: &forms, by_key, fates, keys };
        chunk.address(plan)?;
        if attempt.copies_unlocked || plan.shares_lock {
            locks.release().await?;
            let copying = self.pace.within_runtime(self.copy_and_compare(&mut chunk, rejected));
            // In one SQLite file, the copy holds the very lock that the application waits for.
            if plan.shares_lock && rows.len() > 1 {
                Deadline::after(plan.options.longest_lock()).limit_wait(DESTINATION, copying).await?;
            } else {
                copying.await?;
            }
            self.pace.within_runtime(self.lock_again(locks, &chunk)).await?;
        } else {
            locks.during(DESTINATION, self.copy_and_compare(&mut chunk, rejected)).await?;
        }
        self.rejects.keep(rejected)?;
        let (deleted, skipped) = (chunk.kept().count(), chunk.rows_to(Fate::Skip).len());
        if skipped > 0 {
            self.logbook.rely_on_other_flights();
        }
        attempt.counts = Counts {
            rows_read: weight.rows as u64,
            rows_written: (deleted - skipped) as u64,
            rows_skipped: skipped as u64,
            rows_rejected: rejected.count,
            rows_deleted: deleted as u64,
        };
        self.delete(locks, &chunk.keys.source, deleted).await?;
        Ok(Outcome::Archived(weight))
    }

    /// Returns the rows that fit, as they were read and as they are written.
    fn convert(&self, rows: Batch, rejected: &mut Rejected) -> Result<(Batch, Batch)> {
        let (converted, refusals) = self.for_destination(rows.clone());
        if refusals.is_empty() {
            return Ok((rows, converted));
        }
        for refusal in &refusals {
            self.reject(Error::new(Kind::BadRow, &refusal.reason), &rows, refusal.row, rejected)?;
        }
        let fits = |row: &usize| refusals.binary_search_by_key(row, |refusal| refusal.row).is_err();
        Ok((rows.select_rows((0..rows.len()).filter(fits)), converted))
    }

    pub(super) fn reject(&self, error: Error, rows: &Batch, row: usize, rejected: &mut Rejected) -> Result<()> {
        let names = self.plan.source.read.columns.iter().map(|column| column.name.as_str());
        let error = self.writer.with_link_name(error.context(format_args!("row ({})", label(self.plan, rows, row))));
        self.rejects.add(rejected, error, row_json(names, rows.row(row)), self.context)
    }

    async fn copy_and_compare(&self, chunk: &mut Chunk<'_>, rejected: &mut Rejected) -> Result<()> {
        self.look_before_writing(chunk).await?;
        self.copy(chunk, rejected).await?;
        self.read_back(chunk).await
    }

    /// Rows pair by their keys' own bytes, so one that only the destination's collation calls equal pairs with none.
    async fn look_before_writing(&self, chunk: &mut Chunk<'_>) -> Result<()> {
        let plan = self.plan;
        let mut reader = self.reader.main().await?;
        check_columns(&mut reader, &plan.destination).await?;
        let reads = chunk.keys.destination.iter().map(|keys| plan.destination.rows(keys)).collect();
        let decide = |form: Form<'_>, found: &Batch, at| {
            let row = *chunk.by_key.get(form.key).ok_or_else(|| self.collision(found, at))?;
            chunk.fates[row] = if form.whole == chunk.forms.get(row).whole {
                Fate::Skip
            } else if plan.overwrite.is_some() {
                Fate::Overwrite
            } else {
                let (key, path) = (label(plan, found, at), &plan.destination.table.path);
                let how = difference(plan, (chunk.rows, row), (found, at));
                let error = self.mismatch(format!("{path} already has a different row with {key}: {how}"));
                return Err(
                    error.with_hint("it may be the only copy of an older row; on_conflict = 'update' overwrites it")
                );
            };
            Ok(())
        };
        Former::of_destination(plan).each_row(&mut reader, reads, decide).await
    }

    async fn read_back(&self, chunk: &Chunk<'_>) -> Result<()> {
        let plan = self.plan;
        let mut is_equal = vec![false; chunk.fates.len()];
        let (mut altered, mut first_difference) = (HashMap::<RowDigest, RowDigest>::new(), None);
        let compare = |form: Form<'_>, found: &Batch, at| {
            let Some(&row) = chunk.by_key.get(form.key) else { return Ok(()) };
            is_equal[row] = form.whole == chunk.forms.get(row).whole;
            if !is_equal[row] {
                altered.insert(digest(chunk.forms.get(row).whole), digest(form.whole));
                first_difference.get_or_insert_with(|| (row, difference(plan, (chunk.rows, row), (found, at))));
            }
            Ok(())
        };
        let reads = chunk.keys.destination.iter().map(|keys| plan.destination.rows(keys)).collect();
        Former::of_destination(plan).each_row(&mut self.reader.main().await?, reads, compare).await?;
        let missing = || Some((chunk.kept().find(|row| !is_equal[*row])?, "it is not there".to_owned()));
        let Some((row, how)) = first_difference.or_else(missing) else { return Ok(()) };
        self.check_destination().await?;
        // What a trigger made of xdb's insert is still xdb's copy. After an upsert it could be somebody else's row.
        if plan.destination.link.driver().transactions {
            let mut flight = chunk.flight();
            flight.inserted.iter_mut().for_each(|digest| *digest = *altered.get(digest).unwrap_or(digest));
            self.logbook.record(flight);
        }
        let (key, path) = (label(plan, chunk.rows, row), &plan.destination.table.path);
        let error = self.mismatch(format!("the row with {key} did not read back equal from {path}: {how}"));
        Err(error.with_hint("no row of its chunk was deleted; a trigger may be changing the rows"))
    }

    /// Takes the locks that were given up for the copy, and checks that no row changed meanwhile.
    async fn lock_again(&self, locks: &mut RowLocks, chunk: &Chunk<'_>) -> Result<()> {
        locks.begin(&self.plan.source, chunk.kept().count()).await?;
        let mut unchanged = 0;
        let count = |form: Form<'_>, _: &Batch, _| {
            let row = chunk.by_key.get(form.key);
            unchanged += usize::from(row.is_some_and(|row| chunk.forms.get(*row).whole == form.whole));
            Ok(())
        };
        let reads = chunk.keys.source.iter().map(|keys| self.plan.lock_matching(keys)).collect();
        let (deadline, source) = locks.next_step().await?;
        deadline.limit(Former::of_source(self.plan).each_row(source, reads, count)).await?;
        if unchanged == chunk.kept().count() {
            return Ok(());
        }
        Err(Error::new(Kind::Transient, "a row changed between its copy and its delete"))
    }

    pub(super) fn collision(&self, rows: &Batch, row: usize) -> Error {
        let (key, path) = (label(self.plan, rows, row), &self.plan.destination.table.path);
        let error = self.mismatch(format!("{path} takes {key} and the different key of another row for the same key"));
        error.with_hint("its key needs a type or collation that tells them apart")
    }

    fn mismatch(&self, message: String) -> Error {
        self.writer.with_link_name(Error::new(Kind::CheckFailed, message))
    }
}
