//! Creates tables. `IF NOT EXISTS` must never mistake a half-filled table for a finished one. So an unchunked
//! `CREATE TABLE … AS` shows no table under its name until that table holds every row, and a chunked one keeps a
//! marker table beside it until then.
//!
//! The statement has two steps in the journal: `create` records how full the table is, and the main step is the copy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::transfer::transfer;
use crate::connector::{Link, NewTable, TableDefaults, TablePath, Transaction};
use crate::error::{Error, Kind, Result};
use crate::journal::{Step, digest, keys};
use crate::plan::{CreateAndFill, Creation, Publication};
use crate::value::{Column, Type};

const CREATE_STEP: &str = "create";
const SAVEPOINT: u8 = 0;

/// What the journal says about a table that is found under the statement's name.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum TableState {
    #[default]
    #[serde(rename = "SomebodyElses")]
    NotOurs,
    PartlyFilled,
    #[serde(rename = "Whole")]
    Full,
}

struct Creator<'a> {
    link: Arc<Link>,
    path: TablePath,
    if_not_exists: bool,
    step: Step,
    /// The name of the note that holds the [`TableState`].
    note: String,
    context: &'a Context,
}

pub async fn create(creation: &Creation, context: &Context) -> Result<()> {
    creation.notice.iter().for_each(|notice| context.notice(notice));
    let mut connection = creation.link.main().await?;
    for sql in &creation.statements {
        context.stop.or(connection.create_table(sql)).await?;
    }
    Ok(())
}

pub async fn create_and_fill(plan: CreateAndFill, context: &Context) -> Result<()> {
    let link = plan.creation.link.clone();
    let path = plan.creation.table.path.clone();
    let note = keys::created_table(&link.address(), path.parts());
    let step = context.step.named(CREATE_STEP);
    Creator { link, path, if_not_exists: plan.if_not_exists, step, note, context }.run(plan).await
}

/// Whether the server refused the statement, so that it certainly had no effect.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), Kind::Failed | Kind::BadRow)
}

impl Creator<'_> {
    async fn run(&self, plan: CreateAndFill) -> Result<()> {
        let state = self.recorded_state()?;
        if self.exists(&self.path).await? {
            return match state {
                TableState::PartlyFilled => self.fill_in_chunks(plan).await,
                TableState::Full => self.remove_marker().await,
                TableState::NotOurs => self.accept_existing().await,
            };
        }
        self.context.step.forget_chunks()?;
        let outcome = match plan.publication {
            Publication::Marker => match self.create_with_marker(&plan.creation).await {
                Ok(()) => return self.fill_in_chunks(plan).await,
                Err(error) => Err(error),
            },
            Publication::Transaction => self.publish_by_commit(plan).await,
            Publication::Rename => self.publish_by_rename(plan).await,
        };
        let Err(error) = outcome else { return Ok(()) };
        // After any other error, the table may be this statement's own.
        if is_refusal(&error) {
            self.record(TableState::NotOurs)?;
            if self.exists(&self.path).await.unwrap_or(false) {
                return self.accept_existing().await;
            }
        }
        Err(error)
    }

    fn recorded_state(&self) -> Result<TableState> {
        let was_recreated = self.step.others_note::<TableState>(&self.note)?.is_some_and(|other| other.is_newer);
        if was_recreated {
            return Ok(TableState::NotOurs);
        }
        Ok(self.step.note(&self.note)?.unwrap_or_default())
    }

    fn record(&self, state: TableState) -> Result<()> {
        self.step.save_note(&self.note, &state)
    }

    /// Decides about a table that this statement did not create.
    async fn accept_existing(&self) -> Result<()> {
        let path = &self.path;
        let other = self.step.others_note::<TableState>(&self.note)?;
        let error = if let Some(other) =
            other.filter(|other| other.value == TableState::PartlyFilled && !other.has_ended)
        {
            Error::failed(format_args!("table {path} already exists, but run {} has filled only part of it", other.run))
                .with_hint("finish that run with --resume, or drop the table and run this again")
        } else if self.has_marker().await? {
            let marker = self.marker();
            Error::failed(format_args!(
                "table {path} already exists, but the xdb that made it has not finished filling it"
            ))
            .with_hint(format_args!("let that job finish, or drop the table; if it is complete, drop {marker}"))
        } else if self.if_not_exists {
            self.context.notice(format!("table {path} already exists on {}, so no rows were copied", self.link.name));
            return Ok(());
        } else {
            Error::failed(format_args!("table {path} already exists"))
        };
        Err(self.link.with_link_name(error))
    }

    /// The marker is an empty table. It tells a job on any machine that the table beside it is not yet full.
    fn marker(&self) -> TablePath {
        TablePath { name: format!("xdb_filling_{}", digest(&self.path.name)), ..self.path.clone() }
    }

    /// An account that may not look for the marker cannot have made one.
    async fn has_marker(&self) -> Result<bool> {
        match self.exists(&self.marker()).await {
            Err(error) if error.kind() == Kind::Failed => Ok(false),
            answer => answer,
        }
    }

    async fn create_marker(&self) -> Result<()> {
        let path = self.marker();
        // In the user's transaction, a refusal would fail the whole transaction.
        if self.link.in_transaction() || self.exists(&path).await? {
            return Ok(());
        }
        // This shows that the account will be allowed to drop the marker again.
        self.drop_table(&path).await?;
        let table = NewTable {
            path,
            if_not_exists: true,
            columns: vec![Column { nullable: false, ..Column::new("id", Type::BIGINT) }],
            primary_key: vec![0],
            partition_key_len: 0,
            table_options: None,
            invisible_columns: Vec::new(),
            defaults: TableDefaults::default(),
        };
        create(&Creation::new(self.link.clone(), table)?, self.context).await
    }

    async fn remove_marker(&self) -> Result<()> {
        if self.has_marker().await? { self.drop_table(&self.marker()).await } else { Ok(()) }
    }

    /// An account that may not create and drop the marker goes without it, and then only the journal knows.
    async fn create_with_marker(&self, creation: &Creation) -> Result<()> {
        if let Err(error) = self.create_marker().await
            && !is_refusal(&error)
        {
            return Err(error);
        }
        self.record(TableState::PartlyFilled)?;
        let created = create(creation, self.context).await;
        if created.is_err() && !self.exists(&self.path).await? {
            self.remove_marker().await?;
        }
        created
    }

    async fn fill_in_chunks(&self, plan: CreateAndFill) -> Result<()> {
        transfer(plan.plan_transfer(&self.path).await?, self.context).await?;
        // Rows in the user's transaction may yet be rolled back.
        if !self.link.in_transaction() {
            self.record(TableState::Full)?;
        }
        self.remove_marker().await
    }

    /// Clears what is left from a partial table that has been dropped since.
    async fn forget_partial_table(&self) -> Result<()> {
        self.record(TableState::NotOurs)?;
        self.remove_marker().await
    }

    /// The table's presence shows that all its rows committed, so the copy needs no checkpoint.
    async fn fill_at_once(&self, plan: CreateAndFill, path: &TablePath) -> Result<()> {
        transfer(plan.plan_transfer(path).await?, &self.context.unrecorded()).await
    }

    async fn publish_by_commit(&self, plan: CreateAndFill) -> Result<()> {
        self.forget_partial_table().await?;
        let is_nested = self.link.in_transaction();
        let [begin, commit, roll_back] = if is_nested {
            [Transaction::Savepoint, Transaction::Release, Transaction::RollbackTo].map(|step| step(SAVEPOINT))
        } else {
            [Transaction::Begin, Transaction::Commit, Transaction::Rollback]
        };
        self.control(begin).await?;
        let work = async {
            create(&plan.creation, self.context).await?;
            self.fill_at_once(plan, &self.path).await?;
            if !is_nested {
                self.record(TableState::Full)?;
            }
            self.control(commit).await
        };
        let outcome = work.await;
        if outcome.is_err() {
            self.context.meter.undo_commits();
            // This fails only if the transaction has already ended, or the connection is lost.
            let _ = self.control(roll_back).await;
            if !is_nested {
                self.link.forget_lost_transaction();
            }
        }
        outcome
    }

    async fn publish_by_rename(&self, plan: CreateAndFill) -> Result<()> {
        self.forget_partial_table().await?;
        let prefix = format!("xdb_draft_{}", digest(&self.path.name));
        self.drop_abandoned_staging_tables(&prefix).await?;
        let staging = TablePath { name: format!("{prefix}_{:08x}", fastrand::u32(..)), ..self.path.clone() };
        self.link.main().await?.try_named_lock(&staging.name).await?;
        // An account that could neither rename nor drop the staging table learns that here, before any row is copied.
        self.drop_table(&staging).await?;
        let work = async {
            create(&plan.creation.renamed(staging.clone())?, self.context).await?;
            self.fill_at_once(plan, &staging).await?;
            self.record(TableState::Full)?;
            self.run_as_user(&self.link.renderer().rename_table(&staging, &self.path)).await
        };
        let Err(error) = work.await else { return Ok(()) };
        self.context.meter.undo_commits();
        if let Err(error) = self.drop_table(&staging).await {
            self.context.notice(format!("table {staging} is left behind until this statement runs again: {error}"));
        }
        Err(error.map_text(|text| text.replace(&staging.name, &self.path.name)))
    }

    /// Each job has a staging table of its own, and holds the lock of that name for as long as it lives.
    async fn drop_abandoned_staging_tables(&self, prefix: &str) -> Result<()> {
        let tables = self.link.main().await?.tables(self.path.database.as_deref()).await?;
        for (name, _) in tables.into_iter().filter(|(name, _)| name.starts_with(prefix)) {
            if self.link.main().await?.try_named_lock(&name).await? {
                self.drop_table(&TablePath { name, ..self.path.clone() }).await?;
            }
        }
        Ok(())
    }

    async fn exists(&self, path: &TablePath) -> Result<bool> {
        Ok(self.link.main().await?.table(path).await?.is_some())
    }

    async fn drop_table(&self, path: &TablePath) -> Result<()> {
        self.run_as_user(&self.link.renderer().drop_table_if_exists(path)).await
    }

    async fn control(&self, step: Transaction) -> Result<()> {
        for sql in self.link.renderer().transaction(step) {
            self.run_as_user(&sql).await?;
        }
        Ok(())
    }

    /// Runs a statement as if it were the user's, so that a transaction which it opens outlasts the lease.
    async fn run_as_user(&self, sql: &str) -> Result<()> {
        self.link.main().await?.run(sql, &mut Vec::new()).await.map(drop)
    }
}
