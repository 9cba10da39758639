//! Honours or refuses each kind of expression. As in `clauses`, a new field or variant breaks the build.

use sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, DateTimeField, ExactNumberInfo, Expr, Interval, MemberOf, Spanned,
    Subscript, TypedString, UnaryOperator, Value,
};

use super::build::{as_number, as_text, binary, call, called_name, cast, negated_if, take, text};
use super::{Rewriter, casts, comparisons};
use crate::query::dialect::is_json_path;
use crate::query::errors::{Planning, refuse};
use crate::query::functions::{INTEGER_DIVIDE, NEGATE};

const SHOWN_CHARS: usize = 60;

impl Rewriter<'_> {
    /// Returns what takes the place of `expr`, whose own operands are already rewritten.
    pub(super) fn expression(&mut self, expr: &mut Expr) -> Planning<Option<Expr>> {
        Ok(Some(match expr {
            Expr::Function(function) => return self.function(function),
            Expr::Interval(interval) => return Ok(computed_interval(interval)),
            Expr::BinaryOp { left, op, right } => return self.operator(left, op, right),
            Expr::InList { expr, list, negated } => return self.in_list(expr, list, *negated),
            Expr::Between { expr, negated: _, low, high: _ } => {
                comparisons::unwrap_json(expr, low);
                return Ok(None);
            }
            Expr::AnyOp { left, compare_op, right, is_some: _ } => {
                return self.quantified(left, compare_op, right, false);
            }
            Expr::AllOp { left, compare_op, right } => return self.quantified(left, compare_op, right, true),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr }
                if !matches!(**expr, Expr::Value(_) | Expr::Interval(_)) =>
            {
                call(NEGATE, [take(expr)])
            }
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus | UnaryOperator::Not, expr: _ } => {
                return Ok(None);
            }
            // An exponent is how SQL spells an approximate number.
            Expr::Value(literal) => match &literal.value {
                Value::Number(digits, _) if digits.contains(['e', 'E']) => {
                    cast(text(digits), DataType::Double(ExactNumberInfo::None))
                }
                Value::NationalStringLiteral(content) | Value::UnicodeStringLiteral(content) => text(content),
                _ => return Ok(None),
            },
            Expr::Cast { kind, expr, data_type, format: None } => casts::exact(kind, take(expr), data_type)?,
            Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                casts::exact(&CastKind::Cast, Expr::Value(value.clone()), data_type)?
            }
            Expr::Convert { is_try: false, expr, data_type, charset, target_before_value: _, styles }
                if styles.is_empty() && charset.iter().all(|name| name.to_string() == "utf8mb4") =>
            {
                casts::exact(&CastKind::Cast, take(expr), data_type.as_ref().unwrap_or(&DataType::Text))?
            }
            Expr::Like { negated: _, any: false, expr: _, pattern, escape_char }
            | Expr::ILike { negated: _, any: false, expr: _, pattern, escape_char } => {
                if let Some(escape) = escape_char.take() {
                    **pattern = call("like pattern", [take(pattern), *escape]);
                }
                return Ok(None);
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char } => {
                let escape = escape_char.take().map_or_else(|| text("\\"), |escape| *escape);
                let pattern = call("similar pattern", [take(pattern), escape]);
                negated_if(*negated, binary(take(expr), BinaryOperator::PGRegexMatch, pattern))
            }
            Expr::RLike { negated, expr, pattern, regexp: _ } => negated_if(*negated, regexp(expr, pattern)),
            // Text compares by code point, which is what these collations ask for.
            Expr::Collate { expr, collation }
                if matches!(collation.to_string().trim_matches('"'), "c" | "binary" | "utf8mb4_0900_bin") =>
            {
                take(expr)
            }
            Expr::Array(array) => call("array literal", std::mem::take(&mut array.elem)),
            Expr::MemberOf(MemberOf { value, array }) => {
                call("json_contains", [take(array), call("json_array", [call("mysql json", [take(value)])])])
            }
            Expr::CompoundFieldAccess { root, access_chain } => match subscripted(root, access_chain) {
                Some(element) => element,
                None => return Ok(None),
            },
            Expr::Trim { trim_where: _, trim_what: _, expr: _, trim_characters }
                if trim_characters.iter().all(|list| list.len() == 1) =>
            {
                return Ok(None);
            }

            // DataFusion reads every field of these.
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Nested(_) | Expr::Tuple(_) => return Ok(None),
            Expr::IsFalse(_) | Expr::IsNotFalse(_) | Expr::IsTrue(_) | Expr::IsNotTrue(_) => return Ok(None),
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsUnknown(_) | Expr::IsNotUnknown(_) => return Ok(None),
            Expr::IsDistinctFrom(_, _) | Expr::IsNotDistinctFrom(_, _) | Expr::Subquery(_) => return Ok(None),
            Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) => return Ok(None),
            Expr::Wildcard(_) | Expr::QualifiedWildcard(_, _) | Expr::Dictionary(_) => return Ok(None),
            Expr::InSubquery { expr: _, subquery: _, negated: _ }
            | Expr::Exists { subquery: _, negated: _ }
            | Expr::AtTimeZone { timestamp: _, time_zone: _ }
            | Expr::Extract { field: _, syntax: _, expr: _ }
            | Expr::Ceil { expr: _, field: _ }
            | Expr::Floor { expr: _, field: _ }
            | Expr::Position { expr: _, r#in: _ }
            | Expr::Substring { expr: _, substring_from: _, substring_for: _, special: _, shorthand: _ }
            | Expr::Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
            | Expr::Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ }
            | Expr::Struct { values: _, fields: _ }
            | Expr::Named { expr: _, name: _ } => return Ok(None),

            Expr::UnaryOp { .. }
            | Expr::Cast { .. }
            | Expr::Convert { .. }
            | Expr::Like { .. }
            | Expr::ILike { .. }
            | Expr::Collate { .. }
            | Expr::Trim { .. }
            | Expr::JsonAccess { .. }
            | Expr::IsJson { .. }
            | Expr::IsNormalized { .. }
            | Expr::InUnnest { .. }
            | Expr::Prefixed { .. }
            | Expr::MatchAgainst { .. }
            | Expr::Map(_)
            | Expr::OuterJoin(_)
            | Expr::Prior(_)
            | Expr::Lambda(_) => return Err(refuse(format_args!("{:.SHOWN_CHARS$}", expr.to_string()), expr.span())),
        }))
    }

    fn operator(&mut self, left: &mut Expr, op: &BinaryOperator, right: &mut Expr) -> Planning<Option<Expr>> {
        use BinaryOperator as Op;
        let has_path = as_text(right).is_some_and(is_json_path);
        let function = match op {
            Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => return self.comparison(left, op, right),
            Op::Xor => {
                let [left, right] = [left, right].map(|side| cast(take(side), DataType::Boolean));
                return Ok(Some(binary(left, Op::NotEq, right)));
            }
            Op::BitwiseXor => {
                self.warn("^ is a bitwise XOR here, as in MySQL; for a power, write power(a, b)");
                return Ok(None);
            }
            Op::Regexp => return Ok(Some(regexp(left, right))),
            Op::LongArrow if has_path => {
                return Ok(Some(call("json_unquote", [call("json_extract", [take(left), take(right)])])));
            }
            Op::ArrowAt => return Ok(Some(call("jsonb_contains", [take(right), take(left)]))),
            Op::MyIntegerDivide | Op::DuckIntegerDivide => INTEGER_DIVIDE,
            Op::Arrow if has_path => "json_extract",
            Op::Arrow => "json field",
            Op::LongArrow => "json field text",
            Op::HashArrow => "json path",
            Op::HashLongArrow => "json path text",
            Op::AtArrow => "jsonb_contains",
            Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo | Op::StringConcat => return Ok(None),
            Op::And | Op::Or | Op::Spaceship | Op::BitwiseOr | Op::BitwiseAnd | Op::PGBitwiseXor => return Ok(None),
            Op::PGBitwiseShiftLeft | Op::PGBitwiseShiftRight | Op::PGRegexMatch | Op::PGRegexIMatch => return Ok(None),
            Op::PGRegexNotMatch | Op::PGRegexNotIMatch | Op::PGLikeMatch | Op::PGILikeMatch => return Ok(None),
            Op::PGNotLikeMatch | Op::PGNotILikeMatch => return Ok(None),
            other => return Err(refuse(format_args!("the operator {other}"), right.span())),
        };
        Ok(Some(call(function, [take(left), take(right)])))
    }
}

/// MySQL's `REGEXP` ignores letter case under every default collation.
fn regexp(subject: &mut Expr, pattern: &mut Expr) -> Expr {
    binary(cast(take(subject), DataType::Text), BinaryOperator::PGRegexIMatch, take(pattern))
}

/// `tags[1]` and `t.tags[1]`, which the parser reads as `t`, `.tags` and `[1]`.
fn subscripted(root: &Expr, chain: &[AccessExpr]) -> Option<Expr> {
    let (AccessExpr::Subscript(Subscript::Index { index }), dots) = chain.split_last()? else { return None };
    let array = match root {
        _ if dots.is_empty() => root.clone(),
        Expr::Identifier(first) => {
            let part = |dot: &AccessExpr| match dot {
                AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
                _ => None,
            };
            let parts = [Some(first.clone())].into_iter().chain(dots.iter().map(part));
            Expr::CompoundIdentifier(parts.collect::<Option<_>>()?)
        }
        _ => return None,
    };
    let is_struct = called_name(&array).is_some_and(|name| name.ends_with("struct"));
    (as_text(index).is_none() && !is_struct).then(|| call("array element", [array, index.clone()]))
}

/// DataFusion takes only constant intervals, and no quarters. It refuses the other fields by name.
fn computed_interval(interval: &mut Interval) -> Option<Expr> {
    let Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } = interval;
    if last_field.is_some() || leading_precision.is_some() || fractional_seconds_precision.is_some() {
        return None;
    }
    let unit = leading_field.as_ref()?;
    let is_constant = as_number(value).or(as_text(value)).is_some();
    (!is_constant || *unit == DateTimeField::Quarter).then(|| intervals(take(value), &unit.to_string()))
}

/// An interval of `count` times the unit.
pub(super) fn intervals(count: Expr, unit: &str) -> Expr {
    let one = if unit.eq_ignore_ascii_case("quarter") { "3 month".to_owned() } else { format!("1 {unit}") };
    let one = Interval {
        value: Box::new(text(&one)),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    };
    binary(count, BinaryOperator::Multiply, Expr::Interval(one))
}
