//! One connection, and the state of its transaction, which the driver does not report.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgColumn, PgRow};
use sqlx::{Row, Statement};

use super::failure::{has_code, is_own_connection_lost, translate, translate_commit};
use super::notices::{Notice, Notices};
use super::options::Server;
use super::pooler::Tag;
use super::remote::Backend;
use super::setting_tracker::SettingTracker;
use super::target::Target;
use super::version::Version;
use super::wire::Wire;
use super::{link_settings, raw_text};
use crate::connector::{LockLimits, SessionTime, Transaction, Watchdog};
use crate::error::{Error, Kind, Result};
use crate::value::Value;
use crate::value::calendar::MICROS_PER_SECOND;

/// Each statement of xdb's own transactions has to see what has committed, whatever the session's default level.
pub const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

const IN_FAILED_TRANSACTION: &str = "25P02";

/// The state of the connection's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Idle,
    Open,
    /// The server refuses everything but a rollback.
    Failed,
}

pub struct Session {
    pub wire: Wire,
    pub watchdog: Watchdog,
    pub server: Server,
    pub version: Version,
    /// There is a tag only behind a pooler.
    pub pooler_tag: Option<Tag>,
    /// The database's encoding is `SQL_ASCII`.
    pub has_raw_text: bool,
    pub status: Status,
    /// The open transaction is xdb's, not the user's.
    pub own_transaction: bool,
    /// xdb opened its transaction in order to write, and the server made it read-only.
    began_read_only: bool,
    pub backslash_escapes: bool,
    /// The session began with a `statement_timeout`.
    pub inherited_timeout: bool,
    /// This is the `transaction_timeout` that the session began with, if it had one.
    inherited_transaction_timeout: Option<String>,
    pub settings: SettingTracker,
    /// The last write's destination is kept, so that the next chunk needs no catalog query.
    pub target: Option<Arc<Target>>,
}

impl Session {
    pub async fn open(server: Server) -> Result<Self> {
        let mut wire = server.log_in().await?;
        let version = Version::supported(wire.server_version_number())?;
        let backend = Backend::of(&mut wire, server.clone()).await?;
        let mut session = Self {
            wire,
            pooler_tag: backend.tag.clone(),
            watchdog: Watchdog::new(Arc::new(backend), server.stall_timeout),
            server,
            version,
            has_raw_text: false,
            status: Status::Idle,
            own_transaction: false,
            began_read_only: false,
            backslash_escapes: false,
            inherited_timeout: false,
            inherited_transaction_timeout: None,
            settings: SettingTracker::default(),
            target: None,
        };
        link_settings::apply(&mut session).await?;
        let [conforming, timeout, encoding] =
            session.show(["standard_conforming_strings", "statement_timeout", "server_encoding"]).await?;
        session.backslash_escapes = conforming == "off";
        session.inherited_timeout = timeout != "0";
        session.has_raw_text = encoding == raw_text::ENCODING;
        if version.has_transaction_timeout() {
            let [timeout] = session.show(["transaction_timeout"]).await?;
            session.inherited_transaction_timeout = (timeout != "0").then_some(timeout);
        }
        Ok(session)
    }

    pub async fn check_alive(&mut self) -> Result<()> {
        self.watchdog.watch(self.wire.ping()).await?.map_err(translate)
    }

    /// Returns the number of rows changed.
    pub async fn command(&mut self, sql: &str) -> Result<u64> {
        let answer = self.watchdog.watch(self.wire.execute(sql)).await?;
        Ok(self.update_status(answer.map_err(translate)).await?.rows_affected())
    }

    /// Like [`Self::command`], where a broken constraint is the fault of one row.
    pub async fn change_rows(&mut self, sql: &str) -> Result<u64> {
        let answer = self.watchdog.watch(self.wire.execute(sql)).await?;
        Ok(self.update_status(answer.map_err(super::failure::translate_write)).await?.rows_affected())
    }

    /// Like [`Self::command`], and passes on each notice that the server sends meanwhile.
    pub async fn command_with_notices(&mut self, sql: &str, on_notice: impl FnMut(Notice)) -> Result<()> {
        let answer = self.watchdog.watch(Notices::new().during(self.wire.execute(sql), on_notice)).await?;
        self.update_status(answer.map_err(translate)).await.map(drop)
    }

    async fn rows(&mut self, sql: String) -> Result<Vec<PgRow>> {
        let answer = self.watchdog.watch(self.wire.fetch_all(&sql)).await?;
        self.update_status(answer.map_err(translate)).await
    }

    /// Returns the first cell of the last row that these statements give.
    pub async fn last_text(&mut self, sql: String) -> Result<Option<String>> {
        let rows = self.rows(sql).await?;
        Ok(rows.last().and_then(|row| row.try_get_unchecked(0).ok()).flatten())
    }

    /// Returns the value of one expression.
    pub async fn value<T: DeserializeOwned>(&mut self, expression: &str) -> Result<T> {
        let rows = self.rows(format!("SELECT coalesce(to_json({expression})::text, 'null')")).await?;
        serde_json::from_str(first_text(rows.first()))
            .map_err(|error| Error::failed(format_args!("unexpected answer from the server's catalog: {error}")))
    }

    /// Returns a query's rows, with its columns as the fields of `T`.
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

    /// The text has the session's own offset, so that it is right as a `timestamp` too.
    pub async fn format_instant(&mut self, micros: i64) -> Result<SessionTime> {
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

    /// Returns the columns that a statement would return, without running it.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<PgColumn>> {
        let answer = self.watchdog.watch(self.wire.prepare(sql)).await?;
        if let Err(sqlx::Error::ColumnDecode { .. }) = answer {
            // The driver fails to look up some kinds of type, such as multiranges. For a row, it looks up nothing.
            let nulls = format!(
                "SELECT q.* FROM (SELECT) AS one LEFT JOIN (SELECT * FROM ({sql}\n) AS q LIMIT 0) AS q ON true"
            );
            return Ok(self.rows(nulls).await?.first().map(|row| row.columns().to_vec()).unwrap_or_default());
        }
        Ok(self.update_status(answer.map_err(translate)).await?.columns().to_vec())
    }

    /// After an error, finds out what became of the transaction.
    pub async fn update_status<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome
            && self.status != Status::Idle
            && self.own_transaction
            && self.began_read_only
            && error.kind() == Kind::Transient
            && error.link().is_none()
        {
            // After a switchover this connection may stay read-only, so the next try needs a new one.
            return outcome.map_err(|error| error.with_kind(Kind::Disconnected));
        }
        if self.status != Status::Idle && outcome.as_ref().is_err_and(|error| !is_own_connection_lost(error)) {
            match self.watchdog.watch(self.wire.execute("SHOW transaction_read_only")).await? {
                Ok(_) => self.status = Status::Open,
                Err(error) if has_code(&error, &[IN_FAILED_TRANSACTION]) => {
                    self.status = Status::Failed;
                }
                Err(error) => return Err(translate(error)),
            }
        }
        outcome
    }

    pub async fn control_transaction(&mut self, step: Transaction) -> Result<()> {
        let sql = match step {
            Transaction::Begin => return self.begin_writing().await,
            Transaction::Commit if self.status == Status::Failed => return Err(self.refuse_commit().await),
            Transaction::Commit => return self.commit("COMMIT").await,
            Transaction::Rollback => return self.roll_back().await,
            Transaction::Savepoint(n) => format!("SAVEPOINT xdb_{n}"),
            Transaction::Release(n) => format!("RELEASE xdb_{n}"),
            Transaction::RollbackTo(n) => format!("ROLLBACK TO xdb_{n}; RELEASE xdb_{n}"),
        };
        self.command(&sql).await?;
        self.status = Status::Open;
        Ok(())
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.command("ROLLBACK").await?;
        self.status = Status::Idle;
        Ok(())
    }

    pub async fn commit(&mut self, sql: &'static str) -> Result<()> {
        // A commit that fails ends the transaction too.
        self.status = Status::Idle;
        self.watchdog.watch(self.wire.execute(sql)).await?.map(drop).map_err(translate_commit)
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
        if let Some(wait) = wait {
            sql.push_str(&format!("; SET LOCAL lock_timeout = {}", milliseconds(wait)));
        }
        self.command(&sql).await.map(drop)
    }

    /// The server would answer a `COMMIT` of a failed transaction by rolling back, with no error.
    pub async fn refuse_commit(&mut self) -> Error {
        if let Err(error) = self.roll_back().await {
            return error;
        }
        Error::failed("nothing was committed: a statement in the transaction had failed, so it was rolled back")
    }

    pub async fn begin_snapshot(&mut self) -> Result<()> {
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0")
            .await
    }

    async fn begin_writing(&mut self) -> Result<()> {
        let read_only = self.begin_and_ask(&format!("{BEGIN}; SHOW transaction_read_only")).await?;
        self.began_read_only = read_only.as_deref() == Some("on");
        Ok(())
    }

    pub async fn begin(&mut self, sql: &str) -> Result<()> {
        self.begin_and_ask(sql).await.map(drop)
    }

    /// Opens a transaction of xdb's own, and returns the last text that `sql` gives.
    async fn begin_and_ask(&mut self, sql: &str) -> Result<Option<String>> {
        if self.status != Status::Idle {
            return Err(Error::failed(
                "xdb cannot start its own transaction, because one is already open on this connection",
            ));
        }
        let mut sql = sql.to_owned();
        // The timeout would count the time spent waiting for the other server. A timeout that the user set stays.
        if let Some(inherited) = self.inherited_transaction_timeout.clone()
            && self.show(["transaction_timeout"]).await? == [inherited]
        {
            sql.push_str("; SET LOCAL transaction_timeout = 0");
        }
        let answer = self.last_text(sql).await?;
        self.status = Status::Open;
        self.own_transaction = true;
        self.began_read_only = false;
        Ok(answer)
    }

    /// Whether a statement can be cancelled without failing the user's transaction along with it.
    pub fn may_cancel(&self) -> bool {
        self.status == Status::Idle || self.own_transaction
    }
}

/// Brings a statement whose rows are no longer wanted to its end. `may_cancel` comes from [`Session::may_cancel`].
pub async fn abandon<T>(
    watchdog: &Watchdog,
    answers: &mut BoxStream<'_, sqlx::Result<T>>,
    may_cancel: bool,
) -> Result<()> {
    if may_cancel {
        // If this fails, the rest of the rows are read and dropped.
        let _ = watchdog.remote().cancel().await;
    }
    while let Some(answer) = watchdog.watch(answers.next()).await? {
        if let Err(error) = answer.map_err(translate) {
            return if error.kind() == Kind::Disconnected { Err(error) } else { Ok(()) };
        }
    }
    Ok(())
}

fn first_text(row: Option<&PgRow>) -> &str {
    row.and_then(|row| row.try_get_unchecked(0).ok()).unwrap_or_default()
}
