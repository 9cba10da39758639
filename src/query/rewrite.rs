//! Brings a syntax tree into the form that DataFusion plans: names in one letter case, a name for every result
//! column, and standard SQL for MySQL's shorthands.

use std::collections::{HashMap, HashSet};

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    BinaryOperator, CaseWhen, CastKind, DataType, DateTimeField, ExactNumberInfo, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, Interval, ObjectName, Query, Select, SelectItem,
    SetExpr, UnaryOperator, Value,
};

use super::file::FileCall;
use super::functions::NEGATE;
use super::walk::{Node, walk_query};
use crate::error::Result;

/// How the user spelled the names that the query engine knows in lower case.
#[derive(Default)]
pub struct Spellings {
    /// The names in the outermost select list.
    pub results: HashMap<String, String>,
    pub aliases: HashMap<String, String>,
}

/// `case_sensitive_names` differ from another name only by letter case. In quotes, they keep their case.
pub fn rewrite(query: &mut Query, case_sensitive_names: &HashSet<String>) -> Spellings {
    let mut rewriter = Rewriter { case_sensitive_names, spellings: Spellings::default(), files_seen: 0 };
    if let Some(select) = first_select(&mut query.body) {
        rewriter.name_results(select);
    }
    walk_query(query, &mut |node| rewriter.visit(node));
    rewriter.spellings
}

/// The files that the query reads, in the order in which [`rewrite`] numbers them. The query is not changed.
pub fn file_calls(query: &mut Query) -> Result<Vec<FileCall>> {
    let mut calls = Vec::new();
    walk_query(query, &mut |node| {
        if let Node::EnterTableFactor(factor) = node {
            calls.extend(FileCall::of(factor));
        }
    });
    calls.into_iter().collect()
}

fn first_select(body: &mut SetExpr) -> Option<&mut Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => first_select(&mut query.body),
        SetExpr::SetOperation { left, .. } => first_select(left),
        _ => None,
    }
}

struct Rewriter<'a> {
    case_sensitive_names: &'a HashSet<String>,
    spellings: Spellings,
    files_seen: usize,
}

impl Rewriter<'_> {
    fn visit(&mut self, node: Node<'_>) {
        match node {
            Node::EnterSelect(select) => {
                for item in &select.projection {
                    if let SelectItem::ExprWithAlias { alias, .. } = item {
                        self.spellings.aliases.insert(self.fold(alias), alias.value.clone());
                    }
                }
            }
            Node::EnterTableFactor(factor) if let Some(Ok(call)) = FileCall::of(factor) => {
                call.replace_with_table(factor, self.files_seen);
                self.files_seen += 1;
            }
            Node::Identifier(ident) => ident.value = self.fold(ident),
            Node::LeaveExpr(expr) if let Some(standard) = standard_form(expr) => *expr = standard,
            _ => {}
        }
    }

    fn fold(&self, ident: &Ident) -> String {
        let keeps_case = ident.quote_style.is_some() && self.case_sensitive_names.contains(&ident.value);
        if keeps_case { ident.value.clone() } else { ident.value.to_lowercase() }
    }

    /// A result may repeat a column name, but a plan may not. Trailing spaces make the names distinct.
    fn name_results(&mut self, select: &mut Select) {
        let mut columns = HashSet::new();
        for item in &mut select.projection {
            let (expr, mut alias) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone()),
                SelectItem::UnnamedExpr(expr) => match column_name(expr) {
                    Some(_) if columns.insert(expr.to_string()) => continue,
                    Some(name) => (expr, Ident::with_quote('"', format!("{} ", name.value))),
                    None => (expr, Ident::with_quote('"', expr.to_string())),
                },
                _ => continue,
            };
            let spelling = alias.value.trim_end().to_owned();
            while self.spellings.results.contains_key(&self.fold(&alias)) {
                alias.value.push(' ');
            }
            self.spellings.results.insert(self.fold(&alias), spelling);
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

fn standard_form(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::Function(function) if function.over.is_none() => standard_call(function),
        Expr::Interval(interval) => computed_interval(interval),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !matches!(**expr, Expr::Value(_) | Expr::Interval(_)) => {
            Some(call(NEGATE, vec![(**expr).clone()]))
        }
        // An exponent is how SQL spells an approximate number.
        Expr::Value(literal) => match &literal.value {
            Value::Number(digits, _) if digits.contains(['e', 'E']) => {
                Some(cast(&text(digits), DataType::Double(ExactNumberInfo::None)))
            }
            _ => None,
        },
        _ => None,
    }
}

fn standard_call(function: &Function) -> Option<Expr> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let arguments: Vec<&Expr> = plain.collect::<Option<_>>()?;
    let name = function.name.to_string();
    Some(match (name.as_str(), arguments.as_slice()) {
        ("if", &[condition, then, otherwise]) => Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: vec![CaseWhen { condition: cast(condition, DataType::Boolean), result: then.clone() }],
            else_result: Some(Box::new(otherwise.clone())),
        },
        ("ifnull", &[value, otherwise]) => call("coalesce", vec![value.clone(), otherwise.clone()]),
        ("date_add" | "adddate", &[date, span]) => binary(date.clone(), BinaryOperator::Plus, span.clone()),
        ("date_sub" | "subdate", &[date, span]) => binary(date.clone(), BinaryOperator::Minus, span.clone()),
        ("datediff", &[end, start]) => {
            binary(cast(end, DataType::Date), BinaryOperator::Minus, cast(start, DataType::Date))
        }
        ("date", &[moment]) => cast(moment, DataType::Date),
        ("year" | "quarter" | "month" | "day" | "hour" | "minute" | "second", &[moment]) => {
            call("date_part", vec![text(&name), cast(moment, DataType::Datetime(None))])
        }
        _ => return None,
    })
}

/// DataFusion takes only constant intervals, and no quarters.
fn computed_interval(interval: &Interval) -> Option<Expr> {
    let (Some(unit), None) = (&interval.leading_field, &interval.last_field) else { return None };
    let one = match unit {
        DateTimeField::Quarter => "3 month".to_owned(),
        _ if matches!(*interval.value, Expr::Value(_)) => return None,
        unit => format!("1 {unit}"),
    };
    let one = Interval { value: Box::new(text(&one)), leading_field: None, ..interval.clone() };
    Some(binary((*interval.value).clone(), BinaryOperator::Multiply, Expr::Interval(one)))
}

fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

fn cast(expr: &Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr.clone()), data_type, format: None }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(expr))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}
