//! Connections whose protocol xdb speaks itself: all those to MySQL, and PostgreSQL's replication. sqlx logs in through a
//! local socket, and xdb then keeps the server's socket.

use std::io;

use futures::TryFutureExt;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::errors::tls_not_offered;
use super::mysql::{MySqlOffers, SOCKET_NAME};
use super::postgres::is_refused_by_hba;
use super::tunnel::{LocalSocket, Socket, Tunnel};

/// This parameter of the login asks for logical replication. The last NUL ends the list of parameters.
const REPLICATION: &[u8] = b"replication\0database\0\0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encrypt {
    Never,
    IfOffered,
    Always,
}

impl Encrypt {
    pub(super) fn applies(self, is_offered: bool) -> io::Result<bool> {
        if self == Self::Always && !is_offered { Err(tls_not_offered()) } else { Ok(self != Self::Never && is_offered) }
    }
}

impl Tunnel {
    pub async fn take_over_mysql(
        &self,
        options: &MySqlConnectOptions,
        password: &str,
        encrypt: Encrypt,
    ) -> sqlx::Result<(Box<dyn Socket>, MySqlOffers)> {
        let local = LocalSocket::listen(SOCKET_NAME)?;
        let options = options.clone().socket(local.folder.join(SOCKET_NAME)).ssl_mode(MySqlSslMode::Disabled);
        let mut offers = MySqlOffers::default();
        let socket =
            keep_after_login(self.start_mysql(local, password, encrypt, &mut offers), options.connect()).await?;
        Ok((socket, offers))
    }

    /// The connection is in the mode for logical replication.
    pub async fn take_over_postgres(
        &self,
        options: &PgConnectOptions,
        encrypt: Encrypt,
    ) -> sqlx::Result<Box<dyn Socket>> {
        match self.log_in_for_replication(options, encrypt).await {
            Err(refusal) if encrypt == Encrypt::IfOffered && is_refused_by_hba(&refusal) => {
                self.log_in_for_replication(options, Encrypt::Never).await.or(Err(refusal))
            }
            outcome => outcome,
        }
    }

    async fn log_in_for_replication(
        &self,
        options: &PgConnectOptions,
        encrypt: Encrypt,
    ) -> sqlx::Result<Box<dyn Socket>> {
        let local = LocalSocket::listen(&format!(".s.PGSQL.{}", options.get_port()))?;
        let options = options.clone().socket(&local.folder).ssl_mode(PgSslMode::Disable);
        let starting = async {
            let mut driver = local.accept().await?;
            let mut server = self.open_postgres(encrypt).await?;
            let mut startup = vec![0; (driver.read_u32().await? as usize).saturating_sub(size_of::<u32>())];
            driver.read_exact(&mut startup).await?;
            startup.pop();
            startup.extend(REPLICATION);
            server.write_u32((size_of::<u32>() + startup.len()) as u32).await?;
            server.write_all(&startup).await?;
            server.flush().await?;
            Ok((driver, server))
        };
        keep_after_login(starting, options.connect()).await
    }
}

/// The server's last answer ends the login, so no byte is on its way when the driver's connection is dropped.
async fn keep_after_login<T>(
    starting: impl Future<Output = io::Result<(UnixStream, Box<dyn Socket>)>>,
    login: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<Box<dyn Socket>> {
    let passing = async {
        let (mut driver, mut server) = starting.await?;
        let ((mut from_driver, mut to_driver), (mut from_server, mut to_server)) =
            (driver.split(), tokio::io::split(&mut server));
        // Dropping the driver's connection ends the first copy. If the second ends, the login fails by itself.
        tokio::select! {
            _ = tokio::io::copy(&mut from_driver, &mut to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_driver) => {}
        }
        drop((from_server, to_server));
        Ok::<_, io::Error>(server)
    };
    Ok(tokio::try_join!(Box::pin(passing).err_into(), Box::pin(login).map_ok(drop))?.0)
}
