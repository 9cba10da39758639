//! The session's front end in the shell: where results go, and the questions that only a person can answer.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use console::Term;
use jiff::tz::TimeZone;

use super::editor;
use super::pager::Page;
use crate::connector::{RowSink, Secret};
use crate::error::{Error, Kind, Result};
use crate::exec::Stop;
use crate::front::console::{Console, Printed, output_error};
use crate::front::messages::{Messages, printable};
use crate::output::{Format, Style};
use crate::session::{Frontend, ProgressUpdate, Results};
use crate::sync::lock;
use crate::value::{Batch, Column};

const MAX_PASSWORD_TRIES: usize = 3;

/// Cheap to clone.
#[derive(Clone)]
pub struct Terminal {
    messages: Messages,
    time_zone: TimeZone,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The file that `\o` sends results to.
    file: Option<File>,
    paging: bool,
    /// A failure left part of the input unrun.
    skipped: bool,
    statement: StatementOutput,
}

#[derive(Default)]
struct StatementOutput {
    format: Format,
    page: Page,
    /// Messages that wait for the page to end.
    deferred: Vec<(PrintMessage, String)>,
    has_printed: bool,
    has_dropped_output: bool,
    /// The links whose passwords were asked for, once for each time.
    asked: Vec<String>,
}

type PrintMessage = fn(&Messages, &str);

fn pager_command() -> String {
    std::env::var("PAGER").unwrap_or_else(|_| "less".to_owned())
}

impl Terminal {
    pub fn new(messages: Messages, time_zone: TimeZone) -> Self {
        Self { messages, time_zone, state: Arc::new(Mutex::new(State { paging: true, ..State::default() })) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn redirect(&self, file: Option<File>) {
        self.state().file = file;
    }

    pub fn is_paging(&self) -> bool {
        self.state().paging
    }

    pub fn set_paging(&self, paging: bool) {
        self.state().paging = paging;
    }

    /// Closing the pager triggers `stop`.
    pub fn begin_statement(&self, format: Format, stop: Option<Stop>) {
        self.state().statement = StatementOutput { format, page: Page::new(stop), ..StatementOutput::default() };
    }

    /// Shows what is still held, and says whether the statement printed anything.
    pub fn end_output(&self) -> bool {
        let statement = std::mem::take(&mut self.state().statement);
        if !statement.page.end() {
            self.set_paging(false);
            let pager = pager_command();
            self.messages
                .notice(&format!("the pager ({pager}) cannot be run, so that output is lost; paging is now off"));
        }
        for (print, text) in &statement.deferred {
            print(&self.messages, text);
        }
        statement.has_printed
    }

    pub fn note_skipped(&self) {
        self.state().skipped = true;
    }

    pub fn error(&self, error: &Error) {
        if matches!(error.kind(), Kind::Interrupted(_)) {
            erase_echoed_interrupt();
        }
        self.messages.error(error);
        if std::mem::take(&mut self.state().skipped) {
            self.messages.notice("the statements after it were not run");
        }
    }

    fn print_or_defer(&self, print: PrintMessage, text: &str) {
        let statement = &mut self.state().statement;
        statement.has_printed = true;
        if statement.page.is_showing() {
            statement.deferred.push((print, text.to_owned()));
        } else {
            print(&self.messages, text);
        }
    }

    fn show(&self, text: &str) -> io::Result<()> {
        let mut state = self.state();
        let pager = pager_command();
        state.statement.has_printed = true;
        if !state.paging || pager.trim().is_empty() || !io::stdout().is_terminal() {
            return io::stdout().write_all(text.as_bytes());
        }
        let statement = &mut state.statement;
        if statement.page.is_dropping_output() && !std::mem::replace(&mut statement.has_dropped_output, true) {
            self.messages.notice("letting the statement finish: Ctrl-C would cancel it, and undo its work");
        }
        statement.page.write(text, &pager)
    }
}

/// Clears the `^C` that the terminal has echoed.
pub fn erase_echoed_interrupt() {
    if io::stderr().is_terminal() {
        let _ = Term::stderr().clear_line();
    }
}

impl Frontend for Terminal {
    fn results(&self) -> Box<dyn Results> {
        let state = self.state();
        let mut style = Console::new(state.statement.format, self.time_zone.clone(), self.messages.clone()).style;
        if let Some(file) = &state.file {
            style = Style { is_terminal: file.is_terminal(), width: None, color: false, ..style };
        }
        Box::new(TerminalResults {
            printed: Printed::new(style, self.clone(), self.messages.clone()),
            terminal: self.clone(),
        })
    }

    fn print(&self, text: &str) -> Result<()> {
        self.show(&printable(text)).map_err(output_error)
    }

    fn notice(&self, text: &str) {
        self.print_or_defer(Messages::notice, text);
    }

    fn status(&self, text: &str) {
        self.print_or_defer(Messages::status, text);
    }

    fn progress(&self, progress: Option<&ProgressUpdate>) {
        if progress.is_none() || !self.state().statement.page.is_showing() {
            self.messages.progress(progress);
        }
    }

    fn confirm(&self, danger: &str) -> bool {
        let answer = editor::ask(&format!("{}. Run it? [y/N] ", printable(danger)));
        answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    fn password(&self, link: &str) -> Option<Secret> {
        let asked = &mut self.state().statement.asked;
        let tries = asked.iter().filter(|name| *name == link).count();
        // Lines that are already waiting are the rest of a paste. Taking them would leave a hole in it.
        if tries == MAX_PASSWORD_TRIES || editor::has_typeahead(0) {
            return None;
        }
        asked.push(link.to_owned());
        let again = if tries > 0 { "That was refused. " } else { "" };
        let password = rpassword::prompt_password(format!("{again}Password for link {}: ", printable(link)));
        password.ok().filter(|password| !password.is_empty()).map(Secret::new)
    }
}

/// Takes the text of result sets. The printer writes whole lines, so no character is split between two calls.
impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut self.state().file {
            return file.write(bytes);
        }
        self.show(&String::from_utf8_lossy(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints results, and holds their notices back while the pager is on the screen.
struct TerminalResults {
    printed: Printed<Terminal>,
    terminal: Terminal,
}

#[async_trait]
impl RowSink for TerminalResults {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.printed.begin(columns).await
    }

    async fn rows(&mut self, batch: Batch) -> Result<()> {
        if self.terminal.state().statement.has_dropped_output {
            return Ok(());
        }
        self.printed.rows(batch).await
    }

    fn notice(&mut self, text: &str) {
        self.terminal.notice(text);
    }
}

impl Results for TerminalResults {
    fn finish(&mut self) -> Result<()> {
        self.printed.finish()
    }
}
