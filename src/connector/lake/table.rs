//! One table: its definition, and reading its files.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use super::cells::Storage;
use super::definition::{Definition, from_json};
use super::file_reader::{FileReader, GroupRows};
use super::filter::Filter;
use super::listing::{DataFile, Listing, MarkerKind, OWN_FOLDER};
use super::store::{REQUESTS_IN_FLIGHT, Store, with_name};
use crate::connector::{Table, TablePath};
use crate::error::{Error, Result};
use crate::value::{Batch, Column};

#[derive(Clone)]
pub struct LakeTable {
    pub store: Arc<Store>,
    pub table: Table,
    pub(super) folder: Path,
    pub(super) definition: Definition,
}

/// The rows of some files, as a caller asks for them.
pub struct Rows<'a> {
    table: &'a LakeTable,
    columns: Vec<&'a Column>,
    filter: Option<&'a Filter>,
    files: std::vec::IntoIter<&'a DataFile>,
    /// The files whose footers have been read, with their next row group, in reverse order.
    opened: Vec<(FileReader<'a>, usize)>,
    group: Option<GroupRows>,
}

pub fn folder_of(store: &Store, path: &TablePath) -> Result<Path> {
    let database = path.database.as_deref().ok_or_else(|| {
        Error::failed(format_args!("table {path} has no database")).with_hint("write link.database.table")
    })?;
    with_name(&with_name(&store.root, database)?, &path.name)
}

pub fn definition_path(folder: &Path) -> Path {
    folder.clone().join(OWN_FOLDER).join("table.json")
}

/// It may be that of a table which was dropped.
pub async fn read_definition(store: &Store, folder: &Path) -> Result<Option<Definition>> {
    let path = definition_path(folder);
    let Some(json) = store.get(&path).await? else { return Ok(None) };
    let definition: Definition = from_json(&json, &store.describe(&path))?;
    definition.check().map_err(|error| error.context(store.describe(&path)))?;
    Ok(Some(definition))
}

impl LakeTable {
    pub(super) fn new(store: &Arc<Store>, path: &TablePath, definition: Definition) -> Result<Self> {
        Ok(Self { store: store.clone(), table: definition.table(path)?, folder: folder_of(store, path)?, definition })
    }

    pub(super) async fn find(store: &Arc<Store>, path: &TablePath) -> Result<Option<Self>> {
        let definition = read_definition(store, &folder_of(store, path)?).await?;
        definition.filter(|it| !it.is_dropped).map(|definition| Self::new(store, path, definition)).transpose()
    }

    pub async fn open(store: &Arc<Store>, path: &TablePath) -> Result<Self> {
        Self::find(store, path).await?.ok_or_else(|| path.missing())
    }

    pub(super) async fn save_definition(&self) -> Result<()> {
        self.definition.check()?;
        let json = serde_json::to_vec_pretty(&self.definition).map_err(Error::failed)?;
        self.store.put(&definition_path(&self.folder), json).await
    }

    pub fn id(&self) -> &str {
        &self.definition.id
    }

    pub fn marker_path(&self, kind: MarkerKind, id: &str) -> Path {
        self.folder.clone().join(OWN_FOLDER).join(format!("{}-{id}", kind.name()))
    }

    pub async fn list(&self) -> Result<Listing> {
        Listing::read(&self.store, &self.folder).await
    }

    pub(super) fn every_column(&self) -> Vec<usize> {
        (0..self.table.columns.len()).collect()
    }

    /// Reads these columns of every row.
    pub fn all_rows<'a>(&'a self, files: impl IntoIterator<Item = &'a DataFile>, columns: &[usize]) -> Rows<'a> {
        self.rows(files, columns, None)
    }

    /// The filter's cells are positions in `columns`.
    pub(super) fn rows<'a>(
        &'a self,
        files: impl IntoIterator<Item = &'a DataFile>,
        columns: &[usize],
        filter: Option<&'a Filter>,
    ) -> Rows<'a> {
        let columns: Vec<_> = columns.iter().map(|column| &self.table.columns[*column].column).collect();
        let may_match = |file: &&DataFile| {
            let bounds = |cell: usize| {
                let partitioning =
                    self.definition.partitioning.as_ref().filter(|it| it.column == columns[cell].name)?;
                partitioning.bounds(&file.folder, Storage::of(columns[cell]))
            };
            filter.is_none_or(|filter| filter.may_match(&bounds))
        };
        let files = files.into_iter().filter(may_match).collect::<Vec<_>>().into_iter();
        Rows { table: self, columns, filter, files, opened: Vec::new(), group: None }
    }

    /// Counts rows by the files' footers.
    pub(super) async fn count(&self, files: Vec<&DataFile>) -> Result<u64> {
        let mut rows = self.all_rows(files, &[]);
        let mut count = 0;
        while rows.open_more().await? {
            for (file, _) in &rows.opened {
                count += (0..file.group_count()).map(|group| file.rows_in(group)).sum::<u64>();
            }
        }
        Ok(count)
    }
}

impl Rows<'_> {
    async fn open_more(&mut self) -> Result<bool> {
        let mut opening = futures::stream::FuturesOrdered::new();
        for file in self.files.by_ref().take(REQUESTS_IN_FLIGHT) {
            opening.push_back(FileReader::open(&self.table.store, &file.object, &self.columns));
        }
        let opened: Vec<_> = opening.boxed().try_collect().await?;
        self.opened = opened.into_iter().rev().map(|file| (file, 0)).collect();
        Ok(!self.opened.is_empty())
    }

    /// A batch is never empty.
    pub async fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            while let Some(batch) = self.group.as_mut().map(GroupRows::next_batch).transpose()?.flatten() {
                let Some(filter) = self.filter else { return Ok(Some(batch)) };
                let batch = batch.select_rows((0..batch.len()).filter(|row| filter.test(&batch, *row) == Some(true)));
                if !batch.is_empty() {
                    return Ok(Some(batch));
                }
            }
            self.group = None;
            let Some((file, next_group)) = self.opened.last_mut() else {
                if self.open_more().await? { continue } else { return Ok(None) }
            };
            let may_match =
                |group: &usize| self.filter.is_none_or(|it| it.may_match(&|cell| file.bounds(*group, cell)));
            match (*next_group..file.group_count()).find(may_match) {
                Some(group) => {
                    *next_group = group + 1;
                    self.group = Some(file.read_group(group).await?);
                }
                None => drop(self.opened.pop()),
            }
        }
    }
}
