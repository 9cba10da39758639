//! Reads a file of a database's own client. A message names the line and never shows it, because it may hold a password.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

const MAX_FILE_BYTES: usize = 1 << 20;

pub struct ClientFile {
    path: PathBuf,
    text: String,
    /// Every user of the machine may change the file.
    pub is_world_writable: bool,
}

/// Where something stands in a file.
#[derive(Clone)]
pub struct Line {
    path: PathBuf,
    number: usize,
}

#[derive(Clone)]
pub struct FileSetting {
    pub name: String,
    pub value: String,
    pub line: Line,
}

impl ClientFile {
    /// Returns `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let unreadable = |error: io::Error| Error::usage(format_args!("cannot read {}: {error}", path.display()));
        let file = match File::open(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            opened => opened.map_err(unreadable)?,
        };
        let metadata = file.metadata().map_err(unreadable)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Error::usage(format_args!("{} is larger than {} MiB", path.display(), MAX_FILE_BYTES >> 20)));
        }
        // A byte order mark chooses the encoding. Bad bytes do no harm in a comment, so each value is checked later.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let is_world_writable = metadata.is_file() && metadata.permissions().mode() & 0o002 != 0;
        Ok(Some(Self { path: path.to_owned(), text: text.into_owned(), is_world_writable }))
    }

    /// Returns the lines that are neither empty nor comments, without the white space around them.
    pub fn lines(&self) -> impl Iterator<Item = (&str, Line)> {
        let lines = self.text.lines().map(str::trim_ascii).zip(1..);
        let lines = lines.filter(|(text, _)| !text.is_empty() && !text.starts_with(['#', ';']));
        lines.map(|(text, number)| (text, Line { path: self.path.clone(), number }))
    }
}

impl Line {
    pub fn error(&self, message: impl fmt::Display) -> Error {
        Error::usage(message).context(self)
    }

    /// Returns the name between the brackets, if `text` starts a section.
    pub fn section<'a>(&self, text: &'a str) -> Result<Option<&'a str>> {
        let Some(rest) = text.strip_prefix('[') else { return Ok(None) };
        let (name, _) = rest.split_once(']').ok_or_else(|| self.error("the [ on this line has no ]"))?;
        Ok(Some(name.trim()))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.number)
    }
}

impl FileSetting {
    /// Returns the value, unless it has bytes that no server could be sent.
    pub fn text(&self) -> Result<&str> {
        self.require(!self.value.contains([char::REPLACEMENT_CHARACTER, '\0']), "UTF-8 text")
    }

    pub fn port(&self) -> Result<&str> {
        self.require(self.value.parse::<std::num::NonZeroU16>().is_ok(), "a number from 1 to 65535")
    }

    pub fn host(&self) -> Result<&str> {
        let is_name = self.value.chars().all(|next| next.is_ascii_alphanumeric() || "-_.:[]".contains(next));
        self.require(is_name, "one host name or address")
    }

    /// Returns the value if `is_valid`. `expected` completes the sentence "it must be".
    pub fn require(&self, is_valid: bool, expected: &str) -> Result<&str> {
        if is_valid { Ok(&self.value) } else { Err(self.line.error(format_args!("{} must be {expected}", self.name))) }
    }
}
