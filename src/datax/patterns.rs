//! Java's date patterns, as `strftime` spells them.

use super::json::Node;
use crate::error::Result;

pub fn strftime(node: &Node) -> Result<Option<String>> {
    let Some(pattern) = node.text()? else { return Ok(None) };
    let mut converted = String::new();
    let mut in_quotes = false;
    let mut rest = pattern.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\'' if rest.next_if_eq(&'\'').is_some() => converted.push('\''),
            '\'' => in_quotes = !in_quotes,
            '%' => converted.push_str("%%"),
            letter if letter.is_ascii_alphabetic() && !in_quotes => {
                let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&letter)).count();
                let unknown = || {
                    node.error(format_args!("{} in a date pattern is not supported", letter.to_string().repeat(count)))
                };
                converted.push_str(field(letter, count).ok_or_else(unknown)?);
            }
            other => converted.push(other),
        }
    }
    Ok(Some(converted))
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y', 2) => "%y",
        ('y', _) => "%Y",
        ('M', 1) => "%-m",
        ('M', 2) => "%m",
        ('M', 3) => "%b",
        ('M', _) => "%B",
        ('d', 1) => "%-d",
        ('d', 2) => "%d",
        ('D', 3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', _) => "%A",
        ('H', 1) => "%-H",
        ('H', 2) => "%H",
        ('h', 1) => "%-I",
        ('h', 2) => "%I",
        ('a', _) => "%p",
        ('m', 1) => "%-M",
        ('m', 2) => "%M",
        ('s', 1) => "%-S",
        ('s', 2) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('Z', _) | ('X', 2) => "%z",
        ('X', 3) => "%:z",
        _ => return None,
    })
}
