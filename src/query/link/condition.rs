//! The engine's filters in a server's SQL. A condition never drops a row that the engine would keep.

use std::collections::HashSet;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};

use super::comparison::{Comparison, Resolve, is_comparison};
use super::selection::{Output, Selection};
use crate::mapping::{from_arrow, value_type};
use crate::value::{Affinity, Column, Conversion, Leniency, Type, Value};

pub struct Condition {
    pub sql: String,
    /// It keeps no other rows, so the engine need not check again.
    pub exact: bool,
}

/// How far a server's comparison of a column agrees with the engine's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Agreement {
    /// In equality and in order, with constants and with other columns.
    Full,
    /// In equality and in order, with constants.
    Constants,
    /// In equality with constants.
    Equality,
    /// Texts that are equal in the engine are equal on the server, where others may be too.
    Collated,
    None,
}

impl Output {
    pub fn agreement(&self) -> Agreement {
        match (&self.column.ty, self.column.intended_type()) {
            _ if self.is_aggregate => Agreement::None,
            (Type::Int { .. } | Type::Decimal { .. } | Type::Date(_) | Type::DateTime { .. }, _) => Agreement::Full,
            (Type::Instant { .. }, _) | (Type::Dynamic(Affinity::Integer), Type::Int { .. }) => Agreement::Constants,
            (Type::Bool | Type::Bytes { .. } | Type::Uuid, _) => Agreement::Equality,
            (Type::Text(_) | Type::Dynamic(Affinity::Text), Type::Text(_)) => Agreement::Collated,
            (Type::Enum(_), _) => Agreement::Collated,
            _ => Agreement::None,
        }
    }

    /// A dynamically typed cell that breaks its column's type has to reach the engine, which refuses it.
    pub fn is_typed(&self) -> bool {
        !matches!(self.column.ty, Type::Dynamic(_))
    }
}

impl Selection {
    pub fn condition(&self, expr: &Expr, resolve: Resolve<'_>) -> Option<Condition> {
        if let Some(comparison) = Comparison::of(expr, resolve) {
            return self.compare(&comparison);
        }
        let output = |expr: &Expr| self.outputs.get(resolve(expr.try_as_col()?)?);
        match expr {
            // No condition is negated, so NULL selects the same rows as false.
            Expr::Literal(ScalarValue::Boolean(truth), _) => {
                Some(Condition { sql: format!("1 = {}", u8::from(*truth == Some(true))), exact: true })
            }
            Expr::IsNull(column) => null_test(output(column)?, "IS NULL"),
            Expr::IsNotNull(column) => null_test(output(column)?, "IS NOT NULL"),
            Expr::Like(like) => self.like(output(&like.expr)?, like),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                match (self.condition(left, resolve), self.condition(right, resolve)) {
                    (Some(left), Some(right)) => Some(Condition {
                        sql: format!("({} {op} {})", left.sql, right.sql),
                        exact: left.exact && right.exact,
                    }),
                    (left, right) if *op == Operator::And => Some(Condition { exact: false, ..left.or(right)? }),
                    _ => None,
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => compare_columns(output(left)?, *op, output(right)?),
            _ => None,
        }
    }

    pub fn compare(&self, comparison: &Comparison) -> Option<Condition> {
        let output = self.outputs.get(comparison.column)?;
        let operator = comparison.operator;
        let agreement = output.agreement();
        let is_ordered = matches!(agreement, Agreement::Full | Agreement::Constants);
        if agreement == Agreement::None || !(is_ordered || matches!(operator, Operator::Eq | Operator::NotEq)) {
            return None;
        }
        let literals = self.literals(output, &comparison.values)?;
        let plain = compare_with(&output.sql, operator, &literals);
        if agreement != Agreement::Collated {
            return Some(Condition { sql: plain, exact: output.is_typed() });
        }
        let strict = self.compare_characters(output, comparison);
        let exact = strict.is_some() && output.is_typed();
        // Only the plain comparison can use an index.
        let sql = match (strict, operator) {
            (Some(strict), Operator::Eq) => format!("({plain} AND {strict})"),
            (None, Operator::Eq) => plain,
            (strict, _) => strict?,
        };
        Some(Condition { sql, exact })
    }

    /// For a filter that the engine checks again, the simplest condition will do.
    pub fn narrow(&self, comparison: &Comparison) -> Option<String> {
        let output = self.outputs.get(comparison.column)?;
        if comparison.operator == Operator::Eq && output.agreement() != Agreement::None {
            return Some(compare_with(&output.sql, Operator::Eq, &self.literals(output, &comparison.values)?));
        }
        Some(self.compare(comparison)?.sql)
    }

    fn compare_characters(&self, output: &Output, comparison: &Comparison) -> Option<String> {
        let renderer = self.link.renderer();
        let texts = comparison
            .values
            .iter()
            .map(|value| renderer.exact_text(&renderer.dialect().quote_value(value.try_as_str()??)));
        // A setting can make a server leave the padding on.
        let is_padded = matches!(&output.column.ty, Type::Text(text) if text.padded);
        let column = if is_padded { renderer.without_padding(&output.sql) } else { output.sql.clone() };
        Some(compare_with(&renderer.exact_text(&column)?, comparison.operator, &texts.collect::<Option<Vec<_>>>()?))
    }

    fn like(&self, output: &Output, like: &Like) -> Option<Condition> {
        let pattern = like.pattern.as_literal()?;
        let is_plain = !like.negated
            && !like.case_insensitive
            && like.escape_char.is_none()
            && !pattern.try_as_str()??.contains('\\');
        let is_free_text = matches!(output.column.intended_type(), Type::Text(text) if !text.padded);
        if !is_plain || !is_free_text || output.agreement() != Agreement::Collated {
            return None;
        }
        let pattern = self.literals(output, std::slice::from_ref(pattern))?.pop()?;
        Some(Condition { sql: format!("{} LIKE {pattern}", output.sql), exact: false })
    }

    /// The distinct values, if the column could hold every one as it is. A server may round or refuse any other.
    pub fn literals(&self, output: &Output, values: &[ScalarValue]) -> Option<Vec<String>> {
        let array = ScalarValue::iter_to_array(values.iter().cloned()).ok()?;
        let from = [Column::new("", value_type(array.data_type()).ok()?)];
        let conversion = Conversion::new(&from, std::slice::from_ref(&output.column), &[false], Leniency::default());
        let renderer = self.link.renderer();
        let mut literals = Vec::new();
        let mut seen = HashSet::new();
        for given in from_arrow(&[array], &from).ok()? {
            let mut stored = given.clone();
            if !conversion.apply(&mut stored).is_empty() {
                return None;
            }
            for row in 0..given.len() {
                if matches!(given.get(row, 0), Value::Text(_)) && given.get(row, 0) != stored.get(row, 0) {
                    return None;
                }
                let literal = renderer.literal(stored.get(row, 0), &output.column).ok()?;
                if seen.insert(literal.clone()) {
                    literals.push(literal);
                }
            }
        }
        Some(literals)
    }
}

pub fn compare_with(column: &str, operator: Operator, literals: &[String]) -> String {
    match (literals, operator) {
        ([only], Operator::NotEq) => format!("{column} <> {only}"),
        ([only], _) => format!("{column} {operator} {only}"),
        (_, Operator::NotEq) => format!("{column} NOT IN ({})", literals.join(", ")),
        _ => format!("{column} IN ({})", literals.join(", ")),
    }
}

pub fn compare_columns(left: &Output, operator: Operator, right: &Output) -> Option<Condition> {
    let agree = is_comparison(operator) && left.agreement() == Agreement::Full && right.agreement() == Agreement::Full;
    agree.then(|| Condition { sql: compare_with(&left.sql, operator, std::slice::from_ref(&right.sql)), exact: true })
}

fn null_test(output: &Output, test: &str) -> Option<Condition> {
    let is_in_doubt = match output.column.ty {
        // A record is NULL when all its fields are.
        Type::Other => true,
        // A zero date in a NOT NULL column counts as NULL.
        Type::Date(range) | Type::DateTime { range, .. } | Type::Instant { range, .. } => {
            range.zero_dates && !output.column.nullable
        }
        _ => output.is_aggregate,
    };
    (!is_in_doubt).then(|| Condition { sql: format!("{} {test}", output.sql), exact: true })
}
