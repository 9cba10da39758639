//! Starts each task of a run once all that it waits for have succeeded, and never otherwise.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::task::JoinSet;

use super::graph::{Graph, Node};
use super::worker::{Worker, replay};
use crate::error::{Error, Kind, Result};
use crate::front::sql_log;
use crate::journal::{Journal, TaskRecord, TaskStatus};
use crate::runner::{OpenRun, Report, Runner, START_OVER_HINT};
use crate::session::{Session, rows};

const MAX_PARALLEL_TASKS: usize = 16;

/// A record for each task of the graph, with what earlier processes of this run left in it.
pub fn load_records(graph: &Graph, run: i64, journal: &Journal) -> Result<Vec<TaskRecord>> {
    let earlier = journal.tasks(run)?;
    for removed in earlier.iter().filter(|record| graph.nodes.iter().all(|node| node.name() != record.name)) {
        // Under a new name, its statements would run again.
        if removed.begun {
            return Err(Error::usage(format_args!("cannot resume: task {} was renamed or removed", removed.name))
                .with_hint(START_OVER_HINT));
        }
        journal.forget_task(run, &removed.name)?;
    }
    let record = |node: &Arc<Node>| {
        let mut record = earlier.iter().find(|record| record.name == node.name()).cloned().unwrap_or_default();
        if record.status == TaskStatus::Held {
            record.status = TaskStatus::Waiting;
        }
        TaskRecord { name: node.name().to_owned(), line: node.task.text.line(), ..record }
    };
    Ok(graph.nodes.iter().map(record).collect())
}

/// Whether nothing is left to do: each task has succeeded, or it or one upstream had a false `WHEN`.
pub fn are_complete(graph: &Graph, records: &[TaskRecord]) -> bool {
    let is_skipped = |at: &usize| records[*at].status == TaskStatus::Skipped;
    (0..records.len())
        .all(|at| records[at].status == TaskStatus::Ok || is_skipped(&at) || graph.upstream[at].iter().any(is_skipped))
}

/// Runs every task, or `only` one, whether or not those upstream have succeeded. `report.tasks` must hold a record for
/// each task of the graph.
pub async fn run(
    session: &Session,
    graph: &Graph,
    only: Option<usize>,
    open: &Arc<OpenRun>,
    report: &mut Report,
) -> Result<()> {
    let mut waiting = selected(graph, only);
    let mut succeeded = BTreeSet::new();
    let mut running = JoinSet::new();
    let mut errors = Vec::new();
    let mut is_halted = false;
    loop {
        while running.len() < MAX_PARALLEL_TASKS
            && !is_halted
            && session.stop.check().is_ok()
            && let Some(next) =
                waiting.iter().position(|at| only.is_some() || graph.nodes[*at].after.is_subset(&succeeded))
        {
            let at = waiting.remove(next);
            let mut worker = Worker::new(session, graph.nodes[at].clone(), open.clone(), report.tasks[at].clone());
            running.spawn(sql_log::in_task(graph.nodes[at].name(), async move {
                let outcome = worker.run().await;
                (at, worker, outcome)
            }));
        }
        match running.join_next().await {
            Some(Ok((at, worker, outcome))) => {
                if outcome.is_ok() && worker.record.status == TaskStatus::Ok {
                    succeeded.insert(at);
                }
                is_halted |= worker.in_doubt;
                errors.extend(outcome.err());
                report.tasks[at] = worker.record;
                report.statements.extend(worker.report.statements);
            }
            Some(Err(panic)) => errors.push(Error::failed(panic)),
            None => break,
        }
    }
    for at in waiting {
        if report.tasks[at].status == TaskStatus::Waiting && !graph.nodes[at].after.is_subset(&succeeded) {
            report.tasks[at].status = TaskStatus::Held;
        }
    }
    // A failure matters more than a stop, which only leaves work for later.
    errors.sort_by_key(|error| matches!(error.kind(), Kind::OutOfTime | Kind::Interrupted(_)));
    match errors.into_iter().next() {
        Some(error) => Err(error),
        None if are_complete(graph, &report.tasks) => Ok(()),
        None => session.stop.check(),
    }
}

/// Before `--task`, warns of each task upstream that has not succeeded in `runs`, which are newest first.
pub async fn check_upstream(session: &Session, graph: &Graph, only: usize, runs: &[i64]) -> Result<()> {
    let records = runs.iter().map(|run| Ok((*run, session.journal.tasks(*run)?))).collect::<Result<Vec<_>>>()?;
    for node in graph.order.iter().filter(|at| graph.upstream[only].contains(at)).map(|at| &graph.nodes[*at]) {
        let latest = records.iter().find_map(|(run, records)| {
            Some((*run, records.iter().find(|record| record.name == node.name() && record.attempts > 0)?))
        });
        let problem = match latest {
            None => "has not succeeded: it has not run for this date".to_owned(),
            Some((run, record)) if record.status != TaskStatus::Ok => {
                format!("has not succeeded: in run {run} it is {}", record.status.name())
            }
            Some((run, record)) => match replay(session, node, run, &mut Report::default()).await {
                Ok(()) => continue,
                // Without the replay, the session would not know to refuse a delete of the rejected rows.
                Err(error) if record.counts.rows_rejected > 0 => {
                    let rejected = rows(record.counts.rows_rejected);
                    return Err(error.context(format_args!("task {} rejected {rejected} in run {run}", node.name())));
                }
                Err(error) => format!("has not succeeded in its current form: {}", error.message()),
            },
        };
        session.frontend.notice(&format!("upstream task {} {problem}", node.name()));
    }
    Ok(())
}

/// Prints the plans of one task after another.
pub async fn dry_run(session: &mut Session, graph: &Graph, only: Option<usize>, report: &mut Report) -> Result<()> {
    for at in selected(graph, only) {
        let node = &graph.nodes[at];
        let first_statement = report.statements.len();
        let mut own = session.for_task(node.name());
        own.frontend.print(&format!("\nTASK {}\n", node.name()))?;
        let mut runner = Runner::new(&mut own, report);
        if let Some(head) = runner.enter_task(&node.task).await? {
            if let Some(when) = head.when {
                let own = &*runner.session;
                let line = match own.stop.or(Box::pin(own.is_true(&when))).await {
                    Ok(true) => "  WHEN is true now\n".to_owned(),
                    Ok(false) => "  WHEN is not true now, so this task and those after it would not run\n".to_owned(),
                    Err(error) => format!("  WHEN cannot be worked out now: {error}\n"),
                };
                own.frontend.print(&line)?;
            }
            runner.run_task_body(&node.task).await?;
        }
        session.continue_dry_run_after(own);
        let name = node.name().to_owned();
        for statement in &mut report.statements[first_statement..] {
            statement.task = Some(name.clone());
        }
        let line = node.task.text.line();
        report.tasks.push(TaskRecord { name, line, status: TaskStatus::Planned, ..TaskRecord::default() });
    }
    Ok(())
}

/// The indexes of the tasks to run, in order.
fn selected(graph: &Graph, only: Option<usize>) -> Vec<usize> {
    match only {
        Some(only) => vec![only],
        None => graph.order.clone(),
    }
}
