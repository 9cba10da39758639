//! How each column's values cross the wire.

use super::types::native_names;
use crate::value::calendar::{MICROS_PER_DAY, days_from_date};
use crate::value::{Column, Type};

/// A binary `COPY` starts with a signature, no flags and no header extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = b"\xff\xff";

/// The server counts time from the year 2000.
pub const EPOCH_DAYS: i32 = days_from_date(2000, 1, 1) as i32;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

/// The sign word of a binary `numeric`.
pub const NEGATIVE: u16 = 0x4000;
pub const NON_FINITE: [(u16, &str); 3] = [(0xc000, "NaN"), (0xd000, "Infinity"), (0xf000, "-Infinity")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Bool,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Numeric,
    /// It is read as `numeric` and written as text, since its binary form depends on the locale.
    Money,
    /// This covers `json` and enums too.
    Text,
    /// This is `char(n)`, which the server pads with spaces.
    Padded,
    Jsonb,
    Bytes,
    Bits(u8),
    Date,
    Time,
    Timestamp,
    Timestamptz,
    /// It is read in binary, and written as text so that the server parses any notation.
    Interval,
    Uuid,
    /// Every other type travels in the server's text form.
    Other,
}

impl Codec {
    pub fn of(column: &Column) -> Self {
        match (&column.ty, native_names(column).base) {
            (Type::Bool, _) => Self::Bool,
            (Type::Int { .. }, "smallint") => Self::Int2,
            (Type::Int { .. }, "integer") => Self::Int4,
            (Type::Int { .. }, "oid") => Self::Oid,
            (Type::Int { .. }, _) => Self::Int8,
            (Type::Float { .. }, _) => Self::Float4,
            (Type::Double { .. }, _) => Self::Float8,
            (Type::Decimal { .. }, "money") => Self::Money,
            (Type::Decimal { .. }, _) => Self::Numeric,
            (Type::Text(text), _) if text.padded => Self::Padded,
            (Type::Json, "jsonb") => Self::Jsonb,
            (Type::Text(_) | Type::Json | Type::Enum(_), _) => Self::Text,
            (Type::Bytes { .. }, _) => Self::Bytes,
            (Type::Bits(count), _) => Self::Bits(*count),
            (Type::Date(_), _) => Self::Date,
            (Type::Time { .. }, _) => Self::Time,
            (Type::DateTime { .. }, _) => Self::Timestamp,
            (Type::Instant { .. }, _) => Self::Timestamptz,
            (Type::Interval { .. }, _) => Self::Interval,
            (Type::Uuid, _) => Self::Uuid,
            _ => Self::Other,
        }
    }

    pub fn writes_binary(self) -> bool {
        !matches!(self, Self::Money | Self::Interval | Self::Other)
    }

    /// Whether a verbatim column skips decoding. These are costly to decode, and their binary form is the same on
    /// every server: it holds no oid and depends on no setting.
    pub fn passes_as_wire(self) -> bool {
        matches!(self, Self::Numeric | Self::Jsonb | Self::Uuid)
    }
}
