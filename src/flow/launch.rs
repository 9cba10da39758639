//! What `schedule` and `backfill` share: each of their runs reads the file again, and gets a new session.

use std::path::Path;
use std::time::Instant;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::announce::Announcer;
use super::run::run_due;
use super::schedule::{Schedule, show_time};
use crate::error::{Error, Result};
use crate::exec::Stop;
use crate::front::console::Messages;
use crate::front::files::script_file;
use crate::front::runtime::catch_panic;
use crate::journal::{Origin, Verdict};
use crate::session::{BIZDATE, JobName, Report, RunRequest, Session, bizdate};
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

/// A flow as its file now stands, ready for one run.
pub(super) struct Flow {
    pub session: Session,
    pub request: RunRequest,
    pub schedule: Option<Schedule>,
}

impl Launcher<'_> {
    /// That session, or a new one in the zone of the scripts' schedule if they have one.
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
        let (schedule, job) =
            (Schedule::find(&scripts, &session)?, JobName::of([(&scripts[0], Some(path.to_owned()))]));
        Ok(Flow { session, schedule, request: RunRequest { scripts, job, resume: false, verdict: None } })
    }

    /// Runs the flow for this clock unless that is done, and announces the outcome. The first run that is not done
    /// uses up the verdict.
    pub(super) async fn launch(
        &self,
        Flow { mut session, mut request, .. }: Flow,
        clock: &ZonedDateTime,
        (origin, again): (Origin, bool),
        verdict: &mut Option<Verdict>,
        messages: &Messages,
    ) -> Result<()> {
        let (start, mut report) = (Instant::now(), Report::default());
        (report.script, request.verdict) = (Some(request.job.title.clone()), *verdict);
        report.set_clock(clock);
        session.set_clock(clock.clone())?;
        let outcome = catch_panic(run_due(&mut session, &request, origin, again, &mut report)).await.flatten();
        drop(session);
        if let Ok(Some(run)) = &outcome {
            let (time, day, status) = (show_time(clock), bizdate(clock), run.status.name());
            messages.status(&format!("skipping the run of {time}, bizdate {day}: run {} is {status}", run.id));
            return Ok(());
        }
        *verdict = None;
        let outcome = report.conclude(outcome.map(drop));
        match (&outcome, report.run) {
            (Err(error), _) => messages.error(error),
            (Ok(()), Some(run)) => messages.status(&format!("run {run} succeeded")),
            (Ok(()), None) => {}
        }
        self.announcer.announce(&report, start.elapsed(), messages).await;
        outcome
    }

    /// For what goes wrong between runs, which needs a person as much as a failed run does.
    pub(super) async fn complain(&self, error: &Error, path: &Path, messages: &Messages) {
        let mut report = Report { script: Some(path.display().to_string()), ..Report::default() };
        report.fail(error);
        messages.error(error);
        self.announcer.announce(&report, std::time::Duration::ZERO, messages).await;
    }
}
