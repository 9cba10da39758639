//! How a file is laid out: what its name suggests, and what the user states.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::option_values::{ascii_character, character, date_format, delimiter, empty_rows, line_end, number_mark};
use super::{MAX_COLUMNS, standard_input};
use crate::error::{Error, Result};
use crate::syntax::flag;
use crate::value::Spelling;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Jsonl,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Zip,
    Snappy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmptyRows {
    Skip,
    /// Skips only the lines with nothing on them, and in a file of one column too.
    SkipBlank,
    Keep,
}

/// An `Option` is `None` where the user stated nothing, unless its comment says otherwise.
#[derive(Clone, Debug)]
pub struct FileOptions {
    pub format: Format,
    pub compression: Option<Compression>,
    pub encoding: &'static Encoding,
    pub delimiter: Option<String>,
    pub default_delimiter: char,
    pub header: Option<bool>,
    pub skip_rows: u64,
    /// `None` if no text means NULL.
    pub null: Option<String>,
    /// `None` if nothing is quoted.
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<char>,
    pub trim: Option<bool>,
    pub empty_rows: EmptyRows,
    pub columns: Option<usize>,
    pub infer: bool,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub decimal: Option<char>,
    pub thousands: Option<char>,
    pub hive: bool,
    pub union_by_name: bool,
    pub overwrite: bool,
    pub spreadsheet: bool,
    pub force_quote: bool,
    pub line_end: Option<String>,
    pub create_folder: bool,
    pub append: bool,
    pub replace_prefix: Option<String>,
    pub refuse_prefix: Option<String>,
}

pub struct FileOption {
    pub name: &'static str,
    pub help: &'static str,
    pub directions: &'static [Direction],
    formats: &'static [Format],
    set: fn(&mut FileOptions, &str) -> Result<(), String>,
}

use Direction::{Read, Write};
const BOTH: &[Direction] = &[Read, Write];
const CSV: &[Format] = &[Format::Csv];
const TEXT: &[Format] = &[Format::Csv, Format::Jsonl];
const ANY: &[Format] = &[Format::Csv, Format::Jsonl, Format::Parquet];

macro_rules! file_options {
    ($($name:ident, $directions:expr, $formats:expr, $help:literal, |$value:ident| $parsed:expr;)*) => {
        pub static FILE_OPTIONS: &[FileOption] = &[$(FileOption {
            name: stringify!($name),
            help: $help,
            directions: $directions,
            formats: $formats,
            set: |options, $value| {
                options.$name = $parsed;
                Ok(())
            },
        }),*];
    };
}

file_options! {
    format, BOTH, ANY, "'csv', 'tsv', 'jsonl' or 'parquet'", |v| Format::named(v).ok_or("it must be csv, tsv, jsonl or parquet")?;
    compression, BOTH, ANY, "'none', 'gzip', 'zstd', 'bzip2', 'zip' or 'snappy'", |v|
        Some(Compression::named(v).ok_or("it must be none, gzip, zstd, bzip2, zip or snappy")?);
    encoding, BOTH, TEXT, "of a text file, such as 'gbk'", |v|
        Encoding::for_label_no_replacement(v.as_bytes()).ok_or("it is not an encoding such as utf-8, gbk or windows-1252")?;
    delimiter, BOTH, CSV, "the characters between fields", |v| Some(delimiter(v)?);
    header, BOTH, CSV, "whether the first line names the columns", |v| Some(flag(v)?);
    skip_rows, &[Read], TEXT, "lines to pass over at the top of each file", |v| v.parse().map_err(|_| "it is not a count")?;
    null, BOTH, CSV, "the unquoted text that means NULL", |v| Some(v.to_owned());
    quote, BOTH, CSV, "the character around a field, or ''", |v| ascii_character(v)?;
    escape, BOTH, CSV, "a character that takes the next one literally", |v| ascii_character(v)?;
    comment, &[Read], CSV, "lines that start with this character are passed over", |v| character(v)?;
    trim, &[Read], CSV, "drop the spaces around each field", |v| Some(flag(v)?);
    empty_rows, &[Read], CSV, "'skip', 'skip_blank' or 'keep'", |v| empty_rows(v)?;
    columns, &[Read], CSV, "read this many fields of each row, and no more", |v|
        Some(v.parse().ok().filter(|count| (1..=MAX_COLUMNS).contains(count)).ok_or("it is not a number of columns")?);
    infer, &[Read], TEXT, "false leaves numbers and dates as text", |v| flag(v)?;
    date_format, &[Read], TEXT, "how dates are written, such as '%d/%m/%Y'", |v| Some(date_format(v)?);
    timestamp_format, &[Read], TEXT, "how timestamps are written, such as '%d/%m/%Y %H:%M'", |v| Some(date_format(v)?);
    decimal, &[Read], CSV, "the mark before a number's fraction, such as ','", |v| Some(number_mark(v)?);
    thousands, &[Read], CSV, "the mark between groups of digits, such as ','", |v| Some(number_mark(v)?);
    hive, &[Read], ANY, "* includes the columns of folders such as dt=2024-01-01", |v| flag(v)?;
    union_by_name, &[Read], ANY, "read files that have different columns, with NULL for the missing ones", |v| flag(v)?;
    overwrite, &[Write], ANY, "false fails if the file exists", |v| flag(v)?;
    spreadsheet, &[Write], CSV, "write CSV for Excel, with no cell a formula", |v| flag(v)?;
    force_quote, &[Write], CSV, "quote every field but NULL", |v| flag(v)?;
    line_end, &[Write], CSV, "what ends each line, such as '\\r\\n'", |v| Some(line_end(v)?);
    create_folder, &[Write], ANY, "create the file's folder if it is missing", |v| flag(v)?;
    append, &[Write], CSV, "keep what the file holds, and add to it", |v| flag(v)?;
    replace_prefix, &[Write], ANY, "afterwards, delete the other files whose paths start so", |v| Some(v.to_owned());
    refuse_prefix, &[Write], ANY, "fail if any file's path starts so", |v| Some(v.to_owned());
}

impl Format {
    fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" | "tsv" => Some(Self::Csv),
            "jsonl" | "ndjson" => Some(Self::Jsonl),
            "parquet" => Some(Self::Parquet),
            _ => None,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Csv => "CSV",
            Self::Jsonl => "JSON Lines",
            Self::Parquet => "Parquet",
        }
    }
}

impl Compression {
    fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "gzip" | "gz" => Some(Self::Gzip),
            "zstd" | "zst" => Some(Self::Zstd),
            "bzip2" | "bz2" => Some(Self::Bzip2),
            "zip" => Some(Self::Zip),
            "snappy" => Some(Self::Snappy),
            _ => None,
        }
    }

    fn of_path(path: &str) -> Option<Self> {
        Self::named(path.rsplit_once('.')?.1)
    }
}

impl FileOptions {
    /// `implied` is the format that a function's name gives. A value of `None` is SQL's NULL.
    pub fn new(
        path: &str,
        direction: Direction,
        implied: Option<Format>,
        given: &[(String, Option<String>)],
    ) -> Result<Self> {
        let extension = path.rsplit('.').nth(usize::from(Compression::of_path(path).is_some())).unwrap_or_default();
        let stated =
            given.iter().find(|(name, _)| name == "format").map(|(_, value)| value.as_deref().unwrap_or_default());
        let kind = stated.unwrap_or(extension);
        let format = implied.or(Format::named(kind)).or(stated.map(|_| Format::Csv));
        let format = format.ok_or_else(|| unknown_format(path, direction))?;
        let mut options = Self::defaults(format, if kind.eq_ignore_ascii_case("tsv") { '\t' } else { ',' });
        for (at, (name, value)) in given.iter().enumerate() {
            if given[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::usage(format_args!("option {name} is given twice")));
            }
            options.set(name, value.as_deref(), direction)?;
        }
        if options.escape == options.quote {
            options.escape = None;
        }
        options.check(path, direction, format).map_err(Error::usage)?;
        Ok(options)
    }

    fn defaults(format: Format, default_delimiter: char) -> Self {
        Self {
            format,
            compression: None,
            encoding: UTF_8,
            delimiter: None,
            default_delimiter,
            header: None,
            skip_rows: 0,
            null: Some(String::new()),
            quote: Some(b'"'),
            escape: None,
            comment: None,
            trim: None,
            empty_rows: EmptyRows::Skip,
            columns: None,
            infer: true,
            date_format: None,
            timestamp_format: None,
            decimal: None,
            thousands: None,
            hive: false,
            union_by_name: false,
            overwrite: true,
            spreadsheet: false,
            force_quote: false,
            line_end: None,
            create_folder: false,
            append: false,
            replace_prefix: None,
            refuse_prefix: None,
        }
    }

    fn set(&mut self, name: &str, value: Option<&str>, direction: Direction) -> Result<()> {
        let Some(option) = FILE_OPTIONS.iter().find(|option| option.name == name) else {
            let known = FILE_OPTIONS.iter().map(|option| option.name);
            return Err(Error::usage(format_args!("unknown option {name}")).suggesting(name, known));
        };
        if !option.directions.contains(&direction) || !option.formats.contains(&self.format) {
            let doing = if direction == Read { "reading" } else { "writing" };
            return Err(Error::usage(format_args!("option {name} does not apply to {doing} {}", self.format.title())));
        }
        match value {
            Some(value) => (option.set)(self, value)
                .map_err(|why| Error::usage(format_args!("option {name} cannot be '{value}': {why}")))?,
            None if name == "null" => self.null = None,
            None => return Err(Error::usage(format_args!("option {name} cannot be NULL"))),
        }
        Ok(())
    }

    fn check(&self, path: &str, direction: Direction, implied: Format) -> Result<(), String> {
        let marks = [self.quote, self.escape].into_iter().flatten().map(char::from);
        let delimiter = self.delimiter();
        let null_is_unsafe = |null: &str| {
            null.contains(['\n', '\r'])
                || hides_delimiter(null, &delimiter)
                || null.bytes().any(|byte| Some(byte) == self.quote)
        };
        let is_parquet = self.format == Format::Parquet;
        let is_written = direction == Write;
        Err(match self.compression_of(path) {
            _ if self.format != implied => {
                format!("option format contradicts the function, which reads {}", implied.title())
            }
            _ if marks.clone().any(|mark| delimiter.contains(mark)) => {
                "the delimiter cannot also quote or escape".into()
            }
            _ if self.thousands == Some(self.decimal.unwrap_or('.')) => {
                "options thousands and decimal need different marks; state both".into()
            }
            _ if self.append && !self.overwrite => "option append cannot be used with overwrite = false".into(),
            _ if self.null.as_deref().is_some_and(null_is_unsafe) => {
                "option null cannot hold the delimiter, a quote or a line break".into()
            }
            _ if self.quote.is_none() && (self.force_quote || self.spreadsheet) => {
                "force_quote and spreadsheet need a quote".into()
            }
            _ if self.spreadsheet && (self.quote != Some(b'"') || self.escape.is_some()) => {
                "option spreadsheet cannot be used with option escape, or with a quote other than \"".into()
            }
            _ if is_written && self.encoding.output_encoding() != self.encoding => {
                format!("xdb reads {}, but cannot write it", self.encoding.name())
            }
            _ if is_parquet && !is_written && path == standard_input::PATH => {
                "Parquet cannot be read from standard input; save it as a file first".into()
            }
            _ if is_parquet && Compression::of_path(path).is_some() => {
                "Parquet is compressed inside, so its name should end in .parquet".into()
            }
            Compression::Bzip2 | Compression::Zip if is_parquet => {
                "Parquet's compression is snappy, zstd, gzip or none".into()
            }
            Compression::Snappy if !is_parquet => "snappy is for Parquet only".into(),
            Compression::Zip if is_written => "xdb reads zip, but writes only gzip, zstd and bzip2".into(),
            _ => return Ok(()),
        })
    }

    pub fn delimiter(&self) -> String {
        self.delimiter.clone().unwrap_or_else(|| self.default_delimiter.to_string())
    }

    pub fn spelling(&self) -> Option<Arc<Spelling>> {
        let spelling = Spelling {
            date_format: self.date_format.clone(),
            timestamp_format: self.timestamp_format.clone(),
            decimal: self.decimal,
            thousands: self.thousands,
        };
        (spelling != Spelling::default()).then(|| Arc::new(spelling))
    }

    pub fn compression_of(&self, path: &str) -> Compression {
        let usual = if self.format == Format::Parquet { Compression::Snappy } else { Compression::None };
        self.compression.or(Compression::of_path(path)).unwrap_or(usual)
    }
}

fn unknown_format(path: &str, direction: Direction) -> Error {
    if path == standard_input::PATH && direction == Read {
        return Error::usage("the format of standard input is not known")
            .with_hint("write read_csv('-') or read_jsonl('-')");
    }
    Error::usage(format_args!("the name '{path}' does not end in .csv, .tsv, .jsonl or .parquet")).with_hint(
        match direction {
            Read if std::path::Path::new(path).is_dir() => {
                "it is a folder; name its files, as in 'folder/**/*.parquet'"
            }
            Read => "name its format with read_csv(…), read_jsonl(…) or read_parquet(…)",
            Write => "add OPTIONS (format = 'csv'), or 'jsonl', or 'parquet'",
        },
    )
}

/// Whether a reader would end this field early. With the delimiter `||`, that is also true of `a|`.
pub fn hides_delimiter(field: &str, delimiter: &str) -> bool {
    match delimiter.as_bytes() {
        [only] => field.as_bytes().contains(only),
        _ => [field, delimiter].concat().find(delimiter) != Some(field.len()),
    }
}
