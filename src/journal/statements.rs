//! The statements of a run. For compatibility with format 1, their table is called `steps`.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use rusqlite::params;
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
        for counts in all {
            total += counts;
        }
        total
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatementId {
    /// Empty outside a task.
    pub task: String,
    /// The statement's position in its task or script, from 0.
    pub number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatementRecord {
    pub id: StatementId,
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
    pub status: StatementState,
    pub counts: Counts,
    pub seconds: f64,
    pub error: Option<String>,
    /// What a resumed run restores in place of running it: a `LET`'s value, or a link's settings.
    pub effect: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatementState {
    /// It may have committed, and is not safe to repeat.
    InDoubt,
    Failed,
    Done,
}

impl Journal {
    /// Saves all the records or none.
    pub fn save_statements(&self, run: i64, records: &[StatementRecord]) -> Result<()> {
        self.transact(|journal| {
            let mut save = journal.prepare("INSERT OR REPLACE INTO steps VALUES (?1, ?2, ?3, ?4)")?;
            records.iter().try_for_each(|record| {
                save.execute(params![run, record.id.task, record.id.number, to_json(record)?]).map(drop)
            })
        })
    }

    pub fn statements(&self, run: i64) -> Result<Vec<StatementRecord>> {
        self.transact(|journal| {
            let mut all = journal.prepare("SELECT record FROM steps WHERE run = ?1 ORDER BY task, number")?;
            all.query_map([run], from_json)?.collect()
        })
    }
}
