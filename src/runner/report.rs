//! What a run did, as `--report` writes it. Keys are only ever added.

use serde::Serialize;

use crate::error::{Error, Kind};
use crate::journal::{Counts, RunStatus, TaskRecord};
use crate::session::{Outcome, bizdate, mask_assignment};

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub(crate) status: RunStatus,
    pub(crate) exit_code: u8,
    /// Its id in the journal.
    pub(crate) run: Option<i64>,
    pub(crate) error: Option<String>,
    pub(crate) script: Option<String>,
    /// The frozen clock, with its offset.
    pub(crate) clock: Option<String>,
    pub(crate) bizdate: Option<String>,
    pub(crate) tasks: Vec<TaskRecord>,
    pub(crate) statements: Vec<StatementReport>,
    /// The variables that hold a secret, whatever their names.
    #[serde(skip)]
    pub(crate) secret_names: Vec<String>,
    /// The run has a verbatim script.
    #[serde(skip)]
    pub(crate) refuses_resume: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct StatementReport {
    pub(crate) file: String,
    pub(crate) line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<String>,
    pub(crate) status: StatementStatus,
    #[serde(flatten)]
    pub(crate) counts: Counts,
    #[serde(flatten)]
    pub(crate) details: std::collections::BTreeMap<&'static str, u64>,
    pub(crate) seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StatementStatus {
    Ok,
    /// An earlier process of this run finished it.
    Skipped,
    /// Checked by `--dry-run`.
    Planned,
    /// `--dry-run` could not check it.
    Deferred,
    #[serde(untagged)]
    Ended(RunStatus),
}

impl Default for Report {
    fn default() -> Self {
        Self {
            status: RunStatus::Ok,
            exit_code: 0,
            run: None,
            error: None,
            script: None,
            clock: None,
            bizdate: None,
            tasks: Vec::new(),
            statements: Vec::new(),
            secret_names: Vec::new(),
            refuses_resume: false,
        }
    }
}

impl Report {
    pub(super) fn add(&mut self, file: &str, line: usize, status: &Result<StatementStatus, Error>, outcome: &Outcome) {
        let status = match status {
            Ok(status) => *status,
            Err(error) => StatementStatus::Ended(status_after(error)),
        };
        let Outcome { counts, seconds, .. } = *outcome;
        let details = outcome.details.clone();
        self.statements.push(StatementReport {
            file: file.to_owned(),
            line,
            task: None,
            status,
            counts,
            details,
            seconds,
        });
    }

    pub(crate) fn fail(&mut self, error: &Error) {
        self.status = status_after(error);
        self.exit_code = error.exit_code();
        self.error = Some(error.to_string());
    }

    /// Records the outcome of the run, and returns it with the kind that its exit code needs.
    pub(crate) fn finish(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        let Err(mut error) = outcome else { return Ok(()) };
        // Exit code 2 promises that nothing ran.
        let has_run = self.statements.iter().any(|statement| statement.status == StatementStatus::Ok);
        if error.kind() == Kind::Usage && has_run {
            error = error.with_kind(Kind::Failed);
        }
        self.fail(&error);
        Err(error)
    }

    pub(crate) fn set_clock(&mut self, clock: &jiff::ZonedDateTime) {
        self.clock = Some(clock.strftime("%FT%T%:z").to_string());
        self.bizdate = Some(bizdate(clock).to_string());
    }

    /// Hides the secret in a word of the command line, such as `key=x` or `--var=key=x`.
    pub(crate) fn mask_argument(&self, word: &str) -> String {
        match word.strip_prefix("--var=").unwrap_or(word).split_once('=') {
            Some((name, value)) if self.secret_names.iter().any(|secret| secret == name) => {
                format!("{}{}", &word[..word.len() - value.len()], crate::syntax::MASK)
            }
            _ => mask_assignment(word),
        }
    }

    /// The counts of all its statements, added up.
    pub(crate) fn total(&self) -> Counts {
        self.statements.iter().map(|statement| statement.counts).sum()
    }
}

pub fn status_after(error: &Error) -> RunStatus {
    match error.kind() {
        Kind::OutOfTime => RunStatus::Stopped,
        Kind::Interrupted(_) | Kind::OutputClosed => RunStatus::Interrupted,
        _ => RunStatus::Failed,
    }
}
