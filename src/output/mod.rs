//! Result sets as text.

mod csv;
mod json;
mod markdown;
mod shorten;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod tsv;
mod vertical;

use std::io::{self, Write};

pub use csv::CsvEncoder;
pub use json::{JsonLinesEncoder, distinct_names};
pub use text::{escape_controls, escape_controls_but, escape_for_terminal, plain};

use crate::value::{Batch, Column};

/// How result sets are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    /// A table if none of its lines has to wrap, and otherwise vertical.
    #[value(skip)]
    TableIfItFits,
    Vertical,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Markdown,
}

#[derive(Clone, Debug)]
pub struct Style {
    pub format: Format,
    pub is_terminal: bool,
    /// The terminal's width, if it reports one. Without it, nothing is wrapped.
    pub width: Option<usize>,
    pub color: bool,
    /// Whether the names of the columns are printed above the rows.
    pub has_header: bool,
    /// Instants are shown in this zone, with their offset.
    pub time_zone: jiff::tz::TimeZone,
}

/// One format. It appends text, and does no I/O.
trait Layout: Send + Sync {
    fn header(&mut self, _out: &mut String) {}
    fn rows(&mut self, batch: &Batch, out: &mut String);
    fn footer(&mut self, _out: &mut String) {}
}

/// Prints one result set as it streams, in flat memory.
pub struct Printer {
    layout: Box<dyn Layout>,
    pending: String,
    /// CSV and TSV have no escape for most control characters, and a terminal would obey them.
    escapes_controls: bool,
}

impl Printer {
    pub fn new(style: &Style, columns: &[Column]) -> Self {
        let zone = style.time_zone.clone();
        let mut layout: Box<dyn Layout> = match style.format {
            Format::Table | Format::TableIfItFits => Box::new(table::Table::new(style, columns)),
            Format::Vertical => Box::new(vertical::Vertical::new(style, columns)),
            Format::Csv => Box::new(CsvEncoder::new(columns, zone)),
            Format::Tsv => Box::new(tsv::Tsv::new(columns, zone)),
            Format::Json => Box::new(json::JsonArray::new(columns, zone)),
            Format::Jsonl => Box::new(JsonLinesEncoder::new(columns, zone)),
            Format::Markdown => Box::new(markdown::Markdown::new(columns, zone)),
        };
        let mut pending = String::new();
        if style.has_header {
            layout.header(&mut pending);
        }
        let escapes_controls = style.is_terminal && matches!(style.format, Format::Csv | Format::Tsv);
        Self { layout, pending, escapes_controls }
    }

    pub fn rows(&mut self, batch: &Batch, out: &mut dyn Write) -> io::Result<()> {
        self.layout.rows(batch, &mut self.pending);
        self.write(out)
    }

    /// Do not call this for a result that failed, so that it does not look complete.
    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.layout.footer(&mut self.pending);
        self.write(out)
    }

    fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.escapes_controls {
            self.pending = escape_for_terminal(&self.pending).into_owned();
        }
        out.write_all(self.pending.as_bytes())?;
        self.pending.clear();
        out.flush()
    }
}
