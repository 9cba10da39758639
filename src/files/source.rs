//! The files that one pattern names, as a table.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::infer::{TextCause, TypeInference};
use super::input::Inputs;
use super::options::{FileOptions, Format};
use super::rows::{ReadEvent, RowBuffer};
use super::{Bound, blocking, csv, folders, jsonl, parquet, standard_input};
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Conversion, Leniency, Type, Value, find_name};

const QUEUED_EVENTS: usize = 4;
/// This gives an estimate of the rows in a file that has not been read.
const ESTIMATED_ROW_BYTES: u64 = 100;

/// What becomes of a text file's numbers and dates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    /// They stay text, for a destination to read by its own types.
    AsWritten,
    /// They get types, which costs a pass over the files.
    Inferred,
}

#[derive(Debug)]
pub struct FileSource {
    /// What messages call it.
    name: String,
    inputs: Inputs,
    options: FileOptions,
    /// No row after this many is looked at.
    limit: Option<u64>,
    /// The columns of the files come first, and then those of their folders.
    pub columns: Vec<Column>,
    columns_in_files: usize,
    pub text_causes: Vec<TextCause>,
    pub estimated_rows: u64,
}

/// The reader stops when this is dropped.
pub struct FileReader(mpsc::Receiver<Result<Option<ReadEvent>>>);

impl FileReader {
    /// Returns `None` only after the reader has confirmed that it read everything.
    pub async fn next(&mut self) -> Result<Option<ReadEvent>> {
        self.0.recv().await.unwrap_or_else(|| Err(Error::failed("the file's reader stopped before the last row")))
    }
}

fn cancelled() -> Error {
    Error::failed("the read was cancelled")
}

impl FileSource {
    pub async fn open(pattern: String, options: FileOptions, typing: Typing, limit: Option<u64>) -> Result<Arc<Self>> {
        let dropped = CancellationToken::new();
        let _guard = dropped.clone().drop_guard();
        blocking(move || {
            let inputs = Inputs::find(&pattern)?;
            let bytes = inputs.bytes();
            let name = if pattern == standard_input::PATH { standard_input::NAME.to_owned() } else { pattern };
            let infers = options.infer && typing == Typing::Inferred;
            let mut source = Self {
                name,
                inputs,
                options,
                limit,
                columns: Vec::new(),
                columns_in_files: 0,
                text_causes: Vec::new(),
                estimated_rows: bytes / ESTIMATED_ROW_BYTES,
            };
            source.read_schema(infers, &|| if dropped.is_cancelled() { Err(cancelled()) } else { Ok(()) })?;
            source.columns_in_files = source.columns.len();
            source.columns.extend(folders::columns(source.inputs.paths(), &source.columns, infers));
            Ok(Arc::new(source))
        })
        .await
    }

    fn read_schema(&mut self, infers: bool, check_cancelled: &dyn Fn() -> Result<()>) -> Result<()> {
        match self.options.format {
            Format::Parquet => {
                (self.columns, self.estimated_rows) = parquet::read_schema(self.inputs.paths(), &self.options)?
            }
            Format::Jsonl => {
                let (keys, rows) = jsonl::read_schema(&self.inputs, &self.options, self.limit, check_cancelled)?;
                let column = |(name, inference): &(String, TypeInference)| match inference.column(name) {
                    column if infers || matches!(column.ty, Type::Bool | Type::Json) => column,
                    _ => self.text_column(name),
                };
                self.columns = keys.iter().map(column).collect();
                self.estimated_rows = rows;
            }
            Format::Csv => {
                let names = csv::names(&self.inputs, &self.options)?;
                self.columns = names.iter().map(|name| self.text_column(name)).collect();
                if infers && !self.columns.is_empty() {
                    self.infer(check_cancelled)?;
                }
            }
        }
        if self.columns.is_empty() {
            return Err(Error::failed(format_args!("{} is empty, so its columns are unknown", self.name)));
        }
        Ok(())
    }

    fn text_column(&self, name: &str) -> Column {
        Column { spelling: self.options.spelling(), ..Column::new(name, Type::TEXT) }
    }

    /// Bad records are left for the real read to report.
    fn infer(&mut self, check_cancelled: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut inferences = vec![TypeInference::new(self.options.spelling()); self.columns.len()];
        let mut text_causes = Vec::new();
        let mut rows = 0;
        let mut observe = |event| {
            if let ReadEvent::Rows(batch) = event {
                rows += batch.len() as u64;
                for row in 0..batch.len() {
                    for ((inference, value), column) in inferences.iter_mut().zip(batch.row(row)).zip(&self.columns) {
                        let (Value::Text(text), false) = (value, inference.is_text()) else { continue };
                        inference.observe(text);
                        if inference.is_text() {
                            let origin = batch.origin(row).unwrap_or_default();
                            text_causes.push(TextCause { column: column.name.clone(), value: text.to_owned(), origin });
                        }
                    }
                }
            }
            check_cancelled()
        };
        let all = Vec::from_iter(0..self.columns.len());
        self.scan_files(
            &self.inputs,
            &self.columns,
            &all,
            &[],
            &mut RowBuffer::new(all.len(), self.limit, &mut observe),
        )?;
        for (column, inference) in self.columns.iter_mut().zip(inferences) {
            *column = inference.column(&column.name);
        }
        self.text_causes = text_causes;
        self.estimated_rows = rows;
        Ok(())
    }

    /// How many of the columns `*` stands for.
    pub fn starred_columns(&self) -> usize {
        if self.options.hive { self.columns.len() } else { self.columns_in_files }
    }

    pub fn hidden_columns_notice(&self) -> Option<String> {
        let names: Vec<_> = self.columns[self.starred_columns()..].iter().map(|column| column.name.as_str()).collect();
        let Self { name, .. } = self;
        (!names.is_empty()).then(|| {
            format!(
                "{name}: * leaves out the columns of the folders ({}); name them, or read with hive => true",
                names.join(", ")
            )
        })
    }

    fn scan_files(
        &self,
        inputs: &Inputs,
        columns: &[Column],
        wanted: &[usize],
        bounds: &[Bound],
        rows: &mut RowBuffer<'_>,
    ) -> Result<()> {
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        match self.options.format {
            Format::Csv => csv::read(inputs, &self.options, &names, wanted, rows),
            Format::Jsonl => jsonl::read(inputs, &self.options, &names, wanted, rows),
            Format::Parquet => inputs.paths().iter().try_for_each(|path| {
                if !rows.wants_more() {
                    return Ok(());
                }
                parquet::ParquetFile::open(path)?.read(columns, &self.options, wanted, bounds, rows)
            }),
        }
    }

    /// Whether the folders of the file allow it to have rows within the bounds.
    fn admits(&self, path: &Path, bounds: &[Bound]) -> bool {
        let mut on_folders = bounds.iter().filter(|bound| bound.column >= self.columns_in_files);
        on_folders.all(|bound| folders::admits(path, &self.columns[bound.column], bound))
    }

    fn scan(&self, wanted: &[usize], bounds: &[Bound], emit: &mut dyn FnMut(ReadEvent) -> Result<()>) -> Result<()> {
        let (in_files, in_folders) = self.columns.split_at(self.columns_in_files);
        if in_folders.is_empty() {
            return self.scan_files(
                &self.inputs,
                in_files,
                wanted,
                bounds,
                &mut RowBuffer::new(wanted.len(), self.limit, emit),
            );
        }
        let mut read: Vec<usize> = wanted.iter().copied().filter(|at| *at < in_files.len()).collect();
        // A row needs a column of its file, even if only those of its folders are wanted.
        if read.is_empty() {
            read.push(0);
        }
        let position =
            |at: &usize| read.iter().position(|read| read == at).unwrap_or_else(|| read.len() + at - in_files.len());
        let order: Vec<usize> = wanted.iter().map(position).collect();
        let mut remaining = self.limit;
        for path in self.inputs.paths().iter().filter(|path| self.admits(path, bounds)) {
            let constants = folders::row(path, in_folders)?;
            let widen = |batch: Batch| ReadEvent::Rows(batch.with_constants(&constants).select_columns(&order));
            let mut emit = |event| emit(if let ReadEvent::Rows(batch) = event { widen(batch) } else { event });
            let mut rows = RowBuffer::new(read.len(), remaining, &mut emit);
            self.scan_files(&Inputs::Files(vec![path.clone()]), in_files, &read, bounds, &mut rows)?;
            if !rows.wants_more() {
                break;
            }
            remaining = Some(rows.remaining());
        }
        Ok(())
    }

    /// Starts reading these columns, of which there is at least one. Rows outside the bounds may be left out.
    pub fn read(self: &Arc<Self>, wanted: Vec<usize>, bounds: Vec<Bound>) -> FileReader {
        let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
        let source = self.clone();
        tokio::task::spawn_blocking(move || {
            let send = |event| sender.blocking_send(Ok(Some(event))).map_err(|_| cancelled());
            let conversion = source.conversion(&wanted);
            let outcome = source.scan(&wanted, &bounds, &mut |mut event| {
                if let (ReadEvent::Rows(batch), Some(conversion)) = (&mut event, &conversion)
                    && let Some(refusal) = conversion.apply(batch).first()
                {
                    let origin = refusal.values.origin(0).unwrap_or_default();
                    return Err(Error::failed(format_args!("{origin}: {}", refusal.reason))
                        .with_hint("the file may have changed while it was read; infer => false leaves it as text"));
                }
                send(event)
            });
            // Sending fails only if the receiver has gone, and then nobody needs the outcome.
            let _ = sender.blocking_send(outcome.map(|()| None));
        });
        FileReader(receiver)
    }

    /// The conversion from a text file's text to its inferred types, if any column needs one.
    fn conversion(&self, wanted: &[usize]) -> Option<Conversion> {
        let to: Vec<_> = wanted.iter().map(|at| self.columns[*at].clone()).collect();
        let from: Vec<_> = to.iter().map(|column| self.text_column(&column.name)).collect();
        let is_ready =
            |at: &usize| *at >= self.columns_in_files || matches!(self.columns[*at].ty, Type::Text(_) | Type::Json);
        let is_ready: Vec<_> = wanted.iter().map(is_ready).collect();
        if self.options.format == Format::Parquet || !is_ready.contains(&false) {
            return None;
        }
        Some(Conversion::new(&from, &to, &is_ready, Leniency::default()))
    }

    /// One line of a plan.
    pub fn describe(&self, wanted: &[usize], bounds: &[Bound]) -> String {
        let names: Vec<_> = wanted.iter().map(|at| self.columns[*at].name.as_str()).collect();
        let files = self.inputs.paths().len();
        let count = match self.inputs.paths().iter().filter(|path| self.admits(path, bounds)).count() {
            admitted if admitted < files => format!(", {admitted} of {files} files"),
            2.. => format!(", {files} files"),
            _ => String::new(),
        };
        format!("Read {} ({}{count}): {}", self.name, self.options.format.title(), names.join(", "))
    }
}

/// Finds each of the table's columns in one file, which may order them differently.
pub(super) fn positions(
    table: &[String],
    in_file: &[String],
    file: &str,
    options: &FileOptions,
) -> Result<Vec<Option<usize>>> {
    if table == in_file {
        return Ok((0..table.len()).map(Some).collect());
    }
    let found: Vec<_> = table.iter().map(|name| find_name(in_file.iter().map(String::as_str), name)).collect();
    let has_each_once =
        found.iter().flatten().count() == in_file.len() && (0..in_file.len()).all(|at| found.contains(&Some(at)));
    if has_each_once && (options.union_by_name || table.len() == in_file.len()) {
        return Ok(found);
    }
    Err(Error::failed(format_args!(
        "{file} has the columns ({}), but the first file has ({})",
        in_file.join(", "),
        table.join(", ")
    ))
    .with_hint("union_by_name => true reads them all, with NULL for the missing columns"))
}
