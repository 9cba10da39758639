//! Runs a server's own script as psql does. Each statement is sent alone, because several in one message would share a
//! transaction.

use async_trait::async_trait;
use futures::TryStreamExt;
use sqlx::Either;

use super::dialect::DIALECT;
use super::failure::{from_server, translate};
use super::literal::quote;
use super::notices::{Notice, Notices};
use super::options::Server;
use super::result_set::ResultSet;
use super::script_encoding::ScriptEncoding;
use super::session::{Session, Status};
use super::statement::Words;
use crate::connector::script::refuse_nul;
use crate::connector::{CopyData, ScriptLoader, ScriptSink, ScriptStatement};
use crate::error::{Error, Result};
use crate::syntax::{Dialect, Lexer, ScriptRules, StatementKind};

/// A statement that starts with one of these may change a setting, or undo a change.
const SESSION_VERBS: [&str; 13] = [
    "DO",
    "CALL",
    "SET",
    "RESET",
    "DISCARD",
    "BEGIN",
    "START",
    "COMMIT",
    "END",
    "ROLLBACK",
    "ABORT",
    "SAVEPOINT",
    "PREPARE",
];

/// pg_dump calls these functions for their effect, and their results would only fill the screen.
const CALLS_OF_PG_DUMP: [&str; 3] =
    ["SELECT pg_catalog.set_config(", "SELECT pg_catalog.setval(", "SELECT pg_catalog.lo"];

/// The network holds this much for a server that is not reading.
const BUFFERED_BYTES: usize = 64 << 10;

pub struct Loader<'a> {
    session: &'a mut Session,
    encoding: ScriptEncoding,
    notices: Notices,
    /// The link's own database, once `\connect` has left it.
    home: Option<Server>,
}

impl<'a> Loader<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        Self { session, encoding: ScriptEncoding::default(), notices: Notices::new(), home: None }
    }

    async fn run_one(&mut self, statement: ScriptStatement<'_>, out: &mut dyn ScriptSink) -> Result<()> {
        refuse_nul(statement.sql)?;
        let sql = self.encoding.statement_text(statement.sql, self.session).await?;
        if statement.kind == StatementKind::ChangesRows {
            self.encoding.switch_to_utf8(self.session).await?;
            let changed_rows = self.send(&sql, out).await?;
            return out.statement_done(changed_rows);
        }
        let words = Words::of(&sql);
        if words.copies_through_client() {
            return Err(Error::failed("COPY TO STDOUT is not supported")
                .with_hint("run COPY (query) TO 'file.csv' without --verbatim"));
        }
        let changes_session = may_change_session(&sql);
        if changes_session && hides_change_of_encoding(&sql) {
            return Err(Error::failed("xdb cannot follow this change of client_encoding")
                .with_hint("write SET client_encoding as a statement of its own, without LOCAL"));
        }
        if changes_session && sql.is_ascii() {
            self.encoding.switch_back(self.session).await?;
        } else {
            self.encoding.switch_to_utf8(self.session).await?;
        }
        self.send(&sql, out).await?;
        self.session.status = words.status_after(self.session.status);
        if changes_session {
            self.session.settings.note_custom_names(&sql);
            self.load_rules().await?;
        }
        out.statement_done(0)
    }

    /// Returns the number of rows changed.
    async fn send(&mut self, sql: &str, out: &mut dyn ScriptSink) -> Result<u64> {
        let shows_rows = !CALLS_OF_PG_DUMP.iter().any(|call| sql.starts_with(call));
        let mut answers = self.session.wire.fetch_many(sql);
        let mut result = ResultSet::default();
        let mut changed_rows = 0;
        loop {
            let show = |notice: Notice| out.notice(&notice.text);
            let answer = self.session.watchdog.watch(self.notices.during(answers.try_next(), show)).await?;
            match answer.map_err(translate)? {
                None => return Ok(changed_rows),
                Some(Either::Right(row)) if shows_rows => result.push(&row, &mut *out).await?,
                Some(Either::Right(_)) => {}
                Some(Either::Left(done)) => {
                    changed_rows = done.rows_affected();
                    std::mem::take(&mut result).flush(&mut *out).await?;
                }
            }
        }
    }

    /// `first` is the start of the data, and `rest` is `None` if that is all of it. Returns the number of rows.
    async fn send_copy(
        &mut self,
        sql: &str,
        first: &[u8],
        rest: Option<&mut dyn CopyData>,
        out: &mut dyn ScriptSink,
    ) -> Result<u64> {
        let watchdog = &self.session.watchdog;
        let mut copy = watchdog.watch(self.session.wire.copy_in(sql)).await?.map_err(translate)?;
        watchdog.watch(copy.send(first)).await?.map_err(translate)?;
        if let Some(rest) = rest {
            while let Some(piece) = rest.next().await? {
                watchdog.watch(copy.send(piece)).await?.map_err(translate)?;
            }
        }
        let show = |notice: Notice| out.notice(&notice.text);
        watchdog.watch(self.notices.during(copy.finish(), show)).await?.map_err(copy_error)
    }

    async fn load_rules(&mut self) -> Result<()> {
        let settings = ["standard_conforming_strings", "client_encoding", "server_encoding"];
        let [conforming, client_encoding, server_encoding] = self.session.show(settings).await?;
        self.session.backslash_escapes = conforming == "off";
        self.encoding.update(client_encoding, &server_encoding)
    }

    async fn reconnect(&mut self, server: Server) -> Result<()> {
        if self.session.status != Status::Idle {
            return Err(Error::failed("the script leaves its database inside a transaction, which was rolled back")
                .with_hint("add COMMIT"));
        }
        let session = server.with_connect_timeout(Session::open(server.clone())).await?;
        // The script may drop the old database next, which the server refuses while a session is still in it.
        std::mem::replace(&mut *self.session, session).wire.close().await;
        self.encoding = ScriptEncoding::default();
        self.load_rules().await
    }
}

#[async_trait]
impl ScriptLoader for Loader<'_> {
    async fn start(&mut self) -> Result<()> {
        self.session.target = None;
        self.session.settings.reuse_captured = false;
        self.load_rules().await
    }

    fn rules(&self) -> ScriptRules {
        let dialect = Dialect { backslash_escapes: self.session.backslash_escapes, ..DIALECT };
        ScriptRules { dialect, double_byte: self.encoding.double_byte() }
    }

    async fn run(&mut self, statements: &[ScriptStatement<'_>], out: &mut dyn ScriptSink) -> Result<()> {
        for statement in statements {
            self.run_one(*statement, out).await?;
        }
        Ok(())
    }

    async fn copy_in(&mut self, sql: &[u8], data: &mut dyn CopyData, out: &mut dyn ScriptSink) -> Result<()> {
        refuse_nul(sql)?;
        let sql = self.encoding.prepare_copy(sql, self.session).await?;
        let mut first = Vec::new();
        while first.len() <= BUFFERED_BYTES {
            let Some(piece) = data.next().await? else {
                let rows = self.send_copy(&sql, &first, None, out).await?;
                return out.statement_done(rows);
            };
            first.extend_from_slice(piece);
        }
        // sqlx reads nothing until a `COPY` ends. A trigger's notices would fill the socket, and both sides would wait.
        let [level] = self.session.show(["client_min_messages"]).await?;
        self.session.command("SET client_min_messages TO error").await?;
        let rows = self.send_copy(&sql, &first, Some(data), out).await?;
        self.session.command(&format!("SET client_min_messages TO {}", quote(&level))).await?;
        out.statement_done(rows)
    }

    async fn connect_to(&mut self, database: &str) -> Result<()> {
        let server = self.home.get_or_insert_with(|| self.session.server.clone()).with_database(database);
        self.reconnect(server).await
    }

    async fn finish(&mut self) -> Result<()> {
        // The link's other connections go to its own database, so this one has to return there.
        match self.home.take() {
            Some(home) => self.reconnect(home).await,
            None => self.session.command("SET client_encoding TO 'UTF8'").await.map(drop),
        }
    }
}

fn may_change_session(sql: &str) -> bool {
    let mut words = Lexer::new(sql, &DIALECT).map(|token| &sql[token.range()]);
    let verb = words.next().unwrap_or_default();
    if verb.eq_ignore_ascii_case("SELECT") {
        return words.any(|word| word.eq_ignore_ascii_case("set_config"));
    }
    SESSION_VERBS.iter().any(|other| verb.eq_ignore_ascii_case(other))
}

/// The connection is switched to UTF-8 and back with `SET`, which would outlast a `SET LOCAL`, and would undo a change
/// that a statement made while it was switched.
fn hides_change_of_encoding(sql: &str) -> bool {
    let words: Vec<_> =
        Lexer::new(sql, &DIALECT).take(3).map(|token| sql[token.range()].to_ascii_lowercase()).collect();
    let is_local =
        matches!(&words[..], [_, local, name] if local == "local" && (name == "client_encoding" || name == "names"));
    is_local || (!sql.is_ascii() && sql.to_ascii_lowercase().contains("client_encoding"))
}

/// The server's context reads like `COPY orders, line 7, column price: "x"`.
fn copy_error(error: sqlx::Error) -> Error {
    let context = from_server(&error).and_then(|server| server.r#where()).unwrap_or_default();
    let line = context.lines().find_map(|frame| {
        let (_, after) = frame.strip_prefix("COPY ")?.split_once(", line ")?;
        after.split(|next: char| !next.is_ascii_digit()).next()?.parse::<u64>().ok()
    });
    match line {
        Some(line) => translate(error).in_row(line.saturating_sub(1)),
        None => translate(error),
    }
}
