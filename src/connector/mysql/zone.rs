//! Turns the session's wall clock back into an instant. The rules come from the server: its zone may have no name,
//! and its tables may be of another year than this machine's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::session::Session;
use crate::connector::SessionTime;
use crate::error::Result;
use crate::sync::lock;
use crate::value::Value;
use crate::value::calendar::MICROS_PER_SECOND;

/// Ten thousand samples this far apart cover every TIMESTAMP, and no zone changes twice between two of them.
const STEP: i64 = 430_000;

/// The zones with rules in which a link has met a TIMESTAMP, by name.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<String, Arc<Zone>>>);

pub struct Zone {
    /// Each offset from UTC, with the instant from which it applies. In seconds, and in order.
    periods: Vec<(i64, i64)>,
}

impl Cache {
    fn zones(&self) -> MutexGuard<'_, HashMap<String, Arc<Zone>>> {
        lock(&self.0)
    }

    pub fn any_repeats(&self, instant_micros: i64) -> bool {
        self.zones().values().any(|zone| zone.repeats(instant_micros))
    }
}

impl Zone {
    fn fixed(offset: i64) -> Self {
        Self { periods: vec![(i64::MIN, offset)] }
    }

    #[inline]
    fn period_at(&self, instant: i64) -> usize {
        self.periods.partition_point(|(start, _)| *start <= instant).saturating_sub(1)
    }

    /// Whether another instant has the same wall clock.
    fn repeats(&self, micros: i64) -> bool {
        let period = self.periods.get(self.period_at(micros.div_euclid(MICROS_PER_SECOND)));
        period.is_some_and(|(_, offset)| self.instant(micros.saturating_add(offset * MICROS_PER_SECOND)).is_none())
    }

    pub fn session_time(&self, micros: i64) -> SessionTime {
        let period = self.periods.get(self.period_at(micros.div_euclid(MICROS_PER_SECOND)));
        let offset = period.map_or(0, |(_, offset)| *offset);
        SessionTime {
            text: Value::DateTime(micros.saturating_add(offset * MICROS_PER_SECOND)).to_text(),
            offset: offset as i32,
            has_zone: true,
            reads_offsets: false,
            is_ambiguous: self.repeats(micros),
        }
    }

    /// `None` unless the clock showed this time exactly once.
    #[inline]
    pub fn instant(&self, wall_micros: i64) -> Option<i64> {
        let wall = wall_micros.div_euclid(MICROS_PER_SECOND);
        let mut offsets = (self.period_at(wall - 86_400)..=self.period_at(wall + 86_400)).filter_map(|period| {
            let (_, offset) = self.periods.get(period)?;
            (self.period_at(wall - offset) == period).then_some(offset)
        });
        let only = offsets.next().filter(|_| offsets.next().is_none())?;
        Some(wall_micros - only * MICROS_PER_SECOND)
    }
}

/// SQL for the zone's offset at an instant. NULL past the end of the server's range.
fn offset_at(instant: impl std::fmt::Display) -> String {
    format!("(TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({instant})) - ({instant}))")
}

impl Session {
    /// The offset in seconds, if the user's zone plainly never changes it.
    pub fn fixed_offset(&self) -> Option<i64> {
        let zone = if self.user.time_zone == "SYSTEM" { &self.system_zone } else { &self.user.time_zone };
        if zone == "UTC" {
            return Some(0);
        }
        let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
        let seconds = i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60;
        Some(if zone.starts_with('-') { -seconds } else { seconds })
    }

    /// The user's zone, which must be the one applied.
    pub async fn zone(&mut self) -> Result<Arc<Zone>> {
        if let Some(offset) = self.fixed_offset() {
            return Ok(Arc::new(Zone::fixed(offset)));
        }
        if let Some(zone) = self.server.zones.zones().get(&self.user.time_zone) {
            return Ok(zone.clone());
        }
        let zone = Arc::new(self.survey_zone().await?);
        self.server.zones.zones().insert(self.user.time_zone.clone(), zone.clone());
        Ok(zone)
    }

    /// Finds the samples after which the offset changes, then bisects all those intervals at once.
    async fn survey_zone(&mut self) -> Result<Zone> {
        let digit = (0..10).map(|digit| format!("SELECT {digit} n")).collect::<Vec<_>>().join(" UNION ALL ");
        let (before, after) = (offset_at("t"), offset_at(format_args!("t + {STEP}")));
        let sql = format!(
            "SELECT t, {before} old, {after} new FROM (SELECT (a.n * 1000 + b.n * 100 + c.n * 10 + d.n) * {STEP} t \
             FROM ({digit}) a, ({digit}) b, ({digit}) c, ({digit}) d) samples WHERE {before} <> {after} ORDER BY t"
        );
        let mut zone = Zone::fixed(
            self.wire.record(&format!("SELECT {} first", offset_at(1))).await?.number("first").unwrap_or(0),
        );
        let records = self.wire.records(&sql).await?;
        // The last instant known to have the old offset, that offset, and the new one.
        let mut changes: Vec<(i64, i64, i64)> = records
            .iter()
            .filter_map(|record| Some((record.number("t")?, record.number("old")?, record.number("new")?)))
            .collect();
        let mut reach = STEP;
        while reach > 1 && !changes.is_empty() {
            reach = (reach + 1) / 2;
            let probes: Vec<String> = changes.iter().map(|(last, ..)| offset_at(last + reach)).collect();
            let offsets = self.wire.record(&format!("SELECT {}", probes.join(", "))).await?;
            for (index, (last, old, _)) in changes.iter_mut().enumerate() {
                if offsets.at(index) == Some(old.to_string()) {
                    *last += reach;
                }
            }
        }
        zone.periods.extend(changes.into_iter().map(|(last, _, new)| (last + 1, new)));
        Ok(zone)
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
