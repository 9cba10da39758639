//! Notices a destination that somebody has altered, emptied or replaced under a transfer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::Context;
use super::retry::retrying;
use crate::connector::{Lease, Link, OnConflict, ReadOptions, TableKind};
use crate::error::{Error, Kind, Result};
use crate::journal::{Counts, Verdict};
use crate::plan::Target;
use crate::sync::lock;
use crate::value::{Batch, Value};

/// A predicate for a row that the statement has committed and then seen, or `None` if no such row can be seen.
const FIRST_ROW: &str = "first_row";
const MAX_SAMPLE: usize = 128;

/// Call it between a write and its commit. The write's lock has kept the table as it is now, and values were checked
/// against the columns of the plan.
pub async fn check_unaltered(writer: &mut Lease, target: &Target) -> Result<()> {
    let path = &target.write.table.path;
    // Cassandra cannot change a column's type.
    if !target.link.driver().transactions || writer.table(path).await?.is_some_and(|now| target.fits(&now)) {
        return Ok(());
    }
    let error = Error::failed(format_args!("the columns or keys of {path} changed after the statement had started"));
    Err(target
        .link
        .with_link_name(error.with_hint("check that the two sides still fit, and run it again with --resume")))
}

/// `None` for a key that has no literal.
pub fn key_predicate(key: &Batch, target: &Target) -> Option<String> {
    let (connector, dialect) = (target.link.connector(), target.link.dialect());
    let columns: Vec<_> = target.write.targets().collect();
    let terms = target.key.iter().flatten().zip(key.row(0)).map(|(at, value)| {
        let literal = connector.literal(value, columns[*at], &dialect).ok()?;
        Some(format!("{} = {literal}", dialect.quote_name(&columns[*at].name)))
    });
    Some(terms.collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// `predicate` is from [`key_predicate`].
pub async fn has_row(predicate: &str, link: &Arc<Link>, target: &Target) -> Result<bool> {
    let dialect = link.dialect();
    let columns: Vec<_> = target.write.targets().collect();
    let key = dialect.quote_names(target.key.iter().flatten().map(|at| &columns[*at].name));
    let sql = format!("SELECT {key} FROM {} WHERE {predicate}", target.write.table.path.quoted(&dialect));
    let (_, rows) = link.main().await?.query(&sql, &ReadOptions::default()).await?;
    Ok(!rows.is_empty())
}

/// Tells whether the chunks that a transfer has committed are still in its destination, by looking for a sample of
/// their rows or, without a key, by counting.
pub struct CommittedRows {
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
    /// `earlier` is what the journal says that earlier processes committed.
    pub async fn start(target: &Target, earlier: Counts, context: &Context) -> Result<Self> {
        let storage_version = storage_version(target, context).await?;
        if earlier.rows_written > 0 && are_missing(target, earlier, context).await? {
            if context.step.verdict != Some(Verdict::Skip) {
                let hint = "run without --resume to copy all the rows again; if they were deleted on purpose, add --in-doubt skip";
                return Err(gone(target, earlier).context("cannot resume").with_hint(hint));
            }
            context.step.save_note(FIRST_ROW, &None::<String>)?;
        }
        let has_first_row = earlier.rows_written > 0 && context.step.note::<Option<String>>(FIRST_ROW)?.is_some();
        Ok(Self { storage_version, has_first_row: has_first_row.into(), sample: Mutex::default() })
    }

    /// `key` is that of a row that has just been committed through `writer`.
    pub async fn remember(
        &self,
        key: Option<Batch>,
        writer: &Arc<Link>,
        target: &Target,
        context: &Context,
    ) -> Result<()> {
        let Some(predicate) = key.and_then(|key| key_predicate(&key, target)) else { return Ok(()) };
        lock(&self.sample).offer(&predicate);
        if self.has_first_row.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        // The account may only insert, or a trigger may have changed the key.
        let is_seen = context.stop.or(has_row(&predicate, writer, target)).await;
        context.stop.check()?;
        context.step.save_note(FIRST_ROW, &is_seen.unwrap_or(false).then_some(predicate))
    }

    /// An application may delete rows as they arrive, so missing ones count only if the table may have been reset.
    pub async fn check_at_end(&self, target: &Target, context: &Context) -> Result<()> {
        let committed = context.meter.committed();
        if committed.rows_written > 0
            && storage_version(target, context).await? != self.storage_version
            && (are_missing(target, committed, context).await? || self.lacks_sample(target, context).await?)
        {
            return Err(gone(target, committed).with_hint("empty the table, and run the statement again"));
        }
        Ok(())
    }

    /// One partition may have been emptied, or the table swapped for an older copy.
    async fn lacks_sample(&self, target: &Target, context: &Context) -> Result<bool> {
        if context.step.note::<Option<String>>(FIRST_ROW)?.flatten().is_none() {
            return Ok(false);
        }
        let predicates = std::mem::take(&mut lock(&self.sample).predicates);
        for predicate in &predicates {
            if !retrying(context, || has_row(predicate, &target.link, target)).await? {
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
        Some(Some(predicate)) => retrying(context, || has_row(&predicate, &target.link, target)).await,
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
    let table = target.write.table.path.quoted(&target.link.dialect());
    let sql = format!("SELECT count(*) FROM (SELECT 1 AS one FROM {table} LIMIT {rows}) AS found");
    let (_, found) = target.link.main().await?.query(&sql, &ReadOptions::default()).await?;
    Ok(matches!(found.get(0, 0), Value::Int(count) if count.unsigned_abs() == rows))
}

fn gone(target: &Target, committed: Counts) -> Error {
    let (count, path) = (committed.rows_written, &target.write.table.path);
    target.link.with_link_name(Error::failed(format_args!(
        "{count} rows were committed to {path}, and not all of them are there now: it was emptied or made again"
    )))
}
