//! Reads a catalog's text of an expression into an [`Expr`]. Whatever it does not know gives `None`.

use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{Expr, Expression, Function};
use crate::connector::Table;

/// A chain of operators nests as deep as it is long, so a longer text is not parsed.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_DEPTH: usize = 100;

/// How one engine spells expressions. Every catalog prints `||` only where it joins text.
pub struct ExpressionRules {
    pub product: &'static str,
    pub dialect: fn() -> Box<dyn sqlparser::dialect::Dialect>,
    /// The functions that only this engine has, or gives this meaning. Names are in lower case.
    pub functions: &'static [(&'static str, Function)],
}

const COMMON_FUNCTIONS: [(&str, Function); 5] = [
    ("abs", Function::Abs),
    ("coalesce", Function::Coalesce),
    ("char_length", Function::CharLength),
    ("octet_length", Function::ByteLength),
    ("lower", Function::Lower),
];

struct Reader<'a> {
    rules: &'a ExpressionRules,
    table: &'a Table,
    depth: usize,
}

impl ExpressionRules {
    pub fn parse(&self, text: &str, table: &Table) -> Expression {
        let tree = self.syntax_tree(text).and_then(|tree| Reader { rules: self, table, depth: 0 }.read(&tree));
        Expression { text: text.to_owned(), tree, origin: Some(self.product) }
    }

    fn syntax_tree(&self, text: &str) -> Option<ast::Expr> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let dialect = (self.dialect)();
        let tokens = Tokenizer::new(dialect.as_ref(), text).tokenize().ok()?;
        let mut parser = Parser::new(dialect.as_ref()).with_tokens(without_both_from(tokens));
        let tree = parser.parse_expr().ok()?;
        (parser.peek_token().token == Token::EOF).then_some(tree)
    }
}

/// PostgreSQL prints `trim(s)` as `TRIM(BOTH FROM s)`, which the parser does not take.
fn without_both_from(tokens: Vec<Token>) -> Vec<Token> {
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let mut kept = Vec::new();
    for token in tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_))) {
        if !is(&token, Keyword::FROM) || kept.pop_if(|last| is(last, Keyword::BOTH)).is_none() {
            kept.push(token);
        }
    }
    kept
}

impl Reader<'_> {
    fn read(&self, tree: &ast::Expr) -> Option<Expr> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        Reader { depth: self.depth + 1, ..*self }.node(tree)
    }

    fn boxed(&self, tree: &ast::Expr) -> Option<Box<Expr>> {
        self.read(tree).map(Box::new)
    }

    fn list(&self, trees: &[ast::Expr]) -> Option<Vec<Expr>> {
        trees.iter().map(|tree| self.read(tree)).collect()
    }

    fn node(&self, tree: &ast::Expr) -> Option<Expr> {
        use ast::Expr as Node;
        let not_if = |negated: bool, expr| if negated { Expr::Not(Box::new(expr)) } else { expr };
        Some(match tree {
            Node::Nested(inner) => self.read(inner)?,
            Node::Value(value) => literal(&value.value)?,
            Node::Prefixed { prefix, value } if prefix.value.starts_with("_utf8") => self.read(value)?,
            Node::Identifier(name) => match self.table.column_index(&name.value) {
                Some(column) => Expr::Column(column),
                None if name.quote_style.is_none() => Expr::Call(self.function(&name.value)?, Vec::new()),
                None => return None,
            },
            Node::UnaryOp { op: UnaryOperator::Not, expr } => Expr::Not(self.boxed(expr)?),
            Node::UnaryOp { op: UnaryOperator::Plus, expr } => {
                self.read(expr).filter(|it| matches!(it, Expr::Number(_)))?
            }
            Node::UnaryOp { op: UnaryOperator::Minus, expr } => match self.read(expr)? {
                Expr::Number(digits) if !digits.starts_with('-') => Expr::Number(format!("-{digits}")),
                other => Expr::Arithmetic(Box::new(Expr::Number("-1".to_owned())), "*", Box::new(other)),
            },
            Node::BinaryOp { left, op, right } => binary(self.boxed(left)?, op, self.boxed(right)?)?,
            Node::IsNull(operand) => Expr::IsNull(self.boxed(operand)?),
            Node::IsNotNull(operand) => not_if(true, Expr::IsNull(self.boxed(operand)?)),
            Node::InList { expr, list, negated } => not_if(*negated, Expr::In(self.boxed(expr)?, self.list(list)?)),
            Node::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                Expr::In(self.boxed(left)?, self.array(right)?)
            }
            Node::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                not_if(true, Expr::In(self.boxed(left)?, self.array(right)?))
            }
            Node::Between { expr, negated, low, high } => {
                let above = Expr::Compare(self.boxed(expr)?, ">=", self.boxed(low)?);
                let below = Expr::Compare(self.boxed(expr)?, "<=", self.boxed(high)?);
                not_if(*negated, Expr::Logic(Box::new(above), "AND", Box::new(below)))
            }
            Node::Like { negated, any: false, expr, pattern, escape_char: None } => {
                not_if(*negated, like(self.boxed(expr)?, self.read(pattern)?)?)
            }
            Node::Trim {
                trim_where: None | Some(ast::TrimWhereField::Both),
                trim_what: None,
                expr,
                trim_characters: None,
            } => Expr::Call(Function::Trim, vec![self.read(expr)?]),
            Node::Case { operand: None, conditions, else_result, .. } => {
                let arm = |arm: &ast::CaseWhen| Some((self.read(&arm.condition)?, self.read(&arm.result)?));
                let other = else_result.as_ref().map_or(Some(Expr::Null), |result| self.read(result))?;
                Expr::Case(conditions.iter().map(arm).collect::<Option<_>>()?, Box::new(other))
            }
            Node::Cast { kind: ast::CastKind::DoubleColon, expr, data_type, .. } => {
                cast(self.read(expr)?, &data_type.to_string().to_lowercase())?
            }
            Node::Function(call) => self.call(call)?,
            _ => return None,
        })
    }

    /// Reads `ARRAY[…]`, which may be cast to an array of text.
    fn array(&self, tree: &ast::Expr) -> Option<Vec<Expr>> {
        match tree {
            ast::Expr::Nested(inner) => self.array(inner),
            ast::Expr::Cast { expr, data_type, .. } if data_type.to_string() == "TEXT[]" => self.array(expr),
            ast::Expr::Array(array) => self.list(&array.elem),
            _ => None,
        }
    }

    fn function(&self, name: &str) -> Option<Function> {
        let mut known = self.rules.functions.iter().chain(&COMMON_FUNCTIONS);
        known.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, function)| *function)
    }

    fn call(&self, call: &ast::Function) -> Option<Expr> {
        // Some calls are known only with their very arguments, such as `datetime('now')`.
        if let Some(function) = self.function(&call.to_string()) {
            return Some(Expr::Call(function, Vec::new()));
        }
        let FunctionArguments::List(list) = &call.args else { return None };
        let argument = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(tree)) => self.read(tree),
            _ => None,
        };
        let arguments = list.args.iter().map(argument).collect::<Option<_>>()?;
        Some(Expr::Call(self.function(&call.name.to_string())?, arguments))
    }
}

fn literal(value: &Value) -> Option<Expr> {
    Some(match value {
        Value::Null => Expr::Null,
        Value::Boolean(flag) => Expr::Bool(*flag),
        Value::Number(digits, _) => number(digits)?,
        Value::SingleQuotedString(text) => Expr::Text(text.clone()),
        Value::HexStringLiteral(digits) => Expr::Bytes(hex::decode(digits).ok()?),
        Value::SingleQuotedByteStringLiteral(bits) => bit_string(bits)?,
        _ => return None,
    })
}

/// Reads plain decimal notation.
pub(super) fn number(text: &str) -> Option<Expr> {
    let digits = text.strip_prefix('-').unwrap_or(text).replacen('.', "", 1);
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| Expr::Number(text.to_owned()))
}

fn bit_string(bits: &str) -> Option<Expr> {
    Some(Expr::Number(u64::from_str_radix(bits, 2).ok()?.to_string()))
}

fn like(operand: Box<Expr>, pattern: Expr) -> Option<Expr> {
    if let Expr::Text(pattern) = pattern { Some(Expr::Like(operand, pattern)) } else { None }
}

fn binary(left: Box<Expr>, operator: &BinaryOperator, right: Box<Expr>) -> Option<Expr> {
    Some(match operator {
        BinaryOperator::Eq => Expr::Compare(left, "=", right),
        BinaryOperator::NotEq => Expr::Compare(left, "<>", right),
        BinaryOperator::Lt => Expr::Compare(left, "<", right),
        BinaryOperator::LtEq => Expr::Compare(left, "<=", right),
        BinaryOperator::Gt => Expr::Compare(left, ">", right),
        BinaryOperator::GtEq => Expr::Compare(left, ">=", right),
        BinaryOperator::Plus => Expr::Arithmetic(left, "+", right),
        BinaryOperator::Minus => Expr::Arithmetic(left, "-", right),
        BinaryOperator::Multiply => Expr::Arithmetic(left, "*", right),
        BinaryOperator::And => Expr::Logic(left, "AND", right),
        BinaryOperator::Or => Expr::Logic(left, "OR", right),
        BinaryOperator::StringConcat => Expr::Call(Function::Concat, vec![*left, *right]),
        BinaryOperator::PGLikeMatch => like(left, *right)?,
        BinaryOperator::PGNotLikeMatch => Expr::Not(Box::new(like(left, *right)?)),
        _ => return None,
    })
}

/// A catalog prints the type of each literal, and each widening of an operand, as a cast. No other cast is read.
fn cast(operand: Expr, ty: &str) -> Option<Expr> {
    let is_integer = matches!(ty, "smallint" | "integer" | "bigint");
    let is_number = is_integer || matches!(ty, "numeric" | "double precision");
    match operand {
        _ if ty.contains('(') && operand != Expr::Null => None,
        Expr::Null => Some(Expr::Null),
        Expr::Text(digits) | Expr::Number(digits) if is_number => {
            number(&digits).filter(|_| !is_integer || !digits.contains('.'))
        }
        Expr::Text(bits) if ty == "\"bit\"" => bit_string(&bits),
        Expr::Text(text) if ty == "bytea" => Some(Expr::Bytes(hex::decode(text.strip_prefix("\\x")?).ok()?)),
        // The cast takes the spaces off.
        Expr::Text(text) if ty == "bpchar" && text.ends_with(' ') => None,
        Expr::Text(_) => Some(operand),
        _ if matches!(ty, "text" | "character varying") => Some(Expr::Call(Function::AsText, vec![operand])),
        _ if ty == "numeric" => Some(Expr::Call(Function::AsNumber, vec![operand])),
        _ => None,
    }
}
