//! What callers ask of a connection, as plain data.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ScanItem, SqlRenderer, Table, TableScan};
use crate::error::Error;
use crate::value::Column;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// For writing. Where a whole database has one write lock, this takes it.
    Begin,
    Commit,
    Rollback,
    /// Savepoints nest by number.
    Savepoint(u8),
    Release(u8),
    /// Undoes the work since the savepoint, and releases it.
    RollbackTo(u8),
}

/// What the server enforces by itself in a transaction that locks the application's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockLimits {
    /// The longest wait for a lock that somebody else holds. `None` leaves the session's own limit.
    pub wait: Option<Duration>,
    /// The server ends the connection, and frees its locks, once xdb has been silent for this long.
    pub silence: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct KeyAccess {
    /// Follows the table's name in a query.
    pub index_hint: Option<String>,
    /// A `DELETE` takes no hint, but prefers an index once it has a `LIMIT`.
    pub limits_deletes: bool,
}

pub const CONSISTENCY_LEVELS: [&str; 9] =
    ["ANY", "ONE", "TWO", "THREE", "QUORUM", "ALL", "LOCAL_ONE", "LOCAL_QUORUM", "EACH_QUORUM"];

/// A read at one of these levels sees every write that was made at one of them.
pub const QUORUM_LEVELS: [&str; 4] = ["QUORUM", "LOCAL_QUORUM", "EACH_QUORUM", "ALL"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadOptions {
    /// One of `CONSISTENCY_LEVELS`, on an engine that has them.
    pub consistency: Option<String>,
    pub preserve: Preserve,
    /// Inside a collection's JSON, dates and numbers are numbers, and bytes are Base64.
    pub numeric_json: bool,
}

/// Cell metadata to carry over. Reader and writer must be of one engine, which chooses its encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preserve {
    pub ttl: bool,
    pub writetime: bool,
}

impl Preserve {
    pub fn any(self) -> bool {
        self.ttl || self.writetime
    }
}

#[derive(Clone, Debug)]
pub struct Read {
    /// What the server gets: the user's query, plus whatever an exact read needs. A caller may replace it with a query
    /// of the same select list.
    pub sql: String,
    /// The expressions that the reader added to the end of the select list.
    pub helper_items: Vec<String>,
    /// The user's columns. With `preserve`, each row has one more cell after them, a `Wire` of its metadata.
    pub columns: Vec<Column>,
    /// Set by the caller for each column whose destination has the same native type: the reader may then pass it as
    /// `Wire`. Empty means none.
    pub verbatim: Vec<bool>,
    /// The reader's own notes on the server's columns, such as which hidden one holds a column's exact value.
    pub helpers: Vec<Option<usize>>,
    /// The reader's note that some column is not a table's stored one.
    pub is_computed: bool,
    /// The reader's note that the server is to send the cells as text.
    pub as_text: bool,
    /// The reader decodes every cell, whatever `verbatim` says.
    pub decodes_all: bool,
    /// Each read compares this with what the server has then. A caller that checks the table itself may remove it.
    pub shape: Option<Arc<QueryShape>>,
    /// Set by a caller that deletes what it reads: a value that the server only warns of is then an error.
    pub is_strict: bool,
    /// How many of the server's warnings this query and its chunks have shown.
    pub warnings_shown: Arc<AtomicUsize>,
    pub options: ReadOptions,
    pub notices: Vec<String>,
}

/// A query's columns as they were when it was prepared, in its reader's own words. Conversions are chosen once, so
/// the cells of a column that has changed since would be misread or rounded.
#[derive(Debug, Default)]
pub struct QueryShape {
    pub columns: Vec<String>,
    /// The table columns behind them, where the server's description of a result leaves out their limits.
    pub inputs: Vec<InputColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct InputColumn {
    pub table: String,
    pub name: String,
    pub definition: String,
}

pub fn columns_changed() -> Error {
    Error::failed("the query's columns changed after the statement had started")
        .with_hint("a table was altered; check that the two sides still fit, and run it again with --resume")
}

impl Read {
    pub fn new(sql: String, columns: Vec<Column>, options: &ReadOptions) -> Self {
        Self {
            sql,
            helper_items: Vec::new(),
            columns,
            verbatim: Vec::new(),
            helpers: Vec::new(),
            is_computed: false,
            as_text: false,
            decodes_all: false,
            shape: None,
            is_strict: false,
            warnings_shown: Arc::default(),
            options: options.clone(),
            notices: Vec::new(),
        }
    }

    /// The same read for other rows. `scan` must have the items of the scan that this read was prepared for.
    pub fn for_scan(&self, mut scan: TableScan, renderer: &dyn SqlRenderer) -> Self {
        scan.items.extend(self.helper_items.iter().cloned().map(ScanItem::Expression));
        Self { sql: renderer.select(&scan), ..self.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnConflict {
    #[default]
    Error,
    /// Skip a row whose key is taken. It covers duplicate keys and nothing else.
    Ignore,
    /// Overwrite the written columns of the row that has the key. Of two incoming rows, the later wins.
    Update,
    /// `REPLACE`: the incoming row takes the place of every row that shares a unique key with it.
    Replace,
    /// The user's own `ON DUPLICATE KEY UPDATE …` or `ON CONFLICT …`.
    Clause(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WriteOptions {
    pub on_conflict: OnConflict,
    /// `None` is automatic. Either way a write stays within the server's limits on bytes and placeholders.
    pub batch_rows: Option<usize>,
    pub consistency: Option<String>,
    /// Leave a NULL unwritten, on an engine where writing one costs a tombstone.
    pub unset_nulls: bool,
    /// Seconds until the written cells expire.
    pub ttl: Option<u32>,
    /// Each row has one more cell after its columns: its writetime, in microseconds.
    pub row_writetimes: bool,
    /// As in [`ReadOptions`].
    pub numeric_json: bool,
    pub preserve: Preserve,
    /// The size of the files, where the rows go to files.
    pub file_size: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub table: Table,
    /// For each cell of a row, its index in `table.columns`.
    pub columns: Vec<usize>,
    pub options: WriteOptions,
}

impl Write {
    pub fn may_update(&self) -> bool {
        matches!(self.options.on_conflict, OnConflict::Update | OnConflict::Clause(_))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().map(|index| &self.table.columns[*index].column)
    }
}

#[derive(Clone, Debug, Default)]
pub struct WritePlan {
    /// The statement that the server gets, shown for one row.
    pub sql: String,
    pub notices: Vec<String>,
    /// What would make this write faster, for the closing line of a slow one.
    pub speed_advice: Option<&'static str>,
}

/// How a session writes one instant.
#[derive(Clone, Debug)]
pub struct SessionTime {
    /// For a string that meets a column of instants.
    pub text: String,
    /// The session's offset from UTC at that instant, in seconds.
    pub offset: i32,
    /// Otherwise the offset says nothing about the columns without a zone.
    pub has_zone: bool,
    /// The server takes text that ends in an offset.
    pub reads_offsets: bool,
    /// The text stands for two instants, in an hour that the session's zone repeats.
    pub is_ambiguous: bool,
}

/// The two add up to the rows that were handed in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub written: u64,
    /// Left out for a duplicate key.
    pub skipped: u64,
}

/// The first rows of a write, which are stored, and the refusal that stopped it after them.
pub struct PartialWrite {
    pub stored: Written,
    pub refusal: Option<Error>,
}

/// What a table's storage cannot do, although its driver can.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteLimits {
    /// A failed statement is undone, but a rollback to a savepoint fails the whole transaction.
    pub lacks_savepoints: bool,
    pub max_transaction_bytes: Option<u64>,
}

/// A connection's current database, settings and user variables, by value. The run journal stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionState {
    /// Statements that set them on a new connection, with no expression left to evaluate again.
    pub statements: Vec<String>,
    /// What no other connection can see, such as "a temporary table" or "an in-memory database".
    pub private: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NativeSplits {
    Predicates(Vec<String>),
    /// The reason why this query needs a single reader.
    Single(String),
}
