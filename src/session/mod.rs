//! Links, variables and settings, and the one way to run a statement that every front end uses.

mod catalog;
mod check;
mod copies;
mod dry_run;
mod execute;
mod frontend;
mod generated_ids;
mod masked;
mod perform;
mod recorder;
mod redaction;
mod report;
mod run;
mod script;
mod secrets;
mod settings;
mod tasks;
mod unfinished;
mod variables;
mod zones;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jiff::ZonedDateTime;

pub use check::Outline;
pub use frontend::{Frontend, Results};
pub use recorder::Recorder;
pub use report::{Report, StatementStatus, grouped, rows};
pub use run::{JobName, OpenRun, RunRequest};
pub use secrets::Secrets;
pub use tasks::TaskOutline;
pub use variables::{BIZDATE, Scope, bizdate, is_environment, mask_assignment, sounds_secret};

use crate::connector::Links;
use crate::exec::Stop;
use crate::journal::Journal;
use crate::plan::{Options, Planner};

/// A clone shares the connections. For connections of its own, fork its `links`.
#[derive(Clone)]
pub struct Session {
    pub links: Links,
    pub variables: Scope,
    pub options: Options,
    /// It masks the secrets. To replace it, use [`Session::set_frontend`].
    pub frontend: Arc<dyn Frontend>,
    pub secrets: Secrets,
    pub journal: Journal,
    pub stop: Stop,
    clock: ZonedDateTime,
    dry_run: Option<dry_run::DryRun>,
    copies: copies::Copies,
    /// Each is given once.
    zone_warnings: Arc<Mutex<BTreeSet<String>>>,
}

impl Session {
    pub fn new(frontend: Arc<dyn Frontend>, journal: Journal, clock: ZonedDateTime, dry_run: bool) -> Self {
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
            dry_run: dry_run.then(Default::default),
            copies: Default::default(),
            zone_warnings: Arc::default(),
        };
        session.set_frontend(frontend);
        session
    }

    pub fn set_frontend(&mut self, frontend: Arc<dyn Frontend>) {
        self.frontend = Arc::new(masked::Masked { inner: frontend, secrets: self.secrets.clone() });
    }

    pub fn clock(&self) -> &ZonedDateTime {
        &self.clock
    }

    /// In another zone, each link starts afresh, since its sessions may follow the run's zone.
    pub fn set_clock(&mut self, clock: ZonedDateTime) -> crate::error::Result<()> {
        let is_new_zone = clock.time_zone() != self.clock.time_zone();
        self.variables.set_clock(&clock);
        self.clock = clock;
        let links: Vec<_> = self.links.iter().filter(|_| is_new_zone).cloned().collect();
        links.iter().try_for_each(|link| self.add_link(&link.name, link.spec.clone()))
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run.is_some()
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { links: &self.links, options: &self.options, clock: &self.clock }
    }
}
