//! Calls of functions: their clauses, and the functions that are another spelling of something that the engine has.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    BinaryOperator, CaseWhen, DataType, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Spanned, TimezoneInfo,
};

use super::Rewriter;
use super::build::{
    TIMESTAMP, arguments, as_number, as_text, binary, call, cast, function_name, joined, number, take, text,
};
use super::expressions::intervals;
use crate::error::Error;
use crate::query::errors::{Planning, failure_at, refuse};
use crate::query::functions::{ROW_KEY, parsed_parts};

/// The functions that [`scalar_form`] rewrites.
pub const SCALAR_FORMS: &str = "adddate date date_add date_sub datediff day dayofmonth dayofyear hour if isnull lcase \
    mid minute mod month quarter second sign subdate time timestamp timestampadd truncate ucase weekofyear year";
/// The aggregates that [`Rewriter::aggregate_form`] rewrites.
pub const AGGREGATE_FORMS: &str = "every group_concat json_agg json_arrayagg json_object_agg json_objectagg jsonb_agg \
    jsonb_object_agg std stddev_samp variance";

/// What to write in place of a function that the engine lacks.
const EQUIVALENTS: [(&str, &str); 12] = [
    ("age", "subtract the timestamps, or write TIMESTAMPDIFF(unit, from, to)"),
    ("timediff", "subtract the timestamps, or write TIMESTAMPDIFF(unit, from, to)"),
    ("make_interval", "write n * INTERVAL '1 day'"),
    ("addtime", "add an INTERVAL"),
    ("subtime", "subtract an INTERVAL"),
    ("strftime", "write DATE_FORMAT(t, '%Y-%m-%d')"),
    ("time_format", "write to_char(t, 'HH24:MI')"),
    ("format", "write to_char(n, 'FM999,999.00') for a number, or || for text"),
    ("len", "write char_length(text)"),
    ("listagg", "write string_agg(text, separator)"),
    ("gen_random_uuid", "write uuid()"),
    ("getdate", "write now()"),
];

pub fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|other| other == name)
}

impl Rewriter<'_> {
    pub(super) fn function(&mut self, function: &mut Function) -> Planning<Option<Expr>> {
        let Function { name, uses_odbc_syntax: _, parameters, args, within_group, filter, null_treatment, over } =
            function;
        let span = name.span();
        let name = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect::<Vec<_>>().join(".");
        let FunctionArgumentList { duplicate_treatment, args, clauses } = match (parameters, args) {
            (FunctionArguments::None, FunctionArguments::List(list)) => list,
            (FunctionArguments::None, FunctionArguments::None) => return Ok(None),
            (FunctionArguments::None, FunctionArguments::Subquery(_)) => {
                return Err(refuse(format_args!("{name}(SELECT …)"), span));
            }
            _ => return Err(refuse(format_args!("two lists of arguments after {name}"), span)),
        };
        self.calls.push((name.clone(), span));
        if !self.functions.is_scalar(&name) && !is_among(&name, SCALAR_FORMS) {
            if !self.functions.has(&name) && !is_among(&name, AGGREGATE_FORMS) {
                return Err(failure_at(self.unknown_function(&name), span));
            }
            let sorts_by_position = |clause: &FunctionArgumentClause| matches!(clause, FunctionArgumentClause::OrderBy(keys) if keys.iter().any(|key| as_number(&key.expr).is_some()));
            if clauses.iter().any(sorts_by_position) {
                return Err(refuse(format_args!("a position after ORDER BY inside {name}"), span));
            }
            return Ok(self.aggregate_form(&name, function));
        }
        let clause = [
            (duplicate_treatment.is_some(), "DISTINCT or ALL"),
            (filter.is_some(), "FILTER"),
            (over.is_some(), "OVER"),
            (!within_group.is_empty(), "WITHIN GROUP"),
            (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        ];
        let clause = clause.into_iter().find(|(is_present, _)| *is_present).map(|(_, clause)| clause.to_owned());
        if let Some(clause) = clause.or_else(|| clauses.first().map(ToString::to_string)) {
            return Err(refuse(format_args!("{clause} with {name}, which is not an aggregate"), span));
        }
        let standard = plain_arguments(args).and_then(|mut values| scalar_form(&name, &mut values));
        if standard.is_none() && !self.functions.is_scalar(&name) {
            return Err(failure_at(Error::failed(format_args!("{name} does not take these arguments")), span));
        }
        Ok(standard)
    }

    fn unknown_function(&self, name: &str) -> Error {
        let error = Error::failed(format_args!("the embedded engine has no function {name}"));
        if let Some((_, hint)) = EQUIVALENTS.iter().find(|(other, _)| *other == name) {
            return error.with_hint(hint);
        }
        let way_out = "a server can run it, in query('link', 'SELECT …')";
        let is_typo = |other: &String| name.len() > 4 && strsim::damerau_levenshtein(name, other) == 1;
        match self.functions.names().into_iter().find(is_typo) {
            Some(other) => error.with_hint(format_args!("did you mean {other}? If not, {way_out}")),
            None => error.with_hint(way_out),
        }
    }

    /// An aggregate that collects values becomes `array_agg`, inside a function that finishes the result.
    fn aggregate_form(&mut self, name: &str, function: &mut Function) -> Option<Expr> {
        let FunctionArguments::List(list) = &mut function.args else { return None };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let mut values: Vec<Expr> = plain_arguments(&mut list.args)?.into_iter().map(|value| value.clone()).collect();
        let mut separator = text(",");
        let (aggregate, finish) = match (name, values.as_mut_slice()) {
            ("every", _) => ("bool_and", None),
            ("std", _) => ("stddev_pop", None),
            ("stddev_samp", _) => ("stddev", None),
            ("variance", _) => {
                self.warn("variance is var_samp here, as in PostgreSQL; for MySQL's variance, write var_pop");
                ("var_samp", None)
            }
            ("count", [_, _, ..]) if is_distinct => {
                values = vec![call(ROW_KEY, values)];
                ("count", None)
            }
            ("array_agg", [_]) => ("array_agg", Some("array text")),
            ("group_concat", [_, others @ ..]) => {
                if !others.is_empty() {
                    let texts = values.into_iter().map(|value| cast(value, DataType::Text));
                    values = vec![joined(&BinaryOperator::StringConcat, texts.collect())];
                }
                list.clauses.retain(|clause| {
                    let FunctionArgumentClause::Separator(given) = clause else { return true };
                    separator = Expr::Value(given.clone());
                    false
                });
                ("array_agg", Some("concat elements"))
            }
            ("json_agg" | "jsonb_agg" | "json_arrayagg", [value]) => {
                *value = json_value(name, take(value));
                ("array_agg", Some("json elements"))
            }
            ("json_object_agg" | "jsonb_object_agg" | "json_objectagg", [key, value]) => {
                values = vec![call("json member", [take(key), json_value(name, take(value))])];
                ("array_agg", Some("json members"))
            }
            _ => return None,
        };
        list.args = arguments(values);
        function.name = function_name(aggregate);
        let collected = Expr::Function(function.clone());
        let finished = match finish? {
            "concat elements" => call("concat elements", [collected, separator]),
            finish => call(finish, [collected]),
        };
        let is_normalised = name.starts_with("jsonb") || matches!(name, "json_arrayagg" | "json_objectagg");
        Some(if is_normalised { call("jsonb", [finished]) } else { finished })
    }
}

fn plain_arguments(arguments: &mut [FunctionArg]) -> Option<Vec<&mut Expr>> {
    let plain = arguments.iter_mut().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// The value as JSON, in the way of the server that has this function.
fn json_value(function: &str, value: Expr) -> Expr {
    let is_mysql = matches!(function, "json_array" | "json_object" | "json_arrayagg" | "json_objectagg")
        || matches!(function, "json_set" | "json_insert" | "json_replace");
    call(if is_mysql { "mysql json" } else { "to_json" }, [value])
}

/// The arguments are left as they are if there is no other form.
fn scalar_form(name: &str, values: &mut [&mut Expr]) -> Option<Expr> {
    use BinaryOperator::{Minus, Modulo, Plus};
    let renamed = |name, values: &mut [&mut Expr]| call(name, values.iter_mut().map(|value| take(value)));
    let part = |unit, moment: &mut Expr| call("date_part", [text(unit), cast(take(moment), TIMESTAMP)]);
    Some(match (name, &mut *values) {
        ("if", [condition, then, otherwise]) => Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: vec![CaseWhen { condition: cast(take(condition), DataType::Boolean), result: take(then) }],
            else_result: Some(Box::new(take(otherwise))),
        },
        ("ifnull", [_, _]) => renamed("coalesce", values),
        ("isnull", [value]) => Expr::IsNull(Box::new(take(value))),
        ("ucase", [_]) => renamed("upper", values),
        ("lcase", [_]) => renamed("lower", values),
        // `trunc` would take an integer for a double, and it leaves zeros, which `round` drops.
        ("truncate", [value, digits]) => {
            let one = cast(number(1), DataType::Decimal(sqlparser::ast::ExactNumberInfo::PrecisionAndScale(1, 0)));
            let value = binary(take(value), BinaryOperator::Multiply, one);
            call("round", [call("trunc", [value, digits.clone()]), take(digits)])
        }
        ("sign", [_]) => cast(renamed("signum", values), DataType::BigInt(None)),
        ("mid", [_, _] | [_, _, _]) => renamed("mysql substring", values),
        ("mod", [left, right]) => binary(take(left), Modulo, take(right)),
        ("date_add" | "adddate", [date, span]) => binary(take(date), Plus, take(span)),
        ("date_sub" | "subdate", [date, span]) => binary(take(date), Minus, take(span)),
        ("datediff", [end, start]) => binary(cast(take(end), DataType::Date), Minus, cast(take(start), DataType::Date)),
        ("date", [moment]) => cast(take(moment), DataType::Date),
        ("timestamp", [moment]) => cast(take(moment), TIMESTAMP),
        ("time", [moment]) => call("time of day", [take(moment)]),
        ("year" | "quarter" | "month" | "day" | "hour" | "minute" | "second", [moment]) => part(name, moment),
        ("dayofmonth", [moment]) => part("day", moment),
        ("dayofyear", [moment]) => part("doy", moment),
        ("weekofyear", [moment]) => part("week", moment),
        ("timestampadd", [Expr::Identifier(unit), count, moment]) => {
            binary(take(moment), Plus, intervals(take(count), &unit.value))
        }
        ("timestampdiff", [Expr::Identifier(unit), from, to]) => call(name, [text(&unit.value), take(from), take(to)]),
        // DataFusion's own functions of these names take formats with `%`.
        ("to_date" | "to_timestamp", [_, format]) if as_text(format).is_some_and(|format| !format.contains('%')) => {
            let to = DataType::Timestamp(None, TimezoneInfo::Tz);
            cast(renamed("parse timestamp", values), if name == "to_date" { DataType::Date } else { to })
        }
        ("str_to_date", [_, format]) => match parsed_parts(as_text(format)?) {
            (true, false) => cast(renamed(name, values), DataType::Date),
            (false, true) => call("time of day", [renamed(name, values)]),
            _ => return None,
        },
        ("to_jsonb", [_]) => call("jsonb", [renamed("to_json", values)]),
        ("json_array" | "json_build_array" | "jsonb_build_array", _) => {
            call(name, values.iter_mut().map(|value| json_value(name, take(value))))
        }
        ("json_object" | "json_build_object" | "jsonb_build_object", _)
        | ("json_set" | "json_insert" | "json_replace", _) => {
            let first_value = if name.ends_with("object") { 1 } else { 2 };
            let argument = |(at, value): (usize, &mut &mut Expr)| {
                let is_value = at >= first_value && (at - first_value) % 2 == 0;
                if is_value { json_value(name, take(value)) } else { take(value) }
            };
            call(name, values.iter_mut().enumerate().map(argument))
        }
        _ => return None,
    })
}
