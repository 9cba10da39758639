//! Comparisons of a column with constants, as filters and joins ask for them.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::expressions::{self, InListExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};

/// Finds a column's position.
pub type Resolve<'a> = &'a dyn Fn(&Column) -> Option<usize>;

/// With several values, `Eq` is `IN` and `NotEq` is `NOT IN`. There is at least one, and none is NULL.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub column: usize,
    pub operator: Operator,
    pub values: Vec<ScalarValue>,
}

pub fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

impl Comparison {
    fn new(column: usize, operator: Operator, values: Vec<ScalarValue>) -> Option<Self> {
        let is_sound = is_comparison(operator) && !values.is_empty() && !values.iter().any(ScalarValue::is_null);
        is_sound.then_some(Self { column, operator, values })
    }

    pub fn of(expr: &Expr, resolve: Resolve<'_>) -> Option<Self> {
        let column = |expr: &Expr| resolve(expr.try_as_col()?);
        let truth =
            |expr: &Expr, truth| Self::new(column(expr)?, Operator::Eq, vec![ScalarValue::Boolean(Some(truth))]);
        match expr {
            Expr::Column(_) => truth(expr, true),
            Expr::Not(inner) => truth(inner, false),
            Expr::InList(list) => {
                let values = list.list.iter().map(|item| item.as_literal().cloned()).collect::<Option<_>>()?;
                Self::new(column(&list.expr)?, if list.negated { Operator::NotEq } else { Operator::Eq }, values)
            }
            // DataFusion spells a short `IN` this way.
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                let equality = |side| Self::of(side, resolve).filter(|side| side.operator == Operator::Eq);
                let right = equality(right)?;
                let mut left = equality(left)?;
                left.values.extend(right.values);
                (left.column == right.column).then_some(left)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (left.as_literal(), right.as_literal()) {
                (None, Some(value)) => Self::new(column(left)?, *op, vec![value.clone()]),
                (Some(value), None) => Self::new(column(right)?, op.swap()?, vec![value.clone()]),
                _ => None,
            },
            _ => None,
        }
    }

    /// What a join has learned about the rows that can match: their keys, or else their range.
    pub fn of_join(filter: &Arc<dyn PhysicalExpr>) -> Vec<Self> {
        let terms = split_conjunction(filter);
        let keys: Vec<Self> =
            terms.iter().filter_map(|term| term.downcast_ref::<InListExpr>()).flat_map(keys).collect();
        if keys.is_empty() { terms.into_iter().filter_map(bound).collect() } else { keys }
    }
}

fn position(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<expressions::Column>().map(expressions::Column::index)
}

fn constant(expr: &Arc<dyn PhysicalExpr>) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn bound(term: &Arc<dyn PhysicalExpr>) -> Option<Comparison> {
    let binary = term.downcast_ref::<expressions::BinaryExpr>()?;
    Comparison::new(position(binary.left())?, *binary.op(), vec![constant(binary.right())?.clone()])
}

/// A key of several columns comes as a struct, and leaves as a list for each column.
fn keys(list: &InListExpr) -> Vec<Comparison> {
    let of_column = |column: &Arc<dyn PhysicalExpr>, field: Option<usize>| {
        let part = |item| match (constant(item)?, field) {
            (value, None) => Some(value.clone()),
            (ScalarValue::Struct(key), Some(field)) => ScalarValue::try_from_array(key.columns().get(field)?, 0).ok(),
            _ => None,
        };
        let mut values: Vec<ScalarValue> = list.list().iter().map(part).collect::<Option<_>>()?;
        // A NULL key matches nothing, unless the join says that it does; then it also sends `OR … IS NULL`.
        values.retain(|value| !value.is_null());
        if list.negated() { None } else { Comparison::new(position(column)?, Operator::Eq, values) }
    };
    let fields = list.expr().children().into_iter().enumerate();
    let of_fields = fields.filter_map(|(field, column)| of_column(column, Some(field)));
    of_column(list.expr(), None).into_iter().chain(of_fields).collect()
}
