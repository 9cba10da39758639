//! Reads a database's views, routines, triggers, events and sequences, as the statements that create them.

use super::dialect::{CATALOG_DIALECT, DIALECT};
use super::failure::none_if_refused;
use super::introspection::grants;
use super::record::Record;
use super::session::Session;
use crate::connector::model::{Finding, NativeSchema, Outcome, Phase, SchemaObject, relations_used_by};
use crate::error::Result;

/// What a server hides from an account that lacks a privilege on the whole database.
const HIDDEN: [(&str, &[&str]); 4] = [
    ("table", &["SELECT"]),
    ("trigger", &["TRIGGER"]),
    ("event", &["EVENT"]),
    ("routine", &["EXECUTE", "ROUTINE", "SHOW_ROUTINE"]),
];

impl Session {
    /// The database must be the one in use, so that the text of its views does not name it.
    pub async fn read_programs(&mut self, schema: &mut NativeSchema) -> Result<()> {
        let database = DIALECT.quote_text(&schema.database);
        let sql = format!(
            "SELECT TABLE_NAME name, TABLE_TYPE kind FROM information_schema.TABLES WHERE TABLE_SCHEMA = {database} ORDER BY 1;
             SELECT ROUTINE_NAME name, ROUTINE_TYPE kind FROM information_schema.ROUTINES
             WHERE ROUTINE_SCHEMA = {database} ORDER BY 2, 1;
             SELECT TRIGGER_NAME name, 'TRIGGER' kind, EVENT_OBJECT_TABLE owner FROM information_schema.TRIGGERS
             WHERE TRIGGER_SCHEMA = {database} ORDER BY EVENT_OBJECT_TABLE, ACTION_ORDER"
        );
        let mut listed = self.client.query_all(&sql).await?;
        let events = format!(
            "SELECT EVENT_NAME name, 'EVENT' kind FROM information_schema.EVENTS WHERE EVENT_SCHEMA = {database}"
        );
        listed.push(self.client.query_if_allowed(&events).await?);
        let tables = listed.first().into_iter().flatten().filter(|record| record.text("kind") != "SEQUENCE");
        let relations: Vec<_> = tables.map(|record| record.text("name")).collect();

        // A view may call a routine, but the server creates a routine without looking at what it reads.
        listed.swap(0, 1);
        for record in listed.iter().flatten() {
            let (name, kind) = (record.text("name"), record.text("kind"));
            if matches!(kind.as_str(), "BASE TABLE" | "SYSTEM VERSIONED" | "TEMPORARY") {
                continue;
            }
            let mut object = self.read_program(&kind, &name).await?;
            if matches!(kind.as_str(), "VIEW" | "TRIGGER") {
                object.needs = relations_used_by(&object.text(), &CATALOG_DIALECT, &relations);
            }
            schema.objects.push(match record.get("owner") {
                Some(table) => object.on(&table),
                None => object,
            });
        }
        self.note_hidden(schema).await
    }

    async fn read_program(&mut self, kind: &str, name: &str) -> Result<SchemaObject> {
        let quoted = DIALECT.quote_name(name);
        let shown = none_if_refused(self.client.query_row(&format!("SHOW CREATE {kind} {quoted}")).await)?;
        let position = match kind {
            "VIEW" | "SEQUENCE" => 1,
            "EVENT" => 3,
            _ => 2,
        };
        let text =
            shown.as_ref().and_then(|record| Some((settings(record, &record.at(position)?), record.at(position)?)));
        let phase = if kind == "SEQUENCE" { Phase::Tables } else { Phase::Programs };
        let statement = text.as_ref().map(|(settings, text)| format!("{settings}{text}")).unwrap_or_default();
        Ok(SchemaObject {
            drop: Some(format!("DROP {kind} IF EXISTS {quoted}")).filter(|_| kind != "TRIGGER"),
            obstacle: text.is_none().then(|| "the server does not show its text to this account".to_owned()),
            ..SchemaObject::new(phase, &kind.to_lowercase(), name, statement)
        })
    }

    async fn note_hidden(&mut self, schema: &mut NativeSchema) -> Result<()> {
        let records = self.client.query_if_allowed("SHOW GRANTS").await?;
        let held: Vec<_> = records.iter().filter_map(|record| record.at(0)).collect();
        for (kind, privileges) in HIDDEN {
            let reads_all = kind == "routine" && held.iter().any(|grant| grants(grant, &["SELECT"], "*", "*"));
            if !reads_all && !held.iter().any(|grant| grants(grant, privileges, &schema.database, "*")) {
                let reason = format!(
                    "the account lacks {} on the whole source database, so the server may hide some",
                    privileges[0]
                );
                schema.hidden.push(Finding::new(Outcome::LeftOut, None, kind, "(unknown)", reason));
            }
        }
        Ok(())
    }

    /// A sequence's stored value is past every value that its cache may have given out.
    pub async fn read_sequence_positions(&mut self, database: &str) -> Result<Vec<(String, String)>> {
        let from = DIALECT.quote_name(database);
        let mut positions = Vec::new();
        for record in self.client.query(&format!("SHOW FULL TABLES FROM {from} WHERE Table_type = 'SEQUENCE'")).await? {
            let name = record.at(0).unwrap_or_default();
            let quoted = DIALECT.quote_name(&name);
            let sql = format!("SELECT next_not_cached_value next FROM {from}.{quoted}");
            let next =
                self.client.query_if_allowed(&sql).await?.first().and_then(|record| record.number::<i128>("next"));
            positions.extend(next.map(|next| (format!("sequence {name}"), format!("DO SETVAL({quoted}, {next}, 0)"))));
        }
        Ok(positions)
    }
}

/// A program runs under the settings that it was created with, so those are set first.
fn settings(shown: &Record, text: &str) -> String {
    let mut assignments = Vec::new();
    for name in ["sql_mode", "time_zone", "collation_connection", "character_set_client"] {
        let Some(value) = shown.get(name) else { continue };
        // xdb sends the text as UTF-8.
        if name != "character_set_client" || text.is_ascii() || value.starts_with("utf8") {
            assignments.push(format!("{name} = {}", DIALECT.quote_text(&value)));
        }
    }
    if assignments.is_empty() { String::new() } else { format!("SET {};\n", assignments.join(", ")) }
}
