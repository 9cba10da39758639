//! Exact reads, through binary `COPY`.

use futures::TryStreamExt;

use super::codec::{Codec, HEADER, TRAILER};
use super::decode::decode;
use super::failure::{from_server, translate};
use super::literal::column_aliases;
use super::overrides::{Override, SettingChange};
use super::session::{Session, Status, abandon};
use super::types::{is_built_in, native_names};
use super::{raw_text, shape};
use crate::connector::{Read, RowSink, columns_changed};
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Value};

pub async fn read(session: &mut Session, read: &Read, out: &mut dyn RowSink) -> Result<()> {
    let settings = exact_settings(session, &read.columns).await?;
    let outcome = match shape::lock_and_check(session, read).await {
        Ok(()) => copy_out(session, read, out).await,
        Err(error) => Err(error),
    };
    settings.end(session, outcome).await
}

/// Changes only the settings that would alter these columns' text, since the query's own expressions see them too.
/// It also opens a transaction if none is open, so that the tables stay locked from the check to the last row.
async fn exact_settings(session: &mut Session, columns: &[Column]) -> Result<Override> {
    let as_text = columns.iter().filter(|column| Codec::of(column) == Codec::Other);
    let names: Vec<&str> = as_text.map(|column| native_names(column).base).collect();
    let mut changes = Vec::new();
    let may_hold = |starts: &[&str]| {
        names.iter().any(|name| !is_built_in(name) || starts.iter().any(|start| name.starts_with(start)))
    };
    if !names.is_empty() {
        let [dates, intervals, floats, bytes] =
            session.show(["DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output"]).await?;
        if !dates.starts_with("ISO") && may_hold(&["date", "time", "ts"]) {
            changes.push(SettingChange { name: "DateStyle", current: dates, wanted: "ISO" });
        }
        if intervals != "postgres" && may_hold(&["interval"]) {
            changes.push(SettingChange { name: "IntervalStyle", current: intervals, wanted: "postgres" });
        }
        if floats.starts_with(['-', '0']) || (session.version.rounds_floats() && floats != "3") {
            changes.push(SettingChange { name: "extra_float_digits", current: floats, wanted: "3" });
        }
        if bytes != "hex" && may_hold(&["bytea"]) {
            changes.push(SettingChange { name: "bytea_output", current: bytes, wanted: "hex" });
        }
    }
    if session.has_raw_text {
        changes.push(SettingChange { name: "client_encoding", current: "UTF8".to_owned(), wanted: raw_text::ENCODING });
    }
    if session.inherited_timeout {
        // The timeout would count the time spent waiting for a slow destination. A timeout that the user set stays.
        let inherited = "(SELECT setting FROM pg_settings WHERE name = 'statement_timeout' AND setting = reset_val)";
        if let Some(limit) = session.value::<Option<String>>(inherited).await? {
            changes.push(SettingChange { name: "statement_timeout", current: limit, wanted: "0" });
        }
    }
    if session.status == Status::Idle {
        // The server is idle for as long as a slow destination takes to accept the last rows.
        changes.push(SettingChange {
            name: "idle_in_transaction_session_timeout",
            current: String::new(),
            wanted: "0",
        });
    }
    Override::apply(session, &changes).await
}

fn statement(sql: &str, codecs: &[Codec]) -> String {
    let sql = shape::without_semicolon(sql);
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
    format!(
        "COPY (SELECT {items} FROM ({sql}\n) AS query ({})) TO STDOUT (FORMAT binary)",
        column_aliases(codecs.len())
    )
}

async fn copy_out(session: &mut Session, read: &Read, out: &mut dyn RowSink) -> Result<()> {
    let may_cancel = session.may_cancel();
    let mut rows = RowDecoder::new(read);
    if session.has_raw_text {
        rows.key = shape::key_positions(session, &read.sql).await?;
        // The server has not checked the text inside a `jsonb`, so no cell may skip decoding.
        rows.skips_decoding = false;
    }
    let sql = statement(&read.sql, &rows.codecs);
    let Session { wire, watchdog, .. } = session;
    let refusal = match watchdog.watch(wire.copy_out(&sql)).await? {
        Err(refusal) => refusal,
        Ok(mut messages) => {
            while let Some(message) = watchdog.watch(messages.try_next()).await?.map_err(translate)? {
                let mut delivered = rows.push(&message);
                if delivered.is_ok() && rows.batch.is_full() {
                    delivered = out.rows(rows.batch.take()).await;
                }
                if delivered.is_err() {
                    abandon(watchdog, &mut messages, may_cancel).await?;
                    return delivered;
                }
            }
            return if rows.batch.is_empty() { Ok(()) } else { out.rows(rows.batch).await };
        }
    };
    if from_server(&refusal).is_some() {
        watchdog.watch(wire.recover_from_refused_copy()).await?;
    }
    Err(translate(refusal))
}

struct RowDecoder<'a> {
    read: &'a Read,
    codecs: Vec<Codec>,
    /// Verbatim cells that are costly to decode pass as they are.
    skips_decoding: bool,
    /// The cells at these positions name a row that has bad text.
    key: Vec<usize>,
    batch: Batch,
    scratch: String,
}

impl<'a> RowDecoder<'a> {
    fn new(read: &'a Read) -> Self {
        let codecs: Vec<Codec> = read.columns.iter().map(Codec::of).collect();
        Self {
            read,
            batch: Batch::new(codecs.len()),
            codecs,
            skips_decoding: true,
            key: Vec::new(),
            scratch: String::new(),
        }
    }

    /// The server sends one row in each message, with the header before the first.
    fn push(&mut self, message: &[u8]) -> Result<()> {
        let row = message.strip_prefix(HEADER).unwrap_or(message);
        if row.is_empty() || row == TRAILER {
            return Ok(());
        }
        let fields = row.strip_prefix(&(self.codecs.len() as u16).to_be_bytes()).ok_or_else(columns_changed)?;
        let mut rest = fields;
        for (at, codec) in self.codecs.iter().enumerate() {
            let (length, after) = rest.split_first_chunk().ok_or_else(columns_changed)?;
            rest = after;
            let Ok(length) = usize::try_from(i32::from_be_bytes(*length)) else {
                self.batch.push(Value::Null);
                continue;
            };
            let bytes = rest.split_off(..length).ok_or_else(columns_changed)?;
            let verbatim = self.read.verbatim.get(at) == Some(&true);
            let as_wire = verbatim && self.skips_decoding && codec.passes_as_wire();
            let decoded = if as_wire { None } else { decode(*codec, bytes, &mut self.scratch) };
            let is_timestamp = matches!(codec, Codec::Timestamp | Codec::Timestamptz);
            self.batch.push(match decoded {
                Some(value) => value,
                None if as_wire || (verbatim && is_timestamp) => Value::Wire(bytes),
                None => {
                    if let Some(error) = raw_text::find_bad_text(fields, &self.read.columns, &self.key) {
                        return Err(error);
                    }
                    let reason = if is_timestamp {
                        "is after the year 294246, which is the last that xdb can convert"
                    } else {
                        "from the server cannot be decoded as the column's type"
                    };
                    return Err(Error::failed(format_args!("column {}: a value {reason}", self.read.columns[at].name)));
                }
            });
        }
        if rest.is_empty() { Ok(()) } else { Err(columns_changed()) }
    }
}
