//! Reads the values of file options. An error says what the value has to be.

use super::options::EmptyRows;
use crate::value::Spelling;

pub fn character(text: &str) -> Result<Option<char>, &'static str> {
    let mut chars = if text == "\\t" { "\t" } else { text }.chars();
    match (chars.next(), chars.next()) {
        (Some('\n' | '\r'), _) | (_, Some(_)) => Err("it must be one character, and no line break"),
        (only, None) => Ok(only),
    }
}

/// Takes `\t`, and a character's code as `\x01` or `\u0001`.
pub fn delimiter(text: &str) -> Result<String, &'static str> {
    let code = text.strip_prefix("\\x").or_else(|| text.strip_prefix("\\u"));
    let coded = code.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
    let delimiter = coded.map_or_else(|| text.replace("\\t", "\t"), String::from);
    if delimiter.is_empty() || delimiter.contains(['\n', '\r']) {
        return Err("it must have at least one character, and no line break");
    }
    if delimiter.chars().count() > 1 && (delimiter.starts_with('\\') || delimiter.chars().all(char::is_alphanumeric)) {
        return Err("write the characters themselves, or '\\t', or a code such as '\\x01'");
    }
    Ok(delimiter)
}

pub fn date_format(text: &str) -> Result<String, &'static str> {
    let mut sample = jiff::fmt::strtime::BrokenDownTime::from(jiff::civil::datetime(2001, 2, 3, 4, 5, 6, 0));
    sample.set_offset(Some(jiff::tz::Offset::UTC));
    let written = sample.to_string(text).unwrap_or_default();
    let spelling = Spelling { date_format: Some(text.to_owned()), ..Spelling::default() };
    // A zone's name, or the hour of a 12-hour clock without %p, would be read and then ignored.
    let loses_a_field =
        text.contains("%Q") || text.contains("%:Q") || (text.contains("%I") && !text.to_lowercase().contains("%p"));
    if loses_a_field || spelling.moment(&written).is_none() {
        return Err("it must give a whole date with %Y, %m and %d, and may add %H, %M, %S, %.f and %z");
    }
    Ok(text.to_owned())
}

pub fn number_mark(text: &str) -> Result<char, &'static str> {
    character(text)?
        .filter(|mark| !mark.is_alphanumeric() && !"+-".contains(*mark))
        .ok_or("it must be a mark such as ',' or '.'")
}

pub fn ascii_character(text: &str) -> Result<Option<u8>, &'static str> {
    match character(text)? {
        None => Ok(None),
        Some(ascii) if ascii.is_ascii() => Ok(Some(ascii as u8)),
        Some(_) => Err("it must be an ASCII character"),
    }
}

pub fn line_end(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it is empty") } else { Ok(text.replace("\\r", "\r").replace("\\n", "\n")) }
}

pub fn empty_rows(text: &str) -> Result<EmptyRows, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "skip" => Ok(EmptyRows::Skip),
        "skip_blank" => Ok(EmptyRows::SkipBlank),
        "keep" => Ok(EmptyRows::Keep),
        _ => Err("it must be skip, skip_blank or keep"),
    }
}
