//! Reads Parquet into rows. Lists, maps and structs become JSON text.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;

use crate::error::{Error, Result};
use crate::files::input::unreadable;
use crate::files::rows::RowBuffer;
use crate::files::source::positions;
use crate::mapping::{from_arrow, value_type};
use crate::value::{BATCH_BYTES, Column, NativeType, Type};

const MAX_BATCH_ROWS: i64 = 4096;

struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
    columns: Vec<Column>,
}

fn open(path: &Path) -> Result<ParquetFile> {
    let file = File::open(path).map_err(|error| unreadable(path.display(), error))?;
    let metadata = metadata(&file).map_err(|error| unreadable(path.display(), error))?;
    let columns = metadata.schema().fields().iter().map(|field| column(field)).collect::<Result<_>>();
    Ok(ParquetFile { file, columns: columns.map_err(|error| error.context(path.display()))?, metadata })
}

/// Spark's INT96 timestamps are read as microseconds, because as nanoseconds they would wrap around after 2262.
fn metadata(file: &File) -> Result<ArrowReaderMetadata, ParquetError> {
    let found = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let roots = found.parquet_schema().root_schema().get_fields();
    let is_int96: Vec<_> =
        roots.iter().map(|root| root.is_primitive() && root.get_physical_type() == Physical::INT96).collect();
    if !is_int96.contains(&true) {
        return Ok(found);
    }
    let fields = found.schema().fields().iter().zip(is_int96).map(|(field, is_int96)| match field.data_type() {
        DataType::Timestamp(_, zone) if is_int96 => {
            Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => Field::clone(field),
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    ArrowReaderMetadata::try_new(found.metadata().clone(), ArrowReaderOptions::new().with_schema(schema))
}

fn column(field: &Field) -> Result<Column> {
    let ty = if field.data_type().is_nested() { Type::Json } else { value_type(field.data_type())? };
    // Unlike a text file's, this text is never the spelling of bytes.
    let native = matches!(ty, Type::Text(_)).then(|| NativeType { driver: "parquet", name: "string".to_owned() });
    Ok(Column { native, ..Column::new(field.name(), ty) })
}

/// The first file's columns, and the number of rows in all the files.
pub fn read_schema(paths: &[PathBuf]) -> Result<(Vec<Column>, u64)> {
    let mut columns = Vec::new();
    let mut rows = 0_u64;
    for path in paths {
        let opened = open(path)?;
        if columns.is_empty() {
            columns.clone_from(&opened.columns);
        }
        opened.positions(&columns, &Vec::from_iter(0..columns.len()), path)?;
        rows = rows.saturating_add(opened.metadata.metadata().file_metadata().num_rows().unsigned_abs());
    }
    Ok((columns, rows))
}

pub fn read(
    paths: &[PathBuf],
    columns: &[Column],
    wanted: &[usize],
    limit: Option<u64>,
    rows: &mut RowBuffer<'_>,
) -> Result<()> {
    for path in paths {
        if !rows.wants_more() {
            break;
        }
        let opened = open(path)?;
        let wanted = opened.positions(columns, wanted, path)?;
        opened
            .read(&wanted, limit, rows)
            .map_err(|error| error.context(format_args!("cannot read {}", path.display())))?;
    }
    Ok(())
}

impl ParquetFile {
    fn positions(&self, first: &[Column], wanted: &[usize], path: &Path) -> Result<Vec<usize>> {
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let found = positions(&names(first), &names(&self.columns), wanted, &path.display().to_string())?;
        match wanted.iter().zip(&found).find(|(wanted, found)| first[**wanted].ty != self.columns[**found].ty) {
            Some((at, _)) => Err(Error::failed(format_args!(
                "{}: column {} has another type than in the first file",
                path.display(),
                first[*at].name
            ))),
            None => Ok(found),
        }
    }

    fn read(self, wanted: &[usize], limit: Option<u64>, rows: &mut RowBuffer<'_>) -> Result<()> {
        let mut roots = wanted.to_vec();
        roots.sort_unstable();
        roots.dedup();
        let groups = self.metadata.metadata().row_groups().iter();
        let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(0);
        let batch_rows = (BATCH_BYTES as i64 / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize;
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), roots.iter().copied());
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file, self.metadata)
            .with_projection(mask)
            .with_batch_size(batch_rows);
        if let Some(limit) = limit {
            builder = builder.with_limit(limit as usize);
        }
        let columns: Vec<_> = wanted.iter().map(|at| self.columns[*at].clone()).collect();
        for found in builder.build().map_err(Error::failed)? {
            let found = found?;
            let array = |column: &usize| {
                let at = roots.partition_point(|root| root < column);
                nested_to_json(&found.schema_ref().fields()[at], found.column(at))
            };
            let arrays = wanted.iter().map(array).collect::<Result<Vec<_>>>()?;
            from_arrow(&arrays, &columns)?.into_iter().try_for_each(|batch| rows.push_batch(batch))?;
        }
        Ok(())
    }
}

fn nested_to_json(field: &FieldRef, array: &ArrayRef) -> Result<ArrayRef> {
    if !field.data_type().is_nested() {
        return Ok(array.clone());
    }
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(field, array.as_ref(), &options)?;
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
