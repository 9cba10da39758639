//! What the history keeps of an input: everything but passwords.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::session::sounds_secret;
use crate::syntax::{MASK, mask_passwords};

/// Matches `\set name value` and `LET name = value`. One group holds all that precedes the value, and another the name.
/// The lexer is not used, because an assignment must be masked even in a comment or after an unclosed quote.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(\\set[ \t]+(\w+)[ \t=]+)[^\n]+|(\blet\s+(\w+)\s*=\s*)(?:'(?:[^'\\]|\\.)*'|[^;\n])+")
        .expect("the pattern is a constant")
});

pub fn without_secrets(text: &str) -> String {
    let masked = ASSIGNMENT.replace_all(text, |found: &Captures| {
        let start = found.get(1).or(found.get(3));
        let name = found.get(2).or(found.get(4));
        match (start, name) {
            (Some(start), Some(name)) if sounds_secret(name.as_str()) => format!("{}{MASK}", start.as_str()),
            _ => found[0].to_owned(),
        }
    });
    mask_passwords(&masked)
}

/// Whether a recalled input still has the mask, which must not become somebody's password.
pub fn has_hidden_secret(text: &str) -> bool {
    text.contains(MASK) && without_secrets(&text.replace(MASK, "x")) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_the_mask_is_recognised() {
        for (typed, kept) in [
            ("\\set db_pass hunter2\n\\set days 30", "\\set db_pass ***\n\\set days 30"),
            ("LET secret = 'a;b'; LET n = 1;", "LET secret = ***; LET n = 1;"),
            ("\\set url mysql://app:hunter2@db/shop", "\\set url mysql://app:***@db/shop"),
            ("ALTER USER app IDENTIFIED BY 'hunter2';", "ALTER USER app IDENTIFIED BY '***';"),
        ] {
            assert_eq!(without_secrets(typed), kept);
            assert!(has_hidden_secret(kept) && !has_hidden_secret(typed), "{typed}");
        }
        assert!(!has_hidden_secret("SELECT '***';"));
    }
}
