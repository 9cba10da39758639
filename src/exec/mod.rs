//! The operators that carry out a plan.

mod archive;
mod bisection;
mod change;

mod chunk_planner;
mod context;
mod copy;
mod counters;
mod create;
mod database;
mod destination;
mod digest;
mod export;
mod key_scan;
mod meter;
mod queue;
mod rejects;
mod replication;
mod retry;
mod row_label;
mod server;
mod snapshot;
mod stop;
mod sync;
mod throttle;
mod transfer;
mod verify;

pub use archive::{archive, prepare_archive, rehearse_archive, rehearse_preparation, rehearse_restore, restore};
pub use change::change;
pub use context::Context;
pub use create::{create, create_and_fill};
pub use database::copy_database;
pub use export::export;
pub use meter::{Meter, Progress, Traffic};
pub use replication::{Reporter, replicate};
pub use server::run_on_server;
pub use stop::Stop;
pub use sync::{Changes, sync};
pub use transfer::transfer;
pub use verify::{Findings, KINDS, TableResult, verify, verify_database};
