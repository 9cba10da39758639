//! An open database, as the jobs on its thread see it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use rusqlite::config::DbConfig;
use rusqlite::{ErrorCode, ffi};

use super::control::Control;
use super::location::Location;
use super::pragmas::PragmaTracker;
use crate::connector::SqlLog;
use crate::error::{Error, Kind, Result};

/// SQLite's virtual machine takes this many steps between two checks of the stop flag.
const STEPS_PER_CHECK: i32 = 10_000;

pub struct Db {
    /// It comes first, because it has to be dropped while the connection is still open.
    pub pragma_tracker: Rc<PragmaTracker>,
    pub sqlite: rusqlite::Connection,
    pub location: Arc<Location>,
    pub control: Arc<Control>,
    /// A job logs only the SQL that it composes. SQL that it was given has been logged by its caller.
    pub sql_log: SqlLog,
}

pub fn interrupted() -> Error {
    Error::failed("interrupted")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match (&error, error.sqlite_error_code()) {
            (_, Some(ErrorCode::DatabaseBusy)) => Error::new(Kind::Transient, error)
                .with_hint("another connection holds the lock; the link's stall_timeout sets how long to wait"),
            (_, Some(ErrorCode::DatabaseLocked)) => Error::new(Kind::Transient, error),
            // The error's own text repeats the whole statement, values and all.
            (rusqlite::Error::SqlInputError { msg, .. }, _) => Error::failed(msg),
            _ => Error::failed(error),
        }
    }
}

impl Db {
    pub fn open(location: Arc<Location>, control: Arc<Control>, sql_log: SqlLog) -> Result<Self> {
        let mut sqlite = location.open(&sql_log)?;
        // Otherwise a misspelt "name" would be read as a string, and copied into every row.
        sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        control.attach(&sqlite);
        let progress_control = control.clone();
        sqlite.progress_handler(STEPS_PER_CHECK, Some(move || progress_control.is_stopped()))?;
        let busy_control = control.clone();
        let mut since = Instant::now();
        sqlite.busy_handler(Some(move |tries| {
            if tries == 0 {
                since = Instant::now();
            }
            busy_control.wait_for_lock(since)
        }))?;
        // SAFETY: the `Db` stays on this thread, and drops the tracker before it closes the connection.
        let pragma_tracker = unsafe { PragmaTracker::install(&sqlite, location.read_only) };
        Ok(Self { pragma_tracker, sqlite, location, control, sql_log })
    }

    /// Runs a job, and publishes whether it left a transaction open.
    pub fn run_job<T>(&self, job: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let answer = job(self);
        let is_open = !self.sqlite.is_autocommit();
        let was_open = self.control.replace_in_transaction(is_open);
        answer.map_err(|error| match error.kind() {
            _ if was_open && !is_open => error.context("the transaction was rolled back").with_kind(Kind::Failed),
            Kind::Transient if self.control.is_stopped() => interrupted(),
            _ => error,
        })
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.control.is_stopped() { Err(interrupted()) } else { Ok(()) }
    }

    /// Connections to an in-memory database lock each other's tables without calling the busy handler.
    /// A statement meets such a lock before it has done anything, so it can simply start again.
    pub fn retry_while_locked<T>(&self, mut attempt: impl FnMut() -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let mut since = None;
        loop {
            let outcome = attempt();
            let code = outcome.as_ref().err().and_then(|error| error.sqlite_error()).map(|error| error.extended_code);
            if code != Some(ffi::SQLITE_LOCKED_SHAREDCACHE)
                || !self.control.wait_for_lock(*since.get_or_insert_with(Instant::now))
            {
                return outcome;
            }
        }
    }

    /// Returns all the rows of a catalog query.
    pub fn query<T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: &[&str],
    ) -> Result<Vec<T>> {
        self.sql_log.record(sql);
        Ok(self.retry_while_locked(|| {
            self.sqlite
                .prepare(sql)?
                .query_map(rusqlite::params_from_iter(parameters), |row| T::try_from(row))?
                .collect()
        })?)
    }

    /// Returns the first column of a catalog query.
    pub fn query_column<T: rusqlite::types::FromSql>(&self, sql: &str, parameters: &[&str]) -> Result<Vec<T>> {
        Ok(self.query::<(T,)>(sql, parameters)?.into_iter().map(|row| row.0).collect())
    }
}
