//! Writes rows as Parquet, one bounded row group at a time.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::checksums::{CREATED_BY, ChecksummedFile};
use crate::error::{Error, Result};
use crate::files::destination::Encoder;
use crate::files::options::Compression;
use crate::mapping::{Packer, arrow_type, value_type};
use crate::output::distinct_names;
use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{Batch, Column, Conversion, Leniency, Refusal, Type, Value};

const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
/// A column with more distinct values than fit here gains little from a dictionary, which is slow to build.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Each dictionary starts with a large table, so those of a wide file would take more memory than its rows.
const MAX_DICTIONARY_COLUMNS: usize = 128;

pub struct ParquetEncoder {
    file: File,
    columns: Vec<Column>,
    compression: Compression,
    leniency: Leniency,
    /// Writing starts with the first rows, because they show what a column without a type holds.
    started: Option<OpenWriter>,
}

struct OpenWriter {
    conversion: Conversion,
    packer: Packer,
    schema: SchemaRef,
    writer: ArrowWriter<ChecksummedFile>,
}

impl ParquetEncoder {
    pub fn new(file: File, columns: &[Column], compression: Compression, leniency: Leniency) -> Self {
        Self { file, columns: columns.to_vec(), compression, leniency, started: None }
    }

    fn start(&self, first: &Batch) -> Result<OpenWriter> {
        let mut targets = Vec::new();
        let mut packed = Vec::new();
        let mut stored = Vec::new();
        let mut is_trusted = Vec::new();
        for (at, (column, name)) in self.columns.iter().zip(distinct_names(&self.columns)).enumerate() {
            let ty = match column.intended_type() {
                Type::Dynamic(_) => type_of_cells((0..first.len()).map(|row| first.get(row, at))),
                ty => ty.clone(),
            };
            let arrow = arrow_type(&ty, &Arc::from("UTC"));
            targets.push(Column::new(&column.name, limits(&ty, &arrow)?));
            is_trusted.push(always_fits(&ty));
            stored.push(Field::new(&name, stored_type(&ty).unwrap_or_else(|| arrow.clone()), true));
            packed.push(Field::new(name, arrow, true));
        }
        let schema = Arc::new(Schema::new(stored));
        let file = ChecksummedFile::new(self.file.try_clone().map_err(Error::failed)?);
        Ok(OpenWriter {
            conversion: Conversion::new(&self.columns, &targets, &is_trusted, self.leniency),
            packer: Packer::new(&targets, Arc::new(Schema::new(packed)))?,
            writer: ArrowWriter::try_new(file, schema.clone(), Some(self.properties())).map_err(Error::failed)?,
            schema,
        })
    }

    fn properties(&self) -> WriterProperties {
        let codec = match self.compression {
            Compression::None => Codec::UNCOMPRESSED,
            Compression::Gzip => Codec::GZIP(Default::default()),
            Compression::Zstd => Codec::ZSTD(Default::default()),
            Compression::Snappy | Compression::Bzip2 | Compression::Zip => Codec::SNAPPY,
        };
        WriterProperties::builder()
            .set_created_by(CREATED_BY.to_owned())
            .set_compression(codec)
            .set_dictionary_enabled(self.columns.len() <= MAX_DICTIONARY_COLUMNS)
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build()
    }

    fn started(&mut self, first: &Batch) -> Result<&mut OpenWriter> {
        let started = match self.started.take() {
            Some(started) => started,
            None => self.start(first)?,
        };
        Ok(self.started.insert(started))
    }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, mut batch: Batch) -> Result<Vec<Refusal>> {
        let OpenWriter { conversion, packer, schema, writer } = self.started(&batch)?;
        let refusals = conversion.apply(&mut batch);
        let packed = packer.pack(batch)?;
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let arrays = packed
            .columns()
            .iter()
            .zip(schema.fields())
            .map(|(array, field)| cast_with_options(array, field.data_type(), &strictly));
        writer
            .write(&RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_, _>>()?)?)
            .map_err(Error::failed)?;
        if writer.in_progress_size() > GROUP_BYTES || writer.memory_size() > 2 * GROUP_BYTES {
            writer.flush().map_err(Error::failed)?;
        }
        Ok(refusals)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<String>> {
        let writer = &mut self.started(&Batch::default())?.writer;
        writer.flush().map_err(Error::failed)?;
        writer.sync().map_err(Error::failed)?;
        writer.append_key_value_metadata(writer.inner().footer_entry());
        writer.finish().map_err(Error::failed)?;
        Ok(Vec::new())
    }
}

fn type_of_cells<'a>(cells: impl Iterator<Item = Value<'a>>) -> Type {
    let rank = |value| match value {
        Value::Null => None,
        Value::Int(_) => Some(0),
        Value::Double(_) => Some(1),
        Value::Bytes(_) | Value::Wire(_) => Some(3),
        _ => Some(2),
    };
    [Type::BIGINT, Type::DOUBLE, Type::TEXT, Type::BYTES][cells.filter_map(rank).max().unwrap_or(2)].clone()
}

/// Whether every value of the type fits its Parquet column without a check.
fn always_fits(ty: &Type) -> bool {
    matches!(
        ty,
        Type::Bool
            | Type::Int { .. }
            | Type::Float { .. }
            | Type::Double { .. }
            | Type::Text(_)
            | Type::Bytes { .. }
            | Type::Json
    ) || matches!(ty, Type::Decimal { precision: Some(..=65), scale: Some(0..=30), non_finite: false })
}

/// What the file's column can hold.
fn limits(ty: &Type, arrow: &DataType) -> Result<Type> {
    Ok(match (ty, arrow) {
        (Type::Int { .. }, _) => ty.clone(),
        (Type::Time { digits, .. }, _) => {
            Type::Time { digits: if *digits > 6 { 9 } else { 6 }, min: 0, max: NANOS_PER_DAY - 1 }
        }
        (_, DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale)) => {
            Type::Decimal { precision: Some((*precision).into()), scale: Some((*scale).into()), non_finite: false }
        }
        _ => value_type(arrow)?,
    })
}

/// The file's type, if it is narrower than the one that rows are packed into.
fn stored_type(ty: &Type) -> Option<DataType> {
    use DataType::{Int8, Int16, Int32, Int64, Time64, UInt8, UInt16, UInt32, UInt64};
    match *ty {
        Type::Int { min, max } => [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64].into_iter().find(
            |integer| matches!(value_type(integer), Ok(Type::Int { min: low, max: high }) if low <= min && max <= high),
        ),
        Type::Year => Some(Int16),
        Type::Bits(64..) => Some(UInt64),
        Type::Time { digits: ..=6, .. } => Some(Time64(TimeUnit::Microsecond)),
        _ => None,
    }
}
