//! Starts a turn, and ends any batch that an earlier turn or process left unfinished.

use std::collections::HashSet;

use async_trait::async_trait;

use super::parquet::ParquetStaging;
use super::staging::{Staging, Unfinished};
use super::tables::TableStaging;
use super::turn::{Turn, connect_with_locks};
use super::{OpenBatch, Stager};
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::exec::archive::locks::RowLocks;
use crate::exec::archive::recovery_rules::{self, SourceRows};
use crate::exec::archive::relatives::KeyReader;
use crate::value::Batch;
use crate::value::checksum::RowChecksum;

/// Counts the rows that the source still has of one part.
struct Remains {
    reader: KeyReader,
    /// The recorded rows that have not been found unchanged.
    not_found: HashSet<RowChecksum>,
    present: usize,
}

/// What the source still has of one group.
struct GroupRemains {
    rows: SourceRows,
    has_first_rows: bool,
    /// For each member, the rows that have changed or are gone.
    not_found: Vec<HashSet<RowChecksum>>,
}

#[async_trait]
impl RowSink for Remains {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.present += batch.len();
        for row in 0..batch.len() {
            self.not_found.remove(&self.reader.read(&batch, row));
        }
        Ok(())
    }
}

impl<'a> Stager<'a> {
    pub(super) async fn start_turn(&mut self, is_first: bool) -> Result<Turn<'a>> {
        let (family, root) = (self.family, self.root());
        // If a server cannot be asked to end an old connection, whatever that still holds makes this one wait.
        let _ = root.plan.source.link.confirm_all_killed().await;
        root.await_killed_connections().await;
        let connection = connect_with_locks(family).await?.map_err(|member| {
            let (source, destination) = (&member.source.table.path, &member.destination.table.path);
            // After a failure, the lock may still be this statement's own.
            let kind = if is_first { Kind::Failed } else { Kind::Transient };
            Error::new(kind, format_args!("another xdb is already archiving {source} into {destination}"))
                .with_hint("if its machine has gone down, end its connection on the source's server")
        })?;
        let staging: Box<dyn Staging> = match root.plan.destination.link.file_store() {
            Some(store) => Box::new(ParquetStaging::open(&store, self.archivers).await?),
            None => Box::new(TableStaging::new(self.archivers)),
        };
        let mut turn =
            Turn { family, locks: RowLocks::new(connection, root.plan.options.lock_timeout_or_default()), staging };
        match self.end_old_batches(&mut turn).await {
            Ok(()) => Ok(turn),
            Err(error) => {
                turn.end(false).await;
                Err(error)
            }
        }
    }

    async fn end_old_batches(&mut self, turn: &mut Turn<'a>) -> Result<()> {
        while let Some(mut old) = turn.staging.unfinished().await? {
            let is_own = self.batch.id.as_ref() == Some(&old.id);
            if is_own {
                old.progress = self.batch.progress.clone();
            } else {
                let path = &self.family.root().source.table.path;
                self.root()
                    .context
                    .notice(format!("recovering the rows of {path} that an earlier run left unfinished"));
            }
            let group = old.progress.settled;
            let mut keeps_orphans = false;
            if old.progress.is_in_doubt || (turn.staging.records_under_lock() && !old.progress.has_deleted_any()) {
                let group = if old.progress.is_in_doubt { group } else { 0 };
                let remains = self.count_remains(turn, &mut old, group).await?;
                // Children that somebody has put back do not outweigh parents that are all gone.
                let is_deleted = recovery_rules::assume_deleted(old.progress.is_in_doubt, remains.rows)
                    || (old.progress.is_in_doubt && !remains.has_first_rows);
                keeps_orphans = !is_deleted && recovery_rules::keep_orphans(remains.rows, false);
                if old.progress.is_in_doubt {
                    if !is_deleted {
                        turn.locks.keep_alive_during(turn.staging.save_doubtful(&remains.not_found)).await?;
                    }
                    if is_own && is_deleted {
                        self.count_deleted(turn)?;
                    }
                    old.progress.settle(is_deleted);
                    if is_own {
                        self.batch.progress = old.progress.clone();
                    }
                }
            }
            // What is taken back now would be missing from a second look, so the decision is recorded first.
            turn.staging.record(&old.progress).await?;
            turn.locks.keep_alive_during(turn.staging.finish(&mut old.ledger, &old.progress, keeps_orphans)).await?;
        }
        // A key whose row has been deleted simply finds nothing.
        for group in self.batch.handed_back..self.batch.keys.len() {
            let keys = self.group_keys(group)?;
            self.roots.try_again_now(&keys)?;
        }
        self.batch = OpenBatch::default();
        Ok(())
    }

    /// The named lock shows that the old connection has ended, so its commit has either happened or never will.
    async fn count_remains(&self, turn: &mut Turn<'a>, old: &mut Unfinished, group: usize) -> Result<GroupRemains> {
        let spared = old.progress.spared_in(group);
        let not_found = vec![HashSet::new(); self.family.members.len()];
        let mut total = GroupRemains { rows: SourceRows::default(), has_first_rows: false, not_found };
        for number in old.ledger.parts_of(group) {
            let part = old.ledger.part(number)?;
            let (member, cells) = (&self.family.members[part.member], &old.cells[part.member]);
            let [reader, _] =
                KeyReader::pair([&member.source.read.columns, &member.destination.read.columns], [cells; 2]);
            let not_found: HashSet<_> = part.rows.0.iter().filter(|row| !spared.contains(*row)).copied().collect();
            let recorded = not_found.len();
            let mut remains = Remains { reader, not_found, present: 0 };
            let reads: Vec<_> = part.keys.iter().map(|keys| member.source.read_rows(keys)).collect();
            turn.locks.read(&reads, &mut remains).await?;
            let unchanged = recorded - remains.not_found.len();
            // A spared row may be there or not, whatever became of the delete.
            total.rows.present += remains.present.saturating_sub(part.rows.0.len() - recorded).max(unchanged);
            total.rows.unchanged += unchanged;
            total.rows.gone += recorded.saturating_sub(remains.present);
            total.has_first_rows |= part.member == 0 && remains.present > 0;
            total.not_found[part.member].extend(remains.not_found);
        }
        Ok(total)
    }
}
