//! The spelling of a variable, and the values that it may take where it stands.
//!
//! It looks only inside the tokens that the lexer finds, and has no quoting rules of its own.

use std::ops::Range;

use super::{Dialect, Lexer, Position, Token, TokenKind};
use crate::error::{Error, Result};

pub trait Variables {
    /// `name` is `env:NAME` for the environment.
    fn lookup(&self, name: &str) -> Binding;
    /// The defined names. An error suggests the one that is nearest to a misspelled name.
    fn names(&self) -> Vec<String>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    Text(String),
    Null,
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    Ident,
    Raw,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Template<'a> {
    pub name: &'a str,
    pub form: Form,
    pub length: usize,
}

pub(super) enum Occurrence<'a> {
    Variable(Template<'a>),
    /// The `$$` of `$${`, which stands for one `$`.
    Dollar,
    Malformed,
}

pub(super) fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_identifier_char)
}

fn is_identifier_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub(super) fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) && text.parse::<f64>().is_ok()
}

/// The variable at the start of `text`.
pub(super) fn parse(text: &str) -> Option<Template<'_>> {
    let (rest, close) = match text.split_at_checked(2)? {
        ("${", rest) => (rest, '}'),
        ("$<", rest) => (rest, '>'),
        _ => return None,
    };
    let (inside, after) = rest.split_at(rest.find(|next| !is_identifier_char(next) && next != ':')?);
    let (name, form) = match inside.rsplit_once(':') {
        Some((name, "ident")) => (name, Form::Ident),
        Some((name, "raw")) => (name, Form::Raw),
        _ => (inside, Form::Plain),
    };
    let well_formed = after.starts_with(close) && is_identifier(name.strip_prefix("env:").unwrap_or(name));
    well_formed.then_some(Template { name, form, length: inside.len() + 3 })
}

/// Finds the variables in a word, a string or a quoted name, each with its range in `text`.
pub(super) fn find<'a>(text: &'a str, token: Token) -> Vec<(Range<usize>, Occurrence<'a>)> {
    let mut found = Vec::new();
    let mut at = token.start;
    if !token.is_quoted() && token.kind != TokenKind::Word {
        return found;
    }
    while let Some(skipped) = text.get(at..token.end).and_then(|rest| rest.find('$')) {
        at += skipped;
        let rest = &text[at..];
        let (length, item) = match parse(rest) {
            Some(template) => (template.length, Some(Occurrence::Variable(template))),
            None if token.is_quoted() && opens_variable(&rest[1..]) => (2, Some(Occurrence::Dollar)),
            None => (1, opens_variable(rest).then_some(Occurrence::Malformed)),
        };
        found.extend(item.map(|item| (at..at + length, item)));
        at += length;
    }
    found
}

/// `$<` is ordinary text too, so it counts only before a name.
fn opens_variable(text: &str) -> bool {
    text.starts_with("${")
        || parse(text).is_some()
        || text.strip_prefix("$<").is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}

/// Escapes text that looks like a variable inside the quotes of foreign SQL, so that it reaches the server as written.
/// Outside quotes such text cannot be escaped, so the word that holds it is returned as the error.
pub fn escape_variables<'a>(sql: &'a str, dialect: &Dialect) -> Result<String, &'a str> {
    let mut escaped = String::new();
    let mut copied = 0;
    for token in Lexer::new(sql, dialect).filter(|token| token.is_quoted() || token.kind == TokenKind::Word) {
        let dollars = sql[token.range()].match_indices('$').map(|(at, _)| token.start + at);
        for at in dollars.filter(|at| opens_variable(&sql[*at..])) {
            if !token.is_quoted() {
                return Err(&sql[token.range()]);
            }
            escaped.extend([&sql[copied..at], "$"]);
            copied = at;
        }
    }
    Ok(escaped + &sql[copied..])
}

pub(super) fn malformed(position: &Position) -> Error {
    position.error("this is not a well-formed variable").with_hint(
        "write ${name}, ${name:ident}, ${name:raw} or ${env:NAME}; in a string, $${ is a literal ${ and $$< a literal $<",
    )
}

pub(super) fn value_of(name: &str, variables: &dyn Variables, position: &Position) -> Result<String> {
    match (variables.lookup(name), name.strip_prefix("env:")) {
        (Binding::Text(value), _) => Ok(value),
        (Binding::Null, _) => Err(position
            .error(format_args!("the variable {name} is NULL"))
            .with_hint("give it a default with COALESCE in its LET")),
        (Binding::Undefined, Some(name)) => {
            Err(position.error(format_args!("the environment variable {name} is not set")))
        }
        (Binding::Undefined, None) => Err(position
            .error(format_args!("undefined variable {name}"))
            .with_hint(format_args!("set it with LET {name} = … or --var {name}=VALUE"))
            .suggesting(name, variables.names())),
    }
}
