//! Names for completion. They load in the background, on connections of their own, and never ask for a password.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use crate::connector::{Link, TablePath};
use crate::error::Result;
use crate::sync::lock;

/// Cached names expire, because other clients change the schema too.
const CACHE_TTL: Duration = Duration::from_secs(120);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Listing {
    Databases,
    /// The tables of this database, or of the current one if none is given.
    Tables(Option<String>),
    Columns(TablePath),
}

/// The key is a link's name and what is listed.
type Entries = HashMap<(String, Listing), Arc<Entry>>;

/// Cheap to clone.
#[derive(Clone)]
pub struct Catalog {
    entries: Arc<Mutex<Entries>>,
    runtime: Handle,
}

struct Entry {
    requested_at: Instant,
    /// This is `None` while the names load.
    result: Mutex<Option<Result<Vec<String>>>>,
    loaded: Condvar,
}

impl Catalog {
    pub fn new() -> Self {
        Self { entries: Arc::default(), runtime: Handle::current() }
    }

    pub fn clear(&self) {
        lock(&self.entries).clear();
    }

    /// A failed listing is tried again, because the last input may have supplied the missing password or table.
    pub fn drop_failed_and_expired(&self) {
        lock(&self.entries).retain(|_, entry| {
            entry.requested_at.elapsed() < CACHE_TTL && !matches!(*lock(&entry.result), Some(Err(_)))
        });
    }

    /// Returns no names if they have not arrived by the deadline.
    pub fn names(&self, link: &Link, listing: Listing, deadline: Instant) -> Vec<String> {
        let key = (link.name.clone(), listing.clone());
        let entry = lock(&self.entries).entry(key).or_insert_with(|| self.start(link.fork(), listing)).clone();
        let timeout = deadline.saturating_duration_since(Instant::now());
        let waited = entry.loaded.wait_timeout_while(lock(&entry.result), timeout, |result| result.is_none());
        let (result, _) = waited.unwrap_or_else(PoisonError::into_inner);
        result.clone().and_then(Result::ok).unwrap_or_default()
    }

    fn start(&self, link: Arc<Link>, listing: Listing) -> Arc<Entry> {
        let entry = Arc::new(Entry { requested_at: Instant::now(), result: Mutex::default(), loaded: Condvar::new() });
        let filled = entry.clone();
        self.runtime.spawn(async move {
            let names = load(&link, &listing).await;
            *lock(&filled.result) = Some(names);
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
