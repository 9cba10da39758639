//! Values from the server's binary format.

use super::codec::{Codec, EPOCH_DAYS, EPOCH_MICROS, NEGATIVE, NON_FINITE};
use super::temporal::write_interval;
use crate::value::Value;

/// Returns `None` if the value is malformed, or beyond what a [`Value`] holds.
#[inline]
pub fn decode<'a>(codec: Codec, bytes: &'a [u8], scratch: &'a mut String) -> Option<Value<'a>> {
    let int4 = || bytes.try_into().ok().map(i32::from_be_bytes);
    let int8 = || bytes.try_into().ok().map(i64::from_be_bytes);
    let text = |bytes| str::from_utf8(bytes).ok();
    scratch.clear();
    Some(match codec {
        Codec::Bool => Value::Bool(u8::from_be_bytes(bytes.try_into().ok()?) != 0),
        Codec::Int2 => Value::Int(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        Codec::Int4 => Value::Int(int4()?.into()),
        Codec::Int8 => Value::Int(int8()?),
        Codec::Oid => Value::Int((int4()? as u32).into()),
        Codec::Float4 => Value::Float(f32::from_bits(int4()? as u32)),
        Codec::Float8 => Value::Double(f64::from_bits(int8()? as u64)),
        Codec::Numeric | Codec::Money => Value::Decimal(numeric(bytes, scratch)?),
        Codec::Text | Codec::Other => Value::Text(text(bytes)?),
        Codec::Padded => Value::Text(text(bytes)?.trim_end_matches(' ')),
        Codec::Jsonb => Value::Text(text(bytes.strip_prefix(&[1])?)?),
        Codec::Bytes => Value::Bytes(bytes),
        Codec::Bits(count) => bits(bytes, count, scratch)?,
        Codec::Date => Value::Date(match int4()? {
            infinite @ (i32::MIN | i32::MAX) => infinite,
            days => days.checked_add(EPOCH_DAYS)?,
        }),
        Codec::Time => Value::Time(int8()?.checked_mul(1000)?),
        Codec::Timestamp => Value::DateTime(timestamp(int8()?)?),
        Codec::Timestamptz => Value::Instant(timestamp(int8()?)?),
        Codec::Interval => interval(bytes, scratch)?,
        Codec::Uuid => {
            scratch.push_str(uuid::Uuid::from_slice(bytes).ok()?.hyphenated().encode_lower(&mut [0; 36]));
            Value::Text(scratch)
        }
    })
}

fn timestamp(micros: i64) -> Option<i64> {
    match micros {
        i64::MIN | i64::MAX => Some(micros),
        _ => micros.checked_add(EPOCH_MICROS).filter(|micros| *micros != i64::MAX),
    }
}

fn bits<'a>(bytes: &[u8], count: u8, scratch: &'a mut String) -> Option<Value<'a>> {
    let bytes = bytes.strip_prefix(&u32::from(count).to_be_bytes())?;
    let mut word = [0; 8];
    word.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let number = u64::from_be_bytes(word).checked_shr(64u32.checked_sub(count.into())?)?;
    Some(i64::try_from(number).map(Value::Int).unwrap_or_else(|_| {
        scratch.push_str(itoa::Buffer::new().format(number));
        Value::Decimal(scratch)
    }))
}

fn interval<'a>(bytes: &[u8], scratch: &'a mut String) -> Option<Value<'a>> {
    let packed = u128::from_be_bytes(bytes.try_into().ok()?);
    let micros = (packed >> 64) as i64;
    let days = (packed >> 32) as i32;
    let months = packed as i32;
    if months == 0
        && days == 0
        && let Some(nanos) = micros.checked_mul(1000)
    {
        return Some(Value::Time(nanos));
    }
    write_interval(months, days, micros, scratch);
    Some(Value::Text(scratch))
}

/// A `numeric` is a count of digits, the power of the first, a sign and a scale, and then the digits, in base 10,000.
fn numeric<'a>(bytes: &[u8], out: &'a mut String) -> Option<&'a str> {
    let ([_, weight, sign, scale], groups) = bytes.as_chunks::<2>().0.split_first_chunk()?;
    let weight = i32::from(i16::from_be_bytes(*weight));
    let sign = u16::from_be_bytes(*sign);
    if let Some((_, name)) = NON_FINITE.iter().find(|(word, _)| *word == sign) {
        return Some(name);
    }
    let group = |at: i32| usize::try_from(at).ok().and_then(|at| groups.get(at)).map_or(0, |g| u16::from_be_bytes(*g));
    let push_group = |out: &mut String, at: i32| {
        let group = group(at);
        out.extend([1000, 100, 10, 1].map(|unit| char::from(b'0' + (group / unit % 10) as u8)));
    };
    if sign == NEGATIVE {
        out.push('-');
    }
    out.push_str(itoa::Buffer::new().format(if weight < 0 { 0 } else { group(0) }));
    (1..=weight).for_each(|at| push_group(out, at));
    let scale = u16::from_be_bytes(*scale);
    if scale > 0 {
        out.push('.');
        let end = out.len() + usize::from(scale);
        (1..=scale.div_ceil(4)).for_each(|place| push_group(out, weight + i32::from(place)));
        out.truncate(end);
    }
    Some(out)
}
