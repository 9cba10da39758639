//! Writes a queue's rows inside a transaction that the caller has opened, and will end.

use std::time::Instant;

use async_trait::async_trait;

use super::destination::check_unaltered;
use super::intake::{Intake, Shared};
use super::meter::TimeSpent;
use super::queue::Queue;
use super::rejects::Rejected;
use crate::connector::{Lease, RowSource, Transaction, Write, Written};
use crate::error::{Error, Kind, Result};
use crate::journal::Counts;
use crate::plan::Target;
use crate::value::Batch;

/// Savepoint 0 is for a whole transfer inside the user's transaction.
const TRIAL: u8 = 1;

/// Rows that are written, and not yet committed.
pub struct Pumped {
    pub counts: Counts,
    pub rejected: Rejected,
    /// A unique key of one written row.
    pub witness: Option<Batch>,
}

/// `first_row` is how many rows of the source came before the queue's, for messages.
pub async fn pump(
    queue: Queue,
    writer: &mut Lease,
    target: &Target,
    shared: &Shared,
    first_row: u64,
) -> Result<Pumped> {
    let started = Instant::now();
    let mut intake = Intake::new(queue, target, shared, first_row);
    let writing = async {
        // What is written to such a table cannot be taken back.
        if !target.write.table.transactional {
            check_unaltered(writer, target).await?;
        }
        let written = if shared.rejects.must_sift() {
            write_what_fits(&mut intake, writer, target).await?
        } else {
            writer.write(&target.write, &mut intake).await.map_err(|error| match error.row() {
                Some(row) => error.context(format_args!("row {}", intake.row_number(row))),
                None => error,
            })?
        };
        if intake.read > 0 {
            check_unaltered(writer, target).await?;
        }
        Ok(written)
    };
    let outcome = shared.context.stop.or(writing).await;
    let Intake { queue, read, mut rejected, time, traffic, witness, .. } = intake;
    queue.close().await;
    shared.context.meter.spend(TimeSpent { total: started.elapsed(), ..time });
    let outcome = outcome.and_then(|Written { written, skipped }| {
        account(read, Written { written, skipped: skipped + traffic.dropped }, rejected.count)
    });
    match outcome {
        Ok(counts) => {
            shared.context.meter.add_traffic(traffic);
            Ok(Pumped { counts, rejected, witness })
        }
        Err(error) => {
            shared.context.meter.retreat(read);
            if error.kind() == Kind::Failed {
                shared.rejects.keep(&mut rejected)?;
            }
            Err(error)
        }
    }
}

fn account(read: u64, Written { written, skipped }: Written, rejected: u64) -> Result<Counts> {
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

/// Finds the rows that the server refuses by halving each batch that it refuses.
async fn write_what_fits(intake: &mut Intake<'_>, writer: &mut Lease, target: &Target) -> Result<Written> {
    // Where a failed write can neither be undone nor safely repeated, each row has to go alone.
    let undoable = target.write.table.transactional;
    let most_rows = if undoable || target.is_repeatable() { usize::MAX } else { 1 };
    let mut total = Written::default();
    while let Some(batch) = intake.converted().await? {
        let mut waiting: Vec<Batch> = batch.split(most_rows).into_iter().rev().collect();
        while let Some(rows) = waiting.pop() {
            match try_write(Trial(Some(rows.clone()), intake), writer, &target.write).await? {
                Ok(Written { written, skipped }) => {
                    total = Written { written: total.written + written, skipped: total.skipped + skipped };
                    intake.note_written(&rows);
                }
                Err(error) if rows.len() == 1 => {
                    let error = error.context(format_args!("row ({})", intake.label(&rows, 0)));
                    intake.reject(error, &rows, 0)?;
                }
                Err(_) => {
                    let half = rows.len().div_ceil(2);
                    waiting.extend(rows.split(half).into_iter().rev());
                }
            }
        }
    }
    Ok(total)
}

/// One batch, on behalf of the intake that it came from.
struct Trial<'a>(Option<Batch>, &'a mut dyn RowSource);

#[async_trait]
impl RowSource for Trial<'_> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.0.take())
    }

    fn notice(&mut self, text: &str) {
        self.1.notice(text);
    }
}

/// The inner error is a refused row, after which the transaction is as it was.
async fn try_write(mut rows: Trial<'_>, writer: &mut Lease, write: &Write) -> Result<Result<Written>> {
    writer.control(Transaction::Savepoint(TRIAL)).await?;
    match writer.write(write, &mut rows).await {
        Ok(written) => writer.control(Transaction::Release(TRIAL)).await.map(|()| Ok(written)),
        Err(error) if error.kind() == Kind::BadRow => {
            writer.control(Transaction::RollbackTo(TRIAL)).await.map(|()| Err(error))
        }
        Err(error) => Err(error),
    }
}
