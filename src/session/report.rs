//! What a run did, as `--report` writes it. Keys are only ever added.

use serde::Serialize;

use crate::error::{Error, Kind};
use crate::journal::{Counts, RunStatus, TaskRecord};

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
        let (run, error, script, clock, bizdate, tasks, statements, secret_names) = Default::default();
        Self {
            status: RunStatus::Ok,
            exit_code: 0,
            run,
            error,
            script,
            clock,
            bizdate,
            tasks,
            statements,
            secret_names,
        }
    }
}

impl Report {
    pub(crate) fn fail(&mut self, error: &Error) {
        (self.status, self.exit_code, self.error) = (status_after(error), error.exit_code(), Some(error.to_string()));
    }

    /// Takes the outcome of a run, and gives it back with the kind that its exit code needs.
    pub(crate) fn conclude(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        // Exit code 2 promises that nothing ran.
        let has_run = self.statements.iter().any(|statement| statement.status == StatementStatus::Ok);
        let regrade =
            |error: Error| if error.kind() == Kind::Usage && has_run { error.with_kind(Kind::Failed) } else { error };
        outcome.map_err(regrade).inspect_err(|error| self.fail(error))
    }

    pub(crate) fn set_clock(&mut self, clock: &jiff::ZonedDateTime) {
        self.clock = Some(clock.strftime("%FT%T%:z").to_string());
        self.bizdate = Some(super::bizdate(clock).to_string());
    }

    /// Hides the secret in a word of the command line, such as `key=x` or `--var=key=x`.
    pub(crate) fn mask_argument(&self, word: &str) -> String {
        match word.strip_prefix("--var=").unwrap_or(word).split_once('=') {
            Some((name, value)) if self.secret_names.iter().any(|secret| secret == name) => {
                format!("{}{}", &word[..word.len() - value.len()], crate::syntax::MASK)
            }
            _ => super::mask_assignment(word),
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

/// With a comma between thousands.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

pub fn rows(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "row" } else { "rows" })
}

/// Such as "1,000 rows written, 2 rejected".
pub fn describe_counts(counts: Counts) -> String {
    let Counts { rows_written, rows_skipped, rows_rejected, rows_deleted, .. } = counts;
    let others = [(rows_skipped, "skipped"), (rows_rejected, "rejected"), (rows_deleted, "deleted")];
    let others =
        others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {} {what}", grouped(count)));
    format!("{} written{}", rows(rows_written), others.collect::<String>())
}
