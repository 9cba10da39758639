//! SQL that needs no connection.

use super::{DRIVER, types};
use crate::connector::{NewTable, OnConflict, Transaction, Write};
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Conversion, Leniency, Type, Value};

pub fn literal(value: Value<'_>, column: &Column) -> Result<String> {
    Ok(match value {
        Value::Null => "NULL".to_owned(),
        Value::Int(int) => int.to_string(),
        Value::Double(double) if double.is_infinite() => if double < 0.0 { "-9e999" } else { "9e999" }.to_owned(),
        // With digits to spare, since SQLite does not promise the nearest double.
        Value::Double(double) if !double.is_nan() => format!("{double:.17e}"),
        Value::Text(text) if text.contains('\0') => {
            let parts: Vec<_> = text.split('\0').map(|part| DRIVER.dialect.quote_text(part)).collect();
            format!("({})", parts.join(" || char(0) || "))
        }
        Value::Text(text) => DRIVER.dialect.quote_text(text),
        Value::Bytes(bytes) => format!("x'{}'", hex::encode(bytes)),
        // Not a cast, which would bring an affinity of its own to the comparison.
        Value::Wire(text) => format!("(x'{}' || '')", hex::encode(text)),
        _ => literal(stored(value, column)?.get(0, 0), column)?,
    })
}

/// Another engine's value, as the column would store it.
fn stored(value: Value<'_>, column: &Column) -> Result<Batch> {
    let mut batch = Batch::new(1);
    batch.push(value);
    let from = Column::new("", Type::Other);
    let to = types::dynamic_column(&column.name, Some(&types::declaration(column)));
    match Conversion::new(&[from], &[to], &[], Leniency::default()).apply(&mut batch).pop() {
        Some(refusal) => Err(Error::failed(refusal.reason)),
        None => Ok(batch),
    }
}

pub fn create_table(table: &NewTable) -> String {
    let dialect = DRIVER.dialect;
    let define = |column: &Column| {
        let typed = format!("{} {}", dialect.quote_name(&column.name), types::declaration(column));
        format!("{}{}", typed.trim_end(), if column.nullable { "" } else { " NOT NULL" })
    };
    let mut parts: Vec<_> = table.columns.iter().map(define).collect();
    if !table.primary_key.is_empty() {
        let names = table.primary_key.iter().map(|index| &table.columns[*index].name);
        parts.push(format!("PRIMARY KEY ({})", dialect.quote_names(names)));
    }
    let guard = table.guard();
    let options = table.table_options.as_ref().map(|options| format!(" {options}")).unwrap_or_default();
    format!("CREATE TABLE {guard}{} ({}){options}", table.path.quoted(&dialect), parts.join(", "))
}

pub fn control(step: Transaction) -> String {
    match step {
        Transaction::Begin => "BEGIN IMMEDIATE".to_owned(),
        Transaction::Commit => "COMMIT".to_owned(),
        Transaction::Rollback => "ROLLBACK".to_owned(),
        Transaction::Savepoint(number) => format!("SAVEPOINT xdb_{number}"),
        Transaction::Release(number) => format!("RELEASE xdb_{number}"),
        Transaction::RollbackTo(number) => format!("ROLLBACK TO xdb_{number}; RELEASE xdb_{number}"),
    }
}

/// An `INSERT` for any number of rows.
pub struct Insert {
    head: String,
    row: String,
    tail: String,
}

impl Insert {
    /// `OR ABORT` overrules a table's own `ON CONFLICT` clauses. It overrules those in its triggers' statements too,
    /// so it is used only where the table may have one.
    pub fn new(write: &Write, has_conflict_clause: bool) -> Result<Self> {
        let dialect = DRIVER.dialect;
        let verb = match write.options.on_conflict {
            OnConflict::Replace => "INSERT OR REPLACE",
            _ if has_conflict_clause => "INSERT OR ABORT",
            _ => "INSERT",
        };
        let names = dialect.quote_names(write.targets().map(|column| &column.name));
        let tail = match &write.options.on_conflict {
            OnConflict::Error | OnConflict::Replace => String::new(),
            OnConflict::Ignore => " ON CONFLICT DO NOTHING".to_owned(),
            OnConflict::Update => upsert(write)?,
            OnConflict::Clause(clause) => format!(" {clause}"),
        };
        let head = format!("{verb} INTO {} ({names}) VALUES ", write.table.path.quoted(&dialect));
        Ok(Self { head, row: format!("({})", vec!["?"; write.columns.len()].join(", ")), tail })
    }

    pub fn sql(&self, rows: usize) -> String {
        format!("{}{}{}", self.head, vec![self.row.as_str(); rows].join(", "), self.tail)
    }
}

/// It names one key, so that a collision on another is an error and not the overwriting of an unrelated row.
fn upsert(write: &Write) -> Result<String> {
    let (dialect, table) = (DRIVER.dialect, &write.table);
    let Some(key) = table.keys().find(|key| key.iter().all(|index| write.columns.contains(index))) else {
        let path = &table.path;
        return Err(Error::failed(format_args!(
            "on_conflict = 'update' needs a unique key of {path} among the written columns"
        )));
    };
    let assign = |column: &Column| format!("{name} = excluded.{name}", name = dialect.quote_name(&column.name));
    let assignments: Vec<_> = write.targets().map(assign).collect();
    Ok(format!(
        " ON CONFLICT ({}) DO UPDATE SET {}",
        dialect.quote_names(table.column_names(key)),
        assignments.join(", ")
    ))
}

/// Whether SQLite counts the rows of this statement, given that it writes.
pub fn counts_rows(mut sql: &str) -> bool {
    loop {
        sql = sql.trim_start();
        let end = if sql.starts_with("--") {
            "\n"
        } else if sql.starts_with("/*") {
            "*/"
        } else {
            break;
        };
        sql = sql[2..].split_once(end).unwrap_or_default().1;
    }
    let word = sql.split(|char: char| !char.is_ascii_alphabetic()).next().unwrap_or_default();
    ["INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"].iter().any(|verb| verb.eq_ignore_ascii_case(word))
}
