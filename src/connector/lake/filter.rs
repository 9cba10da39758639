//! A query's condition: which rows meet it, and which files and row groups cannot have such a row.

use std::cmp::Ordering;

use jiff::tz::TimeZone;
use regex::Regex;
use sqlparser::ast::{self, BinaryOperator, Expr, UnaryOperator};

use super::order::compare;
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Conversion, DateRange, Leniency, TextType, Type, Value};

const MAX_DEPTH: usize = 100;

/// Each number is a cell of the rows that are tested.
pub enum Filter {
    Constant(bool),
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    IsNull(usize),
    /// The cell has this order to the batch's one value, or is equal to it if the flag is set.
    Beyond(usize, Ordering, bool, Batch),
    /// The batch has one column, in order.
    In(usize, Batch),
    Like(usize, Regex),
    Cells(usize, usize, fn(Ordering) -> bool),
}

/// The least and the greatest value of a column, or two NULLs if it has only NULLs.
pub struct Bounds(Batch);

impl Bounds {
    pub fn of(least: Value<'_>, greatest: Value<'_>) -> Self {
        Self(column_of([least, greatest]))
    }

    pub fn least(&self) -> Value<'_> {
        self.0.get(0, 0)
    }

    pub fn greatest(&self) -> Value<'_> {
        self.0.get(1, 0)
    }
}

fn column_of<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Batch {
    let mut batch = Batch::new(1);
    batch.push_row(values);
    batch
}

/// The first of the sorted values that is not below `value`.
fn first_from<'a>(sorted: &'a Batch, value: Value<'_>) -> Option<Value<'a>> {
    let (mut low, mut high) = (0, sorted.len());
    while low < high {
        let middle = low.midpoint(high);
        if compare(sorted.get(middle, 0), value).is_lt() { low = middle + 1 } else { high = middle }
    }
    (low < sorted.len()).then(|| sorted.get(low, 0))
}

impl Filter {
    pub fn between(cell: usize, least: Value<'_>, greatest: Value<'_>) -> Self {
        let bound = |order, value| Self::Beyond(cell, order, true, column_of([value]));
        Self::All(vec![bound(Ordering::Greater, least), bound(Ordering::Less, greatest)])
    }

    /// `None` is SQL's unknown.
    pub fn test(&self, batch: &Batch, row: usize) -> Option<bool> {
        let value = |cell: &usize| Some(batch.get(row, *cell)).filter(|value| !value.is_null());
        match self {
            Self::Constant(truth) => Some(*truth),
            Self::All(terms) | Self::Any(terms) => {
                let decisive = matches!(self, Self::Any(_));
                let mut result = Some(!decisive);
                for term in terms {
                    match term.test(batch, row) {
                        Some(truth) if truth == decisive => return Some(decisive),
                        Some(_) => {}
                        None => result = None,
                    }
                }
                result
            }
            Self::Not(inner) => inner.test(batch, row).map(|truth| !truth),
            Self::IsNull(cell) => Some(value(cell).is_none()),
            Self::Beyond(cell, order, or_equal, bound) => {
                value(cell).map(|it| compare(it, bound.get(0, 0))).map(|it| it == *order || (*or_equal && it.is_eq()))
            }
            Self::In(cell, list) => {
                value(cell).map(|it| first_from(list, it).is_some_and(|next| compare(next, it).is_eq()))
            }
            Self::Like(cell, pattern) => value(cell).map(|it| pattern.is_match(&it.to_text())),
            Self::Cells(left, right, accepts) => Some(accepts(compare(value(left)?, value(right)?))),
        }
    }

    /// Returns false only if no row within these bounds meets the condition.
    pub fn may_match(&self, bounds_of: &dyn Fn(usize) -> Option<Bounds>) -> bool {
        match self {
            Self::Constant(truth) => *truth,
            Self::All(terms) => terms.iter().all(|term| term.may_match(bounds_of)),
            Self::Any(terms) => terms.iter().any(|term| term.may_match(bounds_of)),
            Self::Beyond(cell, order, or_equal, bound) => bounds_of(*cell).is_none_or(|bounds| {
                let farthest = if order.is_lt() { bounds.least() } else { bounds.greatest() };
                let found = (!farthest.is_null()).then(|| compare(farthest, bound.get(0, 0)));
                found.is_some_and(|found| found == *order || (*or_equal && found.is_eq()))
            }),
            Self::In(cell, list) => bounds_of(*cell).is_none_or(|bounds| {
                !bounds.least().is_null()
                    && first_from(list, bounds.least()).is_some_and(|next| compare(next, bounds.greatest()).is_le())
            }),
            Self::Not(_) | Self::IsNull(_) | Self::Like(..) | Self::Cells(..) => true,
        }
    }
}

/// Makes a [`Filter`] of a condition. The query engine runs whatever this refuses.
pub struct FilterBuilder<'a> {
    /// Finds a column by its name, and gives it a cell.
    pub resolve: &'a mut dyn FnMut(&str) -> Result<(usize, Column)>,
    /// The zone of a time that has no offset.
    pub zone: &'a TimeZone,
}

fn too_complex(expr: &Expr) -> Error {
    let text: String = expr.to_string().chars().take(60).collect();
    Error::failed(format_args!("a Parquet link cannot use `{text}` in this condition")).with_hint(
        "write a plain column first, and compare it with constants by =, <>, <, <=, >, >=, IN, BETWEEN, LIKE and IS NULL. \
         LET can compute the constants",
    )
}

impl FilterBuilder<'_> {
    pub fn build(&mut self, expr: &Expr, depth: usize) -> Result<Filter> {
        let not_if = |negated: &bool, filter| if *negated { Filter::Not(Box::new(filter)) } else { filter };
        Ok(match expr {
            _ if depth > MAX_DEPTH => return Err(Error::failed("the condition is nested too deeply")),
            Expr::Nested(inner) => self.build(inner, depth + 1)?,
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Boolean(truth), .. }) => Filter::Constant(*truth),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => Filter::Not(Box::new(self.build(expr, depth + 1)?)),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let mut terms = Vec::new();
                let mut rest = expr;
                while let Expr::BinaryOp { left, op: next, right } = rest
                    && next == op
                {
                    terms.push(self.build(right, depth + 1)?);
                    rest = left;
                }
                terms.push(self.build(rest, depth + 1)?);
                terms.reverse();
                if *op == BinaryOperator::And { Filter::All(terms) } else { Filter::Any(terms) }
            }
            Expr::BinaryOp { left, op, right } => self.comparison(left, op, right)?.ok_or_else(|| too_complex(expr))?,
            Expr::IsNull(operand) => Filter::IsNull(self.column(operand)?.0),
            Expr::IsNotNull(operand) => not_if(&true, Filter::IsNull(self.column(operand)?.0)),
            Expr::InList { expr, list, negated } => not_if(negated, self.list(expr, list.iter())?),
            Expr::Between { expr: operand, negated, low, high } => {
                let above = self.comparison(operand, &BinaryOperator::GtEq, low)?;
                let both = above.zip(self.comparison(operand, &BinaryOperator::LtEq, high)?);
                not_if(negated, Filter::All(<[_; 2]>::from(both.ok_or_else(|| too_complex(expr))?).into()))
            }
            Expr::Like { negated, any: false, expr: operand, pattern, escape_char: None } => {
                let pattern = like_pattern(pattern).ok_or_else(|| too_complex(expr))?;
                not_if(negated, Filter::Like(self.column(operand)?.0, pattern))
            }
            _ => return Err(too_complex(expr)),
        })
    }

    fn column(&mut self, expr: &Expr) -> Result<(usize, Column)> {
        if let Expr::Identifier(name) = expr { (self.resolve)(&name.value) } else { Err(too_complex(expr)) }
    }

    fn list<'e>(&mut self, operand: &Expr, items: impl Iterator<Item = &'e Expr>) -> Result<Filter> {
        let (cell, column) = self.column(operand)?;
        let constants = items.map(|item| self.constant(item, &column)).collect::<Result<Vec<_>>>()?;
        let mut values: Vec<_> = constants.iter().map(|constant| constant.get(0, 0)).collect();
        values.sort_by(|left, right| compare(*left, *right));
        Ok(Filter::In(cell, column_of(values)))
    }

    fn comparison(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Option<Filter>> {
        let accepts: fn(Ordering) -> bool = match operator {
            BinaryOperator::Eq => Ordering::is_eq,
            BinaryOperator::NotEq => Ordering::is_ne,
            BinaryOperator::Lt => Ordering::is_lt,
            BinaryOperator::LtEq => Ordering::is_le,
            BinaryOperator::Gt => Ordering::is_gt,
            BinaryOperator::GtEq => Ordering::is_ge,
            _ => return Ok(None),
        };
        if let (Ok(left), Ok(right)) = (left.to_string().parse::<i64>(), right.to_string().parse()) {
            return Ok(Some(Filter::Constant(accepts(left.cmp(&right)))));
        }
        let (cell, column) = self.column(left)?;
        if let Expr::Identifier(_) = right {
            let (other_cell, other) = self.column(right)?;
            let is_number = |it: &Column| matches!(it.ty, Type::Int { .. } | Type::Decimal { .. });
            let is_moment = matches!(
                (&column.ty, &other.ty),
                (Type::Date(_), Type::Date(_)) | (Type::DateTime { .. }, Type::DateTime { .. })
            );
            return Ok((is_moment || (is_number(&column) && is_number(&other)))
                .then_some(Filter::Cells(cell, other_cell, accepts)));
        }
        let order = match (accepts(Ordering::Less), accepts(Ordering::Greater)) {
            (false, false) => return self.list(left, [right].into_iter()).map(Some),
            (true, true) => return Ok(Some(Filter::Not(Box::new(self.list(left, [right].into_iter())?)))),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        };
        if matches!(column.ty, Type::Json | Type::Interval { .. } | Type::Other | Type::Enum(_) | Type::Set(_)) {
            return Ok(None);
        }
        Ok(Some(Filter::Beyond(cell, order, accepts(Ordering::Equal), self.constant(right, &column)?)))
    }

    /// Reads a literal as a value of the column's kind, whatever the column's own limits are.
    fn constant(&self, expr: &Expr, column: &Column) -> Result<Batch> {
        let (mut constant, ty) = literal(expr).ok_or_else(|| too_complex(expr))?;
        let range = DateRange { infinities: true, zero_dates: true, ..DateRange::ANY };
        let wanted = match &column.ty {
            Type::Dynamic(_) => return Ok(constant),
            Type::Int { .. } | Type::Year | Type::Bits(_) if matches!(constant.get(0, 0), Value::Int(_)) => {
                return Ok(constant);
            }
            Type::Int { .. } | Type::Decimal { .. } => Type::Decimal { precision: None, scale: None, non_finite: true },
            Type::Text(_) | Type::Enum(_) if ty != Type::TEXT => return Err(too_complex(expr)),
            Type::Text(text) => Type::Text(TextType { padded: text.padded, ..TextType::UNLIMITED }),
            Type::Enum(_) => Type::TEXT,
            Type::Bytes { .. } => Type::BYTES,
            Type::DateTime { .. } => Type::DateTime { digits: 6, range },
            Type::Instant { .. } => Type::Instant { digits: 6, range },
            other => other.clone(),
        };
        if let (Type::Instant { .. }, Value::Text(text)) = (&wanted, constant.get(0, 0))
            && !text.get(10..).is_some_and(|time| time.contains(['+', '-', 'Z', 'z']))
            && let Ok(time) = text.parse::<jiff::civil::DateTime>()
            && let Ok(instant) = self.zone.to_timestamp(time)
        {
            return Ok(column_of([Value::Instant(instant.as_microsecond())]));
        }
        let (from, to) = (Column::new("", ty).computed(), Column::new(&column.name, wanted));
        match Conversion::new(&[from], &[to], &[], Leniency::default()).apply(&mut constant).pop() {
            Some(refusal) => Err(Error::failed(refusal.reason)),
            None => Ok(constant),
        }
    }
}

/// NULL is not among the literals.
fn literal(expr: &Expr) -> Option<(Batch, Type)> {
    let (sign, value) = match expr {
        Expr::Value(value) => ("", &value.value),
        Expr::TypedString(typed) if matches!(typed.data_type, ast::DataType::Date | ast::DataType::Timestamp(..)) => {
            ("", &typed.value.value)
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if let Expr::Value(value) = &**expr => ("-", &value.value),
        _ => return None,
    };
    let of = |value, ty| Some((column_of([value]), ty));
    match value {
        ast::Value::Number(digits, false) => match format!("{sign}{digits}") {
            number if let Ok(int) = number.parse() => of(Value::Int(int), Type::BIGINT),
            number if number.contains(['e', 'E']) => of(Value::Double(number.parse().ok()?), Type::DOUBLE),
            number => Some((
                column_of([Value::Decimal(&number)]),
                Type::Decimal { precision: None, scale: None, non_finite: false },
            )),
        },
        _ if !sign.is_empty() => None,
        ast::Value::Boolean(truth) => of(Value::Bool(*truth), Type::Bool),
        ast::Value::SingleQuotedString(text) => Some((column_of([Value::Text(text)]), Type::TEXT)),
        ast::Value::HexStringLiteral(digits) => {
            Some((column_of([Value::Bytes(&hex::decode(digits).ok()?)]), Type::BYTES))
        }
        _ => None,
    }
}

fn like_pattern(pattern: &Expr) -> Option<Regex> {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. }) = pattern else {
        return None;
    };
    let pattern = regex::escape(text).replace('_', ".").replace('%', ".*");
    Regex::new(&format!("(?s)^{pattern}$")).ok().filter(|_| !text.contains('\\'))
}
