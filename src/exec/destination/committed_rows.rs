//! Notices a table that somebody has emptied or replaced during a chunked transfer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::connector::{Link, OnConflict, ScanSource, TableKind, TableScan};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::retry::retrying;
use crate::journal::{Counts, Verdict};
use crate::plan::Target;
use crate::sync::lock;

/// This note holds a predicate for a row that the statement has committed and then seen, or `None` if no such row can be seen.
const FIRST_ROW: &str = "first_row";
const MAX_SAMPLE: usize = 128;

/// Tells whether the chunks that a transfer has committed are still in its destination, by looking for a sample of
/// their rows or, without a key, by counting.
pub struct CommittedRows {
    target: Arc<Target>,
    storage_version: Option<String>,
    has_first_row: AtomicBool,
    sample: Mutex<Sample>,
}

/// One row from each of some chunks, evenly spread over those that this process has committed.
#[derive(Default)]
struct Sample {
    predicates: Vec<String>,
    chunks: u64,
    /// How often every other row has been dropped to make room.
    halvings: u32,
}

impl Sample {
    fn offer(&mut self, predicate: &str) {
        if self.chunks.trailing_zeros() >= self.halvings {
            self.predicates.push(predicate.to_owned());
        }
        self.chunks += 1;
        if self.predicates.len() > MAX_SAMPLE {
            self.predicates = self.predicates.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
    }
}

impl CommittedRows {
    /// Call it once the meter has the counts of earlier processes. With [`Verdict::Skip`], their rows may be missing.
    pub async fn start(target: &Arc<Target>, verdict: Option<Verdict>, context: &Context) -> Result<Self> {
        let earlier = context.meter.committed();
        let storage_version = storage_version(target, context).await?;
        if earlier.rows_written > 0 && are_missing(target, earlier, context).await? {
            if verdict != Some(Verdict::Skip) {
                let hint = "run without --resume to copy all the rows again; if they were deleted on purpose, add --in-doubt skip";
                return Err(missing_rows(target, earlier).context("cannot resume").with_hint(hint));
            }
            context.notice(format!("continuing because of --in-doubt skip: {}", missing_rows(target, earlier)));
            context.step.save_note(FIRST_ROW, &None::<String>)?;
        }
        let has_first_row = earlier.rows_written > 0 && context.step.note::<Option<String>>(FIRST_ROW)?.is_some();
        Ok(Self {
            target: target.clone(),
            storage_version,
            has_first_row: has_first_row.into(),
            sample: Mutex::default(),
        })
    }

    /// `key` selects a row that has just been committed through `writer`.
    pub async fn remember(&self, key: &str, writer: &Arc<Link>, context: &Context) -> Result<()> {
        lock(&self.sample).offer(key);
        if self.has_first_row.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        // The account may only insert, or a trigger may have changed the key.
        let is_seen = context.stop.or(self.target.has_row(key, writer)).await;
        context.stop.check()?;
        context.step.save_note(FIRST_ROW, &is_seen.unwrap_or(false).then_some(key))
    }

    /// An application may delete rows as they arrive, so missing ones count only if the table may have been reset.
    pub async fn check_at_end(&self, context: &Context) -> Result<()> {
        let target = &self.target;
        let committed = context.meter.committed();
        if committed.rows_written > 0
            && storage_version(target, context).await? != self.storage_version
            && (are_missing(target, committed, context).await? || self.lacks_sample(context).await?)
        {
            return Err(missing_rows(target, committed)
                .with_hint("delete the rest of the rows that this statement copied, and run it again"));
        }
        Ok(())
    }

    /// One partition may have been emptied, or the table swapped for an older copy.
    async fn lacks_sample(&self, context: &Context) -> Result<bool> {
        if context.step.note::<Option<String>>(FIRST_ROW)?.flatten().is_none() {
            return Ok(false);
        }
        let predicates = std::mem::take(&mut lock(&self.sample).predicates);
        for predicate in &predicates {
            if !retrying(context, || self.target.has_row(predicate, &self.target.link)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

async fn storage_version(target: &Target, context: &Context) -> Result<Option<String>> {
    retrying(context, || async { target.link.main().await?.storage_version(&target.write.table).await }).await
}

async fn are_missing(target: &Target, committed: Counts, context: &Context) -> Result<bool> {
    let table = &target.write.table;
    let are_there = match context.step.note::<Option<String>>(FIRST_ROW)? {
        Some(Some(predicate)) => retrying(context, || target.has_row(&predicate, &target.link)).await,
        None if table.kind == TableKind::Table && table.transactional => {
            // An upsert may write one row many times.
            let adds_rows = matches!(target.write.options.on_conflict, OnConflict::Error | OnConflict::Ignore);
            retrying(context, || has_at_least(if adds_rows { committed.rows_written } else { 1 }, target)).await
        }
        _ => Ok(true),
    };
    match are_there {
        // The account may only insert.
        Err(error) if error.kind() == Kind::Failed => Ok(false),
        answer => answer.map(|are_there| !are_there),
    }
}

async fn has_at_least(rows: u64, target: &Target) -> Result<bool> {
    let scan = TableScan { limit: Some(rows), ..TableScan::new(ScanSource::Table(target.write.table.path.clone())) };
    Ok(target.link.main().await?.count(&scan).await? == rows)
}

fn missing_rows(target: &Target, committed: Counts) -> Error {
    let count = committed.rows_written;
    let path = &target.write.table.path;
    target.link.with_link_name(Error::failed(format_args!(
        "{count} rows were committed to {path}, and not all of them are there now: the table was emptied or recreated"
    )))
}
