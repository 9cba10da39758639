//! The statements of a run, and the chunks of a statement.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::ops::AddAssign;

use rusqlite::{OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Journal, from_json, to_json};
use crate::error::Result;

/// For a transfer, read = written + skipped + rejected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub rows_read: u64,
    pub rows_written: u64,
    pub rows_skipped: u64,
    pub rows_rejected: u64,
    pub rows_deleted: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.rows_read += other.rows_read;
        self.rows_written += other.rows_written;
        self.rows_skipped += other.rows_skipped;
        self.rows_rejected += other.rows_rejected;
        self.rows_deleted += other.rows_deleted;
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        all.for_each(|counts| total += counts);
        total
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepId {
    /// Empty outside a task.
    pub task: String,
    /// The statement's position in its task or script, from 0.
    pub number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    pub id: StepId,
    pub line: usize,
    /// The start of its text, with passwords masked.
    pub summary: String,
    /// Of its whole text, to notice an edit.
    pub digest: String,
    /// Where each link that it uses pointed.
    pub links: BTreeMap<String, String>,
    /// A digest of the value of each variable that it uses.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
    pub status: StepStatus,
    pub counts: Counts,
    pub seconds: f64,
    pub error: Option<String>,
    /// What a resumed run restores in place of running it: a `LET`'s value, or a link's settings.
    pub effect: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    /// It may have committed, and is not safe to repeat.
    InDoubt,
    Failed,
    Done,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub number: u32,
    /// Selects its rows in the source. `None` for rows that cannot be found again by themselves.
    pub predicate: Option<String>,
    /// The literals of the key that it ends at, where the next chunk starts.
    pub upper_bound: Option<Vec<String>>,
    pub state: ChunkState,
    /// Valid from `Committing` on.
    pub counts: Counts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChunkState {
    #[default]
    Planned,
    /// The commit may have been sent. `witness` selects a destination row that only this commit can have put there.
    Committing {
        witness: Option<String>,
    },
    Done,
}

/// What the user, having looked, says about work that xdb cannot settle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Verdict {
    /// It did not commit: run it again.
    Repeat,
    /// It committed: go on after it.
    Skip,
}

/// A statement's own part of the journal. Outside a recorded run it remembers nothing.
#[derive(Clone)]
pub struct Step {
    pub journal: Journal,
    pub verdict: Option<Verdict>,
    place: Option<(i64, StepId)>,
}

pub struct OthersNote<T> {
    pub value: T,
    pub run: i64,
    /// Its run started after this one.
    pub is_newer: bool,
    /// Its statement finished, or will not be resumed.
    pub has_ended: bool,
}

impl Journal {
    pub fn step(&self, run: i64, id: StepId, verdict: Option<Verdict>) -> Step {
        Step { journal: self.clone(), verdict, place: Some((run, id)) }
    }

    pub fn unrecorded_step(&self) -> Step {
        Step { journal: self.clone(), verdict: None, place: None }
    }

    /// All or none.
    pub fn save_steps(&self, run: i64, records: &[StepRecord]) -> Result<()> {
        self.transact(|journal| {
            let mut save = journal.prepare("INSERT OR REPLACE INTO steps VALUES (?1, ?2, ?3, ?4)")?;
            records.iter().try_for_each(|record| {
                save.execute(params![run, record.id.task, record.id.number, to_json(record)?]).map(drop)
            })
        })
    }

    pub fn steps(&self, run: i64) -> Result<Vec<StepRecord>> {
        self.transact(|journal| {
            let mut all = journal.prepare("SELECT record FROM steps WHERE run = ?1 ORDER BY task, number")?;
            all.query_map([run], from_json)?.collect()
        })
    }

    /// The numbers of a task's steps that have, or may have, committed a chunk.
    pub fn steps_under_way(&self, run: i64, task: &str) -> Result<BTreeSet<u32>> {
        self.transact(|journal| {
            let sql = "SELECT number FROM chunks WHERE (run, task) = (?1, ?2) AND record ->> 'state' <> 'planned'";
            journal.prepare(sql)?.query_map(params![run, task], |row| row.get(0))?.collect()
        })
    }
}

impl Step {
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some((run, id)) = &self.place else { return Ok(None) };
        self.journal.transact(|journal| {
            let sql = "SELECT value FROM notes WHERE (run, task, number, name) = (?1, ?2, ?3, ?4)";
            journal.query_row(sql, params![run, id.task, id.number, name], from_json).optional()
        })
    }

    /// The newest note of this name that another statement has left, in any run.
    pub fn others_note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<OthersNote<T>>> {
        let Some((run, id)) = &self.place else { return Ok(None) };
        self.journal.transact(|journal| {
            let sql = "SELECT value, run, runs.record ->> 'status' IN ('ok', 'abandoned')
                              OR coalesce(steps.record ->> 'status' = 'done', false)
                       FROM notes JOIN runs ON runs.id = run LEFT JOIN steps USING (run, task, number)
                       WHERE name = ?4 AND (run, task, number) <> (?1, ?2, ?3) ORDER BY run DESC, number DESC LIMIT 1";
            let read = |row: &rusqlite::Row<'_>| {
                let others_run = row.get(1)?;
                Ok(OthersNote {
                    value: from_json(row)?,
                    run: others_run,
                    is_newer: others_run > *run,
                    has_ended: row.get(2)?,
                })
            };
            journal.query_row(sql, params![run, id.task, id.number, name], read).optional()
        })
    }

    pub fn save_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let Some((run, id)) = &self.place else { return Ok(()) };
        self.journal.transact(|journal| {
            let sql = "INSERT OR REPLACE INTO notes VALUES (?1, ?2, ?3, ?4, ?5)";
            journal.execute(sql, params![run, id.task, id.number, name, to_json(value)?]).map(drop)
        })
    }

    /// In order.
    pub fn chunks(&self) -> Result<Vec<Chunk>> {
        let Some((run, id)) = &self.place else { return Ok(Vec::new()) };
        self.journal.transact(|journal| {
            let sql = "SELECT record FROM chunks WHERE (run, task, number) = (?1, ?2, ?3) ORDER BY chunk";
            journal.prepare(sql)?.query_map(params![run, id.task, id.number], from_json)?.collect()
        })
    }

    /// All or none.
    pub fn save_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        let Some((run, id)) = &self.place else { return Ok(()) };
        self.journal.transact(|journal| {
            let mut save = journal.prepare_cached("INSERT OR REPLACE INTO chunks VALUES (?1, ?2, ?3, ?4, ?5)")?;
            chunks.iter().try_for_each(|chunk| {
                save.execute(params![run, id.task, id.number, chunk.number, to_json(chunk)?]).map(drop)
            })
        })
    }

    pub fn save_chunk(&self, chunk: &Chunk) -> Result<()> {
        self.save_chunks(std::slice::from_ref(chunk))
    }

    pub fn forget_chunks(&self) -> Result<()> {
        let Some((run, id)) = &self.place else { return Ok(()) };
        self.journal.transact(|journal| {
            let sql = "DELETE FROM chunks WHERE (run, task, number) = (?1, ?2, ?3)";
            journal.execute(sql, params![run, id.task, id.number]).map(drop)
        })
    }
}
