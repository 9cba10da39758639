//! The front end of script mode: result sets on standard output, and everything else on standard error.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use console::{Term, style};
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use unicode_width::UnicodeWidthStr;

use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::exec::Progress;
use crate::output::{Format, Printer, Style, escape_controls};
use crate::session::{Frontend, Results, grouped};
use crate::syntax::mask_passwords;
use crate::value::{Batch, Column};

/// How often a log gets a line of progress.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// Standard error. Cheap to clone.
#[derive(Clone, Default)]
pub struct Messages(Arc<Mutex<Shown>>);

#[derive(Default)]
struct Shown {
    bar: Option<ProgressBar>,
    logged: Option<Instant>,
}

pub struct Console {
    pub style: Style,
    pub messages: Messages,
}

impl Console {
    pub fn new(format: Format, time_zone: jiff::tz::TimeZone, messages: Messages) -> Self {
        let width = Term::stdout().size_checked().map(|(_, columns)| columns.into());
        Self { style: Style { format, width, color: console::colors_enabled(), time_zone }, messages }
    }
}

impl Messages {
    pub fn status(&self, text: &str) {
        self.write(&printable(text));
    }

    pub fn notice(&self, text: &str) {
        self.write(&format!("{} {}", style("notice:").yellow().for_stderr(), printable(text)));
    }

    /// With the script's line under it, and a mark at the column.
    pub fn error(&self, error: &Error) {
        let mut text = format!("{} {}", style("error:").red().bold().for_stderr(), printable(&error.to_string()));
        if let Some(place) = error.place().filter(|place| !place.excerpt.is_empty()) {
            let shown = |text: &str| escape_controls(&text.replace('\t', " ")).into_owned();
            let before = shown(&place.excerpt.chars().take(place.column - 1).collect::<String>());
            let (number, mark) = (place.line.to_string(), style("^").red().for_stderr());
            let indent = " ".repeat(number.len() + 3 + before.width());
            text += &format!("\n  {number} | {}\n  {indent}{mark}", shown(&place.excerpt));
        }
        if let Some(hint) = error.hint() {
            text += &format!("\n{} {}", style("hint:").cyan().for_stderr(), printable(hint));
        }
        self.write(&text);
    }

    pub fn progress(&self, progress: Option<&Progress>) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(progress) = progress else {
            std::mem::take(&mut *shown).bar.iter().for_each(ProgressBar::finish_and_clear);
            return;
        };
        if io::stderr().is_terminal() {
            let bar = shown.bar.get_or_insert_with(|| new_bar(progress.total));
            bar.set_position(progress.rows);
            bar.set_message(describe(progress));
        } else if shown.logged.get_or_insert_with(Instant::now).elapsed() >= LOG_INTERVAL {
            shown.logged = Some(Instant::now());
            drop(shown);
            self.status(&describe(progress));
        }
    }

    fn write(&self, text: &str) {
        // With standard error gone there is nobody to tell, and no reason to stop.
        let write = || drop(writeln!(io::stderr(), "{text}"));
        match &self.0.lock().unwrap_or_else(PoisonError::into_inner).bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

fn new_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{bar:20} {wide_msg}"),
        None => (ProgressBar::no_length(), "{spinner} {wide_msg}"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

fn describe(progress: &Progress) -> String {
    let (rows, rate) = (grouped(progress.rows), grouped(progress.rows_per_second as u64));
    let left = progress.remaining().map(|left| format!(", ETA {}", FormattedDuration(left))).unwrap_or_default();
    let pause = progress.pause.as_ref().map(|why| format!(", paused: {}", printable(why))).unwrap_or_default();
    format!("{rows} rows, {rate} rows/s, {}{left}{pause}", FormattedDuration(progress.elapsed))
}

/// With no password, and no control character but the line breaks.
pub fn printable(text: &str) -> String {
    let masked = mask_passwords(text).replace("\r\n", "\n").replace('\t', " ");
    masked.split('\n').map(escape_controls).collect::<Vec<_>>().join("\n")
}

pub fn output_error(error: io::Error) -> Error {
    let kind = if error.kind() == io::ErrorKind::BrokenPipe { Kind::OutputClosed } else { Kind::Failed };
    Error::new(kind, format_args!("cannot write the output: {error}"))
}

impl Frontend for Console {
    fn results(&self) -> Box<dyn Results> {
        Box::new(Printed::new(self.style.clone(), io::stdout(), self.messages.clone()))
    }

    fn print(&self, text: &str) -> Result<()> {
        io::stdout().write_all(printable(text).as_bytes()).map_err(output_error)
    }

    fn notice(&self, text: &str) {
        self.messages.notice(text);
    }

    fn status(&self, text: &str) {
        self.messages.status(text);
    }

    fn progress(&self, progress: Option<&Progress>) {
        self.messages.progress(progress);
    }
}

/// Prints one statement's result sets as they arrive.
pub struct Printed<W: Write> {
    style: Style,
    out: BufWriter<W>,
    messages: Messages,
    printer: Option<Printer>,
}

impl<W: Write> Printed<W> {
    pub fn new(style: Style, out: W, messages: Messages) -> Self {
        Self { style, out: BufWriter::with_capacity(64 << 10, out), messages, printer: None }
    }
}

#[async_trait]
impl<W: Write + Send> RowSink for Printed<W> {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.finish()?;
        self.printer = Some(Printer::new(&self.style, columns));
        Ok(())
    }

    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let Some(printer) = &mut self.printer else { return Ok(()) };
        printer.rows(&batch, &mut self.out).and_then(|()| self.out.flush()).map_err(output_error)
    }

    fn notice(&mut self, text: &str) {
        self.messages.notice(text);
    }
}

impl<W: Write + Send> Results for Printed<W> {
    fn finish(&mut self) -> Result<()> {
        let Some(printer) = self.printer.take() else { return Ok(()) };
        printer.finish(&mut self.out).and_then(|()| self.out.flush()).map_err(output_error)
    }
}
