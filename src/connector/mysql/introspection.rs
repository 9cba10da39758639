//! Indexes, foreign keys, triggers and sizes.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::dialect::CATALOG_DIALECT;
use super::record::Record;
use super::session::{Purpose, Session};
use crate::connector::{
    ForeignKey, Index, IndexKind, Introspection, ReferentialAction, ServerInfo, Table, TableKind, TablePath,
    TableSchema, TableSize, Trigger,
};
use crate::error::Result;
use crate::syntax::{TokenList, Tokens};

#[async_trait]
impl Introspection for Session {
    async fn table_schema(&mut self, table: &Table) -> Result<TableSchema> {
        let mut schema = TableSchema::default();
        if table.kind == TableKind::View {
            return Ok(schema);
        }
        self.apply_settings(Purpose::Internal).await?;
        let path = &table.path;
        let sql = format!("SHOW INDEX FROM {}", path.quoted(&self.current_dialect()));
        schema.indexes = indexes(&self.client.query(&sql).await?);
        // information_schema would describe the ordinary table that a temporary one hides.
        if table.kind == TableKind::Temporary {
            return Ok(schema);
        }
        // On MariaDB, `REFERENTIAL_CONSTRAINTS` leaves out the tables that the account may only read.
        let definition = self.definition(path).await?.0;
        if definition.is_empty() {
            schema.notices.push("foreign keys are not shown: this account may read only some columns".to_owned());
        }
        schema.foreign_keys = foreign_keys(&definition, path);
        schema.referenced_by = self.foreign_keys_to(path).await?;
        schema.triggers = self.triggers_on(path).await?;
        if schema.triggers.is_empty() && !self.has_trigger_privilege(path).await? {
            schema.notices.push("triggers may be hidden: this account lacks the TRIGGER privilege".to_owned());
        }
        Ok(schema)
    }

    async fn indexes(&mut self, database: Option<&str>) -> Result<Vec<Index>> {
        self.apply_settings(Purpose::Internal).await?;
        let sql = format!(
            "SELECT * FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = {} ORDER BY SEQ_IN_INDEX",
            self.database_expression(database)
        );
        Ok(indexes(&self.client.query(&sql).await?))
    }

    async fn table_sizes(&mut self, database: Option<&str>, tables: &[String]) -> Result<Vec<TableSize>> {
        self.apply_settings(Purpose::Internal).await?;
        let dialect = self.current_dialect();
        let names: Vec<_> = tables.iter().map(|name| dialect.quote_text(name)).collect();
        let sql = format!(
            "SELECT TABLE_NAME, TABLE_ROWS, DATA_LENGTH, INDEX_LENGTH FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA = {} AND TABLE_NAME IN ({})",
            self.database_expression(database),
            names.join(", ")
        );
        let size = |record: &Record| TableSize {
            table: record.text("TABLE_NAME"),
            estimated_rows: record.number("TABLE_ROWS"),
            data_bytes: record.number("DATA_LENGTH"),
            index_bytes: record.number("INDEX_LENGTH"),
        };
        Ok(self.client.query(&sql).await?.iter().map(size).collect())
    }

    async fn server_info(&mut self) -> Result<ServerInfo> {
        self.apply_settings(Purpose::Internal).await?;
        let record = self.client.query_row("SELECT VERSION(), CURRENT_USER()").await?;
        Ok(ServerInfo { version: record.at(0).unwrap_or_default(), user: record.at(1) })
    }
}

impl Session {
    fn database_expression(&self, database: Option<&str>) -> String {
        database.map_or_else(|| "DATABASE()".to_owned(), |name| self.current_dialect().quote_text(name))
    }

    async fn foreign_keys_to(&mut self, parent: &TablePath) -> Result<Vec<ForeignKey>> {
        let database = self.database_expression(parent.database.as_deref());
        let mut sql = format!(
            "SELECT DISTINCT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME FROM information_schema.KEY_COLUMN_USAGE \
             WHERE REFERENCED_TABLE_SCHEMA = {database} AND REFERENCED_TABLE_NAME = {}",
            self.current_dialect().quote_text(&parent.name)
        );
        // Without a data dictionary, the server would open every table that it has.
        if !self.flavor.is_mysql_since(8, 0) {
            sql += &format!(" AND TABLE_SCHEMA = {database}");
        }
        let mut keys = Vec::new();
        for constraint in self.client.query(&format!("{sql} ORDER BY 1, 2, 3")).await? {
            let child = TablePath { database: constraint.get("TABLE_SCHEMA"), name: constraint.text("TABLE_NAME") };
            let name = constraint.get("CONSTRAINT_NAME");
            let definition = self.definition(&child).await?.0;
            keys.extend(foreign_keys(&definition, &child).into_iter().find(|key| key.name == name));
        }
        Ok(keys)
    }

    async fn triggers_on(&mut self, path: &TablePath) -> Result<Vec<Trigger>> {
        let sql = format!(
            "SELECT TRIGGER_NAME, ACTION_TIMING, EVENT_MANIPULATION FROM information_schema.TRIGGERS \
             WHERE EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {} ORDER BY 1",
            self.database_expression(path.database.as_deref()),
            self.current_dialect().quote_text(&path.name)
        );
        let trigger = |record: &Record| Trigger {
            name: record.text("TRIGGER_NAME"),
            summary: format!("{} {}", record.text("ACTION_TIMING"), record.text("EVENT_MANIPULATION")),
            is_enabled: true,
        };
        Ok(self.client.query_if_allowed(&sql).await?.iter().map(trigger).collect())
    }

    async fn has_trigger_privilege(&mut self, path: &TablePath) -> Result<bool> {
        let held = self.client.query_if_allowed("SHOW GRANTS").await?;
        let database = path.database.as_deref().unwrap_or_default();
        Ok(held.iter().filter_map(|grant| grant.at(0)).any(|grant| grants(&grant, &["TRIGGER"], database, &path.name)))
    }
}

/// Reads the rows of `SHOW INDEX` or of `STATISTICS`, which name some of their columns differently.
fn indexes(parts: &[Record]) -> Vec<Index> {
    let mut indexes = BTreeMap::new();
    for part in parts {
        let either = |shown: &str, listed: &str| part.get(shown).or_else(|| part.get(listed)).unwrap_or_default();
        let table = either("Table", "TABLE_NAME");
        let name = either("Key_name", "INDEX_NAME");
        let kind = if name == "PRIMARY" {
            IndexKind::Primary
        } else if part.flag("Non_unique") {
            IndexKind::Plain
        } else {
            IndexKind::Unique
        };
        let index = indexes.entry((table.clone(), name.clone())).or_insert_with(|| Index {
            method: part.get("Index_type").filter(|method| method != "BTREE"),
            is_usable: either("Visible", "IS_VISIBLE") != "NO" && part.text("Ignored") != "YES",
            ..Index::new(&table, Some(name), kind, Vec::new())
        });
        let mut text = part.get("Column_name").unwrap_or_else(|| part.text("Expression"));
        if let Some(length) = part.get("Sub_part")
            && part.text("Index_type") != "SPATIAL"
        {
            text += &format!("({length})");
        }
        if part.text("Collation") == "D" {
            text += " DESC";
        }
        index.parts.push(text);
    }
    indexes.into_values().collect()
}

/// Reads the text of `SHOW CREATE TABLE`.
pub fn foreign_keys(definition: &str, table: &TablePath) -> Vec<ForeignKey> {
    let list = TokenList::new(definition, &CATALOG_DIALECT);
    let tokens = list.tokens();
    let Some(open) = (0..tokens.len()).find(|&at| tokens.is_symbol(at, b'(')) else { return Vec::new() };
    let close = tokens.closing(open).unwrap_or(tokens.len());
    let elements = tokens.split(open + 1..close, |at| tokens.is_symbol(at, b','));
    elements.into_iter().filter_map(|element| foreign_key(tokens.slice(element), table)).collect()
}

/// Reads `CONSTRAINT name FOREIGN KEY (columns) REFERENCES [database.]table (columns) [ON DELETE …] [ON UPDATE …]`.
pub fn foreign_key(tokens: Tokens<'_>, table: &TablePath) -> Option<ForeignKey> {
    if !tokens.is(0, "CONSTRAINT") || !tokens.are(2, &["FOREIGN", "KEY"]) {
        return None;
    }
    let name_at = |at: usize| tokens.identifier(at).map(|name| name.text);
    let names_in = |open: usize| Some((open..tokens.closing(open)?).filter_map(name_at).collect::<Vec<_>>());
    let action = |event: &str| match (0..tokens.len()).find(|&at| tokens.are(at, &["ON", event])) {
        Some(at) => ReferentialAction::parse(tokens.source(at + 2..tokens.len())),
        None => ReferentialAction::NoAction,
    };
    let parent_start = tokens.closing(4)? + 2;
    let parent_end = tokens.name_end(parent_start);
    let database = if parent_end > parent_start + 1 { name_at(parent_start) } else { table.database.clone() };
    Some(ForeignKey {
        name: name_at(1),
        table: table.clone(),
        columns: names_in(4)?,
        parent: TablePath { database, name: name_at(parent_end - 1)? },
        parent_columns: names_in(parent_end)?,
        on_delete: action("DELETE"),
        on_update: action("UPDATE"),
        is_validated: true,
        definition: None,
    })
}

/// Whether a row of `SHOW GRANTS` gives one of these privileges. A grant on a pattern of databases does not count.
pub fn grants(grant: &str, privileges: &[&str], database: &str, table: &str) -> bool {
    let list = TokenList::new(grant, &CATALOG_DIALECT);
    let tokens = list.tokens();
    let Some(on) = (0..tokens.len()).find(|&at| tokens.is(at, "ON")) else { return false };
    let covers = |at: usize, name: &str| {
        tokens.is_symbol(at, b'*') || tokens.identifier(at).is_some_and(|found| found.text.replace("\\_", "_") == name)
    };
    tokens.is(0, "GRANT")
        && (tokens.slice(0..on).has_any(privileges) || tokens.is(1, "ALL"))
        && covers(on + 1, database)
        && covers(on + 3, table)
}
