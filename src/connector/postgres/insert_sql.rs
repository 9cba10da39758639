//! The statements for a write that `COPY` cannot do. Each one takes its rows as one array of text for each column.

use super::codec::Codec;
use super::dialect::DIALECT;
use super::literal::column_aliases;
use super::target::Target;
use crate::connector::OnConflict;
use crate::error::{Error, Result};

pub struct InsertSql {
    /// For `REPLACE`, these first delete the rows that have the incoming keys.
    pub deletes: Vec<String>,
    pub insert: String,
    /// This query returns the incoming rows whose keys are not in the table. It is there only if a skipped row might
    /// not be a duplicate.
    pub find_missing: Option<String>,
    pub may_skip: bool,
    /// Each of these keys may have a value only once in a statement. A key is the positions of its cells.
    pub distinct_keys: Vec<Vec<usize>>,
}

impl InsertSql {
    pub fn new(target: &Target) -> Result<Self> {
        let Target { write, fields, facts } = target;
        let table = write.table.path.quoted(&DIALECT);
        let cells =
            |key: &[usize]| key.iter().map(|index| write.columns.iter().position(|other| other == index)).collect();
        let keys: Vec<Vec<usize>> = write.table.keys().filter_map(cells).collect();
        let first_key = || {
            let path = &write.table.path;
            keys.first().ok_or_else(|| {
                Error::failed(format_args!(
                    "cannot update existing rows: {path} has no unique key among the written columns"
                ))
            })
        };
        let arrays = (1..=fields.len()).map(|n| format!("unnest(${n}::text[])")).collect::<Vec<_>>().join(", ");
        let incoming = format!("ROWS FROM ({arrays}) AS incoming ({})", column_aliases(fields.len()));
        let cast = |at: usize| format!("incoming.c{at}::{}", fields[at].cast);
        let matches = |key: &Vec<usize>| {
            let equal = |at: &usize| format!("present.{} = {}", DIALECT.quote_name(&fields[*at].name), cast(*at));
            key.iter().map(equal).collect::<Vec<_>>().join(" AND ")
        };
        let insert = format!(
            "INSERT INTO {table} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {incoming}",
            DIALECT.quote_names(fields.iter().map(|field| &field.name)),
            (0..fields.len()).map(cast).collect::<Vec<_>>().join(", "),
        );
        let mut sql =
            Self { deletes: Vec::new(), insert, find_missing: None, may_skip: false, distinct_keys: Vec::new() };
        match &write.options.on_conflict {
            OnConflict::Error => {}
            OnConflict::Ignore => {
                sql.insert.push_str(" ON CONFLICT DO NOTHING");
                sql.may_skip = true;
                let lacks = |key| format!(" AND NOT EXISTS (SELECT FROM {table} AS present WHERE {})", matches(key));
                if facts.has_triggers || facts.has_exclusions {
                    let conditions: String = keys.iter().map(lacks).collect();
                    sql.find_missing = Some(format!("SELECT FROM {incoming} WHERE true{conditions}"));
                }
            }
            OnConflict::Update => {
                let key = first_key()?;
                let assignments = assignments(target, key);
                let columns = DIALECT.quote_names(key.iter().map(|at| &fields[*at].name));
                sql.may_skip = assignments.is_empty();
                let action = if sql.may_skip { "NOTHING" } else { "UPDATE SET " };
                sql.insert.push_str(&format!(" ON CONFLICT ({columns}) DO {action}{assignments}"));
                sql.distinct_keys = vec![key.clone()];
            }
            OnConflict::Replace => {
                let delete = |key| format!("DELETE FROM {table} AS present USING {incoming} WHERE {}", matches(key));
                sql.deletes = keys.iter().map(delete).collect();
                sql.distinct_keys = keys;
            }
            OnConflict::Clause(clause) => {
                sql.insert.push_str(&format!(" {clause}"));
                sql.may_skip = true;
                sql.distinct_keys = keys;
            }
        }
        Ok(sql)
    }
}

/// Leaves out a key column whose equal values are identical: setting it would block rows that refer to this one.
fn assignments(target: &Target, key: &[usize]) -> String {
    let settable = |at: &usize| !(key.contains(at) && target.facts.fixed_columns.contains(&target.fields[*at].name));
    let is_exact =
        |at: &usize| matches!(target.fields[*at].codec, Codec::Int2 | Codec::Int4 | Codec::Int8 | Codec::Uuid);
    let mut cells: Vec<usize> = (0..target.fields.len()).filter(settable).collect();
    if cells.iter().any(|at| !key.contains(at)) {
        cells.retain(|at| !(key.contains(at) && is_exact(at)));
    }
    let assign = |at: &usize| format!("{0} = EXCLUDED.{0}", DIALECT.quote_name(&target.fields[*at].name));
    cells.iter().map(assign).collect::<Vec<_>>().join(", ")
}
