//! Cuts lines into records, and records into fields.

use std::ops::Range;

use super::ESCAPES;
use crate::error::Result;
use crate::files::MAX_COLUMNS;
use crate::files::input::{Lines, without_ending};
use crate::files::options::FileOptions;

#[derive(Default)]
pub struct Record {
    /// The line on which the record starts.
    pub line: u64,
    /// The record's bytes, as the file has them.
    pub raw: Vec<u8>,
    /// The content of all the fields.
    pub text: Vec<u8>,
    pub fields: Vec<Field>,
    /// The first field with more text after its closing quote.
    pub stray_quote: Option<usize>,
}

pub struct Field {
    pub span: Range<usize>,
    pub is_quoted: bool,
    pub is_null: bool,
}

impl Field {
    pub fn is_empty(&self) -> bool {
        self.span.is_empty() && !self.is_quoted
    }
}

pub struct Records<'a> {
    pub lines: Lines<'a>,
    options: &'a FileOptions,
    delimiter: String,
    comment: Option<String>,
    /// What [`Records::peek`] has read: some blank lines, and then this one.
    blanks_ahead: u64,
    line_ahead: Vec<u8>,
}

impl<'a> Records<'a> {
    pub fn new(lines: Lines<'a>, options: &'a FileOptions) -> Self {
        let delimiter = options.delimiter();
        Self {
            lines,
            options,
            delimiter,
            comment: options.comment.map(String::from),
            blanks_ahead: 0,
            line_ahead: Vec::new(),
        }
    }

    pub fn set_delimiter(&mut self, delimiter: char) {
        self.delimiter = delimiter.to_string();
    }

    /// The next line that is not blank, without its ending. It is empty at the end of the file.
    pub fn peek(&mut self) -> Result<String> {
        let mut line = std::mem::take(&mut self.line_ahead);
        while line.is_empty() && self.first_line(&mut line)? {
            if without_ending(&line).is_empty() {
                self.blanks_ahead += 1;
                line.clear();
            }
        }
        self.line_ahead = line;
        Ok(String::from_utf8_lossy(without_ending(&self.line_ahead)).into_owned())
    }

    /// Passes over the blank lines that [`Records::peek`] found, and says whether there were any.
    pub fn skip_blanks(&mut self) -> bool {
        std::mem::take(&mut self.blanks_ahead) > 0
    }

    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        record.raw.clear();
        if self.blanks_ahead > 0 {
            self.blanks_ahead -= 1;
            record.line = self.lines.number - self.blanks_ahead - u64::from(!self.line_ahead.is_empty());
        } else {
            record.raw.append(&mut self.line_ahead);
            if record.raw.is_empty() && !self.first_line(&mut record.raw)? {
                return Ok(false);
            }
            record.line = self.lines.number;
        }
        self.split(record).map(|()| true)
    }

    fn first_line(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        while self.lines.append(line)? {
            if !self.comment.as_ref().is_some_and(|mark| line.starts_with(mark.as_bytes())) {
                return Ok(true);
            }
            line.clear();
        }
        Ok(false)
    }

    fn split(&mut self, record: &mut Record) -> Result<()> {
        record.text.clear();
        record.fields.clear();
        record.stray_quote = None;
        let mut at = 0;
        loop {
            at = self.field(record, at)?;
            if !record.raw[at..].starts_with(self.delimiter.as_bytes()) {
                return Ok(());
            }
            if record.fields.len() == MAX_COLUMNS {
                return Err(self
                    .lines
                    .failure(record.line, format_args!("it is over the limit of {MAX_COLUMNS} fields")));
            }
            at += self.delimiter.len();
        }
    }

    /// `field`, `quoted` and `unquoted` take a position in `record.raw`, and return the position after what they read.
    fn field(&mut self, record: &mut Record, mut at: usize) -> Result<usize> {
        let trims = self.options.trim == Some(true);
        let delimiter = self.delimiter.as_bytes()[0];
        let is_padding = |byte: &&u8| matches!(**byte, b' ' | b'\t') && **byte != delimiter;
        if trims {
            at += record.raw[at..].iter().take_while(is_padding).count();
        }
        let start = record.text.len();
        let quote = self.options.quote.filter(|quote| record.raw.get(at) == Some(quote));
        if let Some(quote) = quote {
            at = self.quoted(record, at + 1, quote)?;
            at += record.raw[at..].iter().take_while(is_padding).count();
        }
        let end = self.unquoted(record, at)?;
        let padding = if trims { record.raw[at..end].iter().rev().take_while(is_padding).count() } else { 0 };
        record.text.truncate(record.text.len() - padding);
        if quote.is_some() && end > at {
            record.stray_quote.get_or_insert(record.fields.len());
        }
        let is_null = quote.is_none()
            && self.options.null.as_ref().is_some_and(|null| *null.as_bytes() == record.raw[at..end - padding]);
        record.fields.push(Field { span: start..record.text.len(), is_quoted: quote.is_some(), is_null });
        Ok(end)
    }

    fn quoted(&mut self, record: &mut Record, mut at: usize, quote: u8) -> Result<usize> {
        loop {
            let rest = &record.raw[at..];
            let plain = memchr::memchr2(quote, self.options.escape.unwrap_or(quote), rest).unwrap_or(rest.len());
            record.text.extend_from_slice(&rest[..plain]);
            at += plain;
            match record.raw[at..] {
                [] => {
                    if !self.lines.append(&mut record.raw)? {
                        let why = format!("the quote that opens field {} is never closed", record.fields.len() + 1);
                        return Err(self
                            .lines
                            .failure(record.line, why)
                            .with_hint("if quotes are plain text here, say quote => ''"));
                    }
                }
                [first, second, ..] if first == quote && second == quote => {
                    record.text.push(quote);
                    at += 2;
                }
                [first, ..] if first == quote => return Ok(at + 1),
                _ => at = unescape(record, at),
            }
        }
    }

    fn unquoted(&mut self, record: &mut Record, mut at: usize) -> Result<usize> {
        let delimiter = self.delimiter.as_bytes();
        let escape = self.options.escape;
        loop {
            let rest = &record.raw[at..];
            let is_special =
                |byte: &u8| *byte == delimiter[0] || matches!(byte, b'\n' | b'\r') || Some(*byte) == escape;
            let plain = rest.iter().position(is_special).unwrap_or(rest.len());
            record.text.extend_from_slice(&rest[..plain]);
            at += plain;
            match record.raw.get(at).copied() {
                None | Some(b'\n' | b'\r') => return Ok(at),
                _ if record.raw[at..].starts_with(delimiter) => return Ok(at),
                byte if byte == escape => {
                    at = unescape(record, at);
                    // What was escaped may have been the line's ending.
                    if at == record.raw.len() {
                        self.lines.append(&mut record.raw)?;
                    }
                }
                Some(byte) => {
                    record.text.push(byte);
                    at += 1;
                }
            }
        }
    }
}

/// An escape character that ends the file stands for itself.
fn unescape(record: &mut Record, at: usize) -> usize {
    let last = (at + 1).min(record.raw.len() - 1);
    let byte = record.raw[last];
    record.text.push(ESCAPES.iter().find(|(letter, _)| *letter == byte).map_or(byte, |(_, meaning)| *meaning));
    last + 1
}
