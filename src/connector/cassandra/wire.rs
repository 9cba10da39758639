//! How the protocol frames the parts of a collection, tuple, UDT or vector.

use super::types::CqlType;

/// `None` is NULL, which is not the empty value.
pub type Cell<'a> = Option<&'a [u8]>;

pub const NULL: i32 = -1;

pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_cell<'a>(bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
    match usize::try_from(i32::from_be_bytes(take(bytes)?)) {
        Ok(len) => bytes.split_off(..len).map(Some),
        Err(_) => Some(None),
    }
}

pub fn put_cell(cell: Cell<'_>, out: &mut Vec<u8>) {
    out.extend(cell.map_or(NULL, |bytes| bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(cell.unwrap_or_default());
}

/// The leading one bits of the first byte count the bytes that follow.
pub fn take_vint(bytes: &mut &[u8]) -> Option<u64> {
    let [first] = take(bytes)?;
    let more = first.leading_ones();
    let high = u64::from(first) & (0xff >> more);
    Some(bytes.split_off(..more as usize)?.iter().fold(high, |number, byte| number << 8 | u64::from(*byte)))
}

pub fn put_vint(number: u64, out: &mut Vec<u8>) {
    let more = ((number | 1).ilog2() / 7).min(8);
    let marks = (0xff00_u16 >> more) as u8;
    out.push(marks | number.checked_shr(8 * more).unwrap_or(0) as u8);
    out.extend_from_slice(&number.to_be_bytes()[8 - more as usize..]);
}

/// A map's keys and values alternate. Fields that were added to a type after the value was written are NULL.
pub fn split<'a>(ty: &CqlType, mut bytes: &'a [u8]) -> Result<Vec<Cell<'a>>, String> {
    let parts = take_parts(ty, &mut bytes).filter(|_| bytes.is_empty());
    parts.ok_or_else(|| format!("the value is not a well-formed {}", ty.name()))
}

fn take_parts<'a>(ty: &CqlType, bytes: &mut &'a [u8]) -> Option<Vec<Cell<'a>>> {
    let field = |bytes: &mut &'a [u8]| if bytes.is_empty() { Some(None) } else { take_cell(bytes) };
    match ty {
        CqlType::Scalar(_) => None,
        CqlType::List(_) | CqlType::Set(_) | CqlType::Map(..) => {
            let count = u64::from(u32::from_be_bytes(take(bytes)?));
            (0..count * parts_per_element(ty) as u64).map(|_| take_cell(bytes)).collect()
        }
        CqlType::Tuple(items) => items.iter().map(|_| field(bytes)).collect(),
        CqlType::Udt { fields, .. } => fields.iter().map(|_| field(bytes)).collect(),
        CqlType::Vector(item, dimensions) => {
            let part = |_| {
                let len = item.fixed_size().or_else(|| usize::try_from(take_vint(bytes)?).ok())?;
                bytes.split_off(..len).map(Some)
            };
            (0..*dimensions).map(part).collect()
        }
    }
}

pub fn join(ty: &CqlType, parts: &[Cell<'_>], out: &mut Vec<u8>) {
    if let CqlType::Vector(item, _) = ty {
        for part in parts.iter().flatten() {
            if item.fixed_size().is_none() {
                put_vint(part.len() as u64, out);
            }
            out.extend_from_slice(part);
        }
        return;
    }
    if matches!(ty, CqlType::List(_) | CqlType::Set(_) | CqlType::Map(..)) {
        out.extend(((parts.len() / parts_per_element(ty)) as u32).to_be_bytes());
    }
    parts.iter().for_each(|part| put_cell(*part, out));
}

pub fn parts_per_element(ty: &CqlType) -> usize {
    if matches!(ty, CqlType::Map(..)) { 2 } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vint_of_every_length_reads_back() {
        for number in (0..64).flat_map(|bit| [1 << bit, (1 << bit) - 1]).chain([u64::MAX]) {
            let mut bytes = Vec::new();
            put_vint(number, &mut bytes);
            let mut rest = bytes.as_slice();
            assert_eq!((take_vint(&mut rest), rest.len()), (Some(number), 0));
        }
    }
}
