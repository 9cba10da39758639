//! Walks a table in ranges of a key. Each bound is a real key that the server finds, in its own order.

use std::sync::Arc;

use crate::connector::{KeyRange, Link, ReadOptions, ScanItem, ScanSource, Table, TableScan};
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Type};

#[derive(Clone)]
pub struct KeyRanges {
    pub columns: Vec<Column>,
    link: Arc<Link>,
    /// Reads the keys of all the rows that meet the user's condition.
    keys: TableScan,
}

impl KeyRanges {
    /// `condition` is the user's text after `WHERE`.
    pub fn new(link: &Arc<Link>, table: &Table, key: &[usize], from: ScanSource, condition: Option<&str>) -> Self {
        let columns: Vec<Column> = key.iter().map(|index| table.columns[*index].column.clone()).collect();
        let items = columns.iter().map(|column| ScanItem::Column(column.name.clone())).collect();
        let keys = TableScan { items, condition: condition.map(str::to_owned), ..TableScan::new(from) };
        Self { columns, link: link.clone(), keys }
    }

    /// The same ranges, found through a connection of their own.
    pub fn fork(&self) -> Self {
        Self { link: self.link.fork(), ..self.clone() }
    }

    /// Lists the key's columns, quoted and with commas. The journal keeps a digest of this text.
    pub fn names(&self) -> String {
        self.link.dialect().quote_names(self.columns.iter().map(|column| &column.name))
    }

    /// Names what decides the order of each column. Ranges that were cut under two orders have gaps and overlaps.
    pub fn ordering(&self) -> Vec<String> {
        self.columns.iter().map(ordering).collect()
    }

    pub fn is_ordered_as_in(&self, table: &Table) -> bool {
        let is_alike = |column: &Column| {
            let now = table.column_index(&column.name).map(|index| &table.columns[index].column);
            now.is_some_and(|now| ordering(now) == ordering(column))
        };
        self.columns.iter().all(is_alike)
    }

    /// Whether the server may sort by less than the whole key, as MySQL does past `max_sort_length`.
    pub fn may_sort_by_prefix(&self) -> bool {
        self.columns.iter().any(|column| matches!(column.ty, Type::Text(_) | Type::Bytes { .. } | Type::Json))
    }

    /// Returns a predicate for the rows that belong to no range, if a key can have a NULL.
    pub fn null_keys(&self) -> Option<String> {
        self.link.renderer().null_keys(&self.columns)
    }

    /// Returns a predicate for the keys above `after`, up to and including `through`.
    pub fn predicate(&self, after: Option<&[String]>, through: Option<&[String]>) -> String {
        self.link.renderer().key_range(&self.range(after, through))
    }

    pub fn all_keys(&self) -> TableScan {
        self.keys.clone()
    }

    pub fn keys_between(&self, after: Option<&[String]>, through: Option<&[String]>) -> TableScan {
        TableScan { range: Some(self.range(after, through)), ..self.all_keys() }
    }

    /// Finds the key of the `rows`th matching row above `after`, unless fewer rows are left.
    pub async fn find_key(&self, after: Option<&[String]>, rows: u64) -> Result<Option<Batch>> {
        let scan = TableScan { limit: Some(1), offset: Some(rows - 1), ..self.keys_between(after, None).sorted() };
        let key = self.link.main().await?.fetch(&scan, &ReadOptions::default()).await?;
        Ok(if key.is_empty() { None } else { Some(key) })
    }

    /// Returns the literals of a row whose first cells are the key.
    pub fn bound(&self, keys: &Batch, row: usize) -> Result<Vec<String>> {
        let renderer = self.link.renderer();
        let literals = keys.row(row).zip(&self.columns).map(|(value, column)| renderer.literal(value, column));
        literals.collect::<Result<_>>().map_err(|error| self.link.with_link_name(error))
    }

    /// Like [`Self::bound`], but it refuses a bound that repeats the one before it, since the walk would never end.
    pub fn next_bound(&self, after: Option<&[String]>, keys: &Batch, row: usize) -> Result<Vec<String>> {
        let bound = self.bound(keys, row)?;
        if after == Some(&bound) { Err(self.inconsistent_order()) } else { Ok(bound) }
    }

    pub fn inconsistent_order(&self) -> Error {
        let names = self.names();
        let error = Error::failed(format_args!(
            "ORDER BY and > disagree on the order of ({names}), so xdb cannot read the table in ranges"
        ));
        let hint = "MySQL sorts by only the first max_sort_length bytes of a key: raise that setting, or give a copy \
                    other columns with split_by";
        self.link.with_link_name(error.with_hint(hint))
    }

    fn range(&self, after: Option<&[String]>, through: Option<&[String]>) -> KeyRange {
        KeyRange { columns: self.columns.clone(), after: after.map(<[_]>::to_vec), through: through.map(<[_]>::to_vec) }
    }
}

/// The journal keeps this text. A wider number or a longer string sorts as before.
fn ordering(column: &Column) -> String {
    let declared = column.native.as_ref().map_or("", |native| &native.name);
    match column.ty {
        Type::Int { .. } | Type::Decimal { .. } => "number".to_owned(),
        Type::Bytes { .. } => "bytes".to_owned(),
        Type::DateTime { .. } => "date and time".to_owned(),
        Type::Instant { .. } => "instant".to_owned(),
        Type::Text(_) => {
            let definition = column.definition.as_deref().unwrap_or(declared);
            format!("text {}", definition.rsplit_once("COLLATE ").map_or("", |(_, collation)| collation))
        }
        _ => declared.to_owned(),
    }
}
