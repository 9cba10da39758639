//! Honours or refuses each clause of a query. DataFusion's planner passes over the clauses that it does not know.
//!
//! What is accepted is matched field by field, so a field or a variant that a later sqlparser adds breaks the build.

use sqlparser::ast::{
    BinaryOperator, Cte, DataType, Expr, Fetch, GroupByExpr, GroupByWithModifier, Join, JoinConstraint, JoinOperator,
    LimitClause, ObjectName, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, Spanned, TableAlias, TableFactor, TableFunctionArgs,
    TableWithJoins, UnaryOperator, WildcardAdditionalOptions, With,
};
use sqlparser::tokenizer::Span;

use super::build::{as_number, binary, call, cast, number, take};
use crate::query::errors::{Planning, refuse};

/// Refuses the first clause that is present.
fn refuse_any(clauses: &[(bool, &str)], span: impl FnOnce() -> Span) -> Planning<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => Err(refuse(name, span())),
        None => Ok(()),
    }
}

pub fn query(query: &mut Query) -> Planning<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators: _,
    } = query;
    if order_by.is_none() {
        *order_by = rollup_order(body);
    }
    let interpolates = matches!(order_by, Some(OrderBy { kind: _, interpolate: Some(_) }));
    let lock = locks.first().map(ToString::to_string);
    let clauses = [
        (lock.is_some(), lock.as_deref().unwrap_or_default()),
        (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (interpolates, "INTERPOLATE"),
    ];
    refuse_any(&clauses, || body.span())?;
    if let Some(Fetch { with_ties, percent, quantity }) = fetch.take() {
        let has_limit = !matches!(limit_clause, None | Some(LimitClause::LimitOffset { limit: None, .. }));
        let clauses =
            [(with_ties, "FETCH … WITH TIES"), (percent, "FETCH … PERCENT"), (has_limit, "FETCH together with LIMIT")];
        refuse_any(&clauses, || body.span())?;
        let unlimited = LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
        if let LimitClause::LimitOffset { limit, offset: _, limit_by: _ } = limit_clause.get_or_insert(unlimited) {
            *limit = Some(quantity.unwrap_or_else(|| number(1)));
        }
    }
    with.iter().try_for_each(with_clause)
}

fn with_clause(With { with_token: _, recursive, cte_tables }: &With) -> Planning<()> {
    for Cte { alias, query, from, materialized: _, closing_paren_token: _ } in cte_tables {
        let recurses = *recursive && matches!(*query.body, SetExpr::SetOperation { op: SetOperator::Union, .. });
        let has_clause = query.with.is_some()
            || query.order_by.is_some()
            || query.limit_clause.is_some()
            || query.fetch.is_some()
            || !query.pipe_operators.is_empty();
        let clauses = [
            (from.is_some(), "FROM after a WITH query"),
            (recurses && has_clause, "WITH, ORDER BY or LIMIT on the UNION of a recursive query"),
        ];
        refuse_any(&clauses, || alias.name.span)?;
        table_alias(alias)?;
    }
    Ok(())
}

pub fn select(select: &mut Select) -> Planning<()> {
    let Select {
        select_token,
        // A hint, and the way in which rows are spread over threads, change no answer.
        optimizer_hints: _,
        distribute_by: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection,
        connect_by,
        group_by,
        cluster_by,
        sort_by,
        having,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    let span = select_token.0.span;
    let clauses = [
        (select_modifiers.is_some(), "a modifier after SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE after the select list"),
        (into.is_some(), "SELECT … INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (value_table_mode.is_some(), "SELECT AS VALUE or SELECT AS STRUCT"),
        (*flavor == SelectFlavor::FromFirstNoSelect, "FROM without SELECT"),
    ];
    refuse_any(&clauses, || span)?;
    from.iter_mut().try_for_each(joins)?;
    selection.iter_mut().for_each(as_condition);
    for item in &mut *projection {
        select_item(item, from)?;
    }
    grouping(group_by, projection, having, span)
}

/// MySQL takes a number for a condition, as in `WHERE active`. The optimizer drops the cast of a boolean.
fn as_condition(expr: &mut Expr) {
    match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Function(_) => {
            *expr = cast(take(expr), DataType::Boolean)
        }
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } => as_condition(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            as_condition(left);
            as_condition(right);
        }
        _ => {}
    }
}

/// MySQL gives each total after the rows that it adds up.
fn rollup_order(body: &SetExpr) -> Option<OrderBy> {
    let SetExpr::Select(select) = body else { return None };
    let GroupByExpr::Expressions(keys, modifiers) = &select.group_by else { return None };
    let sorted = |expr: &Expr| OrderByExpr { expr: expr.clone(), options: Default::default(), with_fill: None };
    (*modifiers == [GroupByWithModifier::Rollup] && select.distinct.is_none())
        .then(|| OrderBy { kind: OrderByKind::Expressions(keys.iter().map(sorted).collect()), interpolate: None })
}

fn select_item(item: &mut SelectItem, from: &[TableWithJoins]) -> Planning<()> {
    let options = match item {
        SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { expr: _, alias: _ } => return Ok(()),
        SelectItem::ExprWithAliases { expr, aliases: _ } => return Err(refuse("a list of aliases", expr.span())),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), _) => {
            return Err(refuse(".* after an expression", expr.span()));
        }
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            complete_qualifier(name, from);
            options
        }
        SelectItem::Wildcard(options) => options,
    };
    let WildcardAdditionalOptions {
        wildcard_token,
        opt_ilike: _,
        opt_exclude: _,
        opt_except: _,
        opt_replace: _,
        opt_rename,
        opt_alias,
    } = options;
    refuse_any(&[(opt_rename.is_some(), "* RENAME"), (opt_alias.is_some(), "* AS")], || wildcard_token.0.span)
}

/// The tables of a `FROM` clause, including those inside parentheses.
pub fn factors(from: &[TableWithJoins]) -> Vec<&TableFactor> {
    let mut found = Vec::new();
    for table in from {
        for factor in [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, alias: None } => {
                    found.extend(factors(std::slice::from_ref(table_with_joins)));
                }
                other => found.push(other),
            }
        }
    }
    found
}

/// The name that qualifies a table's columns, if it has one.
pub fn qualifier(factor: &TableFactor) -> Option<ObjectName> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(ObjectName::from(vec![alias.name.clone()]))
        }
        TableFactor::Table { name, args: None, .. } => Some(name.clone()),
        _ => None,
    }
}

/// Whether `short` is the last parts of `name`, in any letter case.
pub fn ends_with(name: &ObjectName, short: &ObjectName) -> bool {
    let parts = |name: &ObjectName| {
        let idents = name.0.iter().filter_map(|part| part.as_ident());
        idents.map(|ident| ident.value.to_lowercase()).collect::<Vec<_>>()
    };
    parts(name).ends_with(&parts(short))
}

/// DataFusion expands `orders.*` only if the table is written in just that way after `FROM`.
fn complete_qualifier(qualifier: &mut ObjectName, from: &[TableWithJoins]) {
    let mut matching = Vec::new();
    for factor in factors(from) {
        if let TableFactor::Table { name, alias: None, args: None, .. } = factor
            && ends_with(name, qualifier)
        {
            matching.push(name);
        }
    }
    if let [name] = matching[..] {
        qualifier.clone_from(name);
    }
}

fn grouping(group_by: &mut GroupByExpr, items: &[SelectItem], having: &mut Option<Expr>, span: Span) -> Planning<()> {
    let (keys, modifiers) = match group_by {
        GroupByExpr::All(modifiers) => return refuse_any(&[(!modifiers.is_empty(), "GROUP BY ALL WITH …")], || span),
        GroupByExpr::Expressions(keys, modifiers) => (keys, std::mem::take(modifiers)),
    };
    let grouping_set = match modifiers.as_slice() {
        [] => return Ok(()),
        [GroupByWithModifier::Rollup] => Expr::Rollup,
        [GroupByWithModifier::Cube] => Expr::Cube,
        [GroupByWithModifier::Totals] => return Err(refuse("WITH TOTALS", span)),
        [GroupByWithModifier::GroupingSets(_)] => return Err(refuse("GROUPING SETS after a list of keys", span)),
        [_, _, ..] => return Err(refuse("several WITH clauses after GROUP BY", span)),
    };
    let mut sets = Vec::new();
    for key in keys.drain(..) {
        let Some(position) = as_number(&key) else {
            sets.push(vec![key]);
            continue;
        };
        match position.parse::<usize>().ok().and_then(|position| items.get(..position)) {
            Some([earlier @ .., SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, alias: _ }])
                if !earlier.iter().any(is_wildcard) =>
            {
                sets.push(vec![expr.clone()]);
            }
            _ => return Err(refuse(format_args!("position {position} before WITH ROLLUP"), key.span())),
        }
    }
    keys.push(grouping_set(sets));
    // MySQL, whose spelling this is, gives no row of totals for no rows.
    let has_rows = binary(call("count", [number(1)]), BinaryOperator::Gt, number(0));
    *having = Some(match having.take() {
        Some(condition) => binary(condition, BinaryOperator::And, has_rows),
        None => has_rows,
    });
    Ok(())
}

fn is_wildcard(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(_, _))
}

fn joins(TableWithJoins { relation: _, joins }: &mut TableWithJoins) -> Planning<()> {
    for Join { relation, global, join_operator } in joins {
        use JoinOperator as Op;
        let refused = match join_operator {
            _ if *global => "GLOBAL JOIN",
            Op::CrossJoin(JoinConstraint::None) => continue,
            // The order in which tables are joined changes no answer.
            Op::CrossJoin(constraint) | Op::StraightJoin(constraint) => {
                *join_operator = Op::Inner(constraint.clone());
                continue;
            }
            Op::Join(_) | Op::Inner(_) | Op::Left(_) | Op::LeftOuter(_) | Op::Right(_) | Op::RightOuter(_) => continue,
            Op::FullOuter(_) | Op::LeftSemi(_) | Op::RightSemi(_) | Op::LeftAnti(_) | Op::RightAnti(_) => continue,
            Op::AsOf { match_condition: _, constraint: _ } => continue,
            Op::Semi(_) | Op::Anti(_) => "SEMI JOIN or ANTI JOIN without LEFT or RIGHT",
            Op::CrossApply | Op::OuterApply => "APPLY",
            Op::ArrayJoin | Op::LeftArrayJoin | Op::InnerArrayJoin => "ARRAY JOIN",
        };
        return Err(refuse(refused, relation.span()));
    }
    Ok(())
}

pub fn table_factor(factor: &mut TableFactor) -> Planning<()> {
    let (alias, refused) = match factor {
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => {
            let clauses = [
                (!partitions.is_empty(), "PARTITION (…)"),
                (sample.is_some(), "TABLESAMPLE"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!with_hints.is_empty(), "WITH (…) after a table"),
                (!index_hints.is_empty(), "an index hint"),
                (version.is_some(), "a table's earlier version"),
                (json_path.is_some(), "a JSON path after a table"),
                (matches!(args, Some(TableFunctionArgs { args: _, settings: Some(_) })), "SETTINGS"),
                (args.is_some() && name.0.len() > 1, "a server's table function"),
            ];
            refuse_any(&clauses, || name.span())?;
            (alias, None)
        }
        TableFactor::Derived { lateral: _, subquery: _, alias, sample } => {
            (alias, sample.is_some().then_some("TABLESAMPLE"))
        }
        TableFactor::Function { lateral: _, name: _, args: _, with_ordinality, alias } => {
            (alias, with_ordinality.then_some("WITH ORDINALITY"))
        }
        TableFactor::NestedJoin { table_with_joins, alias } => {
            joins(table_with_joins)?;
            (alias, None)
        }
        TableFactor::UNNEST { .. } => return Err(refuse("UNNEST", factor.span())),
        TableFactor::TableFunction { .. } => return Err(refuse("TABLE(…)", factor.span())),
        TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => {
            return Err(refuse("JSON_TABLE", factor.span()));
        }
        TableFactor::XmlTable { .. } => return Err(refuse("XMLTABLE", factor.span())),
        TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } | TableFactor::UnpivotExpr { .. } => {
            return Err(refuse("PIVOT or UNPIVOT", factor.span()));
        }
        TableFactor::MatchRecognize { .. } => return Err(refuse("MATCH_RECOGNIZE", factor.span())),
        TableFactor::SemanticView { .. } => return Err(refuse("SEMANTIC_VIEW", factor.span())),
    };
    alias.iter().try_for_each(table_alias)?;
    refused.map_or(Ok(()), |name| Err(refuse(name, factor.span())))
}

fn table_alias(TableAlias { explicit: _, name, columns, at }: &TableAlias) -> Planning<()> {
    let has_types = columns.iter().any(|column| column.data_type.is_some());
    refuse_any(&[(has_types, "column types in an alias"), (at.is_some(), "AT after an alias")], || name.span)
}
