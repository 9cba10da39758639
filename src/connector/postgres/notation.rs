//! Values as text that the server reads the same way whatever the session's settings.

use std::fmt::Write;

use super::DIALECT;
use super::codec::Codec;
use super::decode::decode;
use super::encode::bit_string;
use super::types::{is_built_in, native_names};
use crate::connector::TablePath;
use crate::error::{Error, Result};
use crate::value::calendar::{MICROS_PER_DAY, NANOS_PER_SECOND, date_from_days};
use crate::value::{Column, Value};

pub fn quote(text: &str) -> String {
    let quoted = DIALECT.quote_text(text);
    if text.contains('\\') { format!("E{}", quoted.replace('\\', "\\\\")) } else { quoted }
}

/// An expression for a table's oid.
pub fn regclass(path: &TablePath) -> String {
    format!("{}::regclass", quote(&path.quoted(&DIALECT)))
}

/// A string with no type takes that of the column it is compared with, and with it the column's collation and index.
pub fn literal(value: Value<'_>, column: &Column) -> Result<String> {
    if value.is_null() {
        return Ok("NULL".to_owned());
    }
    let (codec, mut text) = (Codec::of(column), String::new());
    if write_value(codec, value, &mut text).is_none() || text.contains('\0') {
        return Err(Error::failed(format_args!("column {}: the server has no way to write this value", column.name)));
    }
    let base = native_names(column).1;
    Ok(match (codec, value) {
        (Codec::Money, _) => format!("{}::numeric::money", quote(&text)),
        (Codec::Int2 | Codec::Int4 | Codec::Int8 | Codec::Numeric, Value::Int(_)) => text,
        (Codec::Int2 | Codec::Int4 | Codec::Int8, Value::Decimal(_)) => format!("{}::numeric", quote(&text)),
        // A record's fields are not known from the comparison alone.
        (Codec::Other, _) if !base.is_empty() && !is_built_in(base) => format!("{}::{base}", quote(&text)),
        _ => quote(&text),
    })
}

/// `None` is a value that the server has no text for.
pub fn write_value(codec: Codec, value: Value<'_>, out: &mut String) -> Option<()> {
    match (codec, value) {
        (_, Value::Null | Value::ZeroDate(_)) => return None,
        (_, Value::Wire(bytes)) => return write_value(codec, decode(codec, bytes, &mut String::new())?, out),
        (Codec::Bits(count), _) => write!(out, "{:01$b}", bit_string(value)?, count.into()).ok()?,
        (_, Value::Bool(v)) => out.push(if v { 't' } else { 'f' }),
        (_, Value::Int(v)) => out.push_str(itoa::Buffer::new().format(v)),
        (_, Value::Float(v)) => write!(out, "{v:e}").ok()?,
        (_, Value::Double(v)) => write!(out, "{v:e}").ok()?,
        (_, Value::Decimal(v) | Value::Text(v)) => out.push_str(v),
        (_, Value::Bytes(v)) => {
            out.push_str("\\x");
            out.extend(v.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|n| char::from_digit(n.into(), 16)));
        }
        (_, Value::Date(i32::MAX) | Value::DateTime(i64::MAX) | Value::Instant(i64::MAX)) => out.push_str("infinity"),
        (_, Value::Date(i32::MIN) | Value::DateTime(i64::MIN) | Value::Instant(i64::MIN)) => out.push_str("-infinity"),
        (_, Value::Date(days)) => write_moment(days.into(), None, "", out),
        (_, Value::DateTime(v) | Value::Instant(v)) => {
            let zone = if matches!(value, Value::Instant(_)) { "+00" } else { "" };
            write_moment(v.div_euclid(MICROS_PER_DAY), Some(v.rem_euclid(MICROS_PER_DAY)), zone, out);
        }
        (_, Value::Time(nanos)) => write_clock(nanos.into(), out),
    }
    Some(())
}

fn write_moment(days: i64, micros: Option<i64>, zone: &str, out: &mut String) {
    let (year, month, day) = date_from_days(days);
    let _ = write!(out, "{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year });
    if let Some(micros) = micros {
        out.push(' ');
        write_clock(i128::from(micros) * 1000, out);
    }
    out.push_str(zone);
    if year <= 0 {
        out.push_str(" BC");
    }
}

fn write_clock(nanos: i128, out: &mut String) {
    let sign = if nanos < 0 { "-" } else { "" };
    let (seconds, fraction) = (nanos.abs() / i128::from(NANOS_PER_SECOND), nanos.abs() % i128::from(NANOS_PER_SECOND));
    let _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction > 0 {
        let _ = write!(out, ".{fraction:09}");
        out.truncate(out.trim_end_matches('0').len());
    }
}

/// In the server's default style, where a field that follows a negative one always has a sign.
pub fn write_interval(months: i32, days: i32, micros: i64, out: &mut String) {
    match (months, days, micros) {
        (i32::MAX, i32::MAX, i64::MAX) => return out.push_str("infinity"),
        (i32::MIN, i32::MIN, i64::MIN) => return out.push_str("-infinity"),
        _ => {}
    }
    let mut after_negative = false;
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            let (sign, plural) =
                (if after_negative && count > 0 { "+" } else { "" }, if count == 1 { "" } else { "s" });
            let _ = write!(out, "{sign}{count} {unit}{plural} ");
            after_negative = count < 0;
        }
    }
    if micros == 0 {
        return out.truncate(out.trim_end().len());
    }
    if after_negative && micros > 0 {
        out.push('+');
    }
    write_clock(i128::from(micros) * 1000, out);
}
