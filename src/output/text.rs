//! A cell's text: plain for data formats, and safe to show for those that people read.

use std::borrow::Cow;
use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::value::calendar::MICROS_PER_SECOND;
use crate::value::{Type, Value};

pub const NULL: &str = "NULL";
pub const DIM_NULL: &str = "\x1b[2mNULL\x1b[0m";

/// Like [`Value::write_text`], with instants in `zone`.
pub fn write_plain(value: Value<'_>, zone: &TimeZone, out: &mut String) {
    let Some((wall_clock, offset)) = in_zone(value, zone) else { return value.write_text(out) };
    Value::DateTime(wall_clock).write_text(out);
    let sign = if offset < 0 { '-' } else { '+' };
    let seconds = offset.unsigned_abs();
    let _ = write!(out, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    if seconds % 60 != 0 {
        let _ = write!(out, ":{:02}", seconds % 60);
    }
}

/// An instant's wall clock and offset. One that could fall outside the years 1 to 9999 stays in UTC.
fn in_zone(value: Value<'_>, zone: &TimeZone) -> Option<(i64, i32)> {
    const YEAR_TWO: i64 = crate::value::calendar::days_from_date(2, 1, 1) * 86_400;
    let Value::Instant(micros) = value else { return None };
    let second = micros.div_euclid(MICROS_PER_SECOND);
    if second < YEAR_TWO {
        return None;
    }
    let offset = zone.to_offset(Timestamp::from_second(second).ok()?).seconds();
    Some((micros + i64::from(offset) * MICROS_PER_SECOND, offset))
}

/// The plain text, borrowed from the value where it can be.
pub fn plain<'a>(value: Value<'a>, zone: &TimeZone, scratch: &'a mut String) -> &'a str {
    if let Value::Text(text) | Value::Decimal(text) = value {
        return text;
    }
    scratch.clear();
    write_plain(value, zone, scratch);
    scratch
}

/// What a person sees, with line feeds still in it; `None` for NULL. Text that could pass for NULL is put in quotes.
pub fn readable(value: Value<'_>, zone: &TimeZone) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Text(text) if text.trim_matches(['\'', ' ']) == NULL => Some(format!("'{text}'")),
        Value::Text(text) => Some(escape_controls_but(text, &['\n']).into_owned()),
        _ => Some(escape_controls(plain(value, zone, &mut String::new())).into_owned()),
    }
}

pub fn is_number(value: Value<'_>) -> bool {
    matches!(value, Value::Int(_) | Value::Float(_) | Value::Double(_) | Value::Decimal(_))
}

pub fn holds_numbers(ty: &Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Float { .. } | Type::Double { .. } | Type::Decimal { .. })
}

pub fn write_row_count(rows: u64, out: &mut String) {
    let _ = writeln!(out, "({rows} row{})", if rows == 1 { "" } else { "s" });
}

/// Line separators, and the marks that reorder the text after them, count as control characters too.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes control characters visible, so that no value can move the cursor or recolour a terminal.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    escape_controls_but(text, &[])
}

/// Keeps the line feeds and tabs that lay the text out.
pub fn escape_for_terminal(text: &str) -> Cow<'_, str> {
    escape_controls_but(text, &['\n', '\t'])
}

pub fn escape_controls_but<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let needs_escape = |c: char| is_control(c) && !kept.contains(&c);
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        let _ = match c {
            _ if !needs_escape(c) => escaped.write_char(c),
            '\n' | '\r' | '\t' => write!(escaped, "{}", c.escape_default()),
            '\0'..='\x7f' => write!(escaped, "\\x{:02x}", u32::from(c)),
            _ => write!(escaped, "\\u{:04x}", u32::from(c)),
        };
    }
    Cow::Owned(escaped)
}
