//! `xdb runs`.

use crate::error::{Error, Result};
use crate::journal::{Attempt, Counts, Run, RunStatus, StatementRecord, StatementState, TaskRecord, TaskStatus};
use crate::session::{Session, bizdate, is_environment};
use crate::syntax::MASK;

const KILLED: &str = "killed";

/// An attempt of a run that was resumed, with its own rows.
struct AttemptRow {
    attempt: Attempt,
    status: &'static str,
    counts: Counts,
}

/// A row for each run, and under it one for each attempt if it was resumed, and one for each of its tasks.
pub async fn list(session: &Session, limit: u32) -> Result<()> {
    let mut rows = Vec::new();
    for run in session.journal.latest_runs(limit)? {
        note_environment(&run, session);
        let statements = session.journal.statements_so_far(run.id)?;
        let status = status(&run, session)?;
        let row = |script: &str, times: [String; 2], task: &str, status: &str, counts: Counts, error: Option<&str>| {
            let [day, started] = times;
            let [written, deleted] = written_and_deleted(counts);
            let [script, task, status] = [script, task, status].map(str::to_owned);
            let error = session.secrets.mask(error.unwrap_or_default());
            [run.id.to_string(), script, day, started, task, status, written, deleted, error].map(Some)
        };
        let tasks = session.journal.tasks(run.id)?;
        let times = [bizdate(&run.frozen_clock()?).to_string(), local_time(&run.started, session)];
        // A task's error is shown in its own row.
        let error = if tasks.iter().any(|task| task.error.is_some()) { None } else { run.error.as_deref() };
        rows.push(row(&run.title, times, "", status, total(statements.iter()), error));
        for AttemptRow { attempt, status, counts } in attempts(&run, status, &statements) {
            let times = [String::new(), local_time(&attempt.started, session)];
            let name = format!("(attempt {})", attempt.number);
            rows.push(row("", times, &name, status, counts, attempt.error.as_deref()));
        }
        for task in &tasks {
            let status = task_status(task, status);
            let counts = task_counts(task, &statements);
            rows.push(row("", Default::default(), &task.name, &status, counts, task.error.as_deref()));
        }
    }
    let names = ["run", "script", "bizdate", "started", "task", "status", "rows_written", "rows_deleted", "error"];
    session.list(names, rows).await
}

/// A row for each statement that was reached, one for each `TASK`, and one for each attempt if the run was resumed.
pub async fn show(session: &Session, id: i64) -> Result<()> {
    let run = find(session, id)?;
    note_environment(&run, session);
    let shown = run.inputs.iter().map(|(name, value)| (name, if is_environment(name) { MASK } else { value }));
    let shown = shown.chain(run.environment.keys().map(|name| (name, MASK)));
    let variables: String = shown.map(|(name, value)| format!(", {name} = {value}")).collect();
    let error = run.error.as_ref().map(|error| format!("\n{error}")).unwrap_or_default();
    let status = status(&run, session)?;
    session.frontend.status(&format!("run {id} of {}: {status}; clock {}{variables}{error}", run.title, run.clock));
    let row = |line: usize, text: String, status: &str, counts: Counts, seconds: f64, error: &Option<String>| {
        let [written, deleted] = written_and_deleted(counts);
        let line = if line == 0 { String::new() } else { line.to_string() };
        let error = session.secrets.mask(error.as_deref().unwrap_or_default());
        [line, text, status.to_owned(), written, deleted, format!("{seconds:.2}"), error].map(Some)
    };
    let statement_row = |statement: &StatementRecord| {
        let status = match statement.status {
            _ if statement.has_no_outcome() && run.status == RunStatus::Running => status,
            _ if statement.has_no_outcome() => "unfinished",
            StatementState::Done => "ok",
            StatementState::Failed => "failed",
            StatementState::InDoubt => "in doubt",
        };
        row(statement.line, statement.summary.clone(), status, statement.counts, statement.seconds, &statement.error)
    };
    let statements = session.journal.statements_so_far(id)?;
    let mut rows: Vec<_> =
        statements.iter().filter(|statement| statement.id.task.is_empty()).map(statement_row).collect();
    for task in session.journal.tasks(id)? {
        let text = format!("TASK {}", task.name);
        let status = task_status(&task, status);
        rows.push(row(task.line, text, &status, task_counts(&task, &statements), task.seconds, &task.error));
        rows.extend(statements.iter().filter(|statement| statement.id.task == task.name).map(statement_row));
    }
    for AttemptRow { attempt, status, counts } in attempts(&run, status, &statements) {
        let text = format!("(attempt {} at {})", attempt.number, local_time(&attempt.started, session));
        rows.push(row(0, text, status, counts, seconds(&attempt).unwrap_or_default(), &attempt.error));
    }
    session.list(["line", "statement", "status", "rows_written", "rows_deleted", "seconds", "error"], rows).await
}

/// The first release stored the environment's values, and errors that repeat them.
fn note_environment(run: &Run, session: &Session) {
    for (name, value) in &run.inputs {
        session.secrets.note_value(name, value);
    }
}

/// The list is empty for a run that was never resumed.
fn attempts(run: &Run, status_of_run: &'static str, statements: &[StatementRecord]) -> Vec<AttemptRow> {
    if run.attempts.is_empty() {
        return Vec::new();
    }
    let status = |attempt: &Attempt| if attempt.status == RunStatus::Running { KILLED } else { attempt.status.name() };
    let earlier = run.attempts.iter().map(|attempt| (attempt.clone(), status(attempt)));
    let mut before = Counts::default();
    let row = |(attempt, status): (Attempt, &'static str)| {
        let counts = Counts {
            rows_written: attempt.total.rows_written.saturating_sub(before.rows_written),
            rows_deleted: attempt.total.rows_deleted.saturating_sub(before.rows_deleted),
            ..Counts::default()
        };
        before = attempt.total;
        AttemptRow { attempt, status, counts }
    };
    earlier.chain([(run.latest_attempt(total(statements.iter())), status_of_run)]).map(row).collect()
}

fn seconds(attempt: &Attempt) -> Option<f64> {
    let ended: jiff::Timestamp = attempt.ended.as_ref()?.parse().ok()?;
    Some(ended.duration_since(attempt.started.parse().ok()?).as_secs_f64())
}

fn total<'a>(statements: impl Iterator<Item = &'a StatementRecord>) -> Counts {
    statements.map(|statement| statement.counts).sum()
}

/// A task's own counts are saved only when an attempt of it ends.
fn task_counts(task: &TaskRecord, statements: &[StatementRecord]) -> Counts {
    if task.status == TaskStatus::Ok {
        return task.counts;
    }
    total(statements.iter().filter(|statement| statement.id.task == task.name))
}

pub fn abandon(session: &Session, id: i64) -> Result<()> {
    let is_running = || Error::failed(format_args!("the job of run {id} is running")).with_hint("stop it first");
    let _lock = session.journal.lock(&find(session, id)?.lock)?.ok_or_else(is_running)?;
    let run = find(session, id)?;
    if run.status.is_final() {
        return Err(Error::usage(format_args!("run {id} is already over: it is {}", run.status.name())));
    }
    let day = bizdate(&run.frozen_clock()?);
    if !session.is_dry_run() {
        session.journal.save_run(&Run { status: RunStatus::Abandoned, ..run })?;
        session.frontend.status(&format!("abandoned run {id}, for bizdate {day}; what it committed stays"));
    }
    Ok(())
}

fn find(session: &Session, id: i64) -> Result<Run> {
    session.journal.run(id)?.ok_or_else(|| Error::usage(format_args!("there is no run {id}")))
}

fn status(run: &Run, session: &Session) -> Result<&'static str> {
    let was_killed = run.status == RunStatus::Running && session.journal.lock(&run.lock)?.is_some();
    Ok(if was_killed { KILLED } else { run.status.name() })
}

fn task_status(task: &TaskRecord, status_of_run: &str) -> String {
    let was_killed = task.status == TaskStatus::Running && status_of_run != RunStatus::Running.name();
    if was_killed { KILLED.to_owned() } else { task.status.name() }
}

fn written_and_deleted(counts: Counts) -> [String; 2] {
    [counts.rows_written, counts.rows_deleted].map(|count| count.to_string())
}

fn local_time(instant: &str, session: &Session) -> String {
    let local = |instant| session.clock().time_zone().to_datetime(instant).strftime("%F %T").to_string();
    instant.parse().map_or_else(|_| instant.to_owned(), local)
}
