//! New rows on their way into a table. They wait on this machine, by partition, until there are enough for large files.
//! Their keys are then looked for in the whole table at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cells::Storage;
use super::file_writer::FileWriter;
use super::key_set::{KeyHasher, KeySet};
use super::listing::{DataFile, MarkerKind};
use super::table::LakeTable;
use super::writer::Writer;
use crate::connector::BlockFile;
use crate::error::{Error, Kind, Result};
use crate::sync::blocking;
use crate::value::checksum::{RowChecksum, RowEncoder, checksum};
use crate::value::{Batch, Value};

pub const DEFAULT_FILE_SIZE: u64 = 128_000_000;
/// This bounds the memory for the keys.
const MAX_ROWS: usize = 2_000_000;
/// Rows seldom compress to less than this share of their size.
const COMPRESSION: u64 = 4;
const MAX_BUFFERED_BYTES: usize = 4 << 20;
const MAX_PARTITIONS: usize = 10_000;

/// What happens to a row whose key the table has already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDuplicate {
    Refuse,
    Skip,
    /// An equal row is skipped, and a different one is refused. The rows under the segment's own id are not looked at.
    SkipEqual,
    /// The same, but a different row is written too. [`Writer::remove_older_rows`] then takes out the older one.
    Overwrite,
}

pub struct Segment {
    table: LakeTable,
    /// The table's column for each cell of a row.
    columns: Vec<usize>,
    file_size: u64,
    /// A row replaces one that differs only by NULLs in these cells.
    fillable: Vec<usize>,
    /// Each set of those cells that some stored row has as NULL.
    null_sets: BTreeSet<Vec<usize>>,
    hasher: KeyHasher,
    keys: KeySet,
    /// By label: the rows that are still in memory, and the blocks that have the others.
    partitions: BTreeMap<String, (Batch, Vec<usize>)>,
    blocks: BlockFile,
    buffered_bytes: usize,
    payload: u64,
}

/// What the table, or an earlier row of the segment, has under a key.
#[derive(Clone, Copy)]
enum Taken {
    /// The segment has the key more than once, and none of those rows has been written.
    NotYet,
    ByRow(RowChecksum),
    /// The row may still be withdrawn, so nothing can rely on it.
    ByUnfinishedArchive,
}

impl Segment {
    pub fn new(table: &LakeTable, columns: &[usize], file_size: u64) -> Self {
        Self {
            table: table.clone(),
            columns: columns.to_vec(),
            file_size,
            fillable: Vec::new(),
            null_sets: BTreeSet::new(),
            hasher: KeyHasher::new(table, columns),
            keys: KeySet::default(),
            partitions: BTreeMap::new(),
            blocks: BlockFile::default(),
            buffered_bytes: 0,
            payload: 0,
        }
    }

    pub fn filling(self, cells: &[usize]) -> Self {
        Self { fillable: cells.to_vec(), ..self }
    }

    pub fn is_full(&self) -> bool {
        self.keys.len() >= MAX_ROWS || self.payload >= self.file_size.saturating_mul(COMPRESSION)
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.keys.add(&mut self.hasher, batch);
        self.payload += batch.payload() as u64;
        let partitioning = self.table.definition.partitioning.as_ref();
        let column = partitioning.map(|it| self.table.definition.position(&it.column)).transpose()?;
        let storage = column.map(|column| Storage::of(&self.table.table.columns[column].column));
        let cell = self.columns.iter().position(|it| Some(*it) == column);
        for row in 0..batch.len() {
            let value = cell.map_or(Value::Null, |cell| batch.get(row, cell));
            let label = partitioning.zip(storage).map(|(it, storage)| it.label(value, storage)).unwrap_or_default();
            let (rows, blocks) =
                self.partitions.entry(label).or_insert_with(|| (Batch::new(batch.width()), Vec::new()));
            rows.push_row(batch.row(row));
            if rows.is_full() {
                blocks.push(self.blocks.push_batch(&std::mem::replace(rows, Batch::new(batch.width())))?);
            }
        }
        if self.partitions.len() > MAX_PARTITIONS {
            return Err(Error::failed(format_args!("these rows belong to more than {MAX_PARTITIONS} partitions"))
                .with_hint("partition the table by a longer period, or by a column with fewer values"));
        }
        self.buffered_bytes += batch.size();
        if self.buffered_bytes > MAX_BUFFERED_BYTES { self.empty_buffers() } else { Ok(()) }
    }

    fn empty_buffers(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        for (rows, blocks) in self.partitions.values_mut().filter(|(rows, _)| !rows.is_empty()) {
            blocks.push(self.blocks.push_batch(&std::mem::replace(rows, Batch::new(self.columns.len())))?);
        }
        Ok(())
    }

    /// Uploads the rows under this id, and starts again. `encoder` says which rows are equal, and `skip` is given the
    /// checksum of each row that is left out.
    pub async fn upload(
        &mut self,
        writer: &Writer,
        id: &str,
        (on_duplicate, encoder): (OnDuplicate, &mut RowEncoder),
        skip: &mut (dyn FnMut(RowChecksum) + Send),
    ) -> Result<Vec<DataFile>> {
        self.empty_buffers()?;
        let empty = Self::new(&self.table, &self.columns, self.file_size).filling(&self.fillable);
        let mut full = std::mem::replace(self, empty);
        let mut taken = full.find_taken_keys(writer, id, on_duplicate, encoder).await?;
        let mut files = Vec::new();
        for (label, (_, blocks)) in std::mem::take(&mut full.partitions) {
            let folder = self.table.definition.partitioning.as_ref().map(|it| it.folder(&label)).unwrap_or_default();
            let mut open = None;
            for block in blocks {
                let batch = full.blocks.batch(block)?;
                let batch = full.without_duplicates(batch, &mut taken, (on_duplicate, encoder), skip)?;
                if batch.is_empty() {
                    continue;
                }
                let mut file = open
                    .take()
                    .map_or_else(|| FileWriter::new(&self.table.table, &self.columns, self.file_size), Ok)?;
                blocking(|| file.write(&batch))?;
                if file.is_full() {
                    files.push(writer.add_file(id, &folder, blocking(|| file.finish())?).await?);
                } else {
                    open = Some(file);
                }
            }
            if let Some(file) = open {
                files.push(writer.add_file(id, &folder, blocking(|| file.finish())?).await?);
            }
        }
        Ok(files)
    }

    async fn find_taken_keys(
        &mut self,
        writer: &Writer,
        id: &str,
        on_duplicate: OnDuplicate,
        encoder: &mut RowEncoder,
    ) -> Result<HashMap<RowChecksum, Taken>> {
        let counts_own_rows = matches!(on_duplicate, OnDuplicate::Refuse | OnDuplicate::Skip);
        let mut taken: HashMap<_, _> =
            self.keys.sort().filter(|_| counts_own_rows).map(|key| (key, Taken::NotYet)).collect();
        let listing = writer.list().await?;
        let counts = |file: &&DataFile| if file.id == id { counts_own_rows } else { listing.is_visible(file) };
        for file in self.keys.files_with_any(&self.table, listing.files.iter().filter(counts).collect()).await? {
            let is_unfinished = listing.has(MarkerKind::Archive, &file.id);
            let mut rows = self.table.all_rows([file], &self.columns);
            while let Some(batch) = rows.next().await? {
                for row in 0..batch.len() {
                    let key = self.hasher.hash(&batch, row);
                    if self.keys.contains(&key) {
                        let is_null = |cell: &usize| batch.get(row, *cell).is_null();
                        self.null_sets.insert(self.fillable.iter().copied().filter(is_null).collect());
                        let whole = checksum(encoder.encode(batch.row(row)).bytes);
                        taken.insert(key, if is_unfinished { Taken::ByUnfinishedArchive } else { Taken::ByRow(whole) });
                    }
                }
            }
        }
        Ok(taken)
    }

    fn without_duplicates(
        &mut self,
        batch: Batch,
        taken: &mut HashMap<RowChecksum, Taken>,
        (on_duplicate, encoder): (OnDuplicate, &mut RowEncoder),
        skip: &mut dyn FnMut(RowChecksum),
    ) -> Result<Batch> {
        if taken.is_empty() {
            return Ok(batch);
        }
        let mut kept = Vec::new();
        for row in 0..batch.len() {
            let Some(other) = taken.get_mut(&self.hasher.hash(&batch, row)) else {
                kept.push(row);
                continue;
            };
            let whole = checksum(encoder.encode(batch.row(row)).bytes);
            match (*other, on_duplicate) {
                (Taken::NotYet, _) => {
                    *other = Taken::ByRow(whole);
                    kept.push(row);
                }
                (Taken::ByRow(_), OnDuplicate::Skip) => skip(whole),
                (Taken::ByRow(stored), OnDuplicate::SkipEqual | OnDuplicate::Overwrite) if stored == whole => {
                    skip(whole)
                }
                (Taken::ByRow(_), OnDuplicate::Overwrite) => kept.push(row),
                (Taken::ByRow(stored), OnDuplicate::SkipEqual) if self.fills(&batch, row, stored, encoder) => {
                    kept.push(row)
                }
                (other, _) => return Err(self.conflict(&batch, row, other, on_duplicate)),
            }
        }
        Ok(batch.select_rows(kept))
    }

    fn fills(&self, batch: &Batch, row: usize, stored: RowChecksum, encoder: &mut RowEncoder) -> bool {
        self.null_sets.iter().any(|nulls| {
            let older =
                batch.row(row).enumerate().map(|(cell, it)| if nulls.contains(&cell) { Value::Null } else { it });
            checksum(encoder.encode(older).bytes) == stored
        })
    }

    fn conflict(&self, batch: &Batch, row: usize, other: Taken, on_duplicate: OnDuplicate) -> Error {
        let table = &self.table.table;
        let cells = self.columns.iter().enumerate().filter(|(_, column)| table.primary_key.contains(column));
        let name = |(cell, column): (usize, &usize)| {
            format!("{} = {}", table.columns[*column].column.name, batch.get(row, cell).excerpt())
        };
        let (path, key) = (&table.path, cells.map(name).collect::<Vec<_>>().join(", "));
        match (other, on_duplicate) {
            (Taken::ByUnfinishedArchive, _) => {
                Error::failed(format_args!("{path} has a row with {key} from another ARCHIVE, which was interrupted"))
                    .with_hint("run that ARCHIVE again first")
            }
            (_, OnDuplicate::Refuse) => Error::failed(format_args!("duplicate key: {path} already has a row with {key}"))
                .with_hint("OPTIONS (on_conflict = 'ignore') skips such rows"),
            _ => Error::new(Kind::CheckFailed, format_args!("{path} already has a different row with {key}")).with_hint(
                "compare the two rows. on_conflict = 'update' overwrites the archived row, whose values are then lost",
            ),
        }
    }
}
