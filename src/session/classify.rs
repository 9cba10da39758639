//! What a statement does, judged from its text alone.

use crate::syntax::{Effect, Fragment, Statement, TableName};

/// The statement that really runs: the one after `EXPLAIN ANALYZE`, or else the statement itself.
pub fn executed(statement: &Statement) -> &Statement {
    match statement {
        Statement::Explain { statement, analyze: true, .. } => executed(statement),
        _ => statement,
    }
}

/// The statement after `EXPLAIN`, or else the statement itself.
pub fn explained(statement: &Statement) -> &Statement {
    if let Statement::Explain { statement, .. } = statement { statement } else { statement }
}

/// Whether it copies rows to a table or a file. The planner decides later whether one server can do that alone.
pub fn moves_rows(statement: &Statement) -> bool {
    source_tables(statement).is_some()
}

/// Whether the journal may hold chunks of it.
pub fn may_have_chunks(statement: &Statement) -> bool {
    moves_rows(statement) || matches!(statement, Statement::ChunkedChange { .. })
}

/// The tables that it copies rows from, as far as its text names them. `None` for a statement that moves no rows.
pub fn source_tables(statement: &Statement) -> Option<&[TableName]> {
    match statement {
        Statement::Insert(insert) => Some(insert.query.tables()),
        Statement::CreateAs(create) => Some(create.query.tables()),
        Statement::Export { query, .. } => Some(query.tables()),
        Statement::Archive(archive) | Statement::Restore(archive) => Some(std::slice::from_ref(&archive.source)),
        Statement::Sync(sync) => Some(std::slice::from_ref(&sync.source)),
        Statement::CopyDatabase(_)
        | Statement::SyncDatabase(_)
        | Statement::Replicate { .. }
        | Statement::CutOver(_) => Some(&[]),
        _ => None,
    }
}

/// The effect on the first link that the statement uses. `None` for one of xdb's statements that changes no data.
pub fn effect(statement: &Statement) -> Option<Effect> {
    match executed(statement) {
        Statement::Sql(sql) | Statement::ChunkedChange { sql, .. } => Some(sql.effect()),
        Statement::CreateAs(_)
        | Statement::CreateLike(_)
        | Statement::CopyDatabase(_)
        | Statement::Optimize(_)
        | Statement::Replicate { .. }
        | Statement::CutOver(_)
        | Statement::DropReplication(_) => Some(Effect::Define),
        other if moves_rows(other) => Some(Effect::Other),
        _ => None,
    }
}

/// Whether it neither changes data nor controls a transaction.
pub fn is_read_only(effect: Effect) -> bool {
    matches!(effect, Effect::Query | Effect::Inspect | Effect::Session)
}

/// Whether it is a `COMMIT` or a `ROLLBACK`.
pub fn ends_transaction(effect: Effect) -> bool {
    matches!(effect, Effect::Commit | Effect::Rollback)
}

/// Whether it commits an open transaction on a server without transactional DDL, although it is not a `COMMIT`.
pub fn commits_implicitly(effect: Effect) -> bool {
    matches!(effect, Effect::Begin | Effect::Define | Effect::Drop | Effect::Truncate)
}

/// Whether an expression may hold a subquery, and so may need a server.
pub fn has_query(expression: &Fragment) -> bool {
    expression.mentions(&["SELECT"])
}
