//! The conditions of `drop_if`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use regex::Regex;

use super::steps::text_of;
use crate::value::locale::Locale;
use crate::value::{Reason, Value};

#[derive(Clone, Debug)]
pub enum Filter {
    Pattern { pattern: Regex, wanted: bool },
    Comparison { accepted: &'static [Ordering], operand: String },
}

impl Filter {
    pub fn new(operator: &str, operand: &str) -> Result<Self, String> {
        let accepted: &[Ordering] = match operator.to_ascii_lowercase().as_str() {
            operator @ ("like" | "not like") => {
                let pattern = Regex::new(operand).and_then(|_| Regex::new(&format!(r"\A(?:{operand})\z")));
                return Ok(Self::Pattern {
                    pattern: pattern.map_err(|error| error.to_string())?,
                    wanted: operator == "like",
                });
            }
            "<" => &[Less],
            "<=" => &[Less, Equal],
            "=" | "==" => &[Equal],
            "!=" => &[Less, Greater],
            ">=" => &[Equal, Greater],
            ">" => &[Greater],
            _ => return Err(format!("'{operator}' is not one of like, not like, <, <=, =, ==, !=, >=, >")),
        };
        Ok(Self::Comparison { accepted, operand: operand.to_owned() })
    }

    pub fn matches(&self, value: Value<'_>, locale: &Locale) -> Result<bool, Reason> {
        let (accepted, operand) = match self {
            Self::Pattern { wanted, .. } if value.is_null() => return Ok(!wanted),
            Self::Pattern { pattern, wanted } => return Ok(pattern.is_match(&text_of(value, locale)?) == *wanted),
            Self::Comparison { accepted, operand } => (*accepted, operand.as_str()),
        };
        let wants_null = operand.eq_ignore_ascii_case("null");
        let tests_equality = matches!(accepted, [Equal] | [Less, Greater]);
        if value.is_null() || (wants_null && tests_equality && !matches!(value, Value::Text(_))) {
            return Ok(tests_equality && (value.is_null() == wants_null) == (accepted == [Equal]));
        }
        let order = match locale.milliseconds(value).map_or(value, Value::Int) {
            number @ (Value::Int(_) | Value::Float(_) | Value::Double(_) | Value::Decimal(_)) => {
                compare_numbers(&number.to_text(), operand)?
            }
            _ => Some(text_of(value, locale)?.encode_utf16().cmp(operand.encode_utf16())),
        };
        Ok(order.map_or(accepted == [Less, Greater], |order| accepted.contains(&order)))
    }
}

/// Returns `None` if either number is NaN.
fn compare_numbers(number: &str, operand: &str) -> Result<Option<Ordering>, Reason> {
    if let (Ok(left), Ok(right)) = (number.parse::<i128>(), operand.parse::<i128>()) {
        return Ok(Some(left.cmp(&right)));
    }
    let right: f64 =
        operand.parse().map_err(|_| format!("it cannot be compared with '{operand}', which is not a number"))?;
    Ok(number.parse::<f64>().ok().and_then(|left| left.partial_cmp(&right)))
}
