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
    /// For timestamps, dates and times, then more for reading. An empty one means ISO.
    date_patterns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ErrorLimit {
    None,
    Rows(u64),
    /// From 0 to 1.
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
        let (speed, each) = (setting.get("speed"), root.get("core").get("transport").get("channel").get("speed"));
        let limits = |key| Ok::<_, crate::error::Error>((speed.get(key).positive()?, each.get(key).positive()?));
        let (rows, bytes, stated) = (limits("record")?, limits("byte")?, speed.get("channel").positive()?);
        if [stated, rows.0, bytes.0] == [None; 3] {
            return Err(speed.error("one of channel, record and byte must be above zero"));
        }
        let implied = [rows, bytes].into_iter().filter_map(|(total, each)| Some((total? / each?).max(1))).min();
        let channels = implied.or(stated).unwrap_or(1);
        let rate = |(total, each): (Option<u64>, Option<u64>)| total.or(each.map(|each| each.saturating_mul(channels)));
        let column = root.get("common").get("column");
        Ok(Self {
            channels,
            rows_per_second: rate(rows),
            bytes_per_second: rate(bytes),
            error_limit: error_limit(&setting.get("errorLimit"))?,
            dry_run: setting.get("dryRun").flag(false)?,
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

pub fn within_limit(channels: u64) -> u64 {
    channels.min(MAX_CHANNELS)
}

fn error_limit(node: &Node) -> Result<ErrorLimit> {
    let (record, percentage) = (node.get("record"), node.get("percentage"));
    match (record.number()?, percentage.number::<f64>()?) {
        (_, Some(share)) if !(0.0..=1.0).contains(&share) => Err(percentage.error("it is a fraction, from 0 to 1")),
        (Some(rows), _) => Ok(ErrorLimit::Rows(rows)),
        (None, Some(share)) => Ok(ErrorLimit::Share(share)),
        (None, None) => Ok(ErrorLimit::None),
    }
}

/// As a step. Java writes an offset as `GMT+8` or `GMT+05:30`.
fn time_zone(node: &Node) -> Result<Option<String>> {
    let Some(name) = node.text()? else { return Ok(None) };
    let offset = name.strip_prefix("GMT").and_then(|rest| rest.split_at_checked(1)).map(|(sign, rest)| {
        let (hours, minutes) =
            rest.split_once(':').or(rest.split_at_checked(2).filter(|_| rest.len() == 4)).unwrap_or((rest, "00"));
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
