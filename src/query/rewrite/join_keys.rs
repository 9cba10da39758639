//! Gives the shared columns of `USING` and `NATURAL` joins the meaning that SQL gives them.
//!
//! DataFusion takes such a column from one side, whatever the kind of join, so an outer join would show NULL for a key
//! that only its other side has.

use sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, ObjectName, OrderBy,
    OrderByKind, Select, SelectItem, SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins,
    WildcardAdditionalOptions,
};

use super::build::{binary, call, joined};
use super::clauses::qualifier;
use crate::error::Error;
use crate::query::errors::{Planning, failure_at};
use crate::query::walk::{Node, walk_expr};

/// The side whose every row a join keeps.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Neither,
    Left,
    Right,
    Both,
}

/// A shared column.
struct Key {
    name: Ident,
    value: Expr,
    /// DataFusion would not take its value from the right place.
    is_moved: bool,
}

/// What `*` stands for in one item of a `FROM` clause: the keys, and then each table without its keys.
struct Joined {
    keys: Vec<Key>,
    tables: Vec<(ObjectName, Vec<Ident>)>,
}

fn parts(join: &mut JoinOperator) -> Option<(Kept, &mut JoinConstraint)> {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter, StraightJoin};
    match join {
        Join(on) | Inner(on) | CrossJoin(on) | StraightJoin(on) => Some((Kept::Neither, on)),
        Left(on) | LeftOuter(on) => Some((Kept::Left, on)),
        Right(on) | RightOuter(on) => Some((Kept::Right, on)),
        FullOuter(on) => Some((Kept::Both, on)),
        _ => None,
    }
}

fn is_same(left: &Ident, right: &Ident) -> bool {
    left.value.to_lowercase() == right.value.to_lowercase()
}

fn column(table: &ObjectName, name: &Ident) -> Expr {
    Expr::CompoundIdentifier(table.0.iter().filter_map(|part| part.as_ident()).chain([name]).cloned().collect())
}

/// A join that has shared columns.
struct SharingJoin {
    kept: Kept,
    /// `None` for a natural join.
    names: Option<Vec<Ident>>,
    /// In `*`, DataFusion shows the shared column of the table whose name sorts first.
    star_shows: Kept,
}

fn sharing_joins(table: &mut TableWithJoins, found: &mut Vec<SharingJoin>) {
    let sort_key = |factor: &TableFactor| {
        qualifier(factor).map(|name| (name.0.len(), name.to_string().replace(['"', '`'], "").to_lowercase()))
    };
    let mut earlier = vec![sort_key(&table.relation)];
    if let TableFactor::NestedJoin { table_with_joins, .. } = &mut table.relation {
        sharing_joins(table_with_joins, found);
    }
    for join in &mut table.joins {
        let own = sort_key(&join.relation);
        let is_named = own.is_some() && earlier.iter().all(Option::is_some);
        let star_shows = if is_named && earlier.iter().all(|other| *other < own) {
            Kept::Left
        } else if is_named && earlier.iter().all(|other| *other > own) {
            Kept::Right
        } else {
            Kept::Neither
        };
        earlier.push(own);
        if let TableFactor::NestedJoin { table_with_joins, .. } = &mut join.relation {
            sharing_joins(table_with_joins, found);
        }
        match parts(&mut join.join_operator) {
            Some((kept, JoinConstraint::Natural)) => found.push(SharingJoin { kept, names: None, star_shows }),
            Some((kept, JoinConstraint::Using(names))) => {
                let names = names.iter().filter_map(|name| name.0.last()?.as_ident()).cloned().collect();
                found.push(SharingJoin { kept, names: Some(names), star_shows });
            }
            _ => {}
        }
    }
}

/// Turns `USING` into `ON` where a key moves. Returns `None` if the text does not show which table has a key.
fn resolve(table: &mut TableWithJoins) -> Option<Joined> {
    let mut all = Joined { keys: Vec::new(), tables: vec![(qualifier(&table.relation)?, Vec::new())] };
    for join in &mut table.joins {
        let right = qualifier(&join.relation)?;
        let (kept, constraint) = parts(&mut join.join_operator)?;
        let names: Vec<Ident> = match &*constraint {
            JoinConstraint::Using(names) => {
                names.iter().map(|name| name.0.last()?.as_ident().cloned()).collect::<Option<_>>()?
            }
            JoinConstraint::Natural => return None,
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let mut keys = Vec::new();
        let mut equalities = Vec::new();
        for name in &names {
            let left = match (all.keys.iter().position(|key| is_same(&key.name, name)), &mut all.tables[..]) {
                (Some(at), _) => all.keys.remove(at),
                (None, [(only, its_keys)]) => {
                    its_keys.push(name.clone());
                    Key { name: name.clone(), value: column(only, name), is_moved: false }
                }
                (None, _) => return None,
            };
            equalities.push(binary(left.value.clone(), BinaryOperator::Eq, column(&right, name)));
            keys.push(match kept {
                Kept::Neither | Kept::Left => left,
                Kept::Right => Key { value: column(&right, name), is_moved: true, ..left },
                Kept::Both => {
                    Key { value: call("coalesce", [left.value, column(&right, name)]), is_moved: true, ..left }
                }
            });
        }
        if keys.iter().any(|key| key.is_moved) {
            *constraint = JoinConstraint::On(joined(&BinaryOperator::And, equalities));
        }
        all.keys.splice(..0, keys);
        all.tables.push((right, names));
    }
    Some(all)
}

/// Visits the columns that have no table before them, other than those in subqueries.
fn for_each_bare_column(expr: &mut Expr, visit: &mut dyn FnMut(&Ident) -> Option<Expr>) {
    let mut depth = 0;
    walk_expr(expr, &mut |node| match node {
        Node::EnterQuery(_) => depth += 1,
        Node::LeaveQuery => depth -= 1,
        Node::LeaveExpr(expr) if depth == 0 => {
            if let Expr::Identifier(name) = &*expr
                && let Some(replacement) = visit(name)
            {
                *expr = replacement;
            }
        }
        _ => {}
    });
}

/// The expressions that can name a shared column, other than the `WHERE`.
fn expressions<'a>(select: &'a mut Select, order_by: Option<&'a mut OrderBy>) -> Vec<&'a mut Expr> {
    let mut found = Vec::new();
    let mut results = Vec::new();
    for item in &mut select.projection {
        match item {
            SelectItem::UnnamedExpr(expr) => found.push(expr),
            SelectItem::ExprWithAlias { expr, alias } => {
                results.push(alias.clone());
                found.push(expr);
            }
            _ => {}
        }
    }
    if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
        found.extend(keys);
    }
    found.extend(select.having.iter_mut().chain(&mut select.qualify));
    if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
        let is_result =
            |expr: &Expr| matches!(expr, Expr::Identifier(name) if results.iter().any(|it| is_same(it, name)));
        found.extend(keys.iter_mut().map(|key| &mut key.expr).filter(|expr| !is_result(expr)));
    }
    found
}

pub fn merge(select: &mut Select, order_by: Option<&mut OrderBy>) -> Planning<()> {
    let mut sharing = Vec::new();
    select.from.iter_mut().for_each(|table| sharing_joins(table, &mut sharing));
    if sharing.is_empty() {
        return Ok(());
    }
    let mut from = select.from.clone();
    let is_plain =
        |item: &SelectItem| !matches!(item, SelectItem::Wildcard(it) if *it != WildcardAdditionalOptions::default());
    let resolved = from.iter_mut().map(resolve).collect::<Option<Vec<_>>>();
    let Some(resolved) = resolved.filter(|_| select.projection.iter().all(is_plain)) else {
        return refuse_misplaced_keys(select, order_by, &sharing);
    };
    select.from = from;
    let keys: Vec<&Key> = resolved.iter().flat_map(|joined| &joined.keys).collect();
    let find = |name: &Ident| match keys.iter().filter(|key| is_same(&key.name, name)).collect::<Vec<_>>()[..] {
        [only] => Some(*only),
        _ => None,
    };
    let items = std::mem::take(&mut select.projection).into_iter().flat_map(|item| match item {
        SelectItem::Wildcard(_) => resolved.iter().flat_map(Joined::star).collect(),
        SelectItem::UnnamedExpr(Expr::Identifier(name)) if find(&name).is_some_and(|key| key.is_moved) => {
            vec![SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name }]
        }
        other => vec![other],
    });
    select.projection = items.collect();
    // In a WHERE, DataFusion calls every shared column ambiguous.
    if let Some(condition) = &mut select.selection {
        for_each_bare_column(condition, &mut |name| Some(find(name)?.value.clone()));
    }
    for expr in expressions(select, order_by) {
        for_each_bare_column(expr, &mut |name| Some(find(name).filter(|key| key.is_moved)?.value.clone()));
    }
    Ok(())
}

impl Joined {
    fn star(&self) -> Vec<SelectItem> {
        let key = |key: &Key| match key.value.clone() {
            expr if key.is_moved => SelectItem::ExprWithAlias { expr, alias: key.name.clone() },
            expr => SelectItem::UnnamedExpr(expr),
        };
        let table = |(name, keys): &(ObjectName, Vec<Ident>)| {
            let excluded = keys.iter().map(|key| ObjectName::from(vec![key.clone()]));
            let opt_exclude = (!keys.is_empty()).then(|| ExcludeSelectItem::Multiple(excluded.collect()));
            let options = WildcardAdditionalOptions { opt_exclude, ..WildcardAdditionalOptions::default() };
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name.clone()), options)
        };
        self.keys.iter().map(key).chain(self.tables.iter().map(table)).collect()
    }
}

/// Leaves the joins to DataFusion, unless the query uses a shared column that it would take from the wrong side.
fn refuse_misplaced_keys(select: &mut Select, order_by: Option<&mut OrderBy>, joins: &[SharingJoin]) -> Planning<()> {
    let has_star = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let mut named = Vec::new();
    let mut condition = select.selection.clone();
    for expr in expressions(select, order_by).into_iter().chain(&mut condition) {
        for_each_bare_column(expr, &mut |name| {
            named.push(name.clone());
            None
        });
    }
    let is_misplaced = |(at, join): (usize, &SharingJoin)| {
        let may_be_key =
            |name: &Ident| join.names.as_ref().is_none_or(|keys| keys.iter().any(|key| is_same(key, name)));
        let is_shared_again = |later: &SharingJoin| later.names.as_ref().is_none_or(|keys| keys.iter().any(may_be_key));
        let is_used = named.iter().any(may_be_key) || joins[at + 1..].iter().any(is_shared_again);
        let is_wrong_in_star = has_star && join.kept != Kept::Neither && join.kept != join.star_shows;
        is_wrong_in_star || (is_used && matches!(join.kept, Kept::Right | Kept::Both))
    };
    if !joins.iter().enumerate().any(is_misplaced) {
        return Ok(());
    }
    let error = Error::failed("the embedded engine cannot merge the shared columns of this outer join");
    Err(failure_at(error.with_hint("join with ON, and name each column with its table"), select.select_token.0.span))
}
