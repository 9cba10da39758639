//! Does what the source's foreign keys did, where its log does not say.
//!
//! A child is changed by deleting and inserting it. An `UPDATE` would also set its columns that note the time of a change.

use std::collections::{BTreeSet, HashSet};

use async_trait::async_trait;

use super::write::TableWriter;
use crate::connector::change_log::{RowChanges, RowKind};
use crate::connector::{Lease, ReferentialAction, RowSink, RowSource, ScanItem, Spool, TableScan, WriteBehavior};
use crate::error::{Error, Result};
use crate::plan::replication::{Replication, TableRoute, Tie, updates_children};
use crate::value::{Batch, Column, Conversion, Value};

/// The server refuses a change that would cascade further.
const MAX_DEPTH: usize = 15;
/// One query asks the source about this many spellings.
const SPELLINGS_IN_A_QUERY: usize = 200;

/// The changes to parents whose children are still to follow, in the log's order.
#[derive(Default)]
pub struct Pending {
    steps: Vec<Step>,
    /// The tables whose rows those may change.
    reached: HashSet<usize>,
    has_updates: bool,
}

struct Step {
    table: usize,
    old: Batch,
    /// There is none for a delete.
    new: Option<Batch>,
}

pub struct Cascader<'a> {
    pub routes: &'a [TableRoute],
    pub plan: &'a Replication,
    /// The tables whose copies have these changes already.
    pub copied: &'a [bool],
    pub connection: &'a mut Lease,
    pub written_tables: &'a mut BTreeSet<usize>,
}

/// Whether this change to a parent makes the key act. `new` is the parent's new row, unless it is deleted.
fn acts(tie: &Tie, old: (&Batch, usize), new: Option<(&Batch, usize)>) -> bool {
    tie.key.action(new.is_some()).changes_children()
        && !tie.parent_cells.iter().any(|cell| old.0.get(old.1, *cell).is_null())
        && new.is_none_or(|new| tie.parent_cells.iter().any(|cell| old.0.get(old.1, *cell) != new.0.get(new.1, *cell)))
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn reaches(&self, table: usize) -> bool {
        !self.is_empty() && self.reached.contains(&table)
    }

    pub fn has_updates(&self) -> bool {
        self.has_updates
    }

    /// Notes the change that starts at this row, if a key acts on it. Returns the memory that this takes.
    pub fn add(&mut self, routes: &[TableRoute], changes: &RowChanges, row: usize) -> usize {
        let RowChanges { table, kind, rows, .. } = changes;
        let new = (*kind == RowKind::Update).then_some((rows, row + 1));
        if *kind == RowKind::Insert || !routes[*table].children.iter().any(|tie| acts(tie, (rows, row), new)) {
            return 0;
        }
        if self.steps.last().is_none_or(|last| last.table != *table || last.new.is_some() || new.is_some()) {
            self.steps.push(Step {
                table: *table,
                old: Batch::new(rows.width()),
                new: new.map(|(_, row)| rows.select_rows([row])),
            });
            self.reach_from(routes, *table);
        }
        self.has_updates |= new.is_some();
        self.steps.last_mut().map_or(0, |step| {
            let before = step.old.size();
            step.old.push_row(rows.row(row));
            (step.old.size() - before) * 2
        })
    }

    fn reach_from(&mut self, routes: &[TableRoute], table: usize) {
        for tie in &routes[table].children {
            self.has_updates |= updates_children(tie.key.action(false));
            if self.reached.insert(tie.child) {
                self.reach_from(routes, tie.child);
            }
        }
    }
}

impl Cascader<'_> {
    pub async fn run(mut self, pending: Pending) -> Result<()> {
        for step in pending.steps {
            self.follow(&step, &self.routes[step.table].logged.columns, 1).await?;
        }
        Ok(())
    }

    /// The step's rows are in the types of `columns`.
    async fn follow(&mut self, step: &Step, columns: &[Column], depth: usize) -> Result<()> {
        let (routes, copied) = (self.routes, self.copied);
        let lacks_it = |tie: &&Tie| !copied[tie.child] || routes[tie.child].is_accepted;
        for tie in routes[step.table].children.iter().filter(lacks_it).filter(|_| depth <= MAX_DEPTH) {
            let action = tie.key.action(step.new.is_some());
            let acting = (0..step.old.len())
                .filter(|row| acts(tie, (&step.old, *row), step.new.as_ref().map(|new| (new, *row))));
            let acting: Vec<_> = acting.collect();
            let convert = |rows: &Batch, wanted: &[usize]| {
                let child = &self.routes[tie.child];
                let from: Vec<_> = tie.parent_cells.iter().map(|cell| columns[*cell].clone()).collect();
                let to: Vec<_> = tie.key.columns.iter().map(|cell| child.columns[*cell].clone()).collect();
                let mut keys = rows.select_rows(wanted.iter().copied()).select_columns(&tie.parent_cells);
                // No child refers to a key that its columns cannot hold.
                Conversion::new(&from, &to, &[], child.leniency).apply(&mut keys);
                keys
            };
            let nulls = Batch::of_text(tie.parent_cells.len(), [vec![None; tie.parent_cells.len()]]);
            // Each parent gives its children another new key, and otherwise they all fare alike.
            let new = step.new.as_ref().filter(|_| action == ReferentialAction::Cascade);
            let groups = acting.chunks(if new.is_some() { 1 } else { acting.len().max(1) });
            let groups: Vec<_> =
                groups.map(|rows| (convert(&step.old, rows), new.map(|new| convert(new, rows)))).collect();
            for (keys, new_key) in groups {
                let new_key = new_key.as_ref().or((action != ReferentialAction::Cascade).then_some(&nulls));
                self.change_children(tie, keys, new_key, depth).await?;
            }
        }
        Ok(())
    }

    /// The children of these keys get the new one, or are deleted if there is none.
    async fn change_children(
        &mut self,
        tie: &Tie,
        mut keys: Batch,
        new_key: Option<&Batch>,
        depth: usize,
    ) -> Result<()> {
        let (route, keeps_history) = (&self.routes[tie.child], self.plan.options.sync.keeps_extra_rows);
        let writer = TableWriter { route, keeps_history, is_replaying: false };
        let is_leaf_delete = new_key.is_none() && route.children.is_empty();
        if is_leaf_delete && keeps_history {
            return Ok(());
        }
        if route.target.behavior() != WriteBehavior::Transactional {
            return Err(writer.failed(Error::failed(
                "a foreign key has changed its rows, and xdb cannot find them in the destination",
            )));
        }
        if tie.key.is_loose && !self.plan.source.has_driver_of(&self.plan.destination) {
            self.add_spellings(tie, &mut keys).await?;
        }
        self.written_tables.insert(tie.child);
        let columns: Vec<_> = tie.key.columns.iter().map(|cell| &route.columns[*cell]).collect();
        let values: Vec<_> = (0..keys.len()).flat_map(|row| keys.row(row)).collect();
        for predicate in route.target.link.renderer().key_sets(&columns, &values)? {
            if is_leaf_delete {
                writer.delete(&predicate, self.connection).await?;
                continue;
            }
            let mut children = Spool::new()?;
            self.connection.read(&route.stored.narrowed(&predicate)?, &mut children).await?;
            let writes_generated =
                tie.key.feeds_generated && route.written.iter().any(|it| route.logged.generated[*it]);
            if children.row_count() > 0 && new_key.is_some() && writes_generated {
                return Err(writer.failed(Error::failed(
                    "a foreign key has changed a generated column, which the log lacks and the destination does not compute",
                )));
            }
            if children.row_count() > 0 && (new_key.is_some() || !keeps_history) {
                writer.delete(&predicate, self.connection).await?;
            }
            let mut children = children.replay()?;
            while let Some(old) = children.next().await? {
                let new = new_key
                    .map(|key| with_key(&old, &tie.key.columns, key).ok_or_else(|| writer.drifted()))
                    .transpose()?;
                if let Some(new) = &new {
                    writer
                        .insert(&mut vec![new.clone().select_columns(&route.written)].into_iter(), self.connection)
                        .await?;
                }
                Box::pin(self.follow(&Step { table: tie.child, old, new }, &route.stored.read.columns, depth + 1))
                    .await?;
            }
        }
        Ok(())
    }

    /// Adds the children's keys that the source takes for one of these, and that another engine would not.
    async fn add_spellings(&mut self, tie: &Tie, keys: &mut Batch) -> Result<()> {
        let (route, cells) = (&self.routes[tie.child], &tie.key.columns);
        let names = || cells.iter().map(|cell| route.columns[*cell].name.clone());
        let scan = TableScan {
            group_by: names().map(ScanItem::Column).collect(),
            ..TableScan::of_table(&route.table().path, names())
        };
        let read = self.connection.prepare_scan(&scan, &route.stored.read.options).await?;
        let mut similar = Similar::new(keys)?;
        self.connection.read(&read, &mut similar).await?;

        let source = &self.plan.source;
        let columns: Vec<_> = cells.iter().map(|cell| &route.logged.columns[*cell]).collect();
        let to_source =
            Conversion::new(&read.columns, &columns.iter().copied().cloned().collect::<Vec<_>>(), &[], route.leniency);
        let mut wanted = keys.clone();
        to_source.apply(&mut wanted);
        let (renderer, path) = (source.link.renderer(), source.path(&route.logged.name));
        let predicates =
            renderer.key_sets(&columns, &(0..wanted.len()).flat_map(|row| wanted.row(row)).collect::<Vec<_>>())?;
        let mut found = similar.found.replay()?;
        while let Some(batch) = found.next().await? {
            for candidates in batch.split(SPELLINGS_IN_A_QUERY) {
                let mut converted = candidates.clone();
                if !to_source.apply(&mut converted).is_empty() {
                    return Err(Error::failed(format_args!(
                        "{} has a key that its source cannot hold",
                        route.table().path
                    )));
                }
                for predicate in &predicates {
                    let mut matches = Vec::new();
                    let sql = renderer.matching_values(&path, &columns, &converted, predicate)?;
                    source.link.main().await?.run(&sql, &mut matches).await?;
                    let positions = matches
                        .iter()
                        .flat_map(|rows| (0..rows.len()).filter_map(|row| rows.get(row, 0).to_text().parse().ok()));
                    positions.for_each(|row: usize| keys.push_row(candidates.row(row)));
                }
            }
        }
        Ok(())
    }
}

/// Returns `None` if the new key did not fit the children's columns.
fn with_key(rows: &Batch, cells: &[usize], key: &Batch) -> Option<Batch> {
    let mut changed = (!key.is_empty()).then(|| rows.clone())?;
    for row in 0..rows.len() {
        cells.iter().zip(key.row(0)).for_each(|(cell, value)| changed.set(row, *cell, value));
    }
    Some(changed)
}

/// Keeps the keys that some collation could take for one of the wanted ones.
struct Similar {
    /// There is no set if a wanted key is not plain.
    plain: Option<HashSet<Vec<String>>>,
    found: Spool,
}

impl Similar {
    fn new(keys: &Batch) -> Result<Self> {
        Ok(Self { plain: (0..keys.len()).map(|row| plain_key(keys, row)).collect(), found: Spool::new()? })
    }
}

/// Every collation tells apart printable ASCII texts that differ by more than letter case and trailing spaces.
fn plain_key(keys: &Batch, row: usize) -> Option<Vec<String>> {
    let fold = |value: Value<'_>| {
        let text = value.to_text();
        text.bytes().all(|byte| matches!(byte, b' '..=b'~')).then(|| text.trim_end().to_ascii_lowercase())
    };
    keys.row(row).map(fold).collect()
}

#[async_trait]
impl RowSink for Similar {
    async fn rows(&mut self, keys: Batch) -> Result<()> {
        let is_similar = |row: &usize| {
            !keys.row(*row).any(Value::is_null)
                && self.plain.as_ref().zip(plain_key(&keys, *row)).is_none_or(|(set, key)| set.contains(&key))
        };
        let similar = keys.select_rows((0..keys.len()).filter(is_similar));
        if similar.is_empty() { Ok(()) } else { self.found.push(&similar) }
    }
}
