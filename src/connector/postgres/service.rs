//! Fills the gaps of a URL from a service in `pg_service.conf`. As in libpq, the URL wins over the service, and the
//! service over the `PG*` variables.

use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use sqlx::postgres::PgSslMode;

use crate::connector::login::{ClientFile, FileSetting, Line, LoginRules, UrlParts, encode};
use crate::connector::{LinkConfig, Secret};
use crate::error::{Error, Result};

pub const LOGIN_RULES: LoginRules = LoginRules { complete, ..LoginRules::URL_ONLY };

/// These settings decide where a link points.
const PLACE: [&str; 4] = ["host", "hostaddr", "port", "dbname"];
/// These change neither where a link points nor how safe it is.
const IGNORED: [&str; 9] = [
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "krbsrvname",
    "sslcompression",
    "tcp_user_timeout",
];
const SUPPORTED: &str = "host, hostaddr, port, dbname, user, password, sslmode, sslrootcert, sslcert, sslkey, \
    application_name, options and connect_timeout";

fn complete(config: &mut LinkConfig) -> Result<Option<String>> {
    let Some(mut url) = UrlParts::parse(&config.url) else { return Ok(None) };
    let in_url = url.parameter("service").map(str::to_owned);
    let has_host = is_given(&url, "host");
    // A variable that was set for psql must not change, or break, a link that names its own server.
    let in_environment = if has_host { None } else { variable("PGSERVICE") };
    let Some(name) = in_url.clone().or(in_environment) else { return Ok(None) };
    url.parameters.retain(|(name, _)| name != "service");
    let settings = match find(&name) {
        Err(error) if in_url.is_none() => return Err(error.context("PGSERVICE")),
        found => found?,
    };
    let mut decides_place = in_url.is_some();
    for setting in settings.iter().filter(|setting| !setting.value.is_empty()) {
        let name = setting.name.as_str();
        if name == "password" {
            add_password(config, setting)?;
            continue;
        }
        // The service's address belongs to the service's host.
        let is_overridden = is_given(&url, name) || (has_host && name == "hostaddr");
        if !is_overridden && let Some(value) = checked_value(setting)? {
            url.add_parameter(name, value);
            decides_place |= PLACE.contains(&name);
        }
    }
    let place = decides_place.then(|| place(&url));
    config.url = for_driver(url);
    Ok(place)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the settings from the first file that has this service.
fn find(service: &str) -> Result<Vec<FileSetting>> {
    let named = variable("PGSERVICEFILE").map(PathBuf::from);
    let own = named.clone().or_else(|| Some(dirs::home_dir()?.join(".pg_service.conf")));
    let system = variable("PGSYSCONFDIR").map(|folder| PathBuf::from(folder).join("pg_service.conf"));
    let paths: Vec<_> = own.into_iter().chain(system).collect();
    let mut others = Vec::new();
    for path in &paths {
        match ClientFile::read(path)? {
            Some(file) => {
                if let Some(settings) = section(&file, service, &mut others)? {
                    return Ok(settings);
                }
            }
            None if Some(path) == named.as_ref() => {
                return Err(Error::usage(format_args!("PGSERVICEFILE: there is no file {}", path.display())));
            }
            None => {}
        }
    }
    let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    Err(Error::usage(format_args!("there is no service {service} in {}", paths.join(" or ")))
        .suggesting(service, others))
}

/// Returns the service's settings, if the file has it. `others` gets the names of the services before it.
fn section(file: &ClientFile, service: &str, others: &mut Vec<String>) -> Result<Option<Vec<FileSetting>>> {
    let mut found: Option<Vec<FileSetting>> = None;
    for (text, line) in file.lines() {
        match (line.section(text)?, &mut found) {
            (Some(_), Some(_)) => break,
            (Some(name), None) if name == service => found = Some(Vec::new()),
            (Some(name), None) => others.push(name.to_owned()),
            (None, Some(settings)) => settings.push(setting(text, line)?),
            (None, None) => {}
        }
    }
    Ok(found)
}

/// libpq takes all that follows the `=`, so a password keeps its quotes, spaces and `#`. libpq refuses the lines that
/// are read more freely here.
fn setting(text: &str, line: Line) -> Result<FileSetting> {
    let (name, value) = text.split_once('=').ok_or_else(|| line.error("expected name=value"))?;
    let is_spaced = name.ends_with([' ', '\t']);
    let name = name.trim_end();
    let mut value = if is_spaced || name != "password" { value.trim_start() } else { value };
    if name != "password" {
        let unquoted = ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        value = unquoted.unwrap_or(value);
    }
    Ok(FileSetting { name: name.to_owned(), value: value.to_owned(), line })
}

fn add_password(config: &mut LinkConfig, setting: &FileSetting) -> Result<()> {
    if config.password.is_none() && config.password_command.is_none() {
        let password = setting.text()?;
        config.password = Some(Secret::new(password));
        config.password_origin = Some(format!("{}, where all that follows the = is part of it", setting.line));
    }
    Ok(())
}

/// Returns `None` for a setting that xdb can leave out. The error does not repeat an unknown name, which may be the
/// start of a password that was wrapped onto the next line.
fn checked_value(setting: &FileSetting) -> Result<Option<&str>> {
    let value = setting.text()?;
    let checked = match (setting.name.as_str(), value) {
        ("host", _) if value.starts_with('/') => value,
        ("host", _) => setting.host()?,
        ("port", _) => setting.port()?,
        ("hostaddr", _) => setting.require(value.parse::<IpAddr>().is_ok(), "one IP address")?,
        ("connect_timeout", _) => setting.require(value.parse::<u16>().is_ok(), "a number of seconds")?,
        ("sslmode", _) => {
            let modes = "disable, allow, prefer, require, verify-ca or verify-full";
            setting.require(value.parse::<PgSslMode>().is_ok(), modes)?
        }
        ("dbname" | "user" | "sslrootcert" | "sslcert" | "sslkey" | "application_name" | "options", _) => value,
        ("gssencmode" | "channel_binding", "disable" | "prefer") | ("target_session_attrs", "any") => return Ok(None),
        (name, _) if IGNORED.contains(&name) => return Ok(None),
        _ => {
            let error = setting.line.error("xdb does not support the setting on this line");
            return Err(error.with_hint(format_args!("a service may have {SUPPORTED}")));
        }
    };
    Ok(Some(checked))
}

fn is_given(url: &UrlParts, name: &str) -> bool {
    let part = match name {
        "user" => url.user.as_str(),
        "host" => &url.host,
        "port" => &url.port,
        "dbname" => &url.database,
        _ => "",
    };
    !part.is_empty() || url.parameter(name).is_some()
}

/// Spells the place as a URL without a service would, so that both are seen to name one server.
fn place(url: &UrlParts) -> String {
    let mut place = url.clone();
    if let Some(host) = url.parameter("hostaddr").or(url.parameter("host")) {
        place.set_host(host);
    }
    for (name, part) in [("user", &mut place.user), ("port", &mut place.port), ("dbname", &mut place.database)] {
        if let Some(value) = url.parameter(name) {
            *part = encode(value);
        }
    }
    place.location()
}

/// Without a host, the driver takes the user and the port only as parameters.
fn for_driver(mut url: UrlParts) -> String {
    if url.host.is_empty() {
        for (name, part) in [("user", std::mem::take(&mut url.user)), ("port", std::mem::take(&mut url.port))] {
            if !part.is_empty() && url.parameter(name).is_none() {
                url.add_parameter(name, &percent_decode_str(&part).decode_utf8_lossy());
            }
        }
    }
    url.to_string()
}
