//! What belongs at the cursor, judged from the tokens around it: half-typed SQL does not parse.

use super::words::{is_keyword, is_one_of};
use crate::syntax::{Dialect, Lexer, Token, TokenKind};

const BEFORE_TABLE: &str = "FROM JOIN INTO UPDATE TABLE DESCRIBE TRUNCATE VERIFY AGAINST EXISTS";
const CLAUSES: &str = "SELECT FROM WHERE BY SET ON HAVING VALUES USING";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Nothing,
    File,
    /// `link` or `link.database`.
    Database,
    Table,
    Option,
    LinkOption,
    /// A column, or else a keyword.
    Operand,
    /// A keyword, or else a column.
    Keyword,
}

/// A name without its quotes.
#[derive(Clone, Debug)]
pub struct Part {
    pub text: String,
    quoted: bool,
}

impl Part {
    /// The spelling that the server looks up.
    pub fn resolve(&self, dialect: &Dialect) -> String {
        if dialect.folds_names && !self.quoted { self.text.to_ascii_lowercase() } else { self.text.clone() }
    }
}

pub struct Position {
    pub expected: Expected,
    /// Where the word at the cursor starts.
    pub start: usize,
    /// The names before it, each followed by a dot.
    pub qualifiers: Vec<Part>,
    /// Those of the whole statement.
    pub tables: Vec<Mention>,
}

pub struct Mention {
    pub name: Vec<Part>,
    pub alias: Option<String>,
}

/// The code of one statement.
struct Tokens<'a> {
    text: &'a str,
    all: Vec<Token>,
}

pub fn at(text: &str, cursor: usize, dialect: &Dialect) -> Position {
    let is_end = |token: &Token| token.kind == TokenKind::Symbol(b';');
    let mut before: Vec<_> = Lexer::new(&text[..cursor], dialect).collect();
    before.drain(..before.iter().rposition(is_end).map_or(0, |end| end + 1));
    let first = before.first().map_or(cursor, |token| token.start);
    let whole = Lexer::new(text, dialect).filter(|token| token.start >= first).take_while(|token| !is_end(token));
    let tables = Tokens { text, all: whole.filter(Token::is_code).collect() }.tables();
    let current = before.pop_if(|token| token.end == cursor && !matches!(token.kind, TokenKind::Symbol(_)));
    before.retain(Token::is_code);
    let mut before = Tokens { text, all: before };
    let qualifiers = before.take_qualifiers();
    let expected = match current.map(|token| (token.kind, token.closed)) {
        None | Some((TokenKind::Word, _) | (TokenKind::QuotedName, false)) => before.expected(&qualifiers),
        Some((TokenKind::Text { .. }, false)) if before.expects_file() => Expected::File,
        _ => Expected::Nothing,
    };
    Position { expected, start: current.map_or(cursor, |token| token.start), qualifiers, tables }
}

impl Tokens<'_> {
    fn spelling(&self, index: usize) -> &str {
        self.all.get(index).map_or("", |token| &self.text[token.range()])
    }

    /// 1 is the last token.
    fn back(&self, count: usize) -> &str {
        self.all.len().checked_sub(count).map_or("", |index| self.spelling(index))
    }

    fn part(&self, index: usize) -> Option<Part> {
        let spelling = self.spelling(index);
        match self.all.get(index)?.kind {
            TokenKind::Word => Some(Part { text: spelling.to_owned(), quoted: false }),
            TokenKind::QuotedName => Some(Part { text: unquoted(spelling).to_owned(), quoted: true }),
            _ => None,
        }
    }

    fn take_qualifiers(&mut self) -> Vec<Part> {
        let mut parts = Vec::new();
        while self.back(1) == "."
            && let Some(part) = self.all.len().checked_sub(2).and_then(|index| self.part(index))
        {
            parts.insert(0, part);
            self.all.truncate(self.all.len() - 2);
        }
        parts
    }

    fn expected(&self, qualifiers: &[Part]) -> Expected {
        let (first, last) = (self.spelling(0), self.back(1));
        let is_in_options = (1..=self.all.len()).find(|count| matches!(self.back(*count), "(" | ")"));
        if is_in_options.is_some_and(|count| self.back(count) == "(" && is_one_of(self.back(count + 1), "OPTIONS")) {
            let is_link = (1..4).any(|index| is_one_of(self.spelling(index), "LINK"));
            return match (last, is_link) {
                ("(" | ",", true) => Expected::LinkOption,
                ("(" | ",", false) => Expected::Option,
                _ => Expected::Nothing,
            };
        }
        if is_one_of(last, "SET") && matches!(qualifiers, [part] if is_one_of(&part.text, "xdb")) {
            Expected::Option
        } else if is_one_of(last, "USE")
            || (is_one_of(last, "FROM IN") && is_one_of(self.back(2), "TABLES DATABASES"))
            || (is_one_of(first, "DROP") && is_one_of(last, "LINK"))
        {
            Expected::Database
        } else if self.is_table_at(self.all.len()) {
            Expected::Table
        } else if is_keyword(last) || (last.len() == 1 && "(,=<>+-/|".contains(last)) {
            Expected::Operand
        } else {
            Expected::Keyword
        }
    }

    fn expects_file(&self) -> bool {
        is_one_of(self.back(1), "FROM JOIN TO")
            || (self.back(1) == "(" && self.back(2).to_lowercase().starts_with("read_"))
            || (self.back(1) == "=" && self.back(2).to_lowercase().ends_with("_file"))
    }

    fn is_table_at(&self, index: usize) -> bool {
        let Some(previous) = index.checked_sub(1) else { return false };
        let earlier = || (0..previous).rev().map(|index| self.spelling(index));
        match self.spelling(previous).to_ascii_uppercase().as_str() {
            "DESC" => previous == 0,
            "LIKE" => is_one_of(self.spelling(0), "CREATE") && !earlier().any(|word| is_one_of(word, "SELECT")),
            "," => earlier()
                .find(|word| *word == "(" || is_one_of(word, CLAUSES))
                .is_some_and(|word| is_one_of(word, "FROM")),
            word => is_one_of(word, BEFORE_TABLE),
        }
    }

    fn tables(&self) -> Vec<Mention> {
        (0..self.all.len()).filter(|index| self.is_table_at(*index)).filter_map(|index| self.mention(index)).collect()
    }

    fn mention(&self, mut index: usize) -> Option<Mention> {
        let mut name = vec![self.part(index)?];
        while self.spelling(index + 1) == "." {
            index += 2;
            name.push(self.part(index)?);
        }
        index += if is_one_of(self.spelling(index + 1), "AS") { 2 } else { 1 };
        let alias = self.part(index).filter(|part| part.quoted || !is_keyword(&part.text));
        Some(Mention { name, alias: alias.map(|part| part.text) })
    }
}

pub fn unquoted(name: &str) -> &str {
    name.trim_matches(['"', '`', '[', ']'])
}
