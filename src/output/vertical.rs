//! One line for each value, under a heading for each row. Long values are left to the terminal, so they copy whole.

use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

use super::{Layout, Style, text};
use crate::value::{Batch, Column};

pub struct Vertical {
    style: Style,
    /// The names, right-aligned, each with its colon.
    labels: Vec<String>,
    /// A line feed, and the indent that keeps a value's further lines clear of the names.
    line_break: String,
    rows: u64,
}

impl Vertical {
    pub fn new(style: &Style, columns: &[Column]) -> Self {
        let names: Vec<_> = columns.iter().map(|column| text::escape_controls(&column.name)).collect();
        let widest = names.iter().map(|name| name.width()).max().unwrap_or(0);
        let labels = names.iter().map(|name| format!("{}{name}: ", " ".repeat(widest - name.width()))).collect();
        Self { style: style.clone(), labels, line_break: format!("\n{}", " ".repeat(widest + 2)), rows: 0 }
    }

    /// Continues the numbering after rows that were printed in another layout.
    pub fn after(self, rows: u64) -> Self {
        Self { rows, ..self }
    }
}

impl Layout for Vertical {
    fn rows(&mut self, batch: &Batch, out: &mut String) {
        let null = if self.style.color { text::DIM_NULL } else { text::NULL };
        for row in 0..batch.len() {
            self.rows += 1;
            let _ = writeln!(out, "-- row {} --", self.rows);
            for (label, value) in self.labels.iter().zip(batch.row(row)) {
                let cell =
                    text::readable(value, &self.style.time_zone).map(|cell| cell.replace('\n', &self.line_break));
                out.extend([label, cell.as_deref().unwrap_or(null), "\n"]);
            }
        }
    }

    fn footer(&mut self, out: &mut String) {
        text::write_row_count(self.rows, out);
    }
}
