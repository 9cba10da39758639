//! Cells of any type to values, and back. An error gives only the reason, and the caller adds the column's name.

use super::duration::Duration;
use super::json::{self, Notation};
use super::scalar;
use super::types::{CqlType, Scalar};
use super::wire::Cell;
use crate::value::Value;

/// Like [`decode`], but for another engine, which does not know CQL's notation for a duration.
#[inline]
pub fn export<'a>(ty: &CqlType, bytes: &'a [u8], scratch: &'a mut String) -> Result<Value<'a>, String> {
    match ty {
        CqlType::Scalar(Scalar::Duration) if let Some(span) = Duration::decode(bytes) => Ok(span.to_interval(scratch)),
        _ => decode(ty, bytes, scratch),
    }
}

#[inline]
pub fn decode<'a>(ty: &CqlType, bytes: &'a [u8], scratch: &'a mut String) -> Result<Value<'a>, String> {
    match ty {
        CqlType::Scalar(scalar) => scalar::decode(scalar, bytes, scratch),
        _ => json::decode(ty, bytes, scratch),
    }
}

/// A cell that cannot be decoded is shown as its bytes.
pub fn for_display<'a>(ty: &CqlType, cell: Cell<'a>, scratch: &'a mut String) -> Value<'a> {
    cell.map_or(Value::Null, |bytes| decode(ty, bytes, scratch).unwrap_or(Value::Bytes(bytes)))
}

/// Appends the cell's bytes, without their length. The value is not NULL.
#[inline]
pub fn encode(ty: &CqlType, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    match (ty, value) {
        (_, Value::Wire(bytes)) => out.extend_from_slice(bytes),
        (CqlType::Scalar(scalar), _) => scalar::encode(scalar, value, out)?,
        (_, Value::Text(text)) => json::encode(ty, text, Notation::Standard, out)?,
        _ => return Err(format!("a {} needs JSON text", ty.name())),
    }
    Ok(())
}
