//! `COPY DATABASE`: tables, then rows, then indexes and foreign keys, a check of the rows, and last the programs.
//!
//! The journal records only the stage. Within one, a resume runs the DDL again, and passes over what exists.

mod definer;
mod leftovers;
mod load;
mod readers;
mod table;
mod workers;

use std::sync::Arc;

use self::definer::Definer;
use self::load::Load;
pub use self::load::{LoadObserver, without_foreign_key_checks};
use self::readers::Readers;
use self::table::CopiedTable;
use self::workers::Workers;
use super::context::Context;
use super::counters::move_counters;
use super::digest::TableDigest;
use super::retry::retrying;
use crate::connector::model::{Finding, Phase};
use crate::error::{Error, Result};
use crate::plan::{DatabaseCopy, Stage, TableCopy};

/// More channels than this seldom help, and each takes a connection on both sides.
const MAX_DEFAULT_CHANNELS: usize = 4;

pub struct Copier {
    plan: Arc<DatabaseCopy>,
    tables: Vec<Arc<CopiedTable>>,
    definer: Arc<Definer>,
    channels: usize,
    context: Context,
}

/// Returns the report of what was changed or left out.
pub async fn copy_database(plan: DatabaseCopy, context: &Context) -> Result<Vec<Finding>> {
    let copier = Copier::new(Arc::new(plan), context)?;
    copier.run().await?;
    copier.report()
}

impl Copier {
    pub fn new(plan: Arc<DatabaseCopy>, context: &Context) -> Result<Self> {
        leftovers::write(&plan, &plan.design.findings)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let wanted = plan.options.channels.unwrap_or((cores * 2).min(MAX_DEFAULT_CHANNELS));
        let channels = if plan.destination.link.capabilities().parallel_writes { wanted } else { 1 };
        // One channel's error stops the others, and nothing outside this statement.
        let context = Context { stop: context.stop.child(), ..context.clone() };
        let tables = (0..plan.tables.len()).map(|index| Arc::new(CopiedTable::new(&plan, index))).collect();
        Ok(Self { definer: Arc::new(Definer::new(&plan, &context)), plan, tables, channels, context })
    }

    /// Returns what was changed or left out.
    pub fn report(&self) -> Result<Vec<Finding>> {
        let findings = [self.plan.design.findings.clone(), self.definer.findings()].concat();
        leftovers::write(&self.plan, &findings)?;
        Ok(findings)
    }

    async fn run(&self) -> Result<()> {
        let (plan, meter) = (&self.plan, &self.context.meter);
        if plan.state.stage < Stage::Loaded {
            self.create_and_load(self.open_readers(false).await?, None).await?;
        } else {
            self.start_meter();
            meter.inherit(plan.state.counts);
        }
        if plan.state.stage < Stage::Verified {
            self.complete_tables(true).await?;
            self.definer.update_state(|state| state.stage = Stage::Verified)?;
        }
        let _pause = meter.pause("creating views, triggers and routines");
        self.definer.create_in_order(Phase::Programs, &plan.destination.link.fork()).await
    }

    fn start_meter(&self) {
        if !self.plan.tables.is_empty() {
            self.context.meter.turn_general_advice_off();
            self.context
                .meter
                .start(self.plan.tables.iter().map(|table| table.read.table.as_ref()?.estimated_rows).sum());
        }
    }

    /// With `is_marked`, the readers know the place of their snapshot in the source's log.
    pub async fn open_readers(&self, is_marked: bool) -> Result<Readers> {
        self.start_meter();
        retrying(&self.context, || Readers::open(&self.plan, self.channels, is_marked, &self.context)).await
    }

    pub async fn create_and_load(&self, readers: Readers, observer: Option<Arc<dyn LoadObserver>>) -> Result<()> {
        let (plan, context, readers) = (&self.plan, &self.context, Arc::new(readers));
        if plan.state.starts_afresh(&plan.options) {
            if plan.state.stage == Stage::Loading && !plan.tables.is_empty() && observer.is_none() {
                context.notice("the snapshot ended with the earlier process, so the rows are copied afresh; with source = 'idle' they would stay");
            }
            let _pause = context.meter.pause("creating tables");
            self.definer.create_tables().await?;
        }
        let outcome = Load::new(plan, &readers, observer, context).run(&self.tables, self.channels).await;
        readers.close().await;
        outcome?;
        let digests = self.tables.iter().map(|table| (table.name().to_owned(), table.digest().to_string())).collect();
        let counts = context.meter.committed();
        self.definer.update_state(|state| (state.stage, state.digests, state.counts) = (Stage::Loaded, digests, counts))
    }

    /// Adds what a replication has held back. Its tables' counters are older than their rows.
    pub async fn add_held_back(&self) -> Result<()> {
        let link = self.plan.destination.link.fork();
        let _pause = self.context.meter.pause("adding foreign keys, views, triggers and routines");
        self.definer.create_all_but_tables(&link).await?;
        self.definer.create_in_order(Phase::ForeignKeys, &link).await?;
        self.move_counters_of(|_| true).await?;
        self.definer.create_in_order(Phase::Programs, &link).await
    }

    async fn move_counters_of(&self, is_wanted: fn(&&TableCopy) -> bool) -> Result<()> {
        let plan = &self.plan;
        let names = |it: &TableCopy| Some([it.read.table.as_ref()?.path.name.clone(), it.destination.name.clone()]);
        let tables: Vec<_> = plan.tables.iter().filter(is_wanted).filter_map(names).collect();
        if tables.is_empty() {
            return Ok(());
        }
        move_counters([&plan.source, &plan.destination], &tables, true, &self.context).await
    }

    pub async fn complete_tables(&self, adds_foreign_keys: bool) -> Result<()> {
        let (plan, context) = (&self.plan, &self.context);
        let workers = Workers::open(&plan.destination.link, self.channels, context).await?;
        {
            let _pause = context.meter.pause("building indexes");
            self.definer.create_by_table(Phase::Indexes, &workers).await?;
        }
        if adds_foreign_keys {
            let _pause = context.meter.pause("adding foreign keys");
            self.definer.attach_keys(workers.first()).await?;
            self.definer.create_in_order(Phase::ForeignKeys, workers.first()).await?;
        }
        {
            let _pause = context.meter.pause("gathering statistics");
            self.definer.create_by_table(Phase::Statistics, &workers).await?;
            self.definer.move_sequences(workers.first()).await?;
            self.move_counters_of(|table| table.is_kept).await?;
        }
        drop(workers);
        let _pause = context.meter.pause("checking the copied rows");
        // DDL leaves its own settings on a connection, so the rows are read through new ones.
        let workers = Workers::open(&plan.destination.link, self.channels.min(self.tables.len()), context).await?;
        let digests = Arc::new(self.definer.state().digests);
        let context = context.clone();
        let check = move |link, table: Arc<CopiedTable>| {
            let expected = digests.get(table.name()).and_then(|text| TableDigest::parse(text));
            let context = context.clone();
            async move {
                let expected = expected
                    .ok_or_else(|| Error::failed(format_args!("the run journal has no digest of {}", table.name())))?;
                retrying(&context, || table.finish_and_check(&link, expected)).await
            }
        };
        workers.for_each(self.tables.clone(), check).await
    }
}
