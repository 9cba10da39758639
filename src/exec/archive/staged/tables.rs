//! Stages a family in a database's tables. A batch is one group, and the journal has its ledger: a checkpoint for each
//! part, like that of a single table's chunk.

use std::collections::HashSet;

use async_trait::async_trait;

use super::ledger::{Checksums, Ledger, Part, Progress};
use super::staging::{Staging, Unfinished};
use crate::error::{Error, Kind, Result};
use crate::exec::archive::archiver::Archiver;
use crate::exec::archive::compare::{FoundRow, RowVisitor};
use crate::exec::archive::recovery::EqualCopies;
use crate::exec::archive::relatives::has_children;
use crate::journal::{FamilyPart, Journal, PendingChunk};
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, checksum};

pub struct TableStaging<'a> {
    archivers: &'a [Archiver<'a>],
    /// Each part that may have a checkpoint, with its member.
    parts: Vec<(usize, FamilyPart)>,
    found: HashSet<RowChecksum>,
    /// The positions in `parts` of those that have such rows.
    parts_with_found_rows: Vec<usize>,
}

impl<'a> TableStaging<'a> {
    pub fn new(archivers: &'a [Archiver<'a>]) -> Self {
        Self { archivers, parts: Vec::new(), found: HashSet::new(), parts_with_found_rows: Vec::new() }
    }

    fn journal(&self) -> &'a Journal {
        &self.archivers[0].context.step.journal
    }

    fn family(&self) -> &'a str {
        &self.archivers[0].plan.pair
    }

    async fn sync(&self) -> Result<()> {
        futures::future::try_join_all(self.archivers.iter().map(|archiver| archiver.checkpoint.sync())).await.map(drop)
    }

    /// Whether the destination still has the rows that were found for this part, and if asked, those that were inserted.
    async fn is_intact(&self, archiver: &Archiver<'_>, name: &FamilyPart, with_inserted: bool) -> Result<bool> {
        let Some(pending) = self.journal().pending_chunk(&name.to_string())? else { return Ok(true) };
        let inserted = pending.inserted.iter().filter(|_| with_inserted);
        let mut missing: HashSet<_> = pending.found.iter().chain(inserted).collect();
        let note = |found: FoundRow<'_>| {
            missing.remove(&checksum(found.encoded.whole));
            Ok(())
        };
        let mut visitor = RowVisitor::of_destination(archiver.plan, note);
        archiver.destination.read_back(&pending.keys.destination, &mut visitor).await?;
        Ok(missing.is_empty())
    }

    fn note_found(&mut self, pending: &PendingChunk, overwritten: usize) {
        if !pending.found.is_empty() {
            self.found.extend(&pending.found[..pending.found.len() - overwritten]);
            self.parts_with_found_rows.push(self.parts.len() - 1);
        }
    }
}

fn part_of(member: usize, pending: PendingChunk) -> Part {
    Part { group: 0, member, keys: pending.keys.source, rows: Checksums([pending.inserted, pending.found].concat()) }
}

#[async_trait]
impl Staging for TableStaging<'_> {
    /// The journal's lock keeps other processes from this pair's checkpoints, so any batch in it is the latest.
    fn begin(&mut self) -> String {
        *self = Self::new(self.archivers);
        String::new()
    }

    async fn copy(&mut self, _group: usize, member: usize, rows: &Batch) -> Result<Part> {
        let archiver = &self.archivers[member];
        let name =
            FamilyPart { family: self.family().to_owned(), number: self.parts.len(), pair: archiver.plan.pair.clone() };
        archiver.checkpoint.switch_to(&name, None);
        self.parts.push((member, name));
        let pending = archiver.copy_unlocked(rows).await?;
        self.note_found(&pending, pending.keys.overwritten.unwrap_or(0) as usize);
        Ok(part_of(member, pending))
    }

    fn is_full(&self) -> bool {
        true
    }

    async fn seal(&mut self, _ledger: &mut Ledger) -> Result<()> {
        if !self.parts_with_found_rows.is_empty() {
            self.journal().protect_copies_of_other_archives(self.family())?;
        }
        self.sync().await?;
        // A child's trigger in the archive may have changed its parent since that was read back.
        for (member, name) in &self.parts[..self.parts.len().saturating_sub(1)] {
            let archiver = &self.archivers[*member];
            if has_children(&archiver.family.members, *member) && !self.is_intact(archiver, name, true).await? {
                let message =
                    format!("a row of {} changed while its children were copied", archiver.destination.name());
                return Err(archiver.mismatch(message).with_hint(
                    "its family was not deleted. Remove the archive's trigger that changes the row, and then the row",
                ));
            }
        }
        Ok(())
    }

    fn was_found(&self, row: &RowChecksum) -> bool {
        self.found.contains(row)
    }

    fn records_under_lock(&self) -> bool {
        true
    }

    async fn record(&mut self, progress: &Progress) -> Result<()> {
        self.journal().save_family_progress(self.family(), progress)
    }

    /// A row that was found may be a copy that another job has since taken back.
    async fn check_copies(&mut self) -> Result<()> {
        for (member, name) in self.parts_with_found_rows.iter().map(|position| &self.parts[*position]) {
            if !self.is_intact(&self.archivers[*member], name, false).await? {
                return Err(Error::new(Kind::Transient, "an archived row changed meanwhile"));
            }
        }
        let members: HashSet<_> = self.parts.iter().map(|(member, _)| *member).collect();
        futures::future::try_join_all(members.into_iter().map(|at| self.archivers[at].check_destination()))
            .await
            .map(drop)
    }

    async fn finish(&mut self, _ledger: &mut Ledger, progress: &Progress, keeps_orphans: bool) -> Result<()> {
        self.sync().await?;
        let (is_deleted, spared) = (progress.has_deleted(0), progress.spared_in(0));
        if !is_deleted || !spared.is_empty() {
            self.journal().save_family_progress(self.family(), progress)?;
            for (member, name) in self.parts.iter().rev() {
                let Some(mut pending) = self.journal().pending_chunk(&name.to_string())? else { continue };
                pending.inserted.retain(|row| !is_deleted || spared.contains(row));
                if !pending.inserted.is_empty() {
                    let archiver = &self.archivers[*member];
                    archiver.checkpoint.switch_to(name, Some(pending));
                    archiver.recover_chunk(EqualCopies::Withdraw { keeps_orphans }, &mut 0).await?;
                }
            }
            self.sync().await?;
        }
        for archiver in self.archivers {
            archiver.checkpoint.switch_back();
        }
        self.journal().forget_family(self.family())
    }

    async fn unfinished(&mut self) -> Result<Option<Unfinished>> {
        self.sync().await?;
        self.begin();
        let mut ledger = Ledger::default();
        let family = self.family();
        for name in self.journal().family_parts()?.into_iter().filter(|name| name.family == family) {
            let member = self.archivers.iter().position(|archiver| archiver.plan.pair == name.pair);
            let member = member.ok_or_else(super::recovery_needs_family)?;
            let Some(pending) = self.journal().pending_chunk(&name.to_string())? else { continue };
            self.parts.push((member, name));
            self.note_found(&pending, 0);
            ledger.push(&part_of(member, pending))?;
        }
        let progress = self.journal().family_progress(self.family())?;
        if self.parts.is_empty() && progress.is_none() {
            return Ok(None);
        }
        let cells = self.archivers.iter().map(|it| (0..it.plan.source.read.columns.len()).collect()).collect();
        Ok(Some(Unfinished { id: String::new(), ledger, progress: progress.unwrap_or_default(), cells }))
    }

    async fn close(self: Box<Self>) {}
}
