//! Renders and inspects SQL, without a connection.

use super::dialect::DIALECT;
use super::types;
use crate::connector::{NewTable, OnConflict, Transaction, Write};
use crate::error::{Error, Result};
use crate::syntax::{Lexer, Token};
use crate::value::{Batch, Column, Conversion, Leniency, Type, Value};

pub fn literal(value: Value<'_>, column: &Column) -> Result<String> {
    Ok(match value {
        Value::Null => "NULL".to_owned(),
        Value::Int(int) => int.to_string(),
        Value::Double(double) if double.is_infinite() => if double < 0.0 { "-9e999" } else { "9e999" }.to_owned(),
        // The literal has extra digits, since SQLite does not promise the nearest double.
        Value::Double(double) if !double.is_nan() => format!("{double:.17e}"),
        Value::Text(text) if text.contains('\0') => {
            let parts: Vec<_> = text.split('\0').map(|part| DIALECT.quote_text(part)).collect();
            format!("({})", parts.join(" || char(0) || "))
        }
        Value::Text(text) => DIALECT.quote_text(text),
        Value::Bytes(bytes) => format!("x'{}'", hex::encode(bytes)),
        // A cast would bring an affinity of its own to the comparison, so this concatenates.
        Value::Wire(text) => format!("(x'{}' || '')", hex::encode(text)),
        _ => literal(stored(value, column)?.get(0, 0), column)?,
    })
}

/// Converts another engine's value to what the column would store.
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
    let define = |column: &Column| {
        let typed = format!("{} {}", DIALECT.quote_name(&column.name), types::declaration(column));
        format!("{}{}", typed.trim_end(), if column.nullable { "" } else { " NOT NULL" })
    };
    let mut parts: Vec<_> = table.columns.iter().map(define).collect();
    if !table.primary_key.is_empty() {
        let names = table.primary_key.iter().map(|index| &table.columns[*index].name);
        parts.push(format!("PRIMARY KEY ({})", DIALECT.quote_names(names)));
    }
    let guard = table.guard();
    let options = table.table_options.as_ref().map(|options| format!(" {options}")).unwrap_or_default();
    format!("CREATE TABLE {guard}{} ({}){options}", table.path.quoted(&DIALECT), parts.join(", "))
}

pub fn transaction_statement(step: Transaction) -> String {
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
        let verb = match write.options.on_conflict {
            OnConflict::Replace => "INSERT OR REPLACE",
            _ if has_conflict_clause => "INSERT OR ABORT",
            _ => "INSERT",
        };
        let names = DIALECT.quote_names(write.targets().map(|column| &column.name));
        let tail = match &write.options.on_conflict {
            OnConflict::Error | OnConflict::Replace => String::new(),
            OnConflict::Ignore => " ON CONFLICT DO NOTHING".to_owned(),
            OnConflict::Update => upsert(write)?,
            OnConflict::Clause(clause) => format!(" {clause}"),
        };
        let head = format!("{verb} INTO {} ({names}) VALUES ", write.table.path.quoted(&DIALECT));
        Ok(Self { head, row: format!("({})", vec!["?"; write.columns.len()].join(", ")), tail })
    }

    pub fn sql(&self, rows: usize) -> String {
        format!("{}{}{}", self.head, vec![self.row.as_str(); rows].join(", "), self.tail)
    }
}

/// The clause names one key, so that a collision on another is an error and not the overwriting of an unrelated row.
fn upsert(write: &Write) -> Result<String> {
    let table = &write.table;
    let Some(key) = table.keys().find(|key| key.iter().all(|index| write.columns.contains(index))) else {
        let path = &table.path;
        return Err(Error::failed(format_args!(
            "on_conflict = 'update' needs a unique key of {path} among the written columns"
        )));
    };
    let assign = |column: &Column| format!("{name} = excluded.{name}", name = DIALECT.quote_name(&column.name));
    let assignments: Vec<_> = write.targets().map(assign).collect();
    Ok(format!(
        " ON CONFLICT ({}) DO UPDATE SET {}",
        DIALECT.quote_names(table.column_names(key)),
        assignments.join(", ")
    ))
}

/// Whether SQLite counts the rows of this statement, given that it writes.
pub fn counts_rows(sql: &str) -> bool {
    let Some(first) = Lexer::new(sql, &DIALECT).find(Token::is_code) else { return false };
    ["INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"].iter().any(|verb| verb.eq_ignore_ascii_case(&sql[first.range()]))
}

/// The catalog keeps only a trigger's text, in which its event is the first of these three words.
pub fn trigger_event(definition: &str) -> Option<&'static str> {
    Lexer::new(definition, &DIALECT).find_map(|token| {
        ["INSERT", "UPDATE", "DELETE"].into_iter().find(|event| event.eq_ignore_ascii_case(&definition[token.range()]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_word_outside_comments_decides_whether_rows_are_counted() {
        for sql in [
            "delete from t",
            " -- DROP\n/* DROP */ /*!DROP*/ UPDATE[t] SET a = 1",
            "WITH a AS (SELECT 1) DELETE FROM t",
        ] {
            assert!(counts_rows(sql), "{sql}");
        }
        for sql in ["", "-- INSERT", "/* INSERT", "/* INSERT */ DROP TABLE t"] {
            assert!(!counts_rows(sql), "{sql}");
        }
    }

    #[test]
    fn a_triggers_event_is_not_taken_from_its_name_or_its_body() {
        let definition = "CREATE TRIGGER [insert] /* DELETE */ after update ON t BEGIN DELETE FROM u; END";
        assert_eq!(trigger_event(definition), Some("UPDATE"));
    }
}
