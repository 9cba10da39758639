//! Dates, timestamps and times of day, to and from ISO text.

use super::Reason;
use super::calendar::{NANOS_PER_DAY, NANOS_PER_SECOND, date_from_days, days_from_date, is_date};

const NOT_A_DATE: &str = "it is not a date such as 2024-01-31 or 2024-01-31 23:59:59";
const NOT_A_TIME: &str = "it is not a time such as 23:59:59";

/// A date or timestamp, after any offset has been subtracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At {
        days: i64,
        nanos: i64,
    },
    Infinite {
        negative: bool,
    },
    /// A date that is in no calendar. Its month or day is zero, or the day is past the month's end.
    Zero {
        date: (i64, u8, u8),
        nanos: i64,
    },
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn eat(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    /// `max_digits` must be at most 18, so that the number cannot overflow.
    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i64> {
        let count = self.0.iter().take(max_digits).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(count);
        if count < min_digits {
            return None;
        }
        self.0 = rest;
        Some(digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
    }

    fn minutes_or_seconds(&mut self) -> Option<i64> {
        self.number(2, 2).filter(|number| *number < 60)
    }

    fn date(&mut self) -> Option<(i64, u8, u8)> {
        let sign = if self.eat(b"+-") == Some(b'-') { -1 } else { 1 };
        let year = sign * self.number(4, 7)?;
        let separator = self.eat(b"-/")?;
        let month = self.number(1, 2)?;
        self.eat(&[separator])?;
        Some((year, month as u8, self.number(1, 2)? as u8))
    }

    /// Reads hours and minutes, then optional seconds and a fraction no finer than a nanosecond. Returns nanoseconds.
    fn clock(&mut self) -> Option<i128> {
        let hours = self.number(1, 12)?;
        self.eat(b":")?;
        let mut seconds = (hours * 60 + self.minutes_or_seconds()?) * 60;
        let mut nanos = 0;
        if self.eat(b":").is_some() {
            seconds += self.minutes_or_seconds()?;
            if self.eat(b".").is_some() {
                let before = self.0.len();
                nanos = self.number(1, 9)? * 10_i64.pow(9 - (before - self.0.len()) as u32);
                while self.eat(b"0").is_some() {}
            }
        }
        Some(i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(nanos))
    }

    /// Seconds east of UTC.
    fn offset(&mut self) -> Option<i64> {
        self.eat(b" ");
        if matches!(self.0, b"" | b"Z" | b"z" | b"UTC") {
            self.0 = b"";
            return Some(0);
        }
        let sign = if self.eat(b"+-")? == b'-' { -1 } else { 1 };
        let mut seconds = self.number(2, 2).filter(|hours| *hours < 24)? * 3600;
        for unit in [60, 1] {
            if !self.0.is_empty() {
                self.eat(b":");
                seconds += self.minutes_or_seconds()? * unit;
            }
        }
        Some(sign * seconds)
    }

    /// Reads what may follow a date. Returns nanoseconds since midnight, and the offset.
    fn time_of_day(&mut self) -> Option<(i64, i64)> {
        if self.0.is_empty() {
            return Some((0, 0));
        }
        self.eat(b"Tt ")?;
        let nanos = i64::try_from(self.clock()?).ok().filter(|nanos| *nanos < NANOS_PER_DAY)?;
        let offset = self.offset()?;
        self.0.is_empty().then_some((nanos, offset))
    }
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, Reason> {
        let (iso, before_christ) = match text.strip_suffix(" BC") {
            Some(iso) => (iso, true),
            None => (text, false),
        };
        let mut cursor = Cursor(iso.as_bytes());
        let Some((year, month, day)) = cursor.date() else { return Self::parse_word(text) };
        let (nanos, offset) = cursor.time_of_day().ok_or(NOT_A_DATE)?;
        let year = if before_christ { 1 - year } else { year };
        if is_date(year, month, day) {
            Ok(Self::at(days_from_date(year, month, day), nanos - offset * NANOS_PER_SECOND))
        } else if (0..=9999).contains(&year) && month <= 12 && day <= 31 && offset == 0 {
            Ok(Self::Zero { date: (year, month, day), nanos })
        } else {
            Err("there is no such date".into())
        }
    }

    /// As `parse`, but 30 February in text is a mistake rather than a zero date.
    pub fn parse_strictly(text: &str) -> Result<Self, Reason> {
        match Self::parse(text)? {
            Self::Zero { date: (_, 1.., 1..), .. } => Err("there is no such date".into()),
            moment => Ok(moment),
        }
    }

    fn parse_word(text: &str) -> Result<Self, Reason> {
        if text.strip_prefix(['+', '-']).unwrap_or(text).eq_ignore_ascii_case("infinity") {
            return Ok(Self::Infinite { negative: text.starts_with('-') });
        }
        let mut cursor = Cursor(text.as_bytes());
        if (0..2).all(|_| cursor.number(1, 2).is_some() && cursor.eat(b"/-.").is_some()) {
            return Err("the order of its day, month and year is ambiguous; write the year first, as 2024-01-31".into());
        }
        Err(NOT_A_DATE.into())
    }

    /// `nanos` may run over into other days.
    pub fn at(days: i64, nanos: i64) -> Self {
        Self::At { days: days + nanos.div_euclid(NANOS_PER_DAY), nanos: nanos.rem_euclid(NANOS_PER_DAY) }
    }

    pub fn of_days(days: i32) -> Self {
        match days {
            i32::MIN | i32::MAX => Self::Infinite { negative: days < 0 },
            _ => Self::At { days: days.into(), nanos: 0 },
        }
    }

    pub fn of_micros(micros: i64) -> Self {
        const DAY: i64 = NANOS_PER_DAY / 1000;
        match micros {
            i64::MIN | i64::MAX => Self::Infinite { negative: micros < 0 },
            _ => Self::At { days: micros.div_euclid(DAY), nanos: micros.rem_euclid(DAY) * 1000 },
        }
    }

    pub fn write_date(self, out: &mut String) {
        let (year, month, day) = match self {
            Self::Infinite { negative } => return out.push_str(if negative { "-infinity" } else { "infinity" }),
            Self::At { days, .. } => date_from_days(days),
            Self::Zero { date, .. } => date,
        };
        out.push_str(if year < 0 { "-" } else { "" });
        write_padded(year.unsigned_abs(), 4, out);
        for part in [month, day] {
            out.push('-');
            write_padded(part.into(), 2, out);
        }
    }

    pub fn write_timestamp(self, out: &mut String) {
        self.write_date(out);
        if let Self::At { nanos, .. } | Self::Zero { nanos, .. } = self {
            out.push(' ');
            write_time(nanos, out);
        }
    }
}

/// A time of day or a signed span, in nanoseconds.
pub fn parse_time(text: &str) -> Result<i128, Reason> {
    let mut cursor = Cursor(text.as_bytes());
    let sign = if cursor.eat(b"+-") == Some(b'-') { -1 } else { 1 };
    match cursor.clock() {
        Some(nanos) if cursor.0.is_empty() => Ok(sign * nanos),
        _ => Err(NOT_A_TIME.into()),
    }
}

pub fn write_time(nanos: i64, out: &mut String) {
    out.push_str(if nanos < 0 { "-" } else { "" });
    let second = NANOS_PER_SECOND.unsigned_abs();
    let seconds = nanos.unsigned_abs() / second;
    let fraction = nanos.unsigned_abs() % second;
    write_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(':');
        write_padded(part, 2, out);
    }
    if fraction > 0 {
        out.push('.');
        write_padded(fraction, 9, out);
        out.truncate(out.trim_end_matches('0').len());
    }
}

#[inline]
fn write_padded(number: u64, width: usize, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

/// A date or timestamp as microseconds since 1970, with any offset taken off. Years have four digits.
pub fn parse_micros(text: &str) -> Option<i64> {
    const YEARS: std::ops::Range<i64> = days_from_date(0, 1, 1)..days_from_date(10_000, 1, 1);
    match Moment::parse(text) {
        Ok(Moment::At { days, nanos }) if YEARS.contains(&days) => Some(days * (NANOS_PER_DAY / 1000) + nanos / 1000),
        _ => None,
    }
}
