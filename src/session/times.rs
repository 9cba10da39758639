//! What a `LET` variable that holds a time stands for. Its text alone does not say in which zone.

use serde::{Deserialize, Serialize};

use super::{BIZDATE, Session};
use crate::engine::{self, Evaluated};
use crate::error::Result;
use crate::syntax::Fragment;
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::value::{Value, parse_micros};

const LOCAL_CLOCKS: [&str; 4] = ["NOW", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "SYSDATE"];
const UTC_CLOCKS: [&str; 1] = ["UTC_TIMESTAMP"];
const CALENDARS: [&str; 3] = ["CURRENT_DATE", "CURDATE", "TODAY"];
const DATE_LENGTH: usize = "2026-01-01".len();

/// The journal stores it beside the variable's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Time {
    Moment(Moment),
    /// A date on the run's calendar, or a time counted from one.
    Day,
    /// A date and time without a zone, from this link.
    WallClock(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// Since 1970.
    pub micros: i64,
    /// Seconds to take from the variable's text for that. 0 where the text ends in an offset of its own.
    pub offset: i32,
    pub has_offset_in_text: bool,
    /// The link whose server wrote the text.
    pub link: Option<String>,
}

impl Session {
    pub(super) fn time_in(&self, variable: &str) -> Option<Time> {
        let scope = &self.variables;
        if scope.given.contains_key(variable) {
            return None;
        }
        let is_bizdate = variable == BIZDATE && !scope.assigned.contains_key(variable);
        scope.times.get(variable).cloned().or(is_bizdate.then_some(Time::Day))
    }

    /// `value` is what `expression` gave.
    pub(super) async fn time_of(&self, expression: &Fragment, value: &Evaluated) -> Result<Option<Time>> {
        let text = value.cell.get(0, 0).to_text();
        let Some(written) = parse_micros(&text) else { return Ok(None) };
        let has_offset_in_text = ends_in_offset(&text);
        let moment = |offset: i32, link: Option<String>| {
            let micros = written - i64::from(offset) * MICROS_PER_SECOND;
            Some(Time::Moment(Moment { micros, offset, has_offset_in_text, link }))
        };
        let has_time = text.len() > DATE_LENGTH;
        let origin = value.link.as_ref().map(|link| link.name.clone());
        if let Some(instant) = value.instant {
            return Ok(moment(((written - instant) / MICROS_PER_SECOND) as i32, None));
        }
        if let Some(link) = value.link.as_ref().filter(|_| value.is_servers_instant) {
            // A wall clock is within a day of its instant, so the second offset is the one that applies.
            let mut offset = 0;
            for _ in 0..if has_offset_in_text { 0 } else { 2 } {
                let instant = written - i64::from(offset) * MICROS_PER_SECOND;
                offset = link.main().await?.session_time(instant).await?.map_or(0, |time| time.offset);
            }
            return Ok(moment(offset, origin));
        }
        if let Some(link) = origin {
            let is_timestamp = matches!(value.cell.get(0, 0), Value::DateTime(_));
            return Ok(is_timestamp.then_some(Time::WallClock(link)));
        }

        let used = expression.operands(|name| self.time_in(name).is_some());
        let used = used.first().and_then(|operand| self.time_in(&operand.variable));
        let time = match used {
            _ if expression.mentions(&LOCAL_CLOCKS) || expression.mentions(&["FROM_UNIXTIME"]) => {
                moment(self.offset_of_wall_clock(written), None)
            }
            _ if expression.mentions(&UTC_CLOCKS) => moment(0, None),
            Some(Time::Moment(earlier)) if earlier.link.is_none() && earlier.offset != 0 => {
                moment(self.offset_of_wall_clock(written), None)
            }
            Some(Time::Moment(earlier)) => moment(earlier.offset, earlier.link.filter(|_| !earlier.has_offset_in_text)),
            Some(other) => Some(other),
            None => expression.mentions(&CALENDARS).then_some(Time::Day),
        };
        let is_day = match &time {
            Some(Time::Moment(_)) => !has_time || (is_midnight(written) && self.stays_at_midnight(expression).await),
            _ => false,
        };
        Ok(if is_day { Some(Time::Day) } else { time })
    }

    /// In the run's zone. In an hour that comes twice, it is the offset that the run's clock has.
    fn offset_of_wall_clock(&self, micros: i64) -> i32 {
        let offset_at = |micros: i64| {
            let instant = jiff::Timestamp::from_microsecond(micros).unwrap_or(self.clock.timestamp());
            self.clock.time_zone().to_offset(instant).seconds()
        };
        offset_at(micros - i64::from(self.clock.offset().seconds()) * MICROS_PER_SECOND)
    }

    /// Tells the start of a day from a moment that happens to fall on midnight.
    async fn stays_at_midnight(&self, expression: &Fragment) -> bool {
        let reads_clock = expression.mentions(&LOCAL_CLOCKS) || expression.mentions(&UTC_CLOCKS);
        if !reads_clock {
            return false;
        }
        let mut context = self.planner().engine_context(&self.options);
        let Ok(later) = context.clock.checked_add(jiff::SignedDuration::from_secs(3661)) else { return false };
        context.clock = later;
        let value = engine::evaluate(expression, &context).await;
        value.is_ok_and(|value| parse_micros(&value.cell.get(0, 0).to_text()).is_some_and(is_midnight))
    }
}

fn is_midnight(micros: i64) -> bool {
    micros.rem_euclid(MICROS_PER_DAY) == 0
}

fn ends_in_offset(text: &str) -> bool {
    text.get(DATE_LENGTH..).is_some_and(|time| time.contains(['+', '-', 'Z']))
}
