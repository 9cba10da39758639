//! Converts rows into Arrow's columns.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryBuilder, BooleanBuilder, NullBufferBuilder, PrimitiveArray, RecordBatch,
    RecordBatchOptions, StringBuilder,
};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type, SchemaRef,
    Time64NanosecondType, TimestampMicrosecondType, i256,
};

use super::value_type;
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Conversion, Leniency, Type, Value};

const SHOWN_CHARS: usize = 90;

pub struct Packer {
    names: Vec<String>,
    schema: SchemaRef,
    /// This gives each dynamically typed cell its column's type.
    conversion: Option<Conversion>,
    /// The cells of a row that are packed, where those are not simply its first.
    picked: Option<Vec<usize>>,
}

impl Packer {
    /// The schema's types are those of [`arrow_type`](super::arrow_type). With no columns, only rows are counted.
    pub fn new(columns: &[Column], schema: SchemaRef) -> Result<Self> {
        let is_typed: Vec<bool> = columns.iter().map(|column| !matches!(column.ty, Type::Dynamic(_))).collect();
        let typed = columns.iter().zip(schema.fields());
        let typed = typed.map(|(column, field)| Ok(Column::new(&column.name, value_type(field.data_type())?)));
        let typed = typed.collect::<Result<Vec<_>>>()?;
        let conversion =
            is_typed.contains(&false).then(|| Conversion::new(columns, &typed, &is_typed, Leniency::default()));
        Ok(Self { names: typed.into_iter().map(|column| column.name).collect(), schema, conversion, picked: None })
    }

    /// For rows that have more cells than the columns. Rows that are only counted stay as they are.
    pub fn picking(self, cells: Vec<usize>) -> Self {
        Self { picked: Some(cells).filter(|cells| !cells.is_empty()), ..self }
    }

    pub fn pack(&self, mut batch: Batch) -> Result<RecordBatch> {
        if batch.width() < self.names.len() || self.picked.iter().flatten().any(|cell| *cell >= batch.width()) {
            return Err(Error::failed("the table's columns changed while the query ran"));
        }
        if let Some(cells) = &self.picked {
            batch = batch.select_columns(cells);
        }
        if let Some(conversion) = &self.conversion
            && let Some(refusal) = conversion.apply(&mut batch).into_iter().next()
        {
            return Err(
                Error::failed(refusal.reason).with_hint("the embedded engine needs one type for a whole column")
            );
        }
        let arrays = self.names.iter().zip(self.schema.fields()).enumerate().map(|(column, (name, field))| {
            Cells { batch: &batch, column }
                .array(field.data_type())
                .map_err(|value| cannot_hold(name, value, field.data_type()))
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect::<Result<_>>()?, &options)?)
    }
}

fn cannot_hold(name: &str, value: Value<'_>, data_type: &DataType) -> Error {
    let text: String = value.to_text().chars().take(SHOWN_CHARS).collect();
    Error::failed(format_args!("column {name}: the embedded engine cannot hold {text} exactly, as a {data_type}"))
        .with_hint("leave out the column or the row; a query on this link alone can read it")
}

struct Cells<'a> {
    batch: &'a Batch,
    column: usize,
}

impl<'a> Cells<'a> {
    fn iter(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let batch = self.batch;
        let column = self.column;
        (0..batch.len()).map(move |row| batch.get(row, column))
    }

    /// The error is the first value that does not fit.
    fn array(&self, data_type: &DataType) -> Result<ArrayRef, Value<'a>> {
        match *data_type {
            DataType::Int64 => self.primitive::<Int64Type>(data_type, |value| match value {
                Value::Int(number) => Some(number),
                Value::Decimal(digits) => digits.parse().ok(),
                _ => None,
            }),
            DataType::Float32 => self.primitive::<Float32Type>(data_type, |value| match value {
                Value::Float(number) => Some(number),
                _ => None,
            }),
            DataType::Float64 => self.primitive::<Float64Type>(data_type, |value| match value {
                Value::Double(number) => Some(number),
                _ => None,
            }),
            DataType::Decimal128(precision, scale) => self.primitive::<Decimal128Type>(data_type, |value| {
                unscaled(value, precision, scale, |number: i128, digit| number * 10 + i128::from(digit))
            }),
            DataType::Decimal256(precision, scale) => self.primitive::<Decimal256Type>(data_type, |value| {
                unscaled(value, precision, scale, |number: i256, digit| number * i256::from(10) + i256::from(digit))
            }),
            DataType::Date32 => self.primitive::<Date32Type>(data_type, |value| match value {
                Value::Date(i32::MIN | i32::MAX) => None,
                Value::Date(days) => Some(days),
                _ => None,
            }),
            DataType::Time64(_) => self.primitive::<Time64NanosecondType>(data_type, |value| match value {
                Value::Time(nanos) => Some(nanos),
                _ => None,
            }),
            DataType::Timestamp(..) => self.primitive::<TimestampMicrosecondType>(data_type, |value| match value {
                Value::DateTime(micros) | Value::Instant(micros) if micros != i64::MIN && micros != i64::MAX => {
                    Some(micros)
                }
                _ => None,
            }),
            DataType::Boolean => self.booleans(),
            DataType::Binary => self.bytes(),
            _ => self.texts(),
        }
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        data_type: &DataType,
        native: impl Fn(Value<'a>) -> Option<T::Native>,
    ) -> Result<ArrayRef, Value<'a>> {
        let mut values = Vec::with_capacity(self.batch.len());
        let mut nulls = NullBufferBuilder::new(self.batch.len());
        for value in self.iter() {
            nulls.append(!value.is_null());
            values.push(if value.is_null() { T::Native::default() } else { native(value).ok_or(value)? });
        }
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(data_type.clone())))
    }

    fn booleans(&self) -> Result<ArrayRef, Value<'a>> {
        let mut array = BooleanBuilder::with_capacity(self.batch.len());
        for value in self.iter() {
            match value {
                Value::Null => array.append_null(),
                Value::Bool(truth) => array.append_value(truth),
                other => return Err(other),
            }
        }
        Ok(Arc::new(array.finish()))
    }

    fn bytes(&self) -> Result<ArrayRef, Value<'a>> {
        let mut array = BinaryBuilder::with_capacity(self.batch.len(), self.payload());
        for value in self.iter() {
            match value {
                Value::Null => array.append_null(),
                Value::Bytes(bytes) => array.append_value(bytes),
                other => return Err(other),
            }
        }
        Ok(Arc::new(array.finish()))
    }

    fn texts(&self) -> Result<ArrayRef, Value<'a>> {
        let mut array = StringBuilder::with_capacity(self.batch.len(), self.payload());
        for value in self.iter() {
            match value {
                Value::Null => array.append_null(),
                Value::Text(text) => array.append_value(text),
                Value::Time(_) => array.append_value(value.to_text()),
                other => return Err(other),
            }
        }
        Ok(Arc::new(array.finish()))
    }

    /// The exact size of the text and bytes, because spare capacity would count against the memory limit.
    fn payload(&self) -> usize {
        let len = |value| match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        self.iter().map(len).sum()
    }
}

/// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
fn unscaled<T: Default>(value: Value<'_>, precision: u8, scale: i8, append: impl Fn(T, i8) -> T) -> Option<T> {
    let mut buffer = itoa::Buffer::new();
    let text = match value {
        Value::Int(number) => buffer.format(number),
        Value::Decimal(text) => text,
        _ => return None,
    };
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = whole.trim_start_matches('0');
    let fraction = fraction.trim_end_matches('0');
    let scale = usize::try_from(scale).ok()?;
    if whole.len() + scale > usize::from(precision) {
        return None;
    }
    let padding = std::iter::repeat_n(b'0', scale.checked_sub(fraction.len())?);
    let mut digits = whole.bytes().chain(fraction.bytes()).chain(padding);
    digits.try_fold(T::default(), |number, digit| {
        digit.is_ascii_digit().then(|| append(number, sign * (digit - b'0') as i8))
    })
}
