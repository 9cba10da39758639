//! How the log stores each column of a table, and whether that fits the column that was copied.

use super::super::types;
use crate::connector::change_log::Unread;
use crate::connector::mysql::wire::read_length;
use crate::value::{Column, Type};

/// Each number is a count of bytes, unless it has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Int(usize),
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Year,
    Bits(usize),
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    /// These three are from before MySQL 5.6.
    OldTime,
    OldDateTime,
    OldTimestamp,
    Enum(usize),
    Set(usize),
    /// The count is that of the length before the value.
    String(usize),
    Json(usize),
}

/// What the bytes of a [`Layout::String`] stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Utf8,
    Ascii,
    Latin1,
    /// The log leaves out the zeros at the end of a value of fixed length.
    Bytes {
        padded_to: usize,
    },
    Uuid,
    /// Only the server has the exact table for this character set.
    Text {
        charset: String,
    },
    /// The server spells an address in its own way.
    Address {
        ty: &'static str,
        bytes: usize,
    },
}

pub struct TableMap<'a> {
    pub id: u64,
    pub database: &'a [u8],
    pub table: &'a [u8],
    columns: Unread<'a>,
}

impl<'a> TableMap<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut rest = Unread(body);
        let (id, _flags) = (rest.little(6)?, rest.take(2)?);
        let (database, _, table, _) = (rest.counted(1)?, rest.byte()?, rest.counted(1)?, rest.byte()?);
        Some(Self { id, database, table, columns: rest })
    }

    /// The bytes that [`Self::layouts`] depends on.
    pub fn signature(&self) -> &'a [u8] {
        self.columns.0
    }

    /// Returns `None` if a column is of a type that xdb does not know.
    pub fn layouts(&self) -> Option<Vec<Layout>> {
        let mut rest = self.columns;
        let count = read_length(&mut rest)?;
        let types = rest.take(count.try_into().ok()?)?;
        let length = read_length(&mut rest)?;
        let mut details = Unread(rest.take(length.try_into().ok()?)?);
        types.iter().map(|ty| Layout::parse(*ty, &mut details)).collect()
    }
}

impl Layout {
    fn parse(ty: u8, details: &mut Unread<'_>) -> Option<Self> {
        let mut up_to = |most: u8| details.byte().filter(|count| *count <= most);
        let length_bytes = |longest: u64| if longest > 255 { 2 } else { 1 };
        Some(match ty {
            1 => Self::Int(1),
            2 => Self::Int(2),
            9 => Self::Int(3),
            3 => Self::Int(4),
            8 => Self::Int(8),
            4 => up_to(8).map(|_| Self::Float)?,
            5 => up_to(8).map(|_| Self::Double)?,
            246 => {
                let precision = up_to(65)?;
                Self::Decimal { precision, scale: up_to(precision)? }
            }
            13 => Self::Year,
            16 => Self::Bits(usize::from(up_to(7)? > 0) + usize::from(up_to(8)?)),
            10 | 14 => Self::Date,
            19 => Self::Time { digits: up_to(6)? },
            18 => Self::DateTime { digits: up_to(6)? },
            17 => Self::Timestamp { digits: up_to(6)? },
            11 => Self::OldTime,
            12 => Self::OldDateTime,
            7 => Self::OldTimestamp,
            15 | 253 => Self::String(length_bytes(details.little(2)?)),
            // These are a vector, the kinds of blob, and a geometry.
            242 | 249..=252 | 255 => Self::String(up_to(4)?.into()),
            245 => Self::Json(up_to(4)?.into()),
            254 => match (details.byte()?, details.byte()?) {
                (247, bytes @ 1..=2) => Self::Enum(bytes.into()),
                (248, bytes @ 1..=8) => Self::Set(bytes.into()),
                // Two bits of the first byte are the high bits of the longest length, inverted.
                (real, low) if real | 0x30 == 254 => {
                    Self::String(length_bytes(u64::from(!real & 0x30) << 4 | u64::from(low)))
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Whether a column of this type is stored in this way.
    pub fn fits(self, ty: &Type) -> bool {
        match (self, ty) {
            (Self::Int(bytes), _) => [Type::signed, Type::unsigned].iter().any(|of| of(8 * bytes as u32) == *ty),
            (Self::Decimal { precision, scale }, Type::Decimal { precision: most, scale: places, .. }) => {
                (*most, *places) == (Some(precision.into()), Some(scale.into()))
            }
            (Self::Bits(bytes), Type::Bits(bits)) => usize::from(bits.div_ceil(8)) == bytes,
            (Self::Time { digits }, Type::Time { digits: declared, .. })
            | (Self::DateTime { digits }, Type::DateTime { digits: declared, .. })
            | (Self::Timestamp { digits }, Type::Instant { digits: declared, .. }) => digits == *declared,
            (Self::OldTime, Type::Time { digits: 0, .. })
            | (Self::OldDateTime, Type::DateTime { digits: 0, .. })
            | (Self::OldTimestamp, Type::Instant { digits: 0, .. })
            | (Self::Float, Type::Float { .. })
            | (Self::Double, Type::Double { .. })
            | (Self::Year, Type::Year)
            | (Self::Date, Type::Date(_))
            | (Self::Enum(_), Type::Enum(_))
            | (Self::Set(_), Type::Set(_))
            | (Self::Json(_), Type::Json)
            | (Self::String(_), Type::Text(_) | Type::Bytes { .. } | Type::Json | Type::Uuid | Type::Other) => true,
            _ => false,
        }
    }
}

impl Content {
    /// Returns `None` for a column that is stored as bytes, in a form that xdb does not know.
    pub fn of(column: &Column) -> Option<Self> {
        let declared = column.native.as_ref().map_or("", |native| &native.name);
        Some(match &column.ty {
            Type::Bytes { max_len: Some(length), fixed: true } => Self::Bytes { padded_to: *length as usize },
            Type::Uuid => Self::Uuid,
            Type::Json => Self::Utf8,
            Type::Text(_) => match types::collation(column)?.split('_').next()? {
                "utf8" | "utf8mb3" | "utf8mb4" => Self::Utf8,
                "ascii" => Self::Ascii,
                "latin1" => Self::Latin1,
                name if name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                    Self::Text { charset: name.to_owned() }
                }
                _ => return None,
            },
            Type::Other if declared == "inet6" => Self::Address { ty: "INET6", bytes: 16 },
            Type::Other if declared == "inet4" => Self::Address { ty: "INET4", bytes: 4 },
            Type::Other => return None,
            _ => Self::Bytes { padded_to: 0 },
        })
    }

    /// Writes an expression for the text of these bytes. It is NULL if Unicode has no character for some of them.
    pub fn expression(&self, bytes: &[u8]) -> Option<String> {
        let digits = hex::encode(bytes);
        match self {
            Self::Address { ty, bytes } => Some(format!("CONCAT(CAST(X'{digits:0<0$}' AS {ty}))", 2 * bytes)),
            Self::Text { charset } => {
                let text = format!("CONVERT(CONVERT(X'{digits}' USING {charset}) USING utf8mb4)");
                Some(format!(
                    "IF(LOCATE('?', {text}) = 0 OR CAST(CONVERT({text} USING {charset}) AS BINARY) = X'{digits}', {text}, NULL)"
                ))
            }
            _ => None,
        }
    }
}
