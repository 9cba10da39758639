//! Predicates that select exactly a set of keys: lists, and ranges only where no other key can lie between.

use std::collections::BTreeMap;

use crate::connector::Capabilities;
use crate::error::Result;
use crate::syntax::Dialect;
use crate::value::{Column, Type, Value};

/// From 1,000 values on, MariaDB turns a list into a join, which may scan and so lock the whole table.
const LIST_VALUES: usize = 900;
/// A server without `OR` reads each value of a list by itself, and one node has to gather all the answers.
const LIST_VALUES_WITHOUT_OR: usize = 100;
/// A statement stays within what range optimizers, expression trees and small packets take.
const STATEMENT_VALUES: usize = 3_600;
const STATEMENT_TERMS: usize = 200;
const STATEMENT_BYTES: usize = 128 << 10;
/// A server tests each range against each row, so a short run is cheaper in a list.
const SHORTEST_RUN: usize = 16;
const SHORTEST_ARRAY: usize = 16;

/// Gathers terms into predicates, each for one statement.
struct Predicates {
    finished: Vec<String>,
    terms: Vec<String>,
    values: usize,
    bytes: usize,
    has_or: bool,
}

/// `values` holds the keys one after another.
pub(super) fn render(
    key: &[&Column],
    values: &[Value<'_>],
    dialect: &Dialect,
    capabilities: &Capabilities,
    literal: &dyn Fn(Value<'_>, &Column) -> Result<String>,
) -> Result<Vec<String>> {
    let Some((last, leading)) = key.split_last() else { return Ok(Vec::new()) };
    let (has_or, has_arrays) = (capabilities.or_in_filters, capabilities.arrays_in_filters);

    // Keys that differ only in their last column share one list.
    let mut groups = BTreeMap::<String, Vec<Value<'_>>>::new();
    for row in values.chunks_exact(key.len()) {
        let mut prefix = String::new();
        for (column, value) in leading.iter().zip(row) {
            prefix += &format!("{} = {} AND ", dialect.quote_name(&column.name), literal(*value, column)?);
        }
        groups.entry(prefix).or_default().push(row[leading.len()]);
    }

    let mut predicates = Predicates::new(has_or);
    for (prefix, mut values) in groups {
        let subject = prefix + &dialect.quote_name(&last.name);
        if has_or && matches!(last.ty, Type::Int { .. }) {
            for (low, high) in take_runs(&mut values) {
                let low = literal(Value::Int(low), last)?;
                let high = literal(Value::Int(high), last)?;
                predicates.push(format!("{subject} BETWEEN {low} AND {high}"), 1);
            }
        }
        if has_arrays && values.len() >= SHORTEST_ARRAY && values.iter().all(|value| is_integer_of(&last.ty, *value)) {
            for array in values.chunks(STATEMENT_VALUES) {
                let digits: Vec<_> = array.iter().map(|value| value.to_text()).collect();
                predicates.push(format!("{subject} = ANY ('{{{}}}')", digits.join(",")), array.len());
            }
            continue;
        }
        let literals = values.into_iter().map(|value| literal(value, last)).collect::<Result<Vec<_>>>()?;
        predicates.push_lists(&subject, &literals);
    }
    Ok(predicates.finish())
}

/// An array takes the column's type, so a value outside that would be an error.
fn is_integer_of(ty: &Type, value: Value<'_>) -> bool {
    matches!((ty, value), (Type::Int { min, max }, Value::Int(it)) if (*min..=*max).contains(&it.into()))
}

pub(super) fn outline(key: &[&Column], dialect: &Dialect) -> String {
    let mut names: Vec<_> = key.iter().map(|column| dialect.quote_name(&column.name)).collect();
    let last = names.pop().unwrap_or_default();
    names.iter().map(|name| format!("{name} = … AND ")).chain([format!("{last} IN (…)")]).collect()
}

/// Takes the runs of consecutive integers out of `values`, and returns their bounds. Each run's last value stays:
/// a range scan also locks the row after its end, and that way it is one of the chunk's own.
fn take_runs(values: &mut Vec<Value<'_>>) -> Vec<(i64, i64)> {
    let integer = |value: &Value<'_>| if let Value::Int(integer) = value { Some(*integer) } else { None };
    let mut integers: Vec<i64> = values.iter().filter_map(integer).collect();
    values.retain(|value| integer(value).is_none());
    integers.sort_unstable();
    let mut runs = Vec::new();
    for run in integers.chunk_by(|before, after| before.checked_add(1) == Some(*after)) {
        match run {
            [first, .., end, last] if run.len() >= SHORTEST_RUN => {
                runs.push((*first, *end));
                values.push(Value::Int(*last));
            }
            _ => values.extend(run.iter().copied().map(Value::Int)),
        }
    }
    runs
}

impl Predicates {
    fn new(has_or: bool) -> Self {
        Self { finished: Vec::new(), terms: Vec::new(), values: 0, bytes: 0, has_or }
    }

    fn push_lists(&mut self, subject: &str, literals: &[String]) {
        let longest = literals.iter().map(String::len).max().unwrap_or(0).max(1);
        let max_values = if self.has_or { LIST_VALUES } else { LIST_VALUES_WITHOUT_OR };
        for list in literals.chunks((STATEMENT_BYTES / longest).clamp(1, max_values)) {
            self.push(format!("{subject} IN ({})", list.join(", ")), list.len());
        }
    }

    fn push(&mut self, term: String, values: usize) {
        let fits = self.terms.len() < STATEMENT_TERMS
            && self.values + values <= STATEMENT_VALUES
            && self.bytes + term.len() <= STATEMENT_BYTES;
        if !(self.has_or && fits) {
            self.flush();
        }
        self.values += values;
        self.bytes += term.len();
        self.terms.push(term);
    }

    fn flush(&mut self) {
        if !self.terms.is_empty() {
            self.finished.push(std::mem::take(&mut self.terms).join(" OR "));
        }
        self.values = 0;
        self.bytes = 0;
    }

    fn finish(mut self) -> Vec<String> {
        self.flush();
        self.finished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_the_rest_are_the_same_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for density in [10, 90, 99, 100] {
            let near_the_limit = (i64::MAX - 500..=i64::MAX).chain(-500..500).chain([i64::MIN]);
            let mut keys: Vec<i64> = near_the_limit.filter(|_| random.u8(..100) < density).collect();
            let mut values: Vec<_> = keys.iter().copied().map(Value::Int).collect();
            let runs = take_runs(&mut values);
            assert!(density < 99 || !runs.is_empty());
            let listed = values.iter().map(|value| value.to_text().parse().unwrap());
            let mut selected: Vec<i64> = runs.into_iter().flat_map(|(first, end)| first..=end).chain(listed).collect();
            selected.sort_unstable();
            keys.sort_unstable();
            assert_eq!(selected, keys);
        }
    }
}
