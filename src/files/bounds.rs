//! Conditions that let a reader pass over folders and row groups. The engine still tests every row that is read.

use std::cmp::Ordering;

use datafusion::common::ScalarValue;

/// A wanted row's `column` compares in one of the `allowed` ways with one of the `values`.
#[derive(Clone, Debug)]
pub struct Bound {
    pub column: usize,
    pub allowed: &'static [Ordering],
    pub values: Vec<ScalarValue>,
}

impl Bound {
    /// Whether a value from `min` to `max` could meet the condition. In any doubt, it could.
    pub fn admits(&self, min: &ScalarValue, max: &ScalarValue) -> bool {
        self.values.iter().any(|value| {
            let compare = |limit: &ScalarValue| {
                let limit = limit.cast_to(&value.data_type()).ok()?;
                if limit.is_null() { None } else { limit.partial_cmp(value) }
            };
            let (Some(lowest), Some(highest)) = (compare(min), compare(max)) else { return true };
            self.allowed.iter().any(|order| (lowest..=highest).contains(order))
        })
    }
}
