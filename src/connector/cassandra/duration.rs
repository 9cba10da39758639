//! `duration` cells: months, days and nanoseconds, all of one sign, written `1y2mo3d4h5m6s7ms8us9ns`.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use super::wire;
use crate::value::calendar::NANOS_PER_SECOND;

const MONTHS: usize = 0;
const DAYS: usize = 1;
const NANOS: usize = 2;

/// CQL's name comes first, then the names that SQL intervals use.
const UNITS: [(&[&str], usize, i64); 9] = [
    (&["y", "year", "years"], MONTHS, 12),
    (&["mo", "mon", "mons", "month", "months"], MONTHS, 1),
    (&["d", "day", "days"], DAYS, 1),
    (&["h", "hour", "hours"], NANOS, 3600 * NANOS_PER_SECOND),
    (&["m", "minute", "minutes"], NANOS, 60 * NANOS_PER_SECOND),
    (&["s", "second", "seconds"], NANOS, NANOS_PER_SECOND),
    (&["ms"], NANOS, 1_000_000),
    (&["us", "µs"], NANOS, 1000),
    (&["ns"], NANOS, 1),
];

/// A clock, or a number and its unit.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*([-+]?)([0-9]+)(?::([0-9]{2}):([0-9]{2})(?:\.([0-9]{1,9}))?|\s*([a-zµ]+))")
        .expect("a fixed pattern")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duration([i64; 3]);

impl Duration {
    pub fn of_nanos(nanos: i64) -> Self {
        Self([0, 0, nanos])
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut next = || wire::take_vint(&mut bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        Some(Self([next()?, next()?, next()?]))
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|part| wire::put_vint(((part << 1) ^ (part >> 63)) as u64, out));
    }

    pub fn write(self, out: &mut String) {
        out.extend(self.0.iter().any(|part| *part < 0).then_some('-'));
        if self.0 == [0; 3] {
            out.push_str("0s");
        }
        let mut left = self.0.map(i64::unsigned_abs);
        for (names, part, size) in UNITS {
            let count = left[part] / size.unsigned_abs();
            left[part] %= size.unsigned_abs();
            if count > 0 {
                let _ = write!(out, "{count}{}", names[0]);
            }
        }
    }

    /// In CQL's notation a leading minus covers every term; in SQL's, which has spaces, each term has its own sign.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let unsigned = text.strip_prefix('-').filter(|rest| !rest.contains(' '));
        let parts = sum_terms(unsigned.unwrap_or(&text)).ok_or("it is not a duration such as 1y2mo3d4h5m6s")?;
        let [months, days, nanos] = parts.map(|part| if unsigned.is_some() { -part } else { part });
        if months.min(days).min(nanos) < 0 && months.max(days).max(nanos) > 0 {
            return Err("a duration's months, days and time must have the same sign".to_owned());
        }
        match (i32::try_from(months), i32::try_from(days), i64::try_from(nanos)) {
            (Ok(months), Ok(days), Ok(nanos)) => Ok(Self([months.into(), days.into(), nanos])),
            _ => Err("the duration is too long".to_owned()),
        }
    }
}

fn sum_terms(mut text: &str) -> Option<[i128; 3]> {
    let mut parts = [0_i128; 3];
    loop {
        let term = TERM.captures(text)?;
        let number = |group| term.get(group)?.as_str().parse::<u64>().ok().map(i128::from);
        let (part, amount) = if let Some(unit) = term.get(6) {
            let (_, part, size) = UNITS.iter().find(|(names, ..)| names.contains(&unit.as_str()))?;
            (*part, number(2)? * i128::from(*size))
        } else {
            let fraction: i128 = format!("{:0<9}", term.get(5).map_or("", |digits| digits.as_str())).parse().ok()?;
            (NANOS, ((number(2)? * 60 + number(3)?) * 60 + number(4)?) * i128::from(NANOS_PER_SECOND) + fraction)
        };
        parts[part] = parts[part].checked_add(if &term[1] == "-" { -amount } else { amount })?;
        text = &text[term.get(0)?.end()..];
        if text.is_empty() {
            return Some(parts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_notations_give_the_same_duration() {
        for (text, cql) in [
            ("1y2mo3d4h5m6s7ms8us9ns", "1y2mo3d4h5m6s7ms8us9ns"),
            ("-1MO36h", "-1mo36h"),
            ("1 year 2 mons 3 days 04:05:06.5", "1y2mo3d4h5m6s500ms"),
            ("-1 days -00:00:01", "-1d1s"),
            ("-838:59:59", "-838h59m59s"),
            ("00:00:00", "0s"),
        ] {
            let (mut bytes, mut written) = (Vec::new(), String::new());
            Duration::parse(text).unwrap().encode(&mut bytes);
            Duration::decode(&bytes).unwrap().write(&mut written);
            assert_eq!(written, cql);
        }
        for text in ["", "3", "-1 days +02:00:00", "1 fortnight", "99999999999d"] {
            assert!(Duration::parse(text).is_err(), "{text}");
        }
    }
}
