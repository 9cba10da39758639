//! Reads the argument of a backslash command. An argument is not SQL, so the link's quoting rules do not apply.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::Shell;
use crate::error::{Error, Result};
use crate::session::sounds_secret;
use crate::syntax::{Binding, Dialect, MASK, Variables};

/// Matches `${name}`, `${env:NAME}` and `$<name>`, with or without a modifier.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$[{<](?<name>(?:env:)?\w+)(?::(?<modifier>ident|raw))?[}>]").expect("the pattern is a constant")
});

impl Shell {
    /// Replaces each variable by its value. The result may be printed, so a secret is replaced by the mask.
    pub(super) fn fill_in(&self, argument: &str) -> Result<String> {
        let variables = &self.session.variables;
        let mut text = String::new();
        let mut copied = 0;
        for found in VARIABLE.captures_iter(argument) {
            let name = &found["name"];
            let mut value = match variables.lookup(name) {
                Binding::Text(_) if sounds_secret(name) => MASK.to_owned(),
                Binding::Text(value) => value,
                Binding::Null => "NULL".to_owned(),
                Binding::Undefined => {
                    let error = Error::usage(format_args!("variable {name} is not defined"));
                    return Err(error.suggesting(name, variables.names()));
                }
            };
            if found.name("modifier").is_some_and(|modifier| modifier.as_str() == "ident") {
                value = Dialect::STANDARD.quote_name(&value);
            }
            let whole = found.get_match();
            text += &argument[copied..whole.start()];
            text += &value;
            copied = whole.end();
        }
        Ok(text + &argument[copied..])
    }
}

/// Removes the single quotes around an argument.
pub fn unquoted(text: &str) -> String {
    let inside = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\''));
    inside.map_or_else(|| text.to_owned(), |inside| inside.replace("''", "'"))
}

pub fn path(argument: &str) -> PathBuf {
    let path = unquoted(argument);
    match (path.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}
