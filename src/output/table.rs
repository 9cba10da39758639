//! A framed table that streams. The first rows size the columns; a later, wider value widens them under a new rule,
//! as far as the terminal allows, and wraps after that.

use comfy_table::{Cell, CellAlignment, ColumnConstraint, ContentLineStyle, TableStyle, Width};
use unicode_width::UnicodeWidthStr;

use super::shorten::Shortener;
use super::vertical::Vertical;
use super::{Format, Layout, Style, text};
use crate::value::{Batch, Column, Value};

/// Printing starts once this many rows or bytes are held.
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 20;
/// If wrapping would make columns narrower than this, rows are printed vertically.
const MIN_COLUMN_WIDTH: usize = 6;
/// comfy-table counts in 16 bits.
const MAX_COLUMN_WIDTH: usize = 65_000;
/// Values have their control characters escaped, so these cannot occur in one. The first holds NULL's place until it
/// can be coloured; the second is the word separator, since wrapping at spaces would drop them.
const NULL_MARK: &str = "\0\0\0\0";
const NO_SEPARATOR: char = '\x01';

pub struct Table {
    style: Style,
    columns: Vec<Column>,
    stage: Stage,
    /// The widest line seen in each column.
    needed: Vec<usize>,
    rows: u64,
    shortener: Shortener,
}

enum Stage {
    Sampling(Batch),
    Streaming { widths: Vec<usize> },
    TooWide(Vertical),
}

struct Content {
    text: String,
    right_aligned: bool,
}

impl Table {
    pub fn new(style: &Style, columns: &[Column]) -> Self {
        let needed = columns.iter().map(|column| text::escape_controls(&column.name).width().max(1)).collect();
        let stage = Stage::Sampling(Batch::new(columns.len()));
        let shortener = if style.is_terminal { Shortener::on() } else { Shortener::default() };
        Self { style: style.clone(), columns: columns.to_vec(), stage, needed, rows: 0, shortener }
    }

    fn end_sampling(&mut self, out: &mut String) {
        let Stage::Sampling(sample) = &mut self.stage else { return };
        let sample = std::mem::take(sample);
        let vertical = self.vertical();
        let rows = self.measure(&sample);
        let Some(widths) = column_widths(&self.needed, &self.style) else {
            self.stage = Stage::TooWide(vertical);
            return self.rows(&sample, out);
        };
        let heading =
            |column: &Column| Content { text: text::escape_controls(&column.name).into(), right_aligned: false };
        write_rule(&widths, ['┌', '┬', '┐'], out);
        if self.style.has_header {
            self.write_rows(&[self.columns.iter().map(heading).collect()], &widths, out);
            write_rule(&widths, ['├', '┼', '┤'], out);
        }
        self.write_rows(&rows, &widths, out);
        self.stage = Stage::Streaming { widths };
    }

    /// The layout that takes over if the next rows are too wide.
    fn vertical(&self) -> Vertical {
        Vertical::new(&self.style, &self.columns).in_place_of_table(self.rows, self.shortener)
    }

    fn measure(&mut self, batch: &Batch) -> Vec<Vec<Content>> {
        let mut rows: Vec<Vec<Content>> = Vec::with_capacity(batch.len());
        for row in 0..batch.len() {
            rows.push(batch.row(row).enumerate().map(|(column, value)| self.content(value, column)).collect());
        }
        for row in &rows {
            for (needed, content) in self.needed.iter_mut().zip(row) {
                *needed = content.text.split('\n').map(str::width).fold(*needed, usize::max);
            }
        }
        self.rows += rows.len() as u64;
        rows
    }

    fn content(&mut self, value: Value<'_>, column: usize) -> Content {
        let Some(text) = text::readable(value, &self.style.time_zone) else {
            let right_aligned = text::holds_numbers(self.columns[column].intended_type());
            return Content { text: NULL_MARK.into(), right_aligned };
        };
        // The arrow tells a value's own line break from a wrapped line.
        Content { text: self.shortener.shorten(text).replace('\n', "↵\n"), right_aligned: text::is_number(value) }
    }

    fn write_rows(&self, rows: &[Vec<Content>], widths: &[usize], out: &mut String) {
        let null = if self.style.color { text::DIM_NULL } else { text::NULL };
        let mut table = comfy_table::Table::new();
        table.load_style(TableStyle::new().content_lines(ContentLineStyle::new('│', '│', '│')));
        table.set_delimiter(NO_SEPARATOR);
        table.add_rows(rows.iter().map(|row| row.iter().zip(widths).map(|(content, width)| content.cell(*width))));
        table.set_constraints(widths.iter().map(|width| ColumnConstraint::Absolute(Width::Fixed(*width as u16 + 2))));
        for line in table.lines() {
            out.extend([&line.replace(NULL_MARK, null), "\n"]);
        }
    }
}

impl Content {
    /// comfy-table takes quadratic time to wrap a line, so a long one is first cut into runs of whole lines.
    fn cell(&self, width: usize) -> Cell {
        let mut text = String::with_capacity(self.text.len());
        let mut run = 0;
        for c in self.text.chars() {
            if run >= 32 * width && c != '\n' {
                text.push('\n');
                run = 0;
            }
            run = if c == '\n' { 0 } else { run + 1 };
            text.push(c);
        }
        Cell::new_owned(text).set_alignment(if self.right_aligned { CellAlignment::Right } else { CellAlignment::Left })
    }
}

/// Narrow columns get what they need, and the wide ones share the rest. Returns `None` if that is too little.
fn column_widths(needed: &[usize], style: &Style) -> Option<Vec<usize>> {
    let capped = |cap: usize| needed.iter().map(move |needed| cap.min(*needed));
    let Some(terminal) = style.width else { return Some(capped(MAX_COLUMN_WIDTH).collect()) };
    let fits = |cap: &usize| capped(*cap).map(|width| width + 3).sum::<usize>() < terminal;
    if style.format == Format::TableIfItFits && !fits(&MAX_COLUMN_WIDTH) {
        return None;
    }
    (MIN_COLUMN_WIDTH..=terminal.min(MAX_COLUMN_WIDTH)).rev().find(fits).map(|cap| capped(cap).collect())
}

fn write_rule(widths: &[usize], [left, between, right]: [char; 3], out: &mut String) {
    for (at, width) in widths.iter().enumerate() {
        out.push(if at == 0 { left } else { between });
        out.push_str(&"─".repeat(width + 2));
    }
    out.extend([right, '\n']);
}

impl Layout for Table {
    fn rows(&mut self, batch: &Batch, out: &mut String) {
        match &mut self.stage {
            Stage::Sampling(sample) => {
                for row in 0..batch.len() {
                    sample.push_row(batch.row(row));
                }
                if sample.len() >= SAMPLE_ROWS || sample.size() >= SAMPLE_BYTES {
                    self.end_sampling(out);
                }
            }
            Stage::Streaming { widths } => {
                let old = std::mem::take(widths);
                let vertical = self.vertical();
                let rows = self.measure(batch);
                let Some(widths) = column_widths(&self.needed, &self.style) else {
                    write_rule(&old, ['└', '┴', '┘'], out);
                    self.stage = Stage::TooWide(vertical);
                    return self.rows(batch, out);
                };
                if widths != old {
                    write_rule(&widths, ['├', '┼', '┤'], out);
                }
                self.write_rows(&rows, &widths, out);
                self.stage = Stage::Streaming { widths };
            }
            Stage::TooWide(vertical) => vertical.rows(batch, out),
        }
    }

    fn footer(&mut self, out: &mut String) {
        if !self.columns.is_empty() {
            self.end_sampling(out);
        }
        match &mut self.stage {
            Stage::TooWide(vertical) => return vertical.footer(out),
            Stage::Streaming { widths } => write_rule(widths, ['└', '┴', '┘'], out),
            Stage::Sampling(_) => {}
        }
        text::write_row_count(self.rows, out);
        self.shortener.write_note(out);
    }
}
