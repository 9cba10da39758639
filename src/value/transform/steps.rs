//! What each step makes of one value. Positions in text count UTF-16 units, from 0.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use sha1::Sha1;

use super::Cell;
use crate::value::digits::{Digits, NOT_A_NUMBER, plain};
use crate::value::locale::{Locale, from_milliseconds, read_with_pattern};
use crate::value::{DateRange, Reason, Type, Value};

#[derive(Clone, Debug)]
pub enum Change {
    Integer,
    Decimal,
    Boolean,
    Bytes,
    Date(Option<String>),
    Substring { start: usize, length: usize },
    Replace { start: usize, length: usize, with: String },
    Pad { left: bool, length: usize, padding: String },
    Digest { md5: bool, upper: bool },
}

impl Change {
    pub fn result(&self) -> Type {
        match self {
            Self::Integer => Type::Decimal { precision: None, scale: Some(0), non_finite: false },
            Self::Decimal => Type::Decimal { precision: None, scale: None, non_finite: true },
            Self::Boolean => Type::Bool,
            Self::Bytes => Type::BYTES,
            Self::Date(_) => Type::DateTime { digits: 6, range: DateRange::ANY },
            _ => Type::TEXT,
        }
    }

    pub(super) fn apply(&self, value: Value<'_>, locale: &Locale) -> Result<Cell<'static>, Reason> {
        match (self, value) {
            (Self::Pad { .. } | Self::Digest { .. }, Value::Null) => {}
            (_, Value::Null) => return Ok(Cell::Plain(Value::Null)),
            (Self::Date(None), Value::Int(milliseconds)) => return from_milliseconds(milliseconds).map(Cell::Plain),
            (Self::Bytes, Value::Bytes(bytes)) => return Ok(Cell::Bytes(bytes.to_vec())),
            _ => {}
        }
        let text = text_of(value, locale)?;
        let units = || text.encode_utf16().collect::<Vec<_>>();
        Ok(match self {
            Self::Integer => {
                let digits = whole_part(&text)?;
                digits.parse().map_or(Cell::Decimal(digits), |int| Cell::Plain(Value::Int(int)))
            }
            Self::Decimal => Cell::Decimal(plain(Value::Text(&text), &mut String::new())?.to_owned()),
            Self::Boolean => {
                Cell::Plain(Value::Bool(text.to_ascii_lowercase().parse().map_err(|_| "it is neither true nor false")?))
            }
            Self::Bytes => Cell::Bytes(text.as_bytes().to_vec()),
            Self::Date(Some(pattern)) => Cell::Plain(read_with_pattern(pattern, &text)?),
            Self::Date(None) => Cell::Plain(locale.read(&text)?),
            Self::Substring { start, length } => from_units(split_around(&units(), *start, *length)?[1])?,
            Self::Replace { start, length, with } => {
                let units = units();
                let [before, _, after] = split_around(&units, *start, *length)?;
                from_units(&[before, &with.encode_utf16().collect::<Vec<_>>(), after].concat())?
            }
            Self::Pad { left, length, padding } => {
                let mut units = units();
                units.truncate(*length);
                let filler: Vec<_> = padding.encode_utf16().cycle().take(length - units.len()).collect();
                from_units(&if *left { [filler, units] } else { [units, filler] }.concat())?
            }
            Self::Digest { md5, upper } => {
                let hash =
                    if *md5 { Md5::digest(text.as_bytes()).to_vec() } else { Sha1::digest(text.as_bytes()).to_vec() };
                Cell::Text(if *upper { hex::encode_upper(hash) } else { hex::encode(hash) })
            }
        })
    }
}

/// A number's digits before its point.
pub fn whole_part(text: &str) -> Result<String, Reason> {
    let mut scratch = String::new();
    let number = plain(Value::Text(text), &mut scratch)?;
    Digits::parse(number).ok_or(NOT_A_NUMBER)?;
    Ok(match number.split('.').next() {
        None | Some("" | "-" | "-0") => "0".to_owned(),
        Some(whole) => whole.to_owned(),
    })
}

/// NULL becomes empty text.
pub(super) fn text_of<'a>(value: Value<'a>, locale: &Locale) -> Result<Cow<'a, str>, Reason> {
    Ok(match value {
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) | Value::Wire(bytes) => {
            str::from_utf8(bytes).map_err(|_| "its bytes are not UTF-8 text; Base64 would keep them")?.into()
        }
        _ => locale.write(value).unwrap_or_else(|| value.to_text()).into(),
    })
}

pub(super) fn as_text(value: Value<'_>, base64: bool, locale: &Locale) -> Result<Cell<'static>, Reason> {
    Ok(Cell::Text(match value {
        Value::Bytes(bytes) if base64 => BASE64_STANDARD.encode(bytes),
        _ => text_of(value, locale)?.into_owned(),
    }))
}

pub(super) fn append_field(
    value: Value<'_>,
    null: &str,
    exact: bool,
    locale: &Locale,
    line: &mut String,
) -> Result<(), Reason> {
    let text = if value.is_null() { null.into() } else { text_of(value, locale)? };
    if exact && text == null && !value.is_null() {
        return Err("it would be read back as NULL".into());
    }
    line.push_str(&text);
    Ok(())
}

/// The units before, in and after a span. A span that passes the end of the text is cut short.
fn split_around(units: &[u16], start: usize, length: usize) -> Result<[&[u16]; 3], Reason> {
    let (before, rest) = units.split_at_checked(start).ok_or_else(|| format!("it ends before position {start}"))?;
    let (within, after) = rest.split_at(length.min(rest.len()));
    Ok([before, within, after])
}

fn from_units(units: &[u16]) -> Result<Cell<'static>, Reason> {
    Ok(Cell::Text(String::from_utf16(units).map_err(|_| "a character would be cut in half")?))
}
