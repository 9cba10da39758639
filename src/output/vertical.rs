//! One line for each value, under a heading for each row. Long values are left to the terminal, so they copy whole.

use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

use super::shorten::Shortener;
use super::{Layout, Style, text};
use crate::value::{Batch, Column};

pub struct Vertical {
    style: Style,
    /// The names, right-aligned, each with its colon.
    labels: Vec<String>,
    /// A line feed, and the indent that keeps a value's further lines clear of the names.
    line_break: String,
    rows: u64,
    shortener: Shortener,
}

impl Vertical {
    pub fn new(style: &Style, columns: &[Column]) -> Self {
        let names: Vec<_> = columns.iter().map(|column| text::escape_controls(&column.name)).collect();
        let widest = names.iter().map(|name| name.width()).max().unwrap_or(0);
        let labels = names.iter().map(|name| format!("{}{name}: ", " ".repeat(widest - name.width()))).collect();
        Self {
            style: style.clone(),
            labels,
            line_break: format!("\n{}", " ".repeat(widest + 2)),
            rows: 0,
            shortener: Shortener::default(),
        }
    }

    /// Takes over from a table that is too wide, and has printed this many rows.
    pub fn in_place_of_table(self, rows: u64, shortener: Shortener) -> Self {
        Self { rows, shortener, ..self }
    }
}

impl Layout for Vertical {
    fn rows(&mut self, batch: &Batch, out: &mut String) {
        let null = if self.style.color { text::DIM_NULL } else { text::NULL };
        for row in 0..batch.len() {
            self.rows += 1;
            let _ = writeln!(out, "-- row {} --", self.rows);
            for (label, value) in self.labels.iter().zip(batch.row(row)) {
                let cell = text::readable(value, &self.style.time_zone);
                let cell = cell.map(|cell| self.shortener.shorten(cell).replace('\n', &self.line_break));
                out.extend([label, cell.as_deref().unwrap_or(null), "\n"]);
            }
        }
    }

    fn footer(&mut self, out: &mut String) {
        text::write_row_count(self.rows, out);
        self.shortener.write_note(out);
    }
}
