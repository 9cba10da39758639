//! Makes the pieces of a syntax tree, and looks into them.

use sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, TimezoneInfo, UnaryOperator, Value,
};

pub const TIMESTAMP: DataType = DataType::Timestamp(None, TimezoneInfo::None);

pub fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

pub fn number(number: u64) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, format: None }
}

pub fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

pub fn negated_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) } } else { expr }
}

/// Joins the terms by `AND` or `OR`, in a tree of the least depth.
pub fn joined(op: &BinaryOperator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() > 1 {
        let later = terms.split_off(terms.len() / 2);
        return binary(joined(op, terms), op.clone(), joined(op, later));
    }
    terms.pop().unwrap_or_else(|| Expr::value(Value::Boolean(*op == BinaryOperator::And)))
}

pub fn function_name(name: &str) -> ObjectName {
    ObjectName::from(vec![Ident::new(name)])
}

pub fn arguments(arguments: impl IntoIterator<Item = Expr>) -> Vec<FunctionArg> {
    arguments.into_iter().map(|expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(expr))).collect()
}

pub fn call(name: &str, values: impl IntoIterator<Item = Expr>) -> Expr {
    let list = FunctionArgumentList { duplicate_treatment: None, args: arguments(values), clauses: Vec::new() };
    Expr::Function(Function {
        name: function_name(name),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// Moves the expression out of its place.
pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub fn as_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => Some(text),
        _ => None,
    }
}

pub fn as_number(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => Some(digits),
        _ => None,
    }
}

pub fn called_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Function(function) => Some(function.name.to_string()),
        Expr::Nested(inner) => called_name(inner),
        _ => None,
    }
}
