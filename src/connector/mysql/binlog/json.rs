//! Spells MySQL's binary JSON as the server does.

use std::fmt::Write;

use base64::Engine;

use super::super::temporal::time_text;
use super::value::{clock, date_time, decimal, signed};
use crate::connector::change_log::Unread;

/// The server stores no deeper document.
const MAX_DEPTH: usize = 101;
/// The text of one stored byte is at most an escape of six, or a literal and its comma in a third of an entry.
const MAX_GROWTH: usize = 8;
const BASE64_LINE: usize = 76;

const LITERAL: u8 = 4;

pub struct JsonWriter<'a> {
    pub out: &'a mut String,
    /// The server writes a double that is a whole number as `1.0`. MySQL 5.7 writes `1`.
    pub marks_doubles: bool,
    /// Offsets may point anywhere, so a damaged document could spell one value without end.
    limit: usize,
}

impl<'a> JsonWriter<'a> {
    /// Returns `None` if the document is malformed.
    pub fn write(document: &[u8], marks_doubles: bool, out: &'a mut String) -> Option<&'a str> {
        out.clear();
        // A lax mode stores no bytes in a column that is NOT NULL.
        let Some((ty, value)) = document.split_first() else { return Some("null") };
        let mut writer = Self { out, marks_doubles, limit: 100 + document.len() * MAX_GROWTH };
        writer.value(*ty, value, 0)?;
        Some(writer.out)
    }

    fn value(&mut self, ty: u8, bytes: &[u8], depth: usize) -> Option<()> {
        (depth <= MAX_DEPTH && self.out.len() <= self.limit).then_some(())?;
        let mut rest = Unread(bytes);
        match ty {
            0..=3 => self.container(ty < 2, if ty.is_multiple_of(2) { 2 } else { 4 }, bytes, depth)?,
            LITERAL => self.out.push_str(["null", "true", "false"].get(usize::from(rest.byte()?))?),
            5..=10 => {
                let width = 2 << ((ty - 5) / 2);
                let number = rest.little(width)?;
                if ty % 2 == 1 { write!(self.out, "{}", signed(number, width)) } else { write!(self.out, "{number}") }
                    .ok()?
            }
            11 => self.double(f64::from_bits(rest.little(8)?))?,
            12 => self.string(sized(&mut rest)?)?,
            15 => self.opaque(rest.byte()?, sized(&mut rest)?)?,
            _ => return None,
        }
        Some(())
    }

    /// Counts and offsets have `width` bytes. A value that fits in an offset is stored in its place.
    fn container(&mut self, is_object: bool, width: usize, bytes: &[u8], depth: usize) -> Option<()> {
        let mut keys = Unread(bytes);
        let (count, _size) = (keys.little(width)? as usize, keys.take(width)?);
        let mut values = keys;
        values.take(if is_object { count.checked_mul(width + 2)? } else { 0 })?;
        self.out.push(if is_object { '{' } else { '[' });
        for index in 0..count {
            self.out.push_str(if index > 0 { ", " } else { "" });
            if is_object {
                let (offset, length) = (keys.little(width)? as usize, keys.little(2)? as usize);
                self.string(bytes.get(offset..)?.get(..length)?)?;
                self.out.push_str(": ");
            }
            let (ty, mut entry) = (values.byte()?, Unread(values.take(width)?));
            let is_inline = matches!(ty, LITERAL..=6) || (width == 4 && matches!(ty, 7 | 8));
            self.value(ty, if is_inline { entry.0 } else { bytes.get(entry.little(width)? as usize..)? }, depth + 1)?;
        }
        self.out.push(if is_object { '}' } else { ']' });
        Some(())
    }

    fn string(&mut self, bytes: &[u8]) -> Option<()> {
        self.out.push_str(&serde_json::to_string(str::from_utf8(bytes).ok()?).ok()?);
        Some(())
    }

    /// The server writes an exponent only where the point is more than 15 places from the digits.
    fn double(&mut self, number: f64) -> Option<()> {
        let scientific = format!("{number:e}");
        let (digits, exponent) = scientific.split_once('e')?;
        let (digits, point) =
            (digits.bytes().filter(u8::is_ascii_digit).count() as i32, exponent.parse::<i32>().ok()? + 1);
        if point < -14 || (point > 15 && digits <= point) {
            self.out.push_str(&scientific);
            return Some(());
        }
        write!(self.out, "{number}{}", if self.marks_doubles && digits <= point { ".0" } else { "" }).ok()
    }

    /// A value of one of the server's own types.
    fn opaque(&mut self, ty: u8, bytes: &[u8]) -> Option<()> {
        let mut rest = Unread(bytes);
        let scratch = &mut String::new();
        let text = match ty {
            246 => return decimal(bytes.get(2..)?, rest.byte()?, rest.byte()?, self.out).map(drop),
            7 | 10 | 12 => {
                let packed = rest.little(8)?;
                date_time(packed >> 24, (packed & 0xff_ffff) as i64).text((ty != 10).then_some(6), scratch)
            }
            11 => {
                let packed = rest.little(8)?.cast_signed();
                let size = packed.unsigned_abs();
                time_text(packed.signum() * (clock(size >> 24) + (size & 0xff_ffff) as i64), 6, scratch)
            }
            _ => {
                let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
                let lines: Vec<_> = encoded.as_bytes().chunks(BASE64_LINE).map(String::from_utf8_lossy).collect();
                &format!("base64:type{ty}:{}", lines.join("\n"))
            }
        };
        self.string(text.as_bytes())
    }
}

/// Reads bytes that follow their length, which has seven bits in each of its bytes.
fn sized<'a>(rest: &mut Unread<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = rest.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return rest.take(length);
        }
    }
    None
}
