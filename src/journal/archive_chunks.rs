//! The checkpoint of an `ARCHIVE`: the chunk that it has started to copy, and is not known to have deleted.
//!
//! It belongs to a pair of tables and to no run, so whichever run comes next recovers it. Format 1 named its table
//! `flights`, and the column for `delete_may_have_committed` is `marked`.

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Journal, from_json, to_json};
use crate::error::Result;
use crate::value::checksum::RowChecksum;

#[derive(Clone, Debug)]
pub struct PendingChunk {
    pub keys: ChunkKeys,
    /// The rows that xdb adds to the destination, and may take out again.
    pub inserted: Vec<RowChecksum>,
    /// The rows whose keys were there already. They always stay, whether they were equal or were overwritten.
    pub found: Vec<RowChecksum>,
    /// The commit that deletes all these rows from the source, and no other row, may have been sent.
    pub delete_may_have_committed: bool,
}

/// For each side, predicates that together select the chunk's keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChunkKeys {
    pub source: Vec<String>,
    pub destination: Vec<String>,
    /// How many rows replace an older one. The first release left this out, and listed such rows as inserted.
    #[serde(default)]
    pub overwritten: Option<u64>,
    /// Another `ARCHIVE` has since deleted rows because it found their copies in place, and those may be this chunk's.
    #[serde(default, rename = "may_be_relied_on")]
    pub is_protected: bool,
}

/// Where several chunks of a pair are under way at once, each lane's has a name of its own.
pub fn lane_name(pair: &str, lane: usize) -> String {
    format!("{pair}+{lane}")
}

impl Journal {
    pub fn pending_lanes(&self, pair: &str) -> Result<Vec<usize>> {
        let sql = "SELECT pair FROM flights WHERE pair LIKE ?1 || '+%' ORDER BY pair";
        let names: Vec<String> =
            self.transact(|journal| journal.prepare(sql)?.query_map([pair], |row| row.get(0))?.collect())?;
        Ok(names.iter().filter_map(|name| name.rsplit_once('+')?.1.parse().ok()).collect())
    }

    pub fn pending_chunk(&self, pair: &str) -> Result<Option<PendingChunk>> {
        let read = |row: &rusqlite::Row<'_>| {
            let checksums = |at| row.get::<_, Vec<u8>>(at).map(|bytes| bytes.as_chunks().0.to_vec());
            Ok(PendingChunk {
                keys: from_json(row)?,
                inserted: checksums(1)?,
                found: checksums(2)?,
                delete_may_have_committed: row.get(3)?,
            })
        };
        let sql = "SELECT keys, inserted, found, marked FROM flights WHERE pair = ?1";
        self.transact(|journal| journal.query_row(sql, [pair], read).optional())
    }

    pub fn save_pending_chunk(&self, pair: &str, chunk: &PendingChunk) -> Result<()> {
        let PendingChunk { keys, inserted, found, delete_may_have_committed } = chunk;
        self.transact(|journal| {
            let values =
                params![pair, delete_may_have_committed, to_json(keys)?, inserted.as_flattened(), found.as_flattened()];
            journal.execute("INSERT OR REPLACE INTO flights VALUES (?1, ?2, ?3, ?4, ?5)", values).map(drop)
        })
    }

    pub fn save_delete_may_have_committed(&self, pair: &str, may_have_committed: bool) -> Result<()> {
        let sql = "UPDATE flights SET marked = ?2 WHERE pair = ?1";
        self.transact(|journal| journal.execute(sql, params![pair, may_have_committed]).map(drop))
    }

    /// One table has many names: a partition's, its parent's, a cluster peer's. So every other pair is told.
    pub fn protect_copies_of_other_archives(&self, pair: &str) -> Result<()> {
        let sql = "UPDATE flights SET keys = json_set(keys, '$.may_be_relied_on', json('true'))
                   WHERE substr(pair, 1, length(?1)) <> ?1";
        self.transact(|journal| journal.execute(sql, [pair]).map(drop))
    }

    pub fn forget_pending_chunk(&self, pair: &str) -> Result<()> {
        self.transact(|journal| journal.execute("DELETE FROM flights WHERE pair = ?1", [pair]).map(drop))
    }
}
