//! Exact conversion of a batch to a destination's column types.

use super::{Batch, Column};

/// The only changes to a value that a user can allow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Leniency {
    /// Round decimals, floats and fractional seconds to the destination's scale.
    pub round: bool,
    /// Write NULL for a zero date that the destination cannot hold.
    pub zero_dates_as_null: bool,
}

/// A row that does not fit.
#[derive(Debug)]
pub struct Refusal {
    /// The row's index in the batch as it was handed in.
    pub row: usize,
    /// Names the column, shows the value (cut short) and says why.
    pub reason: String,
    /// The row as it was read.
    pub values: Batch,
}

/// A converter for each column, chosen once.
#[derive(Clone, Debug)]
pub struct Conversion {}

impl Conversion {
    /// Pairs `from` with `to` by position. A `verbatim` column is only checked for NULL.
    pub fn new(_from: &[Column], _to: &[Column], _verbatim: &[bool], _leniency: Leniency) -> Self {
        todo!()
    }

    /// Converts in place, so that every cell is one of the variants that its destination [`Type`](super::Type)
    /// names and is within its limits. Rows that do not fit are taken out and returned, in order.
    pub fn apply(&self, _batch: &mut Batch) -> Vec<Refusal> {
        todo!()
    }
}
