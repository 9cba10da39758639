//! Names for completion. They load in the background, on connections of their own, and never ask for a password.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use crate::connector::{Link, TablePath};
use crate::error::Result;
use crate::sync::lock;

/// Other clients change the schema too.
const LIFETIME: Duration = Duration::from_secs(120);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Listing {
    Databases,
    /// Of the current database, if none is given.
    Tables(Option<String>),
    Columns(TablePath),
}

/// By link name.
type Entries = HashMap<(String, Listing), Arc<Entry>>;

/// Cheap to clone.
#[derive(Clone)]
pub struct Catalog {
    entries: Arc<Mutex<Entries>>,
    runtime: Handle,
}

struct Entry {
    asked: Instant,
    /// `None` while it loads.
    answer: Mutex<Option<Result<Vec<String>>>>,
    loaded: Condvar,
}

impl Catalog {
    pub fn new() -> Self {
        Self { entries: Arc::default(), runtime: Handle::current() }
    }

    pub fn forget(&self) {
        lock(&self.entries).clear();
    }

    /// The last input may have brought the password or the table that was missing.
    pub fn forget_failures(&self) {
        lock(&self.entries)
            .retain(|_, entry| entry.asked.elapsed() < LIFETIME && !matches!(*lock(&entry.answer), Some(Err(_))));
    }

    /// No names, if they have not arrived by the deadline.
    pub fn names(&self, link: &Link, listing: Listing, deadline: Instant) -> Vec<String> {
        let key = (link.name.clone(), listing.clone());
        let entry = lock(&self.entries).entry(key).or_insert_with(|| self.start(link.fork(), listing)).clone();
        let patience = deadline.saturating_duration_since(Instant::now());
        let waited = entry.loaded.wait_timeout_while(lock(&entry.answer), patience, |answer| answer.is_none());
        let (answer, _) = waited.unwrap_or_else(PoisonError::into_inner);
        answer.clone().and_then(Result::ok).unwrap_or_default()
    }

    fn start(&self, link: Arc<Link>, listing: Listing) -> Arc<Entry> {
        let entry = Arc::new(Entry { asked: Instant::now(), answer: Mutex::default(), loaded: Condvar::new() });
        let filled = entry.clone();
        self.runtime.spawn(async move {
            let names = load(&link, &listing).await;
            *lock(&filled.answer) = Some(names);
            filled.loaded.notify_all();
        });
        entry
    }
}

async fn load(link: &Arc<Link>, listing: &Listing) -> Result<Vec<String>> {
    Ok(match listing {
        Listing::Databases => link.main().await?.databases().await?,
        Listing::Tables(database) => {
            link.main().await?.tables(database.as_deref()).await?.into_iter().map(|(name, _)| name).collect()
        }
        Listing::Columns(path) => {
            let table = link.main().await?.table(path).await?;
            table.into_iter().flat_map(|table| table.columns).map(|entry| entry.column.name).collect()
        }
    })
}
