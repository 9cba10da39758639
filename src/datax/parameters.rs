//! The variables of `-p "-Dname=value …"`, which are replaced in a job's text before it is parsed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Parameters(pub(super) BTreeMap<String, String>);

impl Parameters {
    /// DataX's launcher hands each argument to a shell, so it is split as one would. Nothing is expanded.
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut parameters = Self::default();
        for argument in arguments {
            let words = shlex::split(argument).ok_or_else(|| Error::usage("-p: a quote is not closed"))?;
            for (index, word) in words.iter().enumerate() {
                let Some(pair) = word.strip_prefix("-D") else {
                    return Err(Error::usage(format_args!("-p: word {} does not start with -D", index + 1))
                        .with_hint("a value with spaces needs quotes of its own: -p \"-Dday='2026-12-24 10:00'\""));
                };
                let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
                parameters.0.insert(name.to_owned(), value.to_owned());
            }
        }
        Ok(parameters)
    }

    /// A variable that is unset or blank stays as it is written. Each such `${name}` is returned for a warning. A bare
    /// `$word` is not, because it may be part of a password.
    pub(super) fn fill(&self, text: &str) -> (String, BTreeSet<String>) {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\$\{(\w+)\}|\$(\w+)").expect("a valid pattern"));
        let mut unset = BTreeSet::new();
        let filled = VARIABLE.replace_all(text, |found: &Captures| {
            let (whole, [name]) = found.extract();
            let value = self.0.get(name).filter(|value| !value.trim().is_empty());
            if value.is_none() && whole.ends_with('}') {
                unset.insert(whole.to_owned());
            }
            value.map_or(whole, String::as_str).to_owned()
        });
        (filled.into_owned(), unset)
    }
}
