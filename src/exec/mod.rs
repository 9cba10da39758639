//! The operators that carry out a plan.

mod archive;
mod chunked;
mod commit;
mod create;
mod cutter;
mod destination;
mod export;
mod intake;
mod meter;
mod pace;
mod pump;
mod queue;
mod rejects;
mod retry;
mod server;
mod snapshot;
mod stop;
mod transfer;
mod verify;

use std::sync::Arc;

pub use archive::archive;
pub use create::{create, create_and_fill};
pub use export::export;
pub use meter::{Meter, Progress, Traffic};
pub use server::run_on_server;
pub use stop::Stop;
pub use transfer::transfer;
pub use verify::{KINDS, verify};

use crate::journal::Step;
use crate::sync::lock;

/// What every operator of one statement shares. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub stop: Stop,
    pub meter: Arc<Meter>,
    pub step: Step,
    pub notify: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Context {
    pub fn notice(&self, text: impl AsRef<str>) {
        (self.notify)(text.as_ref());
    }
}
