//! A link's URL and options.

use std::fmt;
use std::time::Duration;

use super::SqlLog;
use super::lake::StoreLogin;
use super::login::{PasswordCommand, Ssh};

/// Text that must never be shown or stored.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[derive(Clone, Debug)]
pub struct LinkConfig {
    /// With its scheme in lower case and its password taken out, so it is safe to show.
    pub url: String,
    pub password: Option<Secret>,
    /// The line or the variable that gave the password, if the link itself did not.
    pub password_origin: Option<String>,
    /// A connector asks it for each new connection. It wins over `password`.
    pub password_command: Option<PasswordCommand>,
    pub ssh: Option<Ssh>,
    pub store_login: StoreLogin,
    pub read_only: bool,
    /// Connecting must leave no trace, such as a new database file.
    pub dry_run: bool,
    /// The link's `time_zone` option: a zone name or an offset such as `+08:00`.
    pub time_zone: Option<String>,
    pub run_time_zone: jiff::tz::TimeZone,
    pub connect_timeout: Duration,
    pub stall_timeout: Duration,
    pub sql_log: SqlLog,
}
