//! Creates tables. An unchunked `CREATE TABLE … AS` shows no table under its name until that holds every row, so
//! that `IF NOT EXISTS` can never mistake a half-filled table for a finished one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Job, transfer};
use crate::connector::{Link, TablePath};
use crate::error::{Error, Kind, Result};
use crate::journal::{digest, keys};
use crate::plan::{CreateAndFill, Creation, Transfer};

/// What a table that is found under the statement's name is, going by the journal.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum Found {
    #[default]
    SomebodyElses,
    PartlyFilled,
    Whole,
}

pub async fn create(creation: &Creation, job: &Job) -> Result<()> {
    let mut connection = creation.link.main().await?;
    for sql in &creation.statements {
        job.stop.or(connection.run(sql, &mut Vec::new())).await?;
    }
    Ok(())
}

pub async fn create_and_fill(plan: CreateAndFill, job: &Job) -> Result<()> {
    let (link, table) = (plan.creation.link.clone(), plan.creation.table.clone());
    let is_chunked = plan.options.is_chunked(link.engine());
    let exists = link.main().await?.table(&table.path).await?.is_some();
    let note = keys::created_table(&link.address(), table.path.parts());
    match (exists, job.step.note(&note)?.unwrap_or_default()) {
        (true, Found::PartlyFilled) => return fill(plan, &table.path, job).await,
        (true, Found::Whole) => return Ok(()),
        (true, Found::SomebodyElses) if table.if_not_exists => {
            job.notice(format!("table {} already exists on {}, so no rows were copied", table.path, link.name));
            return Ok(());
        }
        (true, Found::SomebodyElses) => {
            return Err(link.blame(Error::failed(format_args!("table {} already exists", table.path))));
        }
        (false, _) => job.step.forget_chunks()?,
    }
    job.step.save_note(&note, &if is_chunked { Found::PartlyFilled } else { Found::SomebodyElses })?;
    if is_chunked {
        create(&plan.creation, job).await?;
        return fill(plan, &table.path, job).await;
    }
    // The table's presence is the witness here, so the transfer needs none of its own.
    let unrecorded = Job { step: job.step.journal.unrecorded_step(), ..job.clone() };
    let announce = || job.step.save_note(&note, &Found::Whole);
    let outcome = match link.engine().transactional_ddl {
        true => in_transaction(plan, &link, &unrecorded, announce).await,
        false => by_renaming(plan, &link, &unrecorded, announce).await,
    };
    if outcome.as_ref().is_err_and(|error| error.kind() != Kind::Disconnected) {
        return outcome.and(job.step.save_note(&note, &Found::SomebodyElses));
    }
    outcome
}

async fn fill(plan: CreateAndFill, path: &TablePath, job: &Job) -> Result<()> {
    let link = plan.creation.link;
    let table = link.table(path).await?;
    transfer(Transfer::plan(plan.source, link, table, &[], plan.options, plan.replica).await?, job).await
}

/// `announce` is called just before the table can appear.
async fn in_transaction(
    plan: CreateAndFill,
    link: &Arc<Link>,
    job: &Job,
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
        create(&plan.creation, job).await?;
        fill(plan, &path, job).await?;
        if !is_nested {
            announce()?;
        }
        run(link, commit).await
    };
    let outcome = work.await;
    if outcome.is_err() {
        job.meter.undo_commits();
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
    job: &Job,
    announce: impl Fn() -> Result<()> + Sync,
) -> Result<()> {
    let (path, dialect) = (plan.creation.table.path.clone(), link.dialect());
    let draft = TablePath { name: format!("xdb_draft_{}", digest(&path.name)), ..path.clone() };
    let drop_draft = format!("DROP TABLE IF EXISTS {}", draft.quoted(&dialect));
    run(link, &drop_draft).await?;
    let work = async {
        create(&plan.creation.renamed(draft.clone())?, job).await?;
        fill(plan, &draft, job).await?;
        announce()?;
        run(link, &format!("ALTER TABLE {} RENAME TO {}", draft.quoted(&dialect), path.quoted(&dialect))).await
    };
    let outcome = work.await;
    if outcome.is_err() {
        job.meter.undo_commits();
        if let Err(error) = run(link, &drop_draft).await {
            job.notice(format!("table {draft} is left behind until this statement runs again: {error}"));
        }
    }
    outcome.map_err(|error| error.map_text(|text| text.replace(&draft.name, &path.name)))
}

/// Runs a statement as if it were the user's, so that the link knows of any transaction that it opens.
async fn run(link: &Arc<Link>, sql: &str) -> Result<()> {
    link.main().await?.run(sql, &mut Vec::new()).await.map(drop)
}
