//! Writes a value as plain text, and reads it back.

use super::digits::{NOT_A_NUMBER, plain, write_shortest};
use super::fit::{self, Fit};
use super::moment::{Moment, parse_time, write_time};
use super::{Interval, Reason, Type, Value};

impl<'a> Value<'a> {
    /// Appends the value's plain text, which [`Value::parse`] reads back: the shortest digits that give the same
    /// float, ISO dates with a space, `+00:00` after an instant, `0x` and hex for bytes, nothing for NULL.
    pub fn write_text(self, out: &mut String) {
        match self {
            Value::Null => {}
            Value::Bool(bool) => out.push_str(if bool { "true" } else { "false" }),
            Value::Int(int) => out.push_str(itoa::Buffer::new().format(int)),
            Value::Float(float) => write_shortest(float, out),
            Value::Double(double) => write_shortest(double, out),
            Value::Decimal(text) | Value::Text(text) | Value::ZeroDate(text) => out.push_str(text),
            Value::Bytes(bytes) | Value::Wire(bytes) => {
                out.push_str("0x");
                let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                out.extend(nibbles.map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)])));
            }
            Value::Date(days) => Moment::of_days(days).write_date(out),
            Value::Time(nanos) => write_time(nanos, out),
            Value::DateTime(micros) | Value::Instant(micros @ (i64::MIN | i64::MAX)) => {
                Moment::of_micros(micros).write_timestamp(out);
            }
            Value::Instant(micros) => {
                Moment::of_micros(micros).write_timestamp(out);
                out.push_str("+00:00");
            }
        }
    }

    pub fn to_text(self) -> String {
        let mut text = String::new();
        self.write_text(&mut text);
        text
    }

    /// Reads `text` as the variant that carries values of `ty`, without checking the type's limits.
    /// Understands PostgreSQL's output too (`t`, `infinity`, ` BC`, offsets such as `+05:30`).
    /// Hex is an error, since `scratch` cannot hold bytes: [`Value::parse_bytes`] reads it.
    pub fn parse(text: &'a str, ty: &Type, scratch: &'a mut String) -> Result<Value<'a>, String> {
        parse(text, ty, scratch).map_err(|why| format!("cannot read {}: {why}", Value::Text(text).excerpt()))
    }

    /// Reads `0x` or `\x` and hex digits. Text without either prefix stands for its own bytes.
    pub fn parse_bytes(text: &'a str, scratch: &'a mut Vec<u8>) -> Result<Value<'a>, String> {
        let Some(hex) = hex_digits(text) else { return Ok(Value::Bytes(text.as_bytes())) };
        scratch.resize(hex.len() / 2, 0);
        hex::decode_to_slice(hex, scratch).map_err(|_| "it starts as hex, but is not pairs of hex digits")?;
        Ok(Value::Bytes(scratch))
    }
}

pub fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("\\x"))
}

pub fn parse_bool(text: &str) -> Option<bool> {
    let is = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is(["1", "t", "true"]) {
        Some(true)
    } else if is(["0", "f", "false"]) {
        Some(false)
    } else {
        None
    }
}

fn parse<'a>(text: &'a str, ty: &Type, scratch: &'a mut String) -> Result<Value<'a>, Reason> {
    Ok(match ty {
        Type::Bool => Value::Bool(parse_bool(text).ok_or("it is not true, false, 1 or 0")?),
        Type::Int { .. } | Type::Year | Type::Bits(_) => match text.parse() {
            Ok(int) => Value::Int(int),
            Err(_) => {
                let int = fit::whole_number(Value::Text(text), fit::Rounding::Refused, &mut fit::Scratch::default())?;
                scratch.clear();
                scratch.push_str(itoa::Buffer::new().format(int));
                int.try_into().map_or(Value::Decimal(scratch), Value::Int)
            }
        },
        Type::Float { .. } => Value::Float(text.parse().map_err(|_| NOT_A_NUMBER)?),
        Type::Double { .. } => Value::Double(text.parse().map_err(|_| NOT_A_NUMBER)?),
        Type::Decimal { .. } => Value::Decimal(plain(Value::Text(text), scratch)?),
        Type::Bytes { .. } if hex_digits(text).is_some() => return Err("hex is not read here".into()),
        Type::Bytes { .. } => Value::Bytes(text.as_bytes()),
        Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. } => {
            match fit::moment_to_value(Moment::parse_strictly(text)?, ty, scratch)? {
                Fit::Scalar(value) => value,
                _ => Value::ZeroDate(scratch),
            }
        }
        Type::Time { .. } => Value::Time(parse_time(text)?.try_into().map_err(|_| "it is too long a time")?),
        Type::Interval { .. } => Interval::parse(text).and_then(Interval::span).map_or(Value::Text(text), Value::Time),
        Type::Uuid => {
            fit::write_uuid(Value::Text(text), scratch)?;
            Value::Text(scratch)
        }
        Type::Text(_) | Type::Json | Type::Enum(_) | Type::Set(_) | Type::Other | Type::Dynamic(_) => Value::Text(text),
    })
}
