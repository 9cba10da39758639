//! How a text file spells its numbers and dates, if that is not as SQL does.

use jiff::fmt::strtime::BrokenDownTime;

use super::{Reason, Type};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spelling {
    /// The formats are those of `strftime`.
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub decimal: Option<char>,
    pub thousands: Option<char>,
}

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Float { .. } | Type::Double { .. } | Type::Decimal { .. })
}

fn is_moment(ty: &Type) -> bool {
    matches!(ty, Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. })
}

impl Spelling {
    /// SQL's spelling of the text as a value of type `to`, or `None` if the text is to be read as it is.
    pub fn standardize(&self, text: &str, to: &Type) -> Result<Option<String>, Reason> {
        if !self.covers(to) {
            return Ok(None);
        }
        if is_number(to) {
            return Ok(Some(self.number(text).ok_or("it does not follow the options decimal and thousands")?));
        }
        let standard = self.moment(text);
        let starts_like_iso = |text: &str| text.as_bytes().get(4) == Some(&b'-');
        // With a format such as %Y-%d-%m, reading the text as an ISO date would swap its day and month.
        let may_be_iso = starts_like_iso(text) && !self.formats().any(|format| format.starts_with("%Y-%d"));
        if standard.is_none() && !may_be_iso {
            return Err(
                format!("it is not a date of the form {}", self.formats().collect::<Vec<_>>().join(" or ")).into()
            );
        }
        Ok(standard)
    }

    pub fn covers(&self, ty: &Type) -> bool {
        (is_number(ty) && self.has_number_marks()) || (is_moment(ty) && self.formats().next().is_some())
    }

    pub fn has_number_marks(&self) -> bool {
        self.decimal.is_some() || self.thousands.is_some()
    }

    fn formats(&self) -> impl Iterator<Item = &str> {
        self.timestamp_format.iter().chain(&self.date_format).map(String::as_str)
    }

    /// Returns `None` if a mark is out of place, since `1.5` with `thousands => '.'` is not fifteen.
    pub fn number(&self, text: &str) -> Option<String> {
        let (whole, fraction) = match text.split_once(self.decimal.unwrap_or('.')) {
            Some((whole, fraction)) => (whole, Some(fraction)),
            None => (text, None),
        };
        let groups: Vec<&str> = whole.split(|next| Some(next) == self.thousands).collect();
        if let [first, middle @ .., last] = groups.as_slice() {
            let first = first.trim_start_matches(['-', '+']);
            // Indian numbers have groups of two before the last one.
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3;
            if !is_grouped {
                return None;
            }
        }
        let whole = groups.concat();
        match fraction {
            _ if whole.contains('.') => None,
            Some(fraction) => Some(format!("{whole}.{fraction}")),
            None => Some(whole),
        }
    }

    /// The ISO spelling of a text that has one of the formats.
    pub fn moment(&self, text: &str) -> Option<String> {
        self.formats().find_map(|format| {
            let fields = BrokenDownTime::parse(format, text).ok()?;
            let date = fields.to_date().ok()?;
            // %Y would take the 26 of 31/01/26 for the year 26.
            if date.year() < 1000 && !text.contains(&format!("{:04}", date.year())) {
                return None;
            }
            if fields.hour().is_none() {
                return Some(date.to_string());
            }
            let offset = if fields.offset().is_some() { fields.to_string("%:z").ok()? } else { String::new() };
            Some(format!("{date} {}{offset}", fields.to_time().ok()?))
        })
    }

    /// The options that would read a text which is not a value of type `to` as it stands.
    pub fn advice(text: &str, to: &Type) -> Option<&'static str> {
        let has_only = |marks: &str| text.chars().all(|next| next.is_ascii_digit() || marks.contains(next));
        if !text.contains(|next: char| next.is_ascii_digit()) {
            None
        } else if is_number(to) && has_only("-+,.' ") && text.trim().contains([',', '\'', ' ']) {
            Some("state how the file writes numbers, as in read_csv(…, decimal => ',', thousands => '.') for 1.200,75")
        } else if !is_moment(to) || text.as_bytes().get(4) == Some(&b'-') || text.len() < 6 {
            None
        } else if text.contains(':') {
            Some("state how the file writes them, as in read_csv(…, timestamp_format => '%d/%m/%Y %H:%M:%S')")
        } else {
            Some("state how the file writes dates, as in read_csv(…, date_format => '%d/%m/%Y')")
        }
    }
}
