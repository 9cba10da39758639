//! Fits indexes into the bytes that an engine allows for a key.

use super::ddl::{key_bytes, max_key_bytes};
use super::engine::StorageEngine;
use super::types;
use crate::connector::model::{IndexKey, IndexModel, TableModel};
use crate::value::Type;

/// An index that only finds rows gains little from more characters than this.
const USUAL_PREFIX: u64 = 255;
const BYTES_PER_CHARACTER: u64 = 4;

/// Returns the bytes that each of these columns may have in one key. Short columns take what they need, and the others
/// share the rest.
pub fn share_of(table: &TableModel, columns: impl Iterator<Item = usize>, engine: StorageEngine) -> u64 {
    super::ddl::share_among(columns.map(|column| key_bytes(table.column(column).intended_type())).collect(), engine)
}

/// Returns the characters or bytes of this type that fit into `share` bytes of a key.
pub fn length_within(share: u64, ty: &Type) -> u64 {
    if matches!(ty, Type::Bytes { .. }) { share } else { share / BYTES_PER_CHARACTER }
}

/// Returns the prefix that a column needs in an index that is not unique, or an error if it cannot be indexed.
pub fn prefix(
    table: &TableModel,
    index: &IndexModel,
    column: usize,
    declared: &str,
    engine: StorageEngine,
) -> Result<Option<u64>, &'static str> {
    let ty = table.column(column).intended_type();
    let base = types::base(declared);
    if base == "json" {
        return Err("the destination cannot index JSON");
    }
    let share = share_of(table, index.columns(), engine).min(max_key_bytes(engine));
    let length = declared.split(['(', ')']).nth(1).and_then(|length| length.parse::<u64>().ok());
    let is_unbounded = base.ends_with("text") || base.ends_with("blob");
    let is_too_long = base.starts_with("var") && length > Some(length_within(share, ty));
    Ok((is_unbounded || is_too_long).then(|| length_within(share, ty).min(USUAL_PREFIX)))
}

/// Whether the index can find rows by this column alone.
pub fn starts_with(index: &IndexModel, column: usize) -> bool {
    index.is_simple()
        && matches!(index.parts.first().map(|part| &part.key), Some(IndexKey::Column(first)) if *first == column)
}
