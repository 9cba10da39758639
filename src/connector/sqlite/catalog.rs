//! Tables, their columns and their keys.

use super::db::Db;
use super::dialect::{DIALECT, database_of};
use super::{sql, types};
use crate::connector::{Table, TableColumn, TableKind, TablePath, Write};
use crate::error::{Error, Result};
use crate::value::Type;

/// Lists the databases in the order in which SQLite looks for a table.
pub fn databases(db: &Db) -> Result<Vec<String>> {
    db.query_column("SELECT name FROM pragma_database_list ORDER BY name <> 'temp', seq", &[])
}

/// Preparing a statement or listing tables uses the schema as it was last seen. Only a read notices that another
/// connection has changed it.
pub fn refresh(db: &Db) -> Result<()> {
    databases(db)?.iter().try_for_each(|database| {
        db.query_column::<i64>(&format!("SELECT 1 FROM {}.sqlite_schema LIMIT 0", DIALECT.quote_name(database)), &[])
            .map(drop)
    })
}

fn kind(database: &str, kind: &str) -> TableKind {
    match (database, kind) {
        (_, "view") => TableKind::View,
        (_, "virtual") => TableKind::Foreign,
        ("temp", _) => TableKind::Temporary,
        _ => TableKind::Table,
    }
}

pub fn tables(db: &Db, database: &str) -> Result<Vec<(String, TableKind)>> {
    refresh(db)?;
    let known = databases(db)?;
    if !known.iter().map(String::as_str).chain(["temp"]).any(|name| name.eq_ignore_ascii_case(database)) {
        return Err(Error::failed(format_args!("database {database} does not exist")).suggesting(database, known));
    }
    let sql = r"SELECT schema, name, type FROM pragma_table_list
        WHERE schema = ? COLLATE NOCASE AND type <> 'shadow' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name";
    let found = db.query::<(String, String, String)>(sql, &[database])?;
    Ok(found.into_iter().map(|(database, name, what)| (name, kind(&database, &what))).collect())
}

pub fn table(db: &Db, path: &TablePath) -> Result<Option<Table>> {
    refresh(db)?;
    let sql = "SELECT schema, name, type, wr, strict FROM pragma_table_list(?) ORDER BY schema <> 'temp'";
    let found = db.query::<(String, String, String, bool, bool)>(sql, &[&path.name])?;
    let wanted = |database: &str| path.database.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(database));
    let Some((database, name, what, without_rowid, strict)) = found.into_iter().find(|table| wanted(&table.0)) else {
        return Ok(None);
    };
    let mut table = Table {
        kind: kind(&database, &what),
        columns: Vec::new(),
        primary_key: Vec::new(),
        partition_key_len: 0,
        unique_keys: Vec::new(),
        has_inheritance_children: false,
        transactional: pragma::<String>(db, &database, "journal_mode")?.as_deref() != Some("off"),
        estimated_rows: estimated_rows(db, &database, &name),
        path: TablePath { database: Some(database.clone()), name: name.clone() },
    };
    add_columns(db, &mut table, &name, &database, strict)?;
    let key_has_index = add_keys(db, &mut table, &name, &database)?;
    if let [index] = table.primary_key[..]
        && !key_has_index
        && !without_rowid
    {
        let rowid = &mut table.columns[index];
        rowid.auto_numbered = true;
        rowid.column.nullable = false;
        rowid.column.ty = Type::BIGINT;
    }
    Ok(Some(table))
}

pub fn write_triggers(db: &Db, write: &Write) -> Result<Vec<String>> {
    let path = &write.table.path;
    let schema = DIALECT.quote_name(database_of(path));
    let sql = format!(
        "SELECT name, sql FROM (SELECT * FROM {schema}.sqlite_schema UNION SELECT * FROM temp.sqlite_schema)
         WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY name"
    );
    let fires = |text: &str| match sql::trigger_event(text) {
        Some("INSERT") => true,
        Some("UPDATE") => write.may_update(),
        _ => false,
    };
    let triggers = db.query::<(String, String)>(&sql, &[&path.name])?;
    Ok(triggers.into_iter().filter(|(_, text)| fires(text)).map(|(name, _)| name).collect())
}

pub fn pragma<T: rusqlite::types::FromSql>(db: &Db, database: &str, name: &str) -> Result<Option<T>> {
    Ok(db.query_column(&format!("PRAGMA {}.{name}", DIALECT.quote_name(database)), &[])?.pop())
}

fn add_columns(db: &Db, table: &mut Table, table_name: &str, database: &str, strict: bool) -> Result<()> {
    // Hidden columns of kind 1 are a virtual table's arguments, and hold no data. Kinds 2 and 3 are generated.
    let sql = r#"SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1"#;
    let mut key = Vec::new();
    for (name, declaration, not_null, default, key_position, hidden) in
        db.query::<(String, String, bool, Option<String>, i64, i64)>(sql, &[table_name, database])?
    {
        let mut column = types::dynamic_column(&name, Some(&declaration));
        column.nullable = !not_null;
        if strict {
            column.ty = types::strict_type(&declaration);
        }
        if key_position > 0 {
            key.push((key_position, table.columns.len()));
        }
        table.columns.push(TableColumn {
            column,
            default,
            generated: hidden > 1,
            invisible: false,
            auto_numbered: false,
            per_partition: false,
        });
    }
    key.sort_unstable();
    table.primary_key = key.into_iter().map(|(_, index)| index).collect();
    Ok(())
}

/// Returns whether the primary key has an index of its own, which is so unless the key is an alias of the rowid.
fn add_keys(db: &Db, table: &mut Table, name: &str, database: &str) -> Result<bool> {
    let sql =
        r#"SELECT name, origin = 'pk' FROM pragma_index_list(?, ?) WHERE "unique" AND NOT partial ORDER BY seq DESC"#;
    let indexes = db.query::<(String, bool)>(sql, &[name, database])?;
    for (index, is_primary) in &indexes {
        let parts =
            db.query::<(i64, String)>("SELECT cid, coll FROM pragma_index_xinfo(?, ?) WHERE key", &[index, database])?;
        let column = |(position, collation): (i64, String)| {
            let position = usize::try_from(position).ok()?;
            let column = table.columns.get(position)?.column.name.as_str();
            let own = db.sqlite.column_metadata(Some(database), name, column).ok()?.1?;
            let own = own.to_str().ok()?;
            // If the column's own `=` were looser than the index's, one key could match two rows.
            (own.eq_ignore_ascii_case("BINARY") || own.eq_ignore_ascii_case(&collation)).then_some(position)
        };
        match parts.into_iter().map(column).collect::<Option<Vec<_>>>() {
            None if *is_primary => table.primary_key.clear(),
            Some(key) if !is_primary => table.unique_keys.push(key),
            _ => {}
        }
    }
    Ok(indexes.iter().any(|(_, is_primary)| *is_primary))
}

/// There are statistics only after an `ANALYZE`.
pub fn estimated_rows(db: &Db, database: &str, name: &str) -> Option<u64> {
    let database = DIALECT.quote_name(database);
    let sql = format!("SELECT max(CAST(stat AS INTEGER)) FROM {database}.sqlite_stat1 WHERE tbl = ?");
    db.query_column::<Option<i64>>(&sql, &[name]).ok()?.pop()??.try_into().ok()
}
