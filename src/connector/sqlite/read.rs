//! Runs statements, and gathers their rows into batches.

use std::ffi::CStr;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Statement, ffi};
use tokio::sync::mpsc::Sender;

use super::db::{Db, interrupted};
use super::{sql, types};
use crate::connector::{Read, columns_changed};
use crate::error::{Error, Result};
use crate::value::{Affinity, Batch, Column, Type, Value};

pub enum Output {
    Begin(Vec<Column>),
    Rows(Batch),
}

/// What the rows are for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Show(&'a Sender<Output>),
    Copy(&'a Sender<Output>, &'a Read),
    Discard,
}

pub fn columns(db: &Db, statement: &Statement<'_>) -> Result<Vec<Column>> {
    if !names_are_utf8(db) {
        return Err(Error::failed("the name or type of a column is not valid UTF-8"));
    }
    let describe = |column: rusqlite::Column<'_>| {
        let mut described = types::dynamic_column(column.name(), column.decl_type());
        if column.decl_type().is_some_and(|name| name.eq_ignore_ascii_case("ANY")) {
            described.ty = Type::Dynamic(Affinity::None);
        }
        described
    };
    Ok(statement.columns().map(describe).collect())
}

/// rusqlite panics on a name that is not UTF-8, and has no way to ask first. So this checks every open statement.
fn names_are_utf8(db: &Db) -> bool {
    // SAFETY: only this thread uses the handle, and no statement is finalized while the pointers are in use.
    unsafe {
        let after =
            |previous| Some(ffi::sqlite3_next_stmt(db.sqlite.handle(), previous)).filter(|next| !next.is_null());
        std::iter::successors(after(std::ptr::null_mut()), |statement| after(*statement)).all(|statement| {
            (0..ffi::sqlite3_column_count(statement))
                .flat_map(|at| [ffi::sqlite3_column_name(statement, at), ffi::sqlite3_column_decltype(statement, at)])
                .all(|text| text.is_null() || CStr::from_ptr(text).to_str().is_ok())
        })
    }
}

/// Returns the number of rows changed, if the last statement was of that kind.
pub fn run(db: &Db, sql: &str, purpose: Purpose<'_>) -> Result<Option<u64>> {
    let mut statements = rusqlite::Batch::new(&db.sqlite, sql);
    let mut changed = None;
    while let Some(mut statement) = db.retry_while_locked(|| statements.next())? {
        db.check_stop()?;
        send_rows(db, &mut statement, purpose)?;
        changed = (!statement.readonly() && statement.is_explain() == 0 && sql::counts_rows(sql))
            .then(|| db.sqlite.changes());
    }
    Ok(changed)
}

/// Returns each column's name and declared type.
pub fn describe(columns: &[Column]) -> Vec<String> {
    let declared = |column: &Column| column.native.as_ref().map(|native| native.name.clone()).unwrap_or_default();
    columns.iter().map(|column| format!("{} {}", column.name, declared(column))).collect()
}

pub fn read(db: &Db, read: &Read, out: &Sender<Output>) -> Result<()> {
    let mut statement = db.retry_while_locked(|| db.sqlite.prepare(&read.sql))?;
    send_rows(db, &mut statement, Purpose::Copy(out, read))
}

fn is_as_planned(db: &Db, statement: &Statement<'_>, read: &Read) -> Result<bool> {
    match &read.shape {
        Some(shape) => Ok(describe(&columns(db, statement)?) == shape.columns),
        None => Ok(statement.column_count() == read.columns.len()),
    }
}

fn send_rows(db: &Db, statement: &mut Statement<'_>, purpose: Purpose<'_>) -> Result<()> {
    let send = |output| match purpose {
        Purpose::Show(out) | Purpose::Copy(out, _) => out.blocking_send(output).map_err(|_| interrupted()),
        Purpose::Discard => Ok(()),
    };
    // SQLite notices a change of schema at the first step, and the columns may then be different.
    let begin = |statement: &Statement<'_>| match (purpose, statement.column_count()) {
        (Purpose::Show(_), width @ 1..) => send(Output::Begin(columns(db, statement)?)).map(|()| Batch::new(width)),
        (Purpose::Copy(_, read), _) if !is_as_planned(db, statement, read)? => Err(columns_changed()),
        (_, width) => Ok(Batch::new(width)),
    };
    let drain = |mut batch: Batch, rows: &mut rusqlite::Rows<'_>| {
        while let Some(row) = rows.next()? {
            if batch.is_full() {
                send(Output::Rows(batch.take()))?;
            }
            push_row(row, purpose, &mut batch)?;
        }
        send(Output::Rows(batch))
    };
    // Only the first step is ever tried again.
    let any_rows = db.retry_while_locked(|| {
        let mut rows = statement.raw_query();
        let Some(first) = rows.next()? else { return Ok(None) };
        let batch = begin(first.as_ref()).and_then(|mut batch| push_row(first, purpose, &mut batch).map(|()| batch));
        Ok(Some(batch.and_then(|batch| drain(batch, &mut rows))))
    })?;
    any_rows.unwrap_or_else(|| begin(statement).map(drop))
}

#[inline]
fn push_row(row: &rusqlite::Row<'_>, purpose: Purpose<'_>, batch: &mut Batch) -> Result<()> {
    for index in 0..batch.width() {
        batch.push(match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(int) => Value::Int(int),
            ValueRef::Real(double) => Value::Double(double),
            ValueRef::Blob(bytes) => Value::Bytes(bytes),
            ValueRef::Text(bytes) => match (str::from_utf8(bytes), purpose) {
                (Ok(text), _) => Value::Text(text),
                (Err(_), Purpose::Copy(..)) => Value::Wire(bytes),
                (Err(_), _) => Value::Bytes(bytes),
            },
        });
    }
    Ok(())
}
