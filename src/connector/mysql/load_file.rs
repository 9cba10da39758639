//! Renders `LOAD DATA LOCAL`, and the file that it reads.
//!
//! The server changes some values in a file without a warning, such as `5` into 53 in a `BIT` column. So only the
//! types and values that are listed here go this way.

use std::io::Write as _;

use super::parameters::temporal_text;
use super::row_buffer::Rows;
use super::types;
use crate::connector::{OnConflict, TableColumn, Write};
use crate::syntax::Dialect;
use crate::value::{Column, Type, Value};

pub const TAKE_BACK: &str = "ROLLBACK TO xdb_load";

/// In hex, these mean the same under `NO_BACKSLASH_ESCAPES`.
const FORMAT: &str = "FIELDS TERMINATED BY X'09' ESCAPED BY X'5C' LINES TERMINATED BY X'0A'";

pub struct LoadFile {
    /// It sets a savepoint first.
    pub sql: String,
}

impl LoadFile {
    pub fn new(write: &Write, dialect: &Dialect) -> Option<Self> {
        let names: Vec<_> = write.targets().map(|column| dialect.quote_name(&column.name)).collect();
        let (table, charset, names) = (write.table.path.quoted(dialect), charset(write)?, names.join(", "));
        let sql = format!(
            "SAVEPOINT xdb_load; LOAD DATA LOCAL INFILE 'xdb' INTO TABLE {table} CHARACTER SET {charset} {FORMAT} ({names})"
        );
        Some(Self { sql })
    }
}

/// Returns the character set of the file, unless this write cannot be loaded. Bytes need a binary file, in which the
/// server converts no text.
pub fn charset(write: &Write) -> Option<&'static str> {
    let is_loadable = |column: &Column| !matches!(column.ty, Type::Bits(_) | Type::Other | Type::Uuid);
    // A column that is left out, and needs a value, would get 0 or an empty text.
    let has_value = |(index, it): (usize, &TableColumn)| {
        write.columns.contains(&index) || it.generated || it.column.nullable || it.default.is_some()
    };
    if write.options.on_conflict != OnConflict::Error
        || !write.targets().all(is_loadable)
        || !write.table.columns.iter().enumerate().all(has_value)
    {
        return None;
    }
    if !write.targets().any(|column| matches!(column.ty, Type::Bytes { .. })) {
        return Some("utf8mb4");
    }
    let needs_no_conversion = |column: &Column| match column.ty {
        Type::Json => false,
        Type::Text(_) | Type::Enum(_) | Type::Set(_) => {
            types::collation(column).is_some_and(|name| name.starts_with("utf8mb4"))
        }
        _ => true,
    };
    write.targets().all(needs_no_conversion).then_some("binary")
}

/// Returns `None` if the server could store one of the values differently than `INSERT` would.
pub fn content(write: &Write, rows: &Rows) -> Option<Vec<u8>> {
    let columns: Vec<_> = write.targets().collect();
    let (mut out, mut scratch) = (Vec::with_capacity(rows.bytes), String::new());
    for row in rows.iter() {
        for (value, column) in row.zip(&columns) {
            push_value(value, column, &mut scratch, &mut out)?;
            out.push(b'\t');
        }
        *out.last_mut()? = b'\n';
    }
    Some(out)
}

#[inline]
fn push_value(value: Value<'_>, column: &Column, scratch: &mut String, out: &mut Vec<u8>) -> Option<()> {
    match (value, &column.ty) {
        // In a TIMESTAMP that cannot be NULL, it would become the present time.
        (Value::Null, _) if column.nullable => out.extend(b"\\N"),
        (Value::Bool(flag), Type::Int { .. } | Type::Bool) => out.push(b'0' + u8::from(flag)),
        (Value::Int(number), Type::Int { .. } | Type::Bool | Type::Decimal { .. }) => {
            out.extend(itoa::Buffer::new().format(number).as_bytes());
        }
        // The text `0` means the year 2000.
        (Value::Int(year), Type::Year) => write!(out, "{year:04}").ok()?,
        (Value::Decimal(digits), Type::Int { .. } | Type::Decimal { .. }) => out.extend(digits.as_bytes()),
        // The server reads a double, and then narrows it.
        (Value::Float(number), Type::Float { .. } | Type::Double { .. }) => {
            write!(out, "{:e}", f64::from(number)).ok()?
        }
        (Value::Double(number), Type::Float { .. } | Type::Double { .. }) => write!(out, "{number:e}").ok()?,
        (Value::Text(text), Type::Text(_) | Type::Json | Type::Enum(_) | Type::Set(_)) => {
            push_escaped(text.as_bytes(), out)
        }
        (Value::Bytes(bytes), Type::Bytes { .. }) => push_escaped(bytes, out),
        (_, Type::Date(_) | Type::Time { .. } | Type::DateTime { .. } | Type::Instant { .. }) => {
            out.extend(temporal_text(value, scratch)?.as_bytes());
        }
        _ => return None,
    }
    Some(())
}

#[inline]
fn push_escaped(bytes: &[u8], out: &mut Vec<u8>) {
    let mut start = 0;
    for at in memchr::memchr3_iter(b'\\', b'\t', b'\n', bytes) {
        out.extend(&bytes[start..at]);
        out.push(b'\\');
        start = at;
    }
    out.extend(&bytes[start..]);
}
