//! `xdb runs`.

use crate::error::{Error, Result};
use crate::journal::{Run, RunStatus, StepRecord, StepStatus};
use crate::session::Session;

pub async fn list(session: &Session, limit: u32) -> Result<()> {
    let mut rows = Vec::new();
    for run in session.journal.latest_runs(limit)? {
        let steps = session.journal.steps(run.id)?;
        let total = |count: fn(&StepRecord) -> u64| steps.iter().map(count).sum::<u64>().to_string();
        let (written, deleted) = (total(|step| step.counts.rows_written), total(|step| step.counts.rows_deleted));
        let status = status(&run, session)?.to_owned();
        rows.push(
            [run.id.to_string(), run.title.clone(), local_time(&run.started, session), status, written, deleted]
                .map(Some),
        );
    }
    session.list(["run", "script", "started", "status", "rows_written", "rows_deleted"], rows).await
}

pub async fn show(session: &Session, id: i64) -> Result<()> {
    let run = session.journal.run(id)?.ok_or_else(|| Error::usage(format_args!("there is no run {id}")))?;
    let variables: String = run.inputs.iter().map(|(name, value)| format!(", {name} = {value}")).collect();
    let error = run.error.as_ref().map(|error| format!("\n{error}")).unwrap_or_default();
    session.frontend.status(&format!(
        "run {id} of {}: {}; clock {}{variables}{error}",
        run.title,
        status(&run, session)?,
        run.clock
    ));
    let row = |step: StepRecord| {
        let status = match step.status {
            StepStatus::Done => "ok",
            StepStatus::Failed => "failed",
            StepStatus::InDoubt => "in doubt",
        };
        let [written, deleted] = [step.counts.rows_written, step.counts.rows_deleted].map(|count| count.to_string());
        let (line, seconds, error) =
            (step.line.to_string(), format!("{:.2}", step.seconds), step.error.unwrap_or_default());
        [line, step.summary, status.to_owned(), written, deleted, seconds, error].map(Some)
    };
    let names = ["line", "statement", "status", "rows_written", "rows_deleted", "seconds", "error"];
    session.list(names, session.journal.steps(id)?.into_iter().map(row).collect()).await
}

fn status(run: &Run, session: &Session) -> Result<&'static str> {
    let was_killed = run.status == RunStatus::Running && session.journal.lock(&run.lock)?.is_some();
    Ok(if was_killed { "killed" } else { run.status.name() })
}

fn local_time(instant: &str, session: &Session) -> String {
    let local = |instant| session.clock().time_zone().to_datetime(instant).strftime("%F %T").to_string();
    instant.parse().map_or_else(|_| instant.to_owned(), local)
}
