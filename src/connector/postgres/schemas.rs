//! Reads and writes whole schemas.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Deserialize;

use super::dialect::DIALECT;
use super::failure::{from_server, has_code, translate};
use super::introspection::schema_oid;
use super::literal::quote;
use super::schema_writer::Writer;
use super::session::Session;
use super::{catalog, native_objects, partition_ties, sequences, table_model};
use crate::connector::model::{Defined, Dependent, NativeSchema, SchemaWriter, Schemas, TableModel};
use crate::connector::{TablePath, Transaction};
use crate::error::Result;

/// Under these settings the catalog's text of a value is exact, and the server reads it back with the same meaning.
const SCHEMA_SETTINGS: [(&str, &str); 9] = [
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    ("check_function_bodies", "off"),
    ("statement_timeout", "0"),
    // Compiling a query of the catalog takes longer than running it.
    ("jit", "off"),
];

/// An object, a schema, a table or a function of that name exists, or the table has a primary key.
const EXISTS: [&str; 5] = ["42710", "42P06", "42P07", "42723", "42P16"];
/// The server lacks a feature, or refuses a definition, a role, a schema or the rows.
const REFUSALS: [&str; 11] = ["0A", "0L", "0P", "22", "23", "2B", "3F", "42", "54", "55000", "58P01"];

#[derive(Deserialize)]
struct DependentRow {
    table: String,
    schema: Option<String>,
    name: String,
}

/// Returns a condition that an object is not a part of an extension. `catalog` is the table that has its `oid`.
pub fn is_not_of_extension(catalog: &str, oid: &str) -> String {
    format!(
        "NOT EXISTS (SELECT FROM pg_depend WHERE classid = '{catalog}'::regclass AND objid = {oid} AND deptype = 'e')"
    )
}

/// Returns a condition on `pg_class c`, that it is a partition of a table in its own schema.
pub const IS_LOCAL_PARTITION: &str = "c.relispartition AND EXISTS (
    SELECT FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = c.oid AND p.relnamespace = c.relnamespace)";

/// The settings last until the transaction ends, so that none stays behind on a pooler's connection.
fn local_settings(search_path: &str) -> String {
    let settings = SCHEMA_SETTINGS.map(|(name, value)| format!("set_config('{name}', '{value}', true)"));
    format!("SELECT set_config('search_path', {search_path}, true), {}", settings.join(", "))
}

impl Session {
    /// In this transaction, the catalog leaves the schema out of the names of its objects.
    pub async fn begin_reading_schema(&mut self, schema: &str) -> Result<()> {
        let settings = local_settings(&quote(&DIALECT.quote_name(schema)));
        self.begin(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}")).await
    }

    pub async fn end_reading_schema<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let ended = self.control_transaction(Transaction::Rollback).await;
        outcome.and_then(|answer| ended.map(|()| answer))
    }
}

#[async_trait]
impl Schemas for Session {
    async fn stored_tables(&mut self, schema: &str) -> Result<Vec<String>> {
        catalog::require_schema(self, schema).await?;
        let names = format!(
            "ARRAY(SELECT relname FROM pg_class c WHERE relnamespace = {} AND relkind IN ('r', 'p')
                   AND NOT ({IS_LOCAL_PARTITION}) AND {} ORDER BY 1)",
            schema_oid(Some(schema)),
            is_not_of_extension("pg_class", "c.oid")
        );
        self.value(&names).await
    }

    async fn read_tables(&mut self, schema: &str, names: &[String]) -> Result<Vec<TableModel>> {
        table_model::read(self, schema, names).await
    }

    async fn read_objects(&mut self, schema: &str, _tables: &[TableModel]) -> Result<NativeSchema> {
        self.begin_reading_schema(schema).await?;
        let outcome = native_objects::read(self, schema).await;
        self.end_reading_schema(outcome).await
    }

    async fn column_listing(&mut self, schema: &str) -> Result<BTreeMap<String, String>> {
        let listing = format!(
            "(SELECT coalesce(json_object_agg(relname, (
                SELECT coalesce(string_agg(concat_ws(' ', attname, atttypid, atttypmod, attcollation), ',' ORDER BY attnum), '')
                FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)), '{{}}')
              FROM pg_class c WHERE relnamespace = {} AND relkind IN ('r', 'p'))",
            schema_oid(Some(schema))
        );
        self.value(&listing).await
    }

    async fn sequence_positions(&mut self, schema: &str, only_forward: bool) -> Result<Vec<(String, String)>> {
        let positions = sequences::positions(self, &format!("relnamespace = {}", schema_oid(Some(schema)))).await?;
        let statement = |position: sequences::Position| {
            let sequences::Position { id, name, step, last_value, is_called, .. } = position;
            let name = DIALECT.quote_name(&name);
            let mut sql = format!("SELECT setval({}, {last_value}, {is_called})", quote(&name));
            if only_forward {
                let sign = step.signum();
                sql += &format!(
                    " FROM {name} WHERE (last_value::numeric * {sign}, is_called) < ({last_value}::numeric * {sign}, {is_called})"
                );
            }
            (id, sql)
        };
        Ok(positions.into_iter().map(statement).collect())
    }

    async fn dependents(&mut self, schema: &str) -> Result<Vec<Dependent>> {
        let namespace = schema_oid(Some(schema));
        let mut dependents = partition_ties::keys_and_partitions(self, schema).await?;
        let query = format!(
            "SELECT DISTINCT t.relname AS table, nspname AS schema, coalesce(u.relname, proname) AS name
             FROM pg_class t
             JOIN pg_depend ON deptype = 'n'
                 AND (refclassid, refobjid) IN (('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype))
             LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
             LEFT JOIN pg_class u ON u.oid = coalesce(ev_class, CASE WHEN classid = 'pg_class'::regclass THEN objid END)
             LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid
             JOIN pg_namespace n ON n.oid = coalesce(u.relnamespace, pronamespace)
             WHERE t.relnamespace = {namespace} AND t.relkind IN ('r', 'p')"
        );
        let others = self.records(&query).await?.into_iter().map(|DependentRow { table, schema, name }| Dependent {
            table,
            user: TablePath { database: schema, name },
            foreign_key: None,
            shares_rows: false,
        });
        dependents.extend(others);
        Ok(dependents)
    }

    async fn schema_writer(&mut self, schema: &str, replaced: &[String]) -> Result<Box<dyn SchemaWriter>> {
        let namespace = schema_oid(Some(schema));
        let replaced: Vec<_> = replaced.iter().map(|name| quote(name)).collect();
        let names = format!(
            "ARRAY(SELECT c.relname FROM pg_class c
                   LEFT JOIN pg_index ON indexrelid = c.oid LEFT JOIN pg_class t ON t.oid = indrelid
                   WHERE c.relnamespace = {namespace} AND c.relkind <> 'S'
                       AND coalesce(t.relname, c.relname) <> ALL (ARRAY[{}]::name[])
                   UNION SELECT typname FROM pg_type WHERE typnamespace = {namespace} AND typtype IN ('d', 'r'))",
            replaced.join(", ")
        );
        let enums = format!(
            "(SELECT coalesce(json_object_agg(typname,
                         ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)), '{{}}')
              FROM pg_type t WHERE typnamespace = {namespace} AND typtype = 'e')"
        );
        Ok(Box::new(Writer {
            schema: schema.to_owned(),
            version: self.version,
            taken_names: self.value(&names).await?,
            enums: self.value(&enums).await?,
        }))
    }

    /// The source may have had an extension's types in its own schema, so the extensions' schemas are searched too.
    async fn define(&mut self, schema: Option<&str>, sql: &str) -> Result<Defined> {
        let search_path = format!(
            "concat_ws(', ', {}, (SELECT string_agg(DISTINCT extnamespace::regnamespace::text, ', ') FROM pg_extension))",
            schema.map_or("NULL".to_owned(), |name| quote(&DIALECT.quote_name(name)))
        );
        let sql = format!("{}; {sql}", local_settings(&search_path));
        let Err(error) = self.watchdog.watch(self.wire.execute(&sql)).await? else { return Ok(Defined::Done) };
        // If a killed process's statement ends meanwhile, this one collides with it in an index of the catalog.
        let collides =
            has_code(&error, &["23505"]) && from_server(&error).and_then(|it| it.schema()) == Some("pg_catalog");
        let is_second_key =
            |error| from_server(error).is_some_and(|it| it.routine() == Some("index_check_primary_key"));
        if collides || (has_code(&error, &EXISTS) && (!has_code(&error, &["42P16"]) || is_second_key(&error))) {
            Ok(Defined::Exists(translate(error)))
        } else if has_code(&error, &REFUSALS) {
            Ok(Defined::Refused(translate(error)))
        } else {
            Err(translate(error))
        }
    }
}
