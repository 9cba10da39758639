//! A statement that has been split from its script, and is not parsed yet.

use std::ops::Range;

use super::bound::BoundText;
use super::template::{self, Occurrence};
use super::{Dialect, Lexer, Position, Script, Statement, Token, Variables, parser, secrets};
use crate::error::Result;

/// One statement as written, from its first token to its last, without the delimiter.
#[derive(Clone, Debug)]
pub struct StatementText {
    pub(super) script: Script,
    pub(super) range: Range<usize>,
    pub(super) dialect: Dialect,
}

impl StatementText {
    pub fn text(&self) -> &str {
        &self.script.text()[self.range.clone()]
    }

    /// Whether its first word is this keyword.
    pub fn starts_with(&self, keyword: &str) -> bool {
        let first = Lexer::new(self.text(), &self.dialect).find(|token| token.is_code());
        first.is_some_and(|token| self.text()[token.range()].eq_ignore_ascii_case(keyword))
    }

    pub fn position(&self) -> Position {
        self.position_at(0)
    }

    pub(super) fn position_at(&self, offset: usize) -> Position {
        Position { script: self.script.clone(), offset: self.range.start + offset }
    }

    pub fn file(&self) -> &str {
        self.script.name()
    }

    pub fn line(&self) -> usize {
        self.script.line(self.range.start)
    }

    /// Each variable, escaped `$` or malformed variable, with the token that holds it and its own range.
    pub(super) fn templates(&self) -> impl Iterator<Item = (Token, Range<usize>, Occurrence<'_>)> {
        let text = if self.text().contains('$') { self.text() } else { "" };
        Lexer::new(text, &self.dialect).flat_map(move |token| {
            template::find(text, token).into_iter().map(move |(range, found)| (token, range, found))
        })
    }

    /// The variables that it uses; one from the environment is `env:NAME`.
    pub fn variables(&self) -> Result<Vec<(String, Position)>> {
        let variable = |(_, range, found): (Token, Range<usize>, Occurrence)| match found {
            Occurrence::Variable(template) => Some(Ok((template.name.to_owned(), self.position_at(range.start)))),
            Occurrence::Malformed => Some(Err(template::malformed(&self.position_at(range.start)))),
            Occurrence::Dollar => None,
        };
        self.templates().filter_map(variable).collect()
    }

    /// The variables that stand where a password does.
    pub fn password_variables(&self) -> Vec<&str> {
        let passwords = secrets::passwords(self.text());
        let is_password = |range: &Range<usize>| passwords.iter().any(|password| password.contains(&range.start));
        self.templates()
            .filter_map(|(_, range, found)| match found {
                Occurrence::Variable(template) if is_password(&range) => Some(template.name),
                _ => None,
            })
            .collect()
    }

    /// The passwords that are written out in it.
    pub fn literal_passwords(&self) -> Vec<String> {
        let passwords = secrets::passwords(self.text()).into_iter().map(|range| &self.text()[range]);
        let literals = passwords.filter(|password| !password.contains("${") && !password.contains("$<"));
        literals.map(|password| password.replace("''", "'").replace("\\\\", "\\")).collect()
    }

    /// Binds the variables and parses.
    pub fn parse(&self, variables: &dyn Variables) -> Result<Statement> {
        parser::parse(BoundText::new(self, variables)?)
    }
}
