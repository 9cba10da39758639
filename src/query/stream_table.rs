//! A DataFusion table whose rows come as one stream: a file, a link's own query, or the rows that a statement locked.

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
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::BoxStream;

use super::functions::Zone;
use super::link::{Comparison, Readers};
use crate::mapping::{self, Packer};
use crate::value::Column;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What one scan asks for.
#[derive(Debug)]
pub struct Wanted {
    pub columns: Vec<usize>,
    /// Rows that fail one of these may be left out. The engine checks the others.
    pub comparisons: Vec<Comparison>,
}

pub trait RowStream: Send + Sync {
    fn columns(&self) -> &[Column];

    /// A join builds on its smaller side, and sends its keys to the other side's server.
    fn estimated_rows(&self) -> usize;

    /// One line of a plan.
    fn describe(&self, wanted: &Wanted) -> String;

    /// `packer` is for the wanted columns.
    fn start(&self, wanted: &Wanted, packer: Packer, metrics: BaselineMetrics) -> Batches;
}

#[derive(Clone)]
pub struct StreamTable {
    rows: Arc<dyn RowStream>,
    schema: SchemaRef,
    readers: Arc<Readers>,
}

#[derive(Debug)]
struct StreamScan {
    table: StreamTable,
    wanted: Wanted,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StreamTable {
    pub fn new(rows: Arc<dyn RowStream>, zone: &Zone, readers: &Arc<Readers>) -> Self {
        Self { schema: mapping::schema(rows.columns(), &zone.name), rows, readers: readers.clone() }
    }

    fn comparison(&self, filter: &Expr) -> Option<Comparison> {
        Comparison::of(filter, &|column| self.schema.index_of(&column.name).ok()).filter(|_| self.readers.pushdown)
    }
}

impl fmt::Debug for StreamTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.fmt(f)
    }
}

#[async_trait]
impl TableProvider for StreamTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.comparison(filter) {
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let schema = EquivalenceProperties::new(Arc::new(self.schema.project(&columns)?));
        let properties = PlanProperties::new(
            schema,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let comparisons = filters.iter().filter_map(|filter| self.comparison(filter)).collect();
        Ok(Arc::new(StreamScan {
            table: self.clone(),
            wanted: Wanted { columns, comparisons },
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

impl DisplayAs for StreamScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.rows.describe(&self.wanted))
    }
}

impl ExecutionPlan for StreamScan {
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
        let StreamTable { rows, readers, .. } = &self.table;
        let columns: Vec<_> = self.wanted.columns.iter().map(|at| rows.columns()[*at].clone()).collect();
        let packer = Packer::new(&columns, self.schema())?;
        let batches = rows.start(&self.wanted, packer, BaselineMetrics::new(&self.metrics, 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), readers.sizer.watch(batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(self.table.rows.estimated_rows().max(1));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
