//! What belongs at the cursor, judged from the tokens around it: half-typed SQL does not parse.

use super::words::is_keyword;
use crate::syntax::{Dialect, Identifier, Lexer, Token, TokenKind, Tokens};

const BEFORE_TABLE: [&str; 10] =
    ["FROM", "JOIN", "INTO", "UPDATE", "TABLE", "DESCRIBE", "TRUNCATE", "VERIFY", "AGAINST", "EXISTS"];
const CLAUSES: [&str; 9] = ["SELECT", "FROM", "WHERE", "BY", "SET", "ON", "HAVING", "VALUES", "USING"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Nothing,
    File,
    /// `link` or `link.database`.
    Database,
    Table,
    Option,
    /// An option of `COPY … TO`, which takes those of a file too.
    ExportOption,
    LinkOption,
    /// A column, or else a keyword.
    Operand,
    /// A keyword, or else a column.
    Keyword,
}

pub struct Position {
    pub expected: Expected,
    /// Where the word at the cursor starts.
    pub start: usize,
    /// The names before that word, each followed by a dot.
    pub qualifiers: Vec<Identifier>,
    /// The tables of the whole statement, before and after the cursor.
    pub tables: Vec<TableReference>,
}

pub struct TableReference {
    pub name: Vec<Identifier>,
    pub alias: Option<String>,
}

pub fn at(text: &str, cursor: usize, dialect: &Dialect) -> Position {
    let is_end = |token: &Token| token.kind == TokenKind::Symbol(b';');
    let mut before: Vec<_> = Lexer::new(&text[..cursor], dialect).collect();
    before.drain(..before.iter().rposition(is_end).map_or(0, |end| end + 1));
    let first = before.first().map_or(cursor, |token| token.start);
    let whole = Lexer::new(text, dialect).filter(|token| token.start >= first).take_while(|token| !is_end(token));
    let whole: Vec<_> = whole.filter(Token::is_code).collect();
    let tables = table_references(Tokens { text, list: &whole });
    let current = before.pop_if(|token| token.end == cursor && !matches!(token.kind, TokenKind::Symbol(_)));
    before.retain(Token::is_code);
    let (before, qualifiers) = split_off_qualifiers(Tokens { text, list: &before });
    let expected = match current.map(|token| (token.kind, token.closed)) {
        None | Some((TokenKind::Word, _) | (TokenKind::QuotedName, false)) => expected_after(before, &qualifiers),
        Some((TokenKind::Text { .. }, false)) if expects_file(before) => Expected::File,
        _ => Expected::Nothing,
    };
    Position { expected, start: current.map_or(cursor, |token| token.start), qualifiers, tables }
}

/// Takes each `name.` off the end of the tokens.
fn split_off_qualifiers(tokens: Tokens<'_>) -> (Tokens<'_>, Vec<Identifier>) {
    let mut qualifiers = Vec::new();
    let mut end = tokens.len();
    while tokens.is_symbol(end.wrapping_sub(1), b'.')
        && let Some(name) = tokens.identifier(end.wrapping_sub(2))
    {
        qualifiers.insert(0, name);
        end -= 2;
    }
    (tokens.slice(0..end), qualifiers)
}

fn expected_after(tokens: Tokens, qualifiers: &[Identifier]) -> Expected {
    let last = tokens.len().wrapping_sub(1);
    let parenthesis = (0..tokens.len()).rfind(|&at| tokens.is_spelled(at, &["(", ")"]));
    if parenthesis.is_some_and(|at| tokens.is_symbol(at, b'(') && tokens.follows(at, &["OPTIONS"])) {
        return expected_in_options(tokens);
    }
    let lists_database = tokens.is_any(last, &["FROM", "IN"]) && tokens.follows(last, &["TABLES", "DATABASES"]);
    if tokens.is(last, "SET") && matches!(qualifiers, [name] if name.text.eq_ignore_ascii_case("xdb")) {
        Expected::Option
    } else if tokens.is(last, "USE") || lists_database || (tokens.is(0, "DROP") && tokens.is(last, "LINK")) {
        Expected::Database
    } else if is_table_at(tokens, tokens.len()) {
        Expected::Table
    } else if is_keyword(tokens.spelling(last)) || b"(,=<>+-/|".iter().any(|&symbol| tokens.is_symbol(last, symbol)) {
        Expected::Operand
    } else {
        Expected::Keyword
    }
}

fn expected_in_options(tokens: Tokens) -> Expected {
    if !tokens.is_spelled(tokens.len().wrapping_sub(1), &["(", ","]) {
        Expected::Nothing
    } else if (1..4).any(|at| tokens.is(at, "LINK")) {
        Expected::LinkOption
    } else if tokens.has_any(&["TO"]) {
        Expected::ExportOption
    } else {
        Expected::Option
    }
}

fn expects_file(tokens: Tokens) -> bool {
    let last = tokens.len().wrapping_sub(1);
    let name = tokens.spelling(last.wrapping_sub(1)).to_lowercase();
    tokens.is_spelled(last, &["FROM", "JOIN", "TO", "DESCRIBE", "DESC"])
        || (tokens.is_symbol(last, b'(') && name.starts_with("read_"))
        || (tokens.is_symbol(last, b'=') && name.ends_with("_file"))
}

fn is_table_at(tokens: Tokens, at: usize) -> bool {
    let Some(previous) = at.checked_sub(1) else { return false };
    match tokens.spelling(previous).to_ascii_uppercase().as_str() {
        "DESC" => previous == 0,
        "LIKE" => tokens.is(0, "CREATE") && !tokens.slice(0..previous).has_any(&["SELECT"]),
        "," => (0..previous)
            .rfind(|&at| tokens.is_symbol(at, b'(') || tokens.is_spelled(at, &CLAUSES))
            .is_some_and(|clause| tokens.is_spelled(clause, &["FROM"])),
        _ => tokens.is_spelled(previous, &BEFORE_TABLE),
    }
}

fn table_references(tokens: Tokens) -> Vec<TableReference> {
    (0..tokens.len()).filter(|&at| is_table_at(tokens, at)).filter_map(|at| table_reference(tokens, at)).collect()
}

fn table_reference(tokens: Tokens, mut at: usize) -> Option<TableReference> {
    let mut name = vec![tokens.identifier(at)?];
    while tokens.is_symbol(at + 1, b'.') {
        at += 2;
        name.push(tokens.identifier(at)?);
    }
    at += if tokens.is(at + 1, "AS") { 2 } else { 1 };
    let alias = tokens.identifier(at).filter(|alias| alias.quoted || !is_keyword(&alias.text));
    Some(TableReference { name, alias: alias.map(|alias| alias.text) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` marks the cursor.
    fn position(text: &str) -> Position {
        at(&text.replace('|', ""), text.find('|').unwrap(), &Dialect::STANDARD)
    }

    #[test]
    fn the_tokens_before_the_cursor_say_what_is_expected() {
        for (text, expected) in [
            ("|", Expected::Keyword),
            ("SELECT 1; USE |", Expected::Database),
            ("SHOW TABLES FROM a.|", Expected::Database),
            ("SELECT a, |", Expected::Operand),
            ("SELECT * FROM a, \"b|", Expected::Table),
            ("SELECT * FROM read_csv('|", Expected::File),
            ("DESCRIBE '|", Expected::File),
            ("SET xdb.|", Expected::Option),
            ("INSERT INTO t SELECT ' to ' OPTIONS (|", Expected::Option),
            ("COPY (SELECT 1) TO 'a' OPTIONS (a = 1, |", Expected::ExportOption),
            ("CREATE LINK a AS 'x' OPTIONS (|", Expected::LinkOption),
            ("CREATE LINK a AS 'x' OPTIONS (a = |", Expected::Nothing),
        ] {
            assert_eq!(position(text).expected, expected, "{text}");
        }
    }

    #[test]
    fn a_dot_at_the_cursor_does_not_hide_the_from_after_it() {
        let found = position("SELECT o.| FROM shop.\"a \"\"b\"\"\" AS o, \"open");
        let names: Vec<_> = found.tables.iter().flat_map(|table| &table.name).map(|name| &name.text).collect();
        assert_eq!(names, ["shop", "a \"b\"", "open"]);
        assert_eq!(found.tables[0].alias.as_ref(), Some(&found.qualifiers[0].text));
    }
}
