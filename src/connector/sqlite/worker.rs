//! The thread that owns a connection, and runs jobs on it one at a time.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use async_trait::async_trait;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::control::Control;
use super::db::Db;
use super::location::Location;
use crate::connector::{Activity, LinkConfig, Remote};
use crate::error::{Error, Kind, Result};
use crate::sync::lock;

/// SQLite parses and plans by recursion.
const STACK_BYTES: usize = 16 << 20;

type Job = Box<dyn FnOnce(&Db) + Send>;

pub struct Worker {
    pub handle: Arc<WorkerHandle>,
    thread: Option<JoinHandle<()>>,
}

/// The part of a worker that other tasks may hold, in order to cancel its job or to close it.
pub struct WorkerHandle {
    pub control: Arc<Control>,
    /// The thread ends once this is `None`.
    jobs: Mutex<Option<mpsc::Sender<Job>>>,
    closed: CancellationToken,
}

/// Stops the job, unless it is known to have ended.
struct StopOnDrop<'a>(Option<&'a Control>);

fn connection_closed() -> Error {
    Error::new(Kind::Disconnected, "the connection is closed")
}

impl Worker {
    pub async fn start(location: Arc<Location>, config: &LinkConfig) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let (opened, outcome) = oneshot::channel();
        let control = Arc::new(Control::new(config.stall_timeout));
        let closed = CancellationToken::new();
        let handle =
            Arc::new(WorkerHandle { control: control.clone(), jobs: Some(jobs).into(), closed: closed.clone() });
        let sql_log = config.sql_log.clone();
        let thread = thread::Builder::new().name("sqlite".to_owned()).stack_size(STACK_BYTES).spawn(move || {
            // The guard is dropped last, so the token is cancelled only after the database is closed.
            let _closed = closed.drop_guard();
            match Db::open(location, control, sql_log) {
                Ok(db) => {
                    drop(opened.send(Ok(())));
                    for job in queue {
                        job(&db);
                    }
                }
                Err(error) => drop(opened.send(Err(error))),
            }
        });
        let worker = Self { handle, thread: Some(thread.map_err(Error::failed)?) };
        outcome.await.map_err(|_| connection_closed())?.map(|()| worker)
    }

    /// Starts the job at once. Dropping the future stops it.
    pub fn call<T: Send + 'static, F: FnOnce(&Db) -> Result<T> + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = Result<T>> + use<'_, T, F> {
        let (answer, answered) = oneshot::channel();
        if let Some(jobs) = &*lock(&self.handle.jobs) {
            self.handle.control.clear_stop();
            // If the thread has gone, `answered` says so.
            let _ = jobs.send(Box::new(move |db| drop(answer.send(db.run_job(job)))));
        }
        let mut guard = StopOnDrop(Some(&self.handle.control));
        async move {
            let answer = answered.await;
            guard.disarm();
            answer.map_err(|_| connection_closed())?
        }
    }
}

impl Drop for Worker {
    /// Waits for the thread, so that the file's locks are free and its journal is gone before anything else happens.
    fn drop(&mut self) {
        self.handle.close();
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

impl WorkerHandle {
    fn close(&self) {
        *lock(&self.jobs) = None;
        self.control.stop();
    }
}

#[async_trait]
impl Remote for WorkerHandle {
    async fn cancel(&self) -> Result<()> {
        self.control.stop();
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
