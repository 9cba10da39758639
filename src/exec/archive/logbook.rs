//! The journal's record of the chunk in flight. It is written in order and in the background, so that a sync can
//! overlap a server's work; whatever depends on a write waits for [`Logbook::sync`].

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};

use crate::error::{Error, Result};
use crate::journal::{Counts, Flight, Journal, MOVED_NOTE, Step};
use crate::sync::lock;

pub struct Logbook {
    journal: Journal,
    pair: Arc<str>,
    flight: Mutex<Option<Flight>>,
    /// Ends once every write so far is on disk. After one fails, no later one is tried.
    written: Mutex<Shared<BoxFuture<'static, Result<()>>>>,
}

impl Logbook {
    /// `may_overwrite` says whether the statement has `on_conflict = 'update'`.
    pub fn open(journal: &Journal, pair: &str, may_overwrite: bool) -> Result<Self> {
        let mut flight = journal.flight(pair)?;
        // In a record of the first release, any of these rows may have taken the place of an older one.
        if let Some(flight) = flight.as_mut().filter(|flight| may_overwrite && flight.keys.overwritten.is_none()) {
            flight.found.append(&mut flight.inserted);
        }
        let written = ready(Ok(())).boxed().shared().into();
        Ok(Self { journal: journal.clone(), pair: pair.into(), flight: flight.into(), written })
    }

    pub fn flight(&self) -> Option<Flight> {
        lock(&self.flight).clone()
    }

    pub fn record(&self, flight: Flight) {
        *lock(&self.flight) = Some(flight.clone());
        self.write(move |journal, pair| journal.save_flight(pair, &flight));
    }

    pub fn mark(&self, marked: bool) {
        lock(&self.flight).iter_mut().for_each(|flight| flight.marked = marked);
        self.write(move |journal, pair| journal.mark_flight(pair, marked));
    }

    pub fn forget(&self) {
        if lock(&self.flight).take().is_some() {
            self.write(|journal, pair| journal.forget_flight(pair));
        }
    }

    /// Call it before deleting a row because an equal one was in the destination already.
    pub fn rely_on_other_flights(&self) {
        self.write(|journal, pair| journal.rely_on_other_flights(pair));
    }

    /// Another process may have said so at any time, so this asks the journal.
    pub async fn may_be_relied_on(&self) -> Result<bool> {
        self.sync().await?;
        Ok(self.journal.flight(&self.pair)?.is_some_and(|flight| flight.keys.may_be_relied_on))
    }

    /// For `xdb runs`, which otherwise hears of a statement's rows only when it ends.
    pub fn note_moved(&self, step: &Step, moved: Counts) {
        let step = step.clone();
        self.write(move |_, _| step.save_note(MOVED_NOTE, &moved));
    }

    pub async fn sync(&self) -> Result<()> {
        let written = lock(&self.written).clone();
        written.await
    }

    fn write(&self, change: impl FnOnce(&Journal, &str) -> Result<()> + Send + 'static) {
        let mut written = lock(&self.written);
        let (earlier, journal, pair) = (written.clone(), self.journal.clone(), self.pair.clone());
        let task = tokio::spawn(async move {
            earlier.await?;
            tokio::task::spawn_blocking(move || change(&journal, &pair)).await.map_err(Error::failed)?
        });
        *written = task.map(|ended| ended.map_err(Error::failed)?).boxed().shared();
    }
}
