//! The user's own statements, over the simple protocol as in psql.

use futures::TryStreamExt;
use sqlx::Either;

use super::failure::{has_code, translate};
use super::link_settings;
use super::notices::{Notice, Notices};
use super::result_set::{ResultSet, shown_columns};
use super::session::{Session, Status, abandon};
use super::statement::Words;
use crate::connector::RowSink;
use crate::error::{Error, Result};

const INVALID_BYTES: &str = "22021";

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
        link_settings::keep(session, &words).await?;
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
        let delivered = match answer.map_err(|error| translate_with_hint(error, session.has_raw_text))? {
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

/// The server does not say which value it could not send.
fn translate_with_hint(error: sqlx::Error, has_raw_text: bool) -> Error {
    if has_raw_text && has_code(&error, &[INVALID_BYTES]) {
        return translate(error).with_hint("to see the row and the column, run COPY (query) TO 'file.csv'");
    }
    translate(error)
}
