//! Links, variables and settings. A session plans and runs one statement at a time; `runner` goes through scripts.

pub mod classify;
mod comparisons;
mod copies;
mod dry_run;
mod execute;
mod frontend;
mod masked;
mod redaction;
mod replication;
mod restore;
mod run_plan;
mod secrets;
mod settings;
mod show;
mod status;
mod variables;
mod verbatim;
mod zones;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jiff::ZonedDateTime;

pub use copies::Copies;
pub use execute::Outcome;
pub use frontend::{Frontend, Results};
pub use secrets::{Secrets, WeakSecrets};
pub use show::{column_extras, yes_or_no};
pub use status::{ProgressUpdate, StatusFields, grouped, rows};
pub use variables::{
    BIZDATE, Scope, UNKNOWN_VALUE, bizdate, is_environment, is_unknown, mask_assignment, sounds_secret,
};
pub use verbatim::VerbatimScript;

use crate::connector::{Links, Transaction};
use crate::error::Result;
use crate::exec::Stop;
use crate::journal::Journal;
use crate::plan::{Options, Planner};

/// A clone shares the connections. For connections of its own, fork its `links`.
#[derive(Clone)]
pub struct Session {
    pub links: Links,
    pub variables: Scope,
    pub options: Options,
    /// This front end masks secrets. To replace it, use [`Session::set_frontend`].
    pub frontend: Arc<dyn Frontend>,
    pub secrets: Secrets,
    /// Where the runs of this session are recorded.
    pub journal: Journal,
    pub stop: Stop,
    clock: ZonedDateTime,
    dry_run: Option<dry_run::DryRun>,
    copies: Copies,
    /// The time zone warnings that were shown, so that none is shown twice.
    zone_warnings: Arc<Mutex<BTreeSet<String>>>,
}

impl Session {
    pub fn new(frontend: Arc<dyn Frontend>, journal: Journal, clock: ZonedDateTime) -> Self {
        let mut variables = Scope::default();
        variables.set_clock(&clock);
        let mut session = Self {
            links: Links::default(),
            variables,
            options: Options::default(),
            frontend: frontend.clone(),
            secrets: Secrets::default(),
            journal,
            stop: Stop::default(),
            clock,
            dry_run: None,
            copies: Copies::default(),
            zone_warnings: Arc::default(),
        };
        session.set_frontend(frontend);
        session
    }

    /// A session for a task of a flow. It has the same variables and settings, and its own connections and stop.
    pub fn for_task(&self, name: &str) -> Self {
        let frontend = self.frontend.for_task(name).unwrap_or_else(|| self.frontend.clone());
        Self { links: self.links.fork(), stop: self.stop.child(), frontend, ..self.clone() }
    }

    pub fn set_frontend(&mut self, frontend: Arc<dyn Frontend>) {
        self.frontend = Arc::new(masked::Masked { inner: frontend, secrets: self.secrets.clone() });
    }

    pub fn clock(&self) -> &ZonedDateTime {
        &self.clock
    }

    /// If the zone changes, every link is made again, because its connections may use the run's zone.
    pub fn set_clock(&mut self, clock: ZonedDateTime) -> Result<()> {
        let is_new_zone = clock.time_zone() != self.clock.time_zone();
        self.variables.set_clock(&clock);
        self.clock = clock;
        if is_new_zone {
            for link in self.links.iter().cloned().collect::<Vec<_>>() {
                self.add_link(&link.name, link.spec.clone())?;
            }
        }
        Ok(())
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { links: &self.links, options: &self.options, clock: &self.clock, step: self.journal.unrecorded_step() }
    }

    /// Rolls back every open transaction, and returns the names of their links.
    pub async fn roll_back(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        for link in self.links.iter().filter(|link| link.in_transaction() || link.lost_transaction()) {
            if let Ok(mut connection) = link.main().await
                && connection.control(Transaction::Rollback).await.is_err()
            {
                connection.abandon();
            }
            link.forget_lost_transaction();
            names.push(link.name.clone());
        }
        names
    }
}
