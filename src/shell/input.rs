//! Tells backslash commands from SQL, and a finished input from one that needs more lines.

use crate::connector::DRIVERS;
use crate::syntax::{Dialect, Lexer, Script, Token, TokenKind};

/// The one command that is written without a backslash, as in the `mysql` client.
pub const SOURCE: &str = "source";

/// A command in a text.
pub struct Call<'a> {
    pub start: usize,
    pub name_end: usize,
    pub end: usize,
    pub name: &'a str,
    pub argument: &'a str,
}

/// The first command at or after `from` that is outside strings and comments.
pub fn next_call<'a>(text: &'a str, from: usize, dialect: &Dialect) -> Option<Call<'a>> {
    let rest = &text[from..];
    let mut starts_statement = true;
    for token in Lexer::new(rest, dialect).filter(Token::is_code) {
        let after = &rest[token.end..];
        let line = || after.split('\n').next().unwrap_or_default();
        // `\N` is NULL on some servers.
        if token.kind == TokenKind::Symbol(b'\\') && !after.starts_with('N') {
            let name = line().split(|c: char| c.is_whitespace() || c == ';').next().unwrap_or_default();
            // These two stand in for a semicolon, so more SQL may follow them.
            let argument = if matches!(name, "g" | "G") { "" } else { &line()[name.len()..] };
            return Some(Call::new(from + token.start, from + token.end + name.len(), name, argument));
        }
        if starts_statement && rest[token.range()].eq_ignore_ascii_case(SOURCE) && after.starts_with([' ', '\t']) {
            return Some(Call::new(from + token.start, from + token.end, SOURCE, line()));
        }
        starts_statement = token.kind == TokenKind::Symbol(b';');
    }
    None
}

impl<'a> Call<'a> {
    fn new(start: usize, name_end: usize, name: &'a str, rest_of_line: &'a str) -> Self {
        let argument = rest_of_line.trim().trim_end_matches(';').trim_end();
        Self { start, name_end, end: name_end + rest_of_line.len(), name, argument }
    }
}

/// Every command in the text, in order.
pub fn calls<'a>(text: &'a str, dialect: &Dialect) -> impl Iterator<Item = Call<'a>> {
    std::iter::successors(next_call(text, 0, dialect), move |call| next_call(text, call.end, dialect))
}

/// Maps `quit`, `exit`, `help` and `?` to their commands, because a new user tries those words first.
pub fn bare_command(text: &str) -> Option<&'static str> {
    match text.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
        "quit" | "exit" => Some("\\q"),
        "help" | "?" => Some("\\?"),
        _ => None,
    }
}

/// Whether Enter should run the text.
pub fn is_complete(text: &str, dialect: &Dialect, delimiter: &str) -> bool {
    let Ok(script) = Script::new("", text) else { return true };
    let text = script.text();
    let ends_under = |dialect: &Dialect| {
        let start = calls(text, dialect).last().map_or(0, |call| call.end);
        script.splitter_of(start..text.len()).with_delimiter(delimiter).ends_complete(dialect)
    };
    if bare_command(text).is_some() || ends_under(dialect) {
        return true;
    }
    // A pasted runbook may switch to a link with other quoting rules.
    changes_link(&script, dialect, delimiter) && DRIVERS.iter().any(|driver| ends_under(&driver.dialect))
}

/// Whether the script has a `USE` or a `\c`. Up to the first of them, `dialect` is the right one to read it with.
fn changes_link(script: &Script, dialect: &Dialect, delimiter: &str) -> bool {
    let text = script.text();
    let mut delimiter = delimiter.to_owned();
    let mut start = 0;
    loop {
        let call = next_call(text, start, dialect);
        let end = call.as_ref().map_or(text.len(), |call| call.start);
        let mut splitter = script.splitter_of(start..end).with_delimiter(&delimiter);
        while let Ok(Some(statement)) = splitter.next(dialect) {
            if statement.starts_with("USE") {
                return true;
            }
        }
        splitter.delimiter().clone_into(&mut delimiter);
        match call {
            Some(call) if call.name == "c" => return true,
            Some(call) => start = call.end,
            None => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_ends_at_a_delimiter_or_a_command() {
        for (text, complete) in [
            ("", true),
            ("SELECT 1", false),
            ("SELECT 1; -- done", true),
            ("SELECT ';", false),
            ("SELECT '\\G'", false),
            ("SELECT \\N", false),
            ("SELECT 1\\G", true),
            ("SELECT 1\\G SELECT 2", false),
            ("\\set name O'Brien", true),
            ("\\x\nSELECT 1", false),
            ("USE hot;\nSELECT 'it\\'s';", true),
            ("# it's a runbook\nUSE hot;\nSELECT 'it\\'s';", true),
            ("\\set name O'Brien\n\\c hot\nSELECT 'it\\'s';", true),
            ("SELECT 'it\\'s';", false),
            ("exit", true),
            ("source it's.sql", true),
            ("SELECT 1; SOURCE a.sql", true),
            ("SELECT id,\nsource FROM t", false),
        ] {
            assert_eq!(is_complete(text, &Dialect::STANDARD, ";"), complete, "{text}");
        }
    }
}
