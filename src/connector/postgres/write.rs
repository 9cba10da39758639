//! Chooses how rows reach a table, and prepares each cell for it.

use std::sync::Arc;

use serde::Deserialize;

use super::codec::Codec;
use super::insert::Insert;
use super::limits::Limit;
use super::notation::{regclass, write_value};
use super::session::Session;
use super::types::{TypeId, Types};
use super::{copy_in, sequences};
use crate::connector::{OnConflict, RowSource, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};
use crate::value::Value;

/// What the catalog says about a table and its partitions.
#[derive(Deserialize)]
pub struct Facts {
    /// It is a view, or has rules or row security. `COPY` would bypass or refuse these.
    needs_insert: bool,
    pub has_triggers: bool,
    pub has_exclusions: bool,
    pub refers_to_itself: bool,
    /// The identity columns that no `UPDATE` may set.
    pub fixed_columns: Vec<String>,
    types: std::collections::HashMap<String, TypeId>,
}

pub struct Field {
    pub name: String,
    pub codec: Codec,
    /// The type to cast text to, leaving lengths and domains for the assignment to check.
    pub cast: String,
    limit: Option<Limit>,
    decimal_point: char,
}

pub struct Target {
    pub write: Write,
    pub facts: Facts,
    pub fields: Vec<Field>,
    insert: Option<Insert>,
}

pub async fn plan(session: &mut Session, write: &Write) -> Result<WritePlan> {
    if session.server.read_only {
        return Err(Error::failed("the link is read-only"));
    }
    session.target = None;
    let target = target(session, write).await?;
    let sql = match &target.insert {
        Some(insert) => {
            session.describe(&insert.sql).await?;
            insert.deletes.iter().chain([&insert.sql]).cloned().collect::<Vec<_>>().join("; ")
        }
        None => copy_in::statement(&target),
    };
    Ok(WritePlan { sql, notices: sequences::notices(session, write).await? })
}

pub async fn write(session: &mut Session, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
    let target = target(session, write).await?;
    let mut changes = Vec::new();
    // Such a table takes one long `COPY`, during which nothing reads what its triggers say.
    if target.insert.is_none() && target.facts.has_triggers && target.facts.refers_to_itself {
        let [level] = session.show(["client_min_messages"]).await?;
        changes.push(("client_min_messages", level, "error"));
    }
    // With this setting off, a NULL element would be read as the text NULL. A record may hold an array too.
    if target.fields.iter().any(|field| field.codec == Codec::Other) && session.show(["array_nulls"]).await? == ["off"]
    {
        changes.push(("array_nulls", "off".to_owned(), "on"));
    }
    let settings = session.override_settings(&changes).await?;
    let written = match &target.insert {
        Some(insert) => insert.write(session, &target, rows).await,
        None => copy_in::write(session, &target, rows).await,
    };
    let written = session.settle(written).await;
    session.end_override(settings, written).await
}

async fn target(session: &mut Session, write: &Write) -> Result<Arc<Target>> {
    let same = |known: &Write| {
        (&known.table, &known.columns, &known.options) == (&write.table, &write.columns, &write.options)
    };
    if let Some(target) = session.target.as_ref().filter(|target| same(&target.write)) {
        return Ok(target.clone());
    }
    if write.columns.is_empty() {
        return Err(Error::failed(format_args!("there is no column of {} to write", write.table.path)));
    }
    let facts: Facts = session.record(&facts_query(write)).await?;
    let types = Types::load(session, facts.types.values().copied().collect()).await?;
    let mut fields = Vec::new();
    for column in write.targets() {
        let changed = || Error::failed(format_args!("column {} of {} has changed", column.name, write.table.path));
        let id = *facts.types.get(&column.name).ok_or_else(changed)?;
        // Binary cells of one type could pass for another's.
        if Codec::of(&types.column(&column.name, id)?) != Codec::of(column) {
            return Err(changed());
        }
        let base = types.base(id)?;
        fields.push(Field {
            name: column.name.clone(),
            codec: Codec::of(column),
            cast: base.bare_name.clone(),
            limit: Limit::of_column(&types, id)?,
            decimal_point: base.decimal_point(),
        });
    }
    let mut target = Target { write: write.clone(), facts, fields, insert: None };
    if target.facts.needs_insert || write.options.on_conflict != OnConflict::Error {
        target.insert = Some(Insert::new(&target)?);
    }
    Ok(session.target.insert(Arc::new(target)).clone())
}

fn facts_query(write: &Write) -> String {
    let table = regclass(&write.table.path);
    format!(
        "WITH tree AS (SELECT {table} AS relid UNION SELECT relid FROM pg_partition_tree({table}))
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

impl Target {
    pub fn swallowed(&self, missing: u64, sent: u64) -> Error {
        let table = &self.write.table.path;
        Error::failed(format_args!(
            "{table} did not store {missing} of {sent} rows: a trigger or rule discarded or redirected them"
        ))
    }
}

impl Field {
    /// Refuses text that the server would change.
    #[inline]
    pub fn check(&self, value: Value<'_>) -> Result<()> {
        match (&self.limit, value) {
            (Some(limit), Value::Text(text)) => {
                limit.breach(text).map_or(Ok(()), |reason| Err(self.refuse(value, reason)))
            }
            _ => Ok(()),
        }
    }

    /// Appends a value, other than NULL, in the type's input notation.
    pub fn write_text(&self, value: Value<'_>, out: &mut String) -> Result<()> {
        let start = out.len();
        write_value(self.codec, value, out).ok_or_else(|| self.unfit(value))?;
        if out[start..].contains('\0') {
            return Err(self.refuse(value, "the server cannot store a NUL character"));
        }
        if !matches!(value, Value::Wire(_)) {
            self.check(Value::Text(&out[start..]))?;
        }
        if self.decimal_point != '.'
            && let Some(point) = out[start..].find('.')
        {
            out.replace_range(start + point..=start + point, self.decimal_point.encode_utf8(&mut [0; 4]));
        }
        Ok(())
    }

    pub fn unfit(&self, value: Value<'_>) -> Error {
        self.refuse(value, &format!("it does not fit type {}", self.cast))
    }

    fn refuse(&self, value: Value<'_>, reason: &str) -> Error {
        Error::new(Kind::BadRow, format_args!("column {}: cannot write '{:.60}': {reason}", self.name, value.to_text()))
    }
}
