//! What is in a table's folder, and which of its files count.
//!
//! Each piece of work has an id, which is in the names of its files (`part-ID-N.parquet`) and of its markers
//! (`_xdb/KIND-ID`). So one small object decides about any number of files.

use std::collections::HashSet;

use object_store::ObjectMeta;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::definition::from_json;
use super::store::Store;
use crate::error::{Error, Kind, Result};

pub const OWN_FOLDER: &str = "_xdb";
const MAX_LISTINGS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerKind {
    /// A writer is at work, or was when it died.
    Writer,
    /// When that writer last showed that it is alive.
    Heartbeat,
    /// The id's files do not count yet. Removing the marker commits them.
    Insert,
    /// The id's files count, and the files that the marker lists no longer do.
    Merge,
    /// The id's files count, but an `ARCHIVE` may still take rows out of them. Only its recovery may end that.
    Archive,
    /// What that `ARCHIVE` has copied.
    Ledger,
    /// How far its deletes have come. They are numbered, because a request that was given up may still arrive.
    Progress,
    /// The id was given up. A file that arrives under it later does not count, whatever another marker says.
    Void,
    /// A file on its way to its name.
    Upload,
}

use MarkerKind::{Archive, Heartbeat, Insert, Ledger, Merge, Progress, Upload, Void, Writer};
const KINDS: [(MarkerKind, &str); 9] = [
    (Writer, "writer"),
    (Heartbeat, "heartbeat"),
    (Insert, "insert"),
    (Merge, "merge"),
    (Archive, "archive"),
    (Ledger, "ledger"),
    (Progress, "progress"),
    (Void, "void"),
    (Upload, "upload"),
];

impl MarkerKind {
    pub fn name(self) -> &'static str {
        KINDS.iter().find(|(kind, _)| *kind == self).map_or("", |(_, name)| name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub kind: MarkerKind,
    pub id: String,
    pub number: u64,
    pub object: ObjectMeta,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    pub id: String,
    /// The partition's folder, or nothing.
    pub folder: String,
    pub object: ObjectMeta,
}

/// The content of a [`MarkerKind::Merge`].
#[derive(Serialize, Deserialize)]
pub struct Replaced {
    pub format: u32,
    /// Each is a path from the table's folder.
    pub files: Vec<String>,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<DataFile>,
    pub markers: Vec<Marker>,
    replaced: HashSet<String>,
}

impl DataFile {
    pub fn name(&self) -> String {
        format!("{}/{}", self.folder, self.object.location.filename().unwrap_or_default())
    }
}

impl Listing {
    /// It is right only while no other writer is at work.
    pub async fn read_once(store: &Store, table: &Path) -> Result<Self> {
        let mut listing = Self::default();
        for object in store.list(table).await? {
            let relative = object.location.as_ref()[table.as_ref().len() + 1..].to_owned();
            let (folder, name) = relative.rsplit_once('/').unwrap_or(("", &relative));
            let mut words = name.split('-');
            let (first, id) = (words.next().unwrap_or_default(), words.next().unwrap_or_default().to_owned());
            if folder == OWN_FOLDER {
                let number = words.next().and_then(|number| number.parse().ok()).unwrap_or(0);
                let kind = KINDS.iter().find(|(_, name)| *name == first).map(|(kind, _)| *kind);
                listing.markers.extend(kind.map(|kind| Marker { kind, id, number, object }));
            } else if name.ends_with(".parquet") {
                listing.files.push(DataFile { id, folder: folder.to_owned(), object });
            }
        }
        let merges: Vec<_> = listing.of_kind(Merge).filter(|it| !listing.has(Void, &it.id)).cloned().collect();
        for Marker { object, .. } in merges {
            // If it is gone by now, so are the files that it lists.
            if let Some(json) = store.get(&object.location).await? {
                listing.replaced.extend(from_json::<Replaced>(&json, &store.describe(&object.location))?.files);
            }
        }
        Ok(listing)
    }

    /// A listing is not a snapshot: it can show a merge's new file, and miss its marker. Two that agree show no such thing.
    pub async fn read(store: &Store, table: &Path) -> Result<Self> {
        let mut earlier = Self::read_once(store, table).await?;
        for _ in 0..MAX_LISTINGS {
            let later = Self::read_once(store, table).await?;
            if earlier.visible().eq(later.visible()) {
                return Ok(later);
            }
            earlier = later;
        }
        Err(Error::new(Kind::Transient, format_args!("the files of {} keep changing", store.describe(table))))
    }

    pub fn of_kind(&self, kind: MarkerKind) -> impl Iterator<Item = &Marker> {
        self.markers.iter().filter(move |marker| marker.kind == kind)
    }

    pub fn has(&self, kind: MarkerKind, id: &str) -> bool {
        self.of_kind(kind).any(|marker| marker.id == id)
    }

    pub fn is_visible(&self, file: &DataFile) -> bool {
        let is_uncommitted = self.has(Insert, &file.id) && !self.has(Merge, &file.id);
        !is_uncommitted && !self.has(Void, &file.id) && !self.replaced.contains(&file.name())
    }

    /// The files that hold the table's rows.
    pub fn visible(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter(|file| self.is_visible(file))
    }

    pub fn files_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a DataFile> {
        self.files.iter().filter(move |file| file.id == id)
    }
}
