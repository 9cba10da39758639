//! The server's types in xdb's terms.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use sqlx::Column as _;
use sqlx::postgres::PgColumn;

use super::dialect::NAME;
use crate::error::{Error, Result};
use crate::value::calendar::{MICROS_PER_DAY, NANOS_PER_DAY, days_from_date};
use crate::value::{ArrayType, Column, DateRange, NativeType, TextType, Type};

pub mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const CHAR: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const JSON: u32 = 114;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const MONEY: u32 = 790;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const TIMETZ: u32 = 1266;
    pub const BIT: u32 = 1560;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
}

pub const NAME_BYTES: usize = 63;
const DATE_RANGE: DateRange = DateRange {
    min: days_from_date(-4713, 11, 24) * MICROS_PER_DAY,
    max: DateRange::ANY.max,
    infinities: true,
    zero_dates: false,
};

/// A type's oid, and the modifier that holds its length, precision or scale (-1 for none).
pub type TypeId = (u32, i32);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Scalar,
    Enum,
    Domain,
    /// An array, a range and a multirange each have one part, which is the type of their elements.
    Array,
    Range,
    Multirange,
    Record,
}

#[derive(Debug, Deserialize)]
pub struct PgType {
    pub id: TypeId,
    pub category: Category,
    name: String,
    /// This is the name without the modifier. A cast to it neither rounds nor cuts.
    pub bare_name: String,
    pub parts: Vec<TypeId>,
    labels: Vec<String>,
    /// This character stands between an array's elements.
    delimiter: char,
    /// For `money`, this is zero as the session's locale writes it.
    zero: Option<String>,
}

/// Some types, and all that they are made of.
pub struct Types(HashMap<TypeId, PgType>);

impl Types {
    pub fn new(by_id: HashMap<TypeId, PgType>) -> Self {
        Self(by_id)
    }

    fn get(&self, id: TypeId) -> Result<&PgType> {
        self.0.get(&id).ok_or_else(|| Error::failed("a column's type was dropped while xdb was looking it up"))
    }

    /// Returns the type itself, or the base type of a domain.
    pub fn base(&self, id: TypeId) -> Result<&PgType> {
        match self.get(id)? {
            PgType { category: Category::Domain, parts, .. } if !parts.is_empty() => self.base(parts[0]),
            ty => Ok(ty),
        }
    }

    /// A domain's name is followed by its base type, in a comment. So two domains that merely share a name are not
    /// taken for one type, and a column says how to read, write or recreate it without the catalog.
    pub fn column(&self, name: &str, id: TypeId) -> Result<Column> {
        let declared = self.get(id)?;
        let base = self.base(id)?;
        let base_name = match (base.category, base.parts.first()) {
            (Category::Array, Some(element)) => format!("{}[]", self.base(*element)?.name.trim_end_matches("[]")),
            _ => base.name.clone(),
        };
        let native = if base_name == declared.name || base_name.contains('*') {
            declared.name.clone()
        } else {
            format!("{} /* {base_name} */", declared.name)
        };
        let native = Some(NativeType { driver: NAME, name: native });
        Ok(Column { native, array: self.array_type(base)?, ..Column::new(name, base.logical()) })
    }

    fn array_type(&self, ty: &PgType) -> Result<Option<Arc<ArrayType>>> {
        if ty.category != Category::Array {
            return Ok(None);
        }
        let Some(id) = ty.parts.first() else { return Ok(None) };
        let mut element = self.column("", *id)?;
        // Elements stay in the server's text, which for these types is not a plain number.
        if matches!(self.base(*id)?.id.0, oid::MONEY | oid::BIT) {
            element.ty = Type::Other;
        }
        Ok(Some(Arc::new(ArrayType { element, delimiter: ty.delimiter })))
    }
}

impl PgType {
    pub fn logical(&self) -> Type {
        match (self.category, self.id) {
            (Category::Enum, _) => Type::Enum(self.labels.as_slice().into()),
            (_, (oid::MONEY, _)) => {
                let zeros = self.zero.as_deref().unwrap_or_default().matches('0').count();
                Type::Decimal { precision: Some(19), scale: Some(zeros.saturating_sub(1) as i16), non_finite: false }
            }
            (_, (oid, modifier)) => logical(oid, modifier),
        }
    }

    /// Returns the decimal point that the type's input expects.
    pub fn decimal_point(&self) -> char {
        let after_units = self.zero.as_deref().and_then(|zero| zero.split_once('0')).map(|(_, rest)| rest);
        after_units.filter(|rest| rest.contains('0')).and_then(|rest| rest.chars().next()).unwrap_or('.')
    }
}

/// The names of a column's type. Both are empty for another engine's column.
pub struct NativeNames<'a> {
    pub declared: &'a str,
    /// This is the declared type with each domain replaced by its base type.
    pub base: &'a str,
}

pub fn native_names(column: &Column) -> NativeNames<'_> {
    let name = column.native.as_ref().filter(|native| native.driver == NAME).map_or("", |native| &native.name);
    match name.strip_suffix(" */").and_then(|name| name.rsplit_once(" /* ")) {
        Some((declared, base)) => NativeNames { declared, base },
        None => NativeNames { declared: name, base: name },
    }
}

/// Whether every server has a type of this name.
pub fn is_built_in(name: &str) -> bool {
    const FIRST_WORDS: &str = "bigint bit boolean box bpchar bytea character cidr circle date daterange double inet \
        int4range int8range integer interval json jsonb line lseg macaddr macaddr8 money name numeric numrange oid \
        path point polygon real smallint text time timestamp tsquery tsrange tstzrange tsvector uuid xml";
    FIRST_WORDS.split(' ').any(|word| name.split([' ', '(', '[']).next() == Some(word))
}

/// Describes a column of a built-in array type, for a result that is shown without a look at the catalog.
pub fn shown_array(column: &PgColumn) -> Option<Column> {
    let element = match oid_of(column) {
        199 | 3807 => oid::JSON,
        1000 => oid::BOOL,
        1001 => oid::BYTEA,
        1003 | 1009 | 1014 | 1015 => oid::TEXT,
        1005 | 1007 | 1016 | 1028 => oid::INT8,
        1021 | 1022 => oid::FLOAT8,
        1115 => oid::TIMESTAMP,
        1182 => oid::DATE,
        1183 => oid::TIME,
        1185 => oid::TIMESTAMPTZ,
        1187 => oid::INTERVAL,
        1231 => oid::NUMERIC,
        2951 => oid::UUID,
        _ => return None,
    };
    let array = Some(Arc::new(ArrayType { element: Column::new("", logical(element, -1)), delimiter: ',' }));
    let native = Some(NativeType { driver: NAME, name: column.type_info().to_string() });
    Some(Column { array, native, ..Column::new(column.name(), Type::Other) })
}

pub fn oid_of(column: &PgColumn) -> u32 {
    column.type_info().oid().map_or(0, |oid| oid.0)
}

/// Returns how many digits of a second a time or interval type keeps.
pub fn second_digits(modifier: i32) -> u8 {
    (modifier & 0xffff).min(6) as u8
}

pub fn logical(oid: u32, modifier: i32) -> Type {
    let digits = second_digits(modifier);
    let size = modifier.checked_sub(4).and_then(|size| u64::try_from(size).ok());
    let text = TextType { allows_nul: false, ..TextType::UNLIMITED };
    match oid {
        oid::BOOL => Type::Bool,
        oid::INT2 => Type::signed(16),
        oid::INT4 => Type::signed(32),
        oid::INT8 => Type::BIGINT,
        oid::OID => Type::unsigned(32),
        oid::FLOAT4 => Type::Float { non_finite: true, fixed: None },
        oid::FLOAT8 => Type::DOUBLE,
        oid::NUMERIC => Type::Decimal {
            precision: size.map(|size| (size >> 16) as u16),
            // The scale is a signed number of eleven bits.
            scale: size.map(|size| ((size & 0x7ff) as i16 ^ 1024) - 1024),
            non_finite: true,
        },
        oid::TEXT | oid::VARCHAR => Type::Text(TextType { max_chars: size, ..text }),
        oid::BPCHAR => Type::Text(TextType { max_chars: size, padded: size.is_some(), ..text }),
        oid::NAME => Type::Text(TextType { max_bytes: Some(NAME_BYTES as u64), ..text }),
        oid::BYTEA => Type::BYTES,
        oid::BIT if (1..=64).contains(&modifier) => Type::Bits(modifier as u8),
        oid::DATE => Type::Date(DATE_RANGE),
        oid::TIME => Type::Time { digits, min: 0, max: NANOS_PER_DAY },
        oid::TIMESTAMP => Type::DateTime { digits, range: DATE_RANGE },
        oid::TIMESTAMPTZ => Type::Instant { digits, range: DATE_RANGE },
        oid::INTERVAL => Type::Interval { digits },
        oid::JSON | oid::JSONB => Type::Json,
        oid::UUID => Type::Uuid,
        _ => Type::Other,
    }
}
