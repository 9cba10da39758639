//! Locks a chunk's rows in the source, and deletes them.

use async_trait::async_trait;

use super::archiver::Archiver;
use super::chunk_sizer::{MAX_BYTES, RowsSize};
use super::compare::label;
use super::locks::{DESTINATION, RowLocks};
use crate::connector::{ForeignKey, Role, RowSink};
use crate::error::{Error, Kind, Result};
use crate::exec::destination::delete_exactly;
use crate::plan::{Archive, CASCADE_HINT, Tie, cascades};
use crate::value::Batch;

/// A row can come to match between the lock and the count that follows it, but hardly this many times in a row.
const MAX_POLICY_TRIES: usize = 3;

const CHILDREN_HINT: &str = "add WITH CHILDREN, or name that table in WITH CHILD";

/// Collects a chunk's rows, up to a size.
struct Collector {
    rows: Batch,
    expected_rows: usize,
    max_bytes: usize,
}

#[async_trait]
impl RowSink for Collector {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let is_first = self.rows.is_empty();
        for row in 0..batch.len() {
            self.rows.push_row(batch.row(row));
        }
        if is_first {
            let fitting = (MAX_BYTES * self.rows.len()).checked_div(self.rows.size()).unwrap_or(0);
            self.rows.reserve_like(self.expected_rows.min(fitting));
        }
        if self.is_too_large() { Err(Error::failed("the chunk is too large")) } else { Ok(()) }
    }
}

impl Collector {
    fn is_too_large(&self) -> bool {
        self.rows.size() > self.max_bytes
    }
}

impl Archiver<'_> {
    /// Locks and reads those of the keys' rows that still match. If they are too large, the inner error is the size of
    /// the first of them.
    pub async fn lock(&self, locks: &mut RowLocks, keys: &Batch) -> Result<Result<Batch, RowsSize>> {
        let side = &self.plan.source;
        let cells: Vec<usize> = (0..keys.width()).collect();
        let predicates = side.key_sets(keys, &cells, 0..keys.len())?;
        let max_bytes = if keys.len() > 1 { MAX_BYTES } else { usize::MAX };
        locks.begin(side, keys.len()).await?;
        for _ in 0..MAX_POLICY_TRIES {
            let mut collector =
                Collector { rows: Batch::new(side.read.columns.len()), expected_rows: keys.len(), max_bytes };
            for predicate in &predicates {
                match locks.read(&[self.plan.lock_matching(predicate)], &mut collector).await {
                    Err(_) if collector.is_too_large() => return Ok(Err(RowsSize::of(&collector.rows))),
                    read => read?,
                }
                self.check_readable(locks, predicate, true).await?;
            }
            let locked = collector.rows.len();
            let may_lack_rows = locked < keys.len() && side.hazards.has_row_policies;
            if !may_lack_rows || self.count_matching(locks, &predicates).await? <= locked {
                return Ok(Ok(collector.rows));
            }
        }
        let path = &side.table.path;
        let error = Error::failed(format_args!(
            "a row security policy of {path} lets this account read rows, but not lock them"
        ));
        Err(side
            .link
            .with_link_name(error.with_hint("locking a row takes an UPDATE policy that allows it, or BYPASSRLS")))
    }

    async fn count_matching(&self, locks: &mut RowLocks, predicates: &[String]) -> Result<usize> {
        let mut found = Vec::<Batch>::new();
        for predicate in predicates {
            locks.read(&[self.family.keys.matching_keys(predicate)], &mut found).await?;
        }
        Ok(found.iter().map(Batch::len).sum())
    }

    pub async fn check_readable(&self, locks: &mut RowLocks, keys: &str, only_matching: bool) -> Result<()> {
        for (column, read) in self.plan.find_unreadable(keys, only_matching) {
            let mut found = Vec::<Batch>::new();
            locks.read(&[read], &mut found).await?;
            if let Some(rows) = found.iter().find(|rows| !rows.is_empty()) {
                let key = label(self.plan, rows, 0);
                let message = format!("row ({key}): column {column} has bytes that cannot be converted to Unicode");
                return Err(self
                    .plan
                    .source
                    .link
                    .with_link_name(Error::failed(message).with_hint("correct this row, or leave it out in WHERE")));
            }
        }
        Ok(())
    }

    /// Deletes exactly `count` locked rows, and returns the number of children that foreign keys cascade to.
    pub async fn delete_rows(&self, locks: &mut RowLocks, keys: &[String], count: usize) -> Result<u64> {
        let side = &self.plan.source;
        let mut cascaded = 0;
        for predicate in keys {
            for key in &self.plan.guards {
                let children = side.link.renderer().children(key, predicate);
                if locks.on_source(|source| source.has_rows(&children)).await? {
                    return Err(side.link.with_link_name(self.children_in_the_way(key)));
                }
            }
            for key in &self.plan.unchecked {
                let children = side.link.renderer().children(key, predicate);
                if locks.on_source(|source| source.has_rows(&children)).await? {
                    self.context.notice(format!(
                        "rows of {} refer to archived rows, and are left without their parents. WITH CHILDREN takes them along",
                        key.table
                    ));
                }
            }
            for key in &self.plan.reported {
                let children = side.link.renderer().children(key, predicate);
                cascaded += locks.on_source(|source| source.count(&children)).await?;
            }
        }
        match locks.on_source(|source| delete_exactly(source, side, keys, count)).await {
            Err(error) if error.kind() == Kind::BadRow && error.message().to_lowercase().contains("foreign key") => {
                Err(error.with_hint(CHILDREN_HINT))
            }
            outcome => outcome.map(|()| cascaded),
        }
    }

    fn children_in_the_way(&self, key: &ForeignKey) -> Error {
        let start = format!("cannot archive, because rows of {} refer to some of these", key.table);
        let is_tied = |child: &&Archive| child.source.table.path == key.table;
        let has_columns =
            |child: &Archive, tie: &Tie| tie.cells.iter().map(|cell| &child.source.column(*cell).name).eq(&key.columns);
        if self.family.members.iter().filter(is_tied).any(|child| child.ties.iter().any(|tie| has_columns(child, tie)))
        {
            Error::failed(format_args!("{start}, by values that their own column does not take as equal"))
                .with_hint("give the foreign key the type and collation of its parent, or correct those values")
        } else if cascades(key) {
            Error::failed(format_args!("{start}, and a foreign key would cascade the delete to them"))
                .with_hint(CASCADE_HINT)
        } else {
            Error::failed(start).with_hint(CHILDREN_HINT)
        }
    }

    /// Call it after the delete, because only the delete's own lock keeps a new foreign key out.
    pub async fn check_source(&self, locks: &mut RowLocks) -> Result<()> {
        let hazards = locks.on_source(|source| source.current_hazards(&self.plan.source.table, Role::Source)).await?;
        self.plan.check_source(&hazards)
    }

    /// Deletes the `count` locked rows of the pending chunk, and commits.
    pub async fn delete(&self, locks: &mut RowLocks, keys: &[String], count: usize) -> Result<()> {
        if count == 0 {
            self.checkpoint.clear();
            return locks.release().await;
        }
        locks.hold_during(DESTINATION, self.check_destination()).await?;
        let cascaded = self.delete_rows(locks, keys, count).await?;
        // The commit has no deadline, so nothing slow may be left for it.
        locks.on_source(|source| source.check_deferred()).await?;
        self.check_source(locks).await?;
        self.checkpoint.delete_may_commit();
        if let Err(error) = locks.hold_during("the journal", self.checkpoint.sync()).await {
            self.checkpoint.delete_did_not_commit();
            return Err(error);
        }
        let outcome = locks.commit().await;
        match &outcome {
            Ok(()) => {
                self.checkpoint.clear();
                self.count_cascaded(cascaded);
            }
            Err(error) if error.kind() == Kind::Disconnected => {}
            Err(_) => self.checkpoint.delete_did_not_commit(),
        }
        outcome
    }
}
