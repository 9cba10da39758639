//! Hands out a source's chunks, each once. A chunk is in the journal before anyone works on it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::queue::{Item, Queue};
use super::{Context, retry};
use crate::connector::{Link, ReadOptions};
use crate::error::{Error, Result};
use crate::journal::{Chunk, ChunkState};
use crate::plan::KeyRanges;

/// A chunk of a stream waits in memory, so that it can be tried again.
const STREAM_CHUNK_BYTES: usize = 4 << 20;

pub struct Cutter {
    waiting: VecDeque<Chunk>,
    next_number: u32,
    chunk_rows: u64,
    rest: Rest,
}

/// What has not been cut yet.
enum Rest {
    Nothing,
    Keys { ranges: KeyRanges, link: Arc<Link>, after: Option<Vec<String>> },
    Stream { queue: Queue, leftover: VecDeque<Item>, rows_cut: u64 },
}

pub struct Work {
    pub chunk: Chunk,
    /// The rows themselves, for a chunk without a predicate.
    pub items: Vec<Item>,
    pub first_row: u64,
}

impl Cutter {
    /// `earlier` is what the journal holds, with no chunk left in doubt.
    pub fn fixed(predicates: &[String], earlier: Vec<Chunk>, context: &Context) -> Result<Self> {
        let mut cutter = Self::continuing(earlier, 0);
        if cutter.next_number == 0 {
            cutter.record(predicates.iter().map(|predicate| (predicate.clone(), None)), context)?;
        }
        Ok(cutter)
    }

    pub fn by_key(ranges: &KeyRanges, link: &Link, chunk_rows: u64, earlier: Vec<Chunk>) -> Self {
        // The last chunk has no upper bound.
        let after = earlier.last().map_or(Some(None), |chunk| chunk.upper_bound.clone().map(Some));
        let rest = after.map_or(Rest::Nothing, |after| Rest::Keys { ranges: ranges.clone(), link: link.fork(), after });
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
        Self { waiting, next_number, chunk_rows, rest: Rest::Nothing }
    }

    pub async fn next(&mut self, context: &Context) -> Result<Option<Work>> {
        if self.waiting.is_empty() {
            self.cut_range(context).await?;
        }
        if let Some(chunk) = self.waiting.pop_front() {
            return Ok(Some(Work { chunk, items: Vec::new(), first_row: 0 }));
        }
        context.stop.or(self.cut_stream()).await
    }

    /// Returns once any reader has let go of its connection.
    pub async fn close(&mut self) {
        if let Rest::Stream { queue, .. } = std::mem::replace(&mut self.rest, Rest::Nothing) {
            queue.close().await;
        }
    }

    async fn cut_range(&mut self, context: &Context) -> Result<()> {
        let Rest::Keys { ranges, link, after } = &mut self.rest else { return Ok(()) };
        let through = retry::retrying(context, || next_bound(ranges, link, after.as_deref(), self.chunk_rows)).await?;
        let range = (ranges.range(after.as_deref(), through.as_deref()), through.clone());
        let null_keys = ranges.null_keys().filter(|_| through.is_none()).map(|predicate| (predicate, None));
        match through {
            Some(bound) => *after = Some(bound),
            None => self.rest = Rest::Nothing,
        }
        self.record(std::iter::once(range).chain(null_keys), context)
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
        let (mut items, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < self.chunk_rows && bytes < STREAM_CHUNK_BYTES {
            let item = match leftover.pop_front() {
                Some(item) => Some(item),
                None => queue.next().await?,
            };
            let room = (self.chunk_rows - rows) as usize;
            match item {
                None => break,
                Some(Item::Rows(batch)) if batch.len() > room => {
                    batch.split(room).into_iter().rev().for_each(|piece| leftover.push_front(Item::Rows(piece)));
                }
                Some(item) => {
                    rows += if let Item::Rows(batch) = &item { batch.len() as u64 } else { 1 };
                    bytes += item.size();
                    items.push(item);
                }
            }
        }
        let (chunk, first_row) = (Chunk { number: self.next_number, ..Chunk::default() }, *rows_cut);
        *rows_cut += rows;
        self.next_number += 1;
        Ok((rows > 0).then_some(Work { chunk, items, first_row }))
    }
}

/// The key `rows` matching rows above `after`, or `None` if fewer are left.
pub async fn next_bound(
    ranges: &KeyRanges,
    link: &Arc<Link>,
    after: Option<&[String]>,
    rows: u64,
) -> Result<Option<Vec<String>>> {
    let (_, keys) = link.main().await?.query(&ranges.bound_query(after, rows), &ReadOptions::default()).await?;
    if keys.is_empty() {
        return Ok(None);
    }
    let bound = ranges.bound(link, &keys, 0).map_err(|error| link.with_link_name(error))?;
    if after == Some(&bound) {
        let error = Error::failed(format_args!("the server does not order ({}) as it compares them", ranges.names()));
        return Err(link.with_link_name(error.with_hint("choose other columns with split_by")));
    }
    Ok(Some(bound))
}
