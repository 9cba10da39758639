//! The contract of a server whose log can be followed, and what its drivers share.

mod changes;
mod position;
mod raw_socket;
mod unread;

use std::collections::BTreeMap;

use async_trait::async_trait;

pub use self::changes::{Boundary, Change, LONGEST_FILL, Outbox, Parcel, RowChanges, RowKind};
pub use self::position::{LogFile, LogPosition};
pub(super) use self::raw_socket::RawSocket;
pub(super) use self::unread::Unread;
use super::model::TableModel;
use crate::error::{Error, Result};
use crate::value::Column;

/// These calls may change the session's settings, so make them on a fork of the user's link.
#[async_trait]
pub trait ChangeLog: Send {
    /// Checks the server's settings, the account and the tables. It changes nothing.
    async fn inspect_log(&mut self, follower: &Follower, tables: &[TableModel]) -> Result<LogFacts>;

    /// Returns text for each table, which changes when its logged rows would mean something else.
    async fn logged_definitions(&mut self, follower: &Follower) -> Result<BTreeMap<String, String>>;

    /// Makes the server log the changes to these tables, and keep them if it can. Every change to them is then in any
    /// snapshot that starts later, or else in the log after `earlier`. Without `earlier`, it returns a position that
    /// can serve as that.
    async fn hold_log(
        &mut self,
        follower: &Follower,
        tables: &[String],
        earlier: Option<&LogPosition>,
    ) -> Result<LogPosition>;

    /// Removes whatever [`ChangeLog::hold_log`] has left on the server, and returns a notice for each thing that stays.
    async fn release_log(&mut self, _follower: &Follower, _position: Option<&LogPosition>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether two of a table's definitions have its rows in the same place, so that the log has missed none of them.
    fn has_same_storage(&self, _earlier: &str, _later: &str) -> bool {
        true
    }

    /// Whether the log leaves out the columns that the server computes from others.
    fn lacks_generated_columns(&self) -> bool {
        false
    }

    /// Whether [`ChangeLog::snapshot_mark`] is right only while no transaction can commit.
    fn marks_need_a_lock(&self) -> bool {
        false
    }

    /// Returns the place in the log of the snapshot that this connection has open.
    async fn snapshot_mark(&mut self) -> Result<LogPosition>;

    /// With `is_exact`, the position is after every commit so far, and a stream gets there soon. That may cost a write.
    async fn log_end(&mut self, is_exact: bool) -> Result<LogPosition>;

    /// Returns the size of the log that this follower still needs, if the server tells it.
    async fn needed_bytes(&mut self, follower: &Follower, position: &LogPosition) -> Result<Option<u64>>;

    /// Whether a transaction that has written to these tables is still open, as far as the account can see.
    async fn has_open_writes(&mut self, follower: &Follower, tables: &[String]) -> Result<bool>;

    /// Streams the changes after `from`, on connections of its own. It is an error if the log no longer has them all.
    async fn open_log(
        &mut self,
        follower: &Follower,
        tables: &[LoggedTable],
        from: &LogPosition,
    ) -> Result<Box<dyn ChangeStream>>;
}

#[async_trait]
pub trait ChangeStream: Send {
    /// Adds what has arrived, and returns within a moment even if nothing has. After an error, the stream has ended.
    async fn fill(&mut self, outbox: &mut Outbox) -> Result<(), LogError>;

    /// The position after the last transaction that [`ChangeStream::fill`] has ended.
    fn position(&self) -> LogPosition;

    /// Tells the server that the follower is alive, and will never ask for anything before `stored`.
    async fn confirm(&mut self, _stored: &LogPosition) -> Result<()> {
        Ok(())
    }

    /// Returns once the server has taken the last confirmation, or has been given a moment to.
    async fn close(&mut self) {}
}

/// One replication, as its source knows it.
#[derive(Clone, Debug)]
pub struct Follower {
    /// It has only lower-case letters, digits and underscores.
    pub name: String,
    pub database: String,
}

#[derive(Default)]
pub struct LogFacts {
    /// Each says what is in the way, and then what mends it.
    pub obstacles: Vec<[String; 2]>,
    /// For each table, the columns that name a row in the log. With none, the log has the whole old row.
    pub keys: BTreeMap<String, Vec<usize>>,
    /// The log lacks the rows that a foreign key changes or deletes.
    pub lacks_cascades: bool,
    /// What the server keeps for the follower until [`ChangeLog::release_log`], such as "the slot xdb_1".
    pub held: Option<String>,
    /// The server has that already.
    pub is_held: bool,
}

/// A table as it was when its rows were copied.
#[derive(Clone, Debug)]
pub struct LoggedTable {
    pub name: String,
    pub columns: Vec<Column>,
    pub generated: Vec<bool>,
    pub key: Vec<usize>,
    /// From [`ChangeLog::logged_definitions`].
    pub definition: String,
    /// The transactions up to here are in the copy, and so are left out.
    pub mark: Option<LogPosition>,
}

pub struct LogError {
    pub error: Error,
    /// The tables whose definitions change at this position, if that is the error.
    pub altered: Vec<usize>,
    /// The position after that change, if it is a statement in the log.
    pub after: Option<Box<LogPosition>>,
}

impl LogError {
    pub fn altered(tables: Vec<usize>, reason: impl std::fmt::Display) -> Self {
        Self { error: Error::failed(reason), altered: tables, after: None }
    }
}

impl From<Error> for LogError {
    fn from(error: Error) -> Self {
        Self { error, altered: Vec::new(), after: None }
    }
}

/// The error for a change that only a new copy of its table can get past.
pub fn needs_recopy(table: &str, error: Error) -> Error {
    let hint = format!("run REPLICATE once with OPTIONS (recopy = '{}')", table.replace('\'', "''"));
    let error = match error.hint() {
        Some(first) => error.clone().with_hint(format_args!("{first}. Then {hint}")),
        None => error.with_hint(format_args!("to copy the table afresh, {hint}")),
    };
    if table == "*" { error } else { error.context(format_args!("table {table}")) }
}

/// The error for a log that cannot give every change since the stored position.
pub fn gap(reason: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("the replication cannot go on, because {reason}")).with_hint(
        "check the source's link. To start again: DROP REPLICATION, then REPLICATE with if_exists = 'replace'",
    )
}
