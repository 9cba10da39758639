//! Tab-separated text with a header, escaped as `LOAD DATA` and `COPY` read it. NULL is `\N`.

use jiff::tz::TimeZone;

use super::{Layout, text};
use crate::value::{Batch, Column, Value};

pub struct Tsv {
    names: Batch,
    zone: TimeZone,
}

impl Tsv {
    pub fn new(columns: &[Column], zone: TimeZone) -> Self {
        let mut names = Batch::new(columns.len());
        names.push_row(columns.iter().map(|column| Value::Text(&column.name)));
        Self { names, zone }
    }

    fn write(&self, batch: &Batch, out: &mut String) {
        let mut scratch = String::new();
        for row in 0..batch.len() {
            for (at, value) in batch.row(row).enumerate() {
                if at > 0 {
                    out.push('\t');
                }
                if value.is_null() {
                    out.push_str("\\N");
                } else {
                    write_field(text::plain(value, &self.zone, &mut scratch), out);
                }
            }
            out.push('\n');
        }
    }
}

fn write_field(field: &str, out: &mut String) {
    for c in field.chars() {
        match c {
            '\\' => out.push_str("\\\\"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\0' => out.push_str("\\0"),
            _ => out.push(c),
        }
    }
}

impl Layout for Tsv {
    fn header(&mut self, out: &mut String) {
        self.write(&self.names, out);
    }

    fn rows(&mut self, batch: &Batch, out: &mut String) {
        self.write(batch, out);
    }
}
