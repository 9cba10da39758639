//! A job's JSON. Each value knows its path, for messages, and the document knows which keys were never asked for.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::str::FromStr;

use jsonc_parser::ast::Value as Written;
use jsonc_parser::parse_to_ast;
use serde_json::Value;

use crate::error::{Error, Result};

const MAX_JOB_BYTES: usize = 16 << 20;

pub struct Document {
    root: Value,
    used: RefCell<HashSet<String>>,
    ignored: RefCell<HashSet<String>>,
    warnings: RefCell<Vec<String>>,
}

/// A value, or the place where one is missing.
#[derive(Clone)]
pub struct Node<'a> {
    value: &'a Value,
    pub path: String,
    document: &'a Document,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_JOB_BYTES {
            return Err(Error::usage(format_args!("the file is larger than the limit of {} MiB", MAX_JOB_BYTES >> 20)));
        }
        let parsed = parse_to_ast(text, &Default::default(), &Default::default()).map_err(|error| {
            Error::usage(format_args!("the JSON is not valid: {error}")).with_hint(
                "check that each ${name} outside quotes has a value from -p, that a quote inside a string is \
                 written as \\\", and that there are no curly quotes",
            )
        })?;
        let root = parsed.value.map(as_text).ok_or_else(|| Error::usage("the file holds no JSON"))?;
        Ok(Self { root, used: RefCell::default(), ignored: RefCell::default(), warnings: RefCell::default() })
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, path: String::new(), document: self }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.root().warn_of_unused_keys();
        self.warnings.take()
    }
}

impl<'a> Node<'a> {
    pub fn get(&self, key: &str) -> Self {
        let node = self.member(key);
        self.document.used.borrow_mut().insert(node.path.clone());
        node
    }

    fn member(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        Self { value: &self.value[key], path, document: self.document }
    }

    pub fn is_object(&self) -> bool {
        self.value.is_object()
    }

    /// Whether the value is there, and is not null, blank or an empty list.
    pub fn is_given(&self) -> bool {
        match self.value {
            Value::Null => false,
            Value::String(text) => !text.trim().is_empty(),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        }
    }

    pub fn required(self) -> Result<Self> {
        if self.is_given() { Ok(self) } else { Err(self.error("this key is required")) }
    }

    /// A lone value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        let Value::Array(items) = self.value else { return Vec::from_iter(self.is_given().then(|| self.clone())) };
        let item = |(at, value)| Self { value, path: format!("{}[{at}]", self.path), document: self.document };
        items.iter().enumerate().map(item).collect()
    }

    /// Unlike `text`, this returns a blank string too.
    pub fn exact_text(&self) -> Result<Option<String>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone())),
            _ => Err(self.error("expected text")),
        }
    }

    pub fn text(&self) -> Result<Option<String>> {
        if self.is_given() { self.exact_text() } else { Ok(None) }
    }

    pub fn required_text(&self) -> Result<String> {
        self.text()?.ok_or_else(|| self.error("this key is required"))
    }

    pub fn number<T: FromStr>(&self) -> Result<Option<T>> {
        let parse = |text: String| {
            let digits = text.trim();
            digits
                .strip_suffix(".0")
                .unwrap_or(digits)
                .parse()
                .map_err(|_| self.error(format_args!("'{text}' is not a valid number here")))
        };
        self.text()?.map(parse).transpose()
    }

    /// Zero or less means that the setting is off.
    pub fn positive(&self) -> Result<Option<u64>> {
        Ok(self.number::<i64>()?.filter(|number| *number > 0).map(i64::unsigned_abs))
    }

    pub fn flag_or(&self, default: bool) -> Result<bool> {
        let parse =
            |text: String| text.trim().to_ascii_lowercase().parse().map_err(|_| self.error("expected true or false"));
        self.text()?.map_or(Ok(default), parse)
    }

    pub fn error(&self, why: impl Display) -> Error {
        Error::usage(format_args!("{}: {why}", self.path))
    }

    pub fn warn(&self, what: impl Display) {
        self.document.warnings.borrow_mut().push(format!("{}: {what}", self.path));
    }

    /// Warns once about this value, and not about each unused key inside it.
    pub fn ignore(&self, why: &str) {
        self.warn(why);
        self.document.ignored.borrow_mut().insert(self.path.clone());
    }

    fn warn_of_unused_keys(&self) {
        match self.value {
            _ if self.document.ignored.borrow().contains(&self.path) => {}
            Value::Array(_) => {
                for item in self.items() {
                    item.warn_of_unused_keys();
                }
            }
            Value::Object(members) => {
                for member in members.keys().map(|key| self.member(key)).filter(Self::is_given) {
                    let was_used = self.document.used.borrow().contains(&member.path);
                    if was_used { member.warn_of_unused_keys() } else { member.warn("this key is ignored") }
                }
            }
            _ => {}
        }
    }
}

/// Every scalar becomes the text that was written, so a number keeps all its digits.
fn as_text(value: Written<'_>) -> Value {
    match value {
        Written::NullKeyword(_) => Value::Null,
        Written::BooleanLit(flag) => flag.value.to_string().into(),
        Written::NumberLit(number) => number.value.into(),
        Written::StringLit(text) => text.value.into(),
        Written::Array(array) => array.elements.into_iter().map(as_text).collect(),
        Written::Object(object) => {
            object.properties.into_iter().map(|member| (member.name.into_string(), as_text(member.value))).collect()
        }
    }
}
