//! The line editor, and its history file.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use console::style;
use rustyline::completion::{Completer, Pair};
use rustyline::config::{Behavior, BellStyle};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Cmd, CompletionType, Config, Context, DefaultEditor, Helper, KeyCode, KeyEvent, Modifiers};

use super::catalog::Catalog;
use super::{complete, highlight, history, input};
use crate::connector::Links;
use crate::error::{Error, Result};
use crate::front::console::Messages;
use crate::journal::Journal;

const HISTORY_ENTRIES: usize = 10_000;
/// A longer input is a pasted dump, which would slow every later start.
const LONGEST_ENTRY: usize = 64 << 10;
/// How long Tab waits for a catalog that is still loading.
const TAB_PATIENCE: Duration = Duration::from_millis(400);
/// Names are looked up ahead of Tab only in an input of up to this many bytes.
const LONGEST_LOOKAHEAD: usize = 4096;
/// A paste has ended once nothing has arrived for this many milliseconds.
const PASTE_GAP: i32 = 30;

/// What the editor knows of the session while one input is typed.
pub struct Surroundings {
    pub links: Links,
    pub variables: Vec<String>,
    pub delimiter: String,
    pub catalog: Catalog,
}

pub struct Editor {
    inner: rustyline::Editor<Surroundings, FileHistory>,
    history_file: Option<PathBuf>,
    messages: Messages,
}

fn config() -> rustyline::Result<Config> {
    let builder = Config::builder().max_history_size(HISTORY_ENTRIES)?.history_ignore_space(true);
    let builder = builder.completion_type(CompletionType::List).completion_show_all_if_ambiguous(true);
    Ok(builder.bell_style(BellStyle::None).behavior(Behavior::PreferTerm).build())
}

fn open(history: FileHistory) -> Result<rustyline::Editor<Surroundings, FileHistory>> {
    let editor = config().and_then(|config| rustyline::Editor::with_history(config, history));
    let mut editor = editor.map_err(|error| Error::failed(format_args!("cannot use the terminal: {error}")))?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    Ok(editor)
}

impl Editor {
    /// The shell works without a history file, after saying why it has none.
    pub fn new(journal: &Journal, messages: Messages) -> Result<Self> {
        let inner = open(FileHistory::with_config(&config().map_err(Error::failed)?))?;
        let folder = journal.folder().inspect_err(|error| messages.notice(&format!("no history is kept: {error}")));
        let mut editor = Self { inner, history_file: folder.ok().map(|folder| folder.join("history")), messages };
        editor.use_history_file(|inner, path| match inner.load_history(path) {
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            loaded => loaded,
        });
        Ok(editor)
    }

    fn use_history_file(
        &mut self,
        work: impl FnOnce(&mut rustyline::Editor<Surroundings, FileHistory>, &PathBuf) -> rustyline::Result<()>,
    ) {
        let Some(path) = &self.history_file else { return };
        if let Err(error) = work(&mut self.inner, path) {
            self.messages.notice(&format!("no history is kept: {}: {error}", path.display()));
            self.history_file = None;
        }
    }

    /// One whole input. `None` after Ctrl-D, or when the terminal has gone.
    pub fn read(&mut self, prompt: &str, draft: &str, surroundings: Surroundings) -> Option<String> {
        self.inner.set_helper(Some(surroundings));
        let styled = style(prompt).bold().to_string();
        let text = match self.inner.readline_with_initial(&(prompt, styled), (draft, "")) {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => return Some(String::new()),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                self.messages.error(&Error::usage("the input is not UTF-8").with_hint("set the terminal to UTF-8"));
                return self.discard_typeahead().ok().map(|()| String::new());
            }
            Err(_) => return None,
        };
        if text.len() <= LONGEST_ENTRY
            && self.inner.add_history_entry(history::without_secrets(text.trim_end())).unwrap_or(false)
        {
            self.use_history_file(|inner, path| inner.append_history(path));
        }
        Some(text)
    }

    /// Where the terminal does not mark a paste, its lines arrive as if typed. They must not run after a failure.
    pub fn discard_typeahead(&mut self) -> Result<()> {
        loop {
            // SAFETY: tcflush takes no pointers.
            let flushed = unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) } == 0;
            if !flushed || !has_typeahead(PASTE_GAP) {
                break;
            }
        }
        // Only a new editor is rid of what the old one has read ahead.
        self.inner = open(std::mem::take(self.inner.history_mut()))?;
        Ok(())
    }
}

/// Whether a line is waiting, or comes within this many milliseconds.
pub fn has_typeahead(milliseconds: i32) -> bool {
    let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one valid pollfd.
    unsafe { libc::poll(&raw mut input, 1, milliseconds) > 0 }
}

/// One line, kept out of the history.
pub fn ask(question: &str) -> Option<String> {
    config().and_then(DefaultEditor::with_config).and_then(|mut editor| editor.readline(question)).ok()
}

impl Helper for Surroundings {}

impl Validator for Surroundings {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete = input::is_complete(context.input(), &self.links.dialect(), &self.delimiter);
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Surroundings {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(complete::candidates(self, line, cursor, TAB_PATIENCE))
    }
}

/// Shows no hint, but starts to load the names that Tab may want next.
impl Hinter for Surroundings {
    type Hint = String;

    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<String> {
        if line.len() <= LONGEST_LOOKAHEAD && line[..cursor].ends_with([' ', '.']) {
            complete::candidates(self, line, cursor, Duration::ZERO);
        }
        None
    }
}

impl Highlighter for Surroundings {
    fn highlight<'l>(&self, line: &'l str, _cursor: usize) -> Cow<'l, str> {
        if console::colors_enabled() { highlight::colored(line, &self.links.dialect()).into() } else { line.into() }
    }

    fn highlight_char(&self, _line: &str, _cursor: usize, kind: CmdKind) -> bool {
        kind == CmdKind::Other && console::colors_enabled()
    }
}
