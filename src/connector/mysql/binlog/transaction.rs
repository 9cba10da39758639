//! Holds a transaction's events until its end, because the log also has work that was rolled back.

use std::io::{self, BufReader, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::event::{Event, HEADER_BYTES, Header, LARGEST_EVENT};

/// The rest of a larger transaction goes to a temporary file.
const MEMORY_BYTES: usize = 4 << 20;

pub struct Transaction {
    events: SpooledTempFile,
    bytes: u64,
    savepoints: Vec<(String, u64)>,
    /// The ids that stand for replicated tables.
    pub table_ids: Vec<u64>,
}

/// Gives events one by one, without their checksums.
pub struct EventReader<R> {
    input: R,
    event: Vec<u8>,
}

pub type Replay = EventReader<BufReader<SpooledTempFile>>;

impl Transaction {
    pub fn new() -> Self {
        Self { events: SpooledTempFile::new(MEMORY_BYTES), bytes: 0, savepoints: Vec::new(), table_ids: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// `whole` has the event's header.
    pub fn push(&mut self, whole: &[u8], event: Event<'_>) -> io::Result<()> {
        let bytes = HEADER_BYTES + event.body.len();
        let mut header = [0; HEADER_BYTES];
        header.copy_from_slice(&whole[..HEADER_BYTES]);
        header[9..13].copy_from_slice(&(bytes as u32).to_le_bytes());
        self.bytes += bytes as u64;
        self.events.write_all(&header)?;
        self.events.write_all(event.body)
    }

    /// The name of a savepoint ignores letter case.
    pub fn save(&mut self, name: &str) {
        let name = name.to_lowercase();
        self.savepoints.retain(|(other, _)| *other != name);
        self.savepoints.push((name, self.bytes));
    }

    /// Servers ignore accents in these names too, each by its own rules.
    pub fn is_ambiguous(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let may_be = |other: &&String| {
            other.chars().count() == name.chars().count()
                && other.chars().zip(name.chars()).all(|(a, b)| a == b || !a.is_ascii() || !b.is_ascii())
        };
        self.savepoints.iter().map(|(other, _)| other).rfind(may_be).is_some_and(|latest| *latest != name)
    }

    /// A savepoint from before the transaction's first change is not in the log.
    pub fn roll_back_to(&mut self, name: &str) -> io::Result<()> {
        let found = self.savepoints.iter().position(|(other, _)| *other == name.to_lowercase());
        self.savepoints.truncate(found.map_or(0, |at| at + 1));
        self.bytes = self.savepoints.last().map_or(0, |(_, bytes)| *bytes);
        self.events.set_len(self.bytes)?;
        self.events.seek(io::SeekFrom::Start(self.bytes)).map(drop)
    }

    pub fn replay(mut self) -> io::Result<Replay> {
        self.events.rewind()?;
        let capacity = if self.events.is_rolled() { 64 << 10 } else { 0 };
        Ok(EventReader::new(BufReader::with_capacity(capacity, self.events)))
    }
}

impl<R: Read> EventReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, event: Vec::new() }
    }

    pub fn next(&mut self) -> io::Result<Option<(&[u8], Event<'_>)>> {
        self.event.clear();
        if self.input.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut self.event)? == 0 {
            return Ok(None);
        }
        let bytes = Header::parse(&self.event).map_or(0, |header| u64::from(header.bytes).min(LARGEST_EVENT));
        self.input.by_ref().take(bytes.saturating_sub(HEADER_BYTES as u64)).read_to_end(&mut self.event)?;
        let event = Event::parse(&self.event, false).ok_or_else(|| io::Error::other("an event is cut short"))?;
        Ok(Some((&self.event, event)))
    }
}
