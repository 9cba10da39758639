//! The library's front end. Everything here is public, and so has to keep working in every later release.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::connector::{LinkSpec, RowSink};
use crate::flow::{self, Tasks};
use crate::front::runtime;
use crate::journal::Journal;
use crate::runner::{self, JobName, RunRequest, Runner};
use crate::session::{self, Frontend, Results};
use crate::sync::lock;
use crate::syntax::{Script, mask_passwords};
use crate::value::{Batch, Column};

/// Links, variables and connections, which last from one script to the next. It reads no config file.
pub struct Session {
    inner: session::Session,
    output: Collector,
    /// `None` only while it is dropped.
    runtime: Option<tokio::runtime::Runtime>,
}

/// What a script did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// One for each statement that was reached.
    pub statements: Vec<Statement>,
    /// Every result set, whole and in memory. Send large ones to a table or a file instead.
    pub results: Vec<ResultSet>,
    /// Warnings, from the servers and from xdb.
    pub notices: Vec<String>,
}

/// The committed work of one statement. For a transfer, read = written + skipped + rejected.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Statement {
    /// Its first line in the script, from 1.
    pub line: usize,
    /// Rows that came from the source.
    pub rows_read: u64,
    /// Rows that were inserted or changed.
    pub rows_written: u64,
    /// Rows that the destination already had.
    pub rows_skipped: u64,
    /// Rows that were refused, under `max_errors`.
    pub rows_rejected: u64,
    /// Rows that were deleted.
    pub rows_deleted: u64,
    /// How long it ran.
    pub seconds: f64,
}

/// The rows of a query.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResultSet {
    /// The columns' names.
    pub columns: Vec<String>,
    /// Each value as text, or `None` for NULL.
    pub rows: Vec<Vec<Option<String>>>,
}

/// Why a call failed. Its message names the place, the link and the cause, and holds no password.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    exit_code: u8,
    report: Box<Report>,
}

impl Session {
    /// Scripts that write are recorded in the journal in `state_dir`, which must outlast a crash for `ARCHIVE` to
    /// recover an interrupted chunk. `None` is the folder that the `xdb` command uses by default.
    pub fn open(state_dir: Option<PathBuf>) -> Result<Self, Error> {
        let runtime = runtime::start().map_err(Error::without_report)?;
        let output = Collector::default();
        let inner = session::Session::new(Arc::new(output.clone()), Journal::new(state_dir), now());
        Ok(Self { inner, output, runtime: Some(runtime) })
    }

    /// Like `--link NAME=URL`. The link connects when it is first used.
    pub fn add_link(&mut self, name: &str, url: &str) -> Result<(), Error> {
        let _context = self.runtime.as_ref().map(|runtime| runtime.enter());
        let spec = LinkSpec::new(url, self.inner.clock().time_zone().clone()).map_err(|error| error.on_link(name));
        spec.and_then(|spec| self.inner.add_link(name, spec)).map_err(Error::without_report)
    }

    /// Like `--var NAME=VALUE`.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.inner.variables.given.insert(name.to_owned(), value.to_owned());
    }

    /// Checks the whole script, then runs it up to its first failure, with the clock frozen at this call.
    /// It blocks the calling thread.
    pub fn run(&mut self, script: &str) -> Result<Report, Error> {
        let mut record = runner::Report::default();
        let outcome = self.run_recorded(script, &mut record);
        let mut report = std::mem::take(&mut *self.output.report());
        report.statements.extend(record.statements.iter().map(|statement| Statement {
            line: statement.line,
            rows_read: statement.counts.rows_read,
            rows_written: statement.counts.rows_written,
            rows_skipped: statement.counts.rows_skipped,
            rows_rejected: statement.counts.rows_rejected,
            rows_deleted: statement.counts.rows_deleted,
            seconds: statement.seconds,
        }));
        match outcome {
            Ok(()) => Ok(report),
            Err(error) => Err(Error { report: report.into(), ..Error::without_report(error) }),
        }
    }

    fn run_recorded(&mut self, script: &str, record: &mut runner::Report) -> crate::error::Result<()> {
        let Self { inner, runtime: Some(runtime), .. } = self else { return Ok(()) };
        let script = Script::new("<script>", script)?;
        let job = JobName::of([(&script, None)]);
        let request = RunRequest { scripts: vec![script], job, resume: false, verdict: None };
        runtime::block_on(runtime, async {
            inner.set_clock(now())?;
            flow::run(&mut Runner::new(inner, record), &request, Tasks::All).await
        })
    }
}

/// The runtime is shut down in the background, because dropping it inside another runtime panics.
impl Drop for Session {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        let context = runtime.enter();
        self.inner.links = Default::default();
        drop(context);
        runtime.shutdown_background();
    }
}

fn now() -> ZonedDateTime {
    ZonedDateTime::new(Timestamp::now(), TimeZone::system())
}

impl Error {
    fn without_report(error: crate::error::Error) -> Self {
        Self { message: mask_passwords(&error.to_string()), exit_code: error.exit_code(), report: Box::default() }
    }

    /// The code that the `xdb` command would exit with.
    pub fn exit_code(&self) -> u8 {
        self.exit_code
    }

    /// What the script did before it stopped.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Report>>);

/// A result set joins the report only once it is complete.
struct Collecting {
    collector: Collector,
    current: Option<ResultSet>,
}

impl Collector {
    fn report(&self) -> MutexGuard<'_, Report> {
        lock(&self.0)
    }
}

impl Frontend for Collector {
    fn results(&self) -> Box<dyn Results> {
        Box::new(Collecting { collector: self.clone(), current: None })
    }

    fn print(&self, text: &str) -> crate::error::Result<()> {
        self.notice(text);
        Ok(())
    }

    fn notice(&self, text: &str) {
        self.report().notices.push(mask_passwords(text));
    }

    fn status(&self, _text: &str) {}
}

#[async_trait]
impl RowSink for Collecting {
    async fn begin(&mut self, columns: &[Column]) -> crate::error::Result<()> {
        self.finish()?;
        let columns = columns.iter().map(|column| column.name.clone()).collect();
        self.current = Some(ResultSet { columns, rows: Vec::new() });
        Ok(())
    }

    async fn rows(&mut self, batch: Batch) -> crate::error::Result<()> {
        let texts = |row| batch.row(row).map(|value| (!value.is_null()).then(|| value.to_text())).collect();
        self.current.get_or_insert_default().rows.extend((0..batch.len()).map(texts));
        Ok(())
    }

    fn notice(&mut self, text: &str) {
        self.collector.notice(text);
    }
}

impl Results for Collecting {
    fn finish(&mut self) -> crate::error::Result<()> {
        self.collector.report().results.extend(self.current.take());
        Ok(())
    }
}
