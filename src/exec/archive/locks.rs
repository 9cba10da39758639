//! A transaction on the source. The application may be waiting for its rows, so it holds them for `lock_timeout` at
//! most: xdb gives up at that deadline, and the server is told to end the connection if xdb falls silent.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::connector::{Lease, LockLimits, Read, RowSink, Transaction};
use crate::error::{Error, Kind, Result};
use crate::exec::destination::check_whole_table;
use crate::plan::Side;

const SOURCE: &str = "the source";
pub const DESTINATION: &str = "the destination";

const HEARTBEAT: Duration = Duration::from_millis(250);
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// A wait for one row keeps the chunk's other rows locked, so it is cut short. MySQL can count no less than this.
const MAX_ROW_WAIT: Duration = Duration::from_secs(1);
/// A rollback that takes longer is left to the server, by ending the connection.
const MAX_ROLLBACK: Duration = Duration::from_millis(500);

pub struct RowLocks {
    connection: Lease,
    lock_timeout: Duration,
    clock: Clock,
    /// When the server last heard how long it may wait for xdb.
    renewed: Instant,
}

#[derive(Clone, Copy)]
enum Clock {
    Stopped,
    /// The next step locks a single row. While it waits for that one it holds no other, so it may wait for long.
    AfterNextStep,
    StartsNow,
    Running(Deadline),
}

/// When the locks have to be given up.
#[derive(Clone, Copy)]
pub struct Deadline {
    at: Option<Instant>,
    lock_timeout: Duration,
}

impl Deadline {
    pub fn after(lock_timeout: Duration) -> Self {
        Self { at: Some(Instant::now() + lock_timeout), lock_timeout }
    }

    /// `awaited` names what the work waits for.
    pub async fn limit<T>(self, awaited: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(at) = self.at else { return work.await };
        timeout_at(at, work).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(self.lock_timeout);
            let message =
                format!("{awaited} did not answer within lock_timeout ({limit}), so xdb unlocked the chunk's rows");
            Err(Error::new(Kind::Transient, message)
                .with_hint(format_args!("check whether {awaited} is slow or locked, or raise lock_timeout")))
        })
    }

    fn remaining(self) -> Duration {
        self.at.map_or(self.lock_timeout, |at| at.saturating_duration_since(Instant::now()))
    }
}

impl RowLocks {
    pub fn new(connection: Lease, lock_timeout: Duration) -> Self {
        Self { connection, lock_timeout, clock: Clock::Stopped, renewed: Instant::now() }
    }

    /// Opens a transaction in which to lock that many rows. From here on, the table's columns stay as planned.
    /// The wait for the table itself, as behind an `ALTER TABLE`, has no limit: no row is held yet.
    pub async fn begin(&mut self, side: &Side, rows: usize) -> Result<()> {
        self.begin_all(&[side], rows).await
    }

    pub async fn begin_all(&mut self, sides: &[&Side], rows: usize) -> Result<()> {
        self.connection.begin_locking().await?;
        self.connection.limit_locks(LockLimits { wait: None, silence: self.lock_timeout }).await?;
        for side in sides {
            if let Some(sql) = side.link.renderer().hold_table(&side.table.path) {
                self.connection.execute(&sql).await?;
            }
            check_whole_table(&mut self.connection, &side.table).await?;
        }
        self.clock = if rows > 1 { Clock::StartsNow } else { Clock::AfterNextStep };
        Ok(())
    }

    /// Does one piece of work in the transaction, within the deadline.
    pub async fn on_source<'a, T, F: Future<Output = Result<T>>>(
        &'a mut self,
        work: impl FnOnce(&'a mut Lease) -> F,
    ) -> Result<T> {
        let deadline = self.next_step().await?;
        deadline.limit(SOURCE, work(&mut self.connection)).await
    }

    /// Runs the reads as one piece of work.
    pub async fn read(&mut self, reads: &[Read], out: &mut dyn RowSink) -> Result<()> {
        let deadline = self.next_step().await?;
        for read in reads {
            deadline.limit(SOURCE, self.connection.read(read, out)).await?;
        }
        Ok(())
    }

    /// Returns the deadline that the next piece of work has to keep.
    async fn next_step(&mut self) -> Result<Deadline> {
        let unlimited = Deadline { at: None, lock_timeout: self.lock_timeout };
        let deadline = match self.clock {
            Clock::Stopped => unlimited,
            Clock::AfterNextStep => {
                self.clock = Clock::StartsNow;
                unlimited
            }
            Clock::StartsNow => {
                let deadline = Deadline::after(self.lock_timeout);
                self.clock = Clock::Running(deadline);
                self.renew(deadline).await?;
                deadline
            }
            Clock::Running(deadline) => {
                if self.renewed.elapsed() >= HEARTBEAT {
                    self.renew(deadline).await?;
                }
                deadline
            }
        };
        Ok(deadline)
    }

    /// Does `work` on `awaited` while the rows are held. Should their locks be lost, the work is dropped.
    pub async fn hold_during<T>(&mut self, awaited: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let deadline = self.next_step().await?;
        let done = Notify::new();
        let working = async {
            let answer = deadline.limit(awaited, work).await;
            done.notify_one();
            Ok::<_, Error>(answer)
        };
        let beating = async {
            while timeout(HEARTBEAT, done.notified()).await.is_err() {
                // At the deadline it is the work that stops, which leaves this connection fit for a rollback.
                if deadline.remaining() > HEARTBEAT {
                    self.next_step().await?;
                }
            }
            Ok(())
        };
        tokio::try_join!(working, beating)?.0
    }

    /// Does `work` outside a transaction, and keeps the server from ending the connection as idle meanwhile.
    pub async fn keep_alive_during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = Notify::new();
        let working = async {
            let answer = work.await;
            done.notify_one();
            Ok::<_, Error>(answer)
        };
        let pinging = async {
            while timeout(KEEP_ALIVE, done.notified()).await.is_err() {
                self.connection.execute("SELECT 1").await?;
            }
            Ok(())
        };
        tokio::try_join!(working, pinging)?.0
    }

    pub fn into_connection(self) -> Lease {
        self.connection
    }

    /// A commit frees the locks itself, so it has no deadline.
    pub async fn commit(&mut self) -> Result<()> {
        self.clock = Clock::Stopped;
        self.connection.control(Transaction::Commit).await
    }

    pub async fn release(&mut self) -> Result<()> {
        self.clock = Clock::Stopped;
        self.connection.control(Transaction::Rollback).await
    }

    pub fn has_run_out(&self) -> bool {
        matches!(self.clock, Clock::Running(deadline) if deadline.remaining().is_zero())
    }

    /// Passes on the outcome of the work. If the rollback fails or is dropped, the lease ends the connection.
    pub async fn release_on_error<T>(mut self, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            let _ = timeout(MAX_ROLLBACK, self.release()).await;
        }
        outcome
    }

    async fn renew(&mut self, deadline: Deadline) -> Result<()> {
        self.renewed = Instant::now();
        // The server's limit is longer than xdb's, so that an xdb that is alive gives up first, and keeps its connection.
        let silence = deadline.remaining() + 2 * HEARTBEAT;
        let wait = Some(self.lock_timeout.min(MAX_ROW_WAIT));
        deadline.limit(SOURCE, self.connection.limit_locks(LockLimits { wait, silence })).await
    }
}
