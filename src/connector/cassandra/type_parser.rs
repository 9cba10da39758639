//! Reads a type as `system_schema` spells it, or a column's `definition`.

use std::collections::HashMap;

use super::types::{CqlType, Definition, SCALARS};
use crate::error::{Error, Result};

const DEEPEST: usize = 64;

/// A keyspace's types: for each name, its fields' names and types.
pub type UserTypes = HashMap<String, Vec<(String, String)>>;

pub fn parse(text: &str, user_types: &UserTypes) -> Result<Definition> {
    let mut parser = Parser { rest: text, user_types };
    let ty = parser.ty(0).ok_or_else(|| Error::failed(format_args!("the type {text} is not supported")))?;
    let role = parser.rest.trim();
    Ok(Definition { ty, frozen: text.starts_with("frozen<"), is_static: role == "static", descending: role == "desc" })
}

struct Parser<'a> {
    rest: &'a str,
    user_types: &'a UserTypes,
}

impl Parser<'_> {
    fn ty(&mut self, depth: usize) -> Option<CqlType> {
        let depth = Some(depth + 1).filter(|depth| *depth <= DEEPEST)?;
        let quoted = self.rest.trim_start().starts_with('"');
        let name = self.word()?;
        if self.eat('<').is_some() {
            let ty = self.parameterized(&name, depth)?;
            return self.eat('>').map(|()| ty);
        }
        if self.eat('{').is_some() {
            let fields = self.list(|parser| Some((parser.word()?, parser.ty(depth)?)))?;
            return self.eat('}').map(|()| CqlType::Udt { name, fields });
        }
        if let Some((_, scalar)) = SCALARS.iter().find(|(known, _)| !quoted && *known == name) {
            return Some(CqlType::Scalar(scalar.clone()));
        }
        let user_types = self.user_types;
        let fields = user_types.get(&name)?.iter();
        let fields = fields.map(|(field, rest)| Some((field.clone(), Parser { rest, user_types }.ty(depth)?)));
        Some(CqlType::Udt { fields: fields.collect::<Option<_>>()?, name })
    }

    fn parameterized(&mut self, name: &str, depth: usize) -> Option<CqlType> {
        if name == "tuple" {
            return self.list(|parser| parser.ty(depth)).map(CqlType::Tuple);
        }
        let first = Box::new(self.ty(depth)?);
        match (name, self.eat(',')) {
            ("frozen", None) => Some(*first),
            ("list", None) => Some(CqlType::List(first)),
            ("set", None) => Some(CqlType::Set(first)),
            ("map", Some(())) => Some(CqlType::Map(first, Box::new(self.ty(depth)?))),
            ("vector", Some(())) => Some(CqlType::Vector(first, self.word()?.parse().ok()?)),
            _ => None,
        }
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(',').is_some() {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn eat(&mut self, mark: char) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(mark)?;
        Some(())
    }

    fn word(&mut self) -> Option<String> {
        if self.eat('"').is_none() {
            let text = self.rest.trim_start();
            let (word, rest) =
                text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
            self.rest = rest;
            return Some(word.to_owned()).filter(|word| !word.is_empty());
        }
        let mut word = String::new();
        loop {
            let (piece, rest) = self.rest.split_once('"')?;
            word.push_str(piece);
            self.rest = rest.strip_prefix('"').unwrap_or(rest);
            if !rest.starts_with('"') {
                return Some(word);
            }
            word.push('"');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_survives_its_column() {
        let fields = vec![("a \"b\"".to_owned(), "vector<float, 3>".to_owned()), ("n".to_owned(), "int".to_owned())];
        let user_types = UserTypes::from([("My Type".to_owned(), fields)]);
        let parsed = parse("frozen<map<text, frozen<tuple<date, frozen<\"My Type\">>>>>", &user_types).unwrap();
        let definition = Definition { is_static: true, ..parsed };
        let column = definition.column("c");
        assert_eq!(Definition::of(&column).unwrap(), definition);
        assert_eq!(column.native.unwrap().name, r#"map<text, tuple<date, {"a ""b""" vector<float, 3>, n int}>>"#);
    }
}
