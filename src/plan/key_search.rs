//! The reads that find the keys of the rows that meet a condition. They lock nothing.

use std::sync::Arc;

use super::KeyRanges;
use crate::connector::{Link, Read, ReadOptions, TableScan};
use crate::error::Result;

pub struct KeySearch {
    pub link: Arc<Link>,
    pub ranges: KeyRanges,
    /// The prepared read of the key's columns.
    read: Read,
}

impl KeySearch {
    /// The rows are going to be changed, so a value that the server only warns of is an error.
    pub async fn prepare(link: &Arc<Link>, ranges: KeyRanges) -> Result<Self> {
        let mut connection = link.main().await?;
        // The first call only checks the condition, whose subqueries must not become part of the read's shape.
        connection.prepare_scan(&ranges.all_keys(), &ReadOptions::default()).await?;
        let every_key = TableScan { condition: None, ..ranges.all_keys() };
        let read = connection.prepare_scan(&every_key, &ReadOptions::default()).await?;
        Ok(Self { link: link.clone(), ranges, read: Read { is_strict: true, ..read } })
    }

    pub fn next_keys(&self, after: Option<&[String]>, count: usize) -> Read {
        self.read_of(TableScan { limit: Some(count as u64), ..self.ranges.keys_between(after, None).sorted() })
    }

    /// Finds every key that matches within a range, in any order.
    pub fn keys_between(&self, after: Option<&[String]>, through: &[String]) -> Read {
        self.read_of(self.ranges.keys_between(after, Some(through)))
    }

    /// Finds those of the keys that match.
    pub fn matching_keys(&self, keys: &str) -> Read {
        self.read_of(TableScan { keys: Some(keys.to_owned()), ..self.ranges.all_keys() })
    }

    /// One line of a plan.
    pub fn explain(&self) -> String {
        let last_key = vec!["…".to_owned(); self.ranges.columns.len()];
        let sql = self.read_of(self.ranges.keys_between(Some(&last_key), None).sorted()).sql;
        format!("Find keys on {}, with a LIMIT for each page: {sql}", self.link.name)
    }

    fn read_of(&self, scan: TableScan) -> Read {
        self.read.for_scan(scan, &*self.link.renderer())
    }
}
