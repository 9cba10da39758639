//! What `\d` shows of a table: its columns, and under them its keys, indexes, foreign keys and triggers.

use std::sync::Arc;

use super::inspect::Section;
use super::selection::Selection;
use crate::connector::{
    ForeignKey, Index, IndexKind, Link, ReferentialAction, Table, TableColumn, TablePath, TableSchema, Trigger,
};
use crate::error::{Error, Result};
use crate::session::{Session, column_extras, yes_or_no};
use crate::syntax::TableName;

pub async fn named(session: &Session, name: &TableName) -> Result<Vec<Section>> {
    let (link, path) = session.links.locate(name)?;
    session.log_in(&link).await?;
    describe(&link, &path).await
}

pub async fn matching(session: &Session, pattern: &str) -> Result<Vec<Section>> {
    let selection = Selection::of(session, pattern).await?;
    let mut sections = Vec::new();
    for database in &selection.databases {
        for (name, _) in selection.tables(database.as_deref()).await? {
            if !sections.is_empty() {
                sections.push(Section::Lines(vec![String::new()]));
            }
            sections.extend(describe(&selection.link, &TablePath { database: database.clone(), name }).await?);
        }
    }
    if sections.is_empty() {
        return Err(Error::failed(format_args!("no table matches {pattern}")));
    }
    Ok(sections)
}

async fn describe(link: &Arc<Link>, path: &TablePath) -> Result<Vec<Section>> {
    let table = link.table(path).await?;
    let schema = link.main().await?.table_schema(&table).await?;
    let columns = vec!["column", "type", "nullable", "default", "extra"];
    Ok(vec![
        Section::Lines(vec![format!("{}.{} ({})", link.name, table.path, table.kind.name())]),
        Section::Rows { columns, rows: table.columns.iter().map(column_row).collect() },
        Section::Lines(schema_lines(&table, schema)),
    ])
}

fn column_row(entry: &TableColumn) -> Vec<Option<String>> {
    let mut extras = column_extras(entry);
    if entry.per_partition {
        extras.push("static");
    }
    vec![
        Some(entry.column.name.clone()),
        entry.column.native.as_ref().map(|native| native.name.clone()),
        Some(yes_or_no(entry.column.nullable).to_owned()),
        entry.default.clone(),
        Some(extras.join(", ")),
    ]
}

fn schema_lines(table: &Table, mut schema: TableSchema) -> Vec<String> {
    schema.indexes.sort_by_key(|index| (index.kind, index.name.clone()));
    let index = |index: &Index| item(index.name.as_deref(), &index_definition(index));
    let outgoing = |key: &ForeignKey| item(key.name.as_deref(), &foreign_key_definition(key, table));
    let incoming = |key: &ForeignKey| {
        item(key.name.as_deref(), &format!("{} {}", short_name(&key.table, table), foreign_key_definition(key, table)))
    };
    let trigger = |trigger: &Trigger| {
        let state = if trigger.is_enabled { "" } else { " (disabled)" };
        item(Some(&trigger.name), &format!("{}{state}", trigger.summary))
    };
    let groups: [(&str, Vec<String>); 4] = [
        ("Indexes:", schema.indexes.iter().map(index).collect()),
        ("Foreign keys:", schema.foreign_keys.iter().map(outgoing).collect()),
        ("Referenced by:", schema.referenced_by.iter().map(incoming).collect()),
        ("Triggers:", schema.triggers.iter().map(trigger).collect()),
    ];
    let mut lines = Vec::new();
    for (heading, items) in groups {
        if !items.is_empty() {
            lines.push(heading.to_owned());
            lines.extend(items);
        }
    }
    lines.extend(schema.notices.iter().map(|notice| format!("Note: {notice}")));
    lines
}

fn item(name: Option<&str>, definition: &str) -> String {
    match name {
        Some(name) => format!("  {name}: {definition}"),
        None => format!("  {definition}"),
    }
}

pub fn index_definition(index: &Index) -> String {
    let kind = match index.kind {
        IndexKind::Primary => "PRIMARY KEY ",
        IndexKind::Unique => "UNIQUE ",
        IndexKind::Exclusion => "EXCLUDE ",
        IndexKind::Plain => "",
    };
    let mut text = format!("{kind}({})", index.parts.join(", "));
    if let Some(method) = &index.method {
        text += &format!(" USING {method}");
    }
    if !index.included_columns.is_empty() {
        text += &format!(" INCLUDE ({})", index.included_columns.join(", "));
    }
    if let Some(condition) = &index.condition {
        text += &format!(" WHERE {condition}");
    }
    if !index.is_usable {
        text += " (not used by queries)";
    }
    text
}

fn foreign_key_definition(key: &ForeignKey, described: &Table) -> String {
    let parent = short_name(&key.parent, described);
    let mut text = format!("({}) REFERENCES {parent} ({})", key.columns.join(", "), key.parent_columns.join(", "));
    for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
        if action != ReferentialAction::NoAction {
            text += &format!(" ON {event} {}", action.keywords());
        }
    }
    if !key.is_validated {
        text += " NOT VALID";
    }
    text
}

/// Leaves the database out if it is that of the described table.
fn short_name(path: &TablePath, described: &Table) -> String {
    if path.database == described.path.database { path.name.clone() } else { path.to_string() }
}
