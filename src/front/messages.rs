//! Messages on standard error: status lines, notices, errors and progress, as text or as JSON.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{FormattedDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::streams::Stderr;
use crate::error::Error;
use crate::exec::Progress;
use crate::output::escape_controls;
use crate::plan::Subject;
use crate::session::{ProgressUpdate, StatusFields, grouped, rows};
use crate::sync::{blocking, lock};
use crate::syntax::mask_for_display;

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
    progress: Arc<Mutex<ProgressState>>,
    /// Held while a result set is printed, so that those of tasks side by side do not mix.
    pub(super) output_lock: Arc<tokio::sync::Mutex<()>>,
    format: LogFormat,
    /// Status lines and progress are left out.
    is_quiet: bool,
    flow: Option<String>,
    task: Option<String>,
    /// The id of the current run. It is shared by the clones, but each flow of a scheduler has its own.
    run: Arc<Mutex<Option<i64>>>,
    watcher: Option<ProgressWatcher>,
}

/// Sees every update, even where none is shown.
pub type ProgressWatcher = Arc<dyn Fn(&ProgressUpdate) + Send + Sync>;

#[derive(Default)]
struct ProgressState {
    /// The bar shows one statement at a time, whose label is kept beside it.
    bar: Option<(String, ProgressBar)>,
    /// When each label last had a line of progress.
    logged: HashMap<String, Instant>,
}

impl Messages {
    pub fn new(format: LogFormat) -> Self {
        Self { format, ..Self::default() }
    }

    /// The same stream, with only errors, notices and the SQL log.
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    pub fn watched_by(self, watcher: Option<ProgressWatcher>) -> Self {
        Self { watcher, ..self }
    }

    /// The same stream, where every message names this flow.
    pub fn for_flow(&self, flow: &str) -> Self {
        Self { flow: Some(flow.to_owned()), run: Arc::default(), ..self.clone() }
    }

    /// The same stream, where every message names this task.
    pub fn for_task(&self, task: &str) -> Self {
        Self { task: Some(task.to_owned()), ..self.clone() }
    }

    pub(super) fn flow(&self) -> Option<&str> {
        self.flow.as_deref()
    }

    pub(super) fn may_run_beside_others(&self) -> bool {
        self.flow.is_some() || self.task.is_some()
    }

    /// The JSON lines that follow carry this id.
    pub fn set_run(&self, id: Option<i64>) {
        *lock(&self.run) = id;
    }

    pub fn status(&self, text: &str) {
        match self.format {
            _ if self.is_quiet => {}
            LogFormat::Text => self.write(&format!("{}{}", self.label(), printable(text))),
            LogFormat::Json => self.log("info", text, json!({})),
        }
    }

    pub fn status_with_fields(&self, text: &str, fields: &StatusFields) {
        match self.format {
            _ if self.is_quiet => {}
            LogFormat::Text => self.status(text),
            LogFormat::Json => self.log("info", text, json_fields(fields)),
        }
    }

    /// A statement that was sent on this link. The caller has masked and escaped it.
    pub(super) fn sql(&self, link: &str, sql: &str) {
        match self.format {
            LogFormat::Text => self.write(&format!("{}sql on {}: {sql}", self.label(), escape_controls(link))),
            LogFormat::Json => self.log("debug", sql, json!({ "link": link })),
        }
    }

    pub fn notice(&self, text: &str) {
        let heading = style("notice:").yellow().for_stderr();
        match self.format {
            LogFormat::Text => self.write(&format!("{}{heading} {}", self.label(), printable(text))),
            LogFormat::Json => self.log("warning", text, json!({})),
        }
    }

    /// As text, it is followed by the script's line and a mark at the column.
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
            let number = place.line.to_string();
            let mark = style("^").red().for_stderr();
            let indent = " ".repeat(number.len() + 3 + before.width());
            text += &format!("\n  {number} | {}\n  {indent}{mark}", shown(&place.excerpt));
        }
        if let Some(hint) = error.hint() {
            text += &format!("\n{} {}", style("hint:").cyan().for_stderr(), printable(hint));
        }
        self.write(&text);
    }

    /// Draws a bar on a terminal, and otherwise logs a line now and then. `None` ends the statement's progress.
    ///
    /// Drawing can block, so it is never done while `self.progress` is locked.
    pub fn progress(&self, update: Option<&ProgressUpdate>) {
        if let Some((watcher, update)) = self.watcher.as_ref().zip(update) {
            watcher(update);
        }
        if self.is_quiet {
            return;
        }
        let mut state = lock(&self.progress);
        let label = self.label();
        let Some(ProgressUpdate { progress, fields }) = update else {
            state.logged.remove(&label);
            let finished = state.bar.take_if(|(owner, _)| *owner == label);
            drop(state);
            if let Some((_, bar)) = finished {
                blocking(|| bar.finish_and_clear());
            }
            return;
        };
        if self.format == LogFormat::Text && io::stderr().is_terminal() {
            let (owner, bar) = state.bar.get_or_insert_with(|| (label.clone(), new_bar(progress.total))).clone();
            drop(state);
            if owner == label {
                blocking(|| {
                    bar.set_position(progress.rows);
                    bar.set_message(label + &describe(progress));
                });
            }
        } else if state.logged.entry(label.clone()).or_insert_with(Instant::now).elapsed() >= LOG_INTERVAL {
            state.logged.insert(label, Instant::now());
            drop(state);
            self.status_with_fields(&fields.with_subject(&describe(progress)), fields);
        }
    }

    fn label(&self) -> String {
        self.flow.iter().chain(&self.task).map(|name| format!("{}: ", escape_controls(name))).collect()
    }

    /// Writes one JSON object, without the fields that are null.
    fn log(&self, level: &str, text: &str, details: Value) {
        let run = *lock(&self.run);
        let entry = json!({
            "time": format!("{:.3}", jiff::Timestamp::now()),
            "level": level,
            "run": run,
            "flow": self.flow,
            "task": self.task,
            "message": printable(text),
        });
        let fields = [entry, details].into_iter().filter_map(|part| part.as_object().cloned()).flatten();
        self.write(&Value::Object(fields.filter(|(_, value)| !value.is_null()).collect()).to_string());
    }

    fn write(&self, text: &str) {
        // A failed write to standard error cannot be reported, and is no reason to stop the run.
        let write = || drop(Stderr.write_all(format!("{text}\n").as_bytes()));
        let bar = lock(&self.progress).bar.clone();
        match bar {
            Some((_, bar)) => blocking(|| bar.suspend(write)),
            None => write(),
        }
    }
}

/// The counts have the same keys as in the report. A data file is `path`, because `file` is the key for a script.
fn json_fields(fields: &StatusFields) -> Value {
    let mut json = json!(fields.counts);
    json["seconds"] = json!(fields.seconds);
    match &fields.subject {
        Some(Subject::Table(name)) => {
            json["link"] = json!(name.link);
            json["table"] = json!(name.table);
        }
        Some(Subject::Archive { source, destination }) => {
            json["link"] = json!(destination.link);
            json["table"] = json!(destination.table);
            json["source_link"] = json!(source.link);
            json["source_table"] = json!(source.table);
        }
        Some(Subject::File(path)) => json["path"] = json!(path),
        None => {}
    }
    json
}

fn new_bar(total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() { "{bar:20} {wide_msg}" } else { "{spinner} {wide_msg}" };
    let target = ProgressDrawTarget::term(Term::read_write_pair(io::stdin(), Stderr), BAR_DRAWS_PER_SECOND);
    let bar = ProgressBar::with_draw_target(total, target);
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

fn describe(progress: &Progress) -> String {
    let rows = rows(progress.rows);
    let rate = grouped(progress.rows_per_second as u64);
    let left = progress.remaining().map(|left| format!(", ETA {}", FormattedDuration(left))).unwrap_or_default();
    let pause = progress.pause.as_ref().map(|why| format!(", {}", printable(why))).unwrap_or_default();
    let elapsed = FormattedDuration(progress.elapsed);
    let Some(lag) = &progress.lag else { return format!("{rows}, {rate} rows/s, {elapsed}{left}{pause}") };
    let seconds = lag.seconds.map_or("unknown".to_owned(), |seconds| format!("{seconds:.1} s"));
    let log =
        lag.log_bytes.map(|bytes| format!(", {} of log", bytesize::ByteSize(bytes).display().si())).unwrap_or_default();
    format!("{rows}, {elapsed}, lag {seconds}{log}, at {}{pause}", printable(&lag.position))
}

/// Masks passwords, and escapes every control character except line breaks.
pub fn printable(text: &str) -> String {
    let masked = mask_for_display(text).replace("\r\n", "\n").replace('\t', " ");
    masked.split('\n').map(escape_controls).collect::<Vec<_>>().join("\n")
}
