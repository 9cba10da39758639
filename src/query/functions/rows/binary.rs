//! Hashes, and bytes as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use uuid::Uuid;

use super::Declarations;
use super::call::{Call, Cell, NULL};
use crate::error::Result;
use crate::query::functions::sizes::check_value;
use crate::value::Value;

/// Both servers break Base64 into lines of this length.
const BASE64_LINE: usize = 76;

pub const FUNCTIONS: Declarations = &[
    ("md5(bytes) text", |call| Ok(hex::encode(Md5::digest(call.bytes(0))).into())),
    ("sha/sha1(bytes) text", |call| Ok(hex::encode(Sha1::digest(call.bytes(0))).into())),
    ("sha2(bytes, integer) text", |call| Ok(hex::encode(sha2(call, call.integer(1))?).into())),
    ("sha224(bytes) bytes", |call| sha2(call, 224).map(Cell::from)),
    ("sha256(bytes) bytes", |call| sha2(call, 256).map(Cell::from)),
    ("sha384(bytes) bytes", |call| sha2(call, 384).map(Cell::from)),
    ("sha512(bytes) bytes", |call| sha2(call, 512).map(Cell::from)),
    ("crc32(bytes) integer", |call| Ok(i64::from(crc32fast::hash(&call.bytes(0))).into())),
    ("hex(any) text", to_hex),
    ("unhex(text) bytes", |call| from_hex(call, &format!("{}{}", "0".repeat(call.text(0).len() % 2), call.text(0)))),
    ("to_base64(bytes) text", |call| Ok(to_base64(&call.bytes(0)).into())),
    ("from_base64(text) bytes", from_base64),
    ("encode(bytes, text) text", |call| match call.text(1).to_lowercase().as_str() {
        "hex" => Ok(hex::encode(call.bytes(0)).into()),
        "base64" => Ok(to_base64(&call.bytes(0)).into()),
        _ => Err(call.refuse(1, "is neither 'hex' nor 'base64'")),
    }),
    ("decode(text, text) bytes", |call| match call.text(1).to_lowercase().as_str() {
        "hex" => from_hex(call, &call.text(0)),
        "base64" => from_base64(call),
        _ => Err(call.refuse(1, "is neither 'hex' nor 'base64'")),
    }),
    ("convert_to(text, text) bytes", |call| match call.text(1).to_lowercase().as_str() {
        "utf8" | "utf-8" => Ok(call.text(0).as_bytes().to_vec().into()),
        _ => Err(call.refuse(1, "is not 'UTF8'")),
    }),
    ("bin_to_uuid(bytes, integer?) text", |call| {
        let mut bytes = *Uuid::from_slice(&call.bytes(0)).map_err(|_| call.refuse(0, "is not 16 bytes"))?.as_bytes();
        if call.integer(1) != 0 {
            bytes[..4].rotate_left(2);
            bytes[..8].rotate_left(4);
        }
        Ok(Uuid::from_bytes(bytes).to_string().into())
    }),
    ("uuid_to_bin(any, integer?) bytes", |call| {
        let mut bytes = uuid(call)?.into_bytes();
        if call.integer(1) != 0 {
            bytes[..8].rotate_left(4);
            bytes[..4].rotate_left(2);
        }
        Ok(bytes.to_vec().into())
    }),
    ("uuid text(any) text", |call| Ok(uuid(call)?.to_string().into())),
    // For a comparison with a UUID. Text that spells none equals none, so it may stay as it is.
    ("as uuid(any) text", |call| Ok(uuid(call).map_or_else(|_| call.text(0).into(), |id| id.to_string().into()))),
    ("fixed bytes(bytes, integer) bytes", |call| {
        check_value("a cast to BINARY", call.integer(1))?;
        let mut bytes = call.bytes(0).into_owned();
        bytes.resize(call.integer(1) as usize, 0);
        Ok(bytes.into())
    }),
];

fn sha2(call: &Call<'_>, bits: i64) -> Result<Vec<u8>> {
    let bytes = call.bytes(0);
    Ok(match bits {
        224 => Sha224::digest(bytes).to_vec(),
        0 | 256 => Sha256::digest(bytes).to_vec(),
        384 => Sha384::digest(bytes).to_vec(),
        512 => Sha512::digest(bytes).to_vec(),
        _ => return Err(call.refuse(1, "is none of 224, 256, 384 and 512")),
    })
}

/// A number is written as a number, after rounding, and anything else as its bytes.
fn to_hex(call: &Call<'_>) -> Result<Cell> {
    let number = match call.value(0) {
        Value::Null => return Ok(NULL),
        Value::Bool(truth) => truth.into(),
        Value::Int(integer) => i128::from(integer),
        Value::Decimal(_) | Value::Float(_) | Value::Double(_) => {
            let text = call.text(0);
            text.parse().unwrap_or_else(|_| text.parse::<f64>().unwrap_or(0.0).round() as i128)
        }
        _ => return Ok(hex::encode_upper(call.bytes(0)).into()),
    };
    if !(i64::MIN.into()..=u64::MAX.into()).contains(&number) {
        return Err(call.refuse(0, "does not fit in 64 bits"));
    }
    Ok(format!("{:X}", number as u64).into())
}

fn from_hex(call: &Call<'_>, digits: &str) -> Result<Cell> {
    Ok(hex::decode(digits).map_err(|_| call.refuse(0, "is not pairs of hex digits"))?.into())
}

fn to_base64(bytes: &[u8]) -> String {
    let lines = bytes.chunks(BASE64_LINE / 4 * 3).map(|line| BASE64_STANDARD.encode(line));
    lines.collect::<Vec<_>>().join("\n")
}

fn from_base64(call: &Call<'_>) -> Result<Cell> {
    let digits: String = call.text(0).split_ascii_whitespace().collect();
    Ok(BASE64_STANDARD.decode(digits).map_err(|_| call.refuse(0, "is not Base64"))?.into())
}

fn uuid(call: &Call<'_>) -> Result<Uuid> {
    let id = match call.value(0) {
        Value::Bytes(bytes) => Uuid::from_slice(bytes).or_else(|_| Uuid::try_parse_ascii(bytes)),
        _ => Uuid::try_parse(&call.text(0)),
    };
    id.map_err(|_| call.refuse(0, "is not a UUID"))
}
