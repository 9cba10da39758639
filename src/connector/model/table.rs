//! What a table means: its columns' defaults and counters, its indexes and its constraints.

use super::{Expression, Finding, Outcome};
use crate::connector::{ForeignKey, IndexKind, NewTable, Table};
use crate::value::Column;

#[derive(Clone, Debug)]
pub struct TableModel {
    pub table: Table,
    /// One for each of `table.columns`.
    pub columns: Vec<ColumnModel>,
    /// The primary key is among these.
    pub indexes: Vec<IndexModel>,
    pub foreign_keys: Vec<ForeignKeyModel>,
    pub checks: Vec<Check>,
    pub comment: Option<String>,
    /// What the table has that this model cannot say. Only the server's own statements carry it.
    pub unmapped: Vec<Finding>,
    /// An estimate of the rows' size on disk.
    pub bytes: u64,
    /// The server's own text, where it keeps one.
    pub definition: String,
    /// The user's text, to follow the column list of a table that is designed from this one.
    pub table_options: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnModel {
    pub default: Option<Expression>,
    pub generated: Option<Generated>,
    pub counter: Option<Counter>,
    /// The column is set to the current time whenever another column of its row changes.
    pub updates_to_now: bool,
    pub comment: Option<String>,
    pub collation: Collation,
    /// It is the small integer that this server's users declare for a boolean.
    pub is_flag: bool,
    /// It takes no negative number, although its type's limits do not say so.
    pub is_unsigned: bool,
    /// The length in characters of its longest value, where a design needs to know that.
    pub longest: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Generated {
    pub expression: Expression,
    pub is_stored: bool,
}

/// `AUTO_INCREMENT`, an identity, a sequence in a default, or a rowid.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub next: i128,
    pub step: i64,
}

/// When two texts are equal. The default tells apart any two that differ.
#[derive(Clone, Debug, Default)]
pub struct Collation {
    /// It ignores letter case, and perhaps accents.
    pub ignores_case: bool,
    pub ignores_trailing_spaces: bool,
}

#[derive(Clone, Debug)]
pub struct IndexModel {
    pub name: String,
    pub kind: IndexKind,
    pub parts: Vec<IndexPart>,
    /// This is `None` for an index that finds values by equality or order.
    pub method: Option<String>,
    /// The condition of a partial index.
    pub condition: Option<Expression>,
    /// The server's own text.
    pub definition: String,
}

#[derive(Clone, Debug)]
pub struct IndexPart {
    pub key: IndexKey,
    /// The index holds only this many characters or bytes of the value.
    pub prefix: Option<u32>,
    pub descending: bool,
}

#[derive(Clone, Debug)]
pub enum IndexKey {
    Column(usize),
    Expression(Expression),
}

#[derive(Clone, Debug)]
pub struct ForeignKeyModel {
    pub key: ForeignKey,
    /// It is checked at the commit.
    pub is_deferred: bool,
    /// Some rows were found to have no parent.
    pub has_orphans: bool,
    /// The server's own text.
    pub definition: String,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub expression: Expression,
}

impl TableModel {
    pub fn new(table: Table) -> Self {
        Self {
            columns: vec![ColumnModel::default(); table.columns.len()],
            table,
            indexes: Vec::new(),
            foreign_keys: Vec::new(),
            checks: Vec::new(),
            comment: None,
            unmapped: Vec::new(),
            bytes: 0,
            definition: String::new(),
            table_options: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.table.path.name
    }

    /// The table with only its columns and a key.
    pub fn plain_table(&self) -> NewTable {
        NewTable { table_options: self.table_options.clone(), ..NewTable::like(&self.table, self.table.path.clone()) }
    }

    pub fn column(&self, index: usize) -> &Column {
        &self.table.columns[index].column
    }

    pub fn primary_key(&self) -> Option<&IndexModel> {
        self.indexes.iter().find(|index| index.kind == IndexKind::Primary)
    }

    pub fn is_in_primary_key(&self, column: usize) -> bool {
        self.primary_key().is_some_and(|key| key.columns().any(|other| other == column))
    }

    /// The foreign keys that this column is a part of.
    pub fn foreign_keys_of(&self, column: usize) -> impl Iterator<Item = &ForeignKey> {
        let keys = self.foreign_keys.iter().map(|model| &model.key);
        keys.filter(move |key| key.columns.iter().any(|name| self.table.column_index(name) == Some(column)))
    }

    /// Notes something that a table which is designed from this model will lack, or have in another form.
    pub fn note_unmapped(&mut self, outcome: Outcome, kind: &str, object: &str, reason: impl Into<String>) {
        self.unmapped.push(Finding::new(outcome, Some(self.name()), kind, object, reason));
    }
}

impl Collation {
    pub fn is_exact(&self) -> bool {
        !self.ignores_case && !self.ignores_trailing_spaces
    }
}

impl IndexModel {
    pub fn new(name: impl Into<String>, kind: IndexKind, parts: Vec<IndexPart>) -> Self {
        Self { name: name.into(), kind, parts, method: None, condition: None, definition: String::new() }
    }

    pub fn is_unique(&self) -> bool {
        matches!(self.kind, IndexKind::Primary | IndexKind::Unique)
    }

    /// The parts that are columns.
    pub fn columns(&self) -> impl Iterator<Item = usize> + '_ {
        self.parts.iter().filter_map(|part| if let IndexKey::Column(column) = part.key { Some(column) } else { None })
    }

    /// Whether it is made of whole columns, and covers every row.
    pub fn is_simple(&self) -> bool {
        let is_whole = |part: &IndexPart| matches!(part.key, IndexKey::Column(_)) && part.prefix.is_none();
        self.condition.is_none() && self.method.is_none() && self.parts.iter().all(is_whole)
    }

    /// What a report calls it.
    pub fn noun(&self) -> &'static str {
        match self.kind {
            IndexKind::Primary => "primary key",
            IndexKind::Unique => "unique index",
            IndexKind::Exclusion => "exclusion constraint",
            IndexKind::Plain => "index",
        }
    }
}

impl IndexPart {
    pub fn column(index: usize) -> Self {
        Self { key: IndexKey::Column(index), prefix: None, descending: false }
    }
}

impl ForeignKeyModel {
    pub fn new(key: ForeignKey, definition: impl Into<String>) -> Self {
        Self { key, is_deferred: false, has_orphans: false, definition: definition.into() }
    }

    /// A key without a name is called after its table and columns.
    pub fn name(&self) -> String {
        self.key.name.clone().unwrap_or_else(|| format!("{}_{}_fkey", self.key.table.name, self.key.columns.join("_")))
    }
}

/// A table's position in a list, and a column's position in that table.
pub type ColumnPlace = (usize, usize);

/// Pairs each column of a foreign key with the column that it refers to.
pub fn references(tables: &[TableModel]) -> impl Iterator<Item = (ColumnPlace, ColumnPlace)> + '_ {
    let keys =
        tables.iter().enumerate().flat_map(|(child, table)| table.foreign_keys.iter().map(move |it| (child, &it.key)));
    keys.flat_map(move |(child, key)| {
        let parent = tables.iter().position(|table| table.name() == key.parent.name);
        key.columns.iter().zip(&key.parent_columns).filter_map(move |(ours, theirs)| {
            Some((
                (child, tables[child].table.column_index(ours)?),
                (parent?, tables[parent?].table.column_index(theirs)?),
            ))
        })
    })
}
