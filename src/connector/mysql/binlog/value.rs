//! Decodes one cell of a logged row, to the value that a query of it gives.

use std::fmt::Write;

use super::super::temporal::DateTimeParts;
use super::layout::Layout;
use crate::connector::change_log::Unread;
use crate::value::calendar::MICROS_PER_SECOND;
use crate::value::{Type, Value};

/// A decimal is stored in groups of nine digits. This many bytes hold a group of each length.
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const GROUP_DIGITS: u8 = 9;

impl Layout {
    /// Takes the bytes of one value, without the length before them.
    #[inline]
    pub fn take<'a>(self, rest: &mut Unread<'a>) -> Option<&'a [u8]> {
        let fraction = |digits: u8| usize::from(digits.div_ceil(2));
        rest.take(match self {
            Self::String(bytes) | Self::Json(bytes) => return rest.counted(bytes),
            Self::Int(bytes) | Self::Bits(bytes) | Self::Enum(bytes) | Self::Set(bytes) => bytes,
            Self::Decimal { precision, scale } => {
                groups(precision, scale).map(|digits| GROUP_BYTES[usize::from(digits)]).sum()
            }
            Self::Year => 1,
            Self::Date | Self::OldTime => 3,
            Self::Float | Self::OldTimestamp => 4,
            Self::Double | Self::OldDateTime => 8,
            Self::Time { digits } => 3 + fraction(digits),
            Self::Timestamp { digits } => 4 + fraction(digits),
            Self::DateTime { digits } => 5 + fraction(digits),
        })
    }

    /// Decodes what [`Self::take`] gave, for any layout but a string's and JSON's. Returns `None` if it is malformed.
    #[inline]
    pub fn decode<'a>(self, bytes: &[u8], ty: &'a Type, scratch: &'a mut String) -> Option<Value<'a>> {
        let mut rest = Unread(bytes);
        let little = || Unread(bytes).little(bytes.len());
        scratch.clear();
        Some(match (self, ty) {
            (Self::Int(_), Type::Int { min: 0, .. }) => unsigned(little()?, scratch),
            (Self::Int(count), _) => Value::Int(signed(little()?, count)),
            (Self::Bits(count), _) => unsigned(rest.big(count)?, scratch),
            (Self::Float, _) => Value::Float(f32::from_bits(little()? as u32)),
            (Self::Double, _) => Value::Double(f64::from_bits(little()?)),
            (Self::Decimal { precision, scale }, _) => Value::Decimal(decimal(bytes, precision, scale, scratch)?),
            (Self::Year, _) => Value::Int(rest.byte().map(|year| if year == 0 { 0 } else { 1900 + i64::from(year) })?),
            (Self::Date, _) => {
                let packed = little()?;
                let date = DateTimeParts::new((packed >> 9) as i64, (packed >> 5 & 15) as u8, (packed & 31) as u8, 0);
                match date.days() {
                    Some(days) => Value::Date(days.try_into().ok()?),
                    None => Value::ZeroDate(date.text(None, scratch)),
                }
            }
            (Self::Time { .. }, _) => Value::Time(time(bytes)? * 1000),
            (Self::OldTime, _) => {
                let number = signed(little()?, 3);
                Value::Time(number.signum() * decimal_clock(number.abs()) * 1000)
            }
            (Self::DateTime { .. }, _) => {
                let whole = rest.big(5)?.checked_sub(1 << 39)?;
                wall_clock(date_time(whole, fraction(rest)?), scratch)
            }
            (Self::OldDateTime, _) => {
                let number = i64::try_from(little()?).ok().filter(|number| *number < 10_i64.pow(14))?;
                let (date, clock) = (number / 1_000_000, decimal_clock(number % 1_000_000));
                wall_clock(
                    DateTimeParts::new(date / 10_000, (date / 100 % 100) as u8, (date % 100) as u8, clock),
                    scratch,
                )
            }
            (Self::Timestamp { .. }, _) => instant(rest.big(4)?, fraction(rest)?),
            (Self::OldTimestamp, _) => instant(little()?, 0),
            // 0 is the empty value that a lax mode stores.
            (Self::Enum(_), Type::Enum(labels)) => match (little()? as usize).checked_sub(1) {
                Some(index) => Value::Text(labels.get(index)?),
                None => Value::Text(""),
            },
            (Self::Set(_), Type::Set(labels)) => {
                let bits = little()?;
                for bit in (0..64).filter(|bit| bits >> bit & 1 == 1) {
                    scratch.extend([if scratch.is_empty() { "" } else { "," }, labels.get(bit)?]);
                }
                Value::Text(scratch)
            }
            _ => return None,
        })
    }
}

#[inline]
pub fn signed(number: u64, bytes: usize) -> i64 {
    let spare = 64 - 8 * bytes as u32;
    (number << spare).cast_signed() >> spare
}

#[inline]
fn unsigned(number: u64, scratch: &mut String) -> Value<'_> {
    i64::try_from(number).map(Value::Int).unwrap_or_else(|_| {
        scratch.push_str(itoa::Buffer::new().format(number));
        Value::Decimal(scratch)
    })
}

/// The number of digits in each group. The short groups are at the two ends.
fn groups(precision: u8, scale: u8) -> impl Iterator<Item = u8> {
    let whole = precision.saturating_sub(scale);
    let full = std::iter::repeat_n(GROUP_DIGITS, usize::from(whole / GROUP_DIGITS + scale / GROUP_DIGITS));
    [whole % GROUP_DIGITS].into_iter().chain(full).chain([scale % GROUP_DIGITS]).filter(|digits| *digits > 0)
}

/// The first bit is set in a positive number, and a negative one has every bit inverted.
pub fn decimal<'a>(bytes: &[u8], precision: u8, scale: u8, out: &'a mut String) -> Option<&'a str> {
    let is_negative = bytes.first()? & 0x80 == 0;
    let (mut rest, mut digits, mut length) = (Unread(bytes), [b'0'; u8::MAX as usize], 0);
    for count in groups(precision, scale).map(usize::from) {
        let bits = 8 * GROUP_BYTES[count];
        let sign_bit = if length == 0 { 1 << (bits - 1) } else { 0 };
        let mut group = rest.big(bits / 8)? ^ sign_bit ^ if is_negative { (1 << bits) - 1 } else { 0 };
        for digit in digits.get_mut(length..length + count)?.iter_mut().rev() {
            *digit += (group % 10) as u8;
            group /= 10;
        }
        (group == 0).then_some(())?;
        length += count;
    }
    let (whole, places) = str::from_utf8(&digits[..length]).ok()?.split_at(length.checked_sub(scale.into())?);
    let whole = whole.trim_start_matches('0');
    let start = out.len();
    out.extend([if is_negative { "-" } else { "" }, if whole.is_empty() { "0" } else { whole }]);
    if scale > 0 {
        write!(out, ".{places}").ok()?;
    }
    Some(&out[start..])
}

/// Reads the rest as microseconds. Each byte holds two digits.
#[inline]
fn fraction(mut rest: Unread<'_>) -> Option<i64> {
    let bytes = rest.0.len();
    let micros = rest.big(bytes)? as i64 * 100_i64.pow(3_u32.checked_sub(bytes as u32)?);
    (micros < MICROS_PER_SECOND).then_some(micros)
}

/// The whole value is one signed number, so the fraction of a negative time is negative too.
fn time(bytes: &[u8]) -> Option<i64> {
    let fraction_bits = 8 * bytes.len().checked_sub(3)?;
    let number = Unread(bytes).big(bytes.len())? as i64 - (1 << (23 + fraction_bits));
    let micros = (number.abs() & ((1 << fraction_bits) - 1)) * 100_i64.pow(3 - fraction_bits as u32 / 8);
    Some(number.signum() * (clock(number.unsigned_abs() >> fraction_bits) + micros))
}

/// Reads hours, six bits of minutes and six of seconds, as microseconds.
#[inline]
pub fn clock(packed: u64) -> i64 {
    ((packed >> 12 & 0x3ff) * 3600 + (packed >> 6 & 63) * 60 + (packed & 63)) as i64 * MICROS_PER_SECOND
}

/// Reads the number `hhmmss` as microseconds.
fn decimal_clock(number: i64) -> i64 {
    (number / 10_000 * 3600 + number / 100 % 100 * 60 + number % 100) * MICROS_PER_SECOND
}

/// A year counts as 13 months, so that a month can be zero.
#[inline]
pub fn date_time(packed: u64, micros: i64) -> DateTimeParts {
    let months = packed >> 22 & 0x1_ffff;
    DateTimeParts::new(
        (months / 13) as i64,
        (months % 13) as u8,
        (packed >> 17 & 31) as u8,
        clock(packed & 0x1_ffff) + micros,
    )
}

#[inline]
fn wall_clock(parts: DateTimeParts, scratch: &mut String) -> Value<'_> {
    parts.micros().map_or_else(|| Value::ZeroDate(parts.text(Some(0), scratch)), Value::DateTime)
}

#[inline]
fn instant(seconds: u64, micros: i64) -> Value<'static> {
    match seconds as i64 * MICROS_PER_SECOND + micros {
        0 => Value::ZeroDate("0000-00-00 00:00:00"),
        micros => Value::Instant(micros),
    }
}
