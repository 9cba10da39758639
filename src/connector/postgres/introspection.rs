//! Indexes, foreign keys, triggers and sizes. Every account may read the catalogs that hold them.

use async_trait::async_trait;
use serde::Deserialize;

use super::literal::{quote, regclass};
use super::session::Session;
use crate::connector::{
    ForeignKey, Index, IndexKind, Introspection, ReferentialAction, ServerInfo, Table, TablePath, TableSchema,
    TableSize, Trigger,
};
use crate::error::Result;

#[derive(Deserialize)]
struct IndexRow {
    table: String,
    name: String,
    is_primary: bool,
    is_unique: bool,
    is_exclusion: bool,
    is_valid: bool,
    parts: Vec<String>,
    included_columns: Vec<String>,
    method: Option<String>,
    condition: Option<String>,
}

#[derive(Deserialize)]
struct ForeignKeyRow {
    name: String,
    child: KeySide,
    parent: KeySide,
    on_delete: char,
    on_update: char,
    is_validated: bool,
    definition: String,
}

#[derive(Deserialize)]
struct KeySide {
    schema: String,
    table: String,
    columns: Vec<String>,
}

#[derive(Deserialize)]
struct PartitionedRow {
    schema: String,
    table: String,
    leaves: usize,
}

#[derive(Deserialize)]
struct TriggerRow {
    quoted_name: String,
    name: String,
    definition: String,
    is_enabled: bool,
}

#[derive(Deserialize)]
struct SizeRow {
    table: String,
    estimated_rows: Option<u64>,
    data_bytes: Option<u64>,
    index_bytes: Option<u64>,
}

#[async_trait]
impl Introspection for Session {
    async fn table_schema(&mut self, table: &Table) -> Result<TableSchema> {
        let table = regclass(&table.path);
        Ok(TableSchema {
            indexes: indexes(self, &format!("indrelid = {table}")).await?,
            foreign_keys: foreign_keys(self, "conrelid", &table).await?,
            referenced_by: foreign_keys(self, "confrelid", &table).await?,
            triggers: triggers(self, &table).await?,
            partition_of: partition_of(self, &table).await?,
            notices: Vec::new(),
        })
    }

    async fn indexes(&mut self, schema: Option<&str>) -> Result<Vec<Index>> {
        indexes(self, &format!("t.relnamespace = {}", schema_oid(schema))).await
    }

    async fn table_sizes(&mut self, schema: Option<&str>, tables: &[String]) -> Result<Vec<TableSize>> {
        let names: Vec<_> = tables.iter().map(|name| quote(name)).collect();
        let query = format!(
            "SELECT relname AS table, CASE WHEN reltuples >= 0 THEN reltuples::int8 END AS estimated_rows,
               pg_table_size(oid) AS data_bytes, pg_indexes_size(oid) AS index_bytes
             FROM pg_class WHERE relkind IN ('r', 'p', 'm') AND relnamespace = {} AND relname IN ({})",
            schema_oid(schema),
            names.join(", ")
        );
        let size = |SizeRow { table, estimated_rows, data_bytes, index_bytes }| TableSize {
            table,
            estimated_rows,
            data_bytes,
            index_bytes,
        };
        Ok(self.records(&query).await?.into_iter().map(size).collect())
    }

    async fn server_info(&mut self) -> Result<ServerInfo> {
        let [version, user]: [String; 2] =
            self.value("ARRAY[current_setting('server_version'), current_user::text]").await?;
        Ok(ServerInfo { version, user: Some(user) })
    }
}

pub fn schema_oid(schema: Option<&str>) -> String {
    if schema == Some("pg_temp") {
        return "pg_my_temp_schema()".to_owned();
    }
    let name = schema.map_or_else(|| "current_schema()".to_owned(), quote);
    format!("(SELECT oid FROM pg_namespace WHERE nspname = {name})")
}

async fn indexes(session: &mut Session, condition: &str) -> Result<Vec<Index>> {
    let query = format!(
        "SELECT t.relname AS table, i.relname AS name, indisprimary AS is_primary, indisunique AS is_unique,
           indisexclusion AS is_exclusion, indisvalid AS is_valid, nullif(amname, 'btree') AS method,
           pg_get_expr(indpred, indrelid, true) AS condition,
           ARRAY(SELECT pg_get_indexdef(indexrelid, n, true) || CASE indoption[n - 1] & 1 WHEN 1 THEN ' DESC' ELSE '' END
             FROM generate_series(1, indnkeyatts) n ORDER BY n) AS parts,
           ARRAY(SELECT pg_get_indexdef(indexrelid, n, true)
             FROM generate_series(indnkeyatts + 1, indnatts) n ORDER BY n) AS included_columns
         FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
           JOIN pg_am a ON a.oid = i.relam
         WHERE {condition}"
    );
    let index = |row: IndexRow| {
        let kind = if row.is_primary {
            IndexKind::Primary
        } else if row.is_unique {
            IndexKind::Unique
        } else if row.is_exclusion {
            IndexKind::Exclusion
        } else {
            IndexKind::Plain
        };
        Index {
            table: row.table,
            name: Some(row.name),
            kind,
            parts: row.parts,
            included_columns: row.included_columns,
            method: row.method,
            condition: row.condition,
            is_usable: row.is_valid,
        }
    };
    Ok(session.records(&query).await?.into_iter().map(index).collect())
}

/// `side` is the column of `pg_constraint` that has to name the table. The server repeats a key for each partition of
/// the table on the other side, and those copies are left out.
async fn foreign_keys(session: &mut Session, side: &str, table: &str) -> Result<Vec<ForeignKey>> {
    let is_original =
        format!("NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = k.conparentid AND p.{side} = k.{side})");
    foreign_keys_where(session, &format!("{side} = {table} AND {is_original}")).await
}

/// `condition` is on `pg_constraint k`.
pub async fn foreign_keys_where(session: &mut Session, condition: &str) -> Result<Vec<ForeignKey>> {
    let key_side = |relation: &str, numbers: &str| {
        format!(
            "(SELECT json_build_object('schema', nspname, 'table', relname, 'columns',
                ARRAY(SELECT attname FROM unnest(k.{numbers}) WITH ORDINALITY AS part (number, place)
                  JOIN pg_attribute ON attrelid = c.oid AND attnum = number ORDER BY place))
              FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = k.{relation})"
        )
    };
    let query = format!(
        "SELECT conname AS name, {} AS child, {} AS parent,
           confdeltype AS on_delete, confupdtype AS on_update, convalidated AS is_validated, pg_get_constraintdef(k.oid) AS definition
         FROM pg_constraint k WHERE contype = 'f' AND {condition} ORDER BY conname",
        key_side("conrelid", "conkey"),
        key_side("confrelid", "confkey")
    );
    let key = |row: ForeignKeyRow| ForeignKey {
        name: Some(row.name),
        table: TablePath { database: Some(row.child.schema), name: row.child.table },
        columns: row.child.columns,
        parent: TablePath { database: Some(row.parent.schema), name: row.parent.table },
        parent_columns: row.parent.columns,
        on_delete: action(row.on_delete),
        on_update: action(row.on_update),
        is_validated: row.is_validated,
        definition: Some(row.definition),
    };
    Ok(session.records(&query).await?.into_iter().map(key).collect())
}

async fn partition_of(session: &mut Session, table: &str) -> Result<Option<(TablePath, usize)>> {
    let query = format!(
        "WITH RECURSIVE up (id) AS (SELECT {table}::oid UNION SELECT inhparent FROM pg_inherits JOIN up ON inhrelid = id),
           top AS (SELECT c.oid, relname, relnamespace FROM pg_class c JOIN up ON id = c.oid
             WHERE relkind = 'p' AND NOT relispartition AND c.oid <> {table}),
           down (id) AS (SELECT oid FROM top UNION SELECT inhrelid FROM pg_inherits JOIN down ON inhparent = id)
         SELECT nspname AS schema, relname AS table,
           (SELECT count(*) FROM down JOIN pg_class c ON c.oid = id WHERE relkind <> 'p') AS leaves
         FROM top JOIN pg_namespace n ON n.oid = relnamespace"
    );
    let top = session.records::<PartitionedRow>(&query).await?.pop();
    Ok(top.map(|row| (TablePath::of(&row.schema, &row.table), row.leaves)))
}

fn action(code: char) -> ReferentialAction {
    match code {
        'r' => ReferentialAction::Restrict,
        'c' => ReferentialAction::Cascade,
        'n' => ReferentialAction::SetNull,
        'd' => ReferentialAction::SetDefault,
        _ => ReferentialAction::NoAction,
    }
}

/// Before version 15, a partition's copy of its parent's trigger is marked as internal, like those of constraints.
async fn triggers(session: &mut Session, table: &str) -> Result<Vec<Trigger>> {
    let query = format!(
        "SELECT tgname AS name, quote_ident(tgname) AS quoted_name, pg_get_triggerdef(oid, true) AS definition,
           tgenabled <> 'D' AS is_enabled
         FROM pg_trigger WHERE tgrelid = {table} AND (NOT tgisinternal OR tgconstraint = 0) ORDER BY tgname"
    );
    let trigger = |row: TriggerRow| {
        let head = format!("TRIGGER {} ", row.quoted_name);
        let summary = row.definition.split_once(&head).map_or(row.definition.as_str(), |(_, rest)| rest).to_owned();
        Trigger { name: row.name, summary, is_enabled: row.is_enabled }
    };
    Ok(session.records(&query).await?.into_iter().map(trigger).collect())
}
