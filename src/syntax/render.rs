//! Renders a fragment for a server, or for the embedded engine.
//!
//! For a server it first drafts the text with every value left out, reads the draft by the server's rules, and
//! compares that with how the script was read. Only then does it fill in each value, escaped for the quotes that
//! the server will see around it.

use std::ops::Range;

use super::blocks::BlockTracker;
use super::bound::{BoundText, Placeholder};
use super::tables::LinkedName;
use super::tokens::Tokens;
use super::{Dialect, Lexer, Token, TokenKind};
use crate::error::{Error, Result};

pub(super) fn for_server(
    bound: &BoundText,
    span: Range<usize>,
    linked: &[LinkedName],
    server: &Dialect,
) -> Result<String> {
    let text = &bound.text[span.clone()];
    let untouched = *server == bound.dialect && linked.is_empty() && bound.placeholders_in(span.clone()).is_empty();
    if untouched && (server.backtick_names || !text.contains('`')) {
        return Ok(text.to_owned());
    }
    let mut draft = Draft { bound, server, text: String::new(), boundaries: Vec::new(), placeholders: Vec::new() };
    draft.write(span.clone(), linked);
    draft.check(span.start)?;
    draft.fill()
}

/// A quoted token, comment or semicolon that the server must find in exactly the place where xdb did.
struct Boundary {
    draft: Range<usize>,
    /// Its offset in the bound text.
    origin: usize,
}

fn is_boundary(text: &str, token: &Token) -> bool {
    match token.kind {
        // A server without `[name]` reads this as a subscript. Any quote inside it is then a boundary of its own.
        TokenKind::QuotedName => !text[token.range()].starts_with('[') || !token.closed,
        TokenKind::Text { .. } | TokenKind::DollarText | TokenKind::Comment | TokenKind::Hint => true,
        kind => kind == TokenKind::Symbol(b';'),
    }
}

struct Draft<'a> {
    bound: &'a BoundText,
    server: &'a Dialect,
    text: String,
    boundaries: Vec<Boundary>,
    /// Each placeholder's range is in the draft. The number beside it is its offset in the bound text.
    placeholders: Vec<(Placeholder, usize)>,
}

impl Draft<'_> {
    fn write(&mut self, span: Range<usize>, linked: &[LinkedName]) {
        let source = &self.bound.text[..span.end];
        let mut lexer = Lexer::new(source, &self.bound.dialect);
        lexer.seek(span.start);
        let mut linked = linked.iter().peekable();
        let mut copied = span.start;
        for token in lexer {
            while linked.next_if(|name| name.range.end <= token.start).is_some() {}
            let name = linked.peek().filter(|name| name.range.start <= token.start);
            self.text.push_str(&source[copied..token.start]);
            copied = token.end;
            if name.is_some_and(|name| token.start < name.kept_from(self.server)) {
                continue;
            }
            let start = self.text.len();
            let spelling = &source[token.range()];
            let requoted =
                token.is_quoted() && (name.is_some() || (spelling.starts_with('`') && !self.server.backtick_names));
            if requoted {
                self.text.push_str(&self.server.quote_name(&self.bound.name(token).text));
            } else {
                self.copy(token);
            }
            if requoted || is_boundary(source, &token) {
                self.boundaries.push(Boundary { draft: start..self.text.len(), origin: token.start });
            }
        }
        self.text.push_str(&source[copied..]);
    }

    fn copy(&mut self, token: Token) {
        let start = self.text.len();
        let moved = |offset: usize| offset - token.start + start;
        for placeholder in if token.is_quoted() { self.bound.placeholders_in(token.range()) } else { &[] } {
            let range = moved(placeholder.range.start)..moved(placeholder.range.end);
            self.placeholders.push((Placeholder { range, value: placeholder.value.clone() }, placeholder.range.start));
        }
        self.text.push_str(&self.bound.text[token.range()]);
    }

    fn check(&self, first: usize) -> Result<()> {
        let mut expected = self.boundaries.iter().peekable();
        let mut tracker = BlockTracker::new(self.server.blocks);
        let mut origin = first;
        for token in Lexer::new(&self.text, self.server) {
            tracker.feed(&self.text, token);
            if let Some(boundary) = expected.next_if(|boundary| boundary.draft.start < token.end) {
                origin = boundary.origin;
                if boundary.draft != token.range() || !token.closed || !is_boundary(&self.text, &token) {
                    return Err(self.mismatch_error(origin, token, &self.text[boundary.draft.clone()]));
                }
            } else if is_boundary(&self.text, &token) && !self.is_harmless_comment(token) {
                return Err(self.mismatch_error(origin, token, ""));
            }
        }
        match tracker.missing_end() {
            Some(missing_end) if self.server.blocks != self.bound.dialect.blocks => {
                Err(self.error(first, &format!("it would read on past the semicolon, up to {missing_end}")))
            }
            _ => Ok(()),
        }
    }

    /// A comment that only the server sees hides no delimiter if it ends before the text does.
    fn is_harmless_comment(&self, token: Token) -> bool {
        let has_ended = token.end < self.text.len() || self.text[token.range()].starts_with("/*");
        token.kind == TokenKind::Comment && token.closed && has_ended
    }

    fn mismatch_error(&self, origin: usize, seen: Token, expected: &str) -> Error {
        let cause = match seen.kind {
            TokenKind::Comment if expected.starts_with("/*") => "the two differ on whether comments nest",
            TokenKind::Comment => "it would take part of it for a comment",
            TokenKind::Text { .. } if expected.contains('\\') => {
                "the two differ on whether a backslash escapes a quote"
            }
            _ if expected.starts_with('$') => "it has no dollar quotes",
            _ if expected.starts_with(['-', '#', '/']) => "it would not take this for a comment",
            _ => "it would see quotes in other places",
        };
        self.error(origin, cause)
    }

    fn error(&self, origin: usize, cause: &str) -> Error {
        let message =
            format!("the server that gets this text would read it differently than the script was split: {cause}");
        self.bound.position(origin).error(message).with_hint("USE the link first, so that its own rules apply")
    }

    fn fill(self) -> Result<String> {
        if self.placeholders.is_empty() {
            return Ok(self.text);
        }
        let mut tokens = Lexer::new(&self.text, self.server).peekable();
        let mut filled = String::with_capacity(self.text.len());
        let mut copied = 0;
        let mut backslashes = Vec::new();
        for (placeholder, origin) in &self.placeholders {
            while tokens.next_if(|token| token.end <= placeholder.range.start).is_some() {}
            let Some(token) = tokens.peek().filter(|token| token.is_quoted()) else {
                return Err(self.error(*origin, "it would not see quotes around this variable"));
            };
            let literal = &self.text[copied..placeholder.range.start];
            let value = self
                .escape(&placeholder.value, *token, literal)
                .map_err(|cause| self.bound.position(*origin).error(cause))?;
            filled.push_str(literal);
            if value.contains('\\') {
                backslashes.push(filled.len());
            }
            filled.push_str(&value);
            copied = placeholder.range.end;
        }
        filled.push_str(&self.text[copied..]);
        Ok(if self.server.needs_escape_strings {
            with_escape_strings(&filled, &backslashes, self.server)
        } else {
            filled
        })
    }

    /// `literal` is the text just before the value.
    fn escape(&self, value: &str, token: Token, literal: &str) -> Result<String, &'static str> {
        let prefix = &self.text[..token.start];
        let unicode_escapes = self.server.escape_strings && (prefix.ends_with("U&") || prefix.ends_with("u&"));
        let backslash_escapes = unicode_escapes || token.kind == TokenKind::Text { backslash_escapes: true };
        if backslash_escapes && (literal.len() - literal.trim_end_matches('\\').len()) % 2 == 1 {
            return Err("the backslash before this variable would escape the start of its value: write \\\\");
        }
        let escaped = match &self.text[token.start..=token.start] {
            "[" if value.contains(']') => return Err("this variable's value has a ], which a [name] cannot hold"),
            "[" => value.to_owned(),
            quote => value.replace(quote, &quote.repeat(2)),
        };
        Ok(if backslash_escapes { escaped.replace('\\', "\\\\") } else { escaped })
    }
}

/// Rewrites two kinds of plain string as `E'…'`. One holds a value with a backslash; `values` are their offsets. The
/// other has a backslash before a quote, so it could end in another place and turn a later value into code.
fn with_escape_strings(text: &str, values: &[usize], server: &Dialect) -> String {
    if !text.contains('\\') {
        return text.to_owned();
    }
    let mut rewritten = String::with_capacity(text.len());
    let mut copied = 0;
    let is_string = |token: &Token| matches!(token.kind, TokenKind::Text { .. });
    let tokens: Vec<Token> = Lexer::new(text, server).filter(Token::is_code).collect();
    // The word that ends where the next string starts, as the `E` of `E'…'` does.
    let mut word: Option<Token> = None;
    // A string continues the one before it, and has its prefix.
    for parts in tokens.chunk_by(|one, next| is_string(one) && is_string(next)) {
        let first = parts[0];
        let before = std::mem::replace(&mut word, Some(first).filter(|token| token.kind == TokenKind::Word));
        let is_at_risk = |part: &Token| {
            let next_value = values.get(values.partition_point(|at| *at < part.start));
            next_value.is_some_and(|at| *at < part.end) || text[part.range()].contains("\\'")
        };
        if !is_string(&first) || !parts.iter().any(is_at_risk) {
            continue;
        }
        let prefix = before.filter(|word| word.end == first.start).map_or("", |word| &text[word.range()]);
        let is_unicode = text[..first.start].ends_with("U&") || text[..first.start].ends_with("u&");
        // These kinds of string do not depend on the setting.
        if is_unicode || matches!(prefix, "E" | "e" | "B" | "b" | "X" | "x") {
            continue;
        }
        rewritten.push_str(&text[copied..first.start]);
        if matches!(prefix, "N" | "n") {
            // `N'…'` is short for `NCHAR '…'`.
            rewritten.push_str("CHAR");
        }
        rewritten.push_str(server.escape_string_prefix());
        copied = first.start;
        for part in parts {
            let spelling = &text[part.range()];
            rewritten.push_str(&text[copied..part.start]);
            rewritten.push_str(&if server.backslash_escapes {
                spelling.to_owned()
            } else {
                spelling.replace('\\', "\\\\")
            });
            copied = part.end;
        }
    }
    rewritten + &text[copied..]
}

/// Strings and names keep the values that they have under the rules of the script. Comments are left out.
pub(super) fn for_engine(bound: &BoundText, code: Tokens) -> String {
    for_engine_noting(bound, code, &mut |_, _| {})
}

/// `note` gets the offset of each token in the result, and in the bound text.
pub(super) fn for_engine_noting(bound: &BoundText, code: Tokens, note: &mut dyn FnMut(usize, usize)) -> String {
    let mut text = String::new();
    let mut copied = code.span(0..1).start;
    for (at, &token) in code.list.iter().enumerate() {
        let gap = &code.text[copied..token.start];
        text.push_str(if gap.trim().is_empty() { gap } else { " " });
        copied = token.end;
        note(text.len(), token.start);
        let in_dotted_name = code.is_symbol(at + 1, b'.') || code.is_symbol(at.wrapping_sub(1), b'.');
        let is_name = token.kind == TokenKind::QuotedName || (token.is_quoted() && code.is_name(at) && in_dotted_name);
        let prefixes_string = code.list.get(at + 1).is_some_and(|next| next.start == token.end && next.is_quoted());
        match token.kind {
            _ if is_name => text.push_str(&Dialect::STANDARD.quote_name(&bound.name(token).text)),
            TokenKind::Text { .. } | TokenKind::DollarText => {
                text.push_str(&Dialect::STANDARD.quote_text(&bound.content(token)));
            }
            TokenKind::Word if prefixes_string && code.is(at, "E") => text.push(' '),
            // Two minus signs that the script's rules took for code must not become a comment.
            TokenKind::Symbol(b'-') if text.ends_with('-') => text.push_str(" -"),
            _ => text.push_str(&code.text[token.range()]),
        }
    }
    text
}
