//! Creates tables. `IF NOT EXISTS` must never mistake a half-filled table for a finished one. So an unchunked
//! `CREATE TABLE … AS` shows no table under its name until that holds every row, and a chunked one keeps a marker
//! beside its table until then.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Context, transfer};
use crate::connector::{Link, NewTable, TablePath};
use crate::error::{Error, Kind, Result};
use crate::journal::{digest, keys};
use crate::plan::{CreateAndFill, Creation, Transfer};
use crate::value::{Column, Type};

/// What a table that is found under the statement's name is, going by the journal.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Found {
    #[default]
    SomebodyElses,
    PartlyFilled,
    Whole,
}

pub async fn create(creation: &Creation, context: &Context) -> Result<()> {
    let mut connection = creation.link.main().await?;
    for sql in &creation.statements {
        context.stop.or(connection.create_table(sql)).await?;
    }
    Ok(())
}

pub async fn create_and_fill(mut plan: CreateAndFill, context: &Context) -> Result<()> {
    let (link, table) = (plan.creation.link.clone(), plan.creation.table.clone());
    let note = keys::created_table(&link.address(), table.path.parts());
    let was_remade = context.step.others_note::<Found>(&note)?.is_some_and(|other| other.is_newer);
    let found = context.step.note(&note)?.filter(|_| !was_remade).unwrap_or_default();
    match (exists(&link, &table.path).await?, found) {
        (true, Found::PartlyFilled) => return fill_marked(plan, &note, context).await,
        (true, Found::Whole) => return remove_marker(&link, &table.path).await,
        (true, Found::SomebodyElses) => return accept_existing(&link, &table, &note, context).await,
        (false, _) => context.step.forget_chunks()?,
    }
    // Of two jobs that have both come this far, only the one that makes the table may fill it.
    plan.creation = Creation::new(link.clone(), NewTable { if_not_exists: false, ..table.clone() })?;
    let outcome = if plan.options.is_chunked(link.driver()) {
        match create_marked(&plan.creation, &note, context).await {
            Ok(()) => return fill_marked(plan, &note, context).await,
            Err(error) => Err(error),
        }
    } else {
        create_whole(plan, &note, context).await
    };
    let Err(error) = outcome else { return Ok(()) };
    // After anything else, the table may be this statement's own.
    if !matches!(error.kind(), Kind::Failed | Kind::BadRow) {
        return Err(error);
    }
    context.step.save_note(&note, &Found::SomebodyElses)?;
    if exists(&link, &table.path).await.unwrap_or(false) {
        return accept_existing(&link, &table, &note, context).await;
    }
    Err(error)
}

async fn exists(link: &Arc<Link>, path: &TablePath) -> Result<bool> {
    Ok(link.main().await?.table(path).await?.is_some())
}

/// The table is not this statement's.
async fn accept_existing(link: &Arc<Link>, table: &NewTable, note: &str, context: &Context) -> Result<()> {
    let (path, marker) = (&table.path, marker(&table.path));
    let unfinished = context.step.others_note::<Found>(note)?;
    let error = if let Some(other) = unfinished.filter(|other| other.value == Found::PartlyFilled && !other.has_ended) {
        Error::failed(format_args!("table {path} already exists, but run {} has filled only part of it", other.run))
            .with_hint("finish that run with --resume, or drop the table and run this again")
    } else if is_marked(link, path).await? {
        Error::failed(format_args!("table {path} already exists, but the xdb that made it has not finished filling it"))
            .with_hint(format_args!("let that job finish, or drop the table; if it is complete, drop {marker}"))
    } else if table.if_not_exists {
        context.notice(format!("table {path} already exists on {}, so no rows were copied", link.name));
        return Ok(());
    } else {
        Error::failed(format_args!("table {path} already exists"))
    };
    Err(link.with_link_name(error))
}

/// An empty table whose presence says, to a job on any machine, that the table at `path` is not yet full.
fn marker(path: &TablePath) -> TablePath {
    TablePath { name: format!("xdb_filling_{}", digest(&path.name)), ..path.clone() }
}

/// An account that may not look for the marker cannot have made one.
async fn is_marked(link: &Arc<Link>, path: &TablePath) -> Result<bool> {
    exists(link, &marker(path)).await.or_else(|error| if error.kind() == Kind::Failed { Ok(false) } else { Err(error) })
}

async fn remove_marker(link: &Arc<Link>, path: &TablePath) -> Result<()> {
    if is_marked(link, path).await? { drop_table(link, &marker(path)).await } else { Ok(()) }
}

/// An account that may not make and drop the marker goes without, and only the journal then knows.
async fn create_marked(creation: &Creation, note: &str, context: &Context) -> Result<()> {
    let (link, path) = (&creation.link, marker(&creation.table.path));
    let marking = async {
        // In the user's transaction, a refusal would fail all of it.
        if link.in_transaction() || exists(link, &path).await? {
            return Ok(());
        }
        drop_table(link, &path).await?;
        let table = NewTable {
            path: path.clone(),
            if_not_exists: true,
            columns: vec![Column { nullable: false, ..Column::new("id", Type::BIGINT) }],
            primary_key: vec![0],
            partition_key_len: 0,
            table_options: None,
        };
        create(&Creation::new(link.clone(), table)?, context).await
    };
    if let Err(error) = marking.await
        && !matches!(error.kind(), Kind::Failed | Kind::BadRow)
    {
        return Err(error);
    }
    context.step.save_note(note, &Found::PartlyFilled)?;
    let created = create(creation, context).await;
    if created.is_err() && !exists(link, &creation.table.path).await? {
        remove_marker(link, &creation.table.path).await?;
    }
    created
}

async fn fill_marked(plan: CreateAndFill, note: &str, context: &Context) -> Result<()> {
    let (link, path) = (plan.creation.link.clone(), plan.creation.table.path.clone());
    fill(plan, &path, context).await?;
    // Rows in the user's transaction may yet be rolled back.
    if !link.in_transaction() {
        context.step.save_note(note, &Found::Whole)?;
    }
    remove_marker(&link, &path).await
}

async fn create_whole(plan: CreateAndFill, note: &str, context: &Context) -> Result<()> {
    let (link, path) = (plan.creation.link.clone(), plan.creation.table.path.clone());
    context.step.save_note(note, &Found::SomebodyElses)?;
    // It may be left from a partial table that has been dropped since.
    remove_marker(&link, &path).await?;
    // The table's presence is the witness here, so the transfer needs none of its own.
    let unrecorded = Context { step: context.step.journal.unrecorded_step(), ..context.clone() };
    let announce = || context.step.save_note(note, &Found::Whole);
    if link.driver().transactional_ddl {
        in_transaction(plan, &link, &unrecorded, announce).await
    } else {
        by_renaming(plan, &link, &unrecorded, announce).await
    }
}

async fn fill(plan: CreateAndFill, path: &TablePath, context: &Context) -> Result<()> {
    let link = plan.creation.link;
    let table = link.table(path).await?;
    transfer(Transfer::plan(plan.source, link, table, &[], plan.options, plan.replica).await?, context).await
}

/// `announce` is called just before the table can appear.
async fn in_transaction(
    plan: CreateAndFill,
    link: &Arc<Link>,
    context: &Context,
    announce: impl Fn() -> Result<()> + Sync,
) -> Result<()> {
    let is_nested = link.in_transaction();
    let (begin, commit, undo): (_, _, &[_]) = match is_nested {
        true => ("SAVEPOINT xdb_create", "RELEASE xdb_create", &["ROLLBACK TO xdb_create", "RELEASE xdb_create"]),
        false => ("BEGIN", "COMMIT", &["ROLLBACK"]),
    };
    run(link, begin).await?;
    let path = plan.creation.table.path.clone();
    let work = async {
        create(&plan.creation, context).await?;
        fill(plan, &path, context).await?;
        if !is_nested {
            announce()?;
        }
        run(link, commit).await
    };
    let outcome = work.await;
    if outcome.is_err() {
        context.meter.undo_commits();
        for sql in undo {
            // This fails only if the transaction has already gone, or the connection with it.
            let _ = run(link, sql).await;
        }
        if !is_nested {
            link.forget_lost_transaction();
        }
    }
    outcome
}

async fn by_renaming(
    plan: CreateAndFill,
    link: &Arc<Link>,
    context: &Context,
    announce: impl Fn() -> Result<()> + Sync,
) -> Result<()> {
    let (path, dialect) = (plan.creation.table.path.clone(), link.dialect());
    let prefix = format!("xdb_draft_{}", digest(&path.name));
    drop_abandoned_drafts(link, &path, &prefix).await?;
    let draft = TablePath { name: format!("{prefix}_{:08x}", fastrand::u32(..)), ..path.clone() };
    link.main().await?.try_named_lock(&draft.name).await?;
    // An account that could neither rename nor drop the draft learns that here, before any row is copied.
    drop_table(link, &draft).await?;
    let work = async {
        create(&plan.creation.renamed(draft.clone())?, context).await?;
        fill(plan, &draft, context).await?;
        announce()?;
        run(link, &format!("ALTER TABLE {} RENAME TO {}", draft.quoted(&dialect), path.quoted(&dialect))).await
    };
    let outcome = work.await;
    if outcome.is_err() {
        context.meter.undo_commits();
        if let Err(error) = drop_table(link, &draft).await {
            context.notice(format!("table {draft} is left behind until this statement runs again: {error}"));
        }
    }
    outcome.map_err(|error| error.map_text(|text| text.replace(&draft.name, &path.name)))
}

/// Each job has a draft of its own, and holds the lock of that name for as long as it lives.
async fn drop_abandoned_drafts(link: &Arc<Link>, path: &TablePath, prefix: &str) -> Result<()> {
    let tables = link.main().await?.tables(path.database.as_deref()).await?;
    for (name, _) in tables.into_iter().filter(|(name, _)| name.starts_with(prefix)) {
        if link.main().await?.try_named_lock(&name).await? {
            drop_table(link, &TablePath { name, ..path.clone() }).await?;
        }
    }
    Ok(())
}

async fn drop_table(link: &Arc<Link>, path: &TablePath) -> Result<()> {
    run(link, &format!("DROP TABLE IF EXISTS {}", path.quoted(&link.dialect()))).await
}

/// Runs a statement as if it were the user's, so that the link knows of any transaction that it opens.
async fn run(link: &Arc<Link>, sql: &str) -> Result<()> {
    link.main().await?.run(sql, &mut Vec::new()).await.map(drop)
}
