//! Converts JSON arrays for array columns.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{Converter, Scratch};
use crate::value::text::hex_digits;
use crate::value::{ArrayType, Column, Leniency, Reason, Type, Value, json};

const MAX_DIMENSIONS: usize = 6;

/// Writes a JSON array in the notation of an array column, with each element converted exactly.
#[derive(Clone, Debug)]
pub struct ArrayBuilder {
    array: Arc<ArrayType>,
    element: Converter,
}

impl ArrayBuilder {
    pub fn new(array: &Arc<ArrayType>, leniency: Leniency) -> Self {
        let from = if array.has_nested_elements() { Type::Json } else { Type::TEXT };
        let element = Converter::new(&Column::new("", from), &array.element, leniency);
        Self { array: array.clone(), element }
    }

    pub fn write(&self, json: &str, out: &mut String) -> Result<(), Reason> {
        self.write_dimension(json, 1, &mut Scratch::default(), out).map(drop)
    }

    /// Returns the length of each dimension, with the innermost first.
    fn write_dimension(
        &self,
        json: &str,
        depth: usize,
        scratch: &mut Scratch,
        out: &mut String,
    ) -> Result<Vec<usize>, Reason> {
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| "it is not a JSON array")?;
        if depth > MAX_DIMENSIONS {
            return Err(format!("an array column has at most {MAX_DIMENSIONS} dimensions").into());
        }
        if depth > 1 && items.is_empty() {
            return Err("an array column cannot hold an empty array inside another".into());
        }
        let mut shape = Vec::new();
        out.push('{');
        for (at, item) in items.iter().map(|item| item.get()).enumerate() {
            if at > 0 {
                out.push(self.array.delimiter);
            }
            let mut item_shape = Vec::new();
            if item.starts_with('[') && !self.array.has_nested_elements() {
                item_shape = self.write_dimension(item, depth + 1, scratch, out)?;
            } else {
                let in_element = |why| format!("element {}: {why}", Value::Text(item).excerpt());
                self.write_element(item, scratch, out).map_err(in_element)?;
            }
            if at > 0 && item_shape != shape {
                return Err("its inner arrays differ in length, and an array column needs them all the same".into());
            }
            shape = item_shape;
        }
        out.push('}');
        shape.push(items.len());
        Ok(shape)
    }

    fn write_element(&self, json: &str, scratch: &mut Scratch, out: &mut String) -> Result<(), Reason> {
        if json == "null" {
            out.push_str("NULL");
            return Ok(());
        }
        let ty = &self.array.element.ty;
        let takes_bare_words = matches!(
            ty,
            Type::Bool | Type::Int { .. } | Type::Float { .. } | Type::Double { .. } | Type::Decimal { .. }
        );
        let text = match json::unquote(json) {
            _ if self.array.has_nested_elements() => json.into(),
            Some(content) => content,
            None if takes_bare_words => json.into(),
            None => return Err("it is not a JSON string".into()),
        };
        if matches!(ty, Type::Bytes { .. }) && hex_digits(&text).is_none() {
            return Err("it is not bytes in hex, such as 0x00ff".into());
        }
        if matches!(ty, Type::Interval { .. }) && matches!(&*text, "infinity" | "-infinity") {
            out.push_str(&text);
            return Ok(());
        }
        let value = self.element.fit(Value::Text(&text), scratch)?.value(Value::Text(&text), scratch);
        let spelled = match value {
            Value::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
            // The server reads no year below 1 in any other notation.
            Value::Date(_) | Value::DateTime(_) | Value::Instant(_) if text.ends_with(" BC") => text.to_string(),
            _ => value.to_text(),
        };
        out.push('"');
        for next in spelled.chars() {
            if matches!(next, '"' | '\\') {
                out.push('\\');
            }
            out.push(next);
        }
        out.push('"');
        Ok(())
    }
}
