//! Writes lines of CSV or JSON, in an encoding and perhaps compressed.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};

use super::csv::CsvLines;
use super::destination::{Destination, Encoder};
use super::input::{Inputs, for_each_text};
use super::options::{Compression, Format};
use crate::error::{Error, Kind, Result};
use crate::output::{JsonLinesEncoder, escape_controls_but};
use crate::value::{Batch, Refusal};

pub struct TextEncoder {
    lines: Layout,
    names: Vec<String>,
    encoding: &'static Encoding,
    output: Output,
}

enum Layout {
    Csv(Box<CsvLines>),
    Json(JsonLinesEncoder),
}

enum Output {
    Plain(File),
    /// A terminal would obey control characters.
    Terminal(File),
    Gzip(flate2::write::GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
    Bzip2(bzip2::write::BzEncoder<File>),
}

impl Output {
    fn new(file: File, compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::Gzip => Self::Gzip(flate2::write::GzEncoder::new(file, flate2::Compression::default())),
            Compression::Bzip2 => Self::Bzip2(bzip2::write::BzEncoder::new(file, bzip2::Compression::default())),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            _ if file.is_terminal() => Self::Terminal(file),
            Compression::None | Compression::Zip | Compression::Snappy => Self::Plain(file),
        })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let output: &mut dyn Write = match self {
            Self::Plain(output) => output,
            Self::Terminal(output) => {
                let text = String::from_utf8_lossy(bytes);
                return output.write_all(escape_controls_but(&text, &['\n', '\t']).as_bytes()).map_err(write_error);
            }
            Self::Gzip(output) => output,
            Self::Zstd(output) => output,
            Self::Bzip2(output) => output,
        };
        output.write_all(bytes).map_err(write_error)
    }

    fn finish(self) -> io::Result<File> {
        match self {
            Self::Plain(file) | Self::Terminal(file) => Ok(file),
            Self::Gzip(output) => output.finish(),
            Self::Zstd(output) => output.finish(),
            Self::Bzip2(output) => output.finish(),
        }
    }
}

fn write_error(error: io::Error) -> Error {
    Error::new(if error.kind() == io::ErrorKind::BrokenPipe { Kind::OutputClosed } else { Kind::Failed }, error)
}

/// Whether rows are appended to a file that has text. A last line with no ending is refused, because the first new
/// row would join it.
fn appends_to_text(Destination { path, options, .. }: &Destination) -> Result<bool> {
    let path = PathBuf::from(path);
    if !options.append || !path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(false);
    }
    let mut last = Vec::new();
    let mut line = Vec::new();
    for_each_text(&Inputs::Files(vec![path]), options, &mut |mut lines| {
        while lines.append(&mut line)? {
            std::mem::swap(&mut last, &mut line);
            line.clear();
        }
        Ok(true)
    })?;
    let endings = ["\n", "\r", options.line_end.as_deref().unwrap_or("\n")];
    if last.is_empty() || endings.iter().any(|ending| last.ends_with(ending.as_bytes())) {
        return Ok(!last.is_empty());
    }
    Err(Error::failed("its last line has no line break, so it may be cut short").with_hint("end or remove that line"))
}

impl TextEncoder {
    pub fn new(file: File, destination: &Destination, compression: Compression) -> Result<Self> {
        let Destination { options, columns, zone, .. } = destination;
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let mut output = Output::new(file, compression).map_err(Error::failed)?;
        let lines = if options.format == Format::Csv {
            let mut lines = CsvLines::new(options, names.clone(), zone.clone());
            let mut header = String::new();
            if !appends_to_text(destination)? {
                lines.write_header(&mut header).map_err(|why| Error::failed(format_args!("in the header, {why}")))?;
            }
            let unwritable =
                || Error::failed(format_args!("{} lacks a character of the header", options.encoding.name()));
            output.write(&encode(&header, options.encoding).ok_or_else(unwritable)?)?;
            Layout::Csv(Box::new(lines))
        } else {
            Layout::Json(JsonLinesEncoder::new(columns, zone.clone()))
        };
        Ok(Self { lines, names, encoding: options.encoding, output })
    }

    fn append(&mut self, batch: &Batch, row: usize, line: &mut String, bytes: &mut Vec<u8>) -> Result<(), String> {
        line.clear();
        match &mut self.lines {
            Layout::Csv(lines) => lines.write_row(batch.row(row), line)?,
            Layout::Json(lines) => {
                lines.write_object(batch.row(row), line);
                line.push('\n');
            }
        }
        let Some(encoded) = encode(line, self.encoding) else {
            let lacks = format!("{} lacks one of its characters", self.encoding.name());
            let cell = self
                .names
                .iter()
                .zip(batch.row(row))
                .find(|(_, value)| encode(&value.to_text(), self.encoding).is_none());
            return Err(match cell {
                Some((name, value)) => format!("column {name} cannot take {}: {lacks}", value.excerpt()),
                None => lacks,
            });
        };
        bytes.extend_from_slice(&encoded);
        Ok(())
    }
}

/// Returns `None` unless the bytes read back as the same text, since an encoder substitutes what it lacks.
fn encode<'a>(text: &'a str, encoding: &'static Encoding) -> Option<Cow<'a, [u8]>> {
    let (bytes, ..) = encoding.encode(text);
    (encoding == UTF_8 || encoding.decode_without_bom_handling(&bytes).0 == text).then_some(bytes)
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: Batch) -> Result<Vec<Refusal>> {
        let mut line = String::new();
        let mut bytes = Vec::with_capacity(batch.size());
        let mut refusals = Vec::new();
        for row in 0..batch.len() {
            if let Err(reason) = self.append(&batch, row, &mut line, &mut bytes) {
                refusals.push(Refusal { row, reason, values: batch.select_rows([row]) });
            }
        }
        self.output.write(&bytes).map(|()| refusals)
    }

    fn finish(self: Box<Self>) -> Result<Vec<String>> {
        self.output.finish().map_err(Error::failed)?;
        Ok(if let Layout::Csv(lines) = &self.lines { lines.notices() } else { Vec::new() })
    }
}
