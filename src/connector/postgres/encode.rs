//! Values in the server's binary format.

use super::codec::{Codec, EPOCH_DAYS, EPOCH_MICROS, NEGATIVE, NON_FINITE};
use crate::value::Value;

const LARGEST_SCALE: u16 = 0x3fff;

/// Appends a field, with its length. Returns `None` if the type cannot hold the value.
#[inline]
pub fn encode(codec: Codec, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    match (codec, value) {
        (_, Value::Null) => out.extend_from_slice(&(-1i32).to_be_bytes()),
        (Codec::Bool, Value::Bool(v)) => field(&[v.into()], out)?,
        (Codec::Int2, Value::Int(v)) => field(&i16::try_from(v).ok()?.to_be_bytes(), out)?,
        (Codec::Int4, Value::Int(v)) => field(&i32::try_from(v).ok()?.to_be_bytes(), out)?,
        (Codec::Int8, Value::Int(v)) => field(&v.to_be_bytes(), out)?,
        (Codec::Oid, Value::Int(v)) => field(&u32::try_from(v).ok()?.to_be_bytes(), out)?,
        (Codec::Float4, Value::Float(v)) => field(&v.to_be_bytes(), out)?,
        (Codec::Float8, Value::Double(v)) => field(&v.to_be_bytes(), out)?,
        (Codec::Numeric, Value::Decimal(v)) => numeric(v, out)?,
        (Codec::Numeric, Value::Int(v)) => numeric(itoa::Buffer::new().format(v), out)?,
        (Codec::Text | Codec::Padded, Value::Text(v)) => field(v.as_bytes(), out)?,
        (Codec::Jsonb, Value::Text(v)) => {
            out.extend_from_slice(&i32::try_from(v.len() + 1).ok()?.to_be_bytes());
            out.push(1);
            out.extend_from_slice(v.as_bytes());
        }
        (Codec::Bytes, Value::Bytes(v)) | (_, Value::Wire(v)) => field(v, out)?,
        (Codec::Bits(count), _) => {
            let aligned = bit_string(value)?.checked_shl(64u32.checked_sub(count.into())?)?;
            let packed = (u128::from(count) << 96 | u128::from(aligned) << 32).to_be_bytes();
            field(&packed[..4 + usize::from(count.div_ceil(8))], out)?;
        }
        (Codec::Date, Value::Date(v @ (i32::MIN | i32::MAX))) => field(&v.to_be_bytes(), out)?,
        (Codec::Date, Value::Date(v)) => field(&v.checked_sub(EPOCH_DAYS)?.to_be_bytes(), out)?,
        (Codec::Time, Value::Time(v)) if v % 1000 == 0 => field(&(v / 1000).to_be_bytes(), out)?,
        (Codec::Timestamp, Value::DateTime(v)) | (Codec::Timestamptz, Value::Instant(v)) => {
            let micros = if matches!(v, i64::MIN | i64::MAX) { v } else { v.checked_sub(EPOCH_MICROS)? };
            field(&micros.to_be_bytes(), out)?;
        }
        (Codec::Uuid, Value::Text(v)) => field(uuid::Uuid::try_parse(v).ok()?.as_bytes(), out)?,
        _ => return None,
    }
    Some(())
}

pub fn bit_string(value: Value<'_>) -> Option<u64> {
    match value {
        Value::Int(number) => number.try_into().ok(),
        Value::Decimal(digits) => digits.parse().ok(),
        _ => None,
    }
}

#[inline(always)]
fn field(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(&i32::try_from(bytes.len()).ok()?.to_be_bytes());
    out.extend_from_slice(bytes);
    Some(())
}

/// The server strips the groups of zeros at either end.
fn numeric(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut header = |groups: u16, weight: i16, sign: u16, scale: u16| {
        out.extend_from_slice(&(8 + 2 * u32::from(groups)).to_be_bytes());
        out.extend_from_slice([groups, weight as u16, sign, scale].map(u16::to_be_bytes).as_flattened());
    };
    if let Some((sign, _)) = NON_FINITE.iter().find(|(_, name)| *name == text) {
        header(0, 0, *sign, 0);
        return Some(());
    }
    let sign = if text.starts_with('-') { NEGATIVE } else { 0 };
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let point = digits.iter().position(|byte| *byte == b'.').unwrap_or(digits.len());
    let whole = &digits[..point];
    let fraction = digits.get(point + 1..).unwrap_or_default();
    let scale = u16::try_from(fraction.len()).ok().filter(|scale| *scale <= LARGEST_SCALE)?;
    let whole_groups = u16::try_from(whole.len().div_ceil(4)).ok()?;
    let weight = i16::try_from(i32::from(whole_groups) - 1).ok()?;
    header(whole_groups + scale.div_ceil(4), weight, sign, scale);
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0u16, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u16::from(digit - b'0')))
    };
    for group in whole.rchunks(4).rev() {
        out.extend_from_slice(&number(group)?.to_be_bytes());
    }
    for group in fraction.chunks(4) {
        out.extend_from_slice(&(number(group)? * 10u16.pow(4 - group.len() as u32)).to_be_bytes());
    }
    Some(())
}
