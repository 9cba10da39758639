//! Reads and writes whole schemas. `sqlite_schema` keeps the statement that created each object.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::connection::SqliteConnection;
use super::db::Db;
use super::dialect::DIALECT;
use super::schema_writer::{Writer, analyze, set_counter};
use super::{catalog, introspection, table_model};
use crate::connector::model::{
    Defined, Dependent, NativeSchema, Phase, SchemaObject, SchemaWriter, Schemas, TableModel, relations_used_by,
};
use crate::connector::{Connection, ConsistentReads, TablePath};
use crate::error::Result;

/// Applications keep the version of their schema in these.
const HEADER_PRAGMAS: [&str; 2] = ["user_version", "application_id"];

/// The type, the name, the table and the text of each object. The tables behind a virtual table are a part of it.
fn listing(db: &Db, database: &str) -> Result<Vec<(String, String, String, String)>> {
    let sql = format!(
        r"SELECT type, name, tbl_name, sql FROM {}.sqlite_schema
          WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
              AND tbl_name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow' AND schema = ? COLLATE NOCASE)
          ORDER BY rowid",
        DIALECT.quote_name(database)
    );
    db.query(&sql, &[database])
}

fn read_objects(db: &Db, database: &str) -> Result<NativeSchema> {
    let listed = listing(db, database)?;
    let relations: Vec<_> =
        listed.iter().filter(|(kind, ..)| kind == "table" || kind == "view").map(|it| it.1.clone()).collect();
    let has_statistics =
        catalog::table(db, &TablePath { database: Some(database.to_owned()), name: "sqlite_stat1".to_owned() })?;
    let mut objects = Vec::new();
    for (kind, name, table, sql) in listed {
        // A trigger may spell its table's name in another letter case.
        let table = relations.iter().find(|other| other.eq_ignore_ascii_case(&table)).unwrap_or(&table);
        let needs = relations_used_by(&sql, &DIALECT, &relations);
        match kind.as_str() {
            "table" if sql.starts_with("CREATE VIRTUAL") => objects.push(SchemaObject {
                obstacle: Some("xdb does not copy virtual tables; create it and fill it again".to_owned()),
                ..SchemaObject::new(Phase::Tables, "virtual table", &name, sql)
            }),
            "table" => {
                let last = table_model::last_given_id(
                    db,
                    &TablePath { database: Some(database.to_owned()), name: name.clone() },
                )?;
                objects.push(SchemaObject::table(&name, sql));
                objects.extend((last > 0).then(|| set_counter(&name, last.into()).modelled()));
                objects.extend(has_statistics.as_ref().map(|_| analyze(&name).modelled()));
            }
            "index" => {
                objects.push(SchemaObject::new(Phase::Indexes, &kind, &name, sql).on(table).required().modelled())
            }
            "trigger" => {
                objects.push(SchemaObject { needs, ..SchemaObject::new(Phase::Programs, &kind, &name, sql).on(table) })
            }
            _ => {
                let drop = Some(format!("DROP VIEW IF EXISTS {}", DIALECT.quote_name(&name)));
                objects.push(SchemaObject { needs, drop, ..SchemaObject::new(Phase::Programs, &kind, &name, sql) });
            }
        }
    }
    for pragma in HEADER_PRAGMAS {
        if let Some(value) = catalog::pragma::<i64>(db, database, pragma)?.filter(|value| *value != 0) {
            objects.push(SchemaObject::new(Phase::Programs, "setting", pragma, format!("PRAGMA {pragma} = {value}")));
        }
    }
    Ok(NativeSchema { database: database.to_owned(), objects, ..NativeSchema::default() })
}

/// Puts the database before the name that a statement of xdb's own, or one from `sqlite_schema`, acts on.
fn in_database(sql: &str, database: &str) -> String {
    let list = crate::syntax::TokenList::new(sql, &DIALECT);
    let tokens = list.tokens();
    let first = match tokens.keyword(0).as_str() {
        "ANALYZE" | "PRAGMA" | "UPDATE" => 1,
        "DROP" => 4,
        _ if tokens.is(1, "UNIQUE") => 3,
        _ => 2,
    };
    let start = tokens.span(first..first + 1).start;
    format!("{}{}.{}", &sql[..start], DIALECT.quote_name(database), &sql[start..])
}

/// A table that is dropped or emptied must not cascade to its children, so foreign keys are off.
fn define(db: &Db, database: Option<&str>, sql: &str) -> Result<Defined> {
    let sql = database.map_or_else(|| sql.to_owned(), |database| in_database(sql, database));
    db.sql_log.record(&sql);
    db.sqlite.execute_batch("PRAGMA foreign_keys = OFF")?;
    let Err(error) = db.retry_while_locked(|| db.sqlite.execute_batch(&sql)) else { return Ok(Defined::Done) };
    let is_about_definition = matches!(
        error.sqlite_error_code(),
        None | Some(rusqlite::ErrorCode::Unknown | rusqlite::ErrorCode::ConstraintViolation)
    );
    let error = crate::error::Error::from(error);
    if !is_about_definition {
        return Err(error);
    }
    Ok(if error.message().ends_with("already exists") { Defined::Exists(error) } else { Defined::Refused(error) })
}

impl SqliteConnection {
    async fn in_database<T: Send + 'static>(
        &self,
        database: &str,
        job: impl FnOnce(&Db, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = database.to_owned();
        self.worker.call(move |db| job(db, &database)).await
    }
}

#[async_trait]
impl Schemas for SqliteConnection {
    async fn stored_tables(&mut self, database: &str) -> Result<Vec<String>> {
        let tables = self.in_database(database, introspection::stored_tables).await?;
        Ok(tables.into_iter().map(|path| path.name).collect())
    }

    async fn read_tables(&mut self, database: &str, names: &[String]) -> Result<Vec<TableModel>> {
        let paths: Vec<_> =
            names.iter().map(|name| TablePath { database: Some(database.to_owned()), name: name.clone() }).collect();
        self.worker.call(move |db| paths.iter().map(|path| table_model::read(db, path)).collect()).await
    }

    async fn read_objects(&mut self, database: &str, _tables: &[TableModel]) -> Result<NativeSchema> {
        self.in_database(database, read_objects).await
    }

    async fn column_listing(&mut self, database: &str) -> Result<BTreeMap<String, String>> {
        let listed = self.in_database(database, listing).await?.into_iter();
        Ok(listed.filter(|(kind, ..)| kind == "table").map(|(_, name, _, sql)| (name, sql)).collect())
    }

    async fn dependents(&mut self, database: &str) -> Result<Vec<Dependent>> {
        let find = |db: &Db, database: &str| {
            let tables = introspection::stored_tables(db, database)?;
            let mut dependents = Vec::new();
            for child in &tables {
                for mut key in introspection::foreign_keys(db, child)? {
                    let Some(parent) = tables.iter().find(|it| it.name.eq_ignore_ascii_case(&key.parent.name)) else {
                        continue;
                    };
                    key.parent.clone_from(parent);
                    dependents.push(key.into());
                }
            }
            Ok(dependents)
        };
        self.in_database(database, find).await
    }

    async fn schema_writer(&mut self, database: &str, replaced: &[String]) -> Result<Box<dyn SchemaWriter>> {
        // This fails for a database that is not attached.
        self.stored_tables(database).await?;
        let listed = self.in_database(database, listing).await?.into_iter();
        let taken_names =
            listed.filter(|(_, _, table, _)| !replaced.contains(table)).map(|(_, name, ..)| name).collect();
        Ok(Box::new(Writer { taken_names }))
    }

    async fn define(&mut self, database: Option<&str>, sql: &str) -> Result<Defined> {
        let (database, sql) = (database.map(str::to_owned), sql.to_owned());
        self.worker.call(move |db| define(db, database.as_deref(), &sql)).await
    }
}

#[async_trait]
impl ConsistentReads for SqliteConnection {
    /// A transaction's view of each database starts with its first read of it.
    async fn begin_reading(&mut self) -> Result<()> {
        self.execute("BEGIN").await?;
        self.worker.call(catalog::refresh).await
    }
}
