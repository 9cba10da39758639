//! Moves the sequences behind `serial` and identity columns past the ids that were copied in.

use serde::Deserialize;

use super::dialect::DIALECT;
use super::literal::{quote, regclass};
use super::session::Session;
use crate::connector::Write;
use crate::error::Result;
use crate::value::Type;

#[derive(Deserialize)]
struct Sequence {
    name: String,
    column: String,
    ascending: bool,
    /// This is the last value that the sequence can give.
    end: i64,
    movable: bool,
}

pub async fn notices(session: &mut Session, write: &Write) -> Result<Vec<String>> {
    let notice = |Sequence { name, column, .. }: Sequence| {
        format!(
            "sequence {name} will not be moved past the copied ids: the role needs SELECT and UPDATE on the sequence, and SELECT on column {column}"
        )
    };
    Ok(sequences(session, write).await?.into_iter().filter(|sequence| !sequence.movable).map(notice).collect())
}

pub async fn advance(session: &mut Session, write: &Write) -> Result<()> {
    for Sequence { name, column, ascending, end, .. } in sequences(session, write).await?.iter().filter(|s| s.movable) {
        let furthest = if *ascending { "max" } else { "min" };
        let beyond = if *ascending { '>' } else { '<' };
        let table = write.table.path.quoted(&DIALECT);
        let column = DIALECT.quote_name(column);
        let sql = format!(
            "SELECT setval({}, id::int8)
             FROM (SELECT {furthest}({column}) FROM {table} WHERE NOT {column} {beyond} {end}) AS copied (id), {name}
             WHERE id {beyond} last_value OR (id = last_value AND NOT is_called)",
            quote(name)
        );
        session.command(&sql).await?;
    }
    Ok(())
}

async fn sequences(session: &mut Session, write: &Write) -> Result<Vec<Sequence>> {
    let written = write.columns.iter().map(|index| &write.table.columns[*index]);
    let numbered =
        written.filter(|it| it.auto_numbered && matches!(it.column.ty, Type::Int { .. } | Type::Decimal { .. }));
    let names: Vec<String> = numbered.map(|it| quote(&it.column.name)).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let table = regclass(&write.table.path);
    let names = names.join(", ");
    let query = format!(
        "SELECT seqrelid::regclass::text AS name, attname AS column, seqincrement > 0 AS ascending,
           CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS end,
           has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')
             AND has_column_privilege(attrelid, attnum, 'SELECT') AS movable
         FROM pg_attribute, LATERAL (
           SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = classid
             AND refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i'
           UNION SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
             WHERE adrelid = attrelid AND adnum = attnum AND refclassid = 'pg_class'::regclass
         ) AS used (relid) JOIN pg_sequence ON seqrelid = relid
         WHERE attrelid = {table} AND attname IN ({names})"
    );
    session.records(&query).await
}

/// One query reads this many sequences, and has a lock on each.
const SEQUENCES_IN_ONE_QUERY: usize = 200;

#[derive(Deserialize)]
pub struct Position {
    pub oid: String,
    pub name: String,
    /// The id of the schema object that creates it. An identity's sequence is created with its table.
    pub id: String,
    pub step: i64,
    /// It starts again, or ends before its type does.
    pub is_bounded: bool,
    pub last_value: i64,
    pub is_called: bool,
}

/// Reads the sequences in `pg_class c` that meet the condition, and that the account may read.
pub async fn positions(session: &mut Session, condition: &str) -> Result<Vec<Position>> {
    let queries = format!(
        "ARRAY(SELECT format('SELECT %L AS oid, %L AS name, %L AS id, %s AS step, %L::bool AS is_bounded,
                             last_value, is_called FROM %s',
                   c.oid, relname, coalesce('relation ' || (
                       SELECT t.relname FROM pg_depend JOIN pg_class t ON t.oid = refobjid
                       WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'i'), 'sequence ' || relname),
                   seqincrement, seqcycle OR seqmax NOT IN (-1, 32767, 2147483647, 9223372036854775807), c.oid::regclass)
               FROM pg_class c JOIN pg_sequence ON seqrelid = c.oid
               WHERE {condition} AND has_sequence_privilege(seqrelid, 'SELECT'))"
    );
    let mut positions = Vec::new();
    for queries in session.value::<Vec<String>>(&queries).await?.chunks(SEQUENCES_IN_ONE_QUERY) {
        positions.extend(session.records(&queries.join(" UNION ALL ")).await?);
    }
    Ok(positions)
}
