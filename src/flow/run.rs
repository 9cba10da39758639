//! One run of a script, with or without tasks: asked for by a command, or for a time that is due.

use std::sync::Arc;
use std::time::Duration;

use super::graph::Graph;
use super::schedule::{Schedule, show_time};
use super::{draw, tasks};
use crate::error::{Error, Kind, Result};
use crate::front::runtime::catch_panic;
use crate::journal::{Origin, Run, RunStatus};
use crate::session::{OpenRun, Outline, Report, RunRequest, Session, bizdate};

const LOCK_INTERVAL: Duration = Duration::from_millis(250);

/// A script that has passed every check.
pub(super) struct Checked {
    pub outline: Outline,
    graph: Graph,
}

/// Runs the scripts once, or only one of their tasks. The report is complete whatever the outcome.
pub async fn run(session: &mut Session, request: &RunRequest, task: Option<&str>, report: &mut Report) -> Result<()> {
    report.script = Some(request.job.title.clone());
    let outcome = catch_panic(run_now(session, request, task, report)).await.flatten();
    if outcome.is_err() {
        // After a panic a transaction may be open, and the library's next script must not find itself inside it.
        session.roll_back().await;
    }
    report.conclude(outcome)
}

async fn run_now(session: &mut Session, request: &RunRequest, task: Option<&str>, report: &mut Report) -> Result<()> {
    // Where a variable of the schedule is missing, a resumed run may yet bring it; the check decides.
    if let Ok(Some(schedule)) = Schedule::find(&request.scripts, session) {
        session.set_clock(session.clock().with_time_zone(schedule.zone))?;
    }
    let origin = task.map_or(Origin::Command, |task| Origin::Task(task.to_lowercase()));
    let today = bizdate(session.clock());
    let earlier = session.adopt_unfinished_run(request, &origin)?;
    let checked = check(session, request, earlier.as_ref()).await?;
    let only = task.map(|task| checked.graph.find(task)).transpose()?;
    let open = session.open_run(request, &checked.outline, earlier, &origin)?;
    let resumed = bizdate(session.clock());
    if resumed != today && (checked.outline.schedule.is_some() || !checked.outline.tasks.is_empty()) {
        session.frontend.notice(&format!("this finishes the run for bizdate {resumed}; {today} still needs its own"));
    }
    perform(session, request, &checked, only, open, report).await
}

/// Runs the scripts for the session's clock, or finishes the run that has that clock. Returns that run, and does
/// nothing, if it is over. `again` starts a new run in place of one that is over.
pub(super) async fn run_due(
    session: &mut Session,
    request: &RunRequest,
    origin: Origin,
    again: bool,
    report: &mut Report,
) -> Result<Option<Run>> {
    let mut checked = check(session, request, None).await?;
    if session.is_dry_run() {
        return perform(session, request, &checked, None, None, report).await.map(|()| None);
    }
    // Held from the look at the journal to the run's end, or a scheduler and a backfill could both find a time undone.
    let turn = format!("turn {}", session.lock_name(&request.job, &checked.outline));
    let _turn = when_free(session, || session.journal.lock(&turn)).await?;
    let is_this_run = |run: &Run| {
        let is_same_job =
            session.is_like(run, &checked.outline) || (&run.origin, &origin) == (&Origin::Schedule, &Origin::Schedule);
        is_same_job
            && !matches!(run.origin, Origin::Task(_))
            && run.frozen_clock().is_ok_and(|clock| clock.timestamp() == session.clock().timestamp())
    };
    let earlier = match session.journal.runs_of(&request.job.id)?.into_iter().find(is_this_run) {
        Some(run) if run.status == RunStatus::Abandoned && origin == Origin::Backfill => None,
        Some(run) if run.status.is_final() && again => None,
        Some(run) if run.status.is_final() => return Ok(Some(run)),
        earlier => earlier,
    };
    match &earlier {
        Some(run) => {
            session.adopt(run)?;
            checked = check(session, request, Some(run)).await?;
        }
        None => {
            if origin == Origin::Backfill && !again {
                refuse_starting_over(session, request, &checked.outline)?;
            }
            let clock = session.clock();
            session.frontend.status(&format!("starting the run of {}, bizdate {}", show_time(clock), bizdate(clock)));
        }
    }
    let open = when_free(session, || match session.open_run(request, &checked.outline, earlier.clone(), &origin) {
        Err(error) if error.kind() == Kind::Transient => Ok(None),
        open => open.map(Some),
    });
    let open = open.await?;
    perform(session, request, &checked, None, open, report).await.map(|()| None)
}

/// A script that gained or lost a variable while it was mended looks like another job, which would start from the top.
fn refuse_starting_over(session: &Session, request: &RunRequest, outline: &Outline) -> Result<()> {
    let is_mended = |run: &Run| {
        let agrees = |name: &String| match (run.inputs.get(name), outline.inputs.get(name)) {
            (Some(then), Some(now)) => then == now,
            _ => !outline.assigned.contains(name),
        };
        !run.status.is_final()
            && !matches!(run.origin, Origin::Task(_))
            && run.frozen_clock().is_ok_and(|clock| clock.timestamp() == session.clock().timestamp())
            && run.inputs.keys().chain(outline.inputs.keys()).all(agrees)
            && session.is_like(&Run { inputs: outline.inputs.clone(), ..run.clone() }, outline)
    };
    let Some(Run { id, .. }) = session.journal.runs_of(&request.job.id)?.into_iter().find(is_mended) else {
        return Ok(());
    };
    Err(Error::usage(format_args!("run {id} for this day is unfinished, and its script had other variables"))
        .with_hint(format_args!("put them back to resume it; after xdb runs {id} --abandon, the day starts over")))
}

/// Asks until `take` gives something.
async fn when_free<T>(session: &Session, take: impl Fn() -> Result<Option<T>>) -> Result<T> {
    let mut has_told = false;
    loop {
        if let Some(taken) = take()? {
            return Ok(taken);
        } else if !std::mem::replace(&mut has_told, true) {
            session.frontend.status("waiting for another process to finish its run of this flow");
        }
        if let Ok(reason) = tokio::time::timeout(LOCK_INTERVAL, session.stop.stopped()).await {
            return Err(reason);
        }
    }
}

pub(super) async fn check(session: &mut Session, request: &RunRequest, earlier: Option<&Run>) -> Result<Checked> {
    let schedule = Schedule::find(&request.scripts, session)?;
    let outline = session.check_run(&request.scripts, earlier).await?;
    if let (None, Some(place)) = (schedule, outline.schedule.clone()) {
        return Err(Error::usage("SCHEDULE comes too late").with_hint("put it at the top of the script").at(place));
    }
    Ok(Checked { graph: Graph::new(&outline.tasks)?, outline })
}

async fn perform(
    session: &mut Session,
    request: &RunRequest,
    checked: &Checked,
    only: Option<usize>,
    open: Option<OpenRun>,
    report: &mut Report,
) -> Result<()> {
    let Checked { outline, graph } = checked;
    graph.warnings.iter().for_each(|warning| session.frontend.notice(warning));
    let Some(open) = open.map(Arc::new) else {
        if !graph.nodes.is_empty() {
            session.frontend.print(&draw::graph(graph))?;
        }
        Box::pin(session.run_preamble(outline, None, report)).await?;
        return Box::pin(tasks::rehearse(session, graph, only, report)).await;
    };
    report.run = Some(open.id());
    let outcome = catch_panic(perform_recorded(session, request, checked, only, &open, report)).await.flatten();
    let is_of_one_task = matches!(open.origin(), Origin::Task(_));
    let is_complete = is_of_one_task || tasks::are_complete(graph, &report.tasks);
    if let Some(only) = only.filter(|only| is_of_one_task && *only < report.tasks.len()) {
        report.tasks = vec![report.tasks.swap_remove(only)];
    }
    let outcome = outcome.and(session.journal.save_tasks(open.id(), &report.tasks));
    if !report.tasks.is_empty() {
        draw::table(&report.tasks).iter().for_each(|line| session.frontend.status(line));
    }
    if outcome.is_ok() && !is_complete {
        session.frontend.notice(&format!("run {} has tasks left; --resume without --task runs them", open.id()));
    }
    session.close_run(&open, outcome, if is_complete { RunStatus::Ok } else { RunStatus::Stopped })
}

async fn perform_recorded(
    session: &mut Session,
    request: &RunRequest,
    Checked { outline, graph }: &Checked,
    only: Option<usize>,
    open: &Arc<OpenRun>,
    report: &mut Report,
) -> Result<()> {
    report.tasks = tasks::records(graph, open.id(), &session.journal)?;
    if only.is_none() {
        session.journal.save_tasks(open.id(), &report.tasks)?;
    }
    let mut same_day = Vec::new();
    if only.is_some() {
        // Before the script adds links of its own.
        let is_same_day = |run: &Run| run.frozen_clock().is_ok_and(|clock| clock.date() == session.clock().date());
        let runs = session.journal.runs_of(&request.job.id)?.into_iter();
        same_day.extend(runs.filter(|run| is_same_day(run) && session.is_like(run, outline)).map(|run| run.id));
    }
    session.run_preamble(outline, Some(open), report).await?;
    if graph.nodes.is_empty() {
        return Ok(());
    }
    session.stop.or(session.prepare_for_tasks()).await?;
    if let Some(only) = only {
        tasks::look_upstream(session, graph, only, &same_day).await?;
    }
    tasks::run(session, graph, only, open, report).await
}
