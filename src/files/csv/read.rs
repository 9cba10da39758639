//! Turns records into rows of text.

use super::header::{self, Header, unnamed};
use super::record::{Field, Record, Records};
use crate::error::{Error, Result};
use crate::files::input::{Inputs, Lines, MALFORMED, for_each_text};
use crate::files::options::{EmptyRows, FileOptions};
use crate::files::rows::RowBuffer;
use crate::files::source::positions;
use crate::value::{Value, find_name};

/// The columns of the first file that is not empty, or with `union_by_name` those of all the files.
pub fn names(inputs: &Inputs, options: &FileOptions) -> Result<Vec<String>> {
    let mut names = Vec::<String>::new();
    for_each_text(inputs, options, &mut |lines| {
        let mut records = Records::new(lines, options);
        let mut record = Record::default();
        if let Some(header) = header::read_header(&mut records, options)? {
            let is_new = |name: &String| find_name(names.iter().map(String::as_str), name).is_none();
            let new: Vec<_> = header.names.into_iter().filter(is_new).collect();
            names.extend(new);
            return Ok(options.union_by_name);
        }
        if options.columns.is_none() && names.is_empty() {
            let has_blanks = records.skip_blanks();
            let width = if records.next(&mut record)? { record.fields.len() } else { usize::from(has_blanks) };
            names.extend((0..width).map(unnamed));
        }
        Ok(names.is_empty() || options.union_by_name)
    })?;
    if let Some(width) = options.columns {
        names.truncate(width);
        names.extend((names.len()..width).map(unnamed));
    }
    Ok(names)
}

/// Reads the `wanted` ones of the columns that [`names`] gave.
pub fn read(
    inputs: &Inputs,
    options: &FileOptions,
    names: &[String],
    wanted: &[usize],
    rows: &mut RowBuffer<'_>,
) -> Result<()> {
    for_each_text(inputs, options, &mut |lines| {
        let mut records = Records::new(lines, options);
        let mut header = header::read_header(&mut records, options)?;
        // With a stated number of columns, fields are taken by position.
        if options.columns.is_some() {
            header = None;
        }
        let positions =
            positions(names, header.as_ref().map_or(names, |header| &header.names), &records.lines.file, options)?;
        let wanted: Vec<_> = wanted.iter().map(|at| positions[*at]).collect();
        let layout = FileLayout {
            options,
            names: header.as_ref().map_or(names, |header| &header.names),
            header: header.as_ref(),
        };
        layout.read(&mut records, &wanted, rows)?;
        Ok(rows.wants_more())
    })
}

/// What each record of one file must match.
struct FileLayout<'a> {
    options: &'a FileOptions,
    names: &'a [String],
    header: Option<&'a Header>,
}

impl FileLayout<'_> {
    fn read(&self, records: &mut Records<'_>, wanted: &[Option<usize>], rows: &mut RowBuffer<'_>) -> Result<()> {
        let mut record = Record::default();
        let mut skipped = 0_u64;
        // Where nothing is quoted and NULL has a spelling, an empty field is how the empty string is written.
        let may_be_strings = self.options.quote.is_none() && self.options.null.as_deref() != Some("");
        while rows.wants_more() && records.next(&mut record)? {
            let is_blank =
                record.fields.len() == 1 && record.raw.iter().all(|byte| matches!(byte, b' ' | b'\r' | b'\n'));
            let is_skipped = match self.options.empty_rows {
                EmptyRows::Skip => {
                    self.names.len() > 1 && (is_blank || (!may_be_strings && record.fields.iter().all(Field::is_empty)))
                }
                EmptyRows::SkipBlank => is_blank,
                EmptyRows::Keep => false,
            };
            if is_skipped {
                skipped += 1;
                continue;
            }
            if is_blank && self.options.columns.is_none() {
                let is_null = self.options.null.as_deref() == Some("");
                record.fields.resize_with(self.fields(), || Field { span: 0..0, is_quoted: false, is_null });
            }
            match self.check(&record, &records.lines) {
                Ok(text) => {
                    let cell = |field: &Field| {
                        if field.is_null { Value::Null } else { Value::Text(&text[field.span.clone()]) }
                    };
                    let cells = wanted.iter().map(|at| at.map_or(Value::Null, |at| cell(&record.fields[at])));
                    rows.push(&records.lines.file, record.line, cells)?;
                }
                Err(error) => rows.bad_record(error, &record.raw)?,
            }
        }
        rows.flush()?;
        if skipped > 0 && self.options.empty_rows == EmptyRows::Skip {
            let file = &records.lines.file;
            let plural = if skipped == 1 { "" } else { "s" };
            rows.notice(format!("{file}: skipped {skipped} empty row{plural}; empty_rows => 'keep' reads them"))?;
        }
        Ok(())
    }

    fn fields(&self) -> usize {
        self.header.map_or(self.names.len(), |header| header.fields)
    }

    /// Returns the record's text, or the reason why it is not a valid row.
    fn check<'r>(&self, record: &'r Record, lines: &Lines<'_>) -> Result<&'r str, Error> {
        let column = |at: usize| self.names.get(at).cloned().unwrap_or_else(|| (at + 1).to_string());
        let Ok(text) = str::from_utf8(&record.text) else {
            let at = record.fields.iter().position(|field| record.text[field.span.clone()].contains(&MALFORMED));
            return Err(lines.wrong_encoding(record.line, column(at.unwrap_or(0))));
        };
        let refuse =
            |at: usize, why: &str, hint: &str| Err(lines.bad_row(record.line, column(at), why).with_hint(hint));
        if let Some(at) = record.stray_quote {
            let hint = "a quote inside quotes is doubled; for other ways, state escape => '\\' or quote => ''";
            return refuse(at, "there is text after the closing quote", hint);
        }
        let found = record.fields.len();
        let expected = self.fields();
        if found < expected || (found > expected && self.options.columns.is_none()) {
            let expectation = if self.header.is_some() { "the header has" } else { "each row needs" };
            let why =
                format!("the row has {found} field{}, but {expectation} {expected}", if found == 1 { "" } else { "s" });
            return refuse(
                found.min(expected),
                &why,
                "a field that holds the delimiter needs quotes, and a title above the header needs skip_rows",
            );
        }
        let Some(header) = self.header else { return Ok(text) };
        if let Some(at) = (self.names.len()..found).find(|at| !record.fields[*at].span.is_empty()) {
            return refuse(at, "it has a value, but no name in the header", "a title above the header needs skip_rows");
        }
        if self.options.header.is_none() && found > 1 && text.trim_start_matches('\u{feff}').as_bytes() == header.text {
            return refuse(0, "the row repeats the header", "if it is data, say header => true");
        }
        Ok(text)
    }
}
