//! Finds the keys of the rows that match, in key order and without a lock, some chunks ahead.

use async_trait::async_trait;

use crate::connector::{Read, RowSink};
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::retry::retrying;
use crate::exec::throttle::Throttle;
use crate::plan::Archive;
use crate::value::Batch;

/// A server that finds the rows through another index sorts all that are left each time, so it is asked seldom.
const CHUNKS_AHEAD: usize = 16;
const MAX_KEYS: usize = 200_000;
const MAX_BYTES: usize = 8 << 20;
const MAX_UNSORTED_BYTES: usize = 4 * MAX_BYTES;

pub struct KeyScan<'a> {
    plan: &'a Archive,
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
    pub fn new(plan: &'a Archive) -> Self {
        Self { plan, page: Batch::default(), done: 0, through: None, is_last_page: false }
    }

    /// Returns the next keys, at most `count`. There are none once every key is dealt with.
    pub async fn peek(&mut self, count: usize, throttle: &Throttle, context: &Context) -> Result<Batch> {
        while self.done == self.page.len() && !self.is_last_page {
            throttle.within_runtime(self.next_page(count.saturating_mul(CHUNKS_AHEAD).min(MAX_KEYS), context)).await?;
        }
        Ok(self.page.select_rows((self.done..self.page.len()).take(count)))
    }

    pub fn advance(&mut self, count: usize) {
        self.done += count;
    }

    async fn next_page(&mut self, count: usize, context: &Context) -> Result<()> {
        let ranges = &self.plan.ranges;
        let after = self.through.take();
        let mut page = self.fetch(&self.plan.next_keys(after.as_deref(), count), MAX_BYTES, context).await?;
        self.is_last_page = !page.is_cut && page.keys.len() < count;
        if self.is_last_page {
            context.meter.start(Some(context.meter.committed().rows_read + page.keys.len() as u64));
        } else {
            let through = ranges.next_bound(after.as_deref(), &page.keys, page.keys.len() - 1)?;
            // The next page starts after this key, so this one needs every key below it, however the server sorts.
            if ranges.may_sort_by_prefix() {
                page = self
                    .fetch(&self.plan.keys_between(after.as_deref(), &through), MAX_UNSORTED_BYTES, context)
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
            self.plan.source.link.main().await?.read(read, &mut page).await?;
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
