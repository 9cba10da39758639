//! How far the scheduler has come with each flow.

use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use super::Journal;
use crate::error::Result;

impl Journal {
    /// `path` is the file's name as given, and `job` the one with links followed. A deployment that repoints a
    /// symbolic link changes only the second, and the flow's runs then go along to the new name.
    pub fn schedule_reached(&self, path: &str, job: &str) -> Result<Option<Timestamp>> {
        let reached = self.transact(|journal| {
            let sql = "SELECT job, reached FROM schedules WHERE path = ?1 OR job = ?2 ORDER BY path = ?1 DESC";
            let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?));
            let Some((earlier, reached)) = journal.query_row(sql, [path, job], read).optional()? else {
                return Ok(None);
            };
            if earlier != job {
                let rename = "UPDATE runs SET job = ?2, record = json_set(record, '$.job', ?2) WHERE job = ?1";
                journal.execute(rename, [earlier.as_str(), job])?;
                journal.execute("UPDATE schedules SET job = ?2 WHERE job = ?1", [earlier.as_str(), job])?;
            }
            Ok(Some(reached))
        })?;
        reached.map(|second| Timestamp::from_second(second).map_err(|error| self.failure(error))).transpose()
    }

    pub fn save_schedule_reached(&self, path: &str, job: &str, reached: Timestamp) -> Result<()> {
        self.transact(|journal| {
            journal.execute("DELETE FROM schedules WHERE path = ?1 OR job = ?2", [path, job])?;
            let values = params![path, job, reached.as_second()];
            journal.execute("INSERT INTO schedules VALUES (?1, ?2, ?3)", values).map(drop)
        })
    }
}
