//! Parses the statements about whole databases, `SYNC` and replication.

use super::cursor::Cursor;
use super::{DatabaseName, DatabasePair, Statement, Sync, TablePattern};
use crate::error::Result;

/// Steps over `DATABASE`, unless it is the name of a table. Such a name is followed by one of `after_table`.
pub(super) fn take_database(cursor: &mut Cursor, after_table: &[&str]) -> bool {
    let (tokens, at) = (cursor.tokens, cursor.at);
    let names_link = tokens.is_name(at + 1) && (!tokens.is_any(at + 1, after_table) || tokens.is_symbol(at + 2, b'.'));
    names_link && cursor.take(&["DATABASE"])
}

/// The cursor is just past `DATABASE`. `joint` is the keyword between the two sides.
pub(super) fn pair(cursor: &mut Cursor, joint: &str) -> Result<DatabasePair> {
    let pair = selection(cursor, joint)?;
    Ok(DatabasePair { options: cursor.options()?, ..pair })
}

pub(super) fn replicate(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect("DATABASE")?;
    let pair = selection(cursor, "TO")?;
    let until_caught_up = cursor.take(&["UNTIL"]);
    if until_caught_up {
        cursor.expect("CAUGHT")?;
        cursor.expect("UP")?;
    }
    Ok(Statement::Replicate { pair: DatabasePair { options: cursor.options()?, ..pair }, until_caught_up })
}

pub(super) fn cut_over(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect("OVER")?;
    cursor.expect("DATABASE")?;
    let pair = two_databases(cursor, "TO")?;
    Ok(Statement::CutOver(DatabasePair { options: cursor.options()?, ..pair }))
}

pub(super) fn two_databases(cursor: &mut Cursor, joint: &str) -> Result<DatabasePair> {
    let source = database(cursor)?;
    cursor.expect(joint)?;
    Ok(DatabasePair {
        source,
        destination: database(cursor)?,
        only: Vec::new(),
        except: Vec::new(),
        options: Vec::new(),
    })
}

fn selection(cursor: &mut Cursor, joint: &str) -> Result<DatabasePair> {
    let pair = two_databases(cursor, joint)?;
    let only = if cursor.take(&["ONLY"]) { patterns(cursor)? } else { Vec::new() };
    let except = if cursor.take(&["EXCEPT"]) { patterns(cursor)? } else { Vec::new() };
    Ok(DatabasePair { only, except, ..pair })
}

pub(super) fn sync(cursor: &mut Cursor) -> Result<Statement> {
    if take_database(cursor, &["TO"]) {
        return pair(cursor, "TO").map(Statement::SyncDatabase);
    }
    let source = cursor.table()?;
    cursor.expect("TO")?;
    let destination = cursor.table()?;
    let mut conditions = None;
    if cursor.take(&["WHERE"]) {
        let tokens = cursor.tokens;
        let end = cursor.find(|at| tokens.is(at, "KEY") && tokens.is_symbol(at + 1, b'(')).min(cursor.find_options());
        let condition = cursor.part(end, "a condition")?;
        conditions = Some([condition.clone(), condition]);
    }
    let key = if cursor.take(&["KEY"]) { cursor.columns()? } else { Vec::new() };
    Ok(Statement::Sync(Box::new(Sync { source, destination, conditions, key, options: cursor.options()? })))
}

pub(super) fn database(cursor: &mut Cursor) -> Result<DatabaseName> {
    let (link, database) = cursor.link_and_database()?;
    Ok(DatabaseName { link, database })
}

fn patterns(cursor: &mut Cursor) -> Result<Vec<TablePattern>> {
    cursor.expect_symbol(b'(')?;
    let patterns = cursor.list(|cursor| {
        let position = cursor.position();
        if cursor.tokens.is_name(cursor.at) {
            return cursor.name("a table's name").map(|name| TablePattern {
                text: name.text,
                has_wildcards: false,
                position,
            });
        }
        cursor.string("a table's name, or a pattern").map(|text| TablePattern { text, has_wildcards: true, position })
    })?;
    cursor.expect_symbol(b')')?;
    Ok(patterns)
}
