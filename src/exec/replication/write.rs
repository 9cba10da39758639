//! Writes one table's net changes: the deletes, and then the inserts. In that order no unique key is in the way.

use std::collections::HashMap;

use async_trait::async_trait;

use super::net::{Added, Net};
use crate::connector::change_log::needs_recopy;
use crate::connector::{Lease, RowSink, RowSource, Spool, WriteBehavior};
use crate::error::{Error, Kind, Result};
use crate::exec::row_label::row_label;
use crate::plan::replication::TableRoute;
use crate::value::checksum::RowEncoder;
use crate::value::{Batch, Value};

pub struct TableWriter<'a> {
    pub route: &'a TableRoute,
    pub keeps_history: bool,
    pub is_replaying: bool,
}

/// Completes rows with the cells that only the destination has.
struct Filler<'a> {
    route: &'a TableRoute,
    encoder: RowEncoder,
    /// The converted rows, with their written cells.
    partial: &'a Batch,
    /// By the canonical key that it had: a row of `partial`, and the cells that it lacks.
    waiting: HashMap<Vec<u8>, (usize, &'a [usize])>,
    complete: Spool,
}

impl TableWriter<'_> {
    fn is_upsert(&self) -> bool {
        self.route.target.behavior() == WriteBehavior::Upsert
    }

    pub async fn write(&self, net: Net, connection: &mut Lease) -> Result<()> {
        let route = self.route;
        let (mut removed, added) = net.outcome();
        if net.is_truncated {
            connection.execute(&route.target.link.renderer().empty_table(route.table())).await?;
        }
        let (partial, whole): (Vec<_>, Vec<_>) = added.iter().partition(|added| added.gaps.is_some());
        let completed = if partial.is_empty() { None } else { Some(self.complete(&net, &partial, connection).await?) };
        if route.logged.key.is_empty() {
            self.delete_equal_rows(&net, &removed, connection).await?;
        } else {
            removed.retain(|it| !(it.is_replaced && self.is_upsert()));
            let mut deleted = 0;
            for predicate in self.predicates(net.stored.select_rows(removed.iter().map(|it| it.row)))? {
                deleted += self.delete(&predicate, connection).await?;
            }
            let needed = removed.iter().filter(|it| it.is_replaced || !route.may_lack_deleted_rows).count();
            if !(needed..=removed.len()).contains(&(deleted as usize)) && !self.is_upsert() {
                return Err(self.drifted());
            }
        }
        let order: Vec<_> = whole.iter().flat_map(|added| std::iter::repeat_n(added.row, added.count)).collect();
        if !order.is_empty() {
            let (rows, refusals) = route.target.mapping.convert(net.rows.select_rows(order.iter().copied()));
            if let Some(refusal) = refusals.first() {
                return Err(self.unfit(&net.rows, order[refusal.row], &refusal.reason));
            }
            let inserted = self.insert(&mut vec![rows].into_iter(), connection).await;
            inserted.map_err(|error| match error.row().and_then(|row| order.get(row as usize)) {
                Some(row) => error.context(format_args!("row ({})", self.label(&net.rows, *row))),
                None => error,
            })?;
        }
        match completed {
            Some(rows) => self.insert(&mut rows.replay()?, connection).await,
            None => Ok(()),
        }
    }

    /// A write that is an upsert would overwrite the history in silence.
    pub async fn refuse_reused_keys(&self, net: &Net, connection: &mut Lease) -> Result<()> {
        let (removed, added) = net.outcome();
        let [mut ours, mut theirs] = self.encoders(net.identity());
        let known: std::collections::HashSet<_> =
            removed.iter().map(|it| ours.encode(net.stored.row(it.row)).bytes.to_vec()).collect();
        let key_of = |rows: &'_ Batch, row: usize, encoder: &mut RowEncoder| {
            encoder.encode(net.identity().iter().map(|cell| rows.get(row, *cell))).bytes.to_vec()
        };
        let new = added
            .iter()
            .map(|it| it.row)
            .filter(|row| !self.is_replaying && !known.contains(&key_of(&net.rows, *row, &mut ours)));
        for predicate in self.predicates(net.rows.select_rows(new).select_columns(net.identity()))? {
            let mut found = Vec::new();
            connection.read(&self.route.stored.narrowed(&predicate)?, &mut found).await?;
            if let Some(rows) =
                found.iter().find(|rows| !rows.is_empty() && !known.contains(&key_of(rows, 0, &mut theirs)))
            {
                return Err(self.taken(rows, 0));
            }
        }
        Ok(())
    }

    async fn complete(&self, net: &Net, rows: &[&Added], connection: &mut Lease) -> Result<Spool> {
        let route = self.route;
        let mut partial = net.rows.select_rows(rows.iter().map(|added| added.row)).select_columns(&route.written);
        if let Some(refusal) = route.conversion(&route.written).apply(&mut partial).first() {
            return Err(self.unfit(&net.rows, rows[refusal.row].row, &refusal.reason));
        }
        let gaps: Vec<_> = rows.iter().filter_map(|added| added.gaps.as_ref()).collect();
        let has_moved = |(added, (origin, _)): (&&Added, &&(usize, _))| {
            !net.stored.row(*origin).eq(net.identity().iter().map(|cell| net.rows.get(added.row, *cell)))
        };
        if self.is_upsert() && rows.iter().zip(&gaps).any(has_moved) {
            let error = Error::failed(
                "a row got a new key, the log lacks its long values, and the destination cannot move them safely",
            );
            return Err(self.failed(error.with_hint("give the source's table REPLICA IDENTITY FULL")));
        }
        let [mut ours, encoder] = self.encoders(net.identity());
        let waiting = gaps
            .iter()
            .enumerate()
            .map(|(at, (origin, cells))| (ours.encode(net.stored.row(*origin)).bytes.to_vec(), (at, &cells[..])));
        let mut filler =
            Filler { route, encoder, partial: &partial, waiting: waiting.collect(), complete: Spool::new()? };
        for predicate in self.predicates(net.stored.select_rows(gaps.iter().map(|(origin, _)| *origin)))? {
            connection.read(&route.stored.narrowed(&predicate)?, &mut filler).await?;
        }
        // Where writes are repeated, a row that is missing was deleted by a change that is still to come.
        if filler.waiting.is_empty() || self.is_upsert() { Ok(filler.complete) } else { Err(self.drifted()) }
    }

    /// Returns the encoders of the log's side and of the destination's.
    pub fn encoders(&self, cells: &[usize]) -> [RowEncoder; 2] {
        let TableRoute { logged, stored, leniency, .. } = self.route;
        RowEncoder::pair_after_copy(
            cells.iter().map(|cell| (&logged.columns[*cell], &stored.read.columns[*cell])),
            *leniency,
        )
    }

    /// Writes predicates for keys from the log.
    fn predicates(&self, mut keys: Batch) -> Result<Vec<String>> {
        let (route, key) = (self.route, &self.route.logged.key);
        if let Some(refusal) = route.conversion(key).apply(&mut keys).first() {
            return Err(self.failed(Error::failed(&refusal.reason)));
        }
        let columns: Vec<_> = key.iter().map(|cell| &route.columns[*cell]).collect();
        let values: Vec<Value<'_>> = (0..keys.len()).flat_map(|row| keys.row(row)).collect();
        route
            .target
            .link
            .renderer()
            .key_sets(&columns, &values)
            .map_err(|error| route.target.link.with_link_name(error))
    }

    pub async fn delete(&self, predicate: &str, connection: &mut Lease) -> Result<u64> {
        connection.execute(&self.route.target.link.renderer().delete_own(self.route.table(), predicate)).await
    }

    /// The rows have their written cells, in the destination's types.
    pub async fn insert(&self, rows: &mut dyn RowSource, connection: &mut Lease) -> Result<()> {
        connection.write(&self.route.target.write, rows).await.map(drop).map_err(|error| match error.kind() {
            Kind::BadRow if self.keeps_history => self.failed(error).with_hint(REUSED_KEY_HINT),
            Kind::BadRow => self.failed(error),
            _ => error,
        })
    }

    fn label(&self, rows: &Batch, row: usize) -> String {
        let logged = &self.route.logged;
        let names: Vec<_> = logged.columns.iter().map(|column| column.name.clone()).collect();
        let first_cells = (0..names.len()).take(if logged.key.is_empty() { 3 } else { 0 });
        row_label(&names, logged.key.iter().copied().chain(first_cells), rows, row)
    }

    pub fn failed(&self, error: Error) -> Error {
        let name = &self.route.logged.name;
        let error =
            if self.keeps_history { error.context(format_args!("table {name}")) } else { needs_recopy(name, error) };
        self.route.target.link.with_link_name(error)
    }

    fn unfit(&self, rows: &Batch, row: usize, reason: &str) -> Error {
        let error = Error::failed(format_args!("row ({}): {reason}", self.label(rows, row)));
        let hint = "widen the destination's column, and run REPLICATE again. Or correct the source's row";
        self.failed(error.with_hint(hint))
    }

    pub fn drifted(&self) -> Error {
        self.failed(Error::failed(
            "the destination lacks a row that the source has changed, so something else has written to it",
        ))
    }

    pub fn taken(&self, rows: &Batch, row: usize) -> Error {
        let error = Error::failed(format_args!("the source has given another row the key ({})", self.label(rows, row)));
        self.failed(if self.keeps_history { error.with_hint(REUSED_KEY_HINT) } else { error })
    }
}

const REUSED_KEY_HINT: &str = "with deletes = false, the destination still has the rows that the source deleted. If the source \
    has reused a key, move the old row elsewhere, and run REPLICATE again";

#[async_trait]
impl RowSink for Filler<'_> {
    async fn rows(&mut self, stored: Batch) -> Result<()> {
        let mut complete = Batch::new(self.route.written.len());
        for row in 0..stored.len() {
            let key = self.encoder.encode(self.route.logged.key.iter().map(|cell| stored.get(row, *cell)));
            let Some((partial, gaps)) = self.waiting.remove(key.bytes) else { continue };
            let value = |(at, cell): (usize, &usize)| {
                if gaps.contains(cell) { stored.get(row, *cell) } else { self.partial.get(partial, at) }
            };
            complete.push_row(self.route.written.iter().enumerate().map(value));
        }
        if complete.is_empty() { Ok(()) } else { self.complete.push(&complete) }
    }
}
