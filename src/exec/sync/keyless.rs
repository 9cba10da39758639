//! Repairs a table that has no key. One of two equal rows cannot be named there, so a table with rows to delete is written
//! again, in one transaction.

use super::Changes;
use super::compare::Drift;
use super::write::TableWriter;
use crate::connector::{ALL_ROWS, KeyAccess, Lease, RowSource, Spool};
use crate::error::{Error, Result};
use crate::exec::context::Context;

/// It is not retried, because an insert whose commit is unknown could not be told from one that is still to do.
pub async fn repair(writer: &TableWriter<'_>, drift: &mut Drift, context: &Context) -> Result<Changes> {
    let changes =
        Changes { inserted: drift.missing_rows.len(), updated: 0, deleted: std::mem::take(&mut drift.extra_rows) };
    if changes == Changes::default() {
        return Ok(changes);
    }
    let (plan, right) = (writer.plan(), writer.right());
    let mut rows = Spool::new()?;
    let mut delete = None;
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
        let condition = plan.condition.as_ref().map_or(ALL_ROWS.to_owned(), |condition| format!("({condition})"));
        delete = Some(right.link.renderer().delete(&right.table.path, &condition, &KeyAccess::default(), None));
    }
    drift.missing_rows = drift.missing_rows.empty_copy();
    let mut connection = writer.begin().await?;
    let outcome = context.stop.or(write(writer, delete, rows, &mut connection)).await;
    writer.end(connection, outcome.map(|()| changes)).await
}

async fn write(writer: &TableWriter<'_>, delete: Option<String>, rows: Spool, connection: &mut Lease) -> Result<()> {
    if let Some(sql) = delete {
        connection.execute(&sql).await?;
    }
    let mut rows = rows.replay()?;
    while let Some(batch) = rows.next().await? {
        let converted = writer.convert(batch, |_| "a row".to_owned())?;
        connection.write(&writer.plan().insert.write, &mut vec![converted].into_iter()).await?;
    }
    Ok(())
}
