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
        ] {
            assert_eq!(is_complete(text, &Dialect::STANDARD, ";"), complete, "{text}");
        }
    }
}
