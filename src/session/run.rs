//! A run from start to end: find what to resume, check the scripts, take the job's lock, and record the outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::report::status_after;
use super::variables::is_environment;
use super::{Outline, Recorder, Report, Session, TaskOutline};
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::journal::{JobLock, Origin, Run, RunStatus, SaltedDigest, Verdict, digest, keys, random_name};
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
    _locks: [Option<JobLock>; 2],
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

    pub fn origin(&self) -> &Origin {
        &self.run.origin
    }

    pub fn recorder(&self, session: &Session, task: &str) -> Result<Recorder> {
        self.recorder_with(session, task, self.verdict)
    }

    /// The user's verdict was about what an earlier process left in doubt, and says nothing of this one's work.
    pub fn recorder_for_retry(&self, session: &Session, task: &str) -> Result<Recorder> {
        self.recorder_with(session, task, None)
    }

    fn recorder_with(&self, session: &Session, task: &str, verdict: Option<Verdict>) -> Result<Recorder> {
        let mut recorder = Recorder::new(&session.journal, self.run.id, task, verdict, &self.secrets)?;
        recorder.records_writes = self.run.records_writes;
        Ok(recorder)
    }
}

impl Session {
    /// For scripts that are no flow. The report is complete whatever the outcome.
    pub async fn run(&mut self, request: &RunRequest, report: &mut Report) -> Result<()> {
        report.script = Some(request.job.title.clone());
        let outcome = self.run_job(request, report).await;
        report.conclude(outcome)
    }

    async fn run_job(&mut self, request: &RunRequest, report: &mut Report) -> Result<()> {
        let earlier = self.adopt_unfinished_run(request, &Origin::Command)?;
        let outline = self.check_run(&request.scripts, earlier.as_ref()).await?;
        if let Some(place) = outline.schedule.clone().or(outline.tasks.first().map(TaskOutline::place)) {
            return Err(Error::usage("a flow cannot run here").with_hint("run it with xdb -f FILE").at(place));
        }
        let open = self.open_run(request, &outline, earlier, &Origin::Command)?;
        let outcome = self.run_preamble(&outline, open.as_ref(), report).await;
        match open {
            Some(open) => self.close_run(&open, outcome, RunStatus::Ok),
            None => outcome,
        }
    }

    /// A `--var` that the earlier run did not have must not replace its `LET`: a delete would then see another window
    /// than the copy before it.
    pub async fn check_run(&mut self, scripts: &[Script], earlier: Option<&Run>) -> Result<Outline> {
        let outline = self.stop.or(Box::pin(self.check(scripts))).await?;
        let Some(run) = earlier else { return Ok(outline) };
        self.refuse_changed_environment(run, &outline)?;
        let is_new = |name: &String| {
            outline.assigned.contains(name) && outline.inputs.contains_key(name) && !run.given.contains(name)
        };
        let ignored: Vec<_> = self.variables.given.extract_if(.., |name, _| is_new(name)).collect();
        for (name, _) in &ignored {
            self.frontend.notice(&format!("--var {name} is left out for run {}, which started without it", run.id));
        }
        if ignored.is_empty() { Ok(outline) } else { self.stop.or(Box::pin(self.check(scripts))).await }
    }

    /// Runs what stands before the first task, which is everything where there are no tasks.
    pub async fn run_preamble(&mut self, outline: &Outline, open: Option<&OpenRun>, report: &mut Report) -> Result<()> {
        report.run = open.map(OpenRun::id);
        report.set_clock(&self.clock);
        report.secret_names = self.secrets.password_names();
        let mut recorder = match open {
            Some(open) => open.recorder(self, "")?,
            None => Recorder::none(&self.journal),
        };
        let mut outcome = Ok(());
        for part in &outline.preamble {
            if outcome.is_ok() {
                outcome = self.run_part(part.clone(), &mut recorder, report).await;
            }
        }
        if !outline.tasks.is_empty() {
            outcome = outcome.and_then(|()| recorder.refuse_leftovers());
        }
        self.end_script(outcome).await
    }

    /// Takes on a run's clock and variables.
    pub fn adopt(&mut self, run: &Run) -> Result<()> {
        self.set_clock(run.frozen_clock()?)?;
        for (name, value) in &run.inputs {
            let was_given = run.given.contains(name);
            if !was_given {
                self.variables.given.remove(name);
            }
            let values = if was_given { &mut self.variables.given } else { &mut self.variables.defaults };
            values.insert(name.clone(), value.clone());
        }
        Ok(())
    }

    /// Whether a run had the variables that this one has, and none of the links has moved since.
    pub fn is_like(&self, run: &Run, outline: &Outline) -> bool {
        let has_stayed = |link: &Arc<Link>| run.links.get(&link.name).is_none_or(|old| *old == link.address());
        run.has_inputs(&outline.inputs) && self.links.iter().all(has_stayed)
    }

    /// The name of the lock that a new run would take.
    pub fn lock_name(&self, job: &JobName, outline: &Outline) -> String {
        let addresses: Vec<_> = self.links.iter().map(|link| link.address()).collect();
        keys::job_lock(&job.id, &outline.inputs, &addresses)
    }

    /// A run that writes nothing needs no journal. The error is `Transient` while another process has the job.
    pub fn open_run(
        &self,
        request: &RunRequest,
        outline: &Outline,
        earlier: Option<Run>,
        origin: &Origin,
    ) -> Result<Option<OpenRun>> {
        if self.is_dry_run() || (!outline.writes && *origin == Origin::Command) {
            return Ok(None);
        }
        let job_lock = match &earlier {
            Some(run) if run.environment.is_empty() => run.lock.clone(),
            _ => self.lock_name(&request.job, outline),
        };
        // The job's lock is named by an unsalted digest of its variables. So a run that reads the environment keeps
        // that name out of the journal, and shows that it is alive by a second lock.
        let run_lock = match &earlier {
            Some(run) => run.lock.clone(),
            None if outline.inputs.keys().any(|name| is_environment(name)) => random_name(),
            None => job_lock.clone(),
        };
        let has_two = run_lock != job_lock;
        let locks = [self.journal.lock(&job_lock)?, if has_two { self.journal.lock(&run_lock)? } else { None }];
        let is_alone = locks[0].is_some() && locks[1].is_some() == has_two;
        // The same one-line statement may well be run by several callers at once.
        if !is_alone && (request.job.is_file || outline.moves_rows || request.resume) {
            let message = format_args!("{} is already running in another process", request.job.title);
            return Err(Error::new(Kind::Transient, message));
        }
        let others = if is_alone { self.runs_like(&request.job, outline, origin)? } else { Vec::new() };
        let run = match earlier {
            Some(run) => self.reopen(run, request, &others)?,
            None => {
                let mut run = self.new_run(&request.job, outline, run_lock, origin);
                run.records_writes = self.warn_of_unfinished(&others)?;
                self.journal.start_run(&mut run)?;
                run
            }
        };
        Ok(Some(OpenRun { run, verdict: request.verdict, secrets: outline.secrets.clone(), _locks: locks }))
    }

    fn reopen(&self, mut run: Run, request: &RunRequest, others: &[Run]) -> Result<Run> {
        run.begin_attempt(self.journal.total_so_far(run.id)?);
        self.journal.save_run(&run)?;
        self.frontend.status(&format!(
            "resuming run {}, with its clock at {}",
            run.id,
            self.clock.strftime("%F %T %:z")
        ));
        if request.resume {
            self.account_for_others(&run, others)?;
        }
        Ok(run)
    }

    fn new_run(&self, job: &JobName, outline: &Outline, lock: String, origin: &Origin) -> Run {
        let (environment, inputs): (BTreeMap<_, _>, _) =
            outline.inputs.clone().into_iter().partition(|(name, _)| is_environment(name));
        Run {
            id: 0,
            job: job.id.clone(),
            title: job.title.clone(),
            clock: self.clock.to_string(),
            given: inputs.keys().filter(|name| self.variables.given.contains_key(*name)).cloned().collect(),
            inputs,
            environment: environment.into_iter().map(|(name, value)| (name, SaltedDigest::of(&value))).collect(),
            links: self.links.iter().map(|link| (link.name.clone(), link.address())).collect(),
            origin: origin.clone(),
            lock,
            started: jiff::Timestamp::now().to_string(),
            ended: None,
            status: RunStatus::Running,
            error: None,
            attempts: Vec::new(),
            resumed: None,
            records_writes: false,
        }
    }

    /// `otherwise` is the run's status if nothing failed.
    pub fn close_run(&self, open: &OpenRun, outcome: Result<()>, otherwise: RunStatus) -> Result<()> {
        let outcome = outcome.map_err(|error| self.secrets.mask_error(error));
        let error = outcome.as_ref().err();
        let saved = self.journal.save_run(&Run {
            ended: Some(jiff::Timestamp::now().to_string()),
            status: error.map_or(otherwise, status_after),
            error: error.map(Error::to_string),
            ..open.run.clone()
        });
        outcome.and(saved)
    }
}
