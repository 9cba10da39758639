//! Values and their types, exact conversion and comparison. It does no I/O, and names no driver.

mod array;
mod batch;
pub mod calendar;
pub mod checksum;
mod coerce;
pub mod compare;
mod convert;
mod digits;
mod fit;
mod interval;
mod json;
mod locale;
mod members;
mod moment;
mod names;
mod packed;
mod spelling;
#[cfg(test)]
mod tests;
mod text;
mod transform;
mod types;

pub use array::{ArrayType, elements as array_elements};
pub use batch::{BATCH_BYTES, Batch};
pub use coerce::{Coercion, CoercionRules, ServerHabits};
pub use convert::{Conversion, Leniency, Refusal};
pub use digits::{FloatDigits, significant, survives_as_float};
pub use interval::Interval;
pub use json::quote as quote_json;
pub use locale::ZoneOffsets;
pub use members::Members;
pub use moment::parse_micros;
pub use names::{find_name, find_unique_name};
pub use spelling::Spelling;
pub use transform::{Recipe, Transform};
pub use types::{Affinity, Charset, Column, DateRange, JsonStore, NativeType, TextType, Type};

/// Why a value was refused, as a clause: "it is not a number".
type Reason = std::borrow::Cow<'static, str>;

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
    /// Text also carries JSON, UUIDs, labels, and whatever has only its server's text form.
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
    /// A cell in its server's own encoding. Only a verbatim column carries these, and a `Dynamic` one for text that
    /// is not valid UTF-8.
    Wire(&'a [u8]),
}

impl Value<'_> {
    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }
}
