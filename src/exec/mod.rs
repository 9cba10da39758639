//! The operators that carry out a plan.

mod archive;
mod bisection;
mod change;
mod checksum;
mod chunk_planner;
mod context;
mod copy;
mod create;
mod destination;
mod export;
mod key_scan;
mod meter;
mod queue;
mod rejects;
mod retry;
mod row_label;
mod server;
mod snapshot;
mod stop;
mod throttle;
mod transfer;
mod verify;

pub use archive::archive;
pub use change::change;
pub use context::Context;
pub use create::{create, create_and_fill};
pub use export::export;
pub use meter::{Meter, Progress, Traffic};
pub use server::run_on_server;
pub use stop::Stop;
pub use transfer::transfer;
pub use verify::{KINDS, verify};
