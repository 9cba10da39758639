//! Converts between instants and wall clocks, in the run's zone.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{DataType, TimestampMicrosecondType};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::{cast, is_text};
use crate::error::{Error, Result};
use crate::mapping::{WALL_CLOCK, instant};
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

    pub fn wall_clock(&self, instant: i64) -> Result<i64> {
        shift(instant, self.rules.to_offset(clamped_timestamp(instant)?).seconds().into())
    }

    /// A wall clock that occurs twice, when clocks go back, gives the earlier instant.
    fn instant(&self, wall_clock: i64) -> Result<i64> {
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
    Ok(cast(array, to)?.as_primitive::<TimestampMicrosecondType>().clone())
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
