//! MySQL's functions of dates and times.

use super::Declarations;
use super::call::{Call, Cell, NULL};
use crate::error::{Error, Result};
use crate::query::functions::Zone;
use crate::query::functions::date_format::{MONTHS, WEEKDAYS};
use crate::value::calendar::{
    MICROS_PER_DAY, MICROS_PER_SECOND, NANOS_PER_DAY, NANOS_PER_SECOND, date_from_days, days_from_date,
};
use crate::value::{Type, Value, parse_micros};

/// `TO_DAYS('1970-01-01')`.
const DAYS_BEFORE_1970: i64 = 719_528;
const ANY_TIME: Type = Type::Time { digits: 9, min: i64::MIN, max: i64::MAX };

pub const FUNCTIONS: Declarations = &[
    ("timestampdiff(text, moment, moment) integer", timestamp_difference),
    ("last_day(moment) date", |call| {
        let (year, month, _) = date_from_days(call.days(0));
        Cell::date(if month == 12 { days_from_date(year + 1, 1, 1) } else { days_from_date(year, month + 1, 1) } - 1)
    }),
    ("week(moment, integer?) integer", |call| Ok(week(call.days(0), call.integer(1)).1.into())),
    ("yearweek(moment, integer?) integer", |call| {
        let (year, week) = week(call.days(0), call.integer(1) | FROM_ONE);
        Ok((year * 100 + week).into())
    }),
    ("dayofweek(moment) integer", |call| Ok((days_since_sunday(call.days(0)) + 1).into())),
    ("weekday(moment) integer", |call| Ok(days_since_sunday(call.days(0) - 1).into())),
    ("dayname(moment) text", |call| Ok(WEEKDAYS[days_since_sunday(call.days(0)) as usize].into())),
    ("monthname(moment) text", |call| Ok(MONTHS[usize::from(date_from_days(call.days(0)).1) - 1].into())),
    ("microsecond(any) integer", |call| Ok((time_of_day(call)?.abs() % NANOS_PER_SECOND / 1000).into())),
    ("to_days(moment) integer", |call| Ok((call.days(0) + DAYS_BEFORE_1970).into())),
    ("from_days(integer) date", |call| Cell::date(call.integer(0).saturating_sub(DAYS_BEFORE_1970))),
    ("makedate(integer, integer) date", |call| match (call.integer(0), call.integer(1)) {
        (year @ 100..=9999, day @ 1..) => Cell::date(days_from_date(year, 1, 1).saturating_add(day - 1)),
        (year @ 0..100, day @ 1..) => Cell::date(days_from_date(full_year(year), 1, 1).saturating_add(day - 1)),
        _ => Ok(NULL),
    }),
    ("time_to_sec(any) integer", |call| Ok((time_of_day(call)? / NANOS_PER_SECOND).into())),
    ("sec_to_time(integer) time", |call| {
        let nanos = call.integer(0).checked_mul(NANOS_PER_SECOND);
        Ok(Value::Time(nanos.ok_or_else(|| call.refuse(0, "is too many seconds"))?).into())
    }),
    ("convert_tz(moment, text, text) timestamp", |call| {
        let zone = |at| Zone::named(&call.text(at)).ok_or_else(|| call.refuse(at, "is not a time zone"));
        Ok(Value::DateTime(zone(2)?.wall_clock(zone(1)?.instant(call.micros(0))?)?).into())
    }),
    ("time of day(any) time", |call| Ok(Value::Time(time_of_day(call)?).into())),
    ("round seconds(any, integer) same", round_seconds),
];

pub fn days_since_sunday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

/// Both servers read a year of two digits as one from 1970 to 2069.
pub fn full_year(year: i64) -> i64 {
    if year < 70 { 2000 + year } else { 1900 + year }
}

/// The bits of MySQL's week modes.
const FROM_MONDAY: i64 = 1;
const FROM_ONE: i64 = 2;
pub const ISO_WEEKS: i64 = FROM_MONDAY | FROM_ONE;

/// Returns the year that the week counts in, and its number.
pub fn week(day: i64, mode: i64) -> (i64, i64) {
    let first_weekday = mode & FROM_MONDAY;
    // The first week is either the first whole one, or the first with four days in the year.
    let needs_whole_week = (mode >> 2 & 1) == first_weekday;
    let start = |year| {
        let inside = days_from_date(year, 1, if needs_whole_week { 7 } else { 4 });
        inside - days_since_sunday(inside - first_weekday)
    };
    let mut year = date_from_days(day).0;
    if mode & FROM_ONE != 0 {
        year += i64::from(day >= start(year + 1)) - i64::from(day < start(year));
    }
    (year, (day - start(year)).div_euclid(7) + 1)
}

/// Counts whole units, towards zero.
fn timestamp_difference(call: &Call<'_>) -> Result<Cell> {
    let from = call.micros(1);
    let to = call.micros(2);
    let micros = to.checked_sub(from).ok_or_else(|| Error::failed("overflow in a timestamp"))?;
    let months = micros.signum() * whole_months(from.min(to), from.max(to));
    Ok(Cell::from(match call.text(0).to_lowercase().trim_start_matches("sql_tsi_") {
        "microsecond" => micros,
        "second" => micros / MICROS_PER_SECOND,
        "minute" => micros / (60 * MICROS_PER_SECOND),
        "hour" => micros / (3600 * MICROS_PER_SECOND),
        "day" => micros / MICROS_PER_DAY,
        "week" => micros / (7 * MICROS_PER_DAY),
        "month" => months,
        "quarter" => months / 3,
        "year" => months / 12,
        _ => return Err(call.refuse(0, "is not a unit such as SECOND, DAY or MONTH")),
    }))
}

fn whole_months(earlier: i64, later: i64) -> i64 {
    let [earlier, later] = [earlier, later].map(|micros| {
        let (year, month, day) = date_from_days(micros.div_euclid(MICROS_PER_DAY));
        (year * 12 + i64::from(month), (day, micros.rem_euclid(MICROS_PER_DAY)))
    });
    later.0 - earlier.0 - i64::from(later.1 < earlier.1)
}

/// The first argument's time, in nanoseconds.
fn time_of_day(call: &Call<'_>) -> Result<i64> {
    let micros = match call.value(0) {
        Value::Time(nanos) => return Ok(nanos),
        Value::Date(_) => 0,
        Value::DateTime(micros) => micros,
        Value::Instant(micros) => call.zone.wall_clock(micros)?,
        Value::Text(text) if let Ok(Value::Time(nanos)) = Value::parse(text, &ANY_TIME, &mut String::new()) => {
            return Ok(nanos);
        }
        _ => parse_micros(&call.text(0)).ok_or_else(|| call.refuse(0, "is not a time"))?,
    };
    Ok(micros.rem_euclid(MICROS_PER_DAY) * 1000 % NANOS_PER_DAY)
}

fn round_seconds(call: &Call<'_>) -> Result<Cell> {
    let round = |ticks: i64, digits: i64| {
        let unit = 10_i64.pow((digits - call.integer(1)).clamp(0, digits) as u32);
        ticks.saturating_add(unit / 2).div_euclid(unit) * unit
    };
    Ok(Cell::from(match call.value(0) {
        Value::DateTime(micros) => Value::DateTime(round(micros, 6)),
        Value::Instant(micros) => Value::Instant(round(micros, 6)),
        Value::Time(nanos) => Value::Time(nanos.signum() * round(nanos.saturating_abs(), 9)),
        _ => return Err(call.refuse(0, "is not a time")),
    }))
}
