//! Writes that `COPY` cannot do: upserts, and rows for views and for tables with rules or row security.
//! Each statement takes its rows as one array of text for each column.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use sqlx::postgres::PgArguments;
use sqlx::{Arguments, AssertSqlSafe, Executor};

use super::DIALECT;
use super::codec::Codec;
use super::errors::translate_write;
use super::read::aliases;
use super::session::{Session, Status};
use super::write::Target;
use crate::connector::{OnConflict, RowSource, Transaction, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Batch;

/// Apart from the numbers that callers and reads use.
const SAVEPOINT: u8 = u8::MAX - 1;

pub struct Insert {
    /// For `REPLACE`, what makes room.
    pub deletes: Vec<String>,
    pub sql: String,
    /// Returns the incoming rows whose keys are not in the table, where a skipped row might not be a duplicate.
    absent: Option<String>,
    may_skip: bool,
    /// Positions of the cells of each key that may appear only once in a statement.
    distinct: Vec<Vec<usize>>,
}

impl Insert {
    pub fn new(target: &Target) -> Result<Self> {
        let Target { write, fields, facts, .. } = target;
        let table = write.table.path.quoted(&DIALECT);
        let cells =
            |key: &[usize]| key.iter().map(|index| write.columns.iter().position(|other| other == index)).collect();
        let keys: Vec<Vec<usize>> = write.table.keys().filter_map(cells).collect();
        let first_key = || {
            let path = &write.table.path;
            keys.first()
                .ok_or_else(|| Error::failed(format_args!("{path} has no unique key among the written columns")))
        };
        let arrays = (1..=fields.len()).map(|n| format!("unnest(${n}::text[])")).collect::<Vec<_>>().join(", ");
        let incoming = format!("ROWS FROM ({arrays}) AS incoming ({})", aliases(fields.len()));
        let cast = |at: usize| format!("incoming.c{at}::{}", fields[at].cast);
        let matches = |key: &Vec<usize>| {
            let equal = |at: &usize| format!("present.{} = {}", DIALECT.quote_name(&fields[*at].name), cast(*at));
            key.iter().map(equal).collect::<Vec<_>>().join(" AND ")
        };
        let sql = format!(
            "INSERT INTO {table} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {incoming}",
            DIALECT.quote_names(fields.iter().map(|field| &field.name)),
            (0..fields.len()).map(cast).collect::<Vec<_>>().join(", "),
        );
        let mut insert = Self { deletes: Vec::new(), sql, absent: None, may_skip: false, distinct: Vec::new() };
        match &write.options.on_conflict {
            OnConflict::Error => {}
            OnConflict::Ignore => {
                insert.sql.push_str(" ON CONFLICT DO NOTHING");
                insert.may_skip = true;
                let lacks = |key| format!(" AND NOT EXISTS (SELECT FROM {table} AS present WHERE {})", matches(key));
                insert.absent = (facts.has_triggers || facts.has_exclusions).then(|| {
                    format!("SELECT FROM {incoming} WHERE true{}", keys.iter().map(lacks).collect::<String>())
                });
            }
            OnConflict::Update => {
                let key = first_key()?;
                let assignments = assignments(target, key);
                let columns = DIALECT.quote_names(key.iter().map(|at| &fields[*at].name));
                insert.may_skip = assignments.is_empty();
                let action = if insert.may_skip { "NOTHING" } else { "UPDATE SET " };
                insert.sql.push_str(&format!(" ON CONFLICT ({columns}) DO {action}{assignments}"));
                insert.distinct = vec![key.clone()];
            }
            OnConflict::Replace => {
                let delete = |key| format!("DELETE FROM {table} AS present USING {incoming} WHERE {}", matches(key));
                insert.deletes = keys.iter().map(delete).collect();
                insert.distinct = keys;
            }
            OnConflict::Clause(clause) => {
                insert.sql.push_str(&format!(" {clause}"));
                (insert.may_skip, insert.distinct) = (true, keys);
            }
        }
        Ok(insert)
    }

    pub async fn write(&self, session: &mut Session, target: &Target, rows: &mut dyn RowSource) -> Result<Written> {
        let (mut total, mut texts) = (Written::default(), Texts::default());
        let most = target.write.options.batch_rows.unwrap_or(usize::MAX).max(1);
        // One savepoint for the whole write, because many would slow the server's other sessions down.
        let searches = rows.wants_refused_row() && session.status == Status::Open;
        if searches {
            session.step(Transaction::Savepoint(SAVEPOINT)).await?;
        }
        while let Some(batch) = rows.next().await? {
            texts.fill(target, &batch, total.written + total.skipped)?;
            let mut start = 0;
            while start < batch.len() {
                let run = start..self.end_of_run(&texts, start..batch.len().min(start.saturating_add(most)));
                let sent = run.len() as u64;
                start = run.end;
                let before = total.written + total.skipped;
                let stored = match self.write_run(session, target, &texts, run.clone()).await {
                    Ok(stored) => stored,
                    Err(error) if error.kind() != Kind::BadRow => return Err(error),
                    Err(error) if sent == 1 => return Err(error.in_row(before)),
                    Err(error) if !searches => return Err(error),
                    Err(error) => {
                        return Err(match self.find_refused(session, target, &texts, run.clone(), &error).await? {
                            Some(row) => error.in_row(before + (row - run.start) as u64),
                            None => error,
                        });
                    }
                };
                total.written += stored;
                total.skipped += sent - stored;
            }
        }
        if searches {
            session.step(Transaction::Release(SAVEPOINT)).await?;
        }
        Ok(total)
    }

    /// Halves the rows until one of them alone gets the same refusal. The write's earlier rows are undone first, so
    /// a clash with one of those is not found again.
    async fn find_refused(
        &self,
        session: &mut Session,
        target: &Target,
        texts: &Texts,
        mut rows: Range<usize>,
        refusal: &Error,
    ) -> Result<Option<usize>> {
        session.step(Transaction::RollbackTo(SAVEPOINT)).await?;
        while !rows.is_empty() {
            let half = rows.start..rows.start + rows.len().div_ceil(2);
            session.step(Transaction::Savepoint(SAVEPOINT)).await?;
            match self.write_run(session, target, texts, half.clone()).await {
                Ok(_) => {
                    session.step(Transaction::Release(SAVEPOINT)).await?;
                    rows.start = half.end;
                }
                Err(error) if error.kind() == Kind::Disconnected => return Err(error),
                Err(error) if half.len() == 1 => {
                    return Ok((error.message() == refusal.message()).then_some(half.start));
                }
                Err(_) => {
                    session.step(Transaction::RollbackTo(SAVEPOINT)).await?;
                    rows = half;
                }
            }
        }
        Ok(None)
    }

    /// One statement cannot change a row twice, so a repeated key starts the next. Taking two keys for the same is
    /// harmless, so they are compared as loosely as any type does.
    fn end_of_run(&self, texts: &Texts, rows: Range<usize>) -> usize {
        let mut seen = HashSet::new();
        let mut repeats = |row: usize, key: &[usize]| {
            let mut hasher = DefaultHasher::new();
            key.hash(&mut hasher);
            for at in key {
                let Some(text) = texts.cell(row, *at) else { return false };
                let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
                text.trim_end().chars().flat_map(char::to_lowercase).for_each(|char| char.hash(&mut hasher));
                hasher.write_u8(0);
            }
            !seen.insert(hasher.finish())
        };
        let repeated = rows.clone().find(|row| self.distinct.iter().any(|key| repeats(*row, key)));
        repeated.unwrap_or(rows.end).max(rows.start + 1)
    }

    /// Returns how many of the rows were stored.
    async fn write_run(
        &self,
        session: &mut Session,
        target: &Target,
        texts: &Texts,
        rows: Range<usize>,
    ) -> Result<u64> {
        let (sent, arguments) = (rows.len() as u64, texts.arguments(rows)?);
        for delete in &self.deletes {
            execute(session, delete, &arguments).await?;
        }
        let stored = execute(session, &self.sql, &arguments).await?.min(sent);
        if stored < sent && !self.may_skip {
            return Err(target.swallowed(sent - stored, sent));
        }
        match &self.absent {
            Some(absent) if stored < sent => match execute(session, absent, &arguments).await? {
                0 => Ok(stored),
                _ if target.facts.has_exclusions => {
                    Err(Error::new(Kind::BadRow, "a row breaks an exclusion constraint, and is not a duplicate key"))
                }
                missing => Err(target.swallowed(missing, sent)),
            },
            _ => Ok(stored),
        }
    }
}

/// Leaves out a key column whose equal values are identical: setting it would block rows that refer to this one.
fn assignments(target: &Target, key: &[usize]) -> String {
    let settable = |at: &usize| !(key.contains(at) && target.facts.fixed_columns.contains(&target.fields[*at].name));
    let is_exact =
        |at: &usize| matches!(target.fields[*at].codec, Codec::Int2 | Codec::Int4 | Codec::Int8 | Codec::Uuid);
    let mut cells: Vec<usize> = (0..target.fields.len()).filter(settable).collect();
    if cells.iter().any(|at| !key.contains(at)) {
        cells.retain(|at| !(key.contains(at) && is_exact(at)));
    }
    let assign = |at: &usize| format!("{0} = EXCLUDED.{0}", DIALECT.quote_name(&target.fields[*at].name));
    cells.iter().map(assign).collect::<Vec<_>>().join(", ")
}

async fn execute(session: &mut Session, sql: &str, arguments: &PgArguments) -> Result<u64> {
    let query = sqlx::query_with(AssertSqlSafe(sql), arguments.clone()).persistent(false);
    Ok(session.watchdog.watch(session.driver.execute(query)).await?.map_err(translate_write)?.rows_affected())
}

/// A batch's cells in the server's notation.
#[derive(Default)]
struct Texts {
    width: usize,
    text: String,
    cells: Vec<Option<Range<usize>>>,
}

impl Texts {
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
