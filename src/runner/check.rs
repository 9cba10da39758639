//! Checks whole scripts before their first statement runs: xdb's own syntax, links, options and variables.

use std::collections::{BTreeMap, BTreeSet};

use super::TaskOutline;
use super::task_outline::database_chosen_by;
use crate::error::{Error, Kind, Place, Result};
use crate::plan::{Route, Scope, links_used, route, sole_server};
use crate::session::classify::{has_query, is_read_only};
use crate::session::{Session, UNKNOWN_VALUE, is_unknown, sounds_secret};
use crate::syntax::{Binding, Fragment, Script, Splitter, Statement, StatementText, Task, Variables, mask_passwords};

/// What the check learned.
#[derive(Default)]
pub struct Outline {
    /// Some statement may change data.
    pub writes: bool,
    /// Some rows may pass through xdb. An `INSERT` that one server runs alone does not count.
    pub xdb_moves_rows: bool,
    /// The variables that the scripts use and get from outside, except the secret ones.
    pub inputs: BTreeMap<String, String>,
    /// The variables that might hold a password, and so are never stored.
    pub secrets: BTreeSet<String>,
    /// The variables that a `LET` assigns.
    pub assigned: BTreeSet<String>,
    /// Each script, up to the first `TASK`.
    pub preamble: Vec<Splitter>,
    pub tasks: Vec<TaskOutline>,
    /// Where `SCHEDULE` stands.
    pub schedule: Option<Place>,
}

const MAX_TASKS: usize = 1000;

struct Check {
    /// A copy of the session. It takes the declarations, and never writes.
    session: Session,
    outline: Outline,
    /// Each `LET`, with the variables that its expression uses.
    derivations: Vec<(String, Vec<String>)>,
    /// A link depends on an unknown value, so later uses of links cannot be judged.
    links_unknown: bool,
    /// The session as the first `TASK` found it. Every task starts from there.
    shared: Option<Session>,
    /// The databases that a `USE` has chosen before the first `TASK`.
    databases: Vec<String>,
}

pub async fn check(session: &Session, scripts: &[Script]) -> Result<Outline> {
    let check = Check {
        session: session.clone(),
        outline: Outline::default(),
        derivations: Vec::new(),
        links_unknown: false,
        shared: None,
        databases: Vec::new(),
    };
    session.stop.or(Box::pin(check.scripts(scripts))).await
}

impl Check {
    async fn scripts(mut self, scripts: &[Script]) -> Result<Outline> {
        for script in scripts {
            if self.shared.is_some() {
                return Err(Error::usage(format_args!("{} follows a script with tasks", script.name()))
                    .with_hint("a flow must be the last script; run two flows with two commands"));
            }
            let mut splitter = script.splitter();
            let mut start = 0;
            self.outline.preamble.push(splitter.clone());
            while let Some(text) = self.next_statement(&mut splitter).await? {
                let checked = if text.starts_with("TASK") {
                    self.task(&text, start, &splitter).await
                } else {
                    self.statement(&text).await.map(drop)
                };
                if let Err(error) = checked {
                    return Err(self
                        .session
                        .secrets
                        .mask_error(error)
                        .with_kind(Kind::Usage)
                        .at(text.position().place()));
                }
                start = splitter.offset();
            }
        }
        Ok(self.finish())
    }

    async fn next_statement(&self, splitter: &mut Splitter) -> Result<Option<StatementText>> {
        let links = &self.session.links;
        let start = splitter.clone();
        let error = match splitter.next(&links.dialect()) {
            Err(error) => error,
            text => return text,
        };
        // The server in use may have other quoting rules than its engine's usual ones.
        match links.in_use() {
            Some(link) if link.main().await.is_ok() => {
                *splitter = start;
                splitter.next(&links.dialect())
            }
            _ => Err(error),
        }
    }

    /// Ends the part before this `TASK` at the offset `start`, and begins the task's own.
    async fn task(&mut self, text: &StatementText, start: usize, body: &Splitter) -> Result<()> {
        match (self.outline.tasks.last_mut(), self.outline.preamble.last_mut()) {
            (Some(previous), _) => previous.end = Some(start),
            (None, Some(preamble)) => *preamble = preamble.up_to(start),
            (None, None) => {}
        }
        if self.outline.tasks.len() == MAX_TASKS {
            return Err(Error::usage(format_args!("a flow may have at most {MAX_TASKS} tasks")));
        }
        self.session = self.shared.get_or_insert_with(|| self.session.clone()).clone();
        let Some(Statement::Task(head)) = self.statement(text).await? else {
            return Err(Error::usage("a TASK line cannot use a :raw variable that a query sets"));
        };
        let Task { on, when, .. } = head.clone();
        if let Some((link, database)) = on.filter(|(link, _)| !link.text.contains(UNKNOWN_VALUE)) {
            // Unlike `USE`, `ON` always starts with a link's name.
            let is_link = self.session.links.get(&link).map(drop);
            let declared = is_link.and_then(|()| self.session.declare(&Statement::Use { link, database }));
            if !self.links_unknown {
                declared?;
            }
        }
        if let Some(when) = when {
            if !self.links_unknown {
                links_used(&Statement::Assert { condition: when.clone(), message: None }, &self.session.links)?;
            }
            if when.render_for_engine().is_ok_and(|sql| !sql.contains(UNKNOWN_VALUE)) && !has_query(&when) {
                self.session.is_true(&when).await?;
            }
        }
        self.outline.tasks.push(TaskOutline::new(head, text.clone(), body.clone(), self.databases.clone()));
        Ok(())
    }

    /// Returns the parsed statement, or `None` if its SQL comes from a value that only the run can compute.
    async fn statement(&mut self, text: &StatementText) -> Result<Option<Statement>> {
        self.session.secrets.note_variables(text, &self.session.variables);
        let used: Vec<_> = text.variables()?.into_iter().map(|(name, _)| name).collect();
        let values: Vec<_> = used.iter().map(|name| self.session.variables.lookup(name)).collect();
        let has_unknowns = values.iter().any(is_unknown);
        let all_defined = values.iter().all(|value| matches!(value, Binding::Text(_)));
        self.note_inputs(text, &used, values);
        let statement = match text.parse(&self.session.variables) {
            Err(_) if has_unknowns && all_defined && text.text().contains(":raw") => {
                self.outline.writes = true;
                return Ok(None);
            }
            parsed => parsed?,
        };
        super::standard_input::save_if_read(&statement, &mut self.outline).await?;
        if matches!(statement, Statement::Schedule { .. }) {
            if self.outline.schedule.replace(text.position().place()).is_some() || self.shared.is_some() {
                return Err(Error::usage("a flow has one SCHEDULE, before its first TASK"));
            }
        } else if let Some(task) = self.outline.tasks.last_mut() {
            task.note(&statement, text, &self.session);
        } else {
            self.databases.extend(database_chosen_by(&statement, &self.session));
        }
        if let Statement::Let { name, expression } = &statement {
            self.derivations.push((name.clone(), used));
            if sounds_secret(name) || mask_passwords(text.text()) != text.text() {
                self.outline.secrets.insert(name.clone());
            }
            self.outline.assigned.insert(name.clone());
            // An expression that needs no server is computed here, so that its uses are checked with its real value.
            if has_unknowns || has_query(expression) {
                self.session.variables.assign(name, Some(UNKNOWN_VALUE.to_owned()));
            } else {
                self.session.assign(name, expression).await?;
            }
            self.session.secrets.note_computed(&statement, text, &self.session.variables);
        }
        let declares_link = matches!(statement, Statement::CreateLink { .. } | Statement::Use { .. });
        match self.session.declare(&statement).and_then(|()| self.check_links_and_options(&statement)) {
            Err(_) if has_unknowns && declares_link => self.links_unknown = true,
            Err(error) if self.links_unknown || error.message().contains(UNKNOWN_VALUE) => self.outline.writes = true,
            outcome => outcome?,
        }
        Ok(Some(statement))
    }

    fn note_inputs(&mut self, text: &StatementText, used: &[String], values: Vec<Binding>) {
        let holds_password = !used.is_empty() && mask_passwords(text.text()) != text.text();
        for (name, value) in used.iter().zip(values) {
            let Binding::Text(value) = value else { continue };
            if holds_password || sounds_secret(name) || mask_passwords(&value) != value {
                self.outline.secrets.insert(name.clone());
            }
            if self.session.variables.is_input(name) {
                self.outline.inputs.insert(name.clone(), value);
            }
        }
    }

    /// Checks a statement's links and options, and notes what it does.
    fn check_links_and_options(&mut self, statement: &Statement) -> Result<()> {
        let links = &self.session.links;
        let used = links_used(statement, links)?;
        let (options, scope) = match statement {
            Statement::Insert(insert) => {
                self.outline.writes = true;
                if sole_server(&insert.table, &insert.query, insert.has_own_clause(), links)?.is_some() {
                    return Ok(());
                }
                (&insert.options, Scope::Transfer)
            }
            Statement::CreateAs(create) => (&create.options, Scope::Transfer),
            Statement::ChunkedChange { sql, options } => {
                if matches!(route(sql, links)?, Route::Server(_)) {
                    sql.single_table_change()?;
                }
                (options, Scope::Change)
            }
            Statement::Archive(archive) => (&archive.options, Scope::Archive),
            Statement::Restore(restore) => (&restore.options, Scope::Restore),
            Statement::CopyDatabase(pair) => (&pair.options, Scope::Database),
            Statement::SyncDatabase(pair) => (&pair.options, Scope::Sync),
            Statement::Replicate { pair, .. } => (&pair.options, Scope::Replicate),
            Statement::CutOver(pair) => (&pair.options, Scope::CutOver),
            Statement::Sync(sync) => (&sync.options, Scope::Sync),
            Statement::VerifyDatabase(pair) => {
                return self.session.options.with(&pair.options, Scope::VerifyDatabase).map(drop);
            }
            Statement::Export { path, options, .. } => {
                self.outline.writes = true;
                self.outline.xdb_moves_rows = true;
                return self.session.options.for_export(path, options).map(drop);
            }
            Statement::Verify(verify) => return self.session.options.with(&verify.options, Scope::Verify).map(drop),
            Statement::Explain { statement, analyze, .. } => {
                let Outline { writes, xdb_moves_rows, .. } = self.outline;
                self.check_links_and_options(statement)?;
                if !analyze {
                    self.outline.writes = writes;
                    self.outline.xdb_moves_rows = xdb_moves_rows;
                }
                return Ok(());
            }
            Statement::Sql(sql) => {
                self.outline.writes |= !is_read_only(sql.effect());
                return match used.as_slice() {
                    [link] if !links.needs_engine(sql) => check_quoting(sql, link),
                    _ => Ok(()),
                };
            }
            Statement::CreateLike(_) | Statement::Optimize(_) | Statement::DropReplication(_) => {
                self.outline.writes = true;
                return Ok(());
            }
            // A retry finds its place in the journal, so even tasks that only read are recorded.
            Statement::Task(_) => {
                self.outline.writes = true;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.outline.writes = true;
        self.outline.xdb_moves_rows = true;
        let options = self.session.options.with(options, scope)?;
        if let Some(replica) = &options.replica {
            links.named(replica)?;
        }
        Ok(())
    }

    /// A `LET` that is computed from a secret is a secret, and so are the variables that a secret is computed from.
    fn finish(mut self) -> Outline {
        let secrets = &mut self.outline.secrets;
        for (name, sources) in self.derivations.iter().rev().chain(&self.derivations) {
            if secrets.contains(name) || sources.iter().any(|source| secrets.contains(source)) {
                secrets.extend(sources.iter().chain([name]).cloned());
            }
        }
        self.outline.inputs.retain(|name, _| !secrets.contains(name));
        self.outline
    }
}

/// Refuses early what the link's server would quote differently, whichever way it treats backslashes.
fn check_quoting(sql: &Fragment, link: &crate::connector::Link) -> Result<()> {
    let usual = link.dialect();
    let other = crate::syntax::Dialect { backslash_escapes: !usual.backslash_escapes, ..usual };
    sql.render(&usual).or_else(|error| sql.render(&other).map_err(|_| link.with_link_name(error))).map(drop)
}
