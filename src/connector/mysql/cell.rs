//! Finds a result column's encoding, and decodes its cells.

use super::record::Protocol;
use super::temporal::{DateTimeParts, decode_time, parse_time, time_text};
use super::types;
use super::wire::{Field, code};
use crate::value::{Type, Value};

/// It is chosen from what the server says about the result, never from the catalog, so a cell cannot be misread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Signed,
    Unsigned,
    Bits,
    Float,
    Double,
    Decimal,
    Date,
    /// The number is how many digits the fraction has.
    Time(u8),
    DateTime(u8),
    /// A wall clock in the session's zone.
    Timestamp(u8),
    Text,
    Bytes,
}

pub struct ResultColumn {
    pub encoding: Encoding,
    code: u8,
    pub nullable: bool,
}

impl ResultColumn {
    pub fn new(field: &Field) -> Self {
        let digits = |whole: u32| field.width.saturating_sub(whole + 1).min(6) as u8;
        let encoding = match field.code {
            code::TINY | code::SHORT | code::INT24 | code::LONG | code::LONG_LONG if field.is_unsigned => {
                Encoding::Unsigned
            }
            code::TINY | code::SHORT | code::INT24 | code::LONG | code::LONG_LONG => Encoding::Signed,
            code::YEAR => Encoding::Unsigned,
            code::BIT => Encoding::Bits,
            code::FLOAT => Encoding::Float,
            code::DOUBLE => Encoding::Double,
            code::DECIMAL | code::OLD_DECIMAL => Encoding::Decimal,
            code::DATE => Encoding::Date,
            code::TIME => Encoding::Time(digits(10)),
            code::DATETIME => Encoding::DateTime(digits(19)),
            code::TIMESTAMP => Encoding::Timestamp(digits(19)),
            code::JSON | code::SET | code::NULL => Encoding::Text,
            code::GEOMETRY | code::VECTOR => Encoding::Bytes,
            // The field's binary flag would not do, because `_bin` text has it too.
            _ if field.has_binary_collation => Encoding::Bytes,
            _ => Encoding::Text,
        };
        Self { encoding, code: field.code, nullable: field.is_nullable }
    }

    fn integer_type(&self, sign: &str) -> Type {
        let name = match self.code {
            code::YEAR => return Type::Year,
            code::TINY => "tinyint",
            code::SHORT => "smallint",
            code::INT24 => "mediumint",
            code::LONG => "int",
            _ => "bigint",
        };
        types::parse(&format!("{name}{sign}"), None)
    }

    /// Returns a type that holds every value, for a column that no catalog describes.
    pub fn ty(&self) -> Type {
        match self.encoding {
            Encoding::Signed => self.integer_type(""),
            Encoding::Unsigned => self.integer_type(" unsigned"),
            Encoding::Bits => Type::Bits(64),
            Encoding::Float => Type::Float { non_finite: false, fixed: None },
            Encoding::Double => Type::Double { non_finite: false, fixed: None },
            Encoding::Decimal => Type::Decimal { precision: None, scale: None, non_finite: false },
            Encoding::Date => Type::Date(types::DATES),
            Encoding::Time(_) => types::time_type(6),
            Encoding::DateTime(_) => Type::DateTime { digits: 6, range: types::DATES },
            Encoding::Timestamp(_) => Type::Instant { digits: 6, range: types::INSTANTS },
            Encoding::Text if self.code == code::JSON => Type::Json,
            Encoding::Text => Type::TEXT,
            Encoding::Bytes => Type::BYTES,
        }
    }

    pub fn display_type(&self) -> Type {
        if self.encoding.is_temporal() { Type::TEXT } else { self.ty() }
    }
}

/// Whether the text protocol gives every value of these stored columns as it is.
pub fn is_exact_as_text(result_columns: &[ResultColumn]) -> bool {
    let is_exact = |result_column: &ResultColumn| {
        !matches!(result_column.encoding, Encoding::Float | Encoding::Double | Encoding::Bits)
            && result_column.code != code::YEAR
    };
    result_columns.iter().all(is_exact)
}

impl Encoding {
    pub fn is_temporal(self) -> bool {
        matches!(self, Encoding::Date | Encoding::Time(_) | Encoding::DateTime(_) | Encoding::Timestamp(_))
    }

    /// Whether its cells are values of this type.
    pub fn decodes_to(self, ty: &Type) -> bool {
        match self {
            Encoding::Signed | Encoding::Unsigned => matches!(ty, Type::Int { .. } | Type::Year | Type::Bits(_)),
            Encoding::Bits => matches!(ty, Type::Bits(_)),
            Encoding::Float => matches!(ty, Type::Float { .. }),
            Encoding::Double => matches!(ty, Type::Double { .. }),
            Encoding::Decimal => matches!(ty, Type::Decimal { .. }),
            Encoding::Date => matches!(ty, Type::Date(_)),
            Encoding::Time(_) => matches!(ty, Type::Time { .. }),
            Encoding::DateTime(_) => matches!(ty, Type::DateTime { .. }),
            Encoding::Timestamp(_) => matches!(ty, Type::Instant { .. }),
            Encoding::Text => {
                matches!(ty, Type::Text(_) | Type::Json | Type::Uuid | Type::Enum(_) | Type::Set(_) | Type::Other)
            }
            Encoding::Bytes => matches!(ty, Type::Bytes { .. }),
        }
    }

    /// Returns `None` if the cell is malformed. A timestamp comes back as its wall clock.
    #[inline]
    pub fn decode<'a>(self, bytes: &'a [u8], protocol: Protocol, scratch: &'a mut String) -> Option<Value<'a>> {
        let is_text = protocol == Protocol::Text;
        let parts = || if is_text { DateTimeParts::parse(bytes) } else { Some(DateTimeParts::decode(bytes)) };
        Some(match self {
            Encoding::Signed | Encoding::Unsigned if is_text => {
                let digits = str::from_utf8(bytes).ok()?;
                match digits.parse() {
                    Ok(number) => Value::Int(number),
                    Err(_) => unsigned(digits.parse::<u64>().ok()?.to_be_bytes().iter(), scratch),
                }
            }
            Encoding::Float if is_text => Value::Float(str::from_utf8(bytes).ok()?.parse().ok()?),
            Encoding::Double if is_text => Value::Double(str::from_utf8(bytes).ok()?.parse().ok()?),
            Encoding::Time(_) if is_text => Value::Time(parse_time(bytes)?.checked_mul(1000)?),
            Encoding::Signed => Value::Int(match *bytes {
                [a] => i8::from_le_bytes([a]).into(),
                [a, b] => i16::from_le_bytes([a, b]).into(),
                [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
                _ => i64::from_le_bytes(bytes.try_into().ok()?),
            }),
            Encoding::Unsigned => unsigned(bytes.iter().rev(), scratch),
            Encoding::Bits if bytes.len() > 8 => return None,
            Encoding::Bits => unsigned(bytes.iter(), scratch),
            Encoding::Float => Value::Float(f32::from_le_bytes(bytes.try_into().ok()?)),
            Encoding::Double => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
            Encoding::Decimal => Value::Decimal(without_zerofill(str::from_utf8(bytes).ok()?)),
            Encoding::Date => {
                let parts = parts()?;
                match parts.days() {
                    Some(days) => Value::Date(days.try_into().ok()?),
                    None => Value::ZeroDate(parts.text(None, scratch)),
                }
            }
            Encoding::Time(_) => Value::Time(decode_time(bytes).checked_mul(1000)?),
            Encoding::DateTime(_) | Encoding::Timestamp(_) => {
                let parts = parts()?;
                parts.micros().map_or_else(|| Value::ZeroDate(parts.text(Some(0), scratch)), Value::DateTime)
            }
            Encoding::Text => Value::Text(str::from_utf8(bytes).ok()?),
            Encoding::Bytes => Value::Bytes(bytes),
        })
    }

    /// Dates and times keep the server's own notation.
    pub fn decode_for_display<'a>(self, bytes: &'a [u8], protocol: Protocol, scratch: &'a mut String) -> Value<'a> {
        let value = match self {
            _ if self.is_temporal() && protocol == Protocol::Text => str::from_utf8(bytes).ok().map(Value::Text),
            Encoding::Date => Some(Value::Text(DateTimeParts::decode(bytes).text(None, scratch))),
            Encoding::Time(digits) => Some(Value::Text(time_text(decode_time(bytes), digits, scratch))),
            Encoding::DateTime(digits) | Encoding::Timestamp(digits) => {
                Some(Value::Text(DateTimeParts::decode(bytes).text(Some(digits), scratch)))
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
