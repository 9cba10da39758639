//! Tells backslash commands from SQL, and a finished input from one that needs more lines.

use crate::connector::DRIVERS;
use crate::syntax::{Dialect, Lexer, Script, TokenKind};

/// A backslash command in a text.
pub struct Call<'a> {
    pub start: usize,
    pub end: usize,
    pub name: &'a str,
    pub argument: &'a str,
}

/// The first command at or after `from` that is outside strings and comments.
pub fn next_call<'a>(text: &'a str, from: usize, dialect: &Dialect) -> Option<Call<'a>> {
    // `\N` is NULL on some servers.
    let mut backslashes = Lexer::new(&text[from..], dialect).filter(|token| token.kind == TokenKind::Symbol(b'\\'));
    let start = from + backslashes.find(|token| !text[from + token.end..].starts_with('N'))?.start;
    let line = text[start + 1..].split('\n').next().unwrap_or_default();
    let name = line.split(|c: char| c.is_whitespace() || c == ';').next().unwrap_or_default();
    // These two stand in for a semicolon, so more SQL may follow them.
    let line = if matches!(name, "g" | "G") { name } else { line };
    let argument = line[name.len()..].trim().trim_end_matches(';').trim_end();
    Some(Call { start, end: start + 1 + line.len(), name, argument })
}

/// The command that people mean by a bare word, which they try when they know no other.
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
        let mut at = 0;
        while let Some(call) = next_call(text, at, dialect) {
            at = call.end;
        }
        script.splitter_of(at..text.len()).with_delimiter(delimiter).ends_complete(dialect)
    };
    // A pasted runbook may choose a link with other quoting rules on its way.
    let changes_link = || {
        let starts_with = |word: &str| word.eq_ignore_ascii_case("use") || word == "\\c";
        text.split(['\n', ';']).filter_map(|part| part.split_whitespace().next()).any(starts_with)
    };
    bare_command(text).is_some()
        || ends_under(dialect)
        || (changes_link() && DRIVERS.iter().any(|driver| ends_under(&driver.dialect)))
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
            ("exit", true),
        ] {
            assert_eq!(is_complete(text, &Dialect::STANDARD, ";"), complete, "{text}");
        }
    }
}
