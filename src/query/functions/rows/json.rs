//! PostgreSQL's JSON. A part of a document keeps its text, as it does in the `json` type.

use serde_json::value::RawValue;

use super::Declarations;
use super::arrays::{elements, elements_at};
use super::call::Call;
use super::json_tree::{Json, quoted};
use crate::error::{Error, Result};
use crate::value::compare::Canonicaliser;
use crate::value::{Column, Members, Type, Value};

pub const FUNCTIONS: Declarations = &[
    ("json(json) json", |call| Ok(document(call, &call.text(0))?.into())),
    ("jsonb(json) json", |call| Ok(call.json(0)?.into())),
    ("canonical json(json) bytes", |call| {
        let column = Column::new("", Type::Json);
        let mut form = Vec::new();
        Canonicaliser::pair(&column, &column).0.append(Value::Text(&call.text(0)), &mut form);
        Ok(form.into())
    }),
    ("to_json/to_jsonb(any) json", |call| Ok(to_json(call).into())),
    ("json field(json, any) json", |call| Ok(field(call)?.into())),
    ("json field text(json, any) text", |call| Ok(field(call)?.as_deref().and_then(content).into())),
    ("json path(json, array) json", |call| Ok(follow(call, elements_at(call, 1)?)?.into())),
    ("json path text(json, array) text", |call| {
        Ok(follow(call, elements_at(call, 1)?)?.as_deref().and_then(content).into())
    }),
    ("json_extract_path/jsonb_extract_path(json, text...) json", |call| Ok(follow(call, listed_path(call))?.into())),
    ("json_extract_path_text/jsonb_extract_path_text(json, text...) text", |call| {
        Ok(follow(call, listed_path(call))?.as_deref().and_then(content).into())
    }),
    ("json_array_length/jsonb_array_length(json) integer", |call| match call.json(0)? {
        Json::Array(elements) => Ok(elements.len().into()),
        _ => Err(call.refuse(0, "is not a JSON array")),
    }),
    ("json_typeof/jsonb_typeof(json) text", |call| Ok(type_name(&call.json(0)?).into())),
    ("jsonb_contains(json, json) boolean", |call| {
        let [whole, part] = [call.json(0)?, call.json(1)?];
        // Only at the top does an array contain a scalar.
        let part = if matches!(whole, Json::Array(_)) && !part.is_container() { Json::Array(vec![part]) } else { part };
        Ok(contains(&whole, &part).into())
    }),
    ("json_build_array(json|null...) json", |call| Ok(list((0..call.len).map(|at| or_null(call, at))).into())),
    ("json_build_object(json|null...) json", |call| Ok(format!("{{{}}}", members(call)?.join(", ")).into())),
    ("jsonb_build_array/json_array(json|null...) json", |call| {
        Ok(Json::Array((0..call.len).map(|at| call.json(at)).collect::<Result<_>>()?).into())
    }),
    ("jsonb_build_object/json_object(json|null...) json", |call| {
        check_pairs(call)?;
        let members = (0..call.len).step_by(2).map(|at| Ok((call.text(at).into_owned(), call.json(at + 1)?)));
        Ok(Json::object(members.collect::<Result<_>>()?).into())
    }),
    ("json member(text|null, json|null) text", |call| Ok(members(call)?.concat().into())),
    ("json elements(list) json", |call| {
        Ok(list(elements(call)?.into_iter().map(|element| element.unwrap_or_else(|| "null".to_owned()))).into())
    }),
    ("json members(list) json", |call| {
        Ok(format!("{{ {} }}", elements(call)?.into_iter().flatten().collect::<Vec<_>>().join(", ")).into())
    }),
];

/// The first argument, checked.
fn document<'a>(call: &Call<'_>, text: &'a str) -> Result<&'a str> {
    serde_json::from_str::<&RawValue>(text).map(|_| text).map_err(|_| call.refuse(0, "is not JSON"))
}

pub fn to_json(call: &Call<'_>) -> String {
    match call.value(0) {
        Value::Float(number) if !number.is_finite() => quoted(&call.text(0)),
        Value::Double(number) if !number.is_finite() => quoted(&call.text(0)),
        value @ (Value::Bool(_) | Value::Int(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_)) => {
            value.to_text()
        }
        Value::Bytes(bytes) => quoted(&format!("\\x{}", hex::encode(bytes))),
        Value::DateTime(_) => quoted(&call.text(0).replacen(' ', "T", 1)),
        Value::Instant(micros) => quoted(&call.zone.text_with_offset(micros).replacen(' ', "T", 1)),
        _ => quoted(&call.text(0)),
    }
}

fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    let Members::<String>(members) = serde_json::from_str(object).ok()?;
    members.into_iter().rfind(|(other, _)| other == key).map(|(_, value)| value.get())
}

/// A negative index counts from the end.
fn element(array: &str, index: i64) -> Option<&str> {
    let elements: Vec<&RawValue> = serde_json::from_str(array).ok()?;
    let at = if index < 0 { index + elements.len() as i64 } else { index };
    Some(elements.get(usize::try_from(at).ok()?)?.get())
}

fn field(call: &Call<'_>) -> Result<Option<String>> {
    let text = call.text(0);
    let json = document(call, &text)?;
    let found = match call.value(1) {
        Value::Int(index) => element(json, index),
        _ => member(json, &call.text(1)),
    };
    Ok(found.map(str::to_owned))
}

fn listed_path(call: &Call<'_>) -> Vec<Option<String>> {
    (1..call.len).map(|at| Some(call.text(at).into_owned())).collect()
}

fn follow(call: &Call<'_>, path: Vec<Option<String>>) -> Result<Option<String>> {
    let text = call.text(0);
    let step = |json, step: &Option<String>| {
        let step = step.as_deref()?;
        member(json, step).or_else(|| element(json, step.parse().ok()?))
    };
    Ok(path.iter().try_fold(document(call, &text)?, step).map(str::to_owned))
}

/// JSON's `null` becomes NULL, and a string loses its quotes.
fn content(json: &str) -> Option<String> {
    (json != "null").then(|| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
}

fn type_name(json: &Json) -> &'static str {
    match json {
        Json::Object(_) => "object",
        Json::Array(_) => "array",
        Json::String(_) => "string",
        Json::Word(word) if word == "null" => "null",
        Json::Word(word) if word == "true" || word == "false" => "boolean",
        Json::Word(_) => "number",
    }
}

fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Array(elements), Json::Array(wanted)) => {
            wanted.iter().all(|wanted| elements.iter().any(|element| contains(element, wanted)))
        }
        (Json::Object(_), Json::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| whole.member(key).is_some_and(|value| contains(value, wanted)))
        }
        _ => whole.is_same_scalar(part),
    }
}

fn or_null(call: &Call<'_>, at: usize) -> String {
    call.optional_text(at).map_or_else(|| "null".to_owned(), Into::into)
}

fn list(elements: impl Iterator<Item = String>) -> String {
    format!("[{}]", elements.collect::<Vec<_>>().join(", "))
}

fn check_pairs(call: &Call<'_>) -> Result<()> {
    if call.len % 2 == 1 || (0..call.len).step_by(2).any(|at| call.value(at).is_null()) {
        return Err(Error::failed("a JSON object needs pairs of a key and a value, and a key cannot be NULL"));
    }
    Ok(())
}

fn members(call: &Call<'_>) -> Result<Vec<String>> {
    check_pairs(call)?;
    Ok((0..call.len).step_by(2).map(|at| format!("{} : {}", quoted(&call.text(at)), or_null(call, at + 1))).collect())
}
