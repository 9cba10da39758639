//! Reads dates by a format: MySQL's `STR_TO_DATE`, and PostgreSQL's `to_date` and `to_timestamp`.

use super::Declarations;
use super::call::{Call, Cell, NULL};
use super::dates::full_year;
use super::to_char::{Piece, pieces, unsupported_pattern};
use crate::error::Result;
use crate::query::functions::date_format::{MONTHS, WEEKDAYS};
use crate::value::Value;
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_from_date, is_date};

pub const FUNCTIONS: Declarations =
    &[("str_to_date(text, text) timestamp", str_to_date), ("parse timestamp(text, text) timestamp", to_timestamp)];

#[derive(Clone, Copy)]
enum Field {
    Year,
    ShortYear,
    Month,
    MonthName,
    Day,
    DayOfYear,
    WeekdayName,
    Hour,
    HourOfTwelve,
    Minute,
    Second,
    Fraction,
    Meridiem,
}

/// The text that is left, and what was read before it.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    micros: i64,
}

impl<'a> Reader<'a> {
    fn digits(&mut self, most: usize) -> Option<&'a str> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        (!digits.is_empty()).then_some(digits)
    }

    fn number(&mut self, most_digits: usize) -> Option<i64> {
        self.digits(most_digits)?.parse().ok()
    }

    /// The position of a name that is written in full, or by its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let starts_with = |name: &str| self.rest.get(..name.len()).is_some_and(|next| next.eq_ignore_ascii_case(name));
        let at = names.iter().position(|name| starts_with(name.get(..3).unwrap_or(name)))?;
        self.rest = &self.rest[if starts_with(names[at]) { names[at].len() } else { 3 }..];
        Some(at as i64)
    }

    fn read(&mut self, field: Field) -> Option<()> {
        self.rest = self.rest.trim_start();
        match field {
            Field::Year => self.year = Some(self.number(4)?),
            Field::ShortYear => self.year = Some(full_year(self.number(2)?)),
            Field::Month => self.month = Some(self.number(2)?),
            Field::MonthName => self.month = Some(self.name(&MONTHS)? + 1),
            Field::Day => self.day = Some(self.number(2)?),
            Field::DayOfYear => self.day_of_year = Some(self.number(3)?),
            Field::WeekdayName => drop(self.name(&WEEKDAYS)?),
            Field::Hour => self.hour = self.number(2)?,
            Field::HourOfTwelve => self.hour += self.number(2).filter(|hour| (1..=12).contains(hour))? % 12,
            Field::Minute => self.minute = self.number(2)?,
            Field::Second => self.second = self.number(2)?,
            Field::Fraction => self.micros = format!("{:0<6}", self.digits(6)?).parse().ok()?,
            Field::Meridiem => self.hour += 12 * self.name(&["AM", "PM"])?,
        }
        Some(())
    }

    /// `default` is the year, month and day to take where the text has none.
    fn wall_clock(&self, default: [i64; 3]) -> Option<i64> {
        let year = self.year.unwrap_or(default[0]);
        let month = u8::try_from(self.month.unwrap_or(default[1])).ok()?;
        let day = u8::try_from(self.day.unwrap_or(default[2])).ok()?;
        let days = match self.day_of_year {
            Some(day) => Some(days_from_date(year, 1, 1) + day - 1)
                .filter(|days| day > 0 && *days < days_from_date(year + 1, 1, 1))?,
            None => is_date(year, month, day).then(|| days_from_date(year, month, day))?,
        };
        let seconds = (self.hour * 60 + self.minute) * 60 + self.second;
        let is_time = self.hour < 24 && self.minute < 60 && self.second < 60;
        is_time.then_some(days * MICROS_PER_DAY + seconds * MICROS_PER_SECOND + self.micros)
    }
}

/// Whether a MySQL format has a date, and whether it has a time.
pub fn parsed_parts(format: &str) -> (bool, bool) {
    let has_any = |codes: &str| {
        format.replace("%%", "").split('%').skip(1).any(|rest| rest.starts_with(|code| codes.contains(code)))
    };
    (has_any("YymcMbdeDj"), has_any("HkhIlisSfrT"))
}

/// As in MySQL, text that does not fit gives NULL and a warning.
fn str_to_date(call: &Call<'_>) -> Result<Cell> {
    let text = call.text(0);
    let format = call.text(1).replace("%T", "%H:%i:%s").replace("%r", "%h:%i:%s %p");
    let mut reader = Reader { rest: &text, ..Reader::default() };
    let mut codes = format.chars();
    let mut fits = true;
    while let Some(next) = codes.next().filter(|_| fits && !reader.rest.trim().is_empty()) {
        let code = if next == '%' { codes.next().unwrap_or('%') } else { '%' };
        let field = match code {
            'Y' if reader.rest.trim_start().bytes().take_while(u8::is_ascii_digit).count() <= 2 => Field::ShortYear,
            'Y' => Field::Year,
            'y' => Field::ShortYear,
            'm' | 'c' => Field::Month,
            'M' | 'b' => Field::MonthName,
            'd' | 'e' | 'D' => Field::Day,
            'j' => Field::DayOfYear,
            'W' | 'a' => Field::WeekdayName,
            'H' | 'k' => Field::Hour,
            'h' | 'I' | 'l' => Field::HourOfTwelve,
            'i' => Field::Minute,
            's' | 'S' => Field::Second,
            'f' => Field::Fraction,
            'p' => Field::Meridiem,
            '%' if next.is_whitespace() => continue,
            '%' => {
                let rest = reader.rest.trim_start().strip_prefix(next);
                fits = rest.is_some();
                reader.rest = rest.unwrap_or_default();
                continue;
            }
            other => return Err(unsupported_pattern(format_args!("%{other}"))),
        };
        fits = reader.read(field).is_some();
        if code == 'D' {
            reader.rest = reader.rest.get(2..).unwrap_or_default();
        }
    }
    let default = if parsed_parts(&format).0 { [0, 0, 0] } else { [1970, 1, 1] };
    let Some(micros) = reader.wall_clock(default).filter(|_| fits && (reader.year.is_some() || default[0] > 0)) else {
        (call.notify)(&format!("STR_TO_DATE gave NULL for text that does not fit {}", call.value(1).excerpt()));
        return Ok(NULL);
    };
    if !reader.rest.trim().is_empty() {
        (call.notify)(&format!("STR_TO_DATE ignored text that follows {}", call.value(1).excerpt()));
    }
    Ok(Value::DateTime(micros).into())
}

fn to_timestamp(call: &Call<'_>) -> Result<Cell> {
    let text = call.text(0);
    let mismatch = || call.refuse(0, format_args!("is not a date in the format {}", call.value(1).excerpt()));
    let mut reader = Reader { rest: &text, ..Reader::default() };
    for piece in pieces(&call.text(1)) {
        let field = match piece {
            _ if reader.rest.is_empty() => break,
            // Any separator stands for any other, or for none.
            Piece::Literal(literal) => {
                let is_skipped = |next: char| literal.is_alphanumeric() || !next.is_alphanumeric();
                reader.rest = reader.rest.strip_prefix(is_skipped).unwrap_or(reader.rest);
                continue;
            }
            Piece::Field { written, suffix: Some(suffix), .. } => {
                return Err(unsupported_pattern(written.to_owned() + suffix));
            }
            Piece::Field { pattern, written, .. } => match pattern {
                "YYYY" => Field::Year,
                "YY" => Field::ShortYear,
                "MM" => Field::Month,
                "MONTH" | "MON" => Field::MonthName,
                "DD" => Field::Day,
                "DDD" => Field::DayOfYear,
                "DAY" | "DY" => Field::WeekdayName,
                "HH24" => Field::Hour,
                "HH12" | "HH" => Field::HourOfTwelve,
                "MI" => Field::Minute,
                "SS" => Field::Second,
                "MS" | "US" | "FF3" | "FF6" => Field::Fraction,
                "AM" | "PM" => Field::Meridiem,
                _ => return Err(unsupported_pattern(written)),
            },
        };
        reader.read(field).ok_or_else(mismatch)?;
    }
    if reader.rest.starts_with(|next: char| next.is_ascii_digit()) {
        return Err(mismatch());
    }
    Ok(Value::DateTime(reader.wall_clock([0, 1, 1]).ok_or_else(mismatch)?).into())
}
