//! Writes that `COPY` cannot do: upserts, and rows for views and for tables with rules or row security.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use sqlx::Arguments;
use sqlx::postgres::PgArguments;

use super::failure::translate_write;
use super::insert_sql::InsertSql;
use super::session::{Session, Status};
use super::target::Target;
use crate::connector::{RowSource, Transaction, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Batch;

/// This number differs from those that callers and reads use.
const SAVEPOINT: u8 = u8::MAX - 1;

pub async fn write(
    session: &mut Session,
    target: &Target,
    sql: &InsertSql,
    rows: &mut dyn RowSource,
) -> Result<Written> {
    let mut inserter = Inserter { target, sql, texts: TextBatch::default() };
    let mut total = Written::default();
    let max_rows = target.write.options.batch_rows.unwrap_or(usize::MAX).max(1);
    // The whole write has one savepoint, because many would slow the server's other sessions down.
    let finds_refused_row = rows.wants_refused_row() && session.status == Status::Open;
    if finds_refused_row {
        session.control_transaction(Transaction::Savepoint(SAVEPOINT)).await?;
    }
    while let Some(batch) = rows.next().await? {
        inserter.texts.fill(target, &batch, total.written + total.skipped)?;
        let mut start = 0;
        while start < batch.len() {
            let end = inserter.statement_end(start..batch.len().min(start.saturating_add(max_rows)));
            let sent = (end - start) as u64;
            let before = total.written + total.skipped;
            let stored = match inserter.insert(session, start..end).await {
                Ok(stored) => stored,
                Err(error) if error.kind() != Kind::BadRow => return Err(error),
                Err(error) if sent == 1 => return Err(error.in_row(before)),
                Err(error) if !finds_refused_row => return Err(error),
                Err(error) => {
                    return Err(match inserter.find_refused_row(session, start..end, &error).await? {
                        Some(row) => error.in_row(before + (row - start) as u64),
                        None => error,
                    });
                }
            };
            total.written += stored;
            total.skipped += sent - stored;
            start = end;
        }
    }
    if finds_refused_row {
        session.control_transaction(Transaction::Release(SAVEPOINT)).await?;
    }
    Ok(total)
}

/// Sends ranges of the current batch's rows.
struct Inserter<'a> {
    target: &'a Target,
    sql: &'a InsertSql,
    texts: TextBatch,
}

impl Inserter<'_> {
    /// Halves the rows until one of them alone gets the same refusal. The write's earlier rows are undone first, so
    /// a clash with one of those is not found again.
    async fn find_refused_row(
        &self,
        session: &mut Session,
        mut rows: Range<usize>,
        refusal: &Error,
    ) -> Result<Option<usize>> {
        session.control_transaction(Transaction::RollbackTo(SAVEPOINT)).await?;
        while !rows.is_empty() {
            let half = rows.start..rows.start + rows.len().div_ceil(2);
            session.control_transaction(Transaction::Savepoint(SAVEPOINT)).await?;
            match self.insert(session, half.clone()).await {
                Ok(_) => {
                    session.control_transaction(Transaction::Release(SAVEPOINT)).await?;
                    rows.start = half.end;
                }
                Err(error) if error.kind() == Kind::Disconnected => return Err(error),
                Err(error) if half.len() == 1 => {
                    return Ok((error.message() == refusal.message()).then_some(half.start));
                }
                Err(_) => {
                    session.control_transaction(Transaction::RollbackTo(SAVEPOINT)).await?;
                    rows = half;
                }
            }
        }
        Ok(None)
    }

    /// One statement cannot change a row twice, so a repeated key starts the next statement. It does no harm to treat
    /// two different keys as equal, so they are compared as loosely as any type compares them.
    fn statement_end(&self, rows: Range<usize>) -> usize {
        let mut seen = HashSet::new();
        let mut repeats = |row: usize, key: &[usize]| {
            let mut hasher = DefaultHasher::new();
            key.hash(&mut hasher);
            for at in key {
                let Some(text) = self.texts.cell(row, *at) else { return false };
                let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
                text.trim_end().chars().flat_map(char::to_lowercase).for_each(|char| char.hash(&mut hasher));
                hasher.write_u8(0);
            }
            !seen.insert(hasher.finish())
        };
        let repeated = rows.clone().find(|row| self.sql.distinct_keys.iter().any(|key| repeats(*row, key)));
        repeated.unwrap_or(rows.end).max(rows.start + 1)
    }

    /// Returns how many of the rows were stored.
    async fn insert(&self, session: &mut Session, rows: Range<usize>) -> Result<u64> {
        let target = self.target;
        let sent = rows.len() as u64;
        let arguments = self.texts.arguments(rows)?;
        for delete in &self.sql.deletes {
            execute(session, delete, &arguments).await?;
        }
        let stored = execute(session, &self.sql.insert, &arguments).await?.min(sent);
        if stored < sent && !self.sql.may_skip {
            return Err(target.rows_not_stored(sent - stored, sent));
        }
        match &self.sql.find_missing {
            Some(find_missing) if stored < sent => match execute(session, find_missing, &arguments).await? {
                0 => Ok(stored),
                _ if target.facts.has_exclusions => Err(Error::new(
                    Kind::BadRow,
                    "a row violates an exclusion constraint; only rows with a duplicate key can be ignored",
                )),
                missing => Err(target.rows_not_stored(missing, sent)),
            },
            _ => Ok(stored),
        }
    }
}

async fn execute(session: &mut Session, sql: &str, arguments: &PgArguments) -> Result<u64> {
    let answer = session.watchdog.watch(session.wire.execute_with(sql, arguments.clone())).await?;
    Ok(answer.map_err(translate_write)?.rows_affected())
}

/// A batch's cells in the server's notation.
#[derive(Default)]
struct TextBatch {
    width: usize,
    text: String,
    cells: Vec<Option<Range<usize>>>,
}

impl TextBatch {
    fn fill(&mut self, target: &Target, batch: &Batch, first_row: u64) -> Result<()> {
        self.width = target.fields.len();
        self.text.clear();
        self.cells.clear();
        for row in 0..batch.len() {
            for (field, value) in target.fields.iter().zip(batch.row(row)) {
                let start = self.text.len();
                if !value.is_null() {
                    field.write_text(value, &mut self.text).map_err(|error| error.in_row(first_row + row as u64))?;
                }
                self.cells.push((!value.is_null()).then_some(start..self.text.len()));
            }
        }
        Ok(())
    }

    fn cell(&self, row: usize, column: usize) -> Option<&str> {
        self.text.get(self.cells.get(row * self.width + column)?.clone()?)
    }

    fn arguments(&self, rows: Range<usize>) -> Result<PgArguments> {
        let mut arguments = PgArguments::default();
        for column in 0..self.width {
            arguments.add(rows.clone().map(|row| self.cell(row, column)).collect::<Vec<_>>()).map_err(Error::failed)?;
        }
        Ok(arguments)
    }
}
