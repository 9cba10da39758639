//! Takes a `Runner` through one run, for a command or for a scheduled time. Every script runs this way: one without
//! tasks is a flow that has only its preamble.

use std::sync::Arc;
use std::time::Duration;

use super::graph::Graph;
use super::schedule::{Schedule, show_time};
use super::{render, tasks};
use crate::error::{Error, Kind, Result};
use crate::front::runtime::catch_panic;
use crate::journal::{Origin, Run, RunStatus};
use crate::runner::{self, OpenRun, Outline, RunRequest, Runner, TaskOutline, has_same_inputs};
use crate::session::{Session, bizdate};

const LOCK_INTERVAL: Duration = Duration::from_millis(250);

/// Which of a script's tasks to run.
#[derive(Clone, Copy, PartialEq)]
pub enum Tasks<'a> {
    All,
    Only(&'a str),
    /// The script must have no `TASK` and no `SCHEDULE`.
    Forbidden,
}

/// What to do about a scheduled time whose run has already finished.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfFinished {
    Skip,
    RunAgain,
}

/// Scripts that have passed every check.
pub(super) struct Checked {
    pub outline: Outline,
    graph: Graph,
}

/// Runs the scripts once. The runner's report is complete whatever the outcome.
pub async fn run(runner: &mut Runner<'_>, request: &RunRequest, tasks: Tasks<'_>) -> Result<()> {
    runner.report.script = Some(request.job.title.clone());
    let work = async {
        let (checked, only, open) = open_for_command(runner, request, tasks).await?;
        run_and_close(runner, request, &checked, only, open).await
    };
    let outcome = catch_panic(work).await.flatten();
    if outcome.is_err() {
        // After a panic a transaction may be open, and the library's next script must not find itself inside it.
        runner.session.roll_back().await;
    }
    runner.report.finish(outcome)
}

/// Finds the run to resume, checks the scripts, and opens the run. The index is that of the only task to run.
async fn open_for_command(
    runner: &mut Runner<'_>,
    request: &RunRequest,
    tasks: Tasks<'_>,
) -> Result<(Checked, Option<usize>, Option<OpenRun>)> {
    // An error is left to the check, because a resumed run may still supply a variable that the schedule lacks.
    if let Ok(Some(schedule)) = Schedule::find(&request.scripts, runner.session) {
        let clock = runner.session.clock().with_time_zone(schedule.zone);
        runner.session.set_clock(clock)?;
    }
    let origin = match tasks {
        Tasks::Only(name) => Origin::Task(name.to_lowercase()),
        Tasks::All | Tasks::Forbidden => Origin::Command,
    };
    let today = bizdate(runner.session.clock());
    runner.match_standard_input(request).await?;
    let earlier = runner.find_run_to_resume(request, &origin)?;
    if let Some(run) = &earlier {
        runner.adopt(run)?;
    }
    let checked = check(runner.session, request, earlier.as_ref()).await?;
    let flow_start = checked.outline.schedule.clone().or(checked.outline.tasks.first().map(TaskOutline::place));
    let only = match (tasks, &flow_start) {
        (Tasks::Only(name), _) => Some(checked.graph.find(name)?),
        (Tasks::Forbidden, Some(place)) => {
            return Err(Error::usage("a flow cannot run here").with_hint("run it with xdb -f FILE").at(place.clone()));
        }
        _ => None,
    };
    let open = runner.open_run(request, &checked.outline, earlier, &origin)?;
    let resumed = bizdate(runner.session.clock());
    if resumed != today && flow_start.is_some() {
        let notice = format!("this finishes the run for bizdate {resumed}; {today} still needs its own run");
        runner.session.frontend.notice(&notice);
    }
    Ok((checked, only, open))
}

/// Runs the scripts for the session's clock, or resumes the run that has that clock. If that run has finished and is
/// skipped, it is returned.
pub(super) async fn run_scheduled(
    runner: &mut Runner<'_>,
    request: &RunRequest,
    origin: Origin,
    if_finished: IfFinished,
) -> Result<Option<Run>> {
    let mut checked = check(runner.session, request, None).await?;
    if runner.session.is_dry_run() {
        return run_and_close(runner, request, &checked, None, None).await.map(|()| None);
    }
    let session = &*runner.session;
    // This lock is held from reading the journal to the run's end. Without it, a scheduler and a backfill could both
    // find that the same time has not run.
    let lock_name = format!("turn {}", runner.lock_name(&request.job, &checked.outline));
    let _lock = wait_for_lock(session, || session.journal.lock(&lock_name)).await?;
    let is_this_run = |run: &Run| {
        let both_scheduled = run.origin == Origin::Schedule && origin == Origin::Schedule;
        (both_scheduled || has_same_inputs(session, run, &checked.outline)) && is_full_run_for_clock(run, session)
    };
    let earlier = match session.journal.runs_of(&request.job.id)?.into_iter().find(is_this_run) {
        Some(run) if run.status == RunStatus::Abandoned && origin == Origin::Backfill => None,
        Some(run) if run.status.is_final() && if_finished == IfFinished::RunAgain => None,
        Some(run) if run.status.is_final() => return Ok(Some(run)),
        earlier => earlier,
    };
    match &earlier {
        Some(run) => {
            runner.adopt(run)?;
            checked = check(runner.session, request, Some(run)).await?;
        }
        None => {
            if origin == Origin::Backfill && if_finished == IfFinished::Skip {
                refuse_starting_over(session, request, &checked.outline)?;
            }
            let clock = session.clock();
            session.frontend.status(&format!("starting the run of {}, bizdate {}", show_time(clock), bizdate(clock)));
        }
    }
    let try_open = || match runner.open_run(request, &checked.outline, earlier.clone(), &origin) {
        Err(error) if error.kind() == Kind::Transient => Ok(None),
        open => open.map(Some),
    };
    let open = wait_for_lock(&*runner.session, try_open).await?;
    run_and_close(runner, request, &checked, None, open).await.map(|()| None)
}

/// Whether the run has the session's clock, and is not the run of a single task.
fn is_full_run_for_clock(run: &Run, session: &Session) -> bool {
    !matches!(run.origin, Origin::Task(_))
        && run.frozen_clock().is_ok_and(|clock| clock.timestamp() == session.clock().timestamp())
}

/// A script that gained or lost a variable in an edit looks like another job, which would start from the top.
fn refuse_starting_over(session: &Session, request: &RunRequest, outline: &Outline) -> Result<()> {
    let is_same_but_edited = |run: &Run| {
        let agrees = |name: &String| match (run.inputs.get(name), outline.inputs.get(name)) {
            (Some(then), Some(now)) => then == now,
            _ => !outline.assigned.contains(name),
        };
        !run.status.is_final()
            && is_full_run_for_clock(run, session)
            && run.inputs.keys().chain(outline.inputs.keys()).all(agrees)
            && has_same_inputs(session, &Run { inputs: outline.inputs.clone(), ..run.clone() }, outline)
    };
    let Some(Run { id, .. }) = session.journal.runs_of(&request.job.id)?.into_iter().find(is_same_but_edited) else {
        return Ok(());
    };
    Err(Error::usage(format_args!("run {id} for this day is unfinished, and its script had other variables"))
        .with_hint(format_args!(
            "to resume it, restore those variables; to start the day over, first run xdb runs {id} --abandon"
        )))
}

/// Calls `try_lock` until it returns something, or until the session is stopped.
async fn wait_for_lock<T>(session: &Session, try_lock: impl Fn() -> Result<Option<T>>) -> Result<T> {
    if let Some(locked) = try_lock()? {
        return Ok(locked);
    }
    session.frontend.status("waiting for another process to finish its run of this flow");
    loop {
        if let Ok(reason) = tokio::time::timeout(LOCK_INTERVAL, session.stop.stopped()).await {
            return Err(reason);
        }
        if let Some(locked) = try_lock()? {
            return Ok(locked);
        }
    }
}

/// `earlier` is the run that is being resumed.
pub(super) async fn check(session: &mut Session, request: &RunRequest, earlier: Option<&Run>) -> Result<Checked> {
    let schedule = Schedule::find(&request.scripts, session)?;
    let outline = match earlier {
        Some(run) => runner::check_for_resume(session, &request.scripts, run).await?,
        None => runner::check(session, &request.scripts).await?,
    };
    if let (None, Some(place)) = (schedule, outline.schedule.clone()) {
        return Err(Error::usage("SCHEDULE comes too late").with_hint("put it at the top of the script").at(place));
    }
    Ok(Checked { graph: Graph::new(&outline.tasks)?, outline })
}

/// `open` is `None` for a dry run, and for a script that writes nothing.
async fn run_and_close(
    runner: &mut Runner<'_>,
    request: &RunRequest,
    checked: &Checked,
    only: Option<usize>,
    open: Option<OpenRun>,
) -> Result<()> {
    let Checked { outline, graph } = checked;
    let frontend = runner.session.frontend.clone();
    for warning in &graph.warnings {
        frontend.notice(warning);
    }
    let Some(open) = open.map(Arc::new) else {
        if !graph.nodes.is_empty() {
            frontend.print(&render::graph(graph))?;
        }
        Box::pin(runner.run_preamble(outline, None)).await?;
        return Box::pin(tasks::dry_run(runner.session, graph, only, runner.report)).await;
    };
    runner.report.run = Some(open.id());
    let outcome = catch_panic(run_preamble_and_tasks(runner, request, checked, only, &open)).await.flatten();
    let records = &mut runner.report.tasks;
    let is_single_task = matches!(open.origin(), Origin::Task(_));
    let is_complete = is_single_task || tasks::are_complete(graph, records);
    if is_single_task
        && let Some(only) = only
        && only < records.len()
    {
        *records = vec![records.swap_remove(only)];
    }
    let outcome = outcome.and(runner.session.journal.save_tasks(open.id(), records));
    if !records.is_empty() {
        for line in render::table(records) {
            frontend.status(&line);
        }
    }
    if outcome.is_ok() && !is_complete {
        frontend.notice(&format!("run {} has tasks left; --resume without --task runs them", open.id()));
    }
    runner.close_run(&open, outcome, if is_complete { RunStatus::Ok } else { RunStatus::Stopped })
}

async fn run_preamble_and_tasks(
    runner: &mut Runner<'_>,
    request: &RunRequest,
    Checked { outline, graph }: &Checked,
    only: Option<usize>,
    open: &Arc<OpenRun>,
) -> Result<()> {
    let session = &*runner.session;
    runner.report.tasks = tasks::load_records(graph, open.id(), &session.journal)?;
    let mut same_day = Vec::new();
    if only.is_some() {
        // The runs are compared before the preamble adds links of its own.
        let is_same_day = |run: &Run| run.frozen_clock().is_ok_and(|clock| clock.date() == session.clock().date());
        let runs = session.journal.runs_of(&request.job.id)?.into_iter();
        same_day
            .extend(runs.filter(|run| is_same_day(run) && has_same_inputs(session, run, outline)).map(|run| run.id));
    } else {
        session.journal.save_tasks(open.id(), &runner.report.tasks)?;
    }
    runner.run_preamble(outline, Some(open)).await?;
    if graph.nodes.is_empty() {
        return Ok(());
    }
    runner.session.stop.or(runner.check_links_can_be_shared()).await?;
    if let Some(only) = only {
        tasks::check_upstream(runner.session, graph, only, &same_day).await?;
    }
    tasks::run(runner.session, graph, only, open, runner.report).await
}
