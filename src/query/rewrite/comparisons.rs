//! Comparisons of rows, of JSON, and with the elements of an array.

use sqlparser::ast::{
    BinaryOperator, DataType, ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned,
};

use super::Rewriter;
use super::build::{as_number, as_text, binary, call, called_name, cast, joined, negated_if, take, text};
use crate::error::Error;
use crate::query::errors::{Planning, failure_at, refuse};
use crate::query::functions::gives_json;
use crate::value::array_elements;

impl Rewriter<'_> {
    pub(super) fn comparison(
        &mut self,
        left: &mut Expr,
        op: &BinaryOperator,
        right: &mut Expr,
    ) -> Planning<Option<Expr>> {
        if let (Expr::Tuple(left), Expr::Tuple(right)) = (&mut *left, &mut *right) {
            return self.compare_rows(std::mem::take(left), op, std::mem::take(right)).map(Some);
        }
        unwrap_json(left, right);
        unwrap_json(right, left);
        Ok(None)
    }

    /// DataFusion would compare two structs, in which NULL equals NULL.
    fn compare_rows(&mut self, left: Vec<Expr>, op: &BinaryOperator, right: Vec<Expr>) -> Planning<Expr> {
        use BinaryOperator::{And, Eq, Gt, Lt, LtEq, NotEq, Or};
        if left.len() != right.len() {
            let message = format!("a row of {} values is compared with a row of {}", left.len(), right.len());
            return Err(failure_at(Error::failed(message), Expr::Tuple(right).span()));
        }
        let pairs = left.into_iter().zip(right);
        if matches!(op, Eq | NotEq) {
            let terms = pairs.map(|(left, right)| binary(left, op.clone(), right)).collect();
            return Ok(joined(if *op == Eq { &And } else { &Or }, terms));
        }
        let strict = if matches!(op, Lt | LtEq) { Lt } else { Gt };
        let mut earlier_equal = Vec::new();
        let mut cases = Vec::new();
        let count = pairs.len();
        for (at, (left, right)) in pairs.enumerate() {
            let op = if at + 1 == count { op.clone() } else { strict.clone() };
            let mut terms = earlier_equal.iter().map(|term| self.duplicate(term)).collect::<Planning<Vec<_>>>()?;
            terms.push(binary(self.duplicate(&left)?, op, self.duplicate(&right)?));
            cases.push(joined(&And, terms));
            earlier_equal.push(binary(left, Eq, right));
        }
        Ok(joined(&Or, cases))
    }

    pub(super) fn in_list(&mut self, value: &mut Expr, list: &mut [Expr], is_negated: bool) -> Planning<Option<Expr>> {
        if !matches!(value, Expr::Tuple(_)) {
            if let Some(first) = list.first() {
                unwrap_json(value, first);
            }
            return Ok(None);
        }
        let mut cases = Vec::new();
        for item in list {
            let mut value = self.duplicate(value)?;
            let comparison = self.comparison(&mut value, &BinaryOperator::Eq, item)?;
            cases.push(comparison.ok_or_else(|| refuse("a row among single values", item.span()))?);
        }
        Ok(Some(negated_if(is_negated, joined(&BinaryOperator::Or, cases))))
    }

    /// `ANY` or `ALL`, with a subquery or an array.
    pub(super) fn quantified(
        &mut self,
        value: &mut Expr,
        op: &BinaryOperator,
        set: &mut Expr,
        is_all: bool,
    ) -> Planning<Option<Expr>> {
        let is_membership = *op == if is_all { BinaryOperator::NotEq } else { BinaryOperator::Eq };
        if let Expr::Subquery(subquery) = set {
            let membership =
                || Expr::InSubquery { expr: Box::new(take(value)), subquery: subquery.clone(), negated: is_all };
            return Ok(is_membership.then(membership));
        }
        Ok(Some(match constant_elements(set)? {
            Some(list) if is_membership && !list.is_empty() => {
                Expr::InList { expr: Box::new(take(value)), list, negated: is_all }
            }
            Some(list) => {
                let compare = |element| Ok(binary(self.duplicate(value)?, op.clone(), element));
                let terms = list.into_iter().map(compare).collect::<Planning<_>>()?;
                joined(if is_all { &BinaryOperator::And } else { &BinaryOperator::Or }, terms)
            }
            None if is_membership => negated_if(is_all, call("array has", [take(set), take(value)])),
            None => return Err(refuse(format_args!("{op} with the elements of an array column"), set.span())),
        }))
    }
}

/// The elements of `ARRAY[1, 2]` or `'{1,2}'`.
fn constant_elements(array: &Expr) -> Planning<Option<Vec<Expr>>> {
    if let Some(literal) = as_text(array) {
        let elements = array_elements(literal).map_err(|why| failure_at(Error::failed(why), array.span()))?;
        let null = || Expr::value(sqlparser::ast::Value::Null);
        return Ok(Some(elements.iter().map(|element| element.as_deref().map_or_else(null, text)).collect()));
    }
    let Expr::Function(function) = array else { return Ok(None) };
    let (FunctionArguments::List(list), "array literal") = (&function.args, function.name.to_string().as_str()) else {
        return Ok(None);
    };
    let element = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(element)) => Some(element.clone()),
        _ => None,
    };
    Ok(list.args.iter().map(element).collect())
}

/// MySQL compares the JSON string `"a"` with the SQL string `'a'`, and a JSON number with a SQL number.
pub(super) fn unwrap_json(side: &mut Expr, other: &Expr) {
    if called_name(side).as_deref() != Some("json_extract") || called_name(other).is_some_and(|name| gives_json(&name))
    {
        return;
    }
    let content = call("json_unquote", [take(side)]);
    *side = if as_number(other).is_some_and(|digits| digits.len() <= f64::DIGITS as usize) {
        cast(content, DataType::Double(ExactNumberInfo::None))
    } else {
        content
    };
}
