//! MySQL's JSON functions, and their paths such as `$.items[0].price`.

use super::Declarations;
use super::call::{Call, Cell, NULL};
use super::json::to_json;
use super::json_tree::{Json, quoted};
use crate::error::{Error, Result};
use crate::value::Value;

pub const FUNCTIONS: Declarations = &[
    ("mysql json(any) json", |call| Ok(as_json(call)?.into())),
    ("json_extract(json, text, text...) json", extract),
    ("json_value(json, text) text", |call| {
        let is_scalar = |json: &Json| !json.is_container() && json.to_string() != "null";
        Ok(at_path(call, 1)?.filter(is_scalar).map(|json| json.unquoted()).into())
    }),
    ("json_unquote(text) text", |call| {
        let text = call.text(0);
        let is_string = text.len() > 1 && text.starts_with('"') && text.ends_with('"');
        Ok(if is_string { call.json(0)?.unquoted().into() } else { text.into() })
    }),
    ("json_quote(text) text", |call| Ok(quoted(&call.text(0)).into())),
    ("json_valid(text) boolean", |call| Ok(call.json(0).is_ok().into())),
    ("json_type(json) text", |call| Ok(type_name(&call.json(0)?).into())),
    ("json_length(json, text?) integer", |call| {
        let length = |json| match json {
            Json::Array(elements) => elements.len(),
            Json::Object(members) => members.len(),
            _ => 1,
        };
        Ok(at_path(call, 1)?.map(length).into())
    }),
    ("json_keys(json, text?) json", |call| match at_path(call, 1)? {
        Some(Json::Object(members)) => {
            Ok(Json::Array(members.into_iter().map(|(key, _)| Json::String(key)).collect()).into())
        }
        _ => Ok(NULL),
    }),
    ("json_contains(json, json, text?) boolean", |call| {
        let part = call.json(1)?;
        Ok(at_path(call, 2)?.map(|whole| contains(&whole, &part)).into())
    }),
    ("json_contains_path(json, text, text, text...) boolean", contains_path),
    ("json_set(json, text, json|null, json|null...) json", |call| put(call, true, true)),
    ("json_insert(json, text, json|null, json|null...) json", |call| put(call, true, false)),
    ("json_replace(json, text, json|null, json|null...) json", |call| put(call, false, true)),
    ("json_remove(json, text, text...) json", remove),
];

enum Step {
    Member(String),
    Index(usize),
    /// So many elements before the last.
    FromLast(usize),
    AllMembers,
    AllElements,
}

impl Step {
    fn is_wildcard(&self) -> bool {
        matches!(self, Self::AllMembers | Self::AllElements)
    }

    /// The position in an array of that length, which may lie past its end.
    fn index(&self, length: usize) -> Option<usize> {
        match self {
            Self::Index(index) => Some(*index),
            Self::FromLast(back) => length.checked_sub(*back)?.checked_sub(1),
            _ => None,
        }
    }
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.trim().strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(inside) = rest.strip_prefix('[') {
            let (index, after) = inside.split_once(']')?;
            let step = match index.replace(' ', "").as_str() {
                "*" => Step::AllElements,
                "last" => Step::FromLast(0),
                index if let Some(back) = index.strip_prefix("last-") => Step::FromLast(back.parse().ok()?),
                index => Step::Index(index.parse().ok()?),
            };
            (step, after)
        } else if let Some(after) = rest.strip_prefix(".*") {
            (Step::AllMembers, after)
        } else if rest.starts_with(".\"") {
            let mut strings = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            (Step::Member(strings.next()?.ok()?), &rest[1 + strings.byte_offset()..])
        } else {
            let name = rest.strip_prefix('.')?;
            let (key, after) = name.split_at(name.find(['.', '[', '*', ' ']).unwrap_or(name.len()));
            (Step::Member(Some(key).filter(|key| !key.is_empty())?.to_owned()), after)
        };
        steps.push(step);
    }
    Some(steps)
}

fn path(call: &Call<'_>, at: usize) -> Result<Vec<Step>> {
    let why = "is not a JSON path that the embedded engine supports, such as $.items[0].price or $.items[*]";
    parse_path(&call.text(at)).ok_or_else(|| call.refuse(at, why))
}

fn single_path(call: &Call<'_>, at: usize) -> Result<Vec<Step>> {
    let steps = path(call, at)?;
    if steps.iter().any(Step::is_wildcard) { Err(call.refuse(at, "may not have a * here")) } else { Ok(steps) }
}

fn find<'a>(json: &'a Json, steps: &[Step]) -> Vec<&'a Json> {
    let children = |json: &'a Json, step: &Step| match (json, step) {
        (Json::Object(members), Step::AllMembers) => members.iter().map(|(_, value)| value).collect(),
        (Json::Array(elements), Step::AllElements) => elements.iter().collect(),
        (_, Step::Member(key)) => json.member(key).into_iter().collect(),
        (Json::Array(elements), _) => step.index(elements.len()).and_then(|at| elements.get(at)).into_iter().collect(),
        // Any other value counts as an array of itself.
        _ if step.index(1) == Some(0) => vec![json],
        _ => Vec::new(),
    };
    steps.iter().fold(vec![json], |found, step| found.into_iter().flat_map(|json| children(json, step)).collect())
}

/// The first argument, or its part at the path in this argument, if there is one.
fn at_path(call: &Call<'_>, at: usize) -> Result<Option<Json>> {
    let steps = if at < call.len { single_path(call, at)? } else { Vec::new() };
    Ok(find(&call.json(0)?, &steps).pop().cloned())
}

fn extract(call: &Call<'_>) -> Result<Cell> {
    let json = call.json(0)?;
    let paths = (1..call.len).map(|at| path(call, at)).collect::<Result<Vec<_>>>()?;
    let mut found: Vec<Json> = paths.iter().flat_map(|steps| find(&json, steps)).cloned().collect();
    let may_find_many = paths.len() > 1 || paths.iter().flatten().any(Step::is_wildcard);
    Ok(if may_find_many && !found.is_empty() { Json::Array(found).into() } else { found.pop().into() })
}

fn contains_path(call: &Call<'_>) -> Result<Cell> {
    let json = call.json(0)?;
    let found = (2..call.len).map(|at| Ok(!find(&json, &path(call, at)?).is_empty())).collect::<Result<Vec<_>>>()?;
    match call.text(1).to_lowercase().as_str() {
        "one" => Ok(found.contains(&true).into()),
        "all" => Ok((!found.contains(&false)).into()),
        _ => Err(call.refuse(1, "is neither 'one' nor 'all'")),
    }
}

fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Array(_), Json::Array(wanted)) => wanted.iter().all(|wanted| contains(whole, wanted)),
        (Json::Array(elements), _) => elements.iter().any(|element| contains(element, part)),
        (Json::Object(_), Json::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| whole.member(key).is_some_and(|value| contains(value, wanted)))
        }
        _ => whole.is_same_scalar(part),
    }
}

fn child<'a>(json: &'a mut Json, step: &Step) -> Option<&'a mut Json> {
    match (json, step) {
        (Json::Object(members), Step::Member(key)) => {
            members.iter_mut().find(|(other, _)| other == key).map(|(_, value)| value)
        }
        (Json::Array(elements), _) => step.index(elements.len()).and_then(|at| elements.get_mut(at)),
        (json, _) => (step.index(1) == Some(0)).then_some(json),
    }
}

fn put(call: &Call<'_>, adds: bool, replaces: bool) -> Result<Cell> {
    if call.len.is_multiple_of(2) {
        return Err(Error::failed("each path needs a value after it"));
    }
    let mut json = call.json(0)?;
    for at in (1..call.len).step_by(2) {
        let steps = single_path(call, at)?;
        let value = call.json(at + 1)?;
        if let Some(old) = steps.iter().try_fold(&mut json, child) {
            if replaces {
                *old = value;
            }
        } else if let Some((last, leading)) = steps.split_last()
            && let Some(parent) = leading.iter().try_fold(&mut json, child)
            && adds
        {
            add(parent, last, value);
        }
    }
    Ok(json.into())
}

fn add(parent: &mut Json, step: &Step, value: Json) {
    match (&mut *parent, step) {
        (Json::Object(members), Step::Member(key)) => {
            members.push((key.clone(), value));
            *parent = Json::object(std::mem::take(members));
        }
        (Json::Array(elements), Step::Index(_)) => elements.push(value),
        (Json::Array(elements), Step::FromLast(_)) => elements.insert(0, value),
        (_, Step::Index(_)) => *parent = Json::Array(vec![parent.clone(), value]),
        _ => {}
    }
}

fn remove(call: &Call<'_>) -> Result<Cell> {
    let mut json = call.json(0)?;
    for at in 1..call.len {
        let steps = single_path(call, at)?;
        let (last, leading) = steps.split_last().ok_or_else(|| call.refuse(at, "is the whole document"))?;
        match (leading.iter().try_fold(&mut json, child), last) {
            (Some(Json::Object(members)), Step::Member(key)) => members.retain(|(other, _)| other != key),
            (Some(Json::Array(elements)), _) => {
                if let Some(at) = last.index(elements.len()).filter(|at| *at < elements.len()) {
                    elements.remove(at);
                }
            }
            _ => {}
        }
    }
    Ok(json.into())
}

fn type_name(json: &Json) -> &'static str {
    match json {
        Json::Object(_) => "OBJECT",
        Json::Array(_) => "ARRAY",
        Json::String(_) => "STRING",
        Json::Word(word) if word == "null" => "NULL",
        Json::Word(word) if word == "true" || word == "false" => "BOOLEAN",
        Json::Word(word) if word.parse::<i64>().is_ok() => "INTEGER",
        Json::Word(word) if word.parse::<u64>().is_ok() => "UNSIGNED INTEGER",
        Json::Word(_) => "DOUBLE",
    }
}

/// MySQL writes every time with six digits of a second, and every double with a point.
fn as_json(call: &Call<'_>) -> Result<String> {
    Ok(match call.value(0) {
        Value::DateTime(_) | Value::Instant(_) | Value::Time(_) => {
            let text = call.text(0);
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            quoted(&format!("{whole}.{fraction:0<6}"))
        }
        Value::Double(_) | Value::Float(_) if call.text(0).parse::<i64>().is_ok() => format!("{}.0", call.text(0)),
        Value::Bytes(_) => {
            return Err(call.refuse(0, "is bytes, which JSON cannot hold").with_hint("write HEX(bytes)"));
        }
        _ => to_json(call),
    })
}
