//! Conditions for a server that finds rows only by key: whole partitions, then a prefix of the clustering columns.

use datafusion::logical_expr::Operator;

use super::comparison::Comparison;
use super::condition::{Agreement, compare_with};
use super::selection::Selection;
use crate::connector::Table;
use crate::value::Type;

/// A statement's coordinator gathers all of its partitions, so it gets only a few.
const PARTITIONS_PER_STATEMENT: usize = 20;
/// Past this, reading the whole table is as cheap.
const MAX_PARTITIONS: usize = 100_000;
const MAX_CLUSTERING_VALUES: usize = 20;

/// The conditions of each statement, or `None` where the table has to be scanned. `all` selects all its columns.
pub fn lookups(all: &Selection, table: &Table, comparisons: &[Comparison]) -> Option<Vec<Vec<String>>> {
    let (partition_key, clustering) = table.primary_key.split_at_checked(table.partition_key_len)?;
    let (last, leading) = partition_key.split_last()?;
    // A partition is found by its key's bytes, and those of 1.5 are not those of 1.50.
    if partition_key.iter().any(|key| matches!(table.columns[*key].column.ty, Type::Decimal { scale: None, .. })) {
        return None;
    }
    let mut statements = vec![Vec::new()];
    let steps = leading.iter().map(|column| (column, 1)).chain([(last, PARTITIONS_PER_STATEMENT)]);
    for (column, chunk) in steps {
        let (name, literals) = equality(all, *column, comparisons)?;
        if statements.len() * literals.len() > MAX_PARTITIONS {
            return None;
        }
        let terms: Vec<String> =
            literals.chunks(chunk).map(|literals| compare_with(name, Operator::Eq, literals)).collect();
        let extend = |earlier: &Vec<String>, term: &String| earlier.iter().chain([term]).cloned().collect();
        statements =
            statements.iter().flat_map(|earlier| terms.iter().map(move |term| extend(earlier, term))).collect();
    }
    let within = within_partition(all, clustering, comparisons);
    statements.iter_mut().for_each(|conditions| conditions.extend(within.iter().cloned()));
    Some(statements)
}

fn within_partition(all: &Selection, clustering: &[usize], comparisons: &[Comparison]) -> Vec<String> {
    let mut conditions = Vec::new();
    let mut combinations = 1;
    for column in clustering {
        match equality(all, *column, comparisons)
            .filter(|(_, literals)| combinations * literals.len() <= MAX_CLUSTERING_VALUES)
        {
            Some((name, literals)) => {
                combinations *= literals.len();
                conditions.push(compare_with(name, Operator::Eq, &literals));
            }
            None => {
                let bound = |operators: [Operator; 2]| {
                    let mut bounds =
                        comparisons.iter().filter(|it| it.column == *column && operators.contains(&it.operator));
                    bounds.find_map(|comparison| all.narrow(comparison))
                };
                conditions.extend(
                    [[Operator::Gt, Operator::GtEq], [Operator::Lt, Operator::LtEq]].into_iter().filter_map(bound),
                );
                break;
            }
        }
    }
    conditions
}

/// The column's name, and the shortest list of values that it must be among.
fn equality<'a>(all: &'a Selection, column: usize, comparisons: &[Comparison]) -> Option<(&'a str, Vec<String>)> {
    let output = all.outputs.get(column).filter(|output| output.agreement() != Agreement::None)?;
    let lists =
        comparisons.iter().filter(|comparison| comparison.column == column && comparison.operator == Operator::Eq);
    // The server refuses to look for an empty key.
    let lists = lists.filter(|list| !list.values.iter().any(|value| value.to_string().is_empty()));
    let shortest = lists.filter_map(|list| all.literals(output, &list.values)).min_by_key(Vec::len)?;
    Some((&output.sql, shortest))
}
