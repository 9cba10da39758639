//! Starts TLS in PostgreSQL's protocol, and gets as far as psql would.

use std::io;

use futures::TryFutureExt;
use rustls::AlertDescription;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::errors::{authority_hint, has_no_alternative_names, is_unknown_issuer, rustls_error, webpki_error};
use super::takeover::Encrypt;
use super::tunnel::{Address, LocalSocket, Socket, Tunnel, forward};

/// The request consists of its length and the code 1234.5679.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

impl Tunnel {
    pub async fn connect_postgres(&self, options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
        if self.checks_certificate() {
            return self.connect_through_tunnel(options).await;
        }
        // The driver's own TLS saves a copy of every byte, so the tunnel is only for what the driver cannot read.
        let mut outcome = self.connect_with_drivers_tls(options).await;
        if outcome.as_ref().is_err_and(is_unreadable_certificate) {
            outcome = self.connect_through_tunnel(options).await;
        }
        if matches!(options.get_ssl_mode(), PgSslMode::Prefer) && outcome.as_ref().is_err_and(is_refused_by_hba) {
            // A `hostnossl` line may let this client in. If none does, the first refusal is the one to show.
            let unencrypted = self.connect_with_drivers_tls(&options.clone().ssl_mode(PgSslMode::Disable)).await;
            if !unencrypted.as_ref().is_err_and(is_refused_by_hba) {
                return unencrypted;
            }
        }
        outcome
    }

    async fn connect_with_drivers_tls(&self, options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
        let Some(ssh) = &self.ssh else { return options.connect().await };
        let host = if let Address::Tcp(host, _) = &self.address { Some(host.as_str()) } else { None };
        Box::pin(ssh.connect_postgres(options, host)).await
    }

    async fn connect_through_tunnel(&self, options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
        let local = LocalSocket::listen(&format!(".s.PGSQL.{}", options.get_port()))?;
        let options = options.clone().socket(&local.folder).ssl_mode(PgSslMode::Disable);
        let ((), connection) = tokio::try_join!(self.start_postgres(local).err_into(), options.connect())?;
        Ok(connection)
    }

    async fn start_postgres(&self, local: LocalSocket) -> io::Result<()> {
        let driver = local.accept().await?;
        forward(driver, self.open_postgres(Encrypt::Always).await?);
        Ok(())
    }

    /// Returns a socket on which the login is still to come.
    pub(super) async fn open_postgres(&self, encrypt: Encrypt) -> io::Result<Box<dyn Socket>> {
        let mut server = self.connect_socket().await?;
        if encrypt == Encrypt::Never {
            return Ok(server);
        }
        server.write_all(&SSL_REQUEST).await?;
        Ok(if encrypt.applies(server.read_u8().await? == b'S')? {
            Box::new(self.encrypt(server).await?)
        } else {
            server
        })
    }
}

/// Says what to change after a failed handshake.
pub fn postgres_hint(error: &io::Error) -> Option<String> {
    if is_unknown_issuer(error) {
        return Some(authority_hint("sslrootcert"));
    }
    let error = rustls_error(error)?;
    let hint = match error {
        _ if matches!(webpki_error(error), Some(webpki::Error::UnsupportedCertVersion)) => {
            "xdb cannot check an X.509 version 1 certificate; issue it again with a subjectAltName, \
             or use sslmode=prefer, which encrypts without a check"
        }
        _ if has_no_alternative_names(error) => {
            "the server's certificate has no subjectAltName; issue it again with one, or use sslmode=verify-ca"
        }
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion) => {
            "xdb needs TLS 1.2 or later, with ECDHE; enable that on the server, or use sslmode=disable"
        }
        _ => return None,
    };
    Some(hint.to_owned())
}

/// The certificate may be the server's or the client's.
fn is_unreadable_certificate(error: &sqlx::Error) -> bool {
    let cause = match error {
        sqlx::Error::Io(error) => rustls_error(error),
        sqlx::Error::Tls(error) => error.downcast_ref(),
        _ => None,
    };
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}

/// Whether `pg_hba.conf` turned the client away. A failed LDAP or PAM login has the same code, but another routine.
pub(super) fn is_refused_by_hba(error: &sqlx::Error) -> bool {
    let refusal = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
    refusal.is_some_and(|refusal| refusal.code() == "28000" && refusal.routine() == Some("ClientAuthentication"))
}
