//! Finds the keys of the rows that match, in key order and without a lock, some chunks ahead.

use async_trait::async_trait;

use crate::connector::RowSink;
use crate::error::{Error, Result};
use crate::exec::Job;
use crate::exec::pace::Pace;
use crate::exec::retry::retrying;
use crate::plan::Archive;
use crate::value::Batch;

/// A server that finds the rows through another index sorts all that are left each time, so it is asked seldom.
const CHUNKS_AHEAD: usize = 16;
const MOST_KEYS: usize = 200_000;
const MOST_BYTES: usize = 8 << 20;

pub struct Scan<'a> {
    plan: &'a Archive,
    page: Batch,
    /// How many of the page's keys are dealt with.
    done: usize,
    /// The literals of the last key that was dealt with.
    after: Option<Vec<String>>,
    is_last_page: bool,
}

/// Keeps as many of the first keys as fit.
struct Page {
    keys: Batch,
    is_cut: bool,
}

impl<'a> Scan<'a> {
    pub fn new(plan: &'a Archive) -> Self {
        Self { plan, page: Batch::default(), done: 0, after: None, is_last_page: false }
    }

    /// The next keys, at most `count`. Empty once every key is dealt with.
    pub async fn peek(&mut self, count: usize, pace: &Pace, job: &Job) -> Result<Batch> {
        if self.done == self.page.len() && !self.is_last_page {
            pace.within_runtime(self.turn_page(count.saturating_mul(CHUNKS_AHEAD).min(MOST_KEYS), job)).await?;
        }
        Ok(self.page.select_rows((self.done..self.page.len()).take(count)))
    }

    pub fn advance(&mut self, count: usize) {
        self.done += count;
    }

    async fn turn_page(&mut self, count: usize, job: &Job) -> Result<()> {
        let (ranges, link) = (&self.plan.ranges, &self.plan.source.link);
        if let Some(last) = self.page.len().checked_sub(1) {
            let bound = ranges.bound(link, &self.page, last).map_err(|error| link.blame(error))?;
            if self.after.replace(bound.clone()) == Some(bound) {
                let names = ranges.names();
                return Err(
                    link.blame(Error::failed(format_args!("the server does not order ({names}) as it compares them")))
                );
            }
        }
        let read = self.plan.next_keys(self.after.as_deref(), count);
        let fetch = || async {
            let mut page = Page { keys: Batch::new(read.columns.len()), is_cut: false };
            link.main().await?.read(&read, &mut page).await?;
            Ok(page)
        };
        let Page { keys, is_cut } = retrying(job, fetch).await?;
        (self.is_last_page, self.page, self.done) = (!is_cut && keys.len() < count, keys, 0);
        if self.is_last_page {
            job.meter.start(Some(job.meter.committed().rows_read + self.page.len() as u64));
        }
        Ok(())
    }
}

#[async_trait]
impl RowSink for Page {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.is_cut |= self.keys.size() > MOST_BYTES;
        if !self.is_cut {
            (0..batch.len()).for_each(|row| self.keys.push_row(batch.row(row)));
        }
        Ok(())
    }
}
