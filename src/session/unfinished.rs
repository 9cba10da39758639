//! A job's unfinished runs: which one `--resume` takes, and what a run says about the others.

use jiff::ZonedDateTime;

use super::{JobName, Outline, RunRequest, Session, rows};
use crate::error::{Error, Result};
use crate::journal::{Origin, Run, RunStatus, SaltedDigest, StepRecord, StepStatus};
use crate::syntax::{Binding, Variables};

/// Older ones show up as these are finished or abandoned.
const MAX_NAMED: usize = 3;

impl Session {
    /// With `--resume`, adopts the job's last run with these `--var` values, if that did not finish.
    /// A run of one task counts only for that same task.
    pub fn adopt_unfinished_run(&mut self, request: &RunRequest, origin: &Origin) -> Result<Option<Run>> {
        if !request.resume {
            return Ok(None);
        }
        let runs = self.runs_for(&request.job, origin)?;
        let given = &self.variables.given;
        let differs = |run: &Run| {
            run.inputs.clone().into_iter().find(|(name, value)| given.get(name).is_some_and(|now| now != value))
        };
        let candidates: Vec<_> = runs.iter().filter(|run| differs(run).is_none()).collect();
        if let Some(last) = runs.first().filter(|last| candidates.is_empty() && !last.status.is_final()) {
            let (name, value) = differs(last).unwrap_or_default();
            return Err(Error::usage(format_args!("cannot resume: unfinished run {} has {name} = {value}", last.id))
                .with_hint("leave that --var out to resume it, or --resume out to start a new run"));
        }
        let same_environment: Vec<_> =
            candidates.iter().copied().filter(|run| self.changed_environment(run).next().is_none()).collect();
        // Where only the environment differs, the check refuses: a new run could take another window unnoticed.
        let newest = candidates.first().copied().filter(|run| !run.status.is_final());
        let Some(run) = self.choose_run(&same_environment)?.or(newest).cloned() else { return Ok(None) };
        self.adopt(&run).map(|()| Some(run))
    }

    /// The newest run, or the one whose clock `--now` gives, if it is unfinished. Runs that changed nothing do not
    /// hide a partial copy of the same day.
    fn choose_run<'a>(&self, runs: &[&'a Run]) -> Result<Option<&'a Run>> {
        let has_this_clock =
            |run: &&Run| run.frozen_clock().is_ok_and(|clock| clock.timestamp() == self.clock.timestamp());
        let named = runs.iter().position(has_this_clock).filter(|at| !runs[*at].status.is_final());
        let runs = &runs[named.unwrap_or(0)..];
        let Some(newest) = runs.first() else { return Ok(None) };
        let clock = newest.frozen_clock()?;
        for run in runs.iter().take_while(|run| is_of_day(run, &clock)) {
            if self.changed_nothing(run)? {
                continue;
            }
            if !run.status.is_final() && self.journal.has_partial_copy(run.id)? {
                return Ok(Some(run));
            }
            break;
        }
        Ok(Some(*newest).filter(|run| !run.status.is_final()))
    }

    /// Whether the journal proves that the run has left every table as it found it.
    fn changed_nothing(&self, run: &Run) -> Result<bool> {
        let can_tell = run.records_writes && run.origin == Origin::Command && run.status != RunStatus::Ok;
        Ok(can_tell && !self.journal.may_have_written(run.id)?)
    }

    fn changed_environment<'a>(&self, run: &'a Run) -> impl Iterator<Item = &'a String> {
        let has_changed = |(name, digest): &(&String, &SaltedDigest)| match self.variables.lookup(name) {
            Binding::Text(value) => !digest.matches(&value),
            _ => false,
        };
        run.environment.iter().filter(has_changed).map(|(name, _)| name)
    }

    /// The journal does not hold the old value, so the run could only go on with another window.
    pub(super) fn refuse_changed_environment(&self, run: &Run, outline: &Outline) -> Result<()> {
        let is_used = |name: &&String| outline.inputs.contains_key(*name) || outline.secrets.contains(*name);
        let Some(name) = self.changed_environment(run).find(is_used) else { return Ok(()) };
        let name = name.trim_start_matches("env:");
        let id = run.id;
        Err(Error::usage(format_args!("cannot resume: the environment variable {name} had another value in run {id}"))
            .with_hint(format_args!("set it as it was, or give that run up with xdb runs {id} --abandon")))
    }

    /// Newest first.
    fn runs_for(&self, job: &JobName, origin: &Origin) -> Result<Vec<Run>> {
        let mut runs = self.journal.runs_of(&job.id)?;
        runs.retain(|run| !matches!(run.origin, Origin::Task(_)) || run.origin == *origin);
        Ok(runs)
    }

    /// The job's runs with this one's variables and links, newest first.
    pub(super) fn runs_like(&self, job: &JobName, outline: &Outline, origin: &Origin) -> Result<Vec<Run>> {
        let mut runs = self.runs_for(job, origin)?;
        runs.retain(|run| self.is_like(run, outline));
        Ok(runs)
    }

    fn with_partial_copy<'a>(&self, runs: impl Iterator<Item = &'a Run>) -> Result<Vec<&'a Run>> {
        let mut found = Vec::new();
        for run in runs.filter(|run| !run.status.is_final()) {
            if found.len() < MAX_NAMED && self.journal.has_partial_copy(run.id)? {
                found.push(run);
            }
        }
        Ok(found)
    }

    /// Call it before a new run starts. Returns whether an older run has a partial copy.
    pub(super) fn warn_of_unfinished(&self, older: &[Run]) -> Result<bool> {
        let partial = self.with_partial_copy(older.iter())?;
        let mut named = partial.clone();
        if let Some(last) = older.first().filter(|last| partial.is_empty() && !last.status.is_final()) {
            // `ARCHIVE` deletes what it has written, so a new run does not write that again.
            let has_written = |step: &StepRecord| {
                step.status == StepStatus::Done && step.counts.rows_written > 0 && step.counts.rows_deleted == 0
            };
            named.extend(self.journal.steps(last.id)?.iter().any(has_written).then_some(last));
        }
        for run in named {
            let state = self.describe_unfinished(run)?;
            let ways_on = ways_on(run);
            self.frontend.notice(&format!("{state}. This new run starts over, and may write them again. {ways_on}"));
        }
        Ok(!partial.is_empty())
    }

    /// Call it once `resumed` is open again. A newer run that was passed over is abandoned, or the next `--resume`
    /// would take it and copy the same rows.
    pub(super) fn account_for_others(&self, resumed: &Run, others: &[Run]) -> Result<()> {
        let mut has_warned = false;
        for run in others.iter().filter(|run| run.id > resumed.id) {
            let id = run.id;
            let changed_nothing = self.changed_nothing(run)?;
            if changed_nothing && !run.status.is_final() && is_of_day(run, &self.clock) {
                self.journal.save_run(&Run { status: RunStatus::Abandoned, ..run.clone() })?;
                self.frontend
                    .notice(&format!("run {id} of this job started later and changed nothing, so it is abandoned"));
            } else if !changed_nothing && !std::mem::replace(&mut has_warned, true) {
                self.frontend
                    .notice(&format!("run {id} of this job started later, and may have written the same rows"));
            }
        }
        for run in self.with_partial_copy(others.iter().filter(|run| run.id < resumed.id))? {
            self.frontend.notice(&format!("{}. {}", self.describe_unfinished(run)?, ways_on(run)));
        }
        Ok(())
    }

    fn describe_unfinished(&self, run: &Run) -> Result<String> {
        let written = rows(self.journal.total_so_far(run.id)?.rows_written);
        Ok(format!("run {} of {} is unfinished, and has written {written}", run.id, run.title))
    }
}

fn is_of_day(run: &Run, clock: &ZonedDateTime) -> bool {
    run.frozen_clock().is_ok_and(|own| own.date() == clock.date())
}

fn ways_on(run: &Run) -> String {
    let clock = run.frozen_clock().map_or_else(|_| run.clock.clone(), |clock| clock.timestamp().to_string());
    format!("To finish run {0}, use --resume --now {clock}; to give it up, xdb runs {0} --abandon", run.id)
}
