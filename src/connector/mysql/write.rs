//! Writes rows with prepared multi-row `INSERT`s, sized to the round trip.

use std::time::{Duration, Instant};

use super::create::{self, PADDED_KEY};
use super::failure::{Attempt, DUPLICATE_KEY};
use super::insert::Insert;
use super::json::Parser;
use super::pending::{Parcel, Pending, Quirks, Remainders};
use super::session::{Purpose, Session};
use super::wire::Wire;
use crate::connector::{OnConflict, RowSource, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Type;

/// The fastest size where the round trip costs nothing. The server makes several passes over a statement's
/// placeholders, and more of them do not stay in its processor's cache.
const BASE_PLACEHOLDERS: usize = 3_500;
const MAX_PLACEHOLDERS: usize = 65_535;

/// Statements grow until they take this many round trips' time.
const WORK_PER_ROUND_TRIP: u32 = 8;
/// Below this, a slow answer says more about a busy machine than about the network.
const NOTICEABLE_LATENCY: Duration = Duration::from_micros(500);
const PINGS: usize = 3;

/// What a connection has learnt for its writes, mostly about the size of its statements.
#[derive(Default)]
pub struct Pace {
    round_trip: Option<Duration>,
    doublings: u8,
    remainders: Remainders,
    json_parser: Option<Parser>,
}

impl Session {
    pub fn plan_write(&self, write: &Write) -> Result<WritePlan> {
        if self.server.config.read_only {
            return Err(Error::failed(format_args!("cannot write to {}: the link is read-only", write.table.path)));
        }
        let mut notices = Vec::new();
        if !write.table.transactional {
            notices.push(format!("{} has no transactions, so a failure leaves the rows before it", write.table.path));
        }
        Ok(WritePlan { sql: self.insert_for(write)?.sql(1).to_string(), notices })
    }

    fn insert_for<'a>(&self, write: &'a Write) -> Result<Insert<'a>> {
        Insert::new(write, &self.rules(), self.settings_for(purpose(write)).max_error_count)
    }

    pub async fn insert_all(&mut self, write: &Write, rows: &mut dyn RowSource) -> Attempt<Written> {
        let mut insert = self.insert_for(write)?;
        self.settle_for(purpose(write)).await?;
        let quirks =
            Quirks { json_parser: self.json_parser(write).await?, padded_keys: self.padded_keys(write).await? };
        let mut pending = Pending::new(write, rows, self.max_packet, self.flavor, quirks);
        let mut written = Written::default();
        let mut next = pending.next(self.statement_rows(&insert), &mut self.pace.remainders).await;
        while let Some(parcel) = next? {
            let (count, full) = (parcel.rows, self.statement_rows(&insert));
            // The next statement is put together while the server works on this one. The source's error has to wait
            // for the server's answer, since an exchange that is dropped leaves the connection unusable.
            let gathering = async { Ok(pending.next(full, &mut self.pace.remainders).await) };
            let ((skipped, took), gathered) = futures::try_join!(send(&mut self.wire, &mut insert, parcel), gathering)
                .map_err(|failure| insert.locate(failure, written.written + written.skipped, count))?;
            next = gathered;
            written.skipped += skipped;
            written.written += count as u64 - skipped;
            if count == full && write.options.batch_rows.is_none() {
                self.adjust_pace(took).await?;
            }
        }
        Ok(written)
    }

    async fn json_parser(&mut self, write: &Write) -> Attempt<Option<Parser>> {
        if self.flavor.mariadb || write.targets().all(|column| column.ty != Type::Json) {
            return Ok(None);
        }
        if self.pace.json_parser.is_none() {
            let answer = self.wire.record(&Parser::probe()).await?.at(0).unwrap_or_default();
            self.pace.json_parser = Some(Parser::of_answer(&answer));
        }
        Ok(self.pace.json_parser)
    }

    /// The written key columns that xdb created for a source which tells `'a'` from `'a '`, where this server cannot.
    /// A plain insert needs no check, since it fails on the duplicate.
    async fn padded_keys(&mut self, write: &Write) -> Attempt<Vec<usize>> {
        let has_text = write.targets().any(|column| matches!(column.ty, Type::Text(_)));
        if write.options.on_conflict == OnConflict::Error || !create::always_pads(self.flavor) || !has_text {
            return Ok(Vec::new());
        }
        let sql = format!("SHOW FULL COLUMNS FROM {}", write.table.path.quoted(&self.rules()));
        let records = self.wire.records(&sql).await?;
        let marked = records.iter().filter(|record| record.text("Comment") == PADDED_KEY);
        let texts = || write.targets().map(|column| matches!(column.ty, Type::Text(_)).then_some(&column.name));
        Ok(marked.filter_map(|record| texts().position(|name| name == Some(&record.text("Field")))).collect())
    }

    fn statement_rows(&self, insert: &Insert<'_>) -> usize {
        let width = insert.write.columns.len().max(1);
        let wanted = insert.write.options.batch_rows.unwrap_or((BASE_PLACEHOLDERS << self.pace.doublings) / width);
        // The statement's text has to fit in a packet too, at two bytes a placeholder.
        let placeholders = MAX_PLACEHOLDERS.min(self.max_packet / 8);
        wanted.min(placeholders / width).min(insert.listed_rows.unwrap_or(usize::MAX)).max(1)
    }

    async fn adjust_pace(&mut self, took: Duration) -> Attempt<()> {
        if self.pace.round_trip.is_none() {
            let mut least = Duration::MAX;
            for _ in 0..PINGS {
                let started = Instant::now();
                self.wire.ping().await?;
                least = least.min(started.elapsed());
            }
            self.pace.round_trip = Some(least);
        }
        let Some(round_trip) = self.pace.round_trip.filter(|round_trip| *round_trip > NOTICEABLE_LATENCY) else {
            return Ok(());
        };
        // Several doublings at once, since each size on the way would have to be prepared.
        let mut work = took.saturating_sub(round_trip).max(round_trip / WORK_PER_ROUND_TRIP);
        while work < round_trip * WORK_PER_ROUND_TRIP && BASE_PLACEHOLDERS << self.pace.doublings < MAX_PLACEHOLDERS {
            (work, self.pace.doublings) = (work * 2, self.pace.doublings + 1);
        }
        Ok(())
    }
}

/// Returns how many of the rows were skipped, and how long the statement took.
async fn send(wire: &mut Wire, insert: &mut Insert<'_>, parcel: Parcel) -> Attempt<(u64, Duration)> {
    let (rows, started) = (parcel.rows as u64, Instant::now());
    let changed = wire.execute_with(insert.sql(parcel.rows), parcel.arguments).await?;
    let skipped = if insert.write.options.on_conflict == OnConflict::Ignore { rows.saturating_sub(changed) } else { 0 };
    if insert.may_warn() {
        let warnings = wire.warnings().await?;
        if let Some(complaint) = insert.complaint(&warnings) {
            return Err(complaint);
        }
        let duplicates = warnings.iter().filter(|warning| warning.number == DUPLICATE_KEY).count() as u64;
        if insert.listed_rows.is_some() && duplicates < skipped {
            return Err(Error::new(Kind::BadRow, "the server left out a row without naming a duplicate key").into());
        }
    }
    Ok((skipped, started.elapsed()))
}

fn purpose(write: &Write) -> Purpose {
    Purpose::Writing { instants: write.targets().any(|column| matches!(column.ty, Type::Instant { .. })) }
}
