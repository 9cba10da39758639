//! The steps of a statement. Each has a name, and keeps its own notes and chunks, so one statement can cover many
//! tables. A note records a decision that a resumed step must not make again.

use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Journal, StatementId, from_json, to_json};
use crate::error::Result;

/// The user's answer, in `--in-doubt`, about work whose outcome xdb cannot find out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Verdict {
    /// It did not commit: run it again.
    Repeat,
    /// It committed: go on after it.
    Skip,
}

/// One step's part of the journal. Outside a recorded run it remembers nothing.
#[derive(Clone)]
pub struct Step {
    pub journal: Journal,
    /// It applies only to what an earlier process left in doubt.
    pub verdict: Option<Verdict>,
    /// The run's id, and the statement's.
    pub(super) statement: Option<(i64, StatementId)>,
    /// The statement's main step has the empty name.
    pub(super) name: String,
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
    /// Returns the main step of a statement.
    pub fn step(&self, run: i64, id: StatementId, verdict: Option<Verdict>) -> Step {
        Step { verdict, statement: Some((run, id)), ..self.unrecorded_step() }
    }

    pub fn unrecorded_step(&self) -> Step {
        Step { journal: self.clone(), verdict: None, statement: None, name: String::new() }
    }
}

impl Step {
    /// Returns another step of the same statement. The journal stores the name, so a released one never changes.
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some((run, id)) = &self.statement else { return Ok(None) };
        self.journal.transact(|journal| {
            let sql = "SELECT value FROM notes WHERE (run, task, number, step, name) = (?1, ?2, ?3, ?4, ?5)";
            journal.query_row(sql, params![run, id.task, id.number, self.name, name], from_json).optional()
        })
    }

    /// The newest note of this name that another statement has left, in any run.
    pub fn others_note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<OthersNote<T>>> {
        let Some((run, id)) = &self.statement else { return Ok(None) };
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
        let Some((run, id)) = &self.statement else { return Ok(()) };
        self.journal.transact(|journal| {
            let sql = "INSERT OR REPLACE INTO notes VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
            journal.execute(sql, params![run, id.task, id.number, self.name, name, to_json(value)?]).map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{Chunk, ChunkState, Counts, MOVED_NOTE};

    #[test]
    fn steps_keep_their_checkpoints_apart_and_count_together() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::new(Some(folder.path().into()));
        journal.transact(|journal| journal.execute("INSERT INTO runs VALUES (1, 'job', '{}')", [])).unwrap();
        let main = journal.step(1, StatementId { task: String::new(), number: 0 }, None);
        let written = |rows_written| Counts { rows_written, ..Counts::default() };
        let done = |rows| Chunk { state: ChunkState::Done, counts: written(rows), ..Chunk::default() };

        main.named("orders").save_chunk(&done(3)).unwrap();
        main.named("items").save_chunk(&done(40)).unwrap();
        main.named("payments").save_note(MOVED_NOTE, &written(500)).unwrap();

        assert!(main.chunks().unwrap().is_empty());
        assert_eq!(main.note::<Counts>(MOVED_NOTE).unwrap(), None);
        assert_eq!(main.named("items").chunks().unwrap()[0].counts, written(40));
        assert_eq!(journal.total_so_far(1).unwrap(), written(543));
        main.named("items").forget_chunks().unwrap();
        assert_eq!(journal.total_so_far(1).unwrap(), written(503));
        assert_eq!(Vec::from_iter(journal.statements_with_chunks(1, "").unwrap()), [0]);
    }
}
