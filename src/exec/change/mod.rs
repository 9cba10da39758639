//! Runs an `UPDATE` or `DELETE` by keys, in one transaction or in chunks.

mod candidates;
mod checkpoint;
mod chunks;
mod locked;
mod transaction;

use self::candidates::Candidates;
use self::transaction::ChangeTransaction;
use super::context::Context;
use crate::error::{Kind, Result};
use crate::journal::Counts;
use crate::plan::{Change, ChangeTarget, Method};

/// Sets `in_doubt` if the one transaction of an unchunked statement may or may not have committed.
pub async fn change(plan: &Change, context: &Context, in_doubt: &mut bool) -> Result<()> {
    context.meter.start(None);
    let (Method::Engine(engine), None) = (&plan.method, plan.chunk_rows) else {
        return chunks::run(plan, context).await;
    };
    let mut candidates = Candidates::find(engine, None, context).await?;
    let mut transaction = ChangeTransaction::new(&plan.target.link);
    let working = async {
        transaction.begin(None).await?;
        locked::change_rows(&plan.target, engine, &mut candidates, &mut transaction, context).await
    };
    let outcome = context.stop.or(working).await;
    let rows = transaction.roll_back_on_error(outcome).await?;
    let committed = transaction.commit().await;
    *in_doubt = committed.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected);
    committed?;
    context.meter.advance(rows);
    context.meter.commit(counts(&plan.target, rows));
    Ok(())
}

fn counts(target: &ChangeTarget, rows: u64) -> Counts {
    if target.is_delete() {
        Counts { rows_read: rows, rows_deleted: rows, ..Counts::default() }
    } else {
        Counts { rows_read: rows, rows_written: rows, ..Counts::default() }
    }
}
