//! The small steps of parsing: keywords, names, strings, options and fragments.

use std::ops::Range;
use std::sync::Arc;

use super::bound::BoundText;
use super::tables::{self, Role};
use super::tokens::Tokens;
use super::{Fragment, Name, Position, Setting, TableName, TokenKind};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    bound: &'a Arc<BoundText>,
    pub tokens: Tokens<'a>,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bound: &'a Arc<BoundText>) -> Self {
        Self { bound, tokens: bound.tokens(), at: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.tokens.len()
    }

    fn position_of(&self, at: usize) -> Position {
        self.bound.position(self.tokens.span(at..at + 1).start)
    }

    pub fn position(&self) -> Position {
        self.position_of(self.at)
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.position().error(message)
    }

    /// The message does not repeat a string or a quoted name, because it may hold a password.
    pub fn expected(&self, what: &str) -> Error {
        let found = match self.tokens.kind(self.at) {
            None => "the end of the statement",
            Some(TokenKind::Text { .. } | TokenKind::DollarText) => "a string",
            Some(TokenKind::QuotedName) => "a quoted name",
            Some(_) => self.tokens.spelling(self.at),
        };
        self.error(format_args!("expected {what}, found {}", &found[..found.floor_char_boundary(64)]))
    }

    /// Steps over these keywords if they all come next.
    pub fn take(&mut self, keywords: &[&str]) -> bool {
        let found = self.tokens.are(self.at, keywords);
        if found {
            self.at += keywords.len();
        }
        found
    }

    pub fn take_symbol(&mut self, symbol: u8) -> bool {
        let found = self.tokens.is_symbol(self.at, symbol);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, keyword: &str) -> Result<()> {
        if self.take(&[keyword]) { Ok(()) } else { Err(self.expected(keyword)) }
    }

    pub fn expect_symbol(&mut self, symbol: u8) -> Result<()> {
        if self.take_symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("'{}'", char::from(symbol)))) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let error = self.expected("the end of the statement");
        let gap = &self.tokens.text[self.tokens.span(0..self.at).end..self.tokens.span(self.at..self.at + 1).start];
        Err(if gap.contains('\n') { error.with_hint("is a semicolon missing before it?") } else { error })
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        if !self.tokens.is_name(self.at) {
            return Err(self.expected(what));
        }
        let name = self.bound.name(self.tokens.list[self.at]);
        if name.text.is_empty() {
            return Err(self.expected(what));
        }
        self.at += 1;
        Ok(name)
    }

    /// `link[.database]`.
    pub fn link_and_database(&mut self) -> Result<(Name, Option<Name>)> {
        let link = self.name("a link's name")?;
        let database = if self.take_symbol(b'.') { Some(self.name("a database's name")?) } else { None };
        Ok((link, database))
    }

    pub fn table(&mut self) -> Result<TableName> {
        let start = self.at;
        self.name("a table's name")?;
        while self.take_symbol(b'.') {
            self.name("a name after the dot")?;
        }
        tables::table_name(self.bound, self.tokens, start..self.at)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take_symbol(b',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(a, b)`.
    pub fn columns(&mut self) -> Result<Vec<Name>> {
        self.expect_symbol(b'(')?;
        let columns = self.list(|cursor| cursor.name("a column's name"))?;
        self.expect_symbol(b')')?;
        Ok(columns)
    }

    pub fn string(&mut self, what: &str) -> Result<String> {
        let at = self.at + usize::from(self.tokens.is(self.at, "E"));
        match self.tokens.list.get(at) {
            Some(&token) if matches!(token.kind, TokenKind::Text { .. } | TokenKind::DollarText) => {
                self.at = at + 1;
                Ok(self.bound.content(token))
            }
            _ => Err(self.expected(&format!("{what} in single quotes"))),
        }
    }

    /// `name = value`.
    pub fn setting(&mut self) -> Result<Setting> {
        let start = self.at;
        let Name { text, position, .. } = self.name("an option's name")?;
        self.expect_symbol(b'=')?;
        let value = self.string("").or_else(|_| self.bare_value())?;
        // A value that became part of a shell command could run a command of its own.
        if text.to_lowercase() == "password_command" && self.bound.has_variable_in(self.tokens.span(start..self.at)) {
            let hint = "read an environment variable in the command, as $NAME";
            return Err(position.error("password_command takes no variables").with_hint(hint));
        }
        Ok(Setting { name: text.to_lowercase(), value, position })
    }

    fn bare_value(&mut self) -> Result<String> {
        let start = self.at;
        let signed = self.take_symbol(b'-') || self.take_symbol(b'+');
        let fraction = self.take_symbol(b'.');
        match self.tokens.kind(self.at) {
            Some(TokenKind::Number) => self.at += 1,
            Some(TokenKind::Word) if !signed && !fraction => self.at += 1,
            _ => return Err(self.expected("a number, a word, or a string in single quotes")),
        }
        Ok((start..self.at).map(|at| self.tokens.spelling(at)).collect())
    }

    /// `[OPTIONS (name = value, …)]`.
    pub fn options(&mut self) -> Result<Vec<Setting>> {
        if !self.take(&["OPTIONS"]) {
            return Ok(Vec::new());
        }
        self.expect_symbol(b'(')?;
        let options = if self.tokens.is_symbol(self.at, b')') { Vec::new() } else { self.list(Self::setting)? };
        if !self.take_symbol(b')') {
            return Err(self.expected("',' or ')'"));
        }
        let mut seen = std::collections::HashSet::new();
        match options.iter().find(|option| !seen.insert(&option.name)) {
            Some(option) => Err(option.position.error(format_args!("the option {} is given twice", option.name))),
            None => Ok(options),
        }
    }

    /// Finds the first wanted token from here on, outside any brackets. Returns the end if there is none.
    pub fn find(&self, wanted: impl Fn(usize) -> bool) -> usize {
        let rest = self.tokens.slice(self.at..self.tokens.len());
        rest.top_level().map(|at| self.at + at).find(|&at| wanted(at)).unwrap_or(self.tokens.len())
    }

    /// Finds the `OPTIONS (…)` after the user's own SQL, or returns the end. A table may be called `options` too.
    pub fn find_options(&self) -> usize {
        let tokens = self.tokens;
        self.find(|at| {
            let is_list =
                tokens.is_symbol(at + 3, b'=') || tokens.closing(at + 1).is_none_or(|close| close + 1 == tokens.len());
            tokens.is(at, "OPTIONS") && tokens.is_symbol(at + 1, b'(') && is_list
        })
    }

    /// The user's SQL from here up to `end`. xdb will put text around it, so its brackets must pair up.
    pub fn part(&mut self, end: usize, what: &str) -> Result<Fragment> {
        if end <= self.at {
            return Err(self.expected(what));
        }
        let range = std::mem::replace(&mut self.at, end)..end;
        let tokens = self.tokens.slice(range.clone());
        if let Some(at) = tokens.unmatched_parenthesis() {
            let fault = if tokens.is_symbol(at, b')') { "closes nothing" } else { "is never closed" };
            return Err(self.position_of(range.start + at).error(format_args!("this parenthesis {fault}")));
        }
        Fragment::new(self.bound, range, Role::Part)
    }

    /// `(query)`.
    pub fn enclosed_query(&mut self) -> Result<Fragment> {
        let close = self.tokens.closing(self.at).ok_or_else(|| self.error("this parenthesis is never closed"))?;
        self.at += 1;
        if !self.tokens.starts_query(self.at) && !self.tokens.is(self.at, "VALUES") {
            return Err(self.expected("a query"));
        }
        let query = self.part(close, "a query")?;
        self.at += 1;
        Ok(query)
    }

    /// These tokens as a statement for a server.
    pub fn statement(&self, range: Range<usize>) -> Result<Fragment> {
        Fragment::new(self.bound, range, Role::Statement)
    }
}
