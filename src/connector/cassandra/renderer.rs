//! Cassandra's spelling of the SQL that xdb composes.

use super::{create, literal};
use crate::connector::{Capabilities, NewTable, SqlRenderer, Table, TablePath};
use crate::error::{Error, Result};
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
        literal::of_value(value, column)
    }

    fn create_table(&self, table: &NewTable) -> Result<Vec<String>> {
        create::statements(table)
    }

    fn column_type(&self, _table: &NewTable, column: &Column) -> Result<String> {
        create::column_type(column)
    }

    fn optimize(&self, table: &Table) -> Result<String> {
        let reason = "Cassandra reclaims space by compaction, which CQL cannot start";
        Err(Error::failed(format_args!("cannot optimize {}: {reason}", table.path))
            .with_hint("compaction runs by itself; to start it now, run nodetool garbagecollect or nodetool compact"))
    }

    fn lock_clause(&self) -> &'static str {
        ""
    }

    fn empty_table(&self, table: &Table) -> String {
        format!("TRUNCATE {}", table.path.quoted(&self.dialect))
    }

    fn filter_any_column(&self, query: &str, condition: &str) -> String {
        format!("{query} WHERE {condition}\nALLOW FILTERING")
    }

    fn await_table(&self, _table: &TablePath) -> Option<String> {
        None
    }
}
