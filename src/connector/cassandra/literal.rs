//! Values as CQL literals.

use super::definition::Definition;
use super::dialect::{DIALECT, quote};
use super::types::{CqlType, Scalar, scalar_name};
use super::wire::{self, Cell};
use super::{cell, scalar};
use crate::error::{Error, Result};
use crate::value::{Column, Value};

pub fn of_value(value: Value<'_>, column: &Column) -> Result<String> {
    let ty = Definition::of(column)?.ty;
    let mut bytes = Vec::new();
    let literal = match value {
        Value::Null => of_cell(&ty, None),
        _ => cell::encode(&ty, value, &mut bytes).and_then(|()| of_cell(&ty, Some(&bytes))),
    };
    literal.map_err(|reason| Error::failed(format_args!("column {}: {reason}", column.name)))
}

fn of_cell(ty: &CqlType, cell: Cell<'_>) -> Result<String, String> {
    let Some(bytes) = cell else { return Ok("NULL".to_owned()) };
    let [open, close] = match ty {
        CqlType::Scalar(scalar) => return Ok(of_scalar(scalar, bytes)),
        CqlType::List(_) | CqlType::Vector(..) => ['[', ']'],
        CqlType::Tuple(_) => ['(', ')'],
        _ => ['{', '}'],
    };
    let parts = wire::split(ty, bytes)?.into_iter().enumerate();
    let parts = parts.filter_map(|(at, part)| Some(of_cell(ty.part(at)?, part))).collect::<Result<Vec<_>, _>>()?;
    let items = match ty {
        CqlType::Map(..) => parts.chunks(2).map(|entry| entry.join(": ")).collect(),
        CqlType::Udt { fields, .. } => {
            fields.iter().zip(parts).map(|((name, _), part)| format!("{}: {part}", quote(name))).collect()
        }
        _ => parts,
    };
    Ok(format!("{open}{}{close}", items.join(", ")))
}

fn of_scalar(scalar: &Scalar, bytes: &[u8]) -> String {
    match scalar::decode(scalar, bytes, &mut String::new()) {
        Ok(Value::Text(text)) if matches!(scalar, Scalar::Uuid | Scalar::Timeuuid | Scalar::Duration) => {
            text.to_owned()
        }
        Ok(Value::Text(text)) => DIALECT.quote_text(text),
        Ok(Value::Bool(truth)) => truth.to_string(),
        // The server parses a date as text only in some years, but as a number in all.
        Ok(Value::Instant(micros)) => (micros / 1000).to_string(),
        Ok(Value::Date(days)) => (i64::from(days) + (1 << 31)).to_string(),
        Ok(Value::Time(nanos)) => nanos.to_string(),
        Ok(value) => value.to_text(),
        Err(_) => format!("blobAs{}(0x{})", scalar_name(scalar), hex::encode(bytes)),
    }
}
