//! Converts values into booleans, integers, decimals and floats.

use super::{Fit, FitResult, Scratch};
use crate::value::digits::{Digits, FloatDigits, NOT_A_NUMBER, Real, plain, reads_back, survives_as_float};
use crate::value::text::parse_bool;
use crate::value::{Reason, Value};

const ONLY_FINITE: &str = "the column holds only finite numbers";
const TOO_LARGE: &str = "it is too large for the column";

/// Whether a number may lose digits to fit its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Allowed,
    Refused,
}

pub fn whole_number(value: Value<'_>, rounding: Rounding, scratch: &mut Scratch) -> Result<i128, Reason> {
    match value {
        Value::Int(int) => return Ok(int.into()),
        Value::Text(text) if let Ok(int) = text.parse::<i64>() => return Ok(int.into()),
        _ => {}
    }
    let digits = Digits::parse(plain(value, &mut scratch.work)?).ok_or(ONLY_FINITE)?;
    let digits = fit_scale(digits, 0, rounding, &mut scratch.text)?;
    Ok(digits.integer().ok_or(TOO_LARGE)?)
}

pub fn bool(value: Value<'_>, scratch: &mut Scratch) -> FitResult {
    let bool = match value {
        Value::Bool(_) => return Ok(Fit::Same),
        Value::Text(text) if let Some(bool) = parse_bool(text) => bool,
        _ => match whole_number(value, Rounding::Refused, scratch) {
            Ok(int @ (0 | 1)) => int == 1,
            _ => return Err("a boolean is true, false, 1 or 0".into()),
        },
    };
    Ok(Fit::Scalar(Value::Bool(bool)))
}

pub fn integer(value: Value<'_>, min: i128, max: i128, rounding: Rounding, scratch: &mut Scratch) -> FitResult {
    let int = match value {
        // A server without booleans keeps them in its smallest integer.
        Value::Text(text)
            if max <= 255
                && let Some(bool) = parse_bool(text) =>
        {
            bool.into()
        }
        _ => whole_number(value, rounding, scratch)?,
    };
    if !(min..=max).contains(&int) {
        return Err(format!("it is out of the column's range, {min} to {max}").into());
    }
    Ok(match i64::try_from(int) {
        Ok(int) => Fit::Scalar(Value::Int(int)),
        Err(_) => {
            itoa::Buffer::new().format(int).clone_into(&mut scratch.text);
            Fit::Decimal
        }
    })
}

pub fn year(value: Value<'_>, scratch: &mut Scratch) -> FitResult {
    match whole_number(value, Rounding::Refused, scratch)? {
        year @ (0 | 1901..=2155) => Ok(Fit::Scalar(Value::Int(year as i64))),
        _ => Err("a year is 0, or 1901 to 2155".into()),
    }
}

pub fn decimal(
    value: Value<'_>,
    precision: Option<u16>,
    scale: Option<i16>,
    non_finite: bool,
    rounding: Rounding,
    scratch: &mut Scratch,
) -> FitResult {
    let text = plain(value, &mut scratch.work)?;
    match (Digits::parse(text), scale) {
        (None, _) if non_finite => {}
        (None, _) => return Err(ONLY_FINITE.into()),
        (Some(digits), None) => {
            if precision.is_some_and(|max| digits.whole.len() + digits.fraction.len() > max.into()) {
                return Err("it has more digits than the column".into());
            }
        }
        (Some(digits), Some(scale)) => {
            check_size(fit_scale(digits, scale, rounding, &mut scratch.text)?, precision, scale)?;
            if digits.scale() > scale.into() {
                return Ok(Fit::Decimal);
            }
            let kept = scale.max(0) as usize;
            if text.bytes().rev().position(|byte| byte == b'.') > Some(kept) {
                scratch.text.clear();
                digits.write(kept, &mut scratch.text);
                return Ok(Fit::Decimal);
            }
        }
    }
    if matches!(value, Value::Decimal(_)) {
        return Ok(Fit::Same);
    }
    text.clone_into(&mut scratch.text);
    Ok(Fit::Decimal)
}

pub fn real<R: Real>(
    value: Value<'_>,
    non_finite: bool,
    fixed: Option<(u16, i16)>,
    rounding: Rounding,
    scratch: &mut Scratch,
) -> FitResult {
    let mut real: R = match value {
        Value::Float(float) => narrow(float.into(), rounding)?,
        Value::Double(double) => narrow(double, rounding)?,
        _ => nearest(value, rounding, scratch)?,
    };
    if !real.into().is_finite() {
        return if non_finite { Ok(Fit::Scalar(real.value())) } else { Err(ONLY_FINITE.into()) };
    }
    if let Some((precision, scale)) = fixed {
        let digits = Digits::parse(plain(real.value(), &mut scratch.work)?).ok_or(NOT_A_NUMBER)?;
        check_size(fit_scale(digits, scale, rounding, &mut scratch.text)?, Some(precision), scale)?;
        if digits.scale() > scale.into() {
            real = scratch.text.parse().map_err(|_| NOT_A_NUMBER)?;
        }
    }
    Ok(Fit::Scalar(real.value()))
}

fn narrow<R: Real>(double: f64, rounding: Rounding) -> Result<R, Reason> {
    let real = R::nearest(double);
    if !double.is_finite() {
        return Ok(real);
    }
    let is_accepted = rounding == Rounding::Allowed || real.into() == double;
    check_nearest(real, is_accepted)
}

/// The float for an integer, a decimal or text.
pub fn nearest<R: Real>(value: Value<'_>, rounding: Rounding, scratch: &mut Scratch) -> Result<R, Reason> {
    let text = plain(value, &mut scratch.work)?;
    let real: R = text.parse().map_err(|_| NOT_A_NUMBER)?;
    let Some(digits) = Digits::parse(text) else { return Ok(real) };
    let is_accepted = rounding == Rounding::Allowed
        || digits.is_zero()
        || reads_back(real, digits, &mut scratch.text)
        || (matches!(value, Value::Text(_)) && survives_as_float::<R>(text, FloatDigits::AnyLength));
    check_nearest(real, is_accepted)
}

/// `real` is the float that is nearest to a finite number.
fn check_nearest<R: Real>(real: R, is_accepted: bool) -> Result<R, Reason> {
    if !real.into().is_finite() {
        Err(TOO_LARGE.into())
    } else if is_accepted {
        Ok(real)
    } else {
        Err(format!(
            "as a floating-point number it would become {real:?}; round = true allows that",
            real = real.into()
        )
        .into())
    }
}

/// The digits if they fit the scale. Otherwise they are rounded into `rounded`, if that is allowed.
#[inline]
fn fit_scale<'a>(
    digits: Digits<'a>,
    scale: i16,
    rounding: Rounding,
    rounded: &'a mut String,
) -> Result<Digits<'a>, Reason> {
    if digits.scale() <= scale.into() {
        return Ok(digits);
    }
    if rounding == Rounding::Refused {
        return Err(format!("it would be rounded to {scale} decimal places; round = true allows that").into());
    }
    rounded.clear();
    digits.write_rounded(scale.into(), rounded);
    Ok(Digits::parse(rounded).ok_or(NOT_A_NUMBER)?)
}

#[inline]
fn check_size(digits: Digits<'_>, precision: Option<u16>, scale: i16) -> Result<(), Reason> {
    match precision {
        Some(precision) if digits.magnitude() > i64::from(precision) - i64::from(scale) => Err(TOO_LARGE.into()),
        _ => Ok(()),
    }
}
