//! Runs statements in order, each against the journal: skipped if an earlier process finished it, and recorded if not.

use std::sync::Arc;

use super::check::has_query;
use super::execute::Outcome;
use super::report::{StatementReport, StatementStatus, status_after};
use super::zones::Time;
use super::{Recorder, Report, Session};
use crate::connector::{Link, SessionState, Transaction};
use crate::error::{Error, Kind, Result};
use crate::journal::StepRecord;
use crate::plan::links_used;
use crate::syntax::{Effect, Script, Splitter, Statement, StatementText, mask_passwords};

/// A `LET`'s value as the journal holds it. The first release stored no time.
#[derive(serde::Deserialize)]
struct Assigned(Option<String>, #[serde(default)] Option<Time>);

impl Session {
    /// Stops at the first failure.
    pub async fn run_script(&mut self, script: &Script, recorder: &mut Recorder, report: &mut Report) -> Result<()> {
        self.run_part(script.splitter(), recorder, report).await
    }

    pub async fn run_part(&mut self, mut part: Splitter, recorder: &mut Recorder, report: &mut Report) -> Result<()> {
        while let Some(text) = part.next(&self.links.dialect())? {
            // It is no step of the run, so it may change while a run is unfinished.
            if !text.starts_with("SCHEDULE") {
                self.run_statement(&text, recorder, report).await?;
            }
        }
        Ok(())
    }

    pub async fn run_statement(
        &mut self,
        text: &StatementText,
        recorder: &mut Recorder,
        report: &mut Report,
    ) -> Result<()> {
        let mut outcome = Outcome::default();
        let status = self.run_or_skip(text, recorder, &mut outcome).await;
        report.add(text.file(), text.line(), &status, &outcome);
        status.map(drop).map_err(|error| self.secrets.mask_error(error).at(text.position().place()))
    }

    /// Rolls back what is still open, and returns the names of those links.
    pub async fn roll_back(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        for link in self.links.iter().filter(|link| link.in_transaction() || link.lost_transaction()) {
            if let Ok(mut connection) = link.main().await
                && connection.control(Transaction::Rollback).await.is_err()
            {
                connection.abandon();
            }
            link.forget_lost_transaction();
            names.push(link.name.clone());
        }
        names
    }

    /// A script must not end inside a transaction.
    pub async fn end_script(&mut self, outcome: Result<()>) -> Result<()> {
        let open = self.roll_back().await.join(", ");
        match outcome {
            Ok(()) if !open.is_empty() => {
                Err(Error::failed("the script ended inside a transaction, which was rolled back")
                    .on_link(&open)
                    .with_hint("add COMMIT"))
            }
            Err(error) if !open.is_empty() => {
                self.frontend.notice(&format!("the open transaction on {open} was rolled back"));
                Err(error)
            }
            outcome => outcome,
        }
    }

    async fn run_or_skip(
        &mut self,
        text: &StatementText,
        recorder: &mut Recorder,
        outcome: &mut Outcome,
    ) -> Result<StatementStatus> {
        self.secrets.note_variables(text, &self.variables);
        if !self.begin_rehearsal(text)? {
            return Ok(StatementStatus::Deferred);
        }
        let statement = text.parse(&self.variables)?;
        self.note_sent(&statement, text);
        let used = links_used(&statement, &self.links)?;
        let mut record = recorder.next(text, &used, &self.secrets);
        record.values = recorder.values(text, &statement, &self.variables)?;
        let earlier = recorder.finished_earlier(&record, &statement, &used, &self.variables)?;
        recorder.lost_ids.follow(&statement, &used, earlier.is_some())?;
        if let Some(earlier) = earlier {
            outcome.counts = earlier.counts;
            self.restore(&statement, earlier, &used).await?;
            self.note_computed(&statement, text);
            return Ok(StatementStatus::Skipped);
        }
        if let Some((link, what)) = used.iter().find_map(|link| Some((link, link.left_behind()?))) {
            return Err(
                link.with_link_name(Error::usage(format_args!("cannot resume: {what} went with the earlier process")))
            );
        }
        let (step, result);
        step = recorder.step(&record);
        (*outcome, result) = self.execute(&statement, step, &mut |plan| recorder.before_running(plan, &record)).await;
        (record.counts, record.seconds) = (outcome.counts, outcome.seconds);
        let (written, effect) = writes(&statement, &used);
        if let Err(error) = result {
            record.error = Some(self.secrets.mask(error.message()));
            // A stop does not wait for the server's answer to `CREATE TABLE … LIKE`.
            let was_dropped = matches!(statement, Statement::CreateLike(_)) && self.stop.check().is_err();
            let was_cut = error.kind() == Kind::Disconnected && effect == Effect::Define;
            let in_doubt = outcome.in_doubt || was_cut || was_dropped;
            if let Err(unrecorded) = recorder.failed(record, written, effect, error.kind(), in_doubt) {
                self.frontend.notice(unrecorded.message());
            }
            return Err(error);
        }
        record.effect = match &statement {
            Statement::Let { name, .. } if recorder.may_store(name) => {
                let time = self.variables.times.get(name);
                self.variables.assigned.get(name).map(|value| serde_json::json!([value, time]))
            }
            _ => outcome.changed_session.as_ref().and_then(|link| storable(link.state()?)),
        };
        if let Some(effect) = &mut record.effect {
            self.secrets.redact_all(effect);
        }
        self.note_computed(&statement, text);
        recorder.succeeded(record, written, effect, &self.links)?;
        Ok(match (self.is_dry_run(), outcome.deferred) {
            (false, _) => StatementStatus::Ok,
            (true, false) => StatementStatus::Planned,
            (true, true) => StatementStatus::Deferred,
        })
    }

    /// A link's password goes to its server only at the login.
    pub fn note_sent(&self, statement: &Statement, text: &StatementText) {
        if !matches!(statement, Statement::CreateLink { .. }) {
            self.secrets.note_sent(text, &self.variables);
        }
        if matches!(statement, Statement::Sql(sql) if sql.effect() == Effect::Session) {
            self.secrets.note_literals(text);
        }
    }

    /// What a query finds is data, even if it looks for it by a secret.
    pub(super) fn note_computed(&self, statement: &Statement, text: &StatementText) {
        if let Statement::Let { name, expression } = statement
            && !has_query(expression)
        {
            self.secrets.note_computed(name, text, &self.variables);
        }
    }

    /// Gives the session what a finished statement left in it, without evaluating anything again.
    async fn restore(&mut self, statement: &Statement, mut earlier: StepRecord, used: &[Arc<Link>]) -> Result<()> {
        let unreadable =
            |error| Error::failed(format_args!("the run journal holds a value that cannot be read: {error}"));
        if let Some(effect) = &mut earlier.effect {
            self.secrets.restore(effect, &self.variables).map_err(|error| error.context("cannot resume"))?;
        }
        self.count_moved(statement, earlier.counts);
        self.copies.note(statement, earlier.counts.rows_rejected, &self.links);
        match (statement, earlier.effect, used.first()) {
            (Statement::Use { link, database }, ..) => self.use_link(link, database.as_ref()).await,
            (Statement::Let { name, expression }, None, _) => self.assign(name, expression).await,
            (Statement::Let { name, .. }, Some(value), _) => {
                let Assigned(value, time) = serde_json::from_value(value).map_err(unreadable)?;
                self.variables.assign_time(name, value, time);
                Ok(())
            }
            (_, Some(state), Some(link)) => link.adopt_state(serde_json::from_value(state).map_err(unreadable)?).await,
            _ => self.declare(statement),
        }
    }
}

impl Report {
    pub(super) fn add(&mut self, file: &str, line: usize, status: &Result<StatementStatus>, outcome: &Outcome) {
        self.statements.push(StatementReport {
            file: file.to_owned(),
            line,
            task: None,
            status: status.as_ref().map_or_else(|error| StatementStatus::Ended(status_after(error)), |status| *status),
            counts: outcome.counts,
            seconds: outcome.seconds,
        });
    }
}

/// The link that a statement may change, and how.
fn writes<'a>(statement: &Statement, used: &'a [Arc<Link>]) -> (Option<&'a Arc<Link>>, Effect) {
    match statement {
        Statement::Sql(sql) => (used.first().filter(|_| used.len() == 1), sql.effect()),
        Statement::CreateAs(_) | Statement::CreateLike(_) | Statement::Optimize(_) => (used.first(), Effect::Define),
        Statement::Insert(_) | Statement::Archive(_) | Statement::Export { .. } => (used.first(), Effect::Other),
        Statement::Explain { statement, analyze: true, .. } => writes(statement, used),
        _ => (None, Effect::Query),
    }
}

/// Settings that hold a password stay out of the journal, and then the run cannot be resumed on that link.
fn storable(mut state: SessionState) -> Option<serde_json::Value> {
    if state.statements.iter().any(|sql| mask_passwords(sql) != *sql) {
        state = SessionState { statements: Vec::new(), private: Some("a setting that holds a password".to_owned()) };
    }
    serde_json::to_value(state).ok()
}
