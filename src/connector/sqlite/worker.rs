//! The thread that owns a connection.

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::{ErrorCode, InterruptHandle, ffi};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::location::Location;
use super::settings::Settings;
use crate::connector::{Activity, Remote};
use crate::error::{Error, Kind, Result};
use crate::sync::lock;

/// Virtual machine steps between two looks at the stop flag.
const STEPS_PER_CHECK: i32 = 10_000;
/// SQLite parses and plans by recursion.
const STACK_BYTES: usize = 16 << 20;

type Job = Box<dyn FnOnce(&Db) + Send>;

/// What a job works with.
pub struct Db {
    /// It comes first, because it has to be dropped while the connection is still open.
    pub settings: Rc<Settings>,
    pub sqlite: rusqlite::Connection,
    pub location: Arc<Location>,
    control: Arc<Control>,
}

/// What other threads can see of a connection, and do to it.
#[derive(Default)]
pub struct Control {
    jobs: Mutex<Option<mpsc::Sender<Job>>>,
    /// An interrupt alone is lost if it comes between two statements, or during a wait for a lock.
    stop: AtomicBool,
    interrupt: OnceLock<InterruptHandle>,
    in_transaction: AtomicBool,
    /// How long to wait for a lock.
    patience: Mutex<Duration>,
    closed: CancellationToken,
}

pub struct Worker {
    pub control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

/// Stops the job, unless it is known to have ended.
struct StopOnDrop<'a>(Option<&'a Control>);

fn gone() -> Error {
    Error::new(Kind::Disconnected, "the connection is closed")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match (&error, error.sqlite_error_code()) {
            (_, Some(ErrorCode::DatabaseBusy)) => Error::new(Kind::Transient, error)
                .with_hint("another connection holds the lock; the link's stall_timeout sets how long to wait"),
            (_, Some(ErrorCode::DatabaseLocked)) => Error::new(Kind::Transient, error),
            // Its own text repeats the whole statement, values and all.
            (rusqlite::Error::SqlInputError { msg, .. }, _) => Error::failed(msg),
            _ => Error::failed(error),
        }
    }
}

impl Worker {
    pub async fn start(location: Arc<Location>, patience: Duration) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let control = Arc::new(Control { jobs: Some(jobs).into(), patience: patience.into(), ..Control::default() });
        let (opened, outcome) = oneshot::channel();
        let shared = control.clone();
        let thread = thread::Builder::new().name("sqlite".to_owned()).stack_size(STACK_BYTES).spawn(move || {
            let _closed = shared.closed.clone().drop_guard();
            let mut opened = Some(opened);
            let mut report = |outcome| drop(opened.take().map(|opened| opened.send(outcome)));
            let served = serve(&location, shared, queue, || report(Ok(())));
            report(served);
        });
        let worker = Self { control, thread: Some(thread.map_err(Error::failed)?) };
        outcome.await.map_err(|_| gone())?.map(|()| worker)
    }

    /// Starts the job at once. Dropping the future stops it.
    pub fn call<T: Send + 'static, F: FnOnce(&Db) -> Result<T> + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = Result<T>> + use<'_, T, F> {
        let (answer, answered) = oneshot::channel();
        if let Some(jobs) = &*lock(&self.control.jobs) {
            self.control.stop.store(false, Relaxed);
            // If the thread has gone, `answered` says so.
            let _ = jobs.send(Box::new(move |db| drop(answer.send(db.perform(job)))));
        }
        let mut guard = StopOnDrop(Some(&self.control));
        async move {
            let answer = answered.await;
            guard.disarm();
            answer.map_err(|_| gone())?
        }
    }
}

impl Drop for Worker {
    /// Waits, so that the file's locks are free and its journal is gone before anything else happens.
    fn drop(&mut self) {
        self.control.close();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl StopOnDrop<'_> {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inspect(|control| control.stop());
    }
}

fn serve(
    location: &Arc<Location>,
    control: Arc<Control>,
    queue: mpsc::Receiver<Job>,
    ready: impl FnOnce(),
) -> Result<()> {
    let db = Db::new(location.open()?, location.clone(), control)?;
    ready();
    for job in queue {
        job(&db);
    }
    Ok(())
}

impl Db {
    fn new(mut sqlite: rusqlite::Connection, location: Arc<Location>, control: Arc<Control>) -> Result<Self> {
        // Or a misspelt "name" would be read as a string, and copied into every row.
        sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        control.interrupt.get_or_init(|| sqlite.get_interrupt_handle());
        let (stopping, waiting, mut since) = (control.clone(), control.clone(), Instant::now());
        sqlite.progress_handler(STEPS_PER_CHECK, Some(move || stopping.stop.load(Relaxed)))?;
        sqlite.busy_handler(Some(move |tries| {
            if tries == 0 {
                since = Instant::now();
            }
            waiting.wait(since)
        }))?;
        // SAFETY: the `Db` stays on this thread, and drops its settings before it closes the connection.
        let settings = unsafe { Settings::watch(&sqlite, location.read_only) };
        Ok(Self { sqlite, location, settings, control })
    }

    fn perform<T>(&self, job: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let answer = job(self);
        let open = !self.sqlite.is_autocommit();
        let was_open = self.control.in_transaction.swap(open, Relaxed);
        answer.map_err(|error| match error.kind() {
            _ if was_open && !open => error.context("the transaction was rolled back").with_kind(Kind::Failed),
            Kind::Transient if self.control.stop.load(Relaxed) => Error::failed("interrupted"),
            _ => error,
        })
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.control.stop.load(Relaxed) { Err(Error::failed("interrupted")) } else { Ok(()) }
    }

    /// Connections to an in-memory database lock each other's tables without calling the busy handler.
    /// Such a lock is met before a statement has done anything, so it can simply start again.
    pub fn patiently<T>(&self, mut attempt: impl FnMut() -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let mut since = None;
        loop {
            let outcome = attempt();
            let code = outcome.as_ref().err().and_then(|error| error.sqlite_error()).map(|error| error.extended_code);
            if code != Some(ffi::SQLITE_LOCKED_SHAREDCACHE)
                || !self.control.wait(*since.get_or_insert_with(Instant::now))
            {
                return outcome;
            }
        }
    }

    /// Runs `work`, waiting no longer than `patience` for any lock.
    pub fn impatiently<T>(&self, patience: Duration, work: impl FnOnce() -> T) -> T {
        let usual = *lock(&self.control.patience);
        *lock(&self.control.patience) = usual.min(patience);
        let outcome = work();
        *lock(&self.control.patience) = usual;
        outcome
    }

    /// All the rows of a catalog query.
    pub fn rows<T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: &[&str],
    ) -> Result<Vec<T>> {
        Ok(self.patiently(|| {
            self.sqlite
                .prepare(sql)?
                .query_map(rusqlite::params_from_iter(parameters), |row| T::try_from(row))?
                .collect()
        })?)
    }

    /// The first column of such a query.
    pub fn list<T: rusqlite::types::FromSql>(&self, sql: &str, parameters: &[&str]) -> Result<Vec<T>> {
        Ok(self.rows::<(T,)>(sql, parameters)?.into_iter().map(|row| row.0).collect())
    }
}

impl Control {
    pub fn in_transaction(&self) -> bool {
        self.in_transaction.load(Relaxed)
    }

    pub fn stop(&self) {
        self.stop.store(true, Relaxed);
        self.interrupt.get().inspect(|handle| handle.interrupt());
    }

    fn close(&self) {
        *lock(&self.jobs) = None;
        self.stop();
    }

    /// Sleeps a little, unless the wait for a lock that began at `since` is over.
    fn wait(&self, since: Instant) -> bool {
        let waited = since.elapsed();
        let go_on = waited < *lock(&self.patience) && !self.stop.load(Relaxed);
        if go_on {
            thread::sleep((waited / 4).clamp(Duration::from_millis(1), Duration::from_millis(20)));
        }
        go_on
    }
}

#[async_trait]
impl Remote for Control {
    async fn cancel(&self) -> Result<()> {
        self.stop();
        Ok(())
    }

    async fn terminate(&self) -> Result<()> {
        self.close();
        self.closed.cancelled().await;
        Ok(())
    }

    /// There is no network to stall.
    async fn activity(&self) -> Result<Activity> {
        Ok(if self.closed.is_cancelled() { Activity::NotWorking } else { Activity::Working })
    }
}
