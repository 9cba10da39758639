//! Plans `REPLICATE`, `CUT OVER` and `DROP REPLICATION`. Whatever can be refused is refused here, before the first write.

mod copy;
mod refusals;
mod route;
mod state;
mod state_table;

use std::sync::Arc;

pub use self::copy::{Inspection, changed_meanwhile};
pub use self::refusals::{check_copy, refuse_replicated};
pub use self::route::{TableRoute, Tie, updates_children};
pub use self::state::{Head, ReplicationStage, TableState, TableStates};
pub use self::state_table::{CLAIM, HEAD, STATE_TABLE, StateTable, now, table_item, to_json};
use super::database::{Patterns, Selection};
use super::{Content, DatabaseCopy, OnDdl, Options, Place, Planner, Scope, writable};
use crate::connector::Link;
use crate::error::{Error, Result};
use crate::journal::digest;
use crate::syntax::DatabasePair;

/// A later run has these without naming them, because the destination's rows depend on them.
const LASTING: [&str; 6] = ["deletes", "names", "booleans", "content", "round", "zero_dates"];
/// These last too, but `SET` can change them.
const CONSISTENCY_LEVELS: [&str; 2] = ["read_consistency", "write_consistency"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Until a signal or `max_runtime`.
    Follow,
    CatchUp,
    CutOver,
    Drop,
}

pub struct Replication {
    pub source: Place,
    pub destination: Place,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
    pub goal: Goal,
    /// The stored one with what this statement adds, or else a new one. Its position may be out of date.
    pub head: Head,
    pub is_new: bool,
    /// The copy that a first run would make now.
    pub first_copy: Option<DatabaseCopy>,
}

impl Planner<'_> {
    pub(in crate::plan) async fn replication(&self, statement: &DatabasePair, goal: Goal) -> Result<Replication> {
        let is_replicate = matches!(goal, Goal::Follow | Goal::CatchUp);
        let options =
            self.options.with(&statement.options, if is_replicate { Scope::Replicate } else { Scope::CutOver })?;
        let source = Place::find(&statement.source, self.links).await?;
        let destination = Place::find(&statement.destination, self.links).await?;
        writable(&destination.link)?;
        let stored = match StateTable::find(&destination.fork()).await? {
            Some(table) => table.read(&destination.link, Some(&source.database)).await?.pop(),
            None => None,
        };
        let is_new = stored.is_none();
        let (head, tables) =
            stored.map_or_else(|| (new_head(&source, &destination), TableStates::new()), |it| (it.0, it.2));
        let replica = self.replica(&options)?;
        let mut plan = Replication { source, destination, options, replica, goal, head, is_new, first_copy: None };
        plan.settle_options(is_replicate && tables.is_empty())?;
        match (goal, plan.head.stage) {
            (Goal::Drop, _) => {}
            (Goal::CutOver, _) if is_new => return Err(plan.missing()),
            (Goal::CutOver, ReplicationStage::Copying) => {
                return Err(Error::failed("the first copy is not finished").with_hint("run REPLICATE again"));
            }
            (Goal::CutOver, _) => {}
            (_, ReplicationStage::CuttingOver | ReplicationStage::CutOver) => {
                return Err(plan.already_cut_over(&plan.head));
            }
            _ => Box::pin(plan.check(statement, &tables)).await?,
        }
        Ok(plan)
    }
}

/// The same pair gets the same name, so that a slot can be found again when its destination is lost.
fn new_head(source: &Place, destination: &Place) -> Head {
    let pair =
        [source.link.address(), source.database.clone(), destination.link.address(), destination.database.clone()];
    Head {
        format: state::FORMAT,
        name: format!("xdb_{:.16}", digest(&pair.join("\0"))),
        source_link: source.link.name.clone(),
        source_database: source.database.clone(),
        ..Head::default()
    }
}

impl Replication {
    fn settle_options(&mut self, is_first: bool) -> Result<()> {
        let is_replicate = matches!(self.goal, Goal::Follow | Goal::CatchUp);
        let (mut first, options) = (Options::default(), &mut self.options);
        if !is_replicate {
            // What `SET` has said is for other statements.
            (options.database.content, options.database.lower_names, options.database.keeps_flags) = Default::default();
            (options.sync, options.replication, options.leniency) = Default::default();
            options.written.retain(|name, _| !LASTING.contains(&name.as_str()));
        }
        for (name, value) in self.head.options.iter().filter(|_| !is_first) {
            first.set_by_name(name, value)?;
            if !options.written.contains_key(name) {
                options.set_by_name(name, value)?;
            }
        }
        let shape = |it: &Options| {
            (it.sync.keeps_extra_rows, it.database.lower_names, it.database.keeps_flags, it.database.content)
        };
        if !is_first && shape(&first) != shape(options) {
            return Err(Error::usage(
                "deletes, names, booleans and content cannot change after a replication has started",
            )
            .with_hint("leave them out, and the first run's values hold"));
        }
        options.database.is_source_idle = false;
        if options.database.content == Content::Schema {
            return Err(Error::usage("REPLICATE copies rows, so content cannot be 'schema'"));
        }
        let recopies = options.replication.on_ddl == OnDdl::Recopy || !options.replication.recopy.is_empty();
        if options.sync.keeps_extra_rows && recopies {
            return Err(Error::usage(
                "with deletes = false, a table cannot be copied afresh, because it would lose its history",
            )
            .with_hint("alter the destination's table yourself, and use on_ddl = 'accept'"));
        }
        self.head.options = options.written.clone();
        self.head.options.retain(|name, _| LASTING.iter().chain(&CONSISTENCY_LEVELS).any(|it| it == name));
        Ok(())
    }

    async fn check(&mut self, statement: &DatabasePair, tables: &TableStates) -> Result<()> {
        let patterns = Patterns::of(statement);
        if self.head.stage != ReplicationStage::Copying && !patterns.extend(&self.head.patterns) {
            return Err(Error::failed(format_args!("this replication was started with {}", self.head.patterns))
                .with_hint("write the same. You may add names to a list"));
        }
        if tables.is_empty() {
            self.copy_planner(Default::default()).read_source(|names| Selection::new(statement, names)).await?;
        }
        self.head.patterns = patterns;
        let inspection = self.inspect().await?;
        self.recopied(&inspection)?;
        if self.is_new
            && let Some(held) = inspection.facts.held.as_ref().filter(|_| inspection.facts.is_held)
        {
            let error =
                Error::failed(format_args!("the source has {held} already, and the destination knows nothing of it"));
            let hint = format!("if no other xdb uses it, run DROP REPLICATION {} TO {}", self.source, self.destination);
            return Err(self.source.link.with_link_name(error.with_hint(hint)));
        }
        if tables.is_empty() {
            let copy = self.plan_load(tables, &inspection.names().collect()).await?;
            refusals::check_copy(&copy).await?;
            self.first_copy = Some(copy);
        }
        Ok(())
    }

    pub fn missing(&self) -> Error {
        Error::failed(format_args!("there is no replication of {} to {}", self.source, self.destination))
            .with_hint(format_args!("SHOW REPLICATION TO {} lists those that there are", self.destination))
    }

    pub fn already_cut_over(&self, head: &Head) -> Error {
        let (source, destination) = (&self.source, &self.destination);
        if head.stage == ReplicationStage::CuttingOver {
            return Error::failed(format_args!("a CUT OVER to {destination} has started, and did not finish"))
                .with_hint("run it again");
        }
        Error::failed(format_args!("{source} has been cut over to {destination}, which may now have newer rows"))
            .with_hint(format_args!("to start a new replication, first run DROP REPLICATION {source} TO {destination}"))
    }

    pub fn explain(&self) -> Vec<String> {
        let (source, destination) = (&self.source, &self.destination);
        let from = self.head.position.as_ref().map_or("the first copy".to_owned(), ToString::to_string);
        let apply = format!("Apply the changes of {source} to {destination}, from {from}");
        let release = format!("Drop what link {} keeps for {}", source.link.name, self.head.name);
        let lines = match self.goal {
            Goal::Follow => vec![format!("{apply}, until a signal or max_runtime")],
            Goal::CatchUp => vec![format!("{apply}, until it has caught up")],
            Goal::CutOver => vec![
                format!("{apply}, until it has caught up"),
                "Verify every table, and check that the source is no longer written".to_owned(),
                "Move the counters, and add the foreign keys, views, triggers and routines".to_owned(),
                release,
            ],
            Goal::Drop => vec![release, format!("Delete the replication from {}", destination.path(STATE_TABLE))],
        };
        [self.first_copy.as_ref().map(DatabaseCopy::explain_until_cut_over).unwrap_or_default(), lines].concat()
    }
}
