//! Converts values into dates, timestamps, times and intervals.

use super::{Converter, Fit, FitResult, Scratch, Source};
use crate::value::calendar::{MICROS_PER_DAY, NANOS_PER_DAY};
use crate::value::moment::{Moment, parse_time};
use crate::value::{DateRange, Interval, Reason, Type, Value};

const OUT_OF_RANGE: &str = "it is out of the column's range";

impl Converter {
    /// `digits` is `None` for a date.
    pub(super) fn moment(
        &self,
        value: Value<'_>,
        digits: Option<u8>,
        range: &DateRange,
        scratch: &mut Scratch,
    ) -> FitResult {
        let moment = match (value, &self.to) {
            (Value::DateTime(micros), Type::DateTime { digits, .. })
            | (Value::Instant(micros), Type::Instant { digits, .. })
                if micros > range.min && micros < range.max && (*digits >= 6 || micros % 1_000_000 == 0) =>
            {
                return Ok(Fit::Same);
            }
            (Value::Date(days), _) => Moment::of_days(days),
            (Value::DateTime(micros) | Value::Instant(micros), _) => Moment::of_micros(micros),
            (Value::ZeroDate(text), _) => Moment::parse(text)?,
            (Value::Text(text), _) => Moment::parse_strictly(text)?,
            _ => return Err("it is not a date".into()),
        };
        let fraction = |nanos| digits.map_or(Ok(nanos), |digits| self.fraction(nanos, digits.min(6)));
        let moment = match moment {
            Moment::Infinite { .. } if range.infinities => moment,
            Moment::Infinite { .. } => return Err("the column holds only finite dates".into()),
            Moment::Zero { .. } if !range.zero_dates => return self.zero_date(),
            Moment::Zero { date, nanos } => match fraction(nanos)? {
                NANOS_PER_DAY => return Err("a zero date cannot be rounded into the next day".into()),
                nanos => Moment::Zero { date, nanos },
            },
            Moment::At { days, nanos } => {
                let nanos = fraction(nanos)?;
                // Dates go further than microseconds can count, and so does a range that ends at their limit.
                let micros = days.saturating_mul(MICROS_PER_DAY).saturating_add(nanos / 1000);
                if !(range.min..=range.max).contains(&micros.clamp(DateRange::ANY.min, DateRange::ANY.max)) {
                    let [min, max] = [range.min, range.max].map(|end| Value::DateTime(end).to_text());
                    return Err(format!("{OUT_OF_RANGE}, {min} to {max}").into());
                }
                Moment::at(days, nanos)
            }
        };
        moment_to_value(moment, &self.to, &mut scratch.text)
    }

    /// Decides what a zero date becomes in a destination that has none.
    pub(super) fn zero_date(&self) -> FitResult {
        if self.leniency.zero_dates_as_null {
            Ok(Fit::Scalar(Value::Null))
        } else {
            Err("the column has no zero dates; zero_dates = 'null' writes NULL for them".into())
        }
    }

    pub(super) fn time(&self, value: Value<'_>, digits: u8, min: i64, max: i64) -> FitResult {
        let nanos = match value {
            Value::Time(nanos) => nanos,
            Value::Text(text) if self.source == Source::Interval => Interval::parse(text)
                .and_then(Interval::span)
                .ok_or("it has days or months, which have no fixed length as a time")?,
            Value::Text(text) => parse_time(text)?.try_into().map_err(|_| OUT_OF_RANGE)?,
            _ => return Err("it is not a time".into()),
        };
        let nanos = self.fraction(nanos, digits)?;
        if !(min..=max).contains(&nanos) {
            let [min, max] = [min, max].map(|end| Value::Time(end).to_text());
            return Err(format!("{OUT_OF_RANGE}, {min} to {max}").into());
        }
        Ok(Fit::Scalar(Value::Time(nanos)))
    }

    pub(super) fn interval(&self, value: Value<'_>, digits: u8, scratch: &mut Scratch) -> FitResult {
        let Value::Text(text) = value else { return self.time(value, digits, i64::MIN, i64::MAX) };
        match Interval::parse(text) {
            Some(interval) if let Some(nanos) = interval.span() => self.interval(Value::Time(nanos), digits, scratch),
            Some(interval) if interval.nanos % i128::from(resolution(digits)) == 0 => {
                scratch.text.clear();
                Ok(interval.write(&mut scratch.text).map_or(Fit::Same, |()| Fit::Text))
            }
            Some(_) => Err(format!("the column keeps {digits} digits of a second").into()),
            // The server either stores or refuses an interval that xdb cannot parse, such as an infinite one.
            None if self.source == Source::Interval => Ok(Fit::Same),
            None => Err("it is not an interval such as 12:30:00, 3 days or P1Y2M".into()),
        }
    }

    #[inline]
    fn fraction(&self, nanos: i64, digits: u8) -> Result<i64, Reason> {
        let resolution = resolution(digits);
        match nanos % resolution {
            0 => Ok(nanos),
            rest if self.leniency.round => {
                let carry = if rest.abs() * 2 >= resolution { resolution * nanos.signum() } else { 0 };
                Ok((nanos - rest).checked_add(carry).ok_or(OUT_OF_RANGE)?)
            }
            _ => Err(format!("the column keeps {digits} digits of a second; round = true allows rounding").into()),
        }
    }
}

/// The smallest step, in nanoseconds, of a time with this many digits of a second.
#[inline]
fn resolution(digits: u8) -> i64 {
    10_i64.pow(9_u8.saturating_sub(digits).into())
}

/// Puts a moment in the variant that `ty` names. A zero date's text goes in `text`.
pub fn moment_to_value(moment: Moment, ty: &Type, text: &mut String) -> FitResult {
    let is_date = matches!(ty, Type::Date(_));
    let timestamp = if matches!(ty, Type::Instant { .. }) { Value::Instant } else { Value::DateTime };
    Ok(Fit::Scalar(match moment {
        Moment::At { nanos: 1.., .. } | Moment::Zero { nanos: 1.., .. } if is_date => {
            return Err("a date would lose its time of day".into());
        }
        Moment::Zero { .. } => {
            text.clear();
            if is_date {
                moment.write_date(text)
            } else {
                moment.write_timestamp(text)
            }
            return Ok(Fit::ZeroDate);
        }
        Moment::Infinite { negative } if is_date => Value::Date(if negative { i32::MIN } else { i32::MAX }),
        Moment::Infinite { negative } => timestamp(if negative { i64::MIN } else { i64::MAX }),
        Moment::At { days, .. } if is_date => {
            let days = i32::try_from(days).ok().filter(|days| !matches!(*days, i32::MIN | i32::MAX));
            Value::Date(days.ok_or(OUT_OF_RANGE)?)
        }
        Moment::At { nanos, .. } if nanos % 1000 != 0 => return Err("it is finer than a microsecond".into()),
        Moment::At { days, nanos } => {
            let micros = i64::try_from(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(nanos / 1000));
            timestamp(micros.ok().filter(|micros| !matches!(*micros, i64::MIN | i64::MAX)).ok_or(OUT_OF_RANGE)?)
        }
    }))
}
