//! A query for one link's server, under construction.

use std::sync::Arc;

use crate::connector::{Filters, Link, ScanItem, ScanSource, SortKey, Table, TableKind, TableScan};
use crate::value::Column;

#[derive(Clone, Debug)]
pub struct Output {
    pub sql: String,
    pub column: Column,
    /// A key of its table starts with it.
    pub is_indexed: bool,
    /// No two rows of its table share a value.
    pub is_unique: bool,
    pub is_aggregate: bool,
}

#[derive(Clone)]
pub struct Selection {
    pub link: Arc<Link>,
    pub outputs: Vec<Output>,
    pub from: String,
    pub conditions: Vec<String>,
    /// `Some` makes it an aggregate, even with nothing to group by.
    pub groups: Option<Vec<String>>,
    pub order: Vec<SortKey>,
    pub limit: Option<usize>,
    /// A guess, by which a join chooses the side to hold in memory.
    pub rows: usize,
}

impl Selection {
    /// With an `alias`, it can be joined.
    pub fn of_table(link: &Arc<Link>, table: &Table, alias: Option<&str>) -> Self {
        let dialect = link.dialect();
        let qualifier = alias.map(|alias| format!("{alias}.")).unwrap_or_default();
        let outputs = table.columns.iter().enumerate().map(|(index, column)| Output {
            sql: format!("{qualifier}{}", dialect.quote_name(&column.column.name)),
            column: column.column.clone(),
            is_indexed: table.keys().any(|key| key.first() == Some(&index)),
            is_unique: table.keys().any(|key| key == [index]),
            is_aggregate: false,
        });
        let name = table.path.quoted(&dialect);
        Self {
            link: link.clone(),
            outputs: outputs.collect(),
            from: alias.map_or(name.clone(), |alias| format!("{name} AS {alias}")),
            conditions: Vec::new(),
            groups: None,
            order: Vec::new(),
            limit: None,
            rows: guess_rows(link, table),
        }
    }

    /// Whether it gives rows of tables as they are, so that any further clause can be added.
    pub fn is_plain(&self) -> bool {
        self.groups.is_none() && self.limit.is_none()
    }

    pub fn keep(&mut self, columns: &[usize]) {
        self.outputs = columns.iter().filter_map(|column| self.outputs.get(*column).cloned()).collect();
    }

    pub fn sql(&self) -> String {
        let scan = TableScan {
            items: self.outputs.iter().map(|output| ScanItem::Expression(output.sql.clone())).collect(),
            filters: self.conditions.clone(),
            group_by: self.groups.iter().flatten().cloned().map(ScanItem::Expression).collect(),
            order_by: self.order.clone(),
            // No server takes a limit of any size, and none is needed past this one.
            limit: self.limit.filter(|limit| i32::try_from(*limit).is_ok()).map(|limit| limit as u64),
            ..TableScan::new(ScanSource::Clause(self.from.clone()))
        };
        self.link.renderer().select(&scan)
    }

    /// Whether the server accepts a condition on any column, and not only on the primary key.
    pub fn takes_any_filter(&self) -> bool {
        self.link.capabilities().filters == Filters::AnyColumn
    }
}

fn guess_rows(link: &Link, table: &Table) -> usize {
    const SMALL: u64 = 1000;
    const LARGE: u64 = 100_000;
    let rows = match table.estimated_rows {
        // A table that only looks small must not be scanned in place of a few lookups by key.
        rows if link.capabilities().stale_row_estimates => rows.unwrap_or(0).max(LARGE),
        Some(rows) => rows,
        // A server gathers statistics once a table has grown.
        None if matches!(table.kind, TableKind::Table | TableKind::Temporary) => SMALL,
        None => LARGE,
    };
    rows as usize
}
