//! Indexes, foreign keys, triggers and sizes.

use async_trait::async_trait;

use super::catalog;
use super::connection::SqliteConnection;
use super::db::Db;
use super::dialect::{DIALECT, database_of};
use crate::connector::{
    ForeignKey, Index, IndexKind, Introspection, ReferentialAction, ServerInfo, Table, TableKind, TablePath,
    TableSchema, TableSize, Trigger,
};
use crate::error::Result;
use crate::syntax::TokenList;

#[async_trait]
impl Introspection for SqliteConnection {
    async fn table_schema(&mut self, table: &Table) -> Result<TableSchema> {
        let table = table.clone();
        self.worker.call(move |db| table_schema(db, &table)).await
    }

    async fn indexes(&mut self, database: Option<&str>) -> Result<Vec<Index>> {
        let database = database.unwrap_or("main").to_owned();
        let list = move |db: &Db| -> Result<Vec<Index>> {
            let mut all = Vec::new();
            for table in stored_tables(db, &database)? {
                all.extend(indexes(db, &table)?);
            }
            Ok(all)
        };
        self.worker.call(list).await
    }

    async fn table_sizes(&mut self, database: Option<&str>, tables: &[String]) -> Result<Vec<TableSize>> {
        let database = database.unwrap_or("main").to_owned();
        let wanted = tables.to_vec();
        let list = move |db: &Db| -> Result<Vec<TableSize>> {
            let tables = stored_tables(db, &database)?;
            tables.iter().filter(|table| wanted.contains(&table.name)).map(|table| size(db, table)).collect()
        };
        self.worker.call(list).await
    }

    async fn server_info(&mut self) -> Result<ServerInfo> {
        Ok(ServerInfo { version: rusqlite::version().to_owned(), user: None })
    }
}

/// Lists the tables that are neither views nor virtual.
pub fn stored_tables(db: &Db, database: &str) -> Result<Vec<TablePath>> {
    let mut tables = catalog::tables(db, database)?;
    tables.retain(|(_, kind)| matches!(kind, TableKind::Table | TableKind::Temporary));
    Ok(tables.into_iter().map(|(name, _)| TablePath { database: Some(database.to_owned()), name }).collect())
}

fn table_schema(db: &Db, table: &Table) -> Result<TableSchema> {
    let path = &table.path;
    let mut indexes = indexes(db, path)?;
    // A key that is an alias of the rowid has no index.
    if !table.primary_key.is_empty() && indexes.iter().all(|index| index.kind != IndexKind::Primary) {
        indexes.push(Index::new(&path.name, None, IndexKind::Primary, primary_key(db, path)?));
    }
    let mut referenced_by = Vec::new();
    for child in stored_tables(db, database_of(path))? {
        referenced_by.extend(foreign_keys(db, &child)?);
    }
    referenced_by.retain(|key| key.parent.name.eq_ignore_ascii_case(&path.name));
    Ok(TableSchema {
        partition_of: None,
        indexes,
        foreign_keys: foreign_keys(db, path)?,
        referenced_by,
        triggers: triggers(db, path)?,
        notices: Vec::new(),
    })
}

fn primary_key(db: &Db, table: &TablePath) -> Result<Vec<String>> {
    db.query_column("SELECT name FROM pragma_table_info(?, ?) WHERE pk ORDER BY pk", &[&table.name, database_of(table)])
}

pub fn indexes(db: &Db, table: &TablePath) -> Result<Vec<Index>> {
    let database = database_of(table);
    let sql = format!(
        r#"SELECT i.name, i.origin = 'pk', i."unique", s.sql FROM pragma_index_list(?, ?) i
           LEFT JOIN {}.sqlite_schema s ON s.type = 'index' AND s.name = i.name"#,
        DIALECT.quote_name(database)
    );
    let mut indexes = Vec::new();
    for (name, is_primary, is_unique, definition) in
        db.query::<(String, bool, bool, Option<String>)>(&sql, &[&table.name, database])?
    {
        let kind = if is_primary {
            IndexKind::Primary
        } else if is_unique {
            IndexKind::Unique
        } else {
            IndexKind::Plain
        };
        let mut index = Index::new(&table.name, Some(name.clone()), kind, Vec::new());
        if let Some(definition) = definition {
            read_index_definition(&definition, &mut index);
        } else {
            let sql = r#"SELECT name || iif("desc", ' DESC', '') FROM pragma_index_xinfo(?, ?) WHERE key"#;
            index.parts = db.query_column(sql, &[&name, database])?;
        }
        indexes.push(index);
    }
    Ok(indexes)
}

/// Only the text of `CREATE INDEX` has an index's expressions and its condition.
fn read_index_definition(definition: &str, index: &mut Index) {
    let list = TokenList::new(definition, &DIALECT);
    let tokens = list.tokens();
    let Some(open) = (0..tokens.len()).find(|&at| tokens.is_symbol(at, b'(')) else { return };
    let Some(close) = tokens.closing(open) else { return };
    let parts = tokens.split(open + 1..close, |at| tokens.is_symbol(at, b','));
    index.parts = parts.into_iter().map(|part| tokens.source(part).to_owned()).collect();
    if tokens.is(close + 1, "WHERE") {
        index.condition = Some(tokens.source(close + 2..tokens.len()).to_owned());
    }
}

pub fn foreign_keys(db: &Db, table: &TablePath) -> Result<Vec<ForeignKey>> {
    let sql = r#"SELECT seq = 0, "table", "from", "to", on_delete, on_update FROM pragma_foreign_key_list(?, ?)
        ORDER BY id DESC, seq"#;
    let mut keys = Vec::new();
    for (starts_key, parent, column, parent_column, on_delete, on_update) in
        db.query::<(bool, String, String, Option<String>, String, String)>(sql, &[&table.name, database_of(table)])?
    {
        if starts_key {
            let parent = TablePath { database: table.database.clone(), name: parent };
            keys.push(ForeignKey {
                name: None,
                table: table.clone(),
                columns: Vec::new(),
                // A key that names no columns of its parent refers to the primary key.
                parent_columns: if parent_column.is_none() { primary_key(db, &parent)? } else { Vec::new() },
                parent,
                on_delete: ReferentialAction::parse(&on_delete),
                on_update: ReferentialAction::parse(&on_update),
                is_validated: true,
                definition: None,
            });
        }
        if let Some(key) = keys.last_mut() {
            key.columns.push(column);
            key.parent_columns.extend(parent_column);
        }
    }
    Ok(keys)
}

/// A temporary trigger may be on a table of any database.
fn triggers(db: &Db, table: &TablePath) -> Result<Vec<Trigger>> {
    let sql = format!(
        "SELECT name, sql FROM (SELECT * FROM {}.sqlite_schema UNION SELECT * FROM temp.sqlite_schema)
         WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY name",
        DIALECT.quote_name(database_of(table))
    );
    let trigger = |(name, text): (String, String)| Trigger { name, summary: trigger_summary(&text), is_enabled: true };
    Ok(db.query(&sql, &[&table.name])?.into_iter().map(trigger).collect())
}

/// SQLite stores `CREATE TRIGGER name`, whatever else the user wrote before the name. The event follows, up to `ON`.
fn trigger_summary(definition: &str) -> String {
    let list = TokenList::new(definition, &DIALECT);
    let tokens = list.tokens();
    let end = (3..tokens.len()).find(|&at| tokens.is(at, "ON")).unwrap_or(tokens.len());
    tokens.source(3..end).to_owned()
}

/// `dbstat` reads every page of the table and of its indexes.
fn size(db: &Db, table: &TablePath) -> Result<TableSize> {
    let database = database_of(table);
    let bytes_of = |name: &str| -> Result<u64> {
        let sql = "SELECT pgsize FROM dbstat(?, 1) WHERE name = ?";
        Ok(db.query_column::<i64>(sql, &[database, name])?.pop().unwrap_or(0).unsigned_abs())
    };
    let indexes: Vec<String> = db.query_column("SELECT name FROM pragma_index_list(?, ?)", &[&table.name, database])?;
    Ok(TableSize {
        table: table.name.clone(),
        estimated_rows: catalog::estimated_rows(db, database, &table.name),
        data_bytes: Some(bytes_of(&table.name)?),
        index_bytes: Some(indexes.iter().map(|name| bytes_of(name)).sum::<Result<u64>>()?),
    })
}
