//! Finds the keys of the rows that match, in key order and without a lock, some chunks ahead.

use async_trait::async_trait;

use crate::connector::{Read, RowSink};
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::retry::retrying;
use crate::exec::throttle::Throttle;
use crate::plan::KeySearch;
use crate::value::Batch;

/// A server that finds the rows through another index sorts all that are left each time, so it is asked seldom.
const CHUNKS_AHEAD: usize = 16;
pub const MAX_KEYS: usize = 200_000;
const MAX_BYTES: usize = 8 << 20;
const MAX_UNSORTED_BYTES: usize = 4 * MAX_BYTES;

pub struct KeyScan<'a> {
    search: &'a KeySearch,
    page: Batch,
    /// How many of the page's keys are dealt with.
    done: usize,
    /// The literals of the key at which the page ends.
    through: Option<Vec<String>>,
    is_last_page: bool,
}

/// Keeps as many of the first keys as fit.
struct Page {
    keys: Batch,
    max_bytes: usize,
    is_cut: bool,
}

impl<'a> KeyScan<'a> {
    /// `after` has the literals of a key, if the scan does not start at the first.
    pub fn starting_after(search: &'a KeySearch, after: Option<Vec<String>>) -> Self {
        Self { search, page: Batch::default(), done: 0, through: after, is_last_page: false }
    }

    /// Returns about `count` keys, and a bound for [`Self::starting_after`] that lies after just these. The bound is
    /// empty if it lies after every key.
    pub async fn take(
        &mut self,
        count: usize,
        throttle: &Throttle,
        context: &Context,
    ) -> Result<Option<(Batch, Vec<String>)>> {
        let count = count.min(MAX_KEYS);
        if !self.search.ranges.may_sort_by_prefix() {
            let keys = self.peek(count, throttle, context).await?;
            self.advance(keys.len());
            let bound = keys.len().checked_sub(1).map(|last| self.search.ranges.bound(&keys, last)).transpose()?;
            return Ok(bound.map(|bound| (keys, bound)));
        }
        // Such a page is in no sure order, so only its end is a bound.
        let keys = self.take_page(count, throttle, context).await?;
        Ok((!keys.is_empty()).then(|| (keys, self.through.clone().unwrap_or_default())))
    }

    /// Returns the next keys, at most `count`. There are none once every key is dealt with.
    pub async fn peek(&mut self, count: usize, throttle: &Throttle, context: &Context) -> Result<Batch> {
        while self.done == self.page.len() && !self.is_last_page {
            throttle.within_runtime(self.next_page(count.saturating_mul(CHUNKS_AHEAD).min(MAX_KEYS), context)).await?;
        }
        Ok(self.page.select_rows((self.done..self.page.len()).take(count)))
    }

    /// Returns about `count` keys, or as many as memory allows. Use it without [`Self::peek`].
    pub async fn take_page(&mut self, count: usize, throttle: &Throttle, context: &Context) -> Result<Batch> {
        while self.page.is_empty() && !self.is_last_page {
            throttle.within_runtime(self.next_page(count, context)).await?;
        }
        Ok(std::mem::take(&mut self.page))
    }

    pub fn advance(&mut self, count: usize) {
        self.done += count;
    }

    async fn next_page(&mut self, count: usize, context: &Context) -> Result<()> {
        let ranges = &self.search.ranges;
        let after = self.through.take();
        let mut page = self.fetch(&self.search.next_keys(after.as_deref(), count), MAX_BYTES, context).await?;
        self.is_last_page = !page.is_cut && page.keys.len() < count;
        if self.is_last_page {
            context.meter.start(Some(context.meter.committed().rows_read + page.keys.len() as u64));
        } else {
            let through = ranges.next_bound(after.as_deref(), &page.keys, page.keys.len() - 1)?;
            // The next page starts after this key, so this one needs every key below it, however the server sorts.
            if ranges.may_sort_by_prefix() {
                page = self
                    .fetch(&self.search.keys_between(after.as_deref(), &through), MAX_UNSORTED_BYTES, context)
                    .await?;
                if page.is_cut {
                    return Err(ranges.inconsistent_order());
                }
            }
            self.through = Some(through);
        }
        self.page = page.keys;
        self.done = 0;
        Ok(())
    }

    async fn fetch(&self, read: &Read, max_bytes: usize, context: &Context) -> Result<Page> {
        let fetch = || async {
            let mut page = Page { keys: Batch::new(read.columns.len()), max_bytes, is_cut: false };
            self.search.link.main().await?.read(read, &mut page).await?;
            Ok(page)
        };
        retrying(context, fetch).await
    }
}

#[async_trait]
impl RowSink for Page {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.is_cut |= self.keys.size() > self.max_bytes;
        if !self.is_cut {
            for row in 0..batch.len() {
                self.keys.push_row(batch.row(row));
            }
        }
        Ok(())
    }
}
