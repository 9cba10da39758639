//! Converts Arrow's columns into rows.

use std::fmt::Write;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, DurationMicrosecondType, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, Time64NanosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};

use super::{TIME, decimal};
use crate::error::{Error, Result};
use crate::value::calendar::MICROS_PER_DAY;
use crate::value::{Batch, Column, Type, Value};

/// Appends one row's cell, which is not NULL.
type CellReader<'a> = Box<dyn FnMut(usize, &mut Batch) + 'a>;

/// Each cell gets the [`Value`] variant that its column's type names.
pub fn from_arrow(arrays: &[ArrayRef], columns: &[Column]) -> Result<Vec<Batch>> {
    let len = arrays.first().map_or(0, |array| array.len());
    let arrays = arrays.iter().zip(columns);
    let arrays = arrays
        .map(|(array, column)| canonical(array).map_err(|error| error.context(format_args!("column {}", column.name))));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let sources = arrays.iter().zip(columns).map(|(array, column)| (array.nulls(), cell_reader(array, &column.ty)));
    let mut sources: Vec<_> = sources.collect();
    let mut batches = Vec::new();
    let mut batch = Batch::new(columns.len());
    for row in 0..len {
        for (nulls, push) in &mut sources {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) { batch.push(Value::Null) } else { push(row, &mut batch) }
        }
        if batch.is_full() {
            batches.push(batch.take());
        }
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    Ok(batches)
}

/// The same values in one of the few types that [`cell_reader`] reads.
fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::{
        Binary, BinaryView, Boolean, Date32, Date64, Decimal32, Decimal64, Decimal128, Decimal256, Dictionary,
        Duration, FixedSizeBinary, Float16, Float32, Float64, Int8, Int16, Int32, Int64, Interval, LargeBinary, Time32,
        Time64, Timestamp, UInt8, UInt16, UInt32, UInt64, Utf8,
    };
    let strictly = |to: &DataType| cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() });
    let to = match array.data_type() {
        Dictionary(_, values) => return canonical(&strictly(values)?),
        Timestamp(TimeUnit::Nanosecond, _) if has_nanoseconds(array) => {
            return Err(Error::failed("a timestamp has more than six digits of a second"));
        }
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => Int64,
        UInt64 => decimal(20, 0),
        Float16 => Float32,
        Decimal128(_, 0..) | Decimal256(_, 0..) => return Ok(array.clone()),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => decimal(i32::from(*precision) - i32::from(*scale).min(0), i32::from(*scale)),
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        Boolean | Int64 | Float32 | Float64 | Binary | Date32 => return Ok(array.clone()),
        _ => Utf8,
    };
    Ok(strictly(&to)?)
}

fn has_nanoseconds(array: &ArrayRef) -> bool {
    array.as_primitive::<TimestampNanosecondType>().iter().flatten().any(|nanos| nanos % 1000 != 0)
}

fn cell_reader<'a>(array: &'a ArrayRef, ty: &'a Type) -> CellReader<'a> {
    match *array.data_type() {
        DataType::Int64 => plain::<Int64Type>(array, Value::Int),
        DataType::Float32 => plain::<Float32Type>(array, Value::Float),
        DataType::Float64 => plain::<Float64Type>(array, Value::Double),
        DataType::Date32 => plain::<Date32Type>(array, Value::Date),
        DataType::Time64(_) => plain::<Time64NanosecondType>(array, Value::Time),
        DataType::Timestamp(_, None) => plain::<TimestampMicrosecondType>(array, Value::DateTime),
        DataType::Timestamp(_, Some(_)) => plain::<TimestampMicrosecondType>(array, Value::Instant),
        DataType::Decimal128(_, scale) => decimals::<Decimal128Type>(array, scale, ty),
        DataType::Decimal256(_, scale) => decimals::<Decimal256Type>(array, scale, ty),
        DataType::Duration(_) => {
            let values = array.as_primitive::<DurationMicrosecondType>();
            Box::new(move |row, batch| {
                let days = values.value(row) / MICROS_PER_DAY;
                let micros = values.value(row) % MICROS_PER_DAY;
                push_interval(IntervalMonthDayNano::new(0, days as i32, micros * 1000), batch);
            })
        }
        DataType::Interval(_) => {
            let values = array.as_primitive::<IntervalMonthDayNanoType>();
            Box::new(move |row, batch| push_interval(values.value(row), batch))
        }
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(move |row, batch| batch.push(Value::Bool(values.value(row))))
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, batch| batch.push(Value::Bytes(values.value(row))))
        }
        _ => {
            let values = array.as_string::<i32>();
            Box::new(move |row, batch| batch.push(Value::Text(values.value(row))))
        }
    }
}

fn plain<'a, T: ArrowPrimitiveType>(array: &'a ArrayRef, value: fn(T::Native) -> Value<'static>) -> CellReader<'a> {
    let values = array.as_primitive::<T>();
    Box::new(move |row, batch| batch.push(value(values.value(row))))
}

fn decimals<'a, T: ArrowPrimitiveType<Native: std::fmt::Display>>(
    array: &'a ArrayRef,
    scale: i8,
    ty: &'a Type,
) -> CellReader<'a> {
    let values = array.as_primitive::<T>();
    let scale = usize::from(scale.unsigned_abs());
    let mut text = String::new();
    Box::new(move |row, batch| {
        text.clear();
        let _ = write!(text, "{}", values.value(row));
        insert_decimal_point(&mut text, scale);
        batch.push(match ty {
            Type::Decimal { scale: None, .. } if scale > 0 => {
                Value::Decimal(text.trim_end_matches('0').trim_end_matches('.'))
            }
            Type::Decimal { .. } => Value::Decimal(&text),
            _ => text.parse().map_or(Value::Decimal(&text), Value::Int),
        });
    })
}

fn insert_decimal_point(digits: &mut String, scale: usize) {
    if scale > 0 {
        let start = usize::from(digits.starts_with('-'));
        while digits.len() - start <= scale {
            digits.insert(start, '0');
        }
        digits.insert(digits.len() - scale, '.');
    }
}

fn push_interval(interval: IntervalMonthDayNano, batch: &mut Batch) {
    let time = Value::Time(interval.nanoseconds);
    let counts = [(interval.months, "mon"), (interval.days, "day")].into_iter().filter(|(count, _)| *count != 0);
    let mut parts: Vec<String> =
        counts.map(|(count, unit)| format!("{count} {unit}{}", if count == 1 { "" } else { "s" })).collect();
    if parts.is_empty() {
        return batch.push(time);
    }
    if interval.nanoseconds != 0 {
        parts.push(time.to_text());
    }
    batch.push(Value::Text(&parts.join(" ")));
}
