//! The rows of one transaction on their way from the queue to a writer: paced, converted, and counted.

use std::collections::VecDeque;
use std::time::Instant;

use async_trait::async_trait;

use super::Context;
use super::meter::{TimeSpent, Traffic};
use super::pace::Pace;
use super::queue::{Item, Queue};
use super::rejects::{Rejected, Rejects, row_json};
use crate::connector::RowSource;
use crate::error::{Error, Kind, Result};
use crate::plan::Target;
use crate::value::{Batch, Transform, Value};

/// A key in a message is cut to this many characters.
const KEY_SHOWN: usize = 60;

/// What the channels of a transfer share.
pub struct Shared {
    pub context: Context,
    pub pace: Pace,
    pub rejects: Rejects,
}

impl Shared {
    /// `first_row` is how many rows of the source came before these.
    pub fn transform(
        &self,
        transform: Option<&Transform>,
        batch: &mut Batch,
        first_row: u64,
        rejected: &mut Rejected,
    ) -> Result<Traffic> {
        let bytes = batch.payload() as u64;
        let Some(transform) = transform else { return Ok(Traffic { bytes, ..Traffic::default() }) };
        let losses = transform.apply(batch);
        for refusal in &losses.refusals {
            let number = first_row + refusal.row as u64 + 1;
            let place = refusal.values.origin(0).unwrap_or_else(|| format!("row {number}"));
            let error = Error::new(Kind::BadRow, format_args!("{place}: {}", refusal.reason));
            self.rejects.add(rejected, error, row_json(transform.input(), refusal.values.row(0)), &self.context)?;
        }
        Ok(Traffic { bytes, dropped: losses.dropped, refused: losses.refusals.len() as u64 })
    }
}

pub struct Intake<'a> {
    pub queue: Queue,
    target: &'a Target,
    shared: &'a Shared,
    pieces: VecDeque<Batch>,
    /// The rows of the source that came before these.
    first_row: u64,
    pub read: u64,
    pub rejected: Rejected,
    pub time: TimeSpent,
    pub traffic: Traffic,
    /// The key of a row that was written.
    pub witness: Option<Batch>,
}

impl<'a> Intake<'a> {
    pub fn new(queue: Queue, target: &'a Target, shared: &'a Shared, first_row: u64) -> Self {
        let (rejected, time, traffic) = Default::default();
        Self {
            queue,
            target,
            shared,
            pieces: VecDeque::new(),
            first_row,
            read: 0,
            rejected,
            time,
            traffic,
            witness: None,
        }
    }

    pub fn reject(&mut self, error: Error, rows: &Batch, row: usize) -> Result<()> {
        let names = self.target.write.targets().map(|column| column.name.as_str());
        let error = self.target.link.with_link_name(rows.origin(row).into_iter().fold(error, Error::context));
        self.shared.rejects.add(&mut self.rejected, error, row_json(names, rows.row(row)), &self.shared.context)
    }

    /// Names a row by its key, or else by its first column.
    pub fn label(&self, rows: &Batch, row: usize) -> String {
        let Target { write, key, .. } = self.target;
        let cell = |at: &usize| {
            let name = &write.table.columns[write.columns[*at]].column.name;
            match rows.get(row, *at) {
                Value::Null => format!("{name} = NULL"),
                value => format!("{name} = {}", value.to_text().chars().take(KEY_SHOWN).collect::<String>()),
            }
        };
        key.as_deref().unwrap_or(&[0]).iter().map(cell).collect::<Vec<_>>().join(", ")
    }

    /// Counted from 1, for a row that is counted from 0 among this transaction's.
    pub fn row_number(&self, row: u64) -> u64 {
        self.first_row + row + 1
    }

    /// Remembers one of these written rows, by which to tell later whether they were committed.
    pub fn note_written(&mut self, rows: &Batch) {
        let Some(key) = self.target.key.as_ref().filter(|_| self.witness.is_none()) else { return };
        let whole = (0..rows.len()).find(|row| key.iter().all(|at| !rows.get(*row, *at).is_null()));
        self.witness = whole.map(|row| rows.select_rows([row]).select_columns(key));
    }

    /// The next rows that fit the destination.
    pub async fn converted(&mut self) -> Result<Option<Batch>> {
        while let Some(mut batch) = self.piece().await? {
            let started = Instant::now();
            self.shared.pace.admit(batch.len(), batch.payload(), &self.shared.context).await;
            let admitted = Instant::now();
            let before = self.count(batch.len() as u64);
            let Target { transform, .. } = self.target;
            self.traffic +=
                self.shared.transform(transform.as_ref(), &mut batch, self.first_row + before, &mut self.rejected)?;
            if let Some(projection) = &self.target.projection {
                batch = batch.select_columns(projection);
            }
            self.target.coercion.apply(&mut batch);
            for refusal in self.target.conversion.apply(&mut batch) {
                let (number, label) = (self.row_number(before + refusal.row as u64), self.label(&refusal.values, 0));
                let error = Error::new(Kind::BadRow, format_args!("row {number} ({label}): {}", refusal.reason));
                self.reject(error, &refusal.values, 0)?;
            }
            self.time.throttled += admitted - started;
            self.time.converting += admitted.elapsed();
            if !batch.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// Returns the number of rows before these.
    fn count(&mut self, rows: u64) -> u64 {
        self.shared.context.meter.advance(rows);
        self.read += rows;
        self.read - rows
    }

    async fn piece(&mut self) -> Result<Option<Batch>> {
        while self.pieces.is_empty() {
            let started = Instant::now();
            let item = self.queue.next().await?;
            self.time.waiting_for_rows += started.elapsed();
            match item {
                None => break,
                Some(Item::Bad(error, record)) => {
                    self.count(1);
                    self.shared.rejects.add(&mut self.rejected, error, record.into(), &self.shared.context)?;
                }
                Some(Item::Rows(batch)) => {
                    let rows = self.shared.pace.piece_rows(&batch);
                    self.pieces.extend(batch.split(rows));
                }
            }
        }
        Ok(self.pieces.pop_front())
    }
}

/// For a write that either takes every row or fails.
#[async_trait]
impl RowSource for Intake<'_> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        let batch = self.converted().await?;
        if let Some(batch) = &batch {
            self.note_written(batch);
        }
        Ok(batch)
    }

    fn notice(&mut self, text: &str) {
        self.shared.context.notice(text);
    }

    fn wants_refused_row(&self) -> bool {
        true
    }
}
