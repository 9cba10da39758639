//! Runs statements in order. One that an earlier process finished is skipped, and any other is executed and recorded.

use std::sync::Arc;

use super::recovery::{self, Refusal};
use super::{OpenRun, Outline, Runner, StatementStatus, TaskOutline};
use crate::connector::Link;
use crate::error::{Error, Result};
use crate::plan::{Plan, links_used};
use crate::session::{Outcome, classify};
use crate::syntax::{Effect, Splitter, Statement, StatementText, Task};

impl Runner<'_> {
    /// Runs the statements before the first `TASK`. In a script without tasks, that is all of them.
    pub async fn run_preamble(&mut self, outline: &Outline, open: Option<&OpenRun>) -> Result<()> {
        self.report.run = open.map(OpenRun::id);
        self.report.set_clock(self.session.clock());
        self.report.secret_names = self.session.secrets.password_names();
        if let Some(open) = open {
            self.recorder = open.recorder("")?;
        }
        let mut result = self.run_in_order(outline).await;
        if !outline.tasks.is_empty() {
            result = result.and_then(|()| self.recorder.check_none_missing());
        }
        self.end_script(result).await
    }

    async fn run_in_order(&mut self, outline: &Outline) -> Result<()> {
        if let (Some(task), Some((_, script))) = (outline.tasks.first(), self.verbatim.first()) {
            return Err(Error::usage(format_args!(
                "a flow cannot run together with {}, a verbatim script",
                script.name
            ))
            .with_hint("run them with two commands")
            .at(task.place()));
        }
        for (position, script) in outline.preamble.iter().enumerate() {
            self.run_verbatim_after(position).await?;
            self.run_script(script.clone()).await?;
        }
        self.run_verbatim_after(outline.preamble.len()).await
    }

    /// Fails if the preamble left something in a link that the tasks, on their own connections, could not see.
    pub async fn check_links_can_be_shared(&self) -> Result<()> {
        for link in self.session.links.iter() {
            link.refresh_state().await?;
            if let Some(what) = link.private_data().or_else(|| link.left_behind()) {
                let error = Error::failed(format_args!("no task could see {what}: each task has its own connections"));
                return Err(link.with_link_name(error.with_hint("create it inside the task that uses it")));
            }
        }
        Ok(())
    }

    /// Parses a `TASK` line with the run's values, and switches to the link of its `ON`. `None` if a dry run does not
    /// know one of the values.
    pub async fn enter_task(&mut self, task: &TaskOutline) -> Result<Option<Task>> {
        let session = &mut *self.session;
        let Some(Statement::Task(head)) = session.parse(&task.text)? else { return Ok(None) };
        if let Some((link, database)) = head.on.clone() {
            let step = session.journal.unrecorded_step();
            let (_, result) = session.execute(&Statement::Use { link, database }, step, &mut |_| Ok(())).await;
            result.map_err(|error| session.secrets.mask_error(error).at(task.place()))?;
        }
        Ok(Some(head))
    }

    pub async fn run_task_body(&mut self, task: &TaskOutline) -> Result<()> {
        let result = Box::pin(self.run_script(task.body())).await;
        self.end_script(result.and_then(|()| self.recorder.check_none_missing())).await
    }

    /// Stops at the first failure.
    pub async fn run_script(&mut self, mut script: Splitter) -> Result<()> {
        while let Some(text) = script.next(&self.session.links.dialect())? {
            // `SCHEDULE` is not recorded with the run, so it may be edited while a run is unfinished.
            if !text.starts_with("SCHEDULE") {
                self.run_statement(&text).await?;
            }
        }
        Ok(())
    }

    pub async fn run_statement(&mut self, text: &StatementText) -> Result<()> {
        let mut outcome = Outcome::default();
        let status = self.skip_or_execute(text, &mut outcome).await;
        self.report.add(text.file(), text.line(), &status, &outcome);
        status.map(drop).map_err(|error| self.session.secrets.mask_error(error).at(text.position().place()))
    }

    /// Runs a plan that came from `file` and not from a script. The journal does not record it.
    pub async fn run_plan(&mut self, plan: Plan, file: &str) -> Result<()> {
        if self.session.is_dry_run() {
            return self.session.list_plan(plan.explain()).await;
        }
        let (outcome, result) = self.session.execute_plan(plan).await;
        self.report.add(file, 1, &result.clone().map(|()| StatementStatus::Ok), &outcome);
        result
    }

    async fn skip_or_execute(&mut self, text: &StatementText, outcome: &mut Outcome) -> Result<StatementStatus> {
        let Self { session, recorder, .. } = self;
        let Some(statement) = session.parse(text)? else { return Ok(StatementStatus::Deferred) };
        session.secrets.note_sent(&statement, text, &session.variables);
        let links = links_used(&statement, &session.links)?;
        let mut record = recorder.next_record(text, &statement, &links, session)?;

        let finished = recorder.finished_earlier(&record, &statement, &links, &session.variables)?;
        if let Some(earlier) = finished {
            recorder.lost_ids.note_skipped(&statement, &links);
            outcome.counts = earlier.counts;
            session.restore(&statement, earlier, &links).await?;
            session.secrets.note_computed(&statement, text, &session.variables);
            return Ok(StatementStatus::Skipped);
        }
        session.stop.or(Box::pin(recorder.lost_ids.check_before_running(&statement, &links))).await?;
        for link in &links {
            if let Some(what) = link.left_behind() {
                return Err(link.with_link_name(Refusal::SessionStateLost(what).into()));
            }
        }

        let step = recorder.step(&record);
        let result;
        (*outcome, result) =
            session.execute(&statement, step, &mut |plan| recorder.before_running(plan, &record)).await;
        record.counts = outcome.counts;
        record.seconds = outcome.seconds;
        let written = written_link(&statement, &links);
        let effect = classify::effect(&statement).unwrap_or(Effect::Query);

        if let Err(error) = result {
            record.error = Some(session.secrets.mask(error.message()));
            // A stop does not wait for the server's answer to `CREATE TABLE … LIKE`.
            let was_dropped = matches!(statement, Statement::CreateLike(_)) && session.stop.check().is_err();
            let failure =
                recovery::Failure { effect, kind: error.kind(), is_unanswered: outcome.in_doubt || was_dropped };
            if let Err(unrecorded) = recorder.failed(record, written, failure) {
                session.frontend.notice(unrecorded.message());
            }
            return Err(error);
        }
        let assigns_secret = matches!(&statement, Statement::Let { name, .. } if !recorder.may_store(name));
        if !assigns_secret {
            record.effect = session.effect_to_store(&statement, outcome);
        }
        session.secrets.note_computed(&statement, text, &session.variables);
        recorder.succeeded(record, written, effect, &session.links)?;
        Ok(if !session.is_dry_run() {
            StatementStatus::Ok
        } else if outcome.deferred {
            StatementStatus::Deferred
        } else {
            StatementStatus::Planned
        })
    }

    /// A script must not end inside a transaction, so any that is open is rolled back.
    async fn end_script(&mut self, result: Result<()>) -> Result<()> {
        let links = self.session.roll_back().await.join(", ");
        if links.is_empty() {
            return result;
        }
        if result.is_err() {
            self.session.frontend.notice(&format!("the open transaction on {links} was rolled back"));
            return result;
        }
        Err(Error::failed("the script ended inside a transaction, which was rolled back")
            .on_link(&links)
            .with_hint("add COMMIT"))
    }
}

/// The link whose transaction the statement belongs to. `links` are those that it uses, the written one first.
fn written_link<'a>(statement: &Statement, links: &'a [Arc<Link>]) -> Option<&'a Arc<Link>> {
    match classify::executed(statement) {
        // The embedded engine runs a query that uses several links, and only reads from them.
        Statement::Sql(sql) if links.len() > 1 && !sql.is_update_or_delete() => None,
        other if classify::effect(other).is_some() => links.first(),
        _ => None,
    }
}
