//! Into booleans, integers, decimals and floats.

use super::{Fit, Fitted, Scratch};
use crate::value::digits::{Digits, FloatDigits, NOT_A_NUMBER, Real, plain, reads_back, survives_as_float};
use crate::value::text::parse_bool;
use crate::value::{Value, Why};

const ONLY_FINITE: &str = "the column holds only finite numbers";
const TOO_LARGE: &str = "it is too large for the column";

pub fn whole_number(value: Value<'_>, round: bool, scratch: &mut Scratch) -> Result<i128, Why> {
    match value {
        Value::Int(int) => return Ok(int.into()),
        Value::Text(text) if let Ok(int) = text.parse::<i64>() => return Ok(int.into()),
        _ => {}
    }
    let digits = Digits::parse(plain(value, &mut scratch.work)?).ok_or(ONLY_FINITE)?;
    let digits = fit_scale(digits, 0, round, &mut scratch.text)?;
    Ok(digits.integer().ok_or(TOO_LARGE)?)
}

pub fn bool(value: Value<'_>, scratch: &mut Scratch) -> Fitted {
    let bool = match value {
        Value::Bool(_) => return Ok(Fit::Same),
        Value::Text(text) if let Some(bool) = parse_bool(text) => bool,
        _ => match whole_number(value, false, scratch) {
            Ok(int @ (0 | 1)) => int == 1,
            _ => return Err("a boolean is true, false, 1 or 0".into()),
        },
    };
    Ok(Fit::Scalar(Value::Bool(bool)))
}

pub fn integer(value: Value<'_>, min: i128, max: i128, round: bool, scratch: &mut Scratch) -> Fitted {
    let int = match value {
        // An engine without booleans keeps them in its smallest integer.
        Value::Text(text)
            if max <= 255
                && let Some(bool) = parse_bool(text) =>
        {
            bool.into()
        }
        _ => whole_number(value, round, scratch)?,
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

pub fn year(value: Value<'_>, scratch: &mut Scratch) -> Fitted {
    match whole_number(value, false, scratch)? {
        year @ (0 | 1901..=2155) => Ok(Fit::Scalar(Value::Int(year as i64))),
        _ => Err("a year is 0, or 1901 to 2155".into()),
    }
}

pub fn decimal(
    value: Value<'_>,
    precision: Option<u16>,
    scale: Option<i16>,
    non_finite: bool,
    round: bool,
    scratch: &mut Scratch,
) -> Fitted {
    let text = plain(value, &mut scratch.work)?;
    match (Digits::parse(text), scale) {
        (None, _) if non_finite => {}
        (None, _) => return Err(ONLY_FINITE.into()),
        (Some(digits), None) => {
            if precision.is_some_and(|most| digits.whole.len() + digits.fraction.len() > most.into()) {
                return Err("it has more digits than the column".into());
            }
        }
        (Some(digits), Some(scale)) => {
            check_size(fit_scale(digits, scale, round, &mut scratch.text)?, precision, scale)?;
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
    round: bool,
    scratch: &mut Scratch,
) -> Fitted {
    let mut real: R = match value {
        Value::Float(float) => narrow(float.into(), round)?,
        Value::Double(double) => narrow(double, round)?,
        _ => nearest(value, round, scratch)?,
    };
    if !real.into().is_finite() {
        return if non_finite { Ok(Fit::Scalar(real.value())) } else { Err(ONLY_FINITE.into()) };
    }
    if let Some((precision, scale)) = fixed {
        let digits = Digits::parse(plain(real.value(), &mut scratch.work)?).ok_or(NOT_A_NUMBER)?;
        check_size(fit_scale(digits, scale, round, &mut scratch.text)?, Some(precision), scale)?;
        if digits.scale() > scale.into() {
            real = scratch.text.parse().map_err(|_| NOT_A_NUMBER)?;
        }
    }
    Ok(Fit::Scalar(real.value()))
}

fn narrow<R: Real>(double: f64, round: bool) -> Result<R, Why> {
    let real = R::nearest(double);
    check_nearest(real, double.is_finite(), round || double.is_nan() || real.into() == double)
}

/// The float for an integer, a decimal or text.
pub fn nearest<R: Real>(value: Value<'_>, round: bool, scratch: &mut Scratch) -> Result<R, Why> {
    let text = plain(value, &mut scratch.work)?;
    let real: R = text.parse().map_err(|_| NOT_A_NUMBER)?;
    let Some(digits) = Digits::parse(text) else { return Ok(real) };
    let exact = round
        || digits.is_zero()
        || reads_back(real, digits, &mut scratch.text)
        || (matches!(value, Value::Text(_)) && survives_as_float::<R>(text, FloatDigits::AnyLength));
    check_nearest(real, true, exact)
}

fn check_nearest<R: Real>(real: R, was_finite: bool, exact: bool) -> Result<R, Why> {
    if was_finite && !real.into().is_finite() {
        Err(TOO_LARGE.into())
    } else if exact {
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
fn fit_scale<'a>(digits: Digits<'a>, scale: i16, round: bool, rounded: &'a mut String) -> Result<Digits<'a>, Why> {
    if digits.scale() <= scale.into() {
        return Ok(digits);
    }
    if !round {
        return Err(format!("it would be rounded to {scale} decimal places; round = true allows that").into());
    }
    rounded.clear();
    digits.write_rounded(scale.into(), rounded);
    Ok(Digits::parse(rounded).ok_or(NOT_A_NUMBER)?)
}

#[inline]
fn check_size(digits: Digits<'_>, precision: Option<u16>, scale: i16) -> Result<(), Why> {
    match precision {
        Some(precision) if digits.magnitude() > i64::from(precision) - i64::from(scale) => Err(TOO_LARGE.into()),
        _ => Ok(()),
    }
}
