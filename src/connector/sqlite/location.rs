//! Where a link's database is, and how to open it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use percent_encoding::percent_decode_str;
use rusqlite::{Connection, OpenFlags};

use crate::connector::{LinkConfig, SqlLog};
use crate::error::{Error, Result};
use crate::sync::lock;

const MODES: &str = "the modes are ro, rw, rwc and memory";

pub struct Location {
    pub read_only: bool,
    store: Store,
}

enum Store {
    File {
        path: PathBuf,
        create: bool,
    },
    /// A shared cache lasts as long as any connection to it, so `keep_alive` holds one. The `memdb` VFS would not
    /// work, because `ATTACH` and `VACUUM INTO` inherit it, and would put the user's files in memory too.
    Memory {
        uri: String,
        keep_alive: Mutex<Option<Connection>>,
    },
}

impl Location {
    pub fn parse(config: &LinkConfig) -> Result<Self> {
        let rest = config.url.split_once(':').unwrap_or_default().1;
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (path, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let mut mode = "rw";
        for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').unwrap_or((parameter, "")) {
                ("mode", known @ ("ro" | "rw" | "rwc" | "memory")) => mode = known,
                ("mode", other) => return Err(Error::usage(format_args!("unknown mode '{other}'")).with_hint(MODES)),
                (name, _) => {
                    let error = Error::usage(format_args!("unknown URL parameter {name}"));
                    return Err(error.with_hint("a SQLite URL takes only mode, as in sqlite:shop.db?mode=rwc"));
                }
            }
        }
        let store = if path == ":memory:" || mode == "memory" { Store::memory() } else { Store::file(path, mode)? };
        let store = match store {
            Store::File { path, create: true } if config.dry_run && !path.exists() => Store::memory(),
            store => store,
        };
        Ok(Self { read_only: config.read_only || mode == "ro", store })
    }

    /// The result is the same for every link to this database.
    pub fn identity(&self) -> PathBuf {
        match &self.store {
            Store::Memory { uri, .. } => uri.into(),
            Store::File { path, .. } => {
                let to_be_created = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
                path.canonicalize().ok().or_else(to_be_created).unwrap_or_else(|| path.clone())
            }
        }
    }

    pub fn open(&self, sql_log: &SqlLog) -> Result<Connection> {
        // `ATTACH` inherits the right to create a file, so it is always given, and the link's file is checked here.
        let mut access = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let mut pragmas = "PRAGMA foreign_keys = OFF".to_owned();
        let path: &Path = match &self.store {
            Store::File { path, .. } if path.is_dir() => return Err(self.cannot_open("it is a folder")),
            Store::File { path, create } if (!create || self.read_only) && matches!(path.try_exists(), Ok(false)) => {
                let hint = if self.read_only {
                    "check the path; a read-only link cannot create the file"
                } else {
                    "to create it, add ?mode=rwc to the URL"
                };
                return Err(self.cannot_open("there is no such file").with_hint(hint));
            }
            Store::File { path, .. } => {
                if self.read_only {
                    access = OpenFlags::SQLITE_OPEN_READ_ONLY;
                }
                path
            }
            Store::Memory { uri, keep_alive } => {
                let mut keep_alive = lock(keep_alive);
                if keep_alive.is_none() {
                    *keep_alive = Some(Connection::open(uri).map_err(|error| self.cannot_open(error))?);
                }
                pragmas += &format!("; PRAGMA query_only = {}", self.read_only);
                Path::new(uri)
            }
        };
        let flags = OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_PRIVATE_CACHE;
        let connection = Connection::open_with_flags(path, access | flags).map_err(|error| self.cannot_open(error))?;
        sql_log.record(&pragmas);
        connection.execute_batch(&pragmas).map_err(|error| self.cannot_open(error))?;
        Ok(connection)
    }

    pub fn cannot_open(&self, cause: impl std::fmt::Display) -> Error {
        match &self.store {
            Store::File { path, .. } => Error::failed(format_args!("cannot open {}: {cause}", path.display())),
            Store::Memory { .. } => Error::failed(format_args!("cannot open an in-memory database: {cause}")),
        }
    }
}

impl Store {
    fn memory() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let uri = format!("file:xdb-{}?mode=memory&cache=shared", COUNT.fetch_add(1, Ordering::Relaxed));
        Self::Memory { uri, keep_alive: Mutex::default() }
    }

    fn file(path: &str, mode: &str) -> Result<Self> {
        let path = percent_decode_str(path).decode_utf8().map_err(|_| Error::usage("the URL's path is not UTF-8"))?;
        if path.is_empty() {
            return Err(Error::usage("the URL names no file").with_hint("write sqlite:PATH or sqlite::memory:"));
        }
        // The path is made absolute, so that SQLite never takes a name such as `file:x` for a URI.
        let path = std::path::absolute(&*path).map_err(|error| Error::usage(format_args!("{path}: {error}")))?;
        Ok(Self::File { path, create: mode == "rwc" })
    }
}
