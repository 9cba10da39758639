//! A column's CQL type, and how its table stores it.
//!
//! A column's native name says only how its cells are encoded, so that cells pass undecoded wherever that is the same.
//! Its `definition` adds the rest: `frozen<address{street text, zip int}> static`.

use super::dialect::NAME;
use super::type_parser::{self, UserTypes};
use super::types::{CqlType, Scalar, Spelling, scalar_for, scalar_type};
use super::wire;
use crate::connector::Table;
use crate::error::Result;
use crate::value::{Column, NativeType, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub ty: CqlType,
    /// Whatever is nested is always frozen.
    pub frozen: bool,
    pub is_static: bool,
    pub descending: bool,
}

impl Definition {
    pub fn new(ty: CqlType) -> Self {
        Self { ty, frozen: false, is_static: false, descending: false }
    }

    /// Reads a type as `system_schema` spells it, or a column's `definition`.
    pub fn parse(text: &str, user_types: &UserTypes) -> Result<Self> {
        let (ty, role) = type_parser::parse(text, user_types)?;
        Ok(Self { ty, frozen: text.starts_with("frozen<"), is_static: role == "static", descending: role == "desc" })
    }

    /// Returns a Cassandra column's own definition, or else one that holds the column's values.
    pub fn of(column: &Column) -> Result<Self> {
        let is_own = column.native.as_ref().is_some_and(|native| native.driver == NAME);
        match &column.definition {
            Some(text) if is_own => Self::parse(text, &UserTypes::new()),
            _ => Ok(Self::new(CqlType::Scalar(scalar_for(column.intended_type())))),
        }
    }

    /// Whether each element is a cell, with its own TTL and writetime.
    pub fn is_multi_cell(&self) -> bool {
        self.ty.can_freeze() && !self.frozen
    }

    /// Whether the value would be stored as no cell at all, which reads back as NULL.
    pub fn reads_back_as_null(&self, value: &[u8]) -> bool {
        self.is_multi_cell()
            && match self.ty {
                CqlType::Udt { .. } => wire::split(&self.ty, value).is_ok_and(|all| all.iter().all(Option::is_none)),
                _ => value == [0; 4],
            }
    }

    pub fn is_non_frozen_list(&self) -> bool {
        matches!(self.ty, CqlType::List(_)) && !self.frozen
    }

    pub fn is_counter(&self) -> bool {
        self.ty == CqlType::Scalar(Scalar::Counter)
    }

    pub fn is_counter_table(table: &Table) -> bool {
        table.columns.iter().any(|column| Self::of(&column.column).is_ok_and(|definition| definition.is_counter()))
    }

    pub fn column(&self, name: &str) -> Column {
        let ty = match &self.ty {
            CqlType::Scalar(scalar) => scalar_type(scalar),
            _ => Type::Json,
        };
        let role = if self.is_static {
            " static"
        } else if self.descending {
            " desc"
        } else {
            ""
        };
        let spelled =
            if self.frozen { self.ty.spell_frozen(Spelling::Complete) } else { self.ty.spell(Spelling::Complete) };
        Column {
            native: Some(NativeType { driver: NAME, name: self.ty.name() }),
            definition: Some(spelled + role),
            sorts_elements: matches!(self.ty, CqlType::Set(_)),
            ..Column::new(name, ty)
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
        let parsed =
            Definition::parse("frozen<map<text, frozen<tuple<date, frozen<\"My Type\">>>>>", &user_types).unwrap();
        let definition = Definition { is_static: true, ..parsed };
        let column = definition.column("c");
        assert_eq!(Definition::of(&column).unwrap(), definition);
        assert_eq!(column.native.unwrap().name, r#"map<text, tuple<date, {"a ""b""" vector<float, 3>, n int}>>"#);
    }

    #[test]
    fn a_field_name_may_look_like_a_number() {
        let text = r#""t"{1 int, 1e5 text, 2nd set<int>} desc"#;
        let definition = Definition::parse(text, &UserTypes::new()).unwrap();
        assert_eq!(definition.ty.name(), "{1 int, 1e5 text, 2nd set<int>}");
        assert!(definition.descending);
    }

    #[test]
    fn a_malformed_or_unknown_type_is_refused() {
        for text in ["", "list<int", "map<int>", r#""int""#, r#""t"{"a int}"#, "'org.example.Custom'"] {
            assert!(Definition::parse(text, &UserTypes::new()).is_err(), "{text}");
        }
    }
}
