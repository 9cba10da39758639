//! Compares values rather than their spelling, by giving each a byte form.
//!
//! Of a pair of columns, the one whose type says more decides how both are read: text is a date only beside a date
//! column. Reading is the exact conversion that a copy would make, and a value that it refuses stays as it is.

use std::sync::Arc;

use super::digits::{Digits, plain};
use super::fit::{ArrayBuilder, Converter, Scratch};
use super::moment::Moment;
use super::{Affinity, ArrayType, Column, Interval, JsonStore, Leniency, Type, Value, json};

/// Encodes the values of one column in their canonical byte form.
#[derive(Clone, Debug)]
pub struct Canonicaliser {
    converter: Option<Converter>,
    /// The type that both columns are read as.
    common: Type,
    /// Bytes that are UTF-8 equal the same text, except where both columns can tell the two apart.
    bytes_as_text: bool,
    scratch: Scratch,
    number: String,
    /// This is set if one column holds arrays, and the other holds JSON or a file's text.
    arrays: Option<ArrayReader>,
    /// The conversion of a copy that was allowed to change values, and the encoder of the column that it wrote.
    after_copy: Option<Box<(Converter, Canonicaliser)>>,
}

/// Reads a value as an array of one type, and spells that as JSON.
#[derive(Clone, Debug)]
struct ArrayReader {
    array: Arc<ArrayType>,
    builder: ArrayBuilder,
    /// This side's values are JSON, so `{}` is an object.
    is_json: bool,
    ignores_order: bool,
}

impl Canonicaliser {
    /// Returns one for each column. A value of `left` and one of `right` are the same exactly when their forms are.
    pub fn pair(left: &Column, right: &Column) -> (Self, Self) {
        let both_dynamic = matches!((&left.ty, &right.ty), (Type::Dynamic(_), Type::Dynamic(_)));
        let (stricter, other) = if rank(&left.ty) > rank(&right.ty) { (left, right) } else { (right, left) };
        let mut common = stricter.clone();
        common.json = JsonStore::Text;
        common.ty = match (&stricter.ty, &stricter.declared) {
            (Type::Dynamic(Affinity::None), Some(Type::Bytes { .. })) if other.native.is_none() && !both_dynamic => {
                Type::BYTES
            }
            (Type::Dynamic(Affinity::None | Affinity::Text), _) if !both_dynamic => Type::TEXT,
            (Type::Text(_) | Type::Other, _) => Type::TEXT,
            (Type::Bytes { .. }, _) => Type::BYTES,
            (ty, _) => ty.clone(),
        };
        let side = |column: &Column, other: &Column| Self {
            arrays: ArrayReader::new(column, other),
            after_copy: None,
            converter: (column.ty != common.ty || matches!(common.ty, Type::Uuid | Type::Json))
                .then(|| Converter::new(column, &common, Leniency::default())),
            common: common.ty.clone(),
            bytes_as_text: !both_dynamic && !matches!(common.ty, Type::Bytes { .. } | Type::Uuid),
            scratch: Scratch::default(),
            number: String::new(),
        };
        (side(left, right), side(right, left))
    }

    /// Like [`Self::pair`], but a value of `left` counts as what a copy with this leniency would store in `right`.
    pub fn pair_after_copy(left: &Column, right: &Column, leniency: Leniency) -> (Self, Self) {
        let (ours, theirs) = Self::pair(left, right);
        let may_change = matches!(
            right.ty,
            Type::Int { .. }
                | Type::Float { .. }
                | Type::Double { .. }
                | Type::Decimal { .. }
                | Type::Date(_)
                | Type::Time { .. }
                | Type::DateTime { .. }
                | Type::Instant { .. }
                | Type::Interval { .. }
                | Type::Dynamic(_)
        );
        if leniency == Leniency::default() || left.ty == right.ty || !may_change {
            return (ours, theirs);
        }
        let (stored, theirs) = Self::pair(right, right);
        (Self { after_copy: Some(Box::new((Converter::new(left, right, leniency), stored))), ..ours }, theirs)
    }

    /// Appends the value's form. No form is the start of another, so a row's forms can simply be joined.
    /// Their order means nothing.
    pub fn append(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        if let Some((converter, stored)) = self.after_copy.as_deref_mut()
            && !value.is_null()
            && let Ok(fit) = converter.fit(value, &mut self.scratch)
        {
            return stored.append(fit.value(value, &self.scratch), out);
        }
        let value = match value {
            Value::Null => return out.push(b'0'),
            Value::Bytes(bytes) if self.bytes_as_text => str::from_utf8(bytes).map_or(value, Value::Text),
            _ => value,
        };
        if let (Value::Text(text), Some(arrays)) = (value, &self.arrays) {
            return arrays.append(text, out);
        }
        let fitted = self.converter.as_ref().map(|converter| converter.fit(value, &mut self.scratch));
        let value = match fitted {
            Some(Ok(fit)) => fit.value(value, &self.scratch),
            _ => value,
        };
        match (value, &self.common) {
            (Value::Text(text), Type::Json) if json::check(text).is_ok() => {
                append_json(text, json::write_canonical, out)
            }
            (Value::Text(text), Type::Interval { .. }) if let Some(interval) = Interval::parse(text) => {
                append_interval(interval, out);
            }
            _ => append_plain(value, &mut self.number, out),
        }
    }
}

impl ArrayReader {
    fn new(column: &Column, other: &Column) -> Option<Self> {
        let may_hold_json =
            |column: &Column| column.ty == Type::Json || matches!(column.ty, Type::Text(_)) && column.native.is_none();
        let array = match (column.array_type(), other.array_type()) {
            (Some(array), _) if may_hold_json(other) => array,
            (_, Some(array)) if may_hold_json(column) => array,
            _ => return None,
        };
        Some(Self {
            array: array.clone(),
            builder: ArrayBuilder::new(array, Leniency::default()),
            is_json: column.ty == Type::Json,
            ignores_order: column.sorts_elements || other.sorts_elements,
        })
    }

    fn append(&self, text: &str, out: &mut Vec<u8>) {
        let write = if self.ignores_order { json::write_canonical_set } else { json::write_canonical };
        let mut written = String::new();
        let json = if json::is_array(text) || (self.is_json && json::check(text).is_ok()) {
            text
        } else if !self.is_json && self.array.write_json(text, &mut written).is_ok() {
            &written
        } else {
            return append_framed(b't', &[text.as_bytes()], out);
        };
        append_json(self.respelled(json).as_deref().unwrap_or(json), write, out);
    }

    /// The JSON as it would be after a copy into the array's type and back, which gives each element one spelling.
    fn respelled(&self, json: &str) -> Option<String> {
        let mut array = String::new();
        self.builder.write(json, &mut array).ok()?;
        let mut respelled = String::new();
        self.array.write_json(&array, &mut respelled).ok()?;
        Some(respelled)
    }
}

fn append_json(text: &str, write: fn(&str, &mut Vec<u8>), out: &mut Vec<u8>) {
    let start = out.len() + 1;
    append_framed(b'j', &[], out);
    let content = out.len();
    write(text, out);
    let len = (out.len() - content) as u32;
    out[start..content].copy_from_slice(&len.to_be_bytes());
}

/// How much a type says about the meaning of text that is compared with it.
fn rank(ty: &Type) -> u8 {
    match ty {
        Type::Text(_) | Type::Other => 0,
        Type::Dynamic(Affinity::None) => 1,
        Type::Dynamic(Affinity::Text) => 2,
        Type::Dynamic(_) => 3,
        Type::Bytes { .. } => 4,
        Type::Json => 5,
        Type::Enum(_) => 6,
        Type::Set(_) => 7,
        Type::Uuid | Type::Time { .. } | Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. } => 8,
        Type::Interval { .. } | Type::Bool | Type::Int { .. } | Type::Year | Type::Bits(_) | Type::Decimal { .. } => 9,
        Type::Double { .. } => 10,
        Type::Float { .. } => 11,
    }
}

fn append_plain(value: Value<'_>, number: &mut String, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(b'0'),
        Value::Bool(bool) => append_int(bool.into(), out),
        Value::Int(int) => append_int(int, out),
        Value::Float(float) => append_plain(Value::Double(float.into()), number, out),
        Value::Double(_) | Value::Decimal(_) => {
            let text = plain(value, number).unwrap_or_default();
            match Digits::parse(text) {
                Some(digits) if let Some(Ok(int)) = digits.integer().map(i64::try_from) => append_int(int, out),
                Some(Digits { negative, whole, fraction }) => {
                    append_framed(
                        if negative { b'-' } else { b'+' },
                        &[whole.as_bytes(), b".", fraction.as_bytes()],
                        out,
                    );
                }
                None => append_framed(b'n', &[text.as_bytes()], out),
            }
        }
        Value::Text(text) => append_framed(b't', &[text.as_bytes()], out),
        Value::Bytes(bytes) | Value::Wire(bytes) => append_framed(b'b', &[bytes], out),
        Value::Date(days) => append_moment(Moment::of_days(days), out),
        Value::DateTime(micros) | Value::Instant(micros) => append_moment(Moment::of_micros(micros), out),
        Value::ZeroDate(text) => match Moment::parse(text) {
            Ok(moment) => append_moment(moment, out),
            Err(_) => append_plain(Value::Text(text), number, out),
        },
        Value::Time(nanos) => append_interval(Interval { nanos: nanos.into(), ..Interval::default() }, out),
    }
}

fn append_int(int: i64, out: &mut Vec<u8>) {
    out.push(b'i');
    out.extend_from_slice(&int.to_be_bytes());
}

fn append_moment(moment: Moment, out: &mut Vec<u8>) {
    match moment {
        Moment::At { days, nanos } => append_framed(b'd', &[&days.to_be_bytes(), &nanos.to_be_bytes()], out),
        Moment::Infinite { negative } => out.push(if negative { b'<' } else { b'>' }),
        Moment::Zero { date: (year, month, day), nanos } => {
            append_framed(b'z', &[&year.to_be_bytes(), &[month, day], &nanos.to_be_bytes()], out);
        }
    }
}

fn append_interval(Interval { months, days, nanos }: Interval, out: &mut Vec<u8>) {
    append_framed(b's', &[&months.to_be_bytes(), &days.to_be_bytes(), &nanos.to_be_bytes()], out);
}

/// Appends a tag, a length and the parts. The length fits in 32 bits, because a cell is far below 4 GiB.
#[inline]
fn append_framed(tag: u8, parts: &[&[u8]], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&(parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_be_bytes());
    for part in parts.iter() {
        out.extend_from_slice(part);
    }
}
