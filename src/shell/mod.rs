//! The interactive shell. Statements take the same path as a script's; this adds editing, paging and questions.

mod arguments;
mod catalog;
mod commands;
mod complete;
mod describe;
mod editor;
mod help;
mod highlight;
mod hints;
mod history;
mod input;
mod inspect;
mod listings;
mod pager;
mod pattern;
mod position;
mod run;
mod selection;
mod signals;
mod terminal;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::{Timestamp, ZonedDateTime};

use self::catalog::Catalog;
use self::editor::{Editor, EditorContext};
use self::signals::{NoFlushGuard, Signals};
use self::terminal::Terminal;
use crate::connector::Link;
use crate::error::Result;
use crate::exec::Stop;
use crate::front::messages::Messages;
use crate::output::{Format, escape_controls};
use crate::session::Session;
use crate::syntax::{StatementText, Variables};

pub struct Start {
    pub format: Format,
    /// `--now` was given, so the clock stands still.
    pub fixed_clock: bool,
    /// The user's own config file, whether or not it exists.
    pub config: Option<PathBuf>,
}

/// What `\x` has chosen: when results are shown with a line for each value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expanded {
    Off,
    On,
    /// Only in place of a table that is wider than the terminal.
    Auto,
}

struct Shell {
    session: Session,
    terminal: Terminal,
    catalog: Catalog,
    /// Ctrl-C triggers this. Each input gets a new one, and each of its statements gets a child of that.
    stop: Stop,
    format: Format,
    expanded: Expanded,
    timing: bool,
    fixed_clock: bool,
    delimiter: String,
    /// The current database of the link in use, which the prompt shows.
    database: Option<String>,
    /// What `\e` edits and `\watch` repeats.
    last_statement: Option<StatementText>,
    /// Text to start the next prompt with.
    draft: String,
    /// How many `\i` are running, one inside the other.
    include_depth: usize,
    quit_requested: bool,
}

/// Reading keys and feeding the pager block the calling thread, so that must not be one of the runtime's workers.
pub async fn run(mut session: Session, messages: Messages, start: Start) -> Result<()> {
    let terminal = Terminal::new(messages.clone(), session.clock().time_zone().clone());
    session.set_frontend(Arc::new(terminal.clone()));
    let signals = Signals::listen()?;
    let _no_flush = NoFlushGuard::begin();
    messages.status(&help::welcome(&session.links, start.config.as_deref()));
    let mut editor = Editor::new(&session.journal, messages)?;
    let mut shell = Shell {
        session,
        terminal,
        catalog: Catalog::new(),
        stop: Stop::default(),
        format: start.format,
        expanded: Expanded::Off,
        timing: false,
        fixed_clock: start.fixed_clock,
        delimiter: ";".to_owned(),
        database: None,
        last_statement: None,
        draft: String::new(),
        include_depth: 0,
        quit_requested: false,
    };
    while !shell.quit_requested {
        let draft = std::mem::take(&mut shell.draft);
        let Some(text) = editor.read(&shell.prompt(), &draft, shell.editor_context()) else { break };
        let _busy = signals.begin(&mut shell.stop).await;
        if let Err(error) = shell.run_typed(&text).await {
            shell.report(error);
            editor.discard_typeahead()?;
        } else if shell.stop.check().is_err() {
            // `NoFlushGuard` makes the terminal keep pending input at Ctrl-C too, so it is discarded here.
            editor.discard_typeahead()?;
        }
        shell.catalog.drop_failed_and_expired();
    }
    for link in shell.session.roll_back().await {
        shell.session.frontend.notice(&format!("the open transaction on {link} was rolled back"));
    }
    Ok(())
}

impl Shell {
    /// The prompt looks like `hot.shop*> `. Other links with a transaction follow in parentheses.
    fn prompt(&self) -> String {
        let mark = |link: &Link| {
            if link.lost_transaction() {
                "!"
            } else if link.in_transaction() {
                "*"
            } else {
                ""
            }
        };
        let in_use = self.session.links.in_use();
        let mut prompt = match (in_use, &self.database) {
            (Some(link), Some(database)) => format!("{}.{database}{}", link.name, mark(link)),
            (Some(link), None) => format!("{}{}", link.name, mark(link)),
            (None, _) => "xdb".to_owned(),
        };
        let others = self.session.links.iter().filter(|link| in_use.is_none_or(|in_use| in_use.name != link.name));
        prompt
            .extend(others.filter(|link| !mark(link).is_empty()).map(|link| format!(" ({}{})", link.name, mark(link))));
        format!("{}> ", escape_controls(&prompt))
    }

    fn editor_context(&self) -> EditorContext {
        EditorContext {
            links: self.session.links.clone(),
            variables: self.session.variables.names(),
            delimiter: self.delimiter.clone(),
            catalog: self.catalog.clone(),
        }
    }

    fn advance_clock(&mut self) -> Result<()> {
        if self.fixed_clock {
            return Ok(());
        }
        self.session.set_clock(ZonedDateTime::new(Timestamp::now(), self.session.clock().time_zone().clone()))
    }

    fn format(&self) -> Format {
        match self.expanded {
            Expanded::On => Format::Vertical,
            Expanded::Auto if self.format == Format::Table => Format::TableIfItFits,
            Expanded::Auto | Expanded::Off => self.format,
        }
    }
}
