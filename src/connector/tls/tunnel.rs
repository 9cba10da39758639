//! TLS for a link that names its certificate authority, or whose certificates sqlx cannot read. sqlx would trust the
//! system's authorities too, and takes neither a verifier nor an open socket. So xdb makes the TLS connection itself,
//! and sqlx reaches it through a Unix socket that serves one connection, from this process only.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::config::{client_config, describe, named_roots, system_roots};
use super::errors::{permanent_error, with_authority};
use crate::connector::login::Ssh;
use crate::error::{Error, Result};

const BUFFER_BYTES: usize = 64 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) type Encrypted = TlsStream<Box<dyn Socket>>;

pub enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

/// The PEM files that a link names.
#[derive(Clone, Default)]
pub struct Files {
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

pub struct Tunnel {
    pub(super) address: Address,
    pub(super) ssh: Option<Ssh>,
    host: String,
    checks_host: bool,
    /// With `None`, any certificate is accepted.
    authority: Option<PathBuf>,
    /// Without an `authority`, the system's are trusted.
    trusts_system: bool,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    /// The files are read once, at the first connection.
    config: OnceLock<Arc<ClientConfig>>,
}

impl Tunnel {
    /// Returns `None` if the files name no authority. With `checks_host`, the server's certificate must name `host`.
    pub fn new(address: Address, host: &str, checks_host: bool, files: Files) -> Option<Self> {
        let authority = Some(files.authority.clone()?);
        Some(Self { checks_host, authority, ..Self::unchecked(address, host, files) })
    }

    /// Encrypts, and accepts any certificate.
    pub fn unchecked(address: Address, host: &str, files: Files) -> Self {
        let Files { certificate, key, .. } = files;
        let host = without_brackets(host).to_owned();
        Self {
            address,
            ssh: None,
            host,
            checks_host: false,
            authority: None,
            trusts_system: false,
            certificate,
            key,
            config: OnceLock::new(),
        }
    }

    /// Checks the certificate against the authority in `files`, or else against the system's.
    pub fn checked(address: Address, host: &str, checks_host: bool, files: Files) -> Self {
        Self {
            checks_host,
            authority: files.authority.clone(),
            trusts_system: true,
            ..Self::unchecked(address, host, files)
        }
    }

    pub(super) fn checks_certificate(&self) -> bool {
        self.authority.is_some()
    }

    pub(super) async fn connect_socket(&self) -> io::Result<Box<dyn Socket>> {
        match &self.address {
            address if let Some(ssh) = &self.ssh => ssh.connect_socket(address).await,
            Address::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
            Address::Tcp(host, port) => {
                let socket = TcpStream::connect((without_brackets(host), *port)).await?;
                socket.set_nodelay(true)?;
                Ok(Box::new(socket))
            }
        }
    }

    pub(super) async fn encrypt(&self, socket: Box<dyn Socket>) -> io::Result<Encrypted> {
        let config = self.config().map_err(permanent_error)?;
        let name = ServerName::try_from(self.host.clone()).map_err(permanent_error)?;
        let encrypted = TlsConnector::from(config).connect(name, socket).await;
        encrypted.map_err(|error| match &self.authority {
            Some(authority) => with_authority(error, describe(authority)),
            None => error,
        })
    }

    fn config(&self) -> Result<Arc<ClientConfig>> {
        if let Some(config) = self.config.get() {
            return Ok(config.clone());
        }
        if self.certificate.is_some() != self.key.is_some() {
            return Err(Error::usage("the client's certificate and key must be given together"));
        }
        let roots = self.authority.as_deref().map(named_roots).transpose()?;
        let roots = roots.or_else(|| self.trusts_system.then(system_roots));
        let identity = self.certificate.as_deref().zip(self.key.as_deref());
        let config = client_config(roots, self.checks_host.then(Vec::new), identity)?;
        Ok(self.config.get_or_init(|| config).clone())
    }
}

/// A URL has an IPv6 address in brackets.
fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

/// The socket that the driver connects to.
pub(super) struct LocalSocket {
    listener: UnixListener,
    pub folder: PathBuf,
    _removed_on_drop: Option<TempDir>,
}

impl LocalSocket {
    pub fn listen(name: &str) -> io::Result<Self> {
        // A name that starts with NUL is in Linux's abstract namespace, which needs no writable folder.
        let temporary = if cfg!(target_os = "linux") { None } else { Some(TempDir::new()?) };
        let folder = match &temporary {
            Some(temporary) => temporary.path().to_owned(),
            None => format!("\0xdb-{}-{:032x}", std::process::id(), fastrand::u128(..)).into(),
        };
        Ok(Self { listener: UnixListener::bind(folder.join(name))?, folder, _removed_on_drop: temporary })
    }

    /// Another process must not get a connection that carries the client's certificate.
    pub async fn accept(self) -> io::Result<UnixStream> {
        loop {
            let (driver, _) = self.listener.accept().await?;
            if driver.peer_cred()?.pid().is_some_and(|pid| u32::try_from(pid) == Ok(std::process::id())) {
                return Ok(driver);
            }
        }
    }
}

/// Passes bytes both ways from now on. A failure reaches the driver as a closed connection.
pub(super) fn forward(mut driver: UnixStream, mut server: Box<dyn Socket>) {
    tokio::spawn(async move {
        let _ = tokio::io::copy_bidirectional_with_sizes(&mut driver, &mut server, BUFFER_BYTES, BUFFER_BYTES).await;
    });
}
