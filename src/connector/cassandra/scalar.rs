//! Cells of scalar types to values, and back. An error gives only the reason, and the caller adds the column's name.

use std::fmt::Write;
use std::net::IpAddr;

use uuid::Uuid;

use super::duration::Duration;
use super::number::{self, Scaled};
use super::types::{Scalar, scalar_name, scalar_type};
use super::wire;
use crate::value::Value;
use crate::value::calendar::NANOS_PER_DAY;

/// A `date` counts days from this number at 1970-01-01.
const EPOCH_DAY: u32 = 1 << 31;

/// Cassandra lets a value of any type have no bytes, which is not the same as NULL.
pub fn empty_value_error(type_name: &str) -> String {
    format!("it holds an empty {type_name}, which only Cassandra can store")
}

pub fn decode<'a>(scalar: &Scalar, mut bytes: &'a [u8], scratch: &'a mut String) -> Result<Value<'a>, String> {
    scratch.clear();
    if bytes.is_empty() && !matches!(scalar, Scalar::Text | Scalar::Ascii | Scalar::Blob) {
        return Err(empty_value_error(scalar_name(scalar)));
    }
    let malformed = || format!("the value is not a well-formed {}", scalar_name(scalar));
    let too_far = || format!("the {} is too far from the present", scalar_name(scalar));
    macro_rules! number {
        ($ty:ty) => {
            <$ty>::from_be_bytes(bytes.try_into().map_err(|_| malformed())?)
        };
    }
    Ok(match scalar {
        Scalar::Text | Scalar::Ascii => Value::Text(str::from_utf8(bytes).map_err(|_| "the text is not UTF-8")?),
        Scalar::Blob => Value::Bytes(bytes),
        Scalar::Boolean => Value::Bool(number!(u8) != 0),
        Scalar::TinyInt => Value::Int(number!(i8).into()),
        Scalar::SmallInt => Value::Int(number!(i16).into()),
        Scalar::Int => Value::Int(number!(i32).into()),
        Scalar::BigInt | Scalar::Counter => Value::Int(number!(i64)),
        Scalar::Float => Value::Float(number!(f32)),
        Scalar::Double => Value::Double(number!(f64)),
        Scalar::Time => Value::Time(number!(i64)),
        Scalar::Timestamp => Value::Instant(number!(i64).checked_mul(1000).ok_or_else(too_far)?),
        // In a `Value`, the first and the last day would mean the infinities.
        Scalar::Date => match number!(u32).wrapping_sub(EPOCH_DAY) as i32 {
            i32::MIN | i32::MAX => return Err(too_far()),
            days => Value::Date(days),
        },
        Scalar::Varint | Scalar::Decimal => {
            let scale = if *scalar == Scalar::Varint { Some([0; 4]) } else { wire::take(&mut bytes) };
            number::write_plain(bytes, i32::from_be_bytes(scale.ok_or_else(malformed)?), scratch)?;
            Value::Decimal(scratch)
        }
        Scalar::Uuid | Scalar::Timeuuid => {
            let _ = write!(scratch, "{}", Uuid::from_u128(number!(u128)));
            Value::Text(scratch)
        }
        Scalar::Inet => {
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            let _ = write!(scratch, "{}", address.map_err(|_| malformed())?);
            Value::Text(scratch)
        }
        Scalar::Duration => {
            Duration::decode(bytes).ok_or_else(malformed)?.write(scratch);
            Value::Text(scratch)
        }
        _ => return Err(malformed()),
    })
}

pub fn encode(scalar: &Scalar, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    let does_not_fit = || format!("it does not fit the type {}", scalar_name(scalar));
    match (scalar, value) {
        (Scalar::Blob, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
        (Scalar::Boolean, Value::Bool(truth)) => out.push(truth.into()),
        (Scalar::TinyInt, Value::Int(n)) => out.extend(i8::try_from(n).map_err(|_| does_not_fit())?.to_be_bytes()),
        (Scalar::SmallInt, Value::Int(n)) => out.extend(i16::try_from(n).map_err(|_| does_not_fit())?.to_be_bytes()),
        (Scalar::Int, Value::Int(n)) => out.extend(i32::try_from(n).map_err(|_| does_not_fit())?.to_be_bytes()),
        (Scalar::BigInt | Scalar::Counter, Value::Int(n)) => out.extend(n.to_be_bytes()),
        (Scalar::Float, Value::Float(n)) => out.extend(n.to_be_bytes()),
        (Scalar::Double, Value::Double(n)) => out.extend(n.to_be_bytes()),
        (Scalar::Date, Value::Date(days)) if days != i32::MIN && days != i32::MAX => {
            out.extend((days as u32).wrapping_add(EPOCH_DAY).to_be_bytes());
        }
        (Scalar::Time, Value::Time(nanos @ 0..NANOS_PER_DAY)) => out.extend(nanos.to_be_bytes()),
        (Scalar::Timestamp, Value::Instant(micros) | Value::DateTime(micros)) if micros % 1000 == 0 => {
            out.extend((micros / 1000).to_be_bytes());
        }
        (Scalar::Duration, Value::Time(nanos)) => Duration::of_nanos(nanos).encode(out),
        (Scalar::Varint | Scalar::Decimal, Value::Int(n)) => encode_text(scalar, itoa::Buffer::new().format(n), out)?,
        (_, Value::Text(text) | Value::Decimal(text)) => encode_text(scalar, text, out)?,
        _ => return Err(does_not_fit()),
    }
    Ok(())
}

pub fn encode_text(scalar: &Scalar, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let invalid = || format!("it is not a valid {}", scalar_name(scalar));
    match scalar {
        Scalar::Ascii if !text.is_ascii() => return Err("it is not ASCII".to_owned()),
        Scalar::Text | Scalar::Ascii => out.extend_from_slice(text.as_bytes()),
        Scalar::Decimal => Scaled::parse(text)?.put_decimal(out),
        Scalar::Varint => out.extend(Scaled::parse(text)?.to_integer()?.to_signed_bytes_be()),
        Scalar::TinyInt | Scalar::SmallInt | Scalar::Int | Scalar::BigInt | Scalar::Counter => {
            let whole = Scaled::parse(text)?.to_integer()?.try_into().map_err(|_| invalid())?;
            encode(scalar, Value::Int(whole), out)?;
        }
        Scalar::Float => {
            let number: f32 = text.parse().map_err(|_| invalid())?;
            check_digits(text, [format!("{number:e}"), format!("{number:.8e}"), format!("{:e}", f64::from(number))])?;
            out.extend(number.to_be_bytes());
        }
        Scalar::Double => {
            let number: f64 = text.parse().map_err(|_| invalid())?;
            check_digits(text, [format!("{number:e}"), format!("{number:.16e}")])?;
            out.extend(number.to_be_bytes());
        }
        Scalar::Uuid | Scalar::Timeuuid => {
            let uuid = Uuid::try_parse(text).ok().filter(|id| *scalar == Scalar::Uuid || id.get_version_num() == 1);
            out.extend(uuid.ok_or_else(invalid)?.as_bytes());
        }
        Scalar::Inet => match parse_host(text).ok_or_else(invalid)? {
            IpAddr::V4(address) => out.extend(address.octets()),
            IpAddr::V6(address) => out.extend(address.octets()),
        },
        Scalar::Duration => Duration::parse(text)?.encode(out),
        Scalar::Blob => {
            let digits = text.strip_prefix("0x").or(text.strip_prefix("\\x")).ok_or_else(invalid)?;
            out.extend(hex::decode(digits).map_err(|_| invalid())?);
        }
        _ => match Value::parse(text, &scalar_type(scalar), &mut String::new())? {
            Value::Text(_) | Value::Decimal(_) => return Err(invalid()),
            value => encode(scalar, value, out)?,
        },
    }
    Ok(())
}

/// A float is exact if the text is one of the usual ways to print it.
fn check_digits<const N: usize>(text: &str, spellings: [String; N]) -> Result<(), String> {
    let digits = |text: &str| Scaled::parse(text).map(Scaled::normalized).ok();
    let is_nan_or_infinity = !text.contains(|c: char| c.is_ascii_digit());
    let wanted = digits(text);
    if is_nan_or_infinity || (wanted.is_some() && spellings.iter().any(|spelling| digits(spelling) == wanted)) {
        return Ok(());
    }
    Err(format!("a number in it would be rounded to {}", spellings[0]))
}

/// A netmask is allowed where it covers the whole address.
fn parse_host(text: &str) -> Option<IpAddr> {
    text.strip_suffix(if text.contains(':') { "/128" } else { "/32" }).unwrap_or(text).parse().ok()
}
