//! Writes rows, one statement at a time, by the fastest method that is exact for them.

use std::time::{Duration, Instant};

use super::client::Client;
use super::ddl::PADDED_KEY;
use super::engine::StorageEngine;
use super::failure::{
    BULK_NEEDS_ROW_LOGGING, DUPLICATE_KEY, INTERRUPTED, MySqlError, MySqlResult, NOT_PREPARABLE, none_if_refused,
};
use super::insert::{Insert, Undo};
use super::insert_size::{MAX_PLACEHOLDERS, PLACEHOLDER_BYTES};
use super::json::Parser;
use super::load_file::{self, LoadFile};
use super::method::{Method, suits_bulk};
use super::parameters;
use super::row_buffer::{Limit, RowBuffer, Rows, ValueChecks};
use super::session::{Purpose, Session};
use super::types::is_timestamp;
use super::wire::Done;
use crate::connector::{OnConflict, RowSource, TableKind, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Type;

/// The round trip is the fastest of this many pings.
const PINGS: usize = 3;

/// Galera can commit in the middle of `LOAD DATA`.
const SPLITS_LOADS: &str = "SHOW VARIABLES LIKE 'wsrep_load_data_splitting'";

/// The server does not say which row broke a foreign key or a check, or has no partition.
const NAMES_NO_ROW: [u16; 5] = [1216, 1452, 1526, 3819, 4025];

/// One statement's rows as the server gets them.
enum Payload {
    Placeholders([Vec<u8>; 3]),
    Bulk(Vec<u8>),
    File(Vec<u8>),
    /// The method could change one of the values.
    Unsuited,
}

enum Sent {
    Stored {
        skipped: u64,
    },
    /// Nothing was stored, and the rows have to be sent with placeholders.
    Declined,
}

impl Session {
    pub fn plan_write(&self, write: &Write) -> Result<WritePlan> {
        if self.server.config.read_only {
            return Err(Error::failed(format_args!("cannot write to {}: the link is read-only", write.table.path)));
        }
        let mut notices = Vec::new();
        if !write.table.transactional {
            notices.push(format!(
                "{} has no transactions, so rows that were written before a failure stay in it",
                write.table.path
            ));
        }
        let sql = self.insert_for(write, Undo::ByCaller)?.sql(1).to_string();
        Ok(WritePlan { sql, notices, speed_advice: self.methods.advice(write) })
    }

    fn insert_for<'a>(&self, write: &'a Write, undo: Undo) -> Result<Insert<'a>> {
        Insert::new(write, &self.current_dialect(), self.settings_for(purpose(write)).max_error_count, undo)
    }

    /// `written` counts the rows of the statements that succeeded, even if a later one fails.
    pub async fn insert_all(
        &mut self,
        write: &Write,
        rows: &mut dyn RowSource,
        undo: Undo,
        written: &mut Written,
    ) -> MySqlResult<()> {
        let mut insert = self.insert_for(write, undo)?;
        // These may look at the catalog, under other settings than the write's.
        let padded_keys = self.padded_keys(write).await?;
        let method = self.choose_method(&insert).await?;
        self.apply_settings(purpose(write)).await?;
        let checks = ValueChecks { json_parser: self.find_json_parser(write).await?, padded_keys };
        self.wrote_to_view = write.table.kind == TableKind::View && write.table.transactional;
        insert.finds_refused_row = rows.wants_refused_row()
            && self.in_transaction
            && write.table.transactional
            && !self.wrote_to_view
            && undo == Undo::ByCaller
            && insert.max_ignore_rows.is_none();
        let buffer = RowBuffer::new(write, rows, 0, self.max_packet, checks);
        self.send_all(&mut insert, method, buffer, written).await
    }

    async fn choose_method(&mut self, insert: &Insert<'_>) -> MySqlResult<Method> {
        let write = insert.write;
        let method = if !suits_bulk(write) || !insert.is_counted() {
            return Ok(Method::Placeholders);
        } else if self.methods.has_bulk {
            Method::Bulk
        } else if self.in_transaction
            && insert.undo == Undo::ByCaller
            && self.methods.may_load()
            && let Some(file) = LoadFile::new(write, &self.current_dialect())
        {
            Method::Load(file)
        } else {
            return Ok(Method::Placeholders);
        };
        if !self.methods.suits_table.contains_key(&write.table.path) {
            // Some versions of MariaDB lose rows of a bulk statement to a trigger. A load that is taken back would
            // run a trigger twice.
            let mut suits = self.find_triggers(write).await?.is_empty();
            if let Method::Load(_) = method {
                suits &= self.known_engine(&write.table).await? == StorageEngine::InnoDb
                    && !self.client.query_if_allowed(SPLITS_LOADS).await?.iter().any(|it| it.flag("Value"));
            }
            self.methods.suits_table.insert(write.table.path.clone(), suits);
        }
        Ok(if self.methods.suits_table[&write.table.path] { method } else { Method::Placeholders })
    }

    async fn send_all(
        &mut self,
        insert: &mut Insert<'_>,
        mut method: Method,
        mut buffer: RowBuffer<'_>,
        written: &mut Written,
    ) -> MySqlResult<()> {
        let (write, is_mariadb) = (insert.write, self.flavor.mariadb);
        let with_payload = |rows: Option<Rows>, method: &Method| {
            rows.map(|rows| Ok((encode(write, &rows, method, is_mariadb)?, rows))).transpose()
        };
        let mut next: Result<_> =
            with_payload(buffer.next(self.limit(insert, &method), &mut self.insert_sizer).await?, &method);
        while let Some((payload, rows)) = next? {
            let (limit, started) = (self.limit(insert, &method), Instant::now());
            let is_bulk = !matches!(payload, Payload::Placeholders(_));
            let is_suited = !matches!(payload, Payload::Unsuited);
            // The next statement is put together while the server works on this one. The source's error has to wait
            // for the server's answer, since an exchange that is dropped can leave the connection unusable.
            let gathering =
                async { Ok(buffer.next(limit, &mut self.insert_sizer).await.and_then(|it| with_payload(it, &method))) };
            let sending = async {
                send(&mut self.client, insert, &method, payload, rows.count).await.map(|sent| (sent, started.elapsed()))
            };
            let ((sent, took), gathered) = match futures::try_join!(sending, gathering) {
                Ok(both) => both,
                Err(failure) if insert.finds_refused_row && failure.has_number(&NAMES_NO_ROW) => {
                    return Err(self.find_refused_row(insert, rows, is_bulk, failure).await);
                }
                Err(failure) => return Err(insert.locate_error(failure, rows.first, rows.count)),
            };
            next = gathered;
            match sent {
                Sent::Stored { skipped } => {
                    written.skipped += skipped;
                    written.written += rows.count as u64 - skipped;
                    if rows.is_full && write.options.batch_rows.is_none() {
                        self.adjust_statement_size(took, is_bulk).await?;
                    }
                }
                Sent::Declined => {
                    if is_suited {
                        self.methods.note_declined(&method);
                    }
                    let (first, mut batches) = (rows.first, rows.into_batches().into_iter());
                    let again = RowBuffer::new(write, &mut batches, first, self.max_packet, ValueChecks::default());
                    Box::pin(self.send_all(insert, Method::Placeholders, again, written)).await?;
                    method = Method::Placeholders;
                }
            }
        }
        Ok(())
    }

    /// Sends the rows of a refused statement again, in halves. The caller takes back those that are stored on the way.
    async fn find_refused_row(
        &mut self,
        insert: &mut Insert<'_>,
        mut suspects: Rows,
        is_bulk: bool,
        mut refusal: MySqlError,
    ) -> MySqlError {
        let method = if is_bulk { Method::Bulk } else { Method::Placeholders };
        while suspects.count > 1 {
            let half = suspects.slice(0..suspects.count / 2);
            let Ok(payload) = encode(insert.write, &half, &method, self.flavor.mariadb) else { break };
            match send(&mut self.client, insert, &method, payload, half.count).await {
                Ok(Sent::Stored { .. }) => suspects = suspects.slice(half.count..suspects.count),
                Ok(Sent::Declined) => break,
                Err(failure) if failure.has_number(&NAMES_NO_ROW) => (suspects, refusal) = (half, failure),
                Err(failure) => return insert.locate_error(failure, half.first, half.count),
            }
        }
        insert.locate_error(refusal, suspects.first, suspects.count)
    }

    async fn find_json_parser(&mut self, write: &Write) -> MySqlResult<Option<Parser>> {
        if self.flavor.mariadb || write.targets().all(|column| column.ty != Type::Json) {
            return Ok(None);
        }
        if self.json_parser.is_none() {
            let answer = self.client.query_row(&Parser::probe()).await?.at(0).unwrap_or_default();
            self.json_parser = Some(Parser::from_probe(&answer));
        }
        Ok(self.json_parser)
    }

    /// Finds the written key columns that xdb created for a source which tells `'a'` from `'a '`, where this server
    /// or engine cannot. A plain insert needs no check, since it fails on the duplicate.
    async fn padded_keys(&mut self, write: &Write) -> MySqlResult<Vec<usize>> {
        let has_text = write.targets().any(|column| matches!(column.ty, Type::Text(_)));
        if write.options.on_conflict == OnConflict::Error || !has_text {
            return Ok(Vec::new());
        }
        if !self.flavor.ignores_trailing_spaces() && !self.known_engine(&write.table).await?.limits_key_collations() {
            return Ok(Vec::new());
        }
        self.apply_settings(purpose(write)).await?;
        let sql = format!("SHOW FULL COLUMNS FROM {}", write.table.path.quoted(&self.current_dialect()));
        let records = self.client.query(&sql).await?;
        let marked = records.iter().filter(|record| record.text("Comment") == PADDED_KEY);
        let texts = || write.targets().map(|column| matches!(column.ty, Type::Text(_)).then_some(&column.name));
        Ok(marked.filter_map(|record| texts().position(|name| name == Some(&record.text("Field")))).collect())
    }

    fn limit(&self, insert: &Insert<'_>, method: &Method) -> Limit {
        let (width, batch_rows) = (insert.write.columns.len().max(1), insert.write.options.batch_rows);
        let most = insert.max_ignore_rows.unwrap_or(usize::MAX);
        if !matches!(method, Method::Placeholders) {
            let rows = batch_rows.unwrap_or(usize::MAX).min(most).max(1);
            return Limit { rows, bytes: self.insert_sizer.bulk_bytes(), rounds: false };
        }
        let wanted = batch_rows.unwrap_or(self.insert_sizer.placeholders() / width);
        // The statement's text has to fit in a packet too, at two bytes a placeholder.
        let placeholders = MAX_PLACEHOLDERS.min(self.max_packet / 8);
        Limit { rows: wanted.min(placeholders / width).min(most).max(1), bytes: PLACEHOLDER_BYTES, rounds: true }
    }

    async fn adjust_statement_size(&mut self, took: Duration, is_bulk: bool) -> MySqlResult<()> {
        if self.insert_sizer.round_trip.is_none() {
            let mut least = Duration::MAX;
            for _ in 0..PINGS {
                let started = Instant::now();
                self.client.ping().await?;
                least = least.min(started.elapsed());
            }
            self.insert_sizer.round_trip = Some(least);
        }
        self.insert_sizer.adjust(took, is_bulk);
        Ok(())
    }
}

fn encode(write: &Write, rows: &Rows, method: &Method, is_mariadb: bool) -> Result<Payload> {
    Ok(match method {
        Method::Placeholders => Payload::Placeholders(parameters::for_placeholders(write, rows, is_mariadb)?),
        Method::Bulk => parameters::for_bulk(write, rows).map_or(Payload::Unsuited, Payload::Bulk),
        Method::Load(_) => load_file::content(write, rows).map_or(Payload::Unsuited, Payload::File),
    })
}

async fn send(
    client: &mut Client,
    insert: &mut Insert<'_>,
    method: &Method,
    payload: Payload,
    rows: usize,
) -> MySqlResult<Sent> {
    let done = match (payload, method) {
        (Payload::Placeholders(parameters), _) => client.execute_with(&insert.sql(rows), parameters).await?,
        (Payload::Bulk(values), _) => match client.execute_bulk(&insert.sql(1), values).await {
            Err(failure) if failure.has_number(&[NOT_PREPARABLE, BULK_NEEDS_ROW_LOGGING]) => return Ok(Sent::Declined),
            done => check_count(insert, done?, rows)?,
        },
        (Payload::File(content), Method::Load(file)) => return load(client, file, content, rows).await,
        _ => return Ok(Sent::Declined),
    };
    check_warnings(client, insert, done, rows as u64).await
}

/// An account may not see a table's triggers.
fn check_count(insert: &Insert<'_>, done: Done, rows: usize) -> Result<Done> {
    if done.changed >= rows as u64 || insert.write.options.on_conflict == OnConflict::Ignore {
        return Ok(done);
    }
    Err(Error::failed(format_args!("the server stored only {} of {rows} rows", done.changed))
        .with_hint("if the table has a trigger, grant TRIGGER to this account, so that xdb can see it"))
}

/// Even in strict mode, `LOAD DATA LOCAL` skips a duplicate and clips a value, with only a warning. So anything but a
/// clean load is taken back, and `INSERT` gives the verdict on those rows.
async fn load(client: &mut Client, file: &LoadFile, content: Vec<u8>, rows: usize) -> MySqlResult<Sent> {
    let failure = match client.load(&file.sql, content).await {
        Ok(done) if done.warnings == 0 && done.changed == rows as u64 => return Ok(Sent::Stored { skipped: 0 }),
        Ok(_) => {
            Error::new(Kind::Transient, "the server could not take back rows that it loaded with a warning").into()
        }
        Err(failure) if !failure.is_refusal() || failure.error.kind() == Kind::Transient => return Err(failure),
        Err(failure) if failure.has_number(&[INTERRUPTED]) => return Err(failure),
        Err(failure) => failure,
    };
    none_if_refused(client.execute(load_file::TAKE_BACK).await)?.map(|_| Sent::Declined).ok_or(failure)
}

async fn check_warnings(client: &mut Client, insert: &Insert<'_>, done: Done, rows: u64) -> MySqlResult<Sent> {
    let skipped =
        if insert.write.options.on_conflict == OnConflict::Ignore { rows.saturating_sub(done.changed) } else { 0 };
    if insert.may_warn() && (done.warnings > 0 || skipped > 0) {
        let warnings = client.warnings().await?;
        if let Some(failure) = insert.first_data_warning(&warnings) {
            return Err(failure);
        }
        let duplicates = warnings.iter().filter(|warning| warning.number == DUPLICATE_KEY).count() as u64;
        if insert.max_ignore_rows.is_some() && duplicates < skipped {
            return Err(Error::new(
                Kind::BadRow,
                "INSERT IGNORE skipped a row, but the server reported no duplicate key for it",
            )
            .into());
        }
    }
    Ok(Sent::Stored { skipped })
}

fn purpose(write: &Write) -> Purpose {
    Purpose::Write { has_timestamps: write.targets().any(is_timestamp) }
}
