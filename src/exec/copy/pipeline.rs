//! The rows of one transaction on their way from the queue to the destination: throttled, converted and counted.

use std::collections::VecDeque;
use std::time::Instant;

use async_trait::async_trait;

use super::job::CopyJob;
use crate::connector::{RowSource, Written};
use crate::error::{Error, Kind, Result};
use crate::exec::destination::{ChunkRows, WriteMode};
use crate::exec::meter::{TimeSpent, Traffic};
use crate::exec::queue::{Item, Queue};
use crate::exec::rejects::{Rejected, row_json};
use crate::exec::row_label::row_label;
use crate::journal::Counts;
use crate::value::{Batch, Refusal};

pub struct Pipeline<'a> {
    job: &'a CopyJob,
    mode: WriteMode,
    pub queue: Queue,
    /// A rate limit cuts each batch into pieces.
    pieces: VecDeque<Batch>,
    /// How many rows of the source come before this transaction's.
    first_row: u64,
    /// How many rows of this transaction come before the latest piece.
    piece_start: u64,
    pub rows_read: u64,
    pub rejected: Rejected,
    pub time: TimeSpent,
    pub traffic: Traffic,
}

impl<'a> Pipeline<'a> {
    pub fn new(job: &'a CopyJob, queue: Queue, first_row: u64) -> Self {
        Self {
            job,
            mode: job.write_mode(),
            queue,
            pieces: VecDeque::new(),
            first_row,
            piece_start: 0,
            rows_read: 0,
            rejected: Rejected::default(),
            time: TimeSpent::default(),
            traffic: Traffic::default(),
        }
    }

    /// Takes a row's position among those of this transaction, from 0. Returns its number in the source, from 1.
    pub fn row_number(&self, row: u64) -> u64 {
        self.first_row + row + 1
    }

    /// Checks that every row that was read is accounted for.
    pub fn counts(&self, written: Written) -> Result<Counts> {
        let read = self.rows_read;
        let skipped = written.skipped + self.traffic.dropped;
        let rejected = self.rejected.count;
        let written = written.written;
        if written + skipped + rejected != read {
            return Err(Error::failed(format_args!(
                "{read} rows were read, but {written} written, {skipped} skipped and {rejected} rejected"
            )));
        }
        Ok(Counts {
            rows_read: read,
            rows_written: written,
            rows_skipped: skipped,
            rows_rejected: rejected,
            rows_deleted: 0,
        })
    }

    async fn next_converted(&mut self) -> Result<Option<Batch>> {
        let CopyJob { context, throttle, mapping, .. } = self.job;
        while let Some(mut piece) = self.next_piece().await? {
            let started = Instant::now();
            throttle.admit(piece.len(), piece.payload(), context).await;
            let admitted = Instant::now();
            self.piece_start = self.rows_read;
            self.count(piece.len() as u64);
            self.transform(&mut piece)?;
            let (converted, refusals) = mapping.convert(piece);
            for refusal in &refusals {
                self.reject_unfit(refusal)?;
            }
            self.time.throttled += admitted - started;
            self.time.converting += admitted.elapsed();
            if !converted.is_empty() {
                return Ok(Some(converted));
            }
        }
        Ok(None)
    }

    async fn next_piece(&mut self) -> Result<Option<Batch>> {
        while self.pieces.is_empty() {
            let started = Instant::now();
            let item = self.queue.next().await?;
            self.time.waiting_for_rows += started.elapsed();
            match item {
                None => break,
                Some(Item::BadRecord(error, record)) => {
                    self.count(1);
                    self.add_rejected(error, record.into())?;
                }
                Some(Item::Rows(batch)) => {
                    let rows = self.job.throttle.piece_rows(&batch);
                    self.pieces.extend(batch.split(rows));
                }
            }
        }
        Ok(self.pieces.pop_front())
    }

    fn transform(&mut self, piece: &mut Batch) -> Result<()> {
        self.traffic.bytes += piece.payload() as u64;
        let Some(transform) = &self.job.mapping.transform else { return Ok(()) };
        let losses = transform.apply(piece);
        self.traffic.dropped += losses.dropped;
        self.traffic.refused += losses.refusals.len() as u64;
        for refusal in &losses.refusals {
            let number = self.row_number(self.piece_start + refusal.row as u64);
            let place = refusal.values.origin(0).unwrap_or_else(|| format!("row {number}"));
            let error = Error::new(Kind::BadRow, format_args!("{place}: {}", refusal.reason));
            self.add_rejected(error, row_json(transform.input(), &refusal.values, 0))?;
        }
        Ok(())
    }

    fn count(&mut self, rows: u64) {
        self.job.context.meter.advance(rows);
        self.rows_read += rows;
    }

    /// Names a row by its key, or else by its first column.
    fn label(&self, rows: &Batch, row: usize) -> String {
        let mapping = &self.job.mapping;
        row_label(&mapping.names, mapping.key.as_deref().unwrap_or(&[0]).iter().copied(), rows, row)
    }

    /// Adds the row's file and line, and the destination's link, to the error.
    fn reject_converted(&mut self, mut error: Error, rows: &Batch, row: usize) -> Result<()> {
        let mapping = &self.job.mapping;
        if let Some(origin) = rows.origin(row) {
            error = error.context(origin);
        }
        if let Some(link) = &mapping.link_name {
            error = error.on_link(link);
        }
        self.add_rejected(error, row_json(&mapping.names, rows, row))
    }

    fn add_rejected(&mut self, error: Error, row: serde_json::Value) -> Result<()> {
        self.job.rejects.add(&mut self.rejected, error, row, &self.job.context)
    }
}

#[async_trait]
impl RowSource for Pipeline<'_> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        let job = self.job;
        job.context.stop.or(self.next_converted()).await
    }

    fn notice(&mut self, text: &str) {
        self.job.context.notice(text);
    }

    fn wants_refused_row(&self) -> bool {
        true
    }
}

impl ChunkRows for Pipeline<'_> {
    fn mode(&self) -> WriteMode {
        self.mode
    }

    fn reject(&mut self, error: Error, rows: &Batch, row: usize) -> Result<()> {
        let error = error.context(format_args!("row ({})", self.label(rows, row)));
        self.reject_converted(error, rows, row)
    }

    fn reject_unfit(&mut self, refusal: &Refusal) -> Result<()> {
        let number = self.row_number(self.piece_start + refusal.row as u64);
        let label = self.label(&refusal.values, 0);
        let error = Error::new(Kind::BadRow, format_args!("row {number} ({label}): {}", refusal.reason));
        self.reject_converted(error, &refusal.values, 0)
    }
}
