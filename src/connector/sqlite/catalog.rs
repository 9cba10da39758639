//! Tables, their columns and their keys.

use super::worker::Db;
use super::{DRIVER, types};
use crate::connector::{Table, TableColumn, TableKind, TablePath, Write};
use crate::error::{Error, Result};
use crate::syntax::Lexer;
use crate::value::Type;

/// In the order in which SQLite looks for a table.
pub fn databases(db: &Db) -> Result<Vec<String>> {
    db.list("SELECT name FROM pragma_database_list ORDER BY name <> 'temp', seq", &[])
}

/// Preparing a statement or listing tables uses the schema as it was last seen. Only a read notices that another
/// connection has changed it.
pub fn refresh(db: &Db) -> Result<()> {
    databases(db)?.iter().try_for_each(|database| {
        db.list::<i64>(&format!("SELECT 1 FROM {}.sqlite_schema LIMIT 0", DRIVER.dialect.quote_name(database)), &[])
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
    let found = db.rows::<(String, String, String)>(sql, &[database])?;
    Ok(found.into_iter().map(|(database, name, what)| (name, kind(&database, &what))).collect())
}

pub fn table(db: &Db, path: &TablePath) -> Result<Option<Table>> {
    refresh(db)?;
    let sql = "SELECT schema, name, type, wr, strict FROM pragma_table_list(?) ORDER BY schema <> 'temp'";
    let found = db.rows::<(String, String, String, bool, bool)>(sql, &[&path.name])?;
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
    add_columns(db, &mut table, [&name, &database], strict)?;
    let key_has_index = add_keys(db, &mut table, [&name, &database])?;
    if let ([index], false, false) = (&table.primary_key[..], key_has_index, without_rowid) {
        let rowid = &mut table.columns[*index];
        (rowid.auto_numbered, rowid.column.nullable, rowid.column.ty) = (true, false, Type::BIGINT);
    }
    Ok(Some(table))
}

/// The catalog keeps only a trigger's text, in which its event is the first of these three words.
pub fn write_triggers(db: &Db, write: &Write) -> Result<Vec<String>> {
    let path = &write.table.path;
    let schema = DRIVER.dialect.quote_name(path.database.as_deref().unwrap_or("main"));
    let sql = format!(
        "SELECT name, sql FROM (SELECT * FROM {schema}.sqlite_schema UNION SELECT * FROM temp.sqlite_schema)
         WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY name"
    );
    let fires = |text: &str| {
        let mut words = Lexer::new(text, &DRIVER.dialect).map(|token| text[token.range()].to_ascii_uppercase());
        let event = words.find(|word| ["INSERT", "UPDATE", "DELETE"].contains(&word.as_str()));
        event.is_some_and(|event| event == "INSERT" || (event == "UPDATE" && write.may_update()))
    };
    let triggers = db.rows::<(String, String)>(&sql, &[&path.name])?;
    Ok(triggers.into_iter().filter(|(_, text)| fires(text)).map(|(name, _)| name).collect())
}

pub fn pragma<T: rusqlite::types::FromSql>(db: &Db, database: &str, name: &str) -> Result<Option<T>> {
    Ok(db.list(&format!("PRAGMA {}.{name}", DRIVER.dialect.quote_name(database)), &[])?.pop())
}

/// `place` is the table's name, then its database.
fn add_columns(db: &Db, table: &mut Table, place: [&str; 2], strict: bool) -> Result<()> {
    // Hidden columns of kind 1 are a virtual table's arguments, and hold no data. Kinds 2 and 3 are generated.
    let sql = r#"SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1"#;
    let mut key = Vec::new();
    for (name, declaration, not_null, default, key_place, hidden) in
        db.rows::<(String, String, bool, Option<String>, i64, i64)>(sql, &place)?
    {
        let mut column = types::dynamic_column(&name, Some(&declaration));
        column.nullable = !not_null;
        if strict {
            column.ty = types::strict_type(&declaration);
        }
        key.extend((key_place > 0).then_some((key_place, table.columns.len())));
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

/// Returns whether the primary key has an index of its own, as every one has but an alias of the rowid.
fn add_keys(db: &Db, table: &mut Table, [name, database]: [&str; 2]) -> Result<bool> {
    let sql =
        r#"SELECT name, origin = 'pk' FROM pragma_index_list(?, ?) WHERE "unique" AND NOT partial ORDER BY seq DESC"#;
    let indexes = db.rows::<(String, bool)>(sql, &[name, database])?;
    for (index, is_primary) in &indexes {
        let parts =
            db.rows::<(i64, String)>("SELECT cid, coll FROM pragma_index_xinfo(?, ?) WHERE key", &[index, database])?;
        let column = |(position, collation): (i64, String)| {
            let position = usize::try_from(position).ok()?;
            let column = table.columns.get(position)?.column.name.as_str();
            let own = db.sqlite.column_metadata(Some(database), name, column).ok()?.1?;
            let own = own.to_str().ok()?;
            // If the column's own `=` were looser than the index's, one key could match two rows.
            (own.eq_ignore_ascii_case("BINARY") || own.eq_ignore_ascii_case(&collation)).then_some(position)
        };
        match (parts.into_iter().map(column).collect::<Option<Vec<_>>>(), is_primary) {
            (None, true) => table.primary_key.clear(),
            (Some(key), false) => table.unique_keys.push(key),
            _ => {}
        }
    }
    Ok(indexes.iter().any(|(_, is_primary)| *is_primary))
}

/// There are statistics only after an `ANALYZE`.
fn estimated_rows(db: &Db, database: &str, name: &str) -> Option<u64> {
    let database = DRIVER.dialect.quote_name(database);
    let sql = format!("SELECT max(CAST(stat AS INTEGER)) FROM {database}.sqlite_stat1 WHERE tbl = ?");
    db.list::<Option<i64>>(&sql, &[name]).ok()?.pop()??.try_into().ok()
}
