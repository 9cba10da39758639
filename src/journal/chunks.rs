//! The checkpoints of a copy: one for each chunk of a step.

use std::collections::BTreeSet;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Counts, Journal, Step, from_json, to_json};
use crate::error::Result;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub number: u32,
    /// Selects its rows in the source. It is `None` for rows that cannot be read again by themselves.
    pub predicate: Option<String>,
    /// The literals of the key that it ends at, where the next chunk starts.
    pub upper_bound: Option<Vec<String>>,
    pub state: ChunkState,
    /// The counts are valid from `Committing` on.
    pub counts: Counts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChunkState {
    #[default]
    Planned,
    /// The commit may have been sent, so the chunk is in doubt.
    Committing {
        /// Each selects a row that this commit puts in the destination.
        #[serde(rename = "witness", deserialize_with = "read_probe_keys")]
        probe_keys: Vec<String>,
    },
    Done,
}

/// Format 1 stored one key, or null.
fn read_probe_keys<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Many(Vec<String>),
        One(Option<String>),
    }
    Ok(match Stored::deserialize(stored)? {
        Stored::Many(keys) => keys,
        Stored::One(key) => key.into_iter().collect(),
    })
}

impl Journal {
    /// Returns the numbers of a task's statements that have, or may have, committed a chunk in any of their steps.
    pub fn statements_with_chunks(&self, run: i64, task: &str) -> Result<BTreeSet<u32>> {
        self.transact(|journal| {
            let sql = "SELECT number FROM chunks WHERE (run, task) = (?1, ?2) AND record ->> 'state' <> 'planned'";
            journal.prepare(sql)?.query_map(params![run, task], |row| row.get(0))?.collect()
        })
    }
}

impl Step {
    /// Returns the chunks in order.
    pub fn chunks(&self) -> Result<Vec<Chunk>> {
        let Some((run, id)) = &self.statement else { return Ok(Vec::new()) };
        self.journal.transact(|journal| {
            let sql = "SELECT record FROM chunks WHERE (run, task, number, step) = (?1, ?2, ?3, ?4) ORDER BY chunk";
            journal.prepare(sql)?.query_map(params![run, id.task, id.number, self.name], from_json)?.collect()
        })
    }

    /// Saves all the chunks or none.
    pub fn save_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        let Some((run, id)) = &self.statement else { return Ok(()) };
        self.journal.transact(|journal| {
            let mut save = journal.prepare_cached("INSERT OR REPLACE INTO chunks VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
            for chunk in chunks {
                save.execute(params![run, id.task, id.number, self.name, chunk.number, to_json(chunk)?])?;
            }
            Ok(())
        })
    }

    pub fn save_chunk(&self, chunk: &Chunk) -> Result<()> {
        self.save_chunks(std::slice::from_ref(chunk))
    }

    pub fn forget_chunks(&self) -> Result<()> {
        let Some((run, id)) = &self.statement else { return Ok(()) };
        self.journal.transact(|journal| {
            let sql = "DELETE FROM chunks WHERE (run, task, number, step) = (?1, ?2, ?3, ?4)";
            journal.execute(sql, params![run, id.task, id.number, self.name]).map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ChunkState;

    #[test]
    fn probe_keys_are_read_in_each_format() {
        for (stored, keys) in [("null", &[][..]), (r#""a""#, &["a"]), (r#"["a", "b"]"#, &["a", "b"])] {
            let state: ChunkState =
                serde_json::from_str(&format!(r#"{{"committing": {{"witness": {stored}}}}}"#)).unwrap();
            assert_eq!(
                state,
                ChunkState::Committing { probe_keys: keys.iter().map(|key| (*key).to_owned()).collect() }
            );
        }
    }
}
