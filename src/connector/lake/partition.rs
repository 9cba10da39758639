//! Hive-style partitions: a folder such as `trx_time_month=2026-01` for each period or value of one column.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::cells::Storage;
use super::filter::Bounds;
use crate::error::{Error, Result};
use crate::value::{Column, Type, Value};

/// The folder for NULL, and for any value that has no name of its own. It is read whatever the condition is.
const DEFAULT: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const MAX_LABEL_BYTES: usize = 128;
const MICROS_PER_DAY: i64 = 86_400_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partitioning {
    pub column: String,
    pub by: Grain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grain {
    Year,
    Month,
    Day,
    Value,
}

impl Grain {
    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Value => "value",
        }
    }

    /// How much of a date's text names its period.
    fn length(self) -> usize {
        match self {
            Self::Year => 4,
            Self::Month => 7,
            Self::Day | Self::Value => 10,
        }
    }
}

impl Partitioning {
    pub fn check(&self, column: &Column) -> Result<()> {
        let storage = Storage::of(column);
        let is_text_of_sqlite = matches!(column.ty, Type::Dynamic(_)) && storage == Storage::Text;
        let needs = match (self.by, storage) {
            (Grain::Value, Storage::Bool | Storage::Int | Storage::Text | Storage::Date) => return Ok(()),
            (Grain::Value, _) => "text, an integer, a boolean or a date",
            (_, Storage::Date | Storage::DateTime | Storage::Instant) => return Ok(()),
            _ if is_text_of_sqlite => return Ok(()),
            _ => "a date or a timestamp",
        };
        Err(Error::failed(format_args!("cannot partition by {self}: the column must be {needs}")))
    }

    pub fn clause(&self) -> String {
        let column = super::DIALECT.quote_name(&self.column);
        if self.by == Grain::Value {
            format!("PARTITION BY {column}")
        } else {
            format!("PARTITION BY {}({column})", self.by.name())
        }
    }

    /// The folder's name is not the column's, because the files have that column too, and some readers refuse both.
    pub fn folder(&self, label: &str) -> String {
        format!("{}_{}={label}", utf8_percent_encode(&self.column, ESCAPED), self.by.name())
    }

    /// An instant belongs to its day in UTC.
    pub fn label(&self, value: Value<'_>, storage: Storage) -> String {
        let of_days = |days: i64| {
            let date = TimeZone::UTC.to_datetime(Timestamp::from_second(days.checked_mul(86_400)?).ok()?).date();
            (date.year() > 0).then(|| date.to_string()[..self.by.length()].to_owned())
        };
        let label = match (value, self.by, storage) {
            (Value::Date(days), ..) => of_days(days.into()),
            (Value::DateTime(micros) | Value::Instant(micros), ..) => of_days(micros.div_euclid(MICROS_PER_DAY)),
            (Value::Int(_), Grain::Value, Storage::Int) | (Value::Bool(_), Grain::Value, _) => Some(value.to_text()),
            (Value::Text(text), Grain::Value, Storage::Text) => Some(utf8_percent_encode(text, ESCAPED).to_string()),
            (Value::Text(text), _, Storage::Text) => {
                let is_date = |start: &&str| start.parse::<Date>().is_ok_and(|date| date.to_string() == *start);
                text.get(..10).filter(is_date).map(|start| start[..self.by.length()].to_owned())
            }
            _ => None,
        };
        label.filter(|label| (1..=MAX_LABEL_BYTES).contains(&label.len())).unwrap_or_else(|| DEFAULT.to_owned())
    }

    /// Returns `None` if the folder may hold any value.
    pub fn bounds(&self, folder: &str, storage: Storage) -> Option<Bounds> {
        let label = folder.strip_prefix(&self.folder("")).filter(|label| *label != DEFAULT)?;
        let only = |value| Some(Bounds::of(value, value));
        match (self.by, storage) {
            (Grain::Value, Storage::Bool) => return only(Value::Bool(label.parse().ok()?)),
            (Grain::Value, Storage::Int) => return only(Value::Int(label.parse().ok()?)),
            (Grain::Value, Storage::Text) => return only(Value::Text(&percent_decode_str(label).decode_utf8().ok()?)),
            (_, Storage::Text) => {
                return Some(Bounds::of(Value::Text(label), Value::Text(&format!("{label}{}", char::MAX))));
            }
            _ => {}
        }
        let first: Date = format!("{label}-01-01").get(..10)?.parse().ok()?;
        let span = match self.by {
            Grain::Year => 1.year(),
            Grain::Month => 1.month(),
            Grain::Day | Grain::Value => 1.day(),
        };
        let micros = |date: Date| Some(TimeZone::UTC.to_timestamp(date.to_datetime(Time::MIN)).ok()?.as_microsecond());
        let value = |micros: i64| match storage {
            Storage::Date => Value::Date(micros.div_euclid(MICROS_PER_DAY) as i32),
            Storage::Instant => Value::Instant(micros),
            _ => Value::DateTime(micros),
        };
        Some(Bounds::of(value(micros(first)?), value(micros(first.checked_add(span).ok()?)? - 1)))
    }
}

impl std::fmt::Display for Partitioning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.by == Grain::Value {
            f.write_str(&self.column)
        } else {
            write!(f, "{}({})", self.by.name(), self.column)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::order::compare;
    use super::*;

    #[test]
    fn a_value_is_within_the_bounds_of_its_folder() {
        let last_of_february = 1_709_251_199_999_999;
        for (by, storage, value, label) in [
            (Grain::Month, Storage::DateTime, Value::DateTime(last_of_february), "2024-02"),
            (Grain::Day, Storage::Instant, Value::Instant(-1), "1969-12-31"),
            (Grain::Year, Storage::Date, Value::Date(364), "1970"),
            (Grain::Month, Storage::Text, Value::Text("2024-02-29T10:00"), "2024-02"),
            (Grain::Value, Storage::Text, Value::Text("a/é"), "a%2F%C3%A9"),
            (Grain::Value, Storage::Int, Value::Int(-7), "-7"),
            (Grain::Value, Storage::Text, Value::Int(7), DEFAULT),
            (Grain::Day, Storage::Date, Value::ZeroDate("0000-00-00"), DEFAULT),
            (Grain::Day, Storage::DateTime, Value::DateTime(i64::MAX), DEFAULT),
        ] {
            let partitioning = Partitioning { column: "at".to_owned(), by };
            assert_eq!(partitioning.label(value, storage), label);
            let bounds = partitioning.bounds(&partitioning.folder(label), storage);
            assert_eq!(bounds.is_none(), label == DEFAULT);
            assert!(
                bounds.is_none_or(|it| compare(it.least(), value).is_le() && compare(value, it.greatest()).is_le())
            );
        }
    }
}
