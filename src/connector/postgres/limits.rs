//! Finds what the server would silently round, cut or drop, in places that a column's logical type does not
//! describe: inside arrays, ranges and records, in `jsonb`, and in a few types that travel as text.

use std::collections::HashSet;

use super::types::{Category, TypeId, Types, oid, second_digits};
use crate::error::Result;
use crate::value::Type;
use crate::value::significant;

/// An interval's fields from the coarsest, each with its bit in the type's modifier.
const FIELDS: [(&str, i32); 6] = [("year", 2), ("mon", 1), ("day", 3), ("hour", 10), ("min", 11), ("sec", 12)];

#[derive(Debug, PartialEq)]
pub enum Limit {
    Scale(i16),
    Float4,
    Float8,
    Chars {
        most: u64,
        padded: bool,
    },
    Bytes(u64),
    Date,
    SecondDigits(u8),
    /// The interval's finest field is this one of [`FIELDS`].
    Field(usize),
    UniqueKeys,
    Elements(Box<Limit>),
    Record(Vec<Option<Limit>>),
}

impl Limit {
    /// Returns what is left to check once a value has been converted to the column's logical type.
    pub fn of_column(types: &Types, id: TypeId) -> Result<Option<Self>> {
        let unchecked = matches!(types.base(id)?.logical(), Type::Other | Type::Json | Type::Interval { .. });
        if unchecked { Self::of(types, id) } else { Ok(None) }
    }

    fn of(types: &Types, id: TypeId) -> Result<Option<Self>> {
        let ty = types.base(id)?;
        let mut parts = ty.parts.iter().map(|part| Self::of(types, *part)).collect::<Result<Vec<_>>>()?;
        let (oid, modifier) = ty.id;
        Ok(match (ty.category, ty.logical()) {
            (Category::Record, _) => parts.iter().any(Option::is_some).then_some(Self::Record(parts)),
            (Category::Array | Category::Range | Category::Multirange, _) => {
                parts.pop().flatten().map(|part| Self::Elements(Box::new(part)))
            }
            (_, Type::Decimal { scale, .. }) => scale.map(Self::Scale),
            (_, Type::Float { .. }) => Some(Self::Float4),
            (_, Type::Double { .. }) => Some(Self::Float8),
            (_, Type::Text(text)) => {
                text.max_chars.map(|most| Self::Chars { most, padded: text.padded }).or(text.max_bytes.map(Self::Bytes))
            }
            (_, Type::Date(_)) => Some(Self::Date),
            (_, Type::Interval { digits }) => match FIELDS.iter().rposition(|(_, bit)| modifier >> (16 + bit) & 1 == 1)
            {
                Some(finest) if finest < FIELDS.len() - 1 => Some(Self::Field(finest)),
                _ => Some(Self::SecondDigits(digits)),
            },
            _ => match oid {
                oid::TIME | oid::TIMETZ | oid::TIMESTAMP | oid::TIMESTAMPTZ => {
                    Some(Self::SecondDigits(second_digits(modifier)))
                }
                oid::JSONB => Some(Self::UniqueKeys),
                oid::CHAR => Some(Self::Bytes(1)),
                _ => None,
            },
        })
    }

    /// Returns why the server would not keep `text` whole. The server itself refuses text that it cannot parse at all.
    pub fn violation(&self, text: &str) -> Option<&'static str> {
        let (fits, reason) = match self {
            Self::Elements(limit) => {
                return split(text, Container::ArrayOrRange).iter().find_map(|element| limit.violation(element));
            }
            Self::Record(limits) => {
                return split(text, Container::Record)
                    .iter()
                    .zip(limits)
                    .find_map(|(field, limit)| limit.as_ref()?.violation(field));
            }
            Self::Scale(scale) => {
                let (digits, exponent) = significant(text);
                (digits.is_empty() || exponent >= -i64::from(*scale), "a number would be rounded")
            }
            Self::Float4 => (round_trips::<f32>(text), "a number would be rounded"),
            Self::Float8 => (round_trips::<f64>(text), "a number would be rounded"),
            Self::Chars { most, padded } => {
                let kept = if *padded { text.trim_end_matches(' ') } else { text };
                (kept.chars().count() as u64 <= *most, "a text is too long")
            }
            Self::Bytes(most) => (text.len() as u64 <= *most, "a text is too long"),
            Self::Date => (clock_fields(text).all(|field| !is_nonzero(field)), "a time of day would be dropped"),
            Self::SecondDigits(digits) => (fraction_digits(text) <= (*digits).into(), "a time would be rounded"),
            Self::Field(finest) => (finest_field(text) <= *finest, "an interval would lose its smaller fields"),
            Self::UniqueKeys => (!repeats_a_key(text), "jsonb would keep only the last of two equal keys"),
        };
        (!fits).then_some(reason)
    }
}

#[derive(PartialEq)]
enum Container {
    ArrayOrRange,
    Record,
}

/// Returns the fields of a record, or the innermost elements of an array or range, without their quotes.
fn split(text: &str, container: Container) -> Vec<String> {
    let nested = container == Container::ArrayOrRange;
    let mut text = text.trim();
    if !nested {
        text = text.trim_start_matches('(').strip_suffix(')').unwrap_or(text);
    } else if text.starts_with('[')
        && let Some((_bounds, elements)) = text.split_once("]={")
    {
        text = elements;
    }
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut quoted = false;
    // This is the length of `part` without the unquoted spaces at its end.
    let mut trimmed_len = 0;
    let mut chars = text.chars().chain([',']).peekable();
    while let Some(char) = chars.next() {
        match char {
            '\\' => part.extend(chars.next()),
            '"' if quoted && chars.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => quoted = !quoted,
            ',' if !quoted => {
                part.truncate(trimmed_len);
                let finished = std::mem::take(&mut part);
                if !(nested && finished == "NULL") {
                    parts.push(finished);
                }
            }
            '{' | '}' | '[' | ']' | '(' | ')' if nested && !quoted => continue,
            ' ' if nested && !quoted => {
                if !part.is_empty() {
                    part.push(' ');
                }
                continue;
            }
            _ => part.push(char),
        }
        trimmed_len = part.len();
    }
    parts
}

fn is_nonzero(digits: &str) -> bool {
    digits.contains(|char| matches!(char, '1'..='9'))
}

/// Whether the nearest float gives the same digits back.
fn round_trips<F: std::str::FromStr + std::fmt::LowerExp>(text: &str) -> bool {
    let given = significant(text);
    let Ok(float) = text.trim().parse::<F>() else { return true };
    let Some(decimals) = given.0.len().checked_sub(1) else { return true };
    significant(&format!("{float:e}")) == given || significant(&format!("{float:.0$e}", decimals.min(800))) == given
}

/// Returns the hours, minutes and seconds of the first time of day in `text`.
fn clock_fields(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', 'T', '+', '-']).find(|word| word.contains(':')).into_iter().flat_map(|word| word.split(':'))
}

fn fraction_digits(text: &str) -> usize {
    let digits = |rest: &str| {
        rest.split(|char: char| !char.is_ascii_digit()).next().map_or(0, |digits| digits.trim_end_matches('0').len())
    };
    text.split('.').skip(1).map(digits).max().unwrap_or(0)
}

/// A notation other than the server's own counts as having seconds.
fn finest_field(text: &str) -> usize {
    let mut finest = 0;
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        let field = if word.contains(':') {
            word.split(':').zip(3..).filter(|(digits, _)| is_nonzero(digits)).last().map_or(0, |(_, field)| field)
        } else {
            let unit = words.next().unwrap_or_default();
            match FIELDS.iter().position(|(name, _)| unit.starts_with(name)) {
                Some(field) if !word.contains('.') => field,
                _ => FIELDS.len() - 1,
            }
        };
        finest = finest.max(field);
    }
    finest
}

fn repeats_a_key(json: &str) -> bool {
    let mut keys = HashSet::new();
    let mut open = Vec::new();
    let mut string = "";
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'{' => open.push(at),
            b'}' => drop(open.pop()),
            b'"' => {
                let mut escaped = false;
                let closes = |(_, byte): &(usize, u8)| {
                    let plain = !escaped;
                    escaped = plain && *byte == b'\\';
                    plain && *byte == b'"'
                };
                string = bytes.find(closes).map_or("", |(end, _)| &json[at..=end]);
            }
            b':' => {
                let unescaped = string.contains('\\').then(|| serde_json::from_str::<String>(string).ok()).flatten();
                let key = unescaped.map_or(std::borrow::Cow::Borrowed(string), |key| format!("\"{key}\"").into());
                if !keys.insert((open.last().copied(), key)) {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}
