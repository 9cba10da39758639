//! The user's own statements, over the simple protocol as in psql.

use futures::{StreamExt, TryStreamExt};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};
use sqlx::postgres::{PgColumn, PgRow};
use sqlx::{AssertSqlSafe, Column as _, Either, Executor, Row, ValueRef};

use super::errors::translate;
use super::notation::quote;
use super::notices::{Notice, Notices};
use super::session::{Session, Status};
use super::types::{self, oid};
use crate::connector::{RowSink, Watchdog};
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Column, Type, Value};

/// A statement's bare words, in capitals. The driver hides the server's command tag, so they stand in for it.
struct Words(Vec<String>);

impl Words {
    fn of(sql: &str) -> Self {
        let mut tokens = Vec::new();
        // The words before a token that cannot be read are enough.
        let _ = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location_into_buf(&mut tokens);
        let words = tokens.into_iter().filter_map(|token| match token.token {
            Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
            _ => None,
        });
        Self(words.collect())
    }

    fn at(&self, position: usize) -> &str {
        self.0.get(position).map_or("", String::as_str)
    }

    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|other| other == word)
    }

    fn has_pair(&self, first: &str, second: &str) -> bool {
        self.0.windows(2).any(|pair| pair == [first, second])
    }

    fn commits(&self) -> bool {
        matches!((self.at(0), self.at(1)), ("COMMIT" | "END", _) | ("PREPARE", "TRANSACTION"))
    }

    fn status_after(&self, before: Status) -> Status {
        match self.at(0) {
            "BEGIN" | "START" => Status::Open,
            "ROLLBACK" | "ABORT" | "COMMIT" | "END" if self.has("TO") || self.has_pair("AND", "CHAIN") => Status::Open,
            "ROLLBACK" | "ABORT" => Status::Idle,
            _ if self.commits() => Status::Idle,
            _ => before,
        }
    }

    fn may_return_rows(&self) -> bool {
        matches!(self.at(0), "SELECT" | "WITH" | "VALUES" | "TABLE" | "FETCH" | "EXECUTE") || self.has("RETURNING")
    }

    fn changes_rows(&self, returned_rows: bool) -> bool {
        match self.at(0) {
            "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "COPY" => true,
            "WITH" | "SELECT" | "EXECUTE" => !returned_rows,
            "CREATE" => self.has("TABLE") && self.has("SELECT"),
            _ => false,
        }
    }

    fn may_change_settings(&self) -> bool {
        !matches!(self.at(0), "INSERT" | "UPDATE" | "DELETE" | "MERGE")
            || self.has("SET_CONFIG")
            || self.has("PG_SETTINGS")
    }

    fn ends_with_transaction(&self) -> bool {
        matches!((self.at(0), self.at(1)), ("BEGIN" | "START", _) | ("SET", "LOCAL" | "TRANSACTION" | "CONSTRAINTS"))
    }
}

#[derive(Default)]
struct Outcome {
    statements: usize,
    count: u64,
    returned_rows: bool,
}

pub async fn run(session: &mut Session, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
    let words = Words::of(sql);
    if words.at(0) == "COPY"
        && ["STDIN", "STDOUT"].iter().any(|end| words.has_pair("FROM", end) || words.has_pair("TO", end))
    {
        return Err(Error::failed("COPY FROM STDIN and COPY TO STDOUT are not supported")
            .with_hint("use INSERT INTO t SELECT * FROM 'file.csv', or COPY (query) TO 'file.csv'"));
    }
    if words.commits() && session.status == Status::Failed {
        return Err(session.refuse_commit().await);
    }
    session.target = None;
    session.state.note(sql, words.ends_with_transaction());
    let outcome = stream(session, sql, out).await;
    let mut outcome = session.settle(outcome).await.inspect_err(|_| {
        // An error that leaves no failed transaction behind has ended it.
        if words.commits() && session.status == Status::Open {
            session.status = Status::Idle;
        }
    })?;
    session.own_transaction &= session.status != Status::Idle;
    session.status = match outcome.statements {
        0 | 1 => words.status_after(session.status),
        _ if session.value("now() <> statement_timestamp()").await? => Status::Open,
        _ => Status::Idle,
    };
    if outcome.statements == 1 && !outcome.returned_rows && words.may_return_rows() {
        // The driver shows a result's columns only on its rows.
        let columns = session.describe(sql).await?;
        outcome.returned_rows = !columns.is_empty();
        if outcome.returned_rows {
            out.begin(&shown_columns(&columns)).await?;
        }
    }
    if words.may_change_settings() && session.status != Status::Failed {
        keep_link_settings(session, &words).await?;
    }
    Ok(words.changes_rows(outcome.returned_rows).then_some(outcome.count))
}

async fn stream(session: &mut Session, sql: &str, out: &mut dyn RowSink) -> Result<Outcome> {
    let may_cancel = session.may_cancel();
    let mut answers = session.driver.fetch_many(AssertSqlSafe(sql));
    let (mut outcome, mut notices, mut result) = (Outcome::default(), Notices::new(), Shown::default());
    loop {
        let show = |notice: Notice| out.notice(&notice.text);
        let taken = match notices.during(session.watchdog.watch(answers.try_next()), show).await?.map_err(translate)? {
            None => return Ok(outcome),
            Some(Either::Right(row)) => {
                outcome.returned_rows = true;
                result.push(&row, out).await
            }
            Some(Either::Left(done)) => {
                outcome.statements += 1;
                outcome.count = done.rows_affected();
                std::mem::take(&mut result).flush(out).await
            }
        };
        if let Err(error) = taken {
            abandon(&session.watchdog, &mut answers, may_cancel).await?;
            return Err(error);
        }
    }
}

/// Brings a statement whose rows are no longer wanted to its end.
pub async fn abandon<T>(
    watchdog: &Watchdog,
    answers: &mut futures::stream::BoxStream<'_, sqlx::Result<T>>,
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

/// Learns the quoting rules, and undoes any change to what the link depends on.
async fn keep_link_settings(session: &mut Session, words: &Words) -> Result<()> {
    let settings =
        ["standard_conforming_strings", "client_encoding", "transaction_read_only", "default_transaction_read_only"];
    let [conforming, encoding, read_only, read_only_by_default] = session.show(settings).await?;
    session.backslash_escapes = conforming == "off";
    if matches!(words.at(0), "RESET" | "DISCARD" | "SET") && words.0.iter().any(|word| resets_zone(word)) {
        // The driver logs in under UTC, so that is what a reset goes back to.
        let zone = quote(&session.server.time_zone);
        let reset = "FROM pg_settings WHERE name = 'TimeZone' AND source = 'client'";
        session.command(&format!("SELECT set_config(name, {zone}, false) {reset}")).await?;
    }
    if encoding != "UTF8" {
        session.command("SET client_encoding TO 'UTF8'").await?;
        return Err(Error::failed("client_encoding must stay UTF8").with_hint("the server converts text as needed"));
    }
    if session.server.read_only && (read_only != "on" || read_only_by_default != "on") {
        session.command("SET default_transaction_read_only TO on; SET TRANSACTION READ ONLY").await?;
        return Err(Error::failed("the link is read-only, and stays so"));
    }
    Ok(())
}

fn resets_zone(word: &str) -> bool {
    matches!(word, "ALL" | "ZONE" | "TIMEZONE")
}

/// The result set that is arriving.
#[derive(Default)]
struct Shown {
    columns: Option<Vec<Column>>,
    batch: Batch,
}

impl Shown {
    async fn push(&mut self, row: &PgRow, out: &mut dyn RowSink) -> Result<()> {
        if self.columns.is_none() {
            self.batch = Batch::new(row.len());
            out.begin(self.columns.insert(shown_columns(row.columns()))).await?;
        }
        for (at, column) in self.columns.iter().flatten().enumerate() {
            let cell = row.try_get_raw(at).map_err(Error::failed)?;
            if cell.is_null() {
                self.batch.push(Value::Null);
            } else {
                push_shown(&mut self.batch, cell.as_str().map_err(Error::failed)?, &column.ty);
            }
        }
        if self.batch.is_full() { self.flush(out).await } else { Ok(()) }
    }

    async fn flush(&mut self, out: &mut dyn RowSink) -> Result<()> {
        if self.batch.is_empty() { Ok(()) } else { out.rows(self.batch.take()).await }
    }
}

fn shown_columns(columns: &[PgColumn]) -> Vec<Column> {
    let shown = |column: &PgColumn| match types::oid_of(column) {
        oid @ (oid::BOOL | oid::BYTEA | oid::INT2 | oid::INT4 | oid::INT8 | oid::FLOAT4 | oid::FLOAT8) => {
            types::logical(oid, -1)
        }
        oid @ (oid::NUMERIC | oid::JSON | oid::JSONB) => types::logical(oid, -1),
        _ => Type::TEXT,
    };
    let column = |column| types::shown_array(column).unwrap_or_else(|| Column::new(column.name(), shown(column)));
    columns.iter().map(column).collect()
}

fn push_shown(batch: &mut Batch, text: &str, ty: &Type) {
    let bytes;
    let typed = match ty {
        Type::Bool => Some(Value::Bool(text == "t")),
        Type::Int { .. } => text.parse().ok().map(Value::Int),
        Type::Float { .. } => text.parse().ok().map(Value::Float),
        Type::Double { .. } => text.parse().ok().map(Value::Double),
        Type::Decimal { .. } => Some(Value::Decimal(text)),
        Type::Bytes { .. } => {
            bytes = text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
            bytes.as_deref().map(Value::Bytes)
        }
        _ => None,
    };
    batch.push(typed.unwrap_or(Value::Text(text)));
}
