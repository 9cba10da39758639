//! Exact reads, through binary `COPY`.

use futures::TryStreamExt;
use sqlx::{Executor, SqlSafeStr};

use super::codec::{Codec, HEADER, TRAILER};
use super::decode::decode;
use super::errors::{from_server, translate};
use super::run::abandon;
use super::session::{Override, Session, Status};
use super::shape;
use super::types::{is_built_in, native_names};
use crate::connector::{Read, RowSink, columns_changed};
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Value};

pub fn aliases(width: usize) -> String {
    (0..width).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ")
}

pub async fn read(session: &mut Session, read: &Read, out: &mut dyn RowSink) -> Result<()> {
    let settings = exact_settings(session, &read.columns).await?;
    let outcome = match shape::lock_and_check(session, read).await {
        Ok(()) => copy_out(session, read, out).await,
        Err(error) => Err(error),
    };
    let outcome = session.settle(outcome).await;
    session.end_override(settings, outcome).await
}

/// Changes only the settings that would alter these columns' text, since the query's own expressions see them too.
/// It also opens a transaction if none is open, so that the tables stay locked from the check to the last row.
async fn exact_settings(session: &mut Session, columns: &[Column]) -> Result<Override> {
    let as_text = columns.iter().filter(|column| Codec::of(column) == Codec::Other);
    let names: Vec<&str> = as_text.map(|column| native_names(column).1).collect();
    let mut changes = Vec::new();
    let may_hold = |starts: &[&str]| {
        names.iter().any(|name| !is_built_in(name) || starts.iter().any(|start| name.starts_with(start)))
    };
    if !names.is_empty() {
        let [dates, intervals, floats, bytes] =
            session.show(["DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output"]).await?;
        if !dates.starts_with("ISO") && may_hold(&["date", "time", "ts"]) {
            changes.push(("DateStyle", dates, "ISO"));
        }
        if intervals != "postgres" && may_hold(&["interval"]) {
            changes.push(("IntervalStyle", intervals, "postgres"));
        }
        if floats.starts_with(['-', '0']) {
            changes.push(("extra_float_digits", floats, "3"));
        }
        if bytes != "hex" && may_hold(&["bytea"]) {
            changes.push(("bytea_output", bytes, "hex"));
        }
    }
    if session.inherited_timeout {
        // It would count the time spent waiting for a slow destination. One that the user set stays.
        let inherited = "(SELECT setting FROM pg_settings WHERE name = 'statement_timeout' AND setting = reset_val)";
        changes
            .extend(session.value::<Option<String>>(inherited).await?.map(|limit| ("statement_timeout", limit, "0")));
    }
    if session.status == Status::Idle {
        // The server is idle for as long as a slow destination takes to accept the last rows.
        changes.push(("idle_in_transaction_session_timeout", String::new(), "0"));
    }
    session.override_settings(&changes).await
}

fn statement(sql: &str, codecs: &[Codec]) -> String {
    let sql = sql.trim_end().trim_end_matches(';');
    if !codecs.iter().any(|codec| matches!(codec, Codec::Other | Codec::Money)) {
        return format!("COPY ({sql}\n) TO STDOUT (FORMAT binary)");
    }
    let item = |(at, codec): (usize, &Codec)| match codec {
        // A cast is not always the type's own output, and `IS NULL` is true of a record of NULLs.
        Codec::Other => format!("CASE WHEN num_nulls(c{at}) = 0 THEN concat(c{at}) END"),
        Codec::Money => format!("c{at}::numeric"),
        _ => format!("c{at}"),
    };
    let items = codecs.iter().enumerate().map(item).collect::<Vec<_>>().join(", ");
    format!("COPY (SELECT {items} FROM ({sql}\n) AS query ({})) TO STDOUT (FORMAT binary)", aliases(codecs.len()))
}

async fn copy_out(session: &mut Session, read: &Read, out: &mut dyn RowSink) -> Result<()> {
    let (may_cancel, mut rows) = (session.may_cancel(), Rows::new(read));
    let Session { driver, watchdog, .. } = session;
    let refusal = match watchdog.watch(driver.copy_out_raw(&statement(&read.sql, &rows.codecs))).await? {
        Err(refusal) => refusal,
        Ok(mut messages) => {
            while let Some(message) = watchdog.watch(messages.try_next()).await?.map_err(translate)? {
                let mut taken = rows.push(&message);
                if taken.is_ok() && rows.batch.is_full() {
                    taken = out.rows(rows.batch.take()).await;
                }
                if taken.is_err() {
                    abandon(watchdog, &mut messages, may_cancel).await?;
                    return taken;
                }
            }
            return if rows.batch.is_empty() { Ok(()) } else { out.rows(rows.batch).await };
        }
    };
    if from_server(&refusal).is_some() {
        // The driver leaves the message that ends a refused COPY unread, and would take it for the end of the next
        // statement. Preparing an empty statement trips over it, which puts the two sides back in step.
        let _ = watchdog.watch(driver.prepare("".into_sql_str())).await?;
    }
    Err(translate(refusal))
}

struct Rows<'a> {
    read: &'a Read,
    codecs: Vec<Codec>,
    batch: Batch,
    scratch: String,
}

impl<'a> Rows<'a> {
    fn new(read: &'a Read) -> Self {
        let codecs: Vec<Codec> = read.columns.iter().map(Codec::of).collect();
        Self { read, batch: Batch::new(codecs.len()), codecs, scratch: String::new() }
    }

    /// The server sends one row in each message, with the header before the first.
    fn push(&mut self, message: &[u8]) -> Result<()> {
        let row = message.strip_prefix(HEADER).unwrap_or(message);
        if row.is_empty() || row == TRAILER {
            return Ok(());
        }
        let mut rest = row.strip_prefix(&(self.codecs.len() as u16).to_be_bytes()).ok_or_else(columns_changed)?;
        for (at, codec) in self.codecs.iter().enumerate() {
            let (length, after) = rest.split_first_chunk().ok_or_else(columns_changed)?;
            rest = after;
            let Ok(length) = usize::try_from(i32::from_be_bytes(*length)) else {
                self.batch.push(Value::Null);
                continue;
            };
            let bytes = rest.split_off(..length).ok_or_else(columns_changed)?;
            let verbatim = self.read.verbatim.get(at) == Some(&true);
            let decoded =
                if verbatim && codec.passes_as_wire() { None } else { decode(*codec, bytes, &mut self.scratch) };
            let far_future = matches!(codec, Codec::Timestamp | Codec::Timestamptz);
            self.batch.push(match decoded {
                Some(value) => value,
                None if verbatim && (codec.passes_as_wire() || far_future) => Value::Wire(bytes),
                None => {
                    let reason = if far_future { "is after the year 294246" } else { "is not of the column's type" };
                    return Err(Error::failed(format_args!("column {}: a value {reason}", self.read.columns[at].name)));
                }
            });
        }
        if rest.is_empty() { Ok(()) } else { Err(columns_changed()) }
    }
}
