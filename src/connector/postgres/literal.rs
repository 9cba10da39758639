//! Values as text that the server reads the same way whatever the session's settings.

use std::fmt::Write;

use super::codec::Codec;
use super::decode::decode;
use super::dialect::DIALECT;
use super::encode::bit_string;
use super::temporal::{write_clock, write_date_time};
use super::types::{is_built_in, native_names};
use crate::connector::TablePath;
use crate::error::{Error, Result};
use crate::value::calendar::MICROS_PER_DAY;
use crate::value::{Column, Value};

/// PostgreSQL 11 reads a `real` as a double first. This is the only float whose shortest text then gives its neighbour.
const ROUNDED_TWICE: f32 = 7.038531e-26;

pub fn quote(text: &str) -> String {
    let quoted = DIALECT.quote_text(text);
    if text.contains('\\') { format!("E{}", quoted.replace('\\', "\\\\")) } else { quoted }
}

/// Returns an expression for a table's oid.
pub fn regclass(path: &TablePath) -> String {
    format!("{}::regclass", quote(&path.quoted(&DIALECT)))
}

/// Returns the column names `c0, c1, …`.
pub fn column_aliases(width: usize) -> String {
    (0..width).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ")
}

/// A string with no type takes that of the column it is compared with, and with it the column's collation and index.
pub fn literal(value: Value<'_>, column: &Column) -> Result<String> {
    if value.is_null() {
        return Ok("NULL".to_owned());
    }
    let codec = Codec::of(column);
    let mut text = String::new();
    if write_value(codec, value, &mut text).is_none() || text.contains('\0') {
        return Err(Error::failed(format_args!(
            "column {}: the value cannot be written as a PostgreSQL literal",
            column.name
        )));
    }
    let base = native_names(column).base;
    Ok(match (codec, value) {
        (Codec::Money, _) => format!("{}::numeric::money", quote(&text)),
        (Codec::Int2 | Codec::Int4 | Codec::Int8 | Codec::Numeric, Value::Int(_)) => text,
        (Codec::Int2 | Codec::Int4 | Codec::Int8, Value::Decimal(_)) => format!("{}::numeric", quote(&text)),
        // A record's fields are not known from the comparison alone.
        (Codec::Other, _) if !base.is_empty() && !is_built_in(base) => format!("{}::{base}", quote(&text)),
        _ => quote(&text),
    })
}

/// Returns `None` if the server has no text for the value.
pub fn write_value(codec: Codec, value: Value<'_>, out: &mut String) -> Option<()> {
    match (codec, value) {
        (_, Value::Null | Value::ZeroDate(_)) => return None,
        (_, Value::Wire(bytes)) => return write_value(codec, decode(codec, bytes, &mut String::new())?, out),
        (Codec::Bits(count), _) => write!(out, "{:01$b}", bit_string(value)?, count.into()).ok()?,
        (_, Value::Bool(v)) => out.push(if v { 't' } else { 'f' }),
        (_, Value::Int(v)) => out.push_str(itoa::Buffer::new().format(v)),
        (Codec::Float4, Value::Float(v)) if v.abs() == ROUNDED_TWICE => write!(out, "{:e}", f64::from(v)).ok()?,
        (_, Value::Float(v)) => write!(out, "{v:e}").ok()?,
        (_, Value::Double(v)) => write!(out, "{v:e}").ok()?,
        (_, Value::Decimal(v) | Value::Text(v)) => out.push_str(v),
        (_, Value::Bytes(v)) => {
            out.push_str("\\x");
            out.extend(v.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|n| char::from_digit(n.into(), 16)));
        }
        (_, Value::Date(i32::MAX) | Value::DateTime(i64::MAX) | Value::Instant(i64::MAX)) => out.push_str("infinity"),
        (_, Value::Date(i32::MIN) | Value::DateTime(i64::MIN) | Value::Instant(i64::MIN)) => out.push_str("-infinity"),
        (_, Value::Date(days)) => write_date_time(days.into(), None, "", out),
        (_, Value::DateTime(v) | Value::Instant(v)) => {
            let zone = if matches!(value, Value::Instant(_)) { "+00" } else { "" };
            write_date_time(v.div_euclid(MICROS_PER_DAY), Some(v.rem_euclid(MICROS_PER_DAY)), zone, out);
        }
        (_, Value::Time(nanos)) => write_clock(nanos.into(), out),
    }
    Some(())
}
