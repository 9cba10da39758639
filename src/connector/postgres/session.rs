//! One connection, and the state of its transaction, which the driver does not report.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use sqlx::postgres::{PgColumn, PgRow};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row, SqlSafeStr, Statement};

use super::errors::{from_server, translate, translate_commit};
use super::notation::quote;
use super::remote::Backend;
use super::server::Server;
use super::state::Tracked;
use super::write::Target;
use crate::connector::{LockLimits, SessionTime, Transaction, Watchdog};
use crate::error::{Error, Kind, Result};
use crate::value::Value;
use crate::value::calendar::MICROS_PER_SECOND;

/// Each statement of xdb's own transactions has to see what has committed, whatever the session's default level.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Idle,
    Open,
    /// The server refuses everything but a rollback.
    Failed,
}

pub struct Session {
    pub driver: PgConnection,
    pub watchdog: Watchdog,
    pub server: Server,
    pub status: Status,
    /// The open transaction is xdb's, not the user's.
    pub own_transaction: bool,
    pub backslash_escapes: bool,
    /// The session began with a `statement_timeout`.
    pub inherited_timeout: bool,
    pub state: Tracked,
    /// The last write's destination, so that the next chunk needs no catalog query.
    pub target: Option<Arc<Target>>,
}

/// Settings that hold for one operation, and the statements that put the old ones back.
pub enum Override {
    Nothing,
    InNewTransaction,
    Until(String),
}

impl Session {
    pub async fn open(server: Server) -> Result<Self> {
        let mut driver = server.dial().await?;
        let backend = Backend::of(&mut driver, server.clone()).await?;
        let mut session = Self {
            driver,
            watchdog: Watchdog::new(Arc::new(backend), server.stall_timeout),
            server,
            status: Status::Idle,
            own_transaction: false,
            backslash_escapes: false,
            inherited_timeout: false,
            state: Tracked::default(),
            target: None,
        };
        session.command(&format!("SET TimeZone TO {}", quote(&session.server.time_zone))).await?;
        let [conforming, timeout] = session.show(["standard_conforming_strings", "statement_timeout"]).await?;
        (session.backslash_escapes, session.inherited_timeout) = (conforming == "off", timeout != "0");
        Ok(session)
    }

    pub async fn check_alive(&mut self) -> Result<()> {
        self.watchdog.watch(self.driver.ping()).await?.map_err(translate)
    }

    /// Returns the number of rows changed.
    pub async fn command(&mut self, sql: &str) -> Result<u64> {
        let answer = self.watchdog.watch(self.driver.execute(AssertSqlSafe(sql))).await?;
        Ok(self.settle(answer.map_err(translate)).await?.rows_affected())
    }

    async fn rows(&mut self, sql: String) -> Result<Vec<PgRow>> {
        let answer = self.watchdog.watch(self.driver.fetch_all(AssertSqlSafe(sql))).await?;
        self.settle(answer.map_err(translate)).await
    }

    /// The first cell of the last row that these statements give.
    pub async fn last_text(&mut self, sql: String) -> Result<Option<String>> {
        let rows = self.rows(sql).await?;
        Ok(rows.last().and_then(|row| row.try_get_unchecked(0).ok()).flatten())
    }

    /// The value of one expression.
    pub async fn value<T: DeserializeOwned>(&mut self, expression: &str) -> Result<T> {
        let rows = self.rows(format!("SELECT coalesce(to_json({expression})::text, 'null')")).await?;
        serde_json::from_str(first_text(rows.first()))
            .map_err(|error| Error::failed(format_args!("unexpected answer from the server's catalog: {error}")))
    }

    /// A query's rows, with its columns as the fields of `T`.
    pub async fn records<T: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<T>> {
        self.value(&format!("ARRAY(SELECT to_json(record) FROM ({query}) AS record)")).await
    }

    pub async fn record<T: DeserializeOwned>(&mut self, query: &str) -> Result<T> {
        self.value(&format!("(SELECT to_json(record) FROM ({query}) AS record)")).await
    }

    /// Unlike a query, this does not fix the snapshot of a transaction that has only just begun.
    pub async fn show<const N: usize>(&mut self, settings: [&str; N]) -> Result<[String; N]> {
        let rows = self.rows(settings.map(|name| format!("SHOW {name}")).join("; ")).await?;
        Ok(std::array::from_fn(|at| first_text(rows.get(at)).to_owned()))
    }

    /// With the session's own offset, so that the text is right as a `timestamp` too.
    pub async fn show_instant(&mut self, micros: i64) -> Result<SessionTime> {
        let seconds = micros.div_euclid(MICROS_PER_SECOND);
        let offset: i32 = self.value(&format!("extract(timezone FROM to_timestamp({seconds}))::int")).await?;
        let wall_clock = Value::DateTime(micros.saturating_add(i64::from(offset) * MICROS_PER_SECOND)).to_text();
        let suffix = jiff::tz::Offset::from_seconds(offset).map_err(Error::failed)?;
        Ok(SessionTime {
            text: format!("{wall_clock}{suffix}"),
            offset,
            has_zone: true,
            reads_offsets: true,
            is_ambiguous: false,
        })
    }

    /// The columns that a statement would return. It is not run.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<PgColumn>> {
        let answer = self.watchdog.watch(self.driver.prepare(AssertSqlSafe(sql).into_sql_str())).await?;
        if let Err(sqlx::Error::ColumnDecode { .. }) = answer {
            // The driver fails to look up some kinds of type, such as multiranges. For a row, it looks up nothing.
            let nulls = format!(
                "SELECT q.* FROM (SELECT) AS one LEFT JOIN (SELECT * FROM ({sql}\n) AS q LIMIT 0) AS q ON true"
            );
            return Ok(self.rows(nulls).await?.first().map(|row| row.columns().to_vec()).unwrap_or_default());
        }
        Ok(self.settle(answer.map_err(translate)).await?.columns().to_vec())
    }

    /// After an error, finds out what became of the transaction.
    pub async fn settle<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let lost = |error: &Error| error.kind() == Kind::Disconnected && error.link().is_none();
        if self.status != Status::Idle && outcome.as_ref().is_err_and(|error| !lost(error)) {
            match self.watchdog.watch(self.driver.execute("SHOW transaction_read_only")).await? {
                Ok(_) => self.status = Status::Open,
                Err(error) if from_server(&error).is_some_and(|error| error.code() == "25P02") => {
                    self.status = Status::Failed;
                }
                Err(error) => return Err(translate(error)),
            }
        }
        outcome
    }

    pub async fn step(&mut self, step: Transaction) -> Result<()> {
        let (sql, status) = match step {
            Transaction::Begin => return self.begin(BEGIN).await,
            Transaction::Commit if self.status == Status::Failed => return Err(self.refuse_commit().await),
            Transaction::Commit => return self.commit("COMMIT").await,
            Transaction::Rollback => ("ROLLBACK".to_owned(), Status::Idle),
            Transaction::Savepoint(n) => (format!("SAVEPOINT xdb_{n}"), Status::Open),
            Transaction::Release(n) => (format!("RELEASE xdb_{n}"), Status::Open),
            Transaction::RollbackTo(n) => (format!("ROLLBACK TO xdb_{n}; RELEASE xdb_{n}"), Status::Open),
        };
        self.command(&sql).await?;
        self.status = status;
        Ok(())
    }

    async fn commit(&mut self, sql: &'static str) -> Result<()> {
        // A commit that fails ends the transaction too.
        self.status = Status::Idle;
        self.watchdog.watch(self.driver.execute(sql)).await?.map(drop).map_err(translate_commit)
    }

    /// A server that cannot send to xdb is not idle, so it takes a limit on the socket to end that wait.
    pub async fn apply_lock_limits(&mut self, LockLimits { wait, silence }: LockLimits) -> Result<()> {
        // Zero would turn a limit off.
        let milliseconds = |limit: std::time::Duration| limit.as_millis().clamp(1, i32::MAX as u128);
        let silence = milliseconds(silence);
        let mut sql = format!(
            "SET LOCAL idle_in_transaction_session_timeout = {silence};
             SELECT set_config('tcp_user_timeout', '{silence}', true)
             WHERE current_setting('tcp_user_timeout', true) IS NOT NULL"
        );
        sql.extend(wait.map(|wait| format!("; SET LOCAL lock_timeout = {}", milliseconds(wait))));
        self.command(&sql).await.map(drop)
    }

    /// The server would answer a `COMMIT` of a failed transaction by rolling back, with no error.
    pub async fn refuse_commit(&mut self) -> Error {
        if let Err(error) = self.command("ROLLBACK").await {
            return error;
        }
        self.status = Status::Idle;
        Error::failed("nothing was committed: a statement in the transaction had failed, so it was rolled back")
    }

    pub async fn begin_snapshot(&mut self) -> Result<()> {
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0")
            .await
    }

    async fn begin(&mut self, sql: &str) -> Result<()> {
        if self.status != Status::Idle {
            return Err(Error::failed("a transaction is already open"));
        }
        self.command(sql).await?;
        (self.status, self.own_transaction) = (Status::Open, true);
        Ok(())
    }

    /// Whether a statement can be cancelled without failing the user's transaction along with it.
    pub fn may_cancel(&self) -> bool {
        self.status == Status::Idle || self.own_transaction
    }

    /// Takes each setting's name, present value and wanted value.
    pub async fn override_settings(&mut self, settings: &[(&str, String, &str)]) -> Result<Override> {
        if settings.is_empty() {
            return Ok(Override::Nothing);
        }
        let set = |name: &str, value: &str| format!("SET LOCAL {name} TO {};", quote(value));
        let wanted: String = settings.iter().map(|(name, _, wanted)| set(name, wanted)).collect();
        if self.status == Status::Idle {
            self.begin(&format!("{BEGIN}; {wanted}")).await?;
            return Ok(Override::InNewTransaction);
        }
        self.command(&wanted).await?;
        Ok(Override::Until(settings.iter().map(|(name, present, _)| set(name, present)).collect()))
    }

    pub async fn end_override<T>(&mut self, active: Override, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected && error.link().is_none()) {
            return outcome;
        }
        match active {
            Override::InNewTransaction if outcome.is_ok() => self.commit("END").await?,
            Override::InNewTransaction => self.step(Transaction::Rollback).await?,
            Override::Until(restore) if self.status == Status::Open => drop(self.command(&restore).await?),
            // Rolling back a failed transaction restores its settings.
            Override::Until(_) | Override::Nothing => {}
        }
        outcome
    }
}

fn first_text(row: Option<&PgRow>) -> &str {
    row.and_then(|row| row.try_get_unchecked(0).ok()).unwrap_or_default()
}
