//! Streams a query's rows into a file. Reading and encoding overlap, with a bounded queue between them.

use std::sync::Arc;

use super::Context;
use super::intake::Shared;
use super::pace::Pace;
use super::queue::{Item, Queue};
use super::rejects::{Rejected, Rejects, row_json};
use crate::error::{Error, Kind, Result};
use crate::files::FileWriter;
use crate::journal::Counts;
use crate::plan::Export;
use crate::value::{Batch, Refusal};

pub async fn export(plan: Export, context: &Context) -> Result<()> {
    let notices = plan.source.notices();
    notices.iter().for_each(|notice| context.notice(notice));
    let shared = Shared {
        context: context.clone(),
        pace: Pace::new(&plan.options, None),
        rejects: Rejects::new(&plan.options)?,
    };
    let writer = plan.destination.create()?;
    context.meter.start(plan.source.estimated_rows());
    let plan = Arc::new(plan);
    let reader = plan.clone();
    let mut queue = Queue::fill(context, |mut feed| async move { reader.source.read(&mut feed).await });
    let mut outflow =
        Outflow { plan: &plan, shared: &shared, counts: Counts::default(), rejected: Rejected::default() };
    let outcome = outflow.drain(&mut queue, writer).await;
    queue.close().await;
    let Outflow { counts, mut rejected, .. } = outflow;
    shared.rejects.keep(&mut rejected)?;
    let (writer, counts) = (outcome?, Counts { rows_rejected: rejected.count, ..counts });
    shared.rejects.check_total(counts)?;
    writer.publish().await?.iter().for_each(|notice| context.notice(notice));
    context.meter.commit(counts);
    Ok(())
}

struct Outflow<'a> {
    plan: &'a Export,
    shared: &'a Shared,
    counts: Counts,
    rejected: Rejected,
}

impl Outflow<'_> {
    /// A write is never dropped, so that a stop finds the draft here to delete.
    async fn drain(&mut self, queue: &mut Queue, mut writer: FileWriter) -> Result<FileWriter> {
        let Shared { context, pace, rejects } = self.shared;
        while let Some(item) = context.stop.or(queue.next()).await? {
            match item {
                Item::Bad(error, record) => {
                    self.counts.rows_read += 1;
                    rejects.add(&mut self.rejected, error, record.into(), context)?;
                }
                Item::Rows(batch) => {
                    let rows = pace.piece_rows(&batch);
                    for piece in batch.split(rows) {
                        writer = self.write(piece, writer).await?;
                    }
                }
            }
        }
        Ok(writer)
    }

    async fn write(&mut self, mut batch: Batch, writer: FileWriter) -> Result<FileWriter> {
        let Shared { context, pace, .. } = self.shared;
        let admitted = async {
            pace.admit(batch.len(), batch.payload(), context).await;
            Ok(())
        };
        context.stop.or(admitted).await?;
        let (before, rows) = (self.counts.rows_read, batch.len() as u64);
        self.counts.rows_read += rows;
        context.meter.advance(rows);
        let traffic =
            self.shared.transform(self.plan.source.transform.as_ref(), &mut batch, before, &mut self.rejected)?;
        context.meter.add_traffic(traffic);
        self.counts.rows_skipped += traffic.dropped;
        let kept = batch.len();
        let (writer, refusals) = writer.write(batch).await?;
        self.counts.rows_written += (kept - refusals.len()) as u64;
        refusals.iter().try_for_each(|refusal| self.reject(refusal, before))?;
        Ok(writer)
    }

    fn reject(&mut self, refusal: &Refusal, rows_before: u64) -> Result<()> {
        let (Refusal { row, reason, values }, columns) = (refusal, &self.plan.destination.columns);
        let label =
            || format!("row {} ({} = {})", rows_before + *row as u64 + 1, columns[0].name, values.get(0, 0).excerpt());
        let error = Error::new(Kind::BadRow, format_args!("{}: {reason}", values.origin(0).unwrap_or_else(label)));
        let row = row_json(columns.iter().map(|column| column.name.as_str()), values.row(0));
        self.shared.rejects.add(&mut self.rejected, error, row, &self.shared.context)
    }
}
