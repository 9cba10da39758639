//! Stands between sqlx and a MySQL server during the login, to start TLS and to choose the protocol's features.

use std::io;

use rustls::AlertDescription;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::errors::{permanent_error, rustls_error, webpki_error};
use super::takeover::Encrypt;
use super::tunnel::{Encrypted, LocalSocket, Socket, Tunnel};
use crate::connector::change_log::Unread;

pub(super) const SOCKET_NAME: &str = "mysql";
const LOCAL_FILES: u32 = 1 << 7;
/// It would make names such as `count` and `position` reserved words.
const IGNORE_SPACE: u32 = 1 << 8;
const SSL: u32 = 1 << 11;
/// Without it, every server ends a result in the same way.
const DEPRECATE_EOF: u32 = 1 << 24;
/// MariaDB clears this bit, and has more capabilities in bytes that MySQL leaves empty.
const IS_MYSQL: u32 = 1;
const MARIADB_BULK: u8 = 1 << 2;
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

/// The features that the server, or a proxy in front of it, has agreed to.
#[derive(Clone, Copy, Default)]
pub struct MySqlOffers {
    tls: bool,
    pub local_files: bool,
    pub bulk: bool,
}

impl Tunnel {
    /// Returns the driver's socket and the server's. Without TLS, the rest of the login is still to come.
    pub(super) async fn start_mysql(
        &self,
        local: LocalSocket,
        password: &str,
        encrypt: Encrypt,
        offers: &mut MySqlOffers,
    ) -> io::Result<(UnixStream, Box<dyn Socket>)> {
        let mut driver = local.accept().await?;
        let mut server = self.connect_socket().await?;
        let mut greeting = Packet::read(&mut server).await?;
        if greeting.body.first() == Some(&ERROR) {
            greeting.write(&mut driver).await?;
            return Ok((driver, server));
        }
        *offers = read_offers(&greeting.body).unwrap_or_default();
        let is_encrypted = encrypt.applies(offers.tls)?;
        // For this plugin the driver would ask for a key before its login packet. The server switches back if need be.
        if let Some(start) = greeting.body.strip_suffix(b"sha256_password\0") {
            greeting.body = [start, b"mysql_native_password\0"].concat();
        }
        greeting.write(&mut driver).await?;
        let mut login = Packet::read(&mut driver).await?;
        if login.body.len() < SSL_REQUEST_BYTES {
            return Err(permanent_error("the server asks for an authentication plugin that xdb does not support"));
        }
        choose_features(&mut login.body, MySqlOffers { tls: is_encrypted, ..*offers });
        if !is_encrypted {
            login.write(&mut server).await?;
            return Ok((driver, server));
        }
        Packet { number: login.number, body: login.body[..SSL_REQUEST_BYTES].to_vec() }.write(&mut server).await?;
        let mut server = self.encrypt(server).await?;
        // The driver numbers each later packet after the server's last, so only this one needs a new number.
        login.number = login.number.wrapping_add(1);
        login.write(&mut server).await?;
        authenticate(&mut driver, &mut server, password).await?;
        Ok((driver, Box::new(server)))
    }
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

fn read_offers(greeting: &[u8]) -> Option<MySqlOffers> {
    let mut rest = Unread(greeting);
    let (_version, _thread_salt_and_filler) = (rest.terminated()?, rest.take(4 + 8 + 1)?);
    let capabilities = rest.little(2)? as u32;
    // The collation, the status, more capabilities, the salt's length and a filler come first.
    let of_mariadb = rest.take(1 + 2 + 2 + 1 + 6).and(rest.byte()).filter(|_| capabilities & IS_MYSQL == 0);
    Some(MySqlOffers {
        tls: capabilities & SSL != 0,
        local_files: capabilities & LOCAL_FILES != 0,
        bulk: of_mariadb.is_some_and(|bits| bits & MARIADB_BULK != 0),
    })
}

/// The login packet starts with the capabilities. MariaDB's own are in the last four bytes before the user's name.
fn choose_features(login: &mut [u8], chosen: MySqlOffers) {
    let asked = u32::from_le_bytes([login[0], login[1], login[2], login[3]]) & !(IGNORE_SPACE | DEPRECATE_EOF);
    let added = if chosen.tls { SSL } else { 0 } | if chosen.local_files { LOCAL_FILES } else { 0 };
    login[..4].copy_from_slice(&(asked | added).to_le_bytes());
    if chosen.bulk {
        login[SSL_REQUEST_BYTES - 4] |= MARIADB_BULK;
    }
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
