//! RFC 4180, with line feeds. Quoting alone tells a string from NULL, which the `csv` crate cannot decide per field.

use jiff::tz::TimeZone;

use super::{Layout, text};
use crate::value::{Batch, Column};

#[derive(Clone, Debug)]
pub struct CsvEncoder {
    pub delimiter: char,
    /// This is written without quotes for NULL. A string that equals it is quoted.
    pub null: String,
    names: Vec<String>,
    zone: TimeZone,
}

impl CsvEncoder {
    /// The encoder starts with commas, and with an empty field for NULL.
    pub fn new(columns: &[Column], zone: TimeZone) -> Self {
        let names = columns.iter().map(|column| column.name.clone()).collect();
        Self { delimiter: ',', null: String::new(), names, zone }
    }

    pub fn write_header(&self, out: &mut String) {
        for (at, name) in self.names.iter().enumerate() {
            if at > 0 {
                out.push(self.delimiter);
            }
            self.write_field(name, out);
        }
        out.push('\n');
    }

    pub fn write_rows(&self, batch: &Batch, out: &mut String) {
        let mut scratch = String::new();
        for row in 0..batch.len() {
            for (at, value) in batch.row(row).enumerate() {
                if at > 0 {
                    out.push(self.delimiter);
                }
                if value.is_null() {
                    out.push_str(&self.null);
                } else {
                    self.write_field(text::plain(value, &self.zone, &mut scratch), out);
                }
            }
            out.push('\n');
        }
    }

    fn write_field(&self, field: &str, out: &mut String) {
        // Without quotes, a leading U+FEFF would be read as a byte order mark, and `\.` would end PostgreSQL's COPY.
        let misread = field.is_empty() || field == self.null || field == "\\." || field.starts_with('\u{feff}');
        if misread || memchr::memchr3(b'"', b'\n', b'\r', field.as_bytes()).is_some() || field.contains(self.delimiter)
        {
            out.extend(["\"", &field.replace('"', "\"\""), "\""]);
        } else {
            out.push_str(field);
        }
    }
}

impl Layout for CsvEncoder {
    fn header(&mut self, out: &mut String) {
        self.write_header(out);
    }

    fn rows(&mut self, batch: &Batch, out: &mut String) {
        self.write_rows(batch, out);
    }
}
