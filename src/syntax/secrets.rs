//! Finds passwords in text that is about to be shown or stored. Where it is unsure, it hides too much.
//!
//! It uses patterns, not the lexer, because the text may be a URL, JSON, a server's message or an excerpt that starts
//! inside a string. A password inside a comment, or in SQL inside a string, must be hidden too.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub const MASK: &str = "***";
/// How far past the user's name the `@` of a URL is looked for.
const MAX_LOGIN_BYTES: usize = 4096;
/// A shorter piece of a password could match any word by chance.
const MIN_ECHO_CHARS: usize = 4;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

/// A URL up to the colon after the user's name, and the quote that it stands in.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(['"]?)[A-Za-z][A-Za-z0-9+.:-]*://(?:\$[{<][A-Za-z0-9_:]+[}>]|[^:/\[\s'"$]|\$[^{<:])*:"#)
});

/// A variable whose name holds one of these is taken for a secret.
pub const SECRET_WORDS: [&str; 3] = ["pass", "pwd", "secret"];

/// In each pattern, the groups that match are the secrets. Every match holds `identified` or one of `SECRET_WORDS`.
static AFTER_KEYWORD: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let string = r#"e?(?:'((?:[^'\\]|\\.|'')*)'?|"((?:[^"\\]|\\.|"")*)"?|\$\$(.*?)(?:\$\$|$))"#;
    let identified = r"identified\s+(?:(?:with|via)\s+\S+\s+(?:by|as|using)\s*|(?:\w+\s*){0,4}?)";
    let password = r#"(?:password(?:_command)?|passwd|pwd)(?:"\s*:|'\s*:|\s+for\s+[^=;]{1,200}=|\s*=>?|\s*\(|\s)\s*"#;
    let variable = format!(r"(?-u:\blet\s+\w*(?:{})\w*\s*=\s*)", SECRET_WORDS.join("|"));
    [
        pattern(&format!(r"(?is:{identified}|{password}|{variable})(?is:{string}(?:\s+replace\s+{string})?)")),
        pattern(r#"(?i)[?&;][a-z_-]*(?:password|passwd|pwd)=((?:[^&\s'"]|'')+)"#),
        pattern(r#"(?i)(?:password|passwd|pwd)=((?:''[^']*''|[^\s'"])+)"#),
    ]
});

/// Hides the passwords in any text: those of URLs and their parameters, and the strings after `IDENTIFIED BY`,
/// `PASSWORD` and the like.
pub fn mask_passwords(text: &str) -> String {
    mask_from(text, 0)
}

/// Like [`mask_passwords`], with rarer spellings too. They are kept apart because the journal knows a statement by a
/// digest of what `mask_passwords` returns, which therefore must not change.
pub fn mask_for_display(text: &str) -> String {
    static RARER: LazyLock<Regex> = LazyLock::new(|| {
        let word = "(?:password|passwd|pwd)";
        let lead =
            format!(r#"(?:{word}(?:["`]?\s*:?=|\s+to\b|\s)|set_config\s*\(\s*'[\w.]*{word}'\s*,)(?:\s|/\*.*?\*/)*"#);
        pattern(&format!(r"(?is){lead}(?:(?:u&|e|_\w+\s*x?)?'((?:[^'\\]|\\.|'')*)|\$\w+\$([^$]*))"))
    });
    let mut secrets = passwords(text);
    let lower = text.to_ascii_lowercase();
    if lower.contains("passw") || lower.contains("pwd") {
        secrets.extend(RARER.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.range())));
    }
    mask_ranges(text, secrets, 0)
}

/// Hides the passwords of `statement` where a server's `message` repeats them, in whole or in part.
pub fn mask_echoes(message: &str, statement: &str) -> String {
    let secrets = passwords(statement).into_iter().map(|range| &statement[range]);
    let mut pieces = HashSet::new();
    let mut message = message.to_owned();
    for secret in secrets.filter(|secret| !secret.is_empty()) {
        let chars: Vec<char> = secret.chars().collect();
        pieces.extend(chars.windows(MIN_ECHO_CHARS).map(<[char]>::to_vec));
        message = message.replace(&format!("'{secret}'"), &format!("'{MASK}'"));
    }
    let chars: Vec<char> = message.chars().collect();
    let mut masked = String::new();
    let mut hidden_until = 0;
    for (at, char) in chars.iter().enumerate() {
        if chars.get(at..at + MIN_ECHO_CHARS).is_some_and(|window| pieces.contains(window)) {
            if at >= hidden_until {
                masked.push_str(MASK);
            }
            hidden_until = at + MIN_ECHO_CHARS;
        } else if at >= hidden_until {
            masked.push(*char);
        }
    }
    masked
}

/// Returns `text[start..]` masked. The text before `start` only helps to find the passwords.
pub(super) fn mask_from(text: &str, start: usize) -> String {
    mask_ranges(text, passwords(text), start)
}

fn mask_ranges(text: &str, mut secrets: Vec<Range<usize>>, start: usize) -> String {
    secrets.retain(|secret| !secret.is_empty() && secret.end > start);
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::new();
    let mut copied = start;
    for secret in secrets {
        if secret.start > copied || masked.is_empty() {
            masked.extend([text.get(copied..secret.start).unwrap_or_default(), MASK]);
        }
        copied = copied.max(secret.end);
    }
    masked + &text[copied..]
}

/// Compiling the patterns takes longer than a small script, and most text needs none of them.
pub(super) fn passwords(text: &str) -> Vec<Range<usize>> {
    let lower = text.to_ascii_lowercase();
    let mut found = Vec::new();
    if text.contains("://") {
        found.extend(url_passwords(text));
    }
    if SECRET_WORDS.iter().chain(&["identified"]).any(|word| lower.contains(word)) {
        found.extend(passwords_after_keywords(text));
    }
    found
}

fn passwords_after_keywords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let [strings, parameters, settings] = &*AFTER_KEYWORD;
    // Among a URL's parameters a password ends at `&`; among other settings, at white space.
    let settings =
        settings.captures_iter(text).filter(|found| !text[..found.get_match().start()].ends_with(['?', '&']));
    let found = strings.captures_iter(text).chain(parameters.captures_iter(text)).chain(settings);
    found.flat_map(|found| found.iter().skip(1).flatten().map(|secret| secret.range()).collect::<Vec<_>>())
}

/// A password ends at the URL's last `@`, because people paste one without percent-encoding it.
fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    LOGIN.captures_iter(text).filter_map(|login| {
        let start = login.get_match().end();
        let line = text[start..text.floor_char_boundary(start + MAX_LOGIN_BYTES)].lines().next()?;
        let url = match login.get(1).and_then(|quote| quote.as_str().chars().next()) {
            Some(quote) => up_to_closing(line, quote),
            None => line.split(char::is_whitespace).next()?,
        };
        let after_port = url.trim_start_matches(|next: char| next.is_ascii_digit());
        let is_port = after_port.len() < url.len() && !after_port.starts_with(char::is_alphabetic);
        let length = match url.rfind('@') {
            Some(length) => length,
            None if is_port => return None,
            None => line.rfind('@').unwrap_or(url.len()),
        };
        Some(start..start + length)
    })
}

/// A quote counts as part of the URL if more of the URL follows it.
fn up_to_closing(text: &str, quote: char) -> &str {
    let closes = |at: &usize| {
        let ends = text[at + 1..].chars().next().is_none_or(|next| next.is_whitespace() || ";,)".contains(next));
        ends && !text[..*at].ends_with([quote, '\\'])
    };
    text.match_indices(quote).map(|(at, _)| at).find(closes).map_or(text, |at| &text[..at])
}
