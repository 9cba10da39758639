//! Values and their types, exact conversion and comparison. No I/O, and no engine's name.

mod batch;
pub mod calendar;
mod convert;
mod types;

pub use batch::{BATCH_BYTES, Batch};
pub use convert::{Conversion, Leniency, Refusal};
pub use types::{Affinity, Charset, Column, DateRange, NativeType, TextType, Type};

/// One cell, borrowed from a [`Batch`] or from a driver's buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Integers outside this range travel as `Decimal`.
    Int(i64),
    Float(f32),
    Double(f64),
    /// Plain notation (`-12.50`, never an exponent), or `NaN`, `Infinity`, `-Infinity`.
    Decimal(&'a str),
    /// Also JSON, UUIDs, labels, and whatever has only its engine's text form.
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Days since 1970-01-01. `MIN` and `MAX` are the infinities.
    Date(i32),
    /// Nanoseconds since midnight, or a signed span of them.
    Time(i64),
    /// A wall clock, in microseconds since 1970-01-01 00:00. `MIN` and `MAX` are the infinities.
    DateTime(i64),
    /// An instant, in microseconds since the Unix epoch. `MIN` and `MAX` are the infinities.
    Instant(i64),
    /// A date or timestamp that is in no calendar, such as `0000-00-00` or `2020-00-15 10:00:00`.
    ZeroDate(&'a str),
    /// A cell in its engine's own encoding. Only a verbatim column carries these.
    Wire(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    /// Appends the value's plain text, which [`Value::parse`] reads back: the shortest digits that give the same
    /// float, ISO dates with a space, `+00:00` after an instant, `0x` and hex for bytes, nothing for NULL.
    pub fn write_text(self, _out: &mut String) {
        todo!()
    }

    pub fn to_text(self) -> String {
        let mut text = String::new();
        self.write_text(&mut text);
        text
    }

    /// Reads `text` as the variant that carries values of `ty`, without checking the type's limits.
    /// Understands PostgreSQL's output too (`t`, `infinity`, ` BC`, offsets such as `+05:30`).
    pub fn parse(_text: &'a str, _ty: &Type, _scratch: &'a mut String) -> Result<Value<'a>, String> {
        todo!()
    }
}
