//! Runs one statement.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::report::{StatementStatus, describe_counts, grouped};
use super::{Frontend, Report, Session};
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::exec::{Context, Meter};
use crate::journal::{Counts, Step};
use crate::plan::{Plan, links_used};
use crate::syntax::{Fragment, Statement};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What a statement did, whether or not it got to its end.
#[derive(Default)]
pub struct Outcome {
    /// Committed rows only.
    pub counts: Counts,
    pub seconds: f64,
    /// It failed, but may have taken effect.
    pub in_doubt: bool,
    /// The link whose settings it changed.
    pub changed_session: Option<Arc<Link>>,
    /// `--dry-run` could not check it.
    pub deferred: bool,
    /// It showed progress, but had nothing to commit.
    pub only_read: bool,
}

/// Called once a statement has its plan, before anything is written.
pub type BeforeRunning<'a> = &'a mut (dyn FnMut(&Plan) -> Result<()> + Send);

impl Session {
    pub(super) async fn execute(
        &mut self,
        statement: &Statement,
        step: Step,
        before: BeforeRunning<'_>,
    ) -> (Outcome, Result<()>) {
        let (context, frontend, mut outcome) = (self.context(step), self.frontend.clone(), Outcome::default());
        let result =
            with_progress(Box::pin(self.dispatch(statement, &context, before, &mut outcome)), &context, &*frontend)
                .await;
        let result = match result {
            // The front end gave up on a reader because of the stop, perhaps after the server ran the statement.
            Err(error) if error.kind() == Kind::OutputClosed && context.stop.check().is_err() => {
                outcome.in_doubt |= matches!(statement, Statement::Sql(_));
                context.stop.check()
            }
            result => result,
        };
        self.conclude(&context, &result, &mut outcome).await;
        self.variables.traffic += context.meter.traffic();
        if result.is_ok() {
            self.count_moved(statement, outcome.counts);
        }
        self.copies.note(statement, outcome.counts.rows_rejected, &self.links);
        (outcome, result)
    }

    /// Runs a plan that came from no statement of a script, outside the journal.
    pub async fn run_planned(&mut self, plan: Plan, file: &str, report: &mut Report) -> Result<()> {
        if self.is_dry_run() {
            return self.list_plan(plan.explain()).await;
        }
        let (context, frontend, mut outcome) =
            (self.context(self.journal.unrecorded_step()), self.frontend.clone(), Outcome::default());
        let result = with_progress(Box::pin(self.run_plan(plan, &context, &mut outcome)), &context, &*frontend).await;
        self.conclude(&context, &result, &mut outcome).await;
        report.add(file, 1, &result.clone().map(|()| StatementStatus::Ok), &outcome);
        result
    }

    fn context(&self, step: Step) -> Context {
        let frontend = self.frontend.clone();
        // Every chunk may have the same thing to say.
        let last = std::sync::Mutex::new(String::new());
        let notify = Arc::new(move |text: &str| {
            if !last.lock().is_ok_and(|mut last| std::mem::replace(&mut *last, text.to_owned()) == text) {
                frontend.notice(text);
            }
        });
        Context { stop: self.stop.clone(), meter: Arc::default(), step, notify }
    }

    async fn conclude(&self, context: &Context, result: &Result<()>, outcome: &mut Outcome) {
        outcome.counts += context.meter.committed();
        outcome.seconds = context.meter.elapsed().as_secs_f64();
        if context.meter.progress().is_some() {
            self.frontend.progress(None);
            if !outcome.only_read
                && let Some(line) = closing_line(&context.meter, result.is_ok())
            {
                self.frontend.status(&line);
            }
        }
        for link in self.links.iter() {
            if let Err(error) = link.await_killed_connections().await {
                self.frontend.notice(&format!("the statement may still be running: {error}"));
            }
        }
    }

    /// A statement that a server runs alone reads no rows that xdb can count.
    pub(super) fn count_moved(&mut self, statement: &Statement, counts: Counts) {
        let moves = matches!(
            statement,
            Statement::Insert(_) | Statement::CreateAs(_) | Statement::Export { .. } | Statement::Archive(_)
        );
        if moves && counts.rows_read > 0 {
            self.variables.moved += counts;
        }
    }

    async fn dispatch(
        &mut self,
        statement: &Statement,
        context: &Context,
        before: BeforeRunning<'_>,
        outcome: &mut Outcome,
    ) -> Result<()> {
        context.stop.check()?;
        let plan = loop {
            match context.stop.or(Box::pin(self.prepare(statement))).await {
                Ok(Some(plan)) => break plan,
                Ok(None) => return Ok(()),
                Err(error) if self.log_in(&error)? => {}
                Err(error) => return self.defer(statement, error, outcome).await,
            }
        };
        if self.is_dry_run() {
            return self.rehearse(statement, &plan).await;
        }
        before(&plan)?;
        // An export waits for each write, so that it can delete its draft. Standard output has no draft, and may have
        // no reader.
        if matches!(&plan, Plan::Export(export) if export.destination.path == "-") {
            return context.stop.or(Box::pin(self.run_or_explain(statement, plan, context, outcome))).await;
        }
        self.run_or_explain(statement, plan, context, outcome).await
    }

    async fn run_or_explain(
        &mut self,
        statement: &Statement,
        plan: Plan,
        context: &Context,
        outcome: &mut Outcome,
    ) -> Result<()> {
        match statement {
            Statement::Explain { analyze: false, .. } if !matches!(plan, Plan::Server(_)) => {
                self.list_plan(plan.explain()).await
            }
            Statement::Explain { .. } if !matches!(plan, Plan::Server(_)) => {
                Box::pin(self.analyze(plan, context, outcome)).await
            }
            _ => Box::pin(self.run_plan(plan, context, outcome)).await,
        }
    }

    /// Plans a statement, or runs it if it writes nothing and has no plan. Safe to drop, and to call again.
    async fn prepare(&mut self, statement: &Statement) -> Result<Option<Plan>> {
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
                    return self.planner().explained(statement, whole).await.map(Some);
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
                return self.planner().plan(&statement).await.map(Some);
            }
        }
        Ok(None)
    }

    /// Asks for a password if that is what the error lacks, and says whether to try again.
    fn log_in(&self, error: &Error) -> Result<bool> {
        let link = error.link().filter(|_| error.kind() == Kind::Login).and_then(|name| self.links.find(name));
        let Some((link, password)) = link.and_then(|link| Some((link, self.frontend.password(&link.name)?))) else {
            return Ok(false);
        };
        link.set_password(password).map(|()| true)
    }

    async fn assert(&self, condition: &Fragment, message: Option<&str>) -> Result<()> {
        if self.holds(condition).await? {
            return Ok(());
        }
        Err(Error::new(
            Kind::CheckFailed,
            format_args!("assertion failed: {}", message.unwrap_or("the condition is not true")),
        ))
    }
}

async fn with_progress(
    mut running: BoxFuture<'_, Result<()>>,
    context: &Context,
    frontend: &dyn Frontend,
) -> Result<()> {
    loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut running).await {
            Ok(result) => return result,
            Err(_) => context.meter.progress().iter().for_each(|progress| frontend.progress(Some(progress))),
        }
    }
}

fn closing_line(meter: &Meter, succeeded: bool) -> Option<String> {
    let (counts, progress) = (meter.committed(), meter.progress()?);
    if meter.has_uncommitted_writes() {
        let counts = describe_counts(counts);
        return Some(format!(
            "{counts}; the destination has no transactions, so it may also hold rows of unfinished chunks"
        ));
    }
    if !succeeded {
        let committed = (counts != Counts::default()).then(|| describe_counts(counts));
        return Some(
            committed.map_or("no rows were committed".to_owned(), |counts| format!("committed so far: {counts}")),
        );
    }
    let (seconds, rate) = (progress.elapsed.as_secs_f64(), grouped(progress.rows_per_second as u64));
    let advice = meter.bottleneck().map(|advice| format!("; {advice}")).unwrap_or_default();
    Some(format!("{} in {seconds:.2} s ({rate} rows/s){advice}", describe_counts(counts)))
}
