//! Makes the rows under some keys equal, in one transaction. Both sides are read again first, and the right afterwards.

use std::collections::HashSet;

use super::Changes;
use super::lookup::{Lookup, Rows};
use crate::connector::{ForeignKey, KeyAccess, Lease, Transaction, Write};
use crate::error::{Error, Kind, Result};
use crate::exec::destination::check_written_columns;
use crate::exec::row_label::row_label;
use crate::plan::{Options, SyncSide, Synchronization, TableSync};
use crate::value::Batch;

const CASCADE_HINT: &str = "sync both tables with SYNC DATABASE, or add OPTIONS (cascade = true)";
pub const TRIGGER_HINT: &str = "a trigger or a generated column is changing it, so the write was rolled back. Turn the \
    destination's triggers off while SYNC runs";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Delete,
    /// Insert or update.
    Write,
}

pub struct TableWriter<'a> {
    pub lookup: Lookup<'a>,
    pub options: &'a Options,
    /// The foreign keys by which a delete would change another row, each with whether its table is a part of the statement.
    cascades: Vec<(&'a ForeignKey, bool)>,
    /// The foreign keys by which an update would change a row of a table outside the statement.
    outside_updates: Vec<&'a ForeignKey>,
}

/// What has to be done about some keys. Each list has positions of rows.
#[derive(Default)]
pub struct Work {
    /// Of the left.
    pub inserts: Vec<usize>,
    pub updates: Vec<usize>,
    /// Of the right: the rows that `updates` take the place of.
    pub outdated: Vec<usize>,
}

impl<'a> TableWriter<'a> {
    pub fn new(all: &'a Synchronization, index: usize) -> Self {
        let plan = &all.tables[index];
        let is_synced = |key: &ForeignKey| all.tables.iter().any(|table| table.sides[1].table.path == key.table);
        let cascades =
            plan.referrers.iter().filter(|key| key.on_delete.changes_children()).map(|key| (key, is_synced(key)));
        let cascades = cascades.filter(|(_, is_synced)| *is_synced || !all.options.cascade).collect();
        let leaves_statement =
            |key: &&ForeignKey| key.on_update.changes_children() && !is_synced(key) && !all.options.cascade;
        let outside_updates = plan.referrers.iter().filter(leaves_statement).collect();
        Self {
            lookup: Lookup { plan, leniency: all.options.leniency },
            options: &all.options,
            cascades,
            outside_updates,
        }
    }

    pub fn plan(&self) -> &'a TableSync {
        self.lookup.plan
    }

    pub fn right(&self) -> &'a SyncSide {
        &self.plan().sides[1]
    }

    pub async fn begin(&self) -> Result<Lease> {
        let mut connection = self.right().link.main().await?;
        connection.control(Transaction::Begin).await?;
        Ok(connection)
    }

    /// Commits, or rolls back after an error.
    pub async fn end(&self, mut connection: Lease, outcome: Result<Changes>) -> Result<Changes> {
        let outcome = match outcome {
            Ok(changes) => match connection.check_deferred().await {
                Ok(()) => check_written_columns(&mut connection, &self.plan().insert).await.map(|()| changes),
                Err(error) => Err(error),
            },
            Err(error) => Err(error),
        };
        match outcome {
            Ok(changes) => connection.control(Transaction::Commit).await.map(|()| changes),
            Err(error) => {
                // If the rollback fails, the lease ends the connection, which rolls back too.
                let _ = connection.control(Transaction::Rollback).await;
                Err(error)
            }
        }
    }

    pub async fn apply(&self, change: Change, keys: &Batch) -> Result<Changes> {
        let left = self.lookup.left_rows(keys).await?;
        let mut connection = self.begin().await?;
        let outcome = match change {
            Change::Delete => self.delete_extra(keys, &left, &mut connection).await,
            Change::Write => self.write(keys, &left, &mut connection).await,
        };
        self.end(connection, outcome).await
    }

    pub async fn finish(&self) -> Result<()> {
        self.right().link.main().await?.finish_write(&self.plan().insert.write).await
    }

    async fn delete_extra(&self, keys: &Batch, left: &Rows, connection: &mut Lease) -> Result<Changes> {
        let right = self.lookup.rows(1, keys, connection).await?;
        let extra: Vec<_> = right
            .by_key
            .iter()
            .filter(|(key, _)| !left.by_key.contains_key(*key))
            .flat_map(|(_, rows)| rows)
            .copied()
            .collect();
        self.delete(&right, &extra, connection).await?;
        Ok(Changes { deleted: extra.len() as u64, ..Changes::default() })
    }

    /// Deletes exactly these rows. A foreign key is never left to change a child, which may be equal to its source.
    pub async fn delete(&self, right: &Rows, rows: &[usize], connection: &mut Lease) -> Result<()> {
        let SyncSide { link, table, .. } = self.right();
        let renderer = link.renderer();
        let mut deleted = 0;
        for predicate in self.lookup.right_predicates(right, rows)? {
            for (key, _) in &self.cascades {
                if connection.has_rows(&renderer.children(key, &predicate)).await? {
                    return Err(link.with_link_name(Error::new(
                        Kind::BadRow,
                        format_args!("rows of {} still refer to it", key.table),
                    )));
                }
            }
            deleted +=
                connection.execute(&renderer.delete(&table.path, &predicate, &KeyAccess::default(), None)).await?;
        }
        if deleted == rows.len() as u64 || !link.capabilities().counted_deletes {
            return Ok(());
        }
        let error = Error::failed(format_args!(
            "deleting {} rows of {} deleted {deleted}, and was rolled back",
            rows.len(),
            table.path
        ));
        Err(link.with_link_name(error.with_hint("a trigger, a policy or another session may be changing the table")))
    }

    pub async fn refuse_outside_cascades(&self, keys: &Batch) -> Result<()> {
        let link = &self.right().link;
        for (key, _) in self.cascades.iter().filter(|(_, is_synced)| !is_synced) {
            let mut connection = link.main().await?;
            let right = self.lookup.rows(1, keys, &mut connection).await?;
            for predicate in self.lookup.right_predicates(&right, &Vec::from_iter(0..right.batch.len()))? {
                if connection.has_rows(&link.renderer().children(key, &predicate)).await? {
                    let error = Error::failed(format_args!(
                        "nothing was written: a foreign key would cascade the deletes from {} to {}",
                        key.parent, key.table
                    ));
                    return Err(link.with_link_name(error.with_hint(CASCADE_HINT)));
                }
            }
        }
        Ok(())
    }

    /// A key that the left no longer has is left for the next `SYNC`, which counts it among its deletes.
    pub fn work(&self, left: &Rows, right: &Rows) -> Result<Work> {
        let [mut ours, mut theirs] = self.lookup.encoders(0..left.batch.width());
        let mut work = Work::default();
        for (key, rows) in &left.by_key {
            let others = right.by_key.get(key).map_or(&[][..], Vec::as_slice);
            let &[row] = rows.as_slice() else { return Err(self.repeated_key(0, rows.len(), left, rows[0])) };
            match *others {
                [] => work.inserts.push(row),
                [other] if ours.encode(left.batch.row(row)).bytes == theirs.encode(right.batch.row(other)).bytes => {}
                [other] => {
                    work.updates.push(row);
                    work.outdated.push(other);
                }
                _ => return Err(self.repeated_key(1, others.len(), left, row)),
            }
        }
        // The source gives rows in the order of their keys, in which a parent mostly comes before its children.
        work.inserts.sort_unstable();
        work.updates.sort_unstable();
        Ok(work)
    }

    fn repeated_key(&self, side: usize, count: usize, left: &Rows, row: usize) -> Error {
        let path = &self.plan().sides[side].table.path;
        Error::failed(format_args!("{path} has {count} rows with {}", self.label(left, row)))
            .with_hint("SYNC needs a key that is unique on both sides; choose one with KEY (…)")
    }

    fn label(&self, left: &Rows, row: usize) -> String {
        let names: Vec<_> = self.plan().sides[0].read_columns().iter().map(|column| column.name.clone()).collect();
        row_label(&names, self.plan().key.iter().copied(), &left.batch, row)
    }

    pub async fn write(&self, keys: &Batch, left: &Rows, connection: &mut Lease) -> Result<Changes> {
        let right = self.lookup.rows(1, keys, connection).await?;
        let work = self.work(left, &right)?;
        if work.inserts.is_empty() && work.updates.is_empty() {
            return Ok(Changes::default());
        }
        self.update(left, &right, &work, connection).await?;
        self.send(&self.plan().insert.write, left, &work.inserts, connection).await?;

        // A trigger that stamps a changed row leaves alone a stamp that is itself changed, so there is a second try.
        for is_last_try in [false, true] {
            let right = self.lookup.rows(1, keys, connection).await?;
            let rest = self.work(left, &right)?;
            match rest.inserts.iter().chain(&rest.updates).next() {
                None => break,
                Some(row) if is_last_try || !rest.inserts.is_empty() => return Err(self.not_as_written(left, *row)),
                Some(_) => self.update(left, &right, &rest, connection).await?,
            }
        }
        Ok(Changes { inserted: work.inserts.len() as u64, updated: work.updates.len() as u64, deleted: 0 })
    }

    async fn update(&self, left: &Rows, right: &Rows, work: &Work, connection: &mut Lease) -> Result<()> {
        self.refuse_outside_updates(left, right, work, connection).await?;
        if let Some(upsert) = &self.plan().upsert {
            return self.send(upsert, left, &work.updates, connection).await;
        }
        self.delete(right, &work.outdated, connection).await?;
        self.send(&self.plan().insert.write, left, &work.updates, connection).await
    }

    async fn refuse_outside_updates(
        &self,
        left: &Rows,
        right: &Rows,
        work: &Work,
        connection: &mut Lease,
    ) -> Result<()> {
        let side = self.right();
        for key in &self.outside_updates {
            let is_watched =
                |cell: &usize| self.plan().key.contains(cell) || key.parent_columns.contains(&side.column(*cell).name);
            let cells: Vec<_> = (0..side.columns.len()).filter(is_watched).collect();
            let mut encoders = self.lookup.encoders(cells.iter().copied());
            let mut encode = |side: usize, rows: &Rows, row: usize| {
                encoders[side].encode(cells.iter().map(|cell| rows.batch.get(row, *cell))).bytes.to_vec()
            };
            let wanted: HashSet<_> = work.updates.iter().map(|row| encode(0, left, *row)).collect();
            let changed: Vec<_> =
                work.outdated.iter().copied().filter(|row| !wanted.contains(&encode(1, right, *row))).collect();
            for predicate in self.lookup.right_predicates(right, &changed)? {
                if connection.has_rows(&side.link.renderer().children(key, &predicate)).await? {
                    let error = Error::failed(format_args!(
                        "a foreign key would cascade an update from {} to {}",
                        key.parent, key.table
                    ));
                    return Err(side.link.with_link_name(error.with_hint(CASCADE_HINT)));
                }
            }
        }
        Ok(())
    }

    pub async fn send(&self, write: &Write, left: &Rows, rows: &[usize], connection: &mut Lease) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let converted = self.convert(left.batch.select_rows(rows.iter().copied()), |row| {
            format!("row ({})", self.label(left, rows[row]))
        })?;
        connection.write(write, &mut vec![converted].into_iter()).await.map(drop)
    }

    pub fn convert(&self, rows: Batch, label: impl Fn(usize) -> String) -> Result<Batch> {
        let (converted, refusals) = self.plan().insert.mapping.convert(rows);
        let Some(refusal) = refusals.first() else { return Ok(converted) };
        let SyncSide { link, table, .. } = self.right();
        Err(link.with_link_name(Error::failed(format_args!(
            "table {}: {}: {}",
            table.path,
            label(refusal.row),
            refusal.reason
        ))))
    }

    fn not_as_written(&self, left: &Rows, row: usize) -> Error {
        let SyncSide { link, table, .. } = self.right();
        let message = format!("the row with {} differs after it was written to {}", self.label(left, row), table.path);
        link.with_link_name(Error::new(Kind::CheckFailed, message).with_hint(TRIGGER_HINT))
    }
}
