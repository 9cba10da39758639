//! Finds a table's drift, and refuses deletes that look like a mistake. It writes nothing.

use std::sync::Arc;

use super::key_list::KeyList;
use super::write::TableWriter;
use crate::connector::Role;
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::retry::retrying;
use crate::exec::verify::{DifferenceSink, Findings, Found, Store, compare_into};
use crate::plan::Allowance;
use crate::value::{Batch, Column, Conversion, Value};

const DEFAULT_BATCH_KEYS: u64 = 1_000;
/// Without `max_deletes`, this many rows may be deleted, or half of them if that is more.
const ALWAYS_ALLOWED_DELETES: u64 = 100;

pub struct Drift {
    /// The keys of the rows to delete.
    pub extra: KeyList,
    /// The keys of the rows to insert or update.
    pub differing: KeyList,
    /// For a table without a key: the rows that the right lacks, and the number of those that only it has.
    pub missing_rows: KeyList,
    pub extra_rows: u64,
}

struct Collector {
    drift: Drift,
    /// Gives the left's key as the right would store it, and the right's as the left would.
    conversions: [Conversion; 2],
    key_width: usize,
    table: String,
}

impl DifferenceSink for Collector {
    fn add(&mut self, _kind: usize, rows: [Option<Found>; 2]) -> Result<()> {
        let bytes = rows.iter().flatten().map(|row| row.bytes).max().unwrap_or(0);
        if self.key_width == 0 {
            self.drift.extra_rows += u64::from(rows[1].is_some());
            return rows[0].as_ref().map_or(Ok(()), |row| self.drift.missing_rows.push(row.cells.row(0), bytes));
        }
        if rows.iter().flatten().any(|row| row.cells.row(0).any(Value::is_null)) {
            return Err(Error::failed(format_args!("a row of {} that differs has NULL in its key", self.table))
                .with_hint("choose columns without NULLs, with KEY (…)"));
        }
        let is_extra = rows[0].is_none();
        let keys = match rows.map(|row| row.map(|row| row.cells)) {
            [Some(left), Some(right)] => [left, right],
            [Some(left), None] => [left.clone(), self.convert(0, left)],
            [None, Some(right)] => [self.convert(1, right.clone()), right],
            [None, None] => return Ok(()),
        };
        let list = if is_extra { &mut self.drift.extra } else { &mut self.drift.differing };
        list.push(keys.iter().flat_map(|key| key.row(0)), bytes)
    }
}

impl Collector {
    fn convert(&self, from: usize, mut key: Batch) -> Batch {
        self.conversions[from].apply(&mut key);
        if key.is_empty() {
            key.push_row(vec![Value::Null; self.key_width]);
        }
        key
    }
}

pub async fn find_drift(writer: &TableWriter<'_>, store: &Arc<Store>, context: &Context) -> Result<Drift> {
    let (plan, options) = (writer.plan(), writer.options);
    let max_keys =
        options.chunk_rows.unwrap_or(DEFAULT_BATCH_KEYS).min(options.max_rows_per_second.unwrap_or(u64::MAX)) as usize;
    let key_columns = |side: usize| -> Vec<Column> {
        plan.key.iter().map(|cell| Column { nullable: false, ..plan.sides[side].column(*cell).clone() }).collect()
    };
    let (left, right) = (key_columns(0), key_columns(1));
    let attempt = || {
        let keys = || KeyList::new(store, 2 * plan.key.len(), max_keys);
        let missing_rows = KeyList::new(store, plan.sides[0].columns.len(), max_keys);
        let collector = Collector {
            drift: Drift { extra: keys(), differing: keys(), missing_rows, extra_rows: 0 },
            conversions: [
                Conversion::new(&left, &right, &[], options.leniency),
                Conversion::new(&right, &left, &[], Default::default()),
            ],
            key_width: plan.key.len(),
            table: plan.sides[0].table.path.to_string(),
        };
        compare_into(&plan.comparison, collector, context)
    };
    let (findings, Collector { mut drift, .. }) = retrying(context, attempt).await?;
    let deletes = confirm_extra_rows(writer, &mut drift, context).await?;
    if deletes > 0 {
        check_deletes(writer, &drift, deletes, &findings, context).await?;
    }
    [&mut drift.extra, &mut drift.differing, &mut drift.missing_rows].into_iter().try_for_each(KeyList::flush)?;
    Ok(drift)
}

/// Looks each extra key up on the left, without the condition. A row that is found has only left the window, or has just
/// arrived, and is not to be deleted. Returns the number of rows that are.
async fn confirm_extra_rows(writer: &TableWriter<'_>, drift: &mut Drift, context: &Context) -> Result<u64> {
    let keeps_rows = writer.options.sync.keeps_extra_rows;
    let empty = drift.extra.empty_copy();
    let suspects = std::mem::replace(&mut drift.extra, empty);
    if keeps_rows {
        drift.extra_rows = 0;
    }
    for batch in suspects.batches() {
        let (keys, bytes) = batch?;
        let found = retrying(context, || writer.lookup.left_rows(&keys)).await?;
        for (row, key) in writer.lookup.canonical(&keys).iter().enumerate() {
            if found.by_key.contains_key(key) {
                drift.differing.push(keys.row(row), bytes / keys.len())?;
            } else if !keeps_rows {
                drift.extra.push(keys.row(row), bytes / keys.len())?;
            }
        }
    }
    Ok(drift.extra.len() + drift.extra_rows)
}

async fn check_deletes(
    writer: &TableWriter<'_>,
    drift: &Drift,
    deletes: u64,
    findings: &Findings,
    context: &Context,
) -> Result<()> {
    let [left, right] = &writer.plan().sides;
    let rows = findings.equal + findings.counts[1] + findings.counts[2];
    let allowed = match writer.options.sync.max_deletes {
        None => (rows / 2).max(ALWAYS_ALLOWED_DELETES),
        Some(Allowance::None) => 0,
        Some(Allowance::Rows(count)) => count,
        Some(Allowance::Percent(share)) => (rows as f64 * share / 100.0) as u64,
    };
    if deletes > allowed {
        let path = &right.table.path;
        let message = format!(
            "nothing was written: SYNC would delete {deletes} of {rows} rows of {path}, and max_deletes allows {allowed}"
        );
        let hint = format!(
            "check that the source is on the left. If the deletes are right, add OPTIONS (max_deletes = {deletes})"
        );
        return Err(right.link.with_link_name(Error::new(Kind::CheckFailed, message).with_hint(hint)));
    }
    let hazards =
        retrying(context, || async { left.link.main().await?.current_hazards(&left.table, Role::Destination).await })
            .await?;
    if hazards.has_row_policies {
        let error = Error::failed(format_args!(
            "nothing was written: row security may hide rows of {}, which SYNC would delete",
            left.table.path
        ));
        return Err(left
            .link
            .with_link_name(error.with_hint("use an account that sees every row, or add OPTIONS (deletes = false)")));
    }
    for batch in drift.extra.batches() {
        let (keys, _) = batch?;
        retrying(context, || writer.refuse_outside_cascades(&keys)).await?;
    }
    Ok(())
}
