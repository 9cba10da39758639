//! Parses `ARCHIVE` and `RESTORE`.

use super::cursor::Cursor;
use super::{Archive, Child, Children};
use crate::error::Result;

/// The cursor is just past the statement's first word.
pub(super) fn parse(cursor: &mut Cursor, verb: &str) -> Result<Archive> {
    cursor.expect("FROM")?;
    let source = cursor.table()?;
    cursor.expect("WHERE").map_err(|error| error.with_hint(format_args!("to {verb} every row, write WHERE 1 = 1")))?;
    let condition = cursor.part(cursor.find(|at| cursor.tokens.is(at, "INTO")), "a condition")?;
    cursor.expect("INTO")?;
    let destination = cursor.table()?;
    let mut children = Children::default();
    if cursor.take(&["WITH"]) {
        for child in cursor.list(|cursor| child(cursor, verb == "restore"))? {
            children.by_foreign_keys |= child.is_none();
            children.named.extend(child);
        }
    }
    Ok(Archive { source, condition, destination, children, options: cursor.options()? })
}

/// `None` is `CHILDREN`.
fn child(cursor: &mut Cursor, takes_from: bool) -> Result<Option<Child>> {
    if cursor.take(&["CHILDREN"]) {
        return Ok(None);
    }
    if !cursor.take(&["CHILD"]) {
        return Err(cursor.expected("CHILDREN or CHILD"));
    }
    let (table, columns) = (cursor.table()?, cursor.columns()?);
    let parent = cursor.take(&["OF"]).then(|| cursor.table()).transpose()?;
    let says_into = cursor.take(&["INTO"]);
    let archive = (says_into || (takes_from && cursor.take(&["FROM"]))).then(|| cursor.table()).transpose()?;
    Ok(Some(Child { table, columns, parent, archive, says_into }))
}
