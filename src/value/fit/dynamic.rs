//! Converts values for a dynamically typed column. It picks the storage class that the column's affinity leaves alone.

use super::{Converter, Fit, FitResult, Rounding, Scratch, Source, numbers};
use crate::value::digits::{Digits, is_numeral, plain};
use crate::value::text::{hex_digits, parse_bool};
use crate::value::{Affinity, Type, Value};

const NO_NAN: &str = "the column would store NaN as NULL";
/// A double holds every integer up to this.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

impl Converter {
    #[inline]
    pub(super) fn dynamic(&self, value: Value<'_>, affinity: Affinity, scratch: &mut Scratch) -> FitResult {
        match (value, affinity) {
            (Value::Text(text), _) => self.dynamic_text(text, affinity, scratch),
            (Value::Null | Value::Bytes(_) | Value::Wire(_), _) => Ok(Fit::Same),
            (Value::ZeroDate(_), _) => self.zero_date(),
            (Value::DateTime(micros), _) if matches!(self.declared, Some(Type::Instant { .. })) => {
                Ok(scratch.text_of(Value::Instant(micros)))
            }
            (Value::Date(_) | Value::Time(_) | Value::DateTime(_) | Value::Instant(_), _) | (_, Affinity::Text) => {
                Ok(scratch.text_of(value))
            }
            (Value::Bool(bool), _) => Ok(Fit::Scalar(Value::Int(bool.into()))),
            (Value::Int(int), Affinity::Real) if int.unsigned_abs() > MAX_EXACT_INTEGER => {
                self.number(value, affinity, scratch)
            }
            (Value::Int(int), Affinity::Real) => Ok(Fit::Scalar(Value::Double(int as f64))),
            (Value::Float(float), _) if float.is_nan() => Err(NO_NAN.into()),
            (Value::Double(double), _) if double.is_nan() => Err(NO_NAN.into()),
            (Value::Int(_) | Value::Double(_), _) => Ok(Fit::Same),
            (Value::Float(float), _) => Ok(Fit::Scalar(Value::Double(float.into()))),
            (Value::Decimal(_), Affinity::None) => {
                self.number(value, affinity, scratch).or_else(|_| Ok(scratch.text_of(value)))
            }
            (Value::Decimal(_), _) => self.number(value, affinity, scratch),
        }
    }

    fn dynamic_text(&self, text: &str, affinity: Affinity, scratch: &mut Scratch) -> FitResult {
        match (self.source, &self.declared) {
            (Source::File, Some(Type::Bool)) if let Some(bool) = parse_bool(text) => {
                return Ok(Fit::Scalar(Value::Int(bool.into())));
            }
            (Source::File, _) if affinity == Affinity::Real && matches!(text, "Infinity" | "-Infinity") => {
                let infinity = if text == "Infinity" { f64::INFINITY } else { f64::NEG_INFINITY };
                return Ok(Fit::Scalar(Value::Double(infinity)));
            }
            (Source::File, Some(Type::Bytes { .. })) if hex_digits(text).is_some() => {
                Value::parse_bytes(text, &mut scratch.bytes)?;
                return Ok(Fit::Bytes);
            }
            _ => {}
        }
        if matches!(affinity, Affinity::Text | Affinity::None) || !looks_numeric(text) {
            return Ok(Fit::Same);
        }
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let padded = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]) || !is_numeral(text);
        if !padded {
            let fit = self.number(Value::Text(text), affinity, scratch)?;
            if self.takes_any_spelling(affinity) {
                return Ok(fit);
            }
            if let Fit::Scalar(number) = fit {
                scratch.text_of(number);
                if scratch.text == text {
                    return Ok(fit);
                }
            }
        }
        Err("the column would turn this text into a number that is written differently".into())
    }

    /// Whether both sides mean the text as a number. A type that the server does not know has numeric affinity too.
    fn takes_any_spelling(&self, affinity: Affinity) -> bool {
        let numeric = affinity != Affinity::Numeric || matches!(self.declared, Some(Type::Decimal { .. } | Type::Bool));
        numeric && matches!(self.source, Source::File | Source::Text | Source::Dynamic)
    }

    fn number(&self, value: Value<'_>, affinity: Affinity, scratch: &mut Scratch) -> FitResult {
        let scientific = matches!(value, Value::Text(text) if text.contains(['e', 'E']));
        if affinity != Affinity::Real && !scientific {
            match Digits::parse(plain(value, &mut scratch.work)?).filter(|digits| digits.fraction.is_empty()) {
                Some(digits) if let Some(Ok(int)) = digits.integer().map(i64::try_from) => {
                    return Ok(Fit::Scalar(Value::Int(int)));
                }
                Some(_) if affinity == Affinity::Integer => {
                    return Err("it is out of the range of a signed 64-bit integer; a TEXT column would keep it".into());
                }
                _ => {}
            }
        }
        let rounding = if affinity == Affinity::None { Rounding::Refused } else { self.rounding() };
        match numbers::nearest::<f64>(value, rounding, scratch)? {
            double if double.is_nan() => Err(NO_NAN.into()),
            double => Ok(Fit::Scalar(Value::Double(double))),
        }
    }
}

/// Whether a numeric affinity would turn the text into a number. It ignores white space around one, and may stop
/// reading at a NUL.
#[inline]
fn looks_numeric(text: &str) -> bool {
    let other =
        text.bytes().position(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'+' | b'-' | b'e' | b'E' | b' ' | 9..=13));
    match other {
        Some(at) if text.as_bytes()[at] != 0 => false,
        _ => is_numeral(text[..other.unwrap_or(text.len())].trim()),
    }
}
