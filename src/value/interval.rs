//! Spans of months, days and time, read from any of their usual notations.

use super::calendar::NANOS_PER_SECOND;
use super::digits::Digits;
use super::moment::{parse_time, write_time};

/// The three parts stay apart, because neither a month nor a day has a fixed length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub nanos: i128,
}

enum Unit {
    Months(i128),
    Days(i128),
    Nanos(i64),
}

impl Interval {
    /// Reads `1 year 2 mons -3 days 04:05:06`, `P1Y2M3DT4H5M6S` and `-1y2mo3d4h5m6s7ms`.
    pub fn parse(text: &str) -> Option<Self> {
        // Without spaces, a leading sign belongs to the whole.
        let unsigned = text.strip_prefix('-').filter(|rest| !rest.contains([' ', '-']));
        let sign = if unsigned.is_some() { -1 } else { 1 };
        let text = unsigned.unwrap_or(text);
        let mut interval = Self::default();
        match text.strip_prefix('P') {
            Some("" | "T") => return None,
            Some(iso) => {
                let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
                interval.add_all(date, sign, Unit::Months(1))?;
                interval.add_all(time, sign, Unit::Nanos(60 * NANOS_PER_SECOND))?;
            }
            None if text.trim().is_empty() => return None,
            None => interval.add_all(text, sign, Unit::Nanos(60 * NANOS_PER_SECOND))?,
        }
        Some(interval)
    }

    /// The length in nanoseconds, if the interval has no days or months.
    pub fn span(self) -> Option<i64> {
        if self.months == 0 && self.days == 0 { self.nanos.try_into().ok() } else { None }
    }

    /// Appends it with a sign on every part, which leaves a server no choice of how to read it.
    /// Returns `None` if its time is too long to write.
    pub(super) fn write(self, out: &mut String) -> Option<()> {
        let nanos = i64::try_from(self.nanos).ok()?;
        for (count, unit) in [(self.months / 12, "years"), (self.months % 12, "mons"), (self.days, "days")] {
            if count != 0 {
                out.push_str(&format!("{count:+} {unit} "));
            }
        }
        out.push_str(if nanos < 0 { "" } else { "+" });
        write_time(nanos, out);
        Some(())
    }

    /// The letter `m` can mean months or minutes, and `unit_of_m` says which.
    fn add_all(&mut self, mut text: &str, sign: i128, unit_of_m: Unit) -> Option<()> {
        while !text.is_empty() {
            let (amount, rest) =
                text.split_at(text.find(|c: char| c.is_alphabetic() || c == ' ').unwrap_or(text.len()));
            let rest = rest.trim_start_matches(' ');
            let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
            if name.is_empty() {
                self.nanos = self.nanos.checked_add(sign * parse_time(amount).ok()?)?;
            } else if name.eq_ignore_ascii_case("m") {
                self.add(Digits::parse(amount)?, sign, &unit_of_m)?;
            } else {
                self.add(Digits::parse(amount)?, sign, &Unit::named(name)?)?;
            }
            text = rest.trim_start_matches(' ');
        }
        Some(())
    }

    fn add(&mut self, amount: Digits<'_>, sign: i128, unit: &Unit) -> Option<()> {
        let times = |factor: i128| {
            let mut digits = amount.whole.bytes().chain(amount.fraction.bytes());
            let all = digits.try_fold(0_i128, |all, digit| all.checked_mul(10)?.checked_add((digit - b'0').into()))?;
            let product = all.checked_mul(factor)?;
            let divisor = 10_i128.checked_pow(amount.fraction.len().try_into().ok()?)?;
            (product % divisor == 0).then_some(product / divisor * if amount.negative { -sign } else { sign })
        };
        match *unit {
            Unit::Months(factor) => self.months = self.months.checked_add(times(factor)?.try_into().ok()?)?,
            Unit::Days(factor) => self.days = self.days.checked_add(times(factor)?.try_into().ok()?)?,
            Unit::Nanos(factor) => self.nanos = self.nanos.checked_add(times(factor.into())?)?,
        }
        Some(())
    }
}

impl Unit {
    fn named(name: &str) -> Option<Self> {
        let is = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let units: [(&[&str], Self); 10] = [
            (&["y", "year", "years"], Self::Months(12)),
            (&["mo", "mon", "mons", "month", "months"], Self::Months(1)),
            (&["w", "week", "weeks"], Self::Days(7)),
            (&["d", "day", "days"], Self::Days(1)),
            (&["h", "hour", "hours"], Self::Nanos(3600 * NANOS_PER_SECOND)),
            (&["min", "mins", "minute", "minutes"], Self::Nanos(60 * NANOS_PER_SECOND)),
            (&["s", "sec", "secs", "second", "seconds"], Self::Nanos(NANOS_PER_SECOND)),
            (&["ms", "millisecond", "milliseconds"], Self::Nanos(1_000_000)),
            (&["us", "µs", "microsecond", "microseconds"], Self::Nanos(1000)),
            (&["ns"], Self::Nanos(1)),
        ];
        units.into_iter().find(|(names, _)| is(names)).map(|(_, unit)| unit)
    }
}
