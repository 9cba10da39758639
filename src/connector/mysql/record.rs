//! The rows that the server sends, before any decoding.

use std::str::FromStr;

use super::wire::Row;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// It takes any statement, in one round trip. But it rounds FLOAT.
    Text,
    /// The statement is prepared for this one use.
    Binary,
    /// The statement was prepared earlier, and is still on the server.
    Prepared,
}

/// A row of a small result in the text protocol.
pub struct Record(Row);

/// A row of `SHOW WARNINGS`.
#[derive(Clone)]
pub struct Warning {
    pub level: String,
    pub number: u16,
    pub message: String,
}

impl Record {
    pub fn new(row: &Row) -> Self {
        Self(row.clone())
    }

    /// Returns `None` for NULL, and for a column that this server does not have.
    pub fn get(&self, column: &str) -> Option<String> {
        let index = self.0.fields.iter().position(|other| other.name.eq_ignore_ascii_case(column))?;
        self.at(index)
    }

    pub fn at(&self, index: usize) -> Option<String> {
        self.0.cell(index).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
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

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.level, self.number, self.message)
    }
}
