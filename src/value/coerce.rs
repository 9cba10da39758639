//! The changes that `coerce` allows, made before the exact conversion. That still refuses what does not fit.

use super::calendar::MICROS_PER_DAY;
use super::locale::{Locale, from_milliseconds};
use super::{Batch, Column, Type, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CoercionRules {
    /// Convert dates by local time or from milliseconds, and drop the part of a timestamp that the column lacks.
    pub dates: bool,
    /// Write NULL for a zero date, even where the column could hold it.
    pub zero_dates: bool,
    /// Write NULL for empty text in a column of numbers.
    pub empty: bool,
    /// Cut a fraction off for an integer column.
    pub fractions: bool,
    /// Any number but zero is true.
    pub booleans: bool,
    /// Fit the padding of `CHAR(n)` and `BINARY(n)`.
    pub padding: bool,
    /// Text that looks like hex is text, also for a binary column.
    pub hex_text: bool,
    /// Empty text is a NULL collection. Inside a collection's JSON, dates and numbers are numbers, and bytes are Base64.
    pub collections: bool,
}

/// What a server does by itself with the values that an application sends.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerHabits {
    /// NULL in an automatically numbered column stands for the next number.
    pub null_generates_id: bool,
    pub zero_generates_id: bool,
    /// Digits of a second that the column lacks are cut off, and not rounded.
    pub truncates_seconds: bool,
}

#[derive(Clone, Debug)]
pub struct Coercion {
    rules: CoercionRules,
    locale: Locale,
    /// The columns to look at, each with its destination's type.
    targets: Vec<(usize, Type)>,
    /// This is set if values are to be stored as they would be through a JDBC driver.
    habits: Option<ServerHabits>,
    /// The columns in which NULL stands for the next number.
    numbered: Vec<usize>,
}

impl CoercionRules {
    /// Whether a column has to be decoded although both sides have the same type.
    pub fn must_see(&self, column: &Column) -> bool {
        let (Type::Date(range) | Type::DateTime { range, .. } | Type::Instant { range, .. }) = &column.ty else {
            return false;
        };
        self.zero_dates && range.zero_dates
    }
}

impl Coercion {
    pub fn new(rules: CoercionRules, locale: Locale, to: &[Column], verbatim: &[bool]) -> Self {
        let is_wanted = |at: &usize| rules != CoercionRules::default() && verbatim.get(*at) != Some(&true);
        Self {
            rules,
            locale,
            habits: None,
            numbered: Vec::new(),
            targets: (0..to.len()).filter(is_wanted).map(|at| (at, to[at].ty.clone())).collect(),
        }
    }

    pub fn following(self, habits: Option<ServerHabits>, numbered: Vec<usize>) -> Self {
        Self { habits, numbered, ..self }
    }

    pub fn apply(&self, batch: &mut Batch) {
        for (column, to) in &self.targets {
            for row in 0..batch.len() {
                let value = batch.get(row, *column);
                if let Some(value) = self.scalar(value, to) {
                    batch.set(row, *column, value);
                } else if let Some(text) = self.text(value, to) {
                    batch.set(row, *column, Value::Text(&text));
                } else if let Some(bytes) = self.bytes(value, to) {
                    batch.set(row, *column, Value::Bytes(&bytes));
                }
                if let Some(habits) = self.habits
                    && let Some(value) = self.by_habit(habits, batch.get(row, *column), *column, to)
                {
                    batch.set(row, *column, value);
                }
            }
        }
    }

    #[inline]
    fn by_habit(&self, habits: ServerHabits, value: Value<'_>, column: usize, to: &Type) -> Option<Value<'static>> {
        let cut = |count: i64, finest: u32, digits: &u8| {
            count - count.rem_euclid(10_i64.pow(finest.saturating_sub((*digits).into())))
        };
        match (value, to) {
            (Value::Int(0) | Value::Text("0") | Value::Decimal("0"), _) if habits.zero_generates_id => {
                self.numbered.contains(&column).then_some(Value::Null)
            }
            // DataX passes a float on as its shortest text.
            (Value::Float(float), Type::Double { .. }) => float.to_string().parse().ok().map(Value::Double),
            _ if !habits.truncates_seconds => None,
            (Value::DateTime(i64::MIN | i64::MAX) | Value::Instant(i64::MIN | i64::MAX), _) => None,
            (Value::DateTime(micros), Type::DateTime { digits, .. }) => Some(Value::DateTime(cut(micros, 6, digits))),
            (Value::Instant(micros), Type::Instant { digits, .. }) => Some(Value::Instant(cut(micros, 6, digits))),
            (Value::Time(nanos), Type::Time { digits, .. }) => {
                Some(Value::Time(cut(nanos.abs(), 9, digits) * nanos.signum()))
            }
            (Value::Text(text), Type::Time { digits, min, max }) => {
                let exact = Type::Time { digits: 9, min: *min, max: *max };
                let Ok(Value::Time(nanos)) = Value::parse(text, &exact, &mut String::new()) else { return None };
                Some(Value::Time(cut(nanos.abs(), 9, digits) * nanos.signum()))
            }
            _ => None,
        }
    }

    #[inline]
    fn scalar(&self, value: Value<'_>, to: &Type) -> Option<Value<'static>> {
        let rules = &self.rules;
        match (value, to) {
            (Value::Null, _)
            | (Value::DateTime(_), Type::DateTime { .. })
            | (Value::Instant(_), Type::Instant { .. })
            | (Value::Date(_), Type::Date(_))
            | (Value::Time(_), Type::Time { .. }) => None,
            (Value::ZeroDate(text), _) => (rules.zero_dates && text.starts_with("0000-00-00")).then_some(Value::Null),
            (Value::Text(""), Type::Int { .. } | Type::Float { .. } | Type::Double { .. })
            | (Value::Text(""), Type::Decimal { .. } | Type::Year) => rules.empty.then_some(Value::Null),
            (Value::Text(""), Type::Json) => rules.collections.then_some(Value::Null),
            (Value::Int(int), Type::Bool | Type::Bits(1)) => rules.booleans.then_some(Value::Bool(int != 0)),
            (Value::Time(nanos), Type::Int { .. }) => rules.dates.then_some(Value::Int(nanos)),
            (Value::Int(nanos), Type::Time { .. }) => rules.dates.then_some(Value::Time(nanos)),
            (Value::Date(_) | Value::DateTime(_) | Value::Instant(_), Type::Int { .. }) if rules.dates => {
                self.locale.milliseconds(value).map(Value::Int)
            }
            (_, Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. } | Type::Time { .. }) if rules.dates => {
                self.moment(value, to)
            }
            _ => None,
        }
    }

    fn moment(&self, value: Value<'_>, to: &Type) -> Option<Value<'static>> {
        let is_read_instant = matches!(value, Value::Instant(_));
        let value = match value {
            Value::Int(milliseconds) => from_milliseconds(milliseconds).ok()?,
            // The exact conversion reads more of a time than a date pattern can.
            Value::Text(text)
                if matches!(to, Type::Time { .. }) && Value::parse(text, to, &mut String::new()).is_ok() =>
            {
                return None;
            }
            Value::Text(text) => self.locale.read(text).ok()?,
            other => other,
        };
        let wall_clock =
            if is_read_instant { self.locale.wall_clock(value)? } else { self.locale.wall_clock_in_own_zone(value)? };
        Some(match to {
            Type::Instant { .. } => Value::Instant(self.locale.instant(value)?),
            Type::Date(_) => Value::Date(wall_clock.div_euclid(MICROS_PER_DAY).try_into().ok()?),
            Type::Time { .. } => Value::Time(wall_clock.rem_euclid(MICROS_PER_DAY) * 1000),
            _ => Value::DateTime(wall_clock),
        })
    }

    #[inline]
    fn text(&self, value: Value<'_>, to: &Type) -> Option<String> {
        match (value, to) {
            (Value::Text(text), Type::Text(limits)) => {
                let trims = self.rules.padding && limits.padded && text.ends_with(' ');
                if trims { Some(text.trim_end_matches(' ').to_owned()) } else { None }
            }
            (_, Type::Text(_)) if self.rules.dates => self.locale.write(value),
            (Value::Decimal(_) | Value::Float(_) | Value::Double(_) | Value::Text(_), Type::Int { .. })
                if self.rules.fractions =>
            {
                super::transform::whole_part(&value.to_text()).ok()
            }
            _ => None,
        }
    }

    #[inline]
    fn bytes(&self, value: Value<'_>, to: &Type) -> Option<Vec<u8>> {
        let Type::Bytes { max_len, fixed } = to else { return None };
        let length = match max_len {
            Some(length) if *fixed && self.rules.padding => usize::try_from(*length).ok(),
            _ => None,
        };
        let mut bytes = match value {
            Value::Text(text) if self.rules.hex_text => text.as_bytes().to_vec(),
            Value::Bytes(bytes) if length > Some(bytes.len()) => bytes.to_vec(),
            _ => return None,
        };
        bytes.resize(bytes.len().max(length.unwrap_or(0)), 0);
        Some(bytes)
    }
}
