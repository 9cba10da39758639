//! What a destination has to do.

use async_trait::async_trait;

use crate::connector::{RowSink, RowSource, WriteBehavior, Written};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::value::{Batch, Refusal};

#[async_trait]
pub trait Destination: Send + Sync {
    /// The table or file, for messages.
    fn name(&self) -> String;

    fn with_link_name(&self, error: Error) -> Error {
        error
    }

    fn guarantees(&self) -> Guarantees;

    async fn begin(&self) -> Result<Box<dyn WriteTransaction + '_>>;

    /// Finds out whether the transaction that gave these [`WriteTransaction::written_keys`] has committed.
    /// Returns `None` if the destination cannot tell.
    async fn was_committed(&self, _probe_keys: &[String]) -> Result<Option<bool>> {
        Ok(None)
    }

    /// What would make it faster, for the closing line of a slow statement.
    fn speed_advice(&self) -> Option<&'static str> {
        None
    }

    /// What the user should do about a commit whose outcome is unknown, if `--in-doubt` is not the answer.
    fn in_doubt_hint(&self) -> Option<&'static str> {
        None
    }

    /// Is called once the journal has recorded a commit.
    async fn after_commit(&self, _written_key: Option<&str>, _context: &Context) -> Result<()> {
        Ok(())
    }
}

/// What a caller may rely on when a write fails, or its outcome is unknown.
#[derive(Clone, Copy)]
pub struct Guarantees {
    pub behavior: WriteBehavior,
    /// Writing the same rows twice leaves what writing them once does.
    pub is_idempotent: bool,
    /// Written keys are in the destination later if their transaction committed, and otherwise they are not.
    pub key_proves_commit: bool,
    /// The writes commit or roll back with a transaction that the user opened, so it is the user's `COMMIT` that counts.
    pub is_nested: bool,
    /// A write may be dropped at a stop. Otherwise it ends by itself once its rows report the stop.
    pub can_drop_writes: bool,
}

impl Guarantees {
    pub fn can_roll_back(self) -> bool {
        self.behavior == WriteBehavior::Transactional
    }

    /// Whether rows can be written again after a write of them has failed.
    pub fn can_write_twice(self) -> bool {
        self.can_roll_back() || self.is_idempotent
    }
}

/// Dropping it is a safe way to roll back.
#[async_trait]
pub trait WriteTransaction: Send {
    /// Writes until `rows` ends.
    async fn write(&mut self, rows: &mut dyn ChunkRows) -> Result<Written>;

    /// Call it between a write and its commit, while the write's lock keeps the destination as it is. It fails if the
    /// destination is no longer the one that the values were checked for.
    async fn check_unchanged(&mut self) -> Result<()> {
        Ok(())
    }

    /// Does what has to follow the statement's last write.
    async fn finish_statement(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns a predicate for each of a few rows written so far, if they have a unique key.
    fn written_keys(&self) -> Vec<String> {
        Vec::new()
    }

    /// After an error of kind `Disconnected`, the outcome is unknown. After any other, nothing was committed.
    async fn commit(self: Box<Self>) -> Result<()>;

    /// Returns false if the transaction had to be ended by closing its connection.
    async fn roll_back(&mut self) -> bool;
}

/// A destination whose rows can be found again by their keys, as `ARCHIVE` needs. `keys` are always predicates that
/// together select each wanted row once.
#[async_trait]
pub trait KeyedDestination: Destination {
    /// Opens its connections ahead of their use.
    async fn connect(&self) -> Result<()>;

    /// Like [`Destination::begin`], but the writes replace any rows that have the same keys.
    async fn begin_overwriting(&self) -> Result<Box<dyn WriteTransaction + '_>>;

    /// Reads only what has committed.
    async fn read_back(&self, keys: &[String], out: &mut dyn RowSink) -> Result<()>;

    /// Deletes exactly `count` rows and commits, or deletes none.
    async fn delete(&self, keys: &[String], count: usize) -> Result<()>;

    /// Fails if any column or key has changed since the plan was made.
    async fn check_definition(&self) -> Result<()>;

    /// Fails only if a column that is written, or the key, has changed.
    async fn check_written_columns(&self) -> Result<()>;

    /// Fails if a committed row might no longer last.
    async fn check_durability(&self) -> Result<()>;

    /// Waits until no lock keeps readers out.
    async fn await_readable(&self) -> Result<()>;

    /// Waits until no transaction that was given up can still commit or hold a lock, as far as that can be known.
    async fn await_abandoned_writes(&self);

    /// Does what has to follow the statement's last commit.
    async fn finish_statement(&self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// The rows are written at full speed, and one that the server refuses fails the whole write. With `max_errors`,
    /// use it only where a failed attempt can be rolled back and repeated.
    Optimistic,
    /// Each refused batch is halved until the refused rows are found, and only those are rejected.
    Bisect,
}

/// The rows of one transaction, ready for their destination.
pub trait ChunkRows: RowSource {
    fn mode(&self) -> WriteMode;

    /// Rejects a row that the server refused. Returns an error if `max_errors` allows no more.
    fn reject(&mut self, error: Error, rows: &Batch, row: usize) -> Result<()>;

    /// The same for a row of the latest batch whose values do not fit.
    fn reject_unfit(&mut self, refusal: &Refusal) -> Result<()>;
}

/// Rows of which none may be rejected.
pub struct OneBatch(Option<Batch>);

impl OneBatch {
    pub fn new(rows: Batch) -> Self {
        Self(Some(rows))
    }
}

#[async_trait]
impl RowSource for OneBatch {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.0.take())
    }
}

impl ChunkRows for OneBatch {
    fn mode(&self) -> WriteMode {
        WriteMode::Optimistic
    }

    fn reject(&mut self, error: Error, _rows: &Batch, _row: usize) -> Result<()> {
        Err(error)
    }

    fn reject_unfit(&mut self, refusal: &Refusal) -> Result<()> {
        Err(Error::new(Kind::BadRow, &refusal.reason))
    }
}
