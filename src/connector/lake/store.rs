//! The requests that xdb makes of a folder or a bucket, and what their failures mean.

use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::client::HttpError;
use object_store::path::{Path, PathPart};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, WriteMultipart};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::file_reader::Footers;
use crate::connector::{LinkConfig, Secret, SqlLog, temporary_file_error};
use crate::error::{Error, Kind, Result};
use crate::sync::blocking;

const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 3;
pub const REQUESTS_IN_FLIGHT: usize = 8;
/// What a name cannot have in a path, or what readers would take for a partition.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'%').add(b'#').add(b'=');

pub struct Store {
    objects: Box<dyn ObjectStore>,
    pub(super) root: Path,
    /// The root, if it is on this machine.
    folder: Option<PathBuf>,
    secrets: Vec<Secret>,
    is_read_only: bool,
    log: SqlLog,
    pub(super) footers: Footers,
}

/// Appends the name of a database or a table.
pub fn with_name(path: &Path, name: &str) -> Result<Path> {
    let escape = |letter: char| {
        if letter.is_ascii() || letter.is_control() {
            utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), ESCAPED).to_string()
        } else {
            letter.to_string()
        }
    };
    let escaped: String = name.chars().map(escape).collect();
    let part = PathPart::parse(&escaped).ok().filter(|_| !name.is_empty());
    part.map(|part| path.clone().join(part))
        .ok_or_else(|| Error::failed(format_args!("a folder cannot be named '{name}'")))
}

impl Store {
    pub(super) fn new(
        objects: Box<dyn ObjectStore>,
        root: Path,
        folder: Option<PathBuf>,
        secrets: Vec<Secret>,
        config: &LinkConfig,
    ) -> Self {
        let (is_read_only, log) = (config.read_only, config.sql_log.clone());
        Self { objects, root, folder, secrets, is_read_only, log, footers: Footers::default() }
    }

    /// The path as the user knows it, from the link's root.
    pub fn describe(&self, path: &Path) -> String {
        path.as_ref().strip_prefix(self.root.as_ref()).unwrap_or(path.as_ref()).trim_start_matches('/').to_owned()
    }

    fn announce(&self, verb: &str, path: &Path) {
        self.log.record(&format!("{verb} {}", self.describe(path)));
    }

    fn announce_write(&self, verb: &str, path: &Path) -> Result<()> {
        if self.is_read_only {
            return Err(Error::failed("this link is read-only"));
        }
        self.announce(verb, path);
        Ok(())
    }

    /// Returns `None` if there is no such object.
    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        self.announce("GET", path);
        match async { self.objects.get(path).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { source, .. }) if !source.to_string().contains("NoSuchBucket") => {
                Ok(None)
            }
            answer => answer.map(Some).map_err(|error| self.failure("read", path, &error)),
        }
    }

    /// Fails if the object is no longer the one that was listed.
    pub async fn get_range(&self, object: &ObjectMeta, range: Range<u64>) -> Result<Bytes> {
        let path = &object.location;
        self.announce(&format!("GET {} bytes of", range.end - range.start), path);
        let options = GetOptions { if_match: object.e_tag.clone(), range: Some(range.into()), ..GetOptions::default() };
        match async { self.objects.get_opts(path, options).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. }) => {
                let message = format!("{} was replaced or removed while it was read", self.describe(path));
                Err(Error::new(Kind::Transient, message).with_hint("another job has changed the table; run it again"))
            }
            answer => answer.map_err(|error| self.failure("read", path, &error)),
        }
    }

    pub async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>> {
        self.announce("HEAD", path);
        match self.objects.head(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            answer => answer.map(Some).map_err(|error| self.failure("read", path, &error)),
        }
    }

    /// Lists everything below, in the order of the paths.
    pub async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        self.announce("LIST", folder);
        let listed = self.objects.list(Some(folder)).try_collect().await;
        let mut objects: Vec<ObjectMeta> = listed.map_err(|error| self.failure("list", folder, &error))?;
        objects.sort_by(|one, other| one.location.cmp(&other.location));
        Ok(objects)
    }

    /// Lists the names that [`with_name`] has made folders of.
    pub async fn folder_names(&self, folder: &Path) -> Result<Vec<String>> {
        self.announce("LIST", folder);
        let listed = self.objects.list_with_delimiter(Some(folder)).await;
        let folders = listed.map_err(|error| self.failure("list", folder, &error))?.common_prefixes;
        let name = |path: &Path| Some(percent_decode_str(path.filename()?).decode_utf8_lossy().into_owned());
        let mut names: Vec<_> = folders.iter().filter_map(name).collect();
        names.sort();
        Ok(names)
    }

    pub async fn put(&self, path: &Path, content: Vec<u8>) -> Result<()> {
        self.announce_write("PUT", path)?;
        self.objects.put(path, content.into()).await.map(drop).map_err(|error| self.failure("write", path, &error))
    }

    /// A folder shows a file while it is being written, under a name that other readers trip over.
    pub fn shows_partial_uploads(&self) -> bool {
        self.folder.is_some()
    }

    pub async fn upload(&self, path: &Path, mut file: File) -> Result<()> {
        file.rewind().map_err(temporary_file_error)?;
        let mut next_part = || {
            let mut part = Vec::new();
            blocking(|| (&mut file).take(PART_BYTES as u64).read_to_end(&mut part)).map_err(temporary_file_error)?;
            Ok::<_, Error>(part)
        };
        let mut part = next_part()?;
        if part.len() < PART_BYTES {
            return self.put(path, part).await;
        }
        self.announce_write("PUT", path)?;
        let failure = |error| self.failure("write", path, &error);
        let upload = self.objects.put_multipart(path).await.map_err(failure)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
        while !part.is_empty() {
            upload.put(part.into());
            if let Err(error) = upload.wait_for_capacity(PARTS_IN_FLIGHT).await {
                // The parts of an upload that cannot be aborted are never a file.
                let _ = upload.abort().await;
                return Err(failure(error));
            }
            part = next_part()?;
        }
        upload.finish().await.map(drop).map_err(failure)
    }

    /// Replaces `to` in one step.
    pub async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.announce_write("PUT", to)?;
        self.objects.rename(from, to).await.map_err(|error| self.failure("write", to, &error))
    }

    pub async fn delete(&self, path: &Path) -> Result<()> {
        self.announce_write("DELETE", path)?;
        match self.objects.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(self.failure("delete", path, &error)),
        }
        // The removal of a marker is a commit, so it has to outlast a power failure.
        let folder = path.parent().and_then(|parent| self.local_path(&parent));
        match folder.and_then(|folder| File::open(folder).ok()) {
            Some(folder) => blocking(|| folder.sync_all()).map_err(Error::failed),
            None => Ok(()),
        }
    }

    pub async fn delete_all(&self, paths: Vec<Path>) -> Result<()> {
        let deletes = futures::stream::iter(paths).map(|path| async move { self.delete(&path).await });
        deletes.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect().await
    }

    /// Removes the large files that cut uploads have left in a local folder. No listing shows them.
    pub fn remove_partial_uploads(&self, folder: &Path, is_upload: impl Fn(&str) -> bool) {
        let entries = self.local_path(folder).and_then(|folder| folder.read_dir().ok());
        for entry in entries.into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.contains('#') && is_upload(name)) {
                // It only wastes space.
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Removes a local folder and those below it, as far as they are empty.
    pub fn remove_empty_folders(&self, folder: &Path) {
        let Some(folder) = self.local_path(folder) else { return };
        let below = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        below.chain([folder.clone()]).for_each(|folder| drop(std::fs::remove_dir(folder)));
    }

    fn local_path(&self, path: &Path) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(self.describe(path)))
    }

    fn failure(&self, verb: &str, path: &Path, error: &object_store::Error) -> Error {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let text = error.to_string();
        let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let mut reason = match (element("Code"), element("Message")) {
            (Some(code), message) => format!("{code}: {}", message.unwrap_or_default()),
            _ => causes.clone().last().map(ToString::to_string).unwrap_or_default(),
        };
        for secret in &self.secrets {
            reason = reason.replace(secret.expose(), "***");
        }
        let is_busy = ["code: 5", "code: 429", "code: 408"].iter().any(|status| text.contains(status));
        let is_passing = is_busy || causes.clone().any(|cause| cause.is::<HttpError>());
        let place = Some(self.describe(path)).filter(|place| !place.is_empty());
        let message = format!("cannot {verb} {}: {reason}", place.as_deref().unwrap_or("the store"));
        Error::new(if is_passing { Kind::Disconnected } else { Kind::Failed }, message)
    }
}
