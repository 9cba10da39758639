//! The run's variables, by precedence: given from outside, then `LET`, then the config's.

use std::collections::BTreeMap;

use super::zones::Time;
use crate::exec::Traffic;
use crate::journal::Counts;
use crate::syntax::{Binding, SECRET_WORDS, Variables, mask_passwords};

pub const BIZDATE: &str = "bizdate";
/// Stands for a value that only a real run can compute. It is valid as a number, in a name and in a string.
pub const UNKNOWN_VALUE: &str = "9000000000000000009";

#[derive(Clone, Default)]
pub struct Scope {
    /// From `--var`.
    pub given: BTreeMap<String, String>,
    /// `None` is NULL.
    pub assigned: BTreeMap<String, Option<String>>,
    /// What is known of the assigned values that are dates or times.
    pub(super) times: BTreeMap<String, Time>,
    /// From `[vars]`.
    pub defaults: BTreeMap<String, String>,
    /// The totals of the statements so far that moved rows.
    pub moved: Counts,
    pub traffic: Traffic,
    bizdate: String,
}

impl Scope {
    pub fn set_clock(&mut self, clock: &jiff::ZonedDateTime) {
        self.bizdate = bizdate(clock).to_string();
    }

    /// Assigns a value that is not known to be a date or a time.
    pub fn assign(&mut self, name: &str, value: Option<String>) {
        self.assign_time(name, value, None);
    }

    pub(super) fn assign_time(&mut self, name: &str, value: Option<String>, time: Option<Time>) {
        self.assigned.insert(name.to_owned(), value);
        match time {
            Some(time) => self.times.insert(name.to_owned(), time),
            None => self.times.remove(name),
        };
    }

    /// Whether the value comes from outside the script.
    pub fn is_input(&self, name: &str) -> bool {
        self.given.contains_key(name)
            || (!self.assigned.contains_key(name) && name != BIZDATE && self.total(name).is_none())
    }

    fn total(&self, name: &str) -> Option<u64> {
        match name {
            "rows_read" => Some(self.moved.rows_read),
            "rows_written" => Some(self.moved.rows_written),
            "rows_rejected" => Some(self.moved.rows_rejected),
            _ => None,
        }
    }
}

impl Variables for Scope {
    fn lookup(&self, name: &str) -> Binding {
        let value = match (self.given.get(name), self.assigned.get(name), self.defaults.get(name)) {
            (None, Some(None), _) => return Binding::Null,
            (Some(value), ..) | (_, Some(Some(value)), _) | (.., Some(value)) => Some(value.clone()),
            _ if name == BIZDATE => Some(self.bizdate.clone()),
            _ if let Some(total) = self.total(name) => Some(total.to_string()),
            _ => name.strip_prefix("env:").and_then(|name| std::env::var(name).ok()),
        };
        value.map_or(Binding::Undefined, Binding::Text)
    }

    fn names(&self) -> Vec<String> {
        let named = self.given.keys().chain(self.assigned.keys()).chain(self.defaults.keys());
        let mut names: Vec<_> = named.cloned().chain([BIZDATE.to_owned()]).collect();
        names.sort();
        names.dedup();
        names
    }
}

pub fn bizdate(clock: &jiff::ZonedDateTime) -> jiff::civil::Date {
    clock.date().yesterday().unwrap_or(clock.date())
}

pub fn is_unknown(value: &Binding) -> bool {
    matches!(value, Binding::Text(text) if text == UNKNOWN_VALUE)
}

pub fn is_environment(name: &str) -> bool {
    name.starts_with("env:")
}

pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Hides the password in a command-line word such as `db_password=x` or `hot=mysql://app:x@db1`.
pub fn mask_assignment(word: &str) -> String {
    let is_secret_name = |name: &str| sounds_secret(name) && !name.contains([' ', ':']);
    match word.match_indices('=').find(|(at, _)| is_secret_name(&word[..*at])) {
        Some((at, _)) => format!("{}=***", &word[..at]),
        None => mask_passwords(word),
    }
}
