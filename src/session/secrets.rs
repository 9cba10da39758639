//! The values that must not be shown or stored: those of secret variables, and those from the environment. They are
//! known by value, because a server repeats a value without the name of its variable.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

use super::classify::has_query;
use super::variables::{UNKNOWN_VALUE, is_environment, sounds_secret};
use crate::error::Error;
use crate::sync::lock;
use crate::syntax::{Binding, Effect, MASK, Statement, StatementText, Variables, mask_for_display, mask_passwords};

/// A variable with one of these as a whole word of its name is a secret, even if its value is a number.
const PASSWORD_WORDS: [&str; 5] = ["pass", "password", "passwd", "pwd", "secret"];
/// As a whole word of an environment variable's name, each of these marks a secret.
const CREDENTIAL_WORDS: [&str; 9] =
    ["token", "key", "apikey", "auth", "credential", "credentials", "jwt", "salt", "dsn"];
/// A shorter secret could be any word, so it is masked only between quotes.
const MIN_WORD_BYTES: usize = 4;
/// A shorter value is found only as a whole word.
const MIN_TEXT_BYTES: usize = 8;
/// Servers cut what they repeat, so this many bytes in a row of a secret are masked too.
const SECRET_PIECE: usize = 10;
/// The same for other values, which may well share a folder or a prefix with other text.
const OTHER_PIECE: usize = 32;

/// Shared by a session's clones.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Vec<Hidden>>>);

/// Does not keep the secrets in memory after their session has ended.
pub struct WeakSecrets(Weak<Mutex<Vec<Hidden>>>);

impl WeakSecrets {
    pub fn upgrade(&self) -> Option<Secrets> {
        self.0.upgrade().map(Secrets)
    }
}

#[derive(Clone)]
pub(super) struct Hidden {
    /// `None` for a password that is written out in the script.
    pub variable: Option<String>,
    pub value: String,
    /// False for a value that is hidden only because it comes from the environment.
    pub is_secret: bool,
    /// It has gone into SQL, and so may come back in a `LET`, a link's settings or a plan.
    pub is_in_sql: bool,
}

/// The ways in which SQL can hold a value.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spelling {
    Plain,
    SingleQuoted,
    SingleQuotedEscaped,
    DoubleQuoted,
    DoubleQuotedEscaped,
    Hex,
}

impl Spelling {
    pub fn spell(self, value: &str) -> String {
        match self {
            Self::Plain => value.to_owned(),
            Self::SingleQuoted => value.replace('\'', "''"),
            Self::SingleQuotedEscaped => Self::SingleQuoted.spell(value).replace('\\', r"\\"),
            Self::DoubleQuoted => value.replace('"', "\"\""),
            Self::DoubleQuotedEscaped => Self::DoubleQuoted.spell(value).replace('\\', r"\\"),
            Self::Hex => hex::encode(value),
        }
    }
}

impl Secrets {
    pub fn downgrade(&self) -> WeakSecrets {
        WeakSecrets(Arc::downgrade(&self.0))
    }

    /// Call it before any message about the statement is shown.
    pub fn note_variables(&self, text: &StatementText, variables: &dyn Variables) {
        for hidden in Self::variables_of(text, variables) {
            self.add(hidden);
        }
    }

    /// Call it for a statement that is about to run, or that an earlier process of the run finished.
    pub fn note_sent(&self, statement: &Statement, text: &StatementText, variables: &dyn Variables) {
        // A link's password is used only to log in, and never goes into SQL.
        if !matches!(statement, Statement::CreateLink { .. }) {
            for hidden in Self::variables_of(text, variables) {
                self.add(Hidden { is_in_sql: true, ..hidden });
            }
        }
        // A link's settings are read back later without the keyword, such as PASSWORD, that marks the value.
        if matches!(statement, Statement::Sql(sql) if sql.effect() == Effect::Session) {
            for value in text.literal_passwords().into_iter().filter(|value| value.len() >= MIN_WORD_BYTES) {
                self.add(Hidden { variable: None, value, is_secret: true, is_in_sql: true });
            }
        }
    }

    /// Call it for a value that reaches SQL or messages in another way than through a statement's variable.
    pub fn note_value(&self, name: &str, value: &str) {
        if let Some(hidden) = classify(name, value, Context::Other) {
            self.add(hidden);
        }
    }

    /// What a `LET` has computed from a secret, such as its digest, is a secret too. The result of a query is not,
    /// even if the query searched by a secret.
    pub fn note_computed(&self, statement: &Statement, text: &StatementText, variables: &dyn Variables) {
        let Statement::Let { name, expression } = statement else { return };
        if has_query(expression) {
            return;
        }
        let holds_secret = |name: &str| {
            let Binding::Text(value) = variables.lookup(name) else { return false };
            lock(&self.0).iter().any(|hidden| hidden.is_secret && !occurrences(&value, &hidden.value).is_empty())
        };
        let has_secret_source = text.variables().unwrap_or_default().iter().any(|(source, _)| holds_secret(source));
        if has_secret_source
            && !holds_secret(name)
            && let Binding::Text(value) = variables.lookup(name)
            && value.len() >= MIN_TEXT_BYTES
            && !is_ordinary(&value)
        {
            self.add(Hidden { variable: Some(name.to_owned()), value, is_secret: true, is_in_sql: true });
        }
    }

    /// Hides every password and secret. A long value from the environment is shown as `${env:NAME}`.
    pub fn mask(&self, text: &str) -> String {
        let mut text = text.to_owned();
        // The patterns would hide a part of such a secret, and the rest would then no longer be recognized.
        for hidden in lock(&self.0).iter().filter(|hidden| hidden.is_secret && !hidden.value.contains("://")) {
            if mask_passwords(&hidden.value) != hidden.value {
                text = text.replace(&hidden.value, MASK);
            }
        }
        let text = mask_for_display(&text);
        let mut spans: Vec<_> = lock(&self.0).iter().flat_map(|hidden| hidden.masks(&text)).collect();
        spans.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let mut masked = String::new();
        let mut copied = 0;
        for (span, mask) in spans {
            if span.start >= copied {
                masked.extend([&text[copied..span.start], &mask]);
            }
            copied = copied.max(span.end);
        }
        masked + &text[copied..]
    }

    pub fn mask_error(&self, error: Error) -> Error {
        error.map_text(|text| self.mask(text))
    }

    /// The variables whose whole value is a secret, unlike a URL that holds one.
    pub fn password_names(&self) -> Vec<String> {
        let is_password = |hidden: &Hidden| hidden.is_secret && mask_passwords(&hidden.value) == hidden.value;
        self.all().into_iter().filter(is_password).filter_map(|hidden| hidden.variable).collect()
    }

    pub(super) fn all(&self) -> Vec<Hidden> {
        lock(&self.0).clone()
    }

    fn variables_of(text: &StatementText, variables: &dyn Variables) -> Vec<Hidden> {
        let used = text.variables().unwrap_or_default();
        let passwords = if used.is_empty() { Vec::new() } else { text.password_variables() };
        let hidden = |name: &String| {
            let Binding::Text(value) = variables.lookup(name) else { return None };
            let context = if passwords.contains(&name.as_str()) { Context::Password } else { Context::Other };
            classify(name, &value, context)
        };
        used.iter().filter_map(|(name, _)| hidden(name)).collect()
    }

    fn add(&self, new: Hidden) {
        let mut all = lock(&self.0);
        match all.iter_mut().find(|known| known.variable == new.variable && known.value == new.value) {
            Some(known) => {
                known.is_secret |= new.is_secret;
                known.is_in_sql |= new.is_in_sql;
            }
            None => all.push(new),
        }
    }
}

/// Where a variable stands in its statement.
#[derive(PartialEq)]
enum Context {
    /// In a password's place, such as after `IDENTIFIED BY`.
    Password,
    Other,
}

/// `None` for a value that may be shown and stored.
fn classify(name: &str, value: &str, context: Context) -> Option<Hidden> {
    let lower = name.to_lowercase();
    let has_word = |words: &[&str]| lower.split(['_', ':', '.', '-']).any(|word| words.contains(&word));
    let is_likely_secret = sounds_secret(name) || (is_environment(name) && has_word(&CREDENTIAL_WORDS));
    let is_secret = context == Context::Password
        || has_word(&PASSWORD_WORDS)
        || (is_likely_secret && !is_ordinary(value))
        || mask_passwords(value) != value;
    let is_hidden = (is_secret || is_environment(name)) && !value.is_empty() && value != UNKNOWN_VALUE;
    is_hidden.then(|| Hidden { variable: Some(name.to_owned()), value: value.to_owned(), is_secret, is_in_sql: false })
}

/// Whether it is a number, a date, a time, a boolean, or very short.
fn is_ordinary(value: &str) -> bool {
    value.len() < MIN_WORD_BYTES
        || value.chars().all(|next| next.is_ascii_digit() || " +-.,:/TZ".contains(next))
        || ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

impl Hidden {
    /// Each different text that can stand for the value.
    pub fn spellings(&self) -> Vec<(Spelling, String)> {
        use Spelling::{DoubleQuoted, DoubleQuotedEscaped, Hex, Plain, SingleQuoted, SingleQuotedEscaped};
        let mut seen = HashSet::new();
        [Plain, SingleQuoted, SingleQuotedEscaped, DoubleQuoted, DoubleQuotedEscaped, Hex]
            .into_iter()
            .map(|spelling| (spelling, spelling.spell(&self.value)))
            .filter(|(_, spelled)| seen.insert(spelled.clone()))
            .collect()
    }

    /// The parts of a message to hide, each with what to show in its place.
    fn masks(&self, text: &str) -> Vec<(Range<usize>, String)> {
        let label = format!("${{{}}}", self.variable.as_deref().unwrap_or_default());
        let is_distinctive =
            self.value.len() >= MIN_TEXT_BYTES && !is_ordinary(&self.value) && !label.contains(&self.value);
        if !self.is_secret && !is_distinctive {
            return Vec::new();
        }
        // The rest of a URL that holds a password is a host and a database, which messages have to name.
        let is_url = mask_passwords(&self.value) != self.value;
        let piece = if self.is_secret { SECRET_PIECE } else { OTHER_PIECE };
        let whole = if self.is_secret { MASK } else { &label };
        let mut masks = Vec::new();
        for (_, spelled) in self.spellings() {
            let is_quoted = |span: &Range<usize>| {
                text[..span.start].ends_with(['\'', '"']) && text[span.end..].starts_with(['\'', '"'])
            };
            let found = occurrences(text, &spelled).into_iter();
            let found = found.filter(|span| self.value.len() >= MIN_WORD_BYTES || is_quoted(span));
            masks.extend(found.map(|span| (span, whole.to_owned())));
            if !is_url {
                masks.extend(pieces(text, &spelled, piece).into_iter().map(|span| (span, MASK.to_owned())));
            }
        }
        masks
    }
}

pub(super) fn occurrences(text: &str, value: &str) -> Vec<Range<usize>> {
    let is_word = |span: &Range<usize>| {
        let is_letter = |next: char| next.is_ascii_alphanumeric();
        !text[..span.start].ends_with(is_letter) && !text[span.end..].starts_with(is_letter)
    };
    let found = text.match_indices(value).map(|(at, _)| at..at + value.len());
    found.filter(|span| value.len() >= MIN_TEXT_BYTES || is_word(span)).collect()
}

/// Where `text` has `length` bytes in a row of `value`, in any letter case: a server folds what it takes for a name.
fn pieces(text: &str, value: &str, length: usize) -> Vec<Range<usize>> {
    let value = value.to_ascii_lowercase();
    let pieces: HashSet<_> = value.as_bytes().windows(length).collect();
    if pieces.is_empty() {
        return Vec::new();
    }
    let lower = text.to_ascii_lowercase();
    let starts = lower.as_bytes().windows(length).enumerate().filter(|(_, window)| pieces.contains(window));
    starts.map(|(at, _)| text.floor_char_boundary(at)..text.ceil_char_boundary(at + length)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_ordinary_values_are_left_alone() {
        for (name, value, text, masked) in [
            ("db_password", "it's\\here", "near 'it''s\\\\here', X'697427735c68657265'", "near '***', X'***'"),
            ("db_password", "post", "postgres refused post", "postgres refused ***"),
            ("db_password", "30", "30 rows, '30'", "30 rows, '***'"),
            ("env:API_TOKEN", "Tok-0123456789-密码", "column \"tok-0123456789…\"", "column \"***…\""),
            ("env:TABLE", "orders_archive", "no table orders_archive", "no table ${env:TABLE}"),
            ("env:DAYS", "30", "30 rows, '30'", "30 rows, '30'"),
            ("env:DAY", "2026-12-01", "before '2026-12-01'", "before '2026-12-01'"),
            ("env:LAST_KEY", "123456789", "id = 123456789", "id = 123456789"),
            ("table", "orders_archive", "no table orders_archive", "no table orders_archive"),
        ] {
            let secrets = Secrets::default();
            secrets.note_value(name, value);
            assert_eq!(secrets.mask(text), masked);
            assert_eq!(secrets.mask(masked), masked);
        }
    }
}
