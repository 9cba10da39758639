//! Patterns of names, as in psql: `*` is any text, `?` is one character, and a dot separates two names.

use regex::Regex;

use crate::error::{Error, Result};

/// One name of a pattern. Inside quotes, every character stands for itself, in its own letter case.
#[derive(Clone)]
pub struct NamePattern {
    regex: Regex,
    /// The pattern without its quotes.
    pub text: String,
    pub has_wildcard: bool,
}

#[derive(Default)]
struct Builder {
    regex: String,
    text: String,
    has_wildcard: bool,
}

impl NamePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name)
    }
}

impl Builder {
    fn push_quoted(&mut self, character: char) {
        self.regex += &regex::escape(&character.to_string());
        self.text.push(character);
    }

    fn push_bare(&mut self, character: char) {
        match character {
            '*' => self.regex += ".*",
            '?' => self.regex += ".",
            _ => self.regex += &format!("(?i:{})", regex::escape(&character.to_string())),
        }
        self.has_wildcard |= matches!(character, '*' | '?');
        self.text.push(character);
    }

    fn finish(self) -> Result<NamePattern> {
        if self.text.is_empty() {
            return Err(Error::usage("the pattern has an empty name"));
        }
        let regex =
            Regex::new(&format!("(?s)^{}$", self.regex)).map_err(|_| Error::usage("the pattern is too long"))?;
        Ok(NamePattern { regex, text: self.text, has_wildcard: self.has_wildcard })
    }
}

/// Splits a pattern into its names. A dot at the end is dropped, because Tab adds one after a link or a database.
pub fn parse(pattern: &str) -> Result<Vec<NamePattern>> {
    let mut names = Vec::new();
    let mut name = Builder::default();
    let mut open_quote = None;
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match open_quote {
            Some(quote) if character == quote && characters.next_if_eq(&quote).is_none() => open_quote = None,
            Some(_) => name.push_quoted(character),
            None if matches!(character, '"' | '`') => open_quote = Some(character),
            None if character == '.' => names.push(std::mem::take(&mut name).finish()?),
            None if character.is_whitespace() => {
                return Err(Error::usage("the pattern has a space").with_hint("put such a name in double quotes"));
            }
            None => name.push_bare(character),
        }
    }
    if let Some(quote) = open_quote {
        return Err(Error::usage(format_args!("the pattern has no closing {quote}")));
    }
    if !name.text.is_empty() {
        names.push(name.finish()?);
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_and_letter_case_count_only_outside_quotes() {
        for (pattern, name, expected) in [
            ("ord*", "orders", true),
            ("ord", "orders", false),
            ("ORDER?", "orders", true),
            ("订?", "订单", true),
            ("a_b", "axb", false),
            ("a$+", "a$+", true),
            ("\"Ord\"*", "Orders", true),
            ("\"Ord\"*", "orders", false),
            ("\"a*\"", "ab", false),
            ("`a.b`", "a.b", true),
            ("\"a \"\"b\"\"\"", "a \"b\"", true),
        ] {
            assert_eq!(parse(pattern).unwrap()[0].matches(name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn dots_separate_names() {
        for (pattern, count) in [("", 0), ("a.", 1), ("a.\"b.c\"", 2), ("a.*.c", 3)] {
            assert_eq!(parse(pattern).unwrap().len(), count, "{pattern}");
        }
        for pattern in ["a..b", ".a", "\"a", "a b"] {
            assert!(parse(pattern).is_err(), "{pattern}");
        }
    }
}
