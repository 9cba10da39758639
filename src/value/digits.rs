//! Numbers as decimal digits, of any length: the common ground of integers, decimals, floats and their text.

use std::fmt::{Display, LowerExp, Write};
use std::iter::repeat_n;
use std::str::FromStr;

use super::{Reason, Value};

/// This is far past any double's exponent. It bounds the digits that a short cell can grow into.
const MAX_EXPONENT: u32 = 1000;
/// The exact value of a double has at most 767 significant digits.
const MAX_EXACT_DIGITS: usize = 800;
/// Below this, a whole float stands for its exact integer. Any other float stands for its shortest decimal.
const EXACT_INTEGER_LIMIT: f64 = 18_446_744_073_709_551_616.0;

pub const NOT_A_NUMBER: &str = "it is not a number";

/// A finite number without the zeros that only pad it, so that equal numbers are equal here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digits<'a> {
    pub negative: bool,
    pub whole: &'a str,
    pub fraction: &'a str,
}

/// The sign, and the digits before and after the point, as they are written.
#[inline]
fn split(text: &str) -> Option<(bool, &str, &str)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    let fraction = if rest.is_empty() { rest } else { rest.strip_prefix('.')? };
    let valid = whole.len() + fraction.len() > 0 && fraction.bytes().all(|byte| byte.is_ascii_digit());
    valid.then_some((text.starts_with('-'), whole, fraction))
}

impl<'a> Digits<'a> {
    /// Reads plain notation only.
    #[inline]
    pub fn parse(text: &'a str) -> Option<Self> {
        let (negative, whole, fraction) = split(text)?;
        let whole = &whole[whole.bytes().take_while(|byte| *byte == b'0').count()..];
        let fraction = &fraction[..fraction.bytes().rposition(|byte| byte != b'0').map_or(0, |last| last + 1)];
        Some(Self { negative: negative && whole.len() + fraction.len() > 0, whole, fraction })
    }

    pub fn integer(self) -> Option<i128> {
        let magnitude = if self.whole.is_empty() { 0 } else { self.whole.parse::<i128>().ok()? };
        self.fraction.is_empty().then_some(if self.negative { -magnitude } else { magnitude })
    }

    pub fn is_zero(self) -> bool {
        self.whole.is_empty() && self.fraction.is_empty()
    }

    /// The least scale that holds it: 2 for 0.25, and -2 for 300.
    #[inline]
    pub fn scale(self) -> i64 {
        match self.fraction.len() {
            0 if self.whole.is_empty() => i32::MIN.into(),
            0 => -(self.whole.bytes().rev().take_while(|byte| *byte == b'0').count() as i64),
            len => len as i64,
        }
    }

    /// The least power of ten that is above it: 3 for 300, and -1 for 0.025.
    #[inline]
    pub fn magnitude(self) -> i64 {
        match self.whole.len() {
            0 if self.fraction.is_empty() => i32::MIN.into(),
            0 => -(self.fraction.bytes().take_while(|byte| *byte == b'0').count() as i64),
            len => len as i64,
        }
    }

    /// The number of digits from the first that is not zero to the last that is not zero.
    pub fn significant(self) -> usize {
        usize::try_from(self.magnitude() + self.scale()).unwrap_or(0)
    }

    /// Appends it with at least `scale` digits after the point.
    pub fn write(self, scale: usize, out: &mut String) {
        out.push_str(if self.negative { "-" } else { "" });
        out.push_str(if self.whole.is_empty() { "0" } else { self.whole });
        if scale > 0 || !self.fraction.is_empty() {
            out.push('.');
            out.push_str(self.fraction);
            out.extend(repeat_n('0', scale.saturating_sub(self.fraction.len())));
        }
    }

    /// Appends it rounded to `scale`, with halves going away from zero.
    pub fn write_rounded(self, scale: i64, out: &mut String) {
        let digits = || self.whole.bytes().chain(self.fraction.bytes()).chain(std::iter::repeat(b'0'));
        let Ok(kept) = usize::try_from(self.whole.len() as i64 + scale) else { return out.push('0') };
        let up = digits().nth(kept) >= Some(b'5');
        if !up && digits().take(kept).all(|digit| digit == b'0') {
            return out.push('0');
        }
        out.push_str(if self.negative { "-" } else { "" });
        let start = out.len();
        out.extend(digits().take(kept).map(char::from));
        if up {
            let nines = out[start..].bytes().rev().take_while(|digit| *digit == b'9').count();
            out.truncate(out.len() - nines);
            let last = if out.len() > start { out.pop() } else { None };
            out.push(char::from(last.unwrap_or('0') as u8 + 1));
            out.extend(repeat_n('0', nines));
        }
        if scale > 0 {
            let point = out.len() - scale as usize;
            out.insert_str(point, if point == start { "0." } else { "." });
        } else {
            out.extend(repeat_n('0', scale.unsigned_abs() as usize));
        }
    }
}

/// Whether it is a finite number in any notation, of any size.
pub fn is_numeral(text: &str) -> bool {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    split(mantissa).is_some() && split(exponent).is_some() && !exponent.contains('.')
}

/// A number in the notation of [`Value::Decimal`], with the scale that it was written in.
#[inline]
pub fn plain<'a>(value: Value<'a>, buffer: &'a mut String) -> Result<&'a str, Reason> {
    buffer.clear();
    match value {
        Value::Decimal(text) => return Ok(text),
        Value::Text(text) => return text_to_plain(text, buffer),
        Value::Bool(bool) => return Ok(if bool { "1" } else { "0" }),
        Value::Int(int) => buffer.push_str(itoa::Buffer::new().format(int)),
        Value::Float(float) => write_plain(float, buffer),
        Value::Double(double) => write_plain(double, buffer),
        _ => return Err(NOT_A_NUMBER.into()),
    }
    Ok(buffer)
}

fn text_to_plain<'a>(text: &'a str, buffer: &'a mut String) -> Result<&'a str, Reason> {
    let (parts, exponent) = match (split(text), text) {
        (Some(parts), _) => (parts, 0),
        (None, _) if !is_numeral(text) => return non_finite(text).ok_or(NOT_A_NUMBER.into()),
        (None, _) => {
            let (mantissa, exponent) = text.split_once(['e', 'E']).ok_or(NOT_A_NUMBER)?;
            let exponent = exponent.parse::<i32>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT);
            (split(mantissa).ok_or(NOT_A_NUMBER)?, exponent.ok_or("its exponent is beyond 1000")?)
        }
    };
    let (negative, whole, fraction) = parts;
    let padded = whole.is_empty() || (whole.len() > 1 && whole.starts_with('0'));
    if !padded && text.len() == usize::from(negative) + whole.len() + fraction.len() + fraction.len().min(1) {
        return Ok(text);
    }
    let point = whole.len() as i64 + i64::from(exponent);
    let mut digits = whole.chars().chain(fraction.chars());
    buffer.push_str(if negative { "-" } else { "" });
    let start = buffer.len();
    let before = digits.by_ref().chain(std::iter::repeat('0')).take(point.max(0) as usize);
    buffer.extend(before.skip_while(|digit| *digit == '0'));
    if buffer.len() == start {
        buffer.push('0');
    }
    if point < (whole.len() + fraction.len()) as i64 {
        buffer.push('.');
        buffer.extend(repeat_n('0', (-point).max(0) as usize).chain(digits));
    }
    Ok(buffer)
}

fn non_finite(text: &str) -> Option<&'static str> {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    if word.eq_ignore_ascii_case("inf") || word.eq_ignore_ascii_case("infinity") {
        return Some(if text.starts_with('-') { "-Infinity" } else { "Infinity" });
    }
    text.eq_ignore_ascii_case("nan").then_some("NaN")
}

/// `f32` or `f64`.
pub trait Real: Copy + Display + LowerExp + FromStr + Into<f64> {
    /// Any decimal of an ordinary size with at most this many digits reads back the same.
    const SAFE_DIGITS: usize;

    fn nearest(double: f64) -> Self;

    fn value(self) -> Value<'static>;
}

impl Real for f32 {
    const SAFE_DIGITS: usize = 6;

    fn nearest(double: f64) -> Self {
        double as f32
    }

    fn value(self) -> Value<'static> {
        Value::Float(self)
    }
}

impl Real for f64 {
    const SAFE_DIGITS: usize = 15;

    fn nearest(double: f64) -> Self {
        double
    }

    fn value(self) -> Value<'static> {
        Value::Double(self)
    }
}

/// The shortest digits that give the same float, with an exponent only where it is very large or small.
pub fn write_shortest(real: impl Real, out: &mut String) {
    let wide: f64 = real.into();
    // Writing to a `String` cannot fail.
    let _ = match wide.abs() {
        f64::INFINITY => out.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" }),
        size if size >= 1e15 || (size < 1e-5 && size > 0.0) => write!(out, "{real:e}"),
        _ => write!(out, "{real}"),
    };
}

fn write_plain(real: impl Real, out: &mut String) {
    let wide: f64 = real.into();
    if !wide.is_finite() {
        write_shortest(real, out);
    } else if wide.fract() == 0.0 && wide.abs() < EXACT_INTEGER_LIMIT {
        out.push_str(itoa::Buffer::new().format(wide as i128));
    } else {
        let _ = write!(out, "{real}");
    }
}

/// Whether `real`, the float nearest to `digits`, turns back into them.
pub fn reads_back<R: Real>(real: R, digits: Digits<'_>, buffer: &mut String) -> bool {
    let safe = R::SAFE_DIGITS as i64;
    if digits.significant() <= R::SAFE_DIGITS && (-safe..=safe).contains(&digits.magnitude()) {
        return true;
    }
    plain(real.value(), buffer).is_ok_and(|text| Digits::parse(text) == Some(digits))
}

/// Which texts count as a float's own digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatDigits {
    /// Only the fewest digits that identify the float count. Use it where a server prints the number back.
    Shortest,
    /// The float rounded to any number of digits counts too, because programs print 0.1 as 0.10000000000000001.
    AnyLength,
}

/// Whether the float that is nearest to `number` has the same digits. Zero, NaN, the infinities and text that is not
/// a number have no digits to lose, so they pass.
pub fn survives_as_float<R: Real>(number: &str, accepted: FloatDigits) -> bool {
    let Ok(float) = number.trim().parse::<R>() else { return true };
    let given = significant(number);
    if given.0.is_empty() {
        return true;
    }
    let shortest = significant(&format!("{float:e}"));
    if given == shortest {
        return true;
    }
    if accepted == FloatDigits::Shortest && given.0.len() > shortest.0.len() {
        return false;
    }
    // This matters for `Shortest` too. A double such as 1547136768191796.25 lies halfway between two shortest
    // decimals: Rust prints the one above, and servers print the even one.
    let decimals = given.0.len().min(MAX_EXACT_DIGITS) - 1;
    given == significant(&format!("{float:.decimals$e}"))
}

/// A number's digits with no zeros at either end, and the power of ten of the last.
pub fn significant(text: &str) -> (String, i64) {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, ""));
    let mut digits = String::with_capacity(number.len());
    digits.extend(number.chars().filter(char::is_ascii_digit));
    let fraction = number.split_once('.').map_or(0, |(_, rest)| rest.chars().take_while(char::is_ascii_digit).count());
    let end = digits.trim_end_matches('0').len();
    let shift = (digits.len() - end) as i64 - fraction as i64;
    digits.truncate(end);
    digits.drain(..end - digits.trim_start_matches('0').len());
    (digits, shift + i64::from(exponent.trim().parse::<i32>().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::FloatDigits::{AnyLength, Shortest};
    use super::survives_as_float;

    #[test]
    fn a_number_survives_if_its_float_has_the_same_digits() {
        // The results are for a double with the shortest digits, a double with any length, and an f32 with any length.
        for (number, expected) in [
            ("0.1", [true, true, true]),
            (" -1.500000000000000000E+3 ", [true, true, true]),
            ("0.10000000000000001", [false, true, false]),
            ("0.1000000000000000055511151231257827021181583404541015625", [false, true, false]),
            ("0.100000001", [true, true, true]),
            ("0.10000000000000002", [true, true, false]),
            ("0.12345678901234567890", [false, false, false]),
            ("0.99999999999999999999", [false, false, false]),
            ("16777217", [true, true, false]),
            ("9007199254740993", [false, false, false]),
            ("18446744073709551616", [false, true, true]),
            ("1547136768191796.2", [true, true, false]),
            ("1547136768191796.3", [true, true, false]),
            ("1547136768191796.25", [false, true, false]),
            ("5e-324", [true, true, false]),
            ("4e-324", [false, false, false]),
            ("1e39", [true, true, false]),
            ("1e999", [false, false, false]),
            ("1e-999", [false, false, false]),
            ("-0.0e5", [true, true, true]),
            ("NaN", [true, true, true]),
            ("-Infinity", [true, true, true]),
            ("12 apples", [true, true, true]),
        ] {
            let found = [
                survives_as_float::<f64>(number, Shortest),
                survives_as_float::<f64>(number, AnyLength),
                survives_as_float::<f32>(number, AnyLength),
            ];
            assert_eq!(found, expected, "{number}");
        }
    }
}
