//! Text from a `SQL_ASCII` database, which stores any bytes.
//!
//! The server would refuse to send bad bytes as UTF-8, and would not say where they are. So xdb reads the bytes as they
//! are, and checks them itself.

use super::codec::Codec;
use super::decode::decode;
use crate::error::Error;
use crate::value::{Column, Value};

pub const ENCODING: &str = "SQL_ASCII";

/// A row without a key is named by this many of its first columns.
const NAMING_COLUMNS: usize = 3;
/// A message shows this many bytes on each side of the first bad one.
const SHOWN_BYTES: usize = 20;

/// Returns the error for the first cell of text that is not UTF-8. `fields` is a row of a binary `COPY`, after its
/// count of fields. `key` has the positions of the key's columns.
#[cold]
pub fn find_bad_text(fields: &[u8], columns: &[Column], key: &[usize]) -> Option<Error> {
    let cells = cells(fields)?;
    let (bad, text, offset) = columns.iter().zip(&cells).enumerate().find_map(|(at, (column, cell))| {
        let text = match Codec::of(column) {
            Codec::Text | Codec::Padded | Codec::Other => (*cell)?,
            Codec::Jsonb => (*cell)?.get(1..)?,
            _ => return None,
        };
        Some((at, text, str::from_utf8(text).err()?.valid_up_to()))
    })?;
    let mut naming = key.to_vec();
    if naming.is_empty() {
        naming = (0..columns.len()).take(NAMING_COLUMNS).collect();
    }
    let labels: Vec<String> = naming.iter().filter_map(|at| Some(label(columns.get(*at)?, *cells.get(*at)?))).collect();
    let name = &columns[bad].name;
    let error = Error::failed(format_args!(
        "row ({}): column {name} holds the byte {:#04x}, which is not valid UTF-8 there: {}",
        labels.join(", "),
        text[offset],
        excerpt(text, offset)
    ));
    Some(error.with_hint(format_args!(
        "the database's encoding is {ENCODING}; correct the row, or copy its bytes with \
         convert_to({name}::text, '{ENCODING}')"
    )))
}

fn cells(mut fields: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let mut cells = Vec::new();
    while let Some((length, rest)) = fields.split_first_chunk() {
        fields = rest;
        match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => cells.push(Some(fields.split_off(..length)?)),
            Err(_) => cells.push(None),
        }
    }
    Some(cells)
}

fn label(column: &Column, cell: Option<&[u8]>) -> String {
    let shown = match cell {
        None => Value::Null.excerpt(),
        Some(bytes) => {
            decode(Codec::of(column), bytes, &mut String::new()).map_or_else(|| excerpt(bytes, 0), Value::excerpt)
        }
    };
    format!("{} = {shown}", column.name)
}

fn excerpt(text: &[u8], around: usize) -> String {
    let start = around.saturating_sub(SHOWN_BYTES);
    let end = text.len().min(around + SHOWN_BYTES);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < text.len() { "…" } else { "" };
    format!("'{before}{}{after}'", text[start..end].escape_ascii())
}
