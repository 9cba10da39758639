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
use crate::front::messages::Messages;
use crate::journal::Journal;

const MAX_HISTORY_ENTRIES: usize = 10_000;
/// A longer input is a pasted dump, which would slow every later start.
const MAX_ENTRY_BYTES: usize = 64 << 10;
/// How long Tab waits for a catalog that is still loading.
const COMPLETION_TIMEOUT: Duration = Duration::from_millis(400);
/// Names are looked up ahead of Tab only in an input of up to this many bytes.
const MAX_PREFETCH_BYTES: usize = 4096;
/// A paste has ended once nothing has arrived for this many milliseconds.
const PASTE_GAP_MS: i32 = 30;

/// What the editor knows of the session while one input is typed.
pub struct EditorContext {
    pub links: Links,
    pub variables: Vec<String>,
    pub delimiter: String,
    pub catalog: Catalog,
}

pub struct Editor {
    inner: rustyline::Editor<EditorContext, FileHistory>,
    history_file: Option<PathBuf>,
    messages: Messages,
}

fn config() -> rustyline::Result<Config> {
    let builder = Config::builder().max_history_size(MAX_HISTORY_ENTRIES)?.history_ignore_space(true);
    let builder = builder.completion_type(CompletionType::List).completion_show_all_if_ambiguous(true);
    Ok(builder.bell_style(BellStyle::None).behavior(Behavior::PreferTerm).build())
}

fn open(history: FileHistory) -> Result<rustyline::Editor<EditorContext, FileHistory>> {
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
        work: impl FnOnce(&mut rustyline::Editor<EditorContext, FileHistory>, &PathBuf) -> rustyline::Result<()>,
    ) {
        let Some(path) = &self.history_file else { return };
        if let Err(error) = work(&mut self.inner, path) {
            self.messages.notice(&format!("no history is kept: {}: {error}", path.display()));
            self.history_file = None;
        }
    }

    /// Reads one whole input. Returns `None` after Ctrl-D, or when the terminal has closed.
    pub fn read(&mut self, prompt: &str, draft: &str, editor_context: EditorContext) -> Option<String> {
        self.inner.set_helper(Some(editor_context));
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
        if text.len() <= MAX_ENTRY_BYTES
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
            if !flushed || !has_typeahead(PASTE_GAP_MS) {
                break;
            }
        }
        // The editor cannot clear what it has read ahead, so it is replaced.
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

/// Reads one line, which is kept out of the history.
pub fn ask(question: &str) -> Option<String> {
    config().and_then(DefaultEditor::with_config).and_then(|mut editor| editor.readline(question)).ok()
}

impl Helper for EditorContext {}

impl Validator for EditorContext {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete = input::is_complete(context.input(), &self.links.dialect(), &self.delimiter);
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for EditorContext {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(complete::candidates(self, line, cursor, COMPLETION_TIMEOUT))
    }
}

/// Shows no hint, but starts to load the names that Tab may want next.
impl Hinter for EditorContext {
    type Hint = String;

    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<String> {
        if line.len() <= MAX_PREFETCH_BYTES && line[..cursor].ends_with([' ', '.']) {
            complete::candidates(self, line, cursor, Duration::ZERO);
        }
        None
    }
}

impl Highlighter for EditorContext {
    fn highlight<'l>(&self, line: &'l str, _cursor: usize) -> Cow<'l, str> {
        if console::colors_enabled() { highlight::colored(line, &self.links.dialect()).into() } else { line.into() }
    }

    fn highlight_char(&self, _line: &str, _cursor: usize, kind: CmdKind) -> bool {
        kind == CmdKind::Other && console::colors_enabled()
    }
}
