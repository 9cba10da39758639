//! Reads a link's URL and options. No message from here repeats a URL that might still hold a password.

use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use percent_encoding::percent_decode_str;

use super::login::{PasswordCommand, Ssh};
use super::{DRIVERS, Driver, LinkConfig, Secret, SqlLog};
use crate::error::{Error, Result};

pub const LINK_OPTIONS: [&str; 11] = [
    "password_env",
    "password_file",
    "password_command",
    "ssh",
    "read_only",
    "time_zone",
    "connect_timeout",
    "stall_timeout",
    "access_key_env",
    "secret_key_env",
    "credentials",
];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_DURATION: Duration = Duration::from_secs(366 * 86_400);

#[derive(Clone, Debug)]
pub struct LinkSpec {
    pub driver: &'static Driver,
    pub config: LinkConfig,
    password_store: Option<PasswordStore>,
}

#[derive(Clone, Debug)]
enum PasswordStore {
    Environment(String),
    File(PathBuf),
}

impl LinkSpec {
    pub fn new(url: &str, run_time_zone: TimeZone) -> Result<Self> {
        let schemes = || DRIVERS.iter().flat_map(|driver| driver.schemes).copied().collect::<Vec<_>>().join(", ");
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let Some(driver) = DRIVERS.iter().find(|driver| driver.schemes.contains(&scheme.as_str())) else {
            let error = Error::usage("the link's URL does not start with a known scheme");
            return Err(error.with_hint(format_args!("the schemes are {}", schemes())));
        };
        let (rest, password) = take_password(rest)?;
        let config = LinkConfig {
            sql_log: SqlLog::default(),
            url: format!("{scheme}:{rest}"),
            password,
            password_origin: None,
            password_command: None,
            ssh: None,
            store_login: Default::default(),
            read_only: false,
            dry_run: false,
            time_zone: None,
            run_time_zone,
            connect_timeout: CONNECT_TIMEOUT,
            stall_timeout: STALL_TIMEOUT,
        };
        Ok(Self { driver, config, password_store: None })
    }

    pub fn set(&mut self, option: &str, value: &str) -> Result<()> {
        let invalid = |reason: String| Error::usage(format_args!("link option {option}: {reason}"));
        let timeout = || match parse_duration(value).map_err(invalid)? {
            Duration::ZERO => Err(invalid("it must be above zero".to_owned())),
            duration => Ok(duration),
        };
        match option {
            "password_env" => self.password_store = Some(PasswordStore::Environment(value.to_owned())),
            "password_file" => self.password_store = Some(PasswordStore::File(value.into())),
            "password_command" => self.config.password_command = Some(PasswordCommand::new(value).map_err(invalid)?),
            "ssh" => self.config.ssh = Some(Ssh::new(value).map_err(invalid)?),
            "read_only" => {
                self.config.read_only =
                    value.to_ascii_lowercase().parse().map_err(|_| invalid("expected true or false".to_owned()))?;
            }
            "access_key_env" | "secret_key_env" | "credentials" if !self.config.url.starts_with("s3:") => {
                return Err(invalid("it is only for an s3:// link".to_owned()));
            }
            "access_key_env" => self.config.store_login.access_key_env = Some(value.to_owned()),
            "secret_key_env" => self.config.store_login.secret_key_env = Some(value.to_owned()),
            "credentials" if value.eq_ignore_ascii_case("instance") => self.config.store_login.asks_instance = true,
            "credentials" => return Err(invalid("the only value is 'instance'".to_owned())),
            "time_zone" => self.config.time_zone = Some(value.to_owned()),
            "connect_timeout" => self.config.connect_timeout = timeout()?,
            "stall_timeout" => self.config.stall_timeout = timeout()?,
            _ => {
                return Err(Error::usage(format_args!("unknown link option {option}"))
                    .with_hint(format_args!("the link options are {}", LINK_OPTIONS.join(", ")))
                    .suggesting(option, LINK_OPTIONS));
            }
        }
        if self.password_store.is_some() && self.runs_command() {
            return Err(Error::usage(
                "a link that has password_command cannot also have password_env or password_file",
            ));
        }
        Ok(())
    }

    /// Whether connecting runs a shell command that the link's author chose.
    pub fn runs_command(&self) -> bool {
        self.config.password_command.is_some()
    }

    /// Read at the first connection, so that a link which a run does not use needs no password.
    pub(super) fn stored_password(&self) -> Result<Option<Secret>> {
        let password = match &self.password_store {
            None => return Ok(None),
            Some(PasswordStore::Environment(name)) => std::env::var(name)
                .map_err(|_| Error::usage(format_args!("password_env: the environment variable {name} is not set")))?,
            Some(PasswordStore::File(path)) => {
                let text = std::fs::read_to_string(path)
                    .map_err(|error| Error::usage(format_args!("password_file {}: {error}", path.display())))?;
                text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
            }
        };
        Ok(Some(Secret::new(password)))
    }
}

/// A number of seconds, or a span such as `500ms`, `45m` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(duration) if duration <= MAX_DURATION => Ok(duration),
        Some(_) => Err(format!("'{text}' is longer than a year")),
        None => Err(format!("'{text}' is not a length of time, such as '30s', '45m' or '2h'")),
    }
}

/// Splits what follows the scheme into a part that is safe to show, and the password.
/// The login ends at the last `@`, because people paste passwords without percent-encoding them.
fn take_password(rest: &str) -> Result<(String, Option<Secret>)> {
    let Some(address) = rest.strip_prefix("//") else { return Ok((rest.to_owned(), None)) };
    // A URL without a host has no login either, so any `@` in it belongs to a path or a parameter.
    let has_login = !address.starts_with('/');
    let starts_parameters = |at: &usize| address[..*at].contains('@') || address[..*at].contains('/');
    let parameters_at = address.match_indices('?').map(|(at, _)| at).rev().find(|at| {
        let name = address[at + 1..].split_once('=').map_or("@", |(name, _)| name);
        !name.contains('@') && (starts_parameters(at) || !address[*at..].contains('@'))
    });
    let (location, parameters) = parameters_at.map_or((address, ""), |at| (&address[..at], &address[at + 1..]));
    let (mut safe, mut password) = match location.rsplit_once('@') {
        Some((login, host)) if has_login => match login.split_once(':') {
            Some((user, password)) => (format!("//{user}@{host}"), Some(password)),
            None => (format!("//{location}"), None),
        },
        _ => (format!("//{location}"), None),
    };
    let mut separator = '?';
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some((name, value)) if name.eq_ignore_ascii_case("password") => password = Some(value),
            _ => safe.extend([std::mem::replace(&mut separator, '&')].into_iter().chain(parameter.chars())),
        }
    }
    let decode = |password| percent_decode_str(password).decode_utf8().map(Secret::new);
    let password = password.map(decode).transpose();
    Ok((safe, password.map_err(|_| Error::usage("the password in the link's URL is not UTF-8 once decoded"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_leaves_the_url_whatever_it_holds() {
        for (url, safe, password) in [
            ("mysql://app:s3cret@db:3306/shop", "mysql://app@db:3306/shop", Some("s3cret")),
            ("MySQL://app:p%40ss@db/shop?ssl-mode=required", "mysql://app@db/shop?ssl-mode=required", Some("p@ss")),
            ("postgres://app:a@b/c#d?e@db/shop", "postgres://app@db/shop", Some("a@b/c#d?e")),
            ("postgres://app:a?b=c@db/shop", "postgres://app@db/shop", Some("a?b=c")),
            ("postgres://app@db/x?password=p@ss&sslmode=require", "postgres://app@db/x?sslmode=require", Some("p@ss")),
            ("postgres:///x?service=s&password=p", "postgres:///x?service=s", Some("p")),
            ("mysql://app:p@/shop", "mysql://app@/shop", Some("p")),
            ("cassandra://u:p@one,two:9042/ks", "cassandra://u@one,two:9042/ks", Some("p")),
            ("sqlite:a:b@c.db?mode=rwc", "sqlite:a:b@c.db?mode=rwc", None),
            ("sqlite:///data/a:b@c.db", "sqlite:///data/a:b@c.db", None),
        ] {
            let config = LinkSpec::new(url, TimeZone::UTC).unwrap().config;
            assert_eq!((config.url.as_str(), config.password.as_ref().map(Secret::expose)), (safe, password));
        }
    }
}
