//! CQL types, and what they are in xdb's terms.

pub use scylla::frame::response::result::NativeType as Scalar;
use scylla::frame::response::result::{CollectionType, ColumnType};

use super::dialect::quote;
use crate::error::{Error, Result};
use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{Affinity, Charset, DateRange, TextType, Type};

pub const SCALARS: [(&str, Scalar); 20] = [
    ("ascii", Scalar::Ascii),
    ("bigint", Scalar::BigInt),
    ("blob", Scalar::Blob),
    ("boolean", Scalar::Boolean),
    ("counter", Scalar::Counter),
    ("date", Scalar::Date),
    ("decimal", Scalar::Decimal),
    ("double", Scalar::Double),
    ("duration", Scalar::Duration),
    ("float", Scalar::Float),
    ("inet", Scalar::Inet),
    ("int", Scalar::Int),
    ("smallint", Scalar::SmallInt),
    ("text", Scalar::Text),
    ("time", Scalar::Time),
    ("timestamp", Scalar::Timestamp),
    ("timeuuid", Scalar::Timeuuid),
    ("tinyint", Scalar::TinyInt),
    ("uuid", Scalar::Uuid),
    ("varint", Scalar::Varint),
];

#[derive(Clone, Debug, PartialEq)]
pub enum CqlType {
    Scalar(Scalar),
    List(Box<CqlType>),
    Set(Box<CqlType>),
    Map(Box<CqlType>, Box<CqlType>),
    Tuple(Vec<CqlType>),
    Vector(Box<CqlType>, usize),
    Udt { name: String, fields: Vec<(String, CqlType)> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// `frozen<"address">`
    Cql,
    /// `{street text, zip int}`
    Encoding,
    /// `frozen<address{street text, zip int}>`
    Complete,
}

pub fn scalar_name(scalar: &Scalar) -> &'static str {
    SCALARS.iter().find(|(_, other)| other == scalar).map_or("unknown", |(name, _)| name)
}

pub fn scalar_type(scalar: &Scalar) -> Type {
    match scalar {
        Scalar::Ascii => Type::Text(TextType { charset: Charset::Ascii, ..TextType::UNLIMITED }),
        Scalar::Text => Type::TEXT,
        Scalar::Blob => Type::BYTES,
        Scalar::Boolean => Type::Bool,
        Scalar::TinyInt => Type::signed(8),
        Scalar::SmallInt => Type::signed(16),
        Scalar::Int => Type::signed(32),
        Scalar::BigInt | Scalar::Counter => Type::BIGINT,
        Scalar::Varint => Type::Decimal { precision: None, scale: Some(0), non_finite: false },
        Scalar::Decimal => Type::Decimal { precision: None, scale: None, non_finite: false },
        Scalar::Float => Type::Float { non_finite: true, fixed: None },
        Scalar::Double => Type::DOUBLE,
        Scalar::Date => Type::Date(DateRange::ANY),
        Scalar::Time => Type::Time { digits: 9, min: 0, max: NANOS_PER_DAY - 1 },
        Scalar::Timestamp => Type::Instant { digits: 3, range: DateRange::ANY },
        Scalar::Uuid | Scalar::Timeuuid => Type::Uuid,
        Scalar::Duration => Type::Interval { digits: 9 },
        _ => Type::Other,
    }
}

/// Returns the type that holds another engine's values.
pub fn scalar_for(ty: &Type) -> Scalar {
    match ty {
        Type::Bool | Type::Bits(1) => Scalar::Boolean,
        Type::Int { min, max } => {
            let sizes = [(7, Scalar::TinyInt), (15, Scalar::SmallInt), (31, Scalar::Int), (63, Scalar::BigInt)];
            let fitting = sizes.into_iter().find(|(bits, _)| -(1_i128 << *bits) <= *min && *max < 1_i128 << *bits);
            fitting.map_or(Scalar::Varint, |(_, scalar)| scalar)
        }
        Type::Year => Scalar::SmallInt,
        Type::Bits(64) => Scalar::Varint,
        Type::Bits(_) | Type::Dynamic(Affinity::Integer) => Scalar::BigInt,
        Type::Float { .. } => Scalar::Float,
        Type::Double { .. } | Type::Dynamic(Affinity::Real) => Scalar::Double,
        Type::Decimal { .. } | Type::Dynamic(Affinity::Numeric) => Scalar::Decimal,
        Type::Bytes { .. } => Scalar::Blob,
        Type::Date(_) => Scalar::Date,
        Type::Time { min: 0.., max: ..=NANOS_PER_DAY, .. } => Scalar::Time,
        Type::Time { .. } | Type::Interval { .. } => Scalar::Duration,
        Type::DateTime { .. } | Type::Instant { .. } => Scalar::Timestamp,
        Type::Uuid => Scalar::Uuid,
        Type::Text(_) | Type::Json | Type::Enum(_) | Type::Set(_) | Type::Other | Type::Dynamic(_) => Scalar::Text,
    }
}

impl CqlType {
    pub fn of_result(ty: &ColumnType<'_>) -> Result<Self> {
        let boxed = |ty: &ColumnType<'_>| Self::of_result(ty).map(Box::new);
        Ok(match ty {
            ColumnType::Native(scalar) => Self::Scalar(scalar.clone()),
            ColumnType::Collection { typ: CollectionType::List(item), .. } => Self::List(boxed(item)?),
            ColumnType::Collection { typ: CollectionType::Set(item), .. } => Self::Set(boxed(item)?),
            ColumnType::Collection { typ: CollectionType::Map(key, value), .. } => {
                Self::Map(boxed(key)?, boxed(value)?)
            }
            ColumnType::Tuple(items) => Self::Tuple(items.iter().map(Self::of_result).collect::<Result<_>>()?),
            ColumnType::Vector { typ, dimensions } => Self::Vector(boxed(typ)?, usize::from(*dimensions)),
            ColumnType::UserDefinedType { definition, .. } => {
                let fields = definition.field_types.iter().map(|(name, ty)| Ok((name.to_string(), *boxed(ty)?)));
                Self::Udt { name: definition.name.to_string(), fields: fields.collect::<Result<_>>()? }
            }
            _ => return Err(Error::failed(format_args!("the type {ty:?} is not supported"))),
        })
    }

    pub fn can_freeze(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..) | Self::Udt { .. })
    }

    /// Returns the type of the part at `index`, in the order of `wire::split`.
    pub fn part(&self, index: usize) -> Option<&Self> {
        match self {
            Self::Scalar(_) => None,
            Self::List(item) | Self::Set(item) | Self::Vector(item, _) => Some(item),
            Self::Map(key, value) => Some(if index.is_multiple_of(2) { key } else { value }),
            Self::Tuple(items) => items.get(index),
            Self::Udt { fields, .. } => fields.get(index).map(|(_, ty)| ty),
        }
    }

    /// Returns the size of every value, for the types that a vector stores without their lengths.
    pub fn fixed_size(&self) -> Option<usize> {
        match self {
            Self::Scalar(scalar) => scalar.type_size_for_vector(),
            Self::Vector(item, dimensions) => item.fixed_size()?.checked_mul(*dimensions),
            _ => None,
        }
    }

    pub fn spell(&self, spelling: Spelling) -> String {
        let nested = |ty: &Self| ty.spell_frozen(spelling);
        match self {
            Self::Scalar(scalar) => scalar_name(scalar).to_owned(),
            Self::List(item) => format!("list<{}>", nested(item)),
            Self::Set(item) => format!("set<{}>", nested(item)),
            Self::Map(key, value) => format!("map<{}, {}>", nested(key), nested(value)),
            Self::Tuple(items) => format!("tuple<{}>", items.iter().map(nested).collect::<Vec<_>>().join(", ")),
            Self::Vector(item, dimensions) => format!("vector<{}, {dimensions}>", nested(item)),
            Self::Udt { name, .. } if spelling == Spelling::Cql => quote(name),
            Self::Udt { name, fields } => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, ty)| format!("{} {}", quote_if_needed(name), nested(ty))).collect();
                let name = if spelling == Spelling::Complete { quote(name) } else { String::new() };
                format!("{name}{{{}}}", fields.join(", "))
            }
        }
    }

    /// Like [`Self::spell`], inside `frozen<…>` where that applies.
    pub fn spell_frozen(&self, spelling: Spelling) -> String {
        let text = self.spell(spelling);
        if self.can_freeze() && spelling != Spelling::Encoding { format!("frozen<{text}>") } else { text }
    }

    pub fn name(&self) -> String {
        self.spell(Spelling::Encoding)
    }
}

fn quote_if_needed(name: &str) -> String {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if plain && !name.is_empty() { name.to_owned() } else { quote(name) }
}
