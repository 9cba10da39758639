//! MySQL stores a JSON document parsed, and drops without a word what that form cannot hold. MariaDB keeps the text.

mod doubles;

use std::borrow::Cow;
use std::collections::HashSet;

pub use self::doubles::Parser;
use crate::value::{FloatDigits, survives_as_float};

/// What to send so that MySQL gives this valid document's content back, or else why it would not.
pub fn exact(document: &str, parser: Parser) -> Result<Cow<'_, str>, String> {
    const INVALID: &str = "it is not valid JSON";
    let mut objects = Vec::<HashSet<&str>>::new();
    let mut rest = document;
    let mut respelled = String::new();
    // How much of the document `respelled` stands for.
    let mut copied = 0;
    while let Some(start) = rest.bytes().position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'0'..=b'9' | b'-')) {
        rest = &rest[start..];
        let (token, after) = token_len(rest.as_bytes()).and_then(|len| rest.split_at_checked(len)).ok_or(INVALID)?;
        rest = after;
        match token.bytes().next().ok_or(INVALID)? {
            b'{' => objects.push(HashSet::new()),
            b'}' => drop(objects.pop()),
            b'"' if rest.trim_start().starts_with(':') && !objects.last_mut().ok_or(INVALID)?.insert(token) => {
                return Err(format!("MySQL would keep only one value of the repeated JSON key {token:.60}"));
            }
            b'"' => {}
            _ if is_always_exact(token) => {}
            _ => {
                let double =
                    as_double(token).ok_or_else(|| format!("MySQL would round the JSON number {token:.60}"))?;
                if parser == Parser::Exact || double == 0.0 {
                    continue;
                }
                let spelling = parser.spell(double).ok_or_else(|| {
                    format!(
                        "this server's JSON parser may change the last digit of {token:.60}; a text column keeps it"
                    )
                })?;
                let end = document.len() - rest.len();
                respelled.extend([&document[copied..end - token.len()], &spelling]);
                copied = end;
            }
        }
    }
    Ok(if copied == 0 { document.into() } else { (respelled + &document[copied..]).into() })
}

fn token_len(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'{' | b'}' => Some(1),
        b'"' => {
            let mut end = 1;
            loop {
                end += memchr::memchr2(b'"', b'\\', text.get(end..)?)?;
                if text.get(end) == Some(&b'"') {
                    return Some(end + 1);
                }
                end += 2;
            }
        }
        _ => {
            Some(text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count())
        }
    }
}

/// A 64-bit integer, or so few digits that any parser finds the nearest double with one division.
fn is_always_exact(number: &str) -> bool {
    let short = number.len() <= 15 && !number.contains(['e', 'E']);
    short || number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok()
}

/// The double that is shown with the same digits.
fn as_double(number: &str) -> Option<f64> {
    if survives_as_float::<f64>(number, FloatDigits::Shortest) { number.parse().ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::{Parser, exact};

    #[test]
    fn only_what_changes_is_refused() {
        let kept = r#"{"a": {"a": 18446744073709551615}, "b\"": ["a", 1.500000000000000000, -2.5e-300, "1e999"]}"#;
        assert_eq!(exact(kept, Parser::Exact).as_deref(), Ok(kept));
        for lost in ["18446744073709551616", "[0.12345678901234567890]", "1e-999", r#"{"a": 1, "b": {}, "a" : 2}"#] {
            assert!(exact(lost, Parser::Exact).is_err(), "{lost}");
        }
    }

    #[test]
    fn an_unknown_parser_gets_only_numbers_that_cannot_change() {
        assert!(exact("[true, 12.5, 18446744073709551615]", Parser::Unknown).is_ok());
        assert!(exact("[0.9187219868413551]", Parser::Unknown).is_err_and(|why| why.contains("last digit")));
    }
}
