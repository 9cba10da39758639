//! Chooses how rows reach a table: through `COPY`, or through `INSERT`.

use std::sync::Arc;

use super::codec::Codec;
use super::insert_sql::InsertSql;
use super::literal::regclass;
use super::overrides::{Override, SettingChange};
use super::session::Session;
use super::target::{Facts, Target};
use super::version::Version;
use super::{copy_in, insert, sequences, type_catalog};
use crate::connector::{RowSource, Write, WritePlan, Written};
use crate::error::{Error, Result};

pub async fn plan(session: &mut Session, write: &Write) -> Result<WritePlan> {
    if session.server.read_only {
        return Err(Error::failed("the link is read-only"));
    }
    session.target = None;
    let target = load_target(session, write).await?;
    let sql = match insert_sql(&target)? {
        Some(statements) => {
            session.describe(&statements.insert).await?;
            statements.deletes.iter().chain([&statements.insert]).cloned().collect::<Vec<_>>().join("; ")
        }
        None => copy_in::statement(&target),
    };
    Ok(WritePlan { sql, notices: sequences::notices(session, write).await?, speed_advice: None })
}

pub async fn write(session: &mut Session, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
    let target = load_target(session, write).await?;
    let statements = insert_sql(&target)?;
    let mut changes = Vec::new();
    // A table that refers to itself takes one long `COPY`, during which nothing reads its triggers' notices.
    if target.can_use_copy() && target.facts.has_triggers && target.facts.refers_to_itself {
        let [level] = session.show(["client_min_messages"]).await?;
        changes.push(SettingChange { name: "client_min_messages", current: level, wanted: "error" });
    }
    // With this setting off, a NULL element would be read as the text NULL. A record may hold an array too.
    if target.fields.iter().any(|field| field.codec == Codec::Other) && session.show(["array_nulls"]).await? == ["off"]
    {
        changes.push(SettingChange { name: "array_nulls", current: "off".to_owned(), wanted: "on" });
    }
    let settings = Override::apply(session, &changes).await?;
    let written = match &statements {
        Some(statements) => insert::write(session, &target, statements, rows).await,
        None => copy_in::write(session, &target, rows).await,
    };
    settings.end(session, written).await
}

/// Returns `None` if the rows go through `COPY`.
fn insert_sql(target: &Target) -> Result<Option<InsertSql>> {
    if target.can_use_copy() { Ok(None) } else { InsertSql::new(target).map(Some) }
}

async fn load_target(session: &mut Session, write: &Write) -> Result<Arc<Target>> {
    if let Some(target) = &session.target
        && target.is_for(write)
    {
        return Ok(target.clone());
    }
    if write.columns.is_empty() {
        return Err(Error::failed(format_args!("there is no column of {} to write", write.table.path)));
    }
    let facts: Facts = session.record(&facts_query(write, session.version)).await?;
    let types = type_catalog::load(session, facts.types.values().copied().collect()).await?;
    let target = Target::new(write, facts, &types)?;
    Ok(session.target.insert(Arc::new(target)).clone())
}

fn facts_query(write: &Write, version: Version) -> String {
    let table = regclass(&write.table.path);
    let with_partitions = version.with_partitions(&table);
    format!(
        "WITH tree AS (SELECT unnest({with_partitions}))
         SELECT relkind = 'v' OR row_security_active(oid)
             OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '3') AS needs_insert,
           EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal AND tgtype & 4 > 0)
             AS has_triggers,
           EXISTS (SELECT FROM pg_index WHERE indrelid IN (TABLE tree) AND indisexclusion) AS has_exclusions,
           EXISTS (SELECT FROM pg_constraint WHERE conrelid IN (TABLE tree) AND confrelid IN (TABLE tree))
             AS refers_to_itself,
           ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attidentity = 'a') AS fixed_columns,
           (SELECT json_object_agg(attname, ARRAY[atttypid::int8, atttypmod]) FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS types
         FROM pg_class c WHERE oid = {table}"
    )
}
