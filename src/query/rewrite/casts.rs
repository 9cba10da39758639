//! Honours the parameters of a cast's type, most of which DataFusion passes over.

use sqlparser::ast::{
    ArrayElemTypeDef, BinaryLength, CastKind, CharLengthUnits, CharacterLength, DataType, ExactNumberInfo, Expr,
    Spanned,
};

use super::build::{TIMESTAMP, call, number};
use crate::query::errors::{Planning, refuse};

/// `FLOAT(p)` is a double above this many bits.
const FLOAT_BITS: u64 = 24;
const SECOND_DIGITS: u64 = 6;

pub fn exact(kind: &CastKind, value: Expr, to: &DataType) -> Planning<Expr> {
    use DataType as T;
    let span = value.span();
    let cast = |value, data_type| Expr::Cast { kind: kind.clone(), expr: Box::new(value), data_type, format: None };
    let rounded = |value, digits: u64| call("round seconds", [value, number(digits.min(SECOND_DIGITS))]);
    let fails_softly = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
    Ok(match to {
        T::Char(length)
        | T::Character(length)
        | T::Varchar(length)
        | T::Nvarchar(length)
        | T::CharVarying(length)
        | T::CharacterVarying(length) => match length {
            None | Some(CharacterLength::Max) => cast(value, T::Text),
            Some(CharacterLength::IntegerLength { length, unit: None | Some(CharLengthUnits::Characters) }) => {
                call("left", [cast(value, T::Text), number(*length)])
            }
            Some(_) => return Err(refuse(format_args!("a cast to {to}"), span)),
        },
        T::String(Some(length)) => call("left", [cast(value, T::Text), number(*length)]),
        T::Binary(Some(length)) => call("fixed bytes", [value, number(*length)]),
        T::Varbinary(Some(BinaryLength::Max)) => cast(value, T::Bytea),
        T::Timestamp(Some(digits), zone) => rounded(cast(value, T::Timestamp(None, *zone)), *digits),
        T::Time(Some(digits), zone) => rounded(cast(value, T::Time(None, *zone)), *digits),
        T::Datetime(digits) => rounded(cast(value, TIMESTAMP), digits.unwrap_or(0)),
        T::Float(ExactNumberInfo::Precision(bits)) if *bits > FLOAT_BITS => cast(value, T::DoublePrecision),
        T::Dec(digits) => return exact(kind, value, &T::Decimal(*digits)),
        T::Float(ExactNumberInfo::PrecisionAndScale(..))
        | T::Decimal(ExactNumberInfo::PrecisionAndScale(_, ..0))
        | T::Numeric(ExactNumberInfo::PrecisionAndScale(_, ..0)) => {
            return Err(refuse(format_args!("a cast to {to}"), span));
        }
        T::JSON | T::JSONB | T::Uuid if fails_softly => return Err(refuse(format_args!("TRY_CAST to {to}"), span)),
        T::JSON => call("json", [value]),
        T::JSONB => call("jsonb", [value]),
        T::Uuid => call("uuid text", [value]),
        // An array is its text, and each element is read as the type of the value that it meets.
        T::Array(ArrayElemTypeDef::SquareBracket(element, None)) if keeps_elements(element) => value,
        T::Array(_) => return Err(refuse(format_args!("a cast to {to}"), span)),
        _ => cast(value, to.clone()),
    })
}

fn keeps_elements(to: &DataType) -> bool {
    use DataType as T;
    matches!(to, T::Text | T::Varchar(None) | T::Uuid | T::Date | T::Numeric(ExactNumberInfo::None))
        || matches!(to, T::SmallInt(_) | T::Int(_) | T::Integer(_) | T::BigInt(_) | T::Int4(_) | T::Int8(_))
}
