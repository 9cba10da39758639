//! Changes rows that the embedded engine chose.
//!
//! The rows are locked and read first, and only then are the other tables read again. So the change is worked out from
//! what each row holds when it is written, and a row that reached both sides meanwhile is seen on both.

use std::collections::{BTreeMap, HashSet};

use super::candidates::{spooled, without_key_text};
use super::transaction::ChangeTransaction;
use crate::connector::{Lease, RowSource, Spool};
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::exec::row_label::row_label;
use crate::plan::{ChangeTarget, EngineChange};
use crate::value::compare::Canonicaliser;
use crate::value::{Batch, Column, Type};

/// Returns the number of rows changed.
pub async fn change_rows(
    target: &ChangeTarget,
    engine: &EngineChange,
    keys: &mut dyn RowSource,
    transaction: &mut ChangeTransaction,
    context: &Context,
) -> Result<u64> {
    let writer = Writer { target, engine };
    let Some(locked) = writer.lock(keys, transaction.connection().await?).await? else { return Ok(0) };
    engine.queries.provide(locked.replay()?).await;
    transaction.lend_connection();
    let mut changes = spooled(&*engine.queries.changes, context).await?;
    let connection = transaction.connection().await?;
    let mut changed = 0;
    let mut previous_key = None;
    while let Some(rows) = changes.next().await? {
        let rows = writer.convert(rows, &mut previous_key)?;
        changed += if target.is_delete() {
            writer.delete(&rows, connection).await?
        } else {
            writer.update(&rows, connection).await?
        };
    }
    Ok(changed)
}

struct Writer<'a> {
    target: &'a ChangeTarget,
    engine: &'a EngineChange,
}

impl Writer<'_> {
    /// `None` if none of the rows is there.
    async fn lock(&self, keys: &mut dyn RowSource, connection: &mut Lease) -> Result<Option<Spool>> {
        let ChangeTarget { link, table, .. } = self.target;
        if let Some(sql) = link.renderer().hold_table(&table.path) {
            connection.execute(&sql).await?;
        }
        if !connection.table(&table.path).await?.is_some_and(|now| table.is_defined_like(&now)) {
            return Err(self
                .failure("its columns or keys changed after the statement had started")
                .with_hint("run it again with --resume"));
        }
        let mut spool = Spool::new()?;
        let mut wanted = 0;
        while let Some(keys) = keys.next().await? {
            wanted += keys.len() as u64;
            for predicate in self.target.key_sets(&keys, 0..keys.len())? {
                let earlier = spool.row_count();
                connection.read(&self.engine.locking.locking(&predicate, link), &mut spool).await?;
                if self.engine.has_row_policies
                    && connection.count(&self.engine.locking.scan(&predicate)).await? > spool.row_count() - earlier
                {
                    let error = self.failure("a row security policy lets this account read rows, but not lock them");
                    return Err(error.with_hint("locking a row takes an UPDATE policy that allows it, or BYPASSRLS"));
                }
            }
        }
        // The engine reads a key by its column's declared type, but the server finds it only as it is stored.
        let is_loosely_typed = |column: &&Column| matches!(column.ty, Type::Dynamic(_));
        if spool.row_count() < wanted && self.target.columns(&self.target.key).iter().any(is_loosely_typed) {
            let error = self.failure("a matching row is not found by its key, which may be stored in an unusual form");
            return Err(error.with_hint("if the row was deleted meanwhile, run the statement again"));
        }
        Ok((spool.row_count() > 0).then_some(spool))
    }

    /// Equal rows were merged, and the rest are sorted by key. So a key that repeats has two sets of new values.
    fn convert(&self, rows: Batch, previous_key: &mut Option<String>) -> Result<Batch> {
        let keys: Vec<String> = (0..rows.len()).map(|row| rows.get(row, 0).to_text()).collect();
        let mut rows = without_key_text(rows);
        for (row, key) in keys.into_iter().enumerate() {
            if previous_key.replace(key.clone()) == Some(key) {
                let error = self
                    .failure(format_args!("row ({}) matches twice, with different new values", self.label(&rows, row)));
                return Err(error.with_hint("make the other side unique, as with GROUP BY"));
            }
        }
        match self.engine.conversion.apply(&mut rows).first() {
            Some(refusal) => {
                Err(self.failure(format_args!("row ({}): {}", self.label(&refusal.values, 0), refusal.reason)))
            }
            None => Ok(rows),
        }
    }

    async fn delete(&self, rows: &Batch, connection: &mut Lease) -> Result<u64> {
        let mut deleted = 0;
        for keys in self.target.key_sets(rows, 0..rows.len())? {
            deleted += connection.execute(&self.target.delete(&keys, Some(rows.len()))).await?;
        }
        if deleted > rows.len() as u64 {
            return Err(self.failure(format_args!("the server found {deleted} rows for {} keys", rows.len())));
        }
        Ok(deleted)
    }

    /// Rows that get the same values share a statement.
    async fn update(&self, rows: &Batch, connection: &mut Lease) -> Result<u64> {
        let target = self.target;
        let renderer = target.link.renderer();
        let columns = target.columns(&target.assigned);
        let mut groups = BTreeMap::<Vec<String>, Vec<usize>>::new();
        for row in 0..rows.len() {
            let literals = rows
                .row(row)
                .skip(target.key.len())
                .zip(&columns)
                .map(|(value, column)| renderer.literal(value, column));
            groups.entry(literals.collect::<Result<_>>()?).or_default().push(row);
        }
        let mut statements = Vec::new();
        for (literals, group) in groups {
            statements.extend(target.key_sets(rows, group)?.iter().map(|keys| target.update(&literals, keys)));
        }
        for sql in renderer.batches(statements) {
            connection.execute(&sql).await?;
        }
        if !self.engine.has_triggers {
            self.read_back(rows, connection).await?;
        }
        Ok(rows.len() as u64)
    }

    /// The statements ran under the user's settings, which may let the server store something else with only a warning.
    async fn read_back(&self, rows: &Batch, connection: &mut Lease) -> Result<()> {
        let target = self.target;
        let columns = [target.columns(&target.key), target.columns(&target.assigned)].concat();
        let mut canonicalisers: Vec<_> =
            columns.into_iter().map(|column| Canonicaliser::pair(column, column).0).collect();
        let mut canonical = |rows: &Batch, row: usize| {
            let mut form = Vec::new();
            rows.row(row)
                .zip(&mut canonicalisers)
                .for_each(|(value, canonicaliser)| canonicaliser.append(value, &mut form));
            form
        };
        let written: HashSet<Vec<u8>> = (0..rows.len()).map(|row| canonical(rows, row)).collect();
        for keys in target.key_sets(rows, 0..rows.len())? {
            let mut stored = Vec::<Batch>::new();
            connection.read(&self.engine.checking.locking(&keys, &target.link), &mut stored).await?;
            for stored in &stored {
                if let Some(row) = (0..stored.len()).find(|row| !written.contains(&canonical(stored, *row))) {
                    let error = self.failure(format_args!(
                        "row ({}) does not hold the values that were written",
                        self.label(stored, row)
                    ));
                    return Err(error.with_hint(
                        "the server changed a value, or the table has a trigger that this account cannot see",
                    ));
                }
            }
        }
        Ok(())
    }

    fn label(&self, rows: &Batch, row: usize) -> String {
        let names: Vec<String> =
            self.target.columns(&self.target.key).iter().map(|column| column.name.clone()).collect();
        row_label(&names, 0..names.len(), rows, row)
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        self.target
            .link
            .with_link_name(Error::failed(format_args!("cannot change {}: {cause}", self.target.table.path)))
    }
}
