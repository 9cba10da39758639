//! Replaces a table's files: to merge small ones, to take rows out of one, or to empty the table. A new file is always
//! read back before an old one goes.

use std::collections::BTreeMap;

use super::definition::FORMAT;
use super::file_writer::FileWriter;
use super::key_set::{KeyHasher, KeySet};
use super::listing::{DataFile, MarkerKind, Replaced};
use super::writer::{Writer, new_id};
use crate::error::{Error, Kind, Result};
use crate::sync::blocking;
use crate::value::Batch;

/// Notes rows in their order, bit for bit.
#[derive(Default)]
struct Fingerprint(crc32fast::Hasher, Vec<u8>);

impl Fingerprint {
    fn add(&mut self, batch: &Batch) {
        self.1.clear();
        (0..batch.len()).flat_map(|row| batch.row(row)).for_each(|value| value.pack(&mut self.1));
        self.0.update(&self.1);
    }
}

impl Writer {
    /// Merges the small files of each partition. It leaves alone the files of an `ARCHIVE` that has not ended.
    pub(super) async fn merge_small_files(&self, file_size: u64) -> Result<()> {
        let listing = self.list().await?;
        let mut partitions = BTreeMap::<&str, Vec<&DataFile>>::new();
        for file in listing.visible() {
            if file.object.size < file_size / 2 && !listing.has(MarkerKind::Archive, &file.id) {
                partitions.entry(&file.folder).or_default().push(file);
            }
        }
        for mut files in partitions.into_values() {
            while !files.is_empty() {
                let sums = files.iter().scan(0, |sum, file| Some(std::mem::replace(sum, *sum + file.object.size)));
                let count = sums.take_while(|before| *before < file_size).count().max(1);
                let inputs: Vec<_> = files.drain(..count).collect();
                if inputs.len() > 1 {
                    self.merge(&inputs).await?;
                }
            }
        }
        Ok(())
    }

    async fn merge(&self, inputs: &[&DataFile]) -> Result<()> {
        let (file, written) = self.write_again(inputs, &mut |batch| batch).await?;
        let id = new_id();
        self.put(MarkerKind::Insert, &id, Vec::new()).await?;
        if let Some(file) = file {
            self.check(&self.add_file(&id, &inputs[0].folder, file).await?, written).await?;
        }
        self.replace(&id, inputs).await
    }

    pub(super) async fn truncate(&self) -> Result<()> {
        let listing = self.list().await?;
        self.replace(&new_id(), &listing.visible().collect::<Vec<_>>()).await
    }

    /// In one step, the id's files come to count in place of the old ones.
    async fn replace(&self, id: &str, old: &[&DataFile]) -> Result<()> {
        let replaced = Replaced { format: FORMAT, files: old.iter().map(|file| file.name()).collect() };
        self.confirm().await?;
        self.put(MarkerKind::Merge, id, serde_json::to_vec(&replaced).map_err(Error::failed)?).await?;
        self.confirm().await?;
        self.tidy().await
    }

    /// Takes out of the file the rows for which `is_removed` is true. It is given these columns of each.
    pub async fn remove_rows(
        &self,
        file: &DataFile,
        columns: &[usize],
        is_removed: &mut (dyn FnMut(&Batch, usize) -> bool + Send),
    ) -> Result<()> {
        let mut removed = 0;
        let mut keep = |batch: Batch| {
            let shown = batch.clone().select_columns(columns);
            let kept = batch.select_rows((0..batch.len()).filter(|row| !is_removed(&shown, *row)));
            removed += batch.len() - kept.len();
            kept
        };
        let (rest, written) = self.write_again(&[file], &mut keep).await?;
        if removed == 0 {
            return Ok(());
        }
        let Some(rest) = rest else {
            self.confirm().await?;
            return self.table.store.delete(&file.object.location).await;
        };
        let aside = self.upload_aside(rest).await?;
        self.check(&self.look_up(&file.id, &file.folder, &aside).await?, written).await?;
        self.confirm().await?;
        self.table.store.rename(&aside, &file.object.location).await
    }

    /// Takes out of all other files the rows whose keys this id's files have.
    pub async fn remove_older_rows(&self, id: &str) -> Result<()> {
        let listing = self.list().await?;
        let key = &self.table.table.primary_key;
        let mut hasher = KeyHasher::new(&self.table, key);
        for newer in listing.files_of(id) {
            let mut keys = KeySet::default();
            let mut rows = self.table.all_rows([newer], key);
            while let Some(batch) = rows.next().await? {
                keys.add(&mut hasher, &batch);
            }
            drop(keys.sort());
            let now = self.list().await?;
            let is_older = |file: &&DataFile| !now.has(MarkerKind::Archive, &file.id);
            for older in keys.files_with_any(&self.table, now.visible().filter(is_older).collect()).await? {
                self.remove_rows(older, key, &mut |batch, row| keys.contains(&hasher.hash(batch, row))).await?;
            }
        }
        Ok(())
    }

    /// There is no file if no row is kept.
    async fn write_again(
        &self,
        inputs: &[&DataFile],
        keep: &mut (dyn FnMut(Batch) -> Batch + Send),
    ) -> Result<(Option<std::fs::File>, Fingerprint)> {
        let columns = self.table.every_column();
        let mut file = FileWriter::new(&self.table.table, &columns, u64::MAX)?;
        let mut written = Fingerprint::default();
        let mut has_rows = false;
        let mut rows = self.table.all_rows(inputs.iter().copied(), &columns);
        while let Some(batch) = rows.next().await? {
            let batch = keep(batch);
            has_rows |= !batch.is_empty();
            written.add(&batch);
            blocking(|| file.write(&batch))?;
        }
        Ok((has_rows.then(|| blocking(|| file.finish())).transpose()?, written))
    }

    async fn check(&self, file: &DataFile, written: Fingerprint) -> Result<()> {
        let mut found = Fingerprint::default();
        let mut rows = self.table.all_rows([file], &self.table.every_column());
        while let Some(batch) = rows.next().await? {
            found.add(&batch);
        }
        if found.0.finalize() == written.0.finalize() {
            return Ok(());
        }
        let name = self.table.store.describe(&file.object.location);
        Err(Error::new(
            Kind::CheckFailed,
            format_args!("{name} did not read back as it was written, so the old files stay"),
        ))
    }
}
