//! Reads Parquet into rows.

use std::fs::File;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::metadata::RowGroupMetaData;

use super::{checksums, types};
use crate::error::{Error, Result};
use crate::files::input::unreadable;
use crate::files::rows::RowBuffer;
use crate::files::source::positions;
use crate::files::{Bound, FileOptions};
use crate::mapping::from_arrow;
use crate::value::{BATCH_BYTES, Column, Type, find_name};

const MAX_BATCH_ROWS: i64 = 4096;

pub struct ParquetFile<'a> {
    path: &'a Path,
    file: File,
    metadata: ArrowReaderMetadata,
    columns: Vec<Column>,
}

fn names(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

/// The columns, and the number of rows in all the files.
pub fn read_schema(paths: &[PathBuf], options: &FileOptions) -> Result<(Vec<Column>, u64)> {
    let mut columns = Vec::<Column>::new();
    let mut rows = 0_u64;
    for path in paths {
        let opened = ParquetFile::open(path)?;
        if columns.is_empty() {
            columns.clone_from(&opened.columns);
        } else if options.union_by_name {
            let known = names(&columns);
            let is_new = |column: &&Column| find_name(known.iter().map(String::as_str), &column.name).is_none();
            columns.extend(opened.columns.iter().filter(is_new).cloned());
        }
        opened.positions(&columns, options)?;
        rows = rows.saturating_add(opened.metadata.metadata().file_metadata().num_rows().unsigned_abs());
    }
    Ok((columns, rows))
}

impl<'a> ParquetFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| unreadable(path.display(), error))?;
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).and_then(|it| types::exact(&it));
        let metadata = metadata.map_err(|error| unreadable(path.display(), error))?;
        let stated = metadata.metadata().file_metadata().num_rows();
        let found =
            metadata.metadata().row_groups().iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
        if stated != found {
            let why = format!("it is damaged: its footer says {stated} rows, and its row groups have {found}");
            return Err(unreadable(path.display(), why));
        }
        let fields = metadata.schema().fields().iter().zip(metadata.parquet_schema().root_schema().get_fields());
        let columns = fields.map(|(field, root)| types::column(field, root)).collect::<Result<_>>();
        Ok(Self { path, file, columns: columns.map_err(|error| error.context(path.display()))?, metadata })
    }

    /// Where this file has each of the table's columns.
    fn positions(&self, table: &[Column], options: &FileOptions) -> Result<Vec<Option<usize>>> {
        let file = self.path.display().to_string();
        let found = positions(&names(table), &names(&self.columns), &file, options)?;
        match table.iter().zip(&found).find(|(column, at)| at.is_some_and(|at| self.columns[at].ty != column.ty)) {
            Some((Column { name, .. }, _)) => {
                Err(Error::failed(format_args!("{file}: column {name} has another type than in the first file")))
            }
            None => Ok(found),
        }
    }

    /// `wanted` and `bounds` refer to the columns of `table`.
    pub fn read(
        &self,
        table: &[Column],
        options: &FileOptions,
        wanted: &[usize],
        bounds: &[Bound],
        rows: &mut RowBuffer<'_>,
    ) -> Result<()> {
        let positions = self.positions(table, options)?;
        let mut groups = Vec::from_iter(0..self.metadata.metadata().num_row_groups());
        for bound in bounds {
            if let Some(Some(root)) = positions.get(bound.column) {
                groups.retain(|group| self.range(*group, *root).is_none_or(|(min, max)| bound.admits(&min, &max)));
            }
        }
        let columns: Vec<_> = wanted.iter().map(|at| table[*at].clone()).collect();
        let wanted: Vec<_> = wanted.iter().map(|at| positions[*at]).collect();
        let mut roots: Vec<_> = wanted.iter().flatten().copied().collect();
        roots.sort_unstable();
        roots.dedup();
        let read_group = |group: usize| {
            if !rows.wants_more() {
                return Ok(());
            }
            self.check(group, &roots)?;
            for found in self.reader(&self.metadata, group, &roots, rows.remaining())? {
                let found = found?;
                let array = |(root, column): (&Option<usize>, &Column)| {
                    let Some(root) = root else { return Ok(new_null_array(&DataType::Utf8, found.num_rows())) };
                    let at = roots.partition_point(|other| other < root);
                    types::flattened(&found.schema_ref().fields()[at], found.column(at), column)
                };
                let arrays = wanted.iter().zip(&columns).map(array).collect::<Result<Vec<_>>>()?;
                from_arrow(&arrays, &columns)?.into_iter().try_for_each(|batch| rows.push_batch(batch))?;
            }
            Ok(())
        };
        let outcome: Result<()> = groups.into_iter().try_for_each(read_group);
        outcome.map_err(|error| error.context(format_args!("cannot read {}", self.path.display())))
    }

    /// The lowest and highest value of a column in a row group, if its statistics can be trusted. Those of floats
    /// leave out NaN, and old writers sorted text by signed bytes.
    fn range(&self, group: usize, root: usize) -> Option<(ScalarValue, ScalarValue)> {
        let Column { name, ty, .. } = &self.columns[root];
        let is_ordered = matches!(
            ty,
            Type::Int { .. }
                | Type::Decimal { .. }
                | Type::Text(_)
                | Type::Date(_)
                | Type::DateTime { .. }
                | Type::Instant { .. }
        );
        let schema = self.metadata.parquet_schema();
        let converter = StatisticsConverter::try_new(name, self.metadata.schema(), schema).ok()?;
        let leaf = converter.parquet_column_index()?;
        let group = self.metadata.metadata().row_group(group);
        let chunk = group.columns().get(leaf)?;
        let is_trusted = !chunk.statistics()?.is_min_max_deprecated() && chunk.column_type() != Physical::INT96;
        if !is_ordered || !is_trusted || schema.get_column_root_idx(leaf) != root {
            return None;
        }
        let min = ScalarValue::try_from_array(&converter.row_group_mins([group]).ok()?, 0).ok()?;
        let max = ScalarValue::try_from_array(&converter.row_group_maxes([group]).ok()?, 0).ok()?;
        Some((min, max))
    }

    /// Refuses a row group whose values would be read wrongly.
    fn check(&self, group: usize, roots: &[usize]) -> Result<()> {
        let root_of = |leaf: usize| self.metadata.parquet_schema().get_column_root_idx(leaf);
        let chunks = self.metadata.metadata().row_group(group).columns().iter().enumerate();
        let chunks: Vec<_> = chunks.filter(|(leaf, _)| roots.binary_search(&root_of(*leaf)).is_ok()).collect();
        let ranges = chunks.iter().map(|(_, chunk)| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            (start.cast_unsigned(), chunk.compressed_size().cast_unsigned())
        });
        checksums::verify(&self.file, self.metadata.metadata().file_metadata(), ranges)?;
        for (leaf, _) in chunks.iter().filter(|(_, it)| it.column_descr().converted_type() == ConvertedType::INTERVAL) {
            let other_part = types::other_part_of_intervals(&self.metadata).map_err(Error::failed)?;
            for found in self.reader(&other_part, group, &[root_of(*leaf)], u64::MAX)? {
                if found?.columns().iter().any(types::has_nonzero_interval) {
                    let name = &self.columns[root_of(*leaf)].name;
                    return Err(Error::failed(format_args!(
                        "column {name}: xdb cannot read an INTERVAL that has months"
                    ))
                    .with_hint("leave the column out, or have it written as text"));
                }
            }
        }
        Ok(())
    }

    fn reader(
        &self,
        metadata: &ArrowReaderMetadata,
        group: usize,
        roots: &[usize],
        limit: u64,
    ) -> Result<ParquetRecordBatchReader> {
        let sizes = metadata.metadata().row_group(group);
        let row_bytes = sizes.total_byte_size() / sizes.num_rows().max(1);
        let batch_rows = (BATCH_BYTES as i64 / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize;
        let file = self.file.try_clone().map_err(Error::failed)?;
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied()))
            .with_row_groups(vec![group])
            .with_batch_size(batch_rows);
        if limit < sizes.num_rows().unsigned_abs() {
            builder = builder.with_limit(limit as usize);
        }
        builder.build().map_err(Error::failed)
    }
}
