//! Writes the DDL for one schema.

use std::collections::BTreeMap;

use super::design::TableDesigner;
use super::dialect::DIALECT;
use super::literal::quote;
use super::types::NAME_BYTES;
use super::version::Version;
use crate::connector::ForeignKey;
use crate::connector::model::{Design, NameLimit, Namespace, NativeSchema, SchemaWriter, TableModel};
use crate::error::Result;

pub const NAME_LIMIT: NameLimit = NameLimit::Bytes(NAME_BYTES);

/// One transaction has a lock for each table, index and type that it drops, and the server has room for only so many.
const TABLES_IN_ONE_DROP: usize = 200;

/// What the statements of a table or an index may have, and the first version that takes it.
const NEWER_CLAUSES: [(&str, u32); 4] =
    [(" GENERATED ALWAYS AS (", 12), (" SET COMPRESSION ", 14), (" NULLS NOT DISTINCT", 15), (") VIRTUAL", 18)];

pub struct Writer {
    pub schema: String,
    pub version: Version,
    /// Tables, indexes and types share their names.
    pub taken_names: Vec<String>,
    /// The labels of each enum type in the schema.
    pub enums: BTreeMap<String, Vec<String>>,
}

impl SchemaWriter for Writer {
    fn takes_tables_of(&self, source: &NativeSchema, _tables: &[TableModel]) -> bool {
        let required = source.objects.iter().filter(|object| object.is_required).flat_map(|object| &object.statements);
        let lacking: Vec<_> = NEWER_CLAUSES.iter().filter(|(_, since)| !self.version.is_at_least(*since)).collect();
        !required.into_iter().any(|sql| lacking.iter().any(|(clause, _)| sql.contains(clause)))
    }

    fn create_database(&self, _source: Option<&NativeSchema>) -> Result<String> {
        Ok(format!("CREATE SCHEMA {}", DIALECT.quote_name(&self.schema)))
    }

    fn design(&self, tables: &[TableModel], design: &mut Design) -> Result<()> {
        let taken = self.taken_names.iter().chain(self.enums.keys()).map(String::as_str);
        let mut names = Namespace::new(NAME_LIMIT, taken.chain(tables.iter().map(TableModel::name)));
        let mut enums = self.enums.clone();
        for table in tables {
            TableDesigner::new(table, self.version, &mut names, &mut enums, design).design();
        }
        Ok(())
    }

    fn drop_tables(&self, names: &[String], foreign_keys: &[ForeignKey]) -> Vec<String> {
        let between_drops = foreign_keys.iter().filter(|_| names.len() > TABLES_IN_ONE_DROP);
        let drop_tables = |names: &[String]| format!("DROP TABLE IF EXISTS {}", self.qualified(names));
        let keys = between_drops.filter_map(|key| self.detach_foreign_key(key)).map(|[drop, _]| drop);
        keys.chain(names.chunks(TABLES_IN_ONE_DROP).map(drop_tables)).collect()
    }

    fn empty_tables(&self, names: &[String]) -> Vec<String> {
        vec![format!("TRUNCATE {}", self.qualified(names))]
    }

    fn move_counter(&self, table: &str, column: &str, next: i128) -> Option<String> {
        let (table, column) = (quote(&self.qualified(&[table.to_owned()])), quote(column));
        Some(format!("SELECT setval(pg_get_serial_sequence({table}, {column}), {next}, false)"))
    }

    fn detach_foreign_key(&self, key: &ForeignKey) -> Option<[String; 2]> {
        let table = key.table.quoted(&DIALECT);
        let name = DIALECT.quote_name(key.name.as_ref()?);
        Some([
            format!("ALTER TABLE IF EXISTS {table} DROP CONSTRAINT IF EXISTS {name}"),
            format!("ALTER TABLE {table} ADD CONSTRAINT {name} {}", key.definition.as_ref()?),
        ])
    }
}

impl Writer {
    /// A name without its schema could find a table in an extension's schema.
    fn qualified(&self, names: &[String]) -> String {
        let schema = DIALECT.quote_name(&self.schema);
        names.iter().map(|name| format!("{schema}.{}", DIALECT.quote_name(name))).collect::<Vec<_>>().join(", ")
    }
}
