//! What the parser makes of a statement. Variables are bound; the user's own SQL stays a [`Fragment`].

use super::Fragment;
use crate::error::{Error, Place};

#[derive(Clone, Debug)]
pub enum Statement {
    CreateLink {
        name: Name,
        url: String,
        replace: bool,
        options: Vec<Setting>,
    },
    DropLink {
        name: Name,
        if_exists: bool,
    },
    Use {
        link: Name,
        database: Option<Name>,
    },
    Let {
        name: String,
        expression: Fragment,
    },
    /// `SET xdb.name = value`.
    Set(Setting),
    Show(Show),
    /// `EXPLAIN [ANALYZE]` before a statement. `whole` is sent to a server if that server runs the statement by itself.
    Explain {
        analyze: bool,
        statement: Box<Statement>,
        whole: Fragment,
    },
    Optimize(Vec<TableName>),
    Insert(Insert),
    CreateAs(CreateAs),
    CreateLike(CreateLike),
    /// `COPY (query) TO 'path'`.
    Export {
        query: Fragment,
        path: String,
        options: Vec<Setting>,
    },
    /// An `UPDATE` or `DELETE` with `OPTIONS`, which `sql` leaves out.
    ChunkedChange {
        sql: Fragment,
        options: Vec<Setting>,
    },
    Archive(Archive),
    Restore(Archive),
    Verify(Verify),
    CopyDatabase(DatabasePair),
    VerifyDatabase(DatabasePair),
    SyncDatabase(DatabasePair),
    Sync(Box<Sync>),
    Replicate {
        pair: DatabasePair,
        until_caught_up: bool,
    },
    /// These two name only the databases, and `CUT OVER` has options too.
    CutOver(DatabasePair),
    DropReplication(DatabasePair),
    Assert {
        condition: Fragment,
        message: Option<String>,
    },
    Schedule {
        cron: String,
        time_zone: Option<String>,
    },
    Task(Task),
    /// Anything else: a query, or a statement for one link's server.
    Sql(Fragment),
}

#[derive(Clone, Debug)]
pub enum Show {
    Links,
    /// Without a link, it lists the databases of the link in use.
    Databases {
        link: Option<Name>,
    },
    /// `FROM a` is in `link`: the session decides whether it names a link, or a database of the link in use.
    Tables {
        link: Option<Name>,
        database: Option<Name>,
    },
    /// The replications into this database.
    Replication(DatabaseName),
    /// `DESCRIBE table`.
    Columns(TableName),
    /// `DESCRIBE 'path'`, or `DESCRIBE read_csv(…)`.
    File(Fragment),
}

/// `INSERT [IGNORE]` or `REPLACE` with a query. With `VALUES`, or a form that only a server knows, it is `Sql`.
#[derive(Clone, Debug)]
pub struct Insert {
    pub verb: InsertVerb,
    pub table: TableName,
    pub columns: Vec<Name>,
    /// `BY NAME`: each column of the query goes into the column of its own name.
    pub by_name: bool,
    pub query: Fragment,
    /// `ON DUPLICATE KEY UPDATE …` or `ON CONFLICT …`.
    pub upsert: Option<Fragment>,
    pub options: Vec<Setting>,
    /// The statement without `OPTIONS`, for when one server runs all of it.
    pub whole: Fragment,
}

impl Insert {
    /// Whether it has a clause that no server knows.
    pub fn has_own_clause(&self) -> bool {
        self.by_name || !self.options.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertVerb {
    Insert,
    InsertIgnore,
    Replace,
}

#[derive(Clone, Debug)]
pub struct CreateAs {
    pub table: TableName,
    pub if_not_exists: bool,
    pub query: Fragment,
    pub options: Vec<Setting>,
    pub whole: Fragment,
}

#[derive(Clone, Debug)]
pub struct CreateLike {
    pub table: TableName,
    pub if_not_exists: bool,
    pub model: TableName,
    /// `INCLUDING ALL`.
    pub includes_all: bool,
    /// Text for the destination's server, such as `ENGINE=ROCKSDB`.
    pub table_options: Option<Fragment>,
}

#[derive(Clone, Debug)]
pub struct Archive {
    pub source: TableName,
    pub condition: Fragment,
    pub destination: TableName,
    pub children: Children,
    pub options: Vec<Setting>,
}

/// The `WITH` clause of an `ARCHIVE` or a `RESTORE`.
#[derive(Clone, Debug, Default)]
pub struct Children {
    pub by_foreign_keys: bool,
    pub named: Vec<Child>,
}

#[derive(Clone, Debug)]
pub struct Child {
    pub table: TableName,
    pub columns: Vec<Name>,
    /// `None` is the statement's first table.
    pub parent: Option<TableName>,
    /// The table after `INTO` or `FROM`.
    pub archive: Option<TableName>,
    pub says_into: bool,
}

impl Children {
    pub fn is_none(&self) -> bool {
        !self.by_foreign_keys && self.named.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Verify {
    pub left: Relation,
    pub right: Relation,
    pub key: Vec<Name>,
    pub options: Vec<Setting>,
}

/// The two databases of a statement, and the tables that it takes.
#[derive(Clone, Debug)]
pub struct DatabasePair {
    pub source: DatabaseName,
    pub destination: DatabaseName,
    pub only: Vec<TablePattern>,
    pub except: Vec<TablePattern>,
    pub options: Vec<Setting>,
}

/// Without a `database`, it is the link's current one.
#[derive(Clone, Debug)]
pub struct DatabaseName {
    pub link: Name,
    pub database: Option<Name>,
}

/// A table's name, or a string in which `*` and `?` are wildcards.
#[derive(Clone, Debug)]
pub struct TablePattern {
    pub text: String,
    pub has_wildcards: bool,
    pub position: Position,
}

#[derive(Clone, Debug)]
pub struct Sync {
    pub source: TableName,
    pub destination: TableName,
    /// The one condition, once for each side, because two servers may need a moment spelled differently.
    pub conditions: Option<[Fragment; 2]>,
    pub key: Vec<Name>,
    pub options: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub enum Relation {
    /// A path or a pattern.
    File(String),
    Table(TableName),
    Query(Fragment),
}

#[derive(Clone, Debug)]
pub struct Task {
    pub name: Name,
    /// `None` follows the task above; an empty list is `AFTER START`.
    pub after: Option<Vec<Name>>,
    /// `ON link[.database]`.
    pub on: Option<(Name, Option<Name>)>,
    pub when: Option<Fragment>,
    pub options: Vec<Setting>,
}

/// One `name = value` of `OPTIONS` or `SET xdb.`. The name is in lower case; a string value has lost its quotes.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub position: Position,
}

/// An identifier without its quotes.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub quoted: bool,
    pub position: Position,
}

/// Only a three-part name has a `link`.
#[derive(Clone, Debug)]
pub struct TableName {
    pub link: Option<Name>,
    pub database: Option<Name>,
    pub table: Name,
}

/// A byte offset into a script. Cheap to make; lines and columns are worked out only for an error.
#[derive(Clone, Debug)]
pub struct Position {
    pub(super) script: super::Script,
    pub(super) offset: usize,
}

impl Position {
    pub fn place(&self) -> Place {
        self.script.place(self.offset)
    }

    pub(super) fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::usage(super::mask_passwords(&message.to_string())).at(self.place())
    }
}

/// The value of an option that is on or off.
pub fn flag(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" => Ok(true),
        "false" | "off" => Ok(false),
        _ => Err("it is neither true nor false"),
    }
}
