//! Opens and closes a run: the job's lock, and the run's record in the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::report::status_after;
use super::{Outline, Recorder, Runner};
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::journal::{JobLock, Journal, Origin, Run, RunStatus, SaltedDigest, Verdict, digest, keys, random_name};
use crate::session::{Session, is_environment};
use crate::syntax::{Script, mask_passwords};

pub struct RunRequest {
    pub scripts: Vec<Script>,
    pub job: JobName,
    pub resume: bool,
    /// From `--in-doubt`.
    pub verdict: Option<Verdict>,
}

/// Two runs with the same `id` are runs of the same job.
#[derive(Clone, Default)]
pub struct JobName {
    pub id: String,
    pub title: String,
    is_file: bool,
}

/// A run that is in the journal, and whose lock this process holds.
pub struct OpenRun {
    run: Run,
    journal: Journal,
    verdict: Option<Verdict>,
    /// The names of the variables that are never stored.
    secrets: BTreeSet<String>,
    _locks: [Option<JobLock>; 2],
}

impl JobName {
    pub fn of<'a>(scripts: impl IntoIterator<Item = (&'a Script, Option<PathBuf>)>) -> Self {
        let mut job = Self::default();
        for (script, path) in scripts {
            job.add_script(script, path);
        }
        job
    }

    /// A script from a file is known by its path, so that it can be fixed and resumed. Any other is known by its text.
    pub fn add_script(&mut self, script: &Script, path: Option<PathBuf>) {
        let id = self.file_id(path).unwrap_or_else(|| digest(&mask_passwords(script.text())));
        self.add(&id, script.name());
    }

    /// Its id differs from that of the same file as a template, so that `--resume` never finds its runs.
    pub fn add_verbatim(&mut self, name: &str, path: Option<PathBuf>) {
        let id = self.file_id(path).unwrap_or_else(|| name.to_owned());
        self.add(&format!("verbatim:{id}"), name);
    }

    fn file_id(&mut self, path: Option<PathBuf>) -> Option<String> {
        let path = path?.canonicalize().ok().filter(|path| path.is_file())?;
        self.is_file = true;
        Some(path.display().to_string())
    }

    fn add(&mut self, id: &str, title: &str) {
        let separator = if self.id.is_empty() { "" } else { " " };
        self.id.extend([separator, id]);
        self.title.extend([separator, title]);
    }
}

impl OpenRun {
    pub fn id(&self) -> i64 {
        self.run.id
    }

    pub fn origin(&self) -> &Origin {
        &self.run.origin
    }

    /// `task` is empty for the statements outside any task.
    pub fn recorder(&self, task: &str) -> Result<Recorder> {
        Recorder::new(&self.journal, &self.run, task, self.verdict, &self.secrets)
    }

    /// `--in-doubt` was about the work of an earlier process, so it does not apply to a retry in this one.
    pub fn recorder_for_retry(&self, task: &str) -> Result<Recorder> {
        Recorder::new(&self.journal, &self.run, task, None, &self.secrets)
    }
}

/// Whether `run` had the variables that the checked scripts have, and its links pointed where the session's do.
pub fn has_same_inputs(session: &Session, run: &Run, outline: &Outline) -> bool {
    let is_unchanged = |link: &Arc<Link>| run.links.get(&link.name).is_none_or(|old| *old == link.address());
    run.has_inputs(&outline.inputs) && session.links.iter().all(is_unchanged)
}

impl Runner<'_> {
    /// The name of the lock that a new run would take.
    pub fn lock_name(&self, job: &JobName, outline: &Outline) -> String {
        let addresses: Vec<_> = self.session.links.iter().map(|link| link.address()).collect();
        keys::job_lock(&job.id, &outline.inputs, &addresses)
    }

    /// Starts a run in the journal, or reopens `earlier`. Returns `None` for a run that writes nothing, and so needs
    /// no record. The error is `Transient` while another process is running the job.
    pub fn open_run(
        &self,
        request: &RunRequest,
        outline: &Outline,
        earlier: Option<Run>,
        origin: &Origin,
    ) -> Result<Option<OpenRun>> {
        let journal = &self.session.journal;
        let has_verbatim = !self.verbatim.is_empty();
        if self.session.is_dry_run() || (!outline.writes && !has_verbatim && *origin == Origin::Command) {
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
        let locks = [journal.lock(&job_lock)?, if has_two { journal.lock(&run_lock)? } else { None }];
        let is_alone = locks[0].is_some() && locks[1].is_some() == has_two;
        // The same one-line statement may well be run by several callers at once.
        if !is_alone && (request.job.is_file || outline.xdb_moves_rows || request.resume) {
            let message = format_args!("{} is already running in another process", request.job.title);
            return Err(Error::new(Kind::Transient, message));
        }
        let others = if is_alone { self.runs_with_same_inputs(&request.job, outline, origin)? } else { Vec::new() };
        let run = match earlier {
            Some(run) => self.reopen(run, request, &others)?,
            None => {
                let mut run = self.new_run(&request.job, outline, run_lock, origin);
                run.records_writes = !has_verbatim && self.warn_of_unfinished(&others)?;
                journal.start_run(&mut run)?;
                self.session.frontend.set_run(run.id);
                run
            }
        };
        let secrets = outline.secrets.clone();
        Ok(Some(OpenRun { run, journal: journal.clone(), verdict: request.verdict, secrets, _locks: locks }))
    }

    fn reopen(&self, mut run: Run, request: &RunRequest, others: &[Run]) -> Result<Run> {
        let journal = &self.session.journal;
        run.begin_attempt(journal.total_so_far(run.id)?);
        journal.save_run(&run)?;
        let clock = self.session.clock().strftime("%F %T %:z");
        self.session.frontend.status(&format!("resuming run {}, with its clock at {clock}", run.id));
        if request.resume {
            self.review_other_runs(&run, others)?;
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
            clock: self.session.clock().to_string(),
            given: inputs.keys().filter(|name| self.session.variables.given.contains_key(*name)).cloned().collect(),
            inputs,
            environment: environment.into_iter().map(|(name, value)| (name, SaltedDigest::of(&value))).collect(),
            links: self.session.links.iter().map(|link| (link.name.clone(), link.address())).collect(),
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

    /// Records how the run ended. `status_if_ok` applies if `outcome` is not an error.
    pub fn close_run(&self, open: &OpenRun, outcome: Result<()>, status_if_ok: RunStatus) -> Result<()> {
        let outcome = outcome.map_err(|error| self.session.secrets.mask_error(error));
        let error = outcome.as_ref().err();
        let saved = open.journal.save_run(&Run {
            ended: Some(jiff::Timestamp::now().to_string()),
            status: error.map_or(status_if_ok, status_after),
            error: error.map(Error::to_string),
            ..open.run.clone()
        });
        outcome.and(saved)
    }
}
