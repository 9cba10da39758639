//! The rows that the server sends, before any decoding.

use std::str::FromStr;

use sqlx::mysql::MySqlRow;
use sqlx::{Column, Decode, MySql, Row};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// It takes any statement. But it rounds FLOAT, and sqlx mistakes a row whose first value has 16 MiB for the end.
    Text,
    /// The statement is prepared for this one use.
    Binary,
    /// The statement was prepared earlier, and is still on the server.
    Prepared,
}

/// A row of a small result in the text protocol.
pub struct Record(MySqlRow);

/// A row of `SHOW WARNINGS`.
#[derive(Clone)]
pub struct Warning {
    pub level: String,
    pub number: u16,
    pub message: String,
}

impl Record {
    pub fn new(row: MySqlRow) -> Self {
        Self(row)
    }

    /// Returns `None` for NULL, and for a column that this server does not have.
    pub fn get(&self, column: &str) -> Option<String> {
        let index = self.0.columns().iter().position(|other| other.name().eq_ignore_ascii_case(column))?;
        self.at(index)
    }

    pub fn at(&self, index: usize) -> Option<String> {
        cell(&self.0, index).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn text(&self, column: &str) -> String {
        self.get(column).unwrap_or_default()
    }

    pub fn number<T: FromStr>(&self, column: &str) -> Option<T> {
        self.get(column)?.parse().ok()
    }

    pub fn flag(&self, column: &str) -> bool {
        matches!(self.text(column).as_str(), "1" | "ON")
    }
}

/// Looks a name up in the rows of `SHOW VARIABLES` or `SHOW STATUS`. An empty value counts as none.
pub fn variable_value(records: &[Record], name: &str) -> Option<String> {
    let record = records.iter().find(|record| record.at(0).is_some_and(|other| other == name))?;
    record.at(1).filter(|value| !value.is_empty())
}

/// Returns a cell's raw bytes, or `None` for NULL. sqlx's own test for NULL is also true for a zero date.
#[inline]
pub fn cell(row: &MySqlRow, index: usize) -> Option<&[u8]> {
    <&[u8] as Decode<MySql>>::decode(row.try_get_raw(index).ok()?).ok()
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.level, self.number, self.message)
    }
}
