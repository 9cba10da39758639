//! How a column's values are stored in ordinary Parquet types, and which values those cannot hold.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, BooleanArray, PrimitiveArray, StringBuilder};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type,
    Time64MicrosecondType, Time64NanosecondType, TimeUnit, TimestampMicrosecondType, UInt64Type,
};

use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{Affinity, Column, Type, Value};

/// A table's files are read by this choice, so it must never change for a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Bool,
    Int,
    Unsigned,
    Float,
    Double,
    Decimal(u8, u8),
    /// A number that no Parquet decimal holds, as text.
    Digits,
    Text,
    Bytes,
    Date,
    TimeInMicros,
    TimeInNanos,
    DateTime,
    Instant,
}

/// A value as its Parquet type has it, and whether that gives back the very same value.
type Fitted<T> = Option<(T, bool)>;

fn exactly<T>(value: T) -> Fitted<T> {
    Some((value, true))
}

impl Storage {
    pub fn of(column: &Column) -> Self {
        match (&column.ty, column.intended_type()) {
            (Type::Dynamic(_), Type::Bool | Type::Int { .. } | Type::Dynamic(Affinity::Integer)) => Self::Int,
            (Type::Dynamic(_), Type::Float { .. } | Type::Double { .. } | Type::Decimal { .. }) => Self::Double,
            (Type::Dynamic(Affinity::Real), _) => Self::Double,
            (Type::Dynamic(_), Type::Bytes { .. }) | (Type::Bytes { .. }, _) => Self::Bytes,
            (Type::Bool, _) => Self::Bool,
            (Type::Int { min, max }, _) if *min >= i64::MIN.into() && *max <= i64::MAX.into() => Self::Int,
            (Type::Int { min: 0.., max }, _) if *max <= u64::MAX.into() => Self::Unsigned,
            (Type::Year | Type::Bits(..64), _) => Self::Int,
            (Type::Bits(_), _) => Self::Unsigned,
            (Type::Float { .. }, _) => Self::Float,
            (Type::Double { .. }, _) => Self::Double,
            (Type::Decimal { precision: Some(digits @ 1..=38), scale: Some(scale @ 0..), .. }, _)
                if scale.cast_unsigned() <= *digits =>
            {
                Self::Decimal(*digits as u8, *scale as u8)
            }
            (Type::Int { .. } | Type::Decimal { .. }, _) => Self::Digits,
            (Type::Date(_), _) => Self::Date,
            (Type::Time { digits: ..=6, .. }, _) => Self::TimeInMicros,
            (Type::Time { .. }, _) => Self::TimeInNanos,
            (Type::DateTime { .. }, _) => Self::DateTime,
            (Type::Instant { .. }, _) => Self::Instant,
            _ => Self::Text,
        }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Unsigned => DataType::UInt64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale.cast_signed()),
            Self::Digits | Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::TimeInMicros => DataType::Time64(TimeUnit::Microsecond),
            Self::TimeInNanos => DataType::Time64(TimeUnit::Nanosecond),
            Self::DateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }

    /// Whether a file's least and greatest values are those of xdb's own order.
    pub fn has_bounds(self) -> bool {
        !matches!(self, Self::Float | Self::Double | Self::Digits)
    }

    /// Makes the array, and adds to `inexact` the position of each value that it does not give back. The array has the
    /// nearest value there, or NULL.
    pub fn encode<'a>(self, values: impl Iterator<Item = Value<'a>>, inexact: &mut Vec<usize>) -> ArrayRef {
        let cells = Cells { values, inexact, data_type: self.data_type() };
        let in_day = |value| if let Value::Time(nanos @ 0..NANOS_PER_DAY) = value { Some(nanos) } else { None };
        match self {
            Self::Bool => {
                let fit = |value| if let Value::Bool(flag) = value { exactly(flag) } else { None };
                Arc::new(cells.fitted(fit).collect::<BooleanArray>())
            }
            Self::Int => {
                cells.primitive::<Int64Type>(|value| if let Value::Int(int) = value { exactly(int) } else { None })
            }
            Self::Unsigned => cells.primitive::<UInt64Type>(|value| match value {
                Value::Int(int) => exactly(int.try_into().ok()?),
                Value::Decimal(text) => {
                    text.parse().ok().map(|int: u64| (int, int > i64::MAX as u64 && int.to_string() == text))
                }
                _ => None,
            }),
            Self::Float => cells
                .primitive::<Float32Type>(|value| if let Value::Float(real) = value { exactly(real) } else { None }),
            Self::Double => cells.primitive::<Float64Type>(|value| match value {
                Value::Double(real) => exactly(real),
                Value::Int(int) => Some((int as f64, false)),
                _ => None,
            }),
            Self::Decimal(precision, scale) => {
                let mut scratch = String::new();
                cells.primitive::<Decimal128Type>(|value| {
                    let Value::Decimal(text) = value else { return None };
                    let units =
                        parse_units(text, scale).filter(|it| it.unsigned_abs() < 10_u128.pow(precision.into()))?;
                    Some((units, spell_units(units, scale, &mut scratch) == text))
                })
            }
            Self::Digits | Self::Text => {
                let mut texts = StringBuilder::new();
                let fit = |value: Value<'a>| match (value, self) {
                    (Value::Text(text), Self::Text) | (Value::Decimal(text), Self::Digits) => exactly(text.into()),
                    _ => Some((std::borrow::Cow::Owned(value.to_text()), false)),
                };
                cells.fitted(fit).for_each(|text| texts.append_option(text));
                Arc::new(texts.finish())
            }
            Self::Bytes => {
                let mut blobs = BinaryBuilder::new();
                let fit = |value| match value {
                    Value::Bytes(bytes) => exactly(bytes),
                    Value::Text(text) => Some((text.as_bytes(), false)),
                    _ => None,
                };
                cells.fitted(fit).for_each(|bytes| blobs.append_option(bytes));
                Arc::new(blobs.finish())
            }
            Self::Date => cells.primitive::<Date32Type>(|value| match value {
                Value::Date(days) if days != i32::MIN && days != i32::MAX => exactly(days),
                _ => None,
            }),
            Self::TimeInMicros => cells.primitive::<Time64MicrosecondType>(|value| {
                in_day(value).map(|nanos| (nanos / 1000, nanos % 1000 == 0))
            }),
            Self::TimeInNanos => cells.primitive::<Time64NanosecondType>(|value| exactly(in_day(value)?)),
            Self::DateTime | Self::Instant => {
                cells.primitive::<TimestampMicrosecondType>(|value| match (value, self) {
                    (Value::DateTime(micros), Self::DateTime) | (Value::Instant(micros), Self::Instant) => {
                        (micros != i64::MIN && micros != i64::MAX).then_some((micros, true))
                    }
                    _ => None,
                })
            }
        }
    }

    /// The array must have [`Self::data_type`].
    pub fn decode<'a>(self, array: &'a dyn Array, row: usize, scratch: &'a mut String) -> Value<'a> {
        if array.is_null(row) {
            return Value::Null;
        }
        match self {
            Self::Bool => Value::Bool(array.as_boolean().value(row)),
            Self::Int => Value::Int(array.as_primitive::<Int64Type>().value(row)),
            Self::Unsigned => {
                let int = array.as_primitive::<UInt64Type>().value(row);
                int.try_into().map_or_else(|_| Value::Decimal(spell_units(int.into(), 0, scratch)), Value::Int)
            }
            Self::Float => Value::Float(array.as_primitive::<Float32Type>().value(row)),
            Self::Double => Value::Double(array.as_primitive::<Float64Type>().value(row)),
            Self::Decimal(_, scale) => {
                Value::Decimal(spell_units(array.as_primitive::<Decimal128Type>().value(row), scale, scratch))
            }
            Self::Digits => Value::Decimal(array.as_string::<i32>().value(row)),
            Self::Text => Value::Text(array.as_string::<i32>().value(row)),
            Self::Bytes => Value::Bytes(array.as_binary::<i32>().value(row)),
            Self::Date => Value::Date(array.as_primitive::<Date32Type>().value(row)),
            Self::TimeInMicros => {
                Value::Time(array.as_primitive::<Time64MicrosecondType>().value(row).saturating_mul(1000))
            }
            Self::TimeInNanos => Value::Time(array.as_primitive::<Time64NanosecondType>().value(row)),
            Self::DateTime => Value::DateTime(array.as_primitive::<TimestampMicrosecondType>().value(row)),
            Self::Instant => Value::Instant(array.as_primitive::<TimestampMicrosecondType>().value(row)),
        }
    }
}

struct Cells<'i, I> {
    values: I,
    inexact: &'i mut Vec<usize>,
    data_type: DataType,
}

impl<'a, I: Iterator<Item = Value<'a>>> Cells<'_, I> {
    fn fitted<T>(self, mut fit: impl FnMut(Value<'a>) -> Fitted<T>) -> impl Iterator<Item = Option<T>> {
        self.values.enumerate().map(move |(row, value)| {
            let fitted = if value.is_null() { return None } else { fit(value) };
            if !matches!(fitted, Some((_, true))) {
                self.inexact.push(row);
            }
            fitted.map(|(stored, _)| stored)
        })
    }

    fn primitive<T: ArrowPrimitiveType>(self, fit: impl FnMut(Value<'a>) -> Fitted<T::Native>) -> ArrayRef {
        let data_type = self.data_type.clone();
        let mut builder = PrimitiveArray::<T>::builder(self.values.size_hint().0);
        self.fitted(fit).for_each(|value| builder.append_option(value));
        Arc::new(builder.finish().with_data_type(data_type))
    }
}

/// Reads a decimal as a count of its last place.
fn parse_units(text: &str, scale: u8) -> Option<i128> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let padding = std::iter::repeat_n('0', usize::from(scale).checked_sub(fraction.len())?);
    let mut all = whole.chars().chain(fraction.chars()).chain(padding);
    let units = all.try_fold(0_i128, |units, digit| units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
    Some(if digits.len() < text.len() { -units } else { units })
}

fn spell_units(units: i128, scale: u8, out: &mut String) -> &str {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units.unsigned_abs());
    out.clear();
    out.extend((units < 0).then_some('-'));
    out.extend(std::iter::repeat_n('0', (usize::from(scale) + 1).saturating_sub(digits.len())));
    out.push_str(digits);
    if scale > 0 {
        out.insert(out.len() - usize::from(scale), '.');
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_back_the_same_or_is_marked_as_inexact() {
        use Storage::*;
        let decimals = ["-0.05", "0.00", "12.50", "12.5", "-0.00", "NaN", "1000.00", "18446744073709551615", "5"];
        let others =
            [Value::Null, Value::Bool(true), Value::Int(-1), Value::Double(0.5), Value::Float(0.5), Value::Text("é")];
        let times = [Value::Time(-1000), Value::Time(1), Value::Time(1000), Value::Date(i32::MAX), Value::Date(-3)];
        let moments = [Value::DateTime(1), Value::Instant(1), Value::Instant(i64::MIN), Value::ZeroDate("0000-00-00")];
        let values = [&decimals.map(Value::Decimal)[..], &others, &times, &moments, &[Value::Bytes(b"\xff")]].concat();
        let numbers = [Bool, Int, Unsigned, Float, Double, Decimal(5, 2), Digits];
        for storage in numbers.into_iter().chain([Text, Bytes, Date, TimeInMicros, TimeInNanos, DateTime, Instant]) {
            let mut inexact = Vec::new();
            let array = storage.encode(values.iter().copied(), &mut inexact);
            assert_eq!(*array.data_type(), storage.data_type());
            assert!(inexact.len() < values.len() - 1, "{storage:?}");
            for (row, value) in values.iter().enumerate() {
                let is_same = storage.decode(&array, row, &mut String::new()) == *value;
                assert_eq!(is_same, !inexact.contains(&row), "{value:?} as {storage:?}");
            }
        }
    }
}
