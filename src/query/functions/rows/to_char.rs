//! PostgreSQL's `to_char`, for dates and numbers.

use super::Declarations;
use super::call::{Call, Cell, NULL};
use super::dates::{ISO_WEEKS, days_since_sunday, week};
use crate::error::{Error, Result};
use crate::query::functions::date_format::{MONTHS, WEEKDAYS, ordinal_suffix};
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, date_from_days, days_from_date};
use crate::value::{Value, parse_micros};

pub const FUNCTIONS: Declarations = &[("to_char(any, text) text", to_char)];

/// Every pattern that PostgreSQL knows, each before any that it starts with. Other text stands for itself.
const PATTERNS: &str = "A.D. A.M. B.C. P.M. AD AM BC PM CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 FX HH24 HH12 HH \
    IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS OF Q RM SSSSS SSSS SS TM TZH TZM TZ US WW W Y,YYY YYYY YYY YY Y";
/// Names are padded to the longest of them.
const NAME_WIDTH: usize = 9;

pub enum Piece<'a> {
    Literal(char),
    /// `pattern` is in upper case. `is_filled` is false after `FM`, and `suffix` is a `TH` that follows.
    Field {
        pattern: &'static str,
        written: &'a str,
        is_filled: bool,
        suffix: Option<&'a str>,
    },
}

pub fn pieces(mut format: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut in_quotes = false;
    while let Some(next) = format.chars().next() {
        let unprefixed = format.strip_prefix("FM").or(format.strip_prefix("fm"));
        let rest = unprefixed.unwrap_or(format);
        let is_next = |pattern: &&str| {
            rest.get(..pattern.len()).is_some_and(|written| {
                let is_name = matches!(*pattern, "DAY" | "DY" | "MONTH" | "MON");
                let is_capitalised =
                    is_name && written.starts_with(&pattern[..1]) && written.eq_ignore_ascii_case(pattern);
                written == *pattern || written == pattern.to_lowercase() || is_capitalised
            })
        };
        if let Some(pattern) = PATTERNS.split_whitespace().find(is_next).filter(|_| !in_quotes) {
            let (written, rest) = rest.split_at(pattern.len());
            let suffix = rest.get(..2).filter(|suffix| matches!(*suffix, "TH" | "th"));
            pieces.push(Piece::Field { pattern, written, is_filled: unprefixed.is_none(), suffix });
            format = &rest[suffix.map_or(0, str::len)..];
            continue;
        }
        format = &format[next.len_utf8()..];
        match next {
            '"' => in_quotes = !in_quotes,
            '\\' if format.starts_with('"') => {
                pieces.push(Piece::Literal('"'));
                format = &format[1..];
            }
            _ => pieces.push(Piece::Literal(next)),
        }
    }
    pieces
}

pub fn unsupported_pattern(pattern: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("the embedded engine does not support the pattern {pattern}"))
}

fn to_char(call: &Call<'_>) -> Result<Cell> {
    let format = call.text(1);
    if format.contains("%Y") || format.contains("%m") || format.contains("%H") {
        return Err(call.refuse(1, "has % codes").with_hint("write 'YYYY-MM-DD', or use DATE_FORMAT"));
    }
    let micros = match call.value(0) {
        _ if format.is_empty() => return Ok(NULL),
        Value::Int(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_) => return number(call, &format),
        Value::Date(days) => i64::from(days).saturating_mul(MICROS_PER_DAY),
        Value::DateTime(micros) => micros,
        Value::Instant(micros) => call.zone.wall_clock(micros)?,
        Value::Time(nanos) if (0..MICROS_PER_DAY).contains(&(nanos / 1000)) => nanos / 1000,
        _ => parse_micros(&call.text(0)).ok_or_else(|| call.refuse(0, "is not a date, a time of day or a number"))?,
    };
    let mut text = String::new();
    for piece in pieces(&format) {
        match piece {
            Piece::Literal(character) => text.push(character),
            Piece::Field { pattern, written, is_filled, suffix } => {
                text += &date_field(micros, pattern, written, is_filled, suffix)?;
            }
        }
    }
    Ok(text.into())
}

fn date_field(micros: i64, pattern: &str, written: &str, is_filled: bool, suffix: Option<&str>) -> Result<String> {
    let days = micros.div_euclid(MICROS_PER_DAY);
    let seconds = micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND;
    let fraction = micros.rem_euclid(MICROS_PER_SECOND);
    let (year, month, day) = date_from_days(days);
    let day_of_year = days - days_from_date(year, 1, 1) + 1;
    let weekday = days_since_sunday(days);
    let name = |name: &str, width: usize| Ok(format!("{:1$}", cased(name, written), if is_filled { width } else { 0 }));
    let (number, width) = match pattern {
        "MONTH" => return name(MONTHS[usize::from(month) - 1], NAME_WIDTH),
        "MON" => return name(&MONTHS[usize::from(month) - 1][..3], 0),
        "DAY" => return name(WEEKDAYS[weekday as usize], NAME_WIDTH),
        "DY" => return name(&WEEKDAYS[weekday as usize][..3], 0),
        "AM" | "PM" => return name(if seconds < 12 * 3600 { "AM" } else { "PM" }, 0),
        "A.M." | "P.M." => return name(if seconds < 12 * 3600 { "A.M." } else { "P.M." }, 0),
        "MS" => return Ok(format!("{:03}", fraction / 1000)),
        "US" => return Ok(format!("{fraction:06}")),
        _ if let Some(Ok(digits)) = pattern.strip_prefix("FF").map(str::parse) => {
            return Ok(format!("{fraction:06}")[..digits].to_owned());
        }
        "YYYY" if year > 0 => (year, 4),
        "YYY" | "YY" | "Y" if year > 0 => (year % 10_i64.pow(pattern.len() as u32), pattern.len()),
        "IYYY" if year > 0 => (week(days, ISO_WEEKS).0, 4),
        "Q" => ((i64::from(month) + 2) / 3, 1),
        "MM" => (month.into(), 2),
        "WW" => ((day_of_year + 6) / 7, 2),
        "IW" => (week(days, ISO_WEEKS).1, 2),
        "W" => ((i64::from(day) + 6) / 7, 1),
        "DDD" => (day_of_year, 3),
        "DD" => (day.into(), 2),
        "D" => (weekday + 1, 1),
        "ID" => ((weekday + 6) % 7 + 1, 1),
        "HH24" => (seconds / 3600, 2),
        "HH12" | "HH" => ((seconds / 3600 + 11) % 12 + 1, 2),
        "MI" => (seconds / 60 % 60, 2),
        "SS" => (seconds % 60, 2),
        "SSSS" | "SSSSS" => (seconds, 1),
        _ => return Err(unsupported_pattern(written)),
    };
    let ordinal = suffix.map(|written| cased(ordinal_suffix(number), written)).unwrap_or_default();
    Ok(format!("{number:00$}{ordinal}", if is_filled { width } else { 0 }))
}

/// A capitalised name, in the letter case of its pattern.
fn cased(name: &str, pattern: &str) -> String {
    match (pattern.contains(char::is_uppercase), pattern.contains(char::is_lowercase)) {
        (true, false) => name.to_uppercase(),
        (false, _) => name.to_lowercase(),
        (true, true) => name.to_owned(),
    }
}

/// Takes `FM`, `9`, `0`, the group separators `,` and `G`, and the point `.` or `D`.
fn number(call: &Call<'_>, format: &str) -> Result<Cell> {
    let format = format.to_uppercase().replace('G', ",").replace('D', ".");
    let unprefixed = format.strip_prefix("FM");
    let digits = unprefixed.unwrap_or(&format);
    let (whole_places, fraction_places) = digits.split_once('.').unwrap_or((digits, ""));
    let is_known = whole_places.chars().all(|place| "90,".contains(place))
        && fraction_places.chars().all(|place| "90".contains(place))
        && whole_places.starts_with(['9', '0']);
    if !is_known {
        return Err(unsupported_pattern(call.value(1).excerpt()));
    }
    let (is_negative, whole, fraction) = rounded(call, fraction_places.len())?;
    let whole = whole.trim_start_matches('0');
    let places = whole_places.chars().filter(|place| *place != ',').count();
    let mut text = if whole.len() > places {
        digits.replace(['9', '0'], "#")
    } else {
        let zeros_from = whole_places.replace(',', "").find('0').unwrap_or(places);
        let shown = (places - zeros_from).max(usize::from(fraction_places.is_empty()));
        let mut left: Vec<char> = format!("{whole:0>shown$}").chars().collect();
        let mut text = Vec::new();
        for place in whole_places.chars().rev() {
            text.extend(if place == ',' && !left.is_empty() { Some(',') } else { left.pop() });
        }
        let kept = fraction_places.rfind('0').map_or(0, |last| last + 1).max(fraction.trim_end_matches('0').len());
        let fraction = if unprefixed.is_some() { &fraction[..kept] } else { &fraction };
        let lone_zero = if text.is_empty() && fraction.is_empty() { "0" } else { "" };
        let point = if digits.contains('.') { "." } else { "" };
        format!("{lone_zero}{}{point}{fraction}", text.into_iter().rev().collect::<String>())
    };
    if is_negative {
        text.insert(0, '-');
    }
    Ok(if unprefixed.is_some() { text } else { format!("{text:>0$}", digits.len() + 1) }.into())
}

/// The sign and the digits on each side of the point. A number that rounds to zero has no sign.
fn rounded(call: &Call<'_>, places: usize) -> Result<(bool, String, String)> {
    let text = match call.value(0) {
        Value::Double(number) if number.is_finite() => format!("{number:.places$}"),
        Value::Float(number) if number.is_finite() => format!("{number:.places$}"),
        Value::Double(_) | Value::Float(_) => return Err(call.refuse(0, "is not a finite number")),
        _ => call.text(0).into_owned(),
    };
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let fraction = format!("{fraction:0<0$}", places + 1);
    let scaled: num_bigint::BigUint = format!("{whole}{}", &fraction[..=places]).parse().map_err(Error::failed)?;
    let digits = format!("{:0>1$}", ((scaled + 5_u8) / 10_u8).to_string(), places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Ok((text.starts_with('-') && digits.contains(|digit| digit != '0'), whole.to_owned(), fraction.to_owned()))
}
