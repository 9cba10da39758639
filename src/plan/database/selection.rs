//! `ONLY` and `EXCEPT`. Letter case does not matter, unless two tables differ in nothing else.

use std::collections::BTreeSet;

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::syntax::{DatabasePair, TablePattern};
use crate::value::find_name;

/// The names that the statement chose.
pub struct Selection {
    /// `None` is every name.
    only: Option<BTreeSet<String>>,
    except: BTreeSet<String>,
}

/// A statement's lists, as a replication stores them. Each pattern says whether it has wildcards.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Patterns {
    only: BTreeSet<(String, bool)>,
    except: BTreeSet<(String, bool)>,
}

impl Patterns {
    pub fn of(statement: &DatabasePair) -> Self {
        let all = |patterns: &[TablePattern]| patterns.iter().map(|it| (it.text.clone(), it.has_wildcards)).collect();
        Self { only: all(&statement.only), except: all(&statement.except) }
    }

    /// Whether these differ from the earlier ones only by names that were added to a list.
    pub fn extend(&self, earlier: &Self) -> bool {
        self.only.is_empty() == earlier.only.is_empty()
            && self.only.is_superset(&earlier.only)
            && self.except.is_superset(&earlier.except)
    }
}

impl std::fmt::Display for Patterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let clause = |(keyword, patterns): (&str, &BTreeSet<(String, bool)>)| {
            let texts = patterns
                .iter()
                .map(|(text, has_wildcards)| if *has_wildcards { format!("'{text}'") } else { text.clone() });
            (!patterns.is_empty()).then(|| format!("{keyword} ({})", texts.collect::<Vec<_>>().join(", ")))
        };
        let clauses: Vec<_> = [("ONLY", &self.only), ("EXCEPT", &self.except)].into_iter().filter_map(clause).collect();
        f.write_str(&if clauses.is_empty() { "no ONLY or EXCEPT".to_owned() } else { clauses.join(" ") })
    }
}

impl Selection {
    /// A name that matches nothing is an error, because a typing mistake would otherwise move the wrong tables.
    pub fn new(statement: &DatabasePair, names: &[String]) -> Result<Self> {
        let mut only = BTreeSet::new();
        for pattern in &statement.only {
            only.extend(required(pattern, matching(&pattern.text, pattern.has_wildcards, names), names)?);
        }
        let mut except = BTreeSet::new();
        for pattern in &statement.except {
            let found = matching(&pattern.text, pattern.has_wildcards, names);
            except.extend(if pattern.has_wildcards { found } else { required(pattern, found, names)? });
        }
        Ok(Self { only: Some(only).filter(|_| !statement.only.is_empty()), except })
    }

    /// The patterns were checked when they were first given, and their tables may be gone since.
    pub fn of_stored(patterns: &Patterns, names: &[String]) -> Self {
        let all = |patterns: &BTreeSet<(String, bool)>| {
            patterns.iter().flat_map(|(text, has_wildcards)| matching(text, *has_wildcards, names)).collect()
        };
        Self { only: (!patterns.only.is_empty()).then(|| all(&patterns.only)), except: all(&patterns.except) }
    }

    pub fn without(mut self, name: &str) -> Self {
        self.except.insert(name.to_owned());
        self
    }

    pub fn includes(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(name)) && !self.except.contains(name)
    }

    pub fn excepts(&self, name: &str) -> bool {
        self.except.contains(name)
    }

    pub fn is_everything_but_exceptions(&self) -> bool {
        self.only.is_none()
    }
}

fn matching(pattern: &str, has_wildcards: bool, names: &[String]) -> Vec<String> {
    if !has_wildcards {
        return Vec::from_iter(find_name(names.iter().map(String::as_str), pattern).map(|at| names[at].clone()));
    }
    // Only `*` and `?` are special, and the library refuses a run of stars.
    let mut wildcards = String::new();
    for next in pattern.to_lowercase().chars() {
        match next {
            '*' if wildcards.ends_with('*') => {}
            '*' | '?' => wildcards.push(next),
            _ => wildcards += &Pattern::escape(&next.to_string()),
        }
    }
    let Ok(wildcards) = Pattern::new(&wildcards) else { return Vec::new() };
    names.iter().filter(|name| wildcards.matches_with(&name.to_lowercase(), MatchOptions::new())).cloned().collect()
}

fn required(pattern: &TablePattern, found: Vec<String>, names: &[String]) -> Result<Vec<String>> {
    if found.is_empty() {
        let error = Error::failed(format_args!("no table matches {}", pattern.text)).at(pattern.position.place());
        let error = if pattern.text.contains('%') {
            error.with_hint("in a pattern, * stands for any characters")
        } else {
            error
        };
        return Err(error.suggesting(&pattern.text, names));
    }
    Ok(found)
}
