//! The TTLs and writetimes that travel with a row under `preserve`. For each column the row's extra cell holds a
//! count, then that many entries: none for a NULL or a key, and one for each element of a non-frozen value.

use super::types::CqlType;
use super::wire::{self, Cell};

const NO_WRITETIME: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CellMetadata {
    /// `None` stands for the time of the copy.
    pub writetime: Option<i64>,
    /// This is the seconds left, or 0 for a cell that does not expire.
    pub ttl: i32,
}

impl CellMetadata {
    /// Returns a key that sorts cells by when they expire, and then by writetime.
    pub fn expiry_order(&self) -> (bool, i32, Option<i64>) {
        (self.ttl == 0, self.ttl, self.writetime)
    }
}

/// Decodes the answer of `writetime()` or `ttl()`: one number, or a list of them in which any may be NULL.
pub fn numbers(ty: &CqlType, cell: Cell<'_>) -> Result<Vec<Option<i64>>, String> {
    let parts = match (ty, cell) {
        (_, None) => Vec::new(),
        (CqlType::Scalar(_), cell) => vec![cell],
        (_, Some(bytes)) => wire::split(ty, bytes)?,
    };
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| (number << 8) | i64::from(*byte));
    Ok(parts.into_iter().map(|part| part.filter(|bytes| !bytes.is_empty()).map(number)).collect())
}

/// Appends the entries of a column that has a value. A list that was not asked for is empty.
pub fn put(writetimes: &[Option<i64>], ttls: &[Option<i64>], out: &mut Vec<u8>) {
    let count = writetimes.len().max(ttls.len()).max(1);
    out.extend((count as u32).to_be_bytes());
    for at in 0..count {
        out.extend(writetimes.get(at).copied().flatten().unwrap_or(NO_WRITETIME).to_be_bytes());
        out.extend((ttls.get(at).copied().flatten().map_or(0, |ttl| ttl.max(1)) as i32).to_be_bytes());
    }
}

pub fn put_none(out: &mut Vec<u8>) {
    out.extend(0_u32.to_be_bytes());
}

/// Takes the next column's entries.
pub fn take(bytes: &mut &[u8]) -> Option<Vec<CellMetadata>> {
    let count = u32::from_be_bytes(wire::take(bytes)?);
    let entry = |_| {
        let writetime = Some(i64::from_be_bytes(wire::take(bytes)?)).filter(|time| *time != NO_WRITETIME);
        Some(CellMetadata { writetime, ttl: i32::from_be_bytes(wire::take(bytes)?) })
    };
    (0..count).map(entry).collect()
}
