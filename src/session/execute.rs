//! One statement from start to end: parse it, plan it, run the plan, and say what it did.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;

use super::classify::moves_rows;
use super::status::closing_line;
use super::{ProgressUpdate, Session, StatusFields};
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::exec::{self, Context};
use crate::journal::{Counts, Step};
use crate::plan::{Plan, Planner, Subject, links_used};
use crate::sync::lock;
use crate::syntax::{Fragment, Statement, StatementText};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What a statement did, whether or not it got to its end.
#[derive(Default)]
pub struct Outcome {
    /// Committed rows only.
    pub counts: Counts,
    /// The counts that only some statements have, by their keys in the report.
    pub details: std::collections::BTreeMap<&'static str, u64>,
    pub seconds: f64,
    /// The statement failed, but may have taken effect.
    pub in_doubt: bool,
    /// `--dry-run` could not check the statement.
    pub deferred: bool,
    /// The link whose settings the statement changed.
    pub(super) changed_session: Option<Arc<Link>>,
    /// The statement showed progress, but says in its own words how it ended.
    pub(super) has_own_closing_line: bool,
    pub(super) subject: Option<Subject>,
}

/// Called once a statement has its plan, before anything is written.
pub type BeforeRunning<'a> = &'a mut (dyn FnMut(&Plan) -> Result<()> + Send);

impl Session {
    /// Fills in the variables, and notes the secrets among them. `None` if a dry run does not know one of the values.
    pub fn parse(&mut self, text: &StatementText) -> Result<Option<Statement>> {
        self.secrets.note_variables(text, &self.variables);
        if self.defer_if_value_unknown(text)? {
            return Ok(None);
        }
        text.parse(&self.variables).map(Some)
    }

    /// `step` is the part of the journal where the statement's operator keeps its checkpoints.
    pub async fn execute(
        &mut self,
        statement: &Statement,
        step: Step,
        before_running: BeforeRunning<'_>,
    ) -> (Outcome, Result<()>) {
        let context = self.new_context(step);
        let mut outcome = Outcome::default();
        let mut result = Box::pin(self.plan_and_run(statement, &context, before_running, &mut outcome)).await;
        if result.as_ref().is_err_and(|error| error.kind() == Kind::OutputClosed) && context.stop.check().is_err() {
            // The stop made the front end give up on a stalled reader, perhaps after the server ran the statement.
            outcome.in_doubt |= matches!(statement, Statement::Sql(_));
            result = context.stop.check();
        }
        self.finish_statement(&context, &result, &mut outcome).await;
        self.variables.traffic += context.meter.traffic();
        if result.is_ok() {
            self.add_to_totals(statement, outcome.counts);
        }
        self.copies.note(statement, outcome.counts.rows_rejected, &self.links);
        (outcome, result)
    }

    /// The same for a plan that was made without a statement. It keeps no checkpoints.
    pub async fn execute_plan(&self, plan: Plan) -> (Outcome, Result<()>) {
        let context = self.new_context(self.journal.unrecorded_step());
        let subject = plan.subject();
        let mut outcome = Outcome { subject: subject.clone(), ..Outcome::default() };
        let running = Box::pin(self.run_plan(plan, &context, &mut outcome));
        let result = self.show_progress(running, subject, &context).await;
        self.finish_statement(&context, &result, &mut outcome).await;
        (outcome, result)
    }

    async fn plan_and_run(
        &mut self,
        statement: &Statement,
        context: &Context,
        before_running: BeforeRunning<'_>,
        outcome: &mut Outcome,
    ) -> Result<()> {
        context.stop.check()?;
        let mut may_prepare = !self.is_dry_run() && !matches!(statement, Statement::Explain { analyze: false, .. });
        let plan = loop {
            match context.stop.or(Box::pin(self.plan_or_apply(statement, &context.step))).await {
                Ok(Some(Plan::Prepare(preparation))) if std::mem::take(&mut may_prepare) => {
                    exec::prepare_archive(&preparation, context).await?
                }
                Ok(Some(plan)) => break plan,
                Ok(None) => return Ok(()),
                Err(error) if self.ask_for_password(&error)? => {}
                Err(error) => return self.defer_or_fail(statement, error, outcome),
            }
        };
        self.show_link_notices();
        if self.is_dry_run() {
            let findings = match &plan {
                Plan::Archive(family) => context.stop.or(Box::pin(exec::rehearse_archive(family))).await,
                Plan::Prepare(changes) => context.stop.or(Box::pin(exec::rehearse_preparation(changes))).await,
                Plan::Restore(restore) => context.stop.or(Box::pin(exec::rehearse_restore(restore))).await,
                _ => Ok(Vec::new()),
            };
            self.print_dry_run(statement, &plan, findings.as_deref().unwrap_or_default())?;
            findings?;
            return match plan.database_copy() {
                Some(copy) => self.list_findings(&copy.design.findings).await,
                None => Ok(()),
            };
        }
        before_running(&plan)?;
        let subject = plan.subject();
        outcome.subject = subject.clone();
        let exports_to_stdout = matches!(&plan, Plan::Export(export) if export.destination.path == "-");
        // A server's plan is for its own `EXPLAIN` statement, which runs like any other.
        let running: BoxFuture<'_, Result<()>> = match statement {
            Statement::Explain { analyze, .. } if !matches!(plan, Plan::Server(_)) => {
                if *analyze {
                    Box::pin(self.explain_analyze(plan, context, outcome))
                } else {
                    Box::pin(self.list_plan([plan.explain(), plan.explain_findings()].concat()))
                }
            }
            _ => Box::pin(self.run_plan(plan, context, outcome)),
        };
        let running = self.show_progress(running, subject, context);
        // After a stop, an export waits for its last write so that it can delete its temporary file. Standard output
        // has no such file, and its reader may be stalled, so that export is dropped at once.
        if exports_to_stdout { context.stop.or(running).await } else { running.await }
    }

    fn show_link_notices(&self) {
        for link in self.links.iter() {
            for notice in link.take_notices() {
                self.frontend.notice(&format!("link {}: {notice}", link.name));
            }
        }
    }

    pub(super) fn new_context(&self, step: Step) -> Context {
        let frontend = self.frontend.clone();
        // Every chunk may raise the same notice, so a repeat of the last one is dropped.
        let last = Mutex::new(String::new());
        let notify = Arc::new(move |text: &str| {
            let previous = std::mem::replace(&mut *lock(&last), text.to_owned());
            if previous != text {
                frontend.notice(text);
            }
        });
        Context { stop: self.stop.clone(), meter: Arc::default(), step, notify }
    }

    pub(super) async fn show_progress(
        &self,
        mut running: BoxFuture<'_, Result<()>>,
        subject: Option<Subject>,
        context: &Context,
    ) -> Result<()> {
        loop {
            if let Ok(result) = tokio::time::timeout(PROGRESS_INTERVAL, &mut running).await {
                return result;
            }
            if let Some(update) = ProgressUpdate::new(subject.clone(), &context.meter) {
                self.frontend.progress(Some(&update));
            }
        }
    }

    /// Takes the final counts, prints the closing line, and waits for the servers to end any abandoned work.
    async fn finish_statement(&self, context: &Context, result: &Result<()>, outcome: &mut Outcome) {
        self.show_link_notices();
        let fields = StatusFields::new(outcome.subject.clone(), &context.meter);
        outcome.counts += fields.counts;
        outcome.details = context.meter.details();
        outcome.seconds = fields.seconds;
        if let Some(progress) = context.meter.progress() {
            self.frontend.progress(None);
            if !outcome.has_own_closing_line {
                let line = closing_line(&context.meter, &progress, result);
                self.frontend.status_with_fields(&fields.with_subject(&line), &fields);
            }
        }
        self.await_killed_connections().await;
    }

    pub async fn await_killed_connections(&self) {
        for link in self.links.iter() {
            if let Err(error) = link.await_killed_connections().await {
                self.frontend.notice(&format!("the statement may still be running: {error}"));
            }
        }
    }

    /// Adds to `${rows_read}` and the other totals. They leave out `EXPLAIN ANALYZE`, and whatever a server ran alone,
    /// since xdb read none of those rows.
    pub(super) fn add_to_totals(&mut self, statement: &Statement, counts: Counts) {
        if moves_rows(statement) && counts.rows_read > 0 {
            self.variables.moved += counts;
        }
    }

    /// A statement that needs no plan, such as `LET` or `SHOW`, takes effect here and gives `None`. Nothing is written,
    /// so the call is safe to drop and to repeat.
    async fn plan_or_apply(&mut self, statement: &Statement, step: &Step) -> Result<Option<Plan>> {
        match statement {
            Statement::CreateLink { .. } | Statement::DropLink { .. } | Statement::Set(_) => self.declare(statement)?,
            Statement::Use { link, database } => self.use_link(link, database.as_ref()).await?,
            Statement::Let { name, expression } => self.assign(name, expression).await?,
            Statement::Show(show) => self.show(show).await?,
            Statement::Assert { .. } if self.is_dry_run() => {
                return Ok(Some(Plan::Nothing("a dry run asserts nothing".into())));
            }
            Statement::Assert { condition, message } => self.assert(condition, message.as_deref()).await?,
            Statement::Explain { .. } => {
                let statement = self.in_servers_zones(statement).await?;
                if let Statement::Explain { statement, whole, .. } = &*statement {
                    return Planner { step: step.clone(), ..self.planner() }
                        .explained(statement, whole)
                        .await
                        .map(Some);
                }
            }
            _ => {
                let used = links_used(statement, &self.links)?;
                let stays_on_one_connection = matches!(statement, Statement::Sql(_)) && used.len() == 1;
                for link in used.iter().filter(|link| !link.lost_transaction()) {
                    link.main().await?;
                    if !stays_on_one_connection {
                        link.refresh_state().await?;
                    }
                }
                let statement = self.in_servers_zones(statement).await?;
                return Planner { step: step.clone(), ..self.planner() }.plan(&statement).await.map(Some);
            }
        }
        Ok(None)
    }

    /// Asks for a password if the error is a refused login. Returns whether there is a new one to try.
    pub(super) fn ask_for_password(&self, error: &Error) -> Result<bool> {
        if error.kind() == Kind::Login
            && let Some(link) = error.link().and_then(|name| self.links.find(name))
            && let Some(password) = self.frontend.password(&link.name)
        {
            link.set_password(password)?;
            return Ok(true);
        }
        Ok(false)
    }

    async fn assert(&self, condition: &Fragment, message: Option<&str>) -> Result<()> {
        if self.is_true(condition).await? {
            return Ok(());
        }
        Err(Error::new(
            Kind::CheckFailed,
            format_args!("assertion failed: {}", message.unwrap_or("the condition is not true")),
        ))
    }
}
