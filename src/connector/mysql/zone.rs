//! A time zone's rules, which turn the session's wall clock back into an instant.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::connector::SessionTime;
use crate::sync::lock;
use crate::value::calendar::MICROS_PER_SECOND;
use crate::value::{Value, ZoneOffsets};

/// The zones with rules in which a link has met a TIMESTAMP, by name.
#[derive(Default)]
pub struct ZoneCache(Mutex<HashMap<String, Arc<Zone>>>);

pub struct Zone {
    /// Each offset from UTC, with the instant from which it applies. Both are in seconds, and the list is in order.
    periods: Vec<(i64, i64)>,
}

impl ZoneCache {
    pub fn get(&self, name: &str) -> Option<Arc<Zone>> {
        lock(&self.0).get(name).cloned()
    }

    pub fn insert(&self, name: String, zone: Arc<Zone>) {
        lock(&self.0).insert(name, zone);
    }

    pub fn any_repeats(&self, instant_micros: i64) -> bool {
        lock(&self.0).values().any(|zone| zone.repeats(instant_micros))
    }
}

impl Zone {
    pub fn fixed(offset: i64) -> Self {
        Self { periods: vec![(i64::MIN, offset)] }
    }

    pub fn offsets(&self) -> ZoneOffsets {
        ZoneOffsets(self.periods.as_slice().into())
    }

    /// Transitions must be added in order.
    pub fn add_transition(&mut self, start: i64, offset: i64) {
        self.periods.push((start, offset));
    }

    #[inline]
    fn period_at(&self, instant: i64) -> usize {
        self.periods.partition_point(|(start, _)| *start <= instant).saturating_sub(1)
    }

    fn offset_at(&self, micros: i64) -> i64 {
        self.periods.get(self.period_at(micros.div_euclid(MICROS_PER_SECOND))).map_or(0, |(_, offset)| *offset)
    }

    /// Whether another instant has the same wall clock.
    fn repeats(&self, micros: i64) -> bool {
        self.instant(micros.saturating_add(self.offset_at(micros) * MICROS_PER_SECOND)).is_none()
    }

    pub fn session_time(&self, micros: i64) -> SessionTime {
        let offset = self.offset_at(micros);
        SessionTime {
            text: Value::DateTime(micros.saturating_add(offset * MICROS_PER_SECOND)).to_text(),
            offset: offset as i32,
            has_zone: true,
            reads_offsets: false,
            is_ambiguous: self.repeats(micros),
        }
    }

    /// Returns `None` unless the clock showed this time exactly once.
    #[inline]
    pub fn instant(&self, wall_micros: i64) -> Option<i64> {
        let wall = wall_micros.div_euclid(MICROS_PER_SECOND);
        let mut offsets = (self.period_at(wall - 86_400)..=self.period_at(wall + 86_400)).filter_map(|period| {
            let (_, offset) = self.periods.get(period)?;
            (self.period_at(wall - offset) == period).then_some(offset)
        });
        let offset = offsets.next()?;
        if offsets.next().is_some() {
            return None;
        }
        Some(wall_micros - offset * MICROS_PER_SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_repeated_hour_is_ambiguous() {
        let zone = Zone { periods: vec![(i64::MIN, 7200), (1_000_000, 3600)] };
        let instant = |wall: i64| zone.instant(wall * MICROS_PER_SECOND).map(|micros| micros / MICROS_PER_SECOND);
        assert_eq!(instant(1_003_599), Some(996_399));
        assert_eq!([instant(1_003_600), instant(1_007_199)], [None, None]);
        assert_eq!(instant(1_007_200), Some(1_003_600));
    }
}
