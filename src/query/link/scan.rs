//! The operator that reads from a link. It writes its SQL only when its first row is wanted, because by then a join
//! above it knows the keys that can match.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::comparison::Comparison;
use super::reader::Work;
use super::selection::Selection;
use super::{LinkTable, partition};
use crate::mapping::Packer;
use crate::value::Column;

const SHOWN_CHARS: usize = 2000;
const SHOWN_STATEMENTS: usize = 3;

#[derive(Clone, Debug)]
pub struct LinkScan {
    source: LinkTable,
    projection: Vec<usize>,
    /// Those of the query's own filters, for a server that finds rows only by key.
    comparisons: Vec<Comparison>,
    join_filters: Vec<Arc<dyn PhysicalExpr>>,
    sent: Arc<OnceLock<Work>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl LinkScan {
    pub fn new(source: LinkTable, projection: Vec<usize>, comparisons: Vec<Comparison>) -> Result<Self> {
        let schema = EquivalenceProperties::new(Arc::new(source.schema.project(&projection)?));
        let properties = PlanProperties::new(
            schema,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            source,
            projection,
            comparisons,
            join_filters: Vec::new(),
            sent: Arc::default(),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// A range is worth sending only where an index leads to it.
    fn join_keys(&self) -> Vec<Comparison> {
        let current = self
            .join_filters
            .iter()
            .filter_map(|filter| filter.downcast_ref::<DynamicFilterPhysicalExpr>()?.current().ok());
        let in_table = |key: Comparison| {
            let column = *self.projection.get(key.column)?;
            (key.operator == Operator::Eq || self.source.all.outputs.get(column)?.is_indexed)
                .then_some(Comparison { column, ..key })
        };
        current.flat_map(|filter| Comparison::of_join(&filter)).filter_map(in_table).collect()
    }

    fn work(&self, keys: Vec<Comparison>) -> Work {
        let all = &self.source.all;
        let mut selection = all.clone();
        let (Some(table), false) = (&self.source.table, all.takes_any_filter()) else {
            selection.conditions.extend(keys.iter().filter_map(|key| all.narrow(key)));
            selection.keep(&self.projection);
            return Work::Statements(vec![selection.sql()]);
        };
        selection.keep(if self.projection.is_empty() { &[0] } else { &self.projection });
        match partition::lookups(all, table, &[self.comparisons.clone(), keys].concat()) {
            Some(lookups) => Work::Statements(
                lookups.into_iter().map(|conditions| Selection { conditions, ..selection.clone() }.sql()).collect(),
            ),
            None if selection.limit.is_some() => Work::Statements(vec![selection.sql()]),
            None => Work::WholeTable(selection.sql(), table.clone()),
        }
    }

    fn start(&self) -> Result<SendableRecordBatchStream> {
        let work = self.work(self.join_keys());
        let _ = self.sent.set(work.clone());
        let outputs = self.projection.iter().filter_map(|column| self.source.all.outputs.get(*column));
        let columns: Vec<Column> = outputs.map(|output| output.column.clone()).collect();
        let packer = Packer::new(&columns, self.schema())?;
        let rows = self.source.readers.start(
            self.source.all.link.clone(),
            work,
            packer,
            BaselineMetrics::new(&self.metrics, 0),
        );
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), self.source.readers.sizer.watch(rows))))
    }
}

impl DisplayAs for LinkScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Read {}: ", self.source.all.link.name)?;
        match self.sent.get().cloned().unwrap_or_else(|| self.work(Vec::new())) {
            Work::WholeTable(sql, _) => write!(f, "{sql} [scans the table]")?,
            Work::Statements(all) => {
                let shown = all.iter().take(SHOWN_STATEMENTS).map(String::as_str).collect::<Vec<_>>().join("; ");
                let is_cut = all.len() > SHOWN_STATEMENTS || shown.chars().count() > SHOWN_CHARS;
                write!(f, "{shown:.SHOWN_CHARS$}{}", if is_cut { "…" } else { "" })?;
            }
        }
        if self.sent.get().is_none() && !self.join_filters.is_empty() {
            f.write_str(" [narrowed to the join's keys, if they are few]")?;
        }
        Ok(())
    }
}

impl ExecutionPlan for LinkScan {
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
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join_filters
            .iter()
            .try_fold(TreeNodeRecursion::Continue, |step, filter| step.visit_sibling(|| visit(filter)))
    }

    /// The filters stay with the operators that offered them, since a server may keep more rows than they do.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut scan = self.clone();
        let filters = offered.parent_filters.iter().map(|offer| &offer.filter);
        let takes_keys = self.source.readers.pushdown && self.source.all.limit.is_none();
        scan.join_filters
            .extend(filters.filter(|filter| takes_keys && filter.is::<DynamicFilterPhysicalExpr>()).cloned());
        Ok(FilterPushdownPropagation::all_unsupported(offered).with_updated_node(Arc::new(scan) as _))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let scan = self.clone();
        let rows = stream::once(async move { scan.start() }).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.boxed())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.source.all.rows.max(1))),
        ))
    }
}
