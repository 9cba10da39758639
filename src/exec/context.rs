//! What all the operators of one statement share.

use std::sync::Arc;

use super::meter::Meter;
use super::stop::Stop;
use crate::journal::Step;

/// Cheap to clone.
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

    /// The same context, for work that keeps no checkpoints.
    pub fn unrecorded(&self) -> Self {
        Self { step: self.step.journal.unrecorded_step(), ..self.clone() }
    }
}
