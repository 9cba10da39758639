//! Converts between instants and wall clocks, in the run's zone.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{DataType, TimestampMicrosecondType};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::{cast, is_text};
use crate::error::{Error, Result};
use crate::mapping::{WALL_CLOCK, instant};
use crate::value::Value;
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_from_date};

/// A zone's rules are known for this long either side of 1970. Past that, the nearest offset holds.
const KNOWN_MICROS: i64 = days_from_date(9999, 1, 1) * MICROS_PER_DAY;

#[derive(Clone, Debug)]
pub struct Zone {
    /// The zone's name or offset, in a form that Arrow accepts.
    pub name: Arc<str>,
    rules: TimeZone,
}

impl Zone {
    pub fn of(clock: &jiff::ZonedDateTime) -> Self {
        let known = clock.time_zone().iana_name().filter(|name| name.parse::<Tz>().is_ok());
        let name = known.map_or_else(|| clock.strftime("%:z").to_string(), str::to_owned);
        Self { name: name.into(), rules: clock.time_zone().clone() }
    }

    /// The zone with this name, or with an offset such as `+08:00`.
    pub fn named(name: &str) -> Option<Self> {
        let offset = || {
            let (hours, minutes) = name.strip_prefix(['+', '-'])?.split_once(':')?;
            let seconds = (i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?)) * 60;
            Offset::from_seconds(if name.starts_with('-') { -seconds } else { seconds }).ok().map(TimeZone::fixed)
        };
        Some(Self { name: name.into(), rules: offset().or_else(|| TimeZone::get(name).ok())? })
    }

    /// Such as `2026-01-31 08:00:00+08:00`.
    pub fn text_with_offset(&self, instant: i64) -> String {
        let wall_clock = self.wall_clock(instant).unwrap_or(instant);
        let minutes = (wall_clock - instant) / (60 * MICROS_PER_SECOND);
        let sign = if minutes < 0 { '-' } else { '+' };
        format!("{}{sign}{:02}:{:02}", Value::DateTime(wall_clock).to_text(), minutes.abs() / 60, minutes.abs() % 60)
    }

    pub fn wall_clock(&self, instant: i64) -> Result<i64> {
        shift(instant, self.rules.to_offset(clamped_timestamp(instant)?).seconds().into())
    }

    /// A wall clock that occurs twice, when clocks go back, gives the earlier instant.
    pub fn instant(&self, wall_clock: i64) -> Result<i64> {
        let as_utc = clamped_timestamp(wall_clock)?;
        let moment = self.rules.to_timestamp(Offset::UTC.to_datetime(as_utc)).map_err(Error::failed)?;
        shift(wall_clock, (moment.as_microsecond() - as_utc.as_microsecond()) / MICROS_PER_SECOND)
    }

    /// The array may hold dates, timestamps or text.
    pub fn wall_clocks(&self, array: &ArrayRef) -> Result<TimestampMicrosecondArray> {
        match array.data_type() {
            DataType::Timestamp(_, Some(_)) => self.instants(array)?.try_unary(|micros| self.wall_clock(micros)),
            _ => micros(array, &WALL_CLOCK),
        }
    }

    /// The array may hold dates, timestamps or text.
    pub fn instants(&self, array: &ArrayRef) -> Result<TimestampMicrosecondArray> {
        if is_text(array.data_type()) || matches!(array.data_type(), DataType::Timestamp(_, Some(_))) {
            return micros(array, &instant(&self.name));
        }
        let instants: TimestampMicrosecondArray =
            micros(array, &WALL_CLOCK)?.try_unary(|micros| self.instant(micros))?;
        Ok(instants.with_timezone(self.name.clone()))
    }
}

fn micros(array: &ArrayRef, to: &DataType) -> Result<TimestampMicrosecondArray> {
    let array = if is_text(array.data_type()) { &iso_dates(array)? } else { array };
    Ok(cast(array, to)?.as_primitive::<TimestampMicrosecondType>().clone())
}

/// Respells `2026/1/31` for Arrow's casts, which read only `2026-01-31`.
pub fn iso_dates(texts: &ArrayRef) -> Result<ArrayRef> {
    let respelled = |text: &str| {
        let (date, time) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
        let is_digits = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        match date.split(['/', '-', '.']).collect::<Vec<_>>()[..] {
            ref parts if !parts.iter().all(is_digits) => Ok(text.to_owned()),
            [year, month, day] if year.len() == 4 => Ok(format!("{year}-{month:0>2}-{day:0>2}{time}")),
            [first, _, _] if first.len() < 4 => {
                let error = Error::failed(format_args!("{} does not start with its year", Value::Text(text).excerpt()));
                Err(error
                    .with_hint("write STR_TO_DATE(text, '%d/%m/%Y'), or read the file with date_format => '%d/%m/%Y'"))
            }
            _ => Ok(text.to_owned()),
        }
    };
    let texts = cast(texts, &DataType::Utf8)?;
    let is_iso = |text: &str| matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..]);
    if texts.as_string::<i32>().iter().flatten().all(is_iso) {
        return Ok(texts);
    }
    let texts = texts.as_string::<i32>().iter().map(|text| text.map(respelled).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

fn clamped_timestamp(micros: i64) -> Result<Timestamp> {
    Timestamp::from_microsecond(micros.clamp(-KNOWN_MICROS, KNOWN_MICROS)).map_err(Error::failed)
}

fn shift(micros: i64, seconds: i64) -> Result<i64> {
    micros.checked_add(seconds * MICROS_PER_SECOND).ok_or_else(|| Error::failed("overflow in a timestamp"))
}

/// Whether [`Zone::wall_clocks`] and [`Zone::instants`] take it.
pub fn is_moment(data_type: &DataType) -> bool {
    is_text(data_type)
        || matches!(data_type, DataType::Null | DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}
