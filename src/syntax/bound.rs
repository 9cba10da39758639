//! A statement with its variables bound.
//!
//! Numbers, names and raw SQL are spliced into the text. A value inside quotes is not: its `${name}` stays there as a
//! [`Placeholder`] until the server is known, so no value can change where a string ends.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lexer::is_word_byte;
use super::template::{self, Form, Occurrence, Template};
use super::tokens::Tokens;
use super::{Dialect, Lexer, Name, Position, StatementText, Token, TokenKind, Variables, quoted};
use crate::error::Result;

const MAX_TOKENS: usize = 20_000_000;
/// Without a limit, a few `LET`s that each repeat the last would fill any memory.
const MAX_VALUE_BYTES: usize = 64 << 20;
const MAX_NESTING: usize = 256;

/// A `${name}` inside quotes, and the value that replaces it when the text is rendered.
#[derive(Clone)]
pub(super) struct Placeholder {
    pub range: Range<usize>,
    pub value: String,
}

/// Maps a value in the bound text back to its variable in the statement as written.
#[derive(Clone)]
struct Splice {
    bound: Range<usize>,
    written: Range<usize>,
}

#[derive(Clone)]
pub(super) struct BoundText {
    pub text: String,
    pub dialect: Dialect,
    code: Vec<Token>,
    placeholders: Vec<Placeholder>,
    splices: Vec<Splice>,
    start: Position,
}

impl BoundText {
    pub fn new(statement: &StatementText, variables: &dyn Variables) -> Result<Self> {
        let written = statement.text();
        let mut bound = Self {
            text: String::with_capacity(written.len()),
            dialect: statement.dialect,
            code: Vec::new(),
            placeholders: Vec::new(),
            splices: Vec::new(),
            start: statement.position(),
        };
        let mut copied = 0;
        let mut value_bytes = 0;
        let mut semicolons = None;
        for (token, range, found) in statement.templates() {
            bound.text.push_str(&written[copied..range.start]);
            copied = range.end;
            let position = statement.position_at(range.start);
            match found {
                Occurrence::Malformed => return Err(template::malformed(&position)),
                Occurrence::Dollar => bound.push_placeholder(&written[range], "$".to_owned()),
                Occurrence::Variable(template) => {
                    let value = template::value_of(template.name, variables, &position)?;
                    value_bytes += value.len();
                    if value_bytes > MAX_VALUE_BYTES {
                        let limit = MAX_VALUE_BYTES >> 20;
                        return Err(
                            position.error(format_args!("the statement's variables hold more than {limit} MiB"))
                        );
                    }
                    if template.form == Form::Raw && semicolons.is_none() {
                        semicolons = Some((count_semicolons(Lexer::new(written, &bound.dialect)), position.clone()));
                    }
                    bound.push_value(VariableSite { written, token, range, position }, template, value)?;
                }
            }
        }
        bound.text.push_str(&written[copied..]);
        bound.lex()?;
        if let Some((semicolons, position)) = semicolons {
            bound.check_raw_sql(semicolons, &position)?;
        }
        Ok(bound)
    }

    fn push_placeholder(&mut self, spelling: &str, value: String) {
        self.placeholders.push(Placeholder { range: self.text.len()..self.text.len() + spelling.len(), value });
        self.text.push_str(spelling);
    }

    fn push_value(&mut self, site: VariableSite, template: Template, value: String) -> Result<()> {
        let name = template.name;
        let in_name = template.form == Form::Ident || (template.form == Form::Plain && site.is_part_of_a_name());
        if in_name && !template::is_identifier(&value) {
            let cause = "stands in a name, so its value must be letters, digits and underscores";
            return Err(site.position.error(format_args!("the variable {name} {cause}")));
        }
        let spliced = match template.form {
            Form::Raw if site.token.is_quoted() => value,
            Form::Raw => site.raw_sql(&value, &self.text, &self.dialect)?,
            _ if site.token.is_quoted() => {
                self.push_placeholder(&site.written[site.range], value);
                return Ok(());
            }
            _ if in_name => value,
            _ => site.number(name, &value, &self.text)?,
        };
        self.splices.push(Splice { bound: self.text.len()..self.text.len() + spliced.len(), written: site.range });
        self.text.push_str(&spliced);
        Ok(())
    }

    fn lex(&mut self) -> Result<()> {
        let mut code = Vec::new();
        let mut depth = 0_usize;
        for token in Lexer::new(&self.text, &self.dialect) {
            match token.kind {
                TokenKind::Symbol(b'(' | b'[' | b'{') => depth += 1,
                TokenKind::Symbol(b')' | b']' | b'}') => depth = depth.saturating_sub(1),
                _ => {}
            }
            let refuse = |cause: &dyn std::fmt::Display| Err(self.position(token.start).error(cause));
            if !token.closed {
                return refuse(&"a variable's value leaves a quote or a comment open");
            } else if depth > MAX_NESTING {
                return refuse(&format_args!("brackets are nested more than {MAX_NESTING} deep"));
            } else if code.len() == MAX_TOKENS {
                return refuse(&format_args!("the statement has more than {MAX_TOKENS} tokens"));
            } else if token.is_code() {
                code.push(token);
            }
        }
        self.code = code;
        Ok(())
    }

    fn check_raw_sql(&self, semicolons: usize, position: &Position) -> Result<()> {
        let quoted = self.code.iter().filter(|token| token.is_quoted());
        let in_quotes: usize = quoted.map(|token| self.placeholders_in(token.range()).len()).sum();
        if in_quotes != self.placeholders.len() || count_semicolons(self.code.iter().copied()) != semicolons {
            return Err(position.error("a :raw variable may not end the statement, nor change the quotes after it"));
        }
        Ok(())
    }

    /// The same text with other values. Each key is the offset at which a placeholder starts.
    pub fn with_values(&self, values: &BTreeMap<usize, String>) -> Self {
        let mut bound = self.clone();
        for placeholder in &mut bound.placeholders {
            if let Some(value) = values.get(&placeholder.range.start) {
                placeholder.value.clone_from(value);
            }
        }
        bound
    }

    pub fn tokens(&self) -> Tokens<'_> {
        Tokens { text: &self.text, list: &self.code }
    }

    pub fn placeholders_in(&self, range: Range<usize>) -> &[Placeholder] {
        let first_from = |offset| self.placeholders.partition_point(|placeholder| placeholder.range.start < offset);
        self.placeholders.get(first_from(range.start)..first_from(range.end)).unwrap_or_default()
    }

    /// Whether a variable gave any of this text. `$${` is no variable.
    pub fn has_variable_in(&self, range: Range<usize>) -> bool {
        let is_variable = |placeholder: &Placeholder| &self.text[placeholder.range.clone()] != "$$";
        let overlaps = |splice: &Splice| splice.bound.start < range.end && range.start < splice.bound.end;
        self.splices.iter().any(overlaps) || self.placeholders_in(range).iter().any(is_variable)
    }

    /// Where an offset of the bound text is in the script.
    pub fn position(&self, offset: usize) -> Position {
        let earlier = self.splices.partition_point(|splice| splice.bound.start <= offset);
        let written = match self.splices.get(earlier.wrapping_sub(1)) {
            None => offset,
            Some(splice) if offset < splice.bound.end => splice.written.start,
            Some(splice) => splice.written.end + (offset - splice.bound.end),
        };
        Position { script: self.start.script.clone(), offset: self.start.offset + written }
    }

    /// The value of a string or a quoted name, or else the token's text.
    pub fn content(&self, token: Token) -> String {
        quoted::content(&self.text, token, self.placeholders_in(token.range()), &self.dialect)
    }

    pub fn name(&self, token: Token) -> Name {
        let quoted = token.is_quoted();
        let token = if quoted { Token { kind: TokenKind::QuotedName, ..token } } else { token };
        Name { text: self.content(token), quoted, position: self.position(token.start) }
    }
}

fn count_semicolons(tokens: impl Iterator<Item = Token>) -> usize {
    tokens.filter(|token| token.kind == TokenKind::Symbol(b';')).count()
}

/// Where a variable stands in the statement as written.
struct VariableSite<'a> {
    written: &'a str,
    token: Token,
    range: Range<usize>,
    position: Position,
}

impl VariableSite<'_> {
    fn after(&self) -> &str {
        &self.written[self.range.end..]
    }

    fn is_part_of_a_name(&self) -> bool {
        let joined = self.written[..self.range.start].ends_with(['.', '@']) || self.after().starts_with('.');
        !self.token.is_quoted() && (self.token.range() != self.range || joined)
    }

    /// A sign must not merge with the operator before it, as in `--1`. A cast after the number must include the sign.
    fn number(&self, name: &str, value: &str, before: &str) -> Result<String> {
        let value = value.trim();
        if !template::is_number(value) {
            let hint = format!("write '${{{name}}}' for text, ${{{name}:ident}} for a name or ${{{name}:raw}} for SQL");
            let cause = format!("the variable {name} stands alone and unquoted, so its value must be a number");
            return Err(self.position.error(cause).with_hint(hint));
        }
        let is_signed = value.starts_with(['-', '+']);
        if is_signed && self.after().trim_start().starts_with("::") {
            Ok(format!("({value})"))
        } else if is_signed && before.ends_with(is_operator) {
            Ok(format!(" {value}"))
        } else {
            Ok(value.to_owned())
        }
    }

    /// Adds white space where the value would otherwise form a comment with the text around it.
    fn raw_sql(&self, value: &str, before: &str, dialect: &Dialect) -> Result<String> {
        let last = Lexer::new(value, dialect).last();
        if last.is_some_and(|token| !token.closed) {
            return Err(self.position.error("the value of this :raw variable leaves a quote or a comment open"));
        }
        let first = value.chars().next().or(self.after().chars().next());
        let lead = if before.ends_with(is_operator) && first.is_some_and(is_operator) { " " } else { "" };
        let tail = match last.map(|token| token.kind) {
            Some(TokenKind::Comment) => "\n",
            _ if value.ends_with(is_operator) && self.after().starts_with(is_operator) => " ",
            _ => "",
        };
        Ok(format!("{lead}{value}{tail}"))
    }
}

fn is_operator(character: char) -> bool {
    u8::try_from(character).is_ok_and(|byte| byte.is_ascii_punctuation() && !is_word_byte(byte))
        && !"(),.'\"`".contains(character)
}
