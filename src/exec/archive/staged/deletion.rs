//! Deletes one group of families. A transaction deletes exactly the rows that its progress names, or none.

use std::collections::HashSet;
use std::time::Instant;

use super::Stager;
use super::ledger::{Checksums, Ledger, Part};
use super::turn::Turn;
use crate::error::{Error, Kind, Result};
use crate::exec::archive::locks::DESTINATION;
use crate::exec::archive::relatives::Relatives;
use crate::exec::throttle::Throttle;
use crate::journal::Counts;
use crate::value::Batch;
use crate::value::checksum::RowChecksum;

const MAX_TRIES: usize = 3;
/// The search for the families that changed stops at this share of a group.
const SMALLEST_SHARE: usize = 256;

enum Attempt {
    Deleted,
    /// Some row is not as it was copied.
    Changed,
    /// Another transaction has one of the rows.
    Blocked,
}

impl<'a> Stager<'a> {
    pub(super) async fn delete_group(&mut self, turn: &mut Turn<'a>) -> Result<()> {
        let (root, group) = (self.root(), self.batch.progress.settled);
        let all_keys = self.group_keys(group)?;
        let rows = self.batch.ledger.digest(self.batch.ledger.parts_of(group), &HashSet::new())?.rows as usize;
        // The latest record leaves the last delete in doubt, and should not do so for the length of a pause.
        if group > 0 && !turn.staging.records_under_lock() && root.plan.options.is_paced() {
            turn.staging.record(&self.batch.progress).await?;
        }
        if self.deleted[0] > 0 {
            root.throttle.sleep_between_chunks(root.context).await?;
        }
        root.throttle.await_turn(rows, self.sizer.payload(all_keys.len()), root.context).await?;
        let started = Instant::now();
        let mut unchanged: Vec<_> = (0..all_keys.len()).collect();
        let mut is_deleted = false;
        for _ in 0..if rows == 0 { 0 } else { MAX_TRIES } {
            match self.try_to_delete(turn, &all_keys.select_rows(unchanged.iter().copied())).await? {
                Attempt::Deleted => is_deleted = true,
                Attempt::Blocked => {}
                Attempt::Changed => {
                    unchanged = self.spare_changed_families(turn, &all_keys).await?;
                    if self.batch.progress.spared_in(group).len() < rows && !unchanged.is_empty() {
                        continue;
                    }
                }
            }
            break;
        }
        let is_left = |row: &usize| rows > 0 && (!is_deleted || unchanged.binary_search(row).is_err());
        let left = all_keys.select_rows((0..all_keys.len()).filter(is_left));
        if left.len() > all_keys.len() / 2 {
            self.sizer.failed(all_keys.len());
        }
        self.roots.try_again_later(&left)?;
        self.batch.handed_back = group + 1;
        if is_deleted {
            self.count_deleted(turn)?;
        }
        self.batch.progress.settle(is_deleted);
        Throttle::let_other_writers_in(&root.plan.source.link, started.elapsed()).await;
        Ok(())
    }

    /// Counts the next group's rows.
    pub(super) fn count_deleted(&mut self, turn: &Turn<'a>) -> Result<()> {
        let (ledger, group) = (&mut self.batch.ledger, self.batch.progress.settled);
        let mut counts = Counts::default();
        ledger.for_each_row(ledger.parts_of(group), &self.batch.progress.spared_in(group), |member, row| {
            self.deleted[member] += 1;
            counts.rows_deleted += 1;
            counts.rows_skipped += u64::from(turn.staging.was_found(&row));
        })?;
        let rows_read = counts.rows_deleted;
        self.root().count(Counts { rows_read, rows_written: rows_read - counts.rows_skipped, ..counts });
        Ok(())
    }

    async fn try_to_delete(&mut self, turn: &mut Turn<'a>, keys: &Batch) -> Result<Attempt> {
        let mut intent = self.batch.progress.clone();
        intent.is_in_doubt = true;
        if !turn.staging.records_under_lock() {
            turn.staging.record(&intent).await?;
        }
        let cascaded = match self.lock_compare_and_delete(turn, keys).await {
            Ok(Some(cascaded)) => cascaded,
            Ok(None) => return turn.locks.release().await.map(|()| Attempt::Changed),
            Err(error) if turn.locks.has_run_out() => return Err(self.too_slow(error, keys.len())),
            Err(error) if error.kind() == Kind::Transient && error.obstacle().is_none() => {
                return turn.locks.release().await.map(|()| Attempt::Blocked);
            }
            Err(error) => return Err(error),
        };
        if turn.staging.records_under_lock() {
            turn.locks.hold_during("the journal", turn.staging.record(&intent)).await?;
        }
        self.batch.progress.is_in_doubt = true;
        let outcome = turn.locks.commit().await;
        self.batch.progress.is_in_doubt = outcome.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected);
        outcome?;
        self.timeouts = 0;
        self.root().count_cascaded(cascaded);
        Ok(Attempt::Deleted)
    }

    fn too_slow(&mut self, error: Error, families: usize) -> Error {
        self.sizer.failed(families);
        self.timeouts += u32::from(families == 1);
        if (self.timeouts as usize) < MAX_TRIES {
            return error;
        }
        let path = &self.family.root().source.table.path;
        Error::failed(format_args!("a row of {path} and its children cannot be locked and deleted within lock_timeout"))
            .with_hint(
                "raise lock_timeout, index the columns that tie the children, or archive some of the children first",
            )
    }

    /// Returns the rows that foreign keys have cascaded to, or `None` if the family is not the one that was copied.
    async fn lock_compare_and_delete(&mut self, turn: &mut Turn<'a>, keys: &Batch) -> Result<Option<u64>> {
        let (root, members, group) = (self.root(), &self.family.members, self.batch.progress.settled);
        let mut relatives = Relatives::new(members, usize::MAX);
        let locking = async {
            turn.locks.begin_all(&members.iter().map(|member| &member.source).collect::<Vec<_>>(), keys.len()).await?;
            turn.gather(keys, true, &mut relatives).await
        };
        let undeclared = root.context.stop.or(root.throttle.within_runtime(locking)).await?;
        let mut locked = self.list(relatives)?;
        let ledger = &mut self.batch.ledger;
        let copied = ledger.digest(ledger.parts_of(group), &self.batch.progress.spared_in(group))?;
        if locked.digest(0..locked.len(), &HashSet::new())? != copied {
            return Ok(None);
        }
        turn.locks.hold_during(DESTINATION, turn.staging.check_copies()).await?;
        let mut cascaded = 0;
        for number in (0..locked.len()).rev() {
            let Part { member, keys, rows, .. } = locked.part(number)?;
            for predicate in &keys {
                self.archivers[member].check_readable(&mut turn.locks, predicate, false).await?;
            }
            cascaded += self.archivers[member].delete_rows(&mut turn.locks, &keys, rows.0.len()).await?;
        }
        // No lock keeps a new child out of such a tie, so xdb looks once more at the last moment.
        for (member, predicate) in undeclared {
            let mut found = Vec::<Batch>::new();
            turn.locks.read(&[members[member].source.read_tied(&predicate, true)], &mut found).await?;
            if found.iter().any(|rows| !rows.is_empty()) {
                return Ok(None);
            }
        }
        turn.locks.on_source(|source| source.check_deferred()).await?;
        for archiver in self.archivers {
            archiver.check_source(&mut turn.locks).await?;
        }
        Ok(Some(cascaded))
    }

    fn list(&self, relatives: Relatives<'_>) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        let mut parts = relatives.into_parts();
        while let Some((member, rows)) = parts.next()? {
            ledger.push(&Part::of(0, member, &self.family.members[member], &rows)?)?;
        }
        Ok(ledger)
    }

    /// Reads the families again, with no lock, and halves them until those are found that have a row without a copy.
    /// Returns the positions of the other keys.
    async fn spare_changed_families(&mut self, turn: &mut Turn<'a>, keys: &Batch) -> Result<Vec<usize>> {
        let (ledger, group, none) = (&mut self.batch.ledger, self.batch.progress.settled, HashSet::new());
        let mut copied = HashSet::<RowChecksum>::new();
        ledger.for_each_row(ledger.parts_of(group), &none, |_, row| copied.extend([row]))?;
        let mut spared = copied.clone();
        let mut unchanged = Vec::new();
        let mut waiting = vec![(0, keys.len())];
        while let Some((start, end)) = waiting.pop() {
            let mut relatives = Relatives::new(&self.family.members, usize::MAX);
            self.root().context.stop.or(turn.gather(&keys.select_rows(start..end), false, &mut relatives)).await?;
            let mut now = self.list(relatives)?;
            let mut rows = Vec::new();
            now.for_each_row(0..now.len(), &none, |_, row| rows.push(row))?;
            if rows.iter().all(|row| copied.contains(row)) {
                for row in &rows {
                    spared.remove(row);
                }
                unchanged.extend(start..end);
            } else if end - start > (keys.len() / SMALLEST_SHARE).max(1) {
                waiting.extend([(start.midpoint(end), end), (start, start.midpoint(end))]);
            }
        }
        self.batch.progress.spared.insert(group, Checksums(spared.into_iter().collect()));
        Ok(unchanged)
    }
}
