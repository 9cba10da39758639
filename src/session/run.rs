//! A run from start to end: find what to resume, check the scripts, take the job's lock, and record the outcome.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::report::{StatementStatus, status_after};
use super::{Outline, Recorder, Report, Session};
use crate::error::{Error, Kind, Result};
use crate::journal::{JobLock, Run, RunStatus, Verdict, digest};
use crate::syntax::{Script, mask_passwords};

pub struct RunRequest {
    pub scripts: Vec<Script>,
    pub job: JobName,
    pub resume: bool,
    pub verdict: Option<Verdict>,
}

/// What makes two runs runs of the same job.
#[derive(Clone)]
pub struct JobName {
    pub id: String,
    pub title: String,
    is_file: bool,
}

/// A run that is in the journal, and whose lock this process holds.
pub struct OpenRun {
    run: Run,
    verdict: Option<Verdict>,
    secrets: BTreeSet<String>,
    _lock: Option<JobLock>,
}

impl JobName {
    /// A script from a file is known by its path, so that it can be mended and resumed; any other, by its text.
    pub fn of<'a>(scripts: impl IntoIterator<Item = (&'a Script, Option<PathBuf>)>) -> Self {
        let (mut ids, mut titles, mut is_file) = (Vec::new(), Vec::new(), false);
        for (script, path) in scripts {
            let path = path.and_then(|path| path.canonicalize().ok()).filter(|path| path.is_file());
            is_file |= path.is_some();
            ids.push(path.map_or_else(|| digest(&mask_passwords(script.text())), |path| path.display().to_string()));
            titles.push(script.name().to_owned());
        }
        Self { id: ids.join(" "), title: titles.join(" "), is_file }
    }
}

impl OpenRun {
    pub fn id(&self) -> i64 {
        self.run.id
    }

    pub fn recorder(&self, session: &Session, task: &str) -> Result<Recorder> {
        Recorder::new(&session.journal, self.run.id, task, self.verdict, &self.secrets)
    }
}

impl Session {
    /// The report is complete whatever the outcome.
    pub async fn run(&mut self, request: &RunRequest, report: &mut Report) -> Result<()> {
        let outcome = self.run_job(request, report).await.map_err(|error| {
            // Exit code 2 promises that nothing ran.
            let has_run = report.statements.iter().any(|statement| statement.status == StatementStatus::Ok);
            if error.kind() == Kind::Usage && has_run { error.with_kind(Kind::Failed) } else { error }
        });
        outcome.inspect_err(|error| report.fail(error))
    }

    async fn run_job(&mut self, request: &RunRequest, report: &mut Report) -> Result<()> {
        let earlier = if request.resume { self.adopt_unfinished_run(&request.job)? } else { None };
        let outline = self.stop.or(self.check(&request.scripts)).await?;
        let open = self.open_run(request, outline, earlier)?;
        report.run = open.as_ref().map(OpenRun::id);
        let mut recorder = match &open {
            Some(open) => open.recorder(self, "")?,
            None => Recorder::none(&self.journal),
        };
        let mut outcome = Ok(());
        for script in &request.scripts {
            if outcome.is_ok() {
                outcome = self.run_script(script, &mut recorder, report).await;
            }
        }
        let outcome = self.end_script(outcome).await;
        match open {
            Some(open) => self.close_run(open, outcome),
            None => outcome,
        }
    }

    /// Takes on the clock and variables of the job's last run with these `--var` values, if that did not finish.
    fn adopt_unfinished_run(&mut self, job: &JobName) -> Result<Option<Run>> {
        let runs = self.journal.runs_of(&job.id)?;
        let given = &self.variables.given;
        let differs = |run: &Run| {
            run.inputs.clone().into_iter().find(|(name, value)| given.get(name).is_some_and(|now| now != value))
        };
        let run = match (runs.iter().find(|run| differs(run).is_none()), runs.first()) {
            (Some(run), _) if run.status != RunStatus::Ok => run.clone(),
            (None, Some(last)) if last.status != RunStatus::Ok => {
                let (name, value) = differs(last).unwrap_or_default();
                return Err(Error::usage(format_args!(
                    "cannot resume: unfinished run {} has {name} = {value}",
                    last.id
                ))
                .with_hint("leave that --var out to resume it, or --resume out to start a new run"));
            }
            _ => return Ok(None),
        };
        let clock =
            run.clock.parse().map_err(|error| Error::failed(format_args!("the clock of run {}: {error}", run.id)))?;
        self.set_clock(clock)?;
        for (name, value) in &run.inputs {
            let was_given = run.given.contains(name);
            let values = if was_given { &mut self.variables.given } else { &mut self.variables.defaults };
            values.insert(name.clone(), value.clone());
        }
        Ok(Some(run))
    }

    /// A run that writes nothing needs no journal.
    fn open_run(&self, request: &RunRequest, outline: Outline, earlier: Option<Run>) -> Result<Option<OpenRun>> {
        if self.is_dry_run() || !outline.writes {
            return Ok(None);
        }
        let addresses: Vec<_> = self.links.iter().map(|link| link.address()).collect();
        let new_lock = || digest(&format!("{:?}", (&request.job.id, &outline.inputs, addresses)));
        let lock_name = earlier.as_ref().map_or_else(new_lock, |run| run.lock.clone());
        let lock = self.journal.lock(&lock_name)?;
        // The same one-line statement may well be run by several callers at once.
        if lock.is_none() && (request.job.is_file || outline.moves_rows || request.resume) {
            return Err(Error::failed(format_args!("{} is already running in another process", request.job.title)));
        }
        let run = match earlier {
            Some(run) => self.reopen(run)?,
            None => self.start(&request.job, &outline, lock_name)?,
        };
        Ok(Some(OpenRun { run, verdict: request.verdict, secrets: outline.secrets, _lock: lock }))
    }

    fn reopen(&self, earlier: Run) -> Result<Run> {
        let run = Run { status: RunStatus::Running, ended: None, error: None, ..earlier };
        self.journal.save_run(&run)?;
        self.frontend.status(&format!(
            "resuming run {}, with its clock at {}",
            run.id,
            self.clock.strftime("%F %T %:z")
        ));
        Ok(run)
    }

    fn start(&self, job: &JobName, outline: &Outline, lock: String) -> Result<Run> {
        let mut run = Run {
            id: 0,
            job: job.id.clone(),
            title: job.title.clone(),
            clock: self.clock.to_string(),
            inputs: outline.inputs.clone(),
            given: outline.inputs.keys().filter(|name| self.variables.given.contains_key(*name)).cloned().collect(),
            lock,
            started: jiff::Timestamp::now().to_string(),
            ended: None,
            status: RunStatus::Running,
            error: None,
        };
        self.journal.start_run(&mut run)?;
        Ok(run)
    }

    fn close_run(&self, open: OpenRun, outcome: Result<()>) -> Result<()> {
        let error = outcome.as_ref().err();
        let saved = self.journal.save_run(&Run {
            ended: Some(jiff::Timestamp::now().to_string()),
            status: error.map_or(RunStatus::Ok, status_after),
            error: error.map(Error::to_string),
            ..open.run
        });
        outcome.and(saved)
    }
}
