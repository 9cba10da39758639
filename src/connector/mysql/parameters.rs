//! Encodes rows as the parameters of a prepared statement.

use super::row_buffer::Rows;
use super::temporal::{DateTimeParts, time_text};
use super::wire::{code, push_counted};
use crate::connector::Write;
use crate::error::{Error, Kind, Result};
use crate::value::{Charset, Type, Value};

const SIGNED: [u8; 2] = [code::LONG_LONG, 0];
const UNSIGNED: [u8; 2] = [code::LONG_LONG, 0x80];
const FLOAT: [u8; 2] = [code::FLOAT, 0];
const DOUBLE: [u8; 2] = [code::DOUBLE, 0];
const TEXT: [u8; 2] = [code::VAR_STRING, 0];
const BYTES: [u8; 2] = [code::BLOB, 0];
const TYPES_FOLLOW: u8 = 1;

/// A value as the protocol has it.
enum Parameter<'a> {
    Null,
    Integer(i128),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// Returns the NULL bits, the types and the values.
pub fn for_placeholders(write: &Write, rows: &Rows, is_mariadb: bool) -> Result<[Vec<u8>; 3]> {
    let as_bytes: Vec<_> = write.targets().map(|column| is_mariadb && reads_bytes_as_ascii(&column.ty)).collect();
    let (mut nulls, mut types) = (vec![0; (rows.count * as_bytes.len()).div_ceil(8)], vec![TYPES_FOLLOW]);
    let (mut values, mut scratch) = (Vec::with_capacity(rows.bytes), String::new());
    for (row, number) in rows.iter().zip(rows.first..) {
        for ((value, column), as_bytes) in row.zip(write.targets()).zip(&as_bytes) {
            let parameter = Parameter::new(value, &column.ty, &mut scratch).ok_or_else(|| {
                let why = format!("column {}: {} is out of range", column.name, value.excerpt());
                Error::new(Kind::BadRow, why).in_row(number)
            })?;
            if let Parameter::Null = parameter {
                let index = types.len() / 2;
                nulls[index / 8] |= 1 << (index % 8);
            }
            types.extend(parameter.ty(*as_bytes));
            parameter.push(&mut values);
        }
    }
    Ok([nulls, types, values])
}

/// Returns one type for each column, and then the rows. Returns `None` if a column's values need different types.
pub fn for_bulk(write: &Write, rows: &Rows) -> Option<Vec<u8>> {
    let columns: Vec<_> = write.targets().map(|column| (&column.ty, reads_bytes_as_ascii(&column.ty))).collect();
    let mut types = vec![None; columns.len()];
    let (mut out, mut scratch) = (Vec::with_capacity(rows.bytes), String::new());
    out.resize(columns.len() * 2, 0);
    for row in rows.iter() {
        for ((value, (column, as_bytes)), shared) in row.zip(&columns).zip(&mut types) {
            let parameter = Parameter::new(value, column, &mut scratch)?;
            let is_null = matches!(parameter, Parameter::Null);
            out.push(is_null.into());
            if is_null {
                continue;
            }
            let is_unsigned = matches!(column, Type::Bits(_) | Type::Int { min: 0.., .. });
            let ty = match parameter {
                Parameter::Integer(0..) if is_unsigned => UNSIGNED,
                _ => parameter.ty(*as_bytes),
            };
            *shared = match (shared.unwrap_or(ty), ty) {
                (earlier, _) if earlier == ty => Some(ty),
                // For such a column, bytes only stand for ASCII text.
                (BYTES, TEXT) | (TEXT, BYTES) if *as_bytes && !matches!(parameter, Parameter::Bytes(_)) => Some(TEXT),
                _ => return None,
            };
            parameter.push(&mut out);
        }
    }
    out.splice(..columns.len() * 2, types.into_iter().flat_map(|ty| ty.unwrap_or(TEXT)));
    Some(out)
}

/// MariaDB decodes each text parameter just to count its characters, which takes a tenth of an insert's time. It does
/// not decode bytes, and these columns store the same value for both.
fn reads_bytes_as_ascii(ty: &Type) -> bool {
    match ty {
        Type::Text(text) => text.charset != Charset::ServerChecked,
        _ => matches!(ty, Type::Decimal { .. } | Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. }),
    }
}

/// Returns the text by which the server takes a date or a time.
#[inline]
pub fn temporal_text<'a>(value: Value<'a>, scratch: &'a mut String) -> Option<&'a str> {
    Some(match value {
        Value::ZeroDate(text) => text,
        Value::Date(days) => DateTimeParts::from_days(days.into()).text(None, scratch),
        Value::Time(nanos) => time_text(nanos / 1000, 0, scratch),
        Value::DateTime(micros) | Value::Instant(micros) => DateTimeParts::from_micros(micros).text(Some(0), scratch),
        _ => return None,
    })
}

impl<'a> Parameter<'a> {
    /// Returns `None` for an integer that is too large for any column.
    #[inline]
    fn new(value: Value<'a>, ty: &Type, scratch: &'a mut String) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Integer(flag.into()),
            Value::Int(number) => Self::Integer(number.into()),
            Value::Float(number) => Self::Float(number),
            Value::Double(number) => Self::Double(number),
            // A BIT column would store the characters of a string.
            Value::Decimal(digits) if matches!(ty, Type::Bits(_) | Type::Int { .. }) => {
                Self::Integer(digits.parse::<u64>().ok()?.into())
            }
            Value::Decimal(text) | Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) | Value::Wire(bytes) => Self::Bytes(bytes),
            _ => Self::Text(temporal_text(value, scratch)?),
        })
    }

    #[inline]
    fn ty(&self, as_bytes: bool) -> [u8; 2] {
        match *self {
            Self::Integer(number) if number > i64::MAX.into() => UNSIGNED,
            Self::Integer(_) => SIGNED,
            Self::Float(_) => FLOAT,
            Self::Double(_) => DOUBLE,
            Self::Text(text) if as_bytes && text.is_ascii() => BYTES,
            Self::Null | Self::Text(_) => TEXT,
            Self::Bytes(_) => BYTES,
        }
    }

    #[inline]
    fn push(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Null => {}
            Self::Integer(number) => out.extend((number as u64).to_le_bytes()),
            Self::Float(number) => out.extend(number.to_le_bytes()),
            Self::Double(number) => out.extend(number.to_le_bytes()),
            Self::Text(text) => push_counted(text.as_bytes(), out),
            Self::Bytes(bytes) => push_counted(bytes, out),
        }
    }
}
