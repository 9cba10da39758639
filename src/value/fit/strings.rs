//! Converts values into text, bytes, JSON, UUIDs and labels.

use uuid::Uuid;

use super::{Converter, Fit, FitResult, Scratch, Source};
use crate::value::digits::is_numeral;
use crate::value::text::hex_digits;
use crate::value::{Charset, JsonStore, Reason, TextType, Value, json};

/// What Windows-1252 has at bytes 0x80 to 0x9F.
const LATIN1_EXTRAS: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

/// Converts any value into text, which `check` must accept.
pub fn text(value: Value<'_>, scratch: &mut Scratch, check: impl FnOnce(&str) -> Result<(), Reason>) -> FitResult {
    let fit = match value {
        Value::Text(text) => return check(text).map(|()| Fit::Same),
        Value::Bytes(bytes) => scratch.text_of(Value::Text(utf8(bytes)?)),
        _ => scratch.text_of(value),
    };
    check(&scratch.text).map(|()| fit)
}

fn utf8(bytes: &[u8]) -> Result<&str, Reason> {
    Ok(str::from_utf8(bytes).map_err(|_| "its bytes are not UTF-8 text")?)
}

#[inline]
pub fn check_text(text: &str, limits: &TextType) -> Result<(), Reason> {
    if !limits.allows_nul && memchr::memchr(0, text.as_bytes()).is_some() {
        return Err("the column cannot hold a NUL character".into());
    }
    if limits.padded && text.ends_with(' ') {
        return Err("the column pads with spaces, so the trailing space would be lost".into());
    }
    if !matches!(limits.charset, Charset::Unicode | Charset::ServerChecked) && !text.is_ascii() {
        check_charset(text, limits.charset)?;
    }
    let len = text.len() as u64;
    if limits.max_chars.is_some_and(|max| len > max) || limits.max_bytes.is_some_and(|max| len > max) {
        return check_length(text, limits);
    }
    Ok(())
}

fn check_charset(text: &str, charset: Charset) -> Result<(), Reason> {
    let fits = |char: char| match charset {
        Charset::Unicode | Charset::ServerChecked => true,
        Charset::Bmp => char <= '\u{ffff}',
        Charset::Latin1 => matches!(char, '\0'..='\u{7f}' | '\u{a0}'..='\u{ff}') || LATIN1_EXTRAS.contains(char),
        Charset::Ascii => char.is_ascii(),
    };
    match text.chars().find(|char| !fits(*char)) {
        Some(char) => Err(format!("the column's character set has no U+{:04X}", u32::from(char)).into()),
        None => Ok(()),
    }
}

fn check_length(text: &str, limits: &TextType) -> Result<(), Reason> {
    let chars = text.chars().count() as u64;
    // In a character set that only the server knows, a character takes at least one byte.
    let bytes = if matches!(limits.charset, Charset::Unicode | Charset::Bmp) { text.len() as u64 } else { chars };
    match (limits.max_chars, limits.max_bytes) {
        (Some(max), _) if chars > max => Err(too_long(chars, "characters", max)),
        (_, Some(max)) if bytes > max => Err(too_long(bytes, "bytes", max)),
        _ => Ok(()),
    }
}

fn too_long(len: u64, unit: &str, max: u64) -> Reason {
    format!("it is too long: {len} {unit}, and the column holds {max}").into()
}

pub fn label(text: &str, labels: &[String]) -> Result<usize, Reason> {
    Ok(labels.iter().position(|label| label == text).ok_or("the column has no such label")?)
}

pub fn set(value: Value<'_>, labels: &[String], scratch: &mut Scratch) -> FitResult {
    let mut members = 0_u128;
    text(value, scratch, |text| {
        if text.is_empty() {
            return Ok(());
        }
        for member in text.split(',') {
            let bit = 1_u128.checked_shl(label(member, labels)? as u32).ok_or("the set has too many labels")?;
            if members & bit != 0 {
                return Err("a set holds each label once".into());
            }
            members |= bit;
        }
        Ok(())
    })?;
    scratch.text.clear();
    for (_, label) in labels.iter().take(128).enumerate().filter(|(index, _)| members >> index & 1 == 1) {
        scratch.text.extend([label, ","]);
    }
    scratch.text.pop();
    Ok(Fit::Text)
}

fn parse_uuid(value: Value<'_>) -> Result<Uuid, Reason> {
    let uuid = match value {
        Value::Text(text) => Uuid::try_parse(text).ok(),
        Value::Bytes(bytes) => Uuid::from_slice(bytes).or_else(|_| Uuid::try_parse_ascii(bytes)).ok(),
        _ => None,
    };
    Ok(uuid.ok_or("it is not a UUID")?)
}

/// Replaces `out` with the UUID's usual text.
pub fn write_uuid(value: Value<'_>, out: &mut String) -> Result<(), Reason> {
    out.clear();
    out.push_str(parse_uuid(value)?.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
    Ok(())
}

impl Converter {
    pub(super) fn bytes(
        &self,
        value: Value<'_>,
        max_len: Option<u64>,
        fixed: bool,
        scratch: &mut Scratch,
    ) -> FitResult {
        let fit = if matches!(value, Value::Bytes(_)) { Fit::Same } else { Fit::Bytes };
        match value {
            Value::Bytes(_) => {}
            Value::Text(_) if self.source == Source::Uuid && max_len == Some(16) => {
                parse_uuid(value)?.as_bytes()[..].clone_into(&mut scratch.bytes);
            }
            Value::Text(text) if self.source == Source::File && hex_digits(text).is_some() => {
                Value::parse_bytes(text, &mut scratch.bytes)?;
            }
            Value::Text(text) => text.as_bytes().clone_into(&mut scratch.bytes),
            _ => return Err("only bytes and text go into a binary column".into()),
        }
        let len = if let Value::Bytes(bytes) = value { bytes.len() } else { scratch.bytes.len() } as u64;
        match max_len {
            Some(max) if len > max => Err(too_long(len, "bytes", max)),
            Some(max) if fixed && len < max => Err(format!("the column would pad its {len} bytes to {max}").into()),
            _ => Ok(fit),
        }
    }

    /// A file may spell an array as JSON or in the column's own notation. No array in that notation is a JSON array.
    pub(super) fn other(&self, value: Value<'_>, scratch: &mut Scratch) -> FitResult {
        match (value, &self.array_builder) {
            (Value::Text(text), Some(builder)) if self.source == Source::Json || json::is_array(text) => {
                scratch.text.clear();
                builder.write(text, &mut scratch.text).map(|()| Fit::Text)
            }
            _ => text(value, scratch, |_| Ok(())),
        }
    }

    pub(super) fn stored_json(&self, value: Value<'_>, scratch: &mut Scratch) -> FitResult {
        let fit = self.json(value, scratch)?;
        if let (JsonStore::TreeOfDoubles, Value::Text(text)) = (self.json, fit.value(value, scratch)) {
            json::check_tree(text, self.leniency.round)?;
        }
        Ok(fit)
    }

    fn json(&self, value: Value<'_>, scratch: &mut Scratch) -> FitResult {
        match (value, self.source) {
            (Value::Text(_), Source::Json) => return Ok(Fit::Same),
            (Value::Text(_), Source::File | Source::Text | Source::Dynamic) | (Value::Bytes(_), _) => {
                return text(value, scratch, json::check);
            }
            (Value::Text(text), _) if let Some(array) = &self.source_array => {
                scratch.text.clear();
                return array.write_json(text, &mut scratch.text).map(|()| Fit::Text);
            }
            (Value::Text(text), Source::Other) if json::check(text).is_ok() => return Ok(Fit::Same),
            (Value::Bool(_), _) => return Ok(scratch.text_of(value)),
            (Value::Int(_) | Value::Float(_) | Value::Double(_) | Value::Decimal(_), _) => {
                let fit = scratch.text_of(value);
                return if is_numeral(&scratch.text) { Ok(fit) } else { Err("JSON holds only finite numbers".into()) };
            }
            _ => {}
        }
        scratch.work.clear();
        value.write_text(&mut scratch.work);
        scratch.text.clear();
        json::quote(&scratch.work, &mut scratch.text);
        Ok(Fit::Text)
    }
}
