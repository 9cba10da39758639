//! The chunk that an `ARCHIVE` has started to copy, and is not known to have deleted.

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Journal, from_json, to_json};
use crate::error::Result;

/// Stands for a row's content, key included.
pub type RowDigest = [u8; 16];

#[derive(Clone, Debug)]
pub struct Flight {
    pub keys: FlightKeys,
    /// The rows that xdb adds to the destination, and may take out again.
    pub inserted: Vec<RowDigest>,
    /// The rows whose keys were there already. They always stay, whether they were equal or were overwritten.
    pub found: Vec<RowDigest>,
    /// The commit that deletes all these rows, and no other, may have been sent.
    pub marked: bool,
}

/// For each side, predicates that together select the chunk's keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlightKeys {
    pub source: Vec<String>,
    pub destination: Vec<String>,
    /// How many rows replace an older one. The first release left this out, and listed such rows as inserted.
    #[serde(default)]
    pub overwritten: Option<u64>,
    /// Another `ARCHIVE` has since deleted rows because it found their copies in place, and those may be this chunk's.
    #[serde(default)]
    pub may_be_relied_on: bool,
}

impl Journal {
    pub fn flight(&self, pair: &str) -> Result<Option<Flight>> {
        let read = |row: &rusqlite::Row<'_>| {
            let digests = |at| row.get::<_, Vec<u8>>(at).map(|bytes| bytes.as_chunks().0.to_vec());
            Ok(Flight { keys: from_json(row)?, inserted: digests(1)?, found: digests(2)?, marked: row.get(3)? })
        };
        let sql = "SELECT keys, inserted, found, marked FROM flights WHERE pair = ?1";
        self.transact(|journal| journal.query_row(sql, [pair], read).optional())
    }

    pub fn save_flight(&self, pair: &str, Flight { keys, inserted, found, marked }: &Flight) -> Result<()> {
        self.transact(|journal| {
            let values = params![pair, marked, to_json(keys)?, inserted.as_flattened(), found.as_flattened()];
            journal.execute("INSERT OR REPLACE INTO flights VALUES (?1, ?2, ?3, ?4, ?5)", values).map(drop)
        })
    }

    pub fn mark_flight(&self, pair: &str, marked: bool) -> Result<()> {
        let sql = "UPDATE flights SET marked = ?2 WHERE pair = ?1";
        self.transact(|journal| journal.execute(sql, params![pair, marked]).map(drop))
    }

    /// One table has many names: a partition's, its parent's, a cluster peer's. So every other pair is told.
    pub fn rely_on_other_flights(&self, pair: &str) -> Result<()> {
        let sql = "UPDATE flights SET keys = json_set(keys, '$.may_be_relied_on', json('true')) WHERE pair <> ?1";
        self.transact(|journal| journal.execute(sql, [pair]).map(drop))
    }

    pub fn forget_flight(&self, pair: &str) -> Result<()> {
        self.transact(|journal| journal.execute("DELETE FROM flights WHERE pair = ?1", [pair]).map(drop))
    }
}
