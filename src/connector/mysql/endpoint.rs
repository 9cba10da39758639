//! Turns a link's URL into sqlx's options, and logs in with them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use url::Url;

use super::failure;
use super::wire::Wire;
use crate::connector::login::PasswordCommand;
use crate::connector::tls::{self, Address, Encrypt, Files, Tunnel};
use crate::connector::{LinkConfig, Secret};
use crate::error::{Error, Kind, Result};
use crate::sync::lock;

const PARAMETERS: [&str; 5] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"];
const SSL_MODES: &str = "disabled, preferred, required, verify_ca and verify_identity";

const OUTDATED_TLS: &str = "the connection is not encrypted, because the server does not offer TLS 1.2 or later with ECDHE; \
    ssl-mode=required refuses such a server, and ssl-mode=disabled hides this notice";

#[derive(Clone)]
pub struct Endpoint {
    /// These leave out the database, which may be dropped while the link lives.
    options: MySqlConnectOptions,
    database: Option<String>,
    negotiated: Arc<Negotiated>,
    tls_files: Files,
    tunnel: Arc<Tunnel>,
    password: Option<Secret>,
    password_command: Option<PasswordCommand>,
    timeout: Duration,
}

/// What the first connection has found out. Later ones do not repeat its failed handshake, which the server logs.
#[derive(Default)]
struct Negotiated {
    has_outdated_tls: AtomicBool,
    notices: Mutex<Vec<String>>,
}

impl Endpoint {
    pub fn new(config: &LinkConfig) -> Result<Self> {
        let url = Url::parse(&config.url).map_err(|error| invalid_url(format_args!("{error}")))?;
        let host = url.host_str().filter(|host| !host.is_empty()).ok_or_else(|| invalid_url("it names no host"))?;
        // sqlx's defaults would change what the user's SQL means, and count unchanged rows as changed.
        let mut options = MySqlConnectOptions::new()
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .found_rows(false)
            .disable_statement_logging()
            .host(host);
        if let Some(port) = url.port() {
            options = options.port(port);
        }
        if !url.username().is_empty() {
            options = options.username(&decode(url.username())?);
        }
        if let Some(password) = config.password.as_ref().filter(|password| !password.expose().is_empty()) {
            options = options.password(password.expose());
        }
        let database = Some(decode(url.path().trim_matches('/'))?).filter(|name| !name.is_empty());
        let mut files = Files::default();
        let options = with_parameters(options, &url, &mut files)?;
        Ok(Self {
            tls_files: files.clone(),
            tunnel: Arc::new(tls_tunnel(&options, files).through(config.ssh.clone())),
            password: config.password.clone(),
            password_command: config.password_command.clone(),
            options,
            database,
            negotiated: Arc::default(),
            timeout: config.connect_timeout,
        })
    }

    pub async fn log_in(&self) -> Result<Wire> {
        // A wrong name is an error even where the server does not use the file.
        let Files { authority, certificate, key } = &self.tls_files;
        for file in [authority, certificate, key].into_iter().flatten() {
            std::fs::File::open(file)
                .map_err(|error| Error::failed(format_args!("cannot read {}: {error}", file.display())))?;
        }
        match &self.database {
            Some(database) => self.connect(&self.options.clone().database(database)).await,
            None => self.connect(&self.options).await,
        }
    }

    pub async fn log_in_without_database(&self) -> Result<Wire> {
        self.with_connect_timeout(self.connect(&self.options)).await
    }

    pub async fn with_connect_timeout<T>(&self, connecting: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.timeout, connecting).await.unwrap_or_else(|_| {
            let waited = humantime::format_duration(self.timeout);
            let error = Error::new(Kind::Disconnected, format_args!("timed out after {waited}"));
            Err(self.with_address(error).with_hint("check the address, or raise the link's connect_timeout"))
        })
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.negotiated.notices))
    }

    async fn with_password(&self, options: &MySqlConnectOptions) -> Result<(MySqlConnectOptions, Option<Secret>)> {
        let Some(command) = &self.password_command else { return Ok((options.clone(), self.password.clone())) };
        let password = command.ask(self.timeout).await?;
        Ok((options.clone().password(password.expose()), Some(password)))
    }

    async fn connect(&self, options: &MySqlConnectOptions) -> Result<Wire> {
        let (options, password) = self.with_password(options).await?;
        let password = password.as_ref().map_or("", Secret::expose);
        let Negotiated { has_outdated_tls, notices } = &*self.negotiated;
        let mut falls_back = has_outdated_tls.load(Ordering::Relaxed);
        let encrypt = match options.get_ssl_mode() {
            _ if falls_back => Encrypt::Never,
            MySqlSslMode::Disabled => Encrypt::Never,
            MySqlSslMode::Preferred => Encrypt::IfOffered,
            _ => Encrypt::Always,
        };
        let dial = |encrypt| Box::pin(self.tunnel.take_over_mysql(&options, password, encrypt));
        let mut outcome = dial(encrypt).await;
        if encrypt == Encrypt::IfOffered && outcome.as_ref().is_err_and(tls::is_outdated_server) {
            falls_back = true;
            outcome = dial(Encrypt::Never).await;
            if outcome.is_ok() && !has_outdated_tls.swap(true, Ordering::Relaxed) {
                lock(notices).push(OUTDATED_TLS.to_owned());
            }
        }
        outcome.map(|(socket, offers)| Wire::new(socket, offers)).map_err(|error| {
            let mut error = self.with_address(failure::login_error(error));
            if falls_back && error.kind() != Kind::Disconnected {
                error = error.with_hint("xdb tried without TLS, because the server does not offer TLS 1.2 with ECDHE");
            }
            error
        })
    }

    fn with_address(&self, error: Error) -> Error {
        match self.options.get_socket() {
            Some(socket) => error.context(format_args!("cannot connect to {}", socket.display())),
            None => {
                error.context(format_args!("cannot connect to {}:{}", self.options.get_host(), self.options.get_port()))
            }
        }
    }
}

fn with_parameters(mut options: MySqlConnectOptions, url: &Url, files: &mut Files) -> Result<MySqlConnectOptions> {
    let mut mode = None;
    for (name, value) in url.query_pairs() {
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "sslmode" => mode = Some(ssl_mode(&value)?),
            "sslca" => files.authority = Some(PathBuf::from(&*value)),
            "sslcert" => files.certificate = Some(PathBuf::from(&*value)),
            "sslkey" => files.key = Some(PathBuf::from(&*value)),
            "socket" => options = options.socket(&*value),
            _ => {
                return Err(Error::usage(format_args!("unknown URL parameter {name}"))
                    .with_hint(format_args!("the parameters are {}", PARAMETERS.join(", ")))
                    .suggesting(&name, PARAMETERS));
            }
        }
    }
    // As in the mysql client, naming an authority asks for the certificate to be checked.
    let default = if files.authority.is_some() { MySqlSslMode::VerifyCa } else { MySqlSslMode::Preferred };
    Ok(options.ssl_mode(mode.unwrap_or(default)))
}

fn tls_tunnel(options: &MySqlConnectOptions, files: Files) -> Tunnel {
    let (address, host) = (address(options), options.get_host());
    match options.get_ssl_mode() {
        MySqlSslMode::VerifyCa => Tunnel::checked(address, host, false, files),
        MySqlSslMode::VerifyIdentity => Tunnel::checked(address, host, true, files),
        _ => Tunnel::unchecked(address, host, files),
    }
}

fn address(options: &MySqlConnectOptions) -> Address {
    match options.get_socket() {
        Some(socket) => Address::Unix(socket.clone()),
        None => Address::Tcp(options.get_host().to_owned(), options.get_port()),
    }
}

fn ssl_mode(text: &str) -> Result<MySqlSslMode> {
    let unknown = || Error::usage(format_args!("unknown ssl-mode {text}"));
    text.replace('-', "_").parse().map_err(|_| unknown().with_hint(format_args!("the modes are {SSL_MODES}")))
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(invalid_url)?.into_owned())
}

fn invalid_url(reason: impl std::fmt::Display) -> Error {
    Error::usage(format_args!("the link's URL is not valid: {reason}"))
        .with_hint("write it as mysql://user:password@host:port/database")
}
