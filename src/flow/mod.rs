//! Flows: scripts with tasks or a schedule. One run of a flow, the scheduler, backfill, and what follows a run.

mod announce;
mod backfill;
mod graph;
mod launch;
mod metrics;
mod render;
mod run;
mod schedule;
mod scheduler;
mod tasks;
mod worker;

pub use announce::Announcer;
pub use backfill::{Backfill, backfill};
pub use launch::Launcher;
pub use metrics::lag_watcher;
pub use run::{Tasks, run};
pub use schedule::time_zone;
pub use scheduler::{Scheduling, schedule};
