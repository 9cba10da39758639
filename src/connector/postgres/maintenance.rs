//! `OPTIMIZE TABLE`, which is a `VACUUM` here.

use super::notices::Notice;
use super::session::{Session, Status};
use crate::connector::Table;
use crate::error::{Error, Kind, Result};

/// This applies if the session has no `lock_timeout` of its own.
const VACUUM_LOCK_TIMEOUT: &str = "5s";

pub async fn vacuum(session: &mut Session, table: &Table, sql: &str) -> Result<()> {
    if session.status != Status::Idle {
        return Err(
            Error::failed("OPTIMIZE TABLE cannot run inside a transaction").with_hint("run COMMIT or ROLLBACK first")
        );
    }
    let set =
        |timeout: &str, level: &str| format!("SET lock_timeout TO '{timeout}'; SET client_min_messages TO {level}");
    let [timeout, level] = session.show(["lock_timeout", "client_min_messages"]).await?;
    let own_timeout = if timeout == "0" { VACUUM_LOCK_TIMEOUT } else { &timeout };
    session.command(&set(own_timeout, "warning")).await?;
    // The server only warns of a table that it skips.
    let mut skipped = None;
    let note_skipped = |Notice { warning, text }| {
        if warning && (text.contains("skipping") || text.contains(&table.path.name)) {
            skipped = Some(text);
        }
    };
    let outcome = session.command_with_notices(sql, note_skipped).await;
    if !outcome.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected) {
        session.command(&set(&timeout, &level)).await?;
    }
    outcome?;
    skipped.map_or(Ok(()), |warning| Err(Error::failed(warning)))
}
