//! An output file is hidden until it is complete and on disk, and then takes its name in one step.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::options::FileOptions;

const PREFIX: &str = ".xdb-";
const SUFFIX: &str = ".partial";
const EXISTS: &str = "it exists already, and overwrite = false";

/// An output file that is still being written. It is deleted if it is dropped before it is published.
pub struct PartialFile {
    file: NamedTempFile,
    path: PathBuf,
    /// When appending, the file as it was before its content was copied.
    appended_to: Option<Version>,
    overwrites: bool,
}

/// A file's inode and length, if there is a file.
type Version = Option<(u64, u64)>;

fn version_of(path: &Path) -> Version {
    path.metadata().ok().map(|metadata| (metadata.ino(), metadata.len()))
}

pub fn is_draft(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(PREFIX) && name.ends_with(SUFFIX)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses what can be seen to be wrong without writing anything.
pub fn check(path: &str, options: &FileOptions) -> io::Result<()> {
    let folder = folder_of(Path::new(path));
    if path.ends_with('/') || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::other("it is a folder, a pipe or a device, and not a file"));
    }
    if !options.overwrite && fs::symlink_metadata(path).is_ok() {
        return Err(io::Error::other(EXISTS));
    }
    if !options.create_folder && !folder.is_dir() {
        return Err(io::Error::other(format!(
            "there is no folder {}; create_folder = true makes it",
            folder.display()
        )));
    }
    if let Some(prefix) = &options.replace_prefix {
        starting_with(prefix, path)?;
    }
    if let Some(prefix) = &options.refuse_prefix
        && let Some(existing) = starting_with(prefix, path)?.first()
    {
        return Err(io::Error::other(format!("{} is already there", existing.display())));
    }
    Ok(())
}

/// The files beside `path` whose paths start with `prefix`.
fn starting_with(prefix: &str, path: &str) -> io::Result<Vec<PathBuf>> {
    let start = prefix.rsplit('/').next().unwrap_or_default();
    if start.is_empty() || path.strip_prefix(prefix).is_none_or(|rest| rest.contains('/')) {
        return Err(io::Error::other(format!(
            "the prefix {prefix} must be the file's folder and the start of its name"
        )));
    }
    let folder = folder_of(Path::new(path));
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()) && !entry.file_type()?.is_dir() {
            found.push(entry.path());
        }
    }
    Ok(found)
}

/// Deletes the files that `path`, which is now complete, replaces.
pub fn remove_others(prefix: &str, path: &str) -> io::Result<()> {
    let others = starting_with(prefix, path)?;
    others.iter().filter(|other| other.file_name() != Path::new(path).file_name()).try_for_each(fs::remove_file)
}

impl PartialFile {
    pub fn create(path: &str, options: &FileOptions) -> io::Result<Self> {
        if options.create_folder {
            fs::create_dir_all(folder_of(Path::new(path)))?;
        }
        // A symbolic link stays one, and a file that is replaced keeps its permissions.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let appended_to = options.append.then(|| version_of(&path));
        let old_permissions = path.metadata().ok().map(|metadata| metadata.permissions());
        let file = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(SUFFIX)
            .permissions(old_permissions.clone().unwrap_or(Permissions::from_mode(0o666)))
            .tempfile_in(folder_of(&path))?;
        if options.append && old_permissions.is_some() {
            io::copy(&mut File::open(&path)?, &mut file.as_file())?;
        }
        if let Some(permissions) = old_permissions {
            file.as_file().set_permissions(permissions)?;
        }
        Ok(Self { file, path, appended_to, overwrites: options.overwrite })
    }

    pub fn handle(&self) -> io::Result<File> {
        self.file.as_file().try_clone()
    }

    pub fn publish(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        let folder = File::open(folder_of(&self.path))?;
        if let Some(version) = self.appended_to {
            // The lock makes the comparison and the rename one step. Not every file system can lock a folder.
            let _ = folder.lock();
            if version_of(&self.path) != version {
                return Err(io::Error::other("something else wrote to it meanwhile, so these rows were not added"));
            }
        }
        if self.overwrites {
            self.file.persist(&self.path)?;
        } else if let Err(refusal) = self.file.persist_noclobber(&self.path) {
            let exists = refusal.error.kind() == io::ErrorKind::AlreadyExists;
            return Err(if exists { io::Error::other(EXISTS) } else { refusal.error });
        }
        folder.sync_all()
    }
}
