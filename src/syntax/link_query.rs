//! `query('link', 'text')`, whose text is SQL for that link's server.

use super::bound::{BoundText, Placeholder};
use super::tokens::TokenList;
use super::{Dialect, Effect, Lexer, Name, Token, TokenKind, effect, quoted, template};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct LinkQuery {
    pub link: Name,
    /// The text before, between and after the variables' values.
    literals: Vec<String>,
    values: Vec<String>,
}

impl LinkQuery {
    pub(super) fn new(bound: &BoundText, link: Token, text: Token) -> Self {
        // A script has no such character, which Unicode reserves for a program's own use.
        const MARK: &str = "\u{fffe}";
        let placeholders = bound.placeholders_in(text.range());
        let mark = |placeholder: &Placeholder| Placeholder { value: MARK.to_owned(), ..placeholder.clone() };
        let marks: Vec<_> = placeholders.iter().map(mark).collect();
        let marked = quoted::content(&bound.text, text, &marks, &bound.dialect);
        Self {
            link: Name { text: bound.content(link), quoted: false, position: bound.position(link.start) },
            literals: marked.splitn(marks.len() + 1, MARK).map(str::to_owned).collect(),
            values: placeholders.iter().map(|placeholder| placeholder.value.clone()).collect(),
        }
    }

    /// The string as the script spells it. It is not safe to send.
    pub fn text(&self) -> String {
        let values = self.values.iter().map(String::as_str).chain([""]);
        self.literals.iter().zip(values).flat_map(|(literal, value)| [literal, value]).collect()
    }

    /// The SQL, with each value escaped for the quotes that the server sees around it.
    pub fn render(&self, server: &Dialect) -> Result<String> {
        let refuse = |cause: &str| Err(self.link.position.error(format_args!("in the text of query(), {cause}")));
        let draft = self.literals.join("x");
        let tokens: Vec<Token> = Lexer::new(&draft, server).collect();
        let mut sql = String::new();
        let mut offset = 0;
        for (literal, value) in self.literals.iter().zip(&self.values) {
            sql += literal;
            offset += literal.len() + 1;
            let is_plain = value == "$" || template::is_identifier(value) || template::is_number(value);
            let token = tokens.iter().find(|token| token.range().contains(&(offset - 1)));
            match token.map(|token| (token.kind, draft.get(token.start..=token.start).unwrap_or_default())) {
                Some((TokenKind::Text { .. }, _)) if literal.ends_with('\\') || value.contains('\\') => {
                    return refuse("a variable may neither hold a backslash nor follow one");
                }
                Some((TokenKind::Text { .. }, quote)) => sql += &value.replace(quote, &quote.repeat(2)),
                _ if !is_plain => return refuse("a variable outside a string must be a number or a name"),
                _ if literal.ends_with('-') && value.starts_with('-') => sql += &format!(" {value}"),
                _ => sql += value,
            }
        }
        sql += self.literals.last().map_or("", String::as_str);
        let list = TokenList::new(&sql, server);
        let code = list.tokens();
        let end = code.len() - usize::from(code.is_symbol(code.len().wrapping_sub(1), b';'));
        let is_one_statement = !(0..end).any(|at| code.is_symbol(at, b';'));
        if !is_one_statement || effect::effect(code) != Effect::Query {
            return refuse("there must be one query, which changes nothing");
        }
        Ok(sql[..code.span(0..end).end].to_owned())
    }
}
