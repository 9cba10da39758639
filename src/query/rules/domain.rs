//! Runs a correlated subquery once, for all the values of its outer columns together.
//!
//! Those distinct values are its domain. The domain is joined in where the subquery reads its tables, and carried up
//! through each operator, which then works on the rows of each value apart. This is the general unnesting of Neumann
//! and Kemper, "Unnesting Arbitrary Queries" (2015).

use std::sync::Arc;

use datafusion::common::{Column, NullEquality, Result, ScalarValue};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, FetchType, Filter, Join, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, Operator,
    SkipType, SortExpr, SubqueryAlias, Union, Window, binary_expr, lit,
};

use super::outer_references::{Binding, bind, free_columns, lateral_query};
use super::{columns, fresh_name, numbered, project};
use crate::query::errors::unsupported;

/// The aggregates that give 0 for no rows. All others give NULL.
const COUNTS: [&str; 3] = ["count", "approx_distinct", "regr_count"];

pub struct Domain {
    /// The outer query's rows. They can be read any number of times.
    pub outer: LogicalPlan,
    pub columns: Vec<Column>,
}

fn refusal<T>(what: &str) -> Result<T> {
    Err(unsupported(format_args!("{what} in a subquery that refers to the outer query")).into())
}

fn same_values(left: Vec<Expr>, right: Vec<Expr>) -> Option<Expr> {
    let same = |(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right);
    conjunction(left.into_iter().zip(right).map(same))
}

/// Gives the expression the name of this column of the plan.
fn named_as(expr: Expr, plan: &LogicalPlan, column: usize) -> Expr {
    let (qualifier, field) = plan.schema().qualified_field(column);
    match expr {
        Expr::Column(same) if same == Column::from((qualifier, field)) => Expr::Column(same),
        other => other.unalias().alias_qualified(qualifier.cloned(), field.name()),
    }
}

impl Domain {
    /// The outer rows, each with the rows that the subquery gives for it.
    pub fn join(&self, subquery: &LogicalPlan, join_type: JoinType, condition: Option<Expr>) -> Result<LogicalPlan> {
        let inner = self.carry(subquery)?;
        let kept = [columns(&self.outer), columns(subquery)].concat();
        let same = same_values(self.columns.iter().cloned().map(Expr::Column).collect(), self.keys(&inner));
        let joined = LogicalPlanBuilder::from(self.outer.clone()).join_on(
            inner,
            join_type,
            same.into_iter().chain(condition),
        )?;
        project(joined.build()?, kept)
    }

    fn values(&self) -> Result<LogicalPlan> {
        let renamed = self.columns.iter().map(|column| Expr::Column(column.clone()).alias(fresh_name("outer")));
        LogicalPlanBuilder::from(project(self.outer.clone(), renamed.collect())?).distinct()?.build()
    }

    /// The domain's columns in a plan from [`Self::carry`].
    fn keys(&self, carried: &LogicalPlan) -> Vec<Expr> {
        let mut all = columns(carried);
        all.split_off(all.len() - self.columns.len())
    }

    fn bind(&self, expr: &Expr, operator: &LogicalPlan, keys: &[Expr]) -> Result<Expr> {
        let pairs = self.columns.iter().zip(keys.iter().filter_map(Expr::try_as_col));
        let bindings: Vec<_> =
            pairs.map(|(outer, local)| Binding { outer: outer.clone(), local: local.clone() }).collect();
        bind(expr.clone(), operator, &bindings)
    }

    fn is_used_by(&self, plan: &LogicalPlan) -> bool {
        free_columns(plan).iter().any(|column| self.columns.contains(column))
    }

    /// The plan's rows for each value of the domain: its own columns, and then the domain's.
    fn carry(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        if !self.is_used_by(plan) {
            return LogicalPlanBuilder::from(plan.clone()).cross_join(self.values()?)?.build();
        }
        match plan {
            LogicalPlan::Subquery(subquery) => self.carry(&subquery.subquery),
            // Without a limit, the order of a subquery's rows means nothing.
            LogicalPlan::Sort(sort) => self.carry(&sort.input),
            LogicalPlan::SubqueryAlias(alias) => {
                SubqueryAlias::try_new(self.carry(&alias.input)?.into(), alias.alias.clone())
                    .map(LogicalPlan::SubqueryAlias)
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                LogicalPlanBuilder::from(self.carry(input)?).distinct()?.build()
            }
            LogicalPlan::Filter(filter) => {
                let input = self.carry(&filter.input)?;
                let predicate = self.bind(&filter.predicate, plan, &self.keys(&input))?;
                Filter::try_new(predicate, input.into()).map(LogicalPlan::Filter)
            }
            LogicalPlan::Projection(projection) => self.project(plan, &projection.expr, self.carry(&projection.input)?),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.carry(input).map(Arc::new));
                let union = LogicalPlan::Union(Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?);
                let width = plan.schema().fields().len();
                let exprs = columns(&union).into_iter().enumerate();
                let exprs = exprs.map(|(at, column)| if at < width { named_as(column, plan, at) } else { column });
                project(union.clone(), exprs.collect())
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(plan, aggregate),
            LogicalPlan::Window(window) => self.window(plan, window),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Join(join) => self.inner_join(plan, join),
            LogicalPlan::Distinct(Distinct::On(_)) => refusal("DISTINCT ON"),
            LogicalPlan::Values(_) => refusal("VALUES"),
            _ => refusal("a recursive or materialized WITH query"),
        }
    }

    fn project(&self, projection: &LogicalPlan, exprs: &[Expr], input: LogicalPlan) -> Result<LogicalPlan> {
        let keys = self.keys(&input);
        let bound = |(at, expr)| Ok(named_as(self.bind(expr, projection, &keys)?, projection, at));
        let exprs = exprs.iter().enumerate().map(bound).collect::<Result<Vec<_>>>()?;
        project(input, [exprs, keys].concat())
    }

    fn aggregate(&self, plan: &LogicalPlan, aggregate: &Aggregate) -> Result<LogicalPlan> {
        if aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return refusal("ROLLUP, CUBE or GROUPING SETS");
        }
        // SQL gives such an aggregate to the outer query.
        if aggregate.aggr_expr.iter().any(|call| call.contains_outer() && !call.any_column_refs()) {
            return refusal("an aggregate of only outer columns");
        }
        let input = self.carry(&aggregate.input)?;
        let keys = self.keys(&input);
        let bound = |(at, expr)| Ok(named_as(self.bind(expr, plan, &keys)?, plan, at));
        let exprs = aggregate.group_expr.iter().chain(&aggregate.aggr_expr).enumerate().map(bound);
        let mut groups = exprs.collect::<Result<Vec<_>>>()?;
        let calls = groups.split_off(aggregate.group_expr.len());
        let grouped = LogicalPlan::Aggregate(Aggregate::try_new(input.into(), [groups, keys.clone()].concat(), calls)?);
        if !aggregate.group_expr.is_empty() {
            return project(grouped, [columns(plan), keys].concat());
        }
        // Without GROUP BY, a value that finds no rows still has one row of results.
        let values = self.values()?;
        let all_keys = columns(&values);
        let joined =
            LogicalPlanBuilder::from(values).join_on(grouped, JoinType::Left, same_values(all_keys.clone(), keys))?;
        let mut results = Vec::new();
        for (at, (column, call)) in columns(plan).into_iter().zip(&aggregate.aggr_expr).enumerate() {
            let is_count = matches!(call.clone().unalias_nested().data, Expr::AggregateFunction(call) if COUNTS.contains(&call.func.name()));
            let zero = || ScalarValue::new_zero(plan.schema().field(at).data_type()).map(lit);
            results.push(if is_count { named_as(coalesce(vec![column, zero()?]), plan, at) } else { column });
        }
        project(joined.build()?, [results, all_keys].concat())
    }

    fn window(&self, plan: &LogicalPlan, window: &Window) -> Result<LogicalPlan> {
        let input = self.carry(&window.input)?;
        let keys = self.keys(&input);
        let mut calls = Vec::new();
        for (at, call) in window.window_expr.iter().enumerate() {
            let Expr::WindowFunction(mut call) = self.bind(call, plan, &keys)?.unalias_nested().data else {
                return refusal("this window function");
            };
            call.params.partition_by.extend_from_slice(&keys);
            calls.push(named_as(Expr::WindowFunction(call), plan, window.input.schema().fields().len() + at));
        }
        project(LogicalPlan::Window(Window::try_new(calls, input.into())?), [columns(plan), keys].concat())
    }

    fn limit(&self, limit: &Limit) -> Result<LogicalPlan> {
        let (source, order) = match &*limit.input {
            LogicalPlan::Projection(projection) if matches!(*projection.input, LogicalPlan::Sort(_)) => {
                let first_rows = self.limit(&Limit { input: projection.input.clone(), ..limit.clone() })?;
                return self.project(&limit.input, &projection.expr, first_rows);
            }
            LogicalPlan::Sort(sort) => (&sort.input, sort.expr.as_slice()),
            _ => (&limit.input, [].as_slice()),
        };
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return refusal("a computed LIMIT or OFFSET");
        };
        let input = self.carry(source)?;
        let kept = columns(&input);
        let keys = self.keys(&input);
        let bound = |key: &SortExpr| Ok(key.with_expr(self.bind(&key.expr, &limit.input, &keys)?));
        let order = order.iter().map(bound).collect::<Result<_>>()?;
        let (rows, number) = numbered(input, keys, order)?;
        let last = fetch.map_or(u64::MAX, |count| (skip as u64).saturating_add(count as u64));
        let is_wanted = number.clone().gt(lit(skip as u64)).and(number.lt_eq(lit(last)));
        project(LogicalPlan::Filter(Filter::try_new(is_wanted, rows.into())?), kept)
    }

    /// A join inside the subquery, of any type.
    fn inner_join(&self, plan: &LogicalPlan, join: &Join) -> Result<LogicalPlan> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftSemi};
        if lateral_query(&join.right).is_some() {
            return refusal("LATERAL");
        }
        let keeps_left = matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti);
        let carries_right = !keeps_left || self.is_used_by(&join.right);
        let carries_left = join.join_type != Inner || !carries_right || self.is_used_by(&join.left);
        let side = |input: &LogicalPlan, carries: bool| -> Result<(LogicalPlan, Vec<Expr>)> {
            if !carries {
                return Ok((input.clone(), Vec::new()));
            }
            let carried = self.carry(input)?;
            let keys = self.keys(&carried);
            Ok((carried, keys))
        };
        let (left, left_keys) = side(&join.left, carries_left)?;
        let (right, right_keys) = side(&join.right, carries_right)?;
        let keys = if keeps_left && carries_left { left_keys.clone() } else { right_keys.clone() };
        let mut filter = join.filter.as_ref().map(|filter| self.bind(filter, plan, &keys)).transpose()?;
        let mut on = join.on.clone();
        if join.null_equality == NullEquality::NullEqualsNull {
            on.extend(left_keys.iter().cloned().zip(right_keys.clone()));
        } else {
            filter = conjunction(filter.into_iter().chain(same_values(left_keys.clone(), right_keys.clone())));
        }
        let Join { join_type, join_constraint, null_equality, .. } = *join;
        let joined =
            Join::try_new(left.into(), right.into(), on, filter, join_type, join_constraint, null_equality, false)?;
        let either = |(left, right)| coalesce(vec![left, right]).alias(fresh_name("outer"));
        let keys = if join_type == Full { left_keys.into_iter().zip(right_keys).map(either).collect() } else { keys };
        project(LogicalPlan::Join(joined), [columns(plan), keys].concat())
    }
}
