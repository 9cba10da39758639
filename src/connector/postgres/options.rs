//! A link's URL as the driver's options, and logging in with them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures::TryFutureExt;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::wire::Wire;
use super::{failure, notices};
use crate::connector::login::{PasswordCommand, Ssh};
use crate::connector::tls::{Address, Encrypt, Files, Socket, Tunnel, inline_pem, postgres_hint};
use crate::connector::{LinkConfig, SqlLog, parse_duration};
use crate::error::{Error, Kind, Result};

const PARAMETERS: [&str; 13] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "application_name",
    "options",
    "connect_timeout",
    "service",
];

/// As `sslrootcert`, this stands for the system's authorities.
const SYSTEM: &str = "system";

#[derive(Clone)]
pub struct Server {
    options: Arc<PgConnectOptions>,
    tls_files: Arc<[String]>,
    tunnel: Option<Arc<Tunnel>>,
    /// The way to the server for a connection that xdb takes over from the driver.
    takeover: Arc<(Tunnel, Encrypt)>,
    password_command: Option<PasswordCommand>,
    ssh: Option<Ssh>,
    hostaddr: Option<String>,
    connect_timeout: Duration,
    pub sql_log: SqlLog,
    pub stall_timeout: Duration,
    pub read_only: bool,
    /// The zone is spelled as `SET TimeZone` takes it.
    pub time_zone: String,
    /// An earlier connection has found a pooler, and has seen that it does not share backends.
    pub has_session_pooler: Arc<AtomicBool>,
}

impl Server {
    pub fn new(config: &LinkConfig) -> Result<Self> {
        let url = Url::parse(&config.url)
            .map_err(|error| Error::usage(format_args!("the link's URL is not valid: {error}")))?;
        let mut connect_timeout = config.connect_timeout;
        for (name, value) in url.query_pairs() {
            if !PARAMETERS.contains(&&*name) {
                return Err(Error::usage(format_args!("unknown URL parameter {name}"))
                    .with_hint(format_args!("the parameters are {}", PARAMETERS.join(", ")))
                    .suggesting(&name, PARAMETERS));
            }
            if name == "connect_timeout" && value != "0" {
                connect_timeout = parse_duration(&value).map_err(Error::usage)?;
            }
        }
        let tls_files = url.query_pairs().filter(|(name, _)| ["sslrootcert", "sslcert", "sslkey"].contains(&&**name));
        let (options, tunnel, files) = with_tls(options(&url, config)?, &url);
        let (takeover, encrypt) = takeover_tunnel(&options, &url, files);
        Ok(Self {
            tls_files: tls_files.map(|(_, file)| file.into_owned()).filter(|file| file != SYSTEM).collect(),
            options: Arc::new(options),
            takeover: Arc::new((takeover.through(config.ssh.clone()), encrypt)),
            tunnel: tunnel.map(|tunnel| Arc::new(tunnel.through(config.ssh.clone()))),
            password_command: config.password_command.clone(),
            ssh: config.ssh.clone(),
            hostaddr: setting(&url, "hostaddr", "PGHOSTADDR"),
            connect_timeout,
            sql_log: config.sql_log.clone(),
            stall_timeout: config.stall_timeout,
            read_only: config.read_only,
            time_zone: time_zone(config),
            has_session_pooler: Arc::default(),
        })
    }

    pub async fn log_in(&self) -> Result<Wire> {
        for file in self.tls_files.iter() {
            // The driver's own error would not name the file.
            std::fs::File::open(file)
                .map_err(|error| Error::failed(format_args!("cannot read the TLS file {file}: {error}")))?;
        }
        notices::prepare();
        let options = self.with_password().await?;
        let connection = match &self.tunnel {
            Some(tunnel) => Box::pin(tunnel.connect_postgres(&options)).await,
            None if let Some(ssh) = &self.ssh => {
                Box::pin(ssh.connect_postgres(&options, self.hostaddr.as_deref())).await
            }
            None => options.connect().await,
        };
        connection
            .map(|connection| Wire::new(connection, self.sql_log.clone()))
            .map_err(|error| self.login_error(error))
    }

    /// Logs in for logical replication, and returns the socket.
    pub async fn take_over(&self) -> Result<Box<dyn Socket>> {
        let (tunnel, encrypt) = &*self.takeover;
        let options = self.with_password().await?;
        let login = tunnel.take_over_postgres(&options, *encrypt).map_err(|error| self.login_error(error));
        self.with_connect_timeout(login).await
    }

    async fn with_password(&self) -> Result<Arc<PgConnectOptions>> {
        let Some(command) = &self.password_command else { return Ok(self.options.clone()) };
        let password = command.ask(self.connect_timeout).await?;
        Ok(Arc::new(PgConnectOptions::clone(&self.options).password(password.expose())))
    }

    fn login_error(&self, error: sqlx::Error) -> Error {
        match error {
            sqlx::Error::Database(_) => failure::translate(error),
            sqlx::Error::Io(cause) => {
                // A certificate that was refused will be refused again.
                let is_permanent = cause.kind() == std::io::ErrorKind::InvalidData;
                let error = self.connect_error(if is_permanent { Kind::Failed } else { Kind::Disconnected }, &cause);
                match postgres_hint(&cause) {
                    Some(hint) => error.with_hint(hint),
                    None => error,
                }
            }
            other => self.connect_error(Kind::Failed, other),
        }
    }

    /// The same server and login, for another of its databases.
    pub fn with_database(&self, database: &str) -> Self {
        Self { options: Arc::new(PgConnectOptions::clone(&self.options).database(database)), ..self.clone() }
    }

    pub async fn with_connect_timeout<T>(&self, connecting: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.connect_timeout, connecting).await.unwrap_or_else(|_| {
            let waited = humantime::format_duration(self.connect_timeout);
            Err(self.connect_error(Kind::Disconnected, format_args!("timed out after {waited}")))
        })
    }

    fn connect_error(&self, kind: Kind, cause: impl std::fmt::Display) -> Error {
        let socket = self.options.get_socket().map(|folder| folder.display().to_string());
        let host = socket.as_deref().unwrap_or(self.options.get_host());
        Error::new(kind, format_args!("cannot connect to {host}:{}: {cause}", self.options.get_port()))
    }
}

fn options(url: &Url, config: &LinkConfig) -> Result<PgConnectOptions> {
    let options = PgConnectOptions::from_url(url).map_err(Error::usage)?;
    // Named statements would show in the user's session, and break on `DISCARD ALL`.
    let mut options = options.statement_cache_capacity(0).extra_float_digits(None).disable_statement_logging();
    if let Some(password) = &config.password {
        options = options.password(password.expose());
    }
    if options.get_application_name().is_none() {
        options = options.application_name("xdb");
    }
    Ok(options)
}

/// Chooses the TLS mode as libpq does. There is no tunnel without TLS, or where the system's authorities are trusted.
fn with_tls(options: PgConnectOptions, url: &Url) -> (PgConnectOptions, Option<Tunnel>, Files) {
    let file = |name, variable| setting(url, name, variable).map(PathBuf::from);
    let default = || dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
    let authority = file("sslrootcert", "PGSSLROOTCERT").or_else(default);
    let is_system = authority.as_deref() == Some(Path::new(SYSTEM));
    let is_in_url = url.query_pairs().any(|(name, _)| name == "sslrootcert");
    let has_authority =
        is_in_url || authority.as_deref().is_some_and(|file| file.exists() || inline_pem(file).is_some());
    let is_local = options.get_socket().is_some() || options.get_host().starts_with('/');
    let mode = match options.get_ssl_mode() {
        PgSslMode::Disable => PgSslMode::Disable,
        // A public authority signs for anybody, so only the name tells the right server.
        _ if is_system && !is_local => PgSslMode::VerifyFull,
        PgSslMode::Require if has_authority => PgSslMode::VerifyCa,
        // `allow` can reach a server that demands TLS.
        PgSslMode::Allow => PgSslMode::Prefer,
        mode => mode,
    };
    // The driver has its own reading of `sslrootcert`, which must not add to the system's authorities.
    let options = options.ssl_mode(mode).ssl_root_cert_from_pem(Vec::new());
    let authority = authority.filter(|_| !is_system);
    let files = Files { authority, certificate: file("sslcert", "PGSSLCERT"), key: file("sslkey", "PGSSLKEY") };
    let (address, host) = (address(&options, url), options.get_host());
    let tunnel = match mode {
        // The server refuses TLS on a Unix socket, and the driver says so.
        _ if is_system || is_local => None,
        PgSslMode::Disable => None,
        PgSslMode::Prefer | PgSslMode::Require => Some(Tunnel::unchecked(address, host, files.clone())),
        _ => Tunnel::new(address, host, matches!(mode, PgSslMode::VerifyFull), files.clone()),
    };
    (options, tunnel, files)
}

fn takeover_tunnel(options: &PgConnectOptions, url: &Url, files: Files) -> (Tunnel, Encrypt) {
    let (address, host) = (address(options, url), options.get_host());
    match options.get_ssl_mode() {
        PgSslMode::Disable => (Tunnel::unchecked(address, host, files), Encrypt::Never),
        PgSslMode::Allow | PgSslMode::Prefer => (Tunnel::unchecked(address, host, files), Encrypt::IfOffered),
        PgSslMode::Require => (Tunnel::unchecked(address, host, files), Encrypt::Always),
        PgSslMode::VerifyCa => (Tunnel::checked(address, host, false, files), Encrypt::Always),
        PgSslMode::VerifyFull => (Tunnel::checked(address, host, true, files), Encrypt::Always),
    }
}

fn address(options: &PgConnectOptions, url: &Url) -> Address {
    let (host, port) = (options.get_host(), options.get_port());
    match options.get_socket().cloned().or_else(|| host.starts_with('/').then(|| host.into())) {
        Some(folder) => Address::Unix(folder.join(format!(".s.PGSQL.{port}"))),
        None => Address::Tcp(setting(url, "hostaddr", "PGHOSTADDR").unwrap_or_else(|| host.to_owned()), port),
    }
}

/// Returns the URL's parameter, or else the environment variable.
fn setting(url: &Url, name: &str, variable: &str) -> Option<String> {
    let given = url.query_pairs().filter(|(other, _)| other == name).last().map(|(_, value)| value.into_owned());
    given.or_else(|| std::env::var(variable).ok()).filter(|value| !value.is_empty())
}

fn time_zone(config: &LinkConfig) -> String {
    let run = &config.run_time_zone;
    let zone = config.time_zone.as_deref().or(run.iana_name());
    let zone = zone.map_or_else(|| run.to_offset(jiff::Timestamp::now()).to_string(), str::to_owned);
    // The server reads a bare offset the POSIX way, in which positive is west of Greenwich.
    let offset = zone.trim_start_matches("UTC").trim_start_matches("GMT");
    match offset.split_at_checked(1) {
        Some((sign @ ("+" | "-"), amount)) => {
            let amount = match amount.split_at_checked(2) {
                Some((hours, minutes)) if amount.len() == 4 && !amount.contains(':') => format!("{hours}:{minutes}"),
                _ => amount.to_owned(),
            };
            format!("<{sign}{amount}>{}{amount}", if sign == "+" { '-' } else { '+' })
        }
        _ => zone,
    }
}
