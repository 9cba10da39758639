//! The arguments of one call, and its result.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::query::functions::{Notify, Zone};
use crate::value::calendar::MICROS_PER_DAY;
use crate::value::{Batch, Value};

pub struct Call<'a> {
    pub(super) rows: &'a Batch,
    pub(super) row: usize,
    /// The number of arguments.
    pub len: usize,
    pub zone: &'a Zone,
    pub notify: &'a Notify,
}

impl<'a> Call<'a> {
    /// An argument that was left out is NULL.
    pub fn value(&self, at: usize) -> Value<'a> {
        if at < self.len { self.rows.get(self.row, at) } else { Value::Null }
    }

    pub fn optional_text(&self, at: usize) -> Option<Cow<'a, str>> {
        (!self.value(at).is_null()).then(|| self.text(at))
    }

    /// Any value as MySQL would turn it into text.
    pub fn text(&self, at: usize) -> Cow<'a, str> {
        match self.value(at) {
            Value::Text(text) | Value::Decimal(text) => text.into(),
            Value::Bool(truth) => if truth { "1" } else { "0" }.into(),
            Value::Instant(micros) => Value::DateTime(self.zone.wall_clock(micros).unwrap_or(micros)).to_text().into(),
            other => other.to_text().into(),
        }
    }

    pub fn bytes(&self, at: usize) -> Cow<'a, [u8]> {
        match (self.value(at), self.text_unless_bytes(at)) {
            (Value::Bytes(bytes), _) => bytes.into(),
            (_, Cow::Borrowed(text)) => text.as_bytes().into(),
            (_, Cow::Owned(text)) => text.into_bytes().into(),
        }
    }

    fn text_unless_bytes(&self, at: usize) -> Cow<'a, str> {
        if matches!(self.value(at), Value::Bytes(_)) { "".into() } else { self.text(at) }
    }

    pub fn optional_integer(&self, at: usize) -> Option<i64> {
        if let Value::Int(integer) = self.value(at) { Some(integer) } else { None }
    }

    pub fn integer(&self, at: usize) -> i64 {
        self.optional_integer(at).unwrap_or(0)
    }

    /// The wall clock of a `moment` argument, in microseconds since 1970.
    pub fn micros(&self, at: usize) -> i64 {
        if let Value::DateTime(micros) = self.value(at) { micros } else { 0 }
    }

    /// The day of a `moment` argument, counted from 1970.
    pub fn days(&self, at: usize) -> i64 {
        self.micros(at).div_euclid(MICROS_PER_DAY)
    }

    /// The error for an argument that the function cannot use.
    pub fn refuse(&self, at: usize, why: impl std::fmt::Display) -> Error {
        Error::failed(format_args!("{} {why}", self.value(at).excerpt()))
    }
}

pub enum Cell {
    Scalar(Value<'static>),
    Text(String),
    Bytes(Vec<u8>),
}

pub const NULL: Cell = Cell::Scalar(Value::Null);

impl Cell {
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Scalar(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }

    pub fn date(days: i64) -> Result<Self> {
        Ok(Value::Date(days.try_into().map_err(|_| Error::failed("overflow in a date"))?).into())
    }
}

macro_rules! cell_from {
    ($($ty:ty: $convert:expr;)*) => {$(
        impl From<$ty> for Cell {
            fn from(value: $ty) -> Self {
                $convert(value)
            }
        }
    )*};
}

cell_from! {
    Value<'static>: Cell::Scalar;
    String: Cell::Text;
    Vec<u8>: Cell::Bytes;
    &str: |text: &str| Cell::Text(text.to_owned());
    Cow<'_, str>: |text: Cow<'_, str>| Cell::Text(text.into_owned());
    bool: |truth| Cell::Scalar(Value::Bool(truth));
    i64: |integer| Cell::Scalar(Value::Int(integer));
    usize: |count| Cell::Scalar(Value::Int(count as i64));
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(NULL, Into::into)
    }
}
