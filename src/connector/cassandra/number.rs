//! `varint` and `decimal` cells, and the digits of a number in text.

use std::fmt::Write;

use num_bigint::BigInt;

/// This is more than PostgreSQL's `numeric` holds. A `decimal` of eight bytes can stand for two billion digits.
const MAX_DIGITS: usize = 200_000;

/// A number as `digits` times ten to the power of minus `scale`.
#[derive(Debug, PartialEq)]
pub struct Scaled {
    negative: bool,
    digits: String,
    scale: i32,
}

fn too_long() -> String {
    format!("the number has more than {MAX_DIGITS} digits")
}

/// Appends a two's complement integer, divided by ten to the power of `scale`, in plain notation.
pub fn write_plain(unscaled: &[u8], scale: i32, out: &mut String) -> Result<(), String> {
    let places = scale.unsigned_abs() as usize;
    if unscaled.len() > MAX_DIGITS / 2 || places > MAX_DIGITS {
        return Err(too_long());
    }
    let negative = unscaled.first().is_some_and(|byte| *byte >= 0x80);
    if negative {
        out.push('-');
    }
    let width = if scale > 0 { places + 1 } else { 1 };
    let start = out.len();
    let _ = if unscaled.len() <= 16 {
        let small = unscaled.iter().fold(-i128::from(negative), |number, byte| number << 8 | i128::from(*byte));
        write!(out, "{}", small.unsigned_abs())
    } else {
        write!(out, "{}", BigInt::from_signed_bytes_be(unscaled).magnitude())
    };
    out.insert_str(start, &"0".repeat(width.saturating_sub(out.len() - start)));
    if scale > 0 {
        out.insert(out.len() - places, '.');
    } else if &out[start..] != "0" {
        out.extend(std::iter::repeat_n('0', places));
    }
    Ok(())
}

impl Scaled {
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = || "it is not a finite number".to_owned();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(invalid());
        }
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().map_err(|_| invalid())?);
        if digits.len() > MAX_DIGITS || scale.unsigned_abs() > MAX_DIGITS as u64 {
            return Err(too_long());
        }
        Ok(Self { negative: mantissa.starts_with('-'), digits, scale: scale as i32 })
    }

    /// Returns the one spelling that equal numbers share.
    pub fn normalized(self) -> Self {
        let trimmed = self.digits.trim_end_matches('0');
        let scale = self.scale - (self.digits.len() - trimmed.len()) as i32;
        match trimmed.trim_start_matches('0') {
            "" => Self { negative: false, digits: "0".to_owned(), scale: 0 },
            digits => Self { negative: self.negative, digits: digits.to_owned(), scale },
        }
    }

    pub fn to_integer(&self) -> Result<BigInt, String> {
        let power = BigInt::from(10).pow(self.scale.unsigned_abs());
        let number = self.unscaled();
        match self.scale {
            ..=0 => Ok(number * power),
            _ if &number % &power == BigInt::ZERO => Ok(number / power),
            _ => Err("it is not a whole number".to_owned()),
        }
    }

    pub fn put_decimal(&self, out: &mut Vec<u8>) {
        out.extend(self.scale.to_be_bytes());
        out.extend(self.unscaled().to_signed_bytes_be());
    }

    fn unscaled(&self) -> BigInt {
        let magnitude = self.digits.parse::<BigInt>().unwrap_or_default();
        if self.negative { -magnitude } else { magnitude }
    }
}
