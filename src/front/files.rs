//! Reads scripts and other text files.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use crate::error::{Error, Result};
use crate::syntax::{DUMP_HEADER_BYTES, Script, starts_like_dump};

const SCRIPT_HINT: &str = "save the file as UTF-8; if it is a dump, load it with --verbatim";
const GZIP_MARK: &[u8] = b"\x1f\x8b";
const ZSTD_MARK: &[u8] = b"\x28\xb5\x2f\xfd";

/// A script that has not been read yet, decompressed if need be.
pub struct ScriptStream {
    name: String,
    bytes: Box<dyn Read + Send + Sync>,
}

impl ScriptStream {
    /// `-` is standard input. The first bytes tell the compression, since a pipe has no name to tell it by.
    pub fn open(path: &Path) -> Result<Self> {
        let name = name_of(path);
        let bytes: Box<dyn Read + Send + Sync> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path).map_err(|error| unreadable(&name, &error))?)
        };
        let mut stream = Self { name, bytes };
        let start = stream.peek(ZSTD_MARK.len())?;
        if start.starts_with(GZIP_MARK) {
            stream.bytes = Box::new(flate2::read::MultiGzDecoder::new(stream.bytes));
        } else if start == ZSTD_MARK || path.extension().is_some_and(|extension| extension == "zst") {
            let decoder = zstd::Decoder::new(stream.bytes).map_err(|error| unreadable(&stream.name, &error))?;
            stream.bytes = Box::new(decoder);
        }
        Ok(stream)
    }

    pub fn is_dump(&mut self) -> Result<bool> {
        Ok(starts_like_dump(&self.peek(DUMP_HEADER_BYTES)?))
    }

    pub fn into_bytes(self) -> Box<dyn Read + Send + Sync> {
        self.bytes
    }

    pub fn into_script(self) -> Result<Script> {
        Script::new(&self.name, &decode(&self.name, Ok(self.bytes), SCRIPT_HINT)?)
    }

    fn peek(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let read = self.bytes.by_ref().take(length as u64).read_to_end(&mut start);
        read.map_err(|error| unreadable(&self.name, &error))?;
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = Box::new(Cursor::new(start.clone()).chain(rest));
        Ok(start)
    }
}

pub fn script_file(path: &Path) -> Result<Script> {
    Script::new(&name_of(path), &read_text(path, SCRIPT_HINT)?)
}

/// `-` is standard input.
pub fn text_file(path: &Path) -> Result<String> {
    read_text(path, "save the file as UTF-8")
}

/// `hint` is for a file that is not UTF-8.
fn read_text(path: &Path, hint: &str) -> Result<String> {
    if path == Path::new("-") {
        decode(&name_of(path), Ok(io::stdin()), hint)
    } else if path.metadata().is_ok_and(|file| file.len() > Script::LARGEST as u64) {
        Err(too_large(&name_of(path)))
    } else {
        decode(&name_of(path), File::open(path), hint)
    }
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn too_large(name: &str) -> Error {
    Error::usage(format_args!("{name} is larger than the limit of {} MiB", Script::LARGEST >> 20))
        .with_hint("if it is a dump, load it with --verbatim, which takes any size")
}

fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::usage(format_args!("cannot read {name}: {error}"))
}

/// UTF-8, or UTF-16 with a byte order mark.
fn decode(name: &str, input: io::Result<impl Read>, hint: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take(Script::LARGEST as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| unreadable(name, &error))?;
    if bytes.len() > Script::LARGEST {
        return Err(too_large(name));
    }
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors {
        let line = 1 + text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count();
        return Err(Error::usage(format_args!("{name}:{line}: this line is not UTF-8")).with_hint(hint));
    }
    Ok(text.into_owned())
}
