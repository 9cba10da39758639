//! The files that one pattern names, as a table.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::infer::TypeInference;
use super::input::Inputs;
use super::options::{FileOptions, Format};
use super::rows::{ReadEvent, RowBuffer};
use super::{blocking, csv, jsonl, parquet, standard_input};
use crate::error::{Error, Result};
use crate::value::{Column, Conversion, Leniency, Type, Value, find_name};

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
    pub columns: Vec<Column>,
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
            let mut source =
                Self { name, inputs, options, limit, columns: Vec::new(), estimated_rows: bytes / ESTIMATED_ROW_BYTES };
            source.read_schema(infers, &|| if dropped.is_cancelled() { Err(cancelled()) } else { Ok(()) })?;
            Ok(Arc::new(source))
        })
        .await
    }

    fn read_schema(&mut self, infers: bool, check_cancelled: &dyn Fn() -> Result<()>) -> Result<()> {
        match self.options.format {
            Format::Parquet => (self.columns, self.estimated_rows) = parquet::read_schema(self.inputs.paths())?,
            Format::Jsonl => {
                let (keys, rows) = jsonl::read_schema(&self.inputs, &self.options, self.limit, check_cancelled)?;
                let column = |(name, inference): &(String, TypeInference)| match inference.column(name) {
                    column if infers || matches!(column.ty, Type::Bool | Type::Json) => column,
                    _ => Column::new(name, Type::TEXT),
                };
                self.columns = keys.iter().map(column).collect();
                self.estimated_rows = rows;
            }
            Format::Csv => {
                let names = csv::names(&self.inputs, &self.options)?;
                self.columns = names.into_iter().map(|name| Column::new(name, Type::TEXT)).collect();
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

    /// Bad records are left for the real read to report.
    fn infer(&mut self, check_cancelled: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut inferences = vec![TypeInference::default(); self.columns.len()];
        let mut rows = 0;
        self.scan(&Vec::from_iter(0..self.columns.len()), &mut |event| {
            if let ReadEvent::Rows(batch) = event {
                rows += batch.len() as u64;
                for row in 0..batch.len() {
                    for (inference, value) in inferences.iter_mut().zip(batch.row(row)) {
                        if let Value::Text(text) = value {
                            inference.observe(text);
                        }
                    }
                }
            }
            check_cancelled()
        })?;
        for (column, inference) in self.columns.iter_mut().zip(inferences) {
            *column = inference.column(&column.name);
        }
        self.estimated_rows = rows;
        Ok(())
    }

    fn scan(&self, wanted: &[usize], emit: &mut dyn FnMut(ReadEvent) -> Result<()>) -> Result<()> {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.clone()).collect();
        let rows = &mut RowBuffer::new(wanted.len(), self.limit, emit);
        match self.options.format {
            Format::Csv => csv::read(&self.inputs, &self.options, &names, wanted, rows),
            Format::Jsonl => jsonl::read(&self.inputs, &self.options, &names, wanted, rows),
            Format::Parquet => parquet::read(self.inputs.paths(), &self.columns, wanted, self.limit, rows),
        }
    }

    /// Starts reading these columns, of which there is at least one.
    pub fn read(self: &Arc<Self>, wanted: Vec<usize>) -> FileReader {
        let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
        let source = self.clone();
        tokio::task::spawn_blocking(move || {
            let send = |event| sender.blocking_send(Ok(Some(event))).map_err(|_| cancelled());
            let conversion = source.conversion(&wanted);
            let outcome = source.scan(&wanted, &mut |mut event| {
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
        let from: Vec<_> = to.iter().map(|column| Column::new(&column.name, Type::TEXT)).collect();
        let is_text: Vec<_> = to.iter().map(|column| matches!(column.ty, Type::Text(_) | Type::Json)).collect();
        if self.options.format == Format::Parquet || !is_text.contains(&false) {
            return None;
        }
        Some(Conversion::new(&from, &to, &is_text, Leniency::default()))
    }

    /// One line of a plan.
    pub fn describe(&self, wanted: &[usize]) -> String {
        let names: Vec<_> = wanted.iter().map(|at| self.columns[*at].name.as_str()).collect();
        let files = self.inputs.paths().len();
        let count = if files > 1 { format!(", {files} files") } else { String::new() };
        format!("Read {} ({}{count}): {}", self.name, self.options.format.title(), names.join(", "))
    }
}

/// Finds the `wanted` columns of the first file in a later file, which may order them differently.
pub(super) fn positions(first: &[String], later: &[String], wanted: &[usize], file: &str) -> Result<Vec<usize>> {
    if first == later {
        return Ok(wanted.to_vec());
    }
    let all: Option<Vec<usize>> = first.iter().map(|name| find_name(later.iter().map(String::as_str), name)).collect();
    match all.filter(|all| all.len() == later.len() && (0..later.len()).all(|at| all.contains(&at))) {
        Some(all) => Ok(wanted.iter().map(|at| all[*at]).collect()),
        None => Err(Error::failed(format_args!(
            "{file} has the columns ({}), but the first file has ({})",
            later.join(", "),
            first.join(", ")
        ))),
    }
}
