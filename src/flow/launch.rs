//! What `schedule` and `backfill` share: each of their runs reads the file again, and gets a new session.

use std::path::Path;
use std::time::Instant;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::announce::Announcer;
use super::run::{IfFinished, run_scheduled};
use super::schedule::{Schedule, show_time};
use crate::error::{Error, Result};
use crate::exec::Stop;
use crate::front::files::script_file;
use crate::front::messages::Messages;
use crate::front::runtime::catch_panic;
use crate::front::sql_log;
use crate::journal::{Origin, Verdict};
use crate::runner::{JobName, Report, RunRequest, Runner};
use crate::session::{BIZDATE, Session, bizdate};
use crate::syntax::Script;

/// Makes a session from the command line and the config. A zone given here wins over theirs.
pub type NewSession<'a> = &'a dyn Fn(Option<&TimeZone>, Messages) -> Result<Session>;

pub struct Launcher<'a> {
    pub new_session: NewSession<'a>,
    pub announcer: &'a Announcer,
    pub stop: Stop,
    /// `--now` was given.
    pub has_given_clock: bool,
}

/// A flow as it was just read from its file, ready for one run.
pub(super) struct Flow {
    pub session: Session,
    pub request: RunRequest,
    pub schedule: Option<Schedule>,
}

impl Launcher<'_> {
    /// Returns `session`, or a new one in the zone of the scripts' schedule if they have one.
    pub fn session_for(&self, scripts: &[Script], mut session: Session, messages: &Messages) -> Result<Session> {
        if let Ok(Some(schedule)) = Schedule::find(scripts, &session) {
            session = (self.new_session)(Some(&schedule.zone), messages.clone())?;
        }
        session.stop = self.stop.clone();
        Ok(session)
    }

    pub(super) fn load(&self, path: &Path, messages: &Messages) -> Result<Flow> {
        if path.exists() && !path.is_file() || path == Path::new("-") {
            return Err(Error::usage(format_args!("{} is not a file that can be read for each run", path.display())));
        }
        let scripts = vec![script_file(path)?];
        let session = self.session_for(&scripts, (self.new_session)(None, messages.clone())?, messages)?;
        if session.variables.is_input(BIZDATE) || session.variables.defaults.contains_key(BIZDATE) {
            return Err(Error::usage("the variable bizdate is set from outside, so every run would be for that day"));
        }
        let schedule = Schedule::find(&scripts, &session)?;
        let job = JobName::of([(&scripts[0], Some(path.to_owned()))]);
        Ok(Flow { session, schedule, request: RunRequest { scripts, job, resume: false, verdict: None } })
    }

    /// Runs the flow for this clock, and announces the outcome. The `--in-doubt` verdict applies only to the first
    /// run that is not skipped.
    pub(super) async fn launch(
        &self,
        Flow { mut session, mut request, .. }: Flow,
        clock: &ZonedDateTime,
        origin: Origin,
        if_finished: IfFinished,
        verdict: &mut Option<Verdict>,
        messages: &Messages,
    ) -> Result<()> {
        let start = Instant::now();
        let mut report = Report { script: Some(request.job.title.clone()), ..Report::default() };
        request.verdict = *verdict;
        report.set_clock(clock);
        session.set_clock(clock.clone())?;
        let mut runner = Runner::new(&mut session, &mut report);
        let running = catch_panic(run_scheduled(&mut runner, &request, origin, if_finished));
        let outcome = sql_log::in_flow(messages.clone(), running).await.flatten();
        drop(session);
        if let Ok(Some(run)) = &outcome {
            let time = show_time(clock);
            let day = bizdate(clock);
            let status = run.status.name();
            messages.status(&format!("skipping the run of {time}, bizdate {day}: run {} is {status}", run.id));
            return Ok(());
        }
        *verdict = None;
        let outcome = report.finish(outcome.map(drop));
        match (&outcome, report.run) {
            (Err(error), _) => messages.error(error),
            (Ok(()), Some(run)) => messages.status(&format!("run {run} succeeded")),
            (Ok(()), None) => {}
        }
        self.announcer.announce(&report, start.elapsed(), messages).await;
        messages.set_run(None);
        outcome
    }

    /// Announces an error between runs as a failure, because it needs attention just as a failed run does.
    pub(super) async fn announce_error(&self, error: &Error, path: &Path, messages: &Messages) {
        let mut report = Report { script: Some(path.display().to_string()), ..Report::default() };
        report.fail(error);
        messages.error(error);
        self.announcer.announce(&report, std::time::Duration::ZERO, messages).await;
    }
}
