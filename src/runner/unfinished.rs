//! A job's unfinished runs: which one `--resume` continues, and what a run says about the others.

use jiff::ZonedDateTime;

use super::recovery::{self, NewerRun, RunFacts};
use super::{JobName, Outline, RunRequest, Runner, check, has_same_inputs};
use crate::error::{Error, Result};
use crate::journal::{Origin, Run, RunStatus, StatementRecord, StatementState};
use crate::session::{Session, rows};
use crate::syntax::{Binding, Script, Variables};

/// A notice names at most this many unfinished runs. Older ones appear as these are finished or abandoned.
const MAX_NAMED: usize = 3;

/// Checks the scripts as [`check()`] does, and also that they can continue `run`, which the session has adopted.
pub async fn check_for_resume(session: &mut Session, scripts: &[Script], run: &Run) -> Result<Outline> {
    let outline = check(session, scripts).await?;
    super::standard_input::check_unchanged(&outline, run)?;
    // The journal does not hold the old value, so the run could only go on with different input.
    let is_used = |name: &&String| outline.inputs.contains_key(*name) || outline.secrets.contains(*name);
    if let Some(name) = changed_environment(session, run).into_iter().find(is_used) {
        let name = name.trim_start_matches("env:");
        let id = run.id;
        let message = format!("cannot resume: the environment variable {name} had another value in run {id}");
        return Err(Error::usage(message)
            .with_hint(format_args!("set it to its old value, or abandon that run with xdb runs {id} --abandon")));
    }
    // A new `--var` must not replace one of the run's `LET`s: a delete could then see other rows than the copy did.
    let is_new = |name: &String| {
        outline.assigned.contains(name) && outline.inputs.contains_key(name) && !run.given.contains(name)
    };
    let ignored: Vec<_> = session.variables.given.extract_if(.., |name, _| is_new(name)).collect();
    for (name, _) in &ignored {
        session.frontend.notice(&format!("--var {name} is left out for run {}, which started without it", run.id));
    }
    if ignored.is_empty() { Ok(outline) } else { check(session, scripts).await }
}

impl Runner<'_> {
    /// With `--resume`, finds the job's unfinished run that has the same `--var` values. A run of a single task is
    /// found only for that same task.
    pub fn find_run_to_resume(&self, request: &RunRequest, origin: &Origin) -> Result<Option<Run>> {
        if !request.resume {
            return Ok(None);
        }
        let runs = self.runs_of(&request.job, origin)?;
        let given = &self.session.variables.given;
        let conflicting_input = |run: &Run| {
            run.inputs.clone().into_iter().find(|(name, value)| given.get(name).is_some_and(|now| now != value))
        };
        let candidates: Vec<_> = runs.iter().filter(|run| conflicting_input(run).is_none()).collect();
        if candidates.is_empty()
            && let Some(last) = runs.first().filter(|last| !last.status.is_final())
        {
            let (name, value) = conflicting_input(last).unwrap_or_default();
            let message = format!("cannot resume: unfinished run {} has {name} = {value}, and --var differs", last.id);
            let hint = format!("to resume that run, leave out --var {name}; to start a new run, leave out --resume");
            return Err(Error::usage(message).with_hint(hint));
        }
        let same_environment: Vec<_> =
            candidates.iter().copied().filter(|run| changed_environment(self.session, run).is_empty()).collect();
        // A run that differs only in its environment is still returned, so that the check refuses it. Starting a new
        // run could select other rows unnoticed.
        let newest = candidates.first().copied().filter(|run| !run.status.is_final());
        Ok(self.choose_run(&same_environment)?.or(newest).cloned())
    }

    /// Gives the session the clock and the variables of a run that is being resumed.
    pub fn adopt(&mut self, run: &Run) -> Result<()> {
        self.session.frontend.set_run(run.id);
        self.session.set_clock(run.frozen_clock()?)?;
        let variables = &mut self.session.variables;
        for (name, value) in &run.inputs {
            if run.given.contains(name) {
                variables.given.insert(name.clone(), value.clone());
            } else {
                variables.given.remove(name);
                variables.defaults.insert(name.clone(), value.clone());
            }
        }
        Ok(())
    }

    /// Chooses among the runs of the newest run's day. If `--now` gives the clock of an unfinished run, that run counts
    /// as the newest.
    fn choose_run<'r>(&self, runs: &[&'r Run]) -> Result<Option<&'r Run>> {
        let now = self.session.clock().timestamp();
        let has_this_clock = |run: &&Run| run.frozen_clock().is_ok_and(|clock| clock.timestamp() == now);
        let named = runs.iter().position(has_this_clock).filter(|at| !runs[*at].status.is_final());
        let runs = &runs[named.unwrap_or(0)..];
        let Some(newest) = runs.first() else { return Ok(None) };
        let clock = newest.frozen_clock()?;
        let same_day = runs.iter().take_while(|run| is_same_day(run, &clock));
        let facts = same_day.map(|run| self.facts_of(run)).collect::<Result<Vec<_>>>()?;
        Ok(recovery::choose_run(&facts).map(|at| runs[at]))
    }

    fn facts_of(&self, run: &Run) -> Result<RunFacts> {
        let journal = &self.session.journal;
        let is_unfinished = !run.status.is_final();
        let has_full_record = run.records_writes && run.origin == Origin::Command && run.status != RunStatus::Ok;
        Ok(RunFacts {
            is_unfinished,
            changed_nothing: has_full_record && !journal.may_have_written(run.id)?,
            has_partial_copy: is_unfinished && journal.has_partial_copy(run.id)?,
        })
    }

    /// Newest first.
    fn runs_of(&self, job: &JobName, origin: &Origin) -> Result<Vec<Run>> {
        let mut runs = self.session.journal.runs_of(&job.id)?;
        runs.retain(|run| !matches!(run.origin, Origin::Task(_)) || run.origin == *origin);
        Ok(runs)
    }

    /// The job's runs with this one's variables and links, newest first.
    pub(super) fn runs_with_same_inputs(&self, job: &JobName, outline: &Outline, origin: &Origin) -> Result<Vec<Run>> {
        let mut runs = self.runs_of(job, origin)?;
        runs.retain(|run| has_same_inputs(self.session, run, outline));
        Ok(runs)
    }

    fn with_partial_copy<'r>(&self, runs: impl Iterator<Item = &'r Run>) -> Result<Vec<&'r Run>> {
        let mut found = Vec::new();
        for run in runs.filter(|run| !run.status.is_final()) {
            if found.len() < MAX_NAMED && self.session.journal.has_partial_copy(run.id)? {
                found.push(run);
            }
        }
        Ok(found)
    }

    /// Call it before a new run starts. Returns whether an older run has a partial copy.
    pub(super) fn warn_of_unfinished(&self, older: &[Run]) -> Result<bool> {
        let mut named = self.with_partial_copy(older.iter())?;
        let has_partial_copy = !named.is_empty();
        // `ARCHIVE` deletes from its source what it has written, so a new run does not write that again.
        let would_be_repeated = |statement: &StatementRecord| {
            statement.status == StatementState::Done
                && statement.counts.rows_written > 0
                && statement.counts.rows_deleted == 0
        };
        if !has_partial_copy
            && let Some(last) = older.first().filter(|last| !last.status.is_final())
            && self.session.journal.statements(last.id)?.iter().any(would_be_repeated)
        {
            named.push(last);
        }
        for run in named {
            let state = self.describe_unfinished(run)?;
            let advice = how_to_finish(run);
            self.session
                .frontend
                .notice(&format!("{state}. This new run starts over, and may write them again. {advice}"));
        }
        Ok(has_partial_copy)
    }

    /// Call it once `resumed` is open again. It abandons or warns of the newer runs, and names the unfinished older ones.
    pub(super) fn review_other_runs(&self, resumed: &Run, others: &[Run]) -> Result<()> {
        let frontend = &self.session.frontend;
        let mut has_warned = false;
        for run in others.iter().filter(|run| run.id > resumed.id) {
            let id = run.id;
            match recovery::on_newer_run(self.facts_of(run)?, is_same_day(run, self.session.clock())) {
                NewerRun::Abandon => {
                    self.session.journal.save_run(&Run { status: RunStatus::Abandoned, ..run.clone() })?;
                    frontend
                        .notice(&format!("run {id} of this job started later and changed nothing, so it is abandoned"));
                }
                NewerRun::Warn if !has_warned => {
                    has_warned = true;
                    frontend.notice(&format!("run {id} of this job started later, and may have written the same rows"));
                }
                NewerRun::Warn | NewerRun::Ignore => {}
            }
        }
        for run in self.with_partial_copy(others.iter().filter(|run| run.id < resumed.id))? {
            frontend.notice(&format!("{}. {}", self.describe_unfinished(run)?, how_to_finish(run)));
        }
        Ok(())
    }

    fn describe_unfinished(&self, run: &Run) -> Result<String> {
        let written = match self.session.journal.total_so_far(run.id)?.rows_written {
            0 => "an unknown number of rows".to_owned(),
            count => rows(count),
        };
        Ok(format!("run {} of {} is unfinished, and has written {written}", run.id, run.title))
    }
}

/// The names of the `env:` variables whose values differ from those that the run had.
fn changed_environment<'r>(session: &Session, run: &'r Run) -> Vec<&'r String> {
    let mut names = Vec::new();
    for (name, digest) in &run.environment {
        if matches!(session.variables.lookup(name), Binding::Text(value) if !digest.matches(&value)) {
            names.push(name);
        }
    }
    names
}

fn is_same_day(run: &Run, clock: &ZonedDateTime) -> bool {
    run.frozen_clock().is_ok_and(|own| own.date() == clock.date())
}

fn how_to_finish(run: &Run) -> String {
    let clock = match run.frozen_clock() {
        Ok(clock) => clock.timestamp().to_string(),
        Err(_) => run.clock.clone(),
    };
    format!("To finish run {0}, use --resume --now {clock}; to abandon it, use xdb runs {0} --abandon", run.id)
}
