//! The life of a run. Every front end runs its statements through a [`Runner`].
//!
//! | Stage | Where |
//! |---|---|
//! | Find the run that `--resume` continues | `unfinished` |
//! | Check the scripts before anything runs | `check` |
//! | Take the job's lock, and open and close the run in the journal | `job` |
//! | Skip or execute each statement | `script` |
//! | Load each verbatim script | `verbatim` |
//! | Record each statement as in doubt, done or failed | `recorder` |
//! | Say what the run did | `report` |
//!
//! `recovery` makes the decisions for these, and does no I/O.

mod check;
mod generated_ids;
mod job;
mod recorder;
mod recovery;
mod report;
mod script;
mod standard_input;
mod task_outline;
mod unfinished;
mod verbatim;

pub use check::{Outline, check};
pub use job::{JobName, OpenRun, RunRequest, has_same_inputs};
pub use recorder::Recorder;
pub use recovery::START_OVER_HINT;
pub use report::{Report, StatementStatus};
pub use task_outline::TaskOutline;
pub use unfinished::check_for_resume;

use crate::session::{Session, VerbatimScript};

/// Runs statements in a session, records them in the journal, and adds them to a report.
pub struct Runner<'a> {
    pub session: &'a mut Session,
    pub report: &'a mut Report,
    recorder: Recorder,
    /// The verbatim scripts that have not run yet. See [`Runner::with_verbatim`].
    verbatim: Vec<(usize, VerbatimScript)>,
}

impl<'a> Runner<'a> {
    /// It records nothing in the journal until [`Runner::run_preamble`] gives it an open run.
    pub fn new(session: &'a mut Session, report: &'a mut Report) -> Self {
        let recorder = Recorder::disabled(&session.journal);
        Self { session, report, recorder, verbatim: Vec::new() }
    }

    /// A runner for one task of an open run.
    pub fn with_recorder(session: &'a mut Session, report: &'a mut Report, recorder: Recorder) -> Self {
        Self { session, report, recorder, verbatim: Vec::new() }
    }
}
