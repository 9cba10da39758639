//! Starts TLS in PostgreSQL's protocol.

use std::io;

use futures::TryFutureExt;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::errors::tls_not_offered;
use super::tunnel::{LocalSocket, Tunnel, forward};

/// The request consists of its length and the code 1234.5679.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

impl Tunnel {
    pub async fn connect_postgres(&self, options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
        let local = LocalSocket::listen(&format!(".s.PGSQL.{}", options.get_port()))?;
        let options = options.clone().socket(&local.folder).ssl_mode(PgSslMode::Disable);
        let ((), connection) = tokio::try_join!(self.start_postgres(local).err_into(), options.connect())?;
        Ok(connection)
    }

    async fn start_postgres(&self, local: LocalSocket) -> io::Result<()> {
        let driver = local.accept().await?;
        let mut server = self.connect_socket().await?;
        server.write_all(&SSL_REQUEST).await?;
        if server.read_u8().await? != b'S' {
            return Err(tls_not_offered());
        }
        forward(driver, self.encrypt(server).await?);
        Ok(())
    }
}
