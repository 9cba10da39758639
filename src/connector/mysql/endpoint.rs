//! Turns a link's URL into sqlx's options, and logs in with them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};
use url::Url;

use super::encryption::{Encryption, Negotiated};
use super::failure;
use crate::connector::login::{PasswordCommand, Ssh};
use crate::connector::tls::{self, Address, Files, Tunnel};
use crate::connector::{LinkConfig, Secret};
use crate::error::{Error, Kind, Result};

const PARAMETERS: [&str; 5] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"];
const SSL_MODES: &str = "disabled, preferred, required, verify_ca and verify_identity";

/// This is enough for every size of `INSERT` that one writer uses.
const PREPARED_STATEMENTS: usize = 24;

#[derive(Clone)]
pub struct Endpoint {
    /// These leave out the database, which may be dropped while the link lives.
    options: MySqlConnectOptions,
    database: Option<String>,
    negotiated: Arc<Negotiated>,
    tls_files: Vec<PathBuf>,
    tunnel: Option<Arc<Tunnel>>,
    password: Option<Secret>,
    password_command: Option<PasswordCommand>,
    ssh: Option<Ssh>,
    timeout: Duration,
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
            .statement_cache_capacity(PREPARED_STATEMENTS)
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
            tls_files: [&files.authority, &files.certificate, &files.key].into_iter().flatten().cloned().collect(),
            tunnel: tls_tunnel(&options, files).map(|tunnel| Arc::new(tunnel.through(config.ssh.clone()))),
            password: config.password.clone(),
            password_command: config.password_command.clone(),
            ssh: config.ssh.clone(),
            options,
            database,
            negotiated: Arc::default(),
            timeout: config.connect_timeout,
        })
    }

    pub async fn log_in(&self) -> Result<MySqlConnection> {
        // sqlx's error would not name the file.
        for file in &self.tls_files {
            std::fs::File::open(file)
                .map_err(|error| Error::failed(format_args!("cannot read {}: {error}", file.display())))?;
        }
        match &self.database {
            Some(database) => self.connect(&self.options.clone().database(database)).await,
            None => self.connect(&self.options).await,
        }
    }

    pub async fn log_in_without_database(&self) -> Result<MySqlConnection> {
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
        self.negotiated.take_notices()
    }

    async fn connect(&self, options: &MySqlConnectOptions) -> Result<MySqlConnection> {
        let mut password = self.password.clone();
        let mut options = options.clone();
        if let Some(command) = &self.password_command {
            options = options.password(password.insert(command.ask(self.timeout).await?).expose());
        }
        let options = &options;
        let password = password.as_ref().map_or("", |password| password.expose());
        let mode = options.get_ssl_mode();
        let is_checked = matches!(mode, MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity);
        let usual = if is_checked { Encryption::Tunnel } else { Encryption::Driver };
        let mut encryption = self.negotiated.fallback().unwrap_or(usual);
        let mut outcome = self.dial(options, password, encryption).await;
        if encryption == Encryption::Driver && outcome.as_ref().is_err_and(tls::is_unreadable_certificate) {
            encryption = Encryption::Tunnel;
            outcome = self.dial(options, password, encryption).await;
        }
        if matches!(mode, MySqlSslMode::Preferred) && outcome.as_ref().is_err_and(tls::is_outdated_server) {
            encryption = Encryption::Off;
            outcome = self.dial(options, password, encryption).await;
        }
        if outcome.is_ok() && encryption != usual {
            self.negotiated.remember(encryption);
        }
        outcome.map_err(|error| {
            let mut error = self.with_address(failure::login_error(error));
            if encryption == Encryption::Off && error.kind() != Kind::Disconnected {
                error = error.with_hint("xdb tried without TLS, because the server does not offer TLS 1.2 with ECDHE");
            }
            error
        })
    }

    /// Makes one attempt to log in.
    async fn dial(
        &self,
        options: &MySqlConnectOptions,
        password: &str,
        encryption: Encryption,
    ) -> sqlx::Result<MySqlConnection> {
        let mut options = options.clone();
        if encryption == Encryption::Off {
            options = options.ssl_mode(MySqlSslMode::Disabled);
        }
        match &self.tunnel {
            Some(tunnel) if encryption == Encryption::Tunnel => {
                Box::pin(tunnel.connect_mysql(&options, password)).await
            }
            _ if let Some(ssh) = &self.ssh => Box::pin(ssh.connect_mysql(&options)).await,
            _ => Box::pin(options.connect()).await,
        }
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
            "sslcert" => options = options.ssl_client_cert(files.certificate.insert(PathBuf::from(&*value))),
            "sslkey" => options = options.ssl_client_key(files.key.insert(PathBuf::from(&*value))),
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

/// Returns `None` where only sqlx's own TLS is used: TLS is off, or the system's authorities are trusted.
fn tls_tunnel(options: &MySqlConnectOptions, files: Files) -> Option<Tunnel> {
    let address = match options.get_socket() {
        Some(socket) => Address::Unix(socket.clone()),
        None => Address::Tcp(options.get_host().to_owned(), options.get_port()),
    };
    let host = options.get_host();
    match options.get_ssl_mode() {
        MySqlSslMode::Disabled => None,
        MySqlSslMode::Preferred | MySqlSslMode::Required => Some(Tunnel::unchecked(address, host, files)),
        MySqlSslMode::VerifyCa => Tunnel::new(address, host, false, files),
        MySqlSslMode::VerifyIdentity => Tunnel::new(address, host, true, files),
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
