//! One of an archive's two tables, and the statements for it.

use std::sync::Arc;

use super::refusals::{CheckedTable, cannot_archive};
use crate::connector::{Hazards, Link, Read, Table, TableScan};
use crate::error::Result;
use crate::plan::Options;
use crate::value::{Batch, Column};

/// Both tables are read with the same columns in the same order, the destination's key first.
pub struct Side {
    pub link: Arc<Link>,
    pub table: Table,
    pub hazards: Hazards,
    /// The other table is on a clone of this one's server, or on the server that this one is a clone of.
    pub(super) has_clone: bool,
    /// The prepared read of `scan`.
    pub read: Read,
    /// For each cell of a row, its index in `table.columns`.
    pub columns: Vec<usize>,
    /// The cells that address a row in this table.
    pub key: Vec<usize>,
    /// Reads every row.
    scan: TableScan,
}

impl Side {
    pub(super) async fn new(
        checked: CheckedTable,
        columns: Vec<usize>,
        key: Vec<usize>,
        options: &Options,
    ) -> Result<Self> {
        let CheckedTable { link, table, hazards } = checked;
        let mut scan = TableScan::of_table(&table.path, table.column_names(&columns));
        let key_columns: Vec<usize> = key.iter().map(|cell| columns[*cell]).collect();
        let mut connection = link.main().await?;
        let mut read = connection.prepare_scan(&scan, &options.read_options()).await?;
        // Each chunk compares the whole table with the plan, which is cheaper than a check at each of its reads.
        read.shape = None;
        scan.access = connection.key_access(&table, &key_columns).await?;
        Ok(Self { link, table, hazards, has_clone: false, read, columns, key, scan })
    }

    /// Returns predicates that together select the keys of these rows, each once. `cells` says where a row has its key.
    pub fn key_sets(
        &self,
        batch: &Batch,
        cells: &[usize],
        rows: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<String>> {
        let values: Vec<_> =
            rows.into_iter().flat_map(|row| cells.iter().map(move |cell| batch.get(row, *cell))).collect();
        self.link.renderer().key_sets(&self.key_columns(), &values).map_err(|error| self.link.with_link_name(error))
    }

    pub(super) fn key_set_outline(&self) -> String {
        self.link.renderer().key_set_outline(&self.key_columns())
    }

    pub(super) fn outline_of(&self, cells: &[usize]) -> String {
        self.link.renderer().key_set_outline(&cells.iter().map(|cell| self.column(*cell)).collect::<Vec<_>>())
    }

    /// Returns predicates for the rows in which these cells have the values of one of the batch's rows.
    pub fn predicates_for(&self, cells: &[usize], values: &Batch) -> Result<Vec<String>> {
        let columns: Vec<_> = cells.iter().map(|cell| self.column(*cell)).collect();
        let values: Vec<_> = (0..values.len()).flat_map(|row| values.row(row)).collect();
        self.link.renderer().key_sets(&columns, &values).map_err(|error| self.link.with_link_name(error))
    }

    /// Reads by a predicate from [`Self::predicates_for`], which the key's index would not help.
    pub fn read_tied(&self, predicate: &str, locks_rows: bool) -> Read {
        self.read_of(TableScan { access: Default::default(), locks_rows, ..self.scan(predicate) })
    }

    pub(super) fn select_all(&self) -> String {
        self.link.renderer().select(&TableScan { access: Default::default(), ..self.scan.clone() })
    }

    pub fn column(&self, cell: usize) -> &Column {
        &self.table.columns[self.columns[cell]].column
    }

    pub(super) fn scan(&self, keys: &str) -> TableScan {
        TableScan { keys: Some(keys.to_owned()), ..self.scan.clone() }
    }

    pub(super) fn read_of(&self, scan: TableScan) -> Read {
        self.read.for_scan(scan, &*self.link.renderer())
    }

    pub fn read_rows(&self, keys: &str) -> Read {
        self.read_of(self.scan(keys))
    }

    pub fn lock_rows(&self, keys: &str) -> Read {
        self.read_of(TableScan { locks_rows: true, ..self.scan(keys) })
    }

    pub fn delete(&self, keys: &str, expected_rows: Option<usize>) -> String {
        self.link.renderer().delete(&self.table.path, keys, &self.scan.access, expected_rows)
    }

    /// Refuses a destination in which a committed row might no longer last.
    pub fn check_durability(&self, now: &Hazards) -> Result<()> {
        match &now.as_destination {
            Some(reason) => Err(self.link.with_link_name(cannot_archive(reason))),
            None => self.check_instance(now),
        }
    }

    /// Between clones, a link that reaches another server than before may have reached the other link's.
    pub(super) fn check_instance(&self, now: &Hazards) -> Result<()> {
        if self.has_clone && now.instance_id != self.hazards.instance_id {
            let error =
                cannot_archive("the server has restarted or failed over, and xdb cannot tell it from its clone");
            return Err(self.link.with_link_name(error.with_hint("run it again with --resume")));
        }
        Ok(())
    }

    fn key_columns(&self) -> Vec<&Column> {
        self.key.iter().map(|cell| self.column(*cell)).collect()
    }
}
