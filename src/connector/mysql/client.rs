//! Sends statements to the server and reads its replies. Each statement is logged, and each wait is under the watchdog.

use std::collections::VecDeque;
use std::sync::Arc;

use super::failure::{MySqlResult, none_if_refused};
use super::record::{Protocol, Record, Warning};
use super::wire::{Done, Event, Prepared, Row, Wire, unexpected_reply};
use crate::connector::{SqlLog, Watchdog};
use crate::error::{Error, Kind, Result};

/// This is enough for every size of `INSERT` that one writer uses.
const PREPARED_STATEMENTS: usize = 24;
/// The SQL log shows less than this of a statement.
const LOGGED_BYTES: usize = 16 << 10;

pub struct Client {
    wire: Wire,
    watchdog: Watchdog,
    sql_log: SqlLog,
    /// A query could not be stopped, so its rows may still arrive in place of the next reply.
    is_out_of_sync: bool,
    /// The statements that are on the server, the last used first.
    prepared: VecDeque<(Arc<str>, Prepared)>,
}

pub enum Reply<'a> {
    Row(&'a Row),
    /// The end of a result set, or of a statement that has none, with the number of rows changed.
    Done(u64),
}

pub struct Replies<'a>(&'a mut Client);

impl Client {
    pub fn new(wire: Wire, watchdog: Watchdog, sql_log: SqlLog) -> Self {
        Self { wire, watchdog, sql_log, is_out_of_sync: false, prepared: VecDeque::new() }
    }

    pub fn watchdog(&self) -> &Watchdog {
        &self.watchdog
    }

    pub async fn ping(&mut self) -> MySqlResult<()> {
        self.check_usable()?;
        self.watchdog.watch(self.wire.ping()).await?
    }

    pub async fn send(&mut self, sql: &str, protocol: Protocol) -> MySqlResult<Replies<'_>> {
        let statement = match protocol {
            Protocol::Text => {
                self.sql_log.record(sql);
                return self.start_query(sql.as_bytes()).await;
            }
            Protocol::Binary => self.prepare_afresh(sql).await?,
            Protocol::Prepared => self.find_or_prepare(&sql.into()).await?,
        };
        self.watchdog.watch(self.wire.execute(&statement, &[])).await??;
        if protocol == Protocol::Binary {
            self.wire.queue_close(&statement);
        }
        Ok(Replies(self))
    }

    /// The server reads the bytes in the session's character set.
    pub async fn send_bytes(&mut self, sql: &[u8]) -> MySqlResult<Replies<'_>> {
        self.sql_log.record(&String::from_utf8_lossy(&sql[..sql.len().min(LOGGED_BYTES)]));
        self.start_query(sql).await
    }

    async fn start_query(&mut self, sql: &[u8]) -> MySqlResult<Replies<'_>> {
        self.check_usable()?;
        self.watchdog.watch(self.wire.query(sql)).await??;
        Ok(Replies(self))
    }

    /// Returns the number of rows changed.
    pub async fn execute(&mut self, sql: &str) -> MySqlResult<u64> {
        let mut replies = self.send(sql, Protocol::Text).await?;
        let mut changed = 0_u64;
        while let Some(reply) = replies.next().await? {
            if let Reply::Done(rows) = reply {
                changed = changed.saturating_add(rows);
            }
        }
        Ok(changed)
    }

    /// Runs a statement that stays prepared for the next call with the same text.
    pub async fn execute_with(&mut self, sql: &Arc<str>, parameters: [Vec<u8>; 3]) -> MySqlResult<Done> {
        self.sql_log.record(sql);
        let statement = self.find_or_prepare(sql).await?;
        self.watchdog.watch(self.wire.execute(&statement, &parameters.each_ref().map(Vec::as_slice))).await??;
        drop(parameters);
        self.finish(Vec::new()).await
    }

    /// The same, once for each of the rows.
    pub async fn execute_bulk(&mut self, sql: &Arc<str>, rows: Vec<u8>) -> MySqlResult<Done> {
        self.sql_log.record(sql);
        let statement = self.find_or_prepare(sql).await?;
        self.watchdog.watch(self.wire.execute_bulk(&statement, &rows)).await??;
        drop(rows);
        self.finish(Vec::new()).await
    }

    /// Sends a bulk statement without waiting for the reply to the last one.
    pub async fn start_bulk(&mut self, statement: &Prepared, sql: &str, rows: Vec<u8>) -> MySqlResult<()> {
        self.sql_log.record(sql);
        self.wire.queue_bulk(statement, &rows);
        drop(rows);
        self.watchdog.watch(self.wire.flush()).await?
    }

    /// Returns the outcome of the oldest statement that [`Self::start_bulk`] has sent.
    pub async fn finish_bulk(&mut self) -> MySqlResult<Done> {
        if !self.wire.await_queued_reply() {
            return Err(unexpected_reply());
        }
        self.finish(Vec::new()).await
    }

    /// Runs statements that end with `LOAD DATA LOCAL`.
    pub async fn load(&mut self, sql: &str, file: Vec<u8>) -> MySqlResult<Done> {
        self.send(sql, Protocol::Text).await?;
        self.finish(file).await
    }

    /// Returns the outcome of the last statement.
    async fn finish(&mut self, mut file: Vec<u8>) -> MySqlResult<Done> {
        let mut last = Done::default();
        while let Some(event) = self.watchdog.watch(self.wire.next()).await?? {
            match event {
                Event::Done(done) => last = done,
                Event::FileRequest => self.wire.queue_file(&std::mem::take(&mut file)),
                Event::Row => {}
            }
        }
        Ok(last)
    }

    /// Runs several statements in one round trip, and returns the rows of each.
    pub async fn query_all(&mut self, sql: &str) -> MySqlResult<Vec<Vec<Record>>> {
        let mut results = Vec::new();
        self.query_into(sql, &mut results).await.map(|()| results)
    }

    /// The same, but if a statement fails, `results` has those of the statements before it.
    pub async fn query_into(&mut self, sql: &str, results: &mut Vec<Vec<Record>>) -> MySqlResult<()> {
        let mut replies = self.send(sql, Protocol::Text).await?;
        let mut records = Vec::new();
        while let Some(reply) = replies.next().await? {
            match reply {
                Reply::Row(row) => records.push(Record::new(row)),
                Reply::Done(_) => results.push(std::mem::take(&mut records)),
            }
        }
        Ok(())
    }

    pub async fn query(&mut self, sql: &str) -> MySqlResult<Vec<Record>> {
        Ok(self.query_all(sql).await?.into_iter().flatten().collect())
    }

    pub async fn query_row(&mut self, sql: &str) -> MySqlResult<Record> {
        self.query(sql).await?.pop().ok_or_else(unexpected_reply)
    }

    /// Returns no rows if the server or the account cannot answer.
    pub async fn query_if_allowed(&mut self, sql: &str) -> MySqlResult<Vec<Record>> {
        Ok(none_if_refused(self.query(sql).await)?.unwrap_or_default())
    }

    pub async fn warnings(&mut self) -> MySqlResult<Vec<Warning>> {
        let records = self.query("SHOW WARNINGS").await?;
        let warning = |record: &Record| {
            let number = record.number("Code").ok_or_else(unexpected_reply)?;
            Ok(Warning { level: record.text("Level"), number, message: record.text("Message") })
        };
        records.iter().map(warning).collect()
    }

    /// The statement stays on the server, with the current database, `sql_mode` and columns, until it is closed.
    pub async fn prepare(&mut self, sql: &str) -> MySqlResult<Prepared> {
        self.sql_log.record(sql);
        self.find_or_prepare(&sql.into()).await
    }

    /// Asks the server for a statement's columns as they are now.
    pub async fn describe(&mut self, sql: &str) -> MySqlResult<Prepared> {
        let statement = self.prepare_afresh(sql).await?;
        self.wire.queue_close(&statement);
        Ok(statement)
    }

    async fn prepare_afresh(&mut self, sql: &str) -> MySqlResult<Prepared> {
        self.check_usable()?;
        self.sql_log.record(sql);
        self.watchdog.watch(self.wire.prepare(sql)).await?
    }

    pub async fn find_or_prepare(&mut self, sql: &Arc<str>) -> MySqlResult<Prepared> {
        self.check_usable()?;
        let found = self.prepared.iter().position(|(other, _)| other == sql).and_then(|at| self.prepared.remove(at));
        let statement = match found {
            Some((_, statement)) => statement,
            None => self.watchdog.watch(self.wire.prepare(sql)).await??,
        };
        self.prepared.push_front((sql.clone(), statement.clone()));
        self.close_prepared_after(PREPARED_STATEMENTS);
        Ok(statement)
    }

    fn close_prepared_after(&mut self, kept: usize) {
        for (_, statement) in self.prepared.drain(kept.min(self.prepared.len())..) {
            self.wire.queue_close(&statement);
        }
    }

    /// This takes no round trip.
    pub async fn close_prepared_statements(&mut self) -> MySqlResult<()> {
        self.check_usable()?;
        self.close_prepared_after(0);
        self.watchdog.watch(self.wire.flush()).await?
    }

    /// A `KILL QUERY` that arrived after its statement had ended would stop the next one. An empty statement takes it.
    pub async fn clear_pending_kill(&mut self) {
        self.is_out_of_sync |= none_if_refused(self.execute("DO 0").await).is_err();
    }

    fn check_usable(&self) -> Result<()> {
        if self.is_out_of_sync {
            return Err(Error::new(
                Kind::Disconnected,
                "the connection can no longer be used, because its last query could not be cancelled",
            ));
        }
        Ok(())
    }
}

impl Replies<'_> {
    #[inline]
    pub async fn next(&mut self) -> MySqlResult<Option<Reply<'_>>> {
        let client = &mut *self.0;
        Ok(match client.watchdog.watch(client.wire.next()).await?? {
            Some(Event::Row) => Some(Reply::Row(client.wire.row())),
            Some(Event::Done(done)) => Some(Reply::Done(done.changed)),
            Some(Event::FileRequest) => {
                client.wire.queue_file(&[]);
                Box::pin(client.finish(Vec::new())).await?;
                let error = Error::failed("the server asked for a file of this machine, and xdb never sends one");
                return Err(error.with_hint("use INSERT INTO … SELECT * FROM 'file.csv'").into());
            }
            None => None,
        })
    }

    /// Stops the statement on the server, and skips the rows that were already sent.
    pub async fn cancel_and_drain(self) {
        let client = self.0;
        client.is_out_of_sync = true;
        if client.watchdog.remote().cancel().await.is_ok() {
            client.is_out_of_sync = none_if_refused(client.finish(Vec::new()).await).is_err();
        }
    }
}

/// Runs a query on a connection that has no [`Client`], and so no watchdog. Returns its last row.
pub async fn query_unwatched(wire: &mut Wire, sql_log: &SqlLog, sql: &str) -> MySqlResult<Option<Record>> {
    Ok(query_all_unwatched(wire, sql_log, sql).await?.pop())
}

pub async fn query_all_unwatched(wire: &mut Wire, sql_log: &SqlLog, sql: &str) -> MySqlResult<Vec<Record>> {
    sql_log.record(sql);
    wire.query(sql.as_bytes()).await?;
    let mut records = Vec::new();
    while let Some(event) = wire.next().await? {
        if let Event::Row = event {
            records.push(Record::new(wire.row()));
        }
    }
    Ok(records)
}
