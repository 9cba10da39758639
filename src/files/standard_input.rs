//! Standard input as a file. It can be read only once, so it is copied whole to an unnamed temporary file first.
//!
//! A process has one standard input, so the state here is global. Only the check before a run makes the copy. That
//! way the journal has the digest of whatever a statement can read.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use sha2::{Digest, Sha256};

use super::blocking;
use super::input::unreadable;
use crate::connector::temporary_file_error;
use crate::error::{Error, Result};

/// The path that stands for standard input.
pub const PATH: &str = "-";
/// What messages call it.
pub const NAME: &str = "standard input";
const PIPE_HINT: &str = "pipe the rows into xdb -c SQL or xdb -f FILE, or name a file in place of '-'";

static CONTENT: OnceLock<Content> = OnceLock::new();
static SAVED: OnceLock<Result<SavedInput>> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Content {
    Script,
    Rows,
}

#[derive(Debug)]
pub struct SavedInput {
    file: File,
    pub bytes: u64,
    pub digest: String,
}

/// Says what this process gets on standard input. Without this call, no statement can read it.
pub fn declare(content: Content) {
    CONTENT.get_or_init(|| content);
}

/// The first call reads standard input to its end. Later calls give the same outcome.
pub async fn save() -> Result<&'static SavedInput> {
    check_readable()?;
    blocking(|| SAVED.get_or_init(copy_to_file).as_ref().map_err(Error::clone)).await
}

/// Returns the copy that [`save`] made.
pub fn saved() -> Result<&'static SavedInput> {
    check_readable()?;
    match SAVED.get() {
        Some(saved) => saved.as_ref().map_err(Error::clone),
        None => Err(unreadable(NAME, "the path '-' was not known when the run started")
            .with_hint("write '-' in the statement itself, or give it with --var")),
    }
}

fn check_readable() -> Result<()> {
    let cause = match CONTENT.get() {
        None => "only a script from -c or -f can read it",
        Some(Content::Script) => "the script itself came from there",
        Some(Content::Rows) if io::stdin().is_terminal() => "it is a terminal",
        Some(Content::Rows) => return Ok(()),
    };
    Err(unreadable(NAME, cause).with_hint(PIPE_HINT))
}

fn copy_to_file() -> Result<SavedInput> {
    let unwritable = |error| temporary_file_error(error).context("cannot keep a copy of standard input");
    let mut file = tempfile::tempfile().map_err(unwritable)?;
    let mut input = io::BufReader::with_capacity(256 << 10, io::stdin().lock());
    let mut hasher = Sha256::new();
    let mut bytes = 0;
    loop {
        let block = match input.fill_buf() {
            Ok([]) => return Ok(SavedInput { file, bytes, digest: hex::encode(hasher.finalize()) }),
            Ok(block) => block,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(unreadable(NAME, error)),
        };
        file.write_all(block).map_err(unwritable)?;
        hasher.update(block);
        let length = block.len();
        bytes += length as u64;
        input.consume(length);
    }
}

impl SavedInput {
    /// Each reader has its own position, so a query can join the input with itself.
    pub fn reader(&self) -> impl Read {
        Reader { file: &self.file, offset: 0 }
    }
}

struct Reader<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
