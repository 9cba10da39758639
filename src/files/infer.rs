//! The type of a text file's column, from all of its values. A type is chosen only if it holds every one exactly.

use std::fmt;
use std::sync::Arc;

use crate::value::{Column, DateRange, Spelling, Type, Value};

const DATE: Type = Type::Date(DateRange::ANY);
const DATETIME: Type = Type::DateTime { digits: 6, range: DateRange::ANY };
const INSTANT: Type = Type::Instant { digits: 6, range: DateRange::ANY };
/// The usual steps, and the most that every server can declare.
const PRECISIONS: [usize; 3] = [18, 38, 65];
/// A double gives back any number with this many digits.
const DOUBLE_DIGITS: usize = 15;

#[derive(Clone, Copy, Default, PartialEq)]
enum Class {
    #[default]
    Unknown,
    Bool,
    Number,
    Date,
    DateTime,
    Instant,
    Json,
    Text,
}

#[derive(Clone, Default)]
pub struct TypeInference {
    class: Class,
    whole_digits: usize,
    /// The most digits after the point.
    scale: Option<usize>,
    exceeds_bigint: bool,
    exceeds_double: bool,
    has_exponent: bool,
    respelled: bool,
    scratch: String,
    spelling: Option<Arc<Spelling>>,
    /// The class of the values if they are read by the date formats. It wins, since `20260131` is a number too.
    formatted: Class,
}

/// The first value that made a column text, and that a query may trip over.
#[derive(Clone, Debug)]
pub struct TextCause {
    pub column: String,
    pub value: String,
    /// The file and the line.
    pub origin: String,
}

impl fmt::Display for TextCause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, value, origin } = self;
        write!(out, "{origin}: column {column} is text because it holds {}", Value::Text(value).excerpt())?;
        let ty = if value.contains('/') || value.matches(['.', '-']).count() > 1 { DATE } else { Type::DOUBLE };
        match Spelling::advice(value, &ty) {
            Some(advice) => write!(out, "; {advice}"),
            None => write!(out, "; use CAST or TRY_CAST, or read_csv(…, null => …) if that value means NULL"),
        }
    }
}

pub fn looks_like_a_value(text: &str) -> bool {
    let mut inference = TypeInference::default();
    inference.observe(text);
    inference.class != Class::Text || text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Class {
    fn merged(self, other: Option<Self>) -> Self {
        other.filter(|other| self == Self::Unknown || self == *other).unwrap_or(Self::Text)
    }
}

impl TypeInference {
    pub fn new(spelling: Option<Arc<Spelling>>) -> Self {
        Self { spelling, ..Self::default() }
    }

    pub fn is_text(&self) -> bool {
        self.class() == Class::Text
    }

    fn class(&self) -> Class {
        if matches!(self.formatted, Class::Unknown | Class::Text) { self.class } else { self.formatted }
    }

    fn observe_formatted(&mut self, text: &str) {
        let Some(spelling) = self.spelling.as_ref().filter(|_| self.formatted != Class::Text) else { return };
        let class = spelling.moment(text).and_then(|standard| Self::default().moment(&standard));
        self.formatted = self.formatted.merged(class);
    }

    pub fn observe(&mut self, text: &str) {
        self.observe_formatted(text);
        if self.class == Class::Text {
            return;
        }
        let class = if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            self.respelled |= !matches!(text, "true" | "false");
            Some(Class::Bool)
        } else if let Some(spelling) = self.spelling.as_ref().filter(|spelling| spelling.has_number_marks()) {
            let standard = spelling.number(text);
            self.respelled |= standard.as_deref().is_some_and(|standard| standard != text);
            standard.and_then(|standard| self.number(&standard)).or_else(|| self.moment(text))
        } else {
            self.number(text).or_else(|| self.moment(text))
        };
        self.merge(class);
    }

    /// A string is never a number, but JSON has no other way to write a date.
    pub fn observe_json(&mut self, json: &str, content: &str) {
        match json.as_bytes().first() {
            Some(b'n') => {}
            Some(b'{' | b'[') => self.merge(Some(Class::Json)),
            Some(b'"') => {
                self.observe_formatted(content);
                let class = self.moment(content);
                self.merge(class);
            }
            _ => self.observe(json),
        }
    }

    fn merge(&mut self, class: Option<Class>) {
        self.class = self.class.merged(class);
    }

    /// `007` and `+1` are codes, and not numbers.
    fn number(&mut self, text: &str) -> Option<Class> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) =
            unsigned.split_at(unsigned.bytes().position(|byte| byte | 32 == b'e').unwrap_or(unsigned.len()));
        let (whole, fraction) = match mantissa.split_once('.') {
            Some((whole, fraction)) => (whole, Some(fraction)),
            None => (mantissa, None),
        };
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !is_digits(whole) || !fraction.is_none_or(is_digits) || (whole.len() > 1 && whole.starts_with('0')) {
            return None;
        }
        let scale = fraction.map_or(0, str::len);
        let significant = mantissa.trim_matches(['0', '.']);
        if !exponent.is_empty() {
            // `12E3` is a code too.
            let is_scientific = whole.len() == 1 || fraction.is_some();
            let double = text.parse::<f64>().ok()?;
            if !is_scientific || !(double.is_normal() || significant.is_empty()) {
                return None;
            }
            self.has_exponent = true;
        }
        if significant.len() > DOUBLE_DIGITS && !self.exceeds_double {
            let shortest = format!("{:e}", unsigned.parse::<f64>().ok()?);
            let digits = |text: &str| {
                text.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit).collect::<Vec<_>>()
            };
            self.exceeds_double = digits(&shortest) != digits(significant);
        }
        self.exceeds_double |= mantissa.len() > f64::MAX_10_EXP as usize;
        self.exceeds_bigint |= whole.len() > 18 && text.parse::<i64>().is_err();
        self.respelled |=
            self.scale.is_some_and(|other| other != scale) || (significant.is_empty() && text.starts_with('-'));
        self.whole_digits = self.whole_digits.max(whole.len());
        self.scale = self.scale.max(Some(scale));
        Some(Class::Number)
    }

    fn moment(&mut self, text: &str) -> Option<Class> {
        let [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', time @ ..] = text.as_bytes() else { return None };
        let (class, ty) = match time {
            [] => (Class::Date, DATE),
            [.., b'0'..=b'9'] if !time.contains(&b'+') && !time.contains(&b'-') => (Class::DateTime, DATETIME),
            [.., b'0'..=b'9' | b'Z'] => (Class::Instant, INSTANT),
            _ => return None,
        };
        let mut unused = String::new();
        let value = Value::parse(text, &ty, &mut unused).ok().filter(|value| !matches!(value, Value::ZeroDate(_)))?;
        self.scratch.clear();
        value.write_text(&mut self.scratch);
        self.respelled |= self.scratch != text;
        Some(class)
    }

    pub fn column(&self, name: &str) -> Column {
        let scale = self.scale.unwrap_or(0);
        let precision = PRECISIONS.into_iter().find(|precision| self.whole_digits + scale <= *precision);
        let ty = match (self.class(), precision) {
            (Class::Number, _) if self.has_exponent && self.exceeds_double => Type::TEXT,
            (Class::Number, _) if self.has_exponent => Type::DOUBLE,
            (Class::Number, _) if scale == 0 && !self.exceeds_bigint => Type::BIGINT,
            (Class::Number, Some(precision)) => {
                Type::Decimal { precision: Some(precision as u16), scale: Some(scale as i16), non_finite: false }
            }
            (Class::Bool, _) => Type::Bool,
            (Class::Date, _) => DATE,
            (Class::DateTime, _) => DATETIME,
            (Class::Instant, _) => INSTANT,
            (Class::Json, _) => Type::Json,
            (Class::Number | Class::Text | Class::Unknown, _) => Type::TEXT,
        };
        let respelled = (self.respelled || self.has_exponent || self.class() != self.class) && ty != Type::TEXT;
        let spelling = if ty == Type::TEXT { self.spelling.clone() } else { None };
        Column { respelled, spelling, ..Column::new(name, ty) }
    }
}
