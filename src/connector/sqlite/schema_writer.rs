//! Writes the DDL for one database.

use super::design;
use super::dialect::DIALECT;
use crate::connector::ForeignKey;
use crate::connector::model::{
    Design, NameLimit, Namespace, NativeSchema, Phase, SchemaObject, SchemaWriter, TableModel,
};
use crate::error::{Error, Result};

pub struct Writer {
    /// Tables, views and indexes share their names.
    pub taken_names: Vec<String>,
}

impl SchemaWriter for Writer {
    fn create_database(&self, _source: Option<&NativeSchema>) -> Result<String> {
        Err(Error::failed("a SQLite link has no such database").with_hint("write link.main, or ATTACH the file first"))
    }

    fn design(&self, tables: &[TableModel], design: &mut Design) -> Result<()> {
        let taken = self.taken_names.iter().map(String::as_str).chain(tables.iter().map(TableModel::name));
        let mut names = Namespace::new(NameLimit::None, taken);
        for table in tables {
            design::table(table, &mut names, design);
        }
        Ok(())
    }

    fn drop_tables(&self, names: &[String], _foreign_keys: &[ForeignKey]) -> Vec<String> {
        names.iter().map(|name| format!("DROP TABLE IF EXISTS {}", DIALECT.quote_name(name))).collect()
    }

    fn move_counter(&self, table: &str, _column: &str, next: i128) -> Option<String> {
        Some(format!("UPDATE sqlite_sequence SET seq = {} WHERE name = {}", next - 1, DIALECT.quote_text(table)))
    }

    fn empty_tables(&self, names: &[String]) -> Vec<String> {
        names.iter().map(|name| format!("DELETE FROM {}", DIALECT.quote_name(name))).collect()
    }
}

/// Makes an `AUTOINCREMENT` go on after `last`. It goes on after a higher id in the table by itself.
pub fn set_counter(table: &str, last: i128) -> SchemaObject {
    let name = DIALECT.quote_text(table);
    let clear = format!("DELETE FROM sqlite_sequence WHERE name = {name}");
    let mut object = SchemaObject::new(Phase::Statistics, "counter", table, clear).on(table);
    object.statements.push(format!("INSERT INTO sqlite_sequence VALUES ({name}, {last})"));
    object
}

pub fn analyze(table: &str) -> SchemaObject {
    SchemaObject::new(Phase::Statistics, "statistics", table, format!("ANALYZE {}", DIALECT.quote_name(table)))
        .on(table)
}
