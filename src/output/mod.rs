//! Result sets as text.

use std::io::{self, Write};

use crate::value::{Batch, Column};

/// How result sets are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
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
    /// The terminal's width. Without one, nothing is wrapped.
    pub width: Option<usize>,
    pub color: bool,
    /// Instants are shown in this zone, with their offset.
    pub time_zone: jiff::tz::TimeZone,
}

/// Prints one result set as it streams, in flat memory.
pub struct Printer {}

impl Printer {
    pub fn new(_style: &Style, _columns: &[Column]) -> Self {
        todo!()
    }

    pub fn rows(&mut self, _batch: &Batch, _out: &mut dyn Write) -> io::Result<()> {
        todo!()
    }

    /// Not called for a result that failed, so that it does not look complete.
    pub fn finish(self, _out: &mut dyn Write) -> io::Result<()> {
        todo!()
    }
}

/// Makes control characters visible, so that no value can move the cursor or recolour a terminal.
pub fn escape_controls(_text: &str) -> std::borrow::Cow<'_, str> {
    todo!()
}
