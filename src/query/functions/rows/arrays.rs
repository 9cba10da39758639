//! PostgreSQL's arrays, which are their text in the engine, and the aggregates that collect values.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringBuilder};

use super::call::{Call, Cell, NULL};
use super::{Declarations, rows_of};
use crate::error::{Error, Result};
use crate::query::functions::Zone;
use crate::value::compare::Canonicaliser;
use crate::value::{Column, DateRange, Type, Value, array_elements};

type Elements = Vec<Option<String>>;

pub const FUNCTIONS: Declarations = &[
    ("array literal(any|null...) array", |call| {
        Ok(array_text((0..call.len).map(|at| element_text(call.value(at), call.zone))).into())
    }),
    ("array text(list) array", |call| Ok(call.text(0).into())),
    ("array has(array, any|null) boolean", has),
    ("array element(array, integer) text", |call| {
        let at = usize::try_from(call.integer(1)).ok().and_then(|position| position.checked_sub(1));
        Ok(at
            .and_then(|at| flat_elements(call).map(|all| all.into_iter().nth(at)).transpose())
            .transpose()?
            .flatten()
            .into())
    }),
    ("cardinality(array) integer", |call| Ok(elements(call)?.len().into())),
    ("array_length(array, integer) integer", |call| {
        Ok(Some(flat_elements(call)?.len()).filter(|count| *count > 0 && call.integer(1) == 1).into())
    }),
    ("array_to_string(array, text, text|null?) text", |call| {
        let null = call.optional_text(2).map(Cow::into_owned);
        let texts: Vec<_> = elements(call)?.into_iter().filter_map(|element| element.or(null.clone())).collect();
        Ok(texts.join(&call.text(1)).into())
    }),
    ("string_to_array(text, text) array", |call| {
        let text = call.text(0);
        let parts: Vec<&str> = match &*call.text(1) {
            _ if text.is_empty() => Vec::new(),
            "" => vec![&text],
            separator => text.split(separator).collect(),
        };
        Ok(array_text(parts.into_iter().map(|part| Some(part.to_owned()))).into())
    }),
    ("concat elements(list, text) text", |call| {
        let texts: Vec<_> = elements(call)?.into_iter().flatten().collect();
        Ok((!texts.is_empty()).then(|| texts.join(&call.text(1))).into())
    }),
];

/// The elements of the first argument, from all its dimensions.
pub fn elements(call: &Call<'_>) -> Result<Elements> {
    elements_at(call, 0)
}

pub fn elements_at(call: &Call<'_>, at: usize) -> Result<Elements> {
    array_elements(&call.text(at)).map_err(|_| call.refuse(at, "is not an array such as {1,2}"))
}

fn flat_elements(call: &Call<'_>) -> Result<Elements> {
    if call.text(0).starts_with("{{") {
        return Err(call.refuse(0, "has several dimensions, which the embedded engine does not support here"));
    }
    elements(call)
}

/// Each element is read as the type of the value that is looked for.
fn has(call: &Call<'_>) -> Result<Cell> {
    let elements = elements(call)?;
    let wanted = call.value(1);
    let ty = match wanted {
        _ if elements.is_empty() => return Ok(false.into()),
        Value::Null => return Ok(NULL),
        Value::Bool(_) => Type::Bool,
        Value::Int(_) | Value::Decimal(_) => Type::Decimal { precision: None, scale: None, non_finite: true },
        Value::Float(_) | Value::Double(_) => Type::DOUBLE,
        Value::Date(_) | Value::DateTime(_) => Type::DateTime { digits: 6, range: DateRange::ANY },
        Value::Instant(_) => Type::Instant { digits: 6, range: DateRange::ANY },
        Value::Bytes(_) => Type::BYTES,
        _ => Type::TEXT,
    };
    let text = Column::new("", Type::TEXT);
    let (mut canonicaliser, _) = Canonicaliser::pair(&text, &Column::new("", ty));
    let mut canonical = |text: &str| {
        let mut form = Vec::new();
        canonicaliser.append(Value::Text(text), &mut form);
        form
    };
    let wanted = canonical(&wanted.to_text());
    if elements.iter().flatten().any(|element| canonical(element) == wanted) {
        return Ok(true.into());
    }
    Ok(if elements.contains(&None) { NULL } else { false.into() })
}

fn element_text(value: Value<'_>, zone: &Zone) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(truth) => if truth { "t" } else { "f" }.to_owned(),
        Value::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
        Value::Instant(micros) => zone.text_with_offset(micros).trim_end_matches(":00").to_owned(),
        other => other.to_text(),
    })
}

fn array_text(elements: impl Iterator<Item = Option<String>>) -> String {
    let quote = |element: Option<String>| match element {
        None => "NULL".to_owned(),
        Some(text) => {
            let is_special = |character: char| character.is_ascii_whitespace() || "{},\"\\\x0b".contains(character);
            if text.is_empty() || text.contains(is_special) || text.eq_ignore_ascii_case("null") {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            } else {
                text
            }
        }
    };
    format!("{{{}}}", elements.map(quote).collect::<Vec<_>>().join(","))
}

/// Turns what `array_agg` collected into an array's text.
pub fn lists_as_text(lists: &ArrayRef, zone: &Zone) -> Result<ArrayRef> {
    let lists = lists.as_list_opt::<i32>().ok_or_else(|| Error::failed("an aggregate gave no list"))?;
    let mut texts = StringBuilder::new();
    for list in lists.iter() {
        let batches = list.map(|values| rows_of(&[values])).transpose()?;
        let text = batches.map(|batches| {
            array_text(batches.iter().flat_map(|rows| (0..rows.len()).map(|row| element_text(rows.get(row, 0), zone))))
        });
        let bytes = texts.values_slice().len() + text.as_ref().map_or(0, String::len);
        crate::query::functions::sizes::check_result("an aggregate", bytes)?;
        texts.append_option(text);
    }
    Ok(Arc::new(texts.finish()))
}
