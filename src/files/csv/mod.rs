//! Delimited text. Only its quotes tell an empty string from NULL, which the `csv` crate does not report.

mod header;
mod read;
mod record;
mod write;

pub use read::{names, read};
pub use write::CsvLines;

/// The delimiters that files commonly use.
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// After the escape character, each letter stands for its byte.
const ESCAPES: [(u8, u8); 7] =
    [(b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'0', 0), (b'b', 8), (b'v', 11), (b'f', 12)];
