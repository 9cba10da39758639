//! Runs an input: its statements and backslash commands in order, up to the first failure.

use std::time::{Duration, Instant};

use super::input::{self, Call};
use super::{Shell, explain, history};
use crate::error::{Error, Kind, Result};
use crate::output::Format;
use crate::session::{Recorder, Report};
use crate::syntax::{Effect, Lexer, Script, Statement, StatementText};

/// What errors call the text typed at the prompt.
const TYPED: &str = "input";
/// The prompt does without the database's name rather than wait longer for it.
const PROMPT_PATIENCE: Duration = Duration::from_secs(10);

impl Shell {
    pub(super) async fn run_typed(&mut self, text: &str) -> Result<()> {
        if history::has_hidden_secret(text) {
            return Err(Error::usage("*** stands where the history left out a password").with_hint("type it again"));
        }
        self.advance_clock()?;
        self.run_script(&Script::new(TYPED, input::bare_command(text).unwrap_or(text))?).await
    }

    pub(super) async fn run_script(&mut self, script: &Script) -> Result<()> {
        let (text, mut at) = (script.text(), 0);
        'rest: while !self.leaving {
            let dialect = self.session.links.dialect();
            let call = input::next_call(text, at, &dialect);
            let end = call.as_ref().map_or(text.len(), |call| call.start);
            let mut splitter = script.splitter_of(at..end).with_delimiter(&self.delimiter);
            let unfinished = loop {
                let before = splitter.clone();
                let statement = splitter.next(&dialect)?;
                splitter.delimiter().clone_into(&mut self.delimiter);
                at = splitter.offset();
                // A file's last statement needs no delimiter.
                let needs_delimiter = at == end && (call.is_some() || self.depth == 0);
                match statement {
                    Some(statement) if !needs_delimiter || before.ends_complete(&dialect) => {
                        let outcome = self.run_statement(&statement, self.format()).await;
                        self.last = Some(statement);
                        outcome.map_err(|error| self.stopping_before(&text[at..], error))?;
                    }
                    unfinished => break unfinished,
                }
                if self.session.links.dialect() != dialect {
                    continue 'rest;
                }
            };
            at = call.as_ref().map_or(end, |call| call.end);
            if !self.after_statements(call, unfinished, &text[at..]).await? {
                break;
            }
        }
        Ok(())
    }

    /// Says whether to go on. A statement without its delimiter runs only if the command asks for that, since its
    /// `WHERE` may be still to come.
    async fn after_statements(
        &mut self,
        call: Option<Call<'_>>,
        mut unfinished: Option<StatementText>,
        rest: &str,
    ) -> Result<bool> {
        if let Some(call) = &call {
            self.stop.check()?;
            let outcome = self.run_command(call, &mut unfinished).await;
            self.terminal.end_output();
            outcome.map_err(|error| self.stopping_before(rest, error))?;
        }
        let Some(statement) = unfinished else { return Ok(call.is_some()) };
        if self.depth > 0 {
            let error = Error::usage("this statement has no semicolon before the backslash command");
            return Err(error.at(statement.position().place()));
        }
        self.draft = format!("{}\n{}", statement.text(), rest.trim_start());
        Ok(false)
    }

    fn stopping_before(&self, rest: &str, error: Error) -> Error {
        if Lexer::new(rest, &self.session.links.dialect()).any(|token| token.is_code()) {
            self.terminal.note_skipped();
        }
        error
    }

    /// For a command that is short for a statement. The user did not write it, so errors do not point into it.
    pub(super) async fn run_sql(&mut self, sql: &str) -> Result<()> {
        let mut splitter = Script::new(TYPED, sql)?.splitter();
        let statement = splitter.next(&self.session.links.dialect()).map_err(Error::without_place)?;
        let Some(statement) = statement else { return Ok(()) };
        self.run_statement(&statement, self.format()).await.map_err(Error::without_place)
    }

    pub(super) async fn run_statement(&mut self, text: &StatementText, format: Format) -> Result<()> {
        let statement = text.parse(&self.session.variables)?;
        let effect = if let Statement::Sql(sql) = &statement { Some(sql.effect()) } else { None };
        self.session.stop = self.stop.child();
        // Cancelling a write, or anything inside a transaction, could undo work.
        let is_harmless = effect == Some(Effect::Query) && !self.session.links.iter().any(|link| link.in_transaction());
        self.terminal.begin_statement(format, is_harmless.then(|| self.session.stop.clone()));
        let (mut recorder, start) = (Recorder::none(&self.session.journal), Instant::now());
        let outcome = Box::pin(self.session.run_statement(text, &mut recorder, &mut Report::default())).await;
        let elapsed = start.elapsed();
        let has_spoken = self.terminal.end_output();
        match outcome {
            Err(error) if error.kind() == Kind::OutputClosed && is_harmless => return Ok(()),
            Err(error) => return Err(explain::with_nearest_table(error, &statement, &self.session.links).await),
            Ok(()) => self.follow(&statement).await,
        }
        if !has_spoken && self.depth == 0 && !matches!(statement, Statement::Use { .. }) {
            self.session.frontend.status("ok");
        }
        if self.timing {
            self.session.frontend.status(&format!("time: {:.3} ms", elapsed.as_secs_f64() * 1000.0));
        }
        Ok(())
    }

    /// Keeps the prompt and the completions true after a statement.
    async fn follow(&mut self, statement: &Statement) {
        let (moves, defines) = match statement {
            Statement::Use { .. } => (true, true),
            Statement::Sql(sql) => (
                sql.may_change_session() && sql.effect() != Effect::Query,
                !matches!(sql.effect(), Effect::Query | Effect::Update { .. } | Effect::Delete { .. }),
            ),
            Statement::CreateLink { name, .. } => {
                let links = &self.session.links;
                let replaced =
                    links.find(&name.text).zip(links.in_use()).is_some_and(|(new, used)| new.name == used.name);
                self.database.take_if(|_| replaced);
                (false, true)
            }
            Statement::CreateAs(_) | Statement::CreateLike(_) => (false, true),
            _ => (false, false),
        };
        if defines {
            self.catalog.forget();
        }
        if let Some(link) = self.session.links.in_use().filter(|_| moves) {
            // Not on the link's own connection, where a query would disturb a transaction or the last warnings.
            let asking = self.stop.or(async { link.extra().await?.current_database().await });
            self.database = tokio::time::timeout(PROMPT_PATIENCE, asking).await.ok().and_then(Result::ok).flatten();
        }
    }

    pub(super) fn report(&self, error: Error) {
        // A mark under the input's first word would say nothing.
        let is_obvious =
            error.place().is_some_and(|place| &*place.file == TYPED && (place.line, place.column) == (1, 1));
        let error = if is_obvious { error.without_place() } else { error };
        self.terminal.error(&explain::with_next_step(error, &self.session.links));
    }
}
