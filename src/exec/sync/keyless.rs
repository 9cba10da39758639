//! Repairs a table that has no key. One of two equal rows cannot be named there, so a table with rows to delete is written
//! again, in one transaction.

use super::Changes;
use super::compare::Drift;
use super::write::{TRIGGER_HINT, TableWriter};
use crate::connector::{ALL_ROWS, KeyAccess, Lease, RowSink, RowSource, Spool};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::digest::{Digester, TableDigest};

/// It is not retried, because an insert whose commit is unknown could not be told from one that is still to do.
pub async fn repair(writer: &TableWriter<'_>, drift: &mut Drift, context: &Context) -> Result<Changes> {
    let changes =
        Changes { inserted: drift.missing_rows.len(), updated: 0, deleted: std::mem::take(&mut drift.extra_rows) };
    if changes == Changes::default() {
        return Ok(changes);
    }
    let (plan, right) = (writer.plan(), writer.right());
    let mut rows = Spool::new()?;
    if changes.deleted == 0 {
        drift.missing_rows.batches().try_for_each(|batch| rows.push(&batch?.0))?;
    } else if let Some(key) = plan.referrers.first() {
        let error = Error::failed(format_args!(
            "{} has no key, so SYNC would write it again, but {} refers to it",
            key.parent, key.table
        ));
        return Err(right.link.with_link_name(error.with_hint("name the columns that identify a row, with KEY (…)")));
    } else {
        context.notice(format!("{} has no key, so its rows are deleted and written again", right.table.path));
        context.stop.or(plan.comparison.sides[0].source.read(&mut rows)).await?;
    }
    drift.missing_rows = drift.missing_rows.empty_copy();
    let mut connection = writer.begin().await?;
    let outcome = context.stop.or(write(writer, changes.deleted > 0, rows, &mut connection)).await;
    writer.end(connection, outcome.map(|()| changes)).await
}

/// The table's digest has to end as that of the rows that stay, and the rows that are written.
async fn write(writer: &TableWriter<'_>, is_rewrite: bool, rows: Spool, connection: &mut Lease) -> Result<()> {
    let (plan, right) = (writer.plan(), writer.right());
    let cells: Vec<_> = (0..right.columns.len()).collect();
    let digester = |side: usize| Digester {
        encoder: writer.lookup.encoders(cells.iter().copied()).into_iter().nth(side),
        cells: &cells,
        digest: TableDigest::default(),
        out: None,
    };
    let (mut before, mut written, mut after) = (digester(1), digester(0), digester(1));
    if is_rewrite {
        connection
            .execute(&right.link.renderer().delete(&right.table.path, ALL_ROWS, &KeyAccess::default(), None))
            .await?;
    } else {
        connection.read(&right.read_keys(ALL_ROWS), &mut before).await?;
    }
    let mut rows = rows.replay()?;
    while let Some(batch) = rows.next().await? {
        written.rows(batch.clone()).await?;
        let converted = writer.convert(batch, |_| "a row".to_owned())?;
        connection.write(&plan.insert.write, &mut vec![converted].into_iter()).await?;
    }
    connection.read(&right.read_keys(ALL_ROWS), &mut after).await?;
    before.digest += written.digest;
    if after.digest == before.digest {
        return Ok(());
    }
    let error =
        Error::new(Kind::CheckFailed, format_args!("a row differs after it was written to {}", right.table.path));
    Err(right.link.with_link_name(error.with_hint(TRIGGER_HINT)))
}
