//! Makes a session from the command line and the config.

use std::sync::Arc;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};

use super::args::Settings;
use super::config;
use crate::connector::LinkSpec;
use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::session::{Frontend, Session};

pub fn session(settings: &Settings, clock: ZonedDateTime, frontend: Arc<dyn Frontend>) -> Result<Session> {
    let mut session = Session::new(frontend, Journal::new(settings.state_dir.clone()), clock, settings.dry_run);
    config::load(settings.config.as_deref(), &mut session)?;
    for link in &settings.link {
        let (name, url) = pair(link).ok_or_else(|| Error::usage("--link takes NAME=URL"))?;
        let spec = LinkSpec::new(url, session.clock().time_zone().clone()).map_err(|error| error.on_link(name))?;
        session.add_link(name, spec)?;
    }
    for variable in &settings.var {
        let (name, value) = pair(variable).ok_or_else(|| Error::usage("--var takes NAME=VALUE"))?;
        session.variables.given.insert(name.to_owned(), value.to_owned());
    }
    Ok(session)
}

fn pair(text: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    text.split_once('=').filter(|(name, _)| is_name(name))
}

pub fn time_zone(name: &str) -> Result<TimeZone> {
    DateTimeParser::new().parse_time_zone(name).map_err(|_| {
        Error::usage(format_args!("'{name}' is not a time zone"))
            .with_hint("use a name such as Asia/Shanghai, or +08:00")
    })
}

pub fn clock(settings: &Settings) -> Result<ZonedDateTime> {
    let zone = settings.time_zone.as_deref().map_or_else(|| Ok(TimeZone::system()), time_zone)?;
    let Some(now) = settings.now.as_deref().map(str::trim) else {
        return Ok(ZonedDateTime::new(Timestamp::now(), zone));
    };
    let instant = now.parse::<Timestamp>().or_else(|_| zone.to_timestamp(now.parse::<civil::DateTime>()?));
    let instant = instant.map_err(|_| {
        Error::usage(format_args!("--now: '{now}' is not a time"))
            .with_hint("write 2026-12-25, '2026-12-25 01:00:00' or 2026-12-25T01:00:00+08:00")
    })?;
    Ok(ZonedDateTime::new(instant, zone))
}
