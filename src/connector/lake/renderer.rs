//! The SQL that xdb composes for a Parquet link, which `statement` reads.

use super::column_type::ColumnType;
use super::{DIALECT, DRIVER};
use crate::connector::{Capabilities, NewTable, SqlRenderer, Table, TablePath};
use crate::error::Result;
use crate::syntax::Dialect;
use crate::value::{Column, Value};

pub struct Renderer;

impl SqlRenderer for Renderer {
    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    fn capabilities(&self) -> &'static Capabilities {
        &DRIVER.capabilities
    }

    fn literal(&self, value: Value<'_>, _column: &Column) -> Result<String> {
        Ok(match value {
            Value::Bool(_) | Value::Int(_) => value.to_text(),
            Value::Double(real) if real.is_finite() => format!("{real:e}"),
            Value::Bytes(bytes) | Value::Wire(bytes) => format!("X'{}'", hex::encode(bytes)),
            _ => DIALECT.quote_text(&value.to_text()),
        })
    }

    fn create_table(&self, table: &NewTable) -> Result<Vec<String>> {
        let define = |column: &Column| {
            let required = if column.nullable { "" } else { " NOT NULL" };
            format!("{} {}{required}", DIALECT.quote_name(&column.name), ColumnType::of(column).spell())
        };
        let mut items: Vec<_> = table.columns.iter().map(define).collect();
        if !table.primary_key.is_empty() {
            let names = table.primary_key.iter().map(|column| &table.columns[*column].name);
            items.push(format!("PRIMARY KEY ({})", DIALECT.quote_names(names)));
        }
        let options = table.table_options.as_ref().map(|options| format!(" {options}")).unwrap_or_default();
        Ok(vec![format!(
            "CREATE TABLE {}{} ({}){options}",
            table.guard(),
            table.path.quoted(&DIALECT),
            items.join(", ")
        )])
    }

    fn column_type(&self, _table: &NewTable, column: &Column) -> Result<String> {
        Ok(ColumnType::of(column).spell())
    }

    fn optimize(&self, table: &Table) -> Result<String> {
        Ok(format!("OPTIMIZE TABLE {}", table.path.quoted(&DIALECT)))
    }

    fn lock_clause(&self) -> &'static str {
        ""
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        Some(text.to_owned())
    }

    /// The padding is never stored.
    fn without_padding(&self, text: &str) -> String {
        text.to_owned()
    }

    fn await_table(&self, _table: &TablePath) -> Option<String> {
        None
    }
}
