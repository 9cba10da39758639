//! JSON text: checking it, quoting into it, and a form of it that ignores spacing, key order and number notation.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::digits::{Digits, FloatDigits, Real, plain, survives_as_float};
use super::{Reason, Value};

/// Deeper documents compare by their text.
const MAX_DEPTH: usize = 256;

pub fn check(text: &str) -> Result<(), Reason> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("it is not valid JSON ({error})").into()),
    }
}

pub fn is_array(text: &str) -> bool {
    text.trim_ascii_start().starts_with('[') && check(text).is_ok()
}

/// Whether a valid document survives being parsed into a tree, with 64 bits for each number.
pub fn check_tree(text: &str, round: bool) -> Result<(), Reason> {
    const INVALID: &str = "it is not valid JSON";
    let mut scanner = Scanner { rest: text, number: String::new() };
    // This holds the keys of the open objects. A `None` marks the start of each object.
    let mut keys: Vec<Option<Cow<'_, str>>> = Vec::new();
    while let Some(next) = scanner.peek() {
        match next {
            b'"' => {
                let string = scanner.take_string().ok_or(INVALID)?;
                if scanner.rest.trim_start().starts_with(':') {
                    keys.push(Some(unquote(string).ok_or(INVALID)?));
                }
                continue;
            }
            b'{' => keys.push(None),
            b'}' => {
                let start = keys.iter().rposition(Option::is_none).ok_or(INVALID)?;
                keys[start..].sort_unstable();
                if let Some([Some(key), _]) = keys[start..].windows(2).find(|pair| pair[0] == pair[1]) {
                    return Err(format!(
                        "the column would keep only one value of the repeated key {}",
                        Value::Text(key).excerpt()
                    )
                    .into());
                }
                keys.truncate(start);
            }
            b'[' | b']' => {}
            _ => {
                let word = scanner.take_word().ok_or(INVALID)?;
                if !round && !next.is_ascii_alphabetic() && !fits_64_bits(word, &mut scanner.number) {
                    return Err(format!(
                        "the column would round the number {}; round = true allows that",
                        Value::Decimal(word).excerpt()
                    )
                    .into());
                }
                continue;
            }
        }
        scanner.take(1);
    }
    Ok(())
}

fn fits_64_bits(number: &str, buffer: &mut String) -> bool {
    if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return true;
    }
    let Some(digits) = plain(Value::Text(number), buffer).ok().and_then(Digits::parse) else { return false };
    let Ok(double) = number.parse::<f64>() else { return false };
    let is_short = digits.significant() <= f64::SAFE_DIGITS && double.is_normal();
    is_short || survives_as_float::<f64>(number, FloatDigits::Shortest)
}

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut String) {
    if text.bytes().any(|byte| matches!(byte, 0..b' ' | b'"' | b'\\')) {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// The content of a document that is one string.
pub fn unquote(text: &str) -> Option<Cow<'_, str>> {
    let inside = text.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains(['\\', '"']) { serde_json::from_str(text).ok().map(Cow::Owned) } else { Some(inside.into()) }
}

/// Appends a form that two valid documents share exactly when they have the same structure and values.
/// A repeated key is kept, so a document differs from a copy that dropped one.
pub fn write_canonical(text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    if (Scanner { rest: text, number: String::new() }).value(MAX_DEPTH, out).is_none() {
        out.truncate(start);
        out.push(b'?');
        out.extend_from_slice(text.as_bytes());
    }
}

/// As [`write_canonical`], but the order of an array's elements means nothing.
pub fn write_canonical_set(text: &str, out: &mut Vec<u8>) {
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) else { return write_canonical(text, out) };
    let mut forms = vec![Vec::new(); items.len()];
    for (item, form) in items.iter().zip(&mut forms) {
        write_canonical(item.get(), form);
    }
    forms.sort_unstable();
    out.push(b'[');
    out.extend(forms.concat());
    out.push(b']');
}

struct Scanner<'a> {
    rest: &'a str,
    number: String,
}

impl<'a> Scanner<'a> {
    fn take(&mut self, len: usize) -> Option<&'a str> {
        let (token, rest) = self.rest.split_at_checked(len)?;
        self.rest = rest;
        Some(token)
    }

    /// The document is valid, so its commas and colons can be skipped.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        self.rest.bytes().next()
    }

    fn value(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        match self.peek()? {
            b'"' => self.string(out),
            b'[' => {
                out.extend_from_slice(self.take(1)?.as_bytes());
                while self.peek()? != b']' {
                    self.value(depth.checked_sub(1)?, out)?;
                }
                self.take(1).map(|end| out.extend_from_slice(end.as_bytes()))
            }
            b'{' => self.object(depth.checked_sub(1)?, out),
            _ => self.word(out),
        }
    }

    fn object(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        out.extend_from_slice(self.take(1)?.as_bytes());
        let start = out.len();
        let mut members = Vec::new();
        while self.peek()? != b'}' {
            let key = out.len();
            self.string(out)?;
            let value = out.len();
            self.value(depth, out)?;
            members.push((key, value, out.len()));
        }
        members.sort_by(|a, b| out[a.0..a.1].cmp(&out[b.0..b.1]));
        let end = out.len();
        for member in members.iter() {
            out.extend_from_within(member.0..member.2);
        }
        out.drain(start..end);
        self.take(1).map(|end| out.extend_from_slice(end.as_bytes()))
    }

    fn take_string(&mut self) -> Option<&'a str> {
        let mut end = 1;
        loop {
            end += memchr::memchr2(b'"', b'\\', self.rest.as_bytes().get(end..)?)?;
            if self.rest.as_bytes().get(end) == Some(&b'"') {
                return self.take(end + 1);
            }
            end += 2;
        }
    }

    fn take_word(&mut self) -> Option<&'a str> {
        let len = self.rest.find([' ', '\t', '\r', '\n', ',', ']', '}']).unwrap_or(self.rest.len());
        self.take(len).filter(|word| !word.is_empty())
    }

    fn string(&mut self, out: &mut Vec<u8>) -> Option<()> {
        out.push(b'"');
        out.extend_from_slice(unquote(self.take_string()?)?.as_bytes());
        // No UTF-8 text holds this byte.
        out.push(0xff);
        Some(())
    }

    fn word(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let word = self.take_word()?;
        let parts = match plain(Value::Text(word), &mut self.number).ok().and_then(Digits::parse) {
            Some(digits) => [if digits.negative { "-" } else { "+" }, digits.whole, ".", digits.fraction, ";"],
            None => [word, ";", "", "", ""],
        };
        for part in parts.iter() {
            out.extend_from_slice(part.as_bytes());
        }
        Some(())
    }
}
