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
    recorded: HashSet<RowChecksum>,
    spared: usize,
    present: usize,
    unchanged: usize,
}

#[async_trait]
impl RowSink for Remains {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.present += batch.len();
        self.unchanged +=
            (0..batch.len()).filter(|row| self.recorded.contains(&self.reader.read(&batch, *row))).count();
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
                let is_deleted = recovery_rules::assume_deleted(old.progress.is_in_doubt, remains);
                keeps_orphans = !is_deleted && recovery_rules::keep_orphans(remains, false);
                if old.progress.is_in_doubt {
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
        for group in self.batch.progress.settled.saturating_sub(1)..self.batch.keys.len() {
            let keys = self.group_keys(group)?;
            self.roots.try_again_now(&keys)?;
        }
        self.batch = OpenBatch::default();
        Ok(())
    }

    /// The named lock shows that the old connection has ended, so its commit has either happened or never will.
    async fn count_remains(&self, turn: &mut Turn<'a>, old: &mut Unfinished, group: usize) -> Result<SourceRows> {
        let spared = old.progress.spared_in(group);
        let mut total = SourceRows::default();
        for number in old.ledger.parts_of(group) {
            let part = old.ledger.part(number)?;
            let (member, cells) = (&self.family.members[part.member], &old.cells[part.member]);
            let [reader, _] =
                KeyReader::pair([&member.source.read.columns, &member.destination.read.columns], [cells; 2]);
            let recorded: HashSet<_> = part.rows.0.iter().filter(|row| !spared.contains(*row)).copied().collect();
            let mut remains =
                Remains { reader, spared: part.rows.0.len() - recorded.len(), recorded, present: 0, unchanged: 0 };
            let reads: Vec<_> = part.keys.iter().map(|keys| member.source.read_rows(keys)).collect();
            turn.locks.read(&reads, &mut remains).await?;
            // A spared row may be there or not, whatever became of the delete.
            total.present += remains.present.saturating_sub(remains.spared).max(remains.unchanged);
            total.unchanged += remains.unchanged;
            total.gone += remains.recorded.len().saturating_sub(remains.present);
        }
        Ok(total)
    }
}
