//! Hands a server whole joins, aggregates and top rows of its own tables, where its result is the engine's.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, NullEquality, ScalarValue};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, Join, JoinType, LogicalPlan, Operator, Sort, TableScan};

use super::LinkTable;
use super::condition::{Agreement, compare_columns};
use super::selection::{Output, Selection};
use crate::connector::{ScanItem, SortKey};
use crate::error::Result;
use crate::query::functions::WIDEN;
use crate::query::walk::rewrite_plan_down;
use crate::value::{Column, Type};

/// Servers group longer texts by a prefix.
const MAX_GROUPED_CHARS: u64 = 255;
/// Servers have room for a sum of decimals up to this long.
const MAX_SUMMED_DIGITS: u16 = 40;
const MAX_JOINED_TABLES: usize = 16;

pub fn push_subplans(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(rewrite_plan_down(plan, &mut |plan| {
        let replacement = match &plan {
            LogicalPlan::Aggregate(_) | LogicalPlan::Join(_) => as_scan(&plan, &plan),
            // The engine sorts the few rows again, so nothing depends on the order in which they arrive.
            LogicalPlan::Sort(sort) => as_scan(&plan, &sort.input)
                .map(|scan| LogicalPlan::Sort(Sort { input: Arc::new(scan), ..sort.clone() })),
            _ => None,
        };
        Ok(replacement.map_or(Transformed::no(plan), Transformed::yes))
    })?)
}

/// A scan that gives the rows of `plan`, under the column names of `shape`.
fn as_scan(plan: &LogicalPlan, shape: &LogicalPlan) -> Option<LogicalPlan> {
    let mut builder = Builder { has_joins: has_joins(plan), tables: Vec::new() };
    let all = builder.selection(plan)?;
    let (scan, first) = builder.tables.into_iter().next()?;
    let table = LinkTable { all, schema: shape.schema().inner().clone(), table: None, readers: first.readers };
    Some(LogicalPlan::TableScan(TableScan {
        source: provider_as_source(Arc::new(table)),
        projection: None,
        projected_schema: shape.schema().clone(),
        filters: Vec::new(),
        fetch: None,
        ..scan
    }))
}

fn has_joins(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(_)) || plan.inputs().into_iter().any(has_joins)
}

struct Builder {
    has_joins: bool,
    tables: Vec<(TableScan, LinkTable)>,
}

impl Builder {
    /// Its outputs are the plan's columns, in order.
    fn selection(&mut self, plan: &LogicalPlan) -> Option<Selection> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::SubqueryAlias(alias) => self.selection(&alias.input),
            LogicalPlan::Projection(projection) => {
                let input = self.selection(&projection.input)?;
                let outputs =
                    projection.expr.iter().map(|expr| operand(&input, projection.input.schema(), expr).cloned());
                Some(Selection { outputs: outputs.collect::<Option<_>>()?, ..input })
            }
            LogicalPlan::Filter(filter) => {
                let mut input = self.plain(&filter.input)?;
                input.conditions.push(exactly(&input, filter.input.schema(), &filter.predicate)?);
                Some(input)
            }
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Aggregate(aggregate) => group(self.plain(&aggregate.input)?, aggregate),
            LogicalPlan::Sort(sort) => top(self.plain(&sort.input)?, sort),
            _ => None,
        }
    }

    fn plain(&mut self, plan: &LogicalPlan) -> Option<Selection> {
        self.selection(plan).filter(Selection::is_plain)
    }

    fn scan(&mut self, scan: &TableScan) -> Option<Selection> {
        let provider = source_as_provider(&scan.source).ok()?;
        let source = provider.downcast_ref::<LinkTable>()?;
        let link = &source.all.link;
        let is_alike = self.tables.iter().all(|(_, other)| Arc::ptr_eq(&other.all.link, link));
        if !is_alike
            || !link.capabilities().relational_queries
            || scan.fetch.is_some()
            || self.tables.len() == MAX_JOINED_TABLES
        {
            return None;
        }
        self.tables.push((scan.clone(), source.clone()));
        let alias = self.has_joins.then(|| format!("t{}", self.tables.len()));
        if !source.can_apply(&scan.filters) {
            return None;
        }
        let mut selection =
            source.filtered(Selection::of_table(link, source.table.as_ref()?, alias.as_deref()), &scan.filters);
        if let Some(projection) = &scan.projection {
            selection.keep(projection);
        }
        Some(selection)
    }

    /// Only along an index: without one, some servers compare every row with every other.
    fn join(&mut self, join: &Join) -> Option<Selection> {
        let is_inner = join.join_type == JoinType::Inner;
        if !(is_inner || join.join_type == JoinType::Left) || join.null_equality != NullEquality::NullEqualsNothing {
            return None;
        }
        let mut left = self.plain(&join.left)?;
        let tables_before = self.tables.len();
        let right = self.plain(&join.right)?;
        let mut terms = right.conditions.clone();
        let mut is_indexed = false;
        for (from, to) in &join.on {
            let from = operand(&left, join.left.schema(), from)?;
            let to = operand(&right, join.right.schema(), to)?;
            terms.push(compare_columns(from, Operator::Eq, to)?.sql);
            is_indexed |= to.is_indexed || (is_inner && from.is_indexed);
        }
        left.outputs.extend(right.outputs);
        if let Some(filter) = &join.filter {
            terms.push(exactly(&left, &join.schema, filter)?);
        }
        let joined = if self.tables.len() > tables_before + 1 { format!("({})", right.from) } else { right.from };
        left.from += &format!(" {}JOIN {joined} ON {}", if is_inner { "" } else { "LEFT " }, terms.join(" AND "));
        left.rows = left.rows.max(right.rows);
        is_indexed.then_some(left)
    }
}

fn exactly(input: &Selection, schema: &DFSchema, filter: &Expr) -> Option<String> {
    let condition = input.condition(filter, &|column| schema.maybe_index_of_column(column))?;
    condition.exact.then_some(condition.sql)
}

/// The column whose value `expr` has.
fn operand<'a>(input: &'a Selection, schema: &DFSchema, expr: &Expr) -> Option<&'a Output> {
    match expr {
        Expr::Column(column) => input.outputs.get(schema.maybe_index_of_column(column)?),
        Expr::Alias(alias) => operand(input, schema, &alias.expr),
        Expr::ScalarFunction(call) if call.name() == WIDEN => {
            operand(input, schema, call.args.first()?).filter(|output| is_summable(&output.column.ty))
        }
        _ => None,
    }
}

fn is_summable(ty: &Type) -> bool {
    match ty {
        Type::Decimal { precision, .. } => precision.is_none_or(|digits| digits <= MAX_SUMMED_DIGITS),
        other => matches!(other, Type::Int { .. }),
    }
}

fn group(input: Selection, aggregate: &Aggregate) -> Option<Selection> {
    let schema = aggregate.input.schema();
    let mut outputs = Vec::new();
    let mut groups = Vec::new();
    for expr in &aggregate.group_expr {
        let output = operand(&input, schema, expr)?;
        let is_short = match &output.column.ty {
            Type::Text(text) => text.max_chars.or(text.max_bytes).is_none_or(|chars| chars <= MAX_GROUPED_CHARS),
            _ => output.is_typed(),
        };
        groups.push(output.sql.clone());
        match output.agreement() {
            Agreement::Full => {}
            Agreement::Collated if is_short => groups.push(input.link.renderer().exact_text(&output.sql)?),
            _ => return None,
        }
        outputs.push(output.clone());
    }
    for expr in &aggregate.aggr_expr {
        let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else { return None };
        let sql = aggregate_sql(&input, schema, &call)?;
        let column = Column::new(&sql, Type::Other);
        outputs.push(Output { sql, column, is_indexed: false, is_unique: false, is_aggregate: true });
    }
    let rows = if groups.is_empty() { 1 } else { input.rows / 10 };
    Some(Selection { outputs, groups: Some(groups), rows, ..input })
}

fn aggregate_sql(input: &Selection, schema: &DFSchema, call: &AggregateFunction) -> Option<String> {
    let name = call.func.name();
    let is_distinct = call.params.distinct;
    let ([argument], None) = (call.params.args.as_slice(), &call.params.filter) else { return None };
    if name == "count" && !is_distinct && argument.as_literal().is_some_and(|value| !ScalarValue::is_null(value)) {
        return Some("count(*)".to_owned());
    }
    let output = operand(input, schema, argument)?;
    let agrees = match name {
        "count" if !is_distinct => true,
        "count" | "min" | "max" => output.agreement() == Agreement::Full,
        "sum" => is_summable(&output.column.ty),
        _ => false,
    };
    agrees.then(|| format!("{name}({}{})", if is_distinct { "DISTINCT " } else { "" }, output.sql))
}

fn top(mut input: Selection, sort: &Sort) -> Option<Selection> {
    let limit = sort.fetch?;
    let mut order = Vec::new();
    for key in &sort.expr {
        let output =
            operand(&input, sort.input.schema(), &key.expr).filter(|output| output.agreement() == Agreement::Full)?;
        // An outer join can put a NULL in any column.
        let may_be_null = output.column.nullable || input.from.contains(" LEFT JOIN ");
        order.push(SortKey {
            item: ScanItem::Expression(output.sql.clone()),
            descending: !key.asc,
            nulls_first: may_be_null.then_some(key.nulls_first),
        });
    }
    input.order = order;
    input.limit = Some(limit);
    input.rows = input.rows.min(limit);
    Some(input)
}
