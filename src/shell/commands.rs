//! The backslash commands. One table defines them, completes their arguments and is their help.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;

use super::arguments::{path, unquoted};
use super::input::{Call, SOURCE};
use super::listings::{self, Tables};
use super::{Expanded, Shell, help, pager, terminal};
use crate::connector::parse_duration;
use crate::error::{Error, Kind, Result};
use crate::front::files::text_file;
use crate::output::Format;
use crate::session::sounds_secret;
use crate::syntax::{Binding, MASK, Script, StatementText, Variables};

const MAX_INCLUDE_DEPTH: usize = 16;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

pub struct Command {
    pub name: &'static str,
    pub usage: &'static str,
    pub help: &'static str,
    pub argument: Argument,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    None,
    Database,
    Table,
    File,
    Format,
    Topic,
    Variable,
    Switch,
    SwitchOrAuto,
    Text,
}

macro_rules! commands {
    ($($action:ident, $name:literal, $usage:literal, $argument:ident, $help:literal;)*) => {
        #[derive(Clone, Copy)]
        enum Action { $($action),* }

        pub static COMMANDS: &[Command] = &[$(
            Command { name: $name, usage: $usage, help: $help, argument: Argument::$argument, action: Action::$action }
        ),*];
    };
}

commands! {
    Commands, "?", "", None, "list these commands";
    Help, "h", "[STATEMENT]", Topic, "show how one of xdb's statements is written";
    Links, "l", "[LINK]", Database, "list the links, or one link's databases";
    Connect, "c", "LINK[.DATABASE]", Database, "use a link, or another database of this one";
    ConnectionInfo, "conninfo", "[LINK]", Database, "show a link's server, user and database";
    Describe, "d", "[TABLE]", Table, "show columns, indexes, foreign keys and triggers";
    Tables, "dt", "[PATTERN]", Table, "list tables: \\dt ord*, \\dt link.database.ord*";
    TableSizes, "dt+", "[PATTERN]", Table, "list tables with their sizes";
    Views, "dv", "[PATTERN]", Table, "list views";
    Indexes, "di", "[PATTERN]", Table, "list indexes";
    Databases, "dn", "[PATTERN]", Database, "list databases, schemas or keyspaces";
    Go, "g", "", None, "end a statement, like a semicolon";
    GoVertical, "G", "", None, "end a statement, and show a line for each value";
    Expanded, "x", "[on|off|auto]", SwitchOrAuto, "show a line for each value; auto: if a table is wide";
    Format, "format", "[FORMAT]", Format, "table, vertical, csv, tsv, json, jsonl or markdown";
    Pager, "pager", "[on|off]", Switch, "send long results to $PAGER";
    Timing, "timing", "[on|off]", Switch, "show how long each statement takes";
    Set, "set", "[NAME VALUE]", Variable, "set a variable, or list them";
    Echo, "echo", "[TEXT]", Text, "print text, with its ${variables} filled in";
    Include, "i", "FILE", File, "run a file; source FILE and \\. FILE do the same";
    Output, "o", "[FILE]", File, "send results to a file, or to the terminal again";
    Edit, "e", "[FILE]", File, "edit the last statement, or a file, in $EDITOR";
    Watch, "watch", "[SECONDS]", Text, "repeat the last statement until Ctrl-C";
    Quit, "q", "", None, "leave";
}

pub fn find(name: &str) -> Option<&'static Command> {
    let name = if matches!(name, "." | SOURCE) { "i" } else { name };
    COMMANDS.iter().find(|command| command.name == name)
}

pub fn format_name(format: Format) -> String {
    format.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

impl Command {
    fn usage_error(&self) -> Error {
        Error::usage(format!("usage: \\{} {}", self.name, self.usage).trim_end())
    }
}

impl Shell {
    /// `unfinished` is the statement that the command follows in place of a delimiter. Some commands take it.
    pub(super) async fn run_command(&mut self, call: &Call<'_>, unfinished: &mut Option<StatementText>) -> Result<()> {
        let command = find(call.name).ok_or_else(|| {
            Error::usage(format_args!("there is no command \\{}", call.name)).with_hint("\\? lists the commands")
        })?;
        let argument = call.argument;
        let needs_argument = !command.usage.is_empty() && !command.usage.starts_with('[');
        if (needs_argument && argument.is_empty()) || (command.argument == Argument::None && !argument.is_empty()) {
            return Err(command.usage_error());
        }
        match command.action {
            Action::Commands => self.session.frontend.print(&help::commands())?,
            Action::Help => self.session.frontend.print(&help::statement(argument)?)?,
            Action::Links if argument.is_empty() => self.run_sql("SHOW LINKS").await?,
            Action::Links => self.run_sql(&format!("SHOW DATABASES FROM {argument}")).await?,
            Action::Connect => self.connect(argument).await?,
            Action::ConnectionInfo => {
                self.inspect(listings::connection_info(&self.session, &self.fill_in(argument)?)).await?
            }
            Action::Describe if !argument.is_empty() => self.describe(argument).await?,
            Action::Describe | Action::Tables => self.list_tables(argument, Tables::All).await?,
            Action::TableSizes => self.list_tables(argument, Tables::WithSizes).await?,
            Action::Views => self.list_tables(argument, Tables::OnlyViews).await?,
            Action::Indexes => self.inspect(listings::indexes(&self.session, &self.fill_in(argument)?)).await?,
            Action::Databases => self.inspect(listings::databases(&self.session, &self.fill_in(argument)?)).await?,
            Action::Go => self.run_unfinished(unfinished.take(), self.format()).await?,
            Action::GoVertical => self.run_unfinished(unfinished.take(), Format::Vertical).await?,
            Action::Expanded => self.set_expanded(command, argument)?,
            Action::Timing => self.timing = self.switch(command, argument, "timing", self.timing)?,
            Action::Pager => {
                self.terminal.set_paging(self.switch(command, argument, "paging", self.terminal.is_paging())?)
            }
            Action::Format => self.set_format(command, argument)?,
            Action::Set if argument.is_empty() => self.list_variables().await?,
            Action::Set => self.set_variable(command, argument)?,
            Action::Echo => self.session.frontend.print(&format!("{}\n", self.fill_in(&unquoted(argument))?))?,
            Action::Include => self.include(&path(argument)).await?,
            Action::Output => self.redirect(argument)?,
            Action::Edit => self.edit(argument, unfinished)?,
            Action::Watch => self.watch(argument, unfinished.take()).await?,
            Action::Quit => self.quit_requested = true,
        }
        Ok(())
    }

    async fn run_unfinished(&mut self, statement: Option<StatementText>, format: Format) -> Result<()> {
        let none = || {
            Error::usage("there is no statement to end")
                .with_hint("write \\g or \\G after a statement, in place of its semicolon")
        };
        let statement = statement.ok_or_else(none)?;
        self.last_statement = Some(statement.clone());
        self.run_statement(&statement, format).await
    }

    async fn connect(&mut self, name: &str) -> Result<()> {
        let Err(error) = self.run_sql(&format!("USE {name}")).await else { return Ok(()) };
        let links = &self.session.links;
        if links.find(name).is_some() || name.contains('.') {
            return Err(error);
        }
        // The name is not a link's, so it may be a database of the link in use.
        let Some(link) = links.in_use() else { return Err(error) };
        self.run_sql(&format!("USE `{}`.{name}", link.name)).await.map_err(|_| error)
    }

    async fn list_tables(&self, pattern: &str, wanted: Tables) -> Result<()> {
        self.inspect(listings::tables(&self.session, &self.fill_in(pattern)?, wanted)).await
    }

    fn set_expanded(&mut self, command: &Command, argument: &str) -> Result<()> {
        if argument.eq_ignore_ascii_case("auto") {
            self.expanded = Expanded::Auto;
            self.session.frontend.status("vertical output is on for tables that are wider than the terminal");
        } else if self.switch(command, argument, "vertical output", self.expanded != Expanded::Off)? {
            self.expanded = Expanded::On;
        } else {
            self.expanded = Expanded::Off;
        }
        Ok(())
    }

    fn switch(&self, command: &Command, argument: &str, what: &str, current: bool) -> Result<bool> {
        let on = match argument.to_lowercase().as_str() {
            "" => !current,
            "on" => true,
            "off" => false,
            _ => return Err(command.usage_error()),
        };
        self.session.frontend.status(&format!("{what} is {}", if on { "on" } else { "off" }));
        Ok(on)
    }

    fn set_format(&mut self, command: &Command, name: &str) -> Result<()> {
        if !name.is_empty() {
            let unknown = |_| Error::usage(format_args!("there is no format {name}")).with_hint(command.help);
            self.format = Format::from_str(name, true).map_err(unknown)?;
            self.expanded = Expanded::Off;
        }
        let format = if self.expanded == Expanded::On { Format::Vertical } else { self.format };
        self.session.frontend.status(&format!("the format is {}", format_name(format)));
        Ok(())
    }

    async fn list_variables(&self) -> Result<()> {
        let variables = &self.session.variables;
        let row = |name: String| {
            let value = match variables.lookup(&name) {
                Binding::Text(_) if sounds_secret(&name) => Some(MASK.to_owned()),
                Binding::Text(value) => Some(self.session.secrets.mask(&value)),
                _ => None,
            };
            [Some(name), value]
        };
        self.terminal.begin_statement(self.format(), None);
        self.session.list(["variable", "value"], variables.names().into_iter().map(row).collect()).await
    }

    /// Unlike `LET`, `\set` also replaces a value that `--var` gave.
    fn set_variable(&mut self, command: &Command, argument: &str) -> Result<()> {
        let (name, value) = argument.split_once([' ', '\t', '=']).ok_or_else(|| command.usage_error())?;
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(command.usage_error());
        }
        let value = value.trim_start();
        let value = unquoted(value.strip_prefix("= ").unwrap_or(value));
        self.session.variables.given.remove(name);
        self.session.variables.assign(name, Some(value));
        Ok(())
    }

    async fn include(&mut self, path: &Path) -> Result<()> {
        if self.include_depth == MAX_INCLUDE_DEPTH {
            return Err(Error::usage(format_args!("\\i is nested more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let script = Script::new(&path.display().to_string(), &text_file(path)?)?;
        if let Some(warning) = crate::syntax::check_dump_as_template(&script)? {
            self.session.frontend.notice(&warning);
        }
        let delimiter = std::mem::replace(&mut self.delimiter, ";".to_owned());
        self.include_depth += 1;
        let outcome = Box::pin(self.run_script(&script)).await;
        self.include_depth -= 1;
        self.delimiter = delimiter;
        outcome
    }

    fn redirect(&self, argument: &str) -> Result<()> {
        let file = (!argument.is_empty()).then(|| File::create(path(argument))).transpose();
        self.terminal.redirect(file.map_err(|error| Error::failed(format_args!("cannot write {argument}: {error}")))?);
        let place = if argument.is_empty() { "the terminal" } else { argument };
        self.session.frontend.status(&format!("results go to {place}"));
        Ok(())
    }

    /// The edited text comes back at the prompt, and runs at Enter.
    fn edit(&mut self, argument: &str, unfinished: &mut Option<StatementText>) -> Result<()> {
        let failed = |error| Error::failed(format_args!("cannot run the editor: {error}"));
        let scratch = tempfile::Builder::new().prefix("xdb-").suffix(".sql").tempfile().map_err(failed)?;
        let text = match (unfinished.take(), &self.last_statement) {
            (Some(statement), _) => format!("{}\n", statement.text()),
            (None, Some(statement)) => format!("{}{}\n", statement.text(), self.delimiter),
            (None, None) => String::new(),
        };
        std::fs::write(&scratch, text).map_err(failed)?;
        let file = if argument.is_empty() { scratch.path().to_owned() } else { path(argument) };
        let chosen = ["VISUAL", "EDITOR"].iter().filter_map(|name| std::env::var(name).ok()).find(|it| !it.is_empty());
        let editor = chosen.unwrap_or_else(|| "vi".to_owned());
        let status = pager::shell_command(&format!("{editor} \"$1\"")).arg(&file).status().map_err(failed)?;
        if !status.success() {
            return Err(Error::failed(format_args!("the editor ({editor}) failed: {status}")));
        }
        self.draft = text_file(&file)?.trim_end().replace("\r\n", "\n");
        Ok(())
    }

    async fn watch(&mut self, argument: &str, unfinished: Option<StatementText>) -> Result<()> {
        let interval =
            if argument.is_empty() { WATCH_INTERVAL } else { parse_duration(argument).map_err(Error::usage)? };
        self.last_statement = unfinished.or(self.last_statement.take());
        let statement =
            self.last_statement.clone().ok_or_else(|| Error::usage("there is no statement to repeat yet"))?;
        let was_paging = self.terminal.is_paging();
        self.terminal.set_paging(false);
        let error = loop {
            if let Err(error) = self.watch_once(&statement, interval).await {
                break error;
            }
        };
        self.terminal.set_paging(was_paging);
        if !matches!(error.kind(), Kind::Interrupted(_)) {
            return Err(error);
        }
        terminal::erase_echoed_interrupt();
        Ok(())
    }

    async fn watch_once(&mut self, statement: &StatementText, interval: Duration) -> Result<()> {
        self.advance_clock()?;
        let now = self.session.clock().strftime("%F %T");
        let every = humantime::format_duration(interval);
        self.session.frontend.status(&format!("\n{now} (every {every}; Ctrl-C stops)"));
        self.run_statement(statement, self.format()).await?;
        match tokio::time::timeout(interval, self.stop.stopped()).await {
            Ok(reason) => Err(reason),
            Err(_elapsed) => Ok(()),
        }
    }
}
