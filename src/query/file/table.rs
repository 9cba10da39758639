//! A file as a DataFusion table, and the operator that reads it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream;

use crate::files::{FileReader, FileSource, ReadEvent};
use crate::mapping::{self, Packer};
use crate::query::functions::Zone;
use crate::query::link::Readers;

#[derive(Clone)]
pub struct FileTable {
    source: Arc<FileSource>,
    schema: SchemaRef,
    readers: Arc<Readers>,
}

#[derive(Debug)]
struct FileScan {
    table: FileTable,
    projection: Vec<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

struct ScanState {
    reader: FileReader,
    packer: Packer,
    readers: Arc<Readers>,
    metrics: BaselineMetrics,
}

impl FileTable {
    pub fn new(source: Arc<FileSource>, zone: &Zone, readers: &Arc<Readers>) -> Self {
        Self { schema: mapping::schema(&source.columns, &zone.name), source, readers: readers.clone() }
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.map_or_else(|| (0..self.source.columns.len()).collect(), <[usize]>::to_vec);
        let schema = EquivalenceProperties::new(Arc::new(self.schema.project(&projection)?));
        let properties = PlanProperties::new(
            schema,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(FileScan {
            table: self.clone(),
            projection,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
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

impl DisplayAs for FileScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.source.describe(&self.projection))
    }
}

impl ExecutionPlan for FileScan {
    fn name(&self) -> &str {
        "Read"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let FileTable { source, readers, .. } = &self.table;
        let columns: Vec<_> = self.projection.iter().map(|at| source.columns[*at].clone()).collect();
        let state = ScanState {
            packer: Packer::new(&columns, self.schema())?,
            // Rows that are only counted still need a column.
            reader: source.read(if columns.is_empty() { vec![0] } else { self.projection.clone() }),
            readers: readers.clone(),
            metrics: BaselineMetrics::new(&self.metrics, 0),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::try_unfold(state, ScanState::next))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// A join with a small file builds on the file, and sends its keys to the other side's server.
    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = usize::try_from(self.table.source.estimated_rows).unwrap_or(usize::MAX);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows.max(1)))))
    }
}
