//! Reads a schema as the statements that create it again, under any name.

use std::collections::HashMap;

use serde::Deserialize;

use super::dialect::DIALECT;
use super::introspection::schema_oid;
use super::literal::quote;
use super::native_queries::{dependencies, object_queries};
use super::session::Session;
use crate::connector::model::{Finding, NativeSchema, Outcome, Phase, SchemaObject};
use crate::error::Result;

/// A query gives only the fields that apply to its kind of object.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRow {
    id: String,
    kind: String,
    name: String,
    part_of: Option<String>,
    needs: Option<String>,
    statements: Vec<Option<String>>,
    /// How `COMMENT ON`, `ALTER` and `DROP` name it, such as `TYPE mood`.
    target: Option<String>,
    comment: Option<String>,
    /// Its owner, unless that is the account which reads it.
    owner: Option<String>,
    /// It is `None` while the object has the privileges that it was created with.
    grants: Option<Vec<Grant>>,
    is_modelled: bool,
    is_on_demand: bool,
    obstacle: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    /// `None` is everybody.
    role: Option<String>,
    privilege: String,
    is_grantable: bool,
}

#[derive(Deserialize)]
struct Dependency {
    user: String,
    used: String,
}

pub async fn read(session: &mut Session, schema: &str) -> Result<NativeSchema> {
    let namespace = schema_oid(Some(schema));
    let mut needs = HashMap::<String, Vec<String>>::new();
    for Dependency { user, used } in session.records(&dependencies(&namespace)).await? {
        needs.entry(user).or_default().push(used);
    }
    let mut objects = Vec::new();
    let mut rights = Vec::new();
    for (phase, query) in object_queries(&namespace, &quote(schema), session.version) {
        for row in session.records::<ObjectRow>(&query).await? {
            rights.extend(owner_and_grants(&row));
            objects.push(object(phase, needs.remove(&row.id).unwrap_or_default(), row));
        }
    }
    objects.extend(rights);
    let hidden = hidden(session, &namespace).await?;
    Ok(NativeSchema { database: schema.to_owned(), objects, hidden, ..NativeSchema::default() })
}

fn object(phase: Phase, mut needs: Vec<String>, row: ObjectRow) -> SchemaObject {
    let mut statements: Vec<String> = row.statements.into_iter().flatten().collect();
    if let Some(target) = &row.target {
        statements.extend(row.comment.map(|comment| format!("COMMENT ON {target} IS {}", quote(&comment))));
        // Everybody may use a new routine or type, so one that was closed to them is closed from the start.
        let is_open = |grants: &Vec<Grant>| grants.iter().any(|grant| grant.role.is_none());
        if row.grants.as_ref().is_some_and(|grants| !is_open(grants)) {
            statements.push(format!("REVOKE ALL ON {} FROM PUBLIC", grant_target(target)));
        }
    }
    needs.extend(row.needs);
    let is_dropped_alone = row.part_of.is_none() && !matches!(row.kind.as_str(), "table" | "extension");
    let drop = row.target.filter(|_| is_dropped_alone).map(|target| format!("DROP {target}"));
    let is_required = phase <= Phase::Indexes && matches!(row.kind.as_str(), "table" | "partition" | "index");
    SchemaObject {
        id: row.id,
        part_of: row.part_of,
        needs,
        statements,
        drop,
        is_required,
        is_modelled: row.is_modelled,
        is_on_demand: row.is_on_demand,
        obstacle: row.obstacle,
        ..SchemaObject::new(phase, &row.kind, &row.name, "")
    }
}

/// `GRANT` calls a view a table, and an aggregate a function.
fn grant_target(target: &str) -> String {
    let renamed = [("MATERIALIZED VIEW ", "TABLE "), ("VIEW ", "TABLE "), ("AGGREGATE ", "FUNCTION ")];
    let found = renamed.iter().find_map(|(from, to)| Some(format!("{to}{}", target.strip_prefix(from)?)));
    found.unwrap_or_else(|| target.to_owned())
}

/// All that one role owns, or is granted, shares an id. So a role that the destination lacks is reported once.
fn owner_and_grants(row: &ObjectRow) -> Vec<SchemaObject> {
    let Some(target) = &row.target else { return Vec::new() };
    let part = |kind: &str, role: &str, sql: String| SchemaObject {
        part_of: Some(row.id.clone()),
        ..SchemaObject::new(Phase::Programs, kind, role, sql)
    };
    let mut objects = Vec::new();
    for Grant { role, privilege, is_grantable } in row.grants.iter().flatten() {
        let grantee = role.as_ref().map_or("PUBLIC".to_owned(), |role| DIALECT.quote_name(role));
        let option = if *is_grantable { " WITH GRANT OPTION" } else { "" };
        let sql = format!("GRANT {privilege} ON {} TO {grantee}{option}", grant_target(target));
        objects.push(part("privileges", role.as_deref().unwrap_or("PUBLIC"), sql));
    }
    if let Some(owner) = &row.owner {
        objects.push(part("owner", owner, format!("ALTER {target} OWNER TO {}", DIALECT.quote_name(owner))).modelled());
    }
    objects
}

async fn hidden(session: &mut Session, namespace: &str) -> Result<Vec<Finding>> {
    let sequences = format!(
        "ARRAY(SELECT relname FROM pg_class WHERE relnamespace = {namespace}
               AND CASE WHEN relkind = 'S' THEN NOT has_sequence_privilege(oid, 'SELECT') END ORDER BY 1)"
    );
    let reason = "the account cannot read its position, so it only moves past the ids that were copied";
    let sequences: Vec<String> = session.value(&sequences).await?;
    let mut hidden: Vec<_> =
        sequences.iter().map(|name| Finding::new(Outcome::Changed, None, "sequence", name, reason)).collect();
    let typed = format!("ARRAY(SELECT relname FROM pg_class WHERE relnamespace = {namespace} AND reloftype <> 0)");
    for table in session.value::<Vec<String>>(&typed).await? {
        hidden.push(Finding::new(
            Outcome::Changed,
            Some(&table),
            "typed table",
            &table,
            "its columns no longer follow their type",
        ));
    }
    let with_large_objects = format!(
        "ARRAY(SELECT json_build_array(relname, attname) FROM pg_class c
               JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 JOIN pg_type t ON t.oid = atttypid
               WHERE relnamespace = {namespace} AND relkind IN ('r', 'p') AND typname IN ('oid', 'lo')
                   AND EXISTS (SELECT FROM pg_largeobject_metadata))"
    );
    for (table, column) in session.value::<Vec<(String, String)>>(&with_large_objects).await? {
        let reason = "the column's numbers are copied, but not any large objects that they stand for";
        hidden.push(Finding::new(Outcome::LeftOut, Some(&table), "large objects", &column, reason));
    }
    Ok(hidden)
}
