//! A table's definition: the object `_xdb/table.json`.

use serde::{Deserialize, Serialize};

use super::cells::Storage;
use super::column_type::ColumnType;
use super::partition::Partitioning;
use crate::connector::{Table, TableColumn, TableKind, TablePath};
use crate::error::{Error, Result};
use crate::value::find_unique_name;

/// The version of all that a table stores: this object, the markers, and xdb's notes in each file's footer.
pub const FORMAT: u32 = 1;
const MAX_COLUMNS: usize = 4_096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub format: u32,
    /// The same through every link that reaches the table.
    pub id: String,
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<String>,
    pub partitioning: Option<Partitioning>,
    /// A `DROP TABLE` has committed, and may have files left to remove.
    #[serde(default)]
    pub is_dropped: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    pub nullable: bool,
    pub exact: ColumnType,
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

/// Reads any of the table's JSON documents that has a `format`.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a [u8], name: &str) -> Result<T> {
    let damaged = |error| Error::failed(format_args!("{name} is damaged: {error}"));
    let Versioned { format } = serde_json::from_slice(json).map_err(damaged)?;
    if format > FORMAT {
        return Err(Error::failed(format_args!("{name} has format {format}, and this xdb reads only up to {FORMAT}"))
            .with_hint("use a newer xdb"));
    }
    serde_json::from_slice(json).map_err(damaged)
}

impl Definition {
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = self.columns.iter().map(|column| column.name.as_str());
        find_unique_name(names.clone(), name)
            .ok_or_else(|| Error::failed(format_args!("there is no column {name}")).suggesting(name, names))
    }

    /// Refuses a definition that no file could follow.
    pub fn check(&self) -> Result<()> {
        if !(1..=MAX_COLUMNS).contains(&self.columns.len()) {
            return Err(Error::failed(format_args!("a Parquet table has from 1 to {MAX_COLUMNS} columns")));
        }
        let mut names = std::collections::HashSet::new();
        if let Some(twice) = self.columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(Error::failed(format_args!("there are two columns named {}", twice.name)));
        }
        self.primary_key.iter().try_for_each(|name| self.position(name).map(drop))?;
        let Some(partitioning) = &self.partitioning else { return Ok(()) };
        let column = &self.columns[self.position(&partitioning.column)?];
        partitioning.check(&column.exact.column(&column.name, true))
    }

    /// Older files keep their values as they are, so the new type has to be stored in the same way.
    pub fn change_type(&mut self, name: &str, exact: ColumnType) -> Result<()> {
        let position = self.position(name)?;
        let column = &mut self.columns[position];
        let [old, new] = [&column.exact, &exact].map(|it| it.column(name, true));
        if Storage::of(&old) != Storage::of(&new) || std::mem::discriminant(&old.ty) != std::mem::discriminant(&new.ty)
        {
            return Err(Error::failed(format_args!(
                "the files store column {name} in a way that the new type cannot use"
            ))
            .with_hint("create a new table, and copy the rows into it"));
        }
        column.exact = exact;
        Ok(())
    }

    pub fn table(&self, path: &TablePath) -> Result<Table> {
        let primary_key = self.primary_key.iter().map(|name| self.position(name)).collect::<Result<Vec<_>>>()?;
        let column = |(position, it): (usize, &ColumnDefinition)| TableColumn {
            column: it.exact.column(&it.name, it.nullable && !primary_key.contains(&position)),
            default: None,
            generated: false,
            invisible: false,
            auto_numbered: false,
            per_partition: false,
        };
        Ok(Table {
            path: path.clone(),
            kind: TableKind::Table,
            columns: self.columns.iter().enumerate().map(column).collect(),
            primary_key,
            partition_key_len: 0,
            unique_keys: Vec::new(),
            has_inheritance_children: false,
            transactional: true,
            estimated_rows: None,
        })
    }
}
