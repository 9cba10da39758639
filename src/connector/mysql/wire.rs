//! Exchanges with the server, each under the watchdog.

use std::str::FromStr;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use sqlx::mysql::{MySqlArguments, MySqlConnection, MySqlQueryResult, MySqlRow, MySqlStatement};
use sqlx::{AssertSqlSafe, Column, Connection, Decode, Either, Executor, MySql, Row, SqlSafeStr};

use super::failure::{Attempt, Failure, unless_refused};
use crate::connector::Watchdog;
use crate::error::{Error, Kind, Result};

pub struct Wire {
    driver: MySqlConnection,
    watchdog: Watchdog,
    /// Rows that nobody wants may still be on their way.
    abandoned: bool,
    descriptions: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// Takes any statement. But it rounds FLOAT, and the driver mistakes a row that starts with 16 MiB for the end.
    Text,
    /// Prepares the statement for this one use.
    Binary,
    /// Uses the statement that [`Wire::prepare`] left on the server.
    Prepared,
}

pub enum Reply {
    Row(MySqlRow),
    /// The end of a result set, or of a statement that has none, with the number of rows changed.
    Done(u64),
}

pub struct Replies<'a> {
    stream: BoxStream<'a, sqlx::Result<Either<MySqlQueryResult, MySqlRow>>>,
    watchdog: &'a Watchdog,
    abandoned: &'a mut bool,
}

/// A row of a small result in the text protocol.
pub struct Record(MySqlRow);

/// A row of `SHOW WARNINGS`.
#[derive(Clone)]
pub struct Warning {
    pub level: String,
    pub number: u16,
    pub message: String,
}

impl Wire {
    pub fn new(driver: MySqlConnection, watchdog: Watchdog) -> Self {
        Self { driver, watchdog, abandoned: false, descriptions: 0 }
    }

    pub fn watchdog(&self) -> &Watchdog {
        &self.watchdog
    }

    pub async fn ping(&mut self) -> Attempt<()> {
        self.check()?;
        Ok(self.watchdog.watch(self.driver.ping()).await??)
    }

    pub fn send(&mut self, sql: &str, protocol: Protocol) -> Attempt<Replies<'_>> {
        self.check()?;
        let sql = AssertSqlSafe(sql.to_owned());
        let stream = match protocol {
            Protocol::Text => self.driver.fetch_many(sqlx::raw_sql(sql)),
            _ => self.driver.fetch_many(sqlx::query(sql).persistent(protocol == Protocol::Prepared)),
        };
        Ok(Replies { stream, watchdog: &self.watchdog, abandoned: &mut self.abandoned })
    }

    /// Returns the number of rows changed.
    pub async fn execute(&mut self, sql: &str) -> Attempt<u64> {
        let (mut replies, mut changed) = (self.send(sql, Protocol::Text)?, 0_u64);
        while let Some(reply) = replies.next().await? {
            if let Reply::Done(rows) = reply {
                changed = changed.saturating_add(rows);
            }
        }
        Ok(changed)
    }

    /// Runs a statement that stays prepared for the next call with the same text.
    pub async fn execute_with(&mut self, sql: Arc<str>, arguments: MySqlArguments) -> Attempt<u64> {
        self.check()?;
        let execution = self.driver.execute(sqlx::query_with(AssertSqlSafe(sql), arguments));
        Ok(self.watchdog.watch(execution).await??.rows_affected())
    }

    /// The rows of each of several statements, in one round trip.
    pub async fn results(&mut self, sql: &str) -> Attempt<Vec<Vec<Record>>> {
        let (mut replies, mut results, mut records) = (self.send(sql, Protocol::Text)?, Vec::new(), Vec::new());
        while let Some(reply) = replies.next().await? {
            match reply {
                Reply::Row(row) => records.push(Record(row)),
                Reply::Done(_) => results.push(std::mem::take(&mut records)),
            }
        }
        Ok(results)
    }

    pub async fn records(&mut self, sql: &str) -> Attempt<Vec<Record>> {
        Ok(self.results(sql).await?.into_iter().flatten().collect())
    }

    pub async fn record(&mut self, sql: &str) -> Attempt<Record> {
        Ok(self.records(sql).await?.pop().ok_or_else(out_of_step)?)
    }

    /// No rows if the server or the account cannot answer.
    pub async fn records_if_allowed(&mut self, sql: &str) -> Attempt<Vec<Record>> {
        Ok(unless_refused(self.records(sql).await)?.unwrap_or_default())
    }

    pub async fn warnings(&mut self) -> Attempt<Vec<Warning>> {
        let records = self.records("SHOW WARNINGS").await?;
        let warning = |record: &Record| {
            let number = record.number("Code").ok_or_else(out_of_step)?;
            Ok(Warning { level: record.text("Level"), number, message: record.text("Message") })
        };
        records.iter().map(warning).collect()
    }

    /// The statement stays on the server, with today's database, `sql_mode` and columns, until it is forgotten.
    pub async fn prepare(&mut self, sql: &str) -> Attempt<MySqlStatement> {
        self.check()?;
        Ok(self.watchdog.watch(self.driver.prepare(AssertSqlSafe(sql.to_owned()).into_sql_str())).await??)
    }

    /// Asks the server afresh: the driver remembers each text that it has prepared.
    pub async fn describe(&mut self, sql: &str) -> Attempt<MySqlStatement> {
        self.descriptions += 1;
        self.prepare(&format!("/* {} */ {sql}", self.descriptions)).await
    }

    /// Takes no round trip.
    pub async fn forget_statements(&mut self) -> Attempt<()> {
        self.check()?;
        Ok(self.watchdog.watch(self.driver.clear_cached_statements()).await??)
    }

    /// A cancellation that arrived after its statement had ended would hit the next one. This is that one.
    pub async fn absorb_cancellation(&mut self) {
        self.abandoned |= unless_refused(self.execute("DO 0").await).is_err();
    }

    fn check(&self) -> Result<()> {
        if self.abandoned {
            return Err(Error::new(Kind::Disconnected, "the connection was given up: its query could not be stopped"));
        }
        Ok(())
    }
}

impl Replies<'_> {
    #[inline]
    pub async fn next(&mut self) -> Attempt<Option<Reply>> {
        Ok(match self.watchdog.watch(self.stream.next()).await?.transpose().map_err(Failure::from)? {
            Some(Either::Right(row)) => Some(Reply::Row(row)),
            Some(Either::Left(done)) => Some(Reply::Done(done.rows_affected())),
            None => None,
        })
    }

    /// Stops the statement on the server, and skips the rows that were already sent.
    pub async fn abandon(mut self) {
        *self.abandoned = true;
        if self.watchdog.remote().cancel().await.is_err() {
            return;
        }
        *self.abandoned = loop {
            match self.next().await {
                Ok(Some(_)) => {}
                Ok(None) => break false,
                Err(failure) => break !failure.is_refusal(),
            }
        };
    }
}

impl Record {
    pub fn new(row: MySqlRow) -> Self {
        Self(row)
    }

    /// `None` for NULL, and for a column that this server does not have.
    pub fn get(&self, column: &str) -> Option<String> {
        let index = self.0.columns().iter().position(|other| other.name().eq_ignore_ascii_case(column))?;
        self.at(index)
    }

    pub fn at(&self, index: usize) -> Option<String> {
        cell(&self.0, index).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn text(&self, column: &str) -> String {
        self.get(column).unwrap_or_default()
    }

    pub fn number<T: FromStr>(&self, column: &str) -> Option<T> {
        self.get(column)?.parse().ok()
    }

    pub fn flag(&self, column: &str) -> bool {
        matches!(self.text(column).as_str(), "1" | "ON")
    }
}

/// A cell's bytes as they came. The driver's own test for NULL also takes a zero date for one.
#[inline]
pub fn cell(row: &MySqlRow, index: usize) -> Option<&[u8]> {
    <&[u8] as Decode<MySql>>::decode(row.try_get_raw(index).ok()?).ok()
}

fn out_of_step() -> Error {
    Error::new(Kind::Disconnected, "the connection was lost: the server's answer does not fit the question")
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.level, self.number, self.message)
    }
}
