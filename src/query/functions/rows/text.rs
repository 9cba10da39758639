//! MySQL's functions of text, and the patterns of `LIKE` and `SIMILAR TO`. MySQL's searches ignore letter case under
//! every default collation, and so do these.

use std::fmt::Write;

use super::Declarations;
use super::call::{Call, Cell};
use crate::error::{Error, Result};
use crate::query::functions::sizes::check_value;
use crate::value::Value;

pub const FUNCTIONS: Declarations = &[
    ("locate(text, text, integer?) integer", locate),
    ("field(any|null, any|null, any|null...) integer", field),
    ("elt(integer, text|null, text|null...) text", |call| {
        Ok(usize::try_from(call.integer(0)).ok().filter(|at| *at > 0).and_then(|at| call.optional_text(at)).into())
    }),
    ("strcmp(text, text) integer", |call| Ok((folded(&call.text(0)).cmp(&folded(&call.text(1))) as i64).into())),
    ("space(integer) text", |call| {
        check_value("space", call.integer(0))?;
        Ok(" ".repeat(call.integer(0).max(0) as usize).into())
    }),
    ("insert(text, integer, integer, text) text", insert),
    ("mysql substring(text, integer, integer?) text", substring),
    ("like pattern(text, text) text", like_pattern),
    ("similar pattern(text, text) text", similar_pattern),
    ("value text(any) text", |call| Ok(call.text(0).into())),
    ("row key(any, any...) text", row_key),
    ("round even(double) double", |call| match call.value(0) {
        Value::Double(number) => Ok(Value::Double(number.round_ties_even()).into()),
        _ => Err(call.refuse(0, "is not a number")),
    }),
];

/// One character for each of the text's, so that positions stay the same.
fn folded(text: &str) -> Vec<char> {
    text.chars().map(|character| character.to_lowercase().next().unwrap_or(character)).collect()
}

fn locate(call: &Call<'_>) -> Result<Cell> {
    let wanted: String = folded(&call.text(0)).into_iter().collect();
    let text = folded(&call.text(1));
    let start = usize::try_from(call.optional_integer(2).unwrap_or(1)).unwrap_or(0);
    let Some(rest) = start.checked_sub(1).and_then(|skipped| text.get(skipped..)) else { return Ok(0_i64.into()) };
    let rest: String = rest.iter().collect();
    Ok(rest.find(&wanted).map_or(0, |offset| start + rest[..offset].chars().count()).into())
}

fn field(call: &Call<'_>) -> Result<Cell> {
    let is_number =
        |at| matches!(call.value(at), Value::Int(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_));
    let compares_numbers = (0..call.len).any(is_number);
    let is_equal = |at: &usize| match (call.value(0), call.value(*at)) {
        (Value::Null, _) | (_, Value::Null) => false,
        (Value::Int(left), Value::Int(right)) => left == right,
        _ if compares_numbers => {
            let [left, right] = [0, *at].map(|at| call.text(at).trim().parse::<f64>().unwrap_or(0.0));
            left == right
        }
        _ => folded(&call.text(0)) == folded(&call.text(*at)),
    };
    Ok((1..call.len).find(is_equal).unwrap_or(0).into())
}

fn insert(call: &Call<'_>) -> Result<Cell> {
    let text: Vec<char> = call.text(0).chars().collect();
    let Some(start @ 1..) = usize::try_from(call.integer(1)).ok().filter(|start| *start <= text.len()) else {
        return Ok(call.text(0).into());
    };
    let end = usize::try_from(call.integer(2)).map_or(text.len(), |count| (start - 1).saturating_add(count));
    let after = text.get(end..).unwrap_or_default();
    Ok((String::from_iter(&text[..start - 1]) + &call.text(3) + &String::from_iter(after)).into())
}

/// A negative start counts from the end.
fn substring(call: &Call<'_>) -> Result<Cell> {
    let text = call.text(0);
    let skipped = match call.integer(1) {
        start @ 1.. => start - 1,
        start => (text.chars().count() as i64).saturating_add(start),
    };
    let count = call.optional_integer(2).unwrap_or(i64::MAX).max(0) as usize;
    Ok(text.chars().skip(usize::try_from(skipped).unwrap_or(usize::MAX)).take(count).collect::<String>().into())
}

/// Calls `write` with each character of the pattern, and whether it was escaped.
fn each_unescaped(call: &Call<'_>, write: &mut dyn FnMut(char, bool)) -> Result<()> {
    let escape = call.text(1);
    if escape.chars().count() > 1 {
        return Err(call.refuse(1, "is more than one character, so it cannot follow ESCAPE"));
    }
    let pattern = call.text(0);
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        if escape.starts_with(next) {
            write(rest.next().ok_or_else(|| call.refuse(0, "ends in its escape character"))?, true);
        } else {
            write(next, false);
        }
    }
    Ok(())
}

/// The same pattern, with the backslash as its escape.
fn like_pattern(call: &Call<'_>) -> Result<Cell> {
    let mut pattern = String::new();
    each_unescaped(call, &mut |character, is_escaped| {
        if character == '\\' || (is_escaped && matches!(character, '%' | '_')) {
            pattern.push('\\');
        }
        pattern.push(character);
    })?;
    Ok(pattern.into())
}

fn similar_pattern(call: &Call<'_>) -> Result<Cell> {
    let mut pattern = "(?s)^(?:".to_owned();
    let mut in_brackets = false;
    each_unescaped(call, &mut |character, is_escaped| {
        match character {
            // As in PostgreSQL, an escaped letter is a class such as `\d`.
            _ if is_escaped && (character.is_ascii_punctuation() || character.is_ascii_alphabetic()) => {
                pattern.extend(['\\', character]);
            }
            '\\' => pattern.push_str("\\\\"),
            '%' if !in_brackets => pattern.push_str(".*"),
            '_' if !in_brackets => pattern.push('.'),
            '.' | '^' | '$' if !in_brackets => pattern.extend(['\\', character]),
            _ => pattern.push(character),
        }
        in_brackets = if is_escaped { in_brackets } else { character == '[' || (in_brackets && character != ']') };
    })?;
    Ok((pattern + ")$").into())
}

/// Text that is equal exactly when the values are, and that sorts whole numbers and dates in their own order.
/// The journal stores it as the position of a chunked statement, so it must never change.
fn row_key(call: &Call<'_>) -> Result<Cell> {
    let mut key = String::new();
    for at in 0..call.len {
        let number = match call.value(at) {
            Value::Int(number) | Value::Time(number) | Value::DateTime(number) | Value::Instant(number) => number,
            Value::Date(days) => days.into(),
            _ => {
                key += &hex::encode(call.bytes(at));
                key.push('.');
                continue;
            }
        };
        write!(key, "{:016x}", number ^ i64::MIN).map_err(Error::failed)?;
    }
    Ok(key.into())
}
