//! The contract for running a server's own script, such as a dump, whose bytes must reach the server as they are.

use async_trait::async_trait;

use super::{Connection, RowSink};
use crate::error::{Error, Result};
use crate::syntax::{ScriptRules, StatementKind};

#[derive(Clone, Copy)]
pub struct ScriptStatement<'a> {
    pub sql: &'a [u8],
    pub kind: StatementKind,
}

/// Takes the result sets and the warnings of a script's statements.
pub trait ScriptSink: RowSink {
    /// Ends a statement that succeeded. Whatever follows, an error too, belongs to the next one.
    fn statement_done(&mut self, changed_rows: u64) -> Result<()>;
}

/// The text that follows `COPY … FROM STDIN`.
#[async_trait]
pub trait CopyData: Send {
    /// Returns the next piece, which may end inside a row. An error means that the rows are incomplete.
    async fn next(&mut self) -> Result<Option<&[u8]>>;
}

/// Has a connection to itself from [`ScriptLoader::start`] to [`ScriptLoader::finish`]. After any error the connection
/// is discarded, so a loader has nothing to clean up.
#[async_trait]
pub trait ScriptLoader: Send {
    async fn start(&mut self) -> Result<()> {
        Ok(())
    }

    fn rules(&self) -> ScriptRules;

    /// Runs the statements in order, and stops at the first that fails. Each commits as it would if it were sent alone.
    async fn run(&mut self, statements: &[ScriptStatement<'_>], out: &mut dyn ScriptSink) -> Result<()>;

    /// Where the server names the refused line of `data`, so does [`Error::in_row`].
    async fn copy_in(&mut self, _sql: &[u8], _data: &mut dyn CopyData, _out: &mut dyn ScriptSink) -> Result<()> {
        Err(Error::failed("COPY … FROM stdin needs a PostgreSQL link that is not read-only"))
    }

    /// Goes on in a new session on another database of the same server.
    async fn connect_to(&mut self, _database: &str) -> Result<()> {
        Err(Error::failed("\\connect needs a PostgreSQL link that is not read-only"))
    }

    /// Makes the connection fit for xdb's other calls again.
    async fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Runs a script through [`Connection::run`], and so with all the checks that the user's statements have.
pub(super) struct PlainLoader<'a, C: ?Sized>(pub &'a mut C);

#[async_trait]
impl<C: Connection + ?Sized> ScriptLoader for PlainLoader<'_, C> {
    fn rules(&self) -> ScriptRules {
        ScriptRules { dialect: self.0.dialect(), double_byte: None }
    }

    async fn run(&mut self, statements: &[ScriptStatement<'_>], out: &mut dyn ScriptSink) -> Result<()> {
        for statement in statements {
            refuse_nul(statement.sql)?;
            let sql = str::from_utf8(statement.sql).map_err(|_| {
                Error::failed("this statement is not UTF-8, which is all that this link takes")
                    .with_hint("write other bytes in hex")
            })?;
            let changed_rows = self.0.run(sql, &mut *out).await?;
            out.statement_done(changed_rows.unwrap_or(0))?;
        }
        Ok(())
    }
}

/// Call it for a server that takes a zero byte for the end of the statement.
pub(super) fn refuse_nul(sql: &[u8]) -> Result<()> {
    if sql.contains(&0) {
        return Err(Error::failed("this statement holds a zero byte, which this link does not take"));
    }
    Ok(())
}
