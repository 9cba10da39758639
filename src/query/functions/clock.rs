//! The run's frozen clock, and Unix time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ScalarUDF;

use super::date_format::format_moments;
use super::zone::is_moment;
use super::{Zone, cast, constant, function, is_text};
use crate::error::{Error, Result};
use crate::mapping::WALL_CLOCK;
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, NANOS_PER_SECOND};

pub fn functions(clock: &jiff::ZonedDateTime, zone: &Zone) -> Vec<ScalarUDF> {
    let utc = clock.timestamp().as_microsecond();
    let local = utc + i64::from(clock.offset().seconds()) * MICROS_PER_SECOND;
    let date = |micros: i64| ScalarValue::Date32(Some(micros.div_euclid(MICROS_PER_DAY) as i32));
    let time =
        ScalarValue::Time64Nanosecond(Some(local.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND * NANOS_PER_SECOND));
    let mut all = vec![now("utc_timestamp", utc), constant("utc_date", date(utc))];
    all.extend(["now", "current_timestamp", "localtimestamp", "sysdate"].map(|name| now(name, local)));
    all.extend(["current_date", "curdate", "today"].map(|name| constant(name, date(local))));
    all.extend(["current_time", "curtime", "localtime"].map(|name| constant(name, time.clone())));
    all.extend([unix_timestamp(utc, zone.clone()), from_unixtime(zone.clone())]);
    all
}

/// The result has whole seconds, which every column can hold, unless an argument asks for digits of a second.
fn now(name: &str, micros: i64) -> ScalarUDF {
    let returns = |types: &[DataType]| matches!(types, [] | [DataType::Int64]).then_some(WALL_CLOCK);
    function(name, returns, move |arguments, _| {
        let cut = |digits: i64| micros - micros.rem_euclid(10_i64.pow(6 - digits.clamp(0, 6) as u32));
        let moments: TimestampMicrosecondArray = match arguments.first() {
            Some(digits) => digits.as_primitive::<Int64Type>().unary(cut),
            None => vec![cut(0)].into(),
        };
        Ok(Arc::new(moments))
    })
}

fn unix_timestamp(now: i64, zone: Zone) -> ScalarUDF {
    let returns = |types: &[DataType]| (types.len() <= 1 && types.iter().all(is_moment)).then_some(DataType::Int64);
    function("unix_timestamp", returns, move |arguments, _| {
        let instants = match arguments.first() {
            Some(moments) => zone.instants(moments)?,
            None => vec![now].into(),
        };
        let seconds: Int64Array = instants.unary(|micros| micros.div_euclid(MICROS_PER_SECOND));
        Ok(Arc::new(seconds))
    })
}

fn from_unixtime(zone: Zone) -> ScalarUDF {
    let is_seconds = |ty: &DataType| ty.is_numeric() || ty.is_null() || is_text(ty);
    let returns = move |types: &[DataType]| match types {
        [seconds] if is_seconds(seconds) => Some(WALL_CLOCK),
        [seconds, format] if is_seconds(seconds) && is_text(format) => Some(DataType::Utf8),
        _ => None,
    };
    function("from_unixtime", returns, move |arguments, _| {
        let moments = wall_clocks_at(&arguments[0], &zone)?;
        match arguments.get(1) {
            Some(formats) => format_moments(&moments, formats),
            None => Ok(Arc::new(moments)),
        }
    })
}

fn wall_clocks_at(seconds: &ArrayRef, zone: &Zone) -> Result<TimestampMicrosecondArray> {
    let micros = cast(seconds, &DataType::Decimal128(18, 6))?;
    micros
        .as_primitive::<Decimal128Type>()
        .try_unary(|micros| zone.wall_clock(i64::try_from(micros).map_err(Error::failed)?))
}
