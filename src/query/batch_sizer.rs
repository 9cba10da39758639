//! Keeps batches small in bytes. DataFusion's operators gather a fixed number of rows, however wide those are, and no
//! catalog says how wide they will be. So a query that meets wide rows starts again, with fewer rows in a batch.

use std::sync::{Arc, Mutex};

use futures::StreamExt;

use super::errors::out_of_memory;
use super::memory::is_process_nearly_full;
use super::stream_table::Batches;
use crate::error::Error;
use crate::sync::lock;

const MAX_BATCH_BYTES: usize = 8 << 20;
const WANTED_BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct BatchSizer(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The rows in a batch, for as long as the query can still start again.
    batch_rows: Option<usize>,
    fewer_rows: Option<usize>,
}

impl BatchSizer {
    pub fn start_run(&self, batch_rows: usize) {
        *lock(&self.0) = State { batch_rows: Some(batch_rows), fewer_rows: None };
    }

    /// Call it before anything leaves the query that must not leave it twice. Returns false if a scan has given up.
    pub fn forbid_restart(&self) -> bool {
        let mut state = lock(&self.0);
        state.batch_rows = None;
        state.fewer_rows.is_none()
    }

    /// After a failed run: the rows for a batch of the next run, if wide rows were the cause.
    pub fn fewer_rows(&self) -> Option<usize> {
        lock(&self.0).fewer_rows
    }

    pub fn watch(&self, batches: Batches) -> Batches {
        let state = self.0.clone();
        let mut rows = 0;
        let mut bytes = 0;
        let checked = batches.map(move |batch| {
            let batch = batch?;
            rows += batch.num_rows();
            bytes += batch.get_array_memory_size();
            let mut state = lock(&state);
            if bytes > MAX_BATCH_BYTES {
                let fewer_rows = (WANTED_BATCH_BYTES / (bytes / rows.max(1))).max(1);
                if state.batch_rows.is_some_and(|batch_rows| rows <= batch_rows && fewer_rows < batch_rows) {
                    state.fewer_rows = Some(fewer_rows);
                    return Err(Error::failed("the rows are too wide for a batch").into());
                }
                if is_process_nearly_full() {
                    return Err(out_of_memory().with_hint("select fewer or smaller columns").into());
                }
                (rows, bytes) = (0, 0);
            }
            Ok(batch)
        });
        checked.boxed()
    }
}
