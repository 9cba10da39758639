//! Recovers the pending chunk of an archive that was cut short. This file gathers the facts and acts on them, and
//! `recovery_rules` decides.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::archiver::Archiver;
use super::compare::{FoundRow, RowVisitor, column_names};
use super::locks::{DESTINATION, RowLocks};
use super::recovery_rules::{self, CopyAction, DestinationRow, SourceRows};
use crate::error::{Error, Kind, Result};
use crate::exec::destination::OneBatch;
use crate::exec::rejects::row_json;
use crate::journal::{ChunkKeys, PendingChunk};
use crate::plan::Side;
use crate::sync::blocking;
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, checksum};

/// What to do with the copies that still equal a source row which meets the condition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EqualCopies {
    /// Keep them, and delete their source rows.
    Keep,
    Remove,
    /// The same for a part of a family, where it is decided for the whole family whether a copy without a source row stays.
    Withdraw {
        keeps_orphans: bool,
    },
}

pub enum Recovered {
    /// The chunk's delete has to be taken as committed.
    DeletedEarlier,
    /// It did not commit. This many rows have now been deleted, and the others are left to be archived again.
    DeletedNow(u64),
}

/// What the source still has of a chunk.
struct Remains {
    rows: SourceRows,
    keys: HashSet<RowChecksum>,
}

/// Some rows of one side, by their checksums and their keys.
struct RowList<'a> {
    side: &'a Side,
    checksums: Vec<RowChecksum>,
    keys: Batch,
}

impl<'a> RowList<'a> {
    fn new(side: &'a Side) -> Self {
        Self { side, checksums: Vec::new(), keys: Batch::new(side.key.len()) }
    }

    fn push(&mut self, found: FoundRow<'_>) {
        self.checksums.push(checksum(found.encoded.whole));
        self.keys.push_row(self.side.key.iter().map(|cell| found.batch.get(found.index, *cell)));
    }

    fn len(&self) -> usize {
        self.checksums.len()
    }

    fn retain(&mut self, wanted: &HashSet<RowChecksum>) {
        self.keys = self.keys.select_rows((0..self.len()).filter(|row| wanted.contains(&self.checksums[*row])));
        self.checksums.retain(|checksum| wanted.contains(checksum));
    }

    fn key_sets(&self) -> Result<Vec<String>> {
        self.side.key_sets(&self.keys, &Vec::from_iter(0..self.keys.width()), 0..self.len())
    }
}

impl Archiver<'_> {
    /// `rows_in_own_delete` is set before this recovery's own delete, in case the answer to that commit is lost.
    pub async fn recover_chunk(&self, equal_copies: EqualCopies, rows_in_own_delete: &mut u64) -> Result<Recovered> {
        let Some(pending) = self.checkpoint.pending() else { return Ok(Recovered::DeletedNow(0)) };
        // Any wait for the destination happens here, before any of the application's rows is locked.
        self.await_old_commit(&pending).await?;
        if !recovery_rules::needs_recovery(self.has_copies(&pending).await?, pending.delete_may_have_committed) {
            self.checkpoint.clear();
            return Ok(Recovered::DeletedNow(0));
        }
        let mut locks = self.connect_source().await?;
        let outcome = self.recover_under_lock(&mut locks, &pending, equal_copies, rows_in_own_delete).await;
        locks.release_on_error(outcome).await
    }

    async fn recover_under_lock(
        &self,
        locks: &mut RowLocks,
        pending: &PendingChunk,
        equal_copies: EqualCopies,
        rows_in_own_delete: &mut u64,
    ) -> Result<Recovered> {
        let plan = self.plan;
        locks.begin(&plan.source, pending.inserted.len() + pending.found.len()).await?;
        let remains = self.lock_remains(locks, pending).await?;
        if recovery_rules::assume_deleted(pending.delete_may_have_committed, remains.rows) {
            if remains.rows.present > 0 {
                self.context.notice(format!(
                    "xdb cannot tell whether the interrupted chunk was deleted from the source, so it keeps the \
                     chunk's copies in {}",
                    self.destination.name()
                ));
            }
            self.checkpoint.clear();
            return locks.release().await.map(|()| Recovered::DeletedEarlier);
        }
        if pending.delete_may_have_committed {
            self.checkpoint.delete_did_not_commit();
        }
        let mut to_delete = RowList::new(&plan.source);
        if plan.shares_lock {
            locks.release().await?;
        } else if equal_copies == EqualCopies::Keep {
            let reads: Vec<_> = pending.keys.source.iter().map(|keys| plan.lock_matching(keys)).collect();
            let list = |found: FoundRow<'_>| {
                to_delete.push(found);
                Ok(())
            };
            locks.read(&reads, &mut RowVisitor::of_source(plan, list)).await?;
        }
        let locked = to_delete.checksums.iter().copied().collect();
        let kept =
            locks.hold_during(DESTINATION, self.remove_stale_copies(pending, &remains, &locked, equal_copies)).await?;
        let kept_checksums: HashSet<_> = kept.checksums.iter().copied().collect();
        to_delete.retain(&kept_checksums);
        let count = to_delete.len();
        *rows_in_own_delete = count as u64;
        if count == 0 {
            self.checkpoint.clear();
            return locks.release().await.map(|()| Recovered::DeletedNow(0));
        }
        // A checkpoint's delete covers exactly its rows, so the checkpoint is narrowed to the rows of this delete.
        let keys = to_delete.key_sets()?;
        self.checkpoint.save(PendingChunk {
            keys: ChunkKeys {
                source: keys.clone(),
                destination: kept.key_sets()?,
                overwritten: Some(0),
                is_protected: false,
            },
            inserted: kept_checksums.into_iter().collect(),
            found: Vec::new(),
            delete_may_have_committed: false,
        });
        self.delete(locks, &keys, count).await?;
        Ok(Recovered::DeletedNow(count as u64))
    }

    /// Locks the rows, which also waits for a delete that an old connection may still be committing.
    async fn lock_remains(&self, locks: &mut RowLocks, pending: &PendingChunk) -> Result<Remains> {
        let recorded: HashSet<&RowChecksum> = pending.inserted.iter().chain(&pending.found).collect();
        let mut keys = HashSet::new();
        let mut unchanged = 0;
        let note = |found: FoundRow<'_>| {
            keys.insert(checksum(found.encoded.key));
            if recorded.contains(&checksum(found.encoded.whole)) {
                unchanged += 1;
            }
            Ok(())
        };
        let reads: Vec<_> = pending.keys.source.iter().map(|keys| self.plan.source.lock_rows(keys)).collect();
        locks.read(&reads, &mut RowVisitor::of_source(self.plan, note)).await?;
        let rows = SourceRows { present: keys.len(), unchanged, gone: recorded.len().saturating_sub(keys.len()) };
        Ok(Remains { rows, keys })
    }

    /// Deletes xdb's copies, except those that equal a `locked` source row. Returns those, which it has just read back.
    async fn remove_stale_copies(
        &self,
        pending: &PendingChunk,
        remains: &Remains,
        locked: &HashSet<RowChecksum>,
        equal_copies: EqualCopies,
    ) -> Result<RowList<'_>> {
        let side = &self.plan.destination;
        let is_protected = self.checkpoint.is_protected().await?;
        let keep_orphans = match equal_copies {
            EqualCopies::Withdraw { keeps_orphans } => keeps_orphans || is_protected,
            _ => recovery_rules::keep_orphans(remains.rows, is_protected),
        };
        let inserted: HashSet<&RowChecksum> = pending.inserted.iter().collect();
        let mut kept = RowList::new(side);
        let mut stale = RowList::new(side);
        let mut orphans = Batch::new(side.read.columns.len());
        let sort = |found: FoundRow<'_>| {
            let whole = checksum(found.encoded.whole);
            let row = DestinationRow {
                is_own_copy: inserted.contains(&whole),
                source_has_key: remains.keys.contains(&checksum(found.encoded.key)),
                equals_locked_row: locked.contains(&whole),
            };
            match recovery_rules::copy_action(row, keep_orphans) {
                CopyAction::Ignore => {}
                CopyAction::DeleteSourceRow => kept.push(found),
                CopyAction::Remove => stale.push(found),
                CopyAction::KeepOrphan => orphans.push_row(found.batch.row(found.index)),
                CopyAction::SaveAndRemoveOrphan => {
                    orphans.push_row(found.batch.row(found.index));
                    stale.push(found);
                }
            }
            Ok(())
        };
        self.destination.read_back(&pending.keys.destination, &mut RowVisitor::of_destination(self.plan, sort)).await?;
        if !orphans.is_empty() {
            let fate = if keep_orphans {
                format!("keeps their copies in {}", self.destination.name())
            } else {
                format!("moves their copies out of the destination, into {}", self.save_to_file(&orphans)?.display())
            };
            let count = orphans.len();
            self.context
                .notice(format!("{count} of the interrupted chunk's rows are no longer in the source, so xdb {fate}"));
        }
        if stale.len() > 0 {
            self.destination.delete(&stale.key_sets()?, stale.len()).await?;
        }
        Ok(kept)
    }

    /// The application has probably deleted these rows, but that is not certain, and these may be their only copies.
    pub fn save_to_file(&self, rows: &Batch) -> Result<PathBuf> {
        let path = self.context.step.journal.folder()?.join(format!("withdrawn-{}.jsonl", self.plan.pair));
        let names = column_names(self.plan);
        let lines: String = (0..rows.len()).map(|row| format!("{}\n", row_json(&names, rows, row))).collect();
        let append = || {
            let mut file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            file.write_all(lines.as_bytes())?;
            file.sync_all()
        };
        blocking(append).map_err(|error| Error::failed(format_args!("{}: {error}", path.display())))?;
        Ok(path)
    }

    async fn has_copies(&self, pending: &PendingChunk) -> Result<bool> {
        let inserted: HashSet<&RowChecksum> = pending.inserted.iter().collect();
        let mut has_copies = false;
        let note = |found: FoundRow<'_>| {
            has_copies |= inserted.contains(&checksum(found.encoded.whole));
            Ok(())
        };
        self.destination.read_back(&pending.keys.destination, &mut RowVisitor::of_destination(self.plan, note)).await?;
        // Under other columns xdb would not recognise its own copies, so the checkpoint has to wait for the next run.
        self.destination.check_written_columns().await?;
        Ok(has_copies)
    }

    /// A dead process's commit may still be under way. Inserting one of its rows waits for it at the unique key.
    async fn await_old_commit(&self, pending: &PendingChunk) -> Result<()> {
        if !self.destination.guarantees().can_roll_back() {
            return Ok(());
        }
        let Some(sample) = self.find_copied_source_row(pending).await? else { return Ok(()) };
        let (converted, _) = self.plan.target.mapping.convert(sample);
        let mut transaction = self.destination.begin().await?;
        let outcome = transaction.write(&mut OneBatch::new(converted)).await;
        transaction.roll_back().await;
        match outcome {
            Err(error) if error.kind() != Kind::BadRow => Err(error),
            _ => Ok(()),
        }
    }

    async fn find_copied_source_row(&self, pending: &PendingChunk) -> Result<Option<Batch>> {
        let inserted: HashSet<&RowChecksum> = pending.inserted.iter().collect();
        let mut sample = None;
        let choose = |found: FoundRow<'_>| {
            if sample.is_none() && inserted.contains(&checksum(found.encoded.whole)) {
                sample = Some(found.batch.select_rows([found.index]));
            }
            Ok(())
        };
        let mut visitor = RowVisitor::of_source(self.plan, choose);
        let mut source = self.source.main().await?;
        for keys in &pending.keys.source {
            source.read(&self.plan.source.read_rows(keys), &mut visitor).await?;
        }
        Ok(sample)
    }
}
