//! Parses text into a syntax tree, within limits that keep every recursive pass over it inside the stack.

use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::EngineDialect;
use crate::error::{Error, Result};
use crate::syntax::{Dialect, Lexer, mask_passwords};

/// The parser and the planner take hundreds of bytes for each token.
const MAX_TOKENS: usize = 1_000_000;
const EXCERPT_CHARS: usize = 40;
/// This limits parentheses, subqueries and `CASE`s inside each other.
const MAX_NESTING: usize = 64;
/// The parser turns `a + b + c` into a tree that is as deep as the chain is long.
const MAX_CHAIN: usize = 512;
/// A join or union takes more stack than a comparison, and arithmetic takes more time to plan.
const HEAVY_OPERATOR_WEIGHT: usize = 4;

pub fn query(sql: &str) -> Result<Box<ast::Query>> {
    parse_all(sql, Parser::parse_query)
}

pub fn statement(sql: &str) -> Result<ast::Statement> {
    parse_all(sql, Parser::parse_statement)
}

pub fn expression(sql: &str) -> Result<ast::Expr> {
    parse_all(sql, Parser::parse_expr)
}

fn parse_all<T>(sql: &str, parse: fn(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
    if Lexer::new(sql, &Dialect::STANDARD).filter(|token| token.is_code()).nth(MAX_TOKENS).is_some() {
        let error = Error::failed(format_args!("the query is too long: the limit is {MAX_TOKENS} tokens"));
        return Err(error.with_hint("put a long list in a file, and join with that"));
    }
    let syntax_error = |error| syntax_error(error, sql);
    let tokens =
        Tokenizer::new(&EngineDialect, sql).tokenize_with_location().map_err(|error| syntax_error(error.into()))?;
    check_depth(&tokens)?;
    let mut parser = Parser::new(&EngineDialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    let tree = parse(&mut parser).map_err(syntax_error)?;
    parser.expect_token(&Token::EOF).map_err(syntax_error)?;
    Ok(tree)
}

fn syntax_error(error: ParserError, sql: &str) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => too_nested(),
        ParserError::TokenizerError(text) | ParserError::ParserError(text) => {
            Error::failed(format_args!("syntax error: {}", with_excerpt(&text, sql).unwrap_or(text)))
        }
    }
}

/// The parser counts lines within the query, with its variables filled in. The text itself is easier to find.
fn with_excerpt(message: &str, sql: &str) -> Option<String> {
    let (cause, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    let line = sql.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?;
    let start = column.parse::<usize>().ok()?.saturating_sub(EXCERPT_CHARS / 2);
    let excerpt: String = mask_passwords(line).chars().skip(start).take(EXCERPT_CHARS).collect();
    Some(format!("{cause}, near: {}", excerpt.trim()))
}

fn too_nested() -> Error {
    Error::failed(format_args!("the query is nested too deeply: the limit is {MAX_NESTING} levels"))
}

/// Bounds the depth of the tree within one pair of parentheses.
#[derive(Default)]
struct NestingLevel {
    relations: usize,
    /// The operators in the list item that is being read.
    operators: usize,
    deepest_child: usize,
    deepest_item: usize,
}

impl NestingLevel {
    fn end_item(&mut self) {
        self.deepest_item = self.deepest_item.max(self.operators + self.deepest_child);
        self.operators = 0;
        self.deepest_child = 0;
    }

    fn depth(mut self) -> usize {
        self.end_item();
        self.relations * HEAVY_OPERATOR_WEIGHT + self.deepest_item
    }

    fn count(&mut self, token: &Token) {
        use Keyword::{
            AND, AT, BETWEEN, COLLATE, DIV, EXCEPT, FROM, HAVING, ILIKE, IN, INTERSECT, IS, JOIN, LIKE, MEMBER, MINUS,
            MOD, NOT, NOTNULL, OPERATOR, OR, OVERLAPS, REGEXP, RLIKE, SELECT, SIMILAR, THEN, UNION, WHEN, WHERE, XOR,
        };
        match token {
            Token::Comma => self.end_item(),
            Token::Word(word) => match word.keyword {
                JOIN | UNION | EXCEPT | INTERSECT | MINUS => self.relations += 1,
                SELECT | FROM | WHERE | WHEN | THEN | HAVING => self.end_item(),
                AND | OR | XOR | IS | NOT | NOTNULL | IN | LIKE | ILIKE | RLIKE | REGEXP | SIMILAR | BETWEEN | AT
                | COLLATE | MEMBER | OVERLAPS | OPERATOR => self.operators += 1,
                DIV | MOD => self.operators += HEAVY_OPERATOR_WEIGHT,
                _ => {}
            },
            Token::Whitespace(_) | Token::Period | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Plus | Token::Minus | Token::Mul | Token::Div | Token::Mod => {
                self.operators += HEAVY_OPERATOR_WEIGHT
            }
            _ => self.operators += 1,
        }
    }
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut outer: Vec<NestingLevel> = Vec::new();
    let mut level = NestingLevel::default();
    let mut cases = 0_usize;
    for TokenWithSpan { token, .. } in tokens {
        match token {
            Token::LParen if outer.len() == MAX_NESTING => return Err(too_nested()),
            // Past its own limit, the parser would try `CASE` as a name, and report something else.
            Token::Word(word) if word.keyword == Keyword::CASE && cases == MAX_NESTING => return Err(too_nested()),
            Token::Word(word) if word.keyword == Keyword::CASE => cases += 1,
            Token::Word(word) if word.keyword == Keyword::END => cases = cases.saturating_sub(1),
            Token::LParen => outer.push(std::mem::take(&mut level)),
            Token::RParen => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.deepest_child = level.deepest_child.max(inner.depth());
            }
            other => level.count(other),
        }
    }
    if outer.into_iter().chain([level]).map(NestingLevel::depth).sum::<usize>() <= MAX_CHAIN {
        return Ok(());
    }
    let relations = MAX_CHAIN / HEAVY_OPERATOR_WEIGHT;
    let message = format!(
        "the query is too deep: the limit is {MAX_CHAIN} chained operators or {relations} sums, products, joins and unions"
    );
    Err(Error::failed(message).with_hint("write a long chain of ORs as IN (…)"))
}
