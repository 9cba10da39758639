//! xdb's types and batches as Arrow's, and back. What Arrow cannot hold exactly is an error.

mod pack;
mod unpack;

use std::sync::Arc;

use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Schema, SchemaRef, TimeUnit,
};
pub use pack::Packer;
pub use unpack::from_arrow;

use crate::error::{Error, Result};
use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{Column, DateRange, Type};

pub const MAX_DIGITS: i32 = DECIMAL256_MAX_PRECISION as i32;
/// The scale of a decimal that declares none. The product of two such decimals still has room for 28 whole digits.
pub const OPEN_SCALE: i32 = 24;
/// The unit is microseconds, because nanoseconds overflow in 2262.
pub const WALL_CLOCK: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const TIME: DataType = DataType::Time64(TimeUnit::Nanosecond);

pub fn instant(zone: &Arc<str>) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone()))
}

/// The narrowest decimal with this many digits, or the widest that there is.
pub fn decimal(precision: i32, scale: i32) -> DataType {
    let scale = scale.clamp(0, MAX_DIGITS);
    let precision = precision.clamp(scale.max(1), MAX_DIGITS) as u8;
    if precision <= DECIMAL128_MAX_PRECISION {
        DataType::Decimal128(precision, scale as i8)
    } else {
        DataType::Decimal256(precision, scale as i8)
    }
}

/// Names become lower case, except those that differ only by case. `zone` is the time zone of the instants.
pub fn schema(columns: &[Column], zone: &Arc<str>) -> SchemaRef {
    let folded: Vec<String> = columns.iter().map(|column| column.name.to_lowercase()).collect();
    let fields = columns.iter().zip(&folded).map(|(column, name)| {
        let is_shared = folded.iter().filter(|other| *other == name).count() > 1;
        Field::new(if is_shared { &column.name } else { name }, arrow_type(column.intended_type(), zone), true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Every integer is 64 bits wide, so that arithmetic on small columns does not overflow early.
pub fn arrow_type(ty: &Type, zone: &Arc<str>) -> DataType {
    match *ty {
        Type::Bool => DataType::Boolean,
        Type::Int { min, max } if i64::try_from(min).is_ok() && i64::try_from(max).is_ok() => DataType::Int64,
        Type::Int { max, .. } => decimal(max.to_string().len() as i32, 0),
        Type::Bits(64..) => decimal(20, 0),
        Type::Year | Type::Bits(_) => DataType::Int64,
        Type::Float { .. } => DataType::Float32,
        Type::Double { .. } => DataType::Float64,
        Type::Decimal { precision, scale, .. } => match (precision.map(i32::from), scale.map(i32::from)) {
            (Some(precision), Some(scale)) if precision <= MAX_DIGITS => decimal(precision - scale.min(0), scale),
            (_, scale) => decimal(MAX_DIGITS, scale.map_or(OPEN_SCALE, |scale| scale.min(MAX_DIGITS / 2))),
        },
        Type::Bytes { .. } => DataType::Binary,
        Type::Date(_) => DataType::Date32,
        Type::Time { .. } => TIME,
        Type::DateTime { .. } => WALL_CLOCK,
        Type::Instant { .. } => instant(zone),
        Type::Text(_)
        | Type::Interval { .. }
        | Type::Json
        | Type::Uuid
        | Type::Enum(_)
        | Type::Set(_)
        | Type::Other
        | Type::Dynamic(_) => DataType::Utf8,
    }
}

pub fn value_type(data_type: &DataType) -> Result<Type> {
    use DataType::{
        Binary, BinaryView, Boolean, Date32, Date64, Decimal32, Decimal64, Decimal128, Decimal256, Dictionary,
        Duration, FixedSizeBinary, Float16, Float32, Float64, Int8, Int16, Int32, Int64, Interval, LargeBinary,
        LargeUtf8, Null, Time32, Time64, Timestamp, UInt8, UInt16, UInt32, UInt64, Utf8, Utf8View,
    };
    let bits = 8 * data_type.primitive_width().unwrap_or(0) as u32;
    Ok(match data_type {
        Boolean => Type::Bool,
        Int8 | Int16 | Int32 | Int64 => Type::signed(bits),
        UInt8 | UInt16 | UInt32 | UInt64 => Type::unsigned(bits),
        Float16 | Float32 => Type::Float { non_finite: true, fixed: None },
        Float64 => Type::DOUBLE,
        Decimal256(DECIMAL256_MAX_PRECISION, scale) => {
            Type::Decimal { precision: None, scale: (*scale <= 0).then_some(0), non_finite: false }
        }
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            let precision = u16::from(*precision) + u16::from((*scale).min(0).unsigned_abs());
            Type::Decimal { precision: Some(precision), scale: Some((*scale).max(0).into()), non_finite: false }
        }
        Null | Utf8 | LargeUtf8 | Utf8View => Type::TEXT,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::BYTES,
        Date32 | Date64 => Type::Date(DateRange::ANY),
        Time32(_) | Time64(_) => Type::Time { digits: 6, min: 0, max: NANOS_PER_DAY },
        Timestamp(_, None) => Type::DateTime { digits: 6, range: DateRange::ANY },
        Timestamp(_, Some(_)) => Type::Instant { digits: 6, range: DateRange::ANY },
        Duration(_) | Interval(_) => Type::Interval { digits: 6 },
        Dictionary(_, values) => value_type(values)?,
        other => return Err(Error::failed(format_args!("xdb does not support values of type {other}"))),
    })
}
