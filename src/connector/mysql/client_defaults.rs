//! Fills the gaps of a login from `~/.my.cnf` and `MYSQL_PWD`.
//!
//! They never change a login that works without them. So a URL that names a host is tried as it is, and they are used
//! only after that has failed. They choose the server only for a URL that names none: a fallback to another port would
//! send a job to another server on the day when its own is down.

use sqlx::mysql::MySqlSslMode;

use super::option_file::OptionFile;
use crate::connector::login::{FileSetting, LoginRules, UrlParts, encode};
use crate::connector::{LinkConfig, Secret};
use crate::error::{Error, Kind, Result};

pub const LOGIN_RULES: LoginRules = LoginRules { ssh_refusal: None, complete, fall_back };

const LOCALHOST: &str = "localhost";
const DEFAULT_PORT: &str = "3306";

fn complete(config: &mut LinkConfig) -> Result<Option<String>> {
    let Some(mut url) = UrlParts::parse(&config.url).filter(|url| url.host.is_empty()) else { return Ok(None) };
    let file = option_file()?;
    add_place(&mut url, &file)?;
    add_account(&mut url, config, &file)?;
    config.url = url.to_string();
    if let Some(socket) = parameter(&url, "socket").map(str::to_owned) {
        url.set_host(&socket);
    }
    Ok(Some(url.location()))
}

fn fall_back(config: &LinkConfig, error: Error) -> Result<LinkConfig> {
    let Some(url) = UrlParts::parse(&config.url) else { return Err(error) };
    if !matches!(error.kind(), Kind::Login | Kind::Failed) {
        return Err(with_unused_port(error, &url));
    }
    let mut other = config.clone();
    let mut other_url = url.clone();
    if let Err(unusable) = option_file().and_then(|file| add_account(&mut other_url, &mut other, &file)) {
        // The error keeps its kind, so that the shell still asks for a password.
        return Err(error.with_hint(unusable.message()));
    }
    if other_url == url && other.password == config.password {
        return Err(error);
    }
    other.url = other_url.to_string();
    Ok(other)
}

fn option_file() -> Result<OptionFile> {
    match dirs::home_dir() {
        Some(home) => OptionFile::read(&home.join(".my.cnf")),
        None => Ok(OptionFile::default()),
    }
}

/// Explains why xdb did not go where the mysql client goes.
fn with_unused_port(error: Error, url: &UrlParts) -> Error {
    if error.kind() == Kind::Disconnected
        && url.port.is_empty()
        && parameter(url, "socket").is_none()
        && let Ok(file) = option_file()
        && let Some(port) = file.get("port").filter(|port| port.value != DEFAULT_PORT)
    {
        return error.with_hint(format_args!("the port in {} is used only if the URL names no host", port.line));
    }
    error
}

fn add_place(url: &mut UrlParts, file: &OptionFile) -> Result<()> {
    let host = file.get("host").map(FileSetting::host).transpose()?;
    let is_tcp = file.get("protocol").is_some_and(|protocol| protocol.value.eq_ignore_ascii_case("tcp"));
    // As in the mysql client, the socket is for localhost only.
    let may_use_socket = !is_tcp && url.port.is_empty() && host.is_none_or(|host| host == LOCALHOST);
    if may_use_socket
        && parameter(url, "socket").is_none()
        && let Some(socket) = file.get("socket")
    {
        url.add_parameter("socket", socket.text()?);
    }
    if url.port.is_empty()
        && let Some(port) = file.get("port")
    {
        url.port = port.port()?.to_owned();
    }
    if host.is_none() && url.port.is_empty() && parameter(url, "socket").is_none() {
        return Err(Error::usage("the link's URL names no host, and neither does ~/.my.cnf")
            .with_hint("write it as mysql://user:password@host:port/database"));
    }
    url.set_host(host.unwrap_or(LOCALHOST));
    if url.database.is_empty()
        && let Some(database) = file.get("database")
    {
        url.database = encode(database.text()?);
    }
    Ok(())
}

/// The file's TLS options come along with its password, which must not travel less safely than the file asks.
fn add_account(url: &mut UrlParts, config: &mut LinkConfig, file: &OptionFile) -> Result<()> {
    if url.user.is_empty()
        && let Some(user) = file.get("user")
    {
        url.user = encode(user.text()?);
    }
    if config.password.is_none() && config.password_command.is_none() {
        if let Some(password) = file.last(&["password", "pass"]).filter(|password| !password.value.is_empty()) {
            config.password = Some(Secret::new(password.text()?));
            config.password_origin = Some(password.line.to_string());
        } else if let Ok(password) = std::env::var("MYSQL_PWD") {
            config.password = Some(Secret::new(password));
            config.password_origin = Some("MYSQL_PWD".to_owned());
        }
    }
    // An authority in the URL implies a mode, which the file must not weaken.
    if parameter(url, "ssl-mode").or(parameter(url, "ssl-ca")).is_none()
        && let Some(mode) = ssl_mode(file)?
    {
        url.add_parameter("ssl-mode", mode);
    }
    for name in ["ssl-ca", "ssl-cert", "ssl-key"] {
        if parameter(url, name).is_none()
            && let Some(path) = file.get(name)
        {
            url.add_parameter(name, path.text()?);
        }
    }
    Ok(())
}

/// MySQL's client has `ssl-mode`, and MariaDB's has switches.
fn ssl_mode(file: &OptionFile) -> Result<Option<&str>> {
    if let Some(mode) = file.get("ssl-mode") {
        let is_known = mode.value.replace('-', "_").parse::<MySqlSslMode>().is_ok();
        return mode.require(is_known, "disabled, preferred, required, verify_ca or verify_identity").map(Some);
    }
    if switch(file, "ssl-verify-server-cert") == Some(true) {
        return Ok(Some("verify_identity"));
    }
    Ok((switch(file, "ssl") == Some(false)).then_some("disabled"))
}

fn switch(file: &OptionFile, name: &str) -> Option<bool> {
    let option = file.last(&[name, &format!("skip-{name}"), &format!("disable-{name}")])?;
    let is_off = ["0", "off", "false"].iter().any(|word| option.value.eq_ignore_ascii_case(word));
    Some(option.name == name && !is_off)
}

/// A URL may spell `ssl-ca` as `ssl_ca` or `sslCa`.
fn parameter<'a>(url: &'a UrlParts, wanted: &str) -> Option<&'a str> {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "");
    url.parameters.iter().rfind(|(name, _)| plain(name) == plain(wanted)).map(|(_, value)| value.as_str())
}
