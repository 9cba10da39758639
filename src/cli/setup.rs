//! Makes a session from the command line and the config.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};

use super::args::Settings;
use super::config;
use crate::connector::LinkSpec;
use crate::error::{Error, Result};
use crate::flow::{Announcer, time_zone};
use crate::front::console::Console;
use crate::front::messages::Messages;
use crate::front::sql_log;
use crate::journal::Journal;
use crate::session::Session;

pub fn announcer(settings: &Settings) -> Announcer {
    let Settings { report, metrics_file, on_success, on_failure, dry_run, .. } = settings.clone();
    Announcer { report, metrics_file, on_success, on_failure, is_dry_run: dry_run, has_announced: false.into() }
}

pub fn session(settings: &Settings, schedule_zone: Option<&TimeZone>, messages: Messages) -> Result<Session> {
    let clock = clock(settings, schedule_zone)?;
    let frontend = Arc::new(Console::new(settings.format, clock.time_zone().clone(), messages.clone()));
    let mut session = Session::new(frontend, Journal::new(settings.state_dir.clone()), clock);
    sql_log::add_session(&session.secrets, &messages);
    if settings.dry_run {
        session.enable_dry_run();
    }
    config::load(settings.config.as_deref(), &mut session)?;
    for link in &settings.link {
        let (name, url) = split_assignment(link).ok_or_else(|| Error::usage("--link takes NAME=URL"))?;
        let spec = LinkSpec::new(url, session.clock().time_zone().clone()).map_err(|error| error.on_link(name))?;
        session.add_link(name, spec)?;
    }
    for variable in &settings.var {
        let (name, value) = split_assignment(variable).ok_or_else(|| Error::usage("--var takes NAME=VALUE"))?;
        session.variables.given.insert(name.to_owned(), value.to_owned());
    }
    Ok(session)
}

fn split_assignment(text: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    text.split_once('=').filter(|(name, _)| is_name(name))
}

/// A schedule's zone wins over `--time-zone`.
fn clock(settings: &Settings, schedule_zone: Option<&TimeZone>) -> Result<ZonedDateTime> {
    let chosen = settings.time_zone.as_deref().map(time_zone).transpose()?;
    let zone = schedule_zone.cloned().or(chosen).unwrap_or_else(TimeZone::system);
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
