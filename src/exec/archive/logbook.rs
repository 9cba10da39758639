//! The journal's record of the chunk in flight. It is written in order and in the background, so that a sync can
//! overlap a server's work; whatever depends on a write waits for [`Logbook::sync`].

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};

use crate::error::{Error, Result};
use crate::journal::{Flight, Journal};
use crate::sync::lock;

pub struct Logbook {
    journal: Journal,
    pair: Arc<str>,
    flight: Mutex<Option<Flight>>,
    /// Ends once every write so far is on disk. After one fails, no later one is tried.
    written: Mutex<Shared<BoxFuture<'static, Result<()>>>>,
}

impl Logbook {
    pub fn open(journal: &Journal, pair: &str) -> Result<Self> {
        let (flight, written) = (journal.flight(pair)?.into(), ready(Ok(())).boxed().shared().into());
        Ok(Self { journal: journal.clone(), pair: pair.into(), flight, written })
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
