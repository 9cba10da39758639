//! The bytes of a verbatim script. A thread reads and decompresses them ahead, so a silent pipe never blocks a stop.

use std::io::{self, Read};

use async_trait::async_trait;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::connector::CopyData;
use crate::error::{Error, Result};
use crate::syntax::Unsplit;

const CHUNK_BYTES: usize = 128 << 10;
const QUEUED_CHUNKS: usize = 32;
const READ_AHEAD_BYTES: usize = CHUNK_BYTES * QUEUED_CHUNKS;
/// No server takes a longer statement.
const MAX_STATEMENT_BYTES: usize = 1 << 30;

const END_OF_COPY: &[u8] = b"\\.";

pub struct Input {
    /// An empty chunk is the end of the script.
    chunks: Receiver<io::Result<Vec<u8>>>,
    buffer: Vec<u8>,
    /// Where the text that is still needed starts in `buffer`.
    start: usize,
    has_ended: bool,
    /// The number of the line at `start`.
    pub line: usize,
}

impl Input {
    pub fn read(source: impl Read + Send + 'static) -> Result<Self> {
        let (sender, chunks) = channel(QUEUED_CHUNKS);
        std::thread::Builder::new().spawn(move || send_chunks(source, &sender)).map_err(Error::failed)?;
        Ok(Self { chunks, buffer: Vec::new(), start: 0, has_ended: false, line: 1 })
    }

    pub fn rest(&self) -> Unsplit<'_> {
        Unsplit { text: &self.buffer[self.start..], is_all: self.has_ended }
    }

    /// Moves past this many bytes, and returns them.
    pub fn consume(&mut self, length: usize) -> &[u8] {
        let consumed = &self.buffer[self.start..self.start + length];
        self.start += length;
        self.line += count_lines(consumed);
        consumed
    }

    /// Waits for more text, or for the end.
    pub async fn read_more(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let held = self.buffer.len();
        if held > MAX_STATEMENT_BYTES {
            return Err(Error::failed("this statement is over the limit of 1 GiB; a quote may be left open"));
        }
        // An unfinished statement is scanned again from its start, so a long one has to grow by a share of its size.
        let needed = held + if held < CHUNK_BYTES { 1 } else { held / 2 };
        while !self.has_ended
            && (self.buffer.len() < needed || (self.buffer.len() < READ_AHEAD_BYTES && !self.chunks.is_empty()))
        {
            let chunk = self.chunks.recv().await.unwrap_or_else(|| Err(io::Error::other("the reading stopped")));
            let chunk = chunk.map_err(|cause| {
                Error::failed(format_args!("cannot read the rest of the script: {cause}"))
                    .with_hint("check that the file is complete")
            })?;
            self.has_ended = chunk.is_empty();
            self.buffer.extend_from_slice(&chunk);
        }
        Ok(())
    }

    /// The rows that start here, up to a line that holds only `\.`.
    pub fn copy_data(&mut self) -> CopyRows<'_> {
        CopyRows { input: self, is_at_line_start: true }
    }
}

pub fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

fn send_chunks(mut source: impl Read, chunks: &Sender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let chunk = match source.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read.map(|length| buffer[..length].to_vec()),
        };
        let has_more = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
        if chunks.blocking_send(chunk).is_err() || !has_more {
            return;
        }
    }
}

pub struct CopyRows<'a> {
    input: &'a mut Input,
    is_at_line_start: bool,
}

#[async_trait]
impl CopyData for CopyRows<'_> {
    async fn next(&mut self) -> Result<Option<&[u8]>> {
        const LONGEST_END: &[u8] = b"\\.\r\n";
        while LONGEST_END.starts_with(self.input.rest().text) && !self.input.has_ended {
            self.input.read_more().await?;
        }
        let text = self.input.rest().text;
        if text.is_empty() {
            return Err(Error::failed("the script ends before the line \\. that must end the rows of this COPY")
                .with_hint("check that the file is complete"));
        }
        if self.is_at_line_start
            && matches!(text.strip_prefix(END_OF_COPY), Some([] | [b'\n', ..] | [b'\r', b'\n', ..]))
        {
            self.input.consume(END_OF_COPY.len());
            return Ok(None);
        }
        // A piece ends with a line, so the start of the line that ends the rows is never inside one.
        let text = &text[..text.len().min(CHUNK_BYTES)];
        let line_end = memchr::memmem::find(text, b"\n\\.").or_else(|| memchr::memrchr(b'\n', text));
        let length = line_end.map_or(text.len(), |at| at + 1);
        self.is_at_line_start = line_end.is_some();
        Ok(Some(self.input.consume(length)))
    }
}
