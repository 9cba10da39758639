//! The keys of the first table's rows that are still to be archived.

use std::collections::VecDeque;

use crate::connector::BlockFile;
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::key_scan::KeyScan;
use crate::exec::throttle::Throttle;
use crate::plan::KeySearch;
use crate::value::Batch;

pub struct RootKeys<'a> {
    scan: KeyScan<'a>,
    blocks: BlockFile,
    /// The keys of a batch that failed come before the scan's.
    before: VecDeque<usize>,
    /// Those of rows that changed come after them, so that a busy row holds up no other.
    after: VecDeque<usize>,
    /// The keys that were last taken from either list.
    current: Batch,
    has_scan_ended: bool,
}

impl<'a> RootKeys<'a> {
    pub fn new(search: &'a KeySearch) -> Self {
        Self {
            scan: KeyScan::starting_after(search, None),
            blocks: BlockFile::default(),
            before: VecDeque::new(),
            after: VecDeque::new(),
            current: Batch::default(),
            has_scan_ended: false,
        }
    }

    /// Returns no keys once there are none left.
    pub async fn peek(&mut self, count: usize, throttle: &Throttle, context: &Context) -> Result<Batch> {
        if self.current.is_empty() && self.before.is_empty() {
            let keys = self.scan.peek(count, throttle, context).await?;
            if !keys.is_empty() {
                return Ok(keys);
            }
            self.has_scan_ended = true;
            std::mem::swap(&mut self.before, &mut self.after);
        }
        while self.current.len() < count
            && let Some(block) = self.before.pop_front()
        {
            let more = self.blocks.batch(block)?;
            if self.current.is_empty() {
                self.current = more;
            } else {
                (0..more.len()).for_each(|row| self.current.push_row(more.row(row)));
            }
        }
        Ok(self.current.select_rows((0..self.current.len()).take(count)))
    }

    pub fn advance(&mut self, count: usize) {
        if self.current.is_empty() {
            self.scan.advance(count);
        } else {
            self.current = self.current.select_rows(count..self.current.len());
        }
    }

    pub fn try_again_now(&mut self, keys: &Batch) -> Result<()> {
        self.before.push_back(self.blocks.push_batch(keys)?);
        Ok(())
    }

    pub fn try_again_later(&mut self, keys: &Batch) -> Result<()> {
        if !keys.is_empty() {
            self.after.push_back(self.blocks.push_batch(keys)?);
        }
        Ok(())
    }

    /// Whether all that is left are rows that have just changed again.
    pub fn is_on_second_tries(&self) -> bool {
        self.has_scan_ended && self.current.is_empty() && self.before.is_empty() && !self.after.is_empty()
    }
}
