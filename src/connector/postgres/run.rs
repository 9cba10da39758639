//! The user's own statements, over the simple protocol as in psql.

use futures::TryStreamExt;
use sqlx::Either;

use super::failure::translate;
use super::literal::quote;
use super::notices::{Notice, Notices};
use super::result_set::{ResultSet, shown_columns};
use super::session::{Session, Status, abandon};
use super::statement::Words;
use crate::connector::RowSink;
use crate::error::{Error, Result};

#[derive(Default)]
struct Outcome {
    statements: usize,
    count: u64,
    returned_rows: bool,
}

pub async fn run(session: &mut Session, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
    let words = Words::of(sql);
    if words.copies_through_client() {
        return Err(Error::failed("COPY FROM STDIN and COPY TO STDOUT are not supported")
            .with_hint("use INSERT INTO t SELECT * FROM 'file.csv', or COPY (query) TO 'file.csv'"));
    }
    if words.commits() && session.status == Status::Failed {
        return Err(session.refuse_commit().await);
    }
    session.target = None;
    session.settings.note_custom_names(sql);
    session.settings.reuse_captured = words.ends_with_transaction();
    let outcome = stream(session, sql, out).await;
    let mut outcome = session.update_status(outcome).await.inspect_err(|_| {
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
    let mut answers = session.wire.fetch_many(sql);
    let mut outcome = Outcome::default();
    let mut notices = Notices::new();
    let mut result = ResultSet::default();
    loop {
        let show = |notice: Notice| out.notice(&notice.text);
        let answer = session.watchdog.watch(notices.during(answers.try_next(), show)).await?;
        let delivered = match answer.map_err(translate)? {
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
        if let Err(error) = delivered {
            abandon(&session.watchdog, &mut answers, may_cancel).await?;
            return Err(error);
        }
    }
}

/// Learns the quoting rules, and undoes any change to what the link depends on.
async fn keep_link_settings(session: &mut Session, words: &Words) -> Result<()> {
    let settings =
        ["standard_conforming_strings", "client_encoding", "transaction_read_only", "default_transaction_read_only"];
    let [conforming, encoding, read_only, read_only_by_default] = session.show(settings).await?;
    session.backslash_escapes = conforming == "off";
    if words.may_reset_time_zone() {
        // The driver logs in under UTC, so that is what a reset goes back to.
        let zone = quote(&session.server.time_zone);
        let reset = "FROM pg_settings WHERE name = 'TimeZone' AND source = 'client'";
        session.command(&format!("SELECT set_config(name, {zone}, false) {reset}")).await?;
    }
    if encoding != "UTF8" {
        session.command("SET client_encoding TO 'UTF8'").await?;
        return Err(Error::failed("client_encoding must stay UTF8, so xdb has set it back")
            .with_hint("remove this statement; the server converts text to and from UTF8 by itself"));
    }
    if session.server.read_only && (read_only != "on" || read_only_by_default != "on") {
        session.command("SET default_transaction_read_only TO on; SET TRANSACTION READ ONLY").await?;
        return Err(Error::failed("the link is read-only, and a statement cannot make it writable"));
    }
    Ok(())
}
