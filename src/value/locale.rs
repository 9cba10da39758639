//! Dates as another program sees them: as wall clocks in one zone, as milliseconds, and as text by a pattern.

use std::sync::Arc;

use jiff::SignedDuration;
use jiff::Timestamp;
use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};

use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_from_date};
use super::{DateRange, Reason, Type, Value};

/// A zone's rules are known for this long either side of 1970. Past that, the nearest offset holds.
const KNOWN_MICROS: i64 = days_from_date(9999, 1, 1) * MICROS_PER_DAY;
const OUT_OF_RANGE: &str = "it is out of the range of dates";

/// Wall clocks are counted from this, because jiff's timestamps end a day before 9999-12-31 does.
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// ISO 8601, but a field may have one digit.
const UNPADDED: [&str; 3] = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d", "%H:%M:%S%.f"];

/// A server's time zone, as the start of each period and its offset, both in seconds. The periods are in order.
#[derive(Clone, Debug)]
pub struct ZoneOffsets(pub Arc<[(i64, i64)]>);

impl ZoneOffsets {
    fn seconds_at(&self, micros: i64) -> i64 {
        let started = self.0.partition_point(|(start, _)| *start <= micros.div_euclid(MICROS_PER_SECOND));
        self.0[..started].last().map_or(0, |(_, offset)| *offset)
    }
}

#[derive(Clone, Debug)]
pub struct Locale {
    pub zone: TimeZone,
    /// If this is set, it gives the wall clock of the source's instants in place of `zone`.
    pub session_zone: Option<ZoneOffsets>,
    /// `strftime` patterns for timestamps, dates and times, then more for reading. An empty one means ISO.
    pub patterns: Vec<String>,
}

impl Locale {
    /// Returns `None` unless the value is a finite date or timestamp.
    pub fn wall_clock(&self, value: Value<'_>) -> Option<i64> {
        let in_own_zone = self.wall_clock_in_own_zone(value)?;
        match (value, &self.session_zone) {
            (Value::Instant(micros), Some(zone)) => micros.checked_add(zone.seconds_at(micros) * MICROS_PER_SECOND),
            _ => Some(in_own_zone),
        }
    }

    /// As [`Locale::wall_clock`], for a value that was made from a number or a text.
    pub fn wall_clock_in_own_zone(&self, value: Value<'_>) -> Option<i64> {
        match value {
            Value::DateTime(i64::MIN | i64::MAX) | Value::Instant(i64::MIN | i64::MAX) => None,
            Value::Date(days) => i64::from(days).checked_mul(MICROS_PER_DAY),
            Value::DateTime(micros) => Some(micros),
            Value::Instant(micros) => micros
                .checked_add(i64::from(self.zone.to_offset(clamped_timestamp(micros)?).seconds()) * MICROS_PER_SECOND),
            _ => None,
        }
    }

    /// A wall clock that occurs twice, when clocks go back, gives the earlier instant.
    pub fn instant(&self, value: Value<'_>) -> Option<i64> {
        let wall_clock = self.wall_clock(value)?;
        if let Value::Instant(micros) = value {
            return Some(micros);
        }
        let as_utc = clamped_timestamp(wall_clock)?;
        let moment = self.zone.to_timestamp(Offset::UTC.to_datetime(as_utc)).ok()?;
        wall_clock.checked_add(moment.as_microsecond() - as_utc.as_microsecond())
    }

    pub fn milliseconds(&self, value: Value<'_>) -> Option<i64> {
        self.instant(value).map(|micros| micros.div_euclid(1000))
    }

    /// Returns `None` unless the value is a date, a timestamp or a time.
    pub fn write(&self, value: Value<'_>) -> Option<String> {
        self.write_with_pattern(None, value)
    }

    /// As [`Locale::write`], but a `pattern` takes the place of the locale's own.
    pub fn write_with_pattern(&self, pattern: Option<&String>, value: Value<'_>) -> Option<String> {
        let (kind, wall_clock) = match value {
            Value::Time(nanos) => (2, Some(nanos / 1000).filter(|micros| (0..MICROS_PER_DAY).contains(micros))),
            Value::Date(_) => (1, self.wall_clock(value)),
            Value::DateTime(_) | Value::Instant(_) => (0, self.wall_clock(value)),
            _ => return None,
        };
        let pattern = pattern.or(self.patterns.get(kind)).filter(|pattern| !pattern.is_empty());
        let Some(wall_clock) = wall_clock else { return Some(value.to_text()) };
        if let Some(pattern) = pattern
            && let Some(text) = self.strftime(pattern, wall_clock, value)
        {
            return Some(text);
        }
        Some(if matches!(value, Value::Instant(_)) { Value::DateTime(wall_clock).to_text() } else { value.to_text() })
    }

    fn strftime(&self, pattern: &str, wall_clock: i64, value: Value<'_>) -> Option<String> {
        let mut fields = BrokenDownTime::from(EPOCH.checked_add(SignedDuration::from_micros(wall_clock)).ok()?);
        let offset = match self.instant(value) {
            Some(instant) => {
                Offset::from_seconds(((wall_clock - instant) / MICROS_PER_SECOND).try_into().ok()?).ok()?
            }
            None => self.zone.to_offset(Timestamp::UNIX_EPOCH),
        };
        fields.set_offset(Some(offset));
        fields.to_string(pattern).ok()
    }

    /// Tries the ISO spellings and each pattern, the locale's own first.
    pub fn read(&self, text: &str) -> Result<Value<'static>, Reason> {
        let by_patterns = |all: &[String]| {
            all.iter().filter(|pattern| !pattern.is_empty()).find_map(|pattern| read_with_pattern(pattern, text).ok())
        };
        let (own, extra) = self.patterns.split_at(self.patterns.len().min(3));
        let whole = || {
            own.iter()
                .filter(|pattern| BrokenDownTime::parse(pattern, text).is_ok())
                .find_map(|pattern| read_with_pattern(pattern, text).ok())
        };
        let found = whole().or_else(|| read_iso(text)).or_else(|| by_patterns(own)).or_else(|| by_patterns(extra));
        let compact = || if text.len() == 8 { read_with_pattern("%Y%m%d", text).ok() } else { None };
        let has_full_year = text.find('-').is_none_or(|at| at == 4);
        let unpadded = || {
            UNPADDED
                .iter()
                .find(|pattern| has_full_year && BrokenDownTime::parse(pattern, text).is_ok())
                .and_then(|pattern| read_with_pattern(pattern, text).ok())
        };
        Ok(found.or_else(compact).or_else(unpadded).ok_or("it is not a date in any of the known patterns")?)
    }
}

pub fn from_milliseconds(milliseconds: i64) -> Result<Value<'static>, Reason> {
    Ok(Value::Instant(milliseconds.checked_mul(1000).ok_or(OUT_OF_RANGE)?))
}

/// Fields that the pattern lacks are those of 1970-01-01 00:00. Text after the pattern is ignored, except for a
/// fraction of a second.
pub fn read_with_pattern(pattern: &str, text: &str) -> Result<Value<'static>, Reason> {
    let mismatch = |_| format!("it does not have the form {pattern}");
    let (fields, length) = BrokenDownTime::parse_prefix(pattern, text).map_err(mismatch)?;
    let rest = text.get(length..).unwrap_or_default();
    if rest.starts_with(|next: char| next.is_ascii_digit()) {
        return Err(format!("it has more digits than the form {pattern}").into());
    }
    let year = fields.year().unwrap_or(1970);
    let month = fields.month().unwrap_or(1);
    let day = fields.day().unwrap_or(1);
    let date = fields.to_date().or_else(|_| jiff::civil::Date::new(year, month, day)).map_err(mismatch)?;
    let civil = date.to_datetime(fields.to_time().map_err(mismatch)?);
    let offset = i64::from(fields.offset().unwrap_or(Offset::UTC).seconds());
    let mut micros = civil.duration_since(EPOCH).as_nanos().div_euclid(1000) as i64 - offset * MICROS_PER_SECOND;
    if let Some(fraction) = rest.strip_prefix('.')
        && pattern.ends_with("%S")
    {
        let digits: String = fraction.chars().take_while(char::is_ascii_digit).take(6).collect();
        micros += format!("{digits:0<6}").parse::<i64>().unwrap_or(0);
    }
    Ok(if fields.offset().is_some() { Value::Instant(micros) } else { Value::DateTime(micros) })
}

fn read_iso(text: &str) -> Option<Value<'static>> {
    let parse = |ty| match Value::parse(text, &ty, &mut String::new()) {
        Ok(Value::Instant(micros)) => Some(micros),
        Ok(Value::Time(nanos)) => Some(nanos / 1000),
        _ => None,
    };
    let Some(micros) = parse(Type::Instant { digits: 6, range: DateRange::ANY }) else {
        return parse(Type::Time { digits: 6, min: 0, max: i64::MAX }).map(Value::DateTime);
    };
    let has_offset = text.split_once(':').is_some_and(|(_, time)| time.contains(['Z', 'z', '+', '-']));
    Some(if has_offset { Value::Instant(micros) } else { Value::DateTime(micros) })
}

fn clamped_timestamp(micros: i64) -> Option<Timestamp> {
    Timestamp::from_microsecond(micros.clamp(-KNOWN_MICROS, KNOWN_MICROS)).ok()
}
