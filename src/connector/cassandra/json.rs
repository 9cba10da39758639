//! Collections, tuples, UDTs and vectors as JSON text. A `varint` or `decimal` inside is a string, because JSON
//! stores turn long numbers into doubles.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::types::{CqlType, Scalar};
use super::wire::{self, Cell};
use super::{numeric_json, order, scalar};
use crate::value::quote_json;
use crate::value::{Members, Value};

type Part = Option<Vec<u8>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Standard,
    /// See [`numeric_json`].
    Numeric,
}

/// Returns a cell that is not a scalar as JSON text, in the standard notation.
pub fn decode<'a>(ty: &CqlType, bytes: &[u8], scratch: &'a mut String) -> Result<Value<'a>, String> {
    if bytes.is_empty() {
        return Err(scalar::empty_value_error(&ty.name()));
    }
    scratch.clear();
    write(ty, Some(bytes), Notation::Standard, scratch)?;
    Ok(Value::Text(scratch))
}

/// A map's key becomes the name of a JSON member, so it is text whatever its type.
fn key_text(ty: &CqlType, bytes: &[u8]) -> Result<String, String> {
    let mut scratch = String::new();
    let key = match ty {
        CqlType::Scalar(scalar) => scalar::decode(scalar, bytes, &mut scratch)?,
        _ => decode(ty, bytes, &mut scratch)?,
    };
    Ok(key.to_text())
}

pub fn write(ty: &CqlType, cell: Cell<'_>, notation: Notation, out: &mut String) -> Result<(), String> {
    let Some(bytes) = cell else {
        out.push_str("null");
        return Ok(());
    };
    if let CqlType::Scalar(scalar) = ty {
        match scalar::decode(scalar, bytes, &mut String::new())? {
            value
                if notation == Notation::Numeric
                    && let Some(json) = numeric_json::spell(value) =>
            {
                out.push_str(&json)
            }
            Value::Bool(truth) => out.push_str(if truth { "true" } else { "false" }),
            value @ Value::Int(_) => value.write_text(out),
            value @ Value::Float(number) if number.is_finite() => value.write_text(out),
            value @ Value::Double(number) if number.is_finite() => value.write_text(out),
            value => quote_json(&value.to_text(), out),
        }
        return Ok(());
    }
    let is_object = matches!(ty, CqlType::Map(..) | CqlType::Udt { .. });
    out.push(if is_object { '{' } else { '[' });
    let start = out.len();
    for (at, part) in wire::split(ty, bytes)?.into_iter().enumerate() {
        let Some(part_type) = ty.part(at) else { break };
        let is_key = matches!(ty, CqlType::Map(..)) && at.is_multiple_of(2);
        if notation == Notation::Numeric && part.is_none() && matches!(ty, CqlType::Udt { .. }) {
            continue;
        }
        if out.len() > start {
            out.push(if matches!(ty, CqlType::Map(..)) && !is_key { ':' } else { ',' });
        }
        if let CqlType::Udt { fields, .. } = ty {
            quote_json(&fields[at].0, out);
            out.push(':');
        }
        if is_key {
            quote_json(&key_text(part_type, part.unwrap_or_default())?, out);
        } else {
            write(part_type, part, notation, out)?;
        }
    }
    out.push(if is_object { '}' } else { ']' });
    Ok(())
}

/// Appends the cell for JSON that is not `null`.
pub fn encode(ty: &CqlType, json: &str, notation: Notation, out: &mut Vec<u8>) -> Result<(), String> {
    let mut parts = match ty {
        CqlType::Scalar(scalar) => return encode_scalar(scalar, json, notation, out),
        CqlType::Udt { fields, .. } => encode_fields(fields, parse(ty, json, "an object")?, notation)?,
        CqlType::Map(key, value) => encode_entries(key, value, parse(ty, json, "an object")?, notation)?,
        _ => encode_items(ty, parse(ty, json, "an array")?, notation)?,
    };
    if !matches!(ty, CqlType::Tuple(_) | CqlType::Udt { .. }) && parts.contains(&None) {
        return Err(format!("a {} cannot hold null", ty.name()));
    }
    match ty {
        CqlType::Set(item) => sort_distinct::<1>(item, &mut parts)?,
        CqlType::Map(key, _) => sort_distinct::<2>(key, &mut parts)?,
        _ => {}
    }
    wire::join(ty, &parts.iter().map(Option::as_deref).collect::<Vec<_>>(), out);
    Ok(())
}

fn parse<'a, T: Deserialize<'a>>(ty: &CqlType, json: &'a str, shape: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|_| format!("a {} needs {shape} in JSON", ty.name()))
}

fn encode_part(ty: &CqlType, json: &RawValue, notation: Notation) -> Result<Part, String> {
    let mut bytes = Vec::new();
    if json.get() == "null" { Ok(None) } else { encode(ty, json.get(), notation, &mut bytes).map(|()| Some(bytes)) }
}

fn encode_scalar(scalar: &Scalar, json: &str, notation: Notation, out: &mut Vec<u8>) -> Result<(), String> {
    let text = serde_json::from_str::<String>(json);
    if notation == Notation::Numeric
        && let Some(encoded) = numeric_json::encode(scalar, text.as_deref().unwrap_or(json), out)
    {
        return encoded;
    }
    match text {
        Ok(text) => scalar::encode_text(scalar, &text, out),
        Err(_) if matches!(scalar, Scalar::Text | Scalar::Ascii) => Err("a text in it is not a JSON string".to_owned()),
        Err(_) => scalar::encode_text(scalar, json, out),
    }
}

fn encode_items(ty: &CqlType, items: Vec<&RawValue>, notation: Notation) -> Result<Vec<Part>, String> {
    let count = match ty {
        CqlType::Tuple(types) => types.len(),
        CqlType::Vector(_, dimensions) => *dimensions,
        _ => items.len(),
    };
    if items.len() != count {
        return Err(format!("a {} needs {count} elements, not {}", ty.name(), items.len()));
    }
    items.iter().enumerate().filter_map(|(at, item)| Some(encode_part(ty.part(at)?, item, notation))).collect()
}

fn encode_entries(
    key_type: &CqlType,
    value_type: &CqlType,
    entries: Members<'_, String>,
    notation: Notation,
) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    for (key, value) in entries.0 {
        let mut bytes = Vec::new();
        match key_type {
            CqlType::Scalar(scalar) => scalar::encode_text(scalar, &key, &mut bytes)?,
            _ => encode(key_type, &key, Notation::Standard, &mut bytes)?,
        }
        parts.extend([Some(bytes), encode_part(value_type, value, notation)?]);
    }
    Ok(parts)
}

/// Fields pair by name, and one that the object leaves out is NULL.
fn encode_fields(
    fields: &[(String, CqlType)],
    entries: Members<'_, String>,
    notation: Notation,
) -> Result<Vec<Part>, String> {
    let mut parts = vec![None; fields.len()];
    for (name, json) in entries.0.iter().filter(|(_, json)| json.get() != "null") {
        let at = fields.iter().position(|(field, _)| field == name).ok_or(format!("the type has no field {name}"))?;
        let part = encode_part(&fields[at].1, json, notation).map_err(|reason| format!("field {name}: {reason}"))?;
        if std::mem::replace(&mut parts[at], part).is_some() {
            return Err(format!("the field {name} is given twice"));
        }
    }
    Ok(parts)
}

fn sort_distinct<const WIDTH: usize>(key: &CqlType, parts: &mut [Part]) -> Result<(), String> {
    let compare = |a: &[Part; WIDTH], b: &[Part; WIDTH]| order::compare(key, a[0].as_deref(), b[0].as_deref());
    let elements = parts.as_chunks_mut::<WIDTH>().0;
    elements.sort_by(compare);
    if elements.windows(2).any(|pair| compare(&pair[0], &pair[1]).is_eq()) {
        return Err("a set or map cannot hold one key twice".to_owned());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::type_parser::{self, UserTypes};
    use super::*;

    fn round_trip(ty: &str, json: &str) -> Result<String, String> {
        let ty = type_parser::parse(ty, &UserTypes::new()).unwrap().0;
        let mut bytes = Vec::new();
        let mut text = String::new();
        encode(&ty, json, Notation::Standard, &mut bytes)?;
        write(&ty, Some(&bytes), Notation::Standard, &mut text).map(|()| text)
    }

    #[test]
    fn values_come_back_in_the_servers_order() {
        for (ty, json, expected) in [
            ("list<set<int>>", "[[3, -1, 2.0], []]", "[[-1,2,3],[]]"),
            ("map<tuple<int, text>, blob>", r#"{"[1,null]": "0x00ff"}"#, r#"{"[1,null]":"0x00ff"}"#),
            ("set<decimal>", r#"[1.50, "-0.001", 1e3]"#, r#"["-0.001","1.50","1000"]"#),
            ("t{b varint, a inet}", r#"{"a": "::1"}"#, r#"{"b":null,"a":"::1"}"#),
            ("vector<text, 2>", r#"["", "é\n"]"#, r#"["","é\n"]"#),
            ("vector<float, 2>", r#"[0.1, "NaN"]"#, r#"[0.1,"NaN"]"#),
        ] {
            assert_eq!(round_trip(ty, json).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn json_that_would_change_is_refused() {
        for (ty, json) in [
            ("set<int>", "[1, 1]"),
            ("map<text, int>", r#"{"a": 1, "a": 2}"#),
            ("list<int>", "[1.5]"),
            ("list<tinyint>", "[128]"),
            ("list<int>", "[null]"),
            ("list<int>", "null"),
            ("list<text>", "[7]"),
            ("list<float>", "[16777217]"),
            ("list<double>", "[1e999]"),
            ("list<varint>", "[1e999999999]"),
            ("list<timestamp>", r#"["2026-01-01 00:00:00.000001+00:00"]"#),
            ("tuple<int, int>", "[1]"),
            ("t{a int}", r#"{"b": 1}"#),
        ] {
            assert!(round_trip(ty, json).is_err(), "{ty} {json}");
        }
    }
}
