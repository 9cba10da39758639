//! Planning a query, and running it.

use std::sync::{Arc, Mutex, MutexGuard};

use datafusion::common::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::optimizer::analyzer::Analyzer;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::sql::parser::Statement;
use futures::StreamExt;
use sqlparser::ast;
use tokio::runtime::Handle;

use super::errors::Planning;
use super::file::PlainQuery;
use super::functions::{Notify, Zone};
use super::link::{MAX_SENT_KEYS, Readers, push_subplans};
use super::locked_rows::Slot;
use super::mentions::Mentions;
use super::rewrite::Spellings;
use super::session::Functions;
use super::tables::{Opening, Tables};
use super::{Context, cte_limit, explain, lineage, parse, rewrite, rules, session, table_call, type_errors};
use crate::connector::RowSink;
use crate::error::{Error, Result};
use crate::mapping;
use crate::sync::lock;
use crate::syntax::{Fragment, LinkQuery, TableName};
use crate::value::Column;

pub struct Request {
    pub tree: Box<ast::Query>,
    /// The text that the tree was parsed from, if its places are those of a script.
    pub written: Option<Fragment>,
    pub tables: Vec<TableName>,
    pub link_queries: Vec<LinkQuery>,
    /// Functions that stand for values which a server has already worked out.
    pub constants: Vec<ScalarUDF>,
    /// The table whose locked rows the query reads, and where they will be.
    pub locked: Option<(TableName, Slot)>,
}

impl Request {
    pub fn written(written: &Fragment, tree: Box<ast::Query>) -> Self {
        let tables = written.tables().to_vec();
        let link_queries = written.link_queries();
        Self { tree, written: Some(written.clone()), tables, link_queries, constants: Vec::new(), locked: None }
    }
}

/// A planned query. Planning reads catalogs, and no rows.
pub struct Query {
    columns: Vec<Column>,
    /// The columns that the rows of [`Request::locked`] must have.
    pub locked_columns: Vec<String>,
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
    /// The user has set a limit, which is likely to be near.
    has_memory_limit: bool,
}

impl Query {
    pub async fn prepare(query: &Fragment, context: &Context) -> Result<Self> {
        Self::plan(Request::written(query, parse::query(&query.render_for_engine()?)?), context).await
    }

    pub(super) async fn plan(request: Request, context: &Context) -> Result<Self> {
        let Request { mut tree, written, tables, link_queries, constants, locked } = request;
        let zone = Zone::of(&context.clock);
        let readers = Arc::new(Readers::for_query(&tree.to_string(), context));
        let limit = PlainQuery::of(&tree).and_then(|plain| plain.limit);
        let calls = table_call::extract(&mut tree)?;
        let mentions = Mentions::of(&mut tree);
        let opening = Opening { context, zone: &zone, readers: &readers, mentions: &mentions };
        let mut tables = Tables::open(&tables, &opening).await?;
        tables.open_calls(calls, &link_queries, limit, &opening).await?;
        let locked_columns = match locked {
            Some((target, slot)) => tables.add_locked_rows(&target, slot, &opening).await?,
            None => Vec::new(),
        };
        let listener = readers.clone();
        let notify: Notify = Arc::new(move |text| listener.notice(text));
        let state = session::start(context, &zone, tables.catalogs.clone(), constants, &notify)?;
        let pushdown = context.pushdown;
        let has_memory_limit = context.memory_limit.is_some();
        // Planning can compute for long without a pause. On a thread of its own, a stop need not wait for it.
        let planning = tokio::task::spawn_blocking(move || {
            let explain = |error, calls: &[_]| type_errors::explain(error, written.as_ref(), calls, &tables, &mentions);
            let rewritten =
                rewrite::rewrite(&mut tree, &tables, Functions(&state)).map_err(|error| explain(error, &[]))?;
            rewritten.warnings.iter().for_each(|warning| readers.notice(warning));
            cte_limit::check(&mut tree)?;
            let planning = logical_plan(*tree, &state, &tables, &rewritten.spellings, &zone);
            let (columns, mut plan) =
                Handle::current().block_on(planning).map_err(|error| explain(error, &rewritten.calls))?;
            if pushdown {
                plan = push_subplans(plan)?;
            }
            let planner = PhysicalPlanner { state, plan, has_memory_limit };
            let root = Handle::current().block_on(planner.operators(&planner.state))?;
            let operators = Mutex::new(Operators { root, have_run: false });
            Ok::<_, Error>(Self { columns, locked_columns, planner, readers, operators })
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
        let mut state = self.planner.state.clone();
        let mut operators = if have_run { self.planner.operators(&state).await? } else { root };
        let outcome = loop {
            let has_hash_table = hash_joins(operators.as_ref()).next().is_some() && session::prefers_hash_joins(&state);
            let mut any_rows = false;
            self.readers.sizer.start_run(state.config().batch_size());
            let outcome = self.stream_rows(operators, &state, out, &mut any_rows).await;
            // While no row has gone out, the query can start again in a way that needs less memory.
            state = match (&outcome, self.readers.sizer.fewer_rows()) {
                (Err(_), Some(rows)) if !any_rows => session::with_batch_rows(state, rows),
                // Stale statistics can promise a small hash table.
                (Err(error), _) if !any_rows && has_hash_table && is_out_of_memory(error) => {
                    session::with_merge_joins(&state)
                }
                _ => break outcome,
            };
            operators = self.planner.operators(&state).await?;
        };
        self.readers.finish().await;
        self.readers.report(out).await?;
        Ok(outcome?)
    }

    async fn stream_rows(
        &self,
        operators: Arc<dyn ExecutionPlan>,
        state: &SessionState,
        out: &mut dyn RowSink,
        any_rows: &mut bool,
    ) -> Result<(), DataFusionError> {
        *self.operators() = Operators { root: operators.clone(), have_run: true };
        let mut stream = execute_stream(operators, state.task_ctx())?;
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
                // A scan may just have given up, and then the run has to start again before any row goes out.
                if !*any_rows && !self.readers.sizer.forbid_restart() {
                    return Err(Error::failed("the rows are too wide for a batch").into());
                }
                *any_rows = true;
                out.rows(batch).await?;
            }
        }
    }

    fn operators(&self) -> MutexGuard<'_, Operators> {
        lock(&self.operators)
    }
}

/// Returns the columns of the result too, which are found before the plan loses track of their sources.
async fn logical_plan(
    tree: ast::Query,
    state: &SessionState,
    tables: &Tables,
    spellings: &Spellings,
    zone: &Zone,
) -> Planning<(Vec<Column>, LogicalPlan)> {
    let statement = Statement::Statement(Box::new(ast::Statement::Query(Box::new(tree))));
    let mut plan = rules::follow_source_types(state.statement_to_plan(statement).await?, tables, zone)?;
    for rule in &state.analyzer().rules {
        plan = rule.analyze(plan, state.config_options())?;
    }
    let columns = lineage::result_columns(&plan, tables, spellings)?;
    let plan = rules::join_subqueries(rules::count_repeats(plan)?)?;
    let coercion = Analyzer::with_rules(vec![Arc::new(TypeCoercion::new())]);
    let plan = coercion.execute_and_check(plan, state.config_options(), |_, _| {})?;
    Ok((columns, state.optimizer().optimize(plan, state, |_, _| {})?))
}

impl PhysicalPlanner {
    /// A hash join cannot spill, so under a limit it is kept only for a few rows, whose keys it can send.
    async fn operators(&self, state: &SessionState) -> Result<Arc<dyn ExecutionPlan>> {
        let operators = state.query_planner().create_physical_plan(&self.plan, state).await?;
        if !self.has_memory_limit || hash_joins(operators.as_ref()).all(builds_few_rows) {
            return Ok(operators);
        }
        let state = session::with_merge_joins(state);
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
