//! `xdb runs`.

use crate::error::{Error, Result};
use crate::journal::{Counts, Run, RunStatus, StepRecord, StepStatus, TaskRecord, TaskStatus};
use crate::session::{Session, bizdate};

/// A row for each run, and under it one for each of its tasks.
pub async fn list(session: &Session, limit: u32) -> Result<()> {
    let mut rows = Vec::new();
    for run in session.journal.latest_runs(limit)? {
        let (steps, status) = (session.journal.steps(run.id)?, status(&run, session)?);
        let row = |script: &str, times: [String; 2], task: &str, status: &str, counts: Counts, error: Option<&str>| {
            let ([day, started], [written, deleted]) = (times, written_and_deleted(counts));
            let [script, task, status, error] = [script, task, status, error.unwrap_or_default()].map(str::to_owned);
            [run.id.to_string(), script, day, started, task, status, written, deleted, error].map(Some)
        };
        let (mut total, tasks) = (Counts::default(), session.journal.tasks(run.id)?);
        steps.iter().for_each(|step| total += step.counts);
        let times = [bizdate(&run.frozen_clock()?).to_string(), local_time(&run.started, session)];
        let error = run.error.as_deref().filter(|_| tasks.iter().all(|task| task.error.is_none()));
        rows.push(row(&run.title, times, "", status, total, error));
        for task in &tasks {
            let status = task_status(task, status);
            rows.push(row("", Default::default(), &task.name, &status, task.counts, task.error.as_deref()));
        }
    }
    let names = ["run", "script", "bizdate", "started", "task", "status", "rows_written", "rows_deleted", "error"];
    session.list(names, rows).await
}

/// A row for each statement that was reached, and one for each `TASK`.
pub async fn show(session: &Session, id: i64) -> Result<()> {
    let run = find(session, id)?;
    let variables: String = run.inputs.iter().map(|(name, value)| format!(", {name} = {value}")).collect();
    let error = run.error.as_ref().map(|error| format!("\n{error}")).unwrap_or_default();
    let status = status(&run, session)?;
    session.frontend.status(&format!("run {id} of {}: {status}; clock {}{variables}{error}", run.title, run.clock));
    let row = |line: usize, text: String, status: String, counts: Counts, seconds: f64, error: &Option<String>| {
        let [written, deleted] = written_and_deleted(counts);
        let (seconds, error) = (format!("{seconds:.2}"), error.clone().unwrap_or_default());
        [line.to_string(), text, status, written, deleted, seconds, error].map(Some)
    };
    let step_row = |step: &StepRecord| {
        let status = match step.status {
            StepStatus::Done => "ok",
            StepStatus::Failed => "failed",
            StepStatus::InDoubt => "in doubt",
        };
        row(step.line, step.summary.clone(), status.to_owned(), step.counts, step.seconds, &step.error)
    };
    let steps = session.journal.steps(id)?;
    let mut rows: Vec<_> = steps.iter().filter(|step| step.id.task.is_empty()).map(step_row).collect();
    for task in session.journal.tasks(id)? {
        let (text, status) = (format!("TASK {}", task.name), task_status(&task, status));
        rows.push(row(task.line, text, status, task.counts, task.seconds, &task.error));
        rows.extend(steps.iter().filter(|step| step.id.task == task.name).map(step_row));
    }
    session.list(["line", "statement", "status", "rows_written", "rows_deleted", "seconds", "error"], rows).await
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
    Ok(if was_killed { "killed" } else { run.status.name() })
}

fn task_status(task: &TaskRecord, status_of_run: &str) -> String {
    let was_killed = task.status == TaskStatus::Running && status_of_run != RunStatus::Running.name();
    if was_killed { "killed".to_owned() } else { task.status.name() }
}

fn written_and_deleted(counts: Counts) -> [String; 2] {
    [counts.rows_written, counts.rows_deleted].map(|count| count.to_string())
}

fn local_time(instant: &str, session: &Session) -> String {
    let local = |instant| session.clock().time_zone().to_datetime(instant).strftime("%F %T").to_string();
    instant.parse().map_or_else(|_| instant.to_owned(), local)
}
