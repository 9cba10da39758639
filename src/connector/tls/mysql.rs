//! Starts TLS in MySQL's protocol, where that happens in the middle of the login.

use std::io;

use futures::TryFutureExt;
use rustls::AlertDescription;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::errors::{permanent_error, rustls_error, tls_not_offered, webpki_error};
use super::tunnel::{Encrypted, LocalSocket, Socket, Tunnel, forward};

const SOCKET_NAME: &str = "mysql";
/// `CLIENT_SSL`, within the second byte of the capabilities.
const SSL_BIT: u8 = 0x08;
/// The request for TLS is the start of the login packet, up to the user's name.
const SSL_REQUEST_BYTES: usize = 32;
const OK: u8 = 0x00;
const ERROR: u8 = 0xff;
const FAST_LOGIN_SUCCEEDED: &[u8] = &[1, 3];
const FULL_LOGIN_NEEDED: &[u8] = &[1, 4];
const SWITCH_TO_SHA256: &[u8] = b"\xfesha256_password\0";

struct Packet {
    number: u8,
    body: Vec<u8>,
}

impl Tunnel {
    pub async fn connect_mysql(&self, options: &MySqlConnectOptions, password: &str) -> sqlx::Result<MySqlConnection> {
        let local = LocalSocket::listen(SOCKET_NAME)?;
        let options = options.clone().socket(local.folder.join(SOCKET_NAME)).ssl_mode(MySqlSslMode::Disabled);
        let ((), connection) = tokio::try_join!(self.start_mysql(local, password).err_into(), options.connect())?;
        Ok(connection)
    }

    async fn start_mysql(&self, local: LocalSocket, password: &str) -> io::Result<()> {
        let mut driver = local.accept().await?;
        let mut server = self.connect_socket().await?;
        let mut greeting = Packet::read(&mut server).await?;
        if greeting.body.first() == Some(&ERROR) {
            return greeting.write(&mut driver).await;
        }
        if !offers_tls(&greeting.body) {
            return Err(tls_not_offered());
        }
        // For this plugin the driver would ask for a key before its login packet. The server switches back if need be.
        if let Some(start) = greeting.body.strip_suffix(b"sha256_password\0") {
            greeting.body = [start, b"mysql_native_password\0"].concat();
        }
        greeting.write(&mut driver).await?;
        let mut login = Packet::read(&mut driver).await?;
        if login.body.len() < SSL_REQUEST_BYTES {
            return Err(permanent_error("the server asks for an authentication plugin that xdb does not support"));
        }
        login.body[1] |= SSL_BIT;
        Packet { number: login.number, body: login.body[..SSL_REQUEST_BYTES].to_vec() }.write(&mut server).await?;
        let mut server = self.encrypt(server).await?;
        // The driver numbers each later packet after the server's last, so only this one needs a new number.
        login.number = login.number.wrapping_add(1);
        login.write(&mut server).await?;
        authenticate(&mut driver, &mut server, password).await?;
        forward(driver, server);
        Ok(())
    }
}

/// Whether the driver could not read the server's certificate or the client's, such as one of X.509 version 1.
pub fn is_unreadable_certificate(error: &sqlx::Error) -> bool {
    let cause = match error {
        sqlx::Error::Io(error) => rustls_error(error),
        sqlx::Error::Tls(error) => error.downcast_ref(),
        _ => None,
    };
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}

/// Whether the server offers TLS, but only versions or ciphers that are no longer safe.
pub fn is_outdated_server(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if rustls_error(error).is_some_and(shares_no_protocol))
}

/// Says what to change after a failed handshake.
pub fn mysql_hint(error: &io::Error) -> Option<&'static str> {
    let error = rustls_error(error)?;
    if shares_no_protocol(error) {
        return Some("xdb needs TLS 1.2 or later, with ECDHE; enable that on the server, or use ssl-mode=disabled");
    }
    matches!(webpki_error(error), Some(webpki::Error::UnsupportedCertVersion)).then_some(
        "xdb cannot check an X.509 version 1 certificate; issue it again with a subjectAltName, \
         or use ssl-mode=required, which encrypts without a check",
    )
}

/// MySQL 5.7's own TLS library sends no alert. It answers in MySQL's protocol, which is not a valid message of TLS.
fn shares_no_protocol(error: &rustls::Error) -> bool {
    matches!(
        error,
        rustls::Error::InvalidMessage(_)
            | rustls::Error::PeerIncompatible(_)
            | rustls::Error::AlertReceived(
                AlertDescription::HandshakeFailure
                    | AlertDescription::ProtocolVersion
                    | AlertDescription::InsufficientSecurity
            )
    )
}

/// The server's version ends with NUL. Then come a thread id, 8 bytes of salt, a filler, and the capabilities.
fn offers_tls(greeting: &[u8]) -> bool {
    let capabilities = memchr::memchr(0, greeting).map(|version_end| version_end + 1 + 4 + 8 + 1);
    capabilities.and_then(|at| greeting.get(at + 1)).is_some_and(|byte| byte & SSL_BIT != 0)
}

/// Over TLS, the SHA-256 plugins take the password as it is. The driver sees no TLS, and would ask for a key to encrypt
/// it with, so those requests are answered here.
async fn authenticate(driver: &mut UnixStream, server: &mut Encrypted, password: &str) -> io::Result<()> {
    loop {
        let request = Packet::read(server).await?;
        if request.body == FULL_LOGIN_NEEDED || request.body.starts_with(SWITCH_TO_SHA256) {
            let body = [password.as_bytes(), b"\0"].concat();
            Packet { number: request.number.wrapping_add(1), body }.write(server).await?;
            continue;
        }
        let Some(&kind) = request.body.first() else {
            return Err(permanent_error("the server sent an empty packet during the login"));
        };
        request.write(driver).await?;
        if kind == OK || kind == ERROR {
            return Ok(());
        }
        if request.body != FAST_LOGIN_SUCCEEDED {
            Packet::read(driver).await?.write(server).await?;
        }
    }
}

impl Packet {
    async fn read(socket: &mut impl Socket) -> io::Result<Self> {
        let [low, middle, high, number] = socket.read_u32_le().await?.to_le_bytes();
        let mut body = vec![0; u32::from_le_bytes([low, middle, high, 0]) as usize];
        socket.read_exact(&mut body).await?;
        Ok(Self { number, body })
    }

    async fn write(&self, socket: &mut impl Socket) -> io::Result<()> {
        let [low, middle, high, _] = (self.body.len() as u32).to_le_bytes();
        socket.write_all(&[&[low, middle, high, self.number], &self.body[..]].concat()).await?;
        socket.flush().await
    }
}
