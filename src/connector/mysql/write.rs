//! Writes rows with prepared multi-row `INSERT`s.

use std::time::{Duration, Instant};

use super::client::Client;
use super::ddl::PADDED_KEY;
use super::failure::{DUPLICATE_KEY, MySqlResult};
use super::insert::{Insert, Undo};
use super::insert_size::MAX_PLACEHOLDERS;
use super::json::Parser;
use super::row_buffer::{BoundRows, RowBuffer, ValueChecks};
use super::session::{Purpose, Session};
use super::types::is_timestamp;
use crate::connector::{OnConflict, RowSource, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Type;

/// The round trip is the fastest of this many pings.
const PINGS: usize = 3;

/// The outcome of one statement.
struct Sent {
    skipped: u64,
    took: Duration,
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
        Ok(WritePlan { sql: self.insert_for(write, Undo::ByCaller)?.sql(1).to_string(), notices })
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
        // This may look at the catalog, under other settings than the write's.
        let padded_keys = self.padded_keys(write).await?;
        self.apply_settings(purpose(write)).await?;
        let checks = ValueChecks { json_parser: self.find_json_parser(write).await?, padded_keys };
        let mut buffer = RowBuffer::new(write, rows, self.max_packet, self.flavor, checks);
        let mut next = buffer.next(self.statement_rows(&insert), &mut self.insert_sizer).await;
        while let Some(bound) = next? {
            let count = bound.rows;
            let full = self.statement_rows(&insert);
            // The next statement is put together while the server works on this one. The source's error has to wait
            // for the server's answer, since an exchange that is dropped leaves the connection unusable.
            let gathering = async { Ok(buffer.next(full, &mut self.insert_sizer).await) };
            let (sent, gathered) = futures::try_join!(send(&mut self.client, &mut insert, bound), gathering)
                .map_err(|failure| insert.locate_error(failure, written.written + written.skipped, count))?;
            next = gathered;
            written.skipped += sent.skipped;
            written.written += count as u64 - sent.skipped;
            if count == full && write.options.batch_rows.is_none() {
                self.adjust_statement_size(sent.took).await?;
            }
        }
        Ok(())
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

    fn statement_rows(&self, insert: &Insert<'_>) -> usize {
        let width = insert.write.columns.len().max(1);
        let wanted = insert.write.options.batch_rows.unwrap_or(self.insert_sizer.placeholders() / width);
        // The statement's text has to fit in a packet too, at two bytes a placeholder.
        let placeholders = MAX_PLACEHOLDERS.min(self.max_packet / 8);
        wanted.min(placeholders / width).min(insert.max_ignore_rows.unwrap_or(usize::MAX)).max(1)
    }

    async fn adjust_statement_size(&mut self, took: Duration) -> MySqlResult<()> {
        if self.insert_sizer.round_trip.is_none() {
            let mut least = Duration::MAX;
            for _ in 0..PINGS {
                let started = Instant::now();
                self.client.ping().await?;
                least = least.min(started.elapsed());
            }
            self.insert_sizer.round_trip = Some(least);
        }
        self.insert_sizer.adjust(took);
        Ok(())
    }
}

async fn send(client: &mut Client, insert: &mut Insert<'_>, bound: BoundRows) -> MySqlResult<Sent> {
    let rows = bound.rows as u64;
    let started = Instant::now();
    let changed = client.execute_with(insert.sql(bound.rows), bound.arguments).await?;
    let skipped = if insert.write.options.on_conflict == OnConflict::Ignore { rows.saturating_sub(changed) } else { 0 };
    if insert.may_warn() {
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
    Ok(Sent { skipped, took: started.elapsed() })
}

fn purpose(write: &Write) -> Purpose {
    Purpose::Write { has_timestamps: write.targets().any(is_timestamp) }
}
