//! `max_errors` and `reject_file`. An attempt holds its rejected rows apart until it is about to commit, so a retry
//! does not count or list them twice.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Map, json};

use super::context::Context;
use crate::error::{Error, Kind, Result};
use crate::journal::Counts;
use crate::plan::{Allowance, Options};
use crate::sync::{blocking, lock};
use crate::value::{Batch, Value};

const REASONS_SHOWN: u32 = 3;

/// Shared by all the channels of a statement.
pub struct Rejects {
    allowance: Allowance,
    file: Option<(PathBuf, Mutex<File>)>,
    shown: AtomicU32,
}

/// The rows that one attempt has rejected.
#[derive(Default)]
pub struct Rejected {
    pub count: u64,
    lines: Option<BufWriter<File>>,
}

impl Rejects {
    /// Opens the file now, so that a bad path stops the statement before any row moves.
    pub fn new(options: &Options) -> Result<Self> {
        let open = |path: &PathBuf| match File::options().create(true).append(true).open(path) {
            Ok(file) => Ok((path.clone(), Mutex::new(file))),
            Err(error) => Err(Error::failed(format_args!("reject_file {}: {error}", path.display()))),
        };
        let file = options.reject_file.as_ref().map(open).transpose()?;
        Ok(Self { allowance: options.max_errors, file, shown: AtomicU32::new(0) })
    }

    pub fn allows_any(&self) -> bool {
        self.allowance != Allowance::None
    }

    /// Counts a row as rejected, or returns its error if no more may be.
    pub fn add(&self, rejected: &mut Rejected, error: Error, row: serde_json::Value, context: &Context) -> Result<()> {
        rejected.count += 1;
        if self.file.is_some() {
            rejected.append(&json!({ "reason": error.message(), "row": row })).map_err(|error| self.failure(error))?;
        }
        match self.allowance {
            Allowance::None => Err(error.with_kind(Kind::Failed)),
            Allowance::Rows(max) if context.meter.committed().rows_rejected + rejected.count > max => Err(error
                .with_kind(Kind::Failed)
                .context(format_args!("more than max_errors = {max} rows were rejected"))),
            _ => {
                if self.shown.fetch_add(1, Ordering::Relaxed) < REASONS_SHOWN {
                    context.notice(format!("rejected {}", error.message()));
                }
                Ok(())
            }
        }
    }

    /// Puts an attempt's rows on disk. Call it before the commit, since a row listed twice is better than one lost.
    pub fn write_to_file(&self, rejected: &mut Rejected) -> Result<()> {
        let Some(((_, file), lines)) = self.file.as_ref().zip(rejected.lines.take()) else { return Ok(()) };
        let append = || {
            let mut lines = lines.into_inner()?;
            lines.rewind()?;
            let mut file = lock(file);
            io::copy(&mut lines, &mut *file)?;
            if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
        };
        blocking(append).map_err(|error| self.failure(error))
    }

    /// A percentage can only be judged once every row has been read.
    pub fn check_total(&self, Counts { rows_read, rows_rejected, .. }: Counts) -> Result<()> {
        let limit = match self.allowance {
            Allowance::Percent(share) if rows_rejected as f64 * 100.0 > share * rows_read as f64 => format!("{share}%"),
            Allowance::Rows(max) if rows_rejected > max => max.to_string(),
            _ => return Ok(()),
        };
        Err(Error::failed(format_args!(
            "{rows_rejected} of {rows_read} rows were rejected, more than max_errors = {limit}"
        )))
    }

    fn failure(&self, error: io::Error) -> Error {
        let path = self.file.as_ref().map(|(path, _)| path.display().to_string()).unwrap_or_default();
        Error::failed(format_args!("reject_file {path}: {error}"))
    }
}

impl Rejected {
    fn append(&mut self, line: &serde_json::Value) -> io::Result<()> {
        let lines = match &mut self.lines {
            Some(lines) => lines,
            none => none.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        writeln!(lines, "{line}")
    }
}

/// A row as a JSON object. Whatever JSON numbers might round is text.
pub fn row_json(names: impl IntoIterator<Item: AsRef<str>>, rows: &Batch, row: usize) -> serde_json::Value {
    let cell = |value: Value<'_>| match value {
        Value::Null => serde_json::Value::Null,
        Value::Bool(value) => value.into(),
        Value::Int(value) => value.into(),
        other => other.to_text().into(),
    };
    let names = names.into_iter().map(|name| name.as_ref().to_owned());
    Map::from_iter(names.zip(rows.row(row).map(cell))).into()
}
