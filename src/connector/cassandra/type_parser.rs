//! Reads a type as `system_schema` spells it, or a column's `definition`.

use std::collections::HashMap;

use super::dialect::DIALECT;
use super::types::{CqlType, SCALARS};
use crate::error::{Error, Result};
use crate::syntax::{TokenKind, TokenList, Tokens};

const MAX_DEPTH: usize = 64;

/// A keyspace's types: for each name, its fields' names and types.
pub type UserTypes = HashMap<String, Vec<(String, String)>>;

/// Returns the type, and the text that follows it.
pub fn parse(text: &str, user_types: &UserTypes) -> Result<(CqlType, String)> {
    parse_at_depth(text, user_types, 0).ok_or_else(|| Error::failed(format_args!("the type {text} is not supported")))
}

fn parse_at_depth(text: &str, user_types: &UserTypes, depth: usize) -> Option<(CqlType, String)> {
    let list = TokenList::new(text, &DIALECT);
    let tokens = list.tokens();
    let mut parser = Parser { tokens, at: 0, user_types };
    let ty = parser.ty(depth)?;
    Some((ty, tokens.source(parser.at..tokens.len()).to_owned()))
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    at: usize,
    user_types: &'a UserTypes,
}

impl Parser<'_> {
    fn ty(&mut self, depth: usize) -> Option<CqlType> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let depth = depth + 1;
        let quoted = self.tokens.kind(self.at) == Some(TokenKind::QuotedName);
        let name = self.word()?;
        if self.eat(b'<') {
            let ty = self.parameterized(&name, depth)?;
            return self.eat(b'>').then_some(ty);
        }
        if self.eat(b'{') {
            let fields = self.list(|parser| Some((parser.word()?, parser.ty(depth)?)))?;
            return self.eat(b'}').then_some(CqlType::Udt { name, fields });
        }
        if let Some((_, scalar)) = SCALARS.iter().find(|(known, _)| !quoted && *known == name) {
            return Some(CqlType::Scalar(scalar.clone()));
        }
        let user_types = self.user_types;
        let fields = user_types.get(&name)?.iter();
        let fields = fields.map(|(field, ty)| Some((field.clone(), parse_at_depth(ty, user_types, depth)?.0)));
        Some(CqlType::Udt { fields: fields.collect::<Option<_>>()?, name })
    }

    fn parameterized(&mut self, name: &str, depth: usize) -> Option<CqlType> {
        if name == "tuple" {
            return self.list(|parser| parser.ty(depth)).map(CqlType::Tuple);
        }
        let first = Box::new(self.ty(depth)?);
        match name {
            "frozen" => Some(*first),
            "list" => Some(CqlType::List(first)),
            "set" => Some(CqlType::Set(first)),
            "map" if self.eat(b',') => Some(CqlType::Map(first, Box::new(self.ty(depth)?))),
            "vector" if self.eat(b',') => Some(CqlType::Vector(first, self.word()?.parse().ok()?)),
            _ => None,
        }
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(b',') {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn eat(&mut self, symbol: u8) -> bool {
        let found = self.tokens.is_symbol(self.at, symbol);
        if found {
            self.at += 1;
        }
        found
    }

    /// A vector's size is a number, and a field's name may look like one.
    fn word(&mut self) -> Option<String> {
        let token = self.tokens.list.get(self.at).filter(|token| token.closed)?;
        let word = match token.kind {
            TokenKind::Number => self.tokens.spelling(self.at).to_owned(),
            _ => self.tokens.identifier(self.at)?.text,
        };
        self.at += 1;
        Some(word)
    }
}
