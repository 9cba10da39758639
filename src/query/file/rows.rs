//! A file's rows, for the engine.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{StreamExt, stream};

use crate::files::{Bound, FileReader, FileSource, ReadEvent};
use crate::mapping::Packer;
use crate::query::link::{Comparison, Readers};
use crate::query::stream_table::{Batches, RowStream, Wanted};
use crate::value::Column;

pub struct FileRows {
    pub source: Arc<FileSource>,
    /// The source's columns that the query can see.
    pub visible: Vec<usize>,
    pub columns: Vec<Column>,
    pub readers: Arc<Readers>,
}

struct ScanState {
    reader: FileReader,
    packer: Packer,
    readers: Arc<Readers>,
    metrics: BaselineMetrics,
}

impl FileRows {
    fn positions(&self, wanted: &Wanted) -> Vec<usize> {
        wanted.columns.iter().map(|at| self.visible[*at]).collect()
    }

    fn bounds(&self, wanted: &Wanted) -> Vec<Bound> {
        let bound = |Comparison { column, operator, values }: &Comparison| {
            let allowed: &[Ordering] = match operator {
                Operator::Eq => &[Ordering::Equal],
                Operator::Lt => &[Ordering::Less],
                Operator::LtEq => &[Ordering::Less, Ordering::Equal],
                Operator::Gt => &[Ordering::Greater],
                Operator::GtEq => &[Ordering::Greater, Ordering::Equal],
                _ => return None,
            };
            Some(Bound { column: self.visible[*column], allowed, values: values.clone() })
        };
        wanted.comparisons.iter().filter_map(bound).collect()
    }
}

impl RowStream for FileRows {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn estimated_rows(&self) -> usize {
        usize::try_from(self.source.estimated_rows).unwrap_or(usize::MAX)
    }

    fn describe(&self, wanted: &Wanted) -> String {
        self.source.describe(&self.positions(wanted), &self.bounds(wanted))
    }

    fn start(&self, wanted: &Wanted, packer: Packer, metrics: BaselineMetrics) -> Batches {
        // Rows that are only counted still need a column.
        let columns = if wanted.columns.is_empty() { vec![0] } else { self.positions(wanted) };
        let reader = self.source.read(columns, self.bounds(wanted));
        stream::try_unfold(ScanState { reader, packer, readers: self.readers.clone(), metrics }, ScanState::next)
            .boxed()
    }
}

impl ScanState {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            match self.reader.next().await? {
                None => return Ok(None),
                Some(ReadEvent::Notice(text)) => self.readers.notice(&text),
                Some(ReadEvent::BadRecord(error, record)) => self.readers.bad_record(error, record).await,
                Some(ReadEvent::Rows(batch)) => {
                    self.metrics.record_output(batch.len());
                    return Ok(Some((self.packer.pack(batch)?, self)));
                }
            }
        }
    }
}
