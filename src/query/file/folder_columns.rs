//! Keeps the columns that folders such as `dt=2024-01-01` give out of `*`, unless `hive => true` asks for them.

use sqlparser::ast::{
    ExcludeSelectItem, Ident, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, WildcardAdditionalOptions,
};

use crate::error::Error;
use crate::query::errors::{Planning, failure_at};
use crate::query::rewrite::clauses::{ends_with, factors, qualifier};

/// A file's table, and the columns that the query names but `*` must leave out.
pub struct HiddenColumns {
    pub table: String,
    pub names: Vec<String>,
}

pub fn hide(select: &mut Select, hidden: &[HiddenColumns]) -> Planning<()> {
    let tables: Vec<(Option<ObjectName>, &[String])> =
        factors(&select.from).into_iter().map(|factor| (qualifier(factor), hidden_in(factor, hidden))).collect();
    if tables.iter().all(|(_, names)| names.is_empty()) {
        return Ok(());
    }
    let has_plain_joins =
        select.from.iter().flat_map(|table| &table.joins).all(|join| !merges_columns(&join.join_operator));
    let mut items = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        let (wanted, options) = match item {
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                (Some(name), options)
            }
            other => {
                items.push(other);
                continue;
            }
        };
        let is_ambiguous = options != WildcardAdditionalOptions::default() || (wanted.is_none() && !has_plain_joins);
        let refusal = || {
            let error = Error::failed("xdb cannot tell whether this * should have the columns of the file's folders");
            failure_at(
                error.with_hint("list the columns, or read the file with hive => true"),
                options.wildcard_token.0.span,
            )
        };
        let count = items.len();
        for (name, hidden) in &tables {
            let name = name.as_ref().filter(|_| !is_ambiguous).ok_or_else(refusal)?;
            if wanted.as_ref().is_none_or(|wanted| ends_with(name, wanted)) {
                let names = hidden.iter().map(|name| ObjectName::from(vec![Ident::with_quote('"', name)]));
                let opt_exclude = (!hidden.is_empty()).then(|| ExcludeSelectItem::Multiple(names.collect()));
                let options = WildcardAdditionalOptions { opt_exclude, ..options.clone() };
                items.push(SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name.clone()),
                    options,
                ));
            }
        }
        if items.len() == count {
            return Err(refusal());
        }
    }
    select.projection = items;
    Ok(())
}

fn hidden_in<'a>(factor: &TableFactor, hidden: &'a [HiddenColumns]) -> &'a [String] {
    let TableFactor::Table { name, .. } = factor else { return &[] };
    let is_named = |columns: &&HiddenColumns| name.0[0].as_ident().is_some_and(|name| name.value == columns.table);
    hidden.iter().find(is_named).map_or(&[], |columns| &columns.names)
}

/// Whether `*` is anything but the columns of both sides.
fn merges_columns(join: &JoinOperator) -> bool {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    let (Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | CrossJoin(on)) =
        join
    else {
        return true;
    };
    matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
}
