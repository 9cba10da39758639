//! The checkpoint of an `ARCHIVE` with children: a pending chunk for each part of the rows, and their common progress.

use std::fmt;

use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Journal, from_json, to_json};
use crate::error::Result;

/// Its text is the name of the part's pending chunk.
#[derive(Clone, Debug)]
pub struct FamilyPart {
    /// The pair of the family's first table.
    pub family: String,
    pub number: usize,
    /// The pair that the part's rows belong to.
    pub pair: String,
}

impl fmt::Display for FamilyPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:010}/{}", self.family, self.number, self.pair)
    }
}

impl Journal {
    /// Lists the parts of all families, each family's in order.
    pub fn family_parts(&self) -> Result<Vec<FamilyPart>> {
        let sql = "SELECT pair FROM flights WHERE pair LIKE '%/%' ORDER BY pair";
        let names: Vec<String> =
            self.transact(|journal| journal.prepare(sql)?.query_map([], |row| row.get(0))?.collect())?;
        let parse = |name: &String| {
            let (family, rest) = name.split_once('/')?;
            let (number, pair) = rest.split_once('/')?;
            Some(FamilyPart { family: family.to_owned(), number: number.parse().ok()?, pair: pair.to_owned() })
        };
        Ok(names.iter().filter_map(parse).collect())
    }

    pub fn family_progress<T: DeserializeOwned>(&self, family: &str) -> Result<Option<T>> {
        let sql = "SELECT record FROM family_progress WHERE family = ?1";
        self.transact(|journal| journal.query_row(sql, [family], from_json).optional())
    }

    pub fn save_family_progress(&self, family: &str, progress: &impl Serialize) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO family_progress VALUES (?1, ?2)";
        self.transact(|journal| journal.execute(sql, params![family, to_json(progress)?]).map(drop))
    }

    pub fn forget_family(&self, family: &str) -> Result<()> {
        self.transact(|journal| {
            journal.execute("DELETE FROM flights WHERE pair LIKE ?1 || '/%'", [family])?;
            journal.execute("DELETE FROM family_progress WHERE family = ?1", [family]).map(drop)
        })
    }
}
