//! `job.setting`, and the parts of `core` and `common` that bear on the result.

use serde_json::Value;

use super::json::Node;
use super::patterns;
use super::sql::step;
use crate::error::Result;
use crate::value::Recipe;

const MAX_CHANNELS: u64 = 256;

pub struct Setting {
    pub channels: u64,
    pub rows_per_second: Option<u64>,
    pub bytes_per_second: Option<u64>,
    pub error_limit: ErrorLimit,
    pub dry_run: bool,
    time_zone: Option<String>,
    /// The patterns for timestamps, dates and times, then extra ones for reading. An empty pattern means ISO 8601.
    date_patterns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ErrorLimit {
    None,
    Rows(u64),
    /// A fraction of the rows, from 0 to 1.
    Share(f64),
}

impl Setting {
    pub fn read(root: &Node) -> Result<Self> {
        let setting = root.get("job").get("setting");
        if setting.get("keyVersion").is_given() {
            return Err(setting
                .get("keyVersion")
                .error("encrypted keys are not supported")
                .with_hint("pass the password with -p"));
        }
        let speed = setting.get("speed");
        let channel_speed = root.get("core").get("transport").get("channel").get("speed");
        let rows = RateLimit::read(&speed, &channel_speed, "record")?;
        let bytes = RateLimit::read(&speed, &channel_speed, "byte")?;
        let stated = speed.get("channel").positive()?;
        if stated.is_none() && rows.total.is_none() && bytes.total.is_none() {
            return Err(speed.error("one of channel, record and byte must be above zero"));
        }
        let implied = [&rows, &bytes].into_iter().filter_map(RateLimit::implied_channels).min();
        let channels = implied.or(stated).unwrap_or(1);
        let column = root.get("common").get("column");
        Ok(Self {
            channels,
            rows_per_second: rows.per_second(channels),
            bytes_per_second: bytes.per_second(channels),
            error_limit: error_limit(&setting.get("errorLimit"))?,
            dry_run: setting.get("dryRun").flag_or(false)?,
            time_zone: time_zone(&column.get("timeZone"))?,
            date_patterns: date_patterns(&column)?,
        })
    }

    /// The steps of `transform` that say how dates are read and written.
    pub fn steps(&self) -> Vec<String> {
        let has_patterns = self.date_patterns.iter().any(|pattern| !pattern.is_empty());
        let patterns = has_patterns.then(|| step("date_patterns", self.date_patterns.iter().cloned().map(Value::from)));
        self.time_zone.iter().cloned().chain(patterns).collect()
    }
}

/// A limit on rows or bytes per second.
struct RateLimit {
    total: Option<u64>,
    per_channel: Option<u64>,
}

impl RateLimit {
    fn read(job_speed: &Node, channel_speed: &Node, key: &str) -> Result<Self> {
        Ok(Self { total: job_speed.get(key).positive()?, per_channel: channel_speed.get(key).positive()? })
    }

    fn implied_channels(&self) -> Option<u64> {
        Some((self.total? / self.per_channel?).max(1))
    }

    fn per_second(&self, channels: u64) -> Option<u64> {
        self.total.or(self.per_channel.map(|rate| rate.saturating_mul(channels)))
    }
}

pub fn clamp_channels(channels: u64) -> u64 {
    channels.min(MAX_CHANNELS)
}

fn error_limit(node: &Node) -> Result<ErrorLimit> {
    let record = node.get("record");
    let percentage = node.get("percentage");
    match (record.number()?, percentage.number::<f64>()?) {
        (_, Some(share)) if !(0.0..=1.0).contains(&share) => {
            Err(percentage.error("expected a fraction from 0 to 1, such as 0.02 for 2%"))
        }
        (Some(rows), _) => Ok(ErrorLimit::Rows(rows)),
        (None, Some(share)) => Ok(ErrorLimit::Share(share)),
        (None, None) => Ok(ErrorLimit::None),
    }
}

/// Returns the step that sets the time zone. Java writes an offset as `GMT+8` or `GMT+05:30`.
fn time_zone(node: &Node) -> Result<Option<String>> {
    let Some(name) = node.text()? else { return Ok(None) };
    let offset = name.strip_prefix("GMT").and_then(|rest| rest.split_at_checked(1)).map(|(sign, rest)| {
        let (hours, minutes) = match rest.split_once(':') {
            Some(parts) => parts,
            None if rest.len() == 4 && rest.is_char_boundary(2) => rest.split_at(2),
            None => (rest, "00"),
        };
        format!("{sign}{hours:0>2}:{minutes}")
    });
    let step = step("time_zone", [offset.unwrap_or(name).into()]);
    Recipe::parse(&step).map_err(|why| node.error(why))?;
    Ok(Some(step))
}

fn date_patterns(column: &Node) -> Result<Vec<String>> {
    let own = ["datetimeFormat", "dateFormat", "timeFormat"].map(|key| column.get(key));
    let all = own.into_iter().chain(column.get("extraFormats").items());
    all.map(|node| Ok(patterns::strftime(&node)?.unwrap_or_default())).collect()
}
