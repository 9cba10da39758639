//! The tasks of a run.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Counts, Journal, from_json, to_json};
use crate::error::Result;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskRecord {
    pub name: String,
    pub line: usize,
    pub status: TaskStatus,
    /// Its `WHEN` held, and its statements were reached. A retry or a resume does not ask again: the task's own work
    /// may have changed the answer.
    pub begun: bool,
    pub attempts: u32,
    #[serde(flatten)]
    pub counts: Counts,
    pub seconds: f64,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    #[default]
    Waiting,
    Running,
    Ok,
    /// Its `WHEN` was false.
    Skipped,
    /// A task upstream did not succeed.
    Held,
    Failed,
    /// At `max_runtime`.
    Stopped,
    Interrupted,
    /// Checked by `--dry-run`.
    Planned,
}

impl TaskStatus {
    pub fn name(self) -> String {
        let name = match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Skipped => "skipped",
            Self::Held => "held",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Interrupted => "interrupted",
            Self::Planned => "planned",
        };
        name.to_owned()
    }
}

impl Journal {
    /// All or none.
    pub fn save_tasks(&self, run: i64, records: &[TaskRecord]) -> Result<()> {
        self.transact(|journal| {
            let mut save = journal.prepare("INSERT OR REPLACE INTO tasks VALUES (?1, ?2, ?3)")?;
            records.iter().try_for_each(|record| save.execute(params![run, record.name, to_json(record)?]).map(drop))
        })
    }

    pub fn forget_task(&self, run: i64, name: &str) -> Result<()> {
        let sql = "DELETE FROM tasks WHERE (run, name) = (?1, ?2)";
        self.transact(|journal| journal.execute(sql, params![run, name]).map(drop))
    }

    /// In the script's order.
    pub fn tasks(&self, run: i64) -> Result<Vec<TaskRecord>> {
        self.transact(|journal| {
            let mut all = journal.prepare("SELECT record FROM tasks WHERE run = ?1 ORDER BY record ->> 'line'")?;
            all.query_map([run], from_json)?.collect()
        })
    }
}
