//! What a table has besides its columns: indexes, foreign keys and triggers.

use super::TablePath;

#[derive(Clone, Debug, Default)]
pub struct TableSchema {
    /// The primary key is among these, even where the server keeps no index for it.
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The foreign keys that refer to this table.
    pub referenced_by: Vec<ForeignKey>,
    pub triggers: Vec<Trigger>,
    /// If the table is a partition: the table at the top, and the number of that table's partitions that store rows.
    pub partition_of: Option<(TablePath, usize)>,
    /// Each notice names something that the server may be hiding from this account.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub table: String,
    /// A primary key that has no index of its own has no name.
    pub name: Option<String>,
    pub kind: IndexKind,
    /// Each column or expression, with its prefix length and its order: `email(10) DESC`.
    pub parts: Vec<String>,
    /// The columns that it stores, but is not ordered by.
    pub included_columns: Vec<String>,
    /// This is `None` for the server's usual kind of index.
    pub method: Option<String>,
    /// The condition of a partial index.
    pub condition: Option<String>,
    /// Queries do not use an index that is invalid or invisible.
    pub is_usable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexKind {
    Primary,
    Unique,
    Exclusion,
    Plain,
}

impl Index {
    pub fn new(table: &str, name: Option<String>, kind: IndexKind, parts: Vec<String>) -> Self {
        Self {
            table: table.to_owned(),
            name,
            kind,
            parts,
            included_columns: Vec::new(),
            method: None,
            condition: None,
            is_usable: true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    /// Not every server reports a name.
    pub name: Option<String>,
    pub table: TablePath,
    pub columns: Vec<String>,
    pub parent: TablePath,
    pub parent_columns: Vec<String>,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    /// This is false if the server has not checked the rows that are older than the key.
    pub is_validated: bool,
    /// The text from `FOREIGN KEY` on, where the server gives one.
    pub definition: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl ReferentialAction {
    pub fn keywords(self) -> &'static str {
        match self {
            Self::NoAction => "NO ACTION",
            Self::Restrict => "RESTRICT",
            Self::Cascade => "CASCADE",
            Self::SetNull => "SET NULL",
            Self::SetDefault => "SET DEFAULT",
        }
    }

    /// Whether the server changes or deletes a child, and does not refuse the change to its parent.
    pub fn changes_children(self) -> bool {
        !matches!(self, Self::NoAction | Self::Restrict)
    }

    /// Reads the action that `text` starts with.
    pub fn parse(text: &str) -> Self {
        let actions = [Self::Restrict, Self::Cascade, Self::SetNull, Self::SetDefault];
        actions.into_iter().find(|action| text.starts_with(action.keywords())).unwrap_or(Self::NoAction)
    }
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub name: String,
    /// When it fires, and what it calls if it has no body of its own: `BEFORE INSERT`.
    pub summary: String,
    pub is_enabled: bool,
}

/// Each figure is `None` if the server does not know it.
#[derive(Clone, Debug)]
pub struct TableSize {
    pub table: String,
    pub estimated_rows: Option<u64>,
    pub data_bytes: Option<u64>,
    pub index_bytes: Option<u64>,
}
