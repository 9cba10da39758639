//! Reads a value from the text that the log has, to what a binary read of it gives.

use super::super::codec::Codec;
use crate::value::{Interval, Type, Value};

#[derive(Default)]
pub struct Scratch {
    text: String,
    bytes: Vec<u8>,
}

/// Returns `None` if the text is malformed, or beyond what a [`Value`] holds.
#[inline]
pub fn parse<'a>(codec: Codec, ty: &Type, text: &'a [u8], scratch: &'a mut Scratch) -> Option<Value<'a>> {
    let text = str::from_utf8(text).ok()?;
    Some(match codec {
        Codec::Bool => Value::Bool(text == "t"),
        Codec::Int2 | Codec::Int4 | Codec::Int8 | Codec::Oid => Value::Int(text.parse().ok()?),
        Codec::Float4 => Value::Float(text.parse().ok()?),
        Codec::Float8 => Value::Double(text.parse().ok()?),
        Codec::Numeric => Value::Decimal(text),
        Codec::Money => Value::Decimal(money(text, ty, &mut scratch.text)?),
        Codec::Text | Codec::Jsonb | Codec::Uuid | Codec::Other => Value::Text(text),
        Codec::Padded => Value::Text(text.trim_end_matches(' ')),
        Codec::Bytes => {
            let digits = text.strip_prefix("\\x")?;
            scratch.bytes.resize(digits.len() / 2, 0);
            hex::decode_to_slice(digits, &mut scratch.bytes).ok()?;
            Value::Bytes(&scratch.bytes)
        }
        Codec::Bits(_) => {
            let number = u64::from_str_radix(text, 2).ok()?;
            i64::try_from(number).map(Value::Int).unwrap_or_else(|_| {
                scratch.text = number.to_string();
                Value::Decimal(&scratch.text)
            })
        }
        Codec::Date | Codec::Time | Codec::Timestamp | Codec::Timestamptz => {
            Value::parse(text, ty, &mut scratch.text).ok()?
        }
        Codec::Interval => Interval::parse(text).and_then(Interval::span).map_or(Value::Text(text), Value::Time),
    })
}

/// Each locale has its own symbols, but all write every digit of the scale, and a minus or brackets for a debt.
fn money<'a>(text: &str, ty: &Type, out: &'a mut String) -> Option<&'a str> {
    let Type::Decimal { scale: Some(scale), .. } = ty else { return None };
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let (whole, places) = digits.split_at(digits.len().checked_sub(usize::try_from(*scale).ok()?)?);
    let (sign, point) = (if text.contains(['-', '(']) { "-" } else { "" }, if places.is_empty() { "" } else { "." });
    *out = [sign, whole, point, places].concat();
    Some(out)
}
