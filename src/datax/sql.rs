//! Puts a job's text into a script, so that each server gets what DataX would have sent it.

use serde_json::Value;

use super::json::Node;
use crate::error::Result;
use crate::syntax::{Dialect, Identifier, Lexer, Token, TokenKind, Tokens, escape_variables};

pub type Options = Vec<(&'static str, String)>;

/// One of the job's own statements or queries, ready for the script.
#[derive(Clone)]
pub struct Sql {
    pub text: String,
    /// Its place in the JSON.
    pub path: String,
}

/// The `LET` statements that a script starts with.
#[derive(Default)]
pub struct Prelude {
    /// The job has a MySQL link, whose `sql_mode` decides whether a backslash is an escape.
    pub backslashes_may_escape: bool,
    pub lets: Vec<(String, String)>,
}

impl Prelude {
    /// A string that means the same whichever link is in use.
    pub fn literal(&mut self, text: &str) -> String {
        if self.backslashes_may_escape && text.contains('\\') {
            format!("'${{{}}}'", self.assign("text", string(text)))
        } else {
            string(text)
        }
    }

    /// Adds a `LET`, and returns the variable's name.
    pub fn assign(&mut self, stem: &str, expression: String) -> String {
        let name = format!("{stem}_{}", self.lets.len() + 1);
        self.lets.push((name.clone(), expression));
        name
    }
}

/// Quotes a string. Use it only while no link is in use, or for text without a backslash.
pub fn string(text: &str) -> String {
    let quoted = Dialect::STANDARD.quote_text(text);
    escape_variables(&quoted, &Dialect::STANDARD).unwrap_or_default()
}

pub fn quoted_name(name: &str) -> String {
    escape_variables(&format!("`{}`", name.replace('`', "``")), &Dialect::STANDARD).unwrap_or_default()
}

/// Joins options into a list such as `a = 1, b = 'x'`.
pub fn list(options: &Options, sign: &str) -> String {
    options.iter().map(|(name, value)| format!("{name} {sign} {value}")).collect::<Vec<_>>().join(", ")
}

/// One step of the `transform` option.
pub fn step(name: &str, arguments: impl IntoIterator<Item = Value>) -> String {
    format!("{name}({})", arguments.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", "))
}

/// Removes semicolons and comments from the end of the SQL, so that more text can follow it.
pub fn statement(node: &Node, text: &str, dialect: &Dialect) -> Result<Sql> {
    let tokens: Vec<_> = Lexer::new(text, dialect).collect();
    if tokens.iter().any(|token| !token.closed) {
        return Err(node.error("a quote or a comment in this SQL is not closed"));
    }
    let last = tokens.iter().rfind(|token| !matches!(token.kind, TokenKind::Comment | TokenKind::Symbol(b';')));
    let text = escape_variables(text[..last.map_or(0, |token| token.end)].trim_start(), dialect).map_err(|word| {
        node.error(format_args!("{word} has no value")).with_hint("give it one with -p \"-Dname=value\"")
    })?;
    Ok(Sql { text, path: node.path.clone() })
}

/// A query, or a part of one.
pub fn fragment(node: &Node, text: &str, dialect: &Dialect) -> Result<String> {
    let text = statement(node, text, dialect)?.text;
    if has_semicolon(&text, dialect) {
        return Err(node.error("this SQL has a semicolon inside it, but must be part of one query"));
    }
    Ok(text)
}

pub fn has_semicolon(text: &str, dialect: &Dialect) -> bool {
    Lexer::new(text, dialect).any(|token| token.kind == TokenKind::Symbol(b';'))
}

pub fn select_list(columns: &Node, dialect: &Dialect) -> Result<String> {
    let item = |node: &Node| fragment(node, &node.required_text()?, dialect);
    Ok(columns.clone().required()?.items().iter().map(item).collect::<Result<Vec<_>>>()?.join(", "))
}

/// The parts of a dotted name, or `None` if the text is anything else.
pub fn name_parts(text: &str) -> Option<Vec<Identifier>> {
    let all: Vec<_> = Lexer::new(text, &Dialect::STANDARD).collect();
    all.split(|token| token.kind == TokenKind::Symbol(b'.')).map(|list| name_part(Tokens { text, list })).collect()
}

/// A bare name may be more than a word to the lexer: MySQL allows `2024` after a dot, and `$a$` anywhere.
fn name_part(tokens: Tokens) -> Option<Identifier> {
    if let [Token { kind: TokenKind::QuotedName, closed: true, .. }] = tokens.list {
        return tokens.identifier(0);
    }
    let spelling = tokens.source(0..tokens.len());
    let is_name =
        !spelling.is_empty() && spelling.chars().all(|c| !c.is_ascii() || c.is_alphanumeric() || "_$".contains(c));
    is_name.then(|| Identifier { text: spelling.to_owned(), quoted: false })
}

/// The parts of a dotted name, each as xdb's own statements take it.
pub fn name(node: &Node, text: &str) -> Result<Vec<String>> {
    let parts = name_parts(text).ok_or_else(|| node.error(format_args!("{text} is not a name")))?;
    let spell = |Identifier { text, quoted }| {
        if quoted || text.starts_with(|c: char| c.is_ascii_digit() || c == '$') { quoted_name(&text) } else { text }
    };
    Ok(parts.into_iter().map(spell).collect())
}

/// A writer's columns. Empty for `*`.
pub fn column_names(columns: &[Node]) -> Result<Vec<String>> {
    if matches!(columns, [only] if only.required_text()?.trim() == "*") {
        return Ok(Vec::new());
    }
    columns.iter().map(|node| Ok(name(node, &node.required_text()?)?.join("."))).collect()
}
