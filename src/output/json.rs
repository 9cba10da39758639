//! Rows as JSON objects. Numbers keep every digit; what JSON has no type for is a string, and so is a JSON column,
//! whose `null` would otherwise be lost among the NULLs. An array is a JSON array, if that can give it back.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde_json::value::RawValue;

use super::{Layout, text};
use crate::value::{ArrayType, Batch, Column, Value};

#[derive(Clone, Debug)]
pub struct JsonLinesEncoder {
    /// Each column's `"name":`.
    keys: Vec<String>,
    /// For each column, its type if it holds arrays.
    arrays: Vec<Option<Arc<ArrayType>>>,
    zone: TimeZone,
}

pub struct JsonArray {
    objects: JsonLinesEncoder,
    has_rows: bool,
}

impl JsonLinesEncoder {
    pub fn new(columns: &[Column], zone: TimeZone) -> Self {
        let key = |name: String| {
            let mut key = String::new();
            write_string(&name, &mut key);
            key + ":"
        };
        let arrays = columns.iter().map(|column| column.array_type().cloned()).collect();
        Self { keys: distinct_names(columns).into_iter().map(key).collect(), arrays, zone }
    }

    pub fn write_rows(&self, batch: &Batch, out: &mut String) {
        for row in 0..batch.len() {
            self.write_object(batch.row(row), out);
            out.push('\n');
        }
    }

    /// One row, with no line end.
    pub fn write_object<'a>(&self, row: impl Iterator<Item = Value<'a>>, out: &mut String) {
        let mut scratch = String::new();
        out.push('{');
        for (at, (key, value)) in self.keys.iter().zip(row).enumerate() {
            if at > 0 {
                out.push(',');
            }
            out.push_str(key);
            match value {
                Value::Null => out.push_str("null"),
                Value::Bool(truth) => out.push_str(if truth { "true" } else { "false" }),
                Value::Int(_) => value.write_text(out),
                Value::Text(text) if let Some(array) = &self.arrays[at] => write_array(array, text, out),
                _ => match text::plain(value, &self.zone, &mut scratch) {
                    // NaN and the infinities are not JSON.
                    digits if text::is_number(value) && serde_json::from_str::<&RawValue>(digits).is_ok() => {
                        out.push_str(digits);
                    }
                    other => write_string(other, out),
                },
            }
        }
        out.push('}');
    }
}

/// Readers keep only one of two equal keys, so a second `id` becomes `id_2`, or the next name that is free.
pub fn distinct_names(columns: &[Column]) -> Vec<String> {
    let mut taken: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    let mut seen = HashSet::new();
    let name_for = |Column { name, .. }: &Column| {
        if seen.insert(name.clone()) {
            return name.clone();
        }
        (2..).map(|number| format!("{name}_{number}")).find(|other| taken.insert(other.clone())).unwrap_or_default()
    };
    columns.iter().map(name_for).collect()
}

fn write_array(array: &ArrayType, text: &str, out: &mut String) {
    let mut json = String::new();
    if array.write_json(text, &mut json).is_err() {
        return write_string(text, out);
    }
    // A control character can only be inside a string here.
    for c in json.chars() {
        write_char(c, out);
    }
}

fn write_char(c: char, out: &mut String) {
    if text::is_control(c) {
        _ = write!(out, "\\u{:04x}", u32::from(c));
    } else {
        out.push(c);
    }
}

/// Escapes more than JSON requires, so that the output is safe on a terminal too.
fn write_string(string: &str, out: &mut String) {
    out.push('"');
    for c in string.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ => write_char(c, out),
        }
    }
    out.push('"');
}

impl Layout for JsonLinesEncoder {
    fn rows(&mut self, batch: &Batch, out: &mut String) {
        self.write_rows(batch, out);
    }
}

impl JsonArray {
    pub fn new(columns: &[Column], zone: TimeZone) -> Self {
        Self { objects: JsonLinesEncoder::new(columns, zone), has_rows: false }
    }
}

impl Layout for JsonArray {
    fn rows(&mut self, batch: &Batch, out: &mut String) {
        for row in 0..batch.len() {
            out.push_str(if self.has_rows { ",\n  " } else { "[\n  " });
            self.has_rows = true;
            self.objects.write_object(batch.row(row), out);
        }
    }

    fn footer(&mut self, out: &mut String) {
        out.push_str(if self.has_rows { "\n]\n" } else { "[]\n" });
    }
}
