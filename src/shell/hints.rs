//! Adds to an error what a person at the prompt can do about it.

use std::time::Duration;

use crate::connector::Links;
use crate::error::{Error, Kind};
use crate::syntax::{Statement, TableName};

/// If listing the tables takes longer than this, the error is shown without a suggestion.
const SUGGESTION_TIMEOUT: Duration = Duration::from_secs(3);
/// How servers say that something is missing.
const MISSING: [&str; 5] = ["not exist", "n't exist", "no such table", "unknown table", "unconfigured table"];

/// Where a server reports a missing table, points at its name and suggests the nearest.
pub async fn with_nearest_table(error: Error, statement: &Statement, links: &Links) -> Error {
    let message = error.message().to_lowercase();
    if error.hint().is_some() || !MISSING.iter().any(|phrase| message.contains(phrase)) {
        return error;
    }
    let is_named = |table: &&TableName| {
        let name = table.table.text.to_lowercase();
        message.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
    };
    for table in tables(statement).iter().filter(is_named) {
        let Ok((link, path)) = links.locate(table) else { continue };
        // The link's own connection may be in a transaction that the error has aborted.
        let listing = async { link.extra().await?.tables(path.database.as_deref()).await };
        let Ok(Ok(others)) = tokio::time::timeout(SUGGESTION_TIMEOUT, listing).await else { continue };
        if others.iter().all(|(name, _)| *name != path.name) {
            let error = error.without_place().at(table.table.position.place());
            return error.suggesting(&path.name, others.iter().map(|(name, _)| name));
        }
    }
    error
}

fn tables(statement: &Statement) -> &[TableName] {
    match statement {
        Statement::Sql(sql)
        | Statement::ChunkedChange { sql, .. }
        | Statement::Explain { whole: sql, .. }
        | Statement::Export { query: sql, .. }
        | Statement::Let { expression: sql, .. }
        | Statement::Assert { condition: sql, .. } => sql.tables(),
        Statement::Insert(insert) => insert.whole.tables(),
        Statement::CreateAs(create) => create.query.tables(),
        _ => &[],
    }
}

/// Adds a hint on what to do after a connection was lost.
pub fn with_next_step(error: Error, links: &Links) -> Error {
    if error.hint().is_some() || !matches!(error.kind(), Kind::Disconnected | Kind::Interrupted(_)) {
        return error;
    }
    match links.iter().find(|link| link.lost_transaction()) {
        Some(link) => error.with_hint(format_args!(
            "the transaction on {} was lost with the connection; run ROLLBACK to continue",
            link.name
        )),
        None if error.kind() == Kind::Disconnected => error.with_hint("the next statement connects again"),
        None => error,
    }
}
