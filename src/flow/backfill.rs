//! `xdb backfill`: the runs of past days, in order. Each has the clock that the scheduler would have given it, so
//! neither repeats what the other has done.

use std::path::PathBuf;

use jiff::ZonedDateTime;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::launch::{Flow, Launcher};
use super::run::{IfFinished, check};
use super::schedule::Schedule;
use crate::error::{Error, Kind, Result};
use crate::front::messages::Messages;
use crate::journal::{Origin, RunStatus, Verdict};
use crate::runner::{Outline, has_same_inputs};
use crate::session::bizdate;

const MAX_RUNS: usize = 10_000;

#[derive(clap::Args)]
pub struct Backfill {
    /// The flow
    #[arg(short, long, value_name = "FILE")]
    pub file: PathBuf,

    /// The first bizdate, such as 2026-12-01
    #[arg(long, value_name = "DATE")]
    from: Date,

    /// The last bizdate
    #[arg(long, value_name = "DATE")]
    to: Date,

    /// Run for each of the schedule's times, in place of once a day
    #[arg(long)]
    all_times: bool,

    /// Also run the days that have already succeeded
    #[arg(long)]
    again: bool,
}

/// Stops at the first run that fails.
pub async fn backfill(
    launcher: &Launcher<'_>,
    args: &Backfill,
    mut verdict: Option<Verdict>,
    messages: &Messages,
) -> Result<()> {
    let mut flow = launcher.load(&args.file, messages)?;
    let checked = check(&mut flow.session, &flow.request, None).await?;
    let mut clocks = args.clocks(flow.schedule.as_ref(), flow.session.clock())?;
    if !args.all_times
        && let Some(schedule) = &flow.schedule
        && let Some(first) = clocks.first()
        && schedule.after(first.timestamp()).is_some_and(|second| second.date() == first.date())
    {
        messages.notice("the schedule has several times a day, and only the first is run; --all-times runs them all");
    }
    if !args.all_times && !args.again && !flow.session.is_dry_run() {
        keep_earlier_clocks(&mut clocks, &flow, &checked.outline)?;
    }
    let if_finished = if args.again { IfFinished::RunAgain } else { IfFinished::Skip };
    for (done, clock) in clocks.iter().enumerate() {
        let launch = async {
            let flow = launcher.load(&args.file, messages).inspect_err(|error| messages.error(error))?;
            launcher.launch(flow, clock, Origin::Backfill, if_finished, &mut verdict, messages).await
        };
        launch.await.map_err(|error| {
            let day = bizdate(clock);
            let all = clocks.len();
            let kind = if done > 0 && error.exit_code() == 2 { Kind::Failed } else { error.kind() };
            let command = if args.again { format!("--from {day}") } else { "the same command".to_owned() };
            Error::new(kind, format_args!("the backfill stopped at bizdate {day}, after {done} of {all} runs"))
                .with_hint(format_args!("{command} goes on from there"))
        })?;
    }
    Ok(())
}

/// A run is known by its clock, so a day that ran before the schedule's time or zone changed keeps the one it had.
fn keep_earlier_clocks(clocks: &mut [ZonedDateTime], flow: &Flow, outline: &Outline) -> Result<()> {
    let mut earlier = Vec::new();
    for run in flow.session.journal.runs_of(&flow.request.job.id)? {
        if matches!(run.origin, Origin::Backfill | Origin::Schedule)
            && run.status != RunStatus::Abandoned
            && has_same_inputs(&flow.session, &run, outline)
        {
            earlier.push(run.frozen_clock()?);
        }
    }
    let is_scheduled = |time: &ZonedDateTime| {
        let latest = flow.schedule.as_ref().and_then(|schedule| schedule.all_up_to(time.timestamp()).next());
        latest.is_some_and(|latest| latest.timestamp() == time.timestamp())
    };
    for clock in clocks {
        let day = clock.date();
        let wanted = clock.timestamp();
        let that_day = earlier.iter().filter(|time| time.date() == day);
        let kept = that_day.clone().find(|time| time.timestamp() == wanted);
        if let Some(kept) = kept.or_else(|| that_day.clone().find(|time| !is_scheduled(time))) {
            *clock = kept.clone();
        }
    }
    Ok(())
}

impl Backfill {
    fn clocks(&self, schedule: Option<&Schedule>, now: &ZonedDateTime) -> Result<Vec<ZonedDateTime>> {
        let Self { from, to, .. } = *self;
        if from > to {
            return Err(Error::usage(format_args!("--from {from} is after --to {to}")));
        } else if to > bizdate(now) {
            return Err(Error::usage(format_args!("--to {to} is a day that has not ended"))
                .with_hint(format_args!("a run's bizdate is the day before it, so the latest is {}", bizdate(now))));
        }
        let first = from.tomorrow().map_err(Error::usage)?;
        let last = to.tomorrow().map_err(Error::usage)?;
        let clocks: Vec<_> = match (schedule, self.all_times) {
            (Some(schedule), true) => {
                schedule.all_from(first).take_while(|clock| bizdate(clock) <= to).take(MAX_RUNS + 1).collect()
            }
            (None, true) => return Err(Error::usage("--all-times needs a SCHEDULE in the script")),
            (_, false) => std::iter::successors(Some(first), |day| day.tomorrow().ok())
                .take_while(|day| *day <= last)
                .take(MAX_RUNS + 1)
                .map(|day| clock_of(day, schedule, now.time_zone()))
                .collect::<Result<_>>()?,
        };
        match clocks.len() {
            0 => Err(Error::usage("the schedule has no time for those days")),
            1..=MAX_RUNS => Ok(clocks),
            _ => Err(Error::usage(format_args!("a backfill may have at most {MAX_RUNS} runs"))),
        }
    }
}

/// The day's first scheduled time. A day that has none borrows the time of day from the next that has.
fn clock_of(day: Date, schedule: Option<&Schedule>, zone: &TimeZone) -> Result<ZonedDateTime> {
    match schedule.and_then(|schedule| schedule.all_from(day).next()) {
        Some(next) if next.date() == day => Ok(next),
        next => {
            let start = day.to_datetime(next.map_or(Time::MIN, |next| next.time()));
            Ok(ZonedDateTime::new(zone.to_timestamp(start).map_err(Error::usage)?, zone.clone()))
        }
    }
}
