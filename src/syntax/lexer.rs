//! Cuts text into tokens under a [`Dialect`]. It accepts any text: an unclosed quote or comment runs to the end of the
//! text, and its token is marked as not closed.

use std::ops::Range;

use super::{Blocks, Dialect, DoubleByte, ScriptRules, template};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword or a bare name, with any `${variables}` in it.
    Word,
    Number,
    /// A string, without a prefix such as `E`.
    Text {
        backslash_escapes: bool,
    },
    QuotedName,
    /// `$tag$…$tag$`.
    DollarText,
    Comment,
    /// `/*+ … */`: a comment that the server reads.
    Hint,
    /// The `/*!50000` before code that only some versions run.
    CodeStart,
    /// The `*/` that ends such code.
    CodeEnd,
    /// One ASCII character.
    Symbol(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: TokenKind,
    /// False if the text ends inside the token.
    pub closed: bool,
    pub start: usize,
    pub end: usize,
}

impl Token {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether it is part of the statement's grammar.
    pub fn is_code(&self) -> bool {
        !matches!(self.kind, TokenKind::Comment | TokenKind::Hint | TokenKind::CodeStart | TokenKind::CodeEnd)
    }

    pub(super) fn is_quoted(&self) -> bool {
        matches!(self.kind, TokenKind::Text { .. } | TokenKind::QuotedName)
    }
}

/// Yields every token but white space, with byte offsets.
#[derive(Clone, Debug)]
pub struct Lexer<'a> {
    text: &'a [u8],
    /// The same text, if it may hold variables. Otherwise this is empty.
    template: &'a str,
    at: usize,
    dialect: Dialect,
    double_byte: Option<DoubleByte>,
    in_versioned_code: bool,
    /// The last token was `E` or an `E'…'` string, which a string on a later line continues.
    in_escape_string: bool,
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, dialect: &Dialect) -> Self {
        let rules = ScriptRules { dialect: *dialect, double_byte: None };
        Self { template: text, ..Self::verbatim(text.as_bytes(), &rules) }
    }

    /// Reads a server's own script, which has no variables and need not be UTF-8.
    pub(super) fn verbatim(text: &'a [u8], rules: &ScriptRules) -> Self {
        let ScriptRules { dialect, double_byte } = *rules;
        Self { text, template: "", at: 0, dialect, double_byte, in_versioned_code: false, in_escape_string: false }
    }

    /// Continues from this offset.
    pub(super) fn seek(&mut self, offset: usize) {
        self.at = offset;
    }

    /// Skips white space, and gives the offset of the next token.
    pub(super) fn next_start(&mut self) -> usize {
        self.at = self.end_of_run(self.at, |byte| byte.is_ascii_whitespace() || byte == 0x0b);
        self.at
    }

    fn bytes_from(&self, offset: usize) -> &'a [u8] {
        self.text.get(offset..).unwrap_or_default()
    }

    fn end_of_run(&self, from: usize, wanted: impl Fn(u8) -> bool) -> usize {
        from + self.bytes_from(from).iter().take_while(|&&byte| wanted(byte)).count()
    }

    /// The kind of the next token and its end, which is `None` if it is never closed.
    fn classify(&self) -> Option<(TokenKind, Option<usize>)> {
        let at = self.at;
        let dialect = &self.dialect;
        let text = |backslash_escapes, quote| {
            (TokenKind::Text { backslash_escapes }, self.quote_end(quote, backslash_escapes))
        };
        let line_comment = || (TokenKind::Comment, Some(self.end_of_run(at, |byte| byte != b'\n')));
        Some(match self.bytes_from(at) {
            [] => return None,
            [b'\'', ..] => text(dialect.backslash_escapes || self.in_escape_string, b'\''),
            [b'"', ..] if dialect.double_quoted_strings => text(dialect.backslash_escapes, b'"'),
            [quote @ (b'"' | b'`'), ..] => (TokenKind::QuotedName, self.quote_end(*quote, false)),
            [b'[', rest @ ..] if dialect.bracket_names => {
                (TokenKind::QuotedName, memchr::memchr(b']', rest).map(|length| at + length + 2))
            }
            [b'-', b'-', rest @ ..]
                if !dialect.dash_comments_need_space || rest.first().is_none_or(|&next| next <= b' ') =>
            {
                line_comment()
            }
            [b'#', ..] if dialect.hash_comments => line_comment(),
            [b'/', b'/', ..] if dialect.slash_comments => line_comment(),
            [b'/', b'*', ..] => self.block_comment(),
            [b'*', b'/', ..] if self.in_versioned_code => (TokenKind::CodeEnd, Some(at + 2)),
            [b'$', ..] => self.dollar_text().unwrap_or_else(|| (TokenKind::Word, Some(self.word_end()))),
            [b'0'..=b'9', ..] => self.number(),
            [byte, ..] if is_word_byte(*byte) => (TokenKind::Word, Some(self.word_end())),
            [byte, ..] => (TokenKind::Symbol(*byte), Some(at + 1)),
        })
    }

    fn quote_end(&self, quote: u8, backslash_escapes: bool) -> Option<usize> {
        let escape = if backslash_escapes { b'\\' } else { quote };
        let mut at = self.at + 1;
        loop {
            at = self.find_either(quote, escape, at)?;
            match self.bytes_from(at) {
                [b'\\', ..] => at += 2,
                [_, next, ..] if *next == quote => at += 2,
                _ => return Some(at + 1),
            }
        }
    }

    /// Finds the next of these two characters. The second byte of another character does not count.
    fn find_either(&self, one: u8, other: u8, mut at: usize) -> Option<usize> {
        if self.double_byte.is_none() {
            return Some(at + memchr::memchr2(one, other, self.bytes_from(at))?);
        }
        while ![one, other].contains(self.text.get(at)?) {
            at += self.step(at);
        }
        Some(at)
    }

    /// How many bytes to move on from this offset, so as not to land on an ASCII byte inside a character.
    fn step(&self, at: usize) -> usize {
        if self.double_byte.is_some_and(|set| set.starts(self.bytes_from(at))) { 2 } else { 1 }
    }

    fn block_comment(&self) -> (TokenKind, Option<usize>) {
        let mut at = self.at + 2;
        let runs_code = self.dialect.executable_comments || self.dialect.blocks == Blocks::Any;
        let code_after =
            |marker| (TokenKind::CodeStart, Some(self.end_of_run(at + marker, |byte| byte.is_ascii_digit())));
        let kind = match self.bytes_from(at) {
            [b'!', ..] if runs_code => return code_after(1),
            [b'M', b'!', ..] if runs_code => return code_after(2),
            [b'+', ..] => TokenKind::Hint,
            _ => TokenKind::Comment,
        };
        let mut depth = 1_usize;
        while depth > 0 {
            match self.bytes_from(at) {
                [] => return (kind, None),
                [b'*', b'/', ..] => {
                    depth -= 1;
                    at += 2;
                }
                [b'/', b'*', ..] if self.dialect.nested_comments => {
                    depth += 1;
                    at += 2;
                }
                _ => at += 1,
            }
        }
        (kind, Some(at))
    }

    fn dollar_text(&self) -> Option<(TokenKind, Option<usize>)> {
        let tag_end = self.end_of_run(self.at + 1, |byte| is_word_byte(byte) && byte != b'$');
        let tag = self.text.get(self.at..=tag_end)?;
        if !self.dialect.dollar_quotes || !tag.ends_with(b"$") || tag.get(1).is_some_and(u8::is_ascii_digit) {
            return None;
        }
        let body = memchr::memmem::find(self.bytes_from(tag_end + 1), tag);
        Some((TokenKind::DollarText, body.map(|length| self.at + length + 2 * tag.len())))
    }

    fn word_end(&self) -> usize {
        let mut at = self.at;
        loop {
            match self.bytes_from(at) {
                [b'$', ..] => at += self.template.get(at..).and_then(template::parse).map_or(1, |found| found.length),
                [byte, ..] if is_word_byte(*byte) => at += self.step(at),
                _ => return at,
            }
        }
    }

    /// A name may start with digits too, as in `shop.2024_orders`.
    fn number(&self) -> (TokenKind, Option<usize>) {
        let digits = |from| self.end_of_run(from, |byte| byte.is_ascii_digit());
        let mut end = digits(self.at);
        if let [b'.', b'0'..=b'9', ..] = self.bytes_from(end) {
            end = digits(end + 1);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.bytes_from(end) {
            end = digits(end + 2);
        }
        match self.bytes_from(end) {
            [next, ..] if is_word_byte(*next) => (TokenKind::Word, Some(self.word_end())),
            _ => (TokenKind::Number, Some(end)),
        }
    }
}

impl Iterator for Lexer<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        let start = self.next_start();
        let (kind, end) = self.classify()?;
        self.at = end.unwrap_or(self.text.len());
        match kind {
            TokenKind::CodeStart => self.in_versioned_code = true,
            TokenKind::CodeEnd => self.in_versioned_code = false,
            TokenKind::Text { .. } | TokenKind::Comment => {}
            _ => {
                self.in_escape_string =
                    self.dialect.escape_strings && matches!(self.bytes_from(start), [b'e' | b'E', b'\'', ..]);
            }
        }
        Some(Token { kind, closed: end.is_some(), start, end: self.at })
    }
}
