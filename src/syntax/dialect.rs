//! Quoting rules. Each connector declares its server's.

use super::{Identifier, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The quote that xdb puts around names.
    pub name_quote: char,
    /// Bare names mean their lower-case spelling.
    pub folds_names: bool,
    /// A backslash escapes the next character in a string.
    pub backslash_escapes: bool,
    /// `"…"` is a string, not a name.
    pub double_quoted_strings: bool,
    /// `E'…'` takes backslash escapes.
    pub escape_strings: bool,
    /// A function, a trigger or a reload of the server's config can change `backslash_escapes` unseen. So a value with a
    /// backslash is sent as `E'…'`, which reads the same either way.
    pub needs_escape_strings: bool,
    /// `$tag$…$tag$`.
    pub dollar_quotes: bool,
    /// `[name]`.
    pub bracket_names: bool,
    /// A name may be in backticks.
    pub backtick_names: bool,
    /// `# comment`.
    pub hash_comments: bool,
    /// `--` starts a comment only before white space.
    pub dash_comments_need_space: bool,
    /// `/*! code */`.
    pub executable_comments: bool,
    /// `// comment`.
    pub slash_comments: bool,
    pub nested_comments: bool,
    pub blocks: Blocks,
    /// The table of an index, a trigger or a foreign key is named without its database, which must be this one.
    pub implied_database: Option<&'static str>,
}

/// The compound statement whose inner semicolons do not end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// There is none, so a body needs `DELIMITER`.
    None,
    /// `CREATE TRIGGER … BEGIN …; END`.
    Trigger,
    /// `BEGIN ATOMIC …; END`, and the parenthesized actions of a rule.
    Atomic,
    /// `BEGIN BATCH …; APPLY BATCH`.
    Batch,
    /// All of the above. This applies while no link is in use.
    Any,
}

impl Dialect {
    /// The rules that apply while no link is in use. The embedded engine has them too.
    pub const STANDARD: Self = Self {
        name_quote: '"',
        folds_names: false,
        backslash_escapes: false,
        double_quoted_strings: false,
        escape_strings: true,
        needs_escape_strings: false,
        dollar_quotes: true,
        bracket_names: false,
        backtick_names: false,
        hash_comments: false,
        dash_comments_need_space: false,
        executable_comments: false,
        slash_comments: false,
        nested_comments: false,
        blocks: Blocks::Any,
        implied_database: None,
    };

    /// The name that the server looks up for what the user wrote.
    pub fn resolve(&self, name: &Name) -> String {
        self.resolve_identifier(&Identifier { text: name.text.clone(), quoted: name.quoted })
    }

    pub fn resolve_identifier(&self, name: &Identifier) -> String {
        if self.folds_names && !name.quoted { name.text.to_ascii_lowercase() } else { name.text.clone() }
    }

    pub fn quote_name(&self, name: &str) -> String {
        let quote = self.name_quote;
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    pub fn quote_names<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> String {
        names.into_iter().map(|name| self.quote_name(name.as_ref())).collect::<Vec<_>>().join(", ")
    }

    /// Turns a plain string into an `E'…'` string. The caller doubles any backslashes that were not escapes. The empty
    /// comment separates the prefix from a word before it. The comment and the letter's case also record how the plain
    /// string was spelled, because the journal's key for a query depends on that.
    pub(super) fn escape_string_prefix(&self) -> &'static str {
        if self.backslash_escapes { "/**/e" } else { "/**/E" }
    }

    /// Like [`Self::quote_text`], and with the same value even if the server's setting has changed since.
    pub fn quote_value(&self, text: &str) -> String {
        if !self.needs_escape_strings || !text.contains('\\') {
            return self.quote_text(text);
        }
        format!("{}{}", self.escape_string_prefix(), Self { backslash_escapes: true, ..*self }.quote_text(text))
    }

    pub fn quote_text(&self, text: &str) -> String {
        let doubled = text.replace('\'', "''");
        format!("'{}'", if self.backslash_escapes { doubled.replace('\\', "\\\\") } else { doubled })
    }
}
