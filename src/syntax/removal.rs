//! Finds which rows a statement may remove, and which tables it renames. When unsure, it reports more, never less.

use super::bound::BoundText;
use super::effect::{Effect, effect, effects};
use super::tokens::Tokens;
use super::{TableName, TokenKind};

/// What `ALTER TABLE … DROP` can take away without touching a value.
const HOLDS_NO_VALUES: [&str; 12] = [
    "INDEX",
    "KEY",
    "PRIMARY",
    "FOREIGN",
    "CONSTRAINT",
    "CHECK",
    "DEFAULT",
    "NOT",
    "IDENTITY",
    "EXPRESSION",
    "COMPACT",
    "MASKED",
];
const DATABASE_WORDS: [&str; 3] = ["DATABASE", "SCHEMA", "KEYSPACE"];

/// Where a statement may remove rows, or a column's values.
pub enum Removal<'a> {
    /// These tables. If the statement has a target, it is the first.
    Tables(&'a [TableName]),
    /// Every table of these databases, schemas or keyspaces.
    Databases(Vec<String>),
    /// Any table that has one of these words as its name. The statement is a body, whose names xdb does not parse.
    Words(Vec<String>),
    Everything,
}

pub(super) fn removal<'a>(bound: &BoundText, tokens: Tokens, tables: &'a [TableName]) -> Option<Removal<'a>> {
    let replaces = tokens.are(0, &["CREATE", "OR", "REPLACE"]);
    let object = if replaces { 3 } else { 1 };
    if (replaces || tokens.is(0, "DROP")) && tokens.is_any(object, &DATABASE_WORDS) {
        return Some(Removal::Databases(listed_names(bound, tokens, object + 1)));
    }
    if tokens.are(0, &["DROP", "OWNED"]) {
        return Some(Removal::Everything);
    }
    let removes = |effect: &Effect| matches!(effect, Effect::Delete { .. } | Effect::Truncate | Effect::Drop);
    if effects(tokens).iter().any(removes) || alter_removes(tokens) {
        return Some(Removal::Tables(tables));
    }
    if effect(tokens) == Effect::Other && tokens.is_any(0, &["BEGIN", "DO", "EXECUTE", "PREPARE", "SET"]) {
        return body_removal(bound, tokens);
    }
    let merge_deletes =
        effect(tokens) == Effect::Other && (0..tokens.len()).any(|at| tokens.are(at, &["THEN", "DELETE"]));
    let target = tables.get(..1)?;
    (merge_deletes || (replaces && tokens.is(object, "TABLE"))).then_some(Removal::Tables(target))
}

fn alter_removes(tokens: Tokens) -> bool {
    let removes = |at: usize| match tokens.keyword(at).as_str() {
        "DROP" => !tokens.is_any(at + 1, &HOLDS_NO_VALUES),
        "TRUNCATE" | "EXCHANGE" | "DETACH" | "CONVERT" => tokens.is_any(at + 1, &["PARTITION", "SUBPARTITION"]),
        "DISCARD" => tokens.is_any(at + 1, &["TABLESPACE", "PARTITION"]),
        "NO" => tokens.is(at + 1, "INHERIT") && tokens.top_level().all(|at| !tokens.is(at, "ADD")),
        // `ALTER IGNORE` deletes the rows that a new unique key refuses.
        "IGNORE" => at < 3,
        "BLACKHOLE" => tokens.follows(at, &["ENGINE"]) || tokens.is_symbol(at - 1, b'='),
        _ => false,
    };
    tokens.is(0, "ALTER") && (1..4).any(|at| tokens.is(at, "TABLE")) && tokens.top_level().any(removes)
}

/// A batch, an anonymous block or a prepared statement may hold its SQL in a string. That can be in another language,
/// or build SQL from further strings, so it is cut into words without the lexer, and every word counts.
fn body_removal(bound: &BoundText, tokens: Tokens) -> Option<Removal<'static>> {
    let is_batch = (1..3).any(|at| tokens.is(at, "BATCH"));
    let mut words = Vec::new();
    for &token in tokens.list {
        let text = match token.kind {
            TokenKind::Text { .. } | TokenKind::DollarText if is_batch => continue,
            _ if token.is_quoted() => bound.content(token),
            _ => tokens.text[token.range()].to_owned(),
        };
        let parts = text.split(|next: char| !next.is_alphanumeric() && next != '_');
        words.extend(parts.filter(|word| !word.is_empty()).map(str::to_lowercase));
    }
    let removes = words.iter().any(|word| ["delete", "truncate", "drop"].contains(&word.as_str()));
    removes.then_some(Removal::Words(words))
}

/// The last part of each name in the list that starts at `from`, after any `IF EXISTS`.
fn listed_names(bound: &BoundText, tokens: Tokens, from: usize) -> Vec<String> {
    let first = if tokens.are(from, &["IF", "EXISTS"]) { from + 2 } else { from };
    let starts = (first..tokens.len()).filter(|&at| at == first || tokens.is_symbol(at - 1, b','));
    starts.filter_map(|at| last_part(bound, tokens, at)).collect()
}

fn last_part(bound: &BoundText, tokens: Tokens, start: usize) -> Option<String> {
    tokens.is_name(start).then(|| bound.name(tokens.list[tokens.name_end(start) - 1]).text)
}

/// The old and the new name of each table that it renames, in order, without their databases.
pub(super) fn renames(bound: &BoundText, tokens: Tokens, tables: &[TableName]) -> Vec<(String, String)> {
    if tokens.is(0, "RENAME") && tokens.is_any(1, &["TABLE", "TABLES"]) {
        let new_names = tokens.top_level().filter(|&at| tokens.is(at, "TO"));
        let new_names = new_names.filter_map(|at| last_part(bound, tokens, at + 1));
        return listed_names(bound, tokens, 2).into_iter().zip(new_names).collect();
    }
    if !tokens.are(0, &["ALTER", "TABLE"]) {
        return Vec::new();
    }
    let renames_table = |at: &usize| tokens.is(*at, "RENAME") && tokens.is_any(at + 1, &["TO", "AS"]);
    let new_name = tokens.top_level().find(renames_table).and_then(|at| last_part(bound, tokens, at + 2));
    match (tables.first(), new_name) {
        (Some(old), Some(new)) => vec![(old.table.text.clone(), new)],
        _ => Vec::new(),
    }
}
