//! Makes a session from the command line and the config.

use std::sync::Arc;

use clap::CommandFactory;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};

use super::args::{Cli, Settings};
use super::config;
use crate::connector::LinkSpec;
use crate::error::{Error, Result};
use crate::flow::{Announcer, lag_watcher, time_zone};
use crate::front::console::Console;
use crate::front::messages::Messages;
use crate::front::sql_log;
use crate::journal::Journal;
use crate::session::Session;

const URL_LINK: &str = "db";

pub fn announcer(settings: &Settings) -> Announcer {
    let Settings { report, metrics_file, on_success, on_failure, dry_run, .. } = settings.clone();
    Announcer { report, metrics_file, on_success, on_failure, is_dry_run: dry_run, has_announced: false.into() }
}

pub fn session(settings: &Settings, schedule_zone: Option<&TimeZone>, messages: Messages) -> Result<Session> {
    let clock = clock(settings, schedule_zone)?;
    let messages = messages.watched_by(settings.metrics_file.clone().map(lag_watcher));
    let mut console = Console::new(settings.format, clock.time_zone().clone(), messages.clone());
    console.style.has_header = !settings.no_header;
    let mut session = Session::new(Arc::new(console), Journal::new(settings.state_dir.clone()), clock);
    sql_log::add_session(&session.secrets, &messages);
    if settings.dry_run {
        session.enable_dry_run();
    }
    config::load(settings.config.as_deref(), &mut session)?;
    for link in &settings.link {
        let (name, url) = split_assignment(link).ok_or_else(|| Error::usage("--link takes NAME=URL"))?;
        if settings.url.is_some() && name.eq_ignore_ascii_case(URL_LINK) {
            return Err(Error::usage(format_args!(
                "xdb URL declares the link {URL_LINK}, so --link needs another name"
            )));
        }
        let spec = LinkSpec::new(url, session.clock().time_zone().clone()).map_err(|error| error.on_link(name))?;
        session.add_link(name, spec)?;
    }
    if let Some(url) = &settings.url {
        start_on(url, &mut session)?;
    }
    for variable in &settings.var {
        let (name, value) = split_assignment(variable).ok_or_else(|| Error::usage("--var takes NAME=VALUE"))?;
        session.variables.given.insert(name.to_owned(), value.to_owned());
    }
    Ok(session)
}

/// Declares the link of `xdb URL`, and chooses it.
fn start_on(url: &str, session: &mut Session) -> Result<()> {
    // The word is not repeated, because it may be a password in the wrong place.
    if !url.contains(':') {
        return Err(Error::usage("the argument without a flag is neither a URL nor a subcommand")
            .with_hint("write a URL such as mysql://app@db1/shop or sqlite:shop.db, and name a script with -f")
            .suggesting(url, Cli::command().get_subcommands().map(clap::Command::get_name)));
    }
    let spec = LinkSpec::new(url, session.clock().time_zone().clone()).map_err(|error| error.on_link(URL_LINK))?;
    session.add_link(URL_LINK, spec)?;
    let link = session.links.named(URL_LINK)?.clone();
    session.links.choose(&link);
    Ok(())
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
