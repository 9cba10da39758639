//! Writes the checkpoint of the pending chunk to the journal. The writes happen in order and in the background, so
//! that a sync can overlap a server's work. Whatever depends on a write waits for [`CheckpointWriter::sync`].

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};

use crate::error::{Error, Result};
use crate::journal::{Counts, FamilyPart, Journal, MOVED_NOTE, PendingChunk, Step, lane_name};
use crate::plan::Archive;
use crate::sync::lock;

pub struct CheckpointWriter {
    journal: Journal,
    pair: Arc<str>,
    /// The name of the pending chunk: the pair, one of its lanes, or a part of a family.
    name: Mutex<Arc<str>>,
    pending: Mutex<Option<PendingChunk>>,
    /// Ends once every write so far is on disk. After one fails, no later one is tried.
    written: Mutex<Shared<BoxFuture<'static, Result<()>>>>,
}

impl CheckpointWriter {
    pub fn open(journal: &Journal, plan: &Archive, lane: Option<usize>) -> Result<Self> {
        let name = lane.map_or(plan.pair.clone(), |lane| lane_name(&plan.pair, lane));
        let mut pending = journal.pending_chunk(&name)?;
        // In a checkpoint of the first release, any of the inserted rows may have taken the place of an older one.
        if let Some(pending) = &mut pending
            && plan.overwrites_different_rows()
            && pending.keys.overwritten.is_none()
        {
            pending.found.append(&mut pending.inserted);
        }
        let written = ready(Ok(())).boxed().shared().into();
        let (pair, name) = (plan.pair.as_str().into(), Mutex::new(name.into()));
        Ok(Self { journal: journal.clone(), name, pair, pending: pending.into(), written })
    }

    pub fn switch_to(&self, part: &FamilyPart, pending: Option<PendingChunk>) {
        *lock(&self.name) = part.to_string().into();
        *lock(&self.pending) = pending;
    }

    pub fn switch_back(&self) {
        *lock(&self.name) = self.pair.clone();
        *lock(&self.pending) = None;
    }

    pub fn pending(&self) -> Option<PendingChunk> {
        lock(&self.pending).clone()
    }

    pub fn save(&self, chunk: PendingChunk) {
        *lock(&self.pending) = Some(chunk.clone());
        self.write(move |journal, pair| journal.save_pending_chunk(pair, &chunk));
    }

    pub fn delete_may_commit(&self) {
        self.set_delete_may_have_committed(true);
    }

    pub fn delete_did_not_commit(&self) {
        self.set_delete_may_have_committed(false);
    }

    pub fn clear(&self) {
        if lock(&self.pending).take().is_some() {
            self.write(|journal, pair| journal.forget_pending_chunk(pair));
        }
    }

    /// Call it before deleting a row because an equal one was in the destination already.
    pub fn protect_copies_of_other_archives(&self) {
        self.write(|journal, pair| journal.protect_copies_of_other_archives(pair));
    }

    /// Another process may have set this at any time, so it is read from the journal.
    pub async fn is_protected(&self) -> Result<bool> {
        self.sync().await?;
        let name = lock(&self.name).clone();
        Ok(self.journal.pending_chunk(&name)?.is_some_and(|chunk| chunk.keys.is_protected))
    }

    /// Without this, `xdb runs` would learn of a statement's rows only when the statement ends.
    pub fn save_progress(&self, step: &Step, moved: Counts) {
        let step = step.clone();
        self.write(move |_, _| step.save_note(MOVED_NOTE, &moved));
    }

    pub async fn sync(&self) -> Result<()> {
        let written = lock(&self.written).clone();
        written.await
    }

    fn set_delete_may_have_committed(&self, may_have_committed: bool) {
        if let Some(pending) = &mut *lock(&self.pending) {
            pending.delete_may_have_committed = may_have_committed;
        }
        self.write(move |journal, pair| journal.save_delete_may_have_committed(pair, may_have_committed));
    }

    fn write(&self, change: impl FnOnce(&Journal, &str) -> Result<()> + Send + 'static) {
        let mut written = lock(&self.written);
        let earlier = written.clone();
        let journal = self.journal.clone();
        let pair = lock(&self.name).clone();
        let task = tokio::spawn(async move {
            earlier.await?;
            tokio::task::spawn_blocking(move || change(&journal, &pair)).await.map_err(Error::failed)?
        });
        *written = task.map(|ended| ended.map_err(Error::failed)?).boxed().shared();
    }
}
