//! Literals that compare with a column in the order of its index.

use super::temporal::{DateTimeParts, is_all_zeros, time_text};
use super::types;
use super::zone::ZoneCache;
use crate::error::{Error, Result};
use crate::syntax::Dialect;
use crate::value::calendar::MICROS_PER_SECOND;
use crate::value::{Column, Type, Value};

pub fn literal(value: Value<'_>, column: &Column, dialect: &Dialect, zones: &ZoneCache) -> Result<String> {
    let scratch = &mut String::new();
    let bad_key = |why: &str| Error::failed(format_args!("column {} cannot be used as a key: {why}", column.name));
    let is_number = |text: &str| text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'));
    Ok(match value {
        Value::Null => "NULL".to_owned(),
        Value::Bool(flag) => u8::from(flag).to_string(),
        Value::Int(number) => number.to_string(),
        // The server compares a FLOAT as the double of the same bits.
        Value::Float(number) if number.is_finite() => format!("{:e}", f64::from(number)),
        Value::Double(number) if number.is_finite() => format!("{number:e}"),
        Value::Decimal(digits) if is_number(digits) => digits.to_owned(),
        Value::Float(_) | Value::Double(_) | Value::Decimal(_) => {
            return Err(bad_key("a value is not a finite number"));
        }
        Value::Text(text) => match &column.ty {
            Type::Enum(labels) => {
                enum_index(text, labels).ok_or_else(|| bad_key("a value is not one of its ENUM or SET labels"))?
            }
            Type::Set(labels) => {
                set_bits(text, labels).ok_or_else(|| bad_key("a value is not one of its ENUM or SET labels"))?
            }
            Type::Other if has_labels(column) => {
                return Err(bad_key("the server's catalog does not show its ENUM or SET labels exactly"));
            }
            _ => text_literal(text, dialect),
        },
        Value::Bytes(bytes) | Value::Wire(bytes) => format!("X'{}'", hex::encode(bytes)),
        Value::Date(days) => format!("'{}'", DateTimeParts::from_days(days.into()).text(None, scratch)),
        Value::Time(nanos) => format!("TIME'{}'", time_text(nanos / 1000, 0, scratch)),
        Value::DateTime(micros) => format!("'{}'", DateTimeParts::from_micros(micros).text(Some(0), scratch)),
        // A literal is a wall clock. In a repeated hour, an index and a scan would select different rows by it.
        Value::Instant(micros) if zones.any_repeats(micros) => {
            let why = format!("{} is in an hour that the session's time zone repeats", value.to_text());
            return Err(bad_key(&why).with_hint("set the link's time_zone to '+00:00'"));
        }
        Value::Instant(micros) => {
            let seconds = micros.div_euclid(MICROS_PER_SECOND);
            let fraction = micros.rem_euclid(MICROS_PER_SECOND);
            let moment = format!("FROM_UNIXTIME({seconds}.{fraction:06})");
            // A server whose timestamps end in 2038 gives NULL for a later one, which is after all that it holds.
            if seconds > i32::MAX.into() {
                format!("COALESCE({moment}, TIMESTAMP'9999-01-01 00:00:00')")
            } else {
                moment
            }
        }
        // NO_ZERO_DATE does not refuse a zero date that is written as a number.
        Value::ZeroDate(text) if is_all_zeros(text) => "0".to_owned(),
        // The user's sql_mode may refuse such a date as text. As a number it can be rounded, or taken for another date.
        Value::ZeroDate(text) => {
            return Err(
                bad_key(&format!("{text} is not a valid date")).with_hint("exclude such rows in the WHERE clause")
            );
        }
    })
}

/// A bare literal takes the collation and character set of the column that it meets.
fn text_literal(text: &str, dialect: &Dialect) -> String {
    if text.is_empty() || text.contains(char::is_control) {
        format!("_utf8mb4 X'{}'", hex::encode(text))
    } else {
        dialect.quote_text(text)
    }
}

fn has_labels(column: &Column) -> bool {
    column.native.as_ref().is_some_and(|native| matches!(types::base(&native.name), "enum" | "set"))
}

/// Labels sort by number, but compare with text alphabetically. 0 is the empty value that lax modes store.
fn enum_index(text: &str, labels: &[String]) -> Option<String> {
    let index = labels.iter().position(|label| label == text).map(|index| index + 1);
    index.or(text.is_empty().then_some(0)).map(|index| index.to_string())
}

fn set_bits(text: &str, labels: &[String]) -> Option<String> {
    let bit = |member: &str| 1_u64.checked_shl(labels.iter().position(|label| label == member)?.try_into().ok()?);
    if text.is_empty() {
        return Some("0".to_owned());
    }
    text.split(',').try_fold(0, |bits, member| Some(bits | bit(member)?)).map(|bits| bits.to_string())
}
