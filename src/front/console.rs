//! The front end of script mode: result sets on standard output, and everything else on standard error.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use console::{Term, style};
use indicatif::{FormattedDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::streams::{self, Stderr, Stdout};
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::exec::Progress;
use crate::output::{Format, Printer, Style, escape_controls, escape_for_terminal};
use crate::session::{Frontend, Results, grouped};
use crate::sync::{blocking, lock};
use crate::syntax::mask_passwords;
use crate::value::{Batch, Column};

/// How often a log gets a line of progress.
const LOG_INTERVAL: Duration = Duration::from_secs(5);
const BAR_DRAWS_PER_SECOND: u8 = 20;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    /// One object on each line.
    Json,
}

/// Standard error. Cheap to clone.
#[derive(Clone, Default)]
pub struct Messages {
    shown: Arc<Mutex<Shown>>,
    /// Held while a result set is printed, so that those of tasks side by side do not mix.
    output: Arc<tokio::sync::Mutex<()>>,
    format: LogFormat,
    flow: Option<String>,
    task: Option<String>,
}

#[derive(Default)]
struct Shown {
    /// With the label of the one statement that it shows.
    bar: Option<(String, ProgressBar)>,
    /// When each label last had a line of progress.
    logged: HashMap<String, Instant>,
}

pub struct Console {
    pub style: Style,
    pub messages: Messages,
}

impl Console {
    pub fn new(format: Format, time_zone: jiff::tz::TimeZone, messages: Messages) -> Self {
        let width = Term::stdout().size_checked().map(|(_, columns)| columns.into());
        let is_terminal = io::stdout().is_terminal();
        Self { style: Style { format, is_terminal, width, color: console::colors_enabled(), time_zone }, messages }
    }
}

impl Messages {
    pub fn new(format: LogFormat) -> Self {
        Self { format, ..Self::default() }
    }

    /// The same stream, where every message names this flow.
    pub fn of_flow(&self, flow: &str) -> Self {
        Self { flow: Some(flow.to_owned()), ..self.clone() }
    }

    pub fn status(&self, text: &str) {
        match self.format {
            LogFormat::Text => self.write(&format!("{}{}", self.label(), printable(text))),
            LogFormat::Json => self.log("info", text, json!({})),
        }
    }

    pub fn notice(&self, text: &str) {
        let heading = style("notice:").yellow().for_stderr();
        match self.format {
            LogFormat::Text => self.write(&format!("{}{heading} {}", self.label(), printable(text))),
            LogFormat::Json => self.log("warning", text, json!({})),
        }
    }

    /// With the script's line under it, and a mark at the column.
    pub fn error(&self, error: &Error) {
        if self.format == LogFormat::Json {
            let (file, line) = error.place().map(|place| (&*place.file, place.line)).unzip();
            let details =
                json!({ "file": file, "line": line, "link": error.link(), "hint": error.hint().map(printable) });
            return self.log("error", &error.to_string(), details);
        }
        let heading = style("error:").red().bold().for_stderr();
        let mut text = format!("{}{heading} {}", self.label(), printable(&error.to_string()));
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

    /// Drawing can block, so it is never done under the lock.
    pub fn progress(&self, progress: Option<&Progress>) {
        let (mut shown, label) = (lock(&self.shown), self.label());
        let Some(progress) = progress else {
            shown.logged.remove(&label);
            let finished = shown.bar.take_if(|(owner, _)| *owner == label);
            drop(shown);
            if let Some((_, bar)) = finished {
                blocking(|| bar.finish_and_clear());
            }
            return;
        };
        if self.format == LogFormat::Text && io::stderr().is_terminal() {
            let (owner, bar) = shown.bar.get_or_insert_with(|| (label.clone(), new_bar(progress.total))).clone();
            drop(shown);
            if owner == label {
                blocking(|| {
                    bar.set_position(progress.rows);
                    bar.set_message(label + &describe(progress));
                });
            }
        } else if shown.logged.entry(label.clone()).or_insert_with(Instant::now).elapsed() >= LOG_INTERVAL {
            shown.logged.insert(label, Instant::now());
            drop(shown);
            self.status(&describe(progress));
        }
    }

    fn label(&self) -> String {
        self.flow.iter().chain(&self.task).map(|name| format!("{}: ", escape_controls(name))).collect()
    }

    fn log(&self, level: &str, text: &str, details: serde_json::Value) {
        let (time, message) = (format!("{:.3}", jiff::Timestamp::now()), printable(text));
        let entry = json!({ "time": time, "level": level, "flow": self.flow, "task": self.task, "message": message });
        let fields = [entry, details].into_iter().filter_map(|part| part.as_object().cloned()).flatten();
        self.write(&serde_json::Value::Object(fields.filter(|(_, value)| !value.is_null()).collect()).to_string());
    }

    fn write(&self, text: &str) {
        // With standard error gone there is nobody to tell, and no reason to stop.
        let write = || drop(Stderr.write_all(format!("{text}\n").as_bytes()));
        let bar = lock(&self.shown).bar.clone();
        match bar {
            Some((_, bar)) => blocking(|| bar.suspend(write)),
            None => write(),
        }
    }
}

fn new_bar(total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() { "{bar:20} {wide_msg}" } else { "{spinner} {wide_msg}" };
    let target = ProgressDrawTarget::term(Term::read_write_pair(io::stdin(), Stderr), BAR_DRAWS_PER_SECOND);
    let bar = ProgressBar::with_draw_target(total, target);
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

/// For text that a program will read: it is exact, unless it goes to a terminal.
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

    fn progress(&self, progress: Option<&Progress>) {
        self.messages.progress(progress);
    }

    fn for_task(&self, name: &str) -> Option<Arc<dyn Frontend>> {
        let messages = Messages { task: Some(name.to_owned()), ..self.messages.clone() };
        Some(Arc::new(Self { style: self.style.clone(), messages }))
    }
}

/// Prints one statement's result sets as they arrive.
pub struct Printed<W: Write> {
    style: Style,
    out: W,
    messages: Messages,
    printer: Option<Printer>,
    turn: Option<tokio::sync::OwnedMutexGuard<()>>,
}

impl<W: Write> Printed<W> {
    pub fn new(style: Style, out: W, messages: Messages) -> Self {
        Self { style, out, messages, printer: None, turn: None }
    }
}

#[async_trait]
impl<W: Write + Send> RowSink for Printed<W> {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.finish()?;
        if self.turn.is_none() && (self.messages.task.is_some() || self.messages.flow.is_some()) {
            // The task that has the turn may be waiting for a reader.
            let stop = streams::current_stop();
            self.turn = tokio::select! {
                biased;
                turn = self.messages.output.clone().lock_owned() => Some(turn),
                _ = stop.stopped() => return Err(output_error(streams::unread())),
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
