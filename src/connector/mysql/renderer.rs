//! MySQL's spelling of the SQL that xdb composes.

use std::sync::Arc;

use super::server::Server;
use super::{ddl, literal, types};
use crate::connector::{Capabilities, NewTable, SqlRenderer, Table, TablePath};
use crate::error::Result;
use crate::syntax::Dialect;
use crate::value::{Column, Value};

pub struct Renderer {
    pub dialect: Dialect,
    pub capabilities: &'static Capabilities,
    pub server: Arc<Server>,
}

impl SqlRenderer for Renderer {
    fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    fn capabilities(&self) -> &'static Capabilities {
        self.capabilities
    }

    fn literal(&self, value: Value<'_>, column: &Column) -> Result<String> {
        literal::literal(value, column, &self.dialect, &self.server.zones)
    }

    fn create_table(&self, table: &NewTable) -> Result<Vec<String>> {
        Ok(vec![ddl::create_table(table, &self.dialect, self.server.flavor.get().copied())])
    }

    fn column_type(&self, table: &NewTable, column: &Column) -> Result<String> {
        let mut wider = table.clone();
        wider.columns.push(column.clone());
        let declared =
            ddl::declared_types(&wider, &table.primary_key, &self.dialect, self.server.flavor.get().copied()).pop();
        Ok(format!("{} NULL", declared.unwrap_or_default()))
    }

    fn optimize(&self, table: &Table) -> Result<String> {
        Ok(format!("OPTIMIZE TABLE {}", table.path.quoted(&self.dialect)))
    }

    fn lock_clause(&self) -> &'static str {
        " FOR UPDATE"
    }

    fn clone_table(&self, table: &NewTable, model: &TablePath) -> Option<String> {
        let name = table.path.quoted(&self.dialect);
        Some(format!("CREATE TABLE {}{name} LIKE {}", table.guard(), model.quoted(&self.dialect)))
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        // Under MariaDB's EMPTY_STRING_IS_NULL, `''` is NULL.
        let text = if text == "''" { "X''" } else { text };
        Some(format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)"))
    }

    fn is_zero_date(&self, column: &str) -> Option<String> {
        let name = self.dialect.quote_name(column);
        Some(format!(
            "({name} IS NOT NULL AND TO_DAYS({name}) IS NULL OR DAYOFMONTH({name}) > DAYOFMONTH(LAST_DAY({name})))"
        ))
    }

    fn skip_foreign_key_checks(&self) -> Option<&'static str> {
        Some("SET foreign_key_checks = 0")
    }

    fn unreadable(&self, column: &Column) -> Option<String> {
        types::unreadable(column, &self.dialect.quote_name(&column.name))
    }
}
