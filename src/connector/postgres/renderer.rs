//! PostgreSQL's spelling of the SQL that xdb composes.

use super::{create, literal};
use crate::connector::{Capabilities, NewTable, SqlRenderer, Table, TablePath};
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
        literal::literal(value, column)
    }

    fn create_table(&self, table: &NewTable) -> Result<Vec<String>> {
        Ok(vec![create::statement(table)?])
    }

    fn column_type(&self, _table: &NewTable, column: &Column) -> Result<String> {
        Ok(create::portable_type(column))
    }

    fn optimize(&self, table: &Table) -> Result<String> {
        Ok(format!("VACUUM (ANALYZE) {}", table.path.quoted(&self.dialect)))
    }

    fn lock_clause(&self) -> &'static str {
        " FOR UPDATE"
    }

    fn seeks_by_row_comparison(&self) -> bool {
        true
    }

    fn clone_table(&self, table: &NewTable, model: &TablePath) -> Option<String> {
        Some(create::like(table, model))
    }

    fn without_children(&self, table: &TablePath) -> String {
        format!("ONLY {}", table.quoted(&self.dialect))
    }

    fn defer_checks(&self) -> Option<&'static str> {
        Some("SET CONSTRAINTS ALL DEFERRED")
    }

    fn char_length(&self, column: &str) -> String {
        format!("char_length({}::text)", self.dialect.quote_name(column))
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        Some(format!("CAST({text} AS text) COLLATE \"C\""))
    }
}
