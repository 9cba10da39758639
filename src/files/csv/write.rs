//! Writes rows as delimited text that reads back the same, or that a spreadsheet opens safely.

use jiff::tz::TimeZone;

use super::{DELIMITERS, ESCAPES};
use crate::files::options::{FileOptions, hides_delimiter};
use crate::output::plain;
use crate::value::Value;

/// A spreadsheet keeps only this many digits of a number.
const SPREADSHEET_DIGITS: usize = 15;

pub struct CsvLines {
    options: FileOptions,
    names: Vec<String>,
    zone: TimeZone,
    delimiter: String,
    scratch: String,
    prefixed_cells: u64,
    empty_rows: u64,
}

/// Which delimiters make a field need quotes.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    OwnDelimiter,
    /// A reader may guess the delimiter from this line, so every common delimiter needs quotes.
    AnyDelimiter,
}

impl CsvLines {
    pub fn new(options: &FileOptions, names: Vec<String>, zone: TimeZone) -> Self {
        let delimiter = options.delimiter();
        Self {
            options: options.clone(),
            names,
            zone,
            delimiter,
            scratch: String::new(),
            prefixed_cells: 0,
            empty_rows: 0,
        }
    }

    pub fn write_header(&mut self, out: &mut String) -> Result<(), String> {
        // Without a byte order mark, Excel reads the file in the system's code page.
        if self.options.spreadsheet && self.options.encoding == encoding_rs::UTF_8 {
            out.push('\u{feff}');
        }
        if self.options.header == Some(false) {
            return Ok(());
        }
        let names = self.names.clone();
        self.write_line(names.iter().map(|name| Value::Text(name)), Quoting::AnyDelimiter, out)
    }

    pub fn write_row<'a>(
        &mut self,
        row: impl Iterator<Item = Value<'a>> + Clone,
        out: &mut String,
    ) -> Result<(), String> {
        let is_empty =
            self.names.len() > 1 && self.options.null.as_deref() == Some("") && row.clone().all(Value::is_null);
        self.empty_rows += u64::from(is_empty);
        let may_be_guessed_from = self.names.len() == 1 || self.options.spreadsheet;
        let quoting = if may_be_guessed_from { Quoting::AnyDelimiter } else { Quoting::OwnDelimiter };
        self.write_line(row, quoting, out)
    }

    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if self.prefixed_cells > 0 {
            let count = self.prefixed_cells;
            notices.push(format!(
                "cells that a spreadsheet would compute or change now start with an apostrophe: {count}"
            ));
        }
        if self.empty_rows > 0 {
            let count = self.empty_rows;
            notices.push(format!("rows with only NULLs, which need empty_rows => 'keep' to be read back: {count}"));
        }
        notices
    }

    fn write_line<'a>(
        &mut self,
        row: impl Iterator<Item = Value<'a>>,
        quoting: Quoting,
        out: &mut String,
    ) -> Result<(), String> {
        let mut scratch = std::mem::take(&mut self.scratch);
        for (at, value) in row.enumerate() {
            if at > 0 {
                out.push_str(&self.delimiter);
            }
            if value.is_null() {
                out.push_str(self.options.null.as_deref().unwrap_or_default());
                continue;
            }
            let text = plain(value, &self.zone, &mut scratch);
            let written = if self.options.spreadsheet && spreadsheet_would_change(value, text) {
                self.prefixed_cells += 1;
                self.write_field(&format!("'{text}"), quoting, out)
            } else {
                self.write_field(text, quoting, out)
            };
            written.map_err(|why| format!("column {} cannot take {}: {why}", self.names[at], value.excerpt()))?;
        }
        self.scratch = scratch;
        out.push_str(self.options.line_end.as_deref().unwrap_or(if self.options.spreadsheet { "\r\n" } else { "\n" }));
        Ok(())
    }

    fn write_field(&self, text: &str, quoting: Quoting, out: &mut String) -> Result<(), &'static str> {
        let FileOptions { quote, escape, null, line_end, force_quote, .. } = &self.options;
        let is_null = null.as_deref() == Some(text);
        let breaks_row = text.bytes().any(|byte| matches!(byte, b'\n' | b'\r'))
            || hides_delimiter(text, &self.delimiter)
            || line_end.as_ref().is_some_and(|end| text.contains(end));
        match (quote.map(char::from), escape.map(char::from)) {
            (None, None) if self.names.len() > 1 && breaks_row => {
                return Err("it holds the delimiter or a line break, and there is no quote");
            }
            (None, None) if self.names.len() == 1 => out.push_str(text),
            (None, escape) => {
                let start = out.len();
                self.escape(text, self.delimiter.chars().next().unwrap_or_default(), escape, out);
                if null.as_deref() == Some(&out[start..]) {
                    return Err("without quotes it would be read as NULL");
                }
            }
            (Some(quote), escape) => {
                // Without quotes, U+FEFF would be read as a byte order mark, and `\.` would end PostgreSQL's COPY.
                let is_misread = text.is_empty()
                    || is_null
                    || text == "\\."
                    || text.starts_with([' ', '\u{feff}'])
                    || text.ends_with(' ');
                let has_quote_or_escape = text.contains(quote) || escape.is_some_and(|escape| text.contains(escape));
                if *force_quote
                    || is_misread
                    || breaks_row
                    || has_quote_or_escape
                    || (quoting == Quoting::AnyDelimiter && text.contains(DELIMITERS))
                {
                    out.push(quote);
                    self.escape(text, quote, escape.or(Some(quote)), out);
                    out.push(quote);
                } else {
                    out.push_str(text);
                }
            }
        }
        Ok(())
    }

    /// Puts `escape` before itself and before `special`. Outside quotes, a line break becomes a letter too.
    fn escape(&self, text: &str, special: char, escape: Option<char>, out: &mut String) {
        let Some(escape) = escape else { return out.push_str(text) };
        for char in text.chars() {
            let letter = ESCAPES.iter().find(|(_, byte)| self.options.quote.is_none() && char::from(*byte) == char);
            match letter {
                Some((letter, _)) => out.extend([escape, char::from(*letter)]),
                None if char == special || char == escape => out.extend([escape, char]),
                None => out.push(char),
            }
        }
    }
}

/// Whether the cell would be a formula, or lose leading zeros or digits by becoming a number.
fn spreadsheet_would_change(value: Value<'_>, text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_numeral = unsigned.starts_with(|char: char| char.is_ascii_digit()) && text.parse::<f64>().is_ok();
    let is_long = || unsigned.trim_matches(['0', '.']).bytes().filter(u8::is_ascii_digit).count() > SPREADSHEET_DIGITS;
    match value {
        Value::Float(_) | Value::Double(_) if is_numeral => false,
        Value::Text(_) if is_numeral => {
            is_long() || matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) || text.contains(['e', 'E'])
        }
        _ if is_numeral => is_long(),
        _ => {
            text.starts_with(['\t', '\r'])
                || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        }
    }
}
