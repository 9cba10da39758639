//! Looks types up in `pg_type`.

use std::collections::HashMap;

use super::session::Session;
use super::types::{PgType, TypeId, Types};
use crate::error::Result;

/// Loads these types, and all that they are made of.
pub async fn load(session: &mut Session, mut wanted: Vec<TypeId>) -> Result<Types> {
    let mut known = HashMap::new();
    while !wanted.is_empty() {
        let found: Vec<PgType> = session.records(&query(&wanted)).await?;
        wanted = found.iter().flat_map(|ty| &ty.parts).copied().collect();
        known.extend(found.into_iter().map(|ty| (ty.id, ty)));
        wanted.retain(|id| !known.contains_key(id));
    }
    Ok(Types::new(known))
}

fn query(ids: &[TypeId]) -> String {
    let ids = ids.iter().map(|(oid, modifier)| format!("({oid}::oid, {modifier})")).collect::<Vec<_>>().join(", ");
    format!(
        "SELECT ARRAY[t.oid::int8, modifier] AS id, category, typdelim::text AS delimiter,
           format_type(t.oid, modifier) AS name, format_type(t.oid, -1) AS bare_name,
           CASE category
             WHEN 'domain' THEN ARRAY[[typbasetype::int8, typtypmod]]
             WHEN 'array' THEN ARRAY[[typelem::int8, modifier]]
             WHEN 'range' THEN ARRAY(SELECT ARRAY[rngsubtype::int8, -1] FROM pg_range WHERE rngtypid = t.oid)
             WHEN 'multirange' THEN ARRAY(
               SELECT ARRAY[rngsubtype::int8, -1] FROM pg_range r WHERE to_json(r) ->> 'rngmultitypid' = t.oid::text)
             ELSE ARRAY(SELECT ARRAY[atttypid::int8, atttypmod] FROM pg_attribute
               WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
           END AS parts,
           ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
           CASE WHEN t.oid = 'money'::regtype THEN 0::money::text END AS zero
         FROM (SELECT DISTINCT * FROM (VALUES {ids}) AS ids) AS wanted (typid, modifier) JOIN pg_type t ON t.oid = typid,
           LATERAL (SELECT CASE typtype WHEN 'd' THEN 'domain' WHEN 'e' THEN 'enum' WHEN 'c' THEN 'record'
             WHEN 'r' THEN 'range' WHEN 'm' THEN 'multirange'
             ELSE CASE WHEN typinput = 'array_in'::regproc THEN 'array' ELSE 'scalar' END END) AS kind (category)"
    )
}
