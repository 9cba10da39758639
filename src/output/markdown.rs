//! A GitHub-flavoured Markdown table, in which values render as text and never as markup.

use jiff::tz::TimeZone;

use super::{Layout, text};
use crate::value::{Batch, Column};

pub struct Markdown {
    columns: Vec<Column>,
    zone: TimeZone,
}

impl Markdown {
    pub fn new(columns: &[Column], zone: TimeZone) -> Self {
        Self { columns: columns.to_vec(), zone }
    }
}

fn write_cell(cell: &str, out: &mut String) {
    out.push_str("| ");
    for (at, c) in cell.char_indices() {
        let inside_word =
            || cell[..at].ends_with(char::is_alphanumeric) && cell[at + 1..].starts_with(char::is_alphanumeric);
        match c {
            '\n' => out.push_str("<br>"),
            '_' if inside_word() => out.push(c),
            '\\' | '|' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '&' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out.push(' ');
}

impl Layout for Markdown {
    fn header(&mut self, out: &mut String) {
        for column in &self.columns {
            write_cell(&text::escape_controls(&column.name), out);
        }
        out.push_str("|\n");
        for column in &self.columns {
            out.push_str(if text::holds_numbers(column.intended_type()) { "| ---: " } else { "| --- " });
        }
        out.push_str("|\n");
    }

    fn rows(&mut self, batch: &Batch, out: &mut String) {
        for row in 0..batch.len() {
            for value in batch.row(row) {
                write_cell(text::readable(value, &self.zone).as_deref().unwrap_or(text::NULL), out);
            }
            out.push_str("|\n");
        }
    }
}
