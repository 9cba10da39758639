//! Arrays, which travel as text such as `{1,NULL}` or `{{"a b"},{c}}`, written as JSON arrays.

use std::borrow::Cow;

use super::digits::is_numeral;
use super::text::parse_bool;
use super::{Column, Reason, Type, Value, json};

const MALFORMED: &str = "it is not an array such as {1,2}";

#[derive(Clone, Debug, PartialEq)]
pub struct ArrayType {
    pub element: Column,
    /// What stands between two elements.
    pub delimiter: char,
}

impl ArrayType {
    /// Whether an element can itself be a JSON array, and so could be taken for another dimension.
    pub(super) fn has_nested_elements(&self) -> bool {
        self.element.ty == Type::Json || self.element.array_type().is_some()
    }

    /// Appends the array as JSON on one line. Refuses an array that the JSON would not give back.
    pub fn write_json(&self, text: &str, out: &mut String) -> Result<(), Reason> {
        if text.starts_with('[') {
            return Err("its first index is not 1, and a JSON array cannot keep that".into());
        }
        let mut rest = text.strip_prefix('{').ok_or(MALFORMED)?;
        let mut depth = 1_usize;
        out.push('[');
        while depth > 0 {
            rest = rest.trim_ascii_start();
            let next = rest.chars().next().ok_or(MALFORMED)?;
            let mut len = next.len_utf8();
            let follows_item = !out.ends_with(['[', ',']);
            match next {
                '}' if !out.ends_with(',') => {
                    depth -= 1;
                    out.push(']');
                }
                _ if next == self.delimiter && follows_item => out.push(','),
                _ if next == self.delimiter || next == '}' || follows_item => return Err(MALFORMED.into()),
                '{' if self.has_nested_elements() => {
                    return Err("in JSON, its dimensions would look the same as arrays inside its elements".into());
                }
                '{' => {
                    depth += 1;
                    out.push('[');
                }
                _ => {
                    let (element, element_len) = first_element(rest, self.delimiter).ok_or(MALFORMED)?;
                    len = element_len;
                    match element {
                        Some(element) => self.write_element(&element, out)?,
                        None => out.push_str("null"),
                    }
                }
            }
            rest = &rest[len..];
        }
        if rest.is_empty() { Ok(()) } else { Err(MALFORMED.into()) }
    }

    fn write_element(&self, text: &str, out: &mut String) -> Result<(), Reason> {
        if let Some(inner) = self.element.array_type() {
            return inner.write_json(text, out);
        }
        match &self.element.ty {
            Type::Json if text.trim_ascii() == "null" => {
                return Err("an element is JSON's null, which would look the same as a NULL element".into());
            }
            Type::Json => {
                json::check(text)?;
                // In valid JSON, these characters can only be spacing.
                out.push_str(&text.replace(['\n', '\r', '\t'], " "));
            }
            Type::Bool if let Some(truth) = parse_bool(text) => Value::Bool(truth).write_text(out),
            // NaN and the infinities become strings.
            Type::Int { .. } | Type::Float { .. } | Type::Double { .. } | Type::Decimal { .. }
                if is_numeral(text) && json::check(text).is_ok() =>
            {
                out.push_str(text);
            }
            Type::Text(limits) if limits.padded => json::quote(text.trim_end_matches(' '), out),
            ty @ (Type::DateTime { .. } | Type::Instant { .. }) => json::quote(&iso_timestamp(text, ty), out),
            _ => json::quote(text, out),
        }
        Ok(())
    }
}

/// The element at the start of `text`, or `None` for NULL, and how many bytes it takes there.
fn first_element(text: &str, delimiter: char) -> Option<(Option<Cow<'_, str>>, usize)> {
    if !text.starts_with('"') {
        let len = text.find([delimiter, '{', '}', '"', '\\']).filter(|len| *len > 0)?;
        let word = text[..len].trim_ascii_end();
        return Some(((!word.eq_ignore_ascii_case("NULL")).then_some(word.into()), len));
    }
    let mut content = String::new();
    let mut chars = text.char_indices().skip(1);
    loop {
        match chars.next()? {
            (at, '"') => return Some((Some(content.into()), at + 1)),
            (_, '\\') => content.push(chars.next()?.1),
            (_, other) => content.push(other),
        }
    }
}

/// The elements of an array, from all its dimensions.
pub fn elements(text: &str) -> Result<Vec<Option<String>>, Reason> {
    let mut rest = text.trim_ascii().strip_prefix('{').filter(|rest| rest.ends_with('}')).ok_or(MALFORMED)?;
    let mut elements = Vec::new();
    loop {
        rest = rest.trim_start_matches(['{', '}', ',', ' ']);
        if rest.is_empty() {
            return Ok(elements);
        }
        let (element, len) = first_element(rest, ',').ok_or(MALFORMED)?;
        elements.push(element.map(Cow::into_owned));
        rest = &rest[len..];
    }
}

/// An instant is written in UTC, so that the text does not depend on the zone of the session that read it.
fn iso_timestamp(text: &str, ty: &Type) -> String {
    match Value::parse(text, ty, &mut String::new()) {
        Ok(moment) if !text.ends_with(" BC") => moment.to_text().replacen(' ', "T", 1),
        _ => text.to_owned(),
    }
}
