//! Remembers what a connection's statements may have done to its settings.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::connector::SessionState;

/// The server lists no custom setting such as `app.tenant`, so their names are taken from the text that sets them.
///
/// This is a pattern, and not a job for the lexer, for two reasons. It has to match inside strings, such as the body of
/// a `DO`. And the server applies the same pattern to the bodies of its functions. A false match does no harm, because
/// a name that is not set is left out.
pub const SETS_CUSTOM: &str = r#"(?i)(?:set\s+(?:session\s+)?|set_config\s*\(\s*E?')("?\w+"?(?:\."?\w+"?)+)"#;

#[derive(Default)]
pub struct SettingTracker {
    pub custom_names: BTreeSet<String>,
    pub last_captured: SessionState,
    /// This is true if the last statement's effect ends with its transaction. `last_captured` is then used again,
    /// because a query at that point would make a later `SET TRANSACTION` fail.
    pub reuse_captured: bool,
}

impl SettingTracker {
    pub fn note_custom_names(&mut self, sql: &str) {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SETS_CUSTOM).ok());
        if sql.contains('.') && sql.as_bytes().windows(3).any(|word| word.eq_ignore_ascii_case(b"set")) {
            let found = PATTERN.iter().flat_map(|pattern| pattern.captures_iter(sql));
            self.custom_names.extend(found.map(|found| found[1].replace('"', "")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn custom_names_are_found_inside_bodies_too() {
        let mut tracker = SettingTracker::default();
        tracker.note_custom_names(r#"SET SESSION "app".one = 1; SET work_mem = '1MB'"#);
        tracker.note_custom_names("DO $$ BEGIN PERFORM set_config('app.two', '2', false); END $$");
        assert_eq!(Vec::from_iter(tracker.custom_names), ["app.one", "app.two"]);
    }
}
