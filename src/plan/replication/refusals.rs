//! What a replication refuses to start with, because it could not apply every change exactly.

use std::sync::Arc;

use super::copy::{Inspection, cascading_keys};
use super::{Replication, ReplicationStage, StateTable};
use crate::connector::model::Outcome;
use crate::connector::{Link, Table, TablePath, WriteBehavior};
use crate::error::{Error, Result};
use crate::plan::{DatabaseCopy, Options, Place};

pub fn cannot_replicate(reason: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("cannot replicate, because {reason}"))
}

pub(super) fn check_source(plan: &Replication, inspection: &Inspection) -> Result<()> {
    let (source, destination) = (&plan.source, &plan.destination);
    let capabilities = destination.link.capabilities();
    if !capabilities.changes_rows {
        return Err(destination
            .link
            .with_link_name(cannot_replicate("this kind of link cannot update or delete a row")));
    }
    let refuse = |error: Error| Err(source.link.with_link_name(error));
    let obstacles = &inspection.facts.obstacles;
    if !obstacles.is_empty() {
        let [problems, fixes] = [0, 1].map(|part| obstacles.iter().map(|it| it[part].as_str()).collect::<Vec<_>>());
        let hint = format!("to mend the source:\n  {}", fixes.join("\n  "));
        return refuse(cannot_replicate(problems.join(";\n  and ")).with_hint(hint));
    }
    if inspection.models.is_empty() && plan.is_new {
        return refuse(cannot_replicate(format_args!("{source} has no table")).with_hint("check the database's name"));
    }
    let keys = inspection.models.iter().flat_map(cascading_keys).filter(|_| inspection.facts.lacks_cascades);
    for key in keys {
        let (child, parent) = (&key.table.name, &key.parent);
        let reason = format!("the log does not show what a foreign key does to {child} when {parent} changes");
        if parent.database != key.table.database || inspection.model(&parent.name).is_none() {
            return refuse(
                cannot_replicate(reason).with_hint(format_args!("replicate {} too, or leave {child} out", parent.name)),
            );
        }
        let deletes = key.on_delete.changes_children() && !plan.options.sync.keeps_extra_rows;
        if deletes && capabilities.writes != WriteBehavior::Transactional {
            let reason = format!("{reason}, and xdb cannot find those rows in link {}", destination.link.name);
            return refuse(cannot_replicate(reason).with_hint(format_args!("leave {child} out")));
        }
    }
    Ok(())
}

pub async fn check_copy(copy: &DatabaseCopy) -> Result<()> {
    let link = &copy.destination.link;
    let is_plain =
        |it: &&crate::connector::model::Finding| it.kind == "generated column" && it.outcome == Outcome::LeftOut;
    if let Some(finding) = copy.design.findings.iter().find(is_plain)
        && copy.source.link.main().await?.lacks_generated_columns()
    {
        return Err(link.with_link_name(not_computed(&finding.object, finding.table.as_deref().unwrap_or_default())));
    }
    for table in copy.tables.iter().filter(|table| table.is_kept) {
        check_destination(link, &link.table(&table.destination).await?).await?;
    }
    Ok(())
}

/// Two sources may share a destination, but not a table.
pub(super) async fn check_not_shared(plan: &Replication, copy: &DatabaseCopy) -> Result<()> {
    let (destination, link) = (&plan.destination, &plan.destination.link);
    let Some(states) = StateTable::find(destination).await? else { return Ok(()) };
    for (head, _, tables) in states.read(link, None).await? {
        let is_other = head.source_database != plan.head.source_database && head.stage != ReplicationStage::CutOver;
        let is_theirs = |path: &&TablePath| tables.values().any(|it| it.destination == path.name);
        if let Some(path) = copy.tables.iter().map(|it| &it.destination).find(is_theirs).filter(|_| is_other) {
            let source = format!("{}.{}", head.source_link, head.source_database);
            let hint = format!("leave it out with EXCEPT, or first run DROP REPLICATION {source} TO {destination}");
            return Err(
                link.with_link_name(cannot_replicate(format_args!("{path} is a replica of {source}")).with_hint(hint))
            );
        }
    }
    Ok(())
}

pub(super) fn not_computed(column: &str, table: &str) -> Error {
    cannot_replicate(format_args!(
        "the log lacks the generated column {column} of {table}, and the destination does not compute it"
    ))
    .with_hint(
        "create the tables yourself, with that column generated, and use content = 'rows'. Or leave the table out",
    )
}

/// A change arrives as a delete and an insert, which nothing in the destination may act on.
pub(super) async fn check_destination(link: &Arc<Link>, table: &Table) -> Result<()> {
    let refuse = |reason: String, hint: &str| Err(link.with_link_name(cannot_replicate(reason).with_hint(hint)));
    let path = &table.path;
    if link.capabilities().writes != WriteBehavior::Transactional {
        return Ok(());
    }
    if !table.transactional {
        return refuse(format!("{path} has no transactions"), "give it an engine that has them");
    }
    let schema = link.main().await?.table_schema(table).await?;
    if let Some(trigger) = schema.triggers.iter().find(|trigger| trigger.is_enabled) {
        return refuse(
            format!("the trigger {} of {path} would fire again for each change", trigger.name),
            "drop it until CUT OVER has run",
        );
    }
    match schema.referenced_by.first().filter(|_| link.renderer().skip_foreign_key_checks().is_none()) {
        Some(key) => {
            refuse(format!("a foreign key of {} refers to {path}", key.table), "drop it until CUT OVER has run")
        }
        None => Ok(()),
    }
}

/// Refuses to archive into a table whose rows a replication deletes when its source does.
pub async fn refuse_replicated(link: &Arc<Link>, table: &Table) -> Result<()> {
    let Some(database) = table.path.database.clone().filter(|_| link.capabilities().changes_rows) else {
        return Ok(());
    };
    let Some(states) = StateTable::find(&Place { link: link.clone(), database }).await? else { return Ok(()) };
    for (head, _, tables) in states.read(link, None).await? {
        let mut options = Options::default();
        head.options.iter().try_for_each(|(name, value)| options.set_by_name(name, value))?;
        let deletes = head.stage < ReplicationStage::CuttingOver && !options.sync.keeps_extra_rows;
        if deletes && tables.values().any(|it| it.destination == table.path.name) {
            let (path, source) = (&table.path, format!("{}.{}", head.source_link, head.source_database));
            let error = Error::failed(format_args!(
                "cannot archive, because {path} is a replica of {source}, and gets its deletes"
            ));
            return Err(
                link.with_link_name(error.with_hint("archive into another table, or replicate with deletes = false"))
            );
        }
    }
    Ok(())
}
