//! A DataFusion session with xdb's settings, functions and tables.

use std::sync::Arc;

use datafusion::catalog::CatalogProviderList;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::ScalarUDF;
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::optimizer::analyzer::Analyzer;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::prelude::SessionConfig;

use super::Context;
use super::functions::{self, CastRule, ExactPlanner, FloatRule, IntervalRule, Notify, Zone};
use super::link::MAX_SENT_KEYS;
use super::memory::{FairSharePool, default_limit};
use super::rewrite::{AGGREGATE_FORMS, SCALAR_FORMS};
use super::tables::UNNAMED;
use crate::error::Result;

/// Every partition of every sort takes a share of the limit, so more of them only spill sooner.
const PARTITIONS_UNDER_LIMIT: usize = 2;
const BATCH_ROWS_UNDER_LIMIT: usize = 1024;
const SORT_RESERVE: usize = 1 << 20;

pub fn start(
    context: &Context,
    zone: &Zone,
    catalogs: Arc<dyn CatalogProviderList>,
    constants: Vec<ScalarUDF>,
    notify: &Notify,
) -> Result<SessionState> {
    let mut runtime = RuntimeEnvBuilder::new().with_max_temp_directory_size(u64::MAX);
    if let Some(limit) = context.memory_limit.or_else(default_limit) {
        runtime = runtime.with_memory_pool(Arc::new(FairSharePool::new(usize::try_from(limit).unwrap_or(usize::MAX))));
    }
    let planner = Arc::new(ExactPlanner::new(zone));
    let mut expr_planners: Vec<Arc<dyn ExprPlanner>> = vec![planner.clone()];
    expr_planners.extend(SessionStateDefaults::default_expr_planners());
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(FloatRule));
    rules.insert(0, Arc::new(IntervalRule));
    rules.push(Arc::new(CastRule::new(zone)));
    rules.push(Arc::new(TypeCoercion::new()));
    let mut state = SessionStateBuilder::new()
        .with_config(configuration(context, zone)?)
        .with_runtime_env(runtime.build_arc()?)
        .with_catalog_list(catalogs)
        .with_scalar_functions(SessionStateDefaults::default_scalar_functions())
        .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_table_function_list(super::generate::with_generate_rows(SessionStateDefaults::default_table_functions()))
        .with_expr_planners(expr_planners)
        .with_type_planner(planner)
        .with_analyzer_rules(rules)
        .build();
    let mut functions = functions::all(&context.clock, zone, notify);
    functions.extend(constants);
    functions.push(super::generate::random_text());
    for function in functions {
        state.register_udf(Arc::new(function))?;
    }
    Ok(state)
}

/// The same session, with the one kind of join that can spill.
pub fn with_merge_joins(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    let optimizer = &mut state.config_mut().options_mut().optimizer;
    optimizer.prefer_hash_join = false;
    optimizer.repartition_joins = true;
    state
}

pub fn prefers_hash_joins(state: &SessionState) -> bool {
    state.config_options().optimizer.prefer_hash_join
}

pub fn with_batch_rows(mut state: SessionState, rows: usize) -> SessionState {
    *state.config_mut() = state.config().clone().with_batch_size(rows);
    state
}

/// The functions that a session has.
#[derive(Clone, Copy)]
pub struct Functions<'a>(pub &'a SessionState);

impl Functions<'_> {
    pub fn is_scalar(self, name: &str) -> bool {
        self.0.scalar_functions().contains_key(name)
    }

    pub fn has(self, name: &str) -> bool {
        self.is_scalar(name)
            || self.0.aggregate_functions().contains_key(name)
            || self.0.window_functions().contains_key(name)
    }

    /// Every name that a query can call, in order.
    pub fn names(self) -> Vec<String> {
        let scalars = self.0.scalar_functions().keys();
        let registered = scalars.chain(self.0.aggregate_functions().keys()).chain(self.0.window_functions().keys());
        let rewritten = SCALAR_FORMS.split_whitespace().chain(AGGREGATE_FORMS.split_whitespace());
        let names = registered.map(String::as_str).chain(rewritten).filter(|name| !name.contains(' '));
        Vec::from_iter(names.map(str::to_owned).collect::<std::collections::BTreeSet<_>>())
    }
}

fn configuration(context: &Context, zone: &Zone) -> Result<SessionConfig> {
    let mut config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        .with_default_catalog_and_schema(UNNAMED, UNNAMED);
    if context.memory_limit.is_some() {
        config = config
            .with_target_partitions(PARTITIONS_UNDER_LIMIT)
            .with_batch_size(BATCH_ROWS_UNDER_LIMIT)
            .with_sort_spill_reservation_bytes(SORT_RESERVE);
    }
    let options = config.options_mut();
    options.execution.time_zone = Some(zone.name.parse()?);
    options.sql_parser.collect_spans = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    let optimizer = &mut options.optimizer;
    // A join builds one hash table, so that its keys are known before the other side is read.
    optimizer.repartition_joins = false;
    optimizer.enable_join_dynamic_filter_pushdown = context.pushdown;
    optimizer.hash_join_inlist_pushdown_max_distinct_values = MAX_SENT_KEYS;
    optimizer.hash_join_inlist_pushdown_max_size = 1 << 20;
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::tables::Tables;

    #[test]
    fn the_manual_lists_every_function() {
        let clock = jiff::ZonedDateTime::now();
        let zone = Zone::of(&clock);
        let read_options = crate::connector::ReadOptions::default();
        let context = Context { clock, links: Default::default(), memory_limit: None, pushdown: true, read_options };
        let notify: Notify = Arc::new(|_| {});
        let state = start(&context, &zone, Tables::default().catalogs, Vec::new(), &notify).unwrap();
        let manual = include_str!("../../docs/functions.md");
        let listed = manual.split("## All functions").nth(1).unwrap().split('`').skip(1).step_by(2);
        let mut listed: Vec<_> = listed.collect();
        listed.sort_unstable();
        assert_eq!(listed.join(" "), Functions(&state).names().join(" "));
    }
}
