//! MySQL stores a JSON document parsed, and drops without a word what that form cannot hold. MariaDB keeps the text.

use std::collections::HashSet;

use crate::value::significant;

/// Why MySQL would not give this valid document's content back.
pub fn loss(document: &str) -> Option<String> {
    let (mut rest, mut objects) = (document, Vec::<HashSet<&str>>::new());
    while let Some(start) = rest.bytes().position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'0'..=b'9' | b'-')) {
        rest = &rest[start..];
        let (token, after) = rest.split_at_checked(token_len(rest.as_bytes())?)?;
        rest = after;
        match token.bytes().next()? {
            b'{' => objects.push(HashSet::new()),
            b'}' => drop(objects.pop()),
            b'"' if rest.trim_start().starts_with(':') && !objects.last_mut()?.insert(token) => {
                return Some(format!("MySQL would keep only one value of the repeated JSON key {token:.60}"));
            }
            b'"' => {}
            _ if !survives(token) => return Some(format!("MySQL would round the JSON number {token:.60}")),
            _ => {}
        }
    }
    None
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

/// A number is kept as a 64-bit integer or a double.
fn survives(number: &str) -> bool {
    let short = number.len() <= 15 && !number.contains(['e', 'E']);
    short
        || number.parse::<i64>().is_ok()
        || number.parse::<u64>().is_ok()
        || number.parse::<f64>().is_ok_and(|double| significant(&format!("{double:e}")).0 == significant(number).0)
}

#[cfg(test)]
mod tests {
    use super::loss;

    #[test]
    fn only_what_changes_is_refused() {
        let kept = r#"{"a": {"a": 18446744073709551615}, "b\"": ["a", 1.500000000000000000, -2.5e-300, "1e999"]}"#;
        assert_eq!(loss(kept), None);
        for lost in ["18446744073709551616", "[0.12345678901234567890]", "1e-999", r#"{"a": 1, "b": {}, "a" : 2}"#] {
            assert!(loss(lost).is_some(), "{lost}");
        }
    }
}
