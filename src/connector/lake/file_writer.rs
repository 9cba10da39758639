//! Writes one Parquet file, on this machine.
//!
//! The exact values that the file's types cannot hold follow their row group, in bytes that other readers pass over. The
//! footer says where those are, and has a checksum of each column chunk.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};

use super::cells::Storage;
use super::definition::FORMAT;
use crate::connector::{Table, temporary_file_error};
use crate::error::{Error, Result};
use crate::value::{Batch, Value};

pub const NOTES_KEY: &str = "xdb.table";
/// A query for one key reads one row group, so they are kept small.
const GROUP_ROWS: usize = 64 << 10;
const GROUP_BYTES: u64 = 16 << 20;
const DICTIONARY_BYTES: usize = 64 << 10;
/// Each column's dictionary takes memory of its own.
const MAX_DICTIONARY_COLUMNS: usize = 128;

#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    pub format: u32,
    pub groups: Vec<GroupNotes>,
}

#[derive(Serialize, Deserialize)]
pub struct GroupNotes {
    /// The CRC-32 of each column chunk.
    pub checksums: Vec<u32>,
    pub exact_values: Option<ExactValues>,
}

/// A Zstandard frame of packed values. Each three are a row of the group, a column of the file, and its value.
#[derive(Serialize, Deserialize)]
pub struct ExactValues {
    pub offset: u64,
    pub length: u64,
    pub checksum: u32,
    pub columns: Vec<usize>,
}

pub struct FileWriter {
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    /// For each of the table's columns, how it is stored, and the cell of a row that has it.
    columns: Vec<(Storage, Option<usize>)>,
    file_size: u64,
    notes: Notes,
    group_rows: usize,
    group_bytes: u64,
    exact_values: Vec<u8>,
    inexact_columns: Vec<usize>,
}

impl FileWriter {
    /// `written` has the table's column for each cell of a row. The other columns are NULL.
    pub fn new(table: &Table, written: &[usize], file_size: u64) -> Result<Self> {
        let columns: Vec<_> = (0..table.columns.len())
            .map(|column| (Storage::of(&table.columns[column].column), written.iter().position(|it| *it == column)))
            .collect();
        let named = table.columns.iter().zip(&columns);
        let fields: Vec<_> =
            named.map(|(it, (storage, _))| Field::new(&it.column.name, storage.data_type(), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_dictionary_enabled(columns.len() <= MAX_DICTIONARY_COLUMNS)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_max_row_group_row_count(None)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build();
        let file = tempfile::tempfile().map_err(temporary_file_error)?;
        Ok(Self {
            writer: ArrowWriter::try_new(file, schema.clone(), Some(properties)).map_err(failure)?,
            schema,
            columns,
            file_size,
            notes: Notes { format: FORMAT, groups: Vec::new() },
            group_rows: 0,
            group_bytes: 0,
            exact_values: Vec::new(),
            inexact_columns: Vec::new(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.writer.bytes_written() as u64 >= self.file_size
    }

    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut arrays = Vec::new();
        for (column, (storage, cell)) in self.columns.iter().enumerate() {
            let Some(cell) = *cell else {
                arrays.push(new_null_array(&storage.data_type(), batch.len()));
                continue;
            };
            let mut inexact = Vec::new();
            arrays.push(storage.encode((0..batch.len()).map(|row| batch.get(row, cell)), &mut inexact));
            if !inexact.is_empty() && !self.inexact_columns.contains(&column) {
                self.inexact_columns.push(column);
            }
            for row in inexact {
                let place = [self.group_rows + row, column].map(|number| Value::Int(number as i64));
                place.into_iter().chain([batch.get(row, cell)]).for_each(|value| value.pack(&mut self.exact_values));
            }
        }
        self.writer.write(&RecordBatch::try_new(self.schema.clone(), arrays).map_err(failure)?).map_err(failure)?;
        self.group_rows += batch.len();
        self.group_bytes += batch.payload() as u64;
        if self.group_rows >= GROUP_ROWS || self.group_bytes >= GROUP_BYTES.min(self.file_size) {
            self.end_group()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.group_rows) == 0 {
            return Ok(());
        }
        self.group_bytes = 0;
        self.writer.flush().map_err(failure)?;
        self.writer.sync().map_err(temporary_file_error)?;
        let mut checksums = Vec::new();
        for chunk in self.writer.flushed_row_groups().last().into_iter().flat_map(|group| group.columns()) {
            let (offset, length) = chunk.byte_range();
            let mut bytes = vec![0; length as usize];
            self.writer.inner().read_exact_at(&mut bytes, offset).map_err(temporary_file_error)?;
            checksums.push(crc32fast::hash(&bytes));
        }
        let mut exact_values = None;
        if !self.exact_values.is_empty() {
            let frame = zstd::encode_all(std::mem::take(&mut self.exact_values).as_slice(), 1).map_err(failure)?;
            exact_values = Some(ExactValues {
                offset: self.writer.bytes_written() as u64,
                length: frame.len() as u64,
                checksum: crc32fast::hash(&frame),
                columns: std::mem::take(&mut self.inexact_columns),
            });
            self.writer.write_all(&frame).map_err(temporary_file_error)?;
        }
        self.notes.groups.push(GroupNotes { checksums, exact_values });
        Ok(())
    }

    pub fn finish(mut self) -> Result<File> {
        self.end_group()?;
        let notes = serde_json::to_string(&self.notes).map_err(failure)?;
        self.writer.append_key_value_metadata(KeyValue::new(NOTES_KEY.to_owned(), notes));
        self.writer.into_inner().map_err(failure)
    }
}

fn failure(error: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("cannot write a Parquet file in {}: {error}", std::env::temp_dir().display()))
}
