//! Runs one task. A retry is a resume: new connections go through the task again, and the journal skips what is done.

use std::sync::Arc;
use std::time::Instant;

use humantime::format_duration;
use tokio::task::JoinSet;

use super::graph::Node;
use crate::connector::Links;
use crate::error::{Error, Kind, Result};
use crate::front::runtime::catch_panic;
use crate::front::streams;
use crate::journal::{StatementState, TaskRecord, TaskStatus};
use crate::runner::{OpenRun, Recorder, Report, Runner, StatementStatus};
use crate::session::Session;
use crate::syntax::mask_passwords;

pub struct Worker {
    /// The session as the statements before the first task left it.
    shared: Session,
    node: Arc<Node>,
    open: Arc<OpenRun>,
    pub record: TaskRecord,
    /// Each statement once, with its latest outcome.
    pub report: Report,
    /// A statement may have committed and is not safe to repeat, so only the user can say how to go on.
    pub in_doubt: bool,
}

impl Worker {
    pub fn new(session: &Session, node: Arc<Node>, open: Arc<OpenRun>, record: TaskRecord) -> Self {
        let shared = session.for_task(node.name());
        Self { shared, node, open, record, report: Report::default(), in_doubt: false }
    }

    pub async fn run(&mut self) -> Result<()> {
        let outcome = match self.record.status {
            TaskStatus::Skipped => Ok(()),
            TaskStatus::Ok => replay(&self.shared, &self.node, self.open.id(), &mut self.report).await,
            _ => self.run_and_record().await,
        };
        let name = self.node.name();
        for statement in &mut self.report.statements {
            statement.task = Some(name.to_owned());
        }
        outcome.map_err(|error| error.context(format_args!("task {name}")).at(self.node.task.place()))
    }

    async fn run_and_record(&mut self) -> Result<()> {
        let start = Instant::now();
        self.shared.frontend.status(if self.record.begun { "continuing" } else { "started" });
        let outcome = catch_panic(self.run_with_retries()).await;
        // A panic is not retried, and no other task starts, because its statement may have committed.
        self.in_doubt |= outcome.is_err();
        let outcome = outcome.flatten();
        self.record.seconds += start.elapsed().as_secs_f64();
        self.record.error = outcome.as_ref().err().map(|error| mask_passwords(&error.to_string()));
        self.record.status = match outcome.as_ref().map_err(Error::kind) {
            Ok(()) if self.record.begun => TaskStatus::Ok,
            Ok(()) => TaskStatus::Skipped,
            Err(Kind::OutOfTime) => TaskStatus::Stopped,
            Err(Kind::Interrupted(_) | Kind::OutputClosed) => TaskStatus::Interrupted,
            Err(_) => TaskStatus::Failed,
        };
        match (&outcome, self.record.status) {
            (Err(error), TaskStatus::Failed) => self.shared.frontend.notice(&format!("failed: {error}")),
            (_, TaskStatus::Skipped) => self.shared.frontend.status("skipped, because its WHEN is not true"),
            (_, status) => self.shared.frontend.status(&status.name()),
        }
        outcome.and(self.save())
    }

    async fn run_with_retries(&mut self) -> Result<()> {
        // The connections of the last attempt, until the servers have confirmed that they are gone.
        let mut old = Links::default();
        let mut retry = 0;
        loop {
            self.record.status = TaskStatus::Running;
            self.record.attempts += 1;
            self.save()?;
            let outcome = match await_killed_connections(&old).await {
                Ok(()) => {
                    let mut session = self.shared.for_task(self.node.name());
                    let outcome = self.attempt_with_timeout(&mut session, retry).await;
                    old = session.links;
                    outcome
                }
                Err(error) => Err(error),
            };
            let Err(error) = outcome else { return Ok(()) };
            let statements = self.shared.journal.statements(self.open.id())?;
            self.in_doubt = statements
                .iter()
                .any(|statement| statement.id.task == self.record.name && statement.status == StatementState::InDoubt);
            if self.in_doubt {
                return Err(error.with_hint(
                    "it is not known whether this statement committed. Check in the database. If it did, run with \
                     --resume --in-doubt skip; if not, with --resume --in-doubt repeat",
                ));
            } else if retry == self.node.retries || !is_retryable(&error) {
                return Err(error);
            }
            retry += 1;
            let retries = self.node.retries;
            let delay = format_duration(self.node.retry_delay);
            self.shared.frontend.notice(&format!("retry {retry} of {retries} in {delay}, after: {error}"));
            if let Ok(reason) = tokio::time::timeout(self.node.retry_delay, self.shared.stop.stopped()).await {
                return Err(reason);
            }
        }
    }

    /// At the timeout the attempt is stopped as by a signal, so that it ends at a boundary which the journal knows.
    async fn attempt_with_timeout(&mut self, session: &mut Session, retry: u32) -> Result<()> {
        // The timer is a task of its own, because the attempt may be blocked in a write. It ends with this set.
        let mut timer = JoinSet::new();
        if let Some(timeout) = self.node.timeout {
            let stop = session.stop.clone();
            timer.spawn(async move {
                tokio::time::sleep(timeout).await;
                streams::stop_waiting_for_messages();
                stop.trigger(Error::failed(format_args!("timed out after {}", format_duration(timeout))));
            });
        }
        streams::with_stop(session.stop.clone(), Box::pin(self.attempt(session, retry))).await
    }

    /// `retry` is 0 for the first attempt of this process.
    async fn attempt(&mut self, session: &mut Session, retry: u32) -> Result<()> {
        let mut report = Report::default();
        let head = Runner::new(session, &mut report).enter_task(&self.node.task).await?;
        if !self.record.begun {
            if let Some(when) = head.and_then(|head| head.when)
                && !session.stop.or(Box::pin(session.is_true(&when))).await?
            {
                return Ok(());
            }
            self.record.begun = true;
            self.save()?;
        }
        let name = &self.record.name;
        let recorder = if retry == 0 { self.open.recorder(name)? } else { self.open.recorder_for_retry(name)? };
        let outcome = Runner::with_recorder(session, &mut report, recorder).run_task_body(&self.node.task).await;
        self.record.counts = report.total();
        for (now, before) in report.statements.iter_mut().zip(&self.report.statements) {
            if now.status == StatementStatus::Skipped {
                *now = before.clone();
            }
        }
        self.report = report;
        outcome
    }

    fn save(&self) -> Result<()> {
        self.shared.journal.save_tasks(self.open.id(), std::slice::from_ref(&self.record))
    }
}

/// Goes through a task that succeeded in this run, and runs nothing. It fails if the task or its links have changed
/// since, and tells the session which copies rejected rows, so that a delete downstream is still refused.
pub async fn replay(shared: &Session, node: &Node, run: i64, report: &mut Report) -> Result<()> {
    let mut session = shared.for_task(node.name());
    let recorder = Recorder::for_finished_task(&session.journal, run, node.name())?;
    let mut runner = Runner::with_recorder(&mut session, report, recorder);
    runner.enter_task(&node.task).await?;
    runner.run_task_body(&node.task).await
}

async fn await_killed_connections(links: &Links) -> Result<()> {
    for link in links.iter() {
        link.confirm_all_killed().await.map_err(|error| error.context("the last attempt may still be running"))?;
    }
    Ok(())
}

fn is_retryable(error: &Error) -> bool {
    match error.kind() {
        Kind::Failed
        | Kind::Login
        | Kind::BadRow
        | Kind::Transient
        | Kind::StaleSnapshot
        | Kind::Disconnected
        | Kind::CheckFailed => true,
        Kind::Usage | Kind::OutOfTime | Kind::Interrupted(_) | Kind::OutputClosed => false,
    }
}
