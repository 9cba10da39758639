//! Inserts rows, many to a statement. A statement that a constraint stops is undone, and repeated row by row to find
//! the one at fault.

use std::ops::Range;

use rusqlite::ErrorCode;
use rusqlite::types::ValueRef;

use super::bulk_statement::BulkStatement;
use super::db::Db;
use super::dialect::{DIALECT, database_of};
use super::sql::Insert;
use crate::connector::{OnConflict, TableKind, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Value};

/// Longer statements take more time to prepare than they save.
const CELLS_PER_STATEMENT: usize = 1000;

pub struct Writer<'a> {
    db: &'a Db,
    write: &'a Write,
    insert: Insert,
    single: BulkStatement<'a>,
    /// This multi-row statement is prepared once there are `group_rows` to write.
    group: Option<BulkStatement<'a>>,
    group_rows: usize,
    /// The cell that goes into the rowid, where SQLite would replace a NULL with a new id.
    rowid: Option<usize>,
    pub counts: Written,
}

impl<'a> Writer<'a> {
    pub fn new(db: &'a Db, write: &'a Write) -> Result<Self> {
        if db.location.read_only {
            return Err(Error::failed(format_args!("cannot write to {}: the link is read-only", write.table.path)));
        }
        let table = &write.table;
        let schema = DIALECT.quote_name(database_of(&table.path));
        let sql = format!(
            "SELECT type, coalesce(sql, '') LIKE '%conflict%' FROM {schema}.sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE \
             UNION ALL SELECT type, 0 FROM temp.sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE"
        );
        let objects = db.query::<(String, bool)>(&sql, &[&table.path.name])?;
        let insert = Insert::new(write, objects.iter().any(|(kind, conflict)| kind == "table" && *conflict))?;
        // The user's conflict clause ends statements of every length, so the shortest shows whether it returns rows or
        // adds a second statement, which rusqlite refuses.
        let one_row = insert.sql(1);
        db.sql_log.record(&one_row);
        if db.retry_while_locked(|| db.sqlite.prepare(&one_row))?.column_count() > 0 {
            return Err(rusqlite::Error::ExecuteReturnedResults.into());
        }
        // In any other table, a failed statement may leave rows behind, or a row may be dropped without an error.
        let undoable = table.transactional
            && matches!(table.kind, TableKind::Table | TableKind::Temporary)
            && !objects.iter().any(|(kind, _)| kind == "trigger");
        let most = if undoable { write.options.batch_rows.unwrap_or(usize::MAX) } else { 1 };
        Ok(Self {
            db,
            write,
            single: db.retry_while_locked(|| BulkStatement::prepare(&db.sqlite, &one_row))?,
            insert,
            group: None,
            group_rows: (CELLS_PER_STATEMENT / write.columns.len().max(1)).min(most).max(1),
            rowid: write.columns.iter().position(|index| table.columns[*index].auto_numbered),
            counts: Written::default(),
        })
    }

    pub fn plan(&self) -> WritePlan {
        WritePlan { sql: self.insert.sql(1), ..WritePlan::default() }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.db.check_stop()?;
        for start in (0..batch.len()).step_by(self.group_rows) {
            let rows = start..batch.len().min(start + self.group_rows);
            let is_group = rows.len() == self.group_rows && rows.len() > 1;
            if !is_group || !self.push_group(batch, rows.clone())? {
                rows.into_iter().try_for_each(|row| self.push_row(batch, row))?;
            }
        }
        Ok(())
    }

    /// Returns whether the rows were inserted.
    fn push_group(&mut self, batch: &Batch, rows: Range<usize>) -> Result<bool> {
        if rows.clone().any(|row| self.has_null_rowid(batch, row)) {
            return Ok(false);
        }
        let statement = match &mut self.group {
            Some(statement) => statement,
            none => {
                let sql = self.insert.sql(self.group_rows);
                self.db.sql_log.record(&sql);
                none.insert(BulkStatement::prepare(&self.db.sqlite, &sql)?)
            }
        };
        match execute(self.db, statement, batch, rows) {
            Ok(written) => {
                self.counts.written += written;
                self.counts.skipped += (self.group_rows as u64).saturating_sub(written);
                Ok(true)
            }
            Err(error) if is_bad_row(&error) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn push_row(&mut self, batch: &Batch, row: usize) -> Result<()> {
        let number = self.counts.written + self.counts.skipped;
        let bad_row = |why: &dyn std::fmt::Display| Error::new(Kind::BadRow, why).in_row(number);
        if self.has_null_rowid(batch, row) {
            return Err(bad_row(&"the INTEGER PRIMARY KEY is NULL"));
        }
        let may_skip = matches!(self.write.options.on_conflict, OnConflict::Ignore | OnConflict::Clause(_));
        let changes_before = self.db.sqlite.total_changes();
        match execute(self.db, &mut self.single, batch, row..row + 1) {
            Ok(0) if may_skip => self.counts.skipped += 1,
            // A trigger that writes the row somewhere else is a way to route rows. One that writes nothing loses them.
            Ok(0) if self.db.sqlite.total_changes() == changes_before => {
                return Err(bad_row(&"a trigger discarded the row"));
            }
            Ok(_) => self.counts.written += 1,
            Err(error) if is_bad_row(&error) => return Err(bad_row(&error)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn has_null_rowid(&self, batch: &Batch, row: usize) -> bool {
        self.rowid.is_some_and(|column| batch.get(row, column).is_null())
    }
}

fn is_bad_row(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig)
    )
}

fn execute(db: &Db, statement: &mut BulkStatement<'_>, batch: &Batch, rows: Range<usize>) -> rusqlite::Result<u64> {
    db.retry_while_locked(|| statement.execute(rows.clone().flat_map(|row| batch.row(row)).map(parameter)))
}

fn parameter(value: Value<'_>) -> rusqlite::Result<ValueRef<'_>> {
    Ok(match value {
        Value::Null => ValueRef::Null,
        Value::Int(int) => ValueRef::Integer(int),
        Value::Double(double) => ValueRef::Real(double),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Wire(text) => ValueRef::Text(text),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
        _ => return Err(rusqlite::Error::ToSqlConversionFailure("a value was not converted for SQLite".into())),
    })
}
