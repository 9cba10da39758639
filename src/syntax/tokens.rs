//! Answers questions about a run of tokens. An index past either end is allowed, and matches nothing.

use std::ops::Range;

use super::{Dialect, Lexer, Token, TokenKind, quoted};

/// A name without its quotes, in text that has no place in a script.
#[derive(Clone, Debug)]
pub struct Identifier {
    pub text: String,
    pub quoted: bool,
}

pub(super) fn matches_any(word: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

/// Owns the code tokens of a text, so that [`Tokens`] can answer questions about them.
pub struct TokenList<'a> {
    text: &'a str,
    list: Vec<Token>,
}

impl<'a> TokenList<'a> {
    pub fn new(text: &'a str, dialect: &Dialect) -> Self {
        Self { text, list: Lexer::new(text, dialect).filter(Token::is_code).collect() }
    }

    pub fn tokens(&self) -> Tokens<'_> {
        Tokens { text: self.text, list: &self.list }
    }
}

/// Code tokens, without comments, and the text that they point into.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    pub text: &'a str,
    pub list: &'a [Token],
}

impl<'a> Tokens<'a> {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self { text: self.text, list: self.list.get(range).unwrap_or_default() }
    }

    pub fn kind(&self, at: usize) -> Option<TokenKind> {
        self.list.get(at).map(|token| token.kind)
    }

    /// The bytes from the first token of `range` to its last.
    pub fn span(&self, range: Range<usize>) -> Range<usize> {
        match self.slice(range).list {
            [] => self.text.len()..self.text.len(),
            [only] => only.range(),
            [first, .., last] => first.start..last.end,
        }
    }

    pub fn source(&self, range: Range<usize>) -> &'a str {
        &self.text[self.span(range)]
    }

    /// The token as it is written, or an empty string.
    pub fn spelling(&self, at: usize) -> &'a str {
        self.list.get(at).map_or("", |token| &self.text[token.range()])
    }

    /// Like [`Self::is_any`], but a word after a dot counts too, as the `FROM` of a half-typed `SELECT t. FROM t` must.
    pub fn is_spelled(&self, at: usize, spellings: &[&str]) -> bool {
        matches_any(self.spelling(at), spellings)
    }

    /// The name that a word or a quoted name stands for.
    pub fn identifier(&self, at: usize) -> Option<Identifier> {
        let token = *self.list.get(at)?;
        let text = match token.kind {
            TokenKind::Word => self.spelling(at).to_owned(),
            TokenKind::QuotedName if token.closed => quoted::content(self.text, token, &[], &Dialect::STANDARD),
            TokenKind::QuotedName => self.spelling(at)[1..].to_owned(),
            _ => return None,
        };
        Some(Identifier { text, quoted: token.is_quoted() })
    }

    pub fn is_symbol(&self, at: usize, symbol: u8) -> bool {
        self.kind(at) == Some(TokenKind::Symbol(symbol))
    }

    /// A word that could be a keyword, because it is not part of a longer name or of a `@variable`.
    fn possible_keyword(&self, at: usize) -> Option<&'a str> {
        let token = self.list.get(at).filter(|token| token.kind == TokenKind::Word)?;
        let after_number = self.kind(at.wrapping_sub(2)) == Some(TokenKind::Number);
        let joined = match self.kind(at.wrapping_sub(1)) {
            Some(TokenKind::Symbol(b'.')) => !after_number,
            before => before == Some(TokenKind::Symbol(b'@')) && !self.is_symbol(at.wrapping_sub(2), b'@'),
        };
        (!joined).then(|| &self.text[token.range()])
    }

    /// The word in upper case, or an empty string if the token cannot be a keyword.
    pub fn keyword(&self, at: usize) -> String {
        self.possible_keyword(at).unwrap_or_default().to_ascii_uppercase()
    }

    pub fn is(&self, at: usize, keyword: &str) -> bool {
        self.is_any(at, &[keyword])
    }

    pub fn is_any(&self, at: usize, keywords: &[&str]) -> bool {
        self.possible_keyword(at).is_some_and(|word| matches_any(word, keywords))
    }

    /// Whether any of these keywords stands anywhere, at any depth.
    pub fn has_any(&self, keywords: &[&str]) -> bool {
        (0..self.len()).any(|at| self.is_any(at, keywords))
    }

    pub fn follows(&self, at: usize, keywords: &[&str]) -> bool {
        self.is_any(at.wrapping_sub(1), keywords)
    }

    /// Whether these keywords stand in a row.
    pub fn are(&self, at: usize, keywords: &[&str]) -> bool {
        keywords.iter().enumerate().all(|(index, keyword)| self.is(at.wrapping_add(index), keyword))
    }

    /// Text in double quotes counts as a name, even where the server reads it as a string.
    pub fn is_name(&self, at: usize) -> bool {
        match self.kind(at) {
            Some(TokenKind::Word | TokenKind::QuotedName) => true,
            Some(TokenKind::Text { .. }) => self.spelling(at).starts_with('"'),
            _ => false,
        }
    }

    /// The end of the dotted name that starts at `at`. Its last part may be `*`.
    pub fn name_end(&self, at: usize) -> usize {
        let mut end = at + 1;
        while self.is_symbol(end, b'.') && (self.is_name(end + 1) || self.is_symbol(end + 1, b'*')) {
            end += 2;
        }
        end
    }

    /// The tokens that no brackets enclose. The outermost brackets themselves are included.
    pub fn top_level(&self) -> impl Iterator<Item = usize> + use<'a> {
        let mut depth = 0_usize;
        self.list.iter().enumerate().filter_map(move |(at, token)| {
            let before = depth;
            match token.kind {
                TokenKind::Symbol(b'(' | b'[' | b'{') => depth += 1,
                TokenKind::Symbol(b')' | b']' | b'}') => depth = depth.saturating_sub(1),
                _ => {}
            }
            (before == 0 || depth == 0).then_some(at)
        })
    }

    /// The parenthesis that closes the one at `open`.
    pub fn closing(&self, open: usize) -> Option<usize> {
        let close = open + self.slice(open..self.len()).top_level().nth(1)?;
        (self.is_symbol(open, b'(') && self.is_symbol(close, b')')).then_some(close)
    }

    /// The runs of `range` between the top-level tokens that separate them.
    pub fn split(&self, range: Range<usize>, mut is_separator: impl FnMut(usize) -> bool) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        let mut start = range.start;
        for at in self.slice(range.clone()).top_level().map(|at| range.start + at) {
            if is_separator(at) {
                runs.push(start..at);
                start = at + 1;
            }
        }
        runs.push(start..range.end);
        runs
    }

    /// The first `)` that has no `(`. If there is none, the last `(` that has no `)`.
    pub fn unmatched_parenthesis(&self) -> Option<usize> {
        let mut open = Vec::new();
        for at in 0..self.len() {
            if self.is_symbol(at, b'(') {
                open.push(at);
            } else if self.is_symbol(at, b')') && open.pop().is_none() {
                return Some(at);
            }
        }
        open.pop()
    }

    /// For each token, the innermost parenthesis that is open where the token starts.
    pub fn enclosing_parentheses(&self) -> Vec<Option<usize>> {
        let mut open = Vec::new();
        let mut enclosing = Vec::with_capacity(self.len());
        for at in 0..self.len() {
            enclosing.push(open.last().copied());
            if self.is_symbol(at, b'(') {
                open.push(at);
            } else if self.is_symbol(at, b')') {
                open.pop();
            }
        }
        enclosing
    }

    pub fn past_open_parentheses(&self, from: usize) -> usize {
        (from..self.len()).find(|&at| !self.is_symbol(at, b'(')).unwrap_or(self.len())
    }

    pub fn starts_query(&self, at: usize) -> bool {
        self.is_any(self.past_open_parentheses(at), &["SELECT", "WITH", "TABLE"])
    }

    /// Whether a statement that writes rows starts here, as opposed to `FOR UPDATE`, `ON DELETE` or `REPLACE(…)`.
    pub fn starts_write(&self, at: usize) -> bool {
        const BEFORE_EVENT_NAME: [&str; 9] = ["FOR", "KEY", "ON", "BEFORE", "AFTER", "OF", "OR", "AS", "GRANT"];
        if !self.is_any(at, &["INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE"]) {
            return false;
        }
        if self.is_any(at + 1, &["INTO", "FROM"]) {
            return !self.is_symbol(at.wrapping_sub(1), b',') && !self.follows(at, &["SELECT"]);
        }
        let prepared = self.follows(at, &["AS"]) && self.is(0, "PREPARE");
        (prepared || !self.follows(at, &BEFORE_EVENT_NAME))
            && !self.is_symbol(at.wrapping_sub(1), b',')
            && !self.is(at, "MERGE")
            && self.is_name(at + 1)
            && !self.is_any(at + 1, &["SET", "AS"])
    }

    /// Whether this `FROM` starts a list of tables, given that it stands directly in a query.
    pub fn starts_from_clause(&self, at: usize) -> bool {
        let compares = self.follows(at, &["DISTINCT"]) && self.is_any(at.wrapping_sub(2), &["IS", "NOT"]);
        let names_functions = self.follows(at, &["ROWS"]) && self.is_symbol(at + 1, b'(');
        let bounds_time = self.follows(at, &["SYSTEM_TIME"]) || self.are(at.wrapping_sub(3), &["PORTION", "OF"]);
        self.is(at, "FROM") && !compares && !names_functions && !bounds_time
    }
}
