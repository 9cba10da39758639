//! SQLite's spelling of the SQL that xdb composes.

use super::dialect::database_of;
use super::sql;
use crate::connector::{Capabilities, NewTable, SqlRenderer, Table};
use crate::error::Result;
use crate::syntax::Dialect;
use crate::value::{Column, Value};

pub struct Renderer {
    pub dialect: Dialect,
    pub capabilities: &'static Capabilities,
}

impl SqlRenderer for Renderer {
    fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    fn capabilities(&self) -> &'static Capabilities {
        self.capabilities
    }

    fn literal(&self, value: Value<'_>, column: &Column) -> Result<String> {
        sql::literal(value, column)
    }

    fn create_table(&self, table: &NewTable) -> Result<Vec<String>> {
        Ok(vec![sql::create_table(table)])
    }

    fn column_type(&self, _table: &NewTable, column: &Column) -> Result<String> {
        Ok(super::types::declaration(column))
    }

    fn optimize(&self, table: &Table) -> Result<String> {
        Ok(format!("VACUUM {}", self.dialect.quote_name(database_of(&table.path))))
    }

    fn lock_clause(&self) -> &'static str {
        ""
    }

    fn seeks_by_row_comparison(&self) -> bool {
        true
    }

    /// There is no round trip to save.
    fn batches(&self, statements: Vec<String>) -> Vec<String> {
        statements
    }

    fn char_length(&self, column: &str) -> String {
        format!("length({})", self.dialect.quote_name(column))
    }

    fn skip_foreign_key_checks(&self) -> Option<&'static str> {
        Some("PRAGMA foreign_keys = OFF")
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        Some(format!("{text} COLLATE BINARY"))
    }
}
