//! Predicates for a range of a key. A bound is a list of literals, so the server compares in its own collation.

use crate::syntax::Dialect;
use crate::value::Column;

/// The predicate of a range that has no bounds.
pub const ALL_ROWS: &str = "1 = 1";

/// The keys above `after`, up to and including `through`. A key that has a NULL is in no range.
#[derive(Clone, Debug)]
pub struct KeyRange {
    pub columns: Vec<Column>,
    pub after: Option<Vec<String>>,
    pub through: Option<Vec<String>>,
}

impl KeyRange {
    /// `compares_rows` allows `(a, b) > (1, 2)`. Without it, the comparison is spelled out with `OR`.
    pub(super) fn render(&self, dialect: &Dialect, compares_rows: bool) -> String {
        let names: Vec<String> = self.columns.iter().map(|column| dialect.quote_name(&column.name)).collect();
        let mut terms = null_tests(&self.columns, dialect, "IS NOT NULL");
        // Columns on which the bounds agree become equalities, so that an index scan stops at the upper bound.
        let bounds = self.after.iter().flatten().zip(self.through.iter().flatten());
        let shared = bounds.take_while(|(low, high)| low == high).count().min(names.len() - 1);
        if let Some(after) = &self.after {
            terms.extend((0..shared).map(|at| format!("{} = {}", names[at], after[at])));
            terms.push(compare(&names[shared..], &after[shared..], [">", ">"], compares_rows));
        }
        if let Some(through) = &self.through {
            terms.push(compare(&names[shared..], &through[shared..], ["<", "<="], compares_rows));
        }
        if terms.is_empty() { ALL_ROWS.to_owned() } else { terms.join(" AND ") }
    }
}

/// Applies `test` to each column that can be NULL.
pub(super) fn null_tests(columns: &[Column], dialect: &Dialect, test: &str) -> Vec<String> {
    let nullable = columns.iter().filter(|column| column.nullable);
    nullable.map(|column| format!("{} {test}", dialect.quote_name(&column.name))).collect()
}

/// Compares the columns with the bound in dictionary order. The second operator is for the last column.
fn compare(names: &[String], bound: &[String], operators: [&str; 2], compares_rows: bool) -> String {
    let [strict, last] = operators;
    let name = &names[0];
    let value = &bound[0];
    if names.len() == 1 {
        format!("{name} {last} {value}")
    } else if compares_rows {
        format!("({}) {last} ({})", names.join(", "), bound.join(", "))
    } else {
        let rest = compare(&names[1..], &bound[1..], operators, compares_rows);
        format!("({name} {strict} {value} OR ({name} = {value} AND {rest}))")
    }
}
