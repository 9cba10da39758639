//! Parses xdb's own statements, as `grammar/xdb.ebnf` describes them. Anything else is left for a server.
//!
//! If no server uses a statement's first words, the statement is xdb's, and a fault in it is an error. If a server uses
//! them too, the statement is xdb's only in its exact form, and its function here returns `None` for any other form.

use std::sync::Arc;

use super::bound::BoundText;
use super::cursor::Cursor;
use super::databases::{self, take_database};
use super::{
    CreateAs, CreateLike, Insert, InsertVerb, Relation, Show, Statement, Task, TokenKind, Verify, archives, template,
};
use crate::error::Result;

/// What may follow xdb's `EXPLAIN`; anything else is a server's option.
const EXPLAINABLE: [&str; 22] = [
    "REPLICATE",
    "CUT",
    "SYNC",
    "VALUES",
    "INSERT",
    "REPLACE",
    "UPDATE",
    "DELETE",
    "CREATE",
    "DROP",
    "COPY",
    "ARCHIVE",
    "VERIFY",
    "ASSERT",
    "RESTORE",
    "OPTIMIZE",
    "LET",
    "SET",
    "USE",
    "SHOW",
    "DESCRIBE",
    "DESC",
];
/// After `DESCRIBE`, these words are CQL commands and not the names of tables.
const DESCRIBED_KINDS: [&str; 8] =
    ["CLUSTER", "SCHEMA", "KEYSPACE", "KEYSPACES", "TABLES", "TYPES", "FUNCTIONS", "AGGREGATES"];

pub(super) fn parse(bound: BoundText) -> Result<Statement> {
    let bound = Arc::new(bound);
    let mut cursor = Cursor::new(&bound);
    if cursor.is_done() {
        return Err(cursor.error("the statement is empty once its variables are filled in"));
    }
    let mut explained = cursor.clone();
    if explained.take(&["EXPLAIN"]) {
        let analyze = explained.take(&["ANALYZE"]);
        if cursor.tokens.starts_query(explained.at) || cursor.tokens.is_any(explained.at, &EXPLAINABLE) {
            let statement = Box::new(statement(&mut explained)?);
            return Ok(Statement::Explain { analyze, statement, whole: cursor.statement(0..cursor.tokens.len())? });
        }
    }
    statement(&mut cursor)
}

fn statement(cursor: &mut Cursor) -> Result<Statement> {
    let start = cursor.at;
    cursor.at += 1;
    let own = match cursor.tokens.keyword(start).as_str() {
        "CREATE" if cursor.take(&["LINK"]) || cursor.take(&["OR", "REPLACE", "LINK"]) => Some(create_link(cursor)?),
        "CREATE" if cursor.take(&["TABLE"]) => create_table(cursor, start)?,
        "DROP" if cursor.take(&["LINK"]) => {
            let if_exists = cursor.take(&["IF", "EXISTS"]);
            Some(Statement::DropLink { name: cursor.name("a link's name")?, if_exists })
        }
        "DROP" if cursor.take(&["REPLICATION"]) => {
            Some(Statement::DropReplication(databases::two_databases(cursor, "TO")?))
        }
        "USE" => Some(cursor.link_and_database().map(|(link, database)| Statement::Use { link, database })?),
        "LET" => Some(assignment(cursor)?),
        "SET" if cursor.take(&["XDB"]) && cursor.take_symbol(b'.') => Some(Statement::Set(cursor.setting()?)),
        "SHOW" if cursor.take(&["LINKS"]) => Some(Statement::Show(Show::Links)),
        "SHOW" if cursor.take(&["REPLICATION", "TO"]) => {
            Some(Statement::Show(Show::Replication(databases::database(cursor)?)))
        }
        "SHOW" => show(cursor).map(Statement::Show),
        "DESCRIBE" | "DESC" => describe(cursor).map(Statement::Show),
        "OPTIMIZE" if cursor.take(&["TABLE"]) => {
            let tables = cursor.list(Cursor::table)?;
            cursor.is_done().then_some(Statement::Optimize(tables))
        }
        "INSERT" if cursor.take(&["INTO"]) => insert(cursor, start, InsertVerb::Insert)?,
        "INSERT" if cursor.take(&["IGNORE", "INTO"]) => insert(cursor, start, InsertVerb::InsertIgnore)?,
        "REPLACE" if cursor.take(&["INTO"]) => insert(cursor, start, InsertVerb::Replace)?,
        "UPDATE" | "DELETE" => chunked_change(cursor, start)?,
        "COPY" if take_database(cursor, &["TO", "FROM"]) => {
            Some(Statement::CopyDatabase(databases::pair(cursor, "TO")?))
        }
        "COPY" => export(cursor)?,
        "SYNC" => Some(databases::sync(cursor)?),
        "REPLICATE" => Some(databases::replicate(cursor)?),
        "CUT" => Some(databases::cut_over(cursor)?),
        "ARCHIVE" => Some(Statement::Archive(archives::parse(cursor, "archive")?)),
        "RESTORE" if cursor.tokens.is(cursor.at, "FROM") => {
            Some(Statement::Restore(archives::parse(cursor, "restore")?))
        }
        "VERIFY" if take_database(cursor, &["AGAINST"]) => {
            Some(Statement::VerifyDatabase(databases::pair(cursor, "AGAINST")?))
        }
        "VERIFY" => Some(verify(cursor)?),
        "ASSERT" => Some(assertion(cursor)?),
        "SCHEDULE" => Some(schedule(cursor)?),
        "TASK" => Some(task(cursor)?),
        _ => None,
    };
    match own {
        Some(statement) => cursor.expect_end().map(|()| statement),
        None => cursor.statement(start..cursor.tokens.len()).map(Statement::Sql),
    }
}

/// The cursor is just past `LINK`.
fn create_link(cursor: &mut Cursor) -> Result<Statement> {
    let replace = cursor.tokens.follows(cursor.at - 1, &["REPLACE"]);
    let name = cursor.name("a link's name")?;
    cursor.expect("AS")?;
    let url = cursor.string("the link's URL")?;
    Ok(Statement::CreateLink { name, url, replace, options: cursor.options()? })
}

fn assignment(cursor: &mut Cursor) -> Result<Statement> {
    let name = cursor.name("a variable's name")?;
    if !template::is_identifier(&name.text) {
        return Err(name.position.error("a variable's name is letters, digits and underscores"));
    }
    cursor.expect_symbol(b'=')?;
    let next_let = cursor.find(|at| cursor.tokens.is(at, "LET") && cursor.tokens.is_symbol(at + 2, b'='));
    Ok(Statement::Let { name: name.text, expression: cursor.part(next_let, "an expression")? })
}

fn show(cursor: &mut Cursor) -> Option<Show> {
    let lists_databases = cursor.take(&["DATABASES"]);
    if !lists_databases && !cursor.take(&["TABLES"]) {
        return None;
    }
    let (link, database) = if cursor.take(&["FROM"]) || cursor.take(&["IN"]) {
        let (link, database) = cursor.link_and_database().ok()?;
        (Some(link), database)
    } else {
        (None, None)
    };
    if !cursor.is_done() || (lists_databases && database.is_some()) {
        return None;
    }
    Some(if lists_databases { Show::Databases { link } } else { Show::Tables { link, database } })
}

fn describe(cursor: &mut Cursor) -> Option<Show> {
    let last = cursor.tokens.len() - 1;
    let is_path = cursor.at == last && cursor.tokens.spelling(last).starts_with('\'');
    let is_call = cursor.tokens.is_any(cursor.at, &["read_csv", "read_jsonl", "read_parquet"]);
    if is_path || (is_call && cursor.tokens.closing(cursor.at + 1) == Some(last)) {
        return cursor.part(last + 1, "a file").ok().map(Show::File);
    }
    let names_a_kind = cursor.tokens.is_any(cursor.at, &DESCRIBED_KINDS) && cursor.at + 1 == cursor.tokens.len();
    let table = cursor.table().ok()?;
    (cursor.is_done() && !names_a_kind).then_some(Show::Columns(table))
}

fn insert(cursor: &mut Cursor, start: usize, verb: InsertVerb) -> Result<Option<Statement>> {
    let tokens = cursor.tokens;
    let Ok(table) = cursor.table() else { return Ok(None) };
    let by_name = cursor.take(&["BY", "NAME"]);
    let has_columns = !by_name && tokens.is_symbol(cursor.at, b'(') && !tokens.starts_query(cursor.at);
    let Ok(columns) = (if has_columns { cursor.columns() } else { Ok(Vec::new()) }) else { return Ok(None) };
    if !tokens.starts_query(cursor.at) || cursor.find(|at| tokens.is(at, "RETURNING")) < tokens.len() {
        return Ok(None);
    }
    let end = cursor.find_options();
    let starts_conflict = |at| {
        tokens.are(at, &["ON", "CONFLICT"]) && (tokens.is_symbol(at + 2, b'(') || tokens.is_any(at + 2, &["DO", "ON"]))
    };
    let tail = cursor.find(|at| tokens.are(at, &["ON", "DUPLICATE", "KEY"]) || starts_conflict(at)).min(end);
    let query = cursor.part(tail, "a query")?;
    let upsert = if tail < end { Some(cursor.part(end, "an upsert clause")?) } else { None };
    let whole = cursor.statement(start..end)?;
    let options = cursor.options()?;
    Ok(Some(Statement::Insert(Insert { verb, table, columns, by_name, query, upsert, options, whole })))
}

/// A function or a table may be called `options` too, but neither ends a statement after a whole operand.
fn chunked_change(cursor: &mut Cursor, start: usize) -> Result<Option<Statement>> {
    const BEFORE_OPERAND: [&str; 12] =
        ["WHERE", "AND", "OR", "NOT", "FROM", "USING", "JOIN", "ON", "LIKE", "RETURNING", "BY", "AS"];
    let tokens = cursor.tokens;
    let end = cursor.find_options();
    let follows_operator = matches!(tokens.kind(end - 1), Some(TokenKind::Symbol(symbol)) if !b")]".contains(&symbol));
    let has_settings = tokens.is_symbol(end + 2, b')') || tokens.is_symbol(end + 3, b'=');
    if !has_settings || follows_operator || tokens.follows(end, &BEFORE_OPERAND) {
        return Ok(None);
    }
    let sql = cursor.statement(start..end)?;
    cursor.at = end;
    Ok(Some(Statement::ChunkedChange { sql, options: cursor.options()? }))
}

fn create_table(cursor: &mut Cursor, start: usize) -> Result<Option<Statement>> {
    let tokens = cursor.tokens;
    let if_not_exists = cursor.take(&["IF", "NOT", "EXISTS"]);
    let Ok(table) = cursor.table() else { return Ok(None) };
    if cursor.take(&["LIKE"]) {
        let model = cursor.table()?;
        let includes_all = cursor.take(&["INCLUDING", "ALL"]);
        let table_options = if cursor.is_done() { None } else { Some(cursor.part(tokens.len(), "table options")?) };
        return Ok(Some(Statement::CreateLike(CreateLike {
            table,
            if_not_exists,
            model,
            includes_all,
            table_options,
        })));
    }
    let ends_with = |keywords: &[&str]| tokens.are(tokens.len().wrapping_sub(keywords.len()), keywords);
    let has_data_clause = ends_with(&["WITH", "DATA"]) || ends_with(&["WITH", "NO", "DATA"]);
    if !cursor.take(&["AS"]) || !tokens.starts_query(cursor.at) || has_data_clause {
        return Ok(None);
    }
    let end = cursor.find_options();
    let query = cursor.part(end, "a query")?;
    let whole = cursor.statement(start..end)?;
    Ok(Some(Statement::CreateAs(CreateAs { table, if_not_exists, query, options: cursor.options()?, whole })))
}

fn export(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let tokens = cursor.tokens;
    let holds_query = tokens.starts_query(cursor.at) || tokens.is(cursor.at + 1, "VALUES");
    if !tokens.is_symbol(cursor.at, b'(') || !holds_query {
        return Ok(None);
    }
    let query = cursor.enclosed_query()?;
    cursor.expect("TO")?;
    if tokens.is_any(cursor.at, &["STDOUT", "PROGRAM"]) {
        return Ok(None);
    }
    let path = cursor.string("a file's path")?;
    if !cursor.is_done() && !tokens.is(cursor.at, "OPTIONS") {
        return Ok(None);
    }
    Ok(Some(Statement::Export { query, path, options: cursor.options()? }))
}

fn relation(cursor: &mut Cursor) -> Result<Relation> {
    if cursor.tokens.is_symbol(cursor.at, b'(') {
        return cursor.enclosed_query().map(Relation::Query);
    }
    // Double quotes make a name here, even where the link in use takes them for a string.
    let is_name = cursor.tokens.is_name(cursor.at) && !cursor.tokens.is(cursor.at, "E");
    if !is_name && let Ok(path) = cursor.string("a file's path") {
        return Ok(Relation::File(path));
    }
    cursor.table().map(Relation::Table)
}

fn verify(cursor: &mut Cursor) -> Result<Statement> {
    let left = relation(cursor)?;
    cursor.expect("AGAINST")?;
    let right = relation(cursor)?;
    let key = if cursor.take(&["KEY"]) { cursor.columns()? } else { Vec::new() };
    Ok(Statement::Verify(Verify { left, right, key, options: cursor.options()? }))
}

fn assertion(cursor: &mut Cursor) -> Result<Statement> {
    let condition = cursor.part(cursor.find(|at| cursor.tokens.is_symbol(at, b',')), "a condition")?;
    let message = if cursor.take_symbol(b',') { Some(cursor.string("a message")?) } else { None };
    Ok(Statement::Assert { condition, message })
}

fn schedule(cursor: &mut Cursor) -> Result<Statement> {
    let cron = cursor.string("a cron expression")?;
    let time_zone = if cursor.take(&["TIME", "ZONE"]) { Some(cursor.string("a time zone")?) } else { None };
    Ok(Statement::Schedule { cron, time_zone })
}

fn task(cursor: &mut Cursor) -> Result<Statement> {
    let name = cursor.name("a task's name")?;
    let mut task = Task { name, after: None, on: None, when: None, options: Vec::new() };
    loop {
        if task.after.is_none() && cursor.take(&["AFTER"]) {
            let is_root = cursor.take(&["START"]);
            task.after = Some(if is_root { Vec::new() } else { cursor.list(|cursor| cursor.name("a task's name"))? });
        } else if task.on.is_none() && cursor.take(&["ON"]) {
            task.on = Some(cursor.link_and_database()?);
        } else if task.when.is_none() && cursor.take(&["WHEN"]) {
            let end = cursor.find(|at| cursor.tokens.is_any(at, &["AFTER", "ON"])).min(cursor.find_options());
            task.when = Some(cursor.part(end, "a condition")?);
        } else if task.options.is_empty() && cursor.tokens.is(cursor.at, "OPTIONS") {
            task.options = cursor.options()?;
        } else {
            return Ok(Statement::Task(task));
        }
    }
}
