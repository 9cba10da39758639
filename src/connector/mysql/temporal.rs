//! Dates and times as the server sends them, and as it reads them from text.

use std::fmt::Write;

use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, date_from_days, days_from_date, is_date};

/// A date and time of day, which need not be in any calendar.
#[derive(Clone, Copy)]
pub struct DateTimeParts {
    year: i64,
    month: u8,
    day: u8,
    micros_of_day: i64,
}

/// A binary value leaves out the trailing parts that are zero.
#[inline]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut parts = [0; N];
    parts.iter_mut().zip(bytes).for_each(|(part, byte)| *part = *byte);
    parts
}

#[inline]
fn clock_micros([hour, minute, second, fraction @ ..]: [u8; 7]) -> i64 {
    let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    seconds * MICROS_PER_SECOND + i64::from(u32::from_le_bytes(fraction))
}

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    let is_number = (1..=6).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_number.then(|| digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
}

/// Reads `10:00:00` or `838:59:59.5` as microseconds.
#[inline]
fn parse_clock(text: &[u8]) -> Option<i64> {
    let (hours, rest) = text.split_at(text.iter().position(|byte| *byte == b':')?);
    let &[b':', m0, m1, b':', s0, s1, ref fraction @ ..] = rest else { return None };
    let fraction = match fraction {
        [] => 0,
        [b'.', digits @ ..] => number(digits)? * 10_i64.pow(6 - digits.len() as u32),
        _ => return None,
    };
    Some((number(hours)? * 3600 + number(&[m0, m1])? * 60 + number(&[s0, s1])?) * MICROS_PER_SECOND + fraction)
}

impl DateTimeParts {
    #[inline]
    pub fn new(year: i64, month: u8, day: u8, micros_of_day: i64) -> Self {
        Self { year, month, day, micros_of_day }
    }

    /// Reads `2020-00-15`, with or without a time of day.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ref clock @ ..] = text else { return None };
        let micros_of_day = if clock.is_empty() { 0 } else { parse_clock(clock.strip_prefix(b" ")?)? };
        let month = number(&[m0, m1])? as u8;
        let day = number(&[d0, d1])? as u8;
        Some(Self { year: number(&[y0, y1, y2, y3])?, month, day, micros_of_day })
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        let [low, high, month, day, clock @ ..] = padded::<11>(bytes);
        Self { year: u16::from_le_bytes([low, high]).into(), month, day, micros_of_day: clock_micros(clock) }
    }

    #[inline]
    pub fn from_days(days: i64) -> Self {
        let (year, month, day) = date_from_days(days);
        Self { year, month, day, micros_of_day: 0 }
    }

    #[inline]
    pub fn from_micros(micros: i64) -> Self {
        Self { micros_of_day: micros.rem_euclid(MICROS_PER_DAY), ..Self::from_days(micros.div_euclid(MICROS_PER_DAY)) }
    }

    /// Returns `None` for a date that is in no calendar.
    #[inline]
    pub fn days(self) -> Option<i64> {
        is_date(self.year, self.month, self.day).then(|| days_from_date(self.year, self.month, self.day))
    }

    #[inline]
    pub fn micros(self) -> Option<i64> {
        Some(self.days()? * MICROS_PER_DAY + self.micros_of_day)
    }

    /// The text includes the time of day if `digits` gives the length of its fraction.
    pub fn text(self, digits: Option<u8>, out: &mut String) -> &str {
        out.clear();
        if (0..10_000).contains(&self.year) {
            push_pair(self.year / 100, out);
            push_pair(self.year % 100, out);
        } else {
            write!(out, "{}", self.year).ok();
        }
        for part in [self.month, self.day] {
            out.push('-');
            push_pair(part.into(), out);
        }
        if let Some(digits) = digits {
            out.push(' ');
            push_clock(self.micros_of_day, digits, out);
        }
        out
    }
}

pub fn is_all_zeros(text: &str) -> bool {
    !text.contains(|next| matches!(next, '1'..='9'))
}

/// Decodes a binary TIME as microseconds.
#[inline]
pub fn decode_time(bytes: &[u8]) -> i64 {
    let [negative, low, high, _, _, clock @ ..] = padded::<12>(bytes);
    let micros = i64::from(u16::from_le_bytes([low, high])) * MICROS_PER_DAY + clock_micros(clock);
    if negative == 0 { micros } else { -micros }
}

#[inline]
pub fn parse_time(text: &[u8]) -> Option<i64> {
    text.strip_prefix(b"-").map_or_else(|| parse_clock(text), |rest| Some(-parse_clock(rest)?))
}

pub fn time_text(micros: i64, digits: u8, out: &mut String) -> &str {
    out.clear();
    if micros < 0 {
        out.push('-');
    }
    push_clock(micros.saturating_abs(), digits, out);
    out
}

/// Writes all six digits where `digits` of them would lose something.
fn push_clock(micros: i64, digits: u8, out: &mut String) {
    let seconds = micros / MICROS_PER_SECOND;
    let fraction = micros % MICROS_PER_SECOND;
    push_pair(seconds / 3600, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(':');
        push_pair(part, out);
    }
    if digits > 0 || fraction != 0 {
        out.push('.');
        [fraction / 10_000, fraction / 100 % 100, fraction % 100].into_iter().for_each(|part| push_pair(part, out));
        let spare = 6_u8.saturating_sub(digits);
        if fraction % 10_i64.pow(spare.into()) == 0 {
            out.truncate(out.len() - usize::from(spare));
        }
    }
}

#[inline]
fn push_pair(number: i64, out: &mut String) {
    if (0..100).contains(&number) {
        out.push(char::from(b'0' + (number / 10) as u8));
        out.push(char::from(b'0' + (number % 10) as u8));
    } else {
        out.push_str(itoa::Buffer::new().format(number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_encodings_and_fractions_keep_their_value() {
        let mut out = String::new();
        assert_eq!(DateTimeParts::decode(&[]).text(Some(0), &mut out), "0000-00-00 00:00:00");
        assert_eq!(DateTimeParts::decode(&[0xe4, 7, 0, 15]).days(), None);
        assert_eq!(DateTimeParts::from_micros(-500_000).text(Some(3), &mut out), "1969-12-31 23:59:59.500");
        assert_eq!(DateTimeParts::from_micros(1).text(Some(0), &mut out), "1970-01-01 00:00:00.000001");
        assert_eq!(time_text(decode_time(&[1, 34, 0, 0, 0, 22, 59, 59]), 0, &mut out), "-838:59:59");
    }

    #[test]
    fn text_is_read_whole_or_not_at_all() {
        assert_eq!(DateTimeParts::parse(b"1969-12-31 23:59:59.5").and_then(DateTimeParts::micros), Some(-500_000));
        assert_eq!(parse_time(b"-00:00:00.000001"), Some(-1));
        for text in ["", "2020-01-0", "2020-01-01T00:00:00", "2020-01-01 00:00", "2020-01-01 00:00:00.1234567"] {
            assert!(DateTimeParts::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
