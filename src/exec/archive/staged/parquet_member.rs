//! One table's share of a batch that is staged in Parquet: its rows on their way in, and on their way back out.

use std::collections::HashSet;
use std::sync::Arc;

use super::turn::lock_name;
use crate::connector::lake::{self, LakeTable, OnDuplicate, Segment, Store, Writer};
use crate::error::{Error, Result};
use crate::exec::archive::archiver::Archiver;
use crate::exec::archive::compare::encoders;
use crate::exec::archive::relatives::KeyReader;
use crate::exec::digest::TableDigest;
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, checksum};

pub struct Member<'a> {
    pub archiver: &'a Archiver<'a>,
    pub writer: Writer,
    pub segment: Segment,
    /// The rows that are staged, if two groups can have the same one.
    pub seen: Option<HashSet<RowChecksum>>,
    /// The rows as the source gave them, and as the store has given them back.
    pub staged: TableDigest,
    pub stored: TableDigest,
    /// The cells that the batch's checksums cover.
    pub cells: Vec<usize>,
}

impl<'a> Member<'a> {
    pub async fn claim(store: &Arc<Store>, archiver: &'a Archiver<'a>) -> Result<Self> {
        let (plan, side) = (archiver.plan, &archiver.plan.destination);
        let table = LakeTable::open(store, &side.table.path).await?;
        if table.table != side.table || side.hazards.table_ids.first().map(String::as_str) != Some(table.id()) {
            return Err(Error::failed(format_args!("table {} was changed during the archive", side.table.path)));
        }
        let file_size = plan.options.file_size.unwrap_or(lake::DEFAULT_FILE_SIZE);
        let segment = Segment::new(&table, &side.columns, file_size).filling(&plan.fillable);
        let writer = Writer::claim(table, Some(&lock_name(plan))).await?;
        let (staged, stored) = Default::default();
        Ok(Self { archiver, writer, segment, seen: None, staged, stored, cells: Vec::new() })
    }

    pub async fn upload(&mut self, id: &str, found: &mut HashSet<RowChecksum>) -> Result<()> {
        let plan = self.archiver.plan;
        let on_duplicate =
            if plan.overwrites_different_rows() { OnDuplicate::Overwrite } else { OnDuplicate::SkipEqual };
        let [_, mut encoder] = encoders(plan);
        let mut skip = |row| {
            found.insert(row);
            self.stored.add(row);
        };
        let files = self.segment.upload(&self.writer, id, (on_duplicate, &mut encoder), &mut skip).await?;
        let mut rows = self.writer.table.all_rows(&files, &plan.destination.columns);
        while let Some(batch) = rows.next().await? {
            (0..batch.len()).for_each(|row| self.stored.add(checksum(encoder.encode(batch.row(row)).bytes)));
        }
        Ok(())
    }

    fn checksum_reader(&self) -> KeyReader {
        let plan = self.archiver.plan;
        let [_, reader] =
            KeyReader::pair([&plan.source.read.columns, &plan.destination.read.columns], [&self.cells; 2]);
        reader
    }

    pub async fn save(&self, id: &str, wanted: &HashSet<RowChecksum>) -> Result<()> {
        let (archiver, mut reader, listing) = (self.archiver, self.checksum_reader(), self.writer.list().await?);
        let mut rows = self.writer.table.all_rows(listing.files_of(id), &archiver.plan.destination.columns);
        let mut copies = Batch::new(archiver.plan.destination.columns.len());
        while let Some(batch) = rows.next().await? {
            for row in (0..batch.len()).filter(|row| wanted.contains(&reader.read(&batch, *row))) {
                copies.push_row(batch.row(row));
            }
        }
        if !copies.is_empty() {
            archiver.context.notice(format!(
                "{} of the interrupted chunk's rows have changed or are no longer in the source, so xdb moves their \
                 copies out of {}, into {}",
                copies.len(),
                archiver.destination.name(),
                archiver.save_to_file(&copies)?.display()
            ));
        }
        Ok(())
    }

    pub async fn take_back(&self, id: &str, rows: &HashSet<RowChecksum>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (plan, mut reader) = (self.archiver.plan, self.checksum_reader());
        for file in self.writer.list().await?.files_of(id) {
            let mut is_removed = |batch: &Batch, row| rows.contains(&reader.read(batch, row));
            self.writer.remove_rows(file, &plan.destination.columns, &mut is_removed).await?;
        }
        Ok(())
    }
}
