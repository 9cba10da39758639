//! Copies the tables that have no copy yet, each at a known place in the source's log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::claim::Claim;
use super::{Replicator, list};
use crate::connector::change_log::Outbox;
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::exec::database::{Copier, LoadObserver};
use crate::exec::retry::retrying;
use crate::plan::replication::{
    Head, Inspection, ReplicationStage, TableState, TableStates, changed_meanwhile, check_copy,
};
use crate::plan::{DatabaseCopy, TableCopy};
use crate::sync::lock;

/// A failed first run waits this long for the servers, to tidy up.
const TIDYING_WAIT: Duration = Duration::from_secs(5);

/// Stores each table's state once its rows are in, so that a later run can keep it.
struct Recorder {
    claim: Arc<Claim>,
    head: Head,
    /// What each table's state will be, by its name in the source.
    planned: TableStates,
    loaded: Mutex<TableStates>,
    context: Context,
}

#[async_trait]
impl LoadObserver for Recorder {
    async fn loaded(&self, table: &TableCopy, digest: String) -> Result<()> {
        let Some((name, mut state)) =
            self.planned.get_key_value(source_name(table)).map(|(name, it)| (name, it.clone()))
        else {
            return Ok(());
        };
        state.copy.iter_mut().for_each(|copy| copy.unchecked = Some(digest.clone()));
        // It counts from now, since a save that fails may have committed.
        lock(&self.loaded).insert(name.clone(), state.clone());
        let row = [(name, &state)];
        retrying(&self.context, || self.claim.save(&self.head, &row)).await
    }
}

fn source_name(table: &TableCopy) -> &str {
    table.read.table.as_ref().map_or("", |table| &table.path.name)
}

impl Replicator<'_> {
    /// `altered` is `None` at the statement's start, which also takes up the source's new tables.
    pub(super) async fn copy_tables(&mut self, altered: Option<BTreeSet<String>>) -> Result<()> {
        let (plan, context) = (self.plan, self.context.clone());
        let inspection = retrying(&context, || plan.inspect()).await?;
        let is_start = altered.is_none();
        let mut wanted = altered.map_or_else(|| plan.recopied(&inspection), Ok)?;
        self.forget_tables_that_are_gone(&inspection, &wanted).await?;
        let definitions = self.definitions().await?;
        let needs_copy = |name: &String| match self.tables.get(name).and_then(|table| table.copy.as_ref()) {
            Some(copy) => copy.unchecked.is_some() && definitions.get(name) != Some(&copy.definition),
            None => is_start,
        };
        wanted.extend(inspection.names().filter(needs_copy));
        wanted.retain(|name| inspection.model(name).is_some());
        inspection.add_descendants(&mut wanted);
        let is_followed = |name: &&String| {
            self.tables.get(*name).and_then(|it| it.copy.as_ref()).is_some_and(|it| it.unchecked.is_none())
        };
        if let Some(name) = wanted.iter().find(is_followed).filter(|_| plan.options.sync.keeps_extra_rows) {
            return Err(Error::failed(format_args!(
                "{name} has a new parent, and would lose its history if it were copied afresh"
            )));
        }
        if self.head.stage != ReplicationStage::Copying && is_start && !wanted.is_empty() {
            context.notice(format!("copying {}", list(&wanted)));
        }
        let kept = self.tables.iter().filter(|(name, _)| !wanted.contains(*name));
        let has_earlier = kept.filter_map(|(_, table)| table.copy.as_ref()).any(|copy| copy.unchecked.is_some());
        let loader = if wanted.is_empty() { None } else { Some(self.load(&wanted, inspection.facts.held).await?) };
        let digests =
            self.tables.iter().filter_map(|(name, it)| Some((name.clone(), it.copy.as_ref()?.unchecked.clone()?)));
        let digests: BTreeMap<_, _> = digests.collect();
        let unchecked: BTreeSet<_> = digests.keys().cloned().collect();
        let copier = if has_earlier {
            let completion = retrying(&context, || plan.plan_completion(&self.tables, digests.clone())).await?;
            Some(Copier::new(Arc::new(completion), &context)?)
        } else {
            loader
        };
        if let Some(copier) = &copier {
            copier.complete_tables(false).await?;
        }
        self.tables.values_mut().filter_map(|table| table.copy.as_mut()).for_each(|copy| copy.unchecked = None);
        self.head.stage = self.head.stage.max(ReplicationStage::Following);
        self.save(&unchecked).await?;
        match copier {
            Some(copier) => self.reporter.copied(&copier.report()?).await,
            None => Ok(()),
        }
    }

    pub(super) async fn definitions(&self) -> Result<BTreeMap<String, String>> {
        let follower = self.head.follower();
        retrying(&self.context, || async { self.plan.source.link.extra().await?.logged_definitions(&follower).await })
            .await
    }

    /// A table that the source has dropped stays until the log gets there, because it may have changes before that.
    async fn forget_tables_that_are_gone(&mut self, inspection: &Inspection, altered: &BTreeSet<String>) -> Result<()> {
        let selection = self.plan.selection(&self.tables.keys().cloned().collect::<Vec<_>>());
        let mut gone = BTreeSet::new();
        for (name, table) in self.tables.iter_mut().filter(|(name, _)| inspection.model(name).is_none()) {
            let is_gone = |unchecked: bool| unchecked || altered.contains(name) || !selection.includes(name);
            if table.copy.take_if(|copy| is_gone(copy.unchecked.is_some())).is_some() {
                self.context.notice(format!("{name} is no longer replicated, and its copy stays as it is"));
                gone.insert(name.clone());
            }
        }
        if gone.is_empty() { Ok(()) } else { self.save(&gone).await }
    }

    async fn load(&mut self, wanted: &BTreeSet<String>, held: Option<String>) -> Result<Copier> {
        let (plan, context) = (self.plan, self.context.clone());
        retrying(&context, || self.check_position()).await?;
        self.hold_log(wanted, held).await?;
        // The definitions are read before the plan and after the snapshot, so that all three are known to agree.
        let definitions = self.definitions().await?;
        let inspection = retrying(&context, || plan.inspect()).await?;
        let copy = Arc::new(retrying(&context, || plan.plan_load(&self.tables, wanted)).await?);
        retrying(&context, || check_copy(&copy)).await?;
        let copier = Copier::new(copy.clone(), &context)?;
        let readers = copier.open_readers(true).await?;
        let now = self.definitions().await?;
        if let Some(name) =
            wanted.iter().find(|name| !now.contains_key(*name) || now.get(*name) != definitions.get(*name))
        {
            return Err(changed_meanwhile(name));
        }
        let mark = self.head.add_mark(readers.mark.clone().unwrap_or_default());
        let planned = planned_states(&copy, &inspection, &definitions, mark)?;
        self.tables
            .extend(planned.iter().map(|(name, state)| (name.clone(), TableState { copy: None, ..state.clone() })));
        self.save(wanted).await?;

        let (claim, head) = (self.claim.clone(), self.head.clone());
        let recorder = Arc::new(Recorder { claim, head, planned, loaded: Mutex::default(), context });
        let outcome = copier.create_and_load(readers, Some(recorder.clone())).await;
        self.tables.append(&mut lock(&recorder.loaded));
        outcome.map(|()| copier)
    }

    /// A table must not be copied from a server whose log does not go on from the stored position.
    async fn check_position(&self) -> Result<()> {
        let Some(position) = &self.head.position else { return Ok(()) };
        let link = &self.plan.source.link;
        let mut stream = link.extra().await?.open_log(&self.head.follower(), &[], position).await?;
        stream.fill(&mut Outbox::default()).await.map_err(|failure| link.with_link_name(failure.error))?;
        stream.confirm(position).await?;
        stream.close().await;
        Ok(())
    }

    pub(super) async fn hold_log(&mut self, tables: &BTreeSet<String>, held: Option<String>) -> Result<()> {
        let (source, destination) = (&self.plan.source, &self.plan.destination);
        if let Some(held) = held.filter(|_| self.head.position.is_none()) {
            self.context.notice(format!(
                "link {} keeps its log for {held}, until CUT OVER or DROP REPLICATION {source} TO {destination}",
                source.link.name
            ));
            self.head.held = Some(held);
            self.save(&BTreeSet::new()).await?;
        }
        self.context.meter.start(None);
        let _pause = self.context.meter.pause("waiting for the source's open transactions");
        let (follower, tables, earlier) =
            (self.head.follower(), Vec::from_iter(tables.iter().cloned()), self.head.position.clone());
        let hold = || async { source.link.extra().await?.hold_log(&follower, &tables, earlier.as_ref()).await };
        self.head.position = Some(retrying(&self.context, hold).await?);
        Ok(())
    }

    /// A slot that nobody reads fills the source's disk. So it is dropped if no table needs it, and otherwise named.
    pub(super) async fn after_failed_copy(&mut self, error: Error) -> Error {
        if self.tables.values().all(|table| table.copy.is_none()) && self.head.stage == ReplicationStage::Copying {
            let _ = tokio::time::timeout(TIDYING_WAIT, self.undo_first_run()).await;
        }
        if let Some(held) = &self.head.held {
            let (source, destination) = (&self.plan.source, &self.plan.destination);
            self.context.notice(format!(
                "link {} still keeps its log for {held}. Run REPLICATE again, or DROP REPLICATION {source} TO {destination}",
                source.link.name
            ));
        }
        error
    }

    async fn undo_first_run(&mut self) -> Result<()> {
        // The position goes first, and only if the replication is still this process's.
        self.head.position = None;
        self.head.marks.clear();
        self.claim.save(&self.head, &[]).await?;
        self.plan.source.link.await_killed_connections().await?;
        self.release_log().await?;
        if self.tables.is_empty() { self.claim.delete().await } else { self.claim.save(&self.head, &[]).await }
    }
}

fn planned_states(
    copy: &DatabaseCopy,
    inspection: &Inspection,
    definitions: &BTreeMap<String, String>,
    mark: u32,
) -> Result<TableStates> {
    let state = |table: &TableCopy| {
        let name = source_name(table);
        let (source, definition) =
            table.read.table.as_ref().zip(definitions.get(name)).ok_or_else(|| changed_meanwhile(name))?;
        let copy = Some(inspection.copied_state(source, &table.columns, definition, mark)?);
        Ok((name.to_owned(), TableState { destination: table.destination.name.clone(), is_kept: table.is_kept, copy }))
    };
    copy.tables.iter().map(state).collect()
}
