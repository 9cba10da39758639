//! One execution of a job, which may take several processes to finish.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Counts, Journal, SaltedDigest, from_json, to_json};
use crate::error::{Error, Result};

/// A job keeps its newest runs, whatever their age, so that a yearly job still has its history.
const RUNS_ALWAYS_KEPT: u32 = 10;
const DAYS_KEPT: u32 = 90;
const MAX_RUNS_OF_A_JOB: u32 = 1000;
/// A scheduler can try one run again every minute.
const MAX_ATTEMPTS_KEPT: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(skip)]
    pub id: i64,
    /// The script's full paths, or a digest of its text.
    pub job: String,
    /// What to call it in a list.
    pub title: String,
    /// The frozen clock, with its zone.
    pub clock: String,
    /// The variables that came from outside the script, without those that hold a secret. Only the first release put
    /// the environment's here.
    pub inputs: BTreeMap<String, String>,
    /// Each `env:NAME` that the script uses, without those that hold a password.
    #[serde(default)]
    pub environment: BTreeMap<String, SaltedDigest>,
    /// Those of the inputs that came from `--var`, and so win over `LET`.
    pub given: Vec<String>,
    /// Where each link from outside the script pointed.
    pub links: BTreeMap<String, String>,
    pub origin: Origin,
    /// The name of the lock that its process holds.
    pub lock: String,
    pub started: String,
    pub ended: Option<String>,
    pub status: RunStatus,
    pub error: Option<String>,
    /// The attempts before the latest, oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    /// When the latest attempt started, if it is not the first.
    #[serde(default)]
    pub resumed: Option<String>,
    /// It started while an older run had a partial copy, so each of its statements says when it is about to write.
    #[serde(default)]
    pub records_writes: bool,
}

/// One process's work on a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    pub started: String,
    pub ended: Option<String>,
    pub status: RunStatus,
    pub error: Option<String>,
    /// The rows that the run had moved when it ended, with those of earlier attempts.
    pub total: Counts,
}

/// What started a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Command,
    /// `--task`: the run is of this task alone.
    Task(String),
    Schedule,
    Backfill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// Or killed, if nothing holds its lock.
    Running,
    Ok,
    Failed,
    /// At `max_runtime`.
    Stopped,
    Interrupted,
    /// The user has said that it is not to be resumed.
    Abandoned,
}

impl RunStatus {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Ok | Self::Abandoned)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Interrupted => "interrupted",
            Self::Abandoned => "abandoned",
        }
    }
}

impl Run {
    /// `total` is what the run has moved so far.
    pub fn latest_attempt(&self, total: Counts) -> Attempt {
        Attempt {
            number: self.attempts.last().map_or(1, |attempt| attempt.number + 1),
            started: self.resumed.clone().unwrap_or_else(|| self.started.clone()),
            ended: self.ended.clone(),
            status: self.status,
            error: self.error.clone(),
            total,
        }
    }

    pub fn begin_attempt(&mut self, total: Counts) {
        self.attempts.push(self.latest_attempt(total));
        self.attempts.drain(..self.attempts.len().saturating_sub(MAX_ATTEMPTS_KEPT));
        self.resumed = Some(jiff::Timestamp::now().to_string());
        self.status = RunStatus::Running;
        self.ended = None;
        self.error = None;
    }

    /// Whether it had these variables from outside, and no others. A script that is mended before its run finishes may
    /// stop reading the environment.
    pub fn has_inputs(&self, inputs: &BTreeMap<String, String>) -> bool {
        let is_unchanged = |(name, digest): (&String, &SaltedDigest)| {
            inputs.get(name).map_or(!self.status.is_final(), |value| digest.matches(value))
        };
        let stored =
            inputs.iter().filter(|(name, _)| self.inputs.contains_key(*name) || !self.environment.contains_key(*name));
        stored.eq(&self.inputs) && self.environment.iter().all(is_unchanged)
    }

    pub fn frozen_clock(&self) -> Result<jiff::ZonedDateTime> {
        self.clock.parse().map_err(|error| Error::failed(format_args!("the clock of run {}: {error}", self.id)))
    }
}

fn read_run(row: &rusqlite::Row<'_>) -> rusqlite::Result<Run> {
    Ok(Run { id: row.get(1)?, ..from_json(row)? })
}

impl Journal {
    /// Gives the run its id, and prunes old runs, but none that a scheduler or a recent backfill may come back to.
    pub fn start_run(&self, run: &mut Run) -> Result<()> {
        run.id = self.transact(|journal| {
            journal.execute(
                "DELETE FROM runs WHERE id IN (
                     SELECT id FROM (
                         SELECT id, job, record ->> 'started' AS started, record ->> 'origin' AS origin,
                                record ->> 'status' IN ('ok', 'abandoned') AS is_final,
                                row_number() OVER (PARTITION BY job ORDER BY id DESC) AS newness
                         FROM runs)
                     WHERE (is_final OR origin <> 'schedule')
                       AND (newness > ?1 AND origin <> 'backfill'
                        OR julianday('now') - julianday(started) > ?2 AND (newness > ?3 OR job NOT LIKE '/%')))",
                [MAX_RUNS_OF_A_JOB, DAYS_KEPT, RUNS_ALWAYS_KEPT],
            )?;
            journal.execute("INSERT INTO runs (job, record) VALUES (?1, ?2)", params![run.job, to_json(run)?])?;
            Ok(journal.last_insert_rowid())
        })?;
        Ok(())
    }

    pub fn save_run(&self, run: &Run) -> Result<()> {
        self.transact(|journal| {
            journal.execute("UPDATE runs SET record = ?2 WHERE id = ?1", params![run.id, to_json(run)?])?;
            if run.status == RunStatus::Ok {
                journal.execute("DELETE FROM chunks WHERE run = ?1", [run.id])?;
            }
            Ok(())
        })
    }

    pub fn run(&self, id: i64) -> Result<Option<Run>> {
        self.transact(|journal| {
            journal.query_row("SELECT record, id FROM runs WHERE id = ?1", [id], read_run).optional()
        })
    }

    /// Newest first.
    pub fn runs_of(&self, job: &str) -> Result<Vec<Run>> {
        self.transact(|journal| {
            journal
                .prepare("SELECT record, id FROM runs WHERE job = ?1 ORDER BY id DESC")?
                .query_map([job], read_run)?
                .collect()
        })
    }

    /// Newest first.
    pub fn latest_runs(&self, limit: u32) -> Result<Vec<Run>> {
        self.transact(|journal| {
            journal
                .prepare("SELECT record, id FROM runs ORDER BY id DESC LIMIT ?1")?
                .query_map([limit], read_run)?
                .collect()
        })
    }
}
