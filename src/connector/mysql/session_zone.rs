//! Finds the rules of the session's time zone. They come from the server, because its zone may have no name, and its
//! time zone tables may be of another year than this machine's.

use std::sync::Arc;

use super::record::Record;
use super::session::Session;
use super::zone::Zone;
use crate::error::Result;

/// Ten thousand samples this far apart cover every TIMESTAMP, and no zone changes twice between two of them.
const STEP: i64 = 430_000;

/// A change of the zone's offset. All three numbers are in seconds.
struct Transition {
    /// The last instant that is known to have the old offset.
    last_before: i64,
    old_offset: i64,
    new_offset: i64,
}

/// Returns SQL for the zone's offset at an instant. It gives NULL past the end of the server's range.
fn offset_sql(instant: impl std::fmt::Display) -> String {
    format!("(TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({instant})) - ({instant}))")
}

impl Session {
    /// Returns the offset in seconds, if the name of the user's zone shows that it never changes.
    pub fn fixed_offset(&self) -> Option<i64> {
        let zone =
            if self.user_settings.time_zone == "SYSTEM" { &self.system_zone } else { &self.user_settings.time_zone };
        if zone == "UTC" {
            return Some(0);
        }
        let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
        let seconds = i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60;
        Some(if zone.starts_with('-') { -seconds } else { seconds })
    }

    /// Returns the user's zone, which must be the one that is applied.
    pub async fn zone(&mut self) -> Result<Arc<Zone>> {
        if let Some(offset) = self.fixed_offset() {
            return Ok(Arc::new(Zone::fixed(offset)));
        }
        if let Some(zone) = self.server.zones.get(&self.user_settings.time_zone) {
            return Ok(zone);
        }
        let zone = Arc::new(self.load_zone().await?);
        self.server.zones.insert(self.user_settings.time_zone.clone(), zone.clone());
        Ok(zone)
    }

    /// Finds the samples after which the offset changes, then bisects all those intervals at once.
    async fn load_zone(&mut self) -> Result<Zone> {
        let digit = (0..10).map(|digit| format!("SELECT {digit} n")).collect::<Vec<_>>().join(" UNION ALL ");
        let before = offset_sql("t");
        let after = offset_sql(format_args!("t + {STEP}"));
        let sql = format!(
            "SELECT t, {before} old, {after} new FROM (SELECT (a.n * 1000 + b.n * 100 + c.n * 10 + d.n) * {STEP} t \
             FROM ({digit}) a, ({digit}) b, ({digit}) c, ({digit}) d) samples WHERE {before} <> {after} ORDER BY t"
        );
        let first_offset = self.client.query_row(&format!("SELECT {} first", offset_sql(1))).await?.number("first");
        let transition = |record: &Record| {
            Some(Transition {
                last_before: record.number("t")?,
                old_offset: record.number("old")?,
                new_offset: record.number("new")?,
            })
        };
        let mut transitions: Vec<Transition> = self.client.query(&sql).await?.iter().filter_map(transition).collect();
        let mut interval = STEP;
        while interval > 1 && !transitions.is_empty() {
            interval = (interval + 1) / 2;
            let probes: Vec<String> = transitions.iter().map(|it| offset_sql(it.last_before + interval)).collect();
            let offsets = self.client.query_row(&format!("SELECT {}", probes.join(", "))).await?;
            for (index, transition) in transitions.iter_mut().enumerate() {
                if offsets.at(index) == Some(transition.old_offset.to_string()) {
                    transition.last_before += interval;
                }
            }
        }
        let mut zone = Zone::fixed(first_offset.unwrap_or(0));
        for transition in transitions {
            zone.add_transition(transition.last_before + 1, transition.new_offset);
        }
        Ok(zone)
    }
}
