//! A result column's encoding, and its cells as values.

use sqlx::mysql::MySqlColumn;
use sqlx::{Column as _, MySql, TypeInfo};

use super::temporal::{Stamp, decode_span, parse_span, span_text};
use super::types;
use super::wire::Protocol;
use crate::value::{Type, Value};

/// Far below the 16 MiB at which the driver takes a row of text for the end of the result.
const LONGEST_FIRST_TEXT: u32 = 1 << 20;

/// Chosen from what the server says about the result, never from the catalog, so a cell cannot be misread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Signed,
    Unsigned,
    Bits,
    Float,
    Double,
    Decimal,
    Date,
    /// With the digits of the fraction.
    Time(u8),
    DateTime(u8),
    /// A wall clock in the session's zone.
    Timestamp(u8),
    Text,
    Bytes,
}

pub struct Shape {
    pub layout: Layout,
    /// The driver's name for the type.
    name: String,
    /// The most bytes in a cell.
    width: Option<u32>,
    pub nullable: bool,
}

impl Shape {
    pub fn of(column: &MySqlColumn) -> Self {
        let info = column.type_info();
        // The driver shows a column's flags and width nowhere else.
        let details = format!("{info:?}");
        let width = details.split_once("max_size: Some(").and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
        let digits = |whole: u32| width.unwrap_or(0_u32).saturating_sub(whole + 1).min(6) as u8;
        let name = match info.name() {
            "BOOLEAN" if details.contains("UNSIGNED") => "TINYINT UNSIGNED",
            "BOOLEAN" => "TINYINT",
            name => name,
        };
        let layout = match name {
            "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => Layout::Signed,
            _ if name == "YEAR" || name.ends_with("INT UNSIGNED") => Layout::Unsigned,
            "BIT" => Layout::Bits,
            "FLOAT" => Layout::Float,
            "DOUBLE" => Layout::Double,
            "DECIMAL" => Layout::Decimal,
            "DATE" => Layout::Date,
            "TIME" => Layout::Time(digits(10)),
            "DATETIME" => Layout::DateTime(digits(19)),
            "TIMESTAMP" => Layout::Timestamp(digits(19)),
            "JSON" | "SET" | "NULL" => Layout::Text,
            // This goes by the collation. The name goes by a flag that `_bin` text has too.
            _ if <str as sqlx::Type<MySql>>::compatible(info) => Layout::Text,
            _ => Layout::Bytes,
        };
        Self { layout, name: name.to_owned(), width, nullable: !details.contains("NOT_NULL") }
    }

    /// A type that holds every value, for a column that no catalog describes.
    pub fn ty(&self) -> Type {
        match self.layout {
            Layout::Signed | Layout::Unsigned => types::parse(&self.name.to_ascii_lowercase(), None),
            Layout::Bits => Type::Bits(64),
            Layout::Float => Type::Float { non_finite: false, fixed: None },
            Layout::Double => Type::Double { non_finite: false, fixed: None },
            Layout::Decimal => Type::Decimal { precision: None, scale: None, non_finite: false },
            Layout::Date => Type::Date(types::DATES),
            Layout::Time(_) => types::time(6),
            Layout::DateTime(_) => Type::DateTime { digits: 6, range: types::DATES },
            Layout::Timestamp(_) => Type::Instant { digits: 6, range: types::INSTANTS },
            Layout::Text if self.name == "JSON" => Type::Json,
            Layout::Text => Type::TEXT,
            Layout::Bytes => Type::BYTES,
        }
    }

    pub fn shown_type(&self) -> Type {
        if self.layout.is_temporal() { Type::TEXT } else { self.ty() }
    }
}

/// Whether the text protocol gives every row of these stored columns, and every value as it is.
pub fn is_exact_as_text(shapes: &[Shape]) -> bool {
    let is_exact =
        |shape: &Shape| !matches!(shape.layout, Layout::Float | Layout::Double | Layout::Bits) && shape.name != "YEAR";
    let is_short = |shape: &Shape| shape.width.is_some_and(|width| width < LONGEST_FIRST_TEXT);
    shapes.first().is_some_and(is_short) && shapes.iter().all(is_exact)
}

impl Layout {
    pub fn is_temporal(self) -> bool {
        matches!(self, Layout::Date | Layout::Time(_) | Layout::DateTime(_) | Layout::Timestamp(_))
    }

    /// Whether its cells are values of this type.
    pub fn carries(self, ty: &Type) -> bool {
        match self {
            Layout::Signed | Layout::Unsigned => matches!(ty, Type::Int { .. } | Type::Year | Type::Bits(_)),
            Layout::Bits => matches!(ty, Type::Bits(_)),
            Layout::Float => matches!(ty, Type::Float { .. }),
            Layout::Double => matches!(ty, Type::Double { .. }),
            Layout::Decimal => matches!(ty, Type::Decimal { .. }),
            Layout::Date => matches!(ty, Type::Date(_)),
            Layout::Time(_) => matches!(ty, Type::Time { .. }),
            Layout::DateTime(_) => matches!(ty, Type::DateTime { .. }),
            Layout::Timestamp(_) => matches!(ty, Type::Instant { .. }),
            Layout::Text => {
                matches!(ty, Type::Text(_) | Type::Json | Type::Uuid | Type::Enum(_) | Type::Set(_) | Type::Other)
            }
            Layout::Bytes => matches!(ty, Type::Bytes { .. }),
        }
    }

    /// A cell, or `None` if it is malformed. A timestamp comes back as its wall clock.
    #[inline]
    pub fn decode<'a>(self, bytes: &'a [u8], protocol: Protocol, scratch: &'a mut String) -> Option<Value<'a>> {
        let is_text = protocol == Protocol::Text;
        let stamp = || if is_text { Stamp::parse(bytes) } else { Some(Stamp::decode(bytes)) };
        Some(match self {
            Layout::Signed | Layout::Unsigned if is_text => {
                let digits = str::from_utf8(bytes).ok()?;
                match digits.parse() {
                    Ok(number) => Value::Int(number),
                    Err(_) => unsigned(digits.parse::<u64>().ok()?.to_be_bytes().iter(), scratch),
                }
            }
            Layout::Float if is_text => Value::Float(str::from_utf8(bytes).ok()?.parse().ok()?),
            Layout::Double if is_text => Value::Double(str::from_utf8(bytes).ok()?.parse().ok()?),
            Layout::Time(_) if is_text => Value::Time(parse_span(bytes)?.checked_mul(1000)?),
            Layout::Signed => Value::Int(match *bytes {
                [a] => i8::from_le_bytes([a]).into(),
                [a, b] => i16::from_le_bytes([a, b]).into(),
                [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
                _ => i64::from_le_bytes(bytes.try_into().ok()?),
            }),
            Layout::Unsigned => unsigned(bytes.iter().rev(), scratch),
            Layout::Bits if bytes.len() > 8 => return None,
            Layout::Bits => unsigned(bytes.iter(), scratch),
            Layout::Float => Value::Float(f32::from_le_bytes(bytes.try_into().ok()?)),
            Layout::Double => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
            Layout::Decimal => Value::Decimal(without_zerofill(str::from_utf8(bytes).ok()?)),
            Layout::Date => {
                let stamp = stamp()?;
                match stamp.days() {
                    Some(days) => Value::Date(days.try_into().ok()?),
                    None => Value::ZeroDate(stamp.text(None, scratch)),
                }
            }
            Layout::Time(_) => Value::Time(decode_span(bytes).checked_mul(1000)?),
            Layout::DateTime(_) | Layout::Timestamp(_) => {
                let stamp = stamp()?;
                stamp.micros().map_or_else(|| Value::ZeroDate(stamp.text(Some(0), scratch)), Value::DateTime)
            }
            Layout::Text => Value::Text(str::from_utf8(bytes).ok()?),
            Layout::Bytes => Value::Bytes(bytes),
        })
    }

    /// A cell for display, with dates and times in the server's own notation.
    pub fn shown<'a>(self, bytes: &'a [u8], protocol: Protocol, scratch: &'a mut String) -> Value<'a> {
        let value = match self {
            _ if self.is_temporal() && protocol == Protocol::Text => str::from_utf8(bytes).ok().map(Value::Text),
            Layout::Date => Some(Value::Text(Stamp::decode(bytes).text(None, scratch))),
            Layout::Time(digits) => Some(Value::Text(span_text(decode_span(bytes), digits, scratch))),
            Layout::DateTime(digits) | Layout::Timestamp(digits) => {
                Some(Value::Text(Stamp::decode(bytes).text(Some(digits), scratch)))
            }
            _ => self.decode(bytes, protocol, scratch),
        };
        value.unwrap_or(Value::Bytes(bytes))
    }
}

#[inline]
fn unsigned<'a, 'b>(highest_first: impl Iterator<Item = &'b u8>, scratch: &'a mut String) -> Value<'a> {
    let number = highest_first.fold(0_u64, |number, byte| number << 8 | u64::from(*byte));
    if let Ok(small) = number.try_into() {
        return Value::Int(small);
    }
    scratch.clear();
    scratch.push_str(itoa::Buffer::new().format(number));
    Value::Decimal(scratch)
}

#[inline]
fn without_zerofill(mut digits: &str) -> &str {
    while let [b'0', b'0'..=b'9', ..] = digits.as_bytes() {
        digits = &digits[1..];
    }
    digits
}
