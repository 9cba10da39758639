//! How far a run has come, going by what its statements recorded while they ran.

use rusqlite::{Connection, params};

use super::{Counts, Journal, StatementId, StatementRecord, StatementState, Step, from_json};
use crate::error::Result;

/// The note in which a running `ARCHIVE` keeps its counts, over all its attempts.
pub const MOVED_NOTE: &str = "moved";
/// The start of the name of the note in which a `COPY DATABASE` keeps its `stage`.
pub const DATABASE_NOTE: &str = "database ";
/// The note that a statement was about to write. Its value says whether a failure undoes all that it wrote.
const WRITES_NOTE: &str = "writes";

fn read_counts(row: &rusqlite::Row<'_>) -> rusqlite::Result<(StatementId, Counts)> {
    Ok((StatementId { task: row.get(1)?, number: row.get(2)? }, from_json(row)?))
}

/// Adds up the rows of each statement's steps. Where a step has both a note and chunks, the note is what counts.
fn moved_rows(journal: &Connection, run: i64) -> rusqlite::Result<Vec<(StatementId, Counts)>> {
    let sums = ["rows_read", "rows_written", "rows_skipped", "rows_rejected", "rows_deleted"]
        .map(|name| format!("'{name}', sum(counts ->> '{name}')"))
        .join(", ");
    let sql = format!(
        "WITH noted AS (SELECT task, number, step, value AS counts FROM notes WHERE run = ?1 AND name = ?2),
              done AS (SELECT task, number, step, record -> 'counts' FROM chunks
                       WHERE run = ?1 AND record ->> 'state' = 'done'
                         AND (task, number, step) NOT IN (SELECT task, number, step FROM noted))
         SELECT json_object({sums}), task, number FROM (SELECT * FROM noted UNION ALL SELECT * FROM done)
         GROUP BY task, number"
    );
    journal.prepare(&sql)?.query_map(params![run, MOVED_NOTE], read_counts)?.collect()
}

impl Journal {
    /// The run's statements, where each that has not finished has the rows that it has moved so far.
    pub fn statements_so_far(&self, run: i64) -> Result<Vec<StatementRecord>> {
        let mut records = self.statements(run)?;
        for (id, counts) in self.transact(|journal| moved_rows(journal, run))? {
            match records.iter_mut().find(|record| record.id == id) {
                Some(record) if record.status == StatementState::Done => {}
                Some(record) => record.counts = counts,
                None => records.push(placeholder_record(id, counts)),
            }
        }
        records.sort_by(|left, right| (&left.id.task, left.id.number).cmp(&(&right.id.task, right.id.number)));
        Ok(records)
    }

    /// The rows that the run has moved, in all its attempts.
    pub fn total_so_far(&self, run: i64) -> Result<Counts> {
        Ok(self.statements_so_far(run)?.iter().map(|record| record.counts).sum())
    }

    /// Whether a statement that has not finished has, or may have, committed a chunk or begun to copy a database.
    pub fn has_partial_copy(&self, run: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (
            SELECT 1 FROM chunks LEFT JOIN steps USING (run, task, number)
            WHERE run = ?1 AND chunks.record ->> 'state' <> 'planned' AND steps.record ->> 'status' IS NOT 'done'
            UNION ALL SELECT 1 FROM notes LEFT JOIN steps USING (run, task, number)
            WHERE run = ?1 AND name LIKE ?2 || '%' AND value ->> 'stage' <> 'not_started'
                AND record ->> 'status' IS NOT 'done')";
        self.transact(|journal| journal.query_row(sql, params![run, DATABASE_NOTE], |row| row.get(0)))
    }

    /// Only for a run that [records its writes](super::Run::records_writes).
    pub fn may_have_written(&self, run: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (
            SELECT 1 FROM notes LEFT JOIN steps USING (run, task, number)
            WHERE run = ?1 AND name = ?2 AND (value = 'false' OR record ->> 'status' IS NOT 'failed'))";
        let has_written =
            self.transact(|journal| journal.query_row(sql, params![run, WRITES_NOTE], |row| row.get(0)))?;
        Ok(has_written || self.has_partial_copy(run)?)
    }
}

impl Step {
    /// `is_atomic` says that a failure undoes everything but the committed chunks.
    pub fn announce_write(&self, is_atomic: bool) -> Result<()> {
        self.save_note(WRITES_NOTE, &is_atomic)
    }
}

/// The first release recorded nothing of a statement until it ended.
fn placeholder_record(id: StatementId, counts: Counts) -> StatementRecord {
    StatementRecord {
        line: 0,
        summary: format!("statement {}", id.number + 1),
        id,
        digest: String::new(),
        links: Default::default(),
        values: Default::default(),
        status: StatementState::Failed,
        counts,
        seconds: 0.0,
        error: None,
        effect: None,
    }
}

impl StatementRecord {
    /// It was recorded when it started, and not since.
    pub fn has_no_outcome(&self) -> bool {
        self.status == StatementState::Failed && self.error.is_none() && self.seconds == 0.0
    }
}
