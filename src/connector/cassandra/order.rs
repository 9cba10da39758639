//! Cassandra's order of values. The server sorts a set or map that it is handed, but not one nested in another value,
//! and JSON stores reorder keys.

use std::cmp::Ordering;

use num_bigint::BigInt;

use super::types::{CqlType, Scalar};
use super::wire::{self, Cell};

pub fn compare(ty: &CqlType, a: Cell<'_>, b: Cell<'_>) -> Ordering {
    let (Some(a), Some(b)) = (a, b) else { return a.cmp(&b) };
    let order = match ty {
        CqlType::Scalar(scalar) => compare_scalars(scalar, a, b),
        _ => compare_parts(ty, a, b),
    };
    order.unwrap_or_else(|| a.cmp(b))
}

fn compare_parts(ty: &CqlType, a: &[u8], b: &[u8]) -> Option<Ordering> {
    let a = wire::split(ty, a).ok()?;
    let b = wire::split(ty, b).ok()?;
    let mut orders = a.iter().zip(&b).enumerate().filter_map(|(at, (a, b))| Some(compare(ty.part(at)?, *a, *b)));
    Some(orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len())))
}

/// Returns `None` for the types that sort by their bytes.
fn compare_scalars(scalar: &Scalar, mut a: &[u8], mut b: &[u8]) -> Option<Ordering> {
    let integer = BigInt::from_signed_bytes_be;
    Some(match scalar {
        Scalar::TinyInt | Scalar::SmallInt | Scalar::Int | Scalar::BigInt | Scalar::Varint | Scalar::Timestamp => {
            integer(a).cmp(&integer(b))
        }
        Scalar::Float => f32::from_be_bytes(wire::take(&mut a)?).total_cmp(&f32::from_be_bytes(wire::take(&mut b)?)),
        Scalar::Double => f64::from_be_bytes(wire::take(&mut a)?).total_cmp(&f64::from_be_bytes(wire::take(&mut b)?)),
        Scalar::Decimal => {
            let scales = [i32::from_be_bytes(wire::take(&mut a)?), i32::from_be_bytes(wire::take(&mut b)?)];
            let shift = |own: i32| BigInt::from(10).pow(scales[0].max(scales[1]).abs_diff(own));
            (integer(a) * shift(scales[0])).cmp(&(integer(b) * shift(scales[1])))
        }
        Scalar::Uuid | Scalar::Timeuuid => uuid_key(scalar, a)?.cmp(&uuid_key(scalar, b)?),
        _ => return None,
    })
}

/// UUIDs sort by version, then by time for version 1. A `timeuuid` compares its last eight bytes as signed ones.
fn uuid_key(scalar: &Scalar, mut bytes: &[u8]) -> Option<(u64, u64, u64)> {
    let high = u64::from_be_bytes(wire::take(&mut bytes)?);
    let low = u64::from_be_bytes(wire::take(&mut bytes)?);
    let version = (high >> 12) & 0xf;
    let high = if version == 1 { (high << 48) | ((high << 16) & 0xffff_0000_0000) | (high >> 32) } else { high };
    Some((version, high, if *scalar == Scalar::Timeuuid { low ^ 0x8080_8080_8080_8080 } else { low }))
}
