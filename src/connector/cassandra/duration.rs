//! `duration` cells: months, days and nanoseconds, all of one sign.

use std::fmt::Write;

use super::wire;
use crate::value::calendar::NANOS_PER_SECOND;
use crate::value::{Interval, Value};

const MONTHS: usize = 0;
const DAYS: usize = 1;
const NANOS: usize = 2;

const UNITS: [(&str, usize, i64); 9] = [
    ("y", MONTHS, 12),
    ("mo", MONTHS, 1),
    ("d", DAYS, 1),
    ("h", NANOS, 3600 * NANOS_PER_SECOND),
    ("m", NANOS, 60 * NANOS_PER_SECOND),
    ("s", NANOS, NANOS_PER_SECOND),
    ("ms", NANOS, 1_000_000),
    ("us", NANOS, 1000),
    ("ns", NANOS, 1),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duration([i64; 3]);

impl Duration {
    pub fn of_nanos(nanos: i64) -> Self {
        Self([0, 0, nanos])
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let Interval { months, days, nanos } = Interval::parse(text).ok_or("it is not a duration such as 1y2mo3d4h")?;
        let parts = [months.into(), days.into(), i64::try_from(nanos).map_err(|_| "the duration is too long")?];
        if parts.iter().any(|part| *part < 0) && parts.iter().any(|part| *part > 0) {
            return Err("a duration's months, days and time must have the same sign".to_owned());
        }
        Ok(Self(parts))
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut next = || wire::take_vint(&mut bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        Some(Self([next()?, next()?, next()?]))
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|part| wire::put_vint(((part << 1) ^ (part >> 63)) as u64, out));
    }

    /// Writes CQL's notation: `1y2mo3d4h5m6s7ms8us9ns`.
    pub fn write(self, out: &mut String) {
        if self.0.iter().any(|part| *part < 0) {
            out.push('-');
        }
        if self.0 == [0; 3] {
            out.push_str("0s");
        }
        let mut left = self.0.map(i64::unsigned_abs);
        for (name, part, size) in UNITS {
            let count = left[part] / size.unsigned_abs();
            left[part] %= size.unsigned_abs();
            if count > 0 {
                let _ = write!(out, "{count}{name}");
            }
        }
    }

    /// Returns the duration in the notation that SQL servers read.
    pub fn to_interval(self, scratch: &mut String) -> Value<'_> {
        let [months, days, nanos] = self.0;
        if months == 0 && days == 0 {
            return Value::Time(nanos);
        }
        *scratch = format!("{months} months {days} days {}", Value::Time(nanos).to_text());
        Value::Text(scratch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_notations_give_the_same_duration() {
        for cql in ["1y2mo3d4h5m6s7ms8us9ns", "-1mo36h", "-838h59m59s", "-1d1ns", "0s"] {
            let mut bytes = Vec::new();
            let mut written = String::new();
            let interval = Duration::parse(cql).unwrap().to_interval(&mut String::new()).to_text();
            Duration::parse(&interval).unwrap().encode(&mut bytes);
            Duration::decode(&bytes).unwrap().write(&mut written);
            assert_eq!(written, cql);
        }
        assert!(Duration::parse("-1 days +02:00:00").is_err());
    }
}
