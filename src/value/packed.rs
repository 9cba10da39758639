//! Single values as bytes. Parquet links store this layout, so it must never change.

use super::{Batch, Value};

/// Every value starts with a tag and eight bytes, which hold a number or the length of what follows.
const HEAD: usize = 9;

impl Value<'_> {
    pub fn pack(self, out: &mut Vec<u8>) {
        let (tag, bits, tail): (u8, u64, &[u8]) = match self {
            Value::Null => (0, 0, &[]),
            Value::Bool(flag) => (1, flag.into(), &[]),
            Value::Int(number) => (2, number as u64, &[]),
            Value::Float(number) => (3, number.to_bits().into(), &[]),
            Value::Double(number) => (4, number.to_bits(), &[]),
            Value::Date(days) => (5, days as u64, &[]),
            Value::Time(nanos) => (6, nanos as u64, &[]),
            Value::DateTime(micros) => (7, micros as u64, &[]),
            Value::Instant(micros) => (8, micros as u64, &[]),
            Value::Decimal(text) => (9, text.len() as u64, text.as_bytes()),
            Value::Text(text) => (10, text.len() as u64, text.as_bytes()),
            Value::ZeroDate(text) => (11, text.len() as u64, text.as_bytes()),
            Value::Bytes(bytes) => (12, bytes.len() as u64, bytes),
            Value::Wire(bytes) => (13, bytes.len() as u64, bytes),
        };
        out.push(tag);
        out.extend_from_slice(&bits.to_le_bytes());
        out.extend_from_slice(tail);
    }
}

impl Batch {
    /// Makes one row of the values that [`Value::pack`] has written one after another.
    pub fn unpack_row(mut bytes: &[u8]) -> Option<Self> {
        let mut values = Vec::new();
        while let Some(([tag, bits @ ..], rest)) = bytes.split_first_chunk::<HEAD>() {
            let bits = u64::from_le_bytes(*bits);
            let (tail, rest) = rest.split_at_checked(if *tag >= 9 { bits as usize } else { 0 })?;
            bytes = rest;
            values.push(match tag {
                0 => Value::Null,
                1 => Value::Bool(bits != 0),
                2 => Value::Int(bits as i64),
                3 => Value::Float(f32::from_bits(bits as u32)),
                4 => Value::Double(f64::from_bits(bits)),
                5 => Value::Date(bits as i32),
                6 => Value::Time(bits as i64),
                7 => Value::DateTime(bits as i64),
                8 => Value::Instant(bits as i64),
                9 => Value::Decimal(str::from_utf8(tail).ok()?),
                10 => Value::Text(str::from_utf8(tail).ok()?),
                11 => Value::ZeroDate(str::from_utf8(tail).ok()?),
                12 => Value::Bytes(tail),
                _ => Value::Wire(tail),
            });
        }
        let mut row = Self::new(values.len());
        row.push_row(values);
        Some(row)
    }
}
