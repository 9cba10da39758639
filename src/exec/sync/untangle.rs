//! Gets past rows that wait for each other: two that swapped a unique value, or a chain or a cycle of references.

use super::Changes;
use super::key_list::KeyList;
use super::lookup::Rows;
use super::write::TableWriter;
use crate::connector::{IndexKind, Lease, WriteBehavior};
use crate::error::{Error, Kind, Result};
use crate::value::{Column, Type, Value};

pub struct Untangler<'a> {
    writer: &'a TableWriter<'a>,
    /// The cells of unique indexes that may be given a passing value.
    unique_cells: Vec<usize>,
    /// The cells of foreign keys that may be NULL.
    reference_cells: Vec<usize>,
}

/// It has the kind of a refused row, since the way is as closed.
fn no_way() -> Error {
    Error::new(Kind::BadRow, "this table's rows cannot be untangled in this way")
}

impl<'a> Untangler<'a> {
    pub async fn new(writer: &'a TableWriter<'a>) -> Result<Self> {
        let (plan, right) = (writer.plan(), writer.right());
        let schema = right.link.main().await?.table_schema(&right.table).await?;
        let is_reference = |column: &Column| schema.foreign_keys.iter().any(|key| key.columns.contains(&column.name));
        let is_unique = |column: &Column| {
            let unique = schema.indexes.iter().filter(|index| index.kind != IndexKind::Plain);
            unique.flat_map(|index| &index.parts).any(|part| part.contains(&column.name))
        };
        // A passing value must not reach the children through a cascade.
        let is_referred_to =
            |column: &Column| plan.referrers.iter().any(|key| key.parent_columns.contains(&column.name));
        let cells = |is_wanted: &dyn Fn(&Column) -> bool| {
            let is_free =
                |cell: &usize| !plan.key.contains(cell) && !right.table.columns[right.columns[*cell]].generated;
            let can_undo = plan.insert.behavior() == WriteBehavior::Transactional;
            (0..right.columns.len())
                .filter(|cell| {
                    can_undo && is_free(cell) && !is_referred_to(right.column(*cell)) && is_wanted(right.column(*cell))
                })
                .collect()
        };
        Ok(Self {
            writer,
            unique_cells: cells(&|column| is_unique(column) && (column.nullable || !is_reference(column))),
            reference_cells: cells(&|column| is_reference(column) && column.nullable),
        })
    }

    /// Clears the references of rows that are to be deleted, so that they can go in any order.
    pub async fn detach(&self, extra: &KeyList) -> Result<Changes> {
        if self.reference_cells.is_empty() || extra.len() == 0 {
            return Err(no_way());
        }
        let mut connection = self.writer.begin().await?;
        let detach = async {
            for keys in extra.batches() {
                let (keys, _) = keys?;
                let (left, right) = (
                    self.writer.lookup.left_rows(&keys).await?,
                    self.writer.lookup.rows(1, &keys, &mut connection).await?,
                );
                let doomed = right.by_key.iter().filter(|(key, _)| !left.by_key.contains_key(*key));
                let rows: Vec<_> = doomed.flat_map(|(_, rows)| rows).copied().collect();
                let nulls: Vec<_> = self.reference_cells.iter().map(|cell| (*cell, "NULL".to_owned())).collect();
                self.set(&nulls, &right, &rows, &mut connection).await?;
            }
            Ok(Changes::default())
        };
        let outcome = detach.await;
        self.writer.end(connection, outcome).await
    }

    /// In one transaction, gives each row unique values that no other wants, and then writes them all.
    pub async fn write_after_parking(&self, differing: &KeyList) -> Result<Changes> {
        if self.unique_cells.is_empty() || differing.len() == 0 {
            return Err(no_way());
        }
        let mut connection = self.writer.begin().await?;
        let write = async {
            let mut parked = 0;
            for keys in differing.batches() {
                let (keys, _) = keys?;
                let (left, right) = (
                    self.writer.lookup.left_rows(&keys).await?,
                    self.writer.lookup.rows(1, &keys, &mut connection).await?,
                );
                for row in self.writer.work(&left, &right)?.outdated {
                    parked += 1;
                    self.set(&self.passing_values(parked)?, &right, &[row], &mut connection).await?;
                }
            }
            let changes = self.write_all(differing, &mut connection).await?;
            // A row that has left the source meanwhile would keep its passing values.
            if changes.updated < parked { Err(no_way()) } else { Ok(changes) }
        };
        let outcome = write.await;
        self.writer.end(connection, outcome).await
    }

    /// In one transaction, deletes the rows and inserts them again. That is safe only if nothing refers to them.
    pub async fn reinsert(&self, differing: &KeyList) -> Result<Changes> {
        let plan = self.writer.plan();
        let has_ties = !plan.referrers.is_empty()
            || plan.has_own_columns
            || plan.insert.behavior() != WriteBehavior::Transactional;
        if has_ties || differing.len() == 0 {
            return Err(no_way());
        }
        let mut connection = self.writer.begin().await?;
        let write = async {
            let mut updated = 0;
            for keys in differing.batches() {
                let (keys, _) = keys?;
                let (left, right) = (
                    self.writer.lookup.left_rows(&keys).await?,
                    self.writer.lookup.rows(1, &keys, &mut connection).await?,
                );
                let work = self.writer.work(&left, &right)?;
                self.writer.delete(&right, &work.outdated, &mut connection).await?;
                updated += work.updates.len() as u64;
            }
            let changes = self.write_all(differing, &mut connection).await?;
            let inserted = changes.inserted.checked_sub(updated).ok_or_else(no_way)?;
            Ok(Changes { inserted, updated: updated + changes.updated, deleted: 0 })
        };
        let outcome = write.await;
        self.writer.end(connection, outcome).await
    }

    /// Inserts the missing rows with NULL for their references, which a later round fills in.
    pub async fn insert_detached(&self, differing: &KeyList) -> Result<Changes> {
        if self.reference_cells.is_empty() {
            return Err(no_way());
        }
        let mut connection = self.writer.begin().await?;
        let insert = async {
            let mut inserted = 0;
            for keys in differing.batches() {
                let (keys, _) = keys?;
                let (mut left, right) = (
                    self.writer.lookup.left_rows(&keys).await?,
                    self.writer.lookup.rows(1, &keys, &mut connection).await?,
                );
                let rows = self.writer.work(&left, &right)?.inserts;
                for row in &rows {
                    self.reference_cells.iter().for_each(|cell| left.batch.set(*row, *cell, Value::Null));
                }
                self.writer.send(&self.writer.plan().insert.write, &left, &rows, &mut connection).await?;
                inserted += rows.len() as u64;
            }
            Ok(Changes { inserted, ..Changes::default() })
        };
        let outcome = insert.await;
        self.writer.end(connection, outcome).await
    }

    async fn write_all(&self, differing: &KeyList, connection: &mut Lease) -> Result<Changes> {
        let mut changes = Changes::default();
        for keys in differing.batches() {
            let (keys, _) = keys?;
            changes += self.writer.write(&keys, &self.writer.lookup.left_rows(&keys).await?, connection).await?;
        }
        Ok(changes)
    }

    /// Returns literals that differ for each `number`, and that no real row is likely to have.
    fn passing_values(&self, number: u64) -> Result<Vec<(usize, String)>> {
        let right = self.writer.right();
        let renderer = right.link.renderer();
        let mut values = Vec::new();
        for cell in &self.unique_cells {
            let column = right.column(*cell);
            let (text, uuid) = (format!("~{number:x}"), uuid::Uuid::from_u128(fastrand::u128(..)).to_string());
            let value = match column.intended_type() {
                _ if column.nullable => Value::Null,
                Type::Int { max, .. } => {
                    Value::Int(i64::try_from(*max).unwrap_or(i64::MAX).saturating_sub_unsigned(number - 1))
                }
                Type::Text(_) => Value::Text(&text),
                Type::Uuid => Value::Text(&uuid),
                _ => continue,
            };
            values.push((*cell, renderer.literal(value, column)?));
        }
        if values.is_empty() { Err(no_way()) } else { Ok(values) }
    }

    /// Gives cells of these rows the literals. A literal that the server does not take closes this way.
    async fn set(
        &self,
        literals: &[(usize, String)],
        right: &Rows,
        rows: &[usize],
        connection: &mut Lease,
    ) -> Result<()> {
        let side = self.writer.right();
        let (names, literals): (Vec<_>, Vec<_>) =
            literals.iter().map(|(cell, literal)| (side.column(*cell).name.as_str(), literal.clone())).unzip();
        for predicate in self.writer.lookup.right_predicates(right, rows)? {
            let sql = side.link.renderer().update(&side.table.path, &names, &literals, &predicate);
            connection
                .execute(&sql)
                .await
                .map_err(|error| if error.kind() == Kind::Failed { no_way() } else { error })?;
        }
        Ok(())
    }
}
