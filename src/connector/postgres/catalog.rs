//! What the catalog says about schemas and tables.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::dialect::DIALECT;
use super::literal::{quote, regclass};
use super::session::Session;
use super::type_catalog;
use super::types::{TypeId, Types};
use super::version::Version;
use crate::connector::{Table, TableColumn, TableKind, TablePath, Write};
use crate::error::{Error, Result};
use crate::value::Column;

const HOLDS_ROWS: &str = "relkind IN ('r', 'p', 'v', 'm', 'f')";
const KIND: &str = "CASE WHEN relkind IN ('v', 'm') THEN 'v' WHEN relkind = 'f' THEN 'f' ELSE relpersistence::text END";

#[derive(Deserialize)]
struct ListedTable {
    name: String,
    kind: char,
}

#[derive(Deserialize)]
struct Relation {
    schema: String,
    #[serde(flatten)]
    listed: ListedTable,
    estimated_rows: Option<u64>,
    has_inheritance_children: bool,
    columns: Vec<Attribute>,
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct Attribute {
    number: i16,
    name: String,
    id: TypeId,
    nullable: bool,
    collation: Option<String>,
    default: Option<String>,
    generated: bool,
    identity: bool,
}

#[derive(Deserialize)]
struct Key {
    primary: bool,
    numbers: Vec<i16>,
}

impl ListedTable {
    fn kind(&self) -> TableKind {
        match self.kind {
            'v' => TableKind::View,
            'f' => TableKind::Foreign,
            't' => TableKind::Temporary,
            _ => TableKind::Table,
        }
    }
}

pub async fn schemas(session: &mut Session) -> Result<Vec<String>> {
    session.value("ARRAY(SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_(toast|temp)' ORDER BY 1)").await
}

pub async fn require_schema(session: &mut Session, schema: &str) -> Result<()> {
    let schemas = schemas(session).await?;
    if schema == "pg_temp" || schemas.iter().any(|name| name == schema) {
        return Ok(());
    }
    let error = Error::failed(format_args!("schema {schema} does not exist"));
    Err(error
        .with_hint("on a PostgreSQL link, write link.schema.table; the link's URL chooses the database")
        .suggesting(schema, schemas))
}

pub async fn tables(session: &mut Session, schema: Option<&str>) -> Result<Vec<(String, TableKind)>> {
    let chosen = match schema {
        None => "nspname = current_schema() OR n.oid = pg_my_temp_schema()".to_owned(),
        Some("pg_temp") => "n.oid = pg_my_temp_schema()".to_owned(),
        Some(schema) => {
            require_schema(session, schema).await?;
            format!("nspname = {}", quote(schema))
        }
    };
    let query = format!(
        "SELECT relname AS name, {KIND} AS kind FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
         WHERE {HOLDS_ROWS} AND ({chosen}) ORDER BY relname"
    );
    Ok(session.records(&query).await?.iter().map(|table: &ListedTable| (table.name.clone(), table.kind())).collect())
}

pub async fn table(session: &mut Session, path: &TablePath) -> Result<Option<Table>> {
    let condition = format!("c.oid = to_regclass({})", quote(&path.quoted(&DIALECT)));
    Ok(tables_where(session, &condition).await?.pop())
}

/// `condition` is on `pg_class c`.
pub async fn tables_where(session: &mut Session, condition: &str) -> Result<Vec<Table>> {
    let relations: Vec<Relation> = session.records(&table_query(condition, session.version)).await?;
    let ids = relations.iter().flat_map(|relation| &relation.columns).map(|column| column.id);
    let types = type_catalog::load(session, ids.collect::<BTreeSet<_>>().into_iter().collect()).await?;
    relations.iter().map(|relation| describe(relation, &types)).collect()
}

fn describe(relation: &Relation, types: &Types) -> Result<Table> {
    let column = |attribute: &Attribute| {
        Ok(TableColumn {
            column: Column {
                nullable: attribute.nullable,
                definition: attribute.collation.clone(),
                ..types.column(&attribute.name, attribute.id)?
            },
            default: attribute.default.clone(),
            generated: attribute.generated,
            invisible: false,
            auto_numbered: attribute.identity
                || attribute.default.as_ref().is_some_and(|default| default.starts_with("nextval(")),
            per_partition: false,
        })
    };
    let index = |number: &i16| relation.columns.iter().position(|column| column.number == *number);
    let key_columns = |key: &Key| key.numbers.iter().map(index).collect::<Option<Vec<usize>>>();
    Ok(Table {
        path: TablePath { database: Some(relation.schema.clone()), name: relation.listed.name.clone() },
        kind: relation.listed.kind(),
        columns: relation.columns.iter().map(column).collect::<Result<_>>()?,
        primary_key: relation.keys.iter().filter(|key| key.primary).find_map(key_columns).unwrap_or_default(),
        partition_key_len: 0,
        unique_keys: relation.keys.iter().filter(|key| !key.primary).filter_map(key_columns).collect(),
        has_inheritance_children: relation.has_inheritance_children,
        transactional: true,
        estimated_rows: relation.estimated_rows,
    })
}

/// `NOT NULL` proves nothing if it is `NOT VALID`, on a foreign table, or missing from a child table.
fn table_query(condition: &str, version: Version) -> String {
    let has_row_estimate = version.has_row_estimate();
    let with_partitions = version.with_partitions("c.oid");
    let is_generated = version.is_generated();
    format!(
        "SELECT CASE WHEN n.oid = pg_my_temp_schema() THEN 'pg_temp' ELSE nspname END AS schema,
           relname AS name, {KIND} AS kind,
           (SELECT sum(reltuples::int8) FROM pg_class WHERE {has_row_estimate} AND relkind NOT IN ('p', 'v')
             AND oid = ANY ({with_partitions})) AS estimated_rows,
           relkind <> 'p' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS has_inheritance_children,
           ARRAY(SELECT json_build_object('number', attnum, 'name', attname, 'id', ARRAY[atttypid::int8, atttypmod],
               'nullable', NOT attnotnull OR attname IN (
                          WITH RECURSIVE family (relid) AS (
                              SELECT c.oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = relid)
                          SELECT attname FROM family JOIN pg_class k ON k.oid = relid JOIN pg_attribute ON attrelid = relid
                          WHERE k.relkind = 'f' OR (NOT k.relispartition AND NOT attnotnull)
                          UNION SELECT attname FROM family
                          JOIN pg_constraint ON conrelid = relid AND contype = 'n' AND NOT convalidated
                          JOIN pg_attribute ON attrelid = relid AND attnum = conkey[1]),
               'collation', (SELECT 'COLLATE ' || quote_ident(collname) FROM pg_collation WHERE oid = attcollation),
               'default', pg_get_expr(adbin, adrelid),
               'generated', {is_generated}, 'identity', attidentity <> '')
             FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
           ARRAY(SELECT json_build_object('primary', indisprimary, 'numbers', (indkey::int2[])[0:indnkeyatts - 1])
             FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
             ORDER BY NOT indimmediate, indexrelid) AS keys
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE {condition} AND {HOLDS_ROWS}"
    )
}

/// The triggers of the table's partitions count too.
pub async fn write_triggers(session: &mut Session, write: &Write) -> Result<Vec<String>> {
    const INSERT: u8 = 4;
    const UPDATE: u8 = 16;
    let events = if write.may_update() { INSERT | UPDATE } else { INSERT };
    let table = regclass(&write.table.path);
    let with_partitions = session.version.with_partitions(&table);
    let names = format!(
        "ARRAY(SELECT tgname FROM pg_trigger
               WHERE tgrelid = ANY ({with_partitions})
                 AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & {events} > 0
               UNION SELECT rulename FROM pg_rewrite WHERE ev_class = {table} AND ev_type = '3' ORDER BY 1)"
    );
    session.value(&names).await
}

/// The version names the files that hold the table and its partitions.
pub async fn storage_version(session: &mut Session, table: &Table) -> Result<Option<String>> {
    let with_partitions = session.version.with_partitions(&regclass(&table.path));
    let files = format!(
        "(SELECT string_agg(oid || ' ' || relfilenode, ' ' ORDER BY oid) FROM pg_class
          WHERE oid = ANY ({with_partitions}))"
    );
    session.value(&files).await
}
