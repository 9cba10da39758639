//! A query's columns: working them out before a read, and making sure at each read that they still hold.

use std::sync::Arc;

use serde::Deserialize;
use sqlx::Column as _;
use sqlx::postgres::PgColumn;

use super::literal::{column_aliases, quote};
use super::session::{Session, Status};
use super::type_catalog;
use super::types::{self, TypeId, oid};
use super::version::Version;
use crate::connector::{InputColumn, QueryShape, Read, ReadOptions, Transaction, columns_changed};
use crate::error::{Error, Kind, Result};

/// This number differs from those that callers use.
const SAVEPOINT: u8 = u8::MAX;

/// A row of `pg_attribute`, as an [`InputColumn`].
const INPUT: &str = "attrelid::text AS table, attnum::text AS name, atttypid || ' ' || atttypmod AS definition";

/// Names a locked table or view that is not the one which the transaction's snapshot knows. Rows that a rewrite or a
/// reload has stored are newer than the snapshot, and so are those of a table that was filled and then swapped in.
///
/// A query of a catalog sees the snapshot, and the functions see the present. No function shows a view's present rule
/// or a table's present children, but the snapshot's row for them names the transaction that has deleted it since.
fn replaced_table_query(version: Version) -> String {
    let (has_new_parent, partition_rows) = if version.has_partition_functions() {
        let differs = "(SELECT relid::oid FROM pg_partition_ancestors(relation) OFFSET 1 LIMIT 1)
            IS DISTINCT FROM (SELECT inhparent FROM pg_inherits WHERE inhrelid = relation AND relispartition)";
        (differs, "")
    } else {
        // No function shows the present parent. But an attached table has gained a constraint, a detached one has lost
        // its row in `pg_inherits`, and a new default partition has replaced its parent's row.
        let is_attached = "NOT relispartition AND pg_get_partition_constraintdef(relation) IS NOT NULL";
        let rows = "UNION ALL SELECT xmax::text::int8 FROM pg_inherits WHERE inhrelid = relation AND relispartition
            UNION ALL SELECT xmax::text::int8 FROM pg_partitioned_table WHERE partrelid = relation";
        (is_attached, rows)
    };
    format!(
        "SELECT min(present.identity)
         FROM pg_locks LEFT JOIN pg_class c ON c.oid = relation LEFT JOIN pg_namespace n ON n.oid = relnamespace,
           pg_identify_object('pg_class'::regclass, relation, 0) present
         WHERE current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
           AND pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384
           AND present.type IN ('table', 'view', 'materialized view')
           AND (c.oid IS NULL OR relfilenode <> pg_relation_filenode(relation)
             OR present.name <> quote_ident(relname)
             OR (relpersistence <> 't' AND present.schema <> quote_ident(nspname))
             OR ({has_new_parent})
             OR EXISTS (
               SELECT FROM (
                   SELECT xmax::text::int8 FROM pg_rewrite WHERE ev_class = relation UNION ALL
                   SELECT xmax::text::int8 FROM pg_inherits WHERE inhparent = relation AND relkind = 'r'
                   {partition_rows}) old (xid),
                 txid_snapshot_xmax(txid_current_snapshot()) next
               WHERE CASE WHEN xid > 2
                 THEN txid_status(next + ((xid - next + 2147483648) & 4294967295) - 2147483648) = 'committed' END))"
    )
}

/// The table column that a result column stands for.
#[derive(Deserialize)]
struct Origin {
    id: Option<TypeId>,
    /// This is the column's table, if row security hides some of its rows from this role.
    filtered_table: Option<String>,
}

#[derive(Default)]
struct ComputedTypes {
    ids: Vec<TypeId>,
    inputs: Vec<InputColumn>,
}

pub async fn prepare(session: &mut Session, sql: &str, options: &ReadOptions) -> Result<Read> {
    let described = describe(session, sql).await?;
    if described.is_empty() {
        return Err(Error::failed("the query returns no columns"));
    }
    let origins = origins(session, &described).await?;
    let plain = [oid::BOOL, oid::INT2, oid::INT4, oid::INT8, oid::FLOAT4, oid::FLOAT8, oid::TEXT, oid::DATE];
    let may_have_modifier =
        |(column, origin): (&PgColumn, &Origin)| origin.id.is_none() && !plain.contains(&types::oid_of(column));
    let mut computed = ComputedTypes::default();
    if described.iter().zip(&origins).any(may_have_modifier) {
        computed = computed_types(session, sql, described.len()).await?;
    }
    let mut ids = computed.ids;
    if ids.len() != described.len() {
        ids = described.iter().zip(&origins).map(|(column, origin)| type_id(column, origin)).collect();
    }
    let types = type_catalog::load(session, ids.clone()).await?;
    let columns = described.iter().zip(ids).map(|(column, id)| types.column(column.name(), id));
    let mut read = Read::new(sql.to_owned(), columns.collect::<Result<_>>()?, options);
    read.decodes_all = session.has_raw_text;
    read.shape = Some(Arc::new(QueryShape { columns: signature(&described, &origins), inputs: computed.inputs }));
    if let Some(table) = origins.iter().find_map(|origin| origin.filtered_table.as_ref()) {
        read.notices.push(format!("{table} has row security, so only the rows that its policies allow are read"));
    }
    Ok(read)
}

/// Call it inside a transaction. `COPY` takes its snapshot before its locks, so a table that is rewritten while it
/// waits for them would look empty. Planning the query takes the locks first, on partitions too.
pub async fn lock_and_check(session: &mut Session, read: &Read) -> Result<()> {
    let sql = without_semicolon(&read.sql);
    let replaced_table = replaced_table_query(session.version);
    if let Some(table) = session.last_text(format!("EXPLAIN (COSTS OFF) {sql}\n; {replaced_table}")).await? {
        let message = format!("{table} was rewritten or replaced after the transaction took its snapshot");
        return Err(Error::new(Kind::StaleSnapshot, message).with_hint("read it in a new transaction"));
    }
    let Some(shape) = &read.shape else { return Ok(()) };
    let described = session.describe(sql).await?;
    let origins = origins(session, &described).await?;
    if signature(&described, &origins) != shape.columns || !are_unchanged(session, &shape.inputs).await? {
        return Err(columns_changed());
    }
    Ok(())
}

/// Makes a query fit to stand inside another statement.
pub fn without_semicolon(sql: &str) -> &str {
    sql.trim_end().trim_end_matches(';')
}

fn type_id(column: &PgColumn, origin: &Origin) -> TypeId {
    origin.id.unwrap_or((types::oid_of(column), -1))
}

fn signature(described: &[PgColumn], origins: &[Origin]) -> Vec<String> {
    let entry = |(column, origin): (&PgColumn, &Origin)| {
        let (stored, modifier) = type_id(column, origin);
        format!("{} {} {stored} {modifier}", column.name(), types::oid_of(column))
    };
    described.iter().zip(origins).map(entry).collect()
}

async fn are_unchanged(session: &mut Session, inputs: &[InputColumn]) -> Result<bool> {
    if inputs.is_empty() {
        return Ok(true);
    }
    let tables = inputs.iter().map(|input| quote(&input.table)).collect::<Vec<_>>().join(", ");
    let query = format!("SELECT {INPUT} FROM pg_attribute WHERE attrelid = ANY (ARRAY[{tables}]::oid[])");
    let present: Vec<InputColumn> = session.records(&query).await?;
    Ok(inputs.iter().all(|input| present.contains(input)))
}

/// A query that is only looked at must not fail the open transaction.
async fn describe(session: &mut Session, sql: &str) -> Result<Vec<PgColumn>> {
    if session.status != Status::Open {
        return session.describe(sql).await;
    }
    session.control_transaction(Transaction::Savepoint(SAVEPOINT)).await?;
    let described = session.describe(sql).await;
    if !described.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected) {
        session.control_transaction(Transaction::RollbackTo(SAVEPOINT)).await?;
    }
    described
}

/// The driver hides type modifiers, so they come from the table columns that the result's columns stand for.
async fn origins(session: &mut Session, columns: &[PgColumn]) -> Result<Vec<Origin>> {
    let origins = origin_rows(columns);
    let query = format!(
        "SELECT (SELECT ARRAY[atttypid::int8, atttypmod] FROM pg_attribute WHERE attrelid = rel AND attnum = num) AS id,
                CASE WHEN row_security_active(rel) THEN rel::regclass::text END AS filtered_table
         FROM (VALUES {origins}) AS origin (place, rel, num) ORDER BY place"
    );
    session.records(&query).await
}

/// Returns the positions of the query's columns that belong to their table's primary key.
pub async fn key_positions(session: &mut Session, sql: &str) -> Result<Vec<usize>> {
    let origins = origin_rows(&session.describe(without_semicolon(sql)).await?);
    let positions = format!(
        "ARRAY(SELECT place FROM (VALUES {origins}) AS origin (place, rel, num)
               JOIN pg_constraint ON conrelid = rel AND contype = 'p' AND num = ANY (conkey) ORDER BY place)"
    );
    session.value(&positions).await
}

/// Returns a row of `VALUES` for each column: its position, its table, and its number in that table.
fn origin_rows(columns: &[PgColumn]) -> String {
    let origin = |(at, column): (usize, &PgColumn)| {
        let table = column.relation_id().map_or(0, |oid| oid.0);
        let number = column.relation_attribute_no();
        format!("({at}, {table}::oid, {})", number.unwrap_or(0))
    };
    columns.iter().enumerate().map(origin).collect::<Vec<_>>().join(", ")
}

/// Finds the types of computed columns from a temporary view, which is then rolled back. The result is empty where
/// there can be no such view.
async fn computed_types(session: &mut Session, sql: &str, width: usize) -> Result<ComputedTypes> {
    let allowed =
        "NOT current_setting('transaction_read_only')::bool AND has_database_privilege(current_database(), 'TEMP')";
    if session.status != Status::Idle || !session.value::<bool>(allowed).await? {
        return Ok(ComputedTypes::default());
    }
    session.control_transaction(Transaction::Begin).await?;
    let computed =
        match session.command(&format!("CREATE TEMP VIEW xdb_shape ({}) AS {sql}", column_aliases(width))).await {
            Ok(_) => describe_view(session).await?,
            Err(error) if error.kind() == Kind::Disconnected => return Err(error),
            Err(_) => ComputedTypes::default(),
        };
    session.control_transaction(Transaction::Rollback).await?;
    Ok(computed)
}

/// A computed column has a modifier only if it takes one from a table's column, or from a cast.
async fn describe_view(session: &mut Session) -> Result<ComputedTypes> {
    let view = "'pg_temp.xdb_shape'::regclass";
    let ids = format!(
        "ARRAY(SELECT ARRAY[atttypid::int8, atttypmod] FROM pg_attribute
               WHERE attrelid = {view} AND attnum > 0 ORDER BY attnum)"
    );
    let inputs = format!(
        "SELECT {INPUT} FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
         JOIN pg_attribute ON refclassid = 'pg_class'::regclass AND attrelid = refobjid AND attnum = refobjsubid
         WHERE ev_class = {view} AND attrelid <> ev_class AND atttypmod <> -1"
    );
    Ok(ComputedTypes { ids: session.value(&ids).await?, inputs: session.records(&inputs).await? })
}
