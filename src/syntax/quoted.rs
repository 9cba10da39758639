//! Decodes the escapes in a string or a quoted name, once the lexer has found where it starts and ends.

use std::iter::Peekable;
use std::str::Chars;

use super::bound::Placeholder;
use super::{Dialect, Token, TokenKind};

/// The token must be closed, and `placeholders` must be the ones inside it.
pub(super) fn content(text: &str, token: Token, placeholders: &[Placeholder], dialect: &Dialect) -> String {
    let spelling = &text[token.range()];
    if token.kind == TokenKind::DollarText {
        let tag = spelling[1..].find('$').map_or(0, |length| length + 2);
        return spelling.get(tag..spelling.len() - tag).unwrap_or_default().to_owned();
    }
    if !token.is_quoted() {
        return spelling.to_owned();
    }
    let quote = char::from(text.as_bytes()[token.start]);
    let escapes = token.kind == TokenKind::Text { backslash_escapes: true };
    let mut value = String::new();
    let mut at = token.start + 1;
    let closing = Placeholder { range: token.end - 1..token.end, value: String::new() };
    for placeholder in placeholders.iter().chain([&closing]) {
        let mut rest = text.get(at..placeholder.range.start).unwrap_or_default().chars().peekable();
        while let Some(character) = rest.next() {
            match character {
                '\\' if escapes && dialect.backslash_escapes => push_mysql_escape(&mut rest, &mut value),
                '\\' if escapes => push_postgres_escape(&mut rest, &mut value),
                _ if character == quote && quote != '[' => value.extend(rest.next()),
                _ => value.push(character),
            }
        }
        value.push_str(&placeholder.value);
        at = placeholder.range.end;
    }
    value
}

/// Decodes one escape as MySQL does, where every string takes escapes.
fn push_mysql_escape(rest: &mut Peekable<Chars>, value: &mut String) {
    match rest.next().unwrap_or('\\') {
        '0' => value.push('\0'),
        'Z' => value.push('\x1a'),
        wildcard @ ('%' | '_') => value.extend(['\\', wildcard]),
        other => value.push(control_character(other)),
    }
}

/// Decodes one escape of an `E'…'` string. An escape that is not a valid character stays as written.
fn push_postgres_escape(rest: &mut Peekable<Chars>, value: &mut String) {
    let mut ahead = rest.clone();
    let (radix, max_digits, max_code) = match ahead.next_if(|letter| "xuU".contains(*letter)) {
        Some('x') => (16, 2, 0x7f),
        Some('u') => (16, 4, u32::MAX),
        Some(_) => (16, 8, u32::MAX),
        None => (8, 3, 0x7f),
    };
    let digits: String = std::iter::from_fn(|| ahead.next_if(|digit| digit.is_digit(radix))).take(max_digits).collect();
    match u32::from_str_radix(&digits, radix).map(char::from_u32) {
        Ok(Some(character)) if u32::from(character) <= max_code => {
            value.push(character);
            *rest = ahead;
        }
        Ok(_) => value.push('\\'),
        Err(_) if rest.next_if_eq(&'f').is_some() => value.push('\x0c'),
        Err(_) => value.push(rest.next().map_or('\\', control_character)),
    }
}

fn control_character(letter: char) -> char {
    match letter {
        'b' => '\x08',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        other => other,
    }
}
