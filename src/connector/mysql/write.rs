//! Writes rows by the fastest method that is exact for them.

use std::time::{Duration, Instant};

use super::ddl::PADDED_KEY;
use super::engine::StorageEngine;
use super::failure::{MySqlError, MySqlResult};
use super::insert::{Insert, Undo};
use super::insert_size::{MAX_PLACEHOLDERS, PLACEHOLDER_BYTES, Sending};
use super::json::Parser;
use super::load_file::LoadFile;
use super::method::{Method, suits_bulk};
use super::payload::{Payload, Sent, Statement, encode, send};
use super::row_buffer::{Limit, RowBuffer, Rows, ValueChecks};
use super::session::{Purpose, Session};
use super::types::is_timestamp;
use crate::connector::{OnConflict, RowSource, TableKind, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Type;

/// The round trip is the fastest of this many pings.
const PINGS: usize = 3;

/// Galera can commit in the middle of `LOAD DATA`.
const SPLITS_LOADS: &str = "SHOW VARIABLES LIKE 'wsrep_load_data_splitting'";

/// The server does not say which row broke a foreign key or a check, or has no partition.
const NAMES_NO_ROW: [u16; 5] = [1216, 1452, 1526, 3819, 4025];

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
        let first = buffer.next(self.limit(insert, &method), &mut self.insert_sizer).await?;
        let mut next = Statement::of(write, first, &method, is_mariadb);
        // The first statement goes alone, because the server may decline the method.
        let mut is_accepted = false;
        while let Some(Statement { payload, rows }) = next? {
            let payload = match payload {
                Payload::Bulk(values) if is_accepted && rows.is_full && self.can_pipeline(insert, &method) => {
                    next = self.send_pipelined(insert, (values, rows), &mut buffer, written).await?;
                    continue;
                }
                payload => payload,
            };
            let (limit, started) = (self.limit(insert, &method), Instant::now());
            let is_bulk = !matches!(payload, Payload::Placeholders(_));
            let is_suited = !matches!(payload, Payload::Unsuited);
            // The next statement is put together while the server works on this one. The source's error has to wait
            // for the server's answer, since an exchange that is dropped can leave the connection unusable.
            let gathering = async {
                let rows = buffer.next(limit, &mut self.insert_sizer).await;
                Ok(rows.and_then(|rows| Statement::of(write, rows, &method, is_mariadb)))
            };
            let sending = async {
                send(&mut self.client, insert, &method, payload, rows.count).await.map(|sent| (sent, started.elapsed()))
            };
            let ((sent, took), gathered) = match futures::try_join!(sending, gathering) {
                Ok(both) => both,
                Err(failure) => return Err(self.locate_failure(insert, rows, is_bulk, failure).await),
            };
            next = gathered;
            match sent {
                Sent::Stored { skipped } => {
                    written.skipped += skipped;
                    written.written += rows.count as u64 - skipped;
                    is_accepted = true;
                    if rows.is_full && write.options.batch_rows.is_none() {
                        let sending = match is_bulk {
                            true if self.can_pipeline(insert, &method) => Sending::Pipelined,
                            true => Sending::Bulk,
                            false => Sending::Placeholders,
                        };
                        self.adjust_statement_size(took, sending).await?;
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

    /// Adds the refused row's number. If the server names none, this sends the statement's rows again, in halves. The
    /// caller takes back those that are stored on the way.
    pub async fn locate_failure(
        &mut self,
        insert: &mut Insert<'_>,
        rows: Rows,
        is_bulk: bool,
        mut refusal: MySqlError,
    ) -> MySqlError {
        let method = if is_bulk { Method::Bulk } else { Method::Placeholders };
        let mut refused = (rows.first, rows.count);
        let mut suspects = rows;
        // A row is named only once it has been refused alone. A later statement may have stored its parent.
        while insert.finds_refused_row && refusal.has_number(&NAMES_NO_ROW) && refused.1 > 1 && suspects.count > 0 {
            let half = suspects.slice(0..suspects.count.div_ceil(2));
            let Ok(payload) = encode(insert.write, &half, &method, self.flavor.mariadb) else { break };
            match send(&mut self.client, insert, &method, payload, half.count).await {
                Ok(Sent::Stored { .. }) => suspects = suspects.slice(half.count..suspects.count),
                Ok(Sent::Declined) => break,
                // A good row can collide with one of a later statement.
                Err(failure) if failure.error.kind() == Kind::BadRow && !failure.has_number(&NAMES_NO_ROW) => break,
                Err(failure) => (refused, suspects, refusal) = ((half.first, half.count), half, failure),
            }
        }
        insert.locate_error(refusal, refused.0, refused.1)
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

    pub fn limit(&self, insert: &Insert<'_>, method: &Method) -> Limit {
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

    async fn adjust_statement_size(&mut self, took: Duration, sending: Sending) -> MySqlResult<()> {
        if self.insert_sizer.round_trip.is_none() {
            let mut least = Duration::MAX;
            for _ in 0..PINGS {
                let started = Instant::now();
                self.client.ping().await?;
                least = least.min(started.elapsed());
            }
            self.insert_sizer.round_trip = Some(least);
        }
        self.insert_sizer.adjust(took, sending);
        Ok(())
    }
}

fn purpose(write: &Write) -> Purpose {
    Purpose::Write { has_timestamps: write.targets().any(is_timestamp) }
}
