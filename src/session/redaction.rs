//! Takes hidden values out of JSON that is about to be stored, and puts them back when it is read.
//!
//! A string that holds one becomes `{"redacted": [parts]}`. No release takes that for a string, so none can run SQL
//! from which a value is missing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secrets::{Hidden, Secrets, Spelling, occurrences};
use crate::error::{Error, Result};
use crate::journal::SaltedDigest;
use crate::syntax::{Binding, Variables};

const REDACTED: &str = "redacted";

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    Text(String),
    Hidden { variable: Option<String>, spelling: Spelling, digest: SaltedDigest },
}

/// The variables whose values were taken out. `None` stands for a password that is written out in the script.
pub type Redacted = BTreeSet<Option<String>>;

impl Secrets {
    /// Takes out secrets and values from the environment. The process that reads the journal has the same environment.
    pub(super) fn redact_all(&self, json: &mut Value) {
        let hidden: Vec<_> = self.all().into_iter().filter(|hidden| hidden.is_in_sql).collect();
        redact(json, &hidden, &mut Redacted::new());
    }

    /// Takes out only secrets. A plan file has to carry the environment's other values to machines that lack them.
    pub fn redact_secrets(&self, json: &mut Value) -> Redacted {
        let hidden: Vec<_> = self.all().into_iter().filter(|hidden| hidden.is_in_sql && hidden.is_secret).collect();
        let mut redacted = Redacted::new();
        redact(json, &hidden, &mut redacted);
        redacted
    }

    /// Puts the values back. It fails unless each is the same as the one that was taken out.
    pub fn restore(&self, json: &mut Value, variables: &dyn Variables) -> Result<()> {
        match json {
            Value::Object(fields) if fields.get(REDACTED).is_some_and(Value::is_array) => {
                let parts = Vec::<Part>::deserialize(&fields[REDACTED]).map_err(Error::usage)?;
                let texts = parts.into_iter().map(|part| self.text_of(part, variables));
                *json = Value::String(texts.collect::<Result<_>>()?);
                Ok(())
            }
            Value::Object(fields) => fields.values_mut().try_for_each(|field| self.restore(field, variables)),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.restore(item, variables)),
            _ => Ok(()),
        }
    }

    fn text_of(&self, part: Part, variables: &dyn Variables) -> Result<String> {
        let (variable, spelling, digest) = match part {
            Part::Text(text) => return Ok(text),
            Part::Hidden { variable, spelling, digest } => (variable, spelling, digest),
        };
        let current = variable.as_deref().map(|name| (name, variables.lookup(name)));
        if let Some((name, Binding::Text(value))) = &current
            && digest.matches(value)
        {
            self.note_value(name, value);
            return Ok(spelling.spell(value));
        }
        // A `LET` may have given the variable another value since.
        if let Some(hidden) = self.all().iter().find(|hidden| digest.matches(&hidden.value)) {
            return Ok(spelling.spell(&hidden.value));
        }
        let Some((name, binding)) = current else { return Err(Error::usage("a password in the script was changed")) };
        let problem = if matches!(binding, Binding::Text(_)) { "had another value" } else { "is not set" };
        let remedy = match name.strip_prefix("env:") {
            Some(name) => format!("set {name} in the environment"),
            None => format!("give it with --var {name}=VALUE"),
        };
        Err(Error::usage(format_args!("variable {name} {problem}, and xdb does not store its value")).with_hint(remedy))
    }
}

fn redact(json: &mut Value, hidden: &[Hidden], redacted: &mut Redacted) {
    match json {
        Value::String(text) => {
            if let Some(parts) = cut_out(text, hidden, redacted) {
                *json = json!({ REDACTED: parts });
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                redact(field, hidden, redacted);
            }
        }
        Value::Array(items) => {
            for item in items {
                redact(item, hidden, redacted);
            }
        }
        _ => {}
    }
}

/// `None` if the text holds none of the values.
fn cut_out(text: &str, hidden: &[Hidden], redacted: &mut Redacted) -> Option<Vec<Part>> {
    let mut found = Vec::new();
    for hidden in hidden {
        for (spelling, spelled) in hidden.spellings() {
            found.extend(occurrences(text, &spelled).into_iter().map(|span| (span, spelling, hidden)));
        }
    }
    found.sort_by_key(|(span, ..)| (span.start, std::cmp::Reverse(span.end)));
    let mut parts = Vec::new();
    let mut copied = 0;
    for (span, spelling, Hidden { variable, value, .. }) in found {
        if span.start >= copied {
            parts.push(Part::Text(text[copied..span.start].to_owned()));
            parts.push(Part::Hidden { variable: variable.clone(), spelling, digest: SaltedDigest::of(value) });
            redacted.insert(variable.clone());
            copied = span.end;
        }
    }
    parts.push(Part::Text(text[copied..].to_owned()));
    (copied > 0).then_some(parts)
}
