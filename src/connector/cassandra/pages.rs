//! Fetches a query's result page by page. The server counts a page in rows, so its size follows the rows seen so far.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use scylla::response::PagingState;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::Statement;

use super::cluster::Cluster;
use super::failure::{self, Retries};
use super::statement::calls_aggregate;
use crate::error::{Error, Result};

/// The server holds a page as objects several times its size, which lengthen its garbage collections. So pages are
/// only as large as it takes to hide the round trip.
const PAGE_BYTES: RangeInclusive<usize> = 256 * 1024..=1024 * 1024;
const BYTES_PER_MICROSECOND: usize = 50;
const FIRST_ROWS: usize = 2;
const MAX_ROWS: usize = 5000;
const GROWTH: usize = 16;
/// By default the server fails a page that passes 100,000 tombstones, also those in columns that are not selected.
const PAGE_TOMBSTONES: usize = 50_000;

pub struct Pages<'a> {
    cluster: &'a Cluster,
    statement: Statement,
    /// This is `None` after the last page.
    position: Option<PagingState>,
    page_rows: usize,
    /// This is lowered when a page fails, and rises slowly afterwards.
    max_rows: usize,
}

impl<'a> Pages<'a> {
    /// The statement must be safe to repeat.
    pub fn new(cluster: &'a Cluster, statement: Statement) -> Self {
        // The server also reads an aggregate's input in pages of the size asked for, so small ones would make it slow.
        let page_rows = if calls_aggregate(&statement.contents) { MAX_ROWS } else { FIRST_ROWS };
        Self { page_rows, ..Self::of_small_rows(cluster, statement) }
    }

    pub fn of_small_rows(cluster: &'a Cluster, statement: Statement) -> Self {
        Self { cluster, statement, position: Some(PagingState::start()), page_rows: MAX_ROWS, max_rows: MAX_ROWS }
    }

    /// A page that times out or has too many tombstones is asked for again from the same place, in a smaller size.
    pub async fn next(&mut self) -> Result<Option<QueryRowsResult>> {
        let Some(position) = self.position.clone() else { return Ok(None) };
        let mut retries = Retries::default();
        let mut has_awaited_schema = false;
        let started = Instant::now();
        let (result, progress) = loop {
            let statement = self.statement.clone().with_page_size(self.page_rows as i32);
            match self.cluster.query_page(statement, position.clone()).await {
                Ok(answer) => break answer,
                Err(error) if !has_awaited_schema && failure::is_unknown_name(&error) => {
                    has_awaited_schema = true;
                    if !self.cluster.await_schema().await {
                        return Err(failure::of_request(error));
                    }
                }
                Err(error) if failure::hit_tombstone_limit(&error) && self.page_rows > 1 => {}
                Err(error) => retries.pause(failure::of_request(error)).await?,
            }
            self.page_rows = self.page_rows.div_ceil(2);
            self.max_rows = self.page_rows;
        };
        self.cluster.fastest_page_micros.fetch_min(started.elapsed().as_micros() as usize, Relaxed);
        self.position = match progress.into_paging_control_flow() {
            ControlFlow::Continue(position) => Some(position),
            ControlFlow::Break(()) => None,
        };
        if !result.is_rows() {
            return Ok(None);
        }
        let page = result.into_rows_result().map_err(Error::failed)?;
        self.resize_after(&page);
        Ok(Some(page))
    }

    fn resize_after(&mut self, page: &QueryRowsResult) {
        let Some(row_bytes) = page.rows_bytes_size().checked_div(page.rows_num()) else { return };
        self.max_rows = MAX_ROWS.min(self.max_rows + self.max_rows.div_ceil(16));
        let tombstones = page.warnings().filter_map(tombstones_in).max().unwrap_or(0);
        let by_tombstones = page.rows_num().saturating_mul(PAGE_TOMBSTONES) / tombstones.max(1);
        let by_bytes = self.page_bytes() / row_bytes.max(1);
        self.page_rows = by_bytes.min(by_tombstones).clamp(1, self.max_rows.min(self.page_rows * GROWTH));
    }

    fn page_bytes(&self) -> usize {
        let in_a_round_trip = self.cluster.fastest_page_micros.load(Relaxed).saturating_mul(BYTES_PER_MICROSECOND);
        in_a_round_trip.clamp(*PAGE_BYTES.start(), *PAGE_BYTES.end())
    }
}

/// Reads the warning "Read 512 live rows and 14848 tombstone cells for query …". It comes only if the node that answers
/// is itself a replica.
fn tombstones_in(warning: &str) -> Option<usize> {
    warning.split_once(" tombstone cells")?.0.rsplit(' ').next()?.parse().ok()
}
