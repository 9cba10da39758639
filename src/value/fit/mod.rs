//! Fits one value into one column type, exactly or not at all.

mod arrays;
mod dynamic;
mod moments;
mod numbers;
mod strings;

use std::sync::Arc;

pub use arrays::ArrayBuilder;
pub use moments::moment_to_value;
pub use numbers::{Rounding, whole_number};
pub use strings::write_uuid;

use super::{Affinity, ArrayType, Column, JsonStore, Leniency, Reason, Spelling, Type, Value, json};

/// What a value becomes. The last four have their content in the [`Scratch`].
#[derive(Clone, Copy, Debug)]
pub enum Fit {
    Same,
    Scalar(Value<'static>),
    Decimal,
    Text,
    ZeroDate,
    Bytes,
}

/// Buffers that are used again for every cell.
#[derive(Clone, Debug, Default)]
pub struct Scratch {
    text: String,
    bytes: Vec<u8>,
    /// This one holds intermediate results.
    work: String,
}

type FitResult = Result<Fit, Reason>;

/// All that is decided once for a pair of columns.
#[derive(Clone, Debug)]
pub struct Converter {
    to: Type,
    /// What a `Dynamic` destination's declaration suggests.
    declared: Option<Type>,
    source: Source,
    /// A JSON string stands for its content, because the destination is not a place for JSON text.
    unquotes: bool,
    /// This is `Text` if the destination keeps whatever JSON the source can hold.
    json: JsonStore,
    /// The source's type, if it holds arrays.
    source_array: Option<Arc<ArrayType>>,
    /// This is set if the destination holds arrays and the source may hold JSON.
    array_builder: Option<Box<ArrayBuilder>>,
    leniency: Leniency,
    spelling: Option<Arc<Spelling>>,
}

/// What a `Text` from the source column means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    /// The text may spell a value of any type, with bytes in hex.
    File,
    /// The text may spell a value of any type.
    Text,
    /// As `Text`, and a `Wire` is text that is not UTF-8.
    Dynamic,
    Json,
    Uuid,
    Interval,
    Label,
    Other,
}

impl Fit {
    #[inline]
    pub fn value<'a>(self, original: Value<'a>, scratch: &'a Scratch) -> Value<'a> {
        match self {
            Fit::Same => original,
            Fit::Scalar(value) => value,
            Fit::Decimal => Value::Decimal(&scratch.text),
            Fit::Text => Value::Text(&scratch.text),
            Fit::ZeroDate => Value::ZeroDate(&scratch.text),
            Fit::Bytes => Value::Bytes(&scratch.bytes),
        }
    }
}

impl Scratch {
    fn text_of(&mut self, value: Value<'_>) -> Fit {
        self.text.clear();
        value.write_text(&mut self.text);
        Fit::Text
    }
}

impl Converter {
    pub fn new(from: &Column, to: &Column, leniency: Leniency) -> Self {
        let source = match from.ty {
            Type::Text(_) if from.native.is_none() => Source::File,
            Type::Text(_) => Source::Text,
            Type::Dynamic(_) => Source::Dynamic,
            Type::Json => Source::Json,
            Type::Uuid => Source::Uuid,
            Type::Interval { .. } => Source::Interval,
            Type::Enum(_) | Type::Set(_) => Source::Label,
            _ => Source::Other,
        };
        let holds_json =
            matches!(to.ty, Type::Json | Type::Text(_) | Type::Bytes { .. } | Type::Other | Type::Dynamic(_));
        let unquotes = source == Source::Json && !holds_json;
        let json = if from.json >= to.json { JsonStore::Text } else { to.json };
        let source_array = from.array_type().cloned();
        let array_builder = match (to.array_type(), source) {
            (Some(array), Source::Json | Source::File) => Some(Box::new(ArrayBuilder::new(array, leniency))),
            _ => None,
        };
        let declared = to.declared.clone();
        let spelling = from.spelling.clone();
        Self { json, to: to.ty.clone(), declared, source, unquotes, source_array, array_builder, leniency, spelling }
    }

    /// The value must not be NULL.
    #[inline]
    pub fn fit(&self, value: Value<'_>, scratch: &mut Scratch) -> FitResult {
        match (value, &self.to) {
            (Value::Int(int), Type::Int { min, max }) if (*min..=*max).contains(&int.into()) => Ok(Fit::Same),
            (Value::Text(text), Type::Text(limits)) => strings::check_text(text, limits).map(|()| Fit::Same),
            (Value::Wire(_), Type::Dynamic(_)) if self.source == Source::Dynamic => Ok(Fit::Same),
            (Value::Wire(bytes), _) if self.source == Source::Dynamic => self.fit_derived(Value::Bytes(bytes), scratch),
            (Value::Wire(_), _) => Err("it is in the source server's own encoding, which xdb cannot convert".into()),
            (Value::Text(text), _) if let Some(spelling) = &self.spelling => {
                match spelling.standardize(text, self.intended_type())? {
                    Some(standard) => self.fit_derived(Value::Text(&standard), scratch),
                    None => self.dispatch(value, scratch),
                }
            }
            (Value::Text(text), _) if self.unquotes => match json::unquote(text) {
                Some(content) => self.fit_derived(Value::Text(&content), scratch),
                None => self.dispatch(value, scratch),
            },
            _ => self.dispatch(value, scratch),
        }
    }

    fn intended_type(&self) -> &Type {
        match &self.to {
            Type::Dynamic(Affinity::Integer | Affinity::Real) if self.declared.is_none() => &Type::DOUBLE,
            ty => self.declared.as_ref().unwrap_or(ty),
        }
    }

    /// The options that would read a file's value which was refused.
    pub fn advice(&self, value: Value<'_>) -> Option<&'static str> {
        match value {
            Value::Text(text)
                if self.source == Source::File
                    && !self.spelling.as_ref().is_some_and(|it| it.covers(self.intended_type())) =>
            {
                Spelling::advice(text, self.intended_type())
            }
            _ => None,
        }
    }

    /// Fits text or bytes that were derived from the cell. They differ from it, so the result is never `Fit::Same`.
    fn fit_derived(&self, value: Value<'_>, scratch: &mut Scratch) -> FitResult {
        Ok(match (self.dispatch(value, scratch)?, value) {
            (Fit::Same, Value::Bytes(bytes)) => {
                bytes.clone_into(&mut scratch.bytes);
                Fit::Bytes
            }
            (Fit::Same, _) => scratch.text_of(value),
            (fit, _) => fit,
        })
    }

    fn rounding(&self) -> Rounding {
        if self.leniency.round { Rounding::Allowed } else { Rounding::Refused }
    }

    fn dispatch(&self, value: Value<'_>, scratch: &mut Scratch) -> FitResult {
        let rounding = self.rounding();
        match &self.to {
            Type::Bool => numbers::bool(value, scratch),
            Type::Int { min, max } => numbers::integer(value, *min, *max, rounding, scratch),
            Type::Year => numbers::year(value, scratch),
            Type::Bits(bits) => numbers::integer(value, 0, (1 << bits.min(&64)) - 1, Rounding::Refused, scratch),
            Type::Float { non_finite, fixed } => numbers::real::<f32>(value, *non_finite, *fixed, rounding, scratch),
            Type::Double { non_finite, fixed } => numbers::real::<f64>(value, *non_finite, *fixed, rounding, scratch),
            Type::Decimal { precision, scale, non_finite } => {
                numbers::decimal(value, *precision, *scale, *non_finite, rounding, scratch)
            }
            Type::Date(range) => self.moment(value, None, range, scratch),
            Type::DateTime { digits, range } | Type::Instant { digits, range } => {
                self.moment(value, Some(*digits), range, scratch)
            }
            Type::Time { digits, min, max } => self.time(value, *digits, *min, *max),
            Type::Interval { digits } => self.interval(value, *digits, scratch),
            Type::Text(limits) => strings::text(value, scratch, |text| strings::check_text(text, limits)),
            Type::Enum(labels) => strings::text(value, scratch, |text| strings::label(text, labels).map(drop)),
            Type::Other => self.other(value, scratch),
            Type::Set(labels) => strings::set(value, labels, scratch),
            Type::Bytes { max_len, fixed } => self.bytes(value, *max_len, *fixed, scratch),
            Type::Json => self.stored_json(value, scratch),
            Type::Uuid => write_uuid(value, &mut scratch.text).map(|()| Fit::Text),
            Type::Dynamic(affinity) => self.dynamic(value, *affinity, scratch),
        }
    }
}
