//! Dates, times and intervals as text that the server reads the same way whatever the session's settings.

use std::fmt::Write;

use crate::value::calendar::{NANOS_PER_SECOND, date_from_days};

pub fn write_date_time(days: i64, micros: Option<i64>, zone: &str, out: &mut String) {
    let (year, month, day) = date_from_days(days);
    let _ = write!(out, "{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year });
    if let Some(micros) = micros {
        out.push(' ');
        write_clock(i128::from(micros) * 1000, out);
    }
    out.push_str(zone);
    if year <= 0 {
        out.push_str(" BC");
    }
}

pub fn write_clock(nanos: i128, out: &mut String) {
    let sign = if nanos < 0 { "-" } else { "" };
    let seconds = nanos.abs() / i128::from(NANOS_PER_SECOND);
    let fraction = nanos.abs() % i128::from(NANOS_PER_SECOND);
    let _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction > 0 {
        let _ = write!(out, ".{fraction:09}");
        out.truncate(out.trim_end_matches('0').len());
    }
}

/// Writes the server's default style, where a field that follows a negative one always has a sign.
pub fn write_interval(months: i32, days: i32, micros: i64, out: &mut String) {
    match (months, days, micros) {
        (i32::MAX, i32::MAX, i64::MAX) => return out.push_str("infinity"),
        (i32::MIN, i32::MIN, i64::MIN) => return out.push_str("-infinity"),
        _ => {}
    }
    let mut after_negative = false;
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            let sign = if after_negative && count > 0 { "+" } else { "" };
            let plural = if count == 1 { "" } else { "s" };
            let _ = write!(out, "{sign}{count} {unit}{plural} ");
            after_negative = count < 0;
        }
    }
    if micros == 0 {
        return out.truncate(out.trim_end().len());
    }
    if after_negative && micros > 0 {
        out.push('+');
    }
    write_clock(i128::from(micros) * 1000, out);
}
