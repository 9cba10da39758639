//! The Parquet types that Arrow's reader would change or refuse, and how xdb reads them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, Fields, Float64Type, IntervalDayTimeType, IntervalUnit, IntervalYearMonthType, Schema,
    TimeUnit,
};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescriptor, Type as ParquetType};

use crate::error::{Error, Result};
use crate::mapping::value_type;
use crate::value::{Column, NativeType, Type};

/// Spark's INT96 timestamps are read as microseconds, because as nanoseconds they would wrap around after 2262.
pub fn exact(found: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    with_leaf_types(found, |leaf, ty| match ty {
        DataType::Timestamp(_, zone) if leaf.physical_type() == Physical::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        DataType::Binary if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8,
        other => other.clone(),
    })
}

/// Arrow reads either the months of an `INTERVAL` or its days and time. This reads the part that `found` leaves out.
pub fn other_part_of_intervals(found: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    with_leaf_types(found, |_, ty| match ty {
        DataType::Interval(IntervalUnit::YearMonth) => DataType::Interval(IntervalUnit::DayTime),
        DataType::Interval(_) => DataType::Interval(IntervalUnit::YearMonth),
        other => other.clone(),
    })
}

pub fn has_nonzero_interval(array: &ArrayRef) -> bool {
    any_leaf(array, &|leaf| {
        let months = leaf.as_primitive_opt::<IntervalYearMonthType>();
        let days = leaf.as_primitive_opt::<IntervalDayTimeType>();
        months.is_some_and(|months| months.iter().flatten().any(|months| months != 0))
            || days.is_some_and(|days| days.iter().flatten().any(|days| days != Default::default()))
    })
}

fn any_leaf(array: &ArrayRef, test: &dyn Fn(&ArrayRef) -> bool) -> bool {
    test(array) || array.to_data().child_data().iter().any(|child| any_leaf(&make_array(child.clone()), test))
}

/// Arrow's schema has one leaf for each of Parquet's columns, in the same order.
fn with_leaf_types(
    found: &ArrowReaderMetadata,
    choose: impl Fn(&ColumnDescriptor, &DataType) -> DataType,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let mut leaves = found.parquet_schema().columns().iter();
    let mut change = |ty: DataType| match ty {
        nested if nested.is_nested() => nested,
        ty => leaves.next().map_or_else(|| ty.clone(), |leaf| choose(leaf, &ty)),
    };
    let fields: Fields = found.schema().fields().iter().map(|field| rebuilt(field, &mut change)).collect();
    if fields == *found.schema().fields() {
        return Ok(found.clone());
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(found.metadata().clone(), options)
}

/// Applies `change` to each type in the field, from the inside out.
fn rebuilt(field: &FieldRef, change: &mut dyn FnMut(DataType) -> DataType) -> FieldRef {
    let ty = match field.data_type() {
        DataType::List(item) => DataType::List(rebuilt(item, change)),
        DataType::LargeList(item) => DataType::LargeList(rebuilt(item, change)),
        DataType::ListView(item) => DataType::ListView(rebuilt(item, change)),
        DataType::LargeListView(item) => DataType::LargeListView(rebuilt(item, change)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(rebuilt(item, change), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(rebuilt(entries, change), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| rebuilt(field, change)).collect()),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(change(ty)))
}

pub fn column(field: &Field, root: &ParquetType) -> Result<Column> {
    let ty = match field.data_type() {
        nested if nested.is_nested() => Type::Json,
        DataType::FixedSizeBinary(16) if root.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid) => {
            Type::Uuid
        }
        other => value_type(other)?,
    };
    // Unlike a text file's, this text is never the spelling of bytes.
    let native = matches!(ty, Type::Text(_)).then(|| NativeType { driver: "parquet", name: "string".to_owned() });
    Ok(Column { native, ..Column::new(field.name(), ty) })
}

/// UUIDs become text, and lists, maps and structs become JSON text.
pub fn flattened(field: &FieldRef, array: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    if let (Type::Uuid, Some(uuids)) = (&column.ty, array.as_fixed_size_binary_opt()) {
        let texts = uuids.iter().map(|bytes| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string()));
        return Ok(Arc::new(texts.collect::<StringArray>()));
    }
    if !field.data_type().is_nested() {
        return Ok(array.clone());
    }
    to_json(field, array).map_err(|error| error.context(format_args!("column {}", column.name)))
}

fn to_json(field: &FieldRef, array: &ArrayRef) -> Result<ArrayRef> {
    if any_leaf(array, &has_non_finite_float) {
        return Err(Error::failed("a list, map or struct holds NaN or infinity, which JSON cannot hold"));
    }
    let field = rebuilt(field, &mut with_text_keys);
    let array = cast(array, field.data_type())?;
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, array.as_ref(), &options)?;
    let mut texts = StringBuilder::new();
    let mut json = Vec::new();
    for row in 0..array.len() {
        if array.is_null(row) {
            texts.append_null();
        } else {
            json.clear();
            encoder.encode(row, &mut json);
            texts.append_value(String::from_utf8_lossy(&json));
        }
    }
    Ok(Arc::new(texts.finish()))
}

fn has_non_finite_float(leaf: &ArrayRef) -> bool {
    let is_finite = |doubles: ArrayRef| doubles.as_primitive::<Float64Type>().iter().flatten().all(f64::is_finite);
    leaf.data_type().is_floating() && !cast(leaf, &DataType::Float64).is_ok_and(is_finite)
}

/// JSON's keys are strings.
fn with_text_keys(ty: DataType) -> DataType {
    if let DataType::Map(entries, is_sorted) = &ty
        && let DataType::Struct(fields) = entries.data_type()
        && let [key, value] = &fields[..]
        && key.data_type().is_primitive()
    {
        let key = Arc::new(Field::clone(key).with_data_type(DataType::Utf8));
        let entries = Field::clone(entries).with_data_type(DataType::Struct([key, value.clone()].into()));
        return DataType::Map(Arc::new(entries), *is_sorted);
    }
    ty
}
