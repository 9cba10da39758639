//! What a `LET` variable that holds a time stands for. Its text alone does not say in which zone.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::columns::ColumnKind;
use super::{Spellings, subqueries};
use crate::connector::Link;
use crate::error::Result;
use crate::query::{self, Evaluated};
use crate::session::{BIZDATE, Session};
use crate::syntax::{Binding, Fragment, Operand, Variables};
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
    /// Text from a link that spells this instant, as SQLite stores one. It may also be meant as text.
    TextWithOffset(i64),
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

impl Time {
    pub(super) fn instant(&self) -> Option<i64> {
        match self {
            Self::Moment(Moment { micros, .. }) | Self::TextWithOffset(micros) => Some(*micros),
            Self::Day | Self::WallClock(_) => None,
        }
    }

    /// `written` is what `text` says.
    fn moment(text: &str, written: i64, offset: i32, link: Option<String>) -> Self {
        let micros = written - i64::from(offset) * MICROS_PER_SECOND;
        Self::Moment(Moment { micros, offset, has_offset_in_text: ends_in_offset(text), link })
    }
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

    pub(super) fn timed_operands(&self, sql: &Fragment) -> Vec<Operand> {
        sql.operands(|name| self.time_in(name).is_some())
    }

    /// `value` is what `expression` gave.
    pub(in crate::session) async fn time_of(&self, expression: &Fragment, value: &Evaluated) -> Result<Option<Time>> {
        let text = value.cell.get(0, 0).to_text();
        let Some(written) = parse_micros(&text) else { return Ok(None) };
        let has_time = text.len() > DATE_LENGTH;
        if let Some(instant) = value.instant {
            return Ok(Some(Time::moment(&text, written, ((written - instant) / MICROS_PER_SECOND) as i32, None)));
        }
        if let Some(link) = &value.link {
            let is_instant = value.is_servers_instant;
            return Ok(if !has_time {
                None
            } else if !is_instant && ends_in_offset(&text) {
                Some(Time::TextWithOffset(written))
            } else if is_instant || self.comes_from_instants(expression, link).await? {
                Some(moment_on(link, &text, written).await?)
            } else {
                Some(Time::WallClock(link.name.clone()))
            });
        }
        let time = self.computed_time(expression, &text, written)?;
        let is_day = match &time {
            Some(Time::Moment(_)) => !has_time || (is_midnight(written) && self.stays_at_midnight(expression).await),
            _ => false,
        };
        Ok(if is_day { Some(Time::Day) } else { time })
    }

    /// A server computes with instants in its session's zone, even where the result's type no longer says so.
    async fn comes_from_instants(&self, expression: &Fragment, link: &Arc<Link>) -> Result<bool> {
        let [query] = &subqueries(expression)?[..] else { return Ok(false) };
        // The result may be that of the run's own clock.
        if reads_clock(expression) && !reads_clock(query) {
            return Ok(false);
        }
        Ok(match ColumnKind::of(&query.inputs(), &self.find_tables(query.tables(), Some(link)).await?) {
            ColumnKind::Unknown => query.tables().is_empty() && query.mentions(&LOCAL_CLOCKS),
            kind => kind == ColumnKind::Instant,
        })
    }

    /// For a result of the embedded engine.
    fn computed_time(&self, expression: &Fragment, text: &str, written: i64) -> Result<Option<Time>> {
        let operands = self.own_operands(expression)?;
        let is_result = |(operand, time): &&(Operand, Time)| {
            time.instant().is_none()
                && matches!(self.variables.lookup(&operand.variable), Binding::Text(own) if own == text)
        };
        if let Some((_, time)) = operands.iter().find(is_result) {
            return Ok(Some(time.clone()));
        }
        let moment_in = |zone: &TimeZone| {
            let offset = if ends_in_offset(text) { 0 } else { self.offset_of_wall_clock(zone, written) };
            Some(Time::moment(text, written, offset, None))
        };
        if let Some(zone) = self.common_zone(expression, &operands) {
            return Ok(moment_in(&zone));
        }
        Ok(match operands.into_iter().next().map(|(_, time)| time) {
            Some(Time::Moment(earlier)) if earlier.link.is_none() && earlier.offset != 0 => {
                moment_in(self.clock.time_zone())
            }
            Some(Time::Moment(earlier)) => {
                let link = if earlier.has_offset_in_text { None } else { earlier.link };
                Some(Time::moment(text, written, earlier.offset, link))
            }
            Some(Time::TextWithOffset(_)) => ends_in_offset(text).then_some(Time::TextWithOffset(written)),
            Some(other) => Some(other),
            None => expression.mentions(&CALENDARS).then_some(Time::Day),
        })
    }

    /// The times that stand outside its subqueries.
    fn own_operands(&self, expression: &Fragment) -> Result<Vec<(Operand, Time)>> {
        let inner = subqueries(expression)?.into_iter().flat_map(|query| self.timed_operands(&query));
        let inner: BTreeSet<_> = inner.map(|operand| operand.offset).collect();
        let own = self.timed_operands(expression).into_iter().filter(|operand| !inner.contains(&operand.offset));
        Ok(own.filter_map(|operand| self.time_in(&operand.variable).map(|time| (operand, time))).collect())
    }

    /// The zone to compute in, for an expression that reads the clock or has moments of several zones.
    fn common_zone(&self, expression: &Fragment, operands: &[(Operand, Time)]) -> Option<TimeZone> {
        let zone = |(_, time): &(Operand, Time)| match time {
            Time::Moment(moment) => Some((moment.offset, moment.has_offset_in_text)),
            _ => None,
        };
        let zones = operands.iter().filter_map(zone).collect::<BTreeSet<_>>().len();
        let is_mixed = zones + usize::from(expression.mentions(&CALENDARS)) > 1;
        if expression.mentions(&LOCAL_CLOCKS) || expression.mentions(&["FROM_UNIXTIME"]) {
            Some(self.clock.time_zone().clone())
        } else if expression.mentions(&UTC_CLOCKS) {
            Some(TimeZone::UTC)
        } else {
            is_mixed.then(|| self.clock.time_zone().clone())
        }
    }

    /// Writes the moments of such an expression in that zone, so that they compare as instants.
    pub(super) fn in_common_zone(&self, expression: &Fragment) -> Result<Spellings> {
        let operands = self.own_operands(expression)?;
        let Some(zone) = self.common_zone(expression, &operands) else { return Ok(Spellings::new()) };
        let spell = |(operand, time): &(Operand, Time)| {
            let Time::Moment(moment) = time else { return None };
            let offset = zone.to_offset(jiff::Timestamp::from_microsecond(moment.micros).ok()?).seconds();
            let text = Value::DateTime(moment.micros + i64::from(offset) * MICROS_PER_SECOND).to_text();
            let differs = offset != moment.offset || moment.has_offset_in_text;
            (differs && operand.is_whole_string).then_some((operand.offset, text))
        };
        Ok(operands.iter().filter_map(spell).collect())
    }

    /// In an hour that comes twice, it is the offset that the run's clock has.
    fn offset_of_wall_clock(&self, zone: &TimeZone, micros: i64) -> i32 {
        let now = self.clock.timestamp();
        let instant = micros - i64::from(zone.to_offset(now).seconds()) * MICROS_PER_SECOND;
        zone.to_offset(jiff::Timestamp::from_microsecond(instant).unwrap_or(now)).seconds()
    }

    /// Tells the start of a day from a moment that happens to fall on midnight.
    async fn stays_at_midnight(&self, expression: &Fragment) -> bool {
        if !reads_clock(expression) {
            return false;
        }
        let mut context = self.planner().engine_context(&self.options);
        let Ok(later) = context.clock.checked_add(jiff::SignedDuration::from_secs(3661)) else { return false };
        context.clock = later;
        let value = query::evaluate(expression, &context).await;
        value.is_ok_and(|value| parse_micros(&value.cell.get(0, 0).to_text()).is_some_and(is_midnight))
    }
}

/// The moment for which this link's sessions write `text`.
async fn moment_on(link: &Arc<Link>, text: &str, written: i64) -> Result<Time> {
    let mut offset = 0;
    if !ends_in_offset(text) {
        // The first answer is for an instant within a day of the right one, so the second is the offset that applies.
        for _ in 0..2 {
            offset = link.main().await?.session_time(written - i64::from(offset) * MICROS_PER_SECOND).await?.offset;
        }
    }
    Ok(Time::moment(text, written, offset, Some(link.name.clone())))
}

fn reads_clock(sql: &Fragment) -> bool {
    sql.mentions(&LOCAL_CLOCKS) || sql.mentions(&UTC_CLOCKS)
}

/// Whether it is a date, or a date and time with no offset.
pub(super) fn is_without_zone(text: &str) -> bool {
    parse_micros(text).is_some() && !ends_in_offset(text)
}

fn is_midnight(micros: i64) -> bool {
    micros.rem_euclid(MICROS_PER_DAY) == 0
}

fn ends_in_offset(text: &str) -> bool {
    text.get(DATE_LENGTH..).is_some_and(|time| time.contains(['+', '-', 'Z']))
}
