//! Runs, their statements, the steps of each statement and the chunks of each step, in a local SQLite file.
//! Every write is synced before it returns, so a checkpoint is on disk before the action that it announces.

mod archive_chunks;
mod archive_families;
mod chunks;
pub mod keys;
mod lock;
mod progress;
mod runs;
mod salted;
mod schedules;
mod statements;
mod steps;
mod tasks;

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use archive_chunks::{ChunkKeys, PendingChunk, lane_name};
pub use archive_families::FamilyPart;
pub use chunks::{Chunk, ChunkState};
pub use keys::digest;
pub use lock::JobLock;
pub use progress::{DATABASE_NOTE, MOVED_NOTE};
pub use runs::{Attempt, Origin, Run, RunStatus};
pub use salted::{SaltedDigest, random_name};
pub use statements::{Counts, StatementId, StatementRecord, StatementState};
pub use steps::{Step, Verdict};
pub use tasks::{TaskRecord, TaskStatus};

use crate::error::{Error, Result};
use crate::sync::{blocking, lock};

/// The format's version is the number of these that have been applied. A released one is never edited.
const MIGRATIONS: [&str; 2] = [include_str!("format-1.sql"), include_str!("format-2.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const OWNER_ONLY: u32 = 0o600;

/// Opens its file at the first use, so a script that only reads leaves no trace. Cheap to clone.
#[derive(Clone)]
pub struct Journal {
    folder: Option<Arc<Path>>,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Journal {
    /// Without a folder, the user's state folder.
    pub fn new(folder: Option<PathBuf>) -> Self {
        let folder = folder.or_else(|| Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("xdb")));
        Self { folder: folder.map(Arc::from), connection: Arc::default() }
    }

    /// The state folder, created if need be, for its owner alone.
    pub fn folder(&self) -> Result<&Path> {
        let folder = self.folder.as_deref().ok_or_else(|| self.failure("there is no home folder"))?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| self.failure(error))?;
        Ok(folder)
    }

    /// Does `work` in one transaction.
    fn transact<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        blocking(|| {
            let mut slot = lock(&self.connection);
            let connection = match &mut *slot {
                Some(connection) => connection,
                empty => empty.insert(self.open()?),
            };
            in_transaction(connection, work).map_err(|error| self.failure(error))
        })
    }

    fn open(&self) -> Result<Connection> {
        let path = self.folder()?.join("journal.db");
        make_private(&path);
        let open = || {
            let mut connection = Connection::open(&path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            // Not WAL: switching to it can fail under contention, and it does not work on network folders.
            connection
                .execute_batch("PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
            let version = in_transaction(&mut connection, migrate)?;
            Ok::<_, rusqlite::Error>((connection, version))
        };
        match open().map_err(|error| self.failure(error))? {
            (connection, version) if version <= MIGRATIONS.len() => Ok(connection),
            (_, version) => Err(self.failure(format_args!("its format, {version}, is from a newer xdb"))),
        }
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        let place = self.folder.as_ref().map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
        Error::failed(format_args!("the run journal{place}: {cause}"))
            .with_hint("--state-dir or XDB_STATE_DIR chooses another folder")
    }
}

/// SQLite gives each side file that it creates the mode of the journal itself. If a call fails here, the file exists
/// already, or is another user's, or cannot be opened at all, which SQLite then reports.
fn make_private(path: &Path) {
    // Closing a file ends all of this process's locks on it, so no other thread may open the new one before that.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = lock(&CREATING);
    drop(File::options().write(true).create_new(true).mode(OWNER_ONLY).open(path));
    for extension in ["db", "db-journal", "db-wal", "db-shm"] {
        let file = path.with_extension(extension);
        if let Ok(facts) = fs::metadata(&file)
            && facts.permissions().mode() & 0o077 != 0
        {
            let _ = fs::set_permissions(&file, Permissions::from_mode(facts.permissions().mode() & OWNER_ONLY));
        }
    }
}

fn in_transaction<T>(
    connection: &mut Connection,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let answer = work(&transaction)?;
    transaction.commit()?;
    Ok(answer)
}

/// Returns the version that the file had.
fn migrate(connection: &Connection) -> rusqlite::Result<usize> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(found) {
        connection.execute_batch(migration)?;
        connection.pragma_update(None, "user_version", index as u32 + 1)?;
    }
    Ok(found)
}

fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// Reads the JSON in a row's first column.
fn from_json<T: DeserializeOwned>(row: &rusqlite::Row<'_>) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, error.into()))
}
