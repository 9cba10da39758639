//! The top of a file: its delimiter and its column names. What is in doubt is refused until the user states it.

use super::DELIMITERS;
use super::record::{Record, Records};
use crate::error::Result;
use crate::files::infer::looks_like_a_value;
use crate::files::input::MALFORMED;
use crate::files::options::FileOptions;
use crate::output::distinct_names;
use crate::value::{Column, Type, Value};

pub struct Header {
    pub names: Vec<String>,
    /// There are more fields than names if a spreadsheet has saved empty columns on the right.
    pub fields: usize,
    /// The content of its fields, run together.
    pub text: Vec<u8>,
}

pub fn unnamed(at: usize) -> String {
    format!("column{}", at + 1)
}

/// Chooses the delimiter, and reads the header if one is expected and the file has any line.
pub fn read_header(records: &mut Records<'_>, options: &FileOptions) -> Result<Option<Header>> {
    let mut record = Record::default();
    let mut line = records.peek()?;
    if options.header == Some(false) {
        return choose_delimiter(records, &line, options).map(|()| None);
    }
    // Excel names the delimiter in a first line such as `sep=;`.
    let announced = line.strip_prefix("sep=").and_then(|rest| rest.parse::<char>().ok());
    let is_empty_row =
        |line: &str| !line.is_empty() && line.chars().all(|char| char == ' ' || DELIMITERS.contains(&char));
    let mut skips = announced.is_some() || is_empty_row(&line);
    while skips {
        records.skip_blanks();
        records.next(&mut record)?;
        line = records.peek()?;
        skips = is_empty_row(&line);
    }
    match announced {
        Some(delimiter) if options.delimiter.is_none() => records.set_delimiter(delimiter),
        _ => choose_delimiter(records, &line, options)?,
    }
    records.skip_blanks();
    if !records.next(&mut record)? {
        return Ok(None);
    }
    let header = parse(&record, records, options)?;
    if options.header.is_none() {
        check_is_header(&header, record.line, records, options)?;
    }
    Ok(Some(header))
}

fn count_outside_quotes(line: &str, delimiter: &str, options: &FileOptions) -> usize {
    let pieces = line.split(|char| Some(char) == options.quote.map(char::from));
    pieces.step_by(2).map(|piece| piece.matches(delimiter).count()).sum()
}

fn choose_delimiter(records: &mut Records<'_>, line: &str, options: &FileOptions) -> Result<()> {
    if options.delimiter.is_some() {
        return Ok(());
    }
    let count = |delimiter: char| count_outside_quotes(line, &delimiter.to_string(), options);
    let usual = count(options.default_delimiter);
    let is_candidate = |other: &char| *other != options.default_delimiter && count(*other) >= usual.max(1);
    match DELIMITERS.into_iter().filter(is_candidate).collect::<Vec<_>>()[..] {
        [] => {}
        [only] if usual == 0 && options.header != Some(false) => records.set_delimiter(only),
        [candidate, ..] => {
            let why = format!("the delimiter could be {candidate:?} or {:?}", options.default_delimiter);
            let hint = format!("state it, as in read_csv('{}', delimiter => {candidate:?})", records.lines.path());
            return Err(records.lines.failure(records.lines.number, why).with_hint(hint));
        }
    }
    Ok(())
}

fn parse(record: &Record, records: &Records<'_>, options: &FileOptions) -> Result<Header> {
    let lines = &records.lines;
    let contents: Vec<&[u8]> = record.fields.iter().map(|field| &record.text[field.span.clone()]).collect();
    if let Some(at) = contents.iter().position(|name| memchr::memchr2(0, MALFORMED, name).is_some()) {
        return Err(lines.wrong_encoding(record.line, at + 1));
    }
    if record.stray_quote.is_some() {
        return Err(lines
            .failure(record.line, "a name in the header has text after its closing quote")
            .with_hint("state the file's delimiter or its quote"));
    }
    let is_padded =
        |(field, name): (&super::record::Field, &&[u8])| !field.is_quoted && name.trim_ascii().len() < name.len();
    let padded = record.fields.iter().zip(&contents).filter(|pair| is_padded(*pair)).count();
    if options.trim.is_none() && padded > 0 && padded + 1 >= contents.len() {
        return Err(lines.failure(record.line, "its fields have spaces around them").with_hint(format_args!(
            "read_csv('{}', trim => true) drops them, and trim => false keeps them",
            lines.path()
        )));
    }
    let mut names: Vec<_> = contents
        .iter()
        .map(|name| String::from_utf8_lossy(name).trim().trim_start_matches('\u{feff}').to_owned())
        .collect();
    while names.len() > 1 && names.last().is_some_and(String::is_empty) {
        names.pop();
    }
    let column =
        |(at, name): (usize, String)| Column::new(if name.is_empty() { unnamed(at) } else { name }, Type::TEXT);
    let columns: Vec<_> = names.into_iter().enumerate().map(column).collect();
    Ok(Header { names: distinct_names(&columns), fields: contents.len(), text: record.text.clone() })
}

/// Taking a data row for the header would lose that row, and taking a title would lose every column but one.
fn check_is_header(header: &Header, line: u64, records: &mut Records<'_>, options: &FileOptions) -> Result<()> {
    let next = records.peek()?;
    let lines = &records.lines;
    let is_delimited = match &options.delimiter {
        Some(delimiter) => count_outside_quotes(&next, delimiter, options) > 0,
        None => {
            DELIMITERS.into_iter().any(|delimiter| count_outside_quotes(&next, &delimiter.to_string(), options) > 0)
        }
    };
    if let [title] = header.names.as_slice()
        && is_delimited
    {
        let why = format!("{} looks like a title, since the next line has more fields", Value::Text(title).excerpt());
        let hint = format!(
            "read_csv('{}', skip_rows => {}) starts below it, and header => true takes it as it is",
            lines.path(),
            lines.number - 1
        );
        return Err(lines.failure(line, why).with_hint(hint));
    }
    if let Some(name) = header.names.iter().find(|name| looks_like_a_value(name)) {
        let why = format!("{} looks like a value, and not like a column's name", Value::Text(name).excerpt());
        let hint =
            format!("say read_csv('{}', header => false), or header => true, or skip_rows for a title", lines.path());
        return Err(lines.failure(line, why).with_hint(hint));
    }
    Ok(())
}
