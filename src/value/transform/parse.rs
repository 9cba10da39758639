//! Reads a list of steps, such as `substr(2, 0, 3), drop_if(1, ">", "9")`. Arguments are spelled as in JSON.

use std::sync::LazyLock;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use regex::Regex;
use serde_json::Value as Json;

use super::filter::Filter;
use super::steps::Change;
use super::{Picked, Step};
use crate::value::locale::{Locale, ZoneOffsets};

const MAX_PADDED_LENGTH: usize = 1 << 24;

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub(super) steps: Vec<Step>,
    zone: Option<TimeZone>,
    patterns: Vec<String>,
    /// The zone of the source's session, if instants are to be shown in it.
    pub session_zone: Option<ZoneOffsets>,
}

struct Arguments(std::vec::IntoIter<Json>);

impl Recipe {
    pub fn parse(mut text: &str) -> Result<Self, String> {
        static CALL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^\s*([a-z_0-9]+)\(((?:"(?:[^"\\]|\\.)*"|[^")])*)\)\s*(?:,|$)"#).expect("a valid pattern")
        });
        let mut recipe = Self::default();
        while !text.trim().is_empty() {
            let call =
                CALL.captures(text).ok_or_else(|| format!("expected name(arguments) at '{:.40}'", text.trim()))?;
            let (whole, [name, arguments]) = call.extract();
            let arguments = serde_json::from_str::<Vec<Json>>(&format!("[{arguments}]"))
                .map_err(|_| "its arguments are whole numbers, and text in double quotes".to_owned());
            arguments
                .and_then(|all| recipe.add(name, Arguments(all.into_iter())))
                .map_err(|why| format!("{name}: {why}"))?;
            text = &text[whole.len()..];
        }
        Ok(recipe)
    }

    pub fn locale(&self, zone: &TimeZone) -> Locale {
        Locale {
            zone: self.zone.as_ref().unwrap_or(zone).clone(),
            session_zone: self.session_zone.clone(),
            patterns: self.patterns.clone(),
        }
    }

    pub fn has_zone(&self) -> bool {
        self.zone.is_some()
    }

    fn add(&mut self, name: &str, mut args: Arguments) -> Result<(), String> {
        match name {
            "time_zone" => {
                let name = args.text()?;
                let zone = DateTimeParser::new().parse_time_zone(&name);
                self.zone = Some(zone.map_err(|_| format!("'{name}' is not a time zone"))?);
            }
            "date_patterns" => self.patterns = args.all(Arguments::text)?,
            "pick" => self.steps.push(Step::Pick(args.all(Arguments::picked)?)),
            "rename" => self.steps.push(Step::Rename(args.all(Arguments::text)?)),
            "format_dates" => self.steps.push(Step::FormatDates(args.text()?)),
            "drop_if" => self.steps.push(Step::DropIf(args.column()?, Filter::new(&args.text()?, &args.text()?)?)),
            "text" => self.steps.push(Step::Text { base64: args.choice("base64", "utf8")? }),
            "join" => {
                let delimiter = args.text()?;
                let null = args.text()?;
                let exact = args.choice("exact", "loose")?;
                self.steps.push(Step::Join { delimiter, null, exact });
            }
            _ => self.steps.push(Step::Change(args.column()?, change(name, &mut args)?)),
        }
        if args.is_done() { Ok(()) } else { Err("it has too many arguments".to_owned()) }
    }
}

fn change(name: &str, args: &mut Arguments) -> Result<Change, String> {
    Ok(match name {
        "integer" => Change::Integer,
        "decimal" => Change::Decimal,
        "boolean" => Change::Boolean,
        "bytes" => Change::Bytes,
        "date" if args.is_done() => Change::Date(None),
        "date" => Change::Date(Some(args.text()?)),
        "substr" => Change::Substring { start: args.number()?, length: args.number()? },
        "replace" => Change::Replace { start: args.number()?, length: args.number()?, with: args.text()? },
        "pad" => {
            let left = args.choice("l", "r")?;
            let length = args.number()?;
            let padding = args.text()?;
            if padding.is_empty() || length > MAX_PADDED_LENGTH {
                return Err(format!(
                    "the padding text must not be empty, and the length must be at most {MAX_PADDED_LENGTH}"
                ));
            }
            Change::Pad { left, length, padding }
        }
        "digest" => Change::Digest { md5: args.choice("md5", "sha1")?, upper: args.choice("upper", "lower")? },
        _ => return Err("there is no such step".to_owned()),
    })
}

impl Arguments {
    fn is_done(&self) -> bool {
        self.0.len() == 0
    }

    fn text(&mut self) -> Result<String, String> {
        match self.0.next() {
            Some(Json::String(text)) => Ok(text),
            _ => Err("expected text in double quotes".to_owned()),
        }
    }

    fn number(&mut self) -> Result<usize, String> {
        let number = self.0.next().and_then(|number| number.as_u64()).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| "expected a whole number that is not negative".to_owned())
    }

    fn column(&mut self) -> Result<usize, String> {
        self.number()
            .ok()
            .and_then(|at| at.checked_sub(1))
            .ok_or_else(|| "expected a column's number, from 1".to_owned())
    }

    fn picked(&mut self) -> Result<Picked, String> {
        match self.0.as_slice().first() {
            Some(Json::String(_)) => self.text().map(Picked::Constant),
            _ => self.column().map(Picked::Column),
        }
    }

    /// Reads one of two words, and returns whether it is the first.
    fn choice(&mut self, first: &str, second: &str) -> Result<bool, String> {
        match self.text().map(|word| word.to_ascii_lowercase()) {
            Ok(word) if word == first => Ok(true),
            Ok(word) if word == second => Ok(false),
            _ => Err(format!("expected \"{first}\" or \"{second}\"")),
        }
    }

    /// Reads all the remaining arguments, of which there must be at least one.
    fn all<T>(&mut self, one: fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        (0..self.0.len().max(1)).map(|_| one(self)).collect()
    }
}
