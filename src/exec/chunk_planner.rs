//! Hands out a source's chunks, each once. A chunk is in the journal before anyone works on it.

use std::collections::VecDeque;

use super::context::Context;
use super::queue::{Item, Queue};
use super::retry::retrying;
use crate::error::{Error, Result};
use crate::journal::{Chunk, ChunkState};
use crate::plan::KeyRanges;

/// A chunk of a stream waits in memory, so that it can be tried again.
const STREAM_CHUNK_BYTES: usize = 4 << 20;

pub struct ChunkPlanner {
    waiting: VecDeque<Chunk>,
    /// These were started by channels that have since given up for lack of a connection.
    returned: Vec<Work>,
    /// How many channels will ask for another chunk.
    channels: usize,
    next_number: u32,
    chunk_rows: u64,
    rest: Rest,
}

/// What has not been cut into chunks yet.
enum Rest {
    Nothing,
    Keys { ranges: Box<KeyRanges>, after: Option<Vec<String>> },
    Stream { queue: Queue, leftover: VecDeque<Item>, rows_cut: u64 },
}

#[derive(Clone)]
pub struct Work {
    pub chunk: Chunk,
    /// The rows of a chunk that was cut from a stream. Any other chunk is read from the source.
    pub buffered: Option<Vec<Item>>,
    /// How many rows of the source come before the chunk, where that is known. It is used in messages.
    pub first_row: u64,
}

/// In each constructor, `earlier` is what the journal holds, with no chunk left in doubt.
impl ChunkPlanner {
    /// Makes one chunk of all the rows.
    pub fn whole(mut earlier: Vec<Chunk>) -> Self {
        Self::continuing(vec![earlier.pop().unwrap_or_default()], 0)
    }

    pub fn fixed(predicates: &[String], earlier: Vec<Chunk>, context: &Context) -> Result<Self> {
        let mut planner = Self::continuing(earlier, 0);
        if planner.next_number == 0 {
            planner.record(predicates.iter().map(|predicate| (predicate.clone(), None)), context)?;
        }
        Ok(planner)
    }

    pub fn by_key(ranges: &KeyRanges, chunk_rows: u64, earlier: Vec<Chunk>) -> Self {
        let rest = match earlier.last().map(|chunk| chunk.upper_bound.clone()) {
            // Only the last chunk of a table has no upper bound.
            Some(None) => Rest::Nothing,
            after => Rest::Keys { ranges: Box::new(ranges.fork()), after: after.flatten() },
        };
        Self { rest, ..Self::continuing(earlier, chunk_rows) }
    }

    pub fn of_stream(queue: Queue, chunk_rows: u64) -> Self {
        Self {
            rest: Rest::Stream { queue, leftover: VecDeque::new(), rows_cut: 0 },
            ..Self::continuing(Vec::new(), chunk_rows)
        }
    }

    fn continuing(earlier: Vec<Chunk>, chunk_rows: u64) -> Self {
        let next_number = earlier.last().map_or(0, |chunk| chunk.number + 1);
        let waiting = earlier.into_iter().filter(|chunk| chunk.state != ChunkState::Done).collect();
        Self { waiting, returned: Vec::new(), channels: 1, next_number, chunk_rows, rest: Rest::Nothing }
    }

    pub fn for_channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// Takes a chunk back from a channel that got no connection, and returns whether that channel is to end. The last
    /// channel has to keep its chunk, and try again.
    pub fn retire_channel(&mut self, work: &Work, error: &Error, context: &Context) -> bool {
        if self.channels <= 1 {
            return false;
        }
        self.channels -= 1;
        self.returned.push(work.clone());
        let noun = if self.channels == 1 { "channel" } else { "channels" };
        context.notice(format!("continuing with {} {noun} after: {error}", self.channels));
        true
    }

    /// A channel that gets `None` must end.
    pub async fn next(&mut self, context: &Context) -> Result<Option<Work>> {
        if let Some(work) = self.returned.pop() {
            return Ok(Some(work));
        }
        if self.waiting.is_empty() {
            self.cut_range(context).await?;
        }
        if let Some(chunk) = self.waiting.pop_front() {
            return Ok(Some(Work { chunk, buffered: None, first_row: 0 }));
        }
        let work = context.stop.or(self.cut_stream()).await?;
        if work.is_none() {
            self.channels = self.channels.saturating_sub(1);
        }
        Ok(work)
    }

    /// Returns once any reader has let go of its connection.
    pub async fn close(&mut self) {
        if let Rest::Stream { queue, .. } = std::mem::replace(&mut self.rest, Rest::Nothing) {
            queue.close().await;
        }
    }

    async fn cut_range(&mut self, context: &Context) -> Result<()> {
        let Rest::Keys { ranges, after } = &mut self.rest else { return Ok(()) };
        let last_key = retrying(context, || ranges.find_key(after.as_deref(), self.chunk_rows)).await?;
        let through = last_key.map(|key| ranges.next_bound(after.as_deref(), &key, 0)).transpose()?;
        let mut parts = vec![(ranges.predicate(after.as_deref(), through.as_deref()), through.clone())];
        if through.is_some() {
            *after = through;
        } else {
            parts.extend(ranges.null_keys().map(|predicate| (predicate, None)));
            self.rest = Rest::Nothing;
        }
        self.record(parts.into_iter(), context)
    }

    fn record(&mut self, parts: impl Iterator<Item = (String, Option<Vec<String>>)>, context: &Context) -> Result<()> {
        let chunk = |((predicate, upper_bound), number)| Chunk {
            number,
            predicate: Some(predicate),
            upper_bound,
            ..Chunk::default()
        };
        let chunks: Vec<_> = parts.zip(self.next_number..).map(chunk).collect();
        context.step.save_chunks(&chunks)?;
        self.next_number += chunks.len() as u32;
        self.waiting.extend(chunks);
        Ok(())
    }

    async fn cut_stream(&mut self) -> Result<Option<Work>> {
        let Rest::Stream { queue, leftover, rows_cut } = &mut self.rest else { return Ok(None) };
        let mut items = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while rows < self.chunk_rows && bytes < STREAM_CHUNK_BYTES {
            let item = match leftover.pop_front() {
                Some(item) => Some(item),
                None => queue.next().await?,
            };
            let room = (self.chunk_rows - rows) as usize;
            match item {
                None => break,
                Some(Item::Rows(batch)) if batch.len() > room => {
                    for piece in batch.split(room).into_iter().rev() {
                        leftover.push_front(Item::Rows(piece));
                    }
                }
                Some(item) => {
                    rows += if let Item::Rows(batch) = &item { batch.len() as u64 } else { 1 };
                    bytes += item.size();
                    items.push(item);
                }
            }
        }
        if rows == 0 {
            return Ok(None);
        }
        let chunk = Chunk { number: self.next_number, ..Chunk::default() };
        let work = Work { chunk, buffered: Some(items), first_row: *rows_cut };
        *rows_cut += rows;
        self.next_number += 1;
        Ok(Some(work))
    }
}
