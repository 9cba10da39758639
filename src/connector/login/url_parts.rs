//! A link's URL in parts, any of which may be missing. The `url` crate refuses a user or a port without a host.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::form_urlencoded;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The parameters are decoded. The other parts are spelled as in the URL, and are empty if it lacks them.
#[derive(Clone, PartialEq)]
pub struct UrlParts {
    pub scheme: String,
    pub user: String,
    pub host: String,
    pub port: String,
    pub database: String,
    pub parameters: Vec<(String, String)>,
}

impl UrlParts {
    /// `url` has no password. Returns `None` if it has no `://`.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = location.split_once('/').unwrap_or((location, ""));
        let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = match address.rsplit_once(':') {
            Some(parts) if !address.ends_with(']') => parts,
            _ => (address, ""),
        };
        Some(Self {
            scheme: scheme.to_owned(),
            user: user.to_owned(),
            host: host.to_owned(),
            port: port.to_owned(),
            database: database.to_owned(),
            parameters: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        })
    }

    /// Returns the last value of this parameter.
    pub fn parameter(&self, wanted: &str) -> Option<&str> {
        self.parameters.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn add_parameter(&mut self, name: &str, value: &str) {
        self.parameters.push((name.to_owned(), value.to_owned()));
    }

    /// `host` is a name, an IP address or a socket's path.
    pub fn set_host(&mut self, host: &str) {
        let bare = host.trim_matches(['[', ']']);
        self.host = if bare.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{bare}]") } else { encode(host) };
    }

    /// The URL without its parameters.
    pub fn location(&self) -> String {
        let Self { scheme, user, host, port, database, .. } = self;
        let at = if user.is_empty() { "" } else { "@" };
        let colon = if port.is_empty() { "" } else { ":" };
        format!("{scheme}://{user}{at}{host}{colon}{port}/{database}")
    }
}

impl fmt::Display for UrlParts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location())?;
        if self.parameters.is_empty() {
            return Ok(());
        }
        write!(f, "?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish())
    }
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
