//! Counts a script's warnings, so that each kind is shown once.

use crate::session::grouped;

/// Warnings of further kinds are only counted.
const MAX_KINDS: usize = 100;

#[derive(Default)]
pub struct Warnings {
    kinds: Vec<WarningKind>,
    not_shown: u64,
}

struct WarningKind {
    pattern: String,
    first: String,
    repeats: u64,
}

impl Warnings {
    /// Returns whether to show the warning.
    pub fn count(&mut self, text: &str) -> bool {
        let pattern = pattern_of(text);
        if let Some(kind) = self.kinds.iter_mut().find(|kind| kind.pattern == pattern) {
            kind.repeats += 1;
            return false;
        }
        if self.kinds.len() == MAX_KINDS {
            self.not_shown += 1;
            return false;
        }
        self.kinds.push(WarningKind { pattern, first: text.to_owned(), repeats: 0 });
        true
    }

    pub fn summary(&self) -> Vec<String> {
        let repeated = self.kinds.iter().filter(|kind| kind.repeats > 0);
        let mut lines: Vec<_> =
            repeated.map(|kind| format!("{} more like this: {}", grouped(kind.repeats), kind.first)).collect();
        if self.not_shown > 0 {
            lines.push(format!("warnings of other kinds that were not shown: {}", grouped(self.not_shown)));
        }
        lines
    }
}

/// Returns the text without its numbers and its quoted names and values.
fn pattern_of(text: &str) -> String {
    let mut pattern = String::new();
    let mut open_quote = None;
    for character in text.chars() {
        match open_quote {
            Some(quote) if character == quote => open_quote = None,
            Some(_) => {}
            // An apostrophe inside a word, as in "doesn't", opens nothing.
            None if matches!(character, '\'' | '"' | '`') && !pattern.ends_with(char::is_alphabetic) => {
                open_quote = Some(character);
            }
            None if character.is_ascii_digit() => {}
            None => pattern.push(character),
        }
    }
    pattern
}
