//! Finds what depends on a schema's tables through foreign keys and partitions. A key that refers to a partition also
//! refers to rows of its table, and the other way round.

use serde::Deserialize;

use super::introspection::{foreign_keys_where, schema_oid};
use super::session::Session;
use crate::connector::TablePath;
use crate::connector::model::Dependent;
use crate::error::Result;

/// Each partition with each table that it is a part of, the nearest first.
const PARTITIONS: &str = "WITH RECURSIVE within (part, whole, depth) AS (
        SELECT inhrelid, inhparent, 1 FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE relispartition AND relkind NOT IN ('i', 'I')
        UNION ALL SELECT part, inhparent, depth + 1 FROM within JOIN pg_inherits ON inhrelid = whole)
    SELECT json_build_array(pn.nspname, p.relname) AS part, json_build_array(wn.nspname, w.relname) AS whole
    FROM within JOIN pg_class p ON p.oid = part JOIN pg_namespace pn ON pn.oid = p.relnamespace
    JOIN pg_class w ON w.oid = whole JOIN pg_namespace wn ON wn.oid = w.relnamespace ORDER BY depth";

#[derive(Deserialize)]
struct Within {
    part: (String, String),
    whole: (String, String),
}

pub async fn keys_and_partitions(session: &mut Session, schema: &str) -> Result<Vec<Dependent>> {
    let may_refer_here = format!(
        "conparentid = 0 AND confrelid IN (SELECT oid FROM pg_class WHERE relnamespace = {} OR relispartition OR relkind = 'p')",
        schema_oid(Some(schema))
    );
    let keys = foreign_keys_where(session, &may_refer_here).await?;
    let path = |(schema, name): &(String, String)| TablePath::of(schema, name);
    let within: Vec<_> =
        session.records::<Within>(PARTITIONS).await?.iter().map(|it| (path(&it.part), path(&it.whole))).collect();
    let is_here = |table: &&TablePath| table.database.as_deref() == Some(schema);
    let mut dependents = Vec::new();
    for key in keys {
        let wholes = within.iter().filter(|(part, whole)| *part == key.table && whole.database == part.database);
        let user = wholes.map(|(_, whole)| whole).next_back().unwrap_or(&key.table);
        let parts = within.iter().filter(|(_, whole)| *whole == key.parent).map(|(part, _)| part);
        let wholes = within.iter().filter(|(part, _)| *part == key.parent).map(|(_, whole)| whole);
        for table in parts.chain(wholes).chain([&key.parent]).filter(is_here) {
            dependents.push(Dependent { table: table.name.clone(), user: user.clone(), ..key.clone().into() });
        }
    }
    // A partition in its table's own schema is a part of that table, and needs nothing of it.
    for (part, whole) in &within {
        if let Some((table, user)) = [(part, whole), (whole, part)].into_iter().find(|(table, _)| is_here(table)) {
            dependents.push(Dependent {
                table: table.name.clone(),
                user: user.clone(),
                foreign_key: None,
                shares_rows: true,
            });
        }
    }
    Ok(dependents)
}
