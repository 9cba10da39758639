//! Reads one Parquet file of a table: only the row groups and columns that are needed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};

use super::cells::Storage;
use super::definition::from_json;
use super::file_writer::{NOTES_KEY, Notes};
use super::filter::Bounds;
use super::store::{REQUESTS_IN_FLIGHT, Store};
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::value::{BATCH_BYTES, Batch, Column, Value};

/// Most footers fit in this, and so take one request.
const TAIL_BYTES: u64 = 64 << 10;
const MAX_FOOTER_BYTES: u64 = 256 << 20;
const MAX_CACHED_BYTES: usize = 16 << 20;
const MAX_BATCH_ROWS: usize = 2_048;

pub struct Footer {
    metadata: ArrowReaderMetadata,
    notes: Notes,
}

/// The footers that were read lately, by the path and the version of their files.
#[derive(Default)]
pub struct Footers(Mutex<(HashMap<String, Arc<Footer>>, usize)>);

pub struct FileReader<'a> {
    store: &'a Store,
    object: &'a ObjectMeta,
    footer: Arc<Footer>,
    /// For each cell of a row, its storage and its column in the file. A file lacks the columns that are newer than it.
    cells: Vec<(Storage, Option<usize>)>,
}

/// The rows of one row group.
pub struct GroupRows {
    /// There is none if no column is read.
    batches: Option<ParquetRecordBatchReader>,
    cells: Vec<(Storage, Option<usize>)>,
    /// The columns of the file that are read, in order.
    columns: Vec<usize>,
    exact_values: Batch,
    /// Where `exact_values` has the value for a row of the group and a column of the file.
    exact_places: HashMap<(i64, i64), usize>,
    rows_read: usize,
    rows: usize,
    name: String,
}

fn damaged(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("{name} is damaged, or is not a Parquet file of this table: {reason}"))
}

async fn read_footer(store: &Store, object: &ObjectMeta) -> Result<Arc<Footer>> {
    let version = format!("{} {:?}", object.location, object.e_tag);
    if let Some(footer) = lock(&store.footers.0).0.get(&version) {
        return Ok(footer.clone());
    }
    let (name, size) = (store.describe(&object.location), object.size);
    let mut tail =
        if size < 12 { Bytes::new() } else { store.get_range(object, size.saturating_sub(TAIL_BYTES)..size).await? };
    let length = match tail.last_chunk() {
        Some([a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([*a, *b, *c, *d])) + 8,
        _ => u64::MAX,
    };
    if length > size.min(MAX_FOOTER_BYTES) {
        return Err(damaged(&name, "it has no footer"));
    }
    if length > tail.len() as u64 {
        tail = store.get_range(object, size - length..size).await?;
    }
    let encoded = tail.len().checked_sub(length as usize).and_then(|start| tail.get(start..tail.len() - 8));
    let metadata =
        ParquetMetaDataReader::decode_metadata(encoded.unwrap_or_default()).map_err(|it| damaged(&name, it))?;
    let entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let notes = entries.filter(|entry| entry.key == NOTES_KEY).find_map(|entry| entry.value.as_deref());
    let notes: Notes = from_json(notes.ok_or_else(|| damaged(&name, "xdb did not write it"))?.as_bytes(), &name)?;
    let width = metadata.file_metadata().schema_descr().num_columns();
    if notes.groups.len() != metadata.num_row_groups() || notes.groups.iter().any(|it| it.checksums.len() != width) {
        return Err(damaged(&name, "another program has rewritten it"));
    }
    let memory = metadata.memory_size();
    let metadata =
        ArrowReaderMetadata::try_new(Arc::new(metadata), Default::default()).map_err(|it| damaged(&name, it))?;
    let footer = Arc::new(Footer { metadata, notes });
    let (cached, cached_bytes) = &mut *lock(&store.footers.0);
    if *cached_bytes > MAX_CACHED_BYTES {
        (*cached, *cached_bytes) = Default::default();
    }
    *cached_bytes += memory;
    cached.insert(version, footer.clone());
    Ok(footer)
}

impl<'a> FileReader<'a> {
    pub async fn open(store: &'a Store, object: &'a ObjectMeta, columns: &[&Column]) -> Result<Self> {
        let footer = read_footer(store, object).await?;
        let mut cells = Vec::new();
        for column in columns {
            let storage = Storage::of(column);
            let found = footer.metadata.schema().column_with_name(&column.name);
            if found.is_some_and(|(_, field)| *field.data_type() != storage.data_type()) {
                let reason = format!("its column {} has another type", column.name);
                return Err(damaged(&store.describe(&object.location), reason));
            }
            cells.push((storage, found.map(|(position, _)| position)));
        }
        Ok(Self { store, object, footer, cells })
    }

    pub fn group_count(&self) -> usize {
        self.footer.notes.groups.len()
    }

    pub fn rows_in(&self, group: usize) -> u64 {
        self.footer.metadata.metadata().row_group(group).num_rows().try_into().unwrap_or(0)
    }

    /// Returns `None` if the cell may have any value in this group.
    pub fn bounds(&self, group: usize, cell: usize) -> Option<Bounds> {
        let (storage, column) = self.cells[cell];
        let Some(column) = column else { return Some(Bounds::of(Value::Null, Value::Null)) };
        let exact_values = self.footer.notes.groups[group].exact_values.as_ref();
        if !storage.has_bounds() || exact_values.is_some_and(|exact| exact.columns.contains(&column)) {
            return None;
        }
        let metadata = &self.footer.metadata;
        let name = metadata.schema().field(column).name();
        let converter = StatisticsConverter::try_new(name, metadata.schema(), metadata.parquet_schema()).ok()?;
        let group = [metadata.metadata().row_group(group)];
        let (least, greatest) = (converter.row_group_mins(group).ok()?, converter.row_group_maxes(group).ok()?);
        let (mut one, mut other) = (String::new(), String::new());
        let (least, greatest) = (storage.decode(&least, 0, &mut one), storage.decode(&greatest, 0, &mut other));
        (!least.is_null() && !greatest.is_null()).then(|| Bounds::of(least, greatest))
    }

    pub async fn read_group(&self, group: usize) -> Result<GroupRows> {
        let name = self.store.describe(&self.object.location);
        let (metadata, notes) = (&self.footer.metadata, &self.footer.notes.groups[group]);
        let chunks = metadata.metadata().row_group(group).columns();
        let mut columns: Vec<usize> = self.cells.iter().filter_map(|(_, column)| *column).collect();
        columns.sort_unstable();
        columns.dedup();
        let mut wanted = Vec::new();
        for column in &columns {
            let chunk = &chunks[*column];
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).unsigned_abs();
            wanted
                .push((start..start.saturating_add(chunk.compressed_size().unsigned_abs()), notes.checksums[*column]));
        }
        let exact = notes.exact_values.as_ref().filter(|exact| exact.columns.iter().any(|it| columns.contains(it)));
        wanted.extend(exact.map(|exact| (exact.offset..exact.offset.saturating_add(exact.length), exact.checksum)));
        let fetched = self.fetch(&wanted, &name).await?;

        let mut exact_values = Batch::default();
        if let Some(exact) = exact {
            let frame = fetched.get_bytes(exact.offset, exact.length as usize).map_err(|it| damaged(&name, it))?;
            let packed = zstd::decode_all(frame.reader()).map_err(|it| damaged(&name, it))?;
            exact_values =
                Batch::unpack_row(&packed).ok_or_else(|| damaged(&name, "its exact values cannot be read"))?;
        }
        let place = |at: usize| match (exact_values.get(0, at * 3), exact_values.get(0, at * 3 + 1)) {
            (Value::Int(row), Value::Int(column)) => Some(((row, column), at * 3 + 2)),
            _ => None,
        };
        let exact_places = (0..exact_values.width() / 3).filter_map(place).collect();
        let rows = self.rows_in(group) as usize;
        let bytes: u64 = columns.iter().map(|column| chunks[*column].uncompressed_size().unsigned_abs()).sum();
        let batch_rows = (BATCH_BYTES * rows / (bytes as usize + 1)).clamp(1, MAX_BATCH_ROWS);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied()))
            .with_row_groups(vec![group])
            .with_batch_size(batch_rows);
        let batches = (!columns.is_empty()).then(|| builder.build()).transpose().map_err(|it| damaged(&name, it))?;
        Ok(GroupRows {
            batches,
            cells: self.cells.clone(),
            columns,
            exact_values,
            exact_places,
            rows_read: 0,
            rows,
            name,
        })
    }

    /// Neighbours are fetched together. Each range comes with its checksum.
    async fn fetch(&self, wanted: &[(Range<u64>, u32)], name: &str) -> Result<Fetched> {
        if wanted.iter().any(|(range, _)| range.is_empty() || range.end > self.object.size) {
            return Err(damaged(name, "it is cut short"));
        }
        let runs = wanted.chunk_by(|(one, _), (next, _)| one.end == next.start);
        let runs: Vec<_> = runs.map(|run| run[0].0.start..run[run.len() - 1].0.end).collect();
        let get =
            |run: Range<u64>| async move { Ok::<_, Error>((run.start, self.store.get_range(self.object, run).await?)) };
        let fetched = Fetched(futures::stream::iter(runs).map(get).buffered(REQUESTS_IN_FLIGHT).try_collect().await?);
        for (range, checksum) in wanted {
            let bytes = fetched.get_bytes(range.start, (range.end - range.start) as usize);
            if !bytes.is_ok_and(|bytes| crc32fast::hash(&bytes) == *checksum) {
                return Err(damaged(name, "its data does not match its checksums"));
            }
        }
        Ok(fetched)
    }
}

impl GroupRows {
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.rows_read == self.rows {
            return Ok(None);
        }
        let arrays = match self.batches.as_mut().map(Iterator::next) {
            None => None,
            Some(None) => return Err(damaged(&self.name, "it has fewer rows than its footer says")),
            Some(Some(arrays)) => Some(arrays.map_err(|error| damaged(&self.name, error))?),
        };
        let count = arrays.as_ref().map_or(MAX_BATCH_ROWS, |it| it.num_rows()).min(self.rows - self.rows_read);
        let array_of = |column: usize| Some(arrays.as_ref()?.column(self.columns.binary_search(&column).ok()?));
        let sources: Vec<_> =
            self.cells.iter().map(|(storage, column)| (*storage, column.zip(column.and_then(array_of)))).collect();
        let mut batch = Batch::new(sources.len());
        let mut scratch = String::new();
        for row in 0..count {
            for (storage, source) in &sources {
                let Some((column, array)) = source else {
                    batch.push(Value::Null);
                    continue;
                };
                match self.exact_places.get(&((self.rows_read + row) as i64, *column as i64)) {
                    Some(at) => batch.push(self.exact_values.get(0, *at)),
                    None => batch.push(storage.decode(array.as_ref(), row, &mut scratch)),
                }
            }
        }
        self.rows_read += count;
        Ok(Some(batch))
    }
}

/// Some ranges of a file, each with its offset.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    fn rest_from(&self, start: u64) -> parquet::errors::Result<Bytes> {
        let has_it = |(offset, bytes): &&(u64, Bytes)| (*offset..offset + bytes.len() as u64).contains(&start);
        let (offset, bytes) =
            self.0.iter().find(has_it).ok_or_else(|| ParquetError::EOF("it is cut short".to_owned()))?;
        Ok(bytes.slice((start - offset) as usize..))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.rest_from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.rest_from(start)?.get_bytes(0, length)
    }
}
