//! `ONLY` and `EXCEPT`. Letter case does not matter, unless two tables differ in nothing else.

use std::collections::BTreeSet;

use glob::{MatchOptions, Pattern};

use crate::error::{Error, Result};
use crate::syntax::{DatabasePair, TablePattern};
use crate::value::find_name;

/// The names that the statement chose.
pub struct Selection {
    /// `None` is every name.
    only: Option<BTreeSet<String>>,
    except: BTreeSet<String>,
}

impl Selection {
    /// A name that matches nothing is an error, because a typing mistake would otherwise move the wrong tables.
    pub fn new(statement: &DatabasePair, names: &[String]) -> Result<Self> {
        let mut only = BTreeSet::new();
        for pattern in &statement.only {
            only.extend(required(pattern, matching(pattern, names), names)?);
        }
        let mut except = BTreeSet::new();
        for pattern in &statement.except {
            let found = matching(pattern, names);
            except.extend(if pattern.has_wildcards { found } else { required(pattern, found, names)? });
        }
        Ok(Self { only: Some(only).filter(|_| !statement.only.is_empty()), except })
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

fn matching(pattern: &TablePattern, names: &[String]) -> Vec<String> {
    if !pattern.has_wildcards {
        return Vec::from_iter(find_name(names.iter().map(String::as_str), &pattern.text).map(|at| names[at].clone()));
    }
    // Only `*` and `?` are special, and the library refuses a run of stars.
    let mut wildcards = String::new();
    for next in pattern.text.to_lowercase().chars() {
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
