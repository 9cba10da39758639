//! The front end of script mode: result sets on standard output, and everything else on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use async_trait::async_trait;
use console::Term;

use super::messages::{Messages, printable};
use super::streams::{self, Stdout};
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::output::{Format, Printer, Style, escape_for_terminal};
use crate::session::{Frontend, ProgressUpdate, Results, StatusFields};
use crate::value::{Batch, Column};

pub struct Console {
    pub style: Style,
    pub messages: Messages,
}

impl Console {
    pub fn new(format: Format, time_zone: jiff::tz::TimeZone, messages: Messages) -> Self {
        let width = Term::stdout().size_checked().map(|(_, columns)| columns.into());
        let is_terminal = io::stdout().is_terminal();
        let color = console::colors_enabled();
        Self { style: Style { format, is_terminal, width, color, has_header: true, time_zone }, messages }
    }
}

/// Prints text that a program will read. It is not escaped, unless it goes to a terminal.
pub fn print_data(text: &str) -> Result<()> {
    let text = if io::stdout().is_terminal() { escape_for_terminal(text) } else { text.into() };
    Stdout.write_all(text.as_bytes()).map_err(output_error)
}

pub fn output_error(error: io::Error) -> Error {
    let kind = if error.kind() == io::ErrorKind::BrokenPipe { Kind::OutputClosed } else { Kind::Failed };
    Error::new(kind, format_args!("cannot write the output: {error}"))
}

impl Frontend for Console {
    fn results(&self) -> Box<dyn Results> {
        Box::new(Printed::new(self.style.clone(), Stdout, self.messages.clone()))
    }

    fn print(&self, text: &str) -> Result<()> {
        Stdout.write_all(printable(text).as_bytes()).map_err(output_error)
    }

    fn notice(&self, text: &str) {
        self.messages.notice(text);
    }

    fn status(&self, text: &str) {
        self.messages.status(text);
    }

    fn status_with_fields(&self, text: &str, fields: &StatusFields) {
        self.messages.status_with_fields(text, fields);
    }

    fn progress(&self, update: Option<&ProgressUpdate>) {
        self.messages.progress(update);
    }

    fn set_run(&self, id: i64) {
        self.messages.set_run(Some(id));
    }

    fn for_task(&self, name: &str) -> Option<Arc<dyn Frontend>> {
        Some(Arc::new(Self { style: self.style.clone(), messages: self.messages.for_task(name) }))
    }
}

/// Prints one statement's result sets as they arrive.
pub struct Printed<W: Write> {
    style: Style,
    out: W,
    messages: Messages,
    printer: Option<Printer>,
    output_lock: Option<tokio::sync::OwnedMutexGuard<()>>,
}

impl<W: Write> Printed<W> {
    pub fn new(style: Style, out: W, messages: Messages) -> Self {
        Self { style, out, messages, printer: None, output_lock: None }
    }
}

#[async_trait]
impl<W: Write + Send> RowSink for Printed<W> {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.finish()?;
        if self.output_lock.is_none() && self.messages.may_run_beside_others() {
            // The task that holds the lock may be blocked on a stalled reader.
            let stop = streams::current_stop();
            self.output_lock = tokio::select! {
                biased;
                guard = self.messages.output_lock.clone().lock_owned() => Some(guard),
                _ = stop.stopped() => return Err(output_error(streams::stalled_error())),
            };
        }
        self.printer = Some(Printer::new(&self.style, columns));
        Ok(())
    }

    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let Some(printer) = &mut self.printer else { return Ok(()) };
        printer.rows(&batch, &mut self.out).map_err(output_error)
    }

    fn notice(&mut self, text: &str) {
        self.messages.notice(text);
    }
}

impl<W: Write + Send> Results for Printed<W> {
    fn finish(&mut self) -> Result<()> {
        let Some(printer) = self.printer.take() else { return Ok(()) };
        printer.finish(&mut self.out).map_err(output_error)
    }
}
