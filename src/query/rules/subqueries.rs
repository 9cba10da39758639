//! Turns subqueries into joins. DataFusion is left only the plain forms that it runs exactly.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result, ScalarValue, Spans};
use datafusion::functions_aggregate::expr_fn::{count, first_value, max};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, Filter, Join, JoinType, LogicalPlan, MaterializedCte, MaterializedCteId,
    MaterializedCtePlan, MaterializedCteScan, Operator, Subquery, binary_expr, lit, when,
};

use super::domain::Domain;
use super::outer_references::{free_columns, lateral_query, subquery_of};
use super::{columns, fresh_name, project, unqualified};
use crate::query::errors::unsupported;
use crate::query::functions::single_row;
use crate::query::walk::{each_expression, rewrite_expression, rewrite_plan_down};

const OUTER_ROWS: &str = "outer rows";

pub fn join_subqueries(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut joiner = Joiner { used_names: plan.schema().fields().iter().map(|field| field.name().clone()).collect() };
    let plan = rewrite_plan_down(plan, &mut |plan| {
        for expr in plan.expressions() {
            each_expression(&expr, &mut |expr| {
                if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr {
                    joiner.used_names.insert(column.name.clone());
                }
            });
        }
        Ok(Transformed::no(plan))
    })?;
    rewrite_plan_down(plan, &mut |plan| joiner.operator(plan))
}

struct Joiner {
    /// The columns that the query uses. No other is read, since the engine may be unable to hold it.
    used_names: HashSet<String>,
}

/// Whether the expression has a subquery other than one that is a constant.
fn needs_join(expr: &Expr) -> bool {
    let mut found = false;
    each_expression(expr, &mut |expr| {
        found |= match expr {
            Expr::ScalarSubquery(subquery) => !free_columns(&subquery.subquery).is_empty(),
            other => subquery_of(other).is_some(),
        };
    });
    found
}

/// Whether DataFusion makes a semi join of this term of a filter, which can send its keys to a server.
/// Under `OR` it does not tell NULL from false, which matters only after `NOT`.
fn is_semi_join(term: &Expr, is_whole_term: bool) -> bool {
    match term {
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => {
            is_semi_join(&binary.left, false) && is_semi_join(&binary.right, false)
        }
        Expr::Exists(test) => !free_columns(&test.subquery.subquery).is_empty() && is_plain(&test.subquery.subquery),
        Expr::InSubquery(test) if !needs_join(&test.expr) => {
            let query = &test.subquery.subquery;
            let is_single = query.schema().fields().len() == 1;
            let is_constant = free_columns(query).is_empty();
            let has_column = test.expr.any_column_refs();
            if test.negated {
                has_column && is_whole_term && is_single && is_constant
            } else {
                has_column && (is_constant || is_plain(query))
            }
        }
        other => !needs_join(other),
    }
}

/// Whether only its outermost `WHERE` refers to the outer query.
fn is_plain(query: &LogicalPlan) -> bool {
    let has_subquery = |expr: &Expr| {
        let mut found = false;
        each_expression(expr, &mut |expr| found |= subquery_of(expr).is_some());
        found
    };
    match query {
        LogicalPlan::Projection(projection) => {
            !projection.expr.iter().any(|expr| expr.contains_outer() || has_subquery(expr))
                && is_plain(&projection.input)
        }
        LogicalPlan::Filter(filter) => !has_subquery(&filter.predicate) && free_columns(&filter.input).is_empty(),
        _ => false,
    }
}

fn filtered(input: LogicalPlan, terms: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(terms) {
        Some(predicate) => Filter::try_new(predicate, input.into()).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

/// A query of one row and one column.
fn summary(query: LogicalPlan, aggregate: Expr) -> Result<LogicalPlan> {
    Aggregate::try_new(query.into(), Vec::new(), vec![aggregate.alias(fresh_name("summary"))])
        .map(LogicalPlan::Aggregate)
}

impl Joiner {
    fn operator(&self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let kept = columns(&plan);
        let rewritten = match plan {
            LogicalPlan::Join(join) if lateral_query(&join.right).is_some() => self.lateral(join)?,
            _ if !plan.expressions().iter().any(needs_join) => return Ok(Transformed::no(plan)),
            LogicalPlan::Filter(filter) => {
                let terms = split_conjunction_owned(filter.predicate.clone());
                let (plain, others): (Vec<_>, Vec<_>) = terms.into_iter().partition(|term| is_semi_join(term, true));
                if others.is_empty() {
                    return Ok(Transformed::no(LogicalPlan::Filter(filter)));
                }
                let mut input = filtered(Arc::unwrap_or_clone(filter.input), plain)?;
                let others =
                    others.into_iter().map(|term| self.replace_all(term, &mut input)).collect::<Result<_>>()?;
                filtered(input, others)?
            }
            LogicalPlan::Join(join) => self.join_condition(join)?,
            LogicalPlan::Projection(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Distinct(Distinct::On(_)) => {
                let mut input = plan.inputs()[0].clone();
                let names = NamePreserver::new(&plan);
                let mut exprs = Vec::new();
                for expr in plan.expressions() {
                    let name = names.save(&expr);
                    exprs.push(name.restore(self.replace_all(expr, &mut input)?));
                }
                let replaced = plan.with_new_exprs(exprs, vec![input])?;
                if columns(&replaced) == kept {
                    return Ok(Transformed::yes(replaced));
                }
                replaced
            }
            _ => return Ok(Transformed::no(plan)),
        };
        project(rewritten, kept).map(Transformed::yes)
    }

    fn lateral(&self, join: Join) -> Result<LogicalPlan> {
        if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
            return Err(unsupported("LATERAL in this kind of join").into());
        }
        let equalities = join.on.into_iter().map(|(left, right)| left.eq(right));
        let condition = conjunction(equalities.chain(join.filter));
        self.with_domain(Arc::unwrap_or_clone(join.left), &join.right, |domain| {
            domain.join(&join.right, join.join_type, condition)
        })
    }

    /// A subquery in `ON` is worked out on the side whose columns it uses.
    fn join_condition(&self, join: Join) -> Result<LogicalPlan> {
        let Join { left, right, on, filter, join_type, join_constraint, null_equality, .. } = join;
        let mut sides = [Arc::unwrap_or_clone(left), Arc::unwrap_or_clone(right)];
        let mut in_join = Vec::new();
        let mut after_join = Vec::new();
        for term in filter.into_iter().flat_map(split_conjunction_owned) {
            let mut uses_both_sides = false;
            each_expression(&term, &mut |expr| uses_both_sides |= needs_side(expr) && side_for(expr, &sides).is_none());
            if uses_both_sides {
                after_join.push(term);
                continue;
            }
            in_join.push(rewrite_expression(term, &mut |expr| match side_for(&expr, &sides) {
                Some(side) if needs_side(&expr) => self.replace(expr, &mut sides[side]).map(Transformed::yes),
                _ => Ok(Transformed::no(expr)),
            })?);
        }
        if join_type != JoinType::Inner && !after_join.is_empty() {
            return Err(unsupported("a subquery that refers to both sides of an outer join").into());
        }
        let [left, right] = sides.map(Arc::new);
        let join =
            Join::try_new(left, right, on, conjunction(in_join), join_type, join_constraint, null_equality, false)?;
        filtered(LogicalPlan::Join(join), after_join)
    }

    /// Joins each subquery of the expression to `input`, and returns the expression over the columns that this adds.
    fn replace_all(&self, expr: Expr, input: &mut LogicalPlan) -> Result<Expr> {
        rewrite_expression(expr, &mut |expr| self.replace(expr, input).map(Transformed::yes))
    }

    fn replace(&self, expr: Expr, input: &mut LogicalPlan) -> Result<Expr> {
        let plan = |subquery: Subquery| Arc::unwrap_or_clone(subquery.subquery);
        match expr {
            Expr::ScalarSubquery(subquery) if !free_columns(&subquery.subquery).is_empty() => {
                self.scalar(plan(subquery), input)
            }
            Expr::Exists(test) => {
                let rows = self.value(summary(plan(test.subquery), count(lit(1)))?, input)?;
                Ok(if test.negated { rows.eq(lit(0_i64)) } else { rows.gt(lit(0_i64)) })
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                let is_member = self.any(*expr, Operator::Eq, plan(subquery), input)?;
                Ok(if negated { !is_member } else { is_member })
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier: SetQuantifier::Any }) => {
                self.any(*expr, op, plan(subquery), input)
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier: SetQuantifier::All }) => {
                let opposite = op.negate().ok_or_else(|| unsupported(format_args!("{op} ALL")))?;
                Ok(!self.any(*expr, opposite, plan(subquery), input)?)
            }
            other => Ok(other),
        }
    }

    /// More than one row is an error, but only for an outer row whose result is used.
    fn scalar(&self, query: LogicalPlan, input: &mut LogicalPlan) -> Result<Expr> {
        let Some(value) = columns(&query).pop() else { return Err(unsupported("a subquery without columns").into()) };
        if query.max_rows().is_some_and(|rows| rows <= 1) {
            let name = fresh_name("subquery");
            return self.value(project(query, vec![value.alias(name)])?, input);
        }
        let names = [fresh_name("subquery"), fresh_name("rows")];
        let calls = vec![first_value(value, Vec::new()).alias(&names[0]), count(lit(1)).alias(&names[1])];
        self.value(LogicalPlan::Aggregate(Aggregate::try_new(query.into(), Vec::new(), calls)?), input)?;
        Ok(single_row().call(names.iter().map(|name| unqualified(name)).collect()))
    }

    /// The first column of a query that has at most one row for each outer row.
    fn value(&self, query: LogicalPlan, input: &mut LogicalPlan) -> Result<Expr> {
        if free_columns(&query).is_empty() {
            let subquery = Subquery { subquery: query.into(), outer_ref_columns: Vec::new(), spans: Spans::new() };
            return Ok(Expr::ScalarSubquery(subquery));
        }
        *input = self.with_domain(input.clone(), &query, |domain| domain.join(&query, JoinType::Left, None))?;
        Ok(columns(&query).swap_remove(0))
    }

    /// `operand op ANY (query)`: true if some row compares so, else NULL if some comparison is NULL, else false.
    fn any(&self, operand: Expr, op: Operator, query: LogicalPlan, input: &mut LogicalPlan) -> Result<Expr> {
        let members = columns(&query);
        let operands = match operand {
            Expr::ScalarFunction(row) if members.len() > 1 && row.args.len() == members.len() => row.args,
            single if members.len() == 1 => vec![single],
            _ => return Err(unsupported("this comparison of a row with a subquery").into()),
        };
        let names: Vec<_> = operands.iter().map(|_| fresh_name("operand")).collect();
        let added = operands.into_iter().zip(&names).map(|(operand, name)| operand.alias(name));
        *input = project(input.clone(), columns(input).into_iter().chain(added).collect())?;
        let mut comparisons = Vec::new();
        for (name, member) in names.iter().zip(&members) {
            let field = input.schema().field_with_unqualified_name(name)?.clone();
            let operand = Expr::OuterReferenceColumn(field, Column::new_unqualified(name));
            comparisons.push(binary_expr(operand, op, member.clone()));
        }
        let comparison = conjunction(comparisons).unwrap_or(lit(true));
        let unknown = lit(ScalarValue::try_from(DataType::Boolean)?);
        let rank = |truth: Expr| when(truth.clone(), lit(2)).when(truth.is_null(), lit(1)).otherwise(lit(0));
        if let ([name], [member], Operator::Eq) = (&names[..], &members[..], op) {
            // Matches are found apart from NULLs, so that a hash join finds them.
            let matches = self.value(summary(filtered(query.clone(), vec![comparison])?, count(lit(1)))?, input)?;
            let nulls = self.value(summary(query, max(rank(member.clone().is_null())?))?, input)?;
            let is_unknown = nulls.clone().eq(lit(2)).or(nulls.is_not_null().and(unqualified(name).is_null()));
            return when(matches.gt(lit(0_i64)), lit(true)).when(is_unknown, unknown).otherwise(lit(false));
        }
        // The comparison is a column first, because an aggregate of outer columns would belong to the outer query.
        let name = fresh_name("rank");
        let ranks = project(query, vec![rank(comparison)?.alias(&name)])?;
        let best = self.value(summary(ranks, max(unqualified(&name)))?, input)?;
        when(best.clone().eq(lit(2)), lit(true)).when(best.eq(lit(1)), unknown).otherwise(lit(false))
    }

    /// The outer rows are read once and kept, since a table that is read twice may give other rows the second time.
    fn with_domain(
        &self,
        outer: LogicalPlan,
        query: &LogicalPlan,
        join: impl FnOnce(Domain) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let free = free_columns(query);
        if let Some(missing) = free.iter().find(|column| !outer.schema().has_column(column)) {
            return Err(unsupported(format_args!("a reference to {missing} from a subquery in this place")).into());
        }
        let mut stored = Vec::new();
        for (qualifier, field) in outer.schema().iter() {
            stored.push(if self.used_names.contains(field.name()) || field.name().contains('#') {
                Expr::from((qualifier, field))
            } else {
                lit(ScalarValue::try_from(field.data_type())?).alias_qualified(qualifier.cloned(), field.name())
            });
        }
        let body = project(outer, stored)?;
        let id = MaterializedCteId::next();
        let scan = MaterializedCteScan::new(id, OUTER_ROWS.to_owned(), body.schema().clone());
        let domain = Domain { outer: LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)), columns: free };
        let kept = MaterializedCte::try_new(id, OUTER_ROWS.to_owned(), body.into(), join(domain)?.into())?;
        Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(kept)))
    }
}

fn needs_side(expr: &Expr) -> bool {
    subquery_of(expr).is_some() && needs_join(expr)
}

/// The side of a join that has every column which this subquery and its operand use.
fn side_for(expr: &Expr, sides: &[LogicalPlan; 2]) -> Option<usize> {
    let mut used = free_columns(&subquery_of(expr)?.subquery);
    used.extend(expr.column_refs().into_iter().cloned());
    sides.iter().position(|side| used.iter().all(|column| side.schema().has_column(column)))
}
