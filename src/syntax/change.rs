//! The parts of an `UPDATE` or `DELETE` of one table, which xdb runs in chunks by narrowing its condition.

use super::cursor::Cursor;
use super::{Fragment, Name, TableName};
use crate::error::Result;

pub struct SingleTableChange {
    pub table: TableName,
    pub alias: Option<Name>,
    /// The statement up to its `WHERE`.
    pub head: Fragment,
    pub condition: Option<Fragment>,
    /// A `DELETE` assigns no column.
    pub assigned: Vec<Name>,
}

const FORMS: &str = "write DELETE FROM table WHERE … or UPDATE table SET … WHERE …, with other tables in subqueries";

/// The cursor is at the statement's first word, and `end` is where its `OPTIONS` start.
pub(super) fn parse(mut cursor: Cursor, end: usize) -> Result<SingleTableChange> {
    let tokens = cursor.tokens;
    let start = cursor.at;
    let refuse = |cursor: &Cursor, what: &str| {
        Err(cursor.error(format_args!("a statement that runs in chunks cannot have {what}")).with_hint(FORMS))
    };
    let is_clause = |at| {
        tokens.is_any(at, &["ORDER", "LIMIT", "RETURNING", "USING", "JOIN"])
            || (at > start + 1 && tokens.starts_from_clause(at))
            || tokens.are(at, &["WHERE", "CURRENT", "OF"])
    };
    let clause = cursor.find(is_clause);
    if clause < end {
        cursor.at = clause;
        let keyword = tokens.keyword(clause);
        return refuse(
            &cursor,
            if ["FROM", "USING", "JOIN"].contains(&keyword.as_str()) { "a join" } else { &keyword },
        );
    }
    let is_update = cursor.take(&["UPDATE"]);
    if !is_update && !cursor.take(&["DELETE", "FROM"])
        || tokens.is_any(cursor.at, &["ONLY", "IGNORE", "LOW_PRIORITY", "OR"])
    {
        return refuse(&cursor, "this form");
    }
    let table = cursor.table()?;
    let has_alias = cursor.take(&["AS"])
        || (cursor.at < end && tokens.is_name(cursor.at) && !tokens.is_any(cursor.at, &["SET", "WHERE"]));
    let alias = if has_alias { Some(cursor.name("an alias")?) } else { None };
    let filter = cursor.find(|at| tokens.is(at, "WHERE")).min(end);
    let mut assigned = Vec::new();
    if is_update && cursor.take(&["SET"]) {
        for assignment in tokens.split(cursor.at..filter, |at| tokens.is_symbol(at, b',')) {
            // Every name before the `=` counts, which covers `t.a`, `(a, b)` and `a[1]`.
            for at in assignment.take_while(|at| !tokens.is_symbol(*at, b'=')).filter(|at| tokens.is_name(*at)) {
                cursor.at = at;
                if !tokens.is_symbol(at + 1, b'.') {
                    assigned.push(cursor.name("a column's name")?);
                }
            }
        }
        cursor.at = filter;
    }
    if cursor.at != filter || is_update == assigned.is_empty() {
        return refuse(&cursor, "this form");
    }
    let head = cursor.statement(start..filter)?;
    let condition = if cursor.take(&["WHERE"]) { Some(cursor.part(end, "a condition")?) } else { None };
    Ok(SingleTableChange { table, alias, head, condition, assigned })
}
