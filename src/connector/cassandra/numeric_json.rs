//! Collections as the JSON that Java programs exchange: numbers bare, dates as milliseconds, times as nanoseconds,
//! bytes as Base64, and no member for a NULL field.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scalar;
use super::types::Scalar;
use crate::value::Value;

const MILLIS_PER_DAY: i64 = 86_400_000;

/// Returns the JSON for a value that this notation spells in its own way.
pub fn spell(value: Value<'_>) -> Option<String> {
    Some(match value {
        Value::Decimal(digits) => digits.to_owned(),
        Value::Instant(micros) => (micros / 1000).to_string(),
        Value::Date(days) => (i64::from(days) * MILLIS_PER_DAY).to_string(),
        Value::Time(nanos) => nanos.to_string(),
        Value::Bytes(bytes) => format!("\"{}\"", BASE64_STANDARD.encode(bytes)),
        _ => return None,
    })
}

/// Appends the cell for a scalar's text. Returns `None` if the text is not in this notation.
pub fn encode(ty: &Scalar, text: &str, out: &mut Vec<u8>) -> Option<Result<(), String>> {
    let number = || text.parse::<i64>().ok();
    let value = match ty {
        Scalar::Blob => return Some(scalar::encode(ty, Value::Bytes(&BASE64_STANDARD.decode(text).ok()?), out)),
        Scalar::Timestamp => Value::Instant(number()?.checked_mul(1000)?),
        Scalar::Date => Value::Date(number()?.div_euclid(MILLIS_PER_DAY).try_into().ok()?),
        Scalar::Time => Value::Time(number()?),
        _ => return None,
    };
    Some(scalar::encode(ty, value, out))
}
