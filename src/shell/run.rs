//! Runs an input: its statements and backslash commands in order, up to the first failure.

use std::time::{Duration, Instant};

use super::input::{self, Call};
use super::{Shell, hints, history};
use crate::error::{Error, Kind, Result};
use crate::output::Format;
use crate::runner::{Report, Runner};
use crate::syntax::{Effect, Lexer, Script, Statement, StatementText};

/// What errors call the text typed at the prompt.
const INPUT_NAME: &str = "input";
/// If the server takes longer than this to name its current database, the prompt leaves the name out.
const DATABASE_NAME_TIMEOUT: Duration = Duration::from_secs(10);

impl Shell {
    pub(super) async fn run_typed(&mut self, text: &str) -> Result<()> {
        if history::has_hidden_secret(text) {
            return Err(Error::usage("this input has *** where the history left out a password")
                .with_hint("replace *** with the password"));
        }
        self.advance_clock()?;
        self.run_script(&Script::new(INPUT_NAME, input::bare_command(text).unwrap_or(text))?).await
    }

    pub(super) async fn run_script(&mut self, script: &Script) -> Result<()> {
        let text = script.text();
        let mut at = 0;
        'rest: while !self.quit_requested {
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
                let needs_delimiter = at == end && (call.is_some() || self.include_depth == 0);
                match statement {
                    Some(statement) if !needs_delimiter || before.ends_complete(&dialect) => {
                        let outcome = self.run_statement(&statement, self.format()).await;
                        self.last_statement = Some(statement);
                        outcome.map_err(|error| self.note_skipped_statements(&text[at..], error))?;
                    }
                    unfinished => break unfinished,
                }
                if self.session.links.dialect() != dialect {
                    continue 'rest;
                }
            };
            at = call.as_ref().map_or(end, |call| call.end);
            if !self.run_call(call, unfinished, &text[at..]).await? {
                break;
            }
        }
        Ok(())
    }

    /// Runs the command, if there is one, and returns whether to continue. A statement without its delimiter runs only
    /// if the command asks for that, because its `WHERE` may not have been typed yet.
    async fn run_call(
        &mut self,
        call: Option<Call<'_>>,
        mut unfinished: Option<StatementText>,
        rest: &str,
    ) -> Result<bool> {
        if let Some(call) = &call {
            self.stop.check()?;
            let outcome = self.run_command(call, &mut unfinished).await;
            self.terminal.end_output();
            outcome.map_err(|error| self.note_skipped_statements(rest, error))?;
        }
        let Some(statement) = unfinished else { return Ok(call.is_some()) };
        if self.include_depth > 0 {
            let error = Error::usage("this statement has no semicolon before the backslash command");
            return Err(error.at(statement.position().place()));
        }
        self.draft = format!("{}\n{}", statement.text(), rest.trim_start());
        Ok(false)
    }

    fn note_skipped_statements(&self, rest: &str, error: Error) -> Error {
        if Lexer::new(rest, &self.session.links.dialect()).any(|token| token.is_code()) {
            self.terminal.note_skipped();
        }
        error
    }

    /// Runs the SQL that a backslash command stands for. The user did not write it, so errors do not point into it.
    pub(super) async fn run_sql(&mut self, sql: &str) -> Result<()> {
        let Some(statement) = self.split_sql(sql)? else { return Ok(()) };
        self.run_statement(&statement, self.format()).await.map_err(Error::without_place)
    }

    pub(super) fn split_sql(&self, sql: &str) -> Result<Option<StatementText>> {
        Script::new(INPUT_NAME, sql)?.splitter().next(&self.session.links.dialect()).map_err(Error::without_place)
    }

    pub(super) async fn run_statement(&mut self, text: &StatementText, format: Format) -> Result<()> {
        let statement = text.parse(&self.session.variables)?;
        let effect = if let Statement::Sql(sql) = &statement { Some(sql.effect()) } else { None };
        self.session.stop = self.stop.child();
        // Cancelling a write, or anything inside a transaction, could undo work.
        let can_cancel = effect == Some(Effect::Query) && !self.session.links.iter().any(|link| link.in_transaction());
        self.terminal.begin_statement(format, can_cancel.then(|| self.session.stop.clone()));
        let start = Instant::now();
        let outcome = Box::pin(Runner::new(&mut self.session, &mut Report::default()).run_statement(text)).await;
        let elapsed = start.elapsed();
        let has_printed = self.terminal.end_output();
        match outcome {
            Err(error) if error.kind() == Kind::OutputClosed && can_cancel => return Ok(()),
            Err(error) => return Err(hints::with_nearest_table(error, &statement, &self.session.links).await),
            Ok(()) => self.refresh_after(&statement).await,
        }
        if !has_printed && self.include_depth == 0 && !matches!(statement, Statement::Use { .. }) {
            self.session.frontend.status("ok");
        }
        if self.timing {
            self.session.frontend.status(&format!("time: {:.3} ms", elapsed.as_secs_f64() * 1000.0));
        }
        Ok(())
    }

    /// Updates the prompt's database and the cached names after a statement.
    async fn refresh_after(&mut self, statement: &Statement) {
        let links = &self.session.links;
        let changes_names = match statement {
            Statement::Sql(sql) => {
                !matches!(sql.effect(), Effect::Query | Effect::Update { .. } | Effect::Delete { .. })
            }
            Statement::Use { .. }
            | Statement::CreateLink { .. }
            | Statement::CreateAs(_)
            | Statement::CopyDatabase(_)
            | Statement::Replicate { .. }
            | Statement::CutOver(_)
            | Statement::CreateLike(_) => true,
            _ => false,
        };
        if changes_names {
            self.catalog.clear();
        }
        let Some(link) = links.in_use() else { return };
        let may_change_database = match statement {
            Statement::Sql(sql) => sql.may_change_session() && sql.effect() != Effect::Query,
            Statement::Use { .. } => true,
            _ => false,
        };
        if let Statement::CreateLink { name, .. } = statement
            && links.find(&name.text).is_some_and(|created| created.name == link.name)
        {
            self.database = None;
        } else if may_change_database {
            // This uses an extra connection, because a query would disturb a transaction or the last warnings.
            let asking = self.stop.or(async { link.extra().await?.current_database().await });
            self.database =
                tokio::time::timeout(DATABASE_NAME_TIMEOUT, asking).await.ok().and_then(Result::ok).flatten();
        }
    }

    pub(super) fn report(&self, error: Error) {
        // Pointing at the input's first word would not help the user.
        let is_obvious =
            error.place().is_some_and(|place| &*place.file == INPUT_NAME && (place.line, place.column) == (1, 1));
        let error = if is_obvious { error.without_place() } else { error };
        self.terminal.error(&hints::with_next_step(error, &self.session.links));
    }
}
