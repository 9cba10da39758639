//! Sends statements to the server and reads its replies. Each statement is logged, and each wait is under the watchdog.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use sqlx::mysql::{MySqlArguments, MySqlConnection, MySqlQueryResult, MySqlRow, MySqlStatement};
use sqlx::{AssertSqlSafe, Connection, Either, Executor, SqlSafeStr};

use super::failure::{MySqlError, MySqlResult, none_if_refused};
use super::record::{Protocol, Record, Warning};
use crate::connector::{SqlLog, Watchdog};
use crate::error::{Error, Kind, Result};

pub struct Client {
    connection: MySqlConnection,
    watchdog: Watchdog,
    sql_log: SqlLog,
    /// A query could not be stopped, so its rows may still arrive in place of the next reply.
    is_out_of_sync: bool,
    describe_count: u64,
}

pub enum Reply {
    Row(MySqlRow),
    /// The end of a result set, or of a statement that has none, with the number of rows changed.
    Done(u64),
}

pub struct Replies<'a> {
    stream: BoxStream<'a, sqlx::Result<Either<MySqlQueryResult, MySqlRow>>>,
    watchdog: &'a Watchdog,
    is_out_of_sync: &'a mut bool,
}

impl Client {
    pub fn new(connection: MySqlConnection, watchdog: Watchdog, sql_log: SqlLog) -> Self {
        Self { connection, watchdog, sql_log, is_out_of_sync: false, describe_count: 0 }
    }

    pub fn watchdog(&self) -> &Watchdog {
        &self.watchdog
    }

    pub async fn ping(&mut self) -> MySqlResult<()> {
        self.check_usable()?;
        Ok(self.watchdog.watch(self.connection.ping()).await??)
    }

    pub fn send(&mut self, sql: &str, protocol: Protocol) -> MySqlResult<Replies<'_>> {
        self.check_usable()?;
        // `prepare` has logged such a statement, and its text is not sent again.
        if protocol != Protocol::Prepared {
            self.sql_log.record(sql);
        }
        let sql = AssertSqlSafe(sql.to_owned());
        let stream = match protocol {
            Protocol::Text => self.connection.fetch_many(sqlx::raw_sql(sql)),
            _ => self.connection.fetch_many(sqlx::query(sql).persistent(protocol == Protocol::Prepared)),
        };
        Ok(Replies { stream, watchdog: &self.watchdog, is_out_of_sync: &mut self.is_out_of_sync })
    }

    /// Returns the number of rows changed.
    pub async fn execute(&mut self, sql: &str) -> MySqlResult<u64> {
        let mut replies = self.send(sql, Protocol::Text)?;
        let mut changed = 0_u64;
        while let Some(reply) = replies.next().await? {
            if let Reply::Done(rows) = reply {
                changed = changed.saturating_add(rows);
            }
        }
        Ok(changed)
    }

    /// Runs a statement that stays prepared for the next call with the same text.
    pub async fn execute_with(&mut self, sql: Arc<str>, arguments: MySqlArguments) -> MySqlResult<u64> {
        self.check_usable()?;
        self.sql_log.record(&sql);
        let execution = self.connection.execute(sqlx::query_with(AssertSqlSafe(sql), arguments));
        Ok(self.watchdog.watch(execution).await??.rows_affected())
    }

    /// Runs several statements in one round trip, and returns the rows of each.
    pub async fn query_all(&mut self, sql: &str) -> MySqlResult<Vec<Vec<Record>>> {
        let mut replies = self.send(sql, Protocol::Text)?;
        let mut results = Vec::new();
        let mut records = Vec::new();
        while let Some(reply) = replies.next().await? {
            match reply {
                Reply::Row(row) => records.push(Record::new(row)),
                Reply::Done(_) => results.push(std::mem::take(&mut records)),
            }
        }
        Ok(results)
    }

    pub async fn query(&mut self, sql: &str) -> MySqlResult<Vec<Record>> {
        Ok(self.query_all(sql).await?.into_iter().flatten().collect())
    }

    pub async fn query_row(&mut self, sql: &str) -> MySqlResult<Record> {
        Ok(self.query(sql).await?.pop().ok_or_else(unexpected_reply)?)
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
    pub async fn prepare(&mut self, sql: &str) -> MySqlResult<MySqlStatement> {
        self.check_usable()?;
        self.sql_log.record(sql);
        Ok(self.watchdog.watch(self.connection.prepare(AssertSqlSafe(sql.to_owned()).into_sql_str())).await??)
    }

    /// sqlx remembers each text that it has prepared, so a numbered comment makes it ask the server again.
    pub async fn describe(&mut self, sql: &str) -> MySqlResult<MySqlStatement> {
        self.describe_count += 1;
        self.prepare(&format!("/* {} */ {sql}", self.describe_count)).await
    }

    /// This takes no round trip.
    pub async fn close_prepared_statements(&mut self) -> MySqlResult<()> {
        self.check_usable()?;
        Ok(self.watchdog.watch(self.connection.clear_cached_statements()).await??)
    }

    /// A `KILL QUERY` that arrived after its statement had ended would stop the next one. An empty statement takes it.
    pub async fn clear_pending_kill(&mut self) {
        self.is_out_of_sync |= none_if_refused(self.execute("DO 0").await).is_err();
    }

    /// sqlx can mistake a huge row of text for the end of the result. The rest of the result then arrives in place of
    /// the reply to this query.
    pub async fn check_end_of_text(&mut self) -> MySqlResult<()> {
        if self.query("SHOW COUNT(*) WARNINGS").await.is_ok_and(|records| records.len() == 1) {
            return Ok(());
        }
        let error = Error::new(Kind::Disconnected, "the result may be incomplete: the connection was lost at its end");
        Err(error
            .with_hint("if a value in the first column has 16 MiB or more, read it with a SELECT statement")
            .into())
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
    pub async fn next(&mut self) -> MySqlResult<Option<Reply>> {
        Ok(match self.watchdog.watch(self.stream.next()).await?.transpose().map_err(MySqlError::from)? {
            Some(Either::Right(row)) => Some(Reply::Row(row)),
            Some(Either::Left(done)) => Some(Reply::Done(done.rows_affected())),
            None => None,
        })
    }

    /// Stops the statement on the server, and skips the rows that were already sent.
    pub async fn cancel_and_drain(mut self) {
        *self.is_out_of_sync = true;
        if self.watchdog.remote().cancel().await.is_err() {
            return;
        }
        *self.is_out_of_sync = loop {
            match self.next().await {
                Ok(Some(_)) => {}
                Ok(None) => break false,
                Err(failure) => break !failure.is_refusal(),
            }
        };
    }
}

/// Runs a query on a connection that has no [`Client`], and so no watchdog. Returns its last row.
pub async fn query_unwatched(
    connection: &mut MySqlConnection,
    sql_log: &SqlLog,
    sql: &str,
) -> MySqlResult<Option<Record>> {
    Ok(query_all_unwatched(connection, sql_log, sql).await?.pop())
}

pub async fn query_all_unwatched(
    connection: &mut MySqlConnection,
    sql_log: &SqlLog,
    sql: &str,
) -> MySqlResult<Vec<Record>> {
    sql_log.record(sql);
    let rows = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql.to_owned()))).await?;
    Ok(rows.into_iter().map(Record::new).collect())
}

fn unexpected_reply() -> Error {
    Error::new(Kind::Disconnected, "the connection was lost: the server sent an unexpected reply")
}
