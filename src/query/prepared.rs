//! Planning a query, and running it.

use std::sync::{Arc, Mutex, MutexGuard};

use datafusion::common::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::sql::parser::Statement;
use futures::StreamExt;
use sqlparser::ast;
use tokio::runtime::Handle;

use super::file::PlainQuery;
use super::functions::Zone;
use super::link::{MAX_SENT_KEYS, Readers, push_subplans};
use super::tables::Tables;
use super::{Context, cte_limit, explain, lineage, parse, rewrite, session};
use crate::connector::RowSink;
use crate::error::{Error, Result};
use crate::mapping;
use crate::sync::lock;
use crate::syntax::{Fragment, TableName};
use crate::value::Column;

/// A planned query. Planning reads catalogs, and no rows.
pub struct Query {
    columns: Vec<Column>,
    planner: PhysicalPlanner,
    readers: Arc<Readers>,
    operators: Mutex<Operators>,
}

/// Operators hold the state of one run, so another run needs new ones.
#[derive(Clone)]
struct Operators {
    root: Arc<dyn ExecutionPlan>,
    have_run: bool,
}

struct PhysicalPlanner {
    state: SessionState,
    plan: LogicalPlan,
    has_memory_limit: bool,
}

impl Query {
    pub async fn prepare(query: &Fragment, context: &Context) -> Result<Self> {
        Self::plan(&query.render_for_engine()?, query.tables(), Vec::new(), context).await
    }

    /// `constants` are functions that stand for values which a server has already worked out.
    pub(super) async fn plan(
        sql: &str,
        tables: &[TableName],
        constants: Vec<ScalarUDF>,
        context: &Context,
    ) -> Result<Self> {
        let mut tree = parse::query(sql)?;
        let zone = Zone::of(&context.clock);
        let readers = Arc::new(Readers::for_query(sql, context));
        let files = rewrite::file_calls(&mut tree)?;
        let limit = PlainQuery::of(&tree).and_then(|plain| plain.limit);
        let mut tables = Tables::open(tables, context, &zone, &readers).await?;
        tables.open_files(files, limit, &zone, &readers).await?;
        let spellings = rewrite::rewrite(&mut tree, &tables.case_sensitive_names);
        cte_limit::check(&mut tree)?;
        let state = session::start(context, &zone, tables.catalogs.clone(), constants)?;
        let pushdown = context.pushdown;
        let has_memory_limit = context.memory_limit.is_some();
        // Planning can compute for long without a pause. On a thread of its own, a stop need not wait for it.
        let planning = tokio::task::spawn_blocking(move || {
            Handle::current().block_on(async {
                let statement = Statement::Statement(Box::new(ast::Statement::Query(tree)));
                let written = state.statement_to_plan(statement).await?;
                let typed = state.analyzer().execute_and_check(written, state.config_options(), |_, _| {})?;
                let columns = lineage::result_columns(&typed, &tables, &spellings)?;
                let mut plan = state.optimizer().optimize(typed, &state, |_, _| {})?;
                if pushdown {
                    plan = push_subplans(plan)?;
                }
                let planner = PhysicalPlanner { state, plan, has_memory_limit };
                let operators = Mutex::new(Operators { root: planner.operators().await?, have_run: false });
                Ok::<_, Error>(Self { columns, planner, readers, operators })
            })
        });
        planning.await.map_err(Error::failed)?
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// One line for each operator, indented, with the SQL that each server gets. After [`Query::run`], also each
    /// operator's rows and time.
    pub fn explain(&self) -> Vec<String> {
        let operators = self.operators();
        explain::lines(operators.root.as_ref(), operators.have_run)
    }

    /// Streams the rows. Like a connection's `read`, it does not call [`RowSink::begin`].
    pub async fn run(&self, out: &mut dyn RowSink) -> Result<()> {
        let Operators { root, have_run } = self.operators().clone();
        let operators = if have_run { self.planner.operators().await? } else { root };
        let may_overflow_hash_table = self.planner.has_memory_limit && hash_joins(operators.as_ref()).next().is_some();
        let mut any_rows = false;
        let mut outcome = self.stream_rows(operators, out, &mut any_rows).await;
        // Stale statistics can promise a small hash table. If no row has gone out, retry with joins that can spill.
        if may_overflow_hash_table && !any_rows && outcome.as_ref().is_err_and(is_out_of_memory) {
            outcome = self.stream_rows(self.planner.spilling_operators().await?, out, &mut any_rows).await;
        }
        self.readers.finish().await;
        self.readers.report(out).await?;
        Ok(outcome?)
    }

    async fn stream_rows(
        &self,
        operators: Arc<dyn ExecutionPlan>,
        out: &mut dyn RowSink,
        any_rows: &mut bool,
    ) -> Result<(), DataFusionError> {
        *self.operators() = Operators { root: operators.clone(), have_run: true };
        let mut stream = execute_stream(operators, self.planner.state.task_ctx())?;
        loop {
            let next = tokio::select! {
                next = stream.next() => next,
                () = self.readers.noticed() => {
                    self.readers.report(out).await?;
                    continue;
                }
            };
            // Bad records are reported first, so that no result is shown that silently leaves one out.
            self.readers.report(out).await?;
            let Some(rows) = next else { return Ok(()) };
            for batch in mapping::from_arrow(rows?.columns(), &self.columns)? {
                *any_rows = true;
                out.rows(batch).await?;
            }
        }
    }

    fn operators(&self) -> MutexGuard<'_, Operators> {
        lock(&self.operators)
    }
}

impl PhysicalPlanner {
    /// A hash join cannot spill, so under a limit it is kept only for a few rows, whose keys it can send.
    async fn operators(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let operators = self.state.query_planner().create_physical_plan(&self.plan, &self.state).await?;
        if !self.has_memory_limit || hash_joins(operators.as_ref()).all(builds_few_rows) {
            return Ok(operators);
        }
        self.spilling_operators().await
    }

    async fn spilling_operators(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let state = session::with_merge_joins(&self.state);
        Ok(state.query_planner().create_physical_plan(&self.plan, &state).await?)
    }
}

fn hash_joins(root: &dyn ExecutionPlan) -> impl Iterator<Item = &HashJoinExec> {
    let mut pending = vec![root];
    let operators = std::iter::from_fn(move || {
        let operator = pending.pop()?;
        pending.extend(operator.children().into_iter().map(Arc::as_ref));
        Some(operator)
    });
    operators.filter_map(|operator| operator.downcast_ref::<HashJoinExec>())
}

fn builds_few_rows(join: &HashJoinExec) -> bool {
    let statistics = StatisticsContext::new().compute(join.left().as_ref(), &StatisticsArgs::new());
    statistics.is_ok_and(|statistics| statistics.num_rows.get_value().is_some_and(|rows| *rows <= MAX_SENT_KEYS))
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}
