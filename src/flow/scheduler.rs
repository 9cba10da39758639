//! `xdb schedule`. For each flow the journal holds the time up to which every run is done. It moves on only past a
//! run that is over, so a crash, a failure or a slow run delays the next time and never drops it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::launch::{Flow, Launcher};
use super::run::{IfFinished, check};
use super::schedule::{Schedule, show_time};
use crate::error::{Error, Kind, Result};
use crate::front::messages::Messages;
use crate::journal::{JobLock, Origin, Verdict};
use crate::session::bizdate;

/// The scheduler wakes this often while it waits, because the system's clock may be set or the file edited.
const MAX_SLEEP: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Scheduling {
    /// The flows. Each needs a SCHEDULE
    #[arg(short, long, value_name = "FILE", num_args = 1.., required = true)]
    pub file: Vec<PathBuf>,

    /// Print the next N times of each flow, and exit
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    next: Option<u16>,

    /// Run what is due, and exit
    #[arg(long, conflicts_with = "next")]
    once: bool,

    /// The most runs to catch up. Older ones are left out, and reported as a failure
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_catch_up: u32,
}

async fn list_times(launcher: &Launcher<'_>, args: &Scheduling, count: u16, messages: &Messages) -> Result<()> {
    let mut rows = Vec::new();
    let mut last = None;
    for path in &args.file {
        let (mut flow, schedule) = load(launcher, path, messages)?;
        check(&mut flow.session, &flow.request, None).await?;
        let row = |time| [flow.request.job.title.clone(), show_time(&time), bizdate(&time).to_string()].map(Some);
        rows.extend(schedule.all_after(flow.session.clock().timestamp()).take(count.into()).map(row));
        last = Some(flow.session);
    }
    let Some(session) = last else { return Ok(()) };
    session.list(["flow", "time", "bizdate"], rows).await
}

/// Checks every flow before any runs. They then run independently, so a slow or failing one holds up no other.
pub async fn schedule(
    launcher: &Launcher<'_>,
    args: &Scheduling,
    verdict: Option<Verdict>,
    messages: &Messages,
) -> Result<()> {
    if let Some(count) = args.next {
        return list_times(launcher, args, count, messages).await;
    }
    let mut schedulers = Vec::new();
    for path in &args.file {
        let messages = messages.for_flow(&path.display().to_string());
        schedulers.push(FlowScheduler::new(launcher, args, path, verdict, messages).await?);
    }
    futures::future::join_all(schedulers.into_iter().map(FlowScheduler::run)).await.into_iter().collect()
}

fn load(launcher: &Launcher<'_>, path: &Path, messages: &Messages) -> Result<(Flow, Schedule)> {
    let flow = launcher.load(path, messages)?;
    let schedule = flow.schedule.clone().ok_or_else(|| {
        Error::usage(format_args!("{} has no SCHEDULE at its top", path.display()))
            .with_hint("SCHEDULE '0 1 * * *'; runs it at 01:00 every day")
    })?;
    Ok((flow, schedule))
}

/// Keeps one flow up to date.
struct FlowScheduler<'a> {
    launcher: &'a Launcher<'a>,
    args: &'a Scheduling,
    path: &'a Path,
    /// The flow's key in the journal.
    absolute_path: String,
    schedule: Schedule,
    /// It is zero unless `--now` set the time at which the scheduler's clock starts.
    clock_shift: SignedDuration,
    is_dry_run: bool,
    verdict: Option<Verdict>,
    messages: Messages,
    _locks: Vec<JobLock>,
}

impl<'a> FlowScheduler<'a> {
    async fn new(
        launcher: &'a Launcher<'a>,
        args: &'a Scheduling,
        path: &'a Path,
        verdict: Option<Verdict>,
        messages: Messages,
    ) -> Result<Self> {
        let (Flow { mut session, request, .. }, schedule) = load(launcher, path, &messages)?;
        let shift = session.clock().timestamp().duration_since(Timestamp::now());
        let clock_shift = if launcher.has_given_clock { shift } else { SignedDuration::ZERO };
        check(&mut session, &request, None).await?;
        let absolute_path = std::path::absolute(path).map_err(Error::usage)?.display().to_string();
        let is_dry_run = session.is_dry_run();
        let mut locks = Vec::new();
        if !is_dry_run {
            for name in [format!("schedule of path {absolute_path}"), format!("schedule of job {}", request.job.id)] {
                let taken = || Error::failed(format_args!("{} already has a scheduler running", path.display()));
                locks.push(session.journal.lock(&name)?.ok_or_else(taken)?);
            }
            let now = session.clock().timestamp();
            match session.journal.schedule_reached(&absolute_path, &request.job.id)? {
                Some(reached) if reached > now => messages.notice(&format!(
                    "this flow is recorded as done up to {reached}, which is still to come, so nothing runs before then"
                )),
                Some(_) => {}
                None => {
                    messages.status("first time under this path and state folder, so there is nothing to catch up");
                    // With --once, cron or the like calls xdb just after a scheduled time, so that time is still due.
                    let first = match schedule.all_up_to(now).next() {
                        Some(latest) if args.once => latest.timestamp(),
                        _ => now,
                    };
                    session.journal.save_schedule_reached(&absolute_path, &request.job.id, just_before(first))?;
                }
            }
        }
        Ok(Self {
            launcher,
            args,
            path,
            absolute_path,
            schedule,
            clock_shift,
            is_dry_run,
            verdict,
            messages,
            _locks: locks,
        })
    }

    async fn run(mut self) -> Result<()> {
        if self.is_dry_run {
            return self.dry_run().await;
        }
        loop {
            let outcome = self.catch_up().await;
            let since = match outcome {
                Err(error) if self.args.once || matches!(error.kind(), Kind::Interrupted(_) | Kind::OutputClosed) => {
                    return Err(Error::new(error.kind(), format_args!("{} is not up to date", self.path.display())));
                }
                Ok(_) if self.args.once => return self.launcher.stop.check(),
                Ok(reached) => reached,
                Err(_) => {
                    self.messages
                        .notice("later runs wait for this one, which is tried again at the next scheduled time");
                    self.now()
                }
            };
            if !self.wait_for_time_after(since).await {
                return Ok(());
            }
        }
    }

    async fn dry_run(&mut self) -> Result<()> {
        let (flow, schedule) = load(self.launcher, self.path, &self.messages)?;
        let Some(next) = schedule.after(self.now()) else { return Ok(()) };
        self.launcher.launch(flow, &next, Origin::Schedule, IfFinished::Skip, &mut None, &self.messages).await
    }

    /// Runs what is due, in order, up to the first failure. Returns the time reached.
    async fn catch_up(&mut self) -> Result<Timestamp> {
        let mut skipped = None;
        loop {
            let (flow, reached, clock) = match self.next_run(&mut skipped).await {
                Ok((flow, reached, Some(clock))) if self.launcher.stop.check().is_ok() => (flow, reached, clock),
                Ok((_, reached, _)) => {
                    return match skipped {
                        Some(error) if self.args.once => Err(error),
                        _ => Ok(reached),
                    };
                }
                Err(error) => {
                    self.launcher.announce_error(&error, self.path, &self.messages).await;
                    return Err(error);
                }
            };
            let journal = flow.session.journal.clone();
            let job = flow.request.job.id.clone();
            self.launcher
                .launch(flow, &clock, Origin::Schedule, IfFinished::Skip, &mut self.verdict, &self.messages)
                .await?;
            let saved = journal.save_schedule_reached(&self.absolute_path, &job, reached.max(clock.timestamp()));
            saved.inspect_err(|error| self.messages.error(error))?;
        }
    }

    /// An unfinished run comes first, even if the schedule no longer has its time.
    async fn next_run(&mut self, skipped: &mut Option<Error>) -> Result<(Flow, Timestamp, Option<ZonedDateTime>)> {
        let flow;
        (flow, self.schedule) = load(self.launcher, self.path, &self.messages)?;
        let journal = &flow.session.journal;
        let job = &flow.request.job.id;
        let now = self.now();
        let forgotten =
            || Error::failed("the run journal no longer knows this flow").with_hint("restart the scheduler");
        let mut reached = journal.schedule_reached(&self.absolute_path, job)?.ok_or_else(forgotten)?;
        for run in journal.runs_of(job)?.iter().rev() {
            if run.origin == Origin::Schedule && !run.status.is_final() && run.frozen_clock()?.timestamp() > reached {
                return Ok((flow, reached, Some(run.frozen_clock()?)));
            }
        }
        let mut due = self.schedule.all_up_to(now).take_while(|time| time.timestamp() > reached);
        if let Some(first) = self.schedule.after(reached)
            && let Some(last) = due.nth(self.args.max_catch_up as usize)
        {
            let error = self.too_far_behind(&first, &last);
            // The gap is announced before it is recorded, so that a crash in between cannot hide it.
            self.launcher.announce_error(&error, self.path, &self.messages).await;
            reached = last.timestamp();
            *skipped = Some(error);
            journal.save_schedule_reached(&self.absolute_path, job, reached)?;
        }
        let next = self.schedule.after(reached).filter(|time| time.timestamp() <= now);
        Ok((flow, reached, next))
    }

    fn too_far_behind(&self, first: &ZonedDateTime, last: &ZonedDateTime) -> Error {
        let max = self.args.max_catch_up;
        let path = self.path.display();
        let from = bizdate(first);
        let to = bizdate(last);
        Error::failed(format_args!(
            "more than --max-catch-up {max} runs were missed, so those from {} to {} are left out; \
             to run them: xdb backfill -f {path} --from {from} --to {to} --all-times",
            show_time(first),
            show_time(last)
        ))
    }

    /// False if the scheduler is to stop, or the schedule has no more times.
    async fn wait_for_time_after(&mut self, since: Timestamp) -> bool {
        let mut announced = None;
        while self.launcher.stop.check().is_ok() {
            let Some(next) = self.schedule.after(since) else {
                self.messages.status("the schedule has no more times");
                break;
            };
            let Ok(left) = Duration::try_from(next.timestamp().duration_since(self.now())) else { return true };
            if announced.replace(next.timestamp()) != Some(next.timestamp()) {
                self.messages.status(&format!("next run at {}", show_time(&next)));
            }
            let _ = tokio::time::timeout(left.min(MAX_SLEEP), self.launcher.stop.stopped()).await;
            // A file that cannot be read now is reported when its run is due.
            if let Ok((_, schedule)) = load(self.launcher, self.path, &self.messages) {
                self.schedule = schedule;
            }
        }
        false
    }

    fn now(&self) -> Timestamp {
        Timestamp::now().checked_add(self.clock_shift).unwrap_or(Timestamp::MAX)
    }
}

fn just_before(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second() - 1).unwrap_or(time)
}
