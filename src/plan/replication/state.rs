//! What a destination stores about a replication. It is JSON under the names of these fields, so none may be renamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::connector::change_log::{Follower, LogPosition, LoggedTable};
use crate::connector::{Driver, ReferentialAction};
use crate::plan::database::Patterns;
use crate::value::{ArrayType, Column, JsonStore, NativeType, Type};

pub const FORMAT: u32 = 1;

/// The part that changes with every batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    /// The follower's name on the source.
    pub name: String,
    pub source_link: String,
    pub source_database: String,
    pub stage: ReplicationStage,
    pub patterns: Patterns,
    /// The options that hold for every later run.
    pub options: BTreeMap<String, String>,
    /// What the source keeps for this replication, if anything.
    pub held: Option<String>,
    /// Every change before it has been applied.
    pub position: Option<LogPosition>,
    /// The snapshots that tables were copied from, by their numbers, until the position has passed them.
    pub marks: BTreeMap<u32, LogPosition>,
    pub last_mark: u32,
    /// The destination has all that the source had at this time, in microseconds since 1970.
    pub complete_at: Option<i64>,
    /// A destination without transactions may have changes from after the position.
    pub is_ahead: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplicationStage {
    #[default]
    Copying,
    Following,
    /// The rows are verified, and foreign keys and triggers are being added.
    CuttingOver,
    CutOver,
}

/// A table of the destination that belongs to the replication.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableState {
    pub destination: String,
    /// It was there before, and keeps its definition.
    pub is_kept: bool,
    /// There is none until all its rows are in.
    pub copy: Option<CopiedState>,
}

/// The source's table as it was when it was copied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopiedState {
    pub mark: u32,
    /// The digest of its rows, until it has its indexes and has been read back.
    pub unchecked: Option<String>,
    pub definition: String,
    pub columns: Vec<ColumnState>,
    pub key: Vec<usize>,
    pub parents: Vec<Parent>,
    /// The mark is that of an accepted DDL, and not of a snapshot. So the rows lack the cascades before it.
    #[serde(default)]
    pub is_accepted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnState {
    pub name: String,
    pub destination: String,
    pub is_generated: bool,
    pub stored_type: StoredType,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredType {
    ty: Type,
    native: Option<String>,
    is_nullable: bool,
    is_parsed_json: bool,
    /// The elements of an array, and what stands between two of them.
    array: Option<(Box<StoredType>, char)>,
}

/// A foreign key that changes this table's rows when their parent changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parent {
    pub table: String,
    pub parent_columns: Vec<String>,
    pub columns: Vec<usize>,
    /// The actions, in SQL's words.
    pub on_delete: String,
    pub on_update: String,
    /// The source takes texts for equal that differ, in letter case for example.
    pub is_loose: bool,
    /// A generated column may depend on the key.
    #[serde(default)]
    pub feeds_generated: bool,
}

pub type TableStates = BTreeMap<String, TableState>;

impl Head {
    pub fn follower(&self) -> Follower {
        Follower { name: self.name.clone(), database: self.source_database.clone() }
    }

    /// Returns the mark's number.
    pub fn add_mark(&mut self, mark: LogPosition) -> u32 {
        self.last_mark += 1;
        self.marks.insert(self.last_mark, mark);
        self.last_mark
    }
}

impl ReplicationStage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Copying => "copying",
            Self::Following => "following",
            Self::CuttingOver => "cutting over",
            Self::CutOver => "cut over",
        }
    }
}

impl Parent {
    pub fn action(&self, is_update: bool) -> ReferentialAction {
        ReferentialAction::parse(if is_update { &self.on_update } else { &self.on_delete })
    }
}

impl CopiedState {
    pub fn logged(&self, name: &str, head: &Head, driver: &Driver) -> LoggedTable {
        LoggedTable {
            name: name.to_owned(),
            columns: self.columns.iter().map(|column| column.stored_type.column(&column.name, driver)).collect(),
            generated: self.columns.iter().map(|column| column.is_generated).collect(),
            key: self.key.clone(),
            definition: self.definition.clone(),
            mark: head.marks.get(&self.mark).cloned(),
        }
    }
}

impl StoredType {
    pub fn of(column: &Column) -> Self {
        Self {
            ty: column.ty.clone(),
            native: column.native.as_ref().filter(|native| !native.name.is_empty()).map(|native| native.name.clone()),
            is_nullable: column.nullable,
            is_parsed_json: column.json == JsonStore::TreeOfDoubles,
            array: column.array.as_ref().map(|array| (Box::new(Self::of(&array.element)), array.delimiter)),
        }
    }

    fn column(&self, name: &str, driver: &Driver) -> Column {
        let array = |(element, delimiter): &(Box<Self>, char)| ArrayType {
            element: element.column("", driver),
            delimiter: *delimiter,
        };
        Column {
            native: self.native.clone().map(|name| NativeType { driver: driver.name, name }),
            nullable: self.is_nullable,
            json: if self.is_parsed_json { JsonStore::TreeOfDoubles } else { JsonStore::Text },
            array: self.array.as_ref().map(array).map(Arc::new),
            ..Column::new(name, self.ty.clone())
        }
    }
}
