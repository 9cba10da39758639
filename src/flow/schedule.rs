//! `SCHEDULE`: the times at which a flow is due. No I/O.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::error::{Error, Result};
use crate::session::Session;
use crate::syntax::{Dialect, Script, Statement, StatementText};

/// The first words of the statements that may stand above `SCHEDULE`.
const DECLARATIONS: [&str; 5] = ["LET", "CREATE", "DROP", "USE", "SET"];

#[derive(Clone)]
pub struct Schedule {
    cron: Cron,
    pub zone: TimeZone,
}

pub fn time_zone(name: &str) -> Result<TimeZone> {
    DateTimeParser::new().parse_time_zone(name).map_err(|_| {
        Error::usage(format_args!("'{name}' is not a time zone"))
            .with_hint("use a name such as Asia/Shanghai, or +08:00")
    })
}

/// The text includes the offset, which tells the two halves of a repeated hour apart.
pub fn show_time(time: &ZonedDateTime) -> String {
    time.strftime("%F %T %:z").to_string()
}

impl Schedule {
    /// Looks at the top of each script. This comes before the check, which needs the run's zone.
    pub fn find(scripts: &[Script], session: &Session) -> Result<Option<Self>> {
        for script in scripts {
            let mut splitter = script.splitter();
            while let Ok(Some(text)) = splitter.next(&Dialect::STANDARD) {
                if text.starts_with("SCHEDULE") {
                    return Self::read(&text, session).map_err(|error| error.at(text.position().place()));
                } else if !DECLARATIONS.iter().any(|word| text.starts_with(word)) {
                    break;
                }
            }
        }
        Ok(None)
    }

    fn read(text: &StatementText, session: &Session) -> Result<Option<Self>> {
        let statement = match text.parse(&session.variables) {
            Err(error) if text.text().contains('$') => {
                let hint = "SCHEDULE takes variables from --var, the config and the environment, not from LET";
                return Err(error.with_hint(hint));
            }
            parsed => parsed?,
        };
        let Statement::Schedule { cron, time_zone: zone } = statement else { return Ok(None) };
        let zone = match zone {
            Some(name) => time_zone(&name)?,
            None => session.clock().time_zone().clone(),
        };
        Self::new(&cron, zone).map(Some)
    }

    fn new(expression: &str, zone: TimeZone) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::usage(format_args!("'{expression}' is not a schedule: {why}"))
                .with_hint("the fields are minute, hour, day, month and weekday: '0 1 * * *' is 01:00 every day")
        };
        // As in cron, a job at set times of day runs once however the clock changes, and one with a `*` there follows it.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
        let cron = parser.parse(expression).map_err(|error| refuse(&error))?;
        let schedule = Self { cron, zone };
        if schedule.after(Timestamp::UNIX_EPOCH).is_none() {
            return Err(refuse(&"no date matches it"));
        }
        Ok(schedule)
    }

    pub fn after(&self, time: Timestamp) -> Option<ZonedDateTime> {
        self.cron.find_next_occurrence(&self.local(time.as_second())?, false).ok()
    }

    pub fn all_after(&self, time: Timestamp) -> impl Iterator<Item = ZonedDateTime> {
        std::iter::successors(self.after(time), |last| self.after(last.timestamp()))
    }

    /// Newest first, from `time` itself.
    pub fn all_up_to(&self, time: Timestamp) -> impl Iterator<Item = ZonedDateTime> {
        let before = |second: i64| self.cron.find_previous_occurrence(&self.local(second)?, false).ok();
        std::iter::successors(before(time.as_second() + 1), move |last| before(last.timestamp().as_second()))
    }

    /// From the start of this day on.
    pub fn all_from(&self, day: Date) -> impl Iterator<Item = ZonedDateTime> {
        let start = self.zone.to_timestamp(day.to_datetime(Time::MIN)).ok();
        let before = start.and_then(|start| Timestamp::from_second(start.as_second() - 1).ok());
        before.into_iter().flat_map(|before| self.all_after(before))
    }

    fn local(&self, second: i64) -> Option<ZonedDateTime> {
        Some(ZonedDateTime::new(Timestamp::from_second(second).ok()?, self.zone.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Catching up counts backward and then runs forward, so the two must see the same times.
    #[test]
    fn both_directions_agree_and_a_daily_flow_has_every_date_once() {
        for zone in ["America/New_York", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "America/Havana"] {
            for expression in ["0 0 * * *", "0 1 * * *", "30 1 * * *", "0 2 * * *", "15 2 * * *", "30 23 * * *"] {
                let schedule = Schedule::new(expression, time_zone(zone).unwrap()).unwrap();
                let first = Date::constant(2026, 1, 1);
                let forward: Vec<_> = schedule.all_from(first).take(365).collect();
                let dates: Vec<_> = std::iter::successors(Some(first), |day| day.tomorrow().ok()).take(365).collect();
                assert_eq!(forward.iter().map(ZonedDateTime::date).collect::<Vec<_>>(), dates, "{expression} {zone}");
                let mut backward: Vec<_> = schedule.all_up_to(forward[364].timestamp()).take(365).collect();
                backward.reverse();
                assert_eq!(backward, forward, "{expression} {zone}");
            }
        }
    }
}
