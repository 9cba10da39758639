//! A parsed JSON document. Numbers keep their digits, and members are in the order of `jsonb` and of MySQL.

use std::fmt;

use serde_json::value::RawValue;

use super::call::{Call, Cell};
use crate::error::Result;
use crate::value::{Members, quote_json, significant};

const MAX_DEPTH: usize = 256;

#[derive(Clone)]
pub enum Json {
    /// A number, `true`, `false` or `null`, as it is written.
    Word(String),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

pub fn quoted(text: &str) -> String {
    let mut json = String::new();
    quote_json(text, &mut json);
    json
}

impl Call<'_> {
    /// A NULL argument is JSON's `null`.
    pub fn json(&self, at: usize) -> Result<Json> {
        let text = self.optional_text(at).unwrap_or("null".into());
        let why = format_args!("is not JSON, or is nested more than {MAX_DEPTH} deep");
        Json::parse(&text, MAX_DEPTH).ok_or_else(|| self.refuse(at, why))
    }
}

impl Json {
    fn parse(text: &str, depth_left: usize) -> Option<Self> {
        let text = text.trim_ascii();
        let inner = |raw: &RawValue| Self::parse(raw.get(), depth_left.checked_sub(1)?);
        Some(match text.bytes().next()? {
            b'[' => Self::Array(
                serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(inner).collect::<Option<_>>()?,
            ),
            b'{' => {
                let Members::<String>(members) = serde_json::from_str(text).ok()?;
                Self::object(members.into_iter().map(|(key, raw)| Some((key, inner(raw)?))).collect::<Option<_>>()?)
            }
            b'"' => Self::String(serde_json::from_str(text).ok()?),
            _ => Self::Word(serde_json::from_str::<&RawValue>(text).ok()?.get().to_owned()),
        })
    }

    /// Shorter keys come first. Of two members with one key, the later stays.
    pub fn object(mut members: Vec<(String, Self)>) -> Self {
        members.reverse();
        members.sort_by(|(left, _), (right, _)| (left.len(), left).cmp(&(right.len(), right)));
        members.dedup_by(|(later, _), (kept, _)| later == kept);
        Self::Object(members)
    }

    pub fn member(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(other, _)| other == key).map(|(_, value)| value)
    }

    pub fn is_container(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Object(_))
    }

    pub fn is_same_scalar(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Word(left), Self::Word(right)) => {
                let number = |word: &str| {
                    let (digits, power) = significant(word);
                    if digits.is_empty() { None } else { Some((word.starts_with('-'), digits, power)) }
                };
                let are_numbers = [left, right].iter().all(|word| word.ends_with(|last: char| last.is_ascii_digit()));
                left == right || (are_numbers && number(left) == number(right))
            }
            _ => false,
        }
    }

    /// A string's content, and otherwise the JSON.
    pub fn unquoted(&self) -> String {
        if let Self::String(content) = self { content.clone() } else { self.to_string() }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |at| if at == 0 { "" } else { ", " };
        match self {
            Self::Word(word) => f.write_str(word),
            Self::String(content) => f.write_str(&quoted(content)),
            Self::Array(elements) => {
                f.write_str("[")?;
                elements.iter().enumerate().try_for_each(|(at, element)| write!(f, "{}{element}", comma(at)))?;
                f.write_str("]")
            }
            Self::Object(members) => {
                f.write_str("{")?;
                for (at, (key, value)) in members.iter().enumerate() {
                    write!(f, "{}{}: {value}", comma(at), quoted(key))?;
                }
                f.write_str("}")
            }
        }
    }
}

impl From<Json> for Cell {
    fn from(json: Json) -> Self {
        Self::Text(json.to_string())
    }
}
