//! The server's types in xdb's terms.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use sqlx::Column as _;
use sqlx::postgres::PgColumn;

use super::NAME;
use super::session::Session;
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
const RANGE: DateRange = DateRange {
    min: days_from_date(-4713, 11, 24) * MICROS_PER_DAY,
    max: DateRange::ANY.max,
    infinities: true,
    zero_dates: false,
};

/// A type's oid, and the modifier that holds its length, precision or scale (-1 for none).
pub type TypeId = (u32, i32);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Scalar,
    Enum,
    Domain,
    /// An array, a range or a multirange, of its one part.
    Array,
    Range,
    Multirange,
    Record,
}

#[derive(Debug, Deserialize)]
pub struct PgType {
    pub id: TypeId,
    pub shape: Shape,
    name: String,
    /// Without the modifier. A cast to it neither rounds nor cuts.
    pub bare_name: String,
    pub parts: Vec<TypeId>,
    labels: Vec<String>,
    /// For an array, what stands between its elements.
    delimiter: char,
    /// For money, zero as the session's locale writes it.
    zero: Option<String>,
}

/// Some types, and all that they are made of.
pub struct Types(HashMap<TypeId, PgType>);

impl Types {
    pub async fn load(session: &mut Session, mut wanted: Vec<TypeId>) -> Result<Self> {
        let mut known = HashMap::new();
        while !wanted.is_empty() {
            let found: Vec<PgType> = session.records(&query(&wanted)).await?;
            wanted = found.iter().flat_map(|ty| &ty.parts).copied().collect();
            known.extend(found.into_iter().map(|ty| (ty.id, ty)));
            wanted.retain(|id| !known.contains_key(id));
        }
        Ok(Self(known))
    }

    fn get(&self, id: TypeId) -> Result<&PgType> {
        self.0.get(&id).ok_or_else(|| Error::failed("a column's type was dropped while it was being read"))
    }

    /// The type, or what it is a domain over.
    pub fn base(&self, id: TypeId) -> Result<&PgType> {
        match self.get(id)? {
            PgType { shape: Shape::Domain, parts, .. } if !parts.is_empty() => self.base(parts[0]),
            ty => Ok(ty),
        }
    }

    /// A domain's name is followed by its base type, in a comment. So two domains that merely share a name are not
    /// taken for one type, and a column says how to read, write or recreate it without the catalog.
    pub fn column(&self, name: &str, id: TypeId) -> Result<Column> {
        let (declared, base) = (self.get(id)?, self.base(id)?);
        let base_name = match (base.shape, base.parts.first()) {
            (Shape::Array, Some(element)) => format!("{}[]", self.base(*element)?.name.trim_end_matches("[]")),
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
        let (Shape::Array, Some(id)) = (ty.shape, ty.parts.first()) else { return Ok(None) };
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
        match (self.shape, self.id) {
            (Shape::Enum, _) => Type::Enum(self.labels.as_slice().into()),
            (_, (oid::MONEY, _)) => {
                let zeros = self.zero.as_deref().unwrap_or_default().matches('0').count();
                Type::Decimal { precision: Some(19), scale: Some(zeros.saturating_sub(1) as i16), non_finite: false }
            }
            (_, (oid, modifier)) => logical(oid, modifier),
        }
    }

    /// What the type's input takes for a decimal point.
    pub fn decimal_point(&self) -> char {
        let after_units = self.zero.as_deref().and_then(|zero| zero.split_once('0')).map(|(_, rest)| rest);
        after_units.filter(|rest| rest.contains('0')).and_then(|rest| rest.chars().next()).unwrap_or('.')
    }
}

/// The type as it was declared, and with its domains taken away. Both are empty for another engine's column.
pub fn native_names(column: &Column) -> (&str, &str) {
    let name = column.native.as_ref().filter(|native| native.driver == NAME).map_or("", |native| &native.name);
    name.strip_suffix(" */").and_then(|name| name.rsplit_once(" /* ")).unwrap_or((name, name))
}

/// Whether every server has a type of this name.
pub fn is_built_in(name: &str) -> bool {
    const FIRST_WORDS: &str = "bigint bit boolean box bpchar bytea character cidr circle date daterange double inet \
        int4range int8range integer interval json jsonb line lseg macaddr macaddr8 money name numeric numrange oid \
        path point polygon real smallint text time timestamp tsquery tsrange tstzrange tsvector uuid xml";
    FIRST_WORDS.split(' ').any(|word| name.split([' ', '(', '[']).next() == Some(word))
}

/// A column of a built-in array type, for a result that is shown without a look at the catalog.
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

/// The digits of a second that a time or interval type keeps.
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
            // Eleven bits, signed.
            scale: size.map(|size| ((size & 0x7ff) as i16 ^ 1024) - 1024),
            non_finite: true,
        },
        oid::TEXT | oid::VARCHAR => Type::Text(TextType { max_chars: size, ..text }),
        oid::BPCHAR => Type::Text(TextType { max_chars: size, padded: size.is_some(), ..text }),
        oid::NAME => Type::Text(TextType { max_bytes: Some(NAME_BYTES as u64), ..text }),
        oid::BYTEA => Type::BYTES,
        oid::BIT if (1..=64).contains(&modifier) => Type::Bits(modifier as u8),
        oid::DATE => Type::Date(RANGE),
        oid::TIME => Type::Time { digits, min: 0, max: NANOS_PER_DAY },
        oid::TIMESTAMP => Type::DateTime { digits, range: RANGE },
        oid::TIMESTAMPTZ => Type::Instant { digits, range: RANGE },
        oid::INTERVAL => Type::Interval { digits },
        oid::JSON | oid::JSONB => Type::Json,
        oid::UUID => Type::Uuid,
        _ => Type::Other,
    }
}

fn query(ids: &[TypeId]) -> String {
    let ids = ids.iter().map(|(oid, modifier)| format!("({oid}::oid, {modifier})")).collect::<Vec<_>>().join(", ");
    format!(
        "SELECT ARRAY[t.oid::int8, modifier] AS id, shape, typdelim::text AS delimiter,
           format_type(t.oid, modifier) AS name, format_type(t.oid, -1) AS bare_name,
           CASE shape
             WHEN 'domain' THEN ARRAY[[typbasetype::int8, typtypmod]]
             WHEN 'array' THEN ARRAY[[typelem::int8, modifier]]
             WHEN 'range' THEN ARRAY(SELECT ARRAY[rngsubtype::int8, -1] FROM pg_range WHERE rngtypid = t.oid)
             WHEN 'multirange' THEN ARRAY(
               SELECT ARRAY[rngsubtype::int8, -1] FROM pg_range r WHERE to_json(r) ->> 'rngmultitypid' = t.oid::text)
             ELSE ARRAY(SELECT ARRAY[atttypid::int8, atttypmod] FROM pg_attribute
               WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
           END AS parts,
           ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
           CASE WHEN t.oid = 'money'::regtype THEN 0::money::text END AS zero
         FROM (SELECT DISTINCT * FROM (VALUES {ids}) AS ids) AS wanted (oid, modifier) JOIN pg_type t USING (oid),
           LATERAL (SELECT CASE typtype WHEN 'd' THEN 'domain' WHEN 'e' THEN 'enum' WHEN 'c' THEN 'record'
             WHEN 'r' THEN 'range' WHEN 'm' THEN 'multirange'
             ELSE CASE WHEN typinput = 'array_in'::regproc THEN 'array' ELSE 'scalar' END END) AS kind (shape)"
    )
}
