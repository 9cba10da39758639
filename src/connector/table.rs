//! What connectors report about tables.

use std::fmt;

use crate::syntax::Dialect;
use crate::value::{Column, find_unique_name};

/// A table within a link, spelled as its server stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TablePath {
    /// `None` is the connection's current database.
    pub database: Option<String>,
    pub name: String,
}

impl TablePath {
    pub fn parts(&self) -> (Option<&str>, &str) {
        (self.database.as_deref(), &self.name)
    }

    pub fn of(database: &str, name: &str) -> Self {
        Self { database: Some(database.to_owned()), name: name.to_owned() }
    }

    pub fn missing(&self) -> crate::error::Error {
        crate::error::Error::failed(format_args!("table {self} does not exist"))
    }

    pub fn quoted(&self, dialect: &Dialect) -> String {
        match &self.database {
            Some(database) => format!("{}.{}", dialect.quote_name(database), dialect.quote_name(&self.name)),
            None => dialect.quote_name(&self.name),
        }
    }
}

impl fmt::Display for TablePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => write!(f, "{database}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Table,
    Temporary,
    View,
    /// Its rows live on another server.
    Foreign,
}

impl TableKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Temporary => "temporary",
            Self::View => "view",
            Self::Foreign => "foreign",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// With its database filled in.
    pub path: TablePath,
    pub kind: TableKind,
    /// All of them, invisible ones too, in the order of `SELECT *`.
    pub columns: Vec<TableColumn>,
    /// Indexes into `columns`; empty if there is none.
    pub primary_key: Vec<usize>,
    /// How many leading columns of the primary key choose the partition, on an engine that has them.
    pub partition_key_len: usize,
    /// The other unique keys that cover every row and are made of whole columns.
    pub unique_keys: Vec<Vec<usize>>,
    /// A query of it also gives the rows of other tables, which its keys do not cover.
    pub has_inheritance_children: bool,
    /// A rollback undoes writes to it.
    pub transactional: bool,
    /// From the server's statistics.
    pub estimated_rows: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableColumn {
    pub column: Column,
    /// As the server shows it.
    pub default: Option<String>,
    /// Computed from other columns, and so never written.
    pub generated: bool,
    /// Left out of `SELECT *`, and of an `INSERT` without a column list.
    pub invisible: bool,
    /// `AUTO_INCREMENT`, `serial` or identity.
    pub auto_numbered: bool,
    /// It holds one value for all the rows of a partition.
    pub per_partition: bool,
}

impl Table {
    /// An engine with partition keys lists the key first and the other columns by name, however they were declared.
    pub fn sorts_columns(&self) -> bool {
        self.partition_key_len > 0
    }

    /// The column of that exact name, or else the only one that differs from it just in letter case.
    pub fn column_index(&self, name: &str) -> Option<usize> {
        find_unique_name(self.columns.iter().map(|column| column.column.name.as_str()), name)
    }

    /// The primary key, then the other unique keys.
    pub fn keys(&self) -> impl Iterator<Item = &[usize]> {
        std::iter::once(&self.primary_key).chain(&self.unique_keys).map(Vec::as_slice).filter(|key| !key.is_empty())
    }

    /// The keys that tell every row from every other: unique, and with no nullable column.
    pub fn identifying_keys(&self) -> impl Iterator<Item = &[usize]> {
        self.keys().filter(|key| key.iter().all(|index| !self.columns[*index].column.nullable))
    }

    /// Whether `now` still has this table's kind, columns and identifying keys.
    pub fn is_defined_like(&self, now: &Table) -> bool {
        let is_same =
            |(old, new): (&TableColumn, &TableColumn)| old.column == new.column && old.generated == new.generated;
        self.kind == now.kind
            && self.transactional == now.transactional
            && self.has_inheritance_children == now.has_inheritance_children
            && self.columns.len() == now.columns.len()
            && self.columns.iter().zip(&now.columns).all(is_same)
            && self.identifying_keys().all(|key| now.keys().any(|kept| kept == key))
    }

    pub fn column_names(&self, indexes: &[usize]) -> Vec<&str> {
        indexes.iter().map(|index| self.columns[*index].column.name.as_str()).collect()
    }
}

/// A table to create. A column whose native type is this engine's keeps it.
#[derive(Clone, Debug)]
pub struct NewTable {
    pub path: TablePath,
    pub if_not_exists: bool,
    pub columns: Vec<Column>,
    pub primary_key: Vec<usize>,
    /// 0 leaves the choice to the engine.
    pub partition_key_len: usize,
    /// The user's text, to follow the column list.
    pub table_options: Option<String>,
    /// The columns that `SELECT *` is to leave out, where the server can. Each is nullable, or is the whole key and
    /// numbers itself.
    pub invisible_columns: Vec<usize>,
    pub defaults: TableDefaults,
}

/// What a server gives a new table that does not say otherwise, in the server's own words.
#[derive(Clone, Debug, Default)]
pub struct TableDefaults {
    pub collation: Option<String>,
    pub engine: Option<String>,
}

impl NewTable {
    /// A table with the columns of `model`, and its best key.
    pub fn like(model: &Table, path: TablePath) -> Self {
        Self {
            path,
            if_not_exists: false,
            columns: model.columns.iter().map(|column| column.column.clone()).collect(),
            primary_key: model.identifying_keys().next().unwrap_or(&model.primary_key).to_vec(),
            partition_key_len: model.partition_key_len,
            table_options: None,
            invisible_columns: Vec::new(),
            defaults: TableDefaults::default(),
        }
    }

    /// What stands between `CREATE TABLE ` and the name.
    pub fn guard(&self) -> &'static str {
        if self.if_not_exists { "IF NOT EXISTS " } else { "" }
    }
}

/// Which of the two tables of an `ARCHIVE` one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Destination,
}

/// Each reason is a clause that completes "cannot archive, because …".
#[derive(Clone, Debug, Default)]
pub struct Hazards {
    /// Why rows cannot be locked, copied whole and deleted here.
    pub as_source: Option<String>,
    /// Why a committed row might not last here.
    pub as_destination: Option<String>,
    /// A doubt about durability that does not stop the statement.
    pub warning: Option<String>,
    /// The tables whose rows a delete here would delete or change through a foreign key.
    pub cascades_to: Vec<String>,
    /// There may be more of those, which this account cannot see.
    pub may_hide_cascades: bool,
    /// Policies choose the rows that this account may read, lock and delete, and the three can differ.
    pub has_row_policies: bool,
    /// The same through every link that reaches this server's data, and through its cluster peers.
    pub server_id: String,
    /// Tells apart two running servers with one `server_id`, such as a server and its clone. A restart changes it.
    pub instance_id: Option<String>,
    /// The server replays another's storage, and so has that server's `server_id` and table ids.
    pub is_standby: bool,
    /// The name by which this server's replicas know it, where that is not its `server_id`.
    pub replication_id: Option<String>,
    /// The servers whose changes this server replays, each by its `server_id` or its `replication_id`.
    pub replicates_from: Vec<String>,
    /// Within a server, this table, then each table that shares rows with it: its partitions and parents.
    pub table_ids: Vec<String>,
}

impl Hazards {
    pub fn is_same_server(&self, other: &Self) -> bool {
        self.server_id == other.server_id && self.instance_id == other.instance_id
    }
}
