//! MySQL's `DATE_FORMAT`.

use std::fmt::{self, Write};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringBuilder, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;

use super::zone::is_moment;
use super::{Zone, cast, is_text};
use crate::error::{Error, Result};
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, date_from_days, days_from_date};

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub fn function(zone: &Zone) -> ScalarUDF {
    let zone = zone.clone();
    let returns = |types: &[DataType]| {
        matches!(types, [moment, format] if is_moment(moment) && (is_text(format) || format.is_null()))
            .then_some(DataType::Utf8)
    };
    super::function("date_format", returns, move |arguments, _| {
        format_moments(&zone.wall_clocks(&arguments[0])?, &arguments[1])
    })
}

pub fn format_moments(moments: &TimestampMicrosecondArray, formats: &ArrayRef) -> Result<ArrayRef> {
    let formats = cast(formats, &DataType::Utf8)?;
    let mut texts = StringBuilder::with_capacity(moments.len(), 0);
    for pair in moments.iter().zip(formats.as_string::<i32>()) {
        if let (Some(micros), Some(format)) = pair {
            Moment::at(micros).write(format, &mut texts).map_err(Error::failed)?;
            texts.append_value("");
        } else {
            texts.append_null();
        }
    }
    Ok(Arc::new(texts.finish()))
}

struct Moment {
    days: i64,
    micros: i64,
}

impl Moment {
    fn at(micros: i64) -> Self {
        Self { days: micros.div_euclid(MICROS_PER_DAY), micros: micros.rem_euclid(MICROS_PER_DAY) }
    }

    fn write(&self, format: &str, out: &mut dyn Write) -> fmt::Result {
        let mut chars = format.chars();
        while let Some(next) = chars.next() {
            match next {
                '%' => self.write_code(chars.next().unwrap_or('%'), out)?,
                other => out.write_char(other)?,
            }
        }
        Ok(())
    }

    fn write_code(&self, code: char, out: &mut dyn Write) -> fmt::Result {
        let (year, month, day) = date_from_days(self.days);
        let seconds = self.micros / MICROS_PER_SECOND;
        let weekday = (self.days + 4).rem_euclid(7);
        let hour = seconds / 3600;
        let month_name = MONTHS[usize::from(month) - 1];
        let new_year = days_from_date(year, 1, 1);
        // A week belongs to the year of its Sunday, or of its Thursday where weeks start on Monday.
        let sunday = self.days - weekday;
        let thursday = self.days - (weekday + 6) % 7 + 3;
        let (number, width) = match code {
            'a' => return out.write_str(&WEEKDAYS[weekday as usize][..3]),
            'W' => return out.write_str(WEEKDAYS[weekday as usize]),
            'b' => return out.write_str(&month_name[..3]),
            'M' => return out.write_str(month_name),
            'D' => return write!(out, "{day}{}", ordinal_suffix(day.into())),
            'p' => return out.write_str(if hour < 12 { "AM" } else { "PM" }),
            'r' => return self.write("%h:%i:%s %p", out),
            'T' => return self.write("%H:%i:%s", out),
            'Y' => (year, 4),
            'y' => (year.rem_euclid(100), 2),
            'm' => (month.into(), 2),
            'c' => (month.into(), 1),
            'd' => (day.into(), 2),
            'e' => (day.into(), 1),
            'j' => (self.days - new_year + 1, 3),
            'w' => (weekday, 1),
            'H' => (hour, 2),
            'k' => (hour, 1),
            'h' | 'I' => ((hour + 11) % 12 + 1, 2),
            'l' => ((hour + 11) % 12 + 1, 1),
            'i' => (seconds / 60 % 60, 2),
            's' | 'S' => (seconds % 60, 2),
            'f' => (self.micros % MICROS_PER_SECOND, 6),
            'U' => ((sunday - new_year + 7) / 7, 2),
            'u' => ((thursday - new_year + 7) / 7, 2),
            'V' => (week_of(sunday), 2),
            'v' => (week_of(thursday), 2),
            'X' => (date_from_days(sunday).0, 4),
            'x' => (date_from_days(thursday).0, 4),
            other => return out.write_char(other),
        };
        write!(out, "{number:0width$}")
    }
}

fn week_of(day: i64) -> i64 {
    (day - days_from_date(date_from_days(day).0, 1, 1)) / 7 + 1
}

pub fn ordinal_suffix(number: i64) -> &'static str {
    match number % 10 {
        _ if (11..=13).contains(&(number % 100)) => "th",
        1 => "st",
        2 => "nd",
        3 => "rd",
        _ => "th",
    }
}
