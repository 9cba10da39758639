//! The rows that an `UPDATE` or `DELETE` has locked, in the place of their table.

use std::sync::Arc;

use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::stream_table::{Batches, RowStream, Wanted};
use crate::connector::{Replay, RowSource};
use crate::error::Error;
use crate::mapping::Packer;
use crate::value::Column;

pub const LOCKED_ROWS: &str = "locked rows";
/// They are planned as few, so that a join sends their keys to the other side's server.
const ASSUMED_ROWS: usize = 100;

/// The caller puts the rows here before each run of the query.
pub type Slot = Arc<Mutex<Option<Replay>>>;

pub struct LockedRows {
    pub columns: Vec<Column>,
    pub slot: Slot,
}

impl RowStream for LockedRows {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn estimated_rows(&self) -> usize {
        ASSUMED_ROWS
    }

    fn describe(&self, wanted: &Wanted) -> String {
        let names: Vec<_> = wanted.columns.iter().map(|at| self.columns[*at].name.as_str()).collect();
        format!("Read the locked rows: {}", names.join(", "))
    }

    fn start(&self, wanted: &Wanted, packer: Packer, metrics: BaselineMetrics) -> Batches {
        let slot = self.slot.clone();
        let packer = packer.picking(wanted.columns.clone());
        let opening = async move {
            let mut rows = slot.lock_owned().await;
            rows.as_mut().ok_or_else(|| Error::failed("no rows are locked"))?.rewind()?;
            Ok::<_, Error>(stream::try_unfold((rows, packer, metrics), |(mut rows, packer, metrics)| async move {
                let Some(replay) = rows.as_mut() else { return Ok::<_, Error>(None) };
                let Some(batch) = replay.next().await? else { return Ok(None) };
                metrics.record_output(batch.len());
                Ok(Some((packer.pack(batch)?, (rows, packer, metrics))))
            }))
        };
        stream::once(opening).try_flatten().err_into().boxed()
    }
}
