//! A script, and the statements that it splits into.

use super::{Dialect, Position, Statement};
use crate::error::Result;

/// A script's name and text. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Script {}

impl Script {
    /// Refuses text past the size limit.
    pub fn new(_name: &str, _text: &str) -> Result<Self> {
        todo!()
    }

    pub fn name(&self) -> &str {
        todo!()
    }

    pub fn text(&self) -> &str {
        todo!()
    }

    pub fn splitter(&self) -> Splitter {
        todo!()
    }
}

/// Takes one statement at a time, because `USE` changes the rules for the next. Handles `DELIMITER` itself.
#[derive(Clone, Debug)]
pub struct Splitter {}

impl Splitter {
    /// Skips empty statements. An unclosed string or comment is an error.
    pub fn next(&mut self, _dialect: &Dialect) -> Result<Option<StatementText>> {
        todo!()
    }
}

/// One statement as written, from its first token to its last, without the delimiter.
#[derive(Clone, Debug)]
pub struct StatementText {}

impl StatementText {
    pub fn text(&self) -> &str {
        todo!()
    }

    pub fn position(&self) -> Position {
        todo!()
    }

    pub fn line(&self) -> usize {
        todo!()
    }

    /// The variables that it uses; one from the environment is `env:NAME`.
    pub fn variables(&self) -> Result<Vec<(String, Position)>> {
        todo!()
    }

    /// Binds the variables and parses.
    pub fn parse(&self, _variables: &dyn Variables) -> Result<Statement> {
        todo!()
    }
}

pub trait Variables {
    /// `name` is `env:NAME` for the environment.
    fn lookup(&self, name: &str) -> Binding;
    /// For suggesting the nearest to a misspelled one.
    fn names(&self) -> Vec<String>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    Text(String),
    Null,
    Undefined,
}

/// Hides the passwords in any text: those of URLs and their parameters, and the strings after `IDENTIFIED BY`,
/// `PASSWORD` and the like.
pub fn mask_passwords(_text: &str) -> String {
    todo!()
}
