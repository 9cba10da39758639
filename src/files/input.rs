//! Expands a pattern into files, and reads a file as numbered lines.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult};

use super::options::{Compression, FileOptions};
use super::standard_input::{self, SavedInput};
use crate::error::{Error, Kind, Result};

/// This replaces bytes that the file's encoding does not allow. It is never valid UTF-8, so its row is refused.
pub const MALFORMED: u8 = 0xFF;
const BUFFER_BYTES: usize = 64 << 10;
const MAX_ROW_BYTES: usize = 256 << 20;

pub fn unreadable(name: impl Display, cause: impl Display) -> Error {
    Error::failed(format_args!("cannot read {name}: {cause}"))
}

/// What a path or a pattern stands for.
#[derive(Debug)]
pub enum Inputs {
    Files(Vec<PathBuf>),
    Standard(&'static SavedInput),
}

impl Inputs {
    pub fn find(pattern: &str) -> Result<Self> {
        if pattern == standard_input::PATH {
            standard_input::saved().map(Self::Standard)
        } else {
            expand_pattern(pattern).map(Self::Files)
        }
    }

    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Files(paths) => paths,
            Self::Standard(_) => &[],
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Files(paths) => paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum(),
            Self::Standard(input) => input.bytes,
        }
    }
}

/// The files in the order of their names. A file whose own name looks like a pattern is just that file.
fn expand_pattern(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::from(pattern)];
    if pattern.contains(['*', '?', '[']) && !Path::new(pattern).exists() {
        // Unfinished output is hidden, and must not be read.
        let rules = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(pattern, rules).map_err(|error| unreadable(pattern, error.msg))?;
        paths = found.collect::<Result<_, _>>().map_err(|error| unreadable(pattern, error))?;
        // A symbolic link can lead to a file a second time. The path that is kept has no link in it, if there is one.
        let mut seen = HashSet::new();
        paths.sort_by_cached_key(|path| path.ancestors().any(Path::is_symlink));
        paths.retain(|path| !path.is_dir() && seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
        paths.sort();
    }
    for path in &paths {
        let metadata = path.metadata().map_err(|error| unreadable(path.display(), error))?;
        if metadata.is_dir() {
            return Err(unreadable(path.display(), "it is a folder").with_hint("name its files, as in 'folder/*.csv'"));
        }
        if !metadata.is_file() {
            return Err(unreadable(path.display(), "it is a pipe or a device, and xdb reads a file more than once")
                .with_hint("to read standard input, write read_csv('-')"));
        }
    }
    if paths.is_empty() { Err(Error::failed(format_args!("no file matches {pattern}"))) } else { Ok(paths) }
}

/// Visits each file, and each member of a zip archive, for as long as `visit` returns true.
pub fn for_each_text(
    inputs: &Inputs,
    options: &FileOptions,
    visit: &mut dyn FnMut(Lines<'_>) -> Result<bool>,
) -> Result<()> {
    if let Inputs::Standard(input) = inputs {
        return visit(decompressed_lines(input.reader(), standard_input::NAME, options)?).map(drop);
    }
    for path in inputs.paths() {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, error))?;
        let wants_more = if options.compression_of(&name) == Compression::Zip {
            for_each_zip_member(file, &name, options, visit)?
        } else {
            visit(decompressed_lines(file, &name, options)?)?
        };
        if !wants_more {
            break;
        }
    }
    Ok(())
}

fn decompressed_lines<'a>(input: impl Read + 'a, name: &str, options: &FileOptions) -> Result<Lines<'a>> {
    let input: Box<dyn Read + 'a> = match options.compression_of(name) {
        Compression::None | Compression::Snappy => Box::new(input),
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
        Compression::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        Compression::Zstd => Box::new(zstd::Decoder::new(input).map_err(|error| unreadable(name, error))?),
        Compression::Zip => return Err(unreadable(name, "a zip archive has to be a file")),
    };
    Lines::new(input, name, options)
}

fn for_each_zip_member(
    file: File,
    name: &str,
    options: &FileOptions,
    visit: &mut dyn FnMut(Lines<'_>) -> Result<bool>,
) -> Result<bool> {
    let mut archive = zip::ZipArchive::new(file).map_err(|error| unreadable(name, error))?;
    for at in 0..archive.len() {
        let member = archive.by_index(at).map_err(|error| unreadable(name, error))?;
        let inner = String::from_utf8_lossy(member.name_raw()).into_owned();
        let is_hidden = inner.rsplit('/').next().is_some_and(|last| last.starts_with('.'));
        if member.is_file() && !is_hidden && !visit(Lines::new(Box::new(member), &format!("{name}/{inner}"), options)?)?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A text as UTF-8, in lines that end with LF, CRLF or CR.
pub struct Lines<'a> {
    pub file: Arc<str>,
    /// The number of the line that was read last, from 1.
    pub number: u64,
    input: BufReader<Box<dyn Read + 'a>>,
    decoder: Decoder,
    text: Vec<u8>,
    unread: std::ops::Range<usize>,
    ended: bool,
}

impl<'a> Lines<'a> {
    fn new(input: Box<dyn Read + 'a>, name: &str, options: &FileOptions) -> Result<Self> {
        let mut lines = Self {
            file: name.into(),
            number: 0,
            input: BufReader::with_capacity(BUFFER_BYTES, input),
            decoder: options.encoding.new_decoder(),
            text: vec![0; BUFFER_BYTES],
            unread: 0..0,
            ended: false,
        };
        while lines.number < options.skip_rows && lines.append(&mut Vec::new())? {}
        Ok(lines)
    }

    /// The path that a hint can put into `read_csv`.
    pub fn path(&self) -> &str {
        if &*self.file == standard_input::NAME { standard_input::PATH } else { &self.file }
    }

    /// Adds the next line, with its ending, and returns false if there is none.
    pub fn append(&mut self, row: &mut Vec<u8>) -> Result<bool> {
        let start = row.len();
        loop {
            let text = self.fill()?;
            let ending = memchr::memchr2(b'\n', b'\r', text);
            let taken = ending.map_or(text.len(), |at| at + 1);
            row.extend_from_slice(&text[..taken]);
            self.unread.start += taken;
            if row.len() > MAX_ROW_BYTES {
                let why = "the row is over the limit of 256 MiB; a quote may be left open";
                return Err(self.failure(self.number + 1, why));
            }
            if ending.is_some() && row.ends_with(b"\r") && self.fill()?.starts_with(b"\n") {
                row.push(b'\n');
                self.unread.start += 1;
            }
            if ending.is_some() || taken == 0 {
                self.number += u64::from(row.len() > start);
                return Ok(row.len() > start);
            }
        }
    }

    fn fill(&mut self) -> Result<&[u8]> {
        while self.unread.is_empty() && !self.ended {
            let bytes = self.input.fill_buf().map_err(|error| unreadable(&self.file, error))?;
            let is_last = bytes.is_empty();
            let room = &mut self.text[..BUFFER_BYTES - 1];
            let (outcome, read, written) = self.decoder.decode_to_utf8_without_replacement(bytes, room, is_last);
            self.input.consume(read);
            self.text[written] = MALFORMED;
            self.unread = 0..written + usize::from(matches!(outcome, DecoderResult::Malformed(..)));
            self.ended = is_last && outcome == DecoderResult::InputEmpty;
        }
        Ok(&self.text[self.unread.clone()])
    }

    /// An error that makes the whole file unreadable.
    pub fn failure(&self, line: u64, why: impl Display) -> Error {
        Error::failed(format_args!("{}, line {line}: {why}", self.file))
    }

    pub fn bad_row(&self, line: u64, column: impl Display, why: impl Display) -> Error {
        Error::new(Kind::BadRow, format_args!("{}, line {line}, column {column}: {why}", self.file))
    }

    pub fn wrong_encoding(&self, line: u64, column: impl Display) -> Error {
        self.bad_row(line, column, format_args!("it is not {} text", self.decoder.encoding().name()))
            .with_hint("state the file's encoding, such as encoding => 'gbk' or 'windows-1252', or its compression")
    }
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
