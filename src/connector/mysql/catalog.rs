//! Describes tables through `SHOW`. Unlike information_schema, it finds a name as a query would, temporary tables too.

use std::collections::BTreeMap;

use super::definition::TableDefinition;
use super::dialect::DRIVER_NAME;
use super::engine::StorageEngine;
use super::failure::{UNKNOWN_DATABASE, UNKNOWN_SYSTEM_TABLE, UNKNOWN_TABLE};
use super::record::Record;
use super::session::{Purpose, Session};
use super::types;
use crate::connector::{Table, TableColumn, TableDefaults, TableKind, TablePath, Write};
use crate::error::{Error, Result};
use crate::value::{Column, JsonStore, NativeType};

/// These engines keep their rows in other tables or on other servers.
pub const FOREIGN_ENGINES: [&str; 5] = ["FEDERATED", "SPIDER", "CONNECT", "MRG_MYISAM", "SPHINX"];

pub struct FoundTable {
    pub table: Table,
    /// The name of its storage engine, in capitals.
    pub engine: String,
    pub definition: TableDefinition,
}

impl Session {
    pub async fn list_tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        self.apply_settings(Purpose::Internal).await?;
        let from =
            database.map(|name| format!(" FROM {}", self.current_dialect().quote_name(name))).unwrap_or_default();
        let kind = |record: &Record| match record.text("Table_type") {
            kind if kind.contains("VIEW") => TableKind::View,
            kind if kind.contains("TEMPORARY") => TableKind::Temporary,
            _ => TableKind::Table,
        };
        let records = self.client.query(&format!("SHOW FULL TABLES{from}")).await?;
        Ok(records.iter().filter_map(|record| Some((record.at(0)?, kind(record)))).collect())
    }

    /// `ARCHIVE` calls this several times for each chunk, so it takes one round trip.
    pub async fn find_table(&mut self, path: &TablePath) -> Result<Option<FoundTable>> {
        self.apply_settings(Purpose::Internal).await?;
        let database = match &path.database {
            Some(database) => database.clone(),
            None => self.selected_database().await?.ok_or_else(|| {
                Error::failed(format_args!("cannot look for the table {path}: no database is in use"))
                    .with_hint("name the table as link.database.table, or run USE link.database")
            })?,
        };
        let dialect = self.current_dialect();
        let schema = dialect.quote_text(&database);
        let name = dialect.quote_text(&path.name);
        let path = TablePath { database: Some(database), name: path.name.clone() };
        let quoted = path.quoted(&dialect);
        let sql = format!(
            "SHOW FULL COLUMNS FROM {quoted}; SHOW INDEX FROM {quoted}; \
             SELECT TABLE_TYPE, ENGINE, TABLE_ROWS FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {name}; \
             SELECT ENGINE FROM information_schema.ENGINES WHERE TRANSACTIONS = 'YES'; SHOW CREATE TABLE {quoted}"
        );
        let mut results = Vec::new();
        match self.client.query_into(&sql, &mut results).await {
            Err(failure) if failure.has_number(&[UNKNOWN_TABLE, UNKNOWN_DATABASE, UNKNOWN_SYSTEM_TABLE]) => {
                return Ok(None);
            }
            // An account may be refused just the last statement.
            Err(failure) if failure.is_refusal() && matches!(&results[..], [_, _, _, _]) => results.push(Vec::new()),
            outcome => outcome?,
        }
        let [columns, indexes, status, transactional, created] = &results[..] else {
            return Err(Error::failed(format_args!(
                "cannot read the columns and keys of {path}: the server's reply is incomplete"
            )));
        };
        let definition = definition_in(created);
        let temporary = definition.is_temporary();
        // information_schema would describe the ordinary table that a temporary one hides.
        let status = if temporary { None } else { status.first() };
        let engine = status.map_or_else(|| definition.engine(), |status| status.text("ENGINE")).to_uppercase();
        let kind = match status {
            _ if temporary => TableKind::Temporary,
            Some(status) if status.text("TABLE_TYPE").contains("VIEW") => TableKind::View,
            _ if FOREIGN_ENGINES.contains(&engine.as_str()) => TableKind::Foreign,
            _ => TableKind::Table,
        };
        let columns: Vec<TableColumn> = columns.iter().map(|record| column(record, &definition)).collect();
        let (primary_key, unique_keys) = keys(indexes, &columns);
        let has_transactions =
            |engine: &str| transactional.iter().any(|record| record.text("ENGINE").eq_ignore_ascii_case(engine));
        let transactional = match kind {
            TableKind::View => self.engines_under_view(&path).await?.iter().all(|engine| has_transactions(engine)),
            _ => has_transactions(&engine),
        };
        let estimated_rows = status.and_then(|status| status.number("TABLE_ROWS"));
        self.engines.insert(path.clone(), StorageEngine::named(&engine));
        self.methods.suits_table.remove(&path);
        let table = Table {
            path,
            kind,
            columns,
            primary_key,
            partition_key_len: 0,
            unique_keys,
            has_inheritance_children: false,
            transactional,
            estimated_rows,
        };
        Ok(Some(FoundTable { table, engine, definition }))
    }

    /// This asks the server only about a table that the connection has not yet described.
    pub async fn known_engine(&mut self, table: &Table) -> Result<StorageEngine> {
        match self.engines.get(&table.path) {
            Some(engine) => Ok(*engine),
            None => Ok(StorageEngine::named(&self.storage(table).await?.0)),
        }
    }

    pub async fn find_table_defaults(&mut self, path: &TablePath) -> Result<TableDefaults> {
        self.apply_settings(Purpose::Internal).await?;
        let dialect = self.current_dialect();
        let database = path.database.as_ref().map_or("DATABASE()".to_owned(), |name| dialect.quote_text(name));
        let sql = format!(
            "SELECT DEFAULT_COLLATION_NAME, @@default_storage_engine FROM information_schema.SCHEMATA \
             WHERE SCHEMA_NAME = {database}"
        );
        let records = self.client.query_if_allowed(&sql).await?;
        let found = records.first().map(|record| TableDefaults { collation: record.at(0), engine: record.at(1) });
        Ok(found.unwrap_or_default())
    }

    /// MySQL shows triggers only to an account with the TRIGGER privilege.
    pub async fn find_triggers(&mut self, write: &Write) -> Result<Vec<String>> {
        self.apply_settings(Purpose::Internal).await?;
        let dialect = self.current_dialect();
        let path = &write.table.path;
        let sql = format!(
            "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} \
             AND EVENT_OBJECT_TABLE = {} AND EVENT_MANIPULATION IN ({}) ORDER BY 1",
            dialect.quote_text(path.database.as_deref().unwrap_or_default()),
            dialect.quote_text(&path.name),
            if write.may_update() { "'INSERT', 'UPDATE'" } else { "'INSERT'" },
        );
        Ok(self.client.query_if_allowed(&sql).await?.iter().filter_map(|record| record.at(0)).collect())
    }

    /// An ordinary account can see no version of a table, but it can see how often the server has emptied any.
    pub async fn count_table_resets(&mut self) -> Result<Option<String>> {
        self.apply_settings(Purpose::Internal).await?;
        let sql = "SHOW GLOBAL STATUS WHERE Variable_name IN \
                   ('Com_truncate', 'Com_create_table', 'Com_rename_table', 'Com_alter_table')";
        let counts: Vec<_> =
            self.client.query_if_allowed(sql).await?.iter().filter_map(|record| record.at(1)).collect();
        Ok(Some(counts.join(" ")))
    }

    /// The definition is empty for a missing table, and for an account that may read only some columns or may not see
    /// a view's text.
    pub async fn definition(&mut self, path: &TablePath) -> Result<TableDefinition> {
        let sql = format!("SHOW CREATE TABLE {}", path.quoted(&self.current_dialect()));
        Ok(definition_in(&self.client.query_if_allowed(&sql).await?))
    }

    /// Returns the table's engine and definition as they are now. Both are empty if it has gone.
    pub async fn storage(&mut self, table: &Table) -> Result<(String, TableDefinition)> {
        Ok(self.find_table(&table.path).await?.map(|found| (found.engine, found.definition)).unwrap_or_default())
    }
}

fn definition_in(records: &[Record]) -> TableDefinition {
    TableDefinition(records.first().and_then(|record| record.at(1)).unwrap_or_default())
}

fn column(record: &Record, definition: &TableDefinition) -> TableColumn {
    let name = record.text("Field");
    let extra = record.text("Extra");
    let mut declared = record.text("Type");
    let mut collation = record.get("Collation");
    let json = if declared == "json" { JsonStore::TreeOfDoubles } else { JsonStore::Text };
    if declared == "longtext" && collation.as_deref() == Some("utf8mb4_bin") && definition.has_json_check(&name) {
        declared = "json".to_owned();
        collation = None;
    }
    let ty = types::parse(&declared, collation.as_deref());
    let native = Some(NativeType { driver: DRIVER_NAME, name: types::with_collation(declared, collation.as_deref()) });
    TableColumn {
        column: Column { native, json, nullable: record.text("Null") == "YES", ..Column::new(name, ty) },
        default: record.get("Default"),
        // DEFAULT_GENERATED only says that the default is an expression.
        generated: extra.contains(" GENERATED") && !extra.contains("DEFAULT_GENERATED"),
        invisible: extra.contains("INVISIBLE"),
        auto_numbered: extra.contains("auto_increment"),
        per_partition: false,
    }
}

/// Returns the primary key, and the other unique keys that are made of whole columns.
fn keys(indexes: &[Record], columns: &[TableColumn]) -> (Vec<usize>, Vec<Vec<usize>>) {
    let mut keys: BTreeMap<String, Vec<Option<usize>>> = BTreeMap::new();
    for part in indexes.iter().filter(|part| !part.flag("Non_unique")) {
        let key = part.text("Key_name");
        let name = part.get("Column_name");
        // A column is unique if its prefix is, and a primary key is all that some tables can be ordered by.
        let whole = key == "PRIMARY" || part.get("Sub_part").is_none();
        let index = columns.iter().position(|column| Some(&column.column.name) == name.as_ref());
        keys.entry(key).or_default().push(if whole { index } else { None });
    }
    let complete = |parts: Vec<Option<usize>>| parts.into_iter().collect::<Option<Vec<usize>>>();
    (keys.remove("PRIMARY").and_then(complete).unwrap_or_default(), keys.into_values().filter_map(complete).collect())
}
