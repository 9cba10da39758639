//! The order of values in a Parquet table. Text is compared by its bytes.

use std::cmp::Ordering;

use crate::value::Value;

/// Neither value is NULL. Values of unlike kinds, as one SQLite column can have, are in SQLite's order.
pub fn compare(left: Value<'_>, right: Value<'_>) -> Ordering {
    use Value::{Bool, Bytes, Date, DateTime, Decimal, Double, Float, Instant, Int, Text, Time, Wire};
    match (left, right) {
        (Bool(left), Bool(right)) => left.cmp(&right),
        (Int(left), Int(right))
        | (Time(left), Time(right))
        | (DateTime(left) | Instant(left), DateTime(right) | Instant(right)) => left.cmp(&right),
        (Date(left), Date(right)) => left.cmp(&right),
        (Text(left), Text(right)) => left.cmp(right),
        (Bytes(left) | Wire(left), Bytes(right) | Wire(right)) => left.cmp(right),
        (Decimal(left), Decimal(right)) => compare_decimals(left, right),
        (Int(left), Decimal(right)) => compare_decimals(itoa::Buffer::new().format(left), right),
        (Int(left), Double(right)) => compare_reals(left as f64, right).then(i128::from(left).cmp(&(right as i128))),
        (Decimal(_) | Double(_), Int(_)) => compare(right, left).reverse(),
        (Double(_) | Float(_) | Decimal(_), Double(_) | Float(_) | Decimal(_)) => {
            compare_reals(real(left), real(right))
        }
        _ => rank(left).cmp(&rank(right)).then_with(|| left.to_text().cmp(&right.to_text())),
    }
}

fn rank(value: Value<'_>) -> u8 {
    match value {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Double(_) | Value::Decimal(_) => 0,
        Value::Bytes(_) | Value::Wire(_) => 2,
        _ => 1,
    }
}

fn real(value: Value<'_>) -> f64 {
    match value {
        Value::Double(real) => real,
        Value::Float(real) => real.into(),
        other => other.to_text().parse().unwrap_or(f64::NAN),
    }
}

/// NaN is above every number.
fn compare_reals(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
}

fn compare_decimals(left: &str, right: &str) -> Ordering {
    let ((left_class, left), (right_class, right)) = (split_decimal(left), split_decimal(right));
    left_class.cmp(&right_class).then(if left_class < 0 { right.cmp(&left) } else { left.cmp(&right) })
}

/// Returns the sign, which is beyond 1 for what is not finite, and a magnitude that sorts.
fn split_decimal(text: &str) -> (i8, (usize, &str, &str)) {
    let digits = text.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let class = match (whole, fraction) {
        ("", "") => 0,
        ("Infinity", _) => 2,
        ("NaN", _) => 3,
        _ => 1,
    };
    (if digits.len() < text.len() { -class } else { class }, (whole.len(), whole, fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_in_order_whatever_their_spelling() {
        use Value::{Decimal, Int, Text};
        let rising =
            [Decimal("-Infinity"), Int(-10), Decimal("-9.5"), Decimal("-0.00"), Decimal("0.09"), Decimal("0.1")];
        let rising = [&rising[..], &[Int(i64::MAX), Decimal("9223372036854775808"), Decimal("NaN"), Text("")]].concat();
        for (at, left) in rising.iter().enumerate() {
            for (other, right) in rising.iter().enumerate() {
                assert_eq!(compare(*left, *right), at.cmp(&other), "{left:?} {right:?}");
            }
        }
        assert!(compare(Decimal("5.00"), Int(5)).is_eq() && compare(Value::Double(5.0), Int(5)).is_eq());
    }
}
