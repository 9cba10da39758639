//! Carries a connection through `ssh`. sqlx takes no open socket, so it reaches ssh through a Unix socket that serves
//! one connection, from this process only. TLS runs inside that connection, and checks the host that the URL names.

use std::io;

use futures::FutureExt;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};

use super::errors::permanent_error;
use super::tunnel::{Address, LocalSocket, Socket, Tunnel};
use crate::connector::login::{Ssh, SshStream};

const BUFFER_BYTES: usize = 64 << 10;

impl Tunnel {
    pub fn through(mut self, ssh: Option<Ssh>) -> Self {
        self.ssh = ssh;
        self
    }
}

impl Ssh {
    pub(super) async fn connect_socket(&self, address: &Address) -> io::Result<Box<dyn Socket>> {
        match address {
            Address::Tcp(host, port) => Ok(Box::new(self.connect(host, *port).await?)),
            Address::Unix(_) => Err(needs_tcp()),
        }
    }

    /// `hostaddr` is dialled in place of the host, if it is given.
    pub async fn connect_postgres(
        &self,
        options: &PgConnectOptions,
        hostaddr: Option<&str>,
    ) -> sqlx::Result<PgConnection> {
        let host = hostaddr.unwrap_or(options.get_host());
        if options.get_socket().is_some() || host.starts_with('/') {
            return Err(needs_tcp().into());
        }
        let server = self.connect(host, options.get_port()).await?;
        let local = LocalSocket::listen(&format!(".s.PGSQL.{}", options.get_port()))?;
        let options = options.clone().socket(&local.folder);
        relay(local, server, Box::pin(options.connect())).await
    }
}

fn needs_tcp() -> io::Error {
    permanent_error("ssh needs the server's host and port, and cannot reach a Unix socket")
}

/// Passes bytes both ways, during the login and after it.
async fn relay<T>(
    local: LocalSocket,
    mut server: SshStream,
    login: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let passing = async move {
        let mut driver = local.accept().await?;
        tokio::io::copy_bidirectional_with_sizes(&mut driver, &mut server, BUFFER_BYTES, BUFFER_BYTES).await
    };
    let mut passing = passing.boxed().fuse();
    // ssh's error comes first, because the driver sees only a closed connection.
    let connection = tokio::select! {
        biased;
        Err(error) = &mut passing => return Err(error.into()),
        connection = login => connection?,
    };
    tokio::spawn(passing);
    Ok(connection)
}
