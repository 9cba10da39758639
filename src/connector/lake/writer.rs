//! The right to change a table, which one process has at a time.
//!
//! A writer announces itself, and then lists the table. Of two that start together, at least one sees the other, and
//! yields. A writer that is dead has its announcement removed, and only then is its work looked at. So a writer that was
//! only taken for dead finds that out by looking for its announcement after each step that commits.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::definition::{FORMAT, from_json};
use super::listing::{DataFile, Listing, Marker, MarkerKind, OWN_FOLDER};
use super::table::{LakeTable, read_definition};
use crate::error::{Error, Kind, Result};
use crate::sync::lock;

const HEARTBEAT: Duration = Duration::from_secs(5);
/// A writer that has been silent for this long, by the store's clock, counts as dead.
const SILENCE_SECONDS: i64 = 60;
/// How long to wait for a writer that is known to be alive.
const PATIENCE: Duration = Duration::from_secs(10);
const VOID_SECONDS: i64 = 30 * 86_400;

/// The ids of this process's writers.
static ALIVE: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

#[derive(Serialize, Deserialize)]
struct Announcement {
    format: u32,
    /// Names the space in which `process` is an id, if the system tells.
    machine: Option<String>,
    process: u32,
    /// The name of a lock on a database server that the writer cannot work without.
    lock: Option<String>,
}

pub struct Writer {
    pub table: LakeTable,
    id: String,
    uploads: AtomicU64,
    heartbeat: JoinSet<()>,
}

/// Ids sort by the time at which they were made.
pub fn new_id() -> String {
    format!("{}{:016x}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S"), fastrand::u64(..))
}

fn this_machine() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // SAFETY: `geteuid` cannot fail. Another user's processes may be hidden.
    let user = unsafe { libc::geteuid() };
    Some(format!("{} {} {user}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

impl Writer {
    /// Waits for its turn, and removes what dead writers have left, but for the work of an `ARCHIVE`. The caller holds
    /// `held_lock`, so any other writer that named it has lost it.
    pub async fn claim(table: LakeTable, held_lock: Option<&str>) -> Result<Self> {
        let writer = Self::announce(table, held_lock).await?;
        let now = read_definition(&writer.table.store, &writer.table.folder).await?;
        if now.as_ref() != Some(&writer.table.definition) {
            let path = writer.table.table.path.clone();
            writer.release().await;
            return Err(Error::failed(format_args!(
                "table {path} was changed or dropped after the statement had started"
            )));
        }
        Ok(writer)
    }

    /// The same for a table that need not exist.
    pub(super) async fn announce(table: LakeTable, held_lock: Option<&str>) -> Result<Self> {
        let started = Instant::now();
        let mut first_seen = None;
        loop {
            let mut writer = Self { table: table.clone(), id: new_id(), uploads: 0.into(), heartbeat: JoinSet::new() };
            lock(&ALIVE).insert(writer.id.clone());
            let outcome = writer.try_to_start(held_lock).await;
            let Ok(None) = outcome else {
                writer.release().await;
                let Some((rival, is_alive)) = outcome? else { continue };
                let first = first_seen.get_or_insert(rival.object.clone());
                if started.elapsed() > PATIENCE && (is_alive || *first != rival.object) {
                    return Err(Error::failed(format_args!("another xdb is writing to {}", table.table.path))
                        .with_hint("a Parquet table has one writer at a time; run this when the other has ended"));
                }
                tokio::time::sleep(Duration::from_millis(fastrand::u64(50..500))).await;
                continue;
            };
            return Ok(writer);
        }
    }

    /// Returns the latest sign of life of a rival, if there is one, and whether it is known to be alive.
    async fn try_to_start(&mut self, held_lock: Option<&str>) -> Result<Option<(Marker, bool)>> {
        let own = Announcement {
            format: FORMAT,
            machine: this_machine(),
            process: std::process::id(),
            lock: held_lock.map(str::to_owned),
        };
        self.put(MarkerKind::Writer, &self.id, serde_json::to_vec(&own).map_err(Error::failed)?).await?;
        let listing = self.list().await?;
        let Some(now) =
            listing.of_kind(MarkerKind::Writer).find(|it| it.id == self.id).map(|it| it.object.last_modified)
        else {
            return Err(Error::failed("this store does not list an object that was just written, which xdb relies on"));
        };
        let age = |marker: &Marker| (now - marker.object.last_modified).num_seconds();
        let store = &self.table.store;
        for rival in listing.of_kind(MarkerKind::Writer).filter(|it| it.id != self.id) {
            let Some(json) = store.get(&rival.object.location).await? else { continue };
            let other: Announcement = from_json(&json, &store.describe(&rival.object.location))?;
            let latest = listing.of_kind(MarkerKind::Heartbeat).find(|it| it.id == rival.id).unwrap_or(rival);
            let is_here = own.machine.is_some() && other.machine == own.machine;
            let is_running = match other.process {
                process if process == own.process => lock(&ALIVE).contains(&rival.id),
                process => std::fs::read_link(format!("/proc/{process}/exe")).is_ok(),
            };
            let has_lost_lock = own.lock.is_some() && other.lock == own.lock;
            if !has_lost_lock && (!is_here || is_running) && age(latest) < SILENCE_SECONDS {
                return Ok(Some((latest.clone(), is_here)));
            }
            store.delete(&rival.object.location).await?;
        }
        let (table, id) = (self.table.clone(), self.id.clone());
        self.heartbeat.spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                // A writer that cannot reach the store finds that out at its next step.
                let _ = table.store.put(&table.marker_path(MarkerKind::Heartbeat, &id), Vec::new()).await;
            }
        });
        self.clean_up(&|marker| age(marker) > VOID_SECONDS).await.map(|()| None)
    }

    /// Finishes the merges that have committed, and removes the files and markers that do not count.
    pub async fn tidy(&self) -> Result<()> {
        self.clean_up(&|_| false).await
    }

    async fn clean_up(&self, is_old: &(dyn Fn(&Marker) -> bool + Sync)) -> Result<()> {
        let (listing, store) = (self.list().await?, &self.table.store);
        for marker in listing.of_kind(MarkerKind::Insert).filter(|it| !listing.has(MarkerKind::Merge, &it.id)) {
            self.put(MarkerKind::Void, &marker.id, Vec::new()).await?;
        }
        let debris = listing.files.iter().filter(|file| !listing.is_visible(file));
        store.delete_all(debris.map(|file| file.object.location.clone()).collect()).await?;
        let has_ended = |it: &&Marker| match it.kind {
            MarkerKind::Writer | MarkerKind::Merge => false,
            MarkerKind::Heartbeat => it.id != self.id,
            MarkerKind::Insert | MarkerKind::Upload => true,
            MarkerKind::Archive => listing.has(MarkerKind::Void, &it.id),
            MarkerKind::Ledger | MarkerKind::Progress => !listing.has(MarkerKind::Archive, &it.id),
            MarkerKind::Void => is_old(it) && listing.markers.iter().filter(|other| other.id == it.id).count() == 1,
        };
        store
            .delete_all(listing.markers.iter().filter(has_ended).map(|it| it.object.location.clone()).collect())
            .await?;
        // While its insert marker is there, a merge marker is all that makes its files count.
        store.delete_all(listing.of_kind(MarkerKind::Merge).map(|it| it.object.location.clone()).collect()).await?;
        let own_folder = self.table.folder.clone().join(OWN_FOLDER);
        store.remove_partial_uploads(&own_folder, |name| name.starts_with(MarkerKind::Upload.name()));
        Ok(())
    }

    pub async fn list(&self) -> Result<Listing> {
        Listing::read_once(&self.table.store, &self.table.folder).await
    }

    pub async fn put(&self, kind: MarkerKind, id: &str, content: Vec<u8>) -> Result<()> {
        self.table.store.put(&self.table.marker_path(kind, id), content).await
    }

    pub async fn remove(&self, kind: MarkerKind, id: &str) -> Result<()> {
        self.table.store.delete(&self.table.marker_path(kind, id)).await
    }

    /// If this succeeds, no other writer has looked at anything that this one did before the call.
    pub async fn confirm(&self) -> Result<()> {
        if self.table.store.head(&self.table.marker_path(MarkerKind::Writer, &self.id)).await?.is_some() {
            return Ok(());
        }
        let message = format!("another xdb took this one for dead, and has taken over {}", self.table.table.path);
        Err(Error::new(Kind::Disconnected, message))
    }

    /// Gives up all the files of an id, even those that are still on their way.
    pub async fn discard(&self, id: &str) -> Result<()> {
        self.put(MarkerKind::Void, id, Vec::new()).await?;
        let files = self.list().await?.files_of(id).map(|file| file.object.location.clone()).collect();
        self.table.store.delete_all(files).await
    }

    fn next_upload(&self) -> u64 {
        self.uploads.fetch_add(1, Ordering::Relaxed)
    }

    /// Uploads to a name that no reader looks at.
    pub(super) async fn upload_aside(&self, file: File) -> Result<Path> {
        let path = self.table.marker_path(MarkerKind::Upload, &format!("{}-{}", self.id, self.next_upload()));
        self.table.store.upload(&path, file).await.map(|()| path)
    }

    pub(super) async fn add_file(&self, id: &str, folder: &str, file: File) -> Result<DataFile> {
        let store = &self.table.store;
        let name =
            format!("{}/{folder}/part-{id}-{:05}.parquet", self.table.folder, self.next_upload()).replace("//", "/");
        let path = Path::parse(name).map_err(Error::failed)?;
        if store.shows_partial_uploads() {
            store.rename(&self.upload_aside(file).await?, &path).await?;
        } else {
            store.upload(&path, file).await?;
        }
        self.look_up(id, folder, &path).await
    }

    pub(super) async fn look_up(&self, id: &str, folder: &str, path: &Path) -> Result<DataFile> {
        let store = &self.table.store;
        let gone =
            || Error::new(Kind::Disconnected, format_args!("{} is gone since it was written", store.describe(path)));
        Ok(DataFile { id: id.to_owned(), folder: folder.to_owned(), object: store.head(path).await?.ok_or_else(gone)? })
    }

    /// If the store cannot be reached, the next writer finds that this one is dead.
    pub async fn release(mut self) {
        self.heartbeat.shutdown().await;
        let _ = tokio::join!(self.remove(MarkerKind::Heartbeat, &self.id), self.remove(MarkerKind::Writer, &self.id));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&ALIVE).remove(&self.id);
    }
}
